"""Small random models of each family, made by transformers."""

import json

import torch
from checkpoints import quantize, write_folder
from safetensors.numpy import load_file
from transformers import AutoConfig, AutoModelForCausalLM

COMMON = {
    "vocab_size": 96,
    "hidden_size": 128,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
    "num_experts_per_tok": 2,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
QWEN = {"num_experts": 8, "moe_intermediate_size": 128}
SHARED = {"shared_expert_intermediate_size": 64}
DEEPSEEK = {
    "n_routed_experts": 8,
    "moe_intermediate_size": 128,
    "first_k_dense_replace": 1,
    "n_shared_experts": 1,
}
LATENT = {
    "q_lora_rank": 32,
    "kv_lora_rank": 32,
    "qk_rope_head_dim": 16,
    "qk_nope_head_dim": 16,
    "v_head_dim": 16,
}
GROUPS = {"n_group": 4, "topk_group": 2}
EIGHT = {"num_local_experts": 8}
FAMILIES = {
    "qwen3_moe": QWEN | {"norm_topk_prob": True},
    "mixtral": EIGHT,
    "olmoe": {"num_experts": 8},
    "granitemoe": EIGHT,
    "deepseek_v3": DEEPSEEK | LATENT | GROUPS,
    "gpt_oss": EIGHT | {"head_dim": 32, "swiglu_limit": 1.5},
    "qwen2_moe": QWEN | SHARED | {"hidden_act": "gelu"},
    "qwen3_next": QWEN | SHARED,
    "qwen3_5_moe_text": QWEN | SHARED,
    "deepseek_v2": DEEPSEEK | LATENT | {"routed_scaling_factor": 2.0},
    "deepseek_v32": DEEPSEEK | LATENT | GROUPS | {"index_head_dim": 32, "index_n_heads": 2},
    "glm4_moe": DEEPSEEK | {"routed_scaling_factor": 1.5},
    "granitemoeshared": EIGHT | {"shared_intermediate_size": 64},
    "granitemoehybrid": EIGHT | {"shared_intermediate_size": 64, "layer_types": ["attention"] * 2},
    "llama4_text": EIGHT
    | {
        "num_experts_per_tok": 1,
        "intermediate_size": 64,
        "intermediate_size_mlp": 64,
        "head_dim": 32,
    },
    "nemotron_h": {
        "n_routed_experts": 8,
        "moe_intermediate_size": 64,
        "moe_shared_expert_intermediate_size": 64,
        "layers_block_type": ["attention", "moe"],
        "head_dim": 32,
    },
}
TOKENS = torch.arange(3, 43).reshape(2, 20)


def make(family, **changes):
    """A random model, whose weights are large enough that the experts and every bias matter."""
    torch.manual_seed(0)
    config = AutoConfig.for_model(family, **COMMON | FAMILIES.get(family, {}) | changes)
    model = AutoModelForCausalLM.from_config(config, experts_implementation="eager").eval()
    for name, each in model.state_dict().items():
        if each.dim() > 1 or "bias" in name:
            each.normal_(0, 0.09)
    return model


def save_quantized(model, folder, scheme, **options):
    """Gives a quantized checkpoint, and one of the floats that it stands for."""
    model.save_pretrained(folder / "original")
    config = json.loads((folder / "original/config.json").read_text())
    packed, expanded = quantize(load_file(folder / "original/model.safetensors"), scheme, **options)
    return write_folder(folder / "packed", config, packed, scheme, shards=2), write_folder(
        folder / "expanded", config, expanded
    )


def error(found, wanted):
    return float((found.float() - wanted.float()).norm() / wanted.float().norm())


def token_error(found, wanted):
    """The median over the tokens of their relative error. A mean would be swayed by the odd token
    whose close route a rounding has tipped the other way."""
    return float(
        ((found.float() - wanted.float()).norm(dim=-1) / wanted.float().norm(dim=-1)).median()
    )
