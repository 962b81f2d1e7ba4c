"""The plug-in in conda-forge's llama.cpp, loaded by one environment variable."""

import json
import os
import re
import socket
import subprocess
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import gguf
import pytest
from common import BUILD, CACHE, relative_error, succeed
from generated import FORMS, Model
from granite import granite

PROGRAMS = CACHE / "llama.cpp/bin"
# In this build, only llama-bench reads GGML_BACKEND_PATH without being asked to.
PLUGIN = {"LD_PRELOAD": str(BUILD / "libggml-cpumoe.so")}
BACKEND_PATH = {"GGML_BACKEND_PATH": PLUGIN["LD_PRELOAD"]}
TEXT = ["-f", "/usr/share/common-licenses/GPL-3", "-c", 64, "-b", 128, "--chunks", 4, "-t", 2]


def divergence(model, *options):
    """The median Kullback-Leibler divergence from the host's own logits, and the log."""
    command = [
        PROGRAMS / "llama-perplexity",
        "-m",
        model,
        *TEXT,
        "--kl-divergence-base",
        model.with_name("base"),
    ]
    succeed(*command)
    result = succeed(
        *command, "--kl-divergence", "--no-warmup", *options, env=PLUGIN | {"CPUMOE_LOG": "debug"}
    )
    return float(re.search(r"Median +KLD: +(\S+)", result.stdout + result.stderr)[1]), result.stderr


@pytest.mark.parametrize("form", FORMS)
def test_each_graph_form_runs_fused_and_agrees_with_the_host(tmp_path, form):
    found, log = divergence(FORMS[form].write(tmp_path / "model.gguf"))
    assert found < 5e-4
    assert "running the experts of 2 layers" in log and "cpumoe: product" not in log


@pytest.mark.parametrize("options", ["--no-mmap", "--cpu-moe", "-ot blk.0.ffn_down_exps=CPU"])
def test_options_that_place_weights_still_reach_the_plugin(tmp_path, options):
    found, log = divergence(Model().write(tmp_path / "model.gguf"), *options.split())
    assert found < 5e-4 and "cpumoe: layer: " in log


def test_an_evaluation_callback_sees_each_node(tmp_path):
    model = FORMS["gpt-oss"].write(tmp_path / "model.gguf")
    sums = []
    for env in {}, PLUGIN | {"CPUMOE_LOG": "debug"}:
        output = tmp_path / f"{len(env)}.gguf"
        log = succeed(PROGRAMS / "llama-imatrix", "-m", model, *TEXT, "-o", output, env=env).stderr
        sums += [
            each.data
            for each in gguf.GGUFReader(output).tensors
            if each.name == "blk.0.ffn_down_exps.weight.in_sum2"
        ]
    assert "cpumoe: product" in log and relative_error(*sums) < 0.01


@pytest.mark.parametrize("env", [PLUGIN, BACKEND_PATH, PLUGIN | BACKEND_PATH])
def test_llama_bench_runs_with_several_thread_counts(tmp_path, env):
    model = Model().write(tmp_path / "model.gguf")
    result = succeed(
        PROGRAMS / "llama-bench",
        "-m",
        model,
        "-p",
        64,
        "-n",
        4,
        "-t",
        "1,2",
        "-r",
        1,
        "-o",
        "json",
        env=env,
    )
    assert [row["avg_ts"] > 0 for row in json.loads(result.stdout)] == [True] * 4
    assert result.stderr.count("cpumoe: running") == 1


def test_a_program_without_ggml_is_left_alone():
    assert succeed("true", env=PLUGIN).stderr == ""


def ask(port, question):
    body = {
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": question},
        ],
        "temperature": 0,
        "max_tokens": 16,
    }
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/v1/chat/completions",
        json.dumps(body).encode(),
        {"Content-Type": "application/json"},
    )
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(120):
        try:
            return json.load(direct.open(request, timeout=300))["choices"][0]["message"]["content"]
        except urllib.error.URLError:
            time.sleep(1)
    raise TimeoutError("the server didn't start")


@pytest.mark.parametrize(("env", "options"), [(PLUGIN, []), (BACKEND_PATH, ["-ot", "exps=CPU"])])
def test_the_server_answers_parallel_questions_coherently(tmp_path, env, options):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        PROGRAMS / "llama-server",
        "-m",
        granite("Q4_K_M"),
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "-c",
        "512",
        "-np",
        "2",
    ]
    with open(tmp_path / "log", "w") as log:
        server = subprocess.Popen(command + options, env=os.environ | env, stdout=log, stderr=log)
    try:
        with ThreadPoolExecutor(2) as pool:
            answers = [
                pool.submit(ask, port, f"What is the capital of {name}?")
                for name in ("France", "Japan")
            ]
    finally:
        server.kill()
        server.wait()
    assert "Paris" in answers[0].result() and "Tokyo" in answers[1].result()
    assert (tmp_path / "log").read_text().count("running the experts of 24 layers") == 1
