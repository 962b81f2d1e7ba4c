"""Weights, borrowed from arrays or from a model."""

from ctypes import byref
from typing import Any, Literal, NamedTuple

import numpy as np

from . import _library
from ._arrays import (
    FLOATS,
    Array,
    View,
    as_rows,
    float_rows,
    is_tensor,
    native_view_of,
    output_for,
    overlap,
    view_of,
)
from ._borrower import Borrower, copy_of
from ._context import Closable, Context, whole_number, workspaces_for
from ._errors import ArgumentError, UnsupportedError
from ._library import FORMATS, c


class _Planes(NamedTuple):
    """A planar format's layout, as in its line of src/format/list.h.

    The library sees only addresses, so the shapes of arrays are checked in Python, by this.
    """

    scale_group: int = 0  # the weights that share a scale of one byte; 0 if the scales are floats
    zero_bits: int = 0
    order: Literal["row by row", "word per row", "nibble per row"] = "row by row"
    spans_rows: bool = False
    may_be_e8m0: bool = False


_PLANAR = {
    "MXFP4_PLANAR": _Planes(scale_group=32),
    "NVFP4_PLANAR": _Planes(scale_group=16),
    "INT4": _Planes(),
    "UINT4": _Planes(zero_bits=4),
    "INT8": _Planes(),
    "UINT8": _Planes(zero_bits=8),
    "GPTQ": _Planes(zero_bits=4, order="word per row"),
    "GPTQ8": _Planes(zero_bits=8, order="word per row"),
    "AWQ": _Planes(zero_bits=4, order="nibble per row"),
    "FP8": _Planes(spans_rows=True, may_be_e8m0=True),
    "MXFP8": _Planes(scale_group=32),
}


def batch_of(rows: View, result: View) -> _library.Batch:
    """A call's batch. None is reused: a signal handler may start a call while it is filled."""
    batch = _library.Batch()
    batch.tokens = rows.shape[0]
    batch.input, batch.output = rows.address, result.address
    batch.input_stride, batch.output_stride = rows.stride(-2), result.stride(-2)
    batch.input_format, batch.output_format = FLOATS[rows.dtype], FLOATS[result.dtype]
    return batch


def _can_hold(dtype: str, info: _library.FormatInfo) -> bool:
    """Whether an array of this type may hold weights of that format.

    Unsigned integers are plain bits, and may hold any. Another type must be one that the format's
    own files use.
    """
    if dtype in FLOATS:
        return bool(FLOATS[dtype] == info.format)
    if dtype.startswith("float8_e4m3") and not dtype.endswith("uz"):
        return b"FP8" in info.name or info.name == b"F8_E4M3"
    return dtype.startswith(("uint", "void")) or {
        "int8": info.name != b"UINT8",
        "int16": info.name in (b"F16", b"BF16"),
        "int32": info.name.decode() in _PLANAR,
        "float4_e2m1fn_x2": info.name.endswith(b"FP4_PLANAR"),
    }.get(dtype, False)


def _plane(view: View, name: str, across: bool = False) -> _library.Plane:
    """Describes where a matrix lies. `across` says that it is stored column by column."""
    inner, outer = (-2, -1) if across else (-1, -2)
    if len(view.shape) not in (2, 3):
        raise ArgumentError(
            f"{name} has the shape {view.shape}; expected a matrix, or one for each expert"
        )
    if not (view.is_dense_along(inner) and view.has_positive_strides()):
        raise ArgumentError(
            f"{name} has the strides {view.strides}; its rows must be dense and in order"
        )
    return _library.Plane(view.address, view.stride(outer), view.stride(-3))


