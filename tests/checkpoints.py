"""Hugging Face folders, written by the safetensors package. ml_dtypes decodes the small floats."""

import json
import re
from dataclasses import dataclass

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

E2M1, E4M3, E8M0 = ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e8m0fnu


def pack_nibbles(codes, dtype):
    """Packs 4-bit codes along the last axis, the first in the lowest bits."""
    codes = np.ascontiguousarray(codes).astype(np.uint8)
    return (codes[..., 0::2] | codes[..., 1::2] << 4).view(dtype)


def largest(weights, group):
    """The largest magnitude in each scale group of each row."""
    return np.maximum.reduceat(np.abs(weights), np.arange(0, weights.shape[-1], group), axis=-1)


def spread(scales, group, columns):
    return np.repeat(scales.astype(np.float32), group, axis=-1)[..., :columns]


# Each quantizer gives a module's tensors, by their names' ends, and the weights they stand for.


def floats(weights, dtype):
    stored = weights.astype(dtype)
    return {".weight": stored}, stored.astype(np.float32)


def mxfp4(weights):
    scales = np.exp2(np.ceil(np.log2(largest(weights, 32) / 6))).astype(E8M0)
    each = spread(scales, 32, weights.shape[-1])
    codes = (weights / each).astype(E2M1)
    blocks = pack_nibbles(codes.view(np.uint8), np.uint8).reshape(*scales.shape, 16)
    return {"_blocks": blocks, "_scales": scales.view(np.uint8)}, codes.astype(np.float32) * each


def nvfp4(weights, modelopt):
    whole = np.float32(np.abs(weights).max() / (6 * 448))
    scales = np.minimum(largest(weights, 16) / 6 / whole, 448).astype(E4M3)
    each = spread(scales, 16, weights.shape[-1]) * whole
    codes = np.clip(weights / each, -6, 6).astype(E2M1)
    packed = pack_nibbles(codes.view(np.uint8), np.uint8)
    if modelopt:
        tensors = {".weight": packed, ".weight_scale_2": np.array(whole)}
    else:
        tensors = {".weight_packed": packed, ".weight_global_scale": np.array([1 / whole])}
    return tensors | {".weight_scale": scales}, codes.astype(np.float32) * each


def int4(weights, group):
    scales = (largest(weights, group) / 7.5).astype(ml_dtypes.bfloat16)
    each = spread(scales, group, weights.shape[-1])
    codes = np.clip(np.round(weights / each), -8, 7)
    return {
        ".weight_packed": pack_nibbles(codes + 8, np.int32),
        ".weight_scale": scales,
    }, codes * each


