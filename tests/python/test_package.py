"""The Python package with NumPy alone."""

import ctypes
import gc
import os
import pickle
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from checkpoints import SCHEMES, write_layer
from common import ROOT, relative_error, run_layer, succeed
from gguf_files import pack
from numpy_model import Layer

import cpumoe
from cpumoe import _library

MODEL = Layer(
    "deepseek2", ("Q8_0", "Q4_0", "Q5_1"), gating=2, selection_bias=True, shared=True, groups=(2, 1)
)
X = MODEL.tokens(12)


@pytest.fixture
def path(tmp_path):
    return MODEL.write(tmp_path)


@pytest.fixture
def layer(path):
    return cpumoe.load(path).layer(0)


def test_a_layer_gives_the_tools_bytes(path, layer):
    ids, weights = layer.route(X)
    assert layer(X).tobytes() == layer(X, ids, weights).tobytes() == run_layer(path, X).tobytes()
    ids, weights = ids.astype(np.int64)[:, ::-1], np.float64(weights)
    ids[0] = -1
    assert (
        layer(X, ids, weights).tobytes() == run_layer(path, X, ids=ids, weights=weights).tobytes()
    )


def test_a_model_and_its_layers_describe_themselves(path, layer):
    model = cpumoe.load(str(path), held_experts=range(2, 5))
    assert (model.architecture, model.layer_count) == ("deepseek2", 1)
    assert (layer.hidden, layer.experts, layer.top_k, layer.held_experts) == (64, 8, 2, range(8))
    assert model.layer(0).held_experts == range(2, 5)
    router = model.matrix("blk.0.ffn_gate_inp")
    assert relative_error(router(X), X @ MODEL.values["ffn_gate_inp.weight"].T) < 1e-5


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[0],
        lambda x: x[:0],
        lambda x: x[::2],
        lambda x: x[::-1],
        lambda x: x.reshape(3, 4, -1).swapaxes(0, 1),
        np.asfortranarray,
        np.float64,
        lambda x: x.astype(">f4"),
        lambda x: np.broadcast_to(x[0], x.shape),
        lambda x: np.frombuffer(b"0" + x.tobytes(), "f", offset=1).reshape(x.shape),
    ],
)
def test_input_may_have_any_shape_and_layout(layer, view):
    x = view(X)
    y = layer(x)
    assert (y.shape, y.dtype) == (x.shape, np.float32)
    assert y.tobytes() == layer(np.array(x, "f", order="C").reshape(-1, 64)).tobytes()


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_floats_come_back_as_they_went_in(layer, dtype):
    x = X.astype(dtype)
    assert layer(x).tobytes() == layer(x.astype("f")).astype(dtype).tobytes()


def test_output_may_go_to_a_given_array_or_in_place(layer):
    wide, x = np.zeros((12, 100), "f"), X.copy()
    layer(X, out=wide[:, :64])
    assert layer(x, out=x) is x and np.array_equal(x, layer(X)) and np.array_equal(wide[:, :64], x)
    assert not wide[:, 64:].any()


def test_a_layer_from_arrays_equals_the_files(layer):
    def matrix(name):
        packed, kind = MODEL.tensors[f"blk.0.ffn_{name}.weight"]
        return packed if kind == "F32" else cpumoe.Matrix(packed, kind)

    made = cpumoe.Layer(
        **{role: matrix(f"{role}_exps") for role in ("gate", "up", "down")},
        **{f"shared_{role}": matrix(f"{role}_shexp") for role in ("gate", "up", "down")},
        router=matrix("gate_inp"),
        top_k=2,
        scoring="sigmoid",
        renormalize=True,
        groups=2,
        top_groups=1,
        selection_bias=MODEL.values["exp_probs_b.bias"],
    )
    assert made(X).tobytes() == layer(X).tobytes()


@pytest.mark.parametrize("scheme", ["mxfp4", "nvfp4-modelopt", "int4", "gptq", "fp8"])
def test_a_planar_matrix_from_arrays_has_the_weights_that_it_stands_for(scheme):
    name, quantize, _ = SCHEMES[scheme]
    parts, wanted = quantize(np.random.default_rng(0).standard_normal((136, 288), "f"))
    codes, scales = (
        next(np.ascontiguousarray(parts[end]) for end in ends.split() if end in parts)
        for ends in (
            "_blocks .weight .weight_packed .qweight",
            "_scales .weight_scale .scales .weight_scale_inv",
        )
    )
    matrix = cpumoe.Matrix(
        codes.reshape(len(codes), -1),
        name,
        group_scales=scales,
        group_zeros=parts.get(".qzeros"),
        zeros_less_one=True,
        group_shape=(128, 32 if scheme == "int4" else 128),
        scale=parts.get(".weight_scale_2"),
    )
    np.testing.assert_allclose(matrix(127 * np.eye(288, dtype="f")).T / 127, wanted, atol=1e-5)


