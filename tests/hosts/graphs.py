"""graphs.py HOST_FOLDER PLUGIN JOB ARGUMENT...

Builds graphs with a host's own calls, and computes each with and without the plug-in. Memory is
laid out by ggml's allocator, which reuses it as it does for a model. The result is JSON. The
plug-in stays in a process, so each job has its own.
"""

import ctypes
import json
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_bool, c_float, c_size_t, c_void_p

import gguf
import numpy as np

F32, F16, Q8_0, I32 = 0, 1, 8, 26
ggml = ctypes.CDLL(f"{sys.argv[1]}/lib/libggml.so")


def call(name, *arguments, result=c_void_p):
    function = getattr(ggml, f"ggml_{name}")
    function.restype = result
    kinds = {int: c_size_t, float: c_float}
    return function(*(kinds.get(type(each), lambda same: same)(each) for each in arguments))


class ArenaOptions(ctypes.Structure):
    _fields_ = [("bytes", c_size_t), ("memory", c_void_p), ("no_alloc", c_bool)]


class Graph:
    """Any other attribute is one of ggml's operations."""

    def __init__(self, seed):
        self.rng, self.values, self.outputs = np.random.default_rng(seed), {}, []
        self.arena, self.model = (call("init", ArenaOptions(2**21, None, True)) for _ in range(2))
        self.graph = call("new_graph", self.arena)

    def __getattr__(self, name):
        return lambda *arguments: call(name, self.arena, *arguments)

    def leaf(self, arena, values, kind):
        tensor = call(f"new_tensor_{values.ndim}d", arena, kind, *values.shape[::-1])
        self.values[tensor] = (
            values.astype(np.int32)
            if kind == I32
            else gguf.quantize(values.astype("f"), gguf.GGMLQuantizationType(kind))
        )
        return tensor

    def input(self, values, kind=F32):
        tensor = self.leaf(self.arena, np.asarray(values), kind)
        call("set_input", tensor)
        return tensor

    def weight(self, *shape, kind=F32, mean=0.0, deviation=None):
        values = self.rng.normal(mean, deviation or shape[-1] ** -0.5, shape)
        return self.leaf(self.model, values, kind)

    def now(self, node):
        """Adds the node to the graph now, which fixes its place in the order of computing."""
        call("build_forward_expand", self.graph, node)
        return node

    def output(self, node):
        call("set_output", node)
        self.outputs.append(self.now(node))

    def allocate(self):
        memory = call("backend_cpu_buffer_type")
        weights = call("backend_alloc_ctx_tensors_from_buft", self.model, memory)
        call("backend_buffer_set_usage", weights, 1)
        call("gallocr_alloc_graph", call("gallocr_new", memory), self.graph)

    def compute(self, backend):
        """Returns the status and the outputs."""
        for tensor, values in self.values.items():
            if call("get_data", tensor):
                call("backend_tensor_set", tensor, values.ctypes.data, 0, values.nbytes)
        status = call("backend_graph_compute", backend, self.graph, result=ctypes.c_int)
        results = [np.empty(call("nelements", each), "f") for each in self.outputs]
        for tensor, result in zip(self.outputs, results, strict=True):
            call("backend_tensor_get", tensor, result.ctypes.data, 0, result.nbytes)
        return status, results


# ---- The forms of a layer, as llama.cpp builds them ----


def cap(g, x, limit):
    return g.scale(g.tanh(g.scale(x, float(np.float32(1) / np.float32(limit)))), limit)


ACTIVATIONS = {
    "swiglu": lambda g, gate, up: g.swiglu_split(gate, up),
    "geglu_erf": lambda g, gate, up: g.geglu_erf_split(gate, up),
    "reglu": lambda g, gate, up: g.reglu_split(gate, up),
    "oai": lambda g, gate, up: g.swiglu_oai(gate, up, 1.5, 0.7),
    "clamp_after": lambda g, gate, up: g.mul(
        g.clamp(g.silu(gate), -np.inf, 0.5), g.clamp(up, -0.5, 0.5)
    ),
    "situ": lambda g, gate, up: g.mul(g.mul(cap(g, gate, 0.75), g.sigmoid(gate)), cap(g, up, 1.5)),
    "situ_plain_up": lambda g, gate, up: g.mul(g.mul(cap(g, gate, 0.75), g.sigmoid(gate)), up),
    "relu_squared": lambda g, gate, up: g.sqr(g.relu(up)),
    "silu": lambda g, gate, up: g.silu(up),
}
# Each is close to a form that is fused, and must not be taken for it.
NEAR_MISSES = {
    "tanh": lambda g, gate, up: g.mul(g.tanh(gate), up),
    "clamp_before": lambda g, gate, up: g.swiglu_split(g.clamp(gate, -9.0, 0.5), up),
    "two_limits": lambda g, gate, up: g.mul(
        g.clamp(g.silu(gate), -np.inf, 0.5), g.clamp(up, -0.25, 0.25)
    ),
    "sigmoid_of_up": lambda g, gate, up: g.mul(g.mul(cap(g, gate, 0.75), g.sigmoid(up)), up),
    "quick_gelu": lambda g, gate, up: g.geglu_quick_split(g.scale(gate, 1.0), up),
}


