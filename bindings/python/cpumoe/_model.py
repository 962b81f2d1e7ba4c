"""Model files, read in place."""

import os
import threading
from ctypes import POINTER, byref, c_size_t, sizeof

from . import _library
from ._context import Handle, whole_number
from ._errors import ArgumentError
from ._layer import Layer
from ._library import c, call
from ._matrix import Matrix


def _terminated(text: bytes, name: str) -> bytes:
    if b"\0" in text:
        raise ArgumentError(f"{name} has a NUL in it")
    return text


class Model:
    """From `load`. Its files stay mapped while it, or any of its layers or matrices, lives."""

    def __init__(self, handle: Handle) -> None:
        self._handle, self._lock = handle, threading.Lock()

    @property
    def architecture(self) -> str:
        return str(c.cpumoe_model_describe(self._handle.pointer).contents.architecture.decode())

    @property
    def layer_count(self) -> int:
        """Dense layers included."""
        return int(c.cpumoe_model_describe(self._handle.pointer).contents.layers)

    def layer(self, index: int) -> Layer:
        """Counted from 0. A dense layer raises `NotFoundError`."""
        found = POINTER(_library.Layer)()
        call(
            c.cpumoe_model_layer_sized,
            self._handle.pointer,
            c_size_t(whole_number(index, "index")),
            c_size_t(sizeof(_library.Layer)),
            byref(found),
        )
        return Layer._borrow(found.contents, self)

    def matrix(self, name: str) -> Matrix:
        """Any other linear layer, by its name in the files without ".weight"."""
        found = POINTER(_library.Matrix)()
        with self._lock:
            call(
                c.cpumoe_model_matrix,
                self._handle.pointer,
                _terminated(name.encode(), "name"),
                byref(found),
            )
        return Matrix._borrow(found.contents, self)

    def __repr__(self) -> str:
        return f"Model({self.architecture}, {self.layer_count} layers)"


def load(
    path: str | os.PathLike[str],
    *,
    held_experts: range | None = None,
    huge_pages: bool = False,
    numa: bool = False,
    read_ahead: bool = False,
) -> Model:
    """Maps a GGUF file, any part of a split one, or a Hugging Face folder.

    With `held_experts`, each layer has only those, and the others' bytes are never touched. The
    other options are those of `cpumoe_model_options` in model.h.
    """
    options = _library.ModelOptions(
        log=_library.log_callback, huge_pages=huge_pages, numa=numa, read_ahead=read_ahead
    )
    if held_experts is not None:
        if not held_experts or held_experts.step != 1:
            raise ArgumentError(f"held_experts is {held_experts}; expected a run of one or more")
        options.first_expert = whole_number(held_experts.start, "the first held expert")
        options.held_experts = len(held_experts)
    encoded = _terminated(os.fsencode(path), "path")
    return Model(Handle(c.cpumoe_model_open, c.cpumoe_model_close, encoded, byref(options)))
