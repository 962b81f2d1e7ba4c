"""One description for NumPy arrays and torch tensors. PyTorch is never imported here."""

import sys
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ._errors import ArgumentError, UnsupportedError
from ._library import FORMATS

Array = TypeVar("Array")
FLOATS = {
    "float32": FORMATS["F32"].format,
    "float16": FORMATS["F16"].format,
    "bfloat16": FORMATS["BF16"].format,
}


class View(NamedTuple):
    """Where an array's items lie. Strides are in bytes, and `array` keeps the memory alive."""

    array: Any
    address: int
    dtype: str
    item_bytes: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def is_dense_along(self, axis: int) -> bool:
        """Whether the items along this axis follow one another without a gap."""
        return self.shape[axis] <= 1 or self.strides[axis] == self.item_bytes

    def stride(self, axis: int) -> int:
        """The stride to give the library: zero, its default, if the axis is absent or of size 1."""
        return self.strides[axis] if len(self.shape) >= -axis and self.shape[axis] > 1 else 0

    def has_positive_strides(self) -> bool:
        return all(
            stride > 0 for size, stride in zip(self.shape, self.strides, strict=True) if size > 1
        )


def is_tensor(array: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def view_of(array: Any, name: str) -> View:
    if not is_tensor(array):
        array = np.asarray(array)
        dtype = array.dtype.name if array.dtype.isnative else array.dtype.str
        return View(array, array.ctypes.data, dtype, array.itemsize, array.shape, array.strides)
    if not array.is_cpu or array.is_sparse:
        raise ArgumentError(
            f"{name} is on {array.device} and {array.layout}; expected a dense CPU tensor"
        )
    if sys.modules["torch"]._C._is_tracing():
        raise UnsupportedError(
            "torch.jit.trace can't record this call; use the modules of cpumoe.torch"
        )
    size = array.element_size()
    strides = tuple([size * stride for stride in array.stride()])
    # Detached, so that the memory stays when a module swaps its parameter's data.
    return View(
        array.detach(), array.data_ptr(), str(array.dtype)[6:], size, tuple(array.shape), strides
    )


def native_view_of(array: Any, name: str) -> View:
    """As `view_of`, but it copies an array of the other byte order into this machine's."""
    view = view_of(array, name)
    if is_tensor(view.array) or view.array.dtype.isnative:
        return view
    return view_of(view.array.astype(view.array.dtype.newbyteorder("=")), name)


def dense_copy(view: View, dtype: str) -> View:
    if is_tensor(view.array):
        torch = sys.modules["torch"]
        copy = view.array.to(
            getattr(torch, dtype), memory_format=torch.contiguous_format, copy=True
        )
    else:
        copy = np.array(view.array, dtype, order="C")
    return view_of(copy, "")


def as_rows(view: View, dtype: str) -> View:
    """The array as a matrix that the library can read. It is copied only where it must be."""
    if len(view.shape) != 2:
        rows = int(np.prod(view.shape[:-1]))
        view = view_of(view.array.reshape(rows, view.shape[-1]), "")
    stride = view.stride(-2)
    usable = (
        view.dtype == dtype
        and view.is_dense_along(1)
        and (view.shape[0] <= 1 or stride >= view.shape[1] * view.item_bytes)
        and (view.address | stride) % view.item_bytes == 0
    )
    return view if usable else dense_copy(view, dtype)


def float_rows(view: View, name: str, columns: int) -> View:
    """`as_rows` for floats, with checks. float64 becomes float32, as it does in the tool."""
    if not view.shape or view.shape[-1] != columns:
        raise ArgumentError(f"{name} has the shape {view.shape}; expected rows of {columns}")
    if view.dtype in FLOATS:
        return as_rows(view, view.dtype)
    if view.dtype != "float64" and not view.dtype.startswith(">f"):
        raise ArgumentError(f"{name} is {view.dtype}; expected float32, float16 or bfloat16")
    return as_rows(view, "float32")


def empty_like(view: View, shape: tuple[int, ...], dtype: str) -> View:
    if is_tensor(view.array):
        return view_of(view.array.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype)), "")
    return view_of(np.empty(shape, dtype), "")


def output_for(given: View, rows: View, columns: int, out: Any) -> tuple[Any, View]:
    """Checks `out`, or makes an array if it is None. Returns that array, and its rows."""
    shape = (*given.shape[:-1], columns)
    whole = empty_like(rows, shape, rows.dtype) if out is None else view_of(out, "out")
    if whole.shape != shape:
        raise ArgumentError(f"out has the shape {whole.shape}; expected {shape}")
    result = float_rows(whole, "out", columns)
    if out is None:
        return whole.array, result
    writable = is_tensor(out) or (isinstance(out, np.ndarray) and out.flags.writeable)
    if not writable or (result.address != whole.address and result.shape[0]):
        raise ArgumentError(
            "out must be a writable array of dense rows of float32, float16 or bfloat16"
        )
    return out, result


def overlap(first: View, second: View) -> bool:
    """Whether two results of `as_rows` lie in overlapping ranges of memory."""

    def end(rows: View) -> int:
        return (
            rows.address + (rows.shape[0] - 1) * rows.stride(-2) + rows.shape[1] * rows.item_bytes
        )

    return first.shape[0] > 0 and first.address < end(second) and second.address < end(first)