@pytest.mark.parametrize(
    ("dtype", "name"),
    [("f4", "Q4_0"), ("f4", "BF16"), ("f2", "BF16"), ("f8", "F32"), ("i4", "F32"), ("i8", "Q8_0")]
    + [(ml_dtypes.bfloat16, "F16"), (ml_dtypes.float8_e5m2, "FP8"), (object, "Q4_0")],
)
def test_a_format_that_contradicts_the_arrays_type_is_an_error(dtype, name):
    with pytest.raises(cpumoe.ArgumentError, match=f"contradicts the format {name}"):
        cpumoe.Matrix(np.ones((16, 9 * 17 * 32), dtype), name)


def test_a_format_may_name_an_arrays_own_type_or_its_bits():
    weights = X.astype(ml_dtypes.bfloat16)
    for dtype in weights.dtype, "u2", "i2", "u1":
        assert np.array_equal(
            cpumoe.Matrix(weights.view(dtype), "bf16")(X), cpumoe.Matrix(weights)(X)
        )


def test_every_array_may_have_either_byte_order(layer):
    def swapped(*arrays):
        return [array.astype(array.dtype.newbyteorder()) for array in arrays]

    given = X.reshape(3, 4, -1), *layer.route(X.reshape(3, 4, -1))
    assert np.array_equal(layer(*swapped(*given)), layer(*given))
    weights, bias = swapped(X, X[:, 0])
    assert np.array_equal(cpumoe.Matrix(weights, bias=bias)(X), cpumoe.Matrix(X, bias=X[:, 0])(X))


def test_a_column_order_gives_each_column_its_input():
    order, weights = np.random.default_rng(0).permutation(64), pack(None, X, "Q8_0")
    wanted = cpumoe.Matrix(weights, "Q8_0")(X[:, order])
    matrix = cpumoe.Matrix(weights, "Q8_0", column_order=order)
    order[:] = 2**30
    assert np.array_equal(matrix(X), wanted)


def test_every_fp8_code_has_its_value():
    codes = np.arange(256, dtype=np.uint8).reshape(1, -1)
    wanted = np.nan_to_num(codes.view(ml_dtypes.float8_e4m3fn).astype("f"))
    wanted[0, [127, 255]] = 480, -480
    matrix = cpumoe.Matrix(codes, "FP8", group_scales=np.ones((1, 2), "f"))
    assert np.array_equal(matrix(np.eye(256, dtype="f")).T, wanted)


def test_weights_are_borrowed_and_live_as_long_as_the_layer():
    up = np.ones((2, 16, 16), "f")
    alive, layer = (
        weakref.ref(up),
        cpumoe.Layer(up=up, down=up.transpose(0, 2, 1), activation="relu"),
    )
    up *= 2
    del up
    gc.collect()
    assert layer(np.ones((1, 16), "f"), [[1]], [[1.0]])[0, 0] == 16 * 2 * 16 * 2
    del layer
    assert alive() is None


def test_a_file_stays_mapped_until_its_last_layer_goes(tmp_path):
    def is_mapped():
        with open("/proc/self/maps") as maps:
            return str(tmp_path) in maps.read()

    layer = cpumoe.load(write_layer(tmp_path, model := Layer())).layer(0)
    gc.collect()
    assert is_mapped() and relative_error(layer(X), model(X)) < 1e-5
    del layer
    assert not is_mapped()


def test_threads_may_share_a_layer_and_a_context(layer):
    context = cpumoe.Context(isa="scalar", threads=3)
    assert (context.isa, context.threads) == ("scalar", 3)
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda n: layer(X[n % 12 :], context=context), range(100))
    assert all(np.array_equal(y, layer(X)[n % 12 :]) for n, y in enumerate(found))


def test_a_call_releases_the_gil(layer):
    """This thread can see half of the output only if the call lets it run."""
    x = np.tile(X, (20000, 1))
    y = np.full_like(x, np.nan)
    caller = threading.Thread(target=lambda: layer(x, out=y, context=cpumoe.Context(threads=1)))
    caller.start()
    while np.isnan(y[0, 0]) and caller.is_alive():
        pass
    unfinished = np.isnan(y[-1, -1])
    caller.join()
    assert unfinished and not np.isnan(y).any()


