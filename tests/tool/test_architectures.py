"""What keys and tensor names mean, beyond the files that llama.cpp and transformers write."""

import json

import numpy as np
import pytest
from checkpoints import write_layer
from common import refusal, relative_error, run_layer, run_words, tool
from gguf_files import write_gguf
from numpy_model import Layer
from safetensors.numpy import load_file, save_file

import cpumoe

X = Layer().tokens(16, deviation=2)
BLOCK = "model.layers.0.mlp"
SCORINGS = {"softmax": 1, "sigmoid": 2, "sqrtsoftplus": 4}


def matches(model, layer):
    return relative_error(run_layer(model, X, layer=layer.index), layer(X)) < 1e-5


def edit_tensors(folder, edit):
    save_file(edit(load_file(folder / "model.safetensors")), folder / "model.safetensors")
    return folder


def renamed(tensors, old, new):
    return {name.replace(old, new): each for name, each in tensors.items()}


# ---- Keys in config.json ----


@pytest.mark.parametrize("scoring", SCORINGS)
@pytest.mark.parametrize(
    ("family", "key"),
    [
        ("deepseek_v2", "scoring_func"),
        ("deepseek_v3", "scoring_func"),
        ("glm4_moe", "scoring_func"),
        ("bailing_moe", "score_function"),
        ("afmoe", "score_func"),
        ("sarvam_moe", "score_function"),
        ("kimi_linear", "moe_router_activation_func"),
    ],
)
def test_a_named_scoring_is_followed(tmp_path, family, key, scoring):
    layer = Layer(gating=SCORINGS[scoring], renormalize=False, route_scale=1.5)
    keys = {key: scoring, "routed_scaling_factor": 1.5, "n_group": 1}
    keys |= {"route_scale": 1.5, "route_norm": False} if family == "afmoe" else {}
    assert matches(write_layer(tmp_path / "model", layer, model_type=family, **keys), layer)


@pytest.mark.parametrize(("method", "groups"), [("greedy", (1, 1)), ("noaux_tc", (4, 2))])
@pytest.mark.parametrize("family", ["deepseek_v2", "deepseek_v3"])
def test_the_method_decides_whether_groups_count(tmp_path, family, method, groups):
    layer = Layer(groups=groups, top_k=3)
    keys = {"scoring_func": "softmax", "routed_scaling_factor": 1, "n_group": 4, "topk_group": 2}
    folder = write_layer(tmp_path / "model", layer, model_type=family, topk_method=method, **keys)
    assert matches(folder, layer)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"scoring_func": "sigmoid"}, 'scoring_func is "sigmoid", but this architecture'),
        ({"model_type": "deepseek_v3", "scoring_func": "tanh"}, 'scoring_func is "tanh"'),
        ({"model_type": "deepseek_v3", "topk_method": "sinkhorn"}, 'topk_method is "sinkhorn"'),
        ({"model_type": "deepseek_v3", "routed_scaling_factor": 0}, "a positive number"),
        ({"model_type": "laguna", "moe_apply_router_weight_on_input": True}, "only false"),
        ({"model_type": "ernie4_5_moe", "moe_norm_min": 0.5}, "moe_norm_min is 0.5"),
        ({"model_type": "dbrx", "moe_normalize_expert_weights": 2}, "weights is 2"),
        ({"hidden_act": "mish"}, 'hidden_act is "mish"'),
        ({"num_experts": "8"}, 'num_experts is "8"'),
        ({"num_experts": None}, "num_experts, or this family's name for it, is missing"),
        ({"num_experts": True}, "num_experts is true"),
        ({"norm_topk_prob": "false"}, 'norm_topk_prob is "false"'),
        ({"num_hidden_layers": "1"}, 'num_hidden_layers is "1"'),
    ],
)
def test_a_key_that_cant_be_followed_is_refused(tmp_path, keys, words):
    assert words in refusal("info", write_layer(tmp_path / "model", Layer(), **keys))


@pytest.mark.parametrize(
    "key", ["routed_scaling_factor", "swiglu_limit", "n_group", "moe_router_logit_softcapping"]
)
def test_a_key_that_the_family_doesnt_read_gets_a_warning(tmp_path, key):
    layer = Layer()
    folder = write_layer(tmp_path / "model", layer, **{key: 2})
    assert matches(folder, layer)
    assert tool("info", folder).stderr.count(f"{key} is 2, but it has no effect") == 1


