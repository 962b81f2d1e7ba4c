"""The plug-in and `cpumoe exec` for Windows, with hosts built by MinGW-w64, under Wine."""

import shutil
from pathlib import Path

import pytest
from common import BUILD, CACHE, execute, succeed
from generated import Model
from hosts import DEBUG, HERE, counts_in, median_error, only_with_all_hosts

pytestmark = only_with_all_hosts

COMPILER = "x86_64-w64-mingw32-gcc-posix"
PLUGIN = BUILD / "windows/ggml-cpumoe.dll"
EXEC = BUILD / "windows/cpumoe.exe", "exec", "--"
LINKS_ITS_BACKEND, LOADS_ITS_BACKENDS = "windows-0.20", "windows-0.25"
WINE = {
    "WINEPREFIX": str(CACHE / "wine"),
    "WINEDEBUG": "-all",
    "WINEDLLOVERRIDES": "mscoree,mshtml=",
    "LC_ALL": "C.UTF-8",
}


def install(name, folder):
    """The host's libraries, its compiler's and our program in one folder, as in a release."""
    host = CACHE / "hosts" / name
    runtime = "libstdc++-6.dll", "libgcc_s_seh-1.dll", "libwinpthread-1.dll"
    found = [succeed(COMPILER, f"-print-file-name={each}").stdout.strip() for each in runtime]
    for library in (*host.glob("bin/*.dll"), *map(Path, found)):
        (folder / library.name).symlink_to(library)
    imports = host.glob("lib/*.dll.a")
    succeed(COMPILER, HERE / "logits.c", f"-I{host}/include", *imports, "-o", folder / "logits.exe")


def check_logits(folder, *prefix, env=None):
    model, program = Model(dense_format="Q4_K").write(folder / "model.gguf"), folder / "logits.exe"
    succeed("wine", program, ".own", model, env=WINE)
    log = succeed("wine", *prefix, program, ".ours", model, env=WINE | DEBUG | (env or {})).stderr
    assert 0 < median_error(model) < 0.03 and counts_in(log)[:, 0].sum() == 2 * 9
    assert log.count("cpumoe: running") == 1 and "cpumoe: warning" not in log
    assert "== 1 backends, 1 devices" in log and "CPU_REPACK model buffer" not in log


@pytest.mark.parametrize("host", [LINKS_ITS_BACKEND, LOADS_ITS_BACKENDS])
def test_exec_reaches_either_kind_of_build(tmp_path, host):
    install(host, tmp_path)
    check_logits(tmp_path, *EXEC)


def test_the_variable_works_alone(tmp_path):
    install(LOADS_ITS_BACKENDS, tmp_path)
    check_logits(tmp_path, env={"GGML_BACKEND_PATH": f"Z:{PLUGIN}"})


def test_a_copy_beside_the_hosts_cpu_backends_needs_no_variable(tmp_path):
    install(LOADS_ITS_BACKENDS, tmp_path)
    shutil.copy(PLUGIN, tmp_path / "ggml-cpu-cpumoe.dll")
    model, program = Model().write(tmp_path / "model.gguf"), tmp_path / "logits.exe"
    log = succeed("wine", program, ".ours", model, env=WINE).stderr
    assert log.count("cpumoe: running") == 1 and "== 1 backends, 1 devices" in log


def test_streams_arguments_and_status_pass_through(tmp_path):
    source = """#include <stdio.h>
        int main(int count, char **words) {
            putchar(getchar());
            while (*++words) printf("[%s]", *words);
            return 7;
        }"""
    succeed(COMPILER, "-xc", "-", "-o", tmp_path / "echo words.exe", input=source)
    words = "", "a b", 'say "hi"', "C:\\a b\\", "\\\\server\\", '\\"', "--help"
    result = execute("wine", *EXEC, tmp_path / "echo words", *words, input="x", env=WINE)
    assert (result.returncode, result.stdout) == (7, "x" + "".join(f"[{each}]" for each in words))
    assert "never loaded the plug-in" in result.stderr
    assert execute("wine", *EXEC, "no-such-program", env=WINE).returncode == 127
