"""Expert parallelism over Gloo, on loopback."""

import json
import socket
import sys

import numpy as np
import pytest
from common import ROOT, succeed
from gguf_files import pack, write_gguf

EXPERTS, HIDDEN, WIDTH = 12, 1024, 4096


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    rng = np.random.default_rng(0)
    tensors = {
        "blk.0.ffn_gate_inp.weight": (rng.normal(0, 0.03, (EXPERTS, HIDDEN)).astype("f"), "F32")
    }
    for role in "gate", "up", "down":
        for name, count, width in ("exps", (EXPERTS,), WIDTH), ("shexp", (), 256):
            shape = (*count, HIDDEN, width) if role == "down" else (*count, width, HIDDEN)
            tensors[f"blk.0.ffn_{role}_{name}.weight"] = (
                pack(rng, np.zeros(shape, "f"), "Q6_K"),
                "Q6_K",
            )
    return write_gguf(
        tmp_path_factory.mktemp("ranks") / "model.gguf",
        "qwen2moe",
        {"{}.expert_used_count": 3},
        tensors,
    )


def torchrun(ranks, script, *words):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--master-addr",
        "127.0.0.1",
        "--master-port",
        port,
    ]
    env = {"PYTHONPATH": str(ROOT / "build/python"), "GLOO_SOCKET_IFNAME": "lo"}
    return succeed(
        *launcher, "--nproc-per-node", ranks, ROOT / script, *words, env=env, timeout=300
    ).stdout


def run_ranks(model, cuts, tokens, *more):
    for old in model.parent.glob("*.json"):
        old.unlink()
    torchrun(len(tokens), "tests/torch/rank.py", model, cuts, tokens, *more)
    return [json.loads(path.read_text()) for path in sorted(model.parent.glob("*.json"))]


@pytest.mark.parametrize(("cuts", "tokens"), [([0, 6, 12], [40, 40]), ([0, 2, 7, 12], [50, 0, 7])])
def test_ranks_match_one_process_and_touch_only_their_own_experts(model, cuts, tokens):
    found = run_ranks(model, cuts, tokens)
    assert len(found) == len(tokens)
    for rank, held in zip(found, np.diff(cuts), strict=True):
        assert max(rank["errors"][:2]) < 1e-6 and rank["errors"][2] < 1e-3
        assert rank["touched"] / model.stat().st_size == pytest.approx(held / EXPERTS, abs=0.12)

    sent, each_visit = sum(rank["sent"] for rank in found), 8 * 3 + 2 * 4 * HIDDEN
    assert sent % each_visit == 0 and 0 < sent // each_visit <= sum(tokens) * (len(tokens) - 1)


def test_a_rank_that_dies_gives_the_others_an_error(model):
    assert len(run_ranks(model, [0, 4, 8, 12], [5, 5, 5], "die")) == 2


def test_the_example_runs(model):
    assert (
        torchrun(2, "examples/expert_parallel.py", model, 0).count("bytes sent for each token") == 2
    )
