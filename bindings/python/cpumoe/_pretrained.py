"""Loads a transformers model whose packed weights stay in the checkpoint's files."""

import copy
import json
import os
import re
import tempfile
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedConfig
from transformers.core_model_loading import (
    WeightConverter,
    WeightRenaming,
    dot_natural_key,
    rename_source_key,
)
from transformers.quantizers import HfQuantizer
from transformers.quantizers.auto import register_quantization_config, register_quantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

from ._errors import UnsupportedError
from ._model import load
from ._packed_modules import LinearOfModel, Llama4Experts, expand
from .torch import PackedLayer

_CODES = re.compile(r"\.(weight|qweight|weight_packed)$")
_FLOATS = "F64", "F32", "F16", "BF16"

# The tensors that quantizers keep beside the codes. The library reads them, or has no use for them.
_COMPANIONS = (
    r"[._](qweight|qzeros|g_idx|blocks|scales?|scale_inv|scale_2|weight_packed|weight_shape"
    r"|zero_point)$"
)


class _Loader:
    """Decides what becomes of each tensor of the files, while the model is still empty."""

    def __init__(self, model: Any, paths: list[str], conversions: list[Any]) -> None:
        self.model, self.empty = model, model.state_dict()
        self.files = load(Path(paths[0]).parent)
        self.taken = {_COMPANIONS}  # patterns for the tensors that transformers needn't report
        self.substitutes: dict[str, Tensor] = {}  # for transformers to read in place of the files'
        self.types = self._list_tensors(paths)

        # Some conversions remember the names that they have seen, so we go in transformers' order.
        conversions = copy.deepcopy(conversions)
        self._renamings = [each for each in conversions if isinstance(each, WeightRenaming)]
        self._converters = [each for each in conversions if isinstance(each, WeightConverter)]
        self.targets = {key: self._target(key) for key in sorted(self.types, key=dot_natural_key)}

    def _list_tensors(self, paths: list[str]) -> dict[str, str]:
        """The type of each tensor in the files.

        If two files have a tensor of one name, the index says which counts. transformers would take
        the later file's, so the right one goes into `substitutes`.
        """
        folder, types = Path(paths[0]).parent, {}
        index = folder / "model.safetensors.index.json"
        indexed = index.exists() and not (folder / "model.safetensors").exists()
        places = json.loads(index.read_bytes())["weight_map"] if indexed else {}
        for path in map(Path, paths):
            with safe_open(path, "pt") as file:
                for key in file.keys():  # noqa: SIM118
                    if not indexed or folder / places.get(key, "") == path:
                        types[key] = file.get_slice(key).get_dtype()
                    elif key in types:
                        with safe_open(folder / places[key], "pt") as named:
                            self.substitutes[key] = named.get_tensor(key)
        return types

    def _target(self, key: str) -> tuple[str, bool]:
        """The model's name for what the tensor holds, and whether it gets there unchanged."""
        key = _CODES.sub(".weight", key)
        prefix = self.model.base_model_prefix
        name, converter = rename_source_key(
            key, self._renamings, self._converters, prefix, self.empty
        )
        if name not in self.empty and key in self.empty:
            return key, True
        return name, converter is None

    def swap_experts(self) -> None:
        """Replaces each module of experts by one that reads them from the files."""
        modules = {
            name: module
            for name, module in self.model.named_modules()
            if name.endswith(".experts") or hasattr(module, "has_gate")
        }
        sources = {}
        for key, (target, _) in list(self.targets.items()):
            owner = next((name for name in _parents(target) if name in modules), None)
            if owner:
                sources[owner] = key
                del self.targets[key]
                self.substitutes.pop(key, None)

        layers = set()
        for name, module in modules.items():
            kind = type(module).__name__
            number = re.search(r"\.(\d+)\.", sources.get(name, name))
            is_llama4 = kind == "Llama4TextExperts"
            if not number or number[1] in layers or not (is_llama4 or hasattr(module, "has_gate")):
                raise UnsupportedError(
                    f"{kind} at {name} doesn't have the interface of transformers' experts, "
                    "with one such module in each layer"
                )
            layers.add(number[1])
            layer = self.files.layer(int(number[1]))._experts_alone()
            self.model.set_submodule(name, (Llama4Experts if is_llama4 else PackedLayer)(layer))
            self.taken.add(rf"\.{name.rpartition('.')[2]}\.")

    def swap_linears(self) -> None:
        """Replaces the quantized linear layers. Tensors that the model doesn't use are skipped."""
        tied = self.model.all_tied_weights_keys
        for key, (target, unchanged) in self.targets.items():
            wanted = self.empty.get(target)
            if self.types[key] in _FLOATS or wanted is None or not wanted.is_floating_point():
                continue
            name = target.rpartition(".")[0]
            module = self.model.get_submodule(name)
            if not _CODES.search(key) or isinstance(module, nn.Embedding):
                raise UnsupportedError(
                    f"{key} is quantized, but of a {type(module).__name__}: cpumoe reads only "
                    "experts and the matrices of linear layers"
                )
            stored = _CODES.sub("", key)
            matrix = self.files.matrix(stored)
            if unchanged and (matrix.rows, matrix.columns) != wanted.shape:
                raise UnsupportedError(
                    f"{stored} is {matrix!r} in the files, but the model has {module}"
                )
            if unchanged and type(module) is nn.Linear and target not in (*tied, *tied.values()):
                self.model.set_submodule(name, LinearOfModel(matrix, wanted.dtype))
                self.taken.add(rf"{re.escape(name.partition('.')[2] or name)}\.(weight|bias)$")
            else:
                # Its module has code of its own, as routers do, or transformers rearranges it.
                self.substitutes[f"{stored}.weight"] = expand(matrix).to(wanted.dtype)


