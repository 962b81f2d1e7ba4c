"""The build by MinGW-w64, under Wine."""

import json
import os
import re
import subprocess

import numpy as np
import pytest
from checkpoints import write_layer
from common import BUILD, CACHE, ROOT, execute, run_layer, run_words, succeed, tool
from numpy_model import Layer

pytestmark = pytest.mark.xdist_group("wine")
WINDOWS = BUILD / "windows"
WINE = {
    "WINEPREFIX": str(CACHE / "wine"),
    "WINEDEBUG": "-all",
    "WINEDLLOVERRIDES": "mscoree,mshtml=",
    "LC_ALL": "C.UTF-8",
    "WINEPATH": str(WINDOWS),
}


def wine(*words, run=succeed):
    return run("wine", WINDOWS / "cpumoe.exe", *words, env=WINE, timeout=600)


def test_check_has_the_same_hashes_on_every_rung():
    words = "check", "--quick", "--seed", 1
    assert wine(*words).stdout == tool(*words).stdout


@pytest.mark.parametrize("kind", ["split", "folder"])
def test_a_layer_from_files_has_the_same_bytes(tmp_path, kind):
    folder, layer = tmp_path / "模型 é", Layer(formats=("Q4_K", "IQ3_S", "Q8_0"), hidden=256)
    folder.mkdir()
    if kind == "split":
        layer.write(folder, split_max_tensors=2)
        model = max(folder.glob("*.gguf"))
    else:
        model = write_layer(folder / "model", layer, "gptq-desc-act", shards=2)
        (model / "model.safetensors.index.json").unlink()
    x = layer.tokens(40)
    wanted = run_layer(model, x)
    (folder / "y.npy").write_text("to be replaced")
    wine(*run_words(model, x))
    assert np.load(folder / "y.npy").tobytes() == wanted.tobytes() and not list(
        folder.glob("*.part")
    )


def test_output_destroys_nothing_and_pipes_carry_bytes(tmp_path):
    layer = Layer(formats=("Q8_0",) * 3)
    model, x = layer.write(tmp_path), layer.tokens(400)
    run_layer(model, x)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name in "model.gguf", "input.npy":
        assert wine(*run_words(model, x), "--output", tmp_path / name, run=execute).returncode == 1
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before

    words = "wine", WINDOWS / "cpumoe.exe", *run_words(model, x), "--input", "-", "--output", "-"
    piped = subprocess.check_output(
        [*map(str, words)], input=before[tmp_path / "input.npy"], env=os.environ | WINE
    )
    assert piped == before[tmp_path / "y.npy"]


def test_advise_works(tmp_path):
    words = "advise", Layer().write(tmp_path), "--seconds", 1, "--report", tmp_path / "report.html"
    assert json.loads(wine(*words, "--json").stdout)["generation_tokens_per_second"] > 0
    assert (tmp_path / "report.html").read_text().endswith("</html>\n")


def test_info_bench_and_errors_work(tmp_path):
    assert json.loads(wine("info", "--json").stdout)["threads"]["chosen"] >= 1
    assert (
        json.loads(
            wine("bench", Layer().write(tmp_path), "--batch", 1, "--reps", 1, "--json").stdout
        )["results"][0]["gbs"]
        > 0
    )
    result = wine("info", tmp_path / "missing.gguf", run=execute)
    assert result.returncode == 1 and "missing.gguf: File not found" in result.stderr


def test_the_dll_serves_the_readmes_example_and_exports_only_the_interface(tmp_path):
    (tmp_path / "example.c").write_text(
        re.search(r"```c\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    )
    succeed(
        "x86_64-w64-mingw32-gcc-posix",
        f"-I{ROOT}/include",
        "example.c",
        WINDOWS / "libcpumoe.dll.a",
        cwd=tmp_path,
    )
    layer = Layer()
    printed = succeed("wine", tmp_path / "a.exe", layer.write(tmp_path), env=WINE).stdout
    assert float(printed) == pytest.approx(layer(np.eye(1, layer.hidden))[0, 0], 1e-4)

    tables = succeed("x86_64-w64-mingw32-objdump", "-p", WINDOWS / "libcpumoe.dll").stdout
    exported = re.findall(
        r"\[ *\d+\] (\w+)\n",
        tables.split("[Ordinal/Name Pointer] Table")[1].split("\n\n")[0] + "\n",
    )
    assert sorted(exported) == sorted(
        succeed("nm", "-D", "--defined-only", "-j", BUILD / "libcpumoe.so").stdout.split()
    )
    assert set(re.findall(r"DLL Name: (\S+)", tables.lower().replace("dll name", "DLL Name"))) == {
        "kernel32.dll",
        "msvcrt.dll",
    }
