"""The custom operators, torch.ops.cpumoe.*, through which torch.compile sees our calls."""

import itertools
import threading
import weakref
from collections.abc import Callable, Hashable
from ctypes import byref
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ._arrays import FLOATS, float_rows, view_of
from ._context import torch_context
from ._errors import ArgumentError
from ._layer import Activation, Layer, Norm
from ._library import Batch, c
from ._matrix import Matrix

FORMAT_OF = {getattr(torch, name): number for name, number in FLOATS.items()}
Described = TypeVar("Described")
_library = torch.library.Library("cpumoe", "DEF")


def _define(schema: str, function: Callable[..., Tensor], fake: Callable[..., Tensor]) -> None:
    name = _library.define(schema)
    _library.impl(name, function, "CPU")
    torch.library.register_fake(f"cpumoe::{name}", fake, lib=_library)


def is_watched() -> bool:
    """Whether PyTorch is recording or transforming operators. It would miss a direct call."""
    return bool(
        torch.compiler.is_compiling()
        or torch._C._is_tracing()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
    )


def takes_derivatives_forward() -> bool:
    """Whether forward-mode autograd (`jvp`) is on. Our operators would lose its tangents."""
    return bool(forward_ad._current_level >= 0)


def _like_input(x: Tensor, *_: object, **__: object) -> Tensor:
    return x.new_empty(x.shape)


# ---- Float weights ----

_layers: dict[Hashable, Layer] = {}


def _place(tensor: Tensor | None) -> Hashable:
    return (
        None if tensor is None else (tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride())
    )


def _remember(known: dict[Hashable, Described], key: Hashable, made: Described) -> Described:
    """Caches a descriptor, under a key that has the addresses and layouts of its tensors.

    The descriptor depends on nothing else, so it is right for any tensors that later lie there. It
    keeps no tensor alive, and so it must not point to a temporary copy.
    """
    if len(known) >= 4096:
        known.clear()
    known[key] = made
    return made


class _LinearPlans(threading.local):
    """A prepared call for each weight and shape of input. Only x's and y's addresses are unset."""

    def __init__(self) -> None:
        self.by_key: dict[Hashable, tuple[Any, ...]] = {}


_plans = _LinearPlans()
_CPU = torch.device("cpu")
_run_linear = c.cpumoe_linear


def _plan_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> tuple[Any, ...]:
    if weight.dim() != 2 or (bias is not None and bias.dtype not in FORMAT_OF):
        raise ArgumentError(
            "linear needs a weight of two dimensions, and a bias that isn't float64"
        )
    matrix = Matrix(weight, bias=bias)
    rows = float_rows(view_of(x, "x"), "x", matrix.columns)
    # For a product this small, waking OpenMP's threads costs more than it saves.
    alone = rows.shape[0] * weight.nbytes <= 256 * 1024
    workspaces = torch_context(1 if alone else torch.get_num_threads())._opened()
    batch = Batch(
        tokens=rows.shape[0], input_format=FORMAT_OF[x.dtype], output_format=FORMAT_OF[x.dtype]
    )
    return (
        (*x.shape[:-1], matrix.rows),
        batch,
        workspaces.run,
        (byref(matrix._descriptor), byref(batch)),
    )


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """F.linear on cpumoe. A router's product takes about 6 us, so each line here counts."""
    dtype = x.dtype
    if not (x.is_contiguous() and dtype in FORMAT_OF and (bias is None or bias.is_contiguous())):
        return Matrix(weight, bias=bias)(x)
    key = x.shape, dtype, _place(weight), bias is None or _place(bias), torch.get_num_threads()
    plans = _plans.by_key
    # A plan is out of the table while in use, where a signal handler's call can't refill its batch.
    plan = shape, batch, run, arguments = plans.pop(key, None) or _plan_linear(x, weight, bias)
    y = torch.empty(*shape, dtype=dtype, device=_CPU)
    batch.input, batch.output = x.data_ptr(), y.data_ptr()
    run(_run_linear, *arguments)
    _remember(plans, key, plan)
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
    clamp_after: bool = False,
    swiglu_alpha: float = 1.702,
    gate_cap: float = 0,
    up_cap: float = 0,
    norm_weight: Tensor | None = None,
    norm_epsilon: float = 0,
    norm_weight_first: bool = False,
) -> Tensor:
    """Computes routed experts whose weights are float tensors, [experts, rows, columns].

    `gating` says whether `up` holds the gate too: "halves" has the gate's rows first, "interleaved"
    has them in the even rows, and "none" has no gate. An id equal to the number of experts skips
    its slot, as in transformers.

    The `norm_` arguments describe the layer's `expert_norm`. The others are as in `Layer`.
    """
    biases = [each if each is None else each.contiguous() for each in (up_bias, down_bias)]
    function = activation, clamp, clamp_after, swiglu_alpha, gate_cap, up_cap
    key = (*map(_place, (up, down, *biases)), gating, function)
    layer = _layers.get(key)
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
            clamp_after=clamp_after,
            swiglu_alpha=swiglu_alpha,
            gate_cap=gate_cap,
            up_cap=up_cap,
            experts=len(up) + 1,
        )
        layer._let_go()
        _remember(_layers, key, layer)
    if norm_epsilon or norm_weight is not None:
        # Its weights may need a copy in float32, which a remembered layer must not point to.
        layer = layer._without()
        norm = Norm(norm_epsilon, norm_weight, norm_weight_first)
        layer._attach_norm("expert_norm", norm, layer.hidden, (len(up),))
    return layer(x, ids.int(), weights)


_define(
    "linear(Tensor x, Tensor weight, Tensor? bias=None) -> Tensor",
    linear,
    lambda x, weight, bias=None: x.new_empty((*x.shape[:-1], weight.shape[0])),
)
_define(
    "experts(Tensor x, Tensor ids, Tensor weights, Tensor up, Tensor down, Tensor? up_bias, "
    "Tensor? down_bias, str gating, str activation, float clamp, bool clamp_after=False, "
    "float swiglu_alpha=1.702, float gate_cap=0, float up_cap=0, Tensor? norm_weight=None, "
    "float norm_epsilon=0, bool norm_weight_first=False) -> Tensor",
    experts,
    _like_input,
)

# ---- Packed weights. They aren't tensors, so a compiled graph refers to them by a number. ----

_numbered: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_numbers = itertools.count()


def number(packed: Layer | Matrix) -> Tensor:
    """Numbers the weights. A tensor holds the number, so all layers share one compiled graph."""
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
