"""Every MoE family of transformers, found in its own source, and one small layer of each.

The model is built without memory, and only the modules of one MoE layer get weights. So no family
needs a configuration that suits its attention or its towers.
"""

import inspect
import json
import re
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file
from transformers.core_model_loading import revert_weight_conversion
from transformers.models.auto import configuration_auto, modeling_auto

HIDDEN = 64
FOLDER = Path(transformers.__file__).parent / "models"


def find_families():
    """The model_type of each folder whose configuration counts experts."""
    counts = re.compile(r"^    (\w*num_\w*experts|n_routed_experts): ", re.MULTILINE)
    folders = {
        path.parent.name
        for path in FOLDER.glob("*/configuration_*.py")
        if counts.search(path.read_text())
    }
    named = {name.replace("-", "_"): name for name in configuration_auto.CONFIG_MAPPING_NAMES}
    return sorted(named.get(folder) or named[f"{folder}_mm_model"] for folder in folders)


def find_experts_classes():
    """The names of the classes that have the interface of our hook."""
    decorated = re.compile(r"^@use_experts_implementation.*\n(?:@.*\n)*class (\w+)", re.MULTILINE)
    return {
        name
        for path in FOLDER.glob("*/modeling_*.py")
        for name in decorated.findall(path.read_text())
    }


def each_of(value, names):
    return dict.fromkeys(names.split(), value)


# Each key is set in the families that have it.
SIZES = (
    each_of(HIDDEN, "hidden_size d_model")
    | each_of(32, "intermediate_size moe_intermediate_size ffn_hidden_size expert_ffn_hidden_size")
    | each_of(48, "shared_expert_intermediate_size shared_intermediate_size share_expert_dim")
    | each_of(48, "moe_shared_expert_intermediate_size shared_experts_intermediate_size")
    | each_of(40, "moe_hidden_size router_hidden_size")
    | each_of(16, "num_experts num_local_experts n_routed_experts moe_num_experts")
    | each_of(2, "num_experts_per_tok moe_topk moe_top_k moe_k top_k_experts")
    | each_of(1, "n_shared_experts num_shared_experts")
    | {"enable_moe_block": True}
)

# A value other than the default for each key that changes a layer's arithmetic.
CHANGES = (
    each_of("gelu", "hidden_act hidden_activation mlp_hidden_act activation_function")
    | each_of(1.7, "routed_scaling_factor route_scale router_scaling_factor output_multiplier")
    | each_of(1.7, "moe_routed_scaling_factor moe_router_scaling_factor")
    | each_of(1.25, "swiglu_limit swiglu_alpha mlp_gate_softcap moe_router_logit_softcapping")
    | each_of([0.5] * 99, "swiglu_limits expert_swiglu_limit_list")
    | each_of([0.75] * 99, "swiglu_limits_shared share_expert_swiglu_limit_list")
    | each_of(0.25, "rms_norm_eps router_jitter_noise")
    | each_of(2, "n_shared_experts num_shared_experts moe_num_shared_experts topk_group")
    | each_of(True, "mlp_bias router_bias use_bias")
    | each_of(None, "moe_normalize_expert_weights")
    | {
        "post_norm_eps": 0.5,
        "mlp_up_softcap": 0.75,
        "n_group": 4,
        "topk_method": "group_limited_greedy",
        "scoring_func": "sqrtsoftplus",
        "expert_selection_fn": "sigmoid",
        "use_expert_bias": False,
        "moe_latent_size": 40,
        "zero_expert_num": 8,
        "ffn_act_fn": {"name": "relu"},
        "shared_expert_combination_strategy": "sum",
    }
)

# What some models need before they can be built.
NEEDS = each_of({"head_dim": 128}, "glm4_moe glm4v_moe hunyuan_v1_moe") | {
    "deepseek_ocr2": {"mlp_layer_types": ["sparse"] * 4},
    "ernie4_5_vl_moe": {"moe_intermediate_size": [32, 16], "head_dim": 128},
    "lfm2_moe": {"layer_types": ["conv"] * 4},
    "qwen4_exp": {"layer_types": ["linear_attention"] * 4},
    "zaya": {"num_experts_per_tok": 1},
}

# These have SiLU in their routed experts whatever hidden_act is, and are refused with any other.
SILU_ONLY = {"aria", "glm5_next", "hy_v4", "hy_v4_vl"}


def text_configs(config):
    """The configuration of the text model, and that of DBRX's experts."""
    text = getattr(config, "thinker_config", config)
    text = getattr(text, "text_config", text)
    return [text, text.ffn_config] if hasattr(text, "ffn_config") else [text]


