"""Runs transformers' float experts where transformers keeps them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from transformers.integrations.moe import _default_apply_gate
from transformers.models.gpt_oss.modeling_gpt_oss import GptOssExperts

from . import _operators
from ._layer import Activation
from ._library import logger

_ACTIVATIONS: dict[str, Activation] = {
    "SiLU": "silu",
    "SiLUActivation": "silu",
    "GELUActivation": "gelu",
    "GELUTanh": "gelu_tanh",
    "NewGELUActivation": "gelu_tanh",
    "ReLU": "relu",
    "ReLUSquaredActivation": "relu_squared",
}
_reported: set[tuple[str, str]] = set()


def _function_of(module: Any) -> tuple[str, Activation, float] | None:
    """Its gating, activation and clamp. The flags don't tell: models override `_apply_gate`."""
    gate = type(module)._apply_gate
    if getattr(module, "has_post_expert_norm", False):
        return None
    if gate is GptOssExperts._apply_gate and module.alpha == 1.702 and module.limit:
        return "interleaved", "swiglu_oai", float(module.limit)
    activation = _ACTIVATIONS.get(type(getattr(module, "act_fn", None)).__name__)
    if activation and not module.has_gate:
        return "none", activation, 0.0
    return ("halves", activation, 0.0) if activation and gate is _default_apply_gate else None


def _obstacle(x: Tensor, weights: Tensor, parameters: list[Tensor]) -> str | None:
    if torch.is_grad_enabled() and any(each.requires_grad for each in (x, weights, *parameters)):
        return "gradients are needed; for inference, use torch.no_grad()"
    if not all(each.is_cpu and each.dtype in _operators.FORMAT_OF for each in (x, *parameters)):
        return "its tensors aren't all float32, float16 or bfloat16 on the CPU"
    if any(type(each) not in (Tensor, nn.Parameter) for each in parameters):
        return "its weights are of another library's class"
    return None


def run_experts(
    module: Any, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor
) -> Tensor:
    name = "gate_up_proj" if module.has_gate else "up_proj"
    matrices = [getattr(module, name), module.down_proj]
    biases = [getattr(module, f"{name}_bias"), module.down_proj_bias] if module.has_bias else []
    function = _function_of(module)
    obstacle = _obstacle(hidden_states, top_k_weights, matrices + biases)
    if obstacle or not function:
        report = type(module).__name__, obstacle or "cpumoe doesn't know its activation"
        if not torch.compiler.is_compiling() and report not in _reported:
            _reported.add(report)
            logger.warning("%s runs on transformers' eager code, as %s", *report)
        eager: Callable[..., Tensor] = type(module).forward.__wrapped__
        return eager(module, hidden_states, top_k_index, top_k_weights)

    run = torch.ops.cpumoe.experts if torch.compiler.is_compiling() else _operators.experts
    up, down = (each.mT for each in matrices) if module.is_transposed else matrices
    up_bias, down_bias = biases or (None, None)
    y: Tensor = run(
        hidden_states, top_k_index, top_k_weights, up, down, up_bias, down_bias, *function
    )
    return y
