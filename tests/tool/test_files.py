"""GGUF and .npy files as users have them, sound and damaged."""

import os
import re
import resource
import struct

import numpy as np
import pytest
from checkpoints import write_layer
from common import BUILD, execute, refusal, relative_error, run_layer, run_words, tool, tool_json
from numpy_model import Layer

LAYER = Layer(formats=("Q8_0", "Q4_0", "F16"))
X = LAYER.tokens(6).astype(np.float16)
DOWN = b"blk.0.ffn_down_exps.weight"


@pytest.fixture
def model(tmp_path):
    return LAYER.write(tmp_path)


def patch(path, after, skip, data):
    """Overwrites the bytes that lie `skip` beyond the first occurrence of `after`."""
    content = bytearray(path.read_bytes())
    at = content.index(after) + len(after) + skip
    content[at : at + len(data)] = data
    path.write_bytes(content)


@pytest.mark.parametrize("dtype", ["<f2", "<f4", "<f8", ">f4", ">f8"])
@pytest.mark.parametrize("order", "CF")
def test_input_may_be_any_float_in_either_order(model, dtype, order):
    y = run_layer(model, X.astype(dtype, order))
    assert y.dtype == np.float32 and y.shape == X.shape
    assert y.tobytes() == run_layer(model, X.astype(np.float32)).tobytes()


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_later_npy_versions_read_alike(model, version):
    wanted = run_layer(model, X)
    words = run_words(model, X)
    with open(model.parent / "input.npy", "wb") as file:
        np.lib.format.write_array(file, X, version)
    tool(*words)
    assert np.array_equal(np.load(model.parent / "y.npy"), wanted)


def test_input_may_be_a_single_row_or_none(model):
    assert np.array_equal(run_layer(model, X[2]), run_layer(model, X)[2:3])
    assert run_layer(model, X[:0]).shape == (0, LAYER.hidden)


@pytest.mark.parametrize("shape", [(1, 6), (2, 3), (1, 1, 1, 3, 1, 2, 1)])
@pytest.mark.parametrize("order", "CF")
def test_arrays_keep_their_batch_axes(model, shape, order):
    ids, weights = np.arange(12).reshape(6, 2) % 8, np.linspace(-1, 2, 12).reshape(6, 2)
    wanted = run_layer(model, X, ids=ids, weights=weights)
    x, ids, weights = (np.array(a.reshape(*shape, -1), order=order) for a in (X, ids, weights))
    assert np.array_equal(run_layer(model, x, ids=ids, weights=weights), wanted.reshape(x.shape))


@pytest.mark.parametrize("dtype", ["i1", "<i4", "<i8", ">i8"])
def test_routes_may_be_given(model, dtype):
    ids = np.array([[0, 1, 7], [3, 3, -1], [-1, -1, -1]] * 2, dtype, order="F")
    weights = np.linspace(-1, 2, 18).reshape(6, 3)
    y = run_layer(model, X, ids=ids, weights=weights)
    assert relative_error(y, LAYER(X, ids, weights)) < 0.02
    assert y[2].tobytes() == bytes(4 * LAYER.hidden)
    assert np.array_equal(run_layer(model, X[0], ids=ids[0], weights=weights[0])[0], y[0])


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"x": X[:, :60]}, "rows of 60; expected 64"),
        ({"x": X.reshape((1,) * 7 + X.shape)}, "limit of 8 dimensions"),
        ({"x": X[0, 0]}, "single number"),
        ({"x": X.astype(int)}, "integer"),
        ({"x": X.astype(complex)}, "<c16"),
        ({"x": X.astype(object)}, "|O"),
        ({"x": X, "layer": 1}, "no layer 1"),
        ({"x": X, "ids": np.zeros((6, 2), int)}, "--weights is missing"),
        ({"x": X, "ids": np.zeros((5, 2), int), "weights": np.ones((5, 2))}, "6 tokens"),
        ({"x": X, "ids": np.zeros((6, 2), int), "weights": np.ones((6, 3))}, "expected 6 x 2"),
        ({"x": X, "ids": np.zeros((6, 2)), "weights": np.ones((6, 2))}, "integer ids"),
        ({"x": X, "ids": np.full((6, 2), 8), "weights": np.ones((6, 2))}, "expert 8"),
        ({"x": X, "ids": np.full((6, 2), 2**32), "weights": np.ones((6, 2))}, "4294967296"),
        (
            {"x": X, "ids": np.full((6, 2), 2**64 - 1, "u8"), "weights": np.ones((6, 2))},
            "out of range",
        ),
    ],
)
def test_bad_arrays_are_named_and_the_old_output_stays(model, arrays, words):
    (model.parent / "y.npy").write_text("precious")
    assert words in refusal(*run_words(model, **arrays))
    assert (model.parent / "y.npy").read_text() == "precious"


