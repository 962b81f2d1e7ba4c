"""Each quantizer's variants of its layout, and the settings that change the arithmetic."""

import json

import numpy as np
import pytest
from checkpoints import (
    E4M3,
    SCHEMES,
    Integers,
    compressed_settings,
    fp8,
    gptq,
    gptq_settings,
    mxfp4,
    nvfp4,
    write_folder,
)
from common import refusal, relative_error, run_layer, tool
from gguf_files import Type
from numpy_model import Layer
from safetensors.numpy import save_file

import cpumoe

CONFIG = {
    "model_type": "qwen2_moe",
    "num_hidden_layers": 1,
    "num_experts": 4,
    "num_experts_per_tok": 2,
}
BLOCK = "model.layers.0.mlp"
GPTQMODEL = {"meta": {"quantizer": ["optimum:2.0.0", "gptqmodel:5.0.0"]}}
MODELOPT = {"quant_method": "modelopt", "quant_algo": "NVFP4"}


def random_weights(*shape, seed=0):
    return np.random.default_rng(seed).normal(0, shape[-1] ** -0.5, shape).astype(np.float32)


def named(module, tensors):
    return {module + end: each for end, each in tensors.items() if each is not None}


def write(folder, settings, tensors, **config):
    return write_folder(folder, CONFIG | config | {"quantization_config": settings}, tensors)


def read_module(folder, settings, tensors):
    return cpumoe.load(write(folder, settings, named("linear", tensors))).matrix("linear")


def assert_holds(matrix, values):
    """Checks a matrix's weights. An input of 127 is quantized exactly, so the product with 127
    times the identity shows each of them."""
    assert (matrix.rows, matrix.columns) == values.shape
    found = matrix(127 * np.eye(matrix.columns, dtype="f")).T / 127
    np.testing.assert_allclose(found, values, atol=1e-6)


def with_zeros_of_zero(rows=136):
    """Weights in which a third of the scale groups have no negative value, and so get a zero point
    of 0."""
    weights = random_weights(rows, 8, 32)
    positive = np.random.default_rng(1).random((rows, 8, 1)) < 0.3
    return np.where(positive, np.abs(weights), weights).reshape(rows, -1)


def auto_round(packing, **more):
    return gptq_settings(32, quant_method="auto-round", packing_format=packing, **more)


# ---- Zero points ----


@pytest.mark.parametrize("rows", [8, 136])
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize(
    ("less_one", "settings"),
    [
        ("by word", gptq_settings(32, **GPTQMODEL)),
        ("by word", gptq_settings(32, provider="auto-round")),
        ("by word", auto_round("auto_round:auto_gptq")),
        ("by field", gptq_settings(32)),
        (None, gptq_settings(32, checkpoint_format="gptq_v2", **GPTQMODEL)),
        (None, auto_round("auto_round")),
        (None, auto_round("auto_round:gptqmodel")),
    ],
)
def test_a_zero_point_of_zero_is_read_as_its_writer_stores_it(
    tmp_path, less_one, settings, bits, rows
):
    tensors, values = Integers(with_zeros_of_zero(rows), bits).gptq(less_one)
    assert_holds(read_module(tmp_path, settings | {"bits": bits}, tensors), values)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("stray", [None, 0, -1, 0x12345678, -0x77777778, "empty"])
def test_a_symmetric_gptq_file_may_have_any_zeros_or_none(tmp_path, stray, bits):
    tensors, values = Integers(random_weights(64, 96), bits, symmetric=True).gptq()
    zeros = tensors[".qzeros"]
    tensors[".qzeros"] = (
        None if stray is None else zeros[:0] if stray == "empty" else np.full_like(zeros, stray)
    )
    assert_holds(read_module(tmp_path, gptq_settings(32, sym=True, bits=bits), tensors), values)


def test_zeros_count_where_some_modules_are_asymmetric(tmp_path):
    tensors, values = Integers(random_weights(64, 96)).gptq("by word")
    settings = gptq_settings(32, sym=True, dynamic={"+:linear": {"sym": False}}, **GPTQMODEL)
    assert_holds(read_module(tmp_path, settings, tensors), values)


@pytest.mark.parametrize(
    ("scheme", "name"), [("gptq", "qzeros"), ("awq", "qzeros"), ("uint4", "weight_zero_point")]
)
def test_an_asymmetric_module_must_have_its_zeros(tmp_path, scheme, name):
    _, quantize, settings = SCHEMES[scheme]
    with pytest.raises(cpumoe.FileError, match=f"linear.{name} is missing"):
        read_module(tmp_path, settings, quantize(random_weights(64, 128))[0] | {f".{name}": None})


