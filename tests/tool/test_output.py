"""Output never destroys anything, and pipes work both ways."""

import io
import os
import resource
import signal
import subprocess

import numpy as np
import pytest
from checkpoints import write_layer
from common import BUILD, refusal, run_layer, run_words, tool
from numpy_model import Layer

LAYER = Layer(formats=("Q8_0",) * 3)
X = LAYER.tokens(6)


@pytest.fixture
def model(tmp_path):
    return LAYER.write(tmp_path)


def saved(*arrays):
    stream = io.BytesIO()
    for array in arrays:
        np.save(stream, array)
    return stream.getvalue()


def command(model, *more, x=X):
    return [str(word) for word in (BUILD / "cpumoe", *run_words(model, x), *more)]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_no_file_of_a_model_and_no_input_is_overwritten_by_any_name(tmp_path):
    LAYER.write(tmp_path, split_max_tensors=2)
    folder = write_layer(tmp_path / "folder", Layer(), shards=2)
    parts = sorted(tmp_path.glob("*.gguf"))
    for model, files in (parts[0], parts), (folder, list(folder.iterdir())):
        words = run_words(model, X, ids=np.zeros((6, 1), int), weights=np.ones((6, 1)))
        before = contents(tmp_path)
        for file in *files, *tmp_path.glob("*.npy"):
            assert "name another" in refusal(*words, "--output", file)
            for make in os.symlink, os.link:
                make(file, tmp_path / "alias")
                assert "name another" in refusal(*words, "--output", tmp_path / "alias")
                os.remove(tmp_path / "alias")
        assert contents(tmp_path) == before


def test_a_link_stays_and_its_file_is_written_even_if_new(model):
    wanted, link = saved(run_layer(model, X)), model.parent / "link"
    link.symlink_to("second")
    (model.parent / "second").symlink_to(model.parent / ("n" * 255))
    for _ in "new", "existing":
        tool(*run_words(model, X), "--output", link)
        assert link.is_symlink() and (model.parent / ("n" * 255)).read_bytes() == wanted


def test_an_output_that_cant_be_written_is_named(model):
    (model.parent / "loop").symlink_to("loop")
    for name, cause in ("loop", "symbolic links"), ("no/y.npy", "No such file"), ("", "a folder"):
        assert cause in refusal(*run_words(model, X), "--output", model.parent / name)
    assert "No space" in refusal(*run_words(model, X), "--output", "/dev/full")


@pytest.mark.parametrize("name", ["-", "/dev/stdout", "/dev/fd/{}", "all.npy"])
def test_a_redirected_output_keeps_its_earlier_bytes(model, name):
    wanted, path = saved(run_layer(model, X)), model.parent / "all.npy"
    path.write_bytes(b"earlier")
    with open(path, "ab") as file:
        stream = {"pass_fds": [file.fileno()]} if "{}" in name else {"stdout": file}
        words = command(model, "--output", name.format(file.fileno()))
        subprocess.run(words, check=True, cwd=model.parent, **stream)
    assert path.read_bytes() == b"earlier" + wanted


def test_arrays_may_follow_each_other_through_a_pipe(model):
    x = LAYER.tokens(3000)
    ids, weights = np.arange(3000)[:, None] % 8, np.ones((3000, 1))
    wanted = saved(run_layer(model, x, ids=ids, weights=weights))
    words = command(model, "--input", "-", "--ids", "-", "--weights", "-", "--output", "-")
    assert subprocess.check_output(words, input=saved(x, ids, weights)) == wanted
    words = command(model, "--input", "/dev/stdin", "--output", "-")
    assert subprocess.check_output(words, input=saved(X)) == saved(run_layer(model, X))


def test_endless_input_that_is_no_array_is_refused(model):
    assert "not a .npy file" in refusal(*run_words(model, X), "--input", "/dev/zero")


def test_a_full_disk_leaves_the_old_output_and_no_litter(model):
    words = run_words(model, X)
    (model.parent / "y.npy").write_text("precious")
    message = refusal(
        *words, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
    )
    assert "can't write" in message
    assert (model.parent / "y.npy").read_text() == "precious"
    assert sorted(os.listdir(model.parent)) == ["input.npy", "model.gguf", "y.npy"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_leaves_a_whole_file_or_none(model, number):
    folder, x = model.parent / "results", np.zeros((200_000, LAYER.hidden), np.float16)
    folder.mkdir()
    words = command(model, "--output", folder / "y.npy", x=x)
    process = subprocess.Popen(words, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    while process.poll() is None and not os.listdir(folder):
        pass
    process.send_signal(number)
    assert process.wait() in (0, -number)
    assert all(np.load(path).shape == x.shape and path.name == "y.npy" for path in folder.iterdir())
