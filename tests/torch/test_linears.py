"""Tensors in the package, and the dispatch of small linear layers."""

import copy
import logging

import pytest
import torch
from tiny_models import TOKENS, error, make
from torch import nn
from transformers import AutoConfig, AutoModelForCausalLM

import cpumoe
from cpumoe import _operators
from cpumoe.torch import PackedLinear, dispatch_linears

DTYPES = [torch.float32, torch.bfloat16, torch.float16]


@pytest.fixture
def shapes(monkeypatch):
    """A list that gets the shape of the weights in each call that reaches cpumoe."""
    seen, run = [], _operators.linear
    monkeypatch.setattr(
        _operators, "linear", lambda *given: seen.append(tuple(given[1].shape)) or run(*given)
    )
    return seen


@pytest.mark.parametrize("dtype", DTYPES)
def test_tensors_pass_without_a_copy(dtype):
    weight, x = torch.zeros(20, 48, dtype=dtype), torch.randn(3, 100, dtype=dtype)[:, :48]
    matrix, y = cpumoe.Matrix(weight), torch.empty(3, 20)
    weight.normal_()
    with torch.profiler.profile() as profile:
        matrix(x, out=y)
    assert error(y, x.float() @ weight.float().T) < 1e-5 and matrix(x).dtype == dtype
    assert not {event.name for event in profile.events()} & {"aten::copy_", "aten::empty"}


def test_what_cpumoe_cant_do_is_refused():
    matrix = cpumoe.Matrix(torch.ones(4, 4))
    with pytest.raises(cpumoe.ArgumentError, match="x is on meta"):
        matrix(torch.ones(4, device="meta"))
    with torch.enable_grad(), pytest.raises(cpumoe.UnsupportedError, match="no gradients"):
        PackedLinear(matrix)(torch.ones(4, requires_grad=True))


REAL_SHAPES = {
    "qwen2": (
        {
            "hidden_size": 896,
            "intermediate_size": 4864,
            "num_attention_heads": 14,
            "num_key_value_heads": 2,
        },
        {"self_attn.k_proj": (128, 896), "self_attn.v_proj": (128, 896)},
    ),
    "granitemoehybrid": (
        {
            "hidden_size": 1536,
            "intermediate_size": 32,
            "shared_intermediate_size": 1024,
            "num_local_experts": 64,
            "num_attention_heads": 12,
            "num_key_value_heads": 4,
            "layer_types": ["attention"],
        },
        {"block_sparse_moe.router": (64, 1536)},
    ),
    "gpt_oss": ({"intermediate_size": 32, "num_local_experts": 32}, {"mlp.router": (32, 2880)}),
}


@pytest.mark.parametrize("family", REAL_SHAPES)
def test_only_routers_and_small_projections_move(shapes, caplog, family):
    """The shapes are those of Qwen2.5-0.5B, granite-4.0-h-tiny and gpt-oss-20b, cut down to one
    layer and narrow experts."""
    sizes, wanted = REAL_SHAPES[family]
    config = AutoConfig.for_model(
        family, num_hidden_layers=1, vocab_size=1024, pad_token_id=0, **sizes
    )
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    before = model(TOKENS[:1, :2]).logits
    with caplog.at_level(logging.DEBUG, "cpumoe"):
        assert dispatch_linears(model) == [f"model.layers.0.{name}" for name in wanted]
    assert error(model(TOKENS[:1, :2]).logits, before) < 0.02 and shapes == list(wanted.values())
    assert all(f"{name}: cpumoe, as the weights are within" in caplog.text for name in wanted)
    assert "q_proj: PyTorch, as the weights are over" in caplog.text


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_moved_layer_takes_what_it_took_before(shapes, dtype):
    plain = nn.Linear(40, 7).to(dtype)
    moved = copy.deepcopy(plain)
    dispatch_linears(moved)
    for x in torch.randn(40), torch.randn(2, 3, 40), torch.randn(40, 5).T, torch.randn(0, 40):
        torch.testing.assert_close(moved(x.to(dtype)), plain(x.to(dtype)), atol=0.01, rtol=0.01)
    assert len(shapes) == 4
    with pytest.raises(cpumoe.ArgumentError, match="rows of 40"):
        moved(torch.ones(39, dtype=dtype))
    assert moved.double()(torch.ones(40).double()).dtype == torch.float64


def test_a_dispatched_model_still_saves_copies_and_moves_back(tmp_path, shapes):
    model = make("mixtral")
    wanted = model(TOKENS).logits
    assert dispatch_linears(model)
    model.save_pretrained(tmp_path)
    assert torch.equal(
        AutoModelForCausalLM.from_pretrained(tmp_path, experts_implementation="eager")(
            TOKENS
        ).logits,
        wanted,
    )
    assert error(copy.deepcopy(model)(TOKENS).logits, wanted) < 1e-5 and shapes
    shapes.clear()
    assert (
        dispatch_linears(model, limit=0) == []
        and torch.equal(model(TOKENS).logits, wanted)
        and not shapes
    )


def test_the_operators_pass_torchs_own_checks():
    x, up = torch.randn(3, 32), torch.randn(4, 32, 32)
    torch.library.opcheck(torch.ops.cpumoe.linear, (x, up[0], up[1, 0]))
    routes = torch.tensor([[0], [3], [1]]), torch.ones(3, 1)
    torch.library.opcheck(
        torch.ops.cpumoe.experts, (x, *routes, up, up, None, None, "none", "relu", 0.0)
    )
