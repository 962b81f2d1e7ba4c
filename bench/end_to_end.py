"""Times llama-cpp-python with and without the plug-in, on a model shaped like Qwen3-30B-A3B.

Usage: end_to_end.py FOLDER LAYERS FORMAT...

Each mode is a process of its own, and they take turns. `make bench-host` runs it.
"""

import multiprocessing
import re
import statistics
import sys
import time
from multiprocessing.connection import Connection
from pathlib import Path

import llama_cpp
import numpy as np
from generated import Model

import cpumoe

MODES = ("host", "cpumoe", "host without repacking", "cpumoe without repacking")
ROUNDS, PROMPT, GENERATED = 3, 512, 64


def peak_memory() -> float:
    """In MB, mapped weights included."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def serve(mode: str, path: Path, pipe: Connection) -> None:
    """Sends the load time, and then the rates and peak memory of a round for each request."""
    llama_cpp.llama_backend_init()
    if mode.startswith("cpumoe"):
        cpumoe.attach_to_llama_cpp()
    defaults = llama_cpp.llama_model_default_params()
    defaults.use_extra_bufts = "without" not in mode
    llama_cpp.llama_cpp.llama_model_default_params = lambda: defaults

    start = time.perf_counter()
    host = llama_cpp.Llama(
        str(path), n_ctx=1024, n_threads=2, n_threads_batch=2, flash_attn=True, verbose=False
    )
    pipe.send(time.perf_counter() - start)
    tokens = np.random.default_rng(0).integers(3, 259, PROMPT + GENERATED).tolist()
    while pipe.recv():
        host.reset()
        start = time.perf_counter()
        host.eval(tokens[:PROMPT])
        middle = time.perf_counter()
        for token in tokens[PROMPT:]:
            host.eval([token])
        pipe.send(
            (PROMPT / (middle - start), GENERATED / (time.perf_counter() - middle), peak_memory())
        )


def compare(path: Path, name: str) -> None:
    """The modes without repacking take one round, for their memory."""
    pipes, loads = [], []
    for mode in MODES:
        ours, theirs = multiprocessing.Pipe()
        multiprocessing.Process(target=serve, args=(mode, path, theirs)).start()
        pipes.append(ours)
        loads.append(ours.recv())
    rounds: list[list[tuple[float, ...]]] = [[] for _ in MODES]
    for index in [0, 1] * ROUNDS + [2, 3]:
        time.sleep(0.05)
        pipes[index].send(True)
        rounds[index].append(pipes[index].recv())
    for mode, pipe, load, found in zip(MODES, pipes, loads, rounds, strict=True):
        pipe.send(False)
        prompt, generation, memory = (statistics.median(each) for each in zip(*found, strict=True))
        print(
            f"| {name} | {mode} | {prompt:.0f} | {generation:.1f} | {load:.2f} | {memory:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    print(
        "| Experts | Mode | Prompt, tokens/s | Generation, tokens/s | Load, s | Peak memory, MB |"
    )
    print("|---|---|---|---|---|---|")
    for experts_format in sys.argv[3:]:
        shape = {"hidden": 2048, "width": 768, "experts": 128, "top_k": 8, "heads": 32, "head": 128}
        model = Model("qwen3moe", experts_format, "Q4_K_M", int(sys.argv[2]), **shape)
        written = model.write(Path(sys.argv[1]) / "qwen3-shaped.gguf")
        del model
        compare(written, experts_format)
        written.unlink()