def gptq(weights, group, version, scattered=False):
    rng = np.random.default_rng(weights.view(np.uint32)[0, 0])
    columns = weights.shape[1]
    order = rng.permutation(columns) if scattered else np.arange(columns)
    groups = (np.argsort(order) // group).astype(np.int32)
    scales = (largest(weights[:, order], group) / 7).astype(np.float16)
    zeros = rng.integers(6, 10, scales.shape, np.int8)
    each = scales.astype(np.float32)[:, groups]
    codes = np.clip(np.round(weights / each) + zeros[:, groups], 0, 15)
    tensors = {
        ".qweight": pack_nibbles(codes, np.int32).T,
        ".qzeros": pack_words(zeros.T - (version == 1), 4),
        ".scales": scales.T,
        ".g_idx": groups,
    }
    return tensors, (codes - zeros[:, groups]) * each


def fp8(weights, side):
    scales = (largest(largest(weights, side).T, side).T / 448).astype(np.float32)
    each = spread(spread(scales.T, side, len(weights)).T, side, weights.shape[1])
    codes = (weights / each).astype(E4M3)
    return {".weight": codes, ".weight_scale_inv": scales}, codes.astype(np.float32) * each


def mxfp8(weights):
    scales = np.exp2(np.ceil(np.log2(largest(weights, 32) / 448))).astype(E8M0)
    each = spread(scales, 32, weights.shape[-1])
    codes = (weights / each).astype(E4M3)
    tensors = {".weight": codes, ".weight_scale": scales.view(np.uint8)}
    return tensors, codes.astype(np.float32) * each


def fp8_with_exponents(weights, side):
    exact = largest(largest(weights, side).T, side).T / 448
    scales = np.exp2(np.ceil(np.log2(exact))).astype(E8M0)
    each = spread(spread(scales.T, side, len(weights)).T, side, weights.shape[1])
    codes = (weights / each).astype(E4M3)
    return {".weight": codes, ".weight_scale_inv": scales}, codes.astype(np.float32) * each


def pack_words(codes, bits):
    """Packs codes into 32-bit words along the last axis, which is first padded with zeros."""
    padded = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % (32 // bits))])
    if bits == 4:
        return pack_nibbles(padded, np.int32)
    return np.ascontiguousarray(padded).astype(np.uint8).view(np.int32)


@dataclass
class Integers:
    """Weights as scale * (code - zero). Each method gives them in one writer's layout."""

    weights: np.ndarray
    bits: int = 4
    group: int = 32
    symmetric: bool = False

    def __post_init__(self):
        top, columns = 2**self.bits - 1, self.weights.shape[-1]
        starts = np.arange(0, columns, self.group)
        high = np.maximum.reduceat(self.weights, starts, axis=-1).clip(min=0)
        low = np.minimum.reduceat(self.weights, starts, axis=-1).clip(max=0)
        span = 2 * np.maximum(high, -low) if self.symmetric else high - low
        self.scales = (span / top).astype(np.float16)
        middle = np.full(low.shape, (top + 1) // 2)
        self.zeros = middle if self.symmetric else np.round(-low / self.scales).clip(0, top)
        each, zeros = (spread(part, self.group, columns) for part in (self.scales, self.zeros))
        self.codes = (np.round(self.weights / each) + zeros).clip(0, top)
        self.values = (self.codes - zeros) * each

    def gptq(self, less_one=None):
        """GPTQ's layout. Its version 1 stores each zero less one, and `less_one` says how a writer
        subtracts: "by word", which may borrow from the next zero, or "by field", which doesn't."""
        zeros = pack_words((self.zeros.T - (less_one == "by field")) % 2**self.bits, self.bits)
        ones = pack_words(np.ones(32 // self.bits), self.bits)
        return {
            ".qweight": pack_words(self.codes, self.bits).T,
            ".qzeros": zeros - ones if less_one == "by word" else zeros,
            ".scales": self.scales.T,
            ".g_idx": np.arange(self.codes.shape[1], dtype=np.int32) // self.group,
        }, self.values

    def awq(self):
        def pack(codes):
            eights = codes.T.reshape(codes.shape[1], -1, 8)[..., [0, 2, 4, 6, 1, 3, 5, 7]]
            return pack_words(eights, 4)[..., 0]

        tensors = {".qweight": pack(self.codes), ".qzeros": pack(self.zeros)}
        return tensors | {".scales": self.scales.T}, self.values

    def packed(self):
        zeros = pack_words(self.zeros.swapaxes(-1, -2), self.bits).swapaxes(-1, -2)
        return {
            ".weight_packed": pack_words(self.codes, self.bits),
            ".weight_scale": self.scales,
            ".weight_shape": np.array(self.codes.shape),
        } | ({} if self.symmetric else {".weight_zero_point": zeros}), self.values

    def unpacked(self):
        codes, zeros = (np.int8(each - 2 ** (self.bits - 1)) for each in (self.codes, self.zeros))
        tensors = {".weight": codes, ".weight_scale": self.scales}
        return tensors | ({} if self.symmetric else {".weight_zero_point": zeros}), self.values


def gptq_settings(group, **more):
    return {"quant_method": "gptq", "bits": 4, "group_size": group, "sym": False} | more


def compressed_settings(name, **weights):
    group = {"targets": ["Linear"], "weights": {"num_bits": 4, "symmetric": True} | weights}
    return {
        "quant_method": "compressed-tensors",
        "format": name,
        "config_groups": {"group_0": group},
    }


# The name of the format in cpumoe, the quantizer, and the settings in config.json.
SCHEMES = {
    "f32": ("F32", lambda w: floats(w, np.float32), None),
    "f16": ("F16", lambda w: floats(w, np.float16), None),
    "bf16": ("BF16", lambda w: floats(w, ml_dtypes.bfloat16), None),
    "mxfp4": ("MXFP4_PLANAR", mxfp4, {"quant_method": "mxfp4"}),
    "nvfp4-modelopt": (
        "NVFP4_PLANAR",
        lambda w: nvfp4(w, True),
        {"quant_method": "modelopt", "quant_algo": "NVFP4"},
    ),
    "nvfp4": (
        "NVFP4_PLANAR",
        lambda w: nvfp4(w, False),
        compressed_settings("nvfp4-pack-quantized", type="float", group_size=16),
    ),
    "int4": (
        "INT4",
        lambda w: int4(w, 32),
        compressed_settings("pack-quantized", type="int", group_size=32),
    ),
    "int4-channel": (
        "INT4",
        lambda w: int4(w, w.shape[1]),
        compressed_settings("pack-quantized", type="int", strategy="channel"),
    ),
    "gptq": ("GPTQ", lambda w: gptq(w, 128, 1), gptq_settings(128)),
    "gptq-v2": ("GPTQ", lambda w: gptq(w, 64, 2), gptq_settings(64, checkpoint_format="gptq_v2")),
    "gptq-channel": ("GPTQ", lambda w: gptq(w, w.shape[1], 1), gptq_settings(-1)),
    "gptq-desc-act": ("GPTQ", lambda w: gptq(w, 32, 1, True), gptq_settings(32, desc_act=True)),
    "fp8": ("FP8", lambda w: fp8(w, 128), {"quant_method": "fp8", "weight_block_size": [128, 128]}),
    "fp8-e8m0": ("FP8", lambda w: fp8_with_exponents(w, 128), {"quant_method": "fp8"}),
    "mxfp8": ("MXFP8", mxfp8, {"quant_method": "modelopt", "quant_algo": "MXFP8"}),
    "awq": ("AWQ", lambda w: Integers(w).awq(), {"quant_method": "awq", "group_size": 32}),
    "gptq8": ("GPTQ8", lambda w: Integers(w, 8).gptq("by field"), gptq_settings(32, bits=8)),
    "uint4": (
        "UINT4",
        lambda w: Integers(w).packed(),
        compressed_settings("pack-quantized", group_size=32, symmetric=False),
    ),
    "uint8": (
        "UINT8",
        lambda w: Integers(w, 8, 64).packed(),
        compressed_settings("pack-quantized", num_bits=8, group_size=64, symmetric=False),
    ),
    "w8a16": (
        "UINT8",
        lambda w: Integers(w, 8, 128, symmetric=True).packed(),
        compressed_settings("pack-quantized", num_bits=8, group_size=128),
    ),
    "w8a8": (
        "INT8",
        lambda w: Integers(w, 8, w.shape[1], symmetric=True).unpacked(),
        compressed_settings("int-quantized", num_bits=8, strategy="channel"),
    ),
}


def quantize(tensors, scheme, pattern=r"experts?\..*(weight|_proj)$"):
    """The tensors with those that match quantized, and the same with those expanded again."""
    packed, expanded = {}, dict(tensors)
    for name, values in tensors.items():
        if not re.search(pattern, name):
            packed[name] = values
            continue
        # gpt-oss, alone with MXFP4, has its floats transposed.
        axes = (0, 2, 1) if scheme == "mxfp4" and values.ndim == 3 else range(values.ndim)
        parts, standing = SCHEMES[scheme][1](
            np.ascontiguousarray(values.transpose(axes), np.float32)
        )
        packed |= {name.removesuffix(".weight") + end: part for end, part in parts.items()}
        expanded[name] = standing.transpose(axes).astype(np.float32)
    return packed, expanded


def write_folder(folder, config, tensors, scheme="f32", shards=1):
    folder.mkdir(exist_ok=True)
    settings = SCHEMES[scheme][2]
    (folder / "config.json").write_text(
        json.dumps(config | ({"quantization_config": settings} if settings else {}), indent=1)
    )
    files = (
        [f"model-{n + 1:05}-of-{shards:05}.safetensors" for n in range(shards)]
        if shards > 1
        else ["model.safetensors"]
    )
    places = {name: files[index % shards] for index, name in enumerate(tensors)}
    for file in files:
        part = {name: np.array(tensors[name], order="C") for name in places if places[name] == file}
        save_file(part, folder / file, {"format": "pt"})
    if shards > 1:
        (folder / "model.safetensors.index.json").write_text(
            json.dumps({"metadata": {}, "weight_map": places})
        )
    return folder


def write_layer(folder, layer, scheme="f32", shards=1, **config):
    """A numpy_model.Layer of Qwen3-MoE or gpt-oss, which takes on the weights as stored."""
    block, oss = f"model.layers.{layer.index}.mlp", layer.architecture == "gpt-oss"
    values = {name: each.astype(np.float32) for name, each in layer.values.items()}
    if oss:

        def interleave(end):
            both = np.stack([values[f"ffn_{role}_exps.{end}"] for role in ("gate", "up")], axis=2)
            return both.reshape(layer.experts, 2 * layer.width, *both.shape[3:])

        tensors = {
            "router.weight": values["ffn_gate_inp.weight"],
            "router.bias": values["ffn_gate_inp.bias"],
            "experts.gate_up_proj": interleave("weight").transpose(0, 2, 1),
            "experts.gate_up_proj_bias": interleave("bias"),
            "experts.down_proj": values["ffn_down_exps.weight"].transpose(0, 2, 1),
            "experts.down_proj_bias": values["ffn_down_exps.bias"],
        }
    else:
        tensors = {"gate.weight": values["ffn_gate_inp.weight"]} | {
            f"experts.{index}.{role}_proj.weight": each
            for role in ("gate", "up", "down")
            for index, each in enumerate(values[f"ffn_{role}_exps.weight"])
        }
    packed, stored = quantize(tensors, scheme)
    for role, rows in ("gate", slice(0, None, 2)), ("up", slice(1, None, 2)), ("down", slice(None)):
        layer.values[f"ffn_{role}_exps.weight"] = np.float64(
            stored[f"experts.{'down' if role == 'down' else 'gate_up'}_proj"].transpose(0, 2, 1)[
                :, rows
            ]
            if oss
            else [stored[f"experts.{index}.{role}_proj.weight"] for index in range(layer.experts)]
        )
    usual = {
        "model_type": "gpt_oss" if oss else "qwen3_moe",
        "num_hidden_layers": layer.index + 1,
        "num_experts": layer.experts,
        "num_experts_per_tok": layer.top_k,
        "norm_topk_prob": layer.renormalize,
    }
    return write_folder(
        folder,
        usual | config,
        {f"{block}.{name}": each for name, each in packed.items()},
        scheme,
        shards,
    )
