"""info, check and bench; options and environment variables."""

import os
import pty
import re
import subprocess

import pytest
from common import BUILD, refusal, run_words, tool, tool_json
from numpy_model import Layer

SMALL = ["bench", "--preset", "Granite-3.1-1B-a400m", "--reps", 1]


@pytest.mark.parametrize("command", ["advise", "compare", "run", "bench", "info", "check"])
def test_help_has_an_example(command):
    assert f"Example:\n  cpumoe {command} " in tool(command, "--help").stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "expected a command"),
        (["walk"], '"walk"'),
        (["run"], "MODEL"),
        (["run", "m", "--layer"], "--layer needs a value"),
        (["info", "--jsn"], "--jsn"),
        (["info", "a", "b\n"], '"b?"'),
        (["check", "--isa", "mmx"], '"mmx"'),
        (["bench", "--dtype", "q9"], '"q9"'),
        (["bench", "--preset", "gpt5"], '"gpt5"'),
        (["bench", "--batch", "1,,2"], "--batch"),
        (["bench", "--batch", "0"], "--batch"),
        (["bench", "--threads", "-1"], "--threads"),
        (["bench", "--pcie-gbs", "nan"], "--pcie-gbs"),
        (["bench", "m.gguf", "--dtype", "q4_k"], "its own shape"),
    ],
)
def test_bad_words_get_one_line(words, cause):
    assert cause in refusal(*words)


@pytest.mark.parametrize("name", ["CPUMOE_ISA", "CPUMOE_THREADS", "CPUMOE_LOG", "CPUMOE_AMX"])
def test_a_bad_variable_is_named(name):
    assert f'{name} is "2x"' in refusal("info", env={name: "2x"})


def test_variables_choose_the_rung_and_threads_and_options_win():
    env = {"CPUMOE_ISA": "Scalar", "CPUMOE_THREADS": "5"}
    info = tool_json("info", env=env)
    assert (info["isa"]["chosen"], info["threads"]["chosen"]) == ("scalar", 5)
    assert "CPUMOE_ISA" in info["isa"]["reason"]
    other = info["isa"]["available"][1]
    assert tool_json("info", "--isa", other, env=env)["isa"]["chosen"] == other


def test_the_default_is_the_highest_rung_below_amx_and_others_are_errors():
    isa = tool_json("info")["isa"]
    assert isa["chosen"] == [name for name in isa["available"] if name != "amx"][-1]
    for name in set(isa["compiled"]) - set(isa["available"]) - {"amx"}:
        assert f"{name} needs" in refusal("check", "--isa", name)


def test_the_default_thread_count_obeys_the_affinity_mask():
    one = {min(os.sched_getaffinity(0))}
    assert (
        tool_json("info", preexec_fn=lambda: os.sched_setaffinity(0, one))["threads"]["chosen"] == 1
    )


def test_the_debug_log_names_the_kernels(tmp_path):
    layer = Layer(formats=("Q4_0", "Q4_0", "F16"))
    words = run_words(layer.write(tmp_path), layer.tokens(3))
    assert tool(*words).stderr == ""
    log = tool(*words, "--isa", "scalar", env={"CPUMOE_LOG": "debug"}).stderr
    assert "Q4_0 kernel scalar" in log and "F16 kernel scalar" in log and "asked for" in log


def test_info_describes_each_layer_and_a_path_stays_text(tmp_path):
    layer = Layer(
        "deepseek2", ("Q8_0", "Q4_0", "BF16"), index=1, gating=2, groups=(4, 2), shared=True
    )
    model = layer.write(tmp_path).rename(tmp_path / 'a "b"\\\n\x1bé.gguf')
    found = tool_json("info", model)["model"]
    assert found["path"] == str(model)
    (described,) = found["layers"]
    assert [described[key] for key in ("index", "hidden", "width", "experts")] == [1, 64, 32, 8]
    assert described["formats"] == {"gate": "Q8_0", "up": "Q4_0", "down": "BF16"}
    assert (described["router"]["scoring"], described["router"]["groups"]) == ("sigmoid", 4)
    assert "2 of 4 groups" in tool("info", model).stdout