def test_keys_that_agree_with_the_family_get_none(tmp_path):
    keys = {
        "scoring_func": "softmax",
        "routed_scaling_factor": 1.0,
        "n_group": 1,
        "swiglu_limit": None,
    }
    assert not tool("info", write_layer(tmp_path / "model", Layer(), **keys)).stderr


@pytest.mark.parametrize(
    "keys",
    [
        {"num_experts_per_tok": [1, 3]},
        {"num_experts_per_tok": 1, "per_layer_config": {"01": {"num_experts_per_tok": 3}}},
    ],
)
def test_a_layer_may_have_its_own_value(tmp_path, keys):
    layer = Layer(index=1, top_k=3)
    assert matches(write_layer(tmp_path / "model", layer, **keys), layer)


def test_a_list_that_ends_before_the_layer_is_refused(tmp_path):
    folder = write_layer(tmp_path / "model", Layer(index=2), num_experts_per_tok=[1, 3])
    assert "has 2 values, and none for layer 2" in refusal(*run_words(folder, X, layer=2))


# ---- Tensors in a checkpoint ----


@pytest.mark.parametrize(
    "prefix", ["", "language_model.model.", "model.language_model.", "thinker.model.", "backbone."]
)
def test_the_text_model_is_found_under_any_prefix_beside_other_layers(tmp_path, prefix):
    def edit(tensors):
        others = ["mtp.", "model.mtp.", "visual.", "audio_tower.", "talker.model."]
        zeros = {name: 0 * each for name, each in tensors.items()}
        return renamed(tensors, "model.", prefix) | {
            name: each
            for other in [*(f"{other}layers.0" for other in others), f"{prefix}layers.1"]
            for name, each in renamed(zeros, "model.layers.0", other).items()
        }

    layer = Layer()
    folder = edit_tensors(write_layer(tmp_path / "model", layer), edit)
    assert matches(folder, layer) and cpumoe.load(folder).layer_count == 1


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda t: t | renamed(t, "model.", "draft."), "could be layer 0"),
        (lambda t: t | {f"{BLOCK}.temperature": X[0]}, f"{BLOCK}.temperature may change"),
        (lambda t: t | {f"{BLOCK}.fc1_latent_proj.weight": X}, "from the latent space are missing"),
        (lambda t: t | {f"{BLOCK}.shared_expert.up_proj.weight": X}, "gate_proj are missing"),
    ],
)
def test_tensors_that_dont_add_up_to_a_layer_are_refused(tmp_path, edit, words):
    assert words in refusal("info", edit_tensors(write_layer(tmp_path / "model", Layer()), edit))


def test_a_shared_expert_of_no_width_is_none(tmp_path):
    shapes = {"gate_proj": (0, 64), "up_proj": (0, 64), "down_proj": (64, 0)}
    empty = {f"{BLOCK}.shared_expert.{k}.weight": np.zeros(v, "f") for k, v in shapes.items()}
    empty[f"{BLOCK}.shared_expert_gate.weight"] = X[:1]
    layer = Layer()
    folder = write_layer(tmp_path / "model", layer, model_type="qwen2_moe")
    assert matches(edit_tensors(folder, lambda tensors: tensors | empty), layer)


@pytest.mark.parametrize("width", [32, 48, 64], ids=["square gate and up", "oblong", "square down"])
@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1)])
def test_stacks_lie_either_way(tmp_path, axes, width):
    layer = Layer(width=width)
    folder = write_layer(tmp_path / "model", layer, model_type="qwen3_vl_moe_text")
    gate, up, down = (layer.values[f"ffn_{role}_exps.weight"] for role in ("gate", "up", "down"))
    stacks = {"gate_up_proj": np.hstack([gate, up]), "down_proj": down}
    tensors = {
        f"{BLOCK}.experts.{k}": np.array(v.transpose(axes), "f", order="C")
        for k, v in stacks.items()
    }
    tensors[f"{BLOCK}.gate.weight"] = np.float32(layer.values["ffn_gate_inp.weight"])
    assert matches(edit_tensors(folder, lambda _: tensors), layer)