def test_an_npy_file_cut_anywhere_is_refused(model):
    words, path = run_words(model, X), model.parent / "input.npy"
    whole = path.read_bytes()
    for length in [*range(0, 140, 3), len(whole) - 1]:
        path.write_bytes(whole[:length])
        assert "cut short" in refusal(*words)


@pytest.mark.parametrize("small_first_shard", [False, True])
def test_a_split_file_opens_by_any_part_and_a_missing_part_is_named(model, small_first_shard):
    wanted = run_layer(model, X)
    LAYER.write(model.parent, split_max_tensors=2, small_first_shard=small_first_shard)
    parts = sorted(model.parent.glob("model-*.gguf"))
    assert len(parts) == 2 + small_first_shard
    for part in parts:
        assert np.array_equal(run_layer(part, X), wanted)
    parts[1].unlink()
    assert parts[1].name in refusal("info", parts[0])
    assert "must end in -00001-of-" in refusal("info", parts[0].rename(model))


@pytest.mark.parametrize(("number", "words"), [(0, "is part 1 of 2"), (2, "is part 3 of 2")])
def test_a_part_with_anothers_number_is_named(model, number, words):
    LAYER.write(model.parent, split_max_tensors=2)
    first, second = sorted(model.parent.glob("model-*.gguf"))
    patch(second, b"split.no", 4, struct.pack("<H", number))
    assert words in refusal("info", second if number else first)


def test_other_alignments_and_a_vocabulary_change_nothing(model):
    wanted = run_layer(model, X)
    keys = {"tokenizer.ggml.tokens": ["a", "é"] * 999, "nested": [[1, 2], [3]]}
    for alignment in 2, 4096:
        assert np.array_equal(
            run_layer(LAYER.write(model.parent, keys, alignment=alignment), X), wanted
        )


def test_a_tensor_may_lie_past_four_gibibytes(model):
    wanted, whole = run_layer(model, X), model.read_bytes()
    patch(model, DOWN, 4 + 3 * 8 + 4 + 4, struct.pack("<I", 1))
    with open(model, "r+b") as file:
        file.seek(2**32)
        file.write(whole)
    assert np.array_equal(run_layer(model, X), wanted)
    model.unlink()


def test_a_gguf_file_cut_anywhere_is_refused(model):
    whole = model.read_bytes()
    for length in [*range(1, 500, 7), *range(500, len(whole), 4999), len(whole) - 1]:
        model.write_bytes(whole[:length])
        assert "cut short" in refusal("info", model)


@pytest.mark.parametrize(
    ("after", "skip", "data", "words"),
    [
        (b"", 0, b"PK\3\4", "not a GGUF file"),
        (b"GGUF", 0, struct.pack("<I", 9), "version 9"),
        (b"GGUF", 0, struct.pack(">I", 3), "big-endian"),
        (b"GGUF", 4, struct.pack("<Q", 2**40), "past the limits"),
        (b"GGUF", 12, struct.pack("<Q", 2**63), "past the limits"),
        (b"general.architecture", 0, struct.pack("<I", 13), "unknown type 13"),
        (b"general.archi", 0, b"x", "general.architecture is missing"),
        (b"general.architecture", 4, struct.pack("<Q", 2**64 - 1), "damaged"),
        (b"general.architecture", 12, b"\x1b[2Jq\xffen", 'unknown architecture "?[2Jq?en"'),
        (b"expert_used_count", 4, struct.pack("<I", 9), "expert_used_count"),
        (b"expert_count", 4, struct.pack("<I", 7), "expert_count is 7"),
        (DOWN, 0, struct.pack("<I", 5), "5 dimensions"),
        (DOWN, 4, struct.pack("<Q", 0), "zero"),
        (DOWN, 4, struct.pack("<Q", 2**62), "cut short"),
        (DOWN, 4, struct.pack("<Q", 16), "ffn_gate_exps.weight: its shape"),
        (DOWN, 28, struct.pack("<I", 12), "rows of 32 are not a multiple of 256"),
        (DOWN, 28, struct.pack("<I", 137), "type 137"),
        (DOWN, 32, b"\1", "alignment"),
        (b"blk.0.ffn_u", 0, b"x", "blk.0.ffn_up_exps.weight is missing"),
    ],
)
def test_damage_to_a_gguf_file_is_named(model, after, skip, data, words):
    patch(model, after, skip, data)
    assert words in refusal(*run_words(model, X))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"{}.swiglu_clamp_exp": [1.0, 2.0]}, "has 2 values, and none for layer 2"),
        ({"{}.expert_count": 8.5}, "is 8.5; expected a whole number"),
        ({"{}.expert_count": [8, 8, -8]}, "is -8; expected a whole number"),
        ({"{}.expert_count": "8"}, "stored as a string"),
    ],
)
def test_a_key_that_holds_no_fit_number_is_named(tmp_path, keys, words):
    model = Layer("deepseek4", gating=4, index=2).write(tmp_path, keys)
    assert words in refusal(*run_words(model, X, layer=2))