class Matrix(Borrower[_library.Matrix]):
    """One matrix, [rows, columns], or one for each expert, [experts, rows, columns]. Not a copy.

    Floats need no `format`, and may be a transposed view. With a format such as "Q4_K", each row
    of `weights` has the bytes of its blocks.

    A planar format, such as "GPTQ" or "FP8", keeps its scales in a separate array, `group_scales`.
    Some also have zero points, `group_zeros`. Give all of them shaped as in a checkpoint.
    `group_shape` is the rows and columns of a scale group: the weights that share a scale.

    The result is multiplied by `scale`, which has a number for each expert, and then `bias` is
    added. `column_order`, [..., columns], gives the input that each column multiplies, as GPTQ's
    `desc_act` needs once its columns are sorted. cpumoe.h explains the other arguments.
    """

    def __init__(
        self,
        weights: Any,
        format: str | None = None,
        *,
        bias: Any = None,
        scale: Any = None,
        group_scales: Any = None,
        group_zeros: Any = None,
        group_shape: tuple[int, int] = (128, 128),
        zeros_less_one: bool = False,
        zeros_borrow: bool = False,
        column_order: Any = None,
    ) -> None:
        super().__init__(
            _library.Matrix(
                group_rows=whole_number(group_shape[0], "group_shape"),
                group_columns=whole_number(group_shape[1], "group_shape"),
                zeros_less_one=zeros_less_one,
                zeros_borrow=zeros_borrow,
            )
        )
        view = self._keep(native_view_of(weights, "weights"))
        self._stack = view.shape[:-2]
        self._set_codes(view, format)
        self._set_groups(group_scales, group_zeros)
        if bias is not None:
            rows = float_rows(self._expect(bias, "bias", self.rows), "bias", self.rows)
            self._keep(rows)
            self._descriptor.bias, self._descriptor.bias_stride = rows.address, rows.stride(-2)
            self._descriptor.bias_format = FLOATS[rows.dtype]
        if scale is not None:
            factors = as_rows(
                view_of(self._expect(scale, "scale").array.reshape(1, -1), "scale"), "float32"
            )
            self._descriptor.scale = self._keep(factors).address
        if column_order is not None:
            self._set_column_order(self._expect(column_order, "column_order", self.columns))

    @classmethod
    def _of_model(cls, descriptor: _library.Matrix, model: Closable[Any]) -> "Matrix":
        self = cls.__new__(cls)
        Borrower.__init__(self, copy_of(descriptor))
        self._models, self._stack = [model], ()
        return self

    def _expect(self, array: Any, name: str, *shape: int) -> View:
        view = native_view_of(array, name)
        if view.shape != (*self._stack, *shape):
            raise ArgumentError(
                f"{name} has the shape {view.shape}; expected {(*self._stack, *shape)}"
            )
        return self._keep(view)

    def _set_column_order(self, given: View) -> None:
        """Keeps a checked copy, so that no later change can make the library read past a row."""
        if "int" not in given.dtype:
            raise ArgumentError(f"column_order is {given.dtype}; expected integers")
        order = np.asarray(given.array)
        if (np.sort(order) != np.arange(self.columns)).any():
            raise ArgumentError(f"column_order must have each of 0 to {self.columns - 1} once")
        self._descriptor.column_order = self._keep(view_of(order.astype("u4", "C"), "")).address

    def _set_codes(self, view: View, format: str | None) -> None:
        info = FORMATS.get(format.upper()) if format else None
        if format and not info:
            raise UnsupportedError(
                f"unknown format {format!r}; expected one of: {' '.join(FORMATS)}"
            )
        if not info and view.dtype not in FLOATS:
            raise ArgumentError(
                f"weights is {view.dtype}; expected float32, float16, bfloat16 or a format"
            )
        if info and not _can_hold(view.dtype, info):
            raise ArgumentError(
                f"weights is {view.dtype}, which contradicts the format {format}. Nothing is "
                "converted: give that format's bytes as uint8, or floats with no format"
            )
        across = not info and len(view.shape) > 1 and not view.is_dense_along(-1)
        plane, to = _plane(view, "weights", across), self._descriptor
        to.data, to.row_stride, to.expert_stride = plane.data, plane.row_stride, plane.expert_stride
        length = view.shape[-1] * view.item_bytes
        order = _PLANAR.get(info.name.decode() if info else "", _Planes()).order
        if not info:
            to.format, to.transposed, (to.rows, to.columns) = (
                FLOATS[view.dtype],
                across,
                view.shape[-2:],
            )
        elif order == "word per row":
            to.format, to.rows = info.format, length // 4
            to.columns = 4 * view.shape[-2] * info.block_weights // info.block_bytes
        elif order == "nibble per row":
            to.format, to.rows, to.columns = info.format, 2 * length, view.shape[-2]
        elif length % info.block_bytes:
            raise ArgumentError(
                f"weights has rows of {length} bytes; {format} has blocks of {info.block_bytes}"
            )
        else:
            to.format, to.rows = info.format, view.shape[-2]
            to.columns = length // info.block_bytes * info.block_weights

    def _group_shapes(self) -> tuple[tuple[int, int] | None, tuple[int, int] | None]:
        """The shapes of `group_scales` and `group_zeros`, or None where the format has none."""
        to, rows, columns = self._descriptor, self.rows, self.columns
        planes = _PLANAR.get(self.format)
        if planes is None:
            return None, None
        scale_groups = -(-columns // (planes.scale_group or to.group_columns or 128))
        scale_rows = -(-rows // (to.group_rows or 128)) if planes.spans_rows else rows
        zero_words = -(-rows * planes.zero_bits // 32)
        if planes.order == "row by row":
            scales, zeros = (scale_rows, scale_groups), (zero_words, scale_groups)
        else:
            scales, zeros = (scale_groups, scale_rows), (scale_groups, zero_words)
        return scales, zeros if planes.zero_bits else None

    def _scale_format(self, view: View) -> int:
        planes = _PLANAR[self.format]
        in_bytes = planes.scale_group != 0
        if planes.may_be_e8m0 and (view.dtype == "uint8" or "e8m0" in view.dtype):
            return _library.E8M0
        if view.item_bytes != 1 if in_bytes else view.dtype not in FLOATS:
            raise ArgumentError(
                f"group_scales is {view.dtype}; expected {'bytes' if in_bytes else 'floats'}"
            )
        return int(FLOATS.get(view.dtype, 0))

    def _set_groups(self, scales: Any, zeros: Any) -> None:
        """The library can't see an array's size, so each is checked here."""
        to = self._descriptor
        scale_shape, zero_shape = self._group_shapes()
        if (scales is None, zeros is None) != (scale_shape is None, zero_shape is None):
            needs = (
                "group_scales and group_zeros"
                if zero_shape
                else "group_scales alone"
                if scale_shape
                else "neither"
            )
            raise ArgumentError(f"of group_scales and group_zeros, {self.format} takes {needs}")
        if scale_shape:
            view = self._expect(scales, "group_scales", *scale_shape)
            to.group_scales = _plane(view, "group_scales")
            to.group_scale_format = self._scale_format(view)
        if zero_shape:
            view = self._expect(zeros, "group_zeros", *zero_shape)
            if view.item_bytes != 4:
                raise ArgumentError(f"group_zeros is {view.dtype}; expected int32")
            to.group_zeros = _plane(view, "group_zeros")

    @property
    def rows(self) -> int:
        return int(self._descriptor.rows)

    @property
    def columns(self) -> int:
        return int(self._descriptor.columns)

    @property
    def format(self) -> str:
        return str(c.cpumoe_format_describe(self._descriptor.format).contents.name.decode())

    def __call__(
        self, x: Array, *, out: Array | None = None, context: Context | None = None
    ) -> Array:
        """Computes a linear layer, from [..., columns] to [..., rows]."""
        if self._stack:
            raise ArgumentError(
                f"this is a stack of {self._stack[0]} matrices; a linear layer has one"
            )
        given = view_of(x, "x")
        rows = float_rows(given, "x", self.columns)
        y: Array
        y, result = output_for(given, rows, self.rows, out)
        if out is not None and overlap(rows, result):
            raise ArgumentError("out overlaps x")
        descriptor, _held = self._for_call()
        workspaces_for(context, is_tensor(x)).run(
            c.cpumoe_linear, byref(descriptor), byref(batch_of(rows, result))
        )
        return y

    def __repr__(self) -> str:
        sides = " x ".join(map(str, (*self._stack, self.rows, self.columns)))
        return f"Matrix({sides}, {self.format})"
