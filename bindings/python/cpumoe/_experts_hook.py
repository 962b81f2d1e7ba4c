"""`experts_implementation="cpumoe"`: runs a model's float experts from its own parameters."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from . import _operators
from ._layer import Activation
from ._library import logger

Options = dict[str, Any]  # keyword arguments of `_operators.experts`

_ACTIVATIONS: dict[str, Activation] = {
    "SiLU": "silu",
    "SiLUActivation": "silu",
    "GELUActivation": "gelu",
    "GELUTanh": "gelu_tanh",
    "AccurateGELUActivation": "gelu_tanh",
    "FastGELUActivation": "gelu_tanh",
    "NewGELUActivation": "gelu_tanh",
    "ReLU": "relu",
    "ReLUSquaredActivation": "relu_squared",
}
_reported: set[tuple[str, str]] = set()


def _usual(module: Any, clamp: float | None = None, clamp_after: bool = False) -> Options:
    function = getattr(module, "act_fn", None)
    name = "silu" if function is nn.functional.silu else _ACTIVATIONS.get(type(function).__name__)
    return {"activation": name, "clamp": float(clamp or 0), "clamp_after": clamp_after}


def _clamped_silu(module: Any) -> Options:
    return {"activation": "silu", "clamp": float(module.swiglu_limit)}


def _oai(limit: float, alpha: float) -> Options:
    return {"activation": "swiglu_oai", "clamp": float(limit), "swiglu_alpha": float(alpha)}


def _situ(module: Any) -> Options:
    gate, up = module.act_fn.gate_softcap.softcap, module.act_fn.up_softcap.softcap
    return {"activation": "situ", "clamp": 0.0, "gate_cap": float(gate), "up_cap": float(up)}


def _ergo_norm(module: Any) -> Options:
    norm = module.post_expert_norm
    return {"norm_weight": norm.weight, "norm_epsilon": float(norm.eps)}


def _muse_norm(module: Any) -> Options:
    weight = 1 + module.post_expert_norm.weight
    return _ergo_norm(module) | {"norm_weight": weight, "norm_weight_first": True}


# What each experts class of transformers computes. Its flags don't tell, because many classes
# override `_apply_gate` or `_apply_post_expert_norm`. So these tables go by the class that defines
# the method. A user's own override is in neither, and stays on the eager code.
_GATES: dict[str, Callable[[Any], Options]] = {
    "_default_apply_gate": _usual,
    "BeamExperts": _usual,
    "DeepseekV4Experts": lambda module: _usual(module, module.limit),
    "BailingHybridExperts": lambda module: _usual(module, module.limit, clamp_after=True),
    "Step3p7Experts": lambda module: _usual(module, module.limit, clamp_after=True),
    "Glm5NextTextExperts": _clamped_silu,
    "HYV4Experts": _clamped_silu,
    "HYV4VLExperts": _clamped_silu,
    "GptOssExperts": lambda module: _oai(module.limit, module.alpha) | {"gating": "interleaved"},
    "OpenAIPrivacyFilterExperts": lambda module: _oai(module.limit, module.alpha),
    "MiniMaxM3VLExperts": lambda module: _oai(module.swiglu_limit, module.swiglu_alpha),
    "Inkling2Experts": _situ,
    "Inkling2LoopExperts": _situ,
}
_NORMS: dict[str, Callable[[Any], Options]] = {
    "ErgoExperts": _ergo_norm,
    "MuseSparkExperts": _muse_norm,
}


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _definer(kind: type, name: str) -> str:
    """The name of the class that defines a method, if it is one of transformers' own."""
    method = getattr(kind, name)
    is_theirs = method.__module__.startswith("transformers.")
    return str(method.__qualname__.split(".")[0]) if is_theirs else ""


def _look_up(known: dict[str, Callable[[Any], Options]], module: Any, name: str) -> Options | None:
    describe = known.get(_definer(type(module), name))
    return describe(module) if describe else None


def _options_of(module: Any) -> Options | None:
    """The options that compute what the module does, or None if cpumoe doesn't know that."""
    gate = _look_up(_GATES, module, "_apply_gate") if module.has_gate else _usual(module)
    has_norm = getattr(module, "has_post_expert_norm", False)
    norm = _look_up(_NORMS, module, "_apply_post_expert_norm") if has_norm else {}
    if gate is None or gate["activation"] is None or norm is None:
        return None
    return {"gating": "halves" if module.has_gate else "none"} | gate | norm


def _obstacle(x: Tensor, weights: Tensor, parameters: list[Tensor]) -> str | None:
    """Why cpumoe can't run this call, or None if it can."""
    if _operators.takes_derivatives_forward() or (
        torch.is_grad_enabled() and any(each.requires_grad for each in (x, weights, *parameters))
    ):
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
    options = _options_of(module)
    norm = [options["norm_weight"]] if options and "norm_weight" in options else []
    obstacle = _obstacle(hidden_states, top_k_weights, matrices + biases + norm)
    if obstacle or options is None:
        report = type(module).__name__, obstacle or "cpumoe doesn't know its activation"
        if not torch.compiler.is_compiling() and report not in _reported:
            _reported.add(report)
            logger.warning("%s runs on transformers' eager code, as %s", *report)
        eager: Callable[..., Tensor] = type(module).forward.__wrapped__
        return eager(module, hidden_states, top_k_index, top_k_weights)

    run = torch.ops.cpumoe.experts if _operators.is_watched() else _operators.experts
    up, down = (each.mT for each in matrices) if module.is_transposed else matrices
    up_bias, down_bias = biases or (None, None)
    y: Tensor = run(
        hidden_states, top_k_index, top_k_weights, up, down, up_bias, down_bias, **options
    )
    return y
