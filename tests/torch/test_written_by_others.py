"""Checkpoints that transformers and compressed-tensors wrote, against their own results."""

import pytest
import torch
from common import float_tolerance
from compressed_tensors import ModelCompressor
from compressed_tensors.compressors.pack_quantized.helpers import pack_to_int32
from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from safetensors.torch import load_file, save_file
from tiny_models import FAMILIES, error, make, save_quantized
from torch import nn
from transformers import AutoModelForCausalLM, Mxfp4Config

import cpumoe

X = torch.randn((1, 24, 128), generator=torch.Generator().manual_seed(1))


def moe_of(model, x):
    """The last layer's experts, with their router and any shared expert."""
    layer = model.model.layers[1]
    block = next(each for each in layer.children() if hasattr(each, "experts"))
    y = block(x)
    y = (y[0] if isinstance(y, tuple) else y).reshape(x.shape)
    return y + layer.shared_mlp(x) if hasattr(layer, "shared_mlp") else y


@pytest.mark.parametrize("original_format", [True, False])
@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_that_transformers_saved_matches_its_eager_code(
    tmp_path, family, original_format
):
    model = make(family)
    model.save_pretrained(tmp_path, max_shard_size="1MB", save_original_format=original_format)
    assert error(cpumoe.load(tmp_path).layer(1)(X), moe_of(model, X)) < 1e-5


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("family", ["mixtral", "gpt_oss"])
def test_half_floats_that_transformers_saved(tmp_path, family, dtype):
    model = make(family).to(dtype)
    model.save_pretrained(tmp_path)
    tolerance = float_tolerance("BF16" if dtype == torch.bfloat16 else "F16")
    assert error(cpumoe.load(tmp_path).layer(1)(X), moe_of(model.float(), X)) < tolerance


def test_mxfp4_means_what_transformers_expands_it_to(tmp_path):
    packed, _ = save_quantized(make("gpt_oss"), tmp_path, "mxfp4")
    expanded = AutoModelForCausalLM.from_pretrained(
        packed, quantization_config=Mxfp4Config(dequantize=True)
    )
    assert error(cpumoe.load(packed).layer(1)(X), moe_of(expanded.float(), X)) < 0.02


def calibrate(linear):
    arguments, weight = linear.quantization_scheme.weights, linear.weight
    rows, columns = linear.weight_scale.shape
    blocks = weight.reshape(rows, len(weight) // rows, columns, -1)
    if hasattr(linear, "weight_global_scale"):
        linear.weight_global_scale.copy_(generate_gparam(weight.min(), weight.max()))
    whole = getattr(linear, "weight_global_scale", None)
    scale, _ = calculate_qparams(blocks.amin((1, 3)), blocks.amax((1, 3)), arguments, whole)
    linear.weight_scale.data = scale


@pytest.mark.parametrize(
    ("preset", "name"),
    [
        ("W4A16", "INT4"),
        ("NVFP4A16", "NVFP4_PLANAR"),
        ("MXFP4A16", "MXFP4_PLANAR"),
        ("FP8_BLOCK", "FP8"),
        ("FP8_DYNAMIC", "FP8"),
    ],
)
def test_each_scheme_that_compressed_tensors_saved_matches_what_it_decompresses(
    tmp_path, preset, name
):
    model = make("qwen3_moe", hidden_size=256, moe_intermediate_size=256)
    model.save_pretrained(tmp_path)
    tensors, linears = load_file(tmp_path / "model.safetensors"), nn.Module()
    names = [each.removesuffix(".weight") for each in tensors if "layers.1.mlp.experts" in each]
    for index, each in enumerate(names):
        linears.add_module(str(index), nn.Linear(256, 256, bias=False))
        linears.get_submodule(str(index)).weight.copy_(tensors.pop(f"{each}.weight"))

    apply_quantization_config(linears, QuantizationConfig(config_groups={preset: ["Linear"]}))
    for linear in linears.children():
        calibrate(linear)
    compressor = ModelCompressor.from_pretrained_model(linears)
    compressor.compress_model(linears)
    for key, value in linears.state_dict().items():
        index, end = key.split(".", 1)
        tensors[f"{names[int(index)]}.{end}"] = value.clone()
    save_file(tensors, tmp_path / "model.safetensors")
    compressor.update_config(tmp_path)

    compressor.decompress_model(linears)
    weights = {
        each.split("experts.")[1]: linear.weight
        for each, linear in zip(names, linears.children(), strict=True)
    }
    experts = model.model.layers[1].mlp.experts
    for index in range(8):
        experts.gate_up_proj[index] = torch.cat(
            [weights[f"{index}.{role}_proj"] for role in ("gate", "up")]
        )
        experts.down_proj[index] = weights[f"{index}.down_proj"]
    layer, x = cpumoe.load(tmp_path).layer(1), X.repeat(1, 1, 2)
    assert name in repr(layer)
    assert error(layer(x), moe_of(model, x)) < (1e-5 if name == "FP8" else 0.02)


def test_gptq_has_its_nibbles_where_compressed_tensors_packs_them():
    codes, zeros = (
        torch.randint(-8, 8, (64, 32), dtype=torch.int8),
        torch.randint(-8, 8, (2, 32), dtype=torch.int8),
    )
    matrix = cpumoe.Matrix(
        pack_to_int32(codes, 4, packed_dim=0).contiguous(),
        "GPTQ",
        group_scales=torch.ones(2, 32),
        group_zeros=pack_to_int32(zeros, 4),
        group_shape=(1, 32),
    )
    assert torch.equal(
        matrix(127 * torch.eye(64)), 127.0 * (codes - zeros.repeat_interleave(32, 0))
    )
