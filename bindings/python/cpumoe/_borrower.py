"""The base of `Layer` and `Matrix`, which borrow their weights rather than copy them.

Each holds a descriptor: the C struct of the same name, with raw pointers to the weights. This file
keeps those pointers valid, whatever happens to the memory that they point into.
"""

import ctypes
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from . import _library
from ._arrays import View, is_tensor
from ._context import Closable
from ._errors import ArgumentError

Described = TypeVar("Described", _library.Matrix, _library.Layer)
Struct = TypeVar("Struct", bound=ctypes.Structure)


def copy_of(struct: Struct, move: Callable[[int], int] = int) -> Struct:
    """Copies a struct and the structs that it points to. `move` translates each data address."""
    copy = type(struct).from_buffer_copy(struct)
    for name, kind, *_ in struct._fields_:
        value = getattr(struct, name)
        if isinstance(value, ctypes.Structure):
            setattr(copy, name, copy_of(value, move))
        elif value and kind is ctypes.c_void_p:
            setattr(copy, name, move(value))
        elif value and hasattr(value, "contents"):
            setattr(copy, name, ctypes.pointer(copy_of(value.contents, move)))
    return copy


class _Loan(NamedTuple):
    """Where a tensor's storage lay when it was described.

    Holding a NumPy array pins its memory. Holding a tensor doesn't: `share_memory_` and `resize_`
    move the storage, and free its old place.
    """

    storage: Any
    address: int
    size: int  # up to the tensor's last byte

    def address_now(self) -> int:
        if self.storage.nbytes() < self.size:
            raise ArgumentError("a tensor of these weights has lost its memory to `resize_`")
        address: int = self.storage.data_ptr()
        return address


class Borrower(Generic[Described]):
    """A descriptor, with the arrays and the models that it points into."""

    def __init__(self, descriptor: Described) -> None:
        self._descriptor: Described = descriptor
        self._arrays: list[View] = []
        self._loans: list[_Loan] = []
        self._models: list[Closable[Any]] = []
        self._moved: tuple[list[int], Described] = [], descriptor

    def _keep(self, view: View) -> View:
        self._arrays.append(view)
        if is_tensor(view.array) and all(view.shape):
            storage = view.array.untyped_storage()
            axes = zip(view.shape, view.strides, strict=True)
            last = sum((side - 1) * stride for side, stride in axes)
            size = last + (view.array.storage_offset() + 1) * view.item_bytes
            self._loans.append(_Loan(storage, storage.data_ptr(), size))
        return view

    def _take_in(self, other: "Borrower[Any]") -> Any:
        """Holds the other's arrays and models too, and returns a copy of its descriptor."""
        for view in other._arrays:
            self._keep(view)
        self._models = list({*self._models, *other._models})
        return copy_of(other._for_call()[0])

    def _let_go(self) -> None:
        """Stops holding the arrays. Before each use, the caller must check that none has moved."""
        self._arrays, self._loans = [], []

    def _for_call(self) -> tuple[Described, object]:
        """The descriptor with up-to-date addresses, and what to hold until the call ends."""
        handles = [model._opened() for model in self._models]
        if not self._loans:
            return self._descriptor, handles

        addresses = [loan.address_now() for loan in self._loans]
        moved = self._moved
        if moved[0] != addresses:

            def move(old: int) -> int:
                for loan, address in zip(self._loans, addresses, strict=True):
                    if 0 <= old - loan.address < loan.size:
                        return old - loan.address + address
                return old

            moved = self._moved = addresses, copy_of(self._descriptor, move)
        return moved[1], handles

    def __reduce__(self) -> str:
        raise TypeError(
            f"a {type(self).__name__} points into memory, and can't be pickled or copied"
        )
