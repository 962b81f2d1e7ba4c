"""What `cmake --install` and pip give, used from outside the checkout."""

import re
import sys

import numpy as np
import pytest
from common import BUILD, ROOT, execute, run_layer, succeed, tool
from numpy_model import Layer

LAYER = Layer()
README = (ROOT / "README.md").read_text()
WARNINGS = ["-Wall", "-pedantic", "-Werror"]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installed copy, which was moved afterwards, as packagers do."""
    folder = tmp_path_factory.mktemp("install")
    succeed("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "second")


def assert_example_works(program):
    printed = succeed(program, LAYER.write(program.parent)).stdout
    assert float(printed) == pytest.approx(LAYER(np.eye(1, LAYER.hidden))[0, 0], 1e-4)


def write_example(path):
    path.write_text(re.search(r"```c\n(.*?)```", README, re.S)[1])


@pytest.mark.parametrize("compiler", [["cc", "-std=c11", "-xc"], ["c++", "-std=c++20", "-xc++"]])
def test_the_readmes_example_builds_with_pkg_config(tmp_path, prefix, compiler):
    libraries = next(prefix.rglob("pkgconfig")).parent
    env = {"PKG_CONFIG_PATH": str(libraries / "pkgconfig")}
    flags = succeed("pkg-config", "--cflags", "--libs", "cpumoe", env=env).stdout.split()
    flags.append(f"-Wl,-rpath,{libraries}")
    write_example(tmp_path / "example.c")
    succeed(*compiler, *WARNINGS, "example.c", *flags, "-o", "example", cwd=tmp_path)
    assert "libcpumoe.so.0" in succeed("objdump", "-p", tmp_path / "example").stdout
    assert_example_works(tmp_path / "example")


@pytest.mark.parametrize("target", ["cpumoe::cpumoe", "cpumoe::static"])
def test_the_readmes_example_builds_with_cmake(tmp_path, prefix, target):
    write_example(tmp_path / "example.c")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.21)\nproject(example C)\n"
        "find_package(cpumoe 0.1 REQUIRED)\n"
        f"add_executable(example example.c)\ntarget_link_libraries(example {target})\n"
    )
    succeed("cmake", ".", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    succeed("cmake", "--build", tmp_path)
    assert_example_works(tmp_path / "example")


def test_the_tool_finds_the_plugin_that_was_installed_with_it(prefix):
    assert (
        succeed(prefix / "bin/cpumoe", "--plugin-path").stdout
        == f"{next(prefix.rglob('libggml-cpumoe.so'))}\n"
    )


def test_the_man_page_has_every_option(prefix):
    page = succeed(
        "man",
        "--warnings",
        "-l",
        prefix / "share/man/man1/cpumoe.1",
        env={"MANWIDTH": "999", "LC_ALL": "C"},
    )
    commands = re.findall(r"^  ([a-z]+)  ", tool("--help").stdout, flags=re.M)
    helps = tool("--help").stdout + "".join(tool(name, "--help").stdout for name in commands)
    assert not page.stderr
    assert set(re.findall(r"--[a-z-]+", page.stdout)) == set(re.findall(r"--[a-z-]+", helps))


def compare_abi(baseline):
    # With --headers-dir2, abidiff 2.2 passes over a field that moved.
    return execute("abidiff", baseline, BUILD / "libcpumoe.so")


def test_the_abi_is_the_baselines():
    result = compare_abi(ROOT / "tests/system/abi.xml")
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("name='CPUMOE_GPTQ' value='259'", "name='CPUMOE_GPTQ' value='300'"),
        ("cpumoe_wait", "cpumoe_gone"),
        (
            r"layout-offset-in-bits='\d+'(>\s*<var-decl name='input_stride')",
            r"layout-offset-in-bits='200'\1",
        ),
    ],
)
def test_that_comparison_finds_a_break(tmp_path, old, new):
    (tmp_path / "abi.xml").write_text(re.sub(old, new, (ROOT / "tests/system/abi.xml").read_text()))
    assert compare_abi(tmp_path / "abi.xml").returncode & 4


def test_pip_installs_the_package_the_command_and_the_plugin(tmp_path):
    """From a git URL, through a wheel, into an environment that has nothing else."""
    source, programs = tmp_path / "source", tmp_path / "venv/bin"
    files = succeed("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).stdout.splitlines()
    source.mkdir()
    succeed(
        "cp", "--parents", *(name for name in files if (ROOT / name).exists()), source, cwd=ROOT
    )
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in ["init"], ["add", "."], [*identity, "commit", "-m", "Test"]:
        succeed("git", *words, cwd=source)
    succeed(sys.executable, "-m", "venv", programs.parent)
    quickly = "--config-settings=cmake.define.CPUMOE_NATIVE=ON"  # other tests build every rung
    succeed(programs / "pip", "wheel", "--no-deps", quickly, f"git+file://{source}", cwd=tmp_path)
    succeed("rm", "-r", source)
    succeed(programs / "pip", "install", next(tmp_path.glob("cpumoe-*-py3-none-linux*.whl")))

    installed = succeed(programs / "pip", "freeze").stdout.splitlines()
    assert [re.split("[= ]", line)[0] for line in installed] == ["cpumoe", "numpy"]
    model = Layer(formats=("Q4_0",) * 3, index=3).write(tmp_path)
    wanted = run_layer(model, LAYER.tokens(2), layer=3)
    script = (
        "import cpumoe, numpy as np; print(cpumoe.plugin_path());"
        "np.save('y', cpumoe.load('model.gguf').layer(3)(np.load('input.npy')))"
    )
    (tmp_path / "y.npy").unlink()
    plugin = succeed(programs / "python", "-c", script, cwd=tmp_path).stdout
    assert np.array_equal(np.load(tmp_path / "y.npy"), wanted)
    assert (
        plugin == succeed(programs / "cpumoe", "--plugin-path").stdout and str(tmp_path) in plugin
    )
    assert "1 passed" in succeed(programs / "cpumoe", "check", "--quick", "--isa", "chosen").stdout
    assert list(tmp_path.glob("venv/lib/*/site-packages/cpumoe/py.typed"))