def test_what_is_no_model_is_named(tmp_path):
    path = tmp_path / "model.gguf"
    assert "No such file" in refusal("info", path)
    path.touch()
    assert "empty" in refusal("info", path)
    path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n")
    assert "Git LFS pointer" in refusal("info", path)
    assert "power of two" in refusal("info", LAYER.write(tmp_path, {"general.alignment": 24}))
    os.mkfifo(tmp_path / "pipe")
    assert "not a regular file" in refusal("info", tmp_path / "pipe")


def test_a_name_on_the_hub_is_found_in_its_cache(tmp_path):
    def snapshot(name):
        (tmp_path / f"hub/models--org--{name}/refs").mkdir(parents=True)
        (tmp_path / f"hub/models--org--{name}/refs/main").write_text("a" * 40)
        (folder := tmp_path / f"hub/models--org--{name}/snapshots" / ("a" * 40)).mkdir(parents=True)
        return folder

    def described(name):
        return tool_json("info", "-m", name, env=env)["model"]

    env = {"HF_HUB_CACHE": "", "HUGGINGFACE_HUB_CACHE": "", "HF_HOME": str(tmp_path)}
    assert "hf download org/moe\n" in refusal("info", "org/moe:Q8_0", env=env)
    assert "hf download" not in refusal("info", "models/moe.gguf", env=env)
    write_layer(snapshot("floats"), Layer())
    assert described("org/floats")["architecture"] == "qwen3_moe"

    LAYER.write(folder := snapshot("moe")).rename(folder / "moe-F16.gguf")
    assert described("org/moe")["files"] == 1
    (folder / "BF16").mkdir()
    LAYER.write(folder / "BF16", split_max_tensors=2)
    for part in list(folder.glob("BF16/*")):
        part.rename(part.with_name(part.name.replace("model", "moe-BF16")))
    assert [described(f"org/moe:{tag}")["files"] for tag in ("f16", "BF16")] == [1, 2]
    assert "matches 2 GGUF files" in refusal("info", "org/moe", env=env)
    assert "has Q8_0 in its name" in refusal("info", "org/moe:Q8_0", env=env)


def test_too_little_memory_is_named_in_megabytes(model):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (2**26, 2**26))

    words = "bench", model, "--threads", 1
    assert re.search(r"out of memory.* \d+ MB", refusal(*words, preexec_fn=limit))


def test_a_layer_needs_only_its_own_tensors(tmp_path):
    layer = Layer(index=5)
    layer.tensors["foreign"] = np.zeros(32, np.float32), "F32"
    model = layer.write(tmp_path)
    patch(model, b"foreign", 12, struct.pack("<I", 137))
    assert relative_error(run_layer(model, X, layer=5), layer(X)) < 1e-5
    assert "dense" in refusal(*run_words(model, X, layer=4))


def test_a_layer_that_routes_by_a_token_table_needs_ids(tmp_path):
    layer = Layer("deepseek4", gating=4)
    layer.tensors["blk.0.ffn_gate_tid2eid.weight"] = np.zeros((9, 2), np.int32), "I32"
    model = layer.write(tmp_path)
    assert "--ids" in refusal(*run_words(model, X))
    assert tool_json("info", model)["model"]["layers"][0]["router"] is None


def test_random_damage_to_a_header_never_crashes(tmp_path):
    layer = Layer(
        "deepseek4", ("Q8_0", "Q4_0", "F16"), groups=(4, 2), clamp=2.0, shared=True, scales=True
    )
    model = layer.write(tmp_path)
    words, rng = run_words(model, X), np.random.default_rng(0)
    for path, header_bytes in (model, 1300), (tmp_path / "input.npy", 80):
        sound = path.read_bytes()
        for _ in range(400):
            damaged = np.frombuffer(sound, np.uint8).copy()
            damaged[rng.integers(0, header_bytes, 2)] = rng.choice([0, 1, 9, 32, 57, 128, 255], 2)
            path.write_bytes(damaged)
            result = execute(BUILD / "cpumoe", *words)
            assert (result.returncode, result.stderr.count("\n")) in ((0, 0), (1, 1)), result.stderr
        path.write_bytes(sound)
