"""Model files, read in place."""

import os
import threading
from ctypes import POINTER, byref, c_size_t, sizeof

from . import _library
from ._context import Closable, Handle, whole_number
from ._errors import ArgumentError
from ._layer import Layer
from ._library import c, call
from ._matrix import Matrix


def _terminated(text: bytes, name: str) -> bytes:
    if b"\0" in text:
        raise ArgumentError(f"{name} has a NUL in it")
    return text


class Model(Closable[Handle]):
    """A model that `load` opened.

    Its files stay mapped while it, or any of its layers or matrices, lives. `close` or the end of a
    `with` unmaps them sooner, and its layers then raise `ArgumentError`.
    """

    def __init__(self, handle: Handle) -> None:
        self._held, self._lock = handle, threading.RLock()
        info = c.cpumoe_model_describe(handle.pointer).contents
        self._architecture: str = info.architecture.decode()
        self._layer_count: int = info.layers

    @property
    def architecture(self) -> str:
        return self._architecture

    @property
    def layer_count(self) -> int:
        """The number of layers, with experts or without."""
        return self._layer_count

    def layer(self, index: int) -> Layer:
        """The MoE part of a layer, counted from 0. A dense layer raises `NotFoundError`."""
        found, handle = POINTER(_library.Layer)(), self._opened()
        call(
            c.cpumoe_model_layer_sized,
            handle.pointer,
            c_size_t(whole_number(index, "index")),
            c_size_t(sizeof(_library.Layer)),
            byref(found),
        )
        return Layer._of_model(found.contents, self)

    def matrix(self, name: str) -> Matrix:
        """A linear layer outside the routed experts, by its tensor's name without ".weight"."""
        found, handle = POINTER(_library.Matrix)(), self._opened()
        with self._lock:
            call(
                c.cpumoe_model_matrix,
                handle.pointer,
                _terminated(name.encode(), "name"),
                byref(found),
            )
        return Matrix._of_model(found.contents, self)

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
    """Maps a GGUF file, any part of a split one, a Hugging Face folder, or a name in its cache.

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
