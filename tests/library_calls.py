"""The few calls into libcpumoe.so that tests make directly."""

import ctypes
from ctypes import POINTER, byref, c_int, c_size_t, c_void_p

import numpy as np
from common import BUILD

library = ctypes.CDLL(str(BUILD / "libcpumoe.so"))
library.cpumoe_workspace_describe.restype = POINTER(c_size_t)


class Options(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("isa", ctypes.c_char_p)]


class Matrix(ctypes.Structure):
    _fields_ = [
        *[(name, c_size_t) for name in ("size", "rows", "columns")],
        ("format", c_int),
        ("bias_format", c_int),
        ("data", c_void_p),
    ]


class Batch(ctypes.Structure):
    _fields_ = [(name, c_size_t) for name in ("size", "tokens", "input", "stride", "output")]


def call(name, *arguments):
    error = ctypes.create_string_buffer(512)
    assert getattr(library, f"cpumoe_{name}")(*arguments, error) == 0, error.value


def batch_of(x, y=None):
    return byref(
        Batch(ctypes.sizeof(Batch), len(x), x.ctypes.data, 0, 0 if y is None else y.ctypes.data)
    )


def make_workspace(isa=None):
    context, workspace = c_void_p(), c_void_p()
    call(
        "context_create",
        byref(Options(ctypes.sizeof(Options), isa and isa.encode())),
        byref(context),
    )
    call("workspace_create", context, byref(workspace))
    return workspace


def open_layer(path, index=0):
    model, layer = c_void_p(), c_void_p()
    call("model_open", bytes(path), None, byref(model))
    call("model_layer", model, c_size_t(index), byref(layer))
    return layer


def linear(workspace, packed, format_id, x):
    y = np.empty((len(x), len(packed)), np.float32)
    matrix = Matrix(
        ctypes.sizeof(Matrix), len(packed), x.shape[1], format_id, 0, packed.ctypes.data
    )
    call("linear", workspace, byref(matrix), batch_of(x, y))
    return y


def route(workspace, layer, x, top_k):
    ids, weights = np.empty((len(x), top_k), np.int32), np.empty((len(x), top_k), np.float32)
    call(
        "route",
        workspace,
        layer,
        batch_of(x),
        c_void_p(ids.ctypes.data),
        c_void_p(weights.ctypes.data),
    )
    return ids, weights
