"""Hugging Face folders: each format, the files as users have them, and damage."""

import json
import struct

import numpy as np
import pytest
from checkpoints import SCHEMES, compressed_settings, gptq_settings, write_layer
from common import float_tolerance, refusal, relative_error, run_layer, tool, tool_json
from numpy_model import Layer
from safetensors.numpy import load_file, save_file

RUNGS = tool_json("info")["isa"]["available"]
UP = "model.layers.0.mlp.experts.1.up_proj"


def layer_for(scheme, **shape):
    if scheme == "mxfp4":
        return Layer("gpt-oss", gating=3, renormalize=False, biases=True, clamp=7, **shape)
    return Layer(**shape)


@pytest.fixture
def folder(tmp_path):
    return write_layer(tmp_path / "model", Layer())


X = Layer().tokens(3)


def edit_config(folder, **changes):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes))


def edit_tensors(folder, changes):
    tensors = load_file(folder / "model.safetensors") | changes
    save_file(
        {name: each for name, each in tensors.items() if each is not None},
        folder / "model.safetensors",
    )


def edit_header(folder, edit):
    whole = (folder / "model.safetensors").read_bytes()
    end = 8 + struct.unpack("<Q", whole[:8])[0]
    header = edit(whole[8:end].decode()).encode()
    (folder / "model.safetensors").write_bytes(
        struct.pack("<Q", len(header)) + header + whole[end:]
    )


@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_format_matches_float64_and_has_the_same_bytes_everywhere(tmp_path, scheme):
    layer = layer_for(scheme, hidden=416, width=160, index=1)
    folder = write_layer(tmp_path / "model", layer, scheme, shards=3)
    x, name = layer.tokens(30), SCHEMES[scheme][0]
    y = run_layer(folder, x, layer=1)
    quantized = name not in ("F32", "F16", "BF16", "FP8", "MXFP8")

    assert tool_json("info", folder)["model"]["layers"][0]["formats"]["gate"] == name
    assert relative_error(y, layer(x)) < (0.02 if quantized else float_tolerance(name))
    assert run_layer(folder, x[5], "--threads", 1, layer=1).tobytes() == y[5].tobytes()
    for threads, rung in enumerate(RUNGS if quantized else [], 2):
        assert (
            run_layer(folder, x, "--isa", rung, "--threads", threads, layer=1).tobytes()
            == y.tobytes()
        )


def test_block_scales_as_many_as_the_rows_are_not_taken_for_one_a_row(tmp_path):
    layer = Layer(hidden=256, width=128 * 128, experts=1, top_k=1)
    folder, x = write_layer(tmp_path / "model", layer, "fp8"), layer.tokens(2)
    assert relative_error(run_layer(folder, x), layer(x)) < float_tolerance("FP8")


def test_gpt_oss_in_floats_is_read_transposed(tmp_path):
    layer = layer_for("mxfp4", hidden=72, width=20)
    assert (
        relative_error(
            run_layer(write_layer(tmp_path / "model", layer, "bf16"), x := layer.tokens(9)),
            layer(x),
        )
        < 1e-5
    )


@pytest.mark.parametrize("scheme", ["gptq", "gptq-desc-act"])
def test_only_desc_act_is_reordered_and_says_so(tmp_path, scheme):
    log = tool("info", write_layer(tmp_path / "model", Layer(), scheme)).stderr
    assert log.count("desc_act") == log.count("\n") == (scheme != "gptq")


@pytest.mark.parametrize("scheme", ["mxfp4", "gptq", "fp8"])
def test_bench_takes_a_folder(tmp_path, scheme):
    folder = write_layer(tmp_path / "model", layer_for(scheme), scheme)
    assert (
        tool_json("bench", folder, "--batch", 2, "--reps", 1)["results"][0]["dtype"]
        == SCHEMES[scheme][0]
    )


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: (
            '{"model_type": "wrapper", "vision_config": {"num_experts": 1}, "text_config": '
            + text
            + "}"
        ),
        lambda text: (
            '{"limit": [0.0, Infinity, -Infinity, NaN], "name": "\\"}\\u00e9é",' + text[1:]
        ),
        lambda text: text.replace("num_experts", "num\\u005fexperts").replace(": 8", ": 8.0e0"),
        lambda text: '{"num_experts": 3, "quantization_config": null,' + text[1:],
    ],
)
def test_a_config_as_users_save_it_reads_like_a_clean_one(folder, rewrite):
    wanted = run_layer(folder, X)
    (folder / "config.json").write_bytes(rewrite((folder / "config.json").read_text()).encode())
    assert np.array_equal(run_layer(folder, X), wanted)


