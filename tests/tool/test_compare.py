"""`compare`, with a script in llama-bench's place. tests/hosts runs the real one."""

import json
import sys

import pytest
from common import BUILD, execute, refusal, tool

SCRIPT = """
import json, os, sys
ours = "cpumoe" in os.environ.get("LD_PRELOAD", "")
with open(sys.argv[0] + ".log", "a+") as log:
    print("with" if ours else "without", *sys.argv[1:], file=log)
    log.seek(0)
    round = (len(log.readlines()) - 1) // 2
print("noise of loading", file=sys.stderr)
if "broken" in sys.argv:
    sys.exit(3)
if ours and "idle" not in sys.argv:
    open(os.environ["CPUMOE_EXEC_NOTES"], "w").write("w")
print("a line that is no result")
for threads in () if "silent" in sys.argv else (1, 2):
    for prompt, generated, gain in (512, 0, 3), (0, 128, [1.5, 1.1, 1.2, 1.3, 9][round]):
        speed = 10 * threads * (1 + round) * (gain if ours else 1)
        fields = {"n_threads": threads, "n_prompt": prompt, "n_gen": generated, "n_depth": 0}
        print(json.dumps({"model_filename": "m", **fields, "avg_ts": speed, "samples_ts": [speed]}))
"""


@pytest.fixture
def bench(tmp_path):
    path = tmp_path / "llama-bench"
    path.write_text(f"#!{sys.executable}{SCRIPT}")
    path.chmod(0o755)
    return path


def test_the_sides_alternate_and_the_gain_is_the_median_of_the_rounds(bench):
    report = tool("compare", "--json", "--", bench, "-m", "a b", "-o", "md")
    tests = json.loads(report.stdout)["tests"]
    names = [f"{test}, n_threads {threads}" for threads in (1, 2) for test in ("pp512", "tg128")]
    assert [test["test"] for test in tests] == names and not report.stderr
    assert [test["host_tokens_per_second"] for test in tests] == [30, 30, 60, 60]
    assert [test["gain"] for test in tests] == [3, 1.3, 3, 1.3]
    assert [test["spread"] for test in tests[:2]] == pytest.approx([0, (1.5 - 1.2) / 1.3], 1e-5)
    sides = ["without", "with", "with", "without"] * 3
    assert bench.with_suffix(".log").read_text().splitlines() == [
        f"{side} -r 1 -m a b -o md -o jsonl" for side in sides[:10]
    ]


def test_the_table_has_each_gain_with_its_spread(bench):
    assert "3.00x +/- 0.00  pp512" in tool("compare", "--rounds", 2, bench, "--help").stdout


@pytest.mark.parametrize(
    ("word", "cause"),
    [("broken", "ended with status 3"), ("idle", "took no work"), ("silent", "no results")],
)
def test_a_run_that_proves_nothing_is_an_error_with_its_own_messages(bench, word, cause):
    result = execute(BUILD / "cpumoe", "compare", "--", bench, word)
    assert (result.returncode, result.stdout) == (1, "")
    assert "noise of loading" in result.stderr and cause in result.stderr.splitlines()[-1]


def test_a_program_is_needed():
    assert "needs a program" in refusal("compare", "--rounds", 3, "--")
