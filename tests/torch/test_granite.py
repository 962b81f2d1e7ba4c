"""Layers of a trained model on real text, against transformers in float32."""

import numpy as np
import pytest
import torch
from common import float_tolerance, relative_error, run_layer
from gguf_files import pack, write_gguf
from transformers import AutoModelForCausalLM, AutoTokenizer

import cpumoe

MODEL = "ibm-granite/granite-3.1-1b-a400m-instruct"
LAYERS = [2, 12, 21]

# Lincoln's Gettysburg Address.
TEXT = """Four score and seven years ago our fathers brought forth on this continent, a new nation,
conceived in Liberty, and dedicated to the proposition that all men are created equal. Now we are
engaged in a great civil war, testing whether that nation, or any nation so conceived and so
dedicated, can long endure. We are met on a great battle-field of that war. We have come to dedicate
a portion of that field, as a final resting place for those who here gave their lives that that
nation might live. It is altogether fitting and proper that we should do this."""


@pytest.fixture(scope="module")
def traced():
    """For each layer: its module, its input, the experts chosen and its output."""
    model = AutoModelForCausalLM.from_pretrained(
        MODEL, dtype=torch.float32, experts_implementation="eager"
    )
    seen = {}
    for index in LAYERS:
        block = model.model.layers[index].block_sparse_moe
        block.experts.register_forward_hook(
            lambda _, given, output, index=index, block=block: seen.update(
                {index: (block, given[0].numpy(), given[1].numpy(), output.numpy())}
            )
        )
    with torch.no_grad():
        model(**AutoTokenizer.from_pretrained(MODEL)(TEXT, return_tensors="pt"))
    return seen


@pytest.mark.parametrize("index", LAYERS)
@pytest.mark.parametrize(
    ("name", "bound"), [("BF16", float_tolerance("BF16")), ("Q8_0", 0.025), ("Q4_0", 0.17)]
)
def test_the_layer_chooses_the_same_experts_and_matches(tmp_path, traced, index, name, bound):
    block, x, wanted_ids, wanted = traced[index]
    gate, up = np.split(block.experts.gate_up_proj.detach().numpy(), 2, axis=1)
    matrices = {"gate": gate, "up": up, "down": block.experts.down_proj.detach().numpy()}
    tensors = {
        f"blk.{index}.ffn_{role}_exps.weight": (pack(None, values, name), name)
        for role, values in matrices.items()
    }
    tensors[f"blk.{index}.ffn_gate_inp.weight"] = block.router.weight.detach().numpy(), "F32"
    top_k = wanted_ids.shape[1]
    model = write_gguf(
        tmp_path / "layer.gguf", "granitemoe", {"{}.expert_used_count": top_k}, tensors
    )

    ids, _ = cpumoe.load(model).layer(index).route(x)
    errors = [
        relative_error(*pair) for pair in zip(run_layer(model, x, layer=index), wanted, strict=True)
    ]
    model.unlink()
    print(f"\nlayer {index} {name}: mean error {np.mean(errors):.2e}, worst {max(errors):.2e}")
    assert np.array_equal(np.sort(ids), np.sort(wanted_ids))
    assert np.mean(errors) < bound
