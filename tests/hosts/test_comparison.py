"""`cpumoe compare` and the command that `advise` gives, with the real programs."""

import json
import shlex

from common import BUILD, succeed, tool, tool_json
from generated import Model
from hosts import NEWEST, OLDEST


def test_compare_reads_the_oldest_and_the_newest_llama_bench(tmp_path):
    model = Model().write(tmp_path / "model.gguf")
    for host in OLDEST, NEWEST:
        words = host / "bin/llama-bench", "-m", model, "-p", 8, "-n", 4, "-d", "0,8", "-t", 1
        tests = json.loads(tool("compare", "--rounds", 2, "--json", "--", *words).stdout)["tests"]
        assert [test["test"] for test in tests] == ["pp8", "tg4", "pp8 @ d8", "tg4 @ d8"]
        # Measured speeds differ, as they wouldn't if another column or one run had been read.
        speeds = {
            test[f"{side}_tokens_per_second"] for test in tests for side in ("host", "plugin")
        }
        assert len(speeds) == 8


def test_the_advised_command_runs_with_the_plugin(tmp_path):
    model = Model().write(tmp_path / "a model.gguf")
    command = tool_json("advise", model, "--seconds", 1)["command"]
    assert shlex.quote(str(BUILD / "cpumoe")) in command
    # This program takes the server's options, and ends by itself.
    program = shlex.quote(str(NEWEST / "bin/llama-perplexity"))
    text = "-f /usr/share/common-licenses/GPL-3 -c 64 --chunks 1"
    log = succeed("sh", "-c", command.replace("llama-server", f"{program} {text}")).stderr
    assert "cpumoe: running" in log