@pytest.mark.parametrize(
    ("scheme", "changes", "words"),
    [
        ("nvfp4", {".weight_global_scale": None}, "neither weight_scale_2 nor weight_global_scale"),
        ("nvfp4", {".weight_global_scale": np.ones(3, "f")}, "has 3 values; expected 1"),
        ("fp8", {".weight_scale_inv": np.ones(4, "f")}, "a list of 4 scales for 64 rows"),
    ],
)
def test_scales_that_dont_fit_their_module_are_named(tmp_path, scheme, changes, words):
    _, quantize, settings = SCHEMES[scheme]
    with pytest.raises(cpumoe.Error, match=words):
        read_module(tmp_path, settings, quantize(random_weights(64, 128))[0] | changes)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("codes", ["packed", "unpacked"])
def test_zero_points_may_be_a_byte_each(tmp_path, codes, bits):
    module = Integers(random_weights(13, 96), bits)
    zeros = {".weight_zero_point": module.unpacked()[0][".weight_zero_point"]}
    settings = compressed_settings("int-quantized", num_bits=bits, group_size=32, symmetric=False)
    assert_holds(
        read_module(tmp_path, settings, getattr(module, codes)()[0] | zeros), module.values
    )


# ---- Widths ----


def two_widths(**eight):
    settings = compressed_settings("pack-quantized", group_size=32)
    first = settings["config_groups"]["group_0"]
    settings["config_groups"]["group_1"] = {"weights": first["weights"] | {"num_bits": 8} | eight}
    return settings


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize(
    ("layout", "settings", "without"),
    [
        ("packed", two_widths(), []),
        ("packed", two_widths(), [".weight_shape"]),
        ("packed", compressed_settings("pack-quantized", group_size=32), []),
        ("packed", compressed_settings("pack-quantized", group_size=32), [".weight_shape"]),
        ("gptq", gptq_settings(32, sym=True, dynamic={"+:x": {"bits": 8}}), []),
        ("gptq", gptq_settings(32, sym=True, bits=8), [".g_idx"]),
        ("gptq", gptq_settings(32, sym=True), [".qzeros"]),
        ("gptq", auto_round("auto_round", sym=True, extra_config={"x": {"bits": 8}}), [".g_idx"]),
        ("gptq", gptq_settings(32, sym=True, dynamic={"x": {"bits": 8}}), [".g_idx", ".qzeros"]),
    ],
)
def test_each_module_has_its_own_width(tmp_path, layout, settings, without, bits):
    tensors, values = getattr(Integers(random_weights(32, 256), bits, symmetric=True), layout)()
    assert_holds(read_module(tmp_path, settings, tensors | dict.fromkeys(without)), values)


def test_a_width_that_nothing_tells_is_not_guessed(tmp_path):
    """8-bit codes in scale groups of 64 have the same shapes as 4-bit codes in scale groups of
    128."""
    tensors, _ = Integers(random_weights(32, 256), 8, 64, symmetric=True).packed()
    settings = two_widths(group_size=64)
    settings["config_groups"]["group_0"]["weights"]["group_size"] = 128
    with pytest.raises(cpumoe.UnsupportedError, match="how many bits"):
        read_module(tmp_path, settings, tensors | {".weight_shape": None})


def test_a_module_of_another_width_is_refused(tmp_path):
    tensors, _ = Integers(random_weights(32, 256), group=64, symmetric=True).gptq()
    tensors |= {".qweight": tensors[".qweight"][:16], ".qzeros": tensors[".qzeros"][:, :2]}
    with pytest.raises(cpumoe.UnsupportedError, match="codes of 2 bits"):
        read_module(tmp_path, gptq_settings(64), tensors)


# ---- Settings ----


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (gptq_settings(32, rotation="hadamard"), "rotation hadamard"),
        (gptq_settings(32, adapter={"name": "lora", "rank": 8}), "adapter"),
        (gptq_settings(32, pack_dtype="int16"), "pack_dtype int16"),
        (gptq_settings(32, dynamic={"+:up": {"group_size": 96}}), "group_size 96"),
        (auto_round("auto_round", rotation_config={"block_size": 32}), "rotation_config"),
        (auto_round("auto_round", extra_config={"a.b": {"hadamard_config": 1}}), "hadamard_config"),
        (auto_round("auto_round:fake"), "auto_round:fake"),
        (auto_round("auto_round", data_type="int_asym_dq"), "int_asym_dq"),
        ({"quant_method": "awq", "backend": "llm-awq"}, "llm-awq"),
        ({"quant_method": "fp8", "weight_scale_semantics": "inverse"}, "weight_scale_semantics"),
        (MODELOPT | {"config_groups": {"group_0": {"lora_rank": 32}}}, "lora_rank 32"),
        (MODELOPT | {"quantized_layers": {"x": {"quant_algo": "NVFP4_SVD"}}}, "NVFP4_SVD"),
        (compressed_settings("dense") | {"moe_sparsity_config": {"method": "novice"}}, "novice"),
    ],
)
def test_a_setting_that_changes_the_arithmetic_is_refused_by_name(tmp_path, settings, words):
    assert words in refusal("info", write(tmp_path, settings, {"x": np.zeros(1)}))


