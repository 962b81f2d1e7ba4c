"""cpumoe as transformers' experts, with float and with packed weights."""

import os
import sys

import pytest
import torch
from common import ROOT, succeed
from tiny_models import FAMILIES, TOKENS, error, make, save_quantized, token_error
from transformers import AutoModelForCausalLM, AutoTokenizer

import cpumoe
import cpumoe.transformers
from cpumoe import _operators
from cpumoe.torch import PackedLayer, PackedLinear, dispatch_linears

GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"


@pytest.fixture
def calls(monkeypatch):
    """A list that gets the result of each call of cpumoe's experts."""
    seen, run = [], _operators.experts
    monkeypatch.setattr(
        _operators, "experts", lambda *a, **k: seen.append(run(*a, **k)) or seen[-1]
    )
    cpumoe._experts_hook._reported.clear()
    return seen


def switched(model):
    model.set_experts_implementation("cpumoe")
    return model


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("family", [*list(FAMILIES)[:7], "nemotron_h"])
def test_each_family_matches_its_eager_code(tmp_path, calls, family, dtype):
    make(family).save_pretrained(tmp_path)
    eager, ours = (
        AutoModelForCausalLM.from_pretrained(tmp_path, dtype=dtype, experts_implementation=name)
        for name in ("eager", "cpumoe")
    )
    assert token_error(ours(TOKENS).logits, eager(TOKENS).logits) < (
        1e-5 if dtype == torch.float32 else 0.03
    )
    assert calls and calls[0].dtype == dtype


def test_weights_are_read_in_place_and_not_kept(calls):
    model = switched(make("gpt_oss"))
    experts = model.model.layers[1].mlp.experts
    model(TOKENS)
    experts.down_proj.zero_()
    experts.down_proj_bias.zero_()
    model(TOKENS)
    assert calls[1].any() and not calls[3].any()

    storage = torch.multiprocessing.reductions.StorageWeakRef(
        experts.gate_up_proj.untyped_storage()
    )
    experts.to(torch.bfloat16)
    assert storage.expired()


def test_a_route_to_another_rank_is_skipped(calls):
    model = make("mixtral")
    experts, given = (
        model.model.layers[0].mlp.experts,
        (torch.randn(2, 128), torch.tensor([[8, 1], [8, 8]]), torch.rand(2, 2)),
    )
    wanted = experts(*given)
    switched(model)
    assert error(experts(*given), wanted) < 1e-5 and not calls[0][1].any()


def test_an_unknown_activation_falls_back_and_says_so_once(calls, caplog):
    model = make("mixtral", hidden_act="tanh")
    assert torch.equal(model(TOKENS).logits, switched(model)(TOKENS).logits)
    assert not calls and caplog.text.count("doesn't know its activation") == 1


def test_gradients_fall_back_and_say_so(calls, caplog):
    model = switched(make("mixtral"))
    dispatch_linears(model)
    with torch.enable_grad():
        model(TOKENS).logits.sum().backward()
    block = model.model.layers[0].mlp
    assert block.experts.down_proj.grad.any() and block.gate.weight.grad.any()
    assert not calls and "gradients are needed" in caplog.text


def test_it_runs_on_torchs_threads_and_follows_their_count(caplog):
    model, tokens = make("mixtral"), TOKENS.repeat(8, 1)
    wanted, threads = model(tokens).logits, len(os.listdir("/proc/self/task"))
    assert token_error(switched(model)(tokens).logits, wanted) < 1e-5
    assert len(os.listdir("/proc/self/task")) <= threads

    script = (
        "import torch, cpumoe; torch.set_num_threads(3);"
        "cpumoe.Matrix(torch.ones(999, 999))(torch.ones(999))"
    )
    log = succeed(
        sys.executable,
        "-c",
        script,
        env={"PYTHONPATH": str(ROOT / "build/python"), "CPUMOE_LOG": "debug"},
    ).stderr
    assert "3 workers" in log


def test_a_trained_model_writes_what_its_eager_code_does():
    tokenizer = AutoTokenizer.from_pretrained(GRANITE)
    question = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "What is the capital of France?"},
    ]
    prompt = tokenizer.apply_chat_template(
        question, add_generation_prompt=True, return_tensors="pt"
    )
    answers = []
    for model in (
        AutoModelForCausalLM.from_pretrained(GRANITE, experts_implementation="eager"),
        AutoModelForCausalLM.from_pretrained(GRANITE, experts_implementation="cpumoe"),
        cpumoe.transformers.from_pretrained(GRANITE),
    ):
        tokens = model.generate(**prompt, max_new_tokens=8, do_sample=False)
        answers.append(tokenizer.decode(tokens[0, prompt["input_ids"].shape[1] :]))
    assert "Paris" in answers[0] and answers == answers[:1] * 3