def test_the_hubs_cache_of_links_opens_by_its_folder_or_any_file(tmp_path, folder):
    wanted = run_layer(folder, X)
    blobs, snapshot = write_layer(tmp_path / "blobs", Layer(), shards=2), tmp_path / "snapshot"
    snapshot.mkdir()
    for index, file in enumerate(list(blobs.iterdir())):
        (snapshot / file.name).symlink_to(f"../blobs/{index}")
        file.rename(blobs / str(index))
    (snapshot / "consolidated.safetensors").write_text("not in the index")
    for path in snapshot, snapshot / "config.json", snapshot / "model-00002-of-00002.safetensors":
        assert np.array_equal(run_layer(path, X), wanted)

    (snapshot / "model-00002-of-00002.safetensors").resolve().unlink()
    assert "model-00002-of-00002.safetensors: No such file" in refusal("info", snapshot)


def test_without_an_index_every_file_is_read(tmp_path, folder):
    parts = write_layer(tmp_path / "parts", Layer(), shards=3)
    (parts / "model.safetensors.index.json").unlink()
    (parts / "._model-00001-of-00003.safetensors").write_text("macOS was here")
    assert np.array_equal(run_layer(parts, X), run_layer(folder, X))


@pytest.mark.parametrize(
    "name",
    [
        "../model/model.safetensors",
        "{}/model/model.safetensors",
        "a/../../x",
        "..\\x",
        "C:x",
        "",
        "a\0b",
        7,
    ],
)
def test_an_index_cant_lead_out_of_its_folder(tmp_path, folder, name):
    parts = write_layer(tmp_path / "parts", Layer(), shards=2)
    index = {"weight_map": {"x": name.format(tmp_path) if isinstance(name, str) else name}}
    (parts / "model.safetensors.index.json").write_text(json.dumps(index))
    assert "no file within the folder" in refusal("info", parts)


def test_an_index_must_list_the_tensors(tmp_path):
    folder = write_layer(tmp_path / "model", Layer(), shards=2)
    (folder / "model.safetensors.index.json").write_text('{"metadata": {}}')
    assert "no weight_map" in refusal("info", folder)


def test_settings_may_be_in_the_quantizers_own_file(tmp_path):
    folder = write_layer(tmp_path / "model", Layer(), "gptq-v2")
    wanted = run_layer(folder, X)
    edit_config(folder, quantization_config=None)
    (folder / "quantize_config.json").write_text('{"bits": 4, "checkpoint_format": "gptq_v2"}')
    assert np.array_equal(run_layer(folder, X), wanted)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"quant_method": "awq", "version": "gemv"}, "awq with version gemv"),
        ({"quant_method": "bitsandbytes"}, "bitsandbytes"),
        ({"quant_method": "\x1b[2J"}, "[2J"),
        (gptq_settings(128, bits=3), "gptq with bits 3"),
        (gptq_settings(128, bits="four"), "expected a whole number"),
        (gptq_settings(96), "group_size 96"),
        (gptq_settings(128, checkpoint_format="marlin"), "marlin"),
        ({"quant_method": "modelopt", "quant_algo": "W4A8_AWQ"}, "W4A8_AWQ"),
        ({"quant_method": "fp8", "weight_block_size": [128, 100]}, "[128, 100]"),
        (compressed_settings("marlin-24"), "marlin-24"),
        (compressed_settings("pack-quantized", type="int", num_bits=6), "num_bits 6"),
        (compressed_settings("float-quantized", type="float", symmetric=False), "symmetric false"),
        (
            compressed_settings("pack-quantized")
            | {"transform_config": {"config_groups": {"R1": {}}}},
            "transform R1",
        ),
    ],
)
def test_any_other_quantization_is_refused_by_name(folder, settings, words):
    edit_config(folder, quantization_config=settings)
    assert words in refusal("info", folder)


