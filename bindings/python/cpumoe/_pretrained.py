"""Loads a transformers model whose packed weights stay in the checkpoint's files."""

import os
import re
from pathlib import Path
from typing import Any

from torch import nn
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.quantizers import HfQuantizer
from transformers.quantizers.auto import register_quantization_config, register_quantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

from ._errors import UnsupportedError
from ._model import Model, load
from .torch import PackedLayer, PackedLinear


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
