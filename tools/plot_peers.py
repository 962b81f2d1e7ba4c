"""Draws the plots and prints the table of docs/performance.md, from cpumoe-peers' JSON.

Usage: plot_peers.py RESULTS.json FOLDER
"""

import json
import sys
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

Rows = list[dict[str, Any]]
COLOURS = {"cpumoe": "#1f6feb", "ik_llama": "#d97706", "ggml": "#6b7280"}


def best_time(row: dict[str, Any], library: str) -> float | None:
    """In milliseconds, in that library's faster mode."""
    times = [ms for name, ms in row["ms"].items() if name.startswith(library) and ms]
    return min(times, default=None)


def plot_shares(rows: Rows, machine: str, path: Path) -> None:
    single = [row for row in rows if row["batch"] == 1]
    figure, axes = plt.subplots(figsize=(10, 3.6), layout="constrained")
    for place, (library, colour) in enumerate(COLOURS.items()):
        shares = [
            100
            * row["share_of_limit"]
            * row["ms"]["cpumoe"]
            / (best_time(row, library) or float("inf"))
            for row in single
        ]
        axes.bar(
            [i + 0.27 * (place - 1) for i in range(len(single))],
            shares,
            0.27,
            color=colour,
            label=library,
        )
    axes.set_xticks(range(len(single)), [row["dtype"] for row in single], rotation=45, ha="right")
    axes.set(ylabel="share of the read limit, %", ylim=(0, 100), title=f"One token: {machine}")
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path, dpi=100)


def plot_throughput(rows: Rows, machine: str, path: Path) -> None:
    figure, grid = plt.subplots(1, 3, figsize=(10, 3.4), layout="constrained", sharey=True)
    for axes, dtype in zip(grid, ("Q4_K", "IQ3_S", "BF16"), strict=True):
        chosen = [row for row in rows if row["dtype"] == dtype]
        batches = [row["batch"] for row in chosen]
        for library, colour in COLOURS.items():
            rates = [
                1e3 * row["batch"] / (best_time(row, library) or float("nan")) for row in chosen
            ]
            axes.plot(batches, rates, "o-", color=colour, label=library)
        axes.set(xscale="log", title=dtype, xlabel="tokens in a batch")
        axes.set_xticks(batches, [str(batch) for batch in batches])
        axes.minorticks_off()
    grid[0].set(ylabel="tokens a second through one layer", ylim=(0, None))
    grid[0].legend(frameon=False)
    figure.suptitle(machine)
    figure.savefig(path, dpi=100)


def print_table(rows: Rows) -> None:
    batches = sorted({row["batch"] for row in rows})
    print("| Format | Share of the read limit at 1 | " + " | ".join(map(str, batches)) + " |")
    print("|---" * (len(batches) + 2) + "|")
    for dtype in dict.fromkeys(row["dtype"] for row in rows):
        found = sorted((row for row in rows if row["dtype"] == dtype), key=lambda row: row["batch"])
        cells = [
            f"{row['ms']['cpumoe']:.3g} ms, **{row['ratio']:.2f}** {row['best_peer'][0]}"
            + "r" * row["best_peer"].endswith("repacked")
            for row in found
        ]
        print(f"| {dtype} | {found[0]['share_of_limit']:.0%} | " + " | ".join(cells) + " |")


if __name__ == "__main__":
    report, folder = json.loads(Path(sys.argv[1]).read_text()), Path(sys.argv[2])
    title = f"{report['preset']}, {report['threads']} threads, {report['isa']} on {report['cpu']}"
    plot_shares(report["results"], title, folder / "one-token.png")
    plot_throughput(report["results"], title, folder / "throughput.png")
    print_table(report["results"])
