"""Mixture-of-Experts layers on the CPU.

    y = cpumoe.load("model.gguf").layer(3)(x)

PyTorch support is in `cpumoe.torch`, `cpumoe.transformers` and `cpumoe.distributed`.
"""

from ._context import Context, Job
from ._errors import (
    ArgumentError,
    Error,
    FileError,
    NotFoundError,
    OutOfMemoryError,
    UnsupportedError,
)
from ._layer import Layer, Norm
from ._library import version as _version
from ._llama_cpp import attach_to_llama_cpp, plugin_path
from ._matrix import Matrix
from ._model import Model, load

__version__: str = _version
__all__ = [
    "ArgumentError",
    "Context",
    "Error",
    "FileError",
    "Job",
    "Layer",
    "Matrix",
    "Model",
    "Norm",
    "NotFoundError",
    "OutOfMemoryError",
    "UnsupportedError",
    "attach_to_llama_cpp",
    "load",
    "plugin_path",
]
