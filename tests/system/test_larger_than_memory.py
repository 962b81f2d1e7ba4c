"""A model that doesn't fit in memory slows down, and doesn't die. Its file is mostly a hole."""

import json
import os
import resource
import struct
import tempfile
from pathlib import Path

import numpy as np
import pytest
from common import BUILD, run_words, tool

HIDDEN, WIDTH = 1024, 8192
MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@pytest.fixture
def tmp_path():
    """A temporary folder outside /tmp. On a tmpfs, reading a hole takes memory for good."""
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        yield Path(folder)


def test_every_expert_of_a_model_larger_than_memory_runs(tmp_path):
    size = 2 * HIDDEN * WIDTH
    experts = int(1.05 * MEMORY) // (3 * size) + 1
    shapes = {
        "gate": (experts, HIDDEN),
        "experts.gate_up_proj": (experts, 2 * WIDTH, HIDDEN),
        "experts.down_proj": (experts, HIDDEN, WIDTH),
    }
    header, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * int(np.prod(shape))
        header[f"model.layers.0.mlp.{name}"] = {
            "dtype": "F16",
            "shape": shape,
            "data_offsets": [start, end],
        }
    (tmp_path / "config.json").write_text(
        json.dumps({"model_type": "olmoe", "num_experts": experts, "num_experts_per_tok": 1})
    )

    # Only the last expert has weights: ones, for which each output is known.
    text = json.dumps(header).encode()
    with open(tmp_path / "model.safetensors", "wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for last_of, length in ("gate_up_proj", 2 * size), ("down_proj", size):
            file.seek(
                8
                + len(text)
                + header[f"model.layers.0.mlp.experts.{last_of}"]["data_offsets"][1]
                - length
            )
            file.write(np.ones(length // 2, np.float16).tobytes())

    # Reading all of a very large machine's memory would take too long.
    ids = np.arange(experts)[-1500:, None]
    words = run_words(
        tmp_path / "config.json",
        np.ones((len(ids), HIDDEN), "f"),
        ids=ids,
        weights=np.ones(ids.shape),
    )
    log = tool(
        *words,
        "--threads",
        2,
        env={"CPUMOE_LOG": "info"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**28, 2**28)),
    ).stderr
    y = np.load(tmp_path / "y.npy")
    assert "larger than memory" in log
    assert not y[:-1].any() and y[-1] == pytest.approx(WIDTH * HIDDEN**2, 1e-4)
