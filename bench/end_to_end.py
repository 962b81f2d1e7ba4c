"""Times llama-bench with and without the plug-in, on models shaped like Qwen3-30B-A3B.

The contenders take turns, and each is counted in its better mode. `make bench-host` runs it.
"""

import argparse
import json
import os
import statistics
import subprocess
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from generated import qwen3_shaped


class Round(NamedTuple):
    prompt: float
    generation: float
    megabytes: float


def run_once(words: list[str]) -> Round:
    """The first repetition of each test warms it up, and the last one counts."""
    tests = ["-p", "512", "-n", "32", "-r", "2", "-o", "json"]
    program = subprocess.Popen([*words, *tests], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    assert program.stdout
    printed = program.stdout.read()
    _, status, usage = os.wait4(program.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(words)}")
    prompt, generation = (test["samples_ts"][-1] for test in json.loads(printed))
    return Round(prompt, generation, usage.ru_maxrss * 1024 / 1e6)


def compare(name: str, model: Path, options: argparse.Namespace) -> None:
    common = ["-m", str(model), "-t", str(options.threads)]
    host = [options.llama_bench, *common, "--no-warmup"]
    modes = {
        ("cpumoe", ""): [str(options.build / "cpumoe"), "exec", "--", *host],
        ("host", "--repack 0"): [*host, "--repack", "0"],
        ("host", "--repack 1"): [*host, "--repack", "1"],
    }
    for repack in "01" if options.ik else "":
        modes["ik", f"-rtr {repack}"] = [options.ik, *common, "-w", "0", "-rtr", repack]

    rounds: dict[tuple[str, str], list[Round]] = {mode: [] for mode in modes}
    for _ in range(options.rounds):
        for mode, words in modes.items():
            rounds[mode].append(run_once(words))

    ours = rounds["cpumoe", ""]
    for mode, found in rounds.items():
        cells = [name, " ".join(mode).strip()]
        for test in range(2):
            ratios = sorted(a[test] / b[test] for a, b in zip(ours, found, strict=True))
            spread = f"{statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
            rate = statistics.median(each[test] for each in found)
            cells += [f"{rate:.0f}", "" if found is ours else spread]
        print(
            "|", " | ".join(cells), f"| {max(each.megabytes for each in found):.0f} |", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="our build folder, which also gets the model")
    parser.add_argument("llama_bench")
    parser.add_argument("formats", nargs="+", help="such as Q4_K_M, IQ3_M, Q8_0 or dense-Q4_K_M")
    parser.add_argument("--ik", help="ik_llama.cpp's llama-bench")
    parser.add_argument("--layers", type=int, default=6)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()

    print("| Model | Mode | Prompt, tokens/s | Our gain | Generation | Our gain | Peak MB |")
    print("|---|---|---|---|---|---|---|")
    for name in options.formats:
        # Another process writes it, as a child's peak memory starts at its parent's.
        with ProcessPoolExecutor(1) as writer:
            path = options.build / "qwen3-shaped.gguf"
            model = writer.submit(qwen3_shaped(name, options.layers).write, path).result()
        try:
            compare(name, model, options)
        finally:
            model.unlink()


if __name__ == "__main__":
    main()
