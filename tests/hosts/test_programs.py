"""llama.cpp's own programs and options, under `cpumoe exec`."""

import re
import socket
import subprocess
import time
from dataclasses import replace

import gguf
import numpy as np
import pytest
from common import relative_error, succeed
from generated import FORMS, Model
from hosts import DEBUG, EXEC, NEWEST, OLDEST, counts_in, free_port

CHUNKS = 4
TEXT = "-f", "/usr/share/common-licenses/GPL-3", "-c", 64, "-b", 64, "--chunks", CHUNKS, "-t", 2


def read_log_probabilities(path):
    """llama-perplexity's file: a header, the tokens, and rows of a scale, an offset and codes."""
    length, vocabulary, chunks = np.fromfile(path, np.int32, 3, offset=8)
    row = [
        ("scale", "f", (1,)),
        ("offset", "f", (1,)),
        ("codes", np.uint16, vocabulary + vocabulary % 2),
    ]
    rows = np.fromfile(path, row, offset=20 + 4 * length * chunks)
    return rows["codes"][:, :vocabulary] * rows["scale"] + rows["offset"]


def divergence(host, model, *options, env=None):
    """The median KL divergence from the host's own logits, and the logs with and without us. The
    program could print that itself, but it may exit before the end of its log is written."""
    words = host / "bin/llama-perplexity", "-m", model, *TEXT, "--no-warmup", *options
    files = model.with_name("own"), model.with_name("ours")
    own_log = succeed(*words, "--save-all-logits", files[0], env=env).stderr
    log = succeed(*EXEC, *words, "--save-all-logits", files[1], env=DEBUG | (env or {})).stderr
    own, ours = map(read_log_probabilities, files)
    return np.median(np.abs((np.exp(own) * (own - ours)).sum(axis=1))), log, own_log


@pytest.mark.parametrize(
    ("host", "options"),
    [
        (OLDEST, "--no-mmap"),
        (OLDEST, "--cpu-moe"),
        (NEWEST, "--load-mode none"),
        (NEWEST, "-ot blk.0.ffn_down_exps=CPU"),
        (NEWEST, "--cpu-mask 1 --cpu-strict 1 -t 1"),
    ],
)
def test_options_that_place_weights_or_threads_still_reach_the_plugin(tmp_path, host, options):
    found, log, _ = divergence(host, Model().write(tmp_path / "model.gguf"), *options.split())
    assert found < 5e-4 and counts_in(log)[:, 0].sum() == 2 * CHUNKS


def test_a_layer_with_lora_runs_node_by_node(tmp_path):
    model = Model()
    path = model.write(tmp_path / "model.gguf")
    found, log, _ = divergence(NEWEST, path, "--lora", model.write_lora(tmp_path / "lora.gguf"))
    moe_layers, _, expert_products, *_ = counts_in(log)[-1]
    assert found < 5e-4 and moe_layers == 1 and expert_products >= 3


def test_an_evaluation_callback_sees_each_node(tmp_path):
    model = FORMS["gpt-oss"].write(tmp_path / "model.gguf")
    sums = []
    for prefix in (), EXEC:
        output = tmp_path / f"{len(prefix)}.gguf"
        words = OLDEST / "bin/llama-imatrix", "-m", model, *TEXT, "-o", output
        log = succeed(*prefix, *words, env=DEBUG).stderr
        sums += [
            each.data
            for each in gguf.GGUFReader(output).tensors
            if each.name == "blk.0.ffn_down_exps.weight.in_sum2"
        ]
    assert counts_in(log)[:, 2].any() and relative_error(*sums) < 0.01


# ---- Beside a GPU, for which the host's RPC device on loopback stands in ----

SHOW_PLACES = {"GGML_SCHED_DEBUG": "2"}


@pytest.fixture(scope="module")
def gpu():
    port = free_port()
    words = NEWEST / "bin/ggml-rpc-server", "--host", "127.0.0.1", "--port", str(port), "-t", "1"
    server = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        for _ in range(600):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        # RPC is a backend to load, and this build looks for those only when it meets -ot.
        yield "-ot", "no_tensor=CPU", "--rpc", f"127.0.0.1:{port}", "--verbose"
    finally:
        server.kill()
        server.wait()


def placement(log):
    """What the host's scheduler says of each node and its sources, and the memory that it plans."""
    return (
        set(re.findall(r"node # *\d+ \(.*?\): +(.*?) +\( *\w+\) \[ *(\w+)", log)),
        set(re.findall(r"## SPLIT #\d+: \S+ # \d+ inputs", log)),
        set(re.findall(r"RPC.* buffer size = .*|\w+ compute buffer size = .*", log)),
    )


@pytest.mark.parametrize(
    ("form", "options", "layers_on_cpu"),
    [
        ("qwen3", "-ngl 99 --cpu-moe", 2),
        ("qwen3", "-ngl 99 -ncmoe 1", 1),
        ("qwen3", "-ngl 99 --cpu-moe --no-op-offload", 2),
        ("qwen3", "-ngl 2", 1),
        ("gpt-oss", "-ngl 99 --cpu-moe", 2),
        ("scales", "-ngl 99 --cpu-moe", 2),
        ("divided", "-ngl 99 --cpu-moe", 2),
    ],
)
def test_beside_a_gpu_all_is_placed_as_without_us(tmp_path, gpu, form, options, layers_on_cpu):
    model = (FORMS | {"divided": Model("mellum")})[form].write(tmp_path / "model.gguf")
    found, log, own_log = divergence(NEWEST, model, *gpu, *options.split(), env=SHOW_PLACES)
    moe_layers, _, expert_products, *_ = counts_in(log).sum(axis=0)
    assert found < 5e-4 and (moe_layers, expert_products) == (CHUNKS * layers_on_cpu, 0)
    assert placement(log) == placement(own_log)
    assert {backend for _, backend in placement(log)[0]} >= {"CPU", "RPC0"}


@pytest.mark.parametrize("form", ["qwen3", "gpt-oss", "scales"])
def test_the_cpus_share_beside_a_gpus_cache_of_experts_is_fused(tmp_path, gpu, form):
    model = replace(FORMS[form], experts=64).write(tmp_path / "model.gguf")
    options = "-ngl 99 --cpu-moe -ub 1 --moe-cache-mib 2 --moe-cache-cpu-share 0.5"
    found, log, _ = divergence(NEWEST, model, *gpu, *options.split(), env=SHOW_PLACES)
    assert "ffn_moe_down_merged" in log, "the CPU had no share"
    moe_layers, _, expert_products, *_ = counts_in(log).sum(axis=0)
    assert found < 5e-4 and moe_layers and not expert_products
