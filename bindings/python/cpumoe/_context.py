"""Which kernels run, on which threads."""

import ctypes
import sys
import threading
import weakref
from ctypes import byref, c_size_t, c_void_p
from functools import cache
from typing import Any

from . import _library
from ._errors import ArgumentError
from ._library import c, call


def whole_number(value: int, name: str) -> int:
    """ctypes would wrap any other around."""
    if not 0 <= value < 2**63:
        raise ArgumentError(f"{name} is {value}; expected a whole number, not negative")
    return value


class Handle:
    """Destroys a handle of the library's, before what it needs can go."""

    def __init__(self, create: Any, destroy: Any, *arguments: object, needs: object = None) -> None:
        self.pointer = c_void_p()
        call(create, *arguments, byref(self.pointer))
        ending = weakref.finalize(self, lambda pointer, _: destroy(pointer), self.pointer, needs)
        ending.atexit = False  # a daemon thread may still be in a call


class Workspace(Handle):
    """One thread's, with a batch and a message that its calls reuse."""

    def __init__(self, context: Handle) -> None:
        super().__init__(
            c.cpumoe_workspace_create, c.cpumoe_workspace_destroy, context.pointer, needs=context
        )
        self.batch, self.message = _library.Batch(), _library.Message()
        self._batch_pointer = byref(self.batch)

    def run(self, function: Any, descriptor: object, *more: object) -> None:
        if status := function(self.pointer, descriptor, self._batch_pointer, *more, self.message):
            raise _library.failure(status, self.message)


class Context:
    """A choice of kernels, and a pool of threads. Any number of Python threads may share it.

    The defaults are the best rung of this CPU and a thread for each core that we may use, unless
    $CPUMOE_ISA or $CPUMOE_THREADS is set. `linear_limit` is the size, in bytes, of the largest
    float matrix that `cpumoe.torch.dispatch_linears` takes: by default 1 MiB.
    """

    def __init__(
        self, *, isa: str | None = None, threads: int = 0, linear_limit: int = 0, amx: bool = False
    ) -> None:
        self._open(
            _library.Options(
                isa=isa.encode() if isa else None,
                threads=whole_number(threads, "threads"),
                linear_limit=whole_number(linear_limit, "linear_limit"),
                amx=amx,
            )
        )

    def _open(self, options: _library.Options, team: object = None) -> None:
        options.log = _library.log_callback
        self._handle = Handle(
            c.cpumoe_context_create, c.cpumoe_context_destroy, byref(options), needs=team
        )
        self._local = threading.local()

    @property
    def isa(self) -> str:
        return str(c.cpumoe_context_describe(self._handle.pointer).contents.isa.decode())

    @property
    def threads(self) -> int:
        return int(c.cpumoe_context_describe(self._handle.pointer).contents.threads)

    def _workspace(self) -> Workspace:
        try:
            workspace: Workspace = self._local.workspace
        except AttributeError:
            workspace = self._local.workspace = Workspace(self._handle)
        return workspace

    def __repr__(self) -> str:
        return f"Context(isa={self.isa!r}, threads={self.threads})"


class _OpenMPTeam(ctypes.Structure):
    _fields_ = [("functions", c_void_p * 3), ("threads", c_size_t)]


@cache
def torch_context(threads: int) -> Context:
    """On the threads of PyTorch's OpenMP, which would fight a second pool for the cores."""
    runtime = ctypes.CDLL(sys.modules["torch"]._C.__file__)
    names = "GOMP_parallel", "omp_get_thread_num", "omp_get_num_threads"
    if not all(hasattr(runtime, name) for name in names):
        return Context(threads=threads)

    team = _OpenMPTeam(tuple(ctypes.cast(runtime[name], c_void_p) for name in names), threads)
    options = _library.Options(
        threads=threads,
        parallel_for=ctypes.cast(c.run_on_openmp, c_void_p),
        parallel_for_user=ctypes.addressof(team),
    )
    context = Context.__new__(Context)
    context._open(options, team)
    return context


@cache
def checking_context() -> Context:
    """For calls with no tokens. It starts no thread."""
    return Context(threads=1)


@cache
def _default_context() -> Context:
    return Context()


def workspace_for(context: Context | None, for_torch: bool) -> Workspace:
    if context is None:
        context = (
            torch_context(sys.modules["torch"].get_num_threads())
            if for_torch
            else _default_context()
        )
    return context._workspace()
