"""ModelOpt calibrates and exports, and its own classes dequantize the exported tensors."""

import copy
from pathlib import Path

import modelopt.torch.quantization as modelopt
import pytest
import torch
from modelopt.torch.export import export_hf_checkpoint
from modelopt.torch.export.quant_utils import from_quantized_weight
from modelopt.torch.quantization.qtensor import FP8QTensor, MXFP8QTensor, NVFP4QTensor
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM


def dequantize(codes, scale, global_scale):
    if global_scale is not None:
        packed = NVFP4QTensor((len(codes), 2 * codes.shape[1]), torch.float32, codes)
        return packed.dequantize(scale=scale, double_scale=global_scale, block_sizes={-1: 16})
    if scale.dtype == torch.uint8:
        return MXFP8QTensor(codes.shape, torch.float32, codes).dequantize(scale=scale)
    if scale.dim() > 1:
        blocks = scale.reshape(len(codes) // 128, -1)
        packed = FP8QTensor(codes.shape, torch.float32, codes)
        return packed.dequantize(scale=blocks, block_sizes={-1: 128, -2: 128})
    kind = "int8_wo" if codes.dtype == torch.int8 else "fp8"
    return from_quantized_weight(codes, scale, kind, torch.float32)


def with_fp8_attention(recipe):
    mixed = copy.deepcopy(recipe)
    mixed["quant_cfg"].append(
        {"quantizer_name": "*self_attn*weight_quantizer", "cfg": {"num_bits": (4, 3), "axis": None}}
    )
    return mixed


@pytest.mark.parametrize(
    ("recipe", "formats"),
    [
        (modelopt.FP8_DEFAULT_CFG, "FP8"),
        (modelopt.FP8_2D_BLOCKWISE_WEIGHT_ONLY_CFG, "FP8"),
        (modelopt.INT8_WEIGHT_ONLY_CFG, "INT8"),
        (modelopt.MXFP8_DEFAULT_CFG, "MXFP8"),
        (modelopt.NVFP4_DEFAULT_CFG, "NVFP4_PLANAR"),
        (modelopt.W4A16_NVFP4_CFG, "NVFP4_PLANAR"),
        (with_fp8_attention(modelopt.W4A16_NVFP4_CFG), "NVFP4_PLANAR FP8"),
    ],
)
def test_its_checkpoints_hold_what_it_dequantizes(original, tokens, compare, recipe, formats):
    def quantize(folder):
        model = AutoModelForCausalLM.from_pretrained(original)
        export_hf_checkpoint(
            modelopt.quantize(model, recipe, lambda m: m(tokens)), export_dir=folder
        )
        tensors = load_file(Path(folder) / "model.safetensors")
        return {
            key.removesuffix(".weight"): dequantize(
                codes, tensors[f"{key}_scale"], tensors.get(f"{key}_scale_2")
            )
            for key, codes in tensors.items()
            if f"{key}_scale" in tensors
        }

    compare(quantize, formats)
