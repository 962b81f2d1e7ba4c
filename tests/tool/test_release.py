"""A program that was built with the first release's headers, on today's library.

Each hash is what that release's own library gave. The weights come from fixed bytes alone, so no
change to a random generator or a quantizer can move them.
"""

import hashlib
import json
import math

import gguf
import ml_dtypes
import numpy as np
import pytest
from common import BUILD, ROOT, execute, succeed
from gguf_files import Type, write_gguf
from safetensors.numpy import save_file

EXPERTS, HIDDEN, WIDTH = 8, 512, 256


class Reader(gguf.GGUFReader):
    """Leaves out the types that the package doesn't know."""

    def _build_tensors(self, start, fields):
        super()._build_tensors(start, [each for each in fields if each.parts[4][0] in list(Type)])


BLOCKS = {
    each.tensor_type.name: each.data for each in Reader(ROOT / "tests/vectors/blocks.gguf").tensors
}

GGUF_HASHES = {
    ("qwen3moe", "Q4_0"): "cd9fd580d75057ba",
    ("deepseek2", "Q4_1"): "a887f37271a4196b",
    ("deepseek4", "Q5_0"): "ade5760586ea22e8",
    ("glm4moe", "Q5_1"): "488cd35d39e92cdb",
    ("gpt-oss", "Q8_0"): "1bacede4835b7383",
    ("granitehybrid", "Q2_K"): "8c458b948c618403",
    ("granitemoe", "Q3_K"): "a6f755edcbcfb383",
    ("llama", "Q4_K"): "3ce93abc1748e742",
    ("llama4", "Q5_K"): "e9dfcb25b9c89db1",
    ("nemotron_h_moe", "Q6_K"): "7b50618827f8a222",
    ("olmoe", "IQ2_XXS"): "13c77e4b84839132",
    ("qwen2moe", "IQ2_XS"): "3110e81e66fa9601",
    ("qwen35moe", "IQ2_S"): "6808e117b60031e6",
    ("qwen3next", "IQ3_XXS"): "e0b522b396c35a4a",
    ("qwen4exp", "IQ3_S"): "9107b537cfef45ce",
    ("qwen3moe", "IQ1_S"): "c315a400a57d49b3",
    ("deepseek2", "IQ1_M"): "8dcd39673cd12581",
    ("deepseek4", "IQ4_NL"): "af112afd070fddb2",
    ("glm4moe", "IQ4_XS"): "9cff837499d4948d",
    ("gpt-oss", "TQ1_0"): "dc5c1d4c9cf0b51a",
    ("granitehybrid", "TQ2_0"): "163e8d1d163ffec7",
    ("granitemoe", "MXFP4"): "64c2fa624a6d9509",
    ("llama", "NVFP4"): "68ccdeaed59dcce7",
    ("llama4", "Q1_0"): "b8937e16862a6cb3",
}
CHECKPOINT_HASHES = {
    ("mixtral", "gptq"): "e1a703d055c97935",
    ("deepseek_v3", "pack-quantized"): "171badc19469edc1",
    ("kimi_k2", "mxfp4-pack-quantized"): "faeb9625200f21b2",
    ("qwen3_moe", "modelopt"): "66c69db9790fae16",
}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path, source = tmp_path_factory.mktemp("release") / "program", ROOT / "tests/release"
    succeed("cc", "-I", source, source / "program.c", "-L", BUILD, "-lcpumoe", "-o", path)
    return lambda model: execute(path, model, env={"LD_LIBRARY_PATH": str(BUILD)}).stdout


def fixed_bytes(name, *shape):
    stream = hashlib.shake_128(name.encode()).digest(math.prod(shape))
    return np.frombuffer(stream, np.uint8).reshape(shape)


def fixed_floats(name, *shape):
    return (fixed_bytes(name, *shape).astype(np.float32) - 128) / 2048


