"""A trained model: its accuracy, and servers."""

import json
import os
import re
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
from common import BUILD, CACHE, succeed
from granite import granite
from hosts import ALL_HOSTS, EXEC, HERE, OLDEST, free_port, only_with_all_hosts

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def test_the_divergence_from_bf16_is_within_five_percent_of_the_hosts():
    """Any change of rounding tips some routes, and the host's own rounding differs between CPUs.
    So the figure is a sample, and fails only if it is too high by two standard errors."""
    names, env = ("Q4_K_M", "Q8_0"), {"PYTHONPATH": f"{BUILD}/python:{HERE.parent}"}
    result = succeed(
        sys.executable, HERE / "divergence.py", 16 if ALL_HOSTS else 8, *names, env=env
    )
    found, rows, passed = json.loads(result.stdout), [], []
    for name in names:
        own, ours = (np.array(found[f"{name} {side}"]) for side in ("host", "cpumoe"))
        error = (ours - own).std(ddof=1) / len(own) ** 0.5 / own.mean()
        ratio = ours.mean() / own.mean()
        passed.append(0 < ratio < 1.05 + 2 * error and ratio != 1)
        rows.append(f"{name}: host {own.mean():.5f}, cpumoe {ratio - 1:+.1%} +- {error:.1%}\n")
    (BUILD / "divergence.txt").write_text("".join(rows))
    assert all(passed), rows
    assert re.findall(r"cpumoe: running (\d+)%", result.stderr) == ["100"] * len(names)


def request(port, path, body=None):
    data, kind = body and json.dumps(body).encode(), {"Content-Type": "application/json"}
    return DIRECT.open(
        urllib.request.Request(f"http://127.0.0.1:{port}{path}", data, kind), None, 600
    )


@contextmanager
def serving(port, ready, log, *words, env=None):
    """Runs a server under `cpumoe exec`, which must pass on the signal that ends it."""
    with log.open("w") as file:
        words = [str(word) for word in (*EXEC, *words)]
        server = subprocess.Popen(words, env=os.environ | (env or {}), stdout=file, stderr=file)
    try:
        while server.poll() is None:
            try:
                request(port, ready).close()
                break
            except OSError:
                time.sleep(0.2)
        yield
    finally:
        server.terminate()
        status = server.wait(120)
    assert status == 0


def ask(port, country):
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": f"What is the capital of {country}?"},
    ]
    body = {"messages": messages, "temperature": 0, "max_tokens": 16}
    return json.load(request(port, "/v1/chat/completions", body))["choices"][0]["message"][
        "content"
    ]


def test_the_server_answers_in_four_slots_and_drops_a_cancelled_request(tmp_path):
    port, log = free_port(), tmp_path / "log"
    capitals = {"France": "Paris", "Japan": "Tokyo", "Italy": "Rome", "Spain": "Madrid"}
    words = "-m", granite("Q4_K_M"), "--host", "127.0.0.1", "--port", port, "-c", 16384, "-np", 4
    with serving(port, "/health", log, OLDEST / "bin/llama-server", *words, "--slots"):
        with ThreadPoolExecutor(4) as pool:
            answers = pool.map(ask, [port] * 4, capitals)
        assert all(map(str.__contains__, answers, capitals.values()))

        endless = {"prompt": "1, 2,", "n_predict": 4000, "ignore_eos": True, "stream": True}
        with request(port, "/completion", endless | {"id_slot": 0}) as stream:
            stream.readline()
        while (slot := json.load(request(port, "/slots"))[0])["is_processing"]:
            time.sleep(0.05)
        assert 0 < slot["next_token"][0]["n_decoded"] < 100
    assert log.read_text().count("cpumoe: running 100%") == 1


@only_with_all_hosts
def test_an_ollama_with_ggml_built_in_is_named_and_runs_on(tmp_path):
    """conda-forge's Ollama is older than 0.30, the version that began to run llama-server."""
    port, log, ollama = free_port(), tmp_path / "log", CACHE / "ollama/bin/ollama"
    env = {"OLLAMA_HOST": f"127.0.0.1:{port}", "HOME": str(tmp_path), "OLLAMA_NO_CLOUD": "1"}
    (tmp_path / "Modelfile").write_text(f"FROM {granite('Q4_K_M')}")
    with serving(port, "/", log, ollama, "serve", env=env):
        succeed(ollama, "create", "granite", env=env, cwd=tmp_path)
        body = {"model": "granite", "prompt": "The capital of France is", "raw": True}
        body |= {"stream": False, "options": {"temperature": 0, "num_predict": 8}}
        assert "Paris" in json.load(request(port, "/api/generate", body))["response"]
    (line,) = re.findall("^cpumoe: .*", log.read_text(), re.M)
    assert "is a static build" in line
