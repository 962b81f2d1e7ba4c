"""Each limit that docs/models.md states is the real one: input at it works, and none past it."""

import json
import re
import struct

import numpy as np
import pytest
from checkpoints import write_layer
from common import ROOT, refusal, run_words, tool
from numpy_model import Layer
from safetensors.numpy import save_file

LAYER = Layer()


def string(text):
    return struct.pack("<Q", len(text)) + text.encode()


def bare_gguf(folder, *values):
    """Writes a GGUF file that has only keys: the architecture, and one for each of `values`, which
    is a key's type and value as bytes."""
    keys = [string("general.architecture") + struct.pack("<I", 8) + string("llama")]
    keys += [string(str(number)) + value for number, value in enumerate(values)]
    (folder / "m.gguf").write_bytes(b"GGUF" + struct.pack("<IQQ", 3, 0, len(keys)) + b"".join(keys))
    return "info", folder / "m.gguf"


def with_keys(folder, count):
    return bare_gguf(folder, *[bytes(5)] * (count - 1))


def with_strings(folder, count):
    """A file with this many strings. They are empty, so they can be a hole at the file's end."""
    words = bare_gguf(folder, struct.pack("<IIQ", 9, 8, count - 1))
    with open(words[1], "ab") as file:
        file.truncate(file.tell() + 8 * count)
    return words


def with_arrays(folder, depth):
    nested = 7
    for _ in range(depth):
        nested = [nested]
    return "info", LAYER.write(folder, {"nested": nested})


def with_config(folder, edit):
    path = write_layer(folder, LAYER) / "config.json"
    path.write_text(edit(path.read_text()))
    return "info", folder


def with_json_depth(folder, depth):
    nested = "[" * (depth - 1) + "]" * (depth - 1)
    return with_config(folder, lambda text: f'{{"nested": {nested}, {text.lstrip()[1:]}')


def with_layers(folder, count):
    return with_config(
        folder, lambda text: json.dumps(json.loads(text) | {"num_hidden_layers": count})
    )


def with_dimensions(folder, count):
    write_layer(folder, LAYER).joinpath("model.safetensors").rename(folder / "first.safetensors")
    save_file({"odd": np.zeros((1,) * count, "f")}, folder / "second.safetensors")
    return "info", folder


def with_path(folder, length):
    return "info", str(LAYER.write(folder)).rjust(length, "/")


def with_threads(folder, count):
    return *run_words(LAYER.write(folder), LAYER.tokens(1)), "--threads", count


def with_npy_header(folder, kibibytes):
    words, length = run_words(LAYER.write(folder), LAYER.tokens(1)), 1024 * kibibytes - 12
    header = "{'descr': '<f4', 'fortran_order': False, 'shape': (64,)}".ljust(length).encode()
    (folder / "input.npy").write_bytes(
        b"\x93NUMPY\2\0" + struct.pack("<I", length) + header + bytes(256)
    )
    return words


LIMITS = {
    "Keys in a GGUF file": with_keys,
    "Strings in its header": with_strings,
    "Depth of its arrays": with_arrays,
    "Depth of JSON": with_json_depth,
    "Dimensions of a tensor | 4 in GGUF,": with_dimensions,
    "Path of a model": with_path,
    "Layers": with_layers,
    "Threads": with_threads,
    "Header of a .npy file": with_npy_header,
}


@pytest.mark.parametrize("row", LIMITS)
def test_a_stated_limit_is_the_real_one(tmp_path_factory, row):
    stated = re.search(rf"\| {re.escape(row)}[ |]+([\d,]+)", (ROOT / "docs/models.md").read_text())
    limit = int(stated[1].replace(",", ""))
    tool(*LIMITS[row](tmp_path_factory.mktemp("at"), limit))
    message = refusal(*LIMITS[row](tmp_path_factory.mktemp("past"), limit + 1))
    assert re.search(rf"\b({limit}|{1024 * limit})\b", message)
