"""Each MoE architecture of llama.cpp, against a layer of llama.cpp's own graph.

Its test-llama-archs writes a small random model of every architecture, so a new one can't go
unnoticed. Those models send each token to all their experts, so they are rewritten with more.
"""

import re
import shutil

import gguf
import numpy as np
import pytest
from common import relative_error, succeed
from host_graph import record_graph
from hosts import NEWEST

import cpumoe

TOKENS, EXPERTS = 12, 8
REFUSED = {"grovemoe", "metis16", "refact"}

# These are written only as dense models, and get their experts here.
WRITTEN_DENSE = {"gemma4", "granite_swa", "granitehybrid", "jamba", "nemotron_h_moe"}

# The tensors whose first axis counts experts. ZAYA's router has one more, for skipping them.
BY_EXPERT = r"ffn_(gate|up|gate_up|down)_exps|ffn_gate_inp\.|exp_probs_b|router_out"

USUAL = {"expert_count": EXPERTS, "expert_weights_norm": False}
CHANGED = USUAL | {
    "expert_weights_norm": True,
    "expert_weights_scale": 1.7,
    "expert_gating_func": 1,
    "expert_group_count": 4,
    "expert_group_used_count": 2,
    "swiglu_clamp_exp": 0.5,
    "swiglu_clamp_shexp": 0.75,
}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """The path of each model, by its architecture and whether it has experts."""
    folder = tmp_path_factory.mktemp("architectures")
    succeed(NEWEST / "bin/test-llama-archs", "--seed", 1, "--out", folder)
    yield {
        (path.stem.rsplit("-", 1)[0], b"ffn_down_exps" in header_of(path)): path
        for path in folder.iterdir()
    }
    shutil.rmtree(folder)


def header_of(path):
    with open(path, "rb") as file:
        return file.read(2**17)


def keys_for(name, changed):
    keys = dict(CHANGED if changed else USUAL)
    if name.startswith("deepseek4"):  # llama.cpp refuses any other scoring
        keys["expert_gating_func"] = 4
    if name in ("kolibri1", "zaya1"):  # they choose their experts themselves, and have no groups
        keys |= {"expert_group_count": 0, "expert_group_used_count": 0}
    if name == "nemotron_h_moe":  # cpumoe reads the key, though llama.cpp always takes the sigmoid
        keys |= {"expert_gating_func": 2, "moe_latent_size": 64 * changed}
    if name in WRITTEN_DENSE:
        keys |= {"expert_used_count": 2, "expert_feed_forward_length": 384}
        keys |= {"expert_shared_feed_forward_length": 96}
    return keys


def experts_for(name, hidden, latent):
    """The shapes of the tensors that make a dense layer of this architecture a MoE layer."""
    inner = latent or hidden
    shapes = {
        "ffn_gate_inp.weight": (EXPERTS, hidden),
        "ffn_up_exps.weight": (EXPERTS, 384, inner),
        "ffn_down_exps.weight": (EXPERTS, inner, 384),
    }
    if name != "nemotron_h_moe":
        shapes["ffn_gate_exps.weight"] = shapes["ffn_up_exps.weight"]
    if name == "gemma4":
        vectors = "pre_ffw_norm_2.weight post_ffw_norm_1.weight post_ffw_norm_2.weight"
        return shapes | dict.fromkeys([*vectors.split(), "ffn_gate_inp.scale"], (hidden,))
    if name != "jamba":
        shapes["ffn_up_shexp.weight"] = (96 * (1 + (name == "granite_swa")), hidden)
        shapes["ffn_down_shexp.weight"] = (hidden, 96)
    if name == "granitehybrid":
        shapes["ffn_gate_shexp.weight"] = (96, hidden)
    if name == "nemotron_h_moe":
        shapes["exp_probs_b.bias"] = (EXPERTS,)
    if latent:
        shapes |= {
            "ffn_latent_down.weight": (latent, hidden),
            "ffn_latent_up.weight": (hidden, latent),
        }
    return shapes