def test_info_folds_identical_layers(tmp_path):
    model = Layer(formats=("Q8_0",) * 3, index=1)
    for index in range(2, 8):
        model.tensors |= Layer(formats=("Q4_0" if index == 4 else "Q8_0",) * 3, index=index).tensors
    lines = re.findall(
        r"(layers? .*?): .*?(dense|down \w+)", tool("info", model.write(tmp_path)).stdout
    )
    assert lines == [
        ("layer 0", "dense"),
        ("layers 1-3, 5-7", "down Q8_0"),
        ("layer 4", "down Q4_0"),
    ]


def test_check_replays_from_its_seed_and_reports_what_it_skipped():
    first = tool("check", "--quick").stdout
    assert tool("check", "--quick", "--seed", first.split()[1]).stdout == first
    isa = tool_json("info")["isa"]
    for name in set(isa["compiled"]) - {"amx"}:
        assert f"\n{name}: {'ok' if name in isa['available'] else 'skipped'}" in first
    assert len(set(re.findall("hash (.*)", first))) == 1


def test_bench_has_a_consistent_row_for_each_case():
    report = tool_json(*SMALL, "--dtype", "q4_k,BF16", "--batch", "1,16", "--threads", "1,2")
    rows = report["results"]
    assert [(row["dtype"], row["batch"], row["threads"]) for row in rows] == [
        (dtype, batch, threads)
        for dtype in ("Q4_K", "BF16")
        for batch in (1, 16)
        for threads in (1, 2)
    ]
    for row in rows:
        expert_bytes = 3 * 1024 * 512 * {"Q4_K": 144 / 256, "BF16": 2}[row["dtype"]]
        assert row["gbs"] * row["ms"] * 1e6 == pytest.approx(
            row["distinct_experts"] * expert_bytes, 1e-3
        )
        assert row["gops"] * row["ms"] * 1e6 == pytest.approx(
            row["batch"] * 8 * 6 * 1024 * 512, 1e-3
        )
        assert row["share_of_read_limit"] == pytest.approx(row["gbs"] / row["read_limit_gbs"], 1e-3)
        assert row["distinct_experts"] <= min(8 * row["batch"], 32) and row["router_ms"] > 0
    assert report["fixed_cost_us"] > 0
    assert not any("cache" in warning for warning in report["warnings"])


def test_bench_takes_a_mix_and_llama_cpps_words():
    report = tool_json(*SMALL, "--dtype", "q4_k_m", "--batch", 1, "-t", 1)
    (row,) = report["results"]
    assert (row["dtype"], row["threads"], report["sharing_cost_us"]) == ("Q4_K_M", 1, 0)
    bits = row["gbs"] * row["ms"] * 1e6 / 1024 / 512 / 3
    assert 4.499 < bits < (2 * 4.5 + 6.5625) / 3 + 0.001


def test_a_preset_defaults_to_the_format_that_its_model_ships_in():
    words = "bench", "--preset", "gpt-oss-20b", "--experts", 4, "--batch", 1, "--reps", 1
    assert tool_json(*words)["results"][0]["dtype"] == "MXFP4"


def test_a_sweep_has_a_table_for_each_case_and_names_the_best_count():
    words = *SMALL, "--threads", "sweep", "--batch", "1,8"
    report = tool_json(*words, "--scalar-quantizers")
    cases = [(table["batch"], table["scalar_quantizers"]) for table in report["scaling"]]
    assert cases == [(1, False), (1, True), (8, False), (8, True)]
    for table in report["scaling"]:
        times = {row["threads"]: row["ms"] for row in table["counts"]}
        assert list(times) == sorted({row["threads"] for row in report["results"]})
        assert {1, tool_json("info")["threads"]["chosen"]} <= set(times)
        assert table["best_threads"] == min(times, key=times.get)
        for row in table["counts"]:
            assert row["speedup"] == pytest.approx(times[1] / row["ms"], 1e-4)
            assert row["efficiency"] == pytest.approx(row["speedup"] / row["threads"], 1e-4)
    assert re.search(r"Q4_K on \w+, batch 8: best with \d+ thread", tool(*words).stdout)


