"""Every rung, on an emulated CPU that has it and nothing above it."""

import json

import pytest
from common import BUILD, execute, succeed
from emulators import ARM, EMULATORS, X86, bochs, each_compiler, each_rung

# The hash of every quantized product, quantized layer and router in `check --quick --seed 1`, whose
# shapes and token counts reach each path of each kernel. It changes only if the numerical
# definition does, or those cases.
LAYER_HASH = "f415d9ac3f4bebcc"


def check(emulator, folder, isa="chosen"):
    """Runs the quick check, compares its hash, and returns the line of the one rung that ran."""
    words = ["check", "--quick", "--seed", 1, "--isa", isa]
    lines = succeed(*emulator, folder / "cpumoe-static", *words).stdout.splitlines()
    assert lines[-2].endswith(f"layer hash {LAYER_HASH}")
    return lines[-2]


def info(emulator, *words, folder=BUILD):
    result = succeed(*emulator, folder / "cpumoe-static", "info", "--json", *words)
    return json.loads(result.stdout)["isa"], result.stderr


@each_compiler
@each_rung
def test_the_rung_is_chosen_and_has_the_references_bytes(rung, builds, emulator, compiler):
    assert check(emulator, builds[compiler]).startswith(f"{rung}: ok")


@pytest.mark.parametrize("model", ["skylake-x", "cascadelake", "zen4", "sapphirerapids"])
def test_the_walk_over_adjacent_rows_has_the_same_bytes(model):
    assert ": ok" in check(bochs(model, "-e", "CPUMOE_WALK=adjacent", "-e", "CPUMOE_AMX=1"), BUILD)


def test_every_compiled_rung_is_in_that_list():
    compiled = info([])[0]["compiled"] + info(EMULATORS["neon"], folder=ARM["gcc"])[0]["compiled"]
    assert set(compiled) == set(EMULATORS) | {"amx"}


def test_i8mm_has_kernels_of_its_own_and_leaves_few_tokens_to_dotprod():
    words = [ARM["gcc"] / "cpumoe-static", "check", "--quick", "--seed", 1, "--isa", "chosen"]
    log = succeed(*EMULATORS["i8mm"], *words, env={"CPUMOE_LOG": "debug"}).stderr
    assert "Q4_0 kernel i8mm" in log and "take kernel dotprod" in log


def test_the_scalar_rung_runs_on_arm_too():
    assert check(EMULATORS["dotprod"], ARM["gcc"], "scalar").startswith("scalar: ok")


@pytest.mark.parametrize(
    ("model", "rung"),
    [("ivybridge", "avx"), ("cooperlake", "avx512vnni"), ("sapphirerapids", "avx512bf16")],
)
def test_cpus_between_rungs_take_the_lower(model, rung):
    assert info(bochs(model))[0]["chosen"] == rung


def test_forcing_a_missing_rung_is_a_message():
    result = execute(*bochs("skylake-x"), BUILD / "cpumoe-static", "check", "--isa", "avx512vbmi")
    assert result.returncode == 1 and "needs avx512vnni" in result.stderr


@each_compiler
@pytest.mark.parametrize("model", ["sapphirerapids", "graniterapids"])
def test_amx_has_the_references_bytes_and_touches_no_tmm_before_permission(model, compiler):
    line = check(bochs(model, "-a", "strict", "-e", "CPUMOE_AMX=1"), X86[compiler])
    assert line.startswith("amx: ok") and "on AMX" in line


@each_compiler
def test_amx_falls_back_where_permission_is_refused(compiler):
    assert check(bochs("graniterapids", "-a", "deny"), X86[compiler], "amx").startswith(
        "avx512bf16: ok"
    )


@pytest.mark.parametrize(
    ("emulator", "why"),
    [(bochs("sapphirerapids", "-a", "deny"), "permission"), (bochs("zen4"), "amx-tile")],
)
def test_info_and_the_log_say_why_amx_fell_back(emulator, why):
    isa, log = info(emulator, "--isa", "amx")
    assert isa["chosen"] == "avx512bf16" and why in isa["reason"] and why in log


@each_compiler
@pytest.mark.parametrize("model", ["sapphirerapids", "graniterapids"])
def test_both_passes_run_on_amx_and_match_amx_off(model, compiler):
    lines = succeed(*bochs(model), X86[compiler] / "amx_cases").stdout.splitlines()
    assert lines.pop() == "failures: 0" and len(lines) == 8
    for line in lines:
        on_tiles = model == "graniterapids" or not line.startswith("F16")
        assert "off amx" not in line and line.endswith("on amx") == on_tiles
