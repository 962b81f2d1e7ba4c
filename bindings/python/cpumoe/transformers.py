"""Importing this gives transformers `experts_implementation="cpumoe"`."""

from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS

from ._experts_hook import run_experts
from ._pretrained import from_pretrained

__all__ = ["from_pretrained"]

ALL_EXPERTS_FUNCTIONS.register("cpumoe", run_experts)
