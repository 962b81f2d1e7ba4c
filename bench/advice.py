"""Checks `cpumoe advise` against llama-bench with the plug-in.

Usage: advice.py CPUMOE LLAMA_BENCH MODEL-FORMAT.gguf...

The files are one model in several formats. In each round, each gets a short `advise` and then a run
of llama-bench. Wherever `advise` tried another of these formats, its gain is checked too.
"""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import Any

ROUNDS, SECONDS = 3, 2
PHASES = "prompt", "generation"


def output_of(*words: object) -> Any:
    command = [str(word) for word in words]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def main(tool: str, bench: str, *names: str) -> None:
    paths = {Path(name).stem.rpartition("-")[2]: name for name in names}
    reports: dict[str, list[Any]] = {dtype: [] for dtype in paths}
    speeds: dict[str, list[list[float]]] = {dtype: [] for dtype in paths}
    for _ in range(ROUNDS):
        for dtype, path in paths.items():
            reports[dtype].append(output_of(tool, "advise", path, "--seconds", SECONDS, "--json"))
            options = "-m", path, "-t", reports[dtype][0]["machine"]["threads"], "-r", 1
            tests = output_of(tool, "exec", "--", bench, *options, "-o", "json")
            speeds[dtype].append([test["avg_ts"] for test in tests])

    for dtype, path in paths.items():
        for index, phase in enumerate(PHASES):
            expected = median(each[f"{phase}_tokens_per_second"] for each in reports[dtype])
            found = median(each[index] for each in speeds[dtype])
            print(f"{Path(path).stem}, {phase}: expected {expected:.1f}, found {found:.1f}", end="")
            print(f" ({expected / found - 1:+.0%})")
            trials = [each for one in reports[dtype] for each in one["advice"] + one["no_gain"]]
            for other in paths.keys() - {dtype}:
                if tried := [
                    each
                    for each in trials
                    if each["dtype"] == other and each["change"] == "quantization"
                ]:
                    gain, spread = (
                        median(each[f"{phase}_{key}"] for each in tried)
                        for key in ("gain", "spread")
                    )
                    pairs = zip(speeds[other], speeds[dtype], strict=True)
                    ratio = median(new[index] / old[index] for new, old in pairs)
                    print(
                        f"  to {other}: said {gain:.2f} +/- {gain * spread:.2f}, found {ratio:.2f}"
                    )


if __name__ == "__main__":
    main(*sys.argv[1:])
