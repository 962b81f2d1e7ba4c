"""Whole models with random weights, in each of the graph forms that llama.cpp builds."""

from dataclasses import dataclass

import numpy as np
from gguf_files import pack, write_gguf

VOCABULARY = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]


@dataclass
class Model:
    architecture: str = "qwen3moe"
    experts_format: str = "Q4_K"
    dense_format: str = "F32"
    layers: int = 2
    hidden: int = 256
    width: int = 256
    experts: int = 8
    top_k: int = 3
    heads: int = 4
    key_heads: int = 4
    head: int = 64
    merged: bool = False
    scales: bool = False
    output_format: str = ""
    vocabulary: int = len(VOCABULARY)

    def add(self, name, *shape, kind="F32", mean=0.0, deviation=None):
        """The rows of a large tensor repeat, which makes it quick to write."""
        kind, rows = self.format_of(name, kind), int(np.prod(shape[:-1]))
        drawn = (256, shape[-1]) if np.prod(shape) > 2**20 else shape
        packed = pack(self.rng, self.rng.normal(mean, deviation or shape[-1] ** -0.5, drawn), kind)
        if drawn != shape:
            packed = packed[self.rng.integers(256, size=rows)].reshape(*shape[:-1], -1)
        self.tensors[name] = packed, kind

    def format_of(self, name, kind):
        """Q4_K_M and IQ3_M are llama.cpp's mixes, which give some matrices more bits."""
        index, eighth = int(name.split(".")[1]) if "blk" in name else 0, self.layers // 8
        if kind == "IQ3_M":
            more_bits = "attn_v" in name or "attn_output" in name
            return "Q4_K" if more_bits or ("ffn_down" in name and index < eighth) else "IQ3_S"
        if kind == "Q4_K_M":
            more_bits = not eighth <= index < 7 * self.layers // 8 or (index - eighth) % 3 == 2
            return "Q6_K" if more_bits and ("ffn_down" in name or "attn_v" in name) else "Q4_K"
        return kind

    def add_norm(self, name, size=None):
        self.add(f"{name}.weight", size or self.hidden, mean=1)

    def add_ffn(self, prefix, suffix, *count, kind):
        shapes = {"gate": (self.width, self.hidden), "up": (self.width, self.hidden)}
        if self.merged and count:
            shapes = {"gate_up": (2 * self.width, self.hidden)}
        if self.architecture == "nemotron_h_moe":
            del shapes["gate"]
        for role, shape in (shapes | {"down": (self.hidden, self.width)}).items():
            self.add(f"{prefix}ffn_{role}{suffix}.weight", *count, *shape, kind=kind)
            if self.architecture == "gpt-oss":
                self.add(f"{prefix}ffn_{role}{suffix}.bias", *count, shape[0], deviation=0.3)
            if self.scales:
                self.add(f"{prefix}ffn_{role}{suffix}.scale", *count, mean=1, deviation=0.5)

    def add_attention(self, prefix):
        queries, keys = self.heads * self.head, self.key_heads * self.head
        shapes = {"q": (queries, self.hidden), "output": (self.hidden, queries)}
        if self.architecture == "deepseek2":
            self.add_norm(prefix + "attn_kv_a_norm", 64)
            shapes |= {"kv_a_mqa": (64 + 32, self.hidden), "kv_b": (self.heads * (32 + 64), 64)}
        else:
            shapes |= {"k": (keys, self.hidden), "v": (keys, self.hidden)}
        for role, shape in shapes.items():
            self.add(f"{prefix}attn_{role}.weight", *shape, kind=self.dense_format)
        if self.architecture in ("qwen3", "qwen3moe", "mellum"):
            self.add_norm(prefix + "attn_q_norm", self.head)
            self.add_norm(prefix + "attn_k_norm", self.head)
        if self.architecture == "gpt-oss":
            self.add(prefix + "attn_sinks.weight", self.heads)
            for role in shapes:
                self.add(f"{prefix}attn_{role}.bias", self.hidden)

    def add_mamba(self, prefix):
        """Adds a Mamba block with an inner size of 64, and four each of heads, groups, states and
        taps."""
        self.add(prefix + "ssm_in.weight", 2 * 64 + 2 * 16 + 4, self.hidden)
        self.add(prefix + "ssm_conv1d.weight", 64 + 2 * 16, 4)
        self.add(prefix + "ssm_conv1d.bias", 64 + 2 * 16)
        self.add(prefix + "ssm_dt.bias", 4)
        self.add(prefix + "ssm_a", 4, 1, mean=-1, deviation=0.1)
        self.add(prefix + "ssm_d", 4, 1)
        self.add(prefix + "ssm_norm.weight", 4, 16, mean=1)
        self.add(prefix + "ssm_out.weight", self.hidden, 64)

    def add_moe(self, prefix):
        self.add(prefix + "ffn_gate_inp.weight", self.experts, self.hidden)
        self.add_ffn(prefix, "_exps", self.experts, kind=self.experts_format)
        if self.architecture in ("deepseek2", "llama4", "nemotron_h_moe"):
            self.add_ffn(prefix, "_shexp", kind=self.dense_format)
        if self.architecture in ("deepseek2", "nemotron_h_moe"):
            self.add(prefix + "exp_probs_b.bias", self.experts, deviation=0.1)
        if self.architecture == "gpt-oss":
            self.add(prefix + "ffn_gate_inp.bias", self.experts)

    def add_layer(self, index):
        prefix = f"blk.{index}."
        self.add_norm(prefix + "attn_norm")
        if self.architecture == "nemotron_h_moe":
            (self.add_mamba, self.add_moe, self.add_attention, self.add_moe)[index % 4](prefix)
            return
        self.add_attention(prefix)
        self.add_norm(
            prefix + ("post_attention_norm" if self.architecture == "gpt-oss" else "ffn_norm")
        )
        if self.experts and (index % 2 or self.architecture != "llama4"):
            self.add_moe(prefix)
        else:
            self.add_ffn(prefix, "", kind=self.experts_format)

    def keys(self):
        keys = {
            "block_count": self.layers,
            "context_length": 4096,
            "embedding_length": self.hidden,
            "feed_forward_length": self.width,
            "expert_feed_forward_length": self.width,
            "expert_count": self.experts,
            "expert_used_count": self.top_k,
            "attention.head_count": self.heads,
            "attention.head_count_kv": self.key_heads,
            "attention.key_length": self.head,
            "attention.value_length": self.head,
            "attention.layer_norm_rms_epsilon": 1e-5,
        }
        sigmoid = {
            "expert_gating_func": 2,
            "expert_weights_norm": True,
            "expert_weights_scale": 2.5,
            "expert_shared_count": 1,
        }
        places = [index % 4 for index in range(self.layers)]
        keys |= {
            "gpt-oss": {"attention.sliding_window": 128},
            "llama4": {"interleave_moe_layer_step": 2},
            "deepseek2": sigmoid
            | {
                "attention.q_lora_rank": 0,
                "attention.kv_lora_rank": 64,
                "rope.dimension_count": 32,
                "leading_dense_block_count": 0,
            },
            "nemotron_h_moe": sigmoid
            | {
                "attention.head_count_kv": [self.key_heads * (each == 2) for each in places],
                "feed_forward_length": [self.width * (each % 2) for each in places],
                "expert_shared_feed_forward_length": self.width,
                "attention.layer_norm_epsilon": 1e-5,
                **{
                    f"ssm.{key}": 4
                    for key in ("conv_kernel", "state_size", "time_step_rank", "group_count")
                },
                "ssm.inner_size": 64,
            },
        }.get(self.architecture, {})
        words = [f"w{number}" for number in range(len(VOCABULARY), self.vocabulary)]
        return {f"{{}}.{key}": value for key, value in keys.items()} | {
            "tokenizer.ggml.model": "llama",
            "tokenizer.ggml.tokens": VOCABULARY + words,
            "tokenizer.ggml.token_type": [2, 3, 3] + [6] * 256 + [1] * len(words),
        }

    def write(self, path, **options):
        self.rng, self.tensors = np.random.default_rng(3), {}
        shape = self.vocabulary, self.hidden
        self.add("token_embd.weight", *shape, kind=self.output_format or "F32", deviation=0.3)
        self.add("output.weight", *shape, kind=self.output_format or self.dense_format)
        self.add_norm("output_norm")
        for index in range(self.layers):
            self.add_layer(index)
        return write_gguf(path, self.architecture, self.keys(), self.tensors, **options)

    def write_lora(self, path):
        self.tensors = {}
        self.add("blk.0.ffn_up_exps.weight.lora_a", self.experts, 8, self.hidden)
        self.add("blk.0.ffn_up_exps.weight.lora_b", self.experts, self.width, 8)
        keys = {"general.type": "adapter", "adapter.type": "lora", "adapter.lora.alpha": 8.0}
        return write_gguf(path, self.architecture, keys, self.tensors)