def divisor_of(g, x, width):
    """A power of two for each row to be divided by, as llama.cpp builds it. The limit is lower, so
    that these small values get divisors above 1."""
    largest = g.pool_1d(g.abs(x), 0, width, width, 0)
    exponent = g.ceil(g.scale(g.log(g.scale(largest, 64.0)), 1.4426950408889634))
    return g.exp(g.scale(g.clamp(exponent, 0.0, 127.0), 0.6931471805599453))


def moe_layer(g, tokens, slots=3, activation="swiglu", traits=(), hidden=64, width=96, kind=F32):
    """Builds one MoE layer. `traits` names what is unusual about it."""
    experts = 6
    chosen = np.argsort(g.rng.random((tokens, experts)))
    if "bad_id" in traits:
        chosen[-1, 0] = experts
    x = g.now(
        g.reshape_3d(g.scale(g.input(g.rng.normal(size=(tokens, hidden))), 1.0), hidden, 1, tokens)
    )
    weights = g.now(g.scale(g.input(g.rng.random((tokens, slots, 1))), 1.0))
    ids = own_ids = g.view_2d(g.input(chosen, I32), slots, tokens, 4 * experts, 0)
    if "cache_share" in traits:
        table = g.leaf(g.model, np.array([[0], [-1], [2], [3], [-1], [5]]), I32)
        ids, flat = g.input(chosen[:, :slots], I32), g.input(chosen[:, :slots].ravel(), I32)
        own_ids = g.reshape_2d(g.get_rows(table, flat), slots, tokens)

    def project(x, rows, columns, bias):
        y = g.mul_mat_id(g.weight(experts, rows, columns, kind=kind), x, own_ids)
        if "scales" in traits:
            scales = g.reshape_3d(g.weight(experts, mean=1.0), 1, experts, 1)
            scale_ids = g.input(chosen[:, ::-1][:, :slots], I32) if "other_ids" in traits else ids
            y = g.mul(y, g.get_rows(g.repeat_4d(scales, 1, experts, tokens, 1), scale_ids))
        return g.add_id(y, g.weight(experts, rows), ids) if bias else y

    if "merged" in traits:
        both, strides = (
            project(x, 2 * width, hidden, "bias" in traits),
            (8 * width, 8 * width * slots),
        )
        gate, up = (g.view_3d(both, width, slots, tokens, *strides, at) for at in (0, 4 * width))
    else:
        gate, up = (project(x, width, hidden, "bias" in traits) for _ in range(2))
    activated = g.now((ACTIVATIONS | NEAR_MISSES)[activation](g, gate, up))
    if "stranger" in traits:  # it gets the memory of the layer's input
        g.output(g.scale(g.now(g.repeat_4d(g.weight(1, hidden), hidden, tokens, 1, 1)), 2.0))
    if "watched" in traits:
        g.output(activated)

    divisor = divisor_of(g, activated, width) if "divided" in traits else None
    down_bias = "bias" in traits and not {"divided", "cache_share"} & set(traits)
    y = project(g.div(activated, divisor) if divisor else activated, hidden, width, down_bias)
    y = g.mul(y, divisor) if divisor else y
    if "norm" in traits:
        y = g.rms_norm(g.mul(y, g.weight(hidden, mean=1.0)), 1e-5)
    if "per_slot" not in traits:
        y = g.now(g.mul(y, weights))
        views = [
            g.now(g.view_2d(y, hidden, tokens, 4 * hidden * slots, 4 * hidden * i))
            for i in range(slots)
        ]
        y = views[0] if slots > 1 else g.cont(views[0])
        for view in views[1:]:
            y = g.now(g.add(y, view))
    g.output(y)
    if "read_later" in traits:
        g.output(g.sqr(up))


