"""The builds of llama.cpp that tools/setup.sh makes, named for their versions of ggml."""

import os
import re
import socket
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from common import BUILD, CACHE, relative_error, succeed

HERE = Path(__file__).parent
PLUGIN = str(BUILD / "libggml-cpumoe.so")
EXEC = BUILD / "cpumoe", "exec", "--"
DEBUG = {"CPUMOE_LOG": "debug"}

OLDEST, NEWEST, LOADS_BACKENDS = CACHE / "llama.cpp", CACHE / "hosts/1.0", CACHE / "hosts/0.25"
SCRATCH = tempfile.TemporaryDirectory()

ALL_HOSTS = bool(os.environ.get("ALL_HOSTS"))
only_with_all_hosts = pytest.mark.skipif(not ALL_HOSTS, reason="`make test-all-hosts` runs it")
each_host = pytest.mark.parametrize(
    "host",
    [
        pytest.param(OLDEST, id="0.12"),
        *(
            pytest.param(CACHE / "hosts" / name, id=name, marks=only_with_all_hosts)
            for name in ("0.15", "0.20", "0.25")
        ),
        pytest.param(NEWEST, id="1.0"),
    ],
)


@cache
def logits_program(host):
    program = Path(SCRATCH.name) / f"logits-{host.name}"
    libraries = (
        f"-L{host}/lib",
        f"-Wl,-rpath,{host}/lib,--allow-shlib-undefined",
        "-lllama",
        "-lggml",
    )
    succeed("cc", HERE / "logits.c", f"-I{host}/include", *libraries, "-o", program)
    return program


def median_error(model):
    """The median over the tokens of the error in their logits. A mean would be swayed by the odd
    token whose close route a rounding has tipped the other way."""
    ours, theirs = (np.fromfile(f"{model}.{name}", "f").reshape(48, -1) for name in ("ours", "own"))
    return np.median([relative_error(*pair) for pair in zip(ours, theirs, strict=True)])


def compare_logits(host, *models, prefix=EXEC, env=None, cwd=None):
    """Returns each model's error, and the logs with and without the plug-in. A host that loads its
    backends looks for them in `cwd`."""
    program, own_folder = logits_program(host), host / "bin" if (host / "bin").exists() else None
    own = succeed(program, ".own", *models, cwd=own_folder)
    ours = succeed(
        *prefix, program, ".ours", *models, env=DEBUG | (env or {}), cwd=cwd or own_folder
    )
    return [median_error(model) for model in models], ours.stderr, own.stderr


def counts_in(log):
    """What the plug-in says that it ran. A row for each graph counts its MoE layers, dense layers,
    expert products and dense products, and the calls that those dense products took."""
    lines = re.findall(r"^cpumoe: graph of \d+ nodes: (.*)", log, re.M)
    return np.array([re.findall(r"\d+", line) for line in lines], int).reshape(-1, 5)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