def write_gguf_layer(folder, architecture, format_name, keys=None):
    weights, size = gguf.GGML_QUANT_SIZES[Type[format_name]]
    blocks = BLOCKS[format_name][:8].reshape(-1, size)  # these rows are of Gaussians
    tensors = {"ffn_gate_inp.weight": (fixed_floats("router", EXPERTS, HIDDEN), "F32")}
    for suffix, stack in ("exps", (EXPERTS,)), ("shexp", ()):
        for role, shape in (
            ("gate", (WIDTH, HIDDEN)),
            ("up", (WIDTH, HIDDEN)),
            ("down", (HIDDEN, WIDTH)),
        ):
            name, rows = f"ffn_{role}_{suffix}", (*stack, shape[0])
            picks = fixed_bytes(name, *rows, shape[1] // weights).astype(int) % len(blocks)
            tensors[f"{name}.weight"] = blocks[picks].reshape(*rows, -1), format_name
            if architecture == "gpt-oss":
                tensors[f"{name}.bias"] = fixed_floats(name, *rows), "F32"
    if architecture == "gpt-oss":
        tensors = {name: each for name, each in tensors.items() if "shexp" not in name}
    if architecture.startswith("qwen"):
        tensors["ffn_gate_inp_shexp.weight"] = fixed_floats("shared", HIDDEN), "F32"

    written = {"{}.expert_used_count": 3}
    if architecture in ("deepseek2", "deepseek4", "glm4moe", "nemotron_h_moe"):
        tensors["exp_probs_b.bias"] = fixed_floats("bias", EXPERTS), "F32"
        written |= {"{}.expert_weights_norm": True, "{}.expert_weights_scale": 2.5}
        written |= {"{}.expert_group_count": 4, "{}.expert_group_used_count": 2}
    if architecture == "deepseek4":
        written["{}.swiglu_clamp_exp"] = [2.0]
    tensors = {f"blk.0.{name}": each for name, each in tensors.items()}
    return write_gguf(folder / "model.gguf", architecture, written | (keys or {}), tensors)


def packed_module(name, method, rows, columns):
    codes = fixed_bytes(name, rows, columns // 2)
    scales = (np.abs(fixed_floats(name, rows, columns // 128)) + 2**-8).astype(np.float16)
    if method == "gptq":
        zeros = (fixed_bytes(name, columns // 128, rows // 2) & 0x77).view(np.int32)
        return {"qweight": codes.view(np.int32).T, "scales": scales.T, "qzeros": zeros}
    if method == "pack-quantized":
        return {"weight_packed": codes.view(np.int32), "weight_scale": scales}
    if method == "mxfp4-pack-quantized":
        return {
            "weight_packed": codes,
            "weight_scale": fixed_bytes(name, rows, columns // 32) % 4 + 120,
        }
    e4m3 = (fixed_bytes(name, rows, columns // 16) % 32 + 32).view(ml_dtypes.float8_e4m3fn)
    return {"weight": codes, "weight_scale": e4m3, "weight_scale_2": np.array(0.03, np.float32)}


def write_checkpoint(folder, model_type, method):
    block = "model.layers.0.mlp"
    tensors = {f"{block}.gate.weight": fixed_floats("router", EXPERTS, HIDDEN)}
    for expert in range(EXPERTS):
        for role, shape in (
            ("gate", (WIDTH, HIDDEN)),
            ("up", (WIDTH, HIDDEN)),
            ("down", (HIDDEN, WIDTH)),
        ):
            name = f"{block}.experts.{expert}.{role}_proj"
            for end, each in packed_module(name, method, *shape).items():
                tensors[f"{name}.{end}"] = np.array(each, order="C")
    save_file(tensors, folder / "model.safetensors")

    settings = {
        "gptq": {"quant_method": "gptq", "bits": 4, "group_size": 128, "sym": False},
        "modelopt": {"quant_method": "modelopt", "quant_algo": "NVFP4"},
    }.get(method, {"quant_method": "compressed-tensors", "format": method})
    config = {"model_type": model_type, "num_experts": EXPERTS, "num_experts_per_tok": 3}
    (folder / "config.json").write_text(json.dumps(config | {"quantization_config": settings}))
    return folder


def hash_of(line):
    digest, first = line.split()
    assert math.isfinite(float(first)) and float(first) != 0
    return digest


@pytest.mark.parametrize(("architecture", "format_name"), GGUF_HASHES)
def test_a_gguf_layer_has_the_releases_bytes(program, tmp_path, architecture, format_name):
    model = write_gguf_layer(tmp_path, architecture, format_name)
    assert hash_of(program(model)) == GGUF_HASHES[architecture, format_name]


@pytest.mark.parametrize(("model_type", "method"), CHECKPOINT_HASHES)
def test_a_checkpoints_layer_has_the_releases_bytes(program, tmp_path, model_type, method):
    model = write_checkpoint(tmp_path, model_type, method)
    assert hash_of(program(model)) == CHECKPOINT_HASHES[model_type, method]


def test_a_newer_architecture_runs_if_the_old_struct_can_describe_it(program, tmp_path):
    model = write_gguf_layer(tmp_path, "qwen3vlmoe", "Q4_0")
    assert hash_of(program(model)) == GGUF_HASHES["qwen3moe", "Q4_0"]


def test_a_layer_that_needs_newer_fields_is_refused_and_not_miscomputed(program, tmp_path):
    model = write_gguf_layer(tmp_path, "step35", "Q4_0", {"{}.swiglu_clamp_exp": [2.0]})
    assert program(model).startswith("status 2: layer 0 needs fields that the program's")
