"""The structure of `advise`'s report, and its arithmetic. No time is judged."""

import os
import pty
import shlex
import subprocess
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import gguf
import numpy as np
import pytest
from checkpoints import write_layer
from common import BUILD, refusal, tool, tool_json
from hosts.generated import Model
from numpy_model import Layer

QUICK = "advise", "--seconds", 1
MODELS = {
    "experts": Model(experts_format="Q8_0", dense_format="Q8_0"),
    "shared and merged": Model("deepseek2", "Q4_0", merged=True),
    "recurrent": Model("nemotron_h_moe", "BF16", layers=4),
    "dense": Model("qwen3", "Q8_0", experts=0, top_k=0),
}


@pytest.fixture
def path(tmp_path):
    return MODELS["experts"].write(tmp_path / "model.gguf")


def trials(report):
    return report["advice"] + report["no_gain"]


@pytest.mark.parametrize("name", MODELS)
def test_every_matrix_that_a_token_reads_is_counted(tmp_path, name):
    model = MODELS[name]
    path = model.write(tmp_path / "model.gguf")
    wanted = {"experts": 0, "dense": 0, "output": 0}
    for tensor in gguf.GGUFReader(path).tensors:
        if "_exps" in tensor.name:
            wanted["experts"] += tensor.n_bytes * model.top_k // model.experts
        elif len(tensor.shape) == 2 and not any(
            word in tensor.name for word in ("embd", "conv", "norm", "ssm_a", "ssm_d")
        ):
            wanted["dense" if "blk" in tensor.name else "output"] += tensor.n_bytes

    report = tool_json(*QUICK, "-m", path)
    assert list(report)[:2] == ["generation_tokens_per_second", "prompt_tokens_per_second"]
    assert report["model"]["bytes_per_token"] == wanted
    assert report["model"]["bytes"] == path.stat().st_size
    assert report["attention"] == ("partly estimated" if name == "recurrent" else "estimated")
    for phase, shares in report["time_shares"].items():
        speed = f"{phase}_tokens_per_second"
        assert sum(shares.values()) == pytest.approx(1, 1e-4) and report[speed] > 0
        assert [shares[part] > 0 for part in wanted] == [size > 0 for size in wanted.values()]
        beside_gpu = report["with_gpu"][speed]
        assert beside_gpu is None if name == "dense" else beside_gpu > report[speed]


def test_other_quantizations_have_the_sizes_of_their_files(tmp_path, path):
    report = tool_json(*QUICK, path, "-t", 3, "-c", 4096)
    assert (report["machine"]["threads"], report["context"]) == (3, 4096)
    assert report["model"]["attention_products_per_position"] == 2 * 2 * 4 * 64
    sizes = {
        each["dtype"]: each["bytes"] for each in trials(report) if each["change"] == "quantization"
    }
    assert sorted(sizes) == ["Q4_0", "Q4_K_M", "Q6_K"]
    for dtype, size in sizes.items():
        real = Model(experts_format=dtype, dense_format=dtype, output_format="Q6_K").write(
            tmp_path / dtype
        )
        # This file stores its embedding like its output matrix, which llama.cpp would not.
        excess = 0 if dtype == "Q6_K" else 259 * (210 - 144)
        assert size == pytest.approx(real.stat().st_size - excess, 1e-4)
    default = tool_json("info")["threads"]["chosen"]
    assert default == 3 or default in [each["threads"] for each in trials(report)]
    for each in report["advice"]:
        assert any(
            each[f"{phase}_gain"] * (1 - each[f"{phase}_spread"]) > 1
            for phase in ("generation", "prompt")
        )


def test_a_folder_without_attention_says_that_it_is_left_out(tmp_path):
    layer = Layer(shared=True, architecture="qwen2moe")
    folder = write_layer(tmp_path, layer, "int4")
    report = tool_json(*QUICK, folder)
    assert report["attention"] == "left out" and "from_pretrained" in report["command"]
    assert report["model"]["dtype"] == "INT4" and report["model"]["bytes_per_token"]["dense"] > 0


def test_a_preset_fits_one_screen_and_shows_progress_on_a_terminal_alone(path):
    result = tool(*QUICK, "--preset", "granite-3.1-1b-a400m", "--dtype", "q5_k_m")
    lines = result.stdout.splitlines()
    assert "24 layers, random weights in Q5_K_M" in lines[0] and not result.stderr
    assert len(lines) <= 30 and all(len(line) <= 80 for line in lines[2:] if "exec" not in line)
    reader, terminal = pty.openpty()
    words = [BUILD / "cpumoe", *map(str, QUICK), path]
    subprocess.run(words, stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    assert b"timing other quantizations" in os.read(reader, 4096)


def test_the_report_is_one_page_in_which_a_path_stays_text(tmp_path, path):
    odd = path.rename(tmp_path / '<script>it\'s & "é" $HOME.gguf')
    report = tool_json(*QUICK, odd, "--report", tmp_path / "report.html")
    assert str(odd) in shlex.split(report["command"])
    page = ElementTree.parse(tmp_path / "report.html")
    assert page.findtext("body/pre") == report["command"] and not page.findall(".//script")
    assert not page.findall(".//*[@src]") and not page.findall(".//*[@href]")
    time, gains, _ = page.findall("body/svg")
    assert len(gains.findall("g")) == len(trials(report))
    widths = [float(bar.get("width")) for bar in time.findall("rect[@height='28.0']")][:6]
    shares = report["time_shares"]["generation"].values()
    assert np.divide(widths, sum(widths)) == pytest.approx(list(shares), abs=1e-3)


def test_the_report_may_go_to_a_pipe_and_never_over_the_model(path):
    assert ElementTree.fromstring(tool(*QUICK, path, "--report", "-").stdout).tag == "html"
    assert "model's files" in refusal(*QUICK, path, "--report", path)
    assert "No such file" in refusal(*QUICK, path, "--report", path.parent / "no/report.html")
    assert "both want" in refusal(*QUICK, path, "--report", "-", "--json")


def test_a_model_larger_than_memory_is_told_so_and_what_would_fit():
    """The model's experts are holes in its file. That isn't put in /tmp, which may itself be
    memory."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    experts = int(1.2 * memory) // (3 * 2 * 2**22)
    if experts > 65536:
        pytest.skip("no layer is larger than this machine's memory")
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        writer = gguf.GGUFWriter(Path(folder, "model.gguf"), "qwen3moe")
        writer.add_expert_used_count(2)
        for role in "gate", "up", "down":
            shape = experts, 2048, 2048
            writer.add_tensor_info(
                f"blk.0.ffn_{role}_exps.weight", shape, np.float16, experts * 2**23
            )
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        writer.close()
        os.truncate(writer.path, writer.path.stat().st_size + 32 + 3 * experts * 2**23)
        report = tool_json(*QUICK, writer.path)
    assert report["limits"][0]["cause"] == "memory_size"
    assert report["machine"]["disk_gbs"] > 0 and report["time_shares"]["generation"]["disk"] > 0
    assert "huge_pages" not in [each["change"] for each in trials(report)]
    assert any(each["bytes"] < report["machine"]["memory_bytes"] for each in trials(report))
