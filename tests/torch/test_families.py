"""Every MoE family of transformers: its checkpoints in cpumoe.load, and its experts in our hook."""

import functools
import json

import pytest
import torch
from families import (
    CHANGES,
    HIDDEN,
    SILU_ONLY,
    SIZES,
    find_experts_classes,
    find_families,
    make_layer,
    text_configs,
)
from tiny_models import error
from transformers import AutoConfig

import cpumoe
import cpumoe.transformers
from cpumoe import _operators

X = torch.randn((1, 24, HIDDEN), generator=torch.Generator().manual_seed(1))
REFUSED = ["doge", "nllb-moe", "switch_transformers", "vitpose_backbone"]
FAMILIES = [family for family in find_families() if family not in REFUSED]
WRAPPERS = ["kimi_k25", "nemotron_h_omni"]  # around the text model of another family

each_family = pytest.mark.parametrize("family", FAMILIES + WRAPPERS)
layer_of = functools.cache(make_layer)


def run(folder, layer, **options):
    ours = cpumoe.load(folder, **options).layer(layer.index)
    if layer.model.config.model_type != "zaya":
        return ours(X)
    _, weights, ids, _ = layer.part("mlp").gate(X)  # it needs the previous layer's state
    return ours(X[0], ids, weights)


@pytest.mark.parametrize("changed", [False, True], ids=["defaults", "changed"])
@each_family
def test_a_checkpoint_matches_transformers(tmp_path, family, changed):
    layer = layer_of(family, changed)
    for original_format in True, False:
        assert error(run(layer.save(tmp_path, original_format), layer), layer(X)) < 1e-5


@each_family
def test_absent_keys_have_the_defaults_of_transformers(tmp_path, family):
    layer = layer_of(family, False)
    dropped = {*CHANGES, "norm_topk_prob"} - {*SIZES, "model_type"}
    config = json.loads(
        (layer.save(tmp_path, True) / "config.json").read_text(),
        object_hook=lambda keys: {key: value for key, value in keys.items() if key not in dropped},
    )
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert error(run(tmp_path, layer), layer(X)) < 1e-5


def test_each_key_that_a_layer_reads_is_tested_or_harmless():
    harmless = {
        *("input_jitter_noise", "moe_jitter_eps"),  # only in training
        *("dense_intermediate_size", "mlp_layer_types", "ffn_config"),  # which tensors exist
        *("kv_sharing_modes", "use_double_wide_mlp"),
        "enable_moe_fp32_combine",  # we always add in float32
        "limit_after_act",  # no key, but a constant of the class
        "moe_norm_min",  # any but the default is refused
    }
    read = set().union(*(layer_of(family, True).keys_read() for family in FAMILIES))
    assert read - {*CHANGES, *SIZES, "norm_topk_prob"} == harmless


@pytest.mark.parametrize("family", sorted(SILU_ONLY))
def test_an_activation_that_only_some_experts_would_take_is_refused(tmp_path, family):
    layer = make_layer(family)
    text_configs(layer.model.config)[0].hidden_act = "gelu"
    with pytest.raises(cpumoe.UnsupportedError, match="hidden_act must be silu"):
        cpumoe.load(layer.save(tmp_path, True))


@pytest.mark.parametrize("family", REFUSED)
def test_the_others_are_refused_by_name(tmp_path, family):
    layer_of("mixtral", False).save(tmp_path, True)
    AutoConfig.for_model(family).to_json_file(tmp_path / "config.json")
    with pytest.raises(cpumoe.UnsupportedError, match=f'"{family}" is not supported: '):
        cpumoe.load(tmp_path)


@pytest.mark.parametrize("family", ["dbrx", "ergo", "jetmoe", "longcat_flash", "muse_spark"])
def test_runs_of_experts_add_up_to_the_layer(tmp_path, family):
    layer = layer_of(family, True)
    folder = layer.save(tmp_path, True)
    experts = cpumoe.load(folder).layer(layer.index).experts
    first, second = (
        cpumoe.load(folder, held_experts=run).layer(layer.index)
        for run in (range(5), range(5, experts))
    )
    assert error(first(X) + second._without_shared_expert()(X), layer(X)) < 1e-5


# ---- The hook ----


def experts_in(layer):
    return [module for module in layer.modules() if hasattr(module, "has_gate")]


def test_the_families_have_every_class_of_experts():
    found = {
        type(each).__name__ for family in FAMILIES for each in experts_in(layer_of(family, False))
    }
    # This one is a copy of the thinker's class, in a part that isn't built here.
    assert find_experts_classes() - found == {"Qwen3OmniMoeTalkerTextExperts"}


@pytest.mark.parametrize("changed", [False, True], ids=["defaults", "changed"])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_hook_matches_the_eager_code(monkeypatch, family, changed):
    calls, run = [], _operators.experts
    monkeypatch.setattr(_operators, "experts", lambda *a, **k: calls.append(1) or run(*a, **k))
    for count, experts in enumerate(experts_in(layer_of(family, changed)), 1):
        width = experts.down_proj.shape[2 if experts.is_transposed else 1]
        given = 3 * torch.randn(9, width), torch.rand(9, 16).topk(3).indices, torch.rand(9, 3)
        wanted = type(experts).forward.__wrapped__(experts, *given)
        monkeypatch.setattr(experts.config, "_experts_implementation", "cpumoe")
        assert error(experts(*given), wanted) < 1e-5 and len(calls) == count


@pytest.mark.parametrize("family", ["inkling2", "muse_spark", "step3p7"])
def test_the_hook_compiles_to_one_graph(monkeypatch, family):
    (experts,) = experts_in(layer_of(family, True))
    given = torch.randn(9, experts.down_proj.shape[1]), torch.randint(16, (9, 1)), torch.rand(9, 1)
    wanted = type(experts).forward.__wrapped__(experts, *given)
    monkeypatch.setattr(experts.config, "_experts_implementation", "cpumoe")
    torch._dynamo.reset()
    assert error(torch.compile(experts, backend="aot_eager", fullgraph=True)(*given), wanted) < 1e-5


def test_an_override_of_ones_own_falls_back(monkeypatch, caplog):
    (experts,) = experts_in(make_layer("deepseek_v4"))

    class DeepseekV4Experts(type(experts)):
        def _apply_gate(self, gate_up):
            return gate_up.chunk(2, dim=-1)[1]

    DeepseekV4Experts._apply_gate.__qualname__ = "DeepseekV4Experts._apply_gate"
    experts.__class__ = DeepseekV4Experts
    given = X[0], torch.zeros(24, 1).long(), torch.ones(24, 1)
    wanted = type(experts).forward.__wrapped__(experts, *given)
    monkeypatch.setattr(experts.config, "_experts_implementation", "cpumoe")
    assert torch.equal(experts(*given), wanted) and "doesn't know its activation" in caplog.text