def test_bench_sweeps_rungs_and_quantizers():
    rows = tool_json(*SMALL, "--batch", 1, "--isa", "all", "--scalar-quantizers")["results"]
    rungs = [name for name in tool_json("info")["isa"]["available"] if name != "amx"]
    cases = [(row["isa"], row["scalar_quantizers"]) for row in rows]
    assert cases[: 2 * len(rungs)] == [(name, scalar) for name in rungs for scalar in (False, True)]


def test_bench_takes_a_models_own_formats_and_warns_of_the_cache(tmp_path):
    model = Layer(formats=("Q8_0", "Q8_0", "F16")).write(tmp_path)
    for placement in [], ["--huge-pages", "--numa"]:
        report = tool_json("bench", model, "--batch", 2, "--reps", 1, *placement)
        assert report["results"][0]["dtype"] == "Q8_0+F16"
        assert report["bytes_per_token"] == 2 * (2 * 64 * 34 + 64 * 32 * 2) + 8 * 64 * 4
        bound = report["read_limit_gbs"] * 1e9 / report["bytes_per_token"]
        assert report["tokens_per_second_bound"] == pytest.approx(bound, 1e-3)
        assert "cache" in report["warnings"][0]


def test_bench_advises_on_a_given_pcie_speed():
    for gbs, wins_from in (0.001, None), (99999, 1):
        report = tool_json(*SMALL, "--batch", "1,8", "--pcie-gbs", gbs)
        assert report["pcie"]["source"] == "given"
        for row in report["results"]:
            assert row["pcie"]["share_to_copy"] == pytest.approx(gbs / (gbs + row["gbs"]), 1e-3)
            assert row["pcie"]["copying_wins_from_batch"] == wins_from


def test_bench_measures_copies_through_a_driver():
    report = tool_json(*SMALL, "--batch", 1, env={"LD_LIBRARY_PATH": str(BUILD / "tests/cuda")})
    assert (report["pcie"]["source"], report["pcie"]["device"]) == ("measured", "stand-in 0")
    assert report["pcie"]["gbs"] == pytest.approx(12, 0.01)
    advice = report["results"][0]["pcie"]
    assert advice["copy_gbs"] == pytest.approx(12, 0.01)
    assert advice["share_to_copy_with_fixed_cost"] < advice["share_to_copy"]


def test_bench_tries_its_advice_and_copies_nothing_where_the_fixed_cost_is_too_high():
    def result(**variables):
        env = {"LD_LIBRARY_PATH": str(BUILD / "tests/cuda"), **variables}
        return tool_json(*SMALL, "--batch", 64, env=env)["results"][0]

    # Only the trial copies single experts. Those stall, so it must find the advice far slower.
    row = result(COPY_SECONDS="0", STALL_BYTES=str(3 * 1024 * 512 * 144 // 256))
    advised = row["pcie"]["share_to_copy_with_fixed_cost"] * row["distinct_experts"]
    assert 1 <= row["pcie"]["tried_experts"] == pytest.approx(advised - 0.5, abs=0.501)
    assert row["pcie"]["tried_gain"] < 0.5

    dear = result(COPY_SECONDS="0.2")["pcie"]
    assert dear["tried_experts"] == dear["share_to_copy_with_fixed_cost"] == 0
    assert dear["share_to_copy"] > 0


def test_bench_shows_progress_on_a_terminal_alone():
    words = [*map(str, SMALL), "--batch", "1"]
    assert "\r" not in tool(*words).stderr
    reader, terminal = pty.openpty()
    subprocess.run(
        [BUILD / "cpumoe", *words], stdout=subprocess.DEVNULL, stderr=terminal, check=True
    )
    assert b"[1/1] Q4_K, batch 1" in os.read(reader, 4096)