def test_kimi_k3s_checkpoint_is_the_layer_of_its_gguf_file(tmp_path):
    """The names and keys are paired as in llama.cpp's converter."""
    layer = Layer("kimi-k3", hidden=32, shared=False, selection_bias=True)
    for name, shape in {
        "ffn_gate_inp": (8, 64),
        "ffn_routed_down": (32, 64),
        "ffn_routed_up": (64, 32),
        "ffn_routed_norm": (32,),
    }.items():
        layer.add(f"{name}.weight", shape, "F32", 0.3)
    keys = {
        "{}.expert_weights_norm": True,
        "{}.expert_weights_scale": 1.5,
        "{}.activation.situ_beta": 0.5,
        "{}.activation.situ_linear_beta": 2.0,
        "{}.attention.layer_norm_rms_epsilon": 0.25,
    }
    wanted = run_layer(layer.write(tmp_path, keys), X)

    names = {
        "gate.weight": "ffn_gate_inp.weight",
        "gate.e_score_correction_bias": "exp_probs_b.bias",
        "routed_expert_down_proj.weight": "ffn_routed_down.weight",
        "routed_expert_up_proj.weight": "ffn_routed_up.weight",
        "routed_expert_norm.weight": "ffn_routed_norm.weight",
    }
    tensors = {name: layer.values[source] for name, source in names.items()} | {
        f"experts.{index}.{name}.weight": each
        for name, role in (("w1", "gate"), ("w3", "up"), ("w2", "down"))
        for index, each in enumerate(layer.values[f"ffn_{role}_exps.weight"])
    }
    block = "language_model.model.layers.0.block_sparse_moe"
    save_file(
        {f"{block}.{k}": np.float32(v) for k, v in tensors.items()}, tmp_path / "model.safetensors"
    )
    text = {"model_type": "kimi_linear", "num_experts": 8, "num_experts_per_token": 2}
    text |= {"moe_renormalize": True, "routed_scaling_factor": 1.5, "rms_norm_eps": 0.25}
    text |= {"hidden_act": "situ", "activation_situ_beta": 0.5, "activation_situ_linear_beta": 2}
    (tmp_path / "config.json").write_text(
        json.dumps({"model_type": "kimi_k3", "text_config": text})
    )
    assert np.array_equal(cpumoe.load(tmp_path).layer(0)(X), wanted)


# ---- GGUF ----


def with_a_tensor_for_each_expert(layer):
    for role in "gate", "up", "down":
        packed, kind = layer.tensors.pop(f"blk.0.ffn_{role}_exps.weight")
        for index, each in enumerate(packed):
            layer.tensors[f"blk.0.ffn_{role}.{index}.weight"] = each, kind
    return layer


def test_a_tensor_for_each_expert_gives_the_bytes_of_a_stack(tmp_path):
    layer = Layer("llama", formats=("Q4_0", "Q8_0", "Q5_1"))
    wanted = run_layer(layer.write(tmp_path), X)
    model = with_a_tensor_for_each_expert(layer).write(tmp_path)
    assert np.array_equal(run_layer(model, X), wanted)

    parts = [cpumoe.load(model, held_experts=run).layer(0)(X) for run in (range(3), range(3, 8))]
    assert relative_error(sum(parts), wanted) < 1e-6


@pytest.mark.parametrize(
    ("name", "words"),
    [("ffn_up.5", "ffn_up.5.weight is missing"), ("ffn_down.7", "tensors for 7 experts")],
)
def test_a_missing_expert_is_named(tmp_path, name, words):
    layer = with_a_tensor_for_each_expert(Layer("llama"))
    del layer.tensors[f"blk.0.{name}.weight"]
    assert words in refusal(*run_words(layer.write(tmp_path), X))


def test_experts_with_a_tensor_each_must_be_of_one_type(tmp_path):
    layer = with_a_tensor_for_each_expert(Layer("llama"))
    layer.tensors["blk.0.ffn_up.5.weight"] = np.zeros((32, 64), "e"), "F16"
    assert "must be of one type" in refusal(*run_words(layer.write(tmp_path), X))


@pytest.mark.parametrize(
    ("options", "name", "values", "words"),
    [
        ({}, "ffn_up_exps.bias", np.zeros((8, 32), "i"), "bias must be F32, F16 or BF16"),
        ({}, "ffn_up_exps.scale", np.ones(8, "i"), "scale must be F32, F16 or BF16"),
        ({}, "ffn_up_exps.scale", np.ones(9, "f"), "has 9 values; expected 8"),
        ({"merged": True}, "ffn_up_exps.scale", np.ones(8, "f"), "belongs to no weights"),
    ],
)
def test_a_bias_or_scale_that_doesnt_fit_is_named(tmp_path, options, name, values, words):
    layer = Layer(**options)
    layer.tensors[f"blk.0.{name}"] = values, "I32" if values.dtype == "i" else "F32"
    assert words in refusal(*run_words(layer.write(tmp_path), X))