def rewrite(source, path, name, keys):
    """Copies a model, with new values for those of `keys` that it has, and with new weights for
    `EXPERTS` experts."""
    reader, writer = gguf.GGUFReader(source), gguf.GGUFWriter(path, name)
    for key, field in reader.fields.items():
        value, new = field.contents(), keys.get(key.removeprefix(f"{name}."))
        if key.startswith("GGUF.") or key == "general.architecture" or value == []:
            continue
        if new is not None and ("clamp" not in key or np.any(value)):
            value = [new] * len(value) if isinstance(value, list) else new
        writer.add_key_value(key, value, *field.types[:2])

    before, tensors, shapes = reader.fields[f"{name}.expert_count"].contents(), {}, {}
    for tensor in reader.tensors:
        shape, dense = tensor.data.shape, re.match(r"(blk\.\d+)\.ffn_(gate|up|down)\.", tensor.name)
        if name in WRITTEN_DENSE and dense:
            if tensor.name.endswith("ffn_down.weight"):
                added = experts_for(name, shape[0], keys.get("moe_latent_size"))
                shapes |= {f"{dense[1]}.{end}": each for end, each in added.items()}
            if name != "gemma4":
                continue
        # Kimi K3's graph passes over the scales of its single matrices, which cpumoe applies.
        if name.startswith("kimi-k3") and re.search(r"(shexp|routed_\w+)\.scale", tensor.name):
            continue
        if re.search(BY_EXPERT, tensor.name) and shape[0] in (before, before + 1):
            shapes[tensor.name] = (shape[0] - before + EXPERTS, *shape[1:])
        elif re.search(r"ffn.*\.scale$|norm.*weight", tensor.name):
            shapes[tensor.name] = shape
        else:
            tensors[tensor.name] = tensor.data

    rng = np.random.default_rng(0)
    for key, shape in shapes.items():
        values = rng.random(shape, np.float32) * 2 - 1
        is_factor = key.endswith("scale") or "norm" in key
        is_matrix = key.endswith("weight") and len(shape) > 1 and not is_factor
        tensors[key] = values * (3 / shape[-1]) ** 0.5 if is_matrix else is_factor + 0.4 * values
    for key, values in tensors.items():
        writer.add_tensor(key, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def first_node_of(node):
    return next((each for each in node.sources if not isinstance(each, str)), None)


def closest_error(path, name):
    """llama.cpp doesn't mark where a layer begins and ends. It begins at one of the few nodes that
    lead to the experts, and ends at one of the first that depend on all of their weights."""
    nodes = record_graph(path, TOKENS)
    product = next(node for node in nodes if node.weight.endswith("up_exps.weight"))
    index = int(product.weight.split(".")[1])
    layer = cpumoe.load(path).layer(index)

    def fits(node):
        return node.values is not None and node.values.shape == (TOKENS, layer.hidden)

    inputs, node = [], product
    for _ in range(6):
        node = node and first_node_of(node)
        inputs += [node] if node and fits(node) else []

    pattern = rf"blk\.{index}\.ffn_(\w+_exps|\w+_shexp|latent_up|routed_up)\.weight"
    weights = {each for each in nodes[-1].weights if re.match(pattern, each)}
    outputs = [node for node in nodes if fits(node) and weights <= node.weights]
    ends = {"cohere2moe": "ffn_out", "grok": "ffn_out", "gemma4": "ffn_moe_combined"}
    outputs = [node for node in outputs if node.name.startswith(ends.get(name, ""))][:3]

    routes = ()
    if name in ("smallthinker", "zaya1"):
        ids = product.sources[2].values.reshape(TOKENS, -1)
        weighted = next(node for node in nodes if node.name == f"ffn_moe_weighted-{index}")
        routes = ids, weighted.sources[1].values.reshape(TOKENS, -1)
    results = [layer(node.values, *routes) for node in inputs]
    return min(relative_error(y, node.values) for y in results for node in outputs)


@pytest.mark.parametrize("changed", [False, True])
def test_each_architecture_matches_llama_cpp(written, tmp_path, changed):
    names = {name for name, has_experts in written if has_experts} - REFUSED | WRITTEN_DENSE
    errors = {}
    for name in sorted(names):
        source = written[name, name not in WRITTEN_DENSE]
        path = rewrite(source, tmp_path / "model.gguf", name, keys_for(name, changed))
        errors[name] = closest_error(path, name)
        path.unlink()

    # ggml takes GELU from a table of fp16.
    limits = {"gemma4": 1e-3, "grok": 1e-3}
    assert len(errors) >= 70
    assert not {name: each for name, each in errors.items() if not each < limits.get(name, 1e-5)}


def test_the_others_are_refused_by_name(written):
    for name in REFUSED:
        with pytest.raises(cpumoe.UnsupportedError, match=f'"{name}" is not supported: '):
            cpumoe.load(written[name, True])


def test_each_dense_model_is_called_dense(written):
    for (name, has_experts), path in written.items():
        if not has_experts:
            with pytest.raises(cpumoe.NotFoundError, match=rf"dense model \({name}\)"):
                cpumoe.load(path).layer(0)
