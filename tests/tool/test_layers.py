"""Layers from files that the gguf package wrote, against float64."""

import sys

import gguf
import numpy as np
import pytest
from common import ROOT, float_tolerance, relative_error, run_layer, succeed, tool_json
from gguf_files import Type, pack, write_gguf
from numpy_model import Layer

import cpumoe

RUNGS = tool_json("info")["isa"]["available"]
FORMATS = [
    name for name in tool_json("info")["formats"] if name in Type.__members__ and name != "Q1_0"
]
BIASED_SIGMOID = {"gating": 2, "selection_bias": True, "shared": True}
ARCHITECTURES = [
    ("llama", {}),
    ("qwen2moe", {"renormalize": False, "shared": True, "shared_gate": True}),
    ("qwen3moe", {"scales": True, "biases": True, "hidden": 67, "width": 21}),
    ("qwen3next", {"shared": True, "shared_gate": True, "merged": True, "scales": True}),
    ("qwen35moe", {"shared": True, "shared_gate": True, "merged": True, "biases": True}),
    ("qwen4exp", {"shared": True, "shared_gate": True}),
    ("gpt-oss", {"gating": 3, "biases": True, "clamp": 7.0}),
    (
        "deepseek2",
        BIASED_SIGMOID | {"experts": 16, "groups": (4, 2), "top_k": 3, "route_scale": 2.5},
    ),
    ("deepseek2", {"renormalize": False, "shared": True}),
    ("deepseek4", BIASED_SIGMOID | {"gating": 4, "route_scale": 1.5, "clamp": 2.0, "index": 3}),
    ("glm4moe", BIASED_SIGMOID),
    ("llama4", {"gating": 2, "top_k": 1, "renormalize": False, "shared": True}),
    ("granitemoe", {}),
    ("granitehybrid", {"shared": True}),
    ("olmoe", {"renormalize": False}),
    ("nemotron_h_moe", BIASED_SIGMOID | {"route_scale": 2.5}),
]


@pytest.mark.parametrize(("name", "options"), ARCHITECTURES)
def test_each_architecture_matches_float64(tmp_path, name, options):
    layer = Layer(name, **options)
    x = layer.tokens(23, deviation=4)
    assert relative_error(run_layer(layer.write(tmp_path), x, layer=layer.index), layer(x)) < 1e-5


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_matches_float64_and_has_the_same_bytes_everywhere(tmp_path, name):
    layer = Layer(formats=(name,) * 3, hidden=512, width=256, experts=4, shared=True)
    model, x = layer.write(tmp_path), layer.tokens(13)
    y = run_layer(model, x)
    quantized = name not in ("F32", "F16", "BF16")

    assert relative_error(y, layer(x)) < (0.025 if quantized else float_tolerance(name))
    assert run_layer(model, x[5], "--threads", 1).tobytes() == y[5].tobytes()
    for threads, rung in enumerate(RUNGS if quantized else [], 2):
        assert run_layer(model, x, "--isa", rung, "--threads", threads).tobytes() == y.tobytes()


def test_gate_up_and_down_may_differ(tmp_path):
    layer = Layer(formats=("Q4_K", "BF16", "Q8_0"), hidden=256, width=96)
    x = layer.tokens(9)
    assert relative_error(run_layer(layer.write(tmp_path), x), layer(x)) < 0.025


@pytest.mark.parametrize("size", [1e-13, 1e13])
def test_no_intermediate_value_is_limited_to_fp16(tmp_path, size):
    layer = Layer(formats=("Q4_K", "Q4_1", "Q8_0"), hidden=256)
    x, ids, weights = layer.tokens(3, size), np.array([[0], [1], [2]]), np.ones((3, 1))
    y = run_layer(layer.write(tmp_path), x, ids=ids, weights=weights)
    assert relative_error(y.astype(np.float64), layer(x, ids, weights)) < 0.025


def test_keys_dont_override_what_the_architecture_decides(tmp_path):
    layer = Layer("qwen3moe")
    model = layer.write(tmp_path, {"{}.expert_weights_norm": False, "{}.expert_gating_func": 2})
    x = layer.tokens(5)
    assert relative_error(run_layer(model, x), layer(x)) < 1e-5


@pytest.mark.parametrize("name", FORMATS[3:])
def test_every_code_and_grid_entry_decodes_as_in_the_gguf_package(name):
    # 65,536 draws of at most 2,048 entries miss one with a chance of 1 in 10^10.
    rng = np.random.default_rng(1)
    packed = pack(rng, rng.normal(size=(2048, 256)), name)
    wanted = gguf.dequantize(packed, Type[name])
    for rung in RUNGS:
        found = cpumoe.Matrix(packed, name)(
            127 * np.eye(256, dtype="f"), context=cpumoe.Context(isa=rung)
        )
        np.testing.assert_allclose(found.T / 127, wanted, rtol=1e-6, atol=1e-6 * wanted.max())


def test_the_grids_are_what_the_script_generates():
    generated = succeed(sys.executable, ROOT / "tools/generate_grids.py").stdout
    assert generated == (ROOT / "src/format/grid_entries.h").read_text()


MEASURE_MEMORY = """
import ctypes, re, sys, numpy as np, cpumoe
from pathlib import Path
def anonymous():
    return 1024 * int(re.search(r"RssAnon:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
x = np.random.default_rng(0).standard_normal((512, 2048), np.float32)
y, before = np.ones_like(x), anonymous()
layer = cpumoe.load(sys.argv[1]).layer(0)
layer(x, out=y)
describe = cpumoe._library.c.cpumoe_workspace_describe
describe.restype = ctypes.POINTER(ctypes.c_size_t)
workspace = cpumoe._context.workspaces_for(None, False)._take()
print(anonymous() - before, describe(workspace.pointer)[0])
print(len(np.unique(layer.route(x)[0])))
"""


@pytest.mark.parametrize(("name", "experts"), [("Q4_K", 128), ("BF16", 16)])
def test_after_every_expert_of_qwen3_ran_only_the_workspace_is_anonymous(tmp_path, name, experts):
    rng = np.random.default_rng(0)
    router = rng.normal(0, 0.02, (experts, 2048)).astype(np.float32)
    tensors = {"blk.0.ffn_gate_inp.weight": (router, "F32")}
    for role, shape in ("gate", (768, 2048)), ("up", (768, 2048)), ("down", (2048, 768)):
        one = pack(rng, rng.normal(0, 0.02, shape), name)
        tensors[f"blk.0.ffn_{role}_exps.weight"] = np.tile(one, (experts, 1, 1)), name
    model = write_gguf(tmp_path / "model.gguf", "qwen3moe", {"{}.expert_used_count": 8}, tensors)

    env = {"PYTHONPATH": str(ROOT / "build/python"), "CPUMOE_THREADS": "2"}
    output = succeed(sys.executable, "-c", MEASURE_MEMORY, model, env=env).stdout
    model.unlink()
    anonymous, workspace, used = map(int, output.split())
    assert used == experts
    assert workspace < 32 * 2**20
    assert anonymous < workspace + 2 * 2**20