ONES = np.ones((2, 32, 32), "f")
IDS, WEIGHTS = np.zeros((12, 2), int), np.ones((12, 2))


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda layer: layer(X[:, :9]), ValueError, "expected rows of 64"),
        (lambda layer: layer(IDS.repeat(32, 1)), ValueError, "x is int64"),
        (lambda layer: layer(X, IDS), ValueError, "weights is missing"),
        (lambda layer: layer(X, IDS + 8, WEIGHTS), ValueError, "token 0 has expert 8"),
        (lambda layer: layer(X, IDS + 2**32, WEIGHTS), ValueError, "beyond int32"),
        (lambda layer: layer(X, WEIGHTS, WEIGHTS), ValueError, "expected integers"),
        (lambda layer: layer(X, IDS, WEIGHTS[:, :1]), ValueError, "weights is"),
        (lambda layer: layer(X, IDS[:5], WEIGHTS[:5]), ValueError, "each of the 12 tokens"),
        (lambda layer: layer(X, out=X[:5]), ValueError, "out has the shape"),
        (lambda layer: layer(X, out=np.zeros(X.shape)), ValueError, "out must be"),
        (
            lambda layer: layer(X, out=np.frombuffer(X.tobytes(), "f").reshape(X.shape)),
            ValueError,
            "writable",
        ),
        (lambda layer: layer(X[1:], out=X[:-1]), ValueError, "overlaps"),
        (pickle.dumps, TypeError, "can't be pickled"),
        (lambda _: cpumoe.load("/no/such.gguf"), OSError, "No such file"),
        (lambda _: cpumoe.Context(isa="mmx"), ValueError, "expected one of"),
        (lambda _: cpumoe.Context(threads=-1), ValueError, "threads is -1"),
        (lambda _: cpumoe.Matrix(ONES, "Q9"), cpumoe.UnsupportedError, "Q4_K"),
        (lambda _: cpumoe.Matrix(ONES.view("u1"), "Q4_0"), ValueError, "blocks of 18"),
        (lambda _: cpumoe.Matrix(ONES[0], column_order=[0] * 32), ValueError, "0 to 31 once"),
        (lambda _: cpumoe.Matrix(ONES, column_order=range(32)), ValueError, r"\(2, 32\)"),
        (lambda _: cpumoe.Matrix(ONES[:, ::2, ::2]), ValueError, "must be dense"),
        (lambda _: cpumoe.Matrix(ONES, bias=ONES[0]), ValueError, r"expected \(2, 32\)"),
        (lambda _: cpumoe.Matrix(ONES.view("i4"), "INT4"), ValueError, "group_scales alone"),
        (
            lambda _: cpumoe.Matrix(ONES.view("i4"), "INT4", group_scales=ONES),
            ValueError,
            r"expected \(2, 32, 2\)",
        ),
        (lambda _: cpumoe.Layer(up=ONES, down=ONES[:1]), ValueError, "expected 2 matrices"),
        (lambda _: cpumoe.Layer(up=ONES, down=ONES[:, :9]), ValueError, "down: 9 rows"),
        (lambda _: cpumoe.Layer(up=ONES, down=ONES, activation="tanh"), ValueError, "silu"),
        (lambda _: cpumoe.Layer(up=ONES, down=ONES)(ONES[0]), ValueError, "router"),
    ],
)
def test_errors_are_exceptions_that_name_the_cause(layer, call, kind, words):
    with pytest.raises(kind, match=words) as caught:
        call(layer)
    assert isinstance(caught.value, cpumoe.Error | TypeError)
    assert layer(X).any()


def test_what_a_model_lacks_is_a_lookup_error(path):
    for call in lambda model: model.layer(1), lambda model: model.matrix("output"):
        with pytest.raises(cpumoe.NotFoundError):
            call(cpumoe.load(path))


def test_warnings_go_to_logging(tmp_path, caplog):
    cpumoe.load(write_layer(tmp_path, Layer(), "gptq-desc-act"))
    assert "desc_act" in caplog.text


def test_a_child_can_compute_after_fork(layer):
    wanted = layer(X)
    if not (child := os.fork()):
        os._exit(not np.array_equal(layer(X), wanted))
    assert os.waitpid(child, 0)[1] == 0


def test_the_structs_have_the_headers_layout(tmp_path):
    structs = "format_info options context_info plane matrix layer batch model_options model_info"
    claims = []
    for name in structs.split():
        ours = getattr(_library, name.title().replace("_", ""))
        claims.append(f"sizeof(cpumoe_{name}) == {ctypes.sizeof(ours)}")
        claims += [
            f"offsetof(cpumoe_{name}, {field}) == {getattr(ours, field).offset}"
            for field, _ in ours._fields_
        ]
    source = "#include <cpumoe/model.h>\n" + "".join(
        f'_Static_assert({claim}, "");\n' for claim in claims
    )
    succeed("cc", f"-I{ROOT}/include", "-fsyntax-only", "-xc", "-", input=source)


def test_importing_needs_numpy_alone():
    script = "import sys, numpy; old = {*sys.modules}; import cpumoe; print(*{*sys.modules} - old)"
    imported = succeed(
        sys.executable, "-c", script, env={"PYTHONPATH": str(ROOT / "build/python")}
    ).stdout
    assert {name.split(".")[0] for name in imported.split()} - sys.stdlib_module_names == {"cpumoe"}
