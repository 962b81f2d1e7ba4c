"""Where things are built, and running the tool."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
CACHE = Path(os.environ.get("CPUMOE_CACHE", Path.home() / ".cache" / "cpumoe"))


def execute(*command, env=None, **options):
    """Runs a program without the CPUMOE_ variables of whoever runs the tests."""
    clean = {key: value for key, value in os.environ.items() if not key.startswith("CPUMOE_")}
    words = [str(word) for word in command]
    return subprocess.run(
        words, capture_output=True, text=True, errors="replace", env=clean | (env or {}), **options
    )


def succeed(*command, **options):
    result = execute(*command, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-9000:]
    return result


def tool(*words, **options):
    return succeed(BUILD / "cpumoe", *words, **options)


def tool_json(*words, **options):
    return json.loads(tool(*words, "--json", **options).stdout)


def refusal(*words, **options):
    """The one line that the tool gives for bad input, after any warnings. pytest names a temporary
    folder after its test, so that name is cut out: its words must not pass for the tool's."""
    result = execute(BUILD / "cpumoe", *words, **options)
    assert result.returncode in (1, 2), result.stderr
    line = re.sub(r"\A(cpumoe: warning: .*\n)*", "", result.stderr)
    assert line.startswith("cpumoe: ") and line[:-1].isprintable(), result.stderr
    return re.sub(r"/test_\w+", "/...", line)


def run_words(model, x, layer=0, ids=None, weights=None):
    """Saves the arrays beside the model, and gives the words of `cpumoe run`."""
    words = ["run", model, "--layer", layer, "--output", model.parent / "y.npy"]
    for name, array in ("input", x), ("ids", ids), ("weights", weights):
        if array is not None:
            np.save(model.parent / f"{name}.npy", array)
            words += [f"--{name}", model.parent / f"{name}.npy"]
    return words


def run_layer(model, x, *more, **arrays):
    tool(*run_words(model, x, **arrays), *more)
    return np.load(model.parent / "y.npy")


def relative_error(found, wanted):
    return float(np.linalg.norm(found - wanted) / np.linalg.norm(wanted))


def float_tolerance(format_name):
    """The relative error that a small layer in a float format may have against float64. It is that
    of float32 sums, unless this CPU's rung rounds the inputs of that format to bf16."""
    rounds = format_name == "BF16" and tool_json("info")["isa"]["chosen"] == "avx512bf16"
    return 0.005 if rounds else 1e-5
