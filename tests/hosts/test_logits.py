"""Whole models give the host's own logits, in each version."""

import re

import pytest
from common import succeed
from generated import FORMS, Model
from hosts import NEWEST, OLDEST, compare_logits, counts_in, each_host

GRAPHS = 9


@each_host
@pytest.mark.parametrize("form", FORMS)
def test_each_graph_form_runs_fused_and_agrees_with_the_host(tmp_path, host, form):
    (error,), log, own_log = compare_logits(host, FORMS[form].write(tmp_path / "model.gguf"))
    moe_layers, _, expert_products, dense_products, _ = counts_in(log).sum(axis=0)
    assert 0 < error < 0.03
    assert (moe_layers, expert_products) == (2 * GRAPHS, 0) and dense_products
    assert log.count("cpumoe: running ") == 1 and "CPU_REPACK model buffer" not in log
    assert log.splitlines()[-1] == own_log.splitlines()[-1], "the host's devices have changed"


@each_host
def test_a_dense_model_is_taken_too(tmp_path, host):
    model = Model("llama", "Q4_K", "Q4_K_M", experts=0, top_k=0).write(tmp_path / "model.gguf")
    (error,), log, _ = compare_logits(host, model)
    assert 0 < error < 0.03
    # Q, K and V are one call, and the output projection another. Then comes the output matrix.
    assert counts_in(log).tolist() == [[0, 2, 0, 9, 5]] * GRAPHS


def test_the_report_has_the_share_taken_and_the_reasons_for_the_rest(tmp_path):
    model = Model(dense_format="Q4_K")
    path = model.write(tmp_path / "model.gguf")
    sizes = {name: packed.nbytes for name, (packed, _) in model.tensors.items() if packed.ndim > 1}
    total, looked_up = sum(sizes.values()), sizes["token_embd.weight"]
    experts = sum(size for name, size in sizes.items() if "_exps" in name)

    for take, taken in ("all", total - looked_up), ("experts", experts):
        (error,), log, _ = compare_logits(NEWEST, path, env={"CPUMOE_TAKE": take})
        assert error < 0.03 and counts_in(log)[:, 3].any() == (take == "all")
        assert re.search(
            rf"running {taken * 100 // total}% of the {total / 1e6:.1f} MB .* on \w+, in ggml 1\.0",
            log,
        )
        assert f"looked up, not multiplied: {looked_up / 1e6:.1f} MB in token_embd (f32)\n" in log
        assert bool(re.search(r"as CPUMOE_TAKE is experts: .*attn_q \(q4_K\)", log)) == (
            take != "all"
        )


@pytest.mark.parametrize("setting", ["CPUMOE_ISA", "CPUMOE_TAKE"])
def test_a_bad_setting_is_one_line_and_the_host_runs_on(tmp_path, setting):
    model = Model().write(tmp_path / "model.gguf")
    (error,), log, _ = compare_logits(OLDEST, model, env={setting: "mmx", "CPUMOE_LOG": ""})
    assert error == 0 and re.findall("^cpumoe: .{10}([A-Z_]*)", log, re.M) == [setting]


def test_a_split_model_is_taken(tmp_path):
    Model().write(tmp_path / "model.gguf", split_max_tensors=10)
    (error,), log, _ = compare_logits(NEWEST, min(tmp_path.glob("*.gguf")))
    assert error < 0.03 and counts_in(log)[:, 0].sum() == 2 * GRAPHS


def test_every_architecture_of_the_newest_host_agrees_and_is_fused(tmp_path):
    """The host's own test writes the models. Their weights are floats, so the bound is tight."""
    succeed(NEWEST / "bin/test-llama-archs", "--seed", 1, "--out", tmp_path)
    models = sorted(tmp_path.glob("*.gguf"))
    try:
        errors, log, _ = compare_logits(NEWEST, *models)
    finally:
        for model in models:
            model.unlink()
    logs = re.split("^== .*", log, flags=re.M)[1:-1]
    found = {
        model.stem: (error, counts_in(part).sum(axis=0))
        for model, error, part in zip(models, errors, logs, strict=True)
    }
    assert len(found) > 100
    assert {name: error for name, (error, _) in found.items() if not error < 2e-3} == {}
    assert all(counts[3] for _, counts in found.values())
    # The first has single products with experts in its attention. The second weights its inputs,
    # which is fused for one slot as in the real model, but here it has two.
    unfused = [name for name, (_, counts) in found.items() if counts[2]]
    assert unfused == ["k2-horizon-moe", "llama4-moe"]
    for name in "mistral4", "kimi-k3", "muse-spark":
        assert found[f"{name}-moe"][1][0], name