def make_config(family, changed):
    config = configuration_auto.CONFIG_MAPPING[family]()
    needs = NEEDS.get(family, {})
    changes = SIZES | (CHANGES if changed else {}) | needs
    if family in SILU_ONLY:
        changes.pop("hidden_act", None)
    for each in text_configs(config):
        # transformers' DeepSeek-V2 has the key and doesn't read it. DeepSeek's own code does.
        if changed and hasattr(each, "norm_topk_prob") and family != "deepseek_v2":
            each.norm_topk_prob = not each.norm_topk_prob
        for key, value in changes.items():
            if hasattr(each, key):
                setattr(each, key, value)

    text = text_configs(config)[0]
    text.num_hidden_layers = min(text.num_hidden_layers, 6 if family == "gemma4" else 4)
    for key, value in needs.items():
        setattr(text, key, value)
    if family == "dbrx":
        config.attn_config.rope_theta = 1e4
    if family == "qwen3_omni_moe":
        config.enable_audio_output = False
    return config


def build_empty(family, config):
    for names in (
        modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES,
        modeling_auto.MODEL_FOR_MULTIMODAL_LM_MAPPING_NAMES,
        modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
        modeling_auto.MODEL_MAPPING_NAMES,
    ):
        if family in names:
            with torch.device("meta"):
                return getattr(transformers, names[family])._from_config(config).eval()
    raise LookupError(family)


GEMMA = (
    "mlp router experts pre_feedforward_layernorm pre_feedforward_layernorm_2 "
    "post_feedforward_layernorm_1 post_feedforward_layernorm_2"
)


@dataclass
class OneLayer:
    model: torch.nn.Module
    index: int
    parts: dict  # the modules that have weights, by their names in the model

    def modules(self):
        return [module for part in self.parts.values() for module in part.modules()]

    def part(self, name):
        return next((part for key, part in self.parts.items() if key.endswith(f".{name}")), None)

    def __call__(self, x):
        """What transformers computes, from [1, tokens, hidden]."""
        if self.part("pre_feedforward_layernorm_2"):
            dense = self.part("mlp")(self.part("pre_feedforward_layernorm")(x))
            _, weights, ids = self.part("router")(x[0])
            routed = self.part("experts")(
                self.part("pre_feedforward_layernorm_2")(x[0]), ids, weights
            )
            return self.part("post_feedforward_layernorm_1")(dense) + self.part(
                "post_feedforward_layernorm_2"
            )(routed)
        results = [part(x) for part in self.parts.values()]
        return sum((y[0] if isinstance(y, tuple) else y).reshape(x.shape) for y in results)

    def keys_read(self):
        """Each key of the configuration that the source of its modules mentions."""
        classes = {type(module) for module in self.modules()}
        source = "".join(
            inspect.getsource(each)
            for each in classes
            if each.__module__.startswith("transformers.models")
        )
        return set(re.findall(r"config\.(?:ffn_config\.)?(\w+)", source))

    def save(self, folder, original_format):
        """Saves the layer, with the names and layouts of either the maker's own checkpoints or
        transformers'."""
        tensors = {
            f"{name}.{key}": value
            for name, part in self.parts.items()
            for key, value in part.state_dict().items()
        }
        if original_format:
            tensors = revert_weight_conversion(self.model, tensors)
        folder.mkdir(exist_ok=True)
        save_file(
            {key: value.contiguous().clone() for key, value in tensors.items()},
            folder / "model.safetensors",
        )
        (folder / "config.json").write_text(
            json.dumps(json.loads(self.model.config.to_json_string()))
        )
        return folder


def make_layer(family, changed=False):
    """The last MoE layer of the text model, with weights so large that every part matters."""
    model = build_empty(family, make_config(family, changed))
    pattern = r"(.*(?:layers|blocks)\.(\d+))((?:\.\w+)?)(?:\.text_moe)?\.(?:experts|output_linear)"
    found = [
        match
        for name, _ in model.named_modules()
        if (match := re.fullmatch(pattern, name))
        and not re.search("vis|talker|attention|shared|encoder", name)
    ]
    layer, index, block = found[-1].groups()
    children = [block[1:], "shared_mlp"] if block else GEMMA.split()
    parts = {
        f"{layer}.{name}": part
        for name in children
        if (part := getattr(model.get_submodule(layer), name, None)) is not None
    }
    torch.manual_seed(0)
    for part in parts.values():
        for name, each in part.to_empty(device="cpu").state_dict().items():
            is_factor = each.dim() == 1 and "bias" not in name
            each.normal_(1 if is_factor else 0, 0.2)
    return OneLayer(model, int(index), parts)
