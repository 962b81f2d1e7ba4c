"""Runs one job in llama-cpp-python. The plug-in stays in a process, so each job has its own."""

import ctypes
import json
import sys
from pathlib import Path
from pydoc_data.topics import topics

import llama_cpp
import numpy as np

# The wheel has several copies of each ggml library. Through libllama, we reach those in use.
ggml = ctypes.CDLL(str(Path(llama_cpp.__file__).parent / "lib/libllama.so"))


def load_plugin(path):
    load = ggml.ggml_backend_load
    load.restype = ctypes.c_void_p
    return load(str(path).encode())


def add_mock_gpu():
    """A device that says it is a GPU, and can do nothing. Its table must outlive the process."""
    kind = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(lambda _: 1)
    table = (ctypes.c_void_p * 17)(None, None, None, ctypes.cast(kind, ctypes.c_void_p))
    ggml.ggml_backend_device_register(table)
    return kind, table


def logits(model, output, **options):
    """Of a prompt, and then of single tokens."""
    host = llama_cpp.Llama(
        model, n_ctx=256, n_threads=2, n_threads_batch=3, logits_all=True, **options
    )
    tokens = np.random.default_rng(0).integers(3, 259, 48).tolist()
    host.eval(tokens[:40])
    for token in tokens[40:]:
        host.eval([token])
    np.save(output, host.scores[: len(tokens)])


def losses(model, chunks):
    """The mean loss of each chunk of Python's manual. Each begins as a document does."""
    host = llama_cpp.Llama(
        model, n_ctx=256, n_threads=2, n_threads_batch=2, logits_all=True, verbose=False
    )
    text = " ".join(" ".join(topics.values()).split()[: 255 * chunks])
    found = []
    for chunk in np.reshape(host.tokenize(text.encode())[: 255 * chunks], (chunks, 255)):
        host.reset()
        host.eval([host.token_bos(), *chunk[:-1].tolist()])
        scores = host.scores[:255] - host.scores[:255].max(axis=1, keepdims=True)
        found.append(
            float(np.mean(np.log(np.exp(scores).sum(axis=1)) - scores[np.arange(255), chunk]))
        )
    print(json.dumps(found))


def call(name, *arguments):
    function = getattr(ggml, f"ggml_{name}")
    function.restype = ctypes.c_void_p
    return function(
        *(ctypes.c_size_t(each) if isinstance(each, int) else each for each in arguments)
    )


class Options(ctypes.Structure):
    _fields_ = [
        ("bytes", ctypes.c_size_t),
        ("memory", ctypes.c_void_p),
        ("no_alloc", ctypes.c_bool),
    ]


def accepted_batches(registry):
    """Which batches the device accepts, as the host asks while loading and while running."""

    def accepts(tokens):
        ids = call("new_tensor_2d", context, 26, 2, tokens)
        product = call(
            "mul_mat_id", context, weights, call("new_tensor_3d", context, 0, 32, 1, tokens), ids
        )
        return bool((call("backend_dev_supports_op", device, product) or 0) & 0xFF)

    device, context = (
        call("backend_reg_dev_get", registry, 0),
        call("init", Options(2**20, None, True)),
    )
    buffer = call("backend_buft_alloc_buffer", call("backend_dev_buffer_type", device), 2**16)
    weights = call("new_tensor_3d", context, 0, 32, 32, 4)
    buffer_field = ctypes.c_void_p.from_address(weights + 8)
    buffer_field.value = buffer
    found = {"loading": accepts(512)}
    buffer_field.value = None
    call("backend_tensor_alloc", buffer, weights, call("backend_buffer_get_base", buffer))
    print(json.dumps(found | {tokens: accepts(tokens) for tokens in (1, 31, 32, 512)}))


def custom_layer(registry, form):
    """A layer built with ggml's own calls. Prints how far our backend is from the host's CPU."""
    context, rng = call("init", Options(2**22, None, True)), np.random.default_rng(0)
    values = [rng.normal(0, 0.2, (4, 32, 32)).astype("f") for _ in range(3)]
    values += [
        rng.normal(size=(5, 1, 32)).astype("f"),
        np.int32([[0, 3]] * 5),
        rng.random((5, 2, 1), "f"),
    ]
    tensors = [
        call(f"new_tensor_{each.ndim}d", context, 26 * (each.dtype == np.int32), *each.shape[::-1])
        for each in values
    ]

    def node(name, *arguments):
        return call(name, context, *arguments)

    x, ids, weights = tensors[3:]
    gate, up = (node("mul_mat_id", each, x, ids) for each in tensors[:2])
    if form == "clamp":
        gate = node("clamp", gate, ctypes.c_float(-9), ctypes.c_float(0.5))
    activated = (
        node("mul", node("tanh", gate), up) if form == "tanh" else node("swiglu_split", gate, up)
    )
    slots = node("mul", node("mul_mat_id", tensors[2], activated, ids), weights)
    y = node("add", *(node("view_2d", slots, 32, 5, 256, 128 * slot) for slot in range(2)))
    graph = node("new_graph")
    call("build_forward_expand", graph, y)

    device, results = call("backend_reg_dev_get", registry, 0), np.empty((2, 5, 32), "f")
    node("backend_alloc_ctx_tensors_from_buft", call("backend_dev_buffer_type", device))
    for tensor, each in zip(tensors, values, strict=True):
        call("backend_tensor_set", tensor, each.ctypes.data, 0, each.nbytes)
    for each, result in zip((device, call("backend_dev_by_type", 0)), results, strict=True):
        call("backend_graph_compute", call("backend_dev_init", each, None), graph)
        call("backend_tensor_get", y, result.ctypes.data, 0, result.nbytes)
    print(np.linalg.norm(results[0] - results[1]) / np.linalg.norm(results[1]))


if __name__ == "__main__":
    job = json.loads(sys.argv[2])
    plugin = job.pop("plugin", None)
    llama_cpp.llama_backend_init()
    loaded = load_plugin(plugin) if plugin else None
    gpu = add_mock_gpu() if job.pop("gpu", False) else None
    needs_registry = sys.argv[1] in ("accepted_batches", "custom_layer")
    globals()[sys.argv[1]](*[loaded] * needs_registry, **job)
