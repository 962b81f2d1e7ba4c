"""A trained model as GGUF, converted once into the cache."""

import ctypes
import json
from pathlib import Path

import gguf
import llama_cpp
import numpy as np
from common import CACHE
from gguf_files import write_gguf
from huggingface_hub import snapshot_download

MODEL = "ibm-granite/granite-3.1-1b-a400m-instruct"


def read_checkpoint(folder):
    """Each bf16 tensor, as uint16."""
    content = np.memmap(folder / "model.safetensors", mode="r")
    start = 8 + int(content[:8].view("<u8")[0])
    entries = json.loads(bytes(content[8:start]))
    entries.pop("__metadata__", None)
    return {
        name: content[start:][slice(*entry["data_offsets"])].view(np.uint16).reshape(entry["shape"])
        for name, entry in entries.items()
    }


def tensors_of(folder, config):
    stored = read_checkpoint(folder)

    def pair_rotary_rows(rows):
        """llama.cpp rotates neighbouring rows, and transformers the halves of a head."""
        half = config["hidden_size"] // config["num_attention_heads"] // 2
        return rows.reshape(-1, 2, half, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)

    found = {
        "token_embd": stored["model.embed_tokens.weight"],
        "output_norm": stored["model.norm.weight"],
    }
    for index in range(config["num_hidden_layers"]):
        layer = {
            name.split(".", 3)[3][:-7]: rows
            for name, rows in stored.items()
            if f".{index}." in name
        }
        gate, up = np.split(layer["block_sparse_moe.input_linear"], 2, axis=1)
        for name, rows in {
            "attn_norm": layer["input_layernorm"],
            "attn_q": pair_rotary_rows(layer["self_attn.q_proj"]),
            "attn_k": pair_rotary_rows(layer["self_attn.k_proj"]),
            "attn_v": layer["self_attn.v_proj"],
            "attn_output": layer["self_attn.o_proj"],
            "ffn_norm": layer["post_attention_layernorm"],
            "ffn_gate_inp": layer["block_sparse_moe.router.layer"],
            "ffn_gate_exps": gate,
            "ffn_up_exps": up,
            "ffn_down_exps": layer["block_sparse_moe.output_linear"],
        }.items():
            found[f"blk.{index}.{name}"] = rows
    return {
        f"{name}.weight": ((rows.astype(np.uint32) << 16).view(np.float32), "F32")
        if name.endswith(("norm", "inp"))
        else (np.ascontiguousarray(rows).view(np.uint8), "BF16")
        for name, rows in found.items()
    }


def tokenizer_keys(folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    special = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    numbers = tokenizer["model"]["vocab"] | special
    tokens = sorted(numbers, key=numbers.get)
    merges = [
        each if isinstance(each, str) else " ".join(each) for each in tokenizer["model"]["merges"]
    ]
    kinds = [
        gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens
    ]
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "refact",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [int(kind) for kind in kinds],
        "tokenizer.ggml.merges": merges,
        "tokenizer.ggml.bos_token_id": 0,
        "tokenizer.ggml.eos_token_id": 0,
        "tokenizer.ggml.add_bos_token": False,
        "tokenizer.chat_template": json.loads((folder / "tokenizer_config.json").read_text())[
            "chat_template"
        ],
    }


def convert(path):
    folder = Path(snapshot_download(MODEL))
    config = json.loads((folder / "config.json").read_text())
    names = {
        "block_count": "num_hidden_layers",
        "context_length": "max_position_embeddings",
        "embedding_length": "hidden_size",
        "feed_forward_length": "intermediate_size",
        "expert_count": "num_local_experts",
        "expert_used_count": "num_experts_per_tok",
        "attention.head_count": "num_attention_heads",
        "attention.head_count_kv": "num_key_value_heads",
        "attention.layer_norm_rms_epsilon": "rms_norm_eps",
        "attention.scale": "attention_multiplier",
        "rope.freq_base": "rope_theta",
        "embedding_scale": "embedding_multiplier",
        "residual_scale": "residual_multiplier",
        "logit_scale": "logits_scaling",
    }
    keys = {f"{{}}.{key}": config[name] for key, name in names.items()}
    write_gguf(path, "granitemoe", keys | tokenizer_keys(folder), tensors_of(folder, config))


def granite(name):
    """`name` is BF16, or one of llama-quantize's types."""
    path = CACHE / f"granite-{name}.gguf"
    if path.exists():
        return path
    partial = path.with_suffix(".part")
    if name == "BF16":
        convert(partial)
    else:
        options = llama_cpp.llama_model_quantize_default_params()
        options.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{name}")
        assert (
            llama_cpp.llama_model_quantize(
                bytes(granite("BF16")), bytes(partial), ctypes.byref(options)
            )
            == 0
        )
    return partial.rename(path)
