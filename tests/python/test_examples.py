"""The examples that bring their own weights."""

import sys

from common import BUILD, ROOT, succeed


def test_the_python_example_agrees_with_numpy():
    env = {"PYTHONPATH": str(BUILD / "python")}
    assert "agrees" in succeed(sys.executable, ROOT / "examples/own_weights.py", env=env).stdout


def test_the_c_example_weights_each_expert_as_given(tmp_path):
    source, library = ROOT / "examples/own_weights.c", BUILD / "libcpumoe.a"
    flags = "-std=c11", "-Wall", "-pedantic", "-Werror", f"-I{ROOT}/include", "-pthread"
    succeed("cc", *flags, source, library, "-o", tmp_path / "example")
    printed = [float(word) for word in succeed(tmp_path / "example").stdout.split()]
    assert printed == [0.75 * 3 * 5 + 0.25 * 1, 0.75 * 3 * 6 + 0.25 * 2, 2 * 4 * 3, 2 * 4 * 4]