def test_a_setting_that_is_off_or_only_looks_like_one_is_not_refused(tmp_path):
    tensors, values = Integers(random_weights(32, 64)).gptq("by field")
    harmless = {
        "rotation": None,
        "transform_config": {},
        "enable_hadamard": False,
        "transformers_version": "5.0.0",
        "meta": {"opt_rotation_epochs": 10},
        "dynamic": {"-:transformer.h.0.lora_down": {"bits": 4}},
    }
    assert_holds(read_module(tmp_path, gptq_settings(32, **harmless), tensors), values)


@pytest.mark.parametrize("extra", ["pre_quant_scale", "hadamard_matrix", "svdquant_lora_a"])
def test_a_tensor_that_changes_the_arithmetic_is_refused_by_name(tmp_path, extra):
    tensors = nvfp4(random_weights(16, 32), True)[0] | {f".{extra}": np.ones(32, "f")}
    with pytest.raises(cpumoe.UnsupportedError, match=extra):
        read_module(tmp_path, MODELOPT, tensors)


# ---- Spellings ----


def test_deepseek_v4_has_its_fp4_codes_in_signed_bytes(tmp_path):
    tensors, values = mxfp4(random_weights(16, 64))
    codes = tensors["_blocks"].reshape(16, -1).view(np.int8)
    spelled = {".weight": codes, ".scale": tensors["_scales"]}
    assert_holds(read_module(tmp_path, {"quant_method": "fp8"}, spelled), values)


@pytest.mark.parametrize("rows", [128, 384])
def test_modelopt_has_block_scales_in_four_dimensions(tmp_path, rows):
    tensors, values = fp8(random_weights(rows, 256), 128)
    scales = tensors[".weight_scale_inv"][:, None, :, None]
    spelled = {".weight": tensors[".weight"], ".weight_scale": scales}
    assert_holds(read_module(tmp_path, MODELOPT | {"quant_algo": "FP8_PB_WO"}, spelled), values)


@pytest.mark.parametrize("shape", [(), (1,), (20,), (20, 1)])
def test_signed_bytes_have_a_scale_for_each_row_or_for_all(tmp_path, shape):
    codes = np.random.default_rng(0).integers(-128, 128, (20, 64), np.int8)
    scales = np.random.default_rng(1).uniform(0.001, 0.002, shape).astype("f")
    matrix = read_module(tmp_path, SCHEMES["w8a8"][2], {".weight": codes, ".weight_scale": scales})
    assert_holds(matrix, codes * scales.reshape(-1, 1))


# ---- Whole layers ----

HIDDEN, WIDTH = 256, 128
X = np.random.default_rng(2).standard_normal((9, HIDDEN), "f")
ROUTER = {f"{BLOCK}.gate.weight": random_weights(4, HIDDEN)}


def assert_like_floats(folder, settings, quantized, floats, tolerance=0.02, **config):
    found = run_layer(write(folder / "quantized", settings, quantized, **config), X)
    wanted = run_layer(write(folder / "floats", None, floats, **config), X)
    assert np.median(np.linalg.norm(found - wanted, axis=1) / np.linalg.norm(wanted, axis=1)) < (
        tolerance
    )


def modules_of(prefix, seed=0):
    shapes = {"gate": (WIDTH, HIDDEN), "up": (WIDTH, HIDDEN), "down": (HIDDEN, WIDTH)}
    return {
        f"{BLOCK}.{prefix}.{role}_proj": random_weights(*shape, seed=3 * seed + index)
        for index, (role, shape) in enumerate(shapes.items())
    }


def quantize_all(modules, quantize):
    quantized, floats = {}, {}
    for name, weights in modules.items():
        tensors, values = quantize(weights)
        quantized |= named(name, tensors)
        floats[f"{name}.weight"] = np.float32(values)
    return quantized, floats


