"""cpumoe in PyTorch models. All of it runs on torch's own threads, and under torch.compile."""

from collections.abc import Callable
from ctypes import byref, c_char_p, c_size_t
from typing import Any

import torch
from torch import Tensor, nn

from . import _operators
from ._context import Context, torch_context
from ._errors import UnsupportedError
from ._layer import Layer
from ._library import c, logger
from ._matrix import Matrix

__all__ = ["PackedLayer", "PackedLinear", "dispatch_linears"]


class _Packed(nn.Module):
    def __init__(self, packed: Layer | Matrix) -> None:
        super().__init__()
        self._packed: Any = packed
        self._number = _operators.number(packed)

    def _refuse_gradients(self, x: Tensor) -> None:
        if (x.requires_grad and torch.is_grad_enabled()) or _operators.takes_derivatives_forward():
            raise UnsupportedError("cpumoe has no gradients: call it under torch.no_grad()")

    def __deepcopy__(self, _: object) -> "_Packed":
        return type(self)(self._packed)

    def extra_repr(self) -> str:
        return repr(self._packed)


class PackedLayer(_Packed):
    """A `cpumoe.Layer` as a module. It has no parameters: the weights stay where they are."""

    def forward(
        self, x: Tensor, ids: Tensor | None = None, weights: Tensor | None = None
    ) -> Tensor:
        self._refuse_gradients(x)
        run = torch.ops.cpumoe._packed_layer
        y: Tensor = (
            run(x, ids, weights, self._number)
            if _operators.is_watched()
            else self._packed(x, ids, weights)
        )
        return y


class PackedLinear(_Packed):
    """A `cpumoe.Matrix` as a module, in place of an nn.Linear."""

    def __init__(self, matrix: Matrix) -> None:
        super().__init__(matrix)
        self.in_features, self.out_features = matrix.columns, matrix.rows

    def forward(self, x: Tensor) -> Tensor:
        self._refuse_gradients(x)
        run = torch.ops.cpumoe._packed_linear
        y: Tensor = (
            run(x, self._number, self.out_features) if _operators.is_watched() else self._packed(x)
        )
        return y


def _can_take(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> bool:
    if torch.is_grad_enabled() and (
        x.requires_grad or weight.requires_grad or (bias is not None and bias.requires_grad)
    ):
        return False
    dtype = weight.dtype
    return (
        type(x) is Tensor
        and x.dtype is dtype
        and dtype in _operators.FORMAT_OF
        and x.is_cpu
        and x.layout is torch.strided
        and not x.is_nested
        and not _operators.takes_derivatives_forward()
        and weight.is_cpu
        and (bias is None or (bias.dtype is dtype and bias.shape == weight.shape[:1]))
        and not torch.is_autocast_enabled("cpu")
    )


class _DispatchedWeight(nn.Parameter):
    """A weight that sends F.linear to cpumoe. Many routers call that without an nn.Linear."""

    @classmethod
    def __torch_function__(
        cls,
        function: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            if (
                function is nn.functional.linear
                and not kwargs
                and type(args[1]) is cls
                and _can_take(*args)
            ):
                if torch.compiler.is_compiling():
                    return torch.ops.cpumoe.linear(*args)
                # A traced or vmapped model keeps PyTorch's own operator, and so runs anywhere.
                if not _operators.is_watched():
                    return _operators.linear(*args)
            return function(*args, **(kwargs or {}))


def _choose(weight: Tensor, context: Context) -> tuple[bool, str]:
    if not (weight.is_cpu and weight.dtype in _operators.FORMAT_OF and weight.is_contiguous()):
        return False, "it isn't a dense matrix of float32, float16 or bfloat16 on the CPU"
    matrix, reason = Matrix(weight), c_char_p()
    ours = c.cpumoe_linear_preferred(
        context._opened().context.pointer, byref(matrix._descriptor), c_size_t(0), byref(reason)
    )
    return bool(ours), (reason.value or b"").decode()


def dispatch_linears(model: nn.Module, *, limit: int | None = None) -> list[str]:
    """Moves the model's small linear layers and routers to cpumoe, and returns their names.

    Large ones stay on PyTorch's BLAS, as do calls that need gradients. `limit` is the size in bytes
    of the largest weight to move: by default 1 MiB, and 0 moves all back. The parameters keep
    their memory, names and values.
    """
    context = (
        Context(threads=1, linear_limit=max(limit, 1))
        if limit is not None
        else torch_context(torch.get_num_threads())
    )
    moved = []
    for name, module in model.named_modules():
        weight = module._parameters.get("weight")
        if weight is None or weight.dim() != 2 or isinstance(module, nn.Embedding):
            continue
        ours, reason = False, "its weight is of another library's class"
        if type(weight) in (nn.Parameter, _DispatchedWeight):
            ours, reason = _choose(weight, context)
            weight.__class__ = _DispatchedWeight if ours else nn.Parameter
        logger.debug("%s: %s, as %s", name, "cpumoe" if ours else "PyTorch", reason)
        moved += [name] * ours
    return moved
