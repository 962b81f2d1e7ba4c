"""The ways of loading the plug-in, and the hosts that it refuses."""

import shutil
import sys

import pytest
from common import BUILD, execute, succeed
from generated import Model
from hosts import (
    EXEC,
    LOADS_BACKENDS,
    NEWEST,
    OLDEST,
    PLUGIN,
    compare_logits,
    only_with_all_hosts,
)

PRELOAD, BACKEND_PATH = {"LD_PRELOAD": PLUGIN}, {"GGML_BACKEND_PATH": PLUGIN}
VARIABLES = pytest.mark.parametrize("env", [PRELOAD, BACKEND_PATH, PRELOAD | BACKEND_PATH])


@pytest.fixture
def model(tmp_path):
    return Model().write(tmp_path / "model.gguf")


@VARIABLES
@pytest.mark.parametrize("host", [OLDEST, NEWEST])
def test_llama_bench_takes_either_variable_and_keeps_its_devices(model, host, env):
    words = (
        host / "bin/llama-bench",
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
        "csv",
    )
    own, ours = succeed(*words), succeed(*words, env=env)
    assert ours.stderr.count("cpumoe: running") == 1 and len(ours.stdout.splitlines()) == 5
    assert (
        ours.stdout.splitlines()[1].split(str(model))[0]
        == own.stdout.splitlines()[1].split(str(model))[0]
    )


@only_with_all_hosts
@VARIABLES
def test_a_host_that_loads_its_backends_takes_either_variable(model, env):
    (error,), log, own_log = compare_logits(LOADS_BACKENDS, model, prefix=(), env=env)
    assert 0 < error < 0.03 and log.count("cpumoe: running") == 1
    assert log.splitlines()[-1] == own_log.splitlines()[-1] == "== 1 backends, 1 devices"


@only_with_all_hosts
@pytest.mark.parametrize(
    ("env", "line"),
    [({}, "running"), (PRELOAD | BACKEND_PATH, "running"), ({"CPUMOE_ISA": "mmx"}, "not used")],
)
def test_a_copy_beside_the_hosts_cpu_backends_needs_no_variable(tmp_path, model, env, line):
    shutil.copy(LOADS_BACKENDS / "bin/libggml-cpu.so", tmp_path / "libggml-cpu-x64.so")
    shutil.copy(PLUGIN, tmp_path / "libggml-cpu-cpumoe.so")
    (error,), log, _ = compare_logits(LOADS_BACKENDS, model, prefix=(), env=env, cwd=tmp_path)
    assert error < 0.03 and log.count(f"cpumoe: {line}") == 1
    assert log.endswith("== 1 backends, 1 devices\n")


ATTACH = "import cpumoe; cpumoe.attach_to_llama_cpp(); cpumoe.attach_to_llama_cpp();"


@pytest.mark.parametrize(("prefix", "attach"), [((), ATTACH), (EXEC, ""), (EXEC, ATTACH)])
def test_llama_cpp_python_takes_one_call_or_exec(model, prefix, attach):
    script = f"{attach} import llama_cpp; llama_cpp.Llama('{model}', verbose=False).eval([5, 6])"
    env = {"PYTHONPATH": str(BUILD / "python")}
    log = succeed(*prefix, sys.executable, "-c", script.strip(), env=env).stderr
    assert log.count("cpumoe: running") == 1 and "warning" not in log


def test_a_grandchild_counts_as_loaded(model):
    script = f"{NEWEST}/bin/llama-bench -m {model} -p 0 -n 1 -r 1; true"
    log = succeed(*EXEC, "sh", "-c", script).stderr
    assert "cpumoe: running" in log and "never loaded" not in log


def test_a_program_without_ggml_is_left_alone():
    assert succeed("true", env=PRELOAD).stderr == ""


def test_a_static_build_is_named_before_it_starts(tmp_path):
    """An executable with the bytes of the host's libggml-base inside it."""
    program = tmp_path / "llama-server"
    shutil.copy(shutil.which("echo"), program)
    with program.open("ab") as file:
        file.write((NEWEST / "lib/libggml-base.so").read_bytes())
    result = succeed(*EXEC, program, "started")
    assert result.stdout == "started\n" and result.stderr.count("\n") == 1
    assert "is a static build" in result.stderr


CHANGED_HOSTS = {
    "lays out its tensors": "void *ggml_set_name(char *tensor) { return tensor; }",
    "calls its backends": "void ggml_backend_free(void) {}",
    "came out differently": 'const char *ggml_op_desc(void) { return "REGLU"; }',
    "lacks ggml_version": "void ggml_init(void) {}",
    "no shared library": "",
}


@pytest.mark.parametrize("cause", CHANGED_HOSTS)
def test_a_host_that_fails_a_check_gets_one_line(tmp_path, cause):
    """Each case is the newest host with one function replaced, or a program that has only the given
    parts of ggml."""
    source = f"""#include <dlfcn.h>
        {CHANGED_HOSTS[cause]}
        int is_refused(void) {{
            void *(*init)(void) = dlsym(dlopen("{PLUGIN}", RTLD_NOW), "ggml_backend_init");
            return !init();
        }}"""
    real = f"-Wl,--no-as-needed,-rpath,{NEWEST}/lib", f"-L{NEWEST}/lib", "-lggml"
    libraries = () if cause in ("lacks ggml_version", "no shared library") else real
    succeed(
        "cc", "-shared", "-fPIC", "-xc", "-", *libraries, "-o", tmp_path / "host.so", input=source
    )
    script = f"import ctypes; exit(ctypes.CDLL('{tmp_path}/host.so').is_refused())"
    result = execute(*EXEC, sys.executable, "-c", script)
    assert result.returncode == 1 and result.stderr.count("\n") == 1
    assert result.stderr.startswith("cpumoe: not used: ") and cause in result.stderr