@pytest.mark.parametrize(
    ("architecture", "has_norm", "words"),
    [
        ("gemma4", False, "the weights of a norm, ffn_gate_inp.scale, are missing"),
        ("gemma4", True, "no key gives its epsilon"),
        ("inkling2", False, "no key gives its beta"),
    ],
)
def test_what_an_architecture_needs_is_never_guessed(tmp_path, architecture, has_norm, words):
    layer = Layer(architecture)
    if has_norm:
        layer.add("ffn_gate_inp.scale", (layer.hidden,), "F32", 1)
    assert words in refusal(*run_words(layer.write(tmp_path), X))


@pytest.mark.parametrize("held", [range(8, 9), range(6, 9)])
def test_held_experts_must_lie_within_the_layer(tmp_path, held):
    with pytest.raises(cpumoe.ArgumentError, match="don't lie within the layer's 8"):
        cpumoe.load(Layer().write(tmp_path), held_experts=held).layer(0)


@pytest.mark.parametrize(
    "keys",
    [
        {
            "prism.hadamard.version": 1,
            "prism.hadamard.weight_names": ["x", "blk.0.ffn_up_exps.weight"],
        },
        {
            "prism.hadamard.version": 1,
            "prism.hadamard.weight_names": ["blk.0.ffn_down_shexp.weight"],
        },
        {"prism.hadamard.version": 1},
        {"fork.hadamard_size": 64},
    ],
)
def test_rotated_weights_are_refused(tmp_path, keys):
    assert "Hadamard" in refusal(*run_words(Layer(shared=True).write(tmp_path, keys), X))


def test_weights_beside_rotated_ones_still_run(tmp_path):
    layer = Layer()
    layer.add("attn_q.weight", (64, 64), "F32", 1)
    keys = {"prism.hadamard.version": 1, "prism.hadamard.weight_names": ["blk.0.attn_q.weight"]}
    model = layer.write(tmp_path, keys)
    assert matches(model, layer)
    with pytest.raises(cpumoe.UnsupportedError, match="Hadamard"):
        cpumoe.load(model).matrix("blk.0.attn_q")


def test_softmax_after_top_k_has_its_selection_bias_on_the_logits(tmp_path):
    layer = Layer("deepseek2", gating=3, renormalize=False, selection_bias=True)
    assert matches(layer.write(tmp_path), layer)


def test_gpt_oss_keeps_its_clamp_whatever_the_keys_say(tmp_path):
    layer = Layer("gpt-oss", gating=3, biases=True, clamp=7.0)
    model = layer.write(tmp_path, {"{}.swiglu_clamp_exp": [0.0]})
    assert relative_error(run_layer(model, 4 * X), layer(4 * X)) < 1e-5


def test_nomic_berts_experts_have_gelu_and_no_gate(tmp_path):
    class Nomic(Layer):
        def expert(self, suffix, index, x):
            up = self.project("ffn_up_exps", index, x)
            gelu = up * (1 + np.tanh((2 / np.pi) ** 0.5 * (up + 0.044715 * up**3))) / 2
            return self.project("ffn_down_exps", index, gelu)

    layer = Nomic("nomic-bert-moe", renormalize=False)
    del layer.tensors["blk.0.ffn_gate_exps.weight"]
    assert matches(layer.write(tmp_path), layer)


# ---- Dense models ----


@pytest.mark.parametrize("name", ["llama", "not-yet-invented"])
def test_a_dense_model_opens_and_is_called_dense(tmp_path, name):
    file = write_gguf(tmp_path / "model.gguf", name, {}, {"blk.0.ffn_up.weight": (X, "F32")})
    (tmp_path / "config.json").write_text(json.dumps({"model_type": name}))
    save_file({f"{BLOCK}.up_proj.weight": X}, tmp_path / "model.safetensors")
    for path, module in (file, "blk.0.ffn_up"), (tmp_path, f"{BLOCK}.up_proj"):
        model = cpumoe.load(path)
        assert model.architecture == name and model.matrix(module).rows == len(X)
        with pytest.raises(cpumoe.NotFoundError, match="this is a dense model"):
            model.layer(0)