@pytest.mark.parametrize("experts", [4, 20, 24])
@pytest.mark.parametrize(
    "scheme", ["gptq8", "gptq-desc-act", "uint4", "w8a8", "fp8", "mxfp8", "nvfp4"]
)
def test_routers_and_gates_of_one_row_may_be_quantized(tmp_path, scheme, experts):
    modules = modules_of("shared_expert", 99) | {
        f"{BLOCK}.gate": 3 * random_weights(experts, HIDDEN),
        f"{BLOCK}.shared_expert_gate": 3 * random_weights(1, HIDDEN, seed=1),
    }
    for index in range(experts):
        modules |= modules_of(f"experts.{index}", index)
    _, quantize, settings = SCHEMES[scheme]
    assert_like_floats(
        tmp_path, settings, *quantize_all(modules, quantize), 0.03, num_experts=experts
    )


@pytest.mark.parametrize("rows", [8, 120, 128, 200])
def test_awq_has_the_bytes_of_the_same_codes_in_any_other_layout(tmp_path, rows):
    module = Integers(random_weights(rows, HIDDEN))
    layouts = {"awq": module.awq(), "gptq": module.gptq("by field"), "uint4": module.packed()}
    results = {
        read_module(tmp_path / name, SCHEMES[name][2], tensors)(X).tobytes()
        for name, (tensors, _) in layouts.items()
    }
    assert len(results) == 1


@pytest.mark.parametrize("scheme", ["awq", "gptq8", "gptq-desc-act", "uint4", "w8a16", "fp8"])
def test_a_merged_gate_and_up_is_cut_in_two(tmp_path, scheme):
    modules = {}
    for index in range(4):
        gate, up, down = modules_of(f"experts.{index}", index).values()
        modules[f"{BLOCK}.experts.{index}.gate_up_proj"] = np.vstack([gate, up])
        modules[f"{BLOCK}.experts.{index}.down_proj"] = down
    quantized, floats = quantize_all(modules, SCHEMES[scheme][1])
    assert_like_floats(tmp_path, SCHEMES[scheme][2], ROUTER | quantized, ROUTER | floats)


def fp8_by_tensor(weights):
    scale = np.float32(np.abs(weights).max() / 448)
    codes = (weights / scale).astype(E4M3)
    return {".weight": codes, ".weight_scale": np.array(scale)}, codes.astype("f") * scale


def stack_of(weights, quantize, shared_by):
    """Each piece that shares a global scale is quantized alone, and they are put together again."""
    counts = {"stack": (), "expert": weights.shape[:1], "part": (len(weights), 2)}[shared_by]
    pieces = [
        quantize(each)
        for each in weights.reshape(np.prod(counts, dtype=int), -1, *weights.shape[2:])
    ]
    tensors = {
        end.replace(".", "_").removesuffix("_weight"): np.array([each[end] for each, _ in pieces])
        for end in pieces[0][0]
    }
    shaped = {
        end: each.reshape(counts if each.ndim == 1 else (*weights.shape[:2], -1))
        for end, each in tensors.items()
    }
    return shaped, np.float32([values for _, values in pieces]).reshape(weights.shape)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("shared_by", ["stack", "expert", "part"])
@pytest.mark.parametrize("quantize", [fp8_by_tensor, lambda weights: nvfp4(weights, True)])
def test_modelopt_stacks_its_experts(tmp_path, quantize, shared_by, transposed):
    quantized, floats = dict(ROUTER), dict(ROUTER)
    sizes = np.linspace(0.5, 2, 8, dtype="f").repeat(WIDTH).reshape(4, -1, 1)
    stacks = {
        "gate_up_proj": (random_weights(4, 2 * WIDTH, HIDDEN) * sizes, shared_by),
        "down_proj": (random_weights(4, HIDDEN, WIDTH), shared_by.replace("part", "expert")),
    }
    for name, (weights, sharing) in stacks.items():
        tensors, floats[f"{BLOCK}.experts.{name}"] = stack_of(weights, quantize, sharing)
        for end, each in tensors.items():
            turned = transposed and each.ndim == 3
            quantized[f"{BLOCK}.experts.{name}{end}"] = each.swapaxes(1, 2) if turned else each
    assert_like_floats(tmp_path, MODELOPT, quantized, floats)
    assert ("copied into memory" in tool("info", tmp_path / "quantized").stderr) == transposed


def test_modelopt_mixes_precisions(tmp_path):
    routed = {}
    for index in range(4):
        routed |= modules_of(f"experts.{index}", index)
    first = quantize_all(routed, lambda weights: nvfp4(weights, True))
    second = quantize_all(modules_of("shared_expert", 9), fp8_by_tensor)
    algorithms = {"experts": "W4A16_NVFP4", "shared_expert": "FP8", "self_attn": "W4A8_AWQ"}
    settings = MODELOPT | {
        "quant_algo": "MIXED_PRECISION",
        "quantized_layers": {name: {"quant_algo": each} for name, each in algorithms.items()},
    }
    both = (ROUTER | a | b for a, b in zip(first, second, strict=True))
    assert_like_floats(tmp_path, settings, *both)


