"""Runs a model in llama.cpp, and keeps each node of its graph."""

import ctypes
from dataclasses import dataclass

import llama_cpp
import numpy as np

F32, I32 = 0, 26


class Tensor(ctypes.Structure):
    """ggml_tensor, from ggml.h."""


Tensor._fields_ = [
    ("type", ctypes.c_int),
    ("buffer", ctypes.c_void_p),
    ("ne", ctypes.c_int64 * 4),
    ("nb", ctypes.c_size_t * 4),
    ("op_and_flags", ctypes.c_int32 * 18),
    ("src", ctypes.POINTER(Tensor) * 10),
    ("view_src", ctypes.c_void_p),
    ("view_offs", ctypes.c_size_t),
    ("data", ctypes.c_void_p),
    ("name", ctypes.c_char * 64),
]


@dataclass(eq=False)
class Node:
    name: str
    values: np.ndarray | None  # without the axes of length 1
    sources: list  # nodes, or the names of weights and inputs
    weights: frozenset  # the names of all that it depends on

    @property
    def weight(self):
        """The name of the node's matrix if it is a product, and else ""."""
        return self.sources[0] if self.sources and isinstance(self.sources[0], str) else ""


def values_of(tensor):
    if tensor.type not in (F32, I32) or not 0 < np.prod(tensor.ne) <= 2**17:
        return None
    span = 4 + sum((count - 1) * stride for count, stride in zip(tensor.ne, tensor.nb, strict=True))
    memory = ctypes.string_at(tensor.data, span)
    kind = np.float32 if tensor.type == F32 else np.int32
    return np.ndarray(tensor.ne[::-1], kind, memory, 0, tensor.nb[::-1]).squeeze()


def record_graph(path, tokens):
    """The nodes of one batch, in the order in which they ran."""
    nodes = {}

    @llama_cpp.ggml_backend_sched_eval_callback
    def keep(address, is_question, _):
        if not is_question:
            tensor = Tensor.from_address(address)
            sources = [
                nodes.get(ctypes.addressof(each.contents)) or each.contents.name.decode()
                for each in tensor.src
                if each
            ]
            weights = frozenset().union(
                *({each} if isinstance(each, str) else each.weights for each in sources)
            )
            nodes[address] = Node(tensor.name.decode(), values_of(tensor), sources, weights)
        return True

    model = llama_cpp.llama_model_load_from_file(
        str(path).encode(), llama_cpp.llama_model_default_params()
    )
    assert model
    options = llama_cpp.llama_context_default_params()
    options.n_ctx, options.n_threads, options.n_threads_batch, options.cb_eval = 256, 1, 1, keep
    context = llama_cpp.llama_init_from_model(model, options)
    assert context
    ids = (ctypes.c_int32 * tokens)(*range(3, 3 + tokens))
    batch = llama_cpp.llama_batch_get_one(ids, tokens)
    batch.logits = (ctypes.c_int8 * tokens)(*[1] * tokens)
    assert llama_cpp.llama_decode(context, batch) == 0
    llama_cpp.llama_free(context)
    llama_cpp.llama_model_free(model)
    return list(nodes.values())
