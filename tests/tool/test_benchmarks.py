"""The developers' benchmarks run, and their figures are consistent. No time is judged."""

import re

from common import BUILD, execute, succeed, tool_json


def test_the_kernel_timer_has_a_row_for_each_count_and_a_column_for_each_rung():
    rung = tool_json("info")["isa"]["chosen"]
    words = ["--dtype", "q4_0,bf16", "--tokens", "1,7", "--isa", f"scalar,{rung}", "--reps", 1]
    result = execute(BUILD / "cpumoe-kernels", *words, "--columns", 256, "--cache-only")
    _, header, *rows = (line.split() for line in result.stdout.splitlines())
    assert header == ["tokens", "scalar", rung], result.stderr
    assert [row[:2] for row in rows] == [[name, n] for name in ("Q4_0", "BF16") for n in "17"]


def test_a_modelled_call_is_never_faster_than_its_sockets_allow():
    words = ["simulate", "--preset", "olmoe-1b-7b", "--experts", 8, "--batch", 1, "--reps", 1]
    output = succeed(BUILD / "cpumoe-many-cores", *words, "--socket", 2).stdout
    cells = re.findall(r"(\d+)% of +([\d.]+) us", output)
    at_the_limit = 8 * 3 * 2048 * 1024 * 144 / 256 / 2e9 * 1e6
    assert len(cells) == 6
    for (busy, time), sockets in zip(cells, [1, 1, 2] * 2, strict=True):
        assert int(busy) <= 100 and float(time) >= 0.99 * at_the_limit / sockets


def test_a_build_gives_the_same_bytes_as_its_own_shared_library():
    words = ["--preset", "granite-3.1-1b-a400m", "--batch", "1,9", "--reps", 1]
    for more in [], ["--router"], ["--linear"]:
        output = succeed(BUILD / "cpumoe-against", BUILD / "libcpumoe.so", *words, *more).stdout
        assert re.search(r"Q4_K +1: .* 9: ", output)