# ---- The index ----


def write_shards(folder, shards, places):
    write(folder, gptq_settings(32), {}).joinpath("model.safetensors").unlink()
    for name, tensors in shards.items():
        save_file({key: np.array(each, order="C") for key, each in tensors.items()}, folder / name)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    return cpumoe.load(folder)


@pytest.mark.parametrize("newer", ["a.safetensors", "z.safetensors"])
def test_the_index_decides_which_tensors_count(tmp_path, newer):
    old, new = random_weights(16, 32), random_weights(16, 32, seed=1)
    leftovers = named("x", gptq(old, 32, 1)[0] | {".bias": np.ones(16, "f"), ".weight": old})
    shards = {
        "m.safetensors": leftovers | {"y.weight": old},
        newer: {"x.weight": new, "y.weight": new},
    }
    model = write_shards(tmp_path, shards, {"x.weight": newer, "y.weight": "m.safetensors"})
    assert_holds(model.matrix("x"), new)
    assert_holds(model.matrix("y"), old)


def test_a_tensor_that_the_index_promises_troubles_only_its_own_module(tmp_path):
    weights = random_weights(16, 32)
    shards = {"m.safetensors": {"x.weight": weights, "y.weight": weights}}
    places = dict.fromkeys(["x.weight", "x.bias", "y.weight"], "m.safetensors")
    model = write_shards(tmp_path, shards, places)
    assert_holds(model.matrix("y"), weights)
    with pytest.raises(cpumoe.FileError, match=r"x\.bias is missing from the file that the index"):
        model.matrix("x")


# ---- GGUF's type 43 ----


def write_type_43(folder, stored_as):
    """The gguf package has no such type yet, so the header is changed afterwards."""
    layer = Layer(scales=True)
    for role in "gate", "up", "down":
        name = f"ffn_{role}_exps.weight"
        codes = layer.values[name].astype(E4M3)
        stored = codes.view(np.int8) if stored_as == "I8" else codes.astype(np.float16)
        layer.tensors[f"blk.0.{name}"], layer.values[name] = (stored, stored_as), np.float64(codes)
    path = layer.write(folder)
    experts = layer.experts.to_bytes(8, "little")
    old, new = (experts + int(each).to_bytes(4, "little") for each in (Type[stored_as], 43))
    path.write_bytes(path.read_bytes().replace(old, new, 3))
    return path, layer


def test_ggufs_type_43_is_e4m3_with_a_scale_for_each_expert(tmp_path):
    path, layer = write_type_43(tmp_path, "I8")
    assert "F8_E4M3" in tool("info", path).stdout.partition("model:")[2]
    assert relative_error(run_layer(path, x := layer.tokens(5)), layer(x)) < 1e-5


def test_a_forks_type_43_is_told_by_its_size(tmp_path):
    assert "a fork's own" in refusal("info", write_type_43(tmp_path, "F16")[0])


# ---- Arrays ----


@pytest.mark.parametrize("scheme", ["awq", "gptq8", "uint4", "uint8", "w8a8", "mxfp8", "fp8-e8m0"])
def test_a_matrix_takes_a_checkpoints_tensors_as_they_are(scheme):
    name, quantize, _ = SCHEMES[scheme]
    tensors, values = quantize(random_weights(136, 256))
    codes, scales, zeros = (
        next((np.ascontiguousarray(tensors[end]) for end in ends.split() if end in tensors), None)
        for ends in (
            ".weight .weight_packed .qweight",
            ".weight_scale .scales .weight_scale_inv",
            ".qzeros .weight_zero_point",
        )
    )
    group = 256 // scales.shape[name not in ("AWQ", "GPTQ8")]
    options = {"group_shape": (128, group), "zeros_less_one": scheme == "gptq8"}
    assert_holds(
        cpumoe.Matrix(codes, name, group_scales=scales, group_zeros=zeros, **options), values
    )


def test_a_matrix_takes_zeros_that_borrow():
    tensors, values = Integers(with_zeros_of_zero()).gptq("by word")
    codes, zeros, scales, _ = map(np.ascontiguousarray, tensors.values())
    options = {"group_shape": (1, 32), "zeros_less_one": True, "zeros_borrow": True}
    assert_holds(
        cpumoe.Matrix(codes, "GPTQ", group_scales=scales, group_zeros=zeros, **options), values
    )