EVERY_LINEAR = r"_proj(_with_mqa)?(\.weight)?$|\.w\d\.weight$"


@pytest.mark.parametrize(
    ("family", "scheme", "options"),
    [
        ("gpt_oss", "mxfp4", {}),
        ("qwen3_moe", "gptq", {"pattern": EVERY_LINEAR}),
        ("qwen2_moe", "gptq-desc-act", {"pattern": EVERY_LINEAR}),
        ("mixtral", "int4", {"pattern": EVERY_LINEAR}),
        ("deepseek_v3", "fp8", {"pattern": EVERY_LINEAR}),
        ("olmoe", "nvfp4-modelopt", {}),
    ],
)
def test_a_quantized_checkpoint_stays_packed_and_matches_its_expansion(
    tmp_path, family, scheme, options
):
    packed, expanded = save_quantized(make(family), tmp_path, scheme, **options)
    model = cpumoe.transformers.from_pretrained(packed, dtype=torch.float32)
    wanted = AutoModelForCausalLM.from_pretrained(expanded, experts_implementation="eager")(
        TOKENS
    ).logits

    assert token_error(model(TOKENS).logits, wanted) < (0.06 if options else 0.03)
    assert isinstance(model.model.layers[1].mlp.experts, PackedLayer)
    assert isinstance(model.model.layers[1].self_attn.o_proj, PackedLinear) == bool(options)
    assert model.generate(TOKENS[:1], min_new_tokens=3, max_new_tokens=3).shape == (1, 23)


@pytest.mark.parametrize("scheme", ["fp8", "gptq"])
def test_a_quantized_module_that_is_no_linear_is_refused(tmp_path, scheme):
    packed, _ = save_quantized(make("qwen3_moe"), tmp_path, scheme, pattern="experts|embed_tokens")
    with pytest.raises(cpumoe.UnsupportedError, match="embed_tokens"):
        cpumoe.transformers.from_pretrained(packed)


MEASURE_LOADING = """
import re, sys, cpumoe.transformers
from pathlib import Path
def status(key):
    return 1024 * int(re.search(key + r":\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
cpumoe.transformers.from_pretrained(sys.argv[1])
Path("/proc/self/clear_refs").write_text("5")
before = status("VmRSS")
model = cpumoe.transformers.from_pretrained(sys.argv[2])
print(status("VmHWM") - before)
"""


@pytest.mark.parametrize(("family", "scheme"), [("gpt_oss", "mxfp4"), ("mixtral", "gptq")])
def test_packed_experts_are_never_expanded_even_while_loading(tmp_path, family, scheme):
    small, _ = save_quantized(make(family), tmp_path / "small", scheme)
    large, _ = save_quantized(make(family, intermediate_size=8192), tmp_path / "large", scheme)
    one_matrix_in_bf16 = 8 * 2 * 8192 * 128 * 2
    env = {"PYTHONPATH": str(ROOT / "build/python")}
    assert (
        int(succeed(sys.executable, "-c", MEASURE_LOADING, small, large, env=env).stdout)
        < one_matrix_in_bf16 / 2
    )


def compiled_with_ops(model):
    """Compiles the model as one graph. Returns its result, and cpumoe's operators in that graph."""
    found = set()

    def backend(graph, inputs):
        found.update(str(node.target) for node in graph.graph.nodes if "cpumoe" in str(node.target))
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    torch._dynamo.reset()
    return torch.compile(model, backend=backend, fullgraph=True)(
        TOKENS, use_cache=False
    ).logits, found


@pytest.mark.parametrize("family", ["qwen3_moe", "gpt_oss"])
def test_a_model_compiles_to_one_graph(family):
    model = switched(make(family))
    dispatch_linears(model)
    logits, found = compiled_with_ops(model)
    assert (
        found == {"cpumoe.experts", "cpumoe.linear"} and error(logits, model(TOKENS).logits) < 1e-5
    )


def test_a_packed_model_compiles_to_one_graph(tmp_path):
    model = cpumoe.transformers.from_pretrained(
        save_quantized(make("qwen3_moe"), tmp_path, "gptq", pattern=EVERY_LINEAR)[0]
    )
    logits, found = compiled_with_ops(model)
    assert found == {"cpumoe._packed_layer", "cpumoe._packed_linear"}
    assert token_error(logits, model(TOKENS).logits) < 1e-5


def test_the_default_compiler_runs_a_block():
    model = switched(make("qwen3_moe"))
    dispatch_linears(model)
    block, x = model.model.layers[0].mlp, torch.randn(1, 5, 128)
    torch._dynamo.reset()
    assert error(torch.compile(block, fullgraph=True)(x), block(x)) < 1e-5