@pytest.mark.parametrize(
    ("scheme", "changes", "words"),
    [
        ("f32", {f"{UP}.weight": None}, f"{UP} are missing"),
        ("f32", {f"{UP}.weight": np.zeros((32, 32), "f")}, "unlike the experts before"),
        ("f32", {f"{UP}.weight": np.zeros((32, 64), "e")}, "quantized unlike"),
        ("f32", {f"{UP}.weight": np.zeros((0, 64), "f")}, "never zero"),
        ("f32", {f"{UP}.weight": np.zeros((32, 64), "b")}, "is I8"),
        ("f32", {"model.layers.0.mlp.gate.weight": None}, "the router are missing"),
        (
            "f32",
            {"model.layers.0.mlp.gate.weight": np.zeros((9, 64), "f")},
            "expected 8 rows of 64",
        ),
        ("gptq", {f"{UP}.qzeros": np.zeros((1, 3), "i")}, "qzeros has 12 bytes"),
        ("gptq-desc-act", {f"{UP}.g_idx": np.zeros(64, "i")}, "32 columns in each group"),
        ("gptq-desc-act", {f"{UP}.g_idx": np.full(64, -1, "i")}, "32 columns in each group"),
        ("gptq-desc-act", {f"{UP}.g_idx": None}, "g_idx must have"),
        ("int4", {f"{UP}.weight_scale": np.zeros((32, 4), "f")}, "group_size of 16"),
        ("int4", {f"{UP}.weight_g_idx": np.zeros(64, "i")}, "weight_g_idx"),
        ("int4", {f"{UP}.weight_shape": np.array([32, 60])}, "rows of 60, which don't fill"),
        ("uint4", {f"{UP}.weight_zero_point": np.zeros((32, 2), "f")}, "zero_point is F32"),
        ("uint4", {f"{UP}.weight_zero_point": np.zeros((32, 1), "b")}, "a zero for each scale"),
        ("w8a8", {f"{UP}.weight": np.zeros((32, 48), "b")}, "48 are not a multiple of 32"),
    ],
)
def test_a_faulty_tensor_is_named(tmp_path, scheme, changes, words):
    folder = write_layer(tmp_path / "model", Layer(), scheme)
    edit_tensors(folder, changes)
    assert words in refusal("info", folder)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"[]", "expected a JSON object"),
        (b'{\n"a": 1,\n}', "line 3"),
        (b'{"a": "\x1b[2J"}', "bad JSON"),
        (b'{"a": [1, 2', "cut short"),
        ("{}".encode("utf-16"), "UTF-16"),
        (b"[" * 100000, "limit of 64"),
        (b"{}", "model_type is missing"),
        (b'{"model_type": "bert"}', 'unknown architecture "bert"'),
        (b'{"model_type": "olmoe", "num_experts": 65536, "num_experts_per_tok": 1}', "don't fit"),
        (b'{"model_type": "olmoe", "num_experts": -1}', "is -1"),
        (
            b'{"model_type": "olmoe", "num_experts": 8, "num_experts_per_tok": 9}',
            "num_experts_per_tok is 9",
        ),
        (
            b'{"model_type": "olmoe", "num_experts": 8, "num_experts_per_tok": 1, '
            b'"num_hidden_layers": 1e12}',
            "limit of 1024",
        ),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_faulty_config_is_named(folder, content, words):
    (folder / "config.json").write_bytes(content)
    assert words in refusal("info", folder)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"shape":[', '"shape":[3,', "its shape takes"),
        ("{", "[", "not a safetensors file"),
        ('"dtype":"F32"', '"dtype":"F16"', "its shape takes"),
        ('"shape":[', '"shape":[1,1,1,1,1,1,1,', "at most 8"),
        ('"shape":[', '"shape":[-1,', "needs a dtype"),
        ('"data_offsets":[0,', '"data_offsets":[99999999,', "rising"),
        ("{", '{"twin":{"dtype":"U8","shape":[9],"data_offsets":[0,9]},', "overlap"),
        ("experts.1.up", "experts.0.up", "two tensors are named"),
    ],
)
def test_a_faulty_header_is_named(folder, old, new, words):
    edit_header(folder, lambda header: header.replace(old, new, 1))
    assert words in refusal("info", folder)


def test_a_short_last_group_of_desc_act_takes_no_more_columns_than_it_has(tmp_path):
    folder = write_layer(tmp_path / "model", Layer(hidden=96, width=64), "gptq-desc-act")
    tensors = load_file(folder / "model.safetensors")
    edit_config(folder, quantization_config=gptq_settings(64, desc_act=True))
    # Half as many scale groups. Of 96 columns, the second group has 32.
    for name, each in tensors.items():
        if name.endswith((".scales", ".qzeros")):
            tensors[name] = each[::2].copy()
        elif name.endswith(".g_idx"):
            tensors[name] = each // 2
    edit_tensors(folder, tensors)
    tool("info", folder)
    edit_tensors(folder, {f"{UP}.g_idx": np.arange(96, dtype="i") % 2})
    assert "64 columns in each group" in refusal("info", folder)


def test_an_index_may_spell_any_character_of_a_files_name_as_an_escape(folder):
    wanted, name = run_layer(folder, X), "é€😀.safetensors"
    index = {"weight_map": dict.fromkeys(load_file(folder / "model.safetensors"), name)}
    (folder / "model.safetensors").rename(folder / name)
    (folder / "model.safetensors.index.json").write_text(json.dumps(index, ensure_ascii=True))
    assert np.array_equal(run_layer(folder, X), wanted)


def test_a_header_may_have_any_length_and_escapes(folder):
    wanted = run_layer(folder, X)
    edit_header(folder, lambda header: header.replace("up_proj", "up\\u005fproj") + " ")
    assert np.array_equal(run_layer(folder, X), wanted)


def test_a_file_cut_anywhere_or_left_as_a_pointer_is_refused(folder):
    file = folder / "model.safetensors"
    whole = file.read_bytes()
    for length in [*range(1, 12), *range(12, len(whole), 9973), len(whole) - 1]:
        file.write_bytes(whole[:length])
        assert "cut short" in refusal("info", folder)
    file.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n")
    assert "git lfs pull" in refusal("info", folder)
    file.unlink()
    assert "no .safetensors file" in refusal("info", folder)
    (folder / "config.json").unlink()
    assert "no config.json" in refusal("info", folder)


def test_a_header_past_the_limit_is_refused_unread(folder):
    with open(folder / "model.safetensors", "wb") as file:
        file.write(struct.pack("<Q", 2**32) + b"{")
        file.truncate(2**32 + 8)
    assert "past the limit" in refusal("info", folder)
