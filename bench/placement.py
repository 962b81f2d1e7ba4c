"""Measures what huge pages and reading ahead give one token.

Usage: placement.py MODEL.gguf

The model should be several times the size of the last-level cache, and on the disk of interest.
"""

import contextlib
import os
import statistics
import sys
import time

import numpy as np

import cpumoe

ROUNDS = 9


def moe_layers(model: cpumoe.Model) -> list[cpumoe.Layer]:
    layers = []
    for index in range(model.layer_count):
        with contextlib.suppress(cpumoe.NotFoundError):
            layers.append(model.layer(index))
    return layers


def time_tokens(layers: list[cpumoe.Layer], seed: int, tokens: int) -> float:
    """Milliseconds for a token to pass through every layer."""
    inputs = np.random.default_rng(seed).standard_normal((tokens, layers[0].hidden), np.float32)
    start = time.perf_counter()
    for x in inputs:
        for layer in layers:
            layer(x)
    return 1e3 * (time.perf_counter() - start) / tokens


def time_cold(path: str, seed: int, read_ahead: bool) -> float:
    with open(path, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return time_tokens(moe_layers(cpumoe.load(path, read_ahead=read_ahead)), seed, 1)


def report(name: str, rounds: list[list[float]]) -> None:
    without, with_option = (statistics.median(each) for each in zip(*rounds, strict=True))
    gain = statistics.median(first / second for first, second in rounds)
    print(f"| {name} | {without:.1f} | {with_option:.1f} | {gain:.2f} |")


def main(path: str) -> None:
    print("| Option | ms without | ms with | Gain |\n|---|---|---|---|")
    report(
        "read_ahead, cold file",
        [[time_cold(path, seed, on) for on in (False, True)] for seed in range(ROUNDS)],
    )
    for option in "read_ahead", "huge_pages":
        chosen = cpumoe.load(
            path, read_ahead=option == "read_ahead", huge_pages=option == "huge_pages"
        )
        both = [moe_layers(cpumoe.load(path)), moe_layers(chosen)]
        for layers in both:
            time_tokens(layers, 0, 100)
        report(
            f"{option}, warm",
            [[time_tokens(layers, seed, 20) for layers in both] for seed in range(ROUNDS)],
        )


if __name__ == "__main__":
    main(sys.argv[1])
