"""Importing this gives transformers `experts_implementation="cpumoe"`."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS, _default_apply_gate
from transformers.models.gpt_oss.modeling_gpt_oss import GptOssExperts
from transformers.quantizers import HfQuantizer
from transformers.quantizers.auto import register_quantization_config, register_quantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

from . import _operators
from ._errors import UnsupportedError
from ._layer import Activation
from ._library import logger
from ._model import Model, load
from .torch import PackedLayer, PackedLinear

__all__ = ["from_pretrained"]

# ---- Float experts, where transformers keeps them ----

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


def _run_experts(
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


ALL_EXPERTS_FUNCTIONS.register("cpumoe", _run_experts)

# ---- Packed experts, which stay in the checkpoint's files ----


class _PackedConfig(QuantizationConfigMixin):  # type: ignore[misc]
    def __init__(self, **_: object) -> None:
        self.quant_method = "cpumoe"


def _open_linear(files: Model, name: str, module: nn.Linear) -> PackedLinear | None:
    """None for floats, and for a module that the files lack or name otherwise."""
    try:
        matrix = files.matrix(name)
    except LookupError:
        return None
    if matrix.format in ("F32", "F16", "BF16"):
        return None
    if (matrix.rows, matrix.columns) != (module.out_features, module.in_features):
        raise UnsupportedError(f"{name} is {matrix!r} in the files, but the model has {module}")
    return PackedLinear(matrix)


class _PackedQuantizer(HfQuantizer):  # type: ignore[misc]
    """Swaps modules while the model is empty, so that transformers never reads their tensors."""

    def _process_model_before_weight_loading(self, model: Any, **loading: Any) -> Any:
        files = load(Path(loading["checkpoint_files"][0]).parent)
        taken = {r"\.experts\.", r"block_sparse_moe\.(input|output)_linear\.", r"\.[kv]_scale$"}

        for name, module in list(model.named_modules()):
            index = re.search(r"layers\.(\d+)\.\w+\.experts$", name)
            if index and not hasattr(module, "has_gate"):
                raise UnsupportedError(
                    f"{type(module).__name__} doesn't have the interface of transformers' experts"
                )
            if index:
                model.set_submodule(
                    name, PackedLayer(files.layer(int(index[1]))._without_shared_expert())
                )
            elif type(module) is nn.Linear and (packed := _open_linear(files, name, module)):
                model.set_submodule(name, packed)
                taken.add(re.escape(f"{name}."))
        model._keys_to_ignore_on_load_unexpected = {
            *(model._keys_to_ignore_on_load_unexpected or ()),
            *taken,
        }
        return model

    def is_serializable(self) -> bool:
        return False

    @property
    def is_trainable(self) -> bool:
        return False

    @property
    def is_compileable(self) -> bool:
        return True


register_quantization_config("cpumoe")(_PackedConfig)
register_quantizer("cpumoe")(_PackedQuantizer)


def from_pretrained(name_or_path: str | os.PathLike[str], **options: Any) -> Any:
    """`AutoModelForCausalLM.from_pretrained`, with the experts left packed in their files.

    So are any other quantized linear layers. The model is for inference, and can't be saved.
    """
    hub_keys = (
        "cache_dir",
        "local_files_only",
        "revision",
        "subfolder",
        "token",
        "trust_remote_code",
    )
    config = AutoConfig.from_pretrained(
        name_or_path, **{key: options[key] for key in hub_keys if key in options}
    )
    for each in config, config.get_text_config():
        each.quantization_config = {"quant_method": "cpumoe"}
    model, report = AutoModelForCausalLM.from_pretrained(
        name_or_path, config=config, output_loading_info=True, **options
    )
    # A scale that nobody took means that transformers read its codes as plain numbers.
    scales = [name for name in report["unexpected_keys"] if "weight_scale" in name]
    if lost := sorted([*report["missing_keys"], *scales]):
        raise UnsupportedError(
            f"neither cpumoe nor transformers can read {lost[0]} from this checkpoint"
        )
    return model.requires_grad_(False)
