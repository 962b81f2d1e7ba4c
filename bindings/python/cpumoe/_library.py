"""The C interface, through ctypes, which releases the GIL for each call."""

import ctypes
import logging
import os
import sys
from ctypes import POINTER, c_bool, c_char_p, c_double, c_float, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from ._errors import BY_STATUS, Error


def packaged_file(name: str) -> Path:
    """Finds a built file of the package. An editable install keeps those in a second folder."""
    for folder in sys.modules["cpumoe"].__path__:
        if Path(folder, name).exists():
            return Path(folder, name)
    raise ImportError(f"the cpumoe package lacks its {name}; install it with pip")


def _fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in groups for name in names.split()]


class Descriptor(ctypes.Structure):
    """A struct that begins with its size."""

    def __init__(self, **fields: Any) -> None:
        super().__init__(ctypes.sizeof(self), **fields)


LogCallback = ctypes.CFUNCTYPE(None, c_void_p, c_int, c_char_p)


class FormatInfo(ctypes.Structure):
    _fields_ = _fields(
        (c_int, "format"), (c_char_p, "name"), (c_size_t, "block_weights block_bytes")
    )


class Options(Descriptor):
    _fields_ = _fields(
        (c_size_t, "size"),
        (c_char_p, "isa"),
        (c_size_t, "threads"),
        (c_void_p, "parallel_for parallel_for_user"),
        (LogCallback, "log"),
        (c_void_p, "log_user"),
        (c_size_t, "linear_limit"),
        (c_bool, "amx"),
        (c_void_p, "cancelled cancelled_user"),
    )


class ContextInfo(ctypes.Structure):
    _fields_ = _fields(
        (c_char_p, "isa isa_reason cpu features"),
        (c_size_t, "threads"),
        (c_char_p, "threads_reason"),
        (c_size_t, "cache_bytes"),
        (c_double, "cpu_quota"),
    )


class Plane(ctypes.Structure):
    _fields_ = _fields(
        (c_void_p, "data"), (c_size_t, "row_stride expert_stride"), (c_void_p, "expert_data")
    )


class Matrix(Descriptor):
    _fields_ = _fields(
        (c_size_t, "size rows columns"),
        (c_int, "format bias_format"),
        (c_void_p, "data"),
        (c_size_t, "row_stride expert_stride"),
        (c_void_p, "expert_data bias"),
        (c_size_t, "bias_stride"),
        (c_void_p, "scale"),
        (Plane, "group_scales group_zeros"),
        (c_size_t, "group_columns group_rows"),
        (c_int, "group_scale_format"),
        (c_bool, "zeros_less_one transposed zeros_borrow"),
        (c_void_p, "column_order"),
    )


class Norm(ctypes.Structure):
    _fields_ = _fields(
        (c_void_p, "weight"), (c_float, "epsilon"), (c_bool, "weight_first per_expert")
    )


class Layer(Descriptor):
    _fields_ = _fields(
        (c_size_t, "size experts"),
        (POINTER(Matrix), "gate up down"),
        (c_int, "activation"),
        (c_float, "clamp"),
        (POINTER(Matrix), "shared_gate shared_up shared_down shared_router"),
        (c_float, "shared_clamp"),
        (c_int, "scoring"),
        (POINTER(Matrix), "router"),
        (c_size_t, "top_k"),
        (c_void_p, "selection_bias"),
        (c_size_t, "groups top_groups"),
        (c_float, "route_scale"),
        (c_bool, "renormalize weight_inputs read_ahead interleaved"),
        (c_size_t, "first_expert held_experts"),
        (c_float, "gate_cap up_cap logit_cap swiglu_alpha sparsemixer_epsilon"),
        (c_bool, "clamp_after bias_on_logits group_by_best"),
        (c_void_p, "route_scales"),
        (c_size_t, "identity_experts"),
        (POINTER(Matrix), "to_latent from_latent"),
        (Norm, "router_norm routed_input_norm expert_norm routed_output_norm"),
        (Norm, "shared_input_norm shared_output_norm output_norm"),
    )


class Batch(Descriptor):
    _fields_ = _fields(
        (c_size_t, "size tokens"),
        (c_void_p, "input"),
        (c_size_t, "input_stride"),
        (c_void_p, "output"),
        (c_size_t, "output_stride"),
        (c_int, "input_format output_format"),
        (c_size_t, "slots"),
        (c_void_p, "ids"),
        (c_size_t, "ids_stride"),
        (c_void_p, "weights"),
        (c_size_t, "weights_stride"),
        (c_bool, "output_per_slot"),
    )


class ModelOptions(Descriptor):
    _fields_ = _fields(
        (c_size_t, "size"),
        (LogCallback, "log"),
        (c_void_p, "log_user"),
        (c_size_t, "first_expert held_experts"),
        (c_bool, "huge_pages numa read_ahead"),
    )


class ModelInfo(ctypes.Structure):
    _fields_ = _fields(
        (c_char_p, "architecture"), (c_size_t, "layers files file_bytes"), (c_char_p, "path")
    )


# No function has `argtypes`, which would double the cost of a call: pass ctypes objects.
c = ctypes.CDLL(str(packaged_file("lib/libcpumoe-python.so")))
c.cpumoe_version.restype = c_char_p
c.cpumoe_format_at.restype = c.cpumoe_format_describe.restype = POINTER(FormatInfo)
c.cpumoe_context_describe.restype = POINTER(ContextInfo)
c.cpumoe_model_describe.restype = POINTER(ModelInfo)
c.cpumoe_linear_preferred.restype = c_bool

version: str = c.cpumoe_version().decode()
Message = ctypes.c_char * 512


def failure(status: int, message: "ctypes.Array[ctypes.c_char]") -> Error:
    return BY_STATUS.get(status, Error)(message.value.decode(errors="replace"))


def call(function: Any, *arguments: object) -> None:
    """Calls a function whose last parameter is a cpumoe_error."""
    message = Message()
    if status := function(*arguments, message):
        raise failure(status, message)


def _list_formats() -> dict[str, FormatInfo]:
    found: dict[str, FormatInfo] = {}
    while info := c.cpumoe_format_at(c_size_t(len(found))):
        found[info.contents.name.decode()] = info.contents
    return found


FORMATS = _list_formats()
E8M0 = 512  # a format for scales alone, so it is not in that list

logger = logging.getLogger("cpumoe")
if os.environ.get("CPUMOE_LOG", "").upper() in ("INFO", "DEBUG"):
    _handler = logging.StreamHandler()
    _handler.setFormatter(logging.Formatter("cpumoe: %(message)s"))
    logger.addHandler(_handler)
    logger.setLevel(os.environ["CPUMOE_LOG"].upper())


def _log(_user: int, level: int, message: bytes) -> None:
    levels = logging.WARNING, logging.INFO, logging.DEBUG
    logger.log(levels[level], "%s", message.decode(errors="replace"))


log_callback = LogCallback(_log)