def random_products(g):
    """Dense products, some with one input, among nodes that free and reuse memory."""
    tokens = int(g.rng.choice([1, 5, 150]))
    live = [g.scale(g.input(g.rng.normal(size=(tokens, 64))), 1.0)]
    for _ in range(30):
        x, other = (live[i] for i in g.rng.integers(len(live), size=2))
        choices = [
            *[lambda x=x: g.mul_mat(g.weight(64, 64), x)] * 3,
            lambda x=x, other=other: g.add(x, other),
            lambda x=x, other=other: g.mul_mat(
                g.weight(64, 32), g.swiglu_split(*(g.mul_mat(g.weight(32, 64), x) for _ in "gu"))
            ),
            lambda x=x: g.rms_norm(x, 1e-5),
            lambda x=x: g.scale_inplace(x, 0.5),
        ]
        live.append(g.now(choices[g.rng.integers(len(choices))]()))
        if len(live) > 3:
            live.pop(g.rng.integers(3))
    for node in live:
        g.output(g.scale(node, 1.0))


# ---- Jobs ----


def new_backend(threads=2):
    return with_threads(call("backend_init_by_type", 0, None), threads)


def with_threads(backend, threads):
    ctypes.CFUNCTYPE(None, c_void_p, ctypes.c_int)(named("set_n_threads"))(backend, threads)
    return backend


def named(name):
    registry = call("backend_dev_backend_reg", call("backend_dev_by_type", 0))
    return call("backend_reg_get_proc_address", registry, f"ggml_backend_{name}".encode())


def built(seed, build, **options):
    g = Graph(seed)
    build(g, **options)
    g.allocate()
    return g


def error_of(g, backend):
    (status, ours), (_, theirs) = g.compute(backend), g.compute(PLAIN)
    assert status == 0
    return max(
        float(np.linalg.norm(a - b) / (np.linalg.norm(b) + 1e-30))
        for a, b in zip(ours, theirs, strict=True)
    )


def layers(cases):
    backend = new_backend()
    return [error_of(built(i, moe_layer, **case), backend) for i, case in enumerate(cases)]


def products(seeds):
    """The error of each of so many random graphs. Only one in ten runs on two threads, as a host's
    barriers are slow on a busy machine."""
    one, two = new_backend(1), new_backend(2)
    return [error_of(built(i, random_products), one if i % 10 else two) for i in range(seeds)]


def half_input():
    def build(g):
        g.output(g.mul_mat(g.weight(48, 64, kind=F16), g.input(g.rng.normal(size=(2, 3, 64)), F16)))

    return error_of(built(0, build), new_backend())


def unknown_parameter():
    def build(g):
        product = g.mul_mat(g.weight(48, 64), g.input(g.rng.normal(size=(3, 64))))
        ctypes.c_int32.from_address(product + 84 + 4 * 9).value = 1
        g.output(product)

    return error_of(built(0, build), new_backend())


def at_once():
    """Whether backends that compute side by side give the bytes that each gives alone."""

    def repeat(job):
        graph, backend, wanted = job
        return all(np.array_equal(graph.compute(backend)[1], wanted) for _ in range(20))

    jobs = [(built(i, moe_layer, tokens=30 + i, kind=Q8_0), new_backend(1 + i)) for i in range(3)]
    jobs = [(graph, backend, graph.compute(new_backend(1))[1]) for graph, backend in jobs]
    with ThreadPoolExecutor(3) as pool:
        return list(pool.map(repeat, jobs))


def thread_counts():
    g, counts = built(0, moe_layer, tokens=64), []
    for backend in with_threads(PLAIN, 2), new_backend():
        g.compute(backend)
        counts.append(len(os.listdir("/proc/self/task")))
    return counts


def aborted():
    """The callback says stop once, at the call whose number is `stop_at`."""
    g = built(0, moe_layer, tokens=512, hidden=512, width=512, kind=Q8_0)
    backend, callers, found = new_backend(), [], {}

    @ctypes.CFUNCTYPE(c_bool, c_void_p)
    def callback(_):
        callers.append(threading.get_ident())
        return len(callers) == stop_at

    setter = ctypes.CFUNCTYPE(None, c_void_p, type(callback), c_void_p)(named("set_abort_callback"))
    setter(backend, callback, None)
    for name, stop_at in ("whole", 0), ("stopped", 4), ("again", 0):  # noqa: B007
        callers.clear()
        status, (y,) = g.compute(backend)
        found[name] = {"status": status, "calls": len(callers), "sum": float(y.sum())}
        assert set(callers) == {threading.get_ident()}
    return found


def failed():
    backend = new_backend()
    cases = ["bad_id"], []
    return [built(0, moe_layer, tokens=4, traits=each).compute(backend)[0] for each in cases]


if __name__ == "__main__":
    if not call("backend_reg_count"):
        call("backend_load_all_from_path", f"{sys.argv[1]}/bin".encode())
    PLAIN = new_backend(1)
    devices = call("backend_dev_count")
    assert call("backend_load", sys.argv[2].encode()) and call("backend_dev_count") == devices
    print(json.dumps(globals()[sys.argv[3]](*map(json.loads, sys.argv[4:]))))