def _parents(name: str) -> list[str]:
    return [name[: dot.start()] for dot in re.finditer(r"\.", name)]


class _PackedConfig(QuantizationConfigMixin):  # type: ignore[misc]
    def __init__(self, **_: object) -> None:
        self.quant_method = "cpumoe"


class _PackedQuantizer(HfQuantizer):  # type: ignore[misc]
    """Swaps modules while the model is empty, so that transformers never reads their tensors."""

    def _process_model_before_weight_loading(self, model: Any, **loading: Any) -> Any:
        self._paths: list[str] = loading["checkpoint_files"]
        return model

    def update_weight_conversions(self, weight_conversions: list[Any], model: Any) -> list[Any]:
        """This is the first hook that knows how the files' names become the model's."""
        loader = _Loader(model, self._paths, weight_conversions)
        loader.swap_experts()
        loader.swap_linears()
        model._keys_to_ignore_on_load_unexpected = {
            *(model._keys_to_ignore_on_load_unexpected or ()),
            *loader.taken,
        }
        # transformers reads this very list next, and the last file's tensors replace the others'.
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        if loader.substitutes:
            self._paths.append(os.path.join(self._scratch.name, "substitutes.safetensors"))
            save_file(loader.substitutes, self._paths[-1])
        return weight_conversions

    def _process_model_after_weight_loading(self, model: Any, **_: Any) -> Any:
        self._scratch.cleanup()
        del self._scratch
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

_HUB_OPTIONS = (
    "cache_dir",
    "code_revision",
    "force_download",
    "local_files_only",
    "proxies",
    "revision",
    "subfolder",
    "token",
    "trust_remote_code",
)

# The keys of a configuration that set an expert's function. The library reads them from the files.
_FUNCTION_KEYS = re.compile(r"(^|_)(act|activation|swiglu|situ|clamp)(_|$)")


def _is_gguf(path: Path) -> bool:
    if path.is_dir():
        return not (path / "config.json").exists() and any(path.glob("*.gguf"))
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"GGUF"


def _configure(place: str | Path, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The configuration with the options that change it applied, and the other options."""
    hub = {key: options[key] for key in _HUB_OPTIONS if key in options}
    stored = AutoConfig.from_pretrained(place, **hub)
    given = options.get("config")
    rest = {key: value for key, value in options.items() if key not in (*hub, "config")}
    if isinstance(given, PreTrainedConfig):
        config = copy.deepcopy(given)
    else:
        types = {key: rest.pop(key) for key in ("dtype", "torch_dtype") if key in rest}
        config, rest = AutoConfig.from_pretrained(
            given or place, return_unused_kwargs=True, **hub, **rest
        )
        rest |= types

    changed = config.get_text_config().to_dict()
    for key, value in stored.get_text_config().to_dict().items():
        if _FUNCTION_KEYS.search(key) and changed.get(key) != value:
            raise UnsupportedError(
                f"{key} is {value!r} in the checkpoint, whose experts are computed as it says; "
                f"to use {changed.get(key)!r}, change its config.json"
            )
    for each in config, config.get_text_config():
        each.quantization_config = {"quant_method": "cpumoe"}
    return config, rest | hub


def from_pretrained(name_or_path: str | os.PathLike[str], **options: Any) -> Any:
    """`AutoModelForCausalLM.from_pretrained`, with the experts left packed in their files.

    Other quantized linear layers stay packed too. The model is for inference, and can't be saved.
    """
    path = Path(name_or_path)
    if options.get("gguf_file") or _is_gguf(path):
        raise UnsupportedError(
            f"{options.get('gguf_file') or path} is a GGUF model, and from_pretrained takes only "
            "Hugging Face folders of safetensors files. Read its layers with cpumoe.load, or run "
            "it in llama.cpp with cpumoe's plug-in"
        )
    if options.get("quantization_config") is not None:
        raise UnsupportedError("cpumoe reads a checkpoint as it is: leave quantization_config out")

    place = path.parent if path.is_file() else os.fspath(name_or_path)
    wants_report = options.pop("output_loading_info", False)
    config, options = _configure(place, options)
    model, report = AutoModelForCausalLM.from_pretrained(
        place, config=config, output_loading_info=True, **options
    )
    if report["missing_keys"]:
        raise UnsupportedError(
            f"neither cpumoe nor transformers can read {min(report['missing_keys'])} from this "
            "checkpoint"
        )
    model.requires_grad_(False)
    return (model, report) if wants_report else model
