"""from_pretrained on quantized checkpoints as they are published."""

import json

import pytest
import torch
from checkpoints import quantize, write_folder
from safetensors.numpy import load_file, save_file
from tiny_models import TOKENS, make, token_error
from transformers import AutoModelForCausalLM

import cpumoe
from cpumoe.torch import PackedLayer, PackedLinear
from cpumoe.transformers import from_pretrained

PROJECTIONS = r"_proj(_with_mqa)?\.weight$"
ROUTERS_TOO = PROJECTIONS + r"|(\.gate|_expert_gate|\.router)\.weight$"
ATTENTION_ONLY = {"layer_types": ["full_attention"] * 2, "head_dim": 32}


def files_of(folder, family, **changes):
    make(family, **changes).save_pretrained(folder / "original")
    config = json.loads((folder / "original/config.json").read_text())
    return config, load_file(folder / "original/model.safetensors")


def load_both(folder, config, tensors, scheme, pattern=PROJECTIONS, **options):
    """Loads a model twice: by cpumoe from quantized files, and by transformers from the floats that
    those stand for."""
    packed, expanded = quantize(tensors, scheme, pattern)
    theirs = write_folder(folder / "expanded", config, expanded)
    return (
        from_pretrained(write_folder(folder / "packed", config, packed, scheme, 2), **options),
        AutoModelForCausalLM.from_pretrained(theirs, **options),
    )


def assert_agree(ours, theirs):
    assert token_error(ours(TOKENS).logits, theirs(TOKENS).logits) < 0.06


def test_tensors_may_have_the_prefix_of_a_multimodal_model(tmp_path):
    config, tensors = files_of(tmp_path, "qwen3_5_moe_text", **ATTENTION_ONLY)
    config = {"model_type": "qwen3_5_moe", "text_config": config}
    tensors = {
        name.replace("model.", "model.language_model.") if "language" not in name else name: each
        for name, each in tensors.items()
    }
    ours, theirs = load_both(tmp_path, config, tensors, "awq")
    assert isinstance(ours.model.layers[0].self_attn.q_proj, PackedLinear)
    assert_agree(ours, theirs)


@pytest.mark.parametrize("scheme", ["uint4", "fp8"])
def test_a_prediction_layer_at_the_end_is_left_alone(tmp_path, scheme):
    config, tensors = files_of(tmp_path, "glm4_moe")
    tensors |= {name.replace("layers.1.", "layers.2."): each for name, each in tensors.items()}
    assert_agree(*load_both(tmp_path, config, tensors, scheme))


@pytest.mark.parametrize("scheme", ["gptq8", "fp8", "w8a8"])
def test_routers_and_gates_of_one_row_may_be_quantized(tmp_path, scheme):
    assert_agree(*load_both(tmp_path, *files_of(tmp_path, "qwen2_moe"), scheme, ROUTERS_TOO))


def test_llama_4_keeps_its_experts_in_the_files(tmp_path):
    ours, theirs = load_both(tmp_path, *files_of(tmp_path, "llama4_text"), "mxfp8", ROUTERS_TOO)
    assert isinstance(ours.model.layers[1].feed_forward.experts, PackedLayer)
    assert_agree(ours, theirs)


def test_keywords_change_the_configuration(tmp_path):
    files = files_of(tmp_path, "qwen3_moe")
    ours, theirs = load_both(tmp_path, *files, "int4", num_experts_per_tok=5, use_cache=False)
    assert (ours.config.num_experts_per_tok, ours.config.use_cache) == (5, False)
    assert_agree(ours, theirs)

    _, report = from_pretrained(tmp_path / "packed", config=ours.config, output_loading_info=True)
    assert not any(report.values())
    with pytest.raises(cpumoe.UnsupportedError, match="hidden_act is 'silu'"):
        from_pretrained(tmp_path / "packed", hidden_act="relu")


def test_model_code_may_read_a_packed_layers_weight(tmp_path):
    ours, theirs = load_both(tmp_path, *files_of(tmp_path, "deepseek_v32"), "w8a16")
    assert_agree(ours, theirs)

    found, wanted = (each.model.layers[0].self_attn.o_proj.weight for each in (ours, theirs))
    assert (found.shape, found.dtype, found._expanded) == (wanted.shape, wanted.dtype, None)
    x = torch.ones(wanted.shape[1])
    for use in (lambda w: w @ x, lambda w: w[3], lambda w: w.T, lambda w: torch.mv(w, x)):
        torch.testing.assert_close(use(found), use(wanted))
    assert ours.bfloat16().model.layers[0].self_attn.o_proj.weight.dtype == torch.bfloat16


def test_the_index_decides_for_transformers_tensors_too(tmp_path):
    config, tensors = files_of(tmp_path, "olmoe")
    folder = write_folder(tmp_path / "model", config, tensors, shards=2)
    newer = {"lm_head.weight": 2 * tensors["lm_head.weight"]}
    save_file(newer, folder / "a.safetensors", {"format": "pt"})
    index = json.loads((folder / "model.safetensors.index.json").read_text())
    index["weight_map"]["lm_head.weight"] = "a.safetensors"
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    assert (from_pretrained(folder).lm_head.weight.numpy() == newer["lm_head.weight"]).all()


def test_a_gguf_file_is_refused_as_one(tmp_path):
    (tmp_path / "model.gguf").write_bytes(b"GGUF\3\0\0\0")
    for path in tmp_path / "model.gguf", tmp_path:
        with pytest.raises(cpumoe.UnsupportedError, match="is a GGUF model"):
            from_pretrained(path)
