"""The custom operators, torch.ops.cpumoe.*, through which torch.compile sees our calls."""

import itertools
import weakref
from collections.abc import Callable, Hashable
from ctypes import byref
from typing import Any, TypeVar

import torch
from torch import Tensor

from ._arrays import FLOATS
from ._context import torch_context
from ._errors import ArgumentError
from ._layer import Activation, Layer
from ._library import c
from ._matrix import Matrix

FORMAT_OF = {getattr(torch, name): number for name, number in FLOATS.items()}
Described = TypeVar("Described", Layer, Matrix)
_library = torch.library.Library("cpumoe", "DEF")


def _define(schema: str, function: Callable[..., Tensor], fake: Callable[..., Tensor]) -> None:
    name = _library.define(schema)
    _library.impl(name, function, "CPU")
    torch.library.register_fake(f"cpumoe::{name}", fake, lib=_library)


def _like_input(x: Tensor, *_: object) -> Tensor:
    return x.new_empty(x.shape)


# ---- Float weights ----

_described: dict[Hashable, Any] = {}


def _place(tensor: Tensor | None) -> Hashable:
    return (
        None if tensor is None else (tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride())
    )


def _remember(key: Hashable, made: Described) -> Described:
    """A descriptor is a function of where its tensors lie, so it can outlast them. It must not
    keep them alive, and so must not point to a copy."""
    for each in [made, *made._owners]:
        if isinstance(each, Matrix):
            each._owners.clear()
    if len(_described) >= 4096:
        _described.clear()
    _described[key] = made
    return made


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """This is the whole cost of a small layer, so it goes to the library by the shortest way."""
    bias = bias if bias is None else bias.contiguous()
    key = _place(weight), _place(bias)
    matrix = _described.get(key)
    if matrix is None:
        if weight.dim() != 2 or (bias is not None and bias.dtype not in FORMAT_OF):
            raise ArgumentError(
                "linear needs a weight of two dimensions, and a float32, float16 or bfloat16 bias"
            )
        matrix = _remember(key, Matrix(weight, bias=bias))
    rows, columns = key[0][2]  # type: ignore[index]
    shape, kind = x.shape, FORMAT_OF.get(x.dtype)
    if kind is None or not (shape and shape[-1] == columns and x.is_cpu and x.is_contiguous()):
        return matrix(x)  # type: ignore[no-any-return]

    y = x.new_empty((*shape[:-1], rows))
    workspace = torch_context(torch.get_num_threads())._workspace()
    batch = workspace.batch
    batch.tokens, batch.input, batch.output = x.numel() // columns, x.data_ptr(), y.data_ptr()
    batch.input_format = batch.output_format = kind
    batch.input_stride = batch.output_stride = 0
    workspace.run(c.cpumoe_linear, byref(matrix._descriptor))
    return y


def _halves(tensor: Tensor | None, split: bool) -> tuple[Tensor | None, ...]:
    return tuple(tensor.chunk(2, dim=1)) if split and tensor is not None else (None, tensor)


def experts(
    x: Tensor,
    ids: Tensor,
    weights: Tensor,
    up: Tensor,
    down: Tensor,
    up_bias: Tensor | None,
    down_bias: Tensor | None,
    gating: str,
    activation: Activation,
    clamp: float,
) -> Tensor:
    """`up` and `down` are [experts, rows, columns]. `gating` says what else `up` holds: "halves"
    for the gate and then itself, "interleaved", or "none". An id of `experts` skips its slot."""
    biases = [each if each is None else each.contiguous() for each in (up_bias, down_bias)]
    key = (*map(_place, (up, down, *biases)), gating, activation, clamp)
    layer: Layer | None = _described.get(key)
    if layer is None:
        if gating not in ("halves", "interleaved", "none") or any(
            each is not None and each.dtype not in FORMAT_OF for each in biases
        ):
            raise ArgumentError(
                f"gating is {gating!r}, or a bias isn't float32, float16 or bfloat16"
            )
        (gate, rest), (gate_bias, rest_bias) = (
            _halves(each, gating == "halves") for each in (up, biases[0])
        )
        layer = Layer(
            gate=None if gate is None else Matrix(gate, bias=gate_bias),
            up=Matrix(rest, bias=rest_bias),
            down=Matrix(down, bias=biases[1]),
            interleaved=gating == "interleaved",
            activation=activation,
            clamp=clamp,
            experts=len(up) + 1,
        )
        _remember(key, layer)
    return layer(x, ids.int(), weights)


_define(
    "linear(Tensor x, Tensor weight, Tensor? bias=None) -> Tensor",
    linear,
    lambda x, weight, bias=None: x.new_empty((*x.shape[:-1], weight.shape[0])),
)
_define(
    "experts(Tensor x, Tensor ids, Tensor weights, Tensor up, Tensor down, Tensor? up_bias, "
    "Tensor? down_bias, str gating, str activation, float clamp) -> Tensor",
    experts,
    _like_input,
)

# ---- Weights that are no tensors. A graph names them by a number. ----

_numbered: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_numbers = itertools.count()


def number(packed: Layer | Matrix) -> Tensor:
    """In a tensor, so that all the layers of a model share one compiled graph."""
    given = next(_numbers)
    _numbered[given] = packed
    return torch.tensor(given, device="cpu")


_define(
    "_packed_layer(Tensor x, Tensor? ids, Tensor? weights, Tensor number) -> Tensor",
    lambda x, ids, weights, number: _numbered[int(number)](x, ids, weights),
    _like_input,
)
_define(
    "_packed_linear(Tensor x, Tensor number, int rows) -> Tensor",
    lambda x, number, _: _numbered[int(number)](x),
    lambda x, _, rows: x.new_empty((*x.shape[:-1], rows)),
)