def qwen3_shaped(name, layers):
    """Some of Qwen3-30B-A3B's 48 layers, with as large a part of its vocabulary. So the output
    matrix has its real share of the bytes that a token reads. `name` is a format or a mix, and
    "dense-" before it gives Qwen3-4B's shape instead, which has 36 layers."""
    experts = name.removeprefix("dense-")
    dense = "Q8_0" if experts == "MXFP4" else experts
    output = dense if dense in ("Q8_0", "BF16", "F16") else "Q6_K"
    shape = (
        {"hidden": 2048, "width": 768, "experts": 128, "top_k": 8, "key_heads": 4}
        if experts == name
        else {"hidden": 2560, "width": 9728, "experts": 0, "top_k": 0, "key_heads": 8}
    )
    architecture, all_layers = ("qwen3moe", 48) if experts == name else ("qwen3", 36)
    vocabulary = 151936 * layers // all_layers // 64 * 64
    shape |= {"heads": 32, "head": 128, "output_format": output, "vocabulary": vocabulary}
    return Model(architecture, experts, dense, layers, **shape)


FORMS = {
    "qwen3": Model(),
    "scales": Model(experts_format="Q4_0", scales=True),
    "gpt-oss": Model("gpt-oss", "MXFP4"),
    "deepseek": Model("deepseek2", "IQ3_S"),
    "merged": Model("deepseek2", "Q8_0", merged=True),
    "llama4": Model("llama4", "Q6_K", top_k=1, layers=4),
    "nemotron": Model("nemotron_h_moe", "BF16", layers=4),
}
