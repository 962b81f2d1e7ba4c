"""`cpumoe exec`, with programs that stand in for a host. tests/hosts has the real ones."""

import os
import pty
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from common import BUILD, execute, succeed

EXEC = BUILD / "cpumoe", "exec", "--"
PLUGIN = str(BUILD / "libggml-cpumoe.so")
COUNT_SIGNALS = """
import os, signal, sys, time
signal.pthread_sigmask(signal.SIG_BLOCK, [number := int(sys.argv[1])])
print(os.getpid(), flush=True)
signal.sigwait([number])
time.sleep(0.5)
sys.exit(12 if signal.sigpending() else 11)
"""


def start(number, **options):
    """A program that waits for the signal, and exits with 11 if it came just once."""
    words = [*EXEC, sys.executable, "-c", COUNT_SIGNALS, str(int(number))]
    tool = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, **options)
    return tool, int(tool.stdout.readline())


def test_streams_arguments_and_status_pass_through(tmp_path):
    script = 'cat; printf "[%s]" "$@"; echo said >&2; exit 7'
    words = "sh", "-c", script, "sh", "--help", "", "a b"
    result = execute(*EXEC, *words, input="in", env={"TMPDIR": str(tmp_path)})
    assert (result.returncode, result.stdout) == (7, "in[--help][][a b]")
    assert result.stderr.startswith("said\ncpumoe: warning: sh never loaded the plug-in: ")
    assert result.stderr.count("\n") == 2 and not list(tmp_path.iterdir())


def test_the_users_own_preloads_and_backend_stay():
    env = {"LD_PRELOAD": f"libm.so.6 {PLUGIN}", "GGML_BACKEND_PATH": "other.so"}
    printed = succeed(*EXEC, "sh", "-c", "echo $LD_PRELOAD $GGML_BACKEND_PATH", env=env).stdout
    assert printed == f"libm.so.6:{PLUGIN} other.so\n"


def test_a_plugin_whose_path_has_a_space_is_still_preloaded(tmp_path):
    folder, temporary = tmp_path / "a b:c", tmp_path / "temporary"
    for each in folder, temporary:
        each.mkdir()
    for file in EXEC[0], PLUGIN:
        shutil.copy(file, folder)
    env = {"TMPDIR": str(temporary)}
    maps = succeed(folder / "cpumoe", "exec", "cat", "/proc/self/maps", env=env).stdout
    assert f"{folder}/libggml-cpumoe.so" in maps and not list(temporary.iterdir())


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1])
def test_a_signal_is_passed_on(number):
    tool, _ = start(number)
    tool.send_signal(number)
    assert tool.wait(60) == 11


def test_an_interrupt_from_the_terminal_arrives_once():
    keyboard, terminal = pty.openpty()
    tool, _ = start(
        signal.SIGINT,
        start_new_session=True,
        preexec_fn=lambda: os.open(os.ttyname(terminal), os.O_RDWR),
    )
    os.write(keyboard, b"\x03")
    assert tool.wait(60) == 11


def test_a_program_that_dies_of_a_signal_is_seen_to():
    assert execute(*EXEC, "sh", "-c", "kill -USR2 $$").returncode == -signal.SIGUSR2


def test_the_program_doesnt_outlive_a_killed_tool(tmp_path):
    tool, program = start(signal.SIGUSR1, env=os.environ | {"TMPDIR": str(tmp_path)})
    tool.kill()
    tool.wait()
    for _ in range(600):
        try:
            if ") Z" in Path(f"/proc/{program}/stat").read_text():
                return
        except (FileNotFoundError, ProcessLookupError):
            return
        time.sleep(0.1)
    pytest.fail("it is still running")


def test_a_program_that_cant_start_gives_a_shells_status(tmp_path):
    (tmp_path / "text").touch()
    for words, status, cause in [
        (["no-such-program\x1b"], 127, "can't run no-such-program?: No such file"),
        ([tmp_path / "missing"], 127, "No such file"),
        ([tmp_path / "text"], 126, "Permission denied"),
        ([], 2, "expected a program"),
    ]:
        result = execute(*EXEC, *words)
        assert result.returncode == status and cause in result.stderr
        assert result.stderr.count("\n") == 1
