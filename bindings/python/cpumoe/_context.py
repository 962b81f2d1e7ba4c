"""Contexts, which choose the kernels and the threads, and the workspaces that calls run in."""

import ctypes
import sys
import threading
import weakref
from collections.abc import Callable
from ctypes import byref, c_size_t, c_void_p
from functools import cache
from typing import Any, Generic, TypeVar

from . import _library
from ._arrays import Array
from ._errors import ArgumentError, Error
from ._library import c, call

Held = TypeVar("Held")
Self = TypeVar("Self")


def whole_number(value: int, name: str) -> int:
    """Refuses a number that doesn't fit a size_t, which ctypes would silently wrap around."""
    if not 0 <= value < 2**63:
        raise ArgumentError(f"{name} is {value}; expected a whole number, not negative")
    return value


class Handle:
    """Owns a context, workspace or model of the C library. `needs` outlives its destruction."""

    def __init__(self, create: Any, destroy: Any, *arguments: object, needs: object = None) -> None:
        self.pointer = c_void_p()
        call(create, *arguments, byref(self.pointer))
        ending = weakref.finalize(self, lambda pointer, _: destroy(pointer), self.pointer, needs)
        ending.atexit = False  # a daemon thread may still be in a call


class Closable(Generic[Held]):
    """Something with `close` and `with`.

    Closing only drops a reference. Each call under way holds its own, so none loses its memory.
    """

    _held: Held | None

    def _opened(self) -> Held:
        if (held := self._held) is None:
            raise ArgumentError(f"the {type(self).__name__.lower()} is closed")
        return held

    def close(self) -> None:
        """Releases it now, or when the calls under way end. Any later use is an error."""
        self._held = None

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Workspace(Handle):
    def __init__(self, context: Handle) -> None:
        super().__init__(
            c.cpumoe_workspace_create, c.cpumoe_workspace_destroy, context.pointer, needs=context
        )
        self.message = _library.Message()


class Workspaces:
    """The workspaces of one context.

    Each call takes one from the idle list, and puts it back when it ends. Taking is atomic in
    Python, so no two calls share a workspace: not from two threads, nor from a thread and its
    signal handler.
    """

    def __init__(self, context: Handle) -> None:
        self.context = context
        self._idle: list[_Workspace] = []

    def _take(self) -> _Workspace:
        try:
            return self._idle.pop()
        except IndexError:
            return _Workspace(self.context)

    def run(self, function: Any, *arguments: object) -> None:
        workspace = self._take()
        status = function(workspace.pointer, *arguments, workspace.message)
        problem = _library.failure(status, workspace.message) if status else None
        self._idle.append(workspace)
        if problem:
            raise problem

    def submit(self, result: Array, needs: object, *arguments: object) -> "Job[Array]":
        workspace = self._take()

        def finish(_: object) -> None:
            call(c.cpumoe_wait, workspace.pointer)
            self._idle.append(workspace)

        job = Job(result, finish, needs)
        call(c.cpumoe_submit, workspace.pointer, *arguments)
        return job


class Job(Generic[Array]):
    """A call that `Layer.submit` started. It keeps its arrays alive. Dropping it waits for it."""

    def __init__(self, result: Array, finish: Callable[[object], None], needs: object) -> None:
        self._result, self._lock = result, threading.RLock()
        self._problem: Error | None = None
        self._finish = weakref.finalize(self, finish, needs)

    def wait(self) -> Array:
        """Returns the call's result, or raises its error."""
        with self._lock:
            try:
                self._finish()
            except Error as problem:
                self._problem = problem
        if self._problem:
            raise self._problem
        return self._result


class Context(Closable[Workspaces]):
    """A choice of kernels, and a pool of threads. Any number of Python threads may share it.

    `isa` names a rung, which is an instruction set such as "avx2". The defaults are this CPU's
    highest rung and a thread for each core that we may use, unless $CPUMOE_ISA or $CPUMOE_THREADS
    is set. AMX is used only on request, by `amx` or `isa`. `linear_limit` is as in cpumoe.h, and
    changes no result: for `cpumoe.torch.dispatch_linears`, use that function's `limit`.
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
        self._held = Workspaces(
            Handle(c.cpumoe_context_create, c.cpumoe_context_destroy, byref(options), needs=team)
        )
        info = c.cpumoe_context_describe(self._held.context.pointer).contents
        self._isa: str = info.isa.decode()
        self._threads: int = info.threads

    @property
    def isa(self) -> str:
        return self._isa

    @property
    def threads(self) -> int:
        return self._threads

    def __repr__(self) -> str:
        return f"Context(isa={self.isa!r}, threads={self.threads})"


class _OpenMPTeam(ctypes.Structure):
    _fields_ = [("functions", c_void_p * 3), ("threads", c_size_t)]


@cache
def torch_context(threads: int) -> Context:
    """A context on PyTorch's OpenMP threads. A pool of our own would fight them for the cores."""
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
    """A context for calls with no tokens, which only check a layer. It starts no thread."""
    return Context(threads=1)


@cache
def _default_context() -> Context:
    return Context()


def workspaces_for(context: Context | None, for_torch: bool) -> Workspaces:
    if context is None:
        context = (
            torch_context(sys.modules["torch"].get_num_threads())
            if for_torch
            else _default_context()
        )
    return context._opened()
