"""The plug-in in llama-cpp-python, which is built for this CPU and repacks."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from common import BUILD, CACHE, ROOT, relative_error, succeed
from generated import FORMS, Model
from granite import granite

PLUGIN = str(BUILD / "libggml-cpumoe.so")


def native(job, env=None, **options):
    return succeed(
        sys.executable, Path(__file__).with_name("native.py"), job, json.dumps(options), env=env
    )


def compare_logits(path, env=None, **options):
    """Returns the median error of a token, and the log with the plug-in."""
    results = []
    for plugin in None, PLUGIN:
        output = path.with_name("logits.npy")
        run = native(
            "logits",
            env or {"CPUMOE_LOG": "debug"},
            model=str(path),
            output=str(output),
            plugin=plugin,
            **options,
        )
        results.append(np.load(output))
    # The median, as a rounding can tip a close route either way.
    return np.median([relative_error(*pair) for pair in zip(*results, strict=True)]), run.stderr


@pytest.mark.parametrize("form", FORMS)
def test_each_graph_form_runs_fused_and_agrees_with_the_host(tmp_path, form):
    error, log = compare_logits(FORMS[form].write(tmp_path / "model.gguf"))
    assert error < 0.03
    assert log.count("running the experts of 2 layers on") == 1
    assert log.count("cpumoe: layer: ") == 2 * 9 and "cpumoe: product" not in log
    assert set(re.findall(r"splits = (\d+)", log)) == {"5"}
    assert "cpumoe model buffer" in log and "CPU_REPACK model buffer" not in log


def test_one_call_attaches_the_python_packages_plugin(tmp_path):
    script = (
        "import sys, cpumoe, llama_cpp; cpumoe.attach_to_llama_cpp(); cpumoe.attach_to_llama_cpp();"
        "llama_cpp.Llama(sys.argv[1], verbose=False).eval([5, 6])"
    )
    model, env = Model().write(tmp_path / "model.gguf"), {"PYTHONPATH": str(BUILD / "python")}
    log = succeed(sys.executable, "-c", script, model, env=env).stderr
    assert log.count("running the experts of 2 layers") == 1


@pytest.mark.parametrize(("form", "fused"), [("swiglu", True), ("tanh", False), ("clamp", False)])
def test_an_activation_that_isnt_fused_runs_node_by_node(form, fused):
    run = native("custom_layer", {"CPUMOE_LOG": "debug"}, plugin=PLUGIN, form=form)
    assert float(run.stdout) < 1e-5
    assert (run.stderr.count("cpumoe: layer: "), run.stderr.count("cpumoe: product")) == (
        (1, 0) if fused else (0, 3)
    )


def test_weights_may_be_read_into_memory_or_split(tmp_path):
    Model().write(tmp_path / "model.gguf", split_max_tensors=10)
    for use_mmap in True, False:
        error, log = compare_logits(min(tmp_path.glob("*.gguf")), use_mmap=use_mmap)
        assert error < 0.03 and "cpumoe: layer: " in log


def test_a_layer_with_lora_runs_node_by_node(tmp_path):
    model = Model()
    path = model.write(tmp_path / "model.gguf")
    error, log = compare_logits(path, lora_path=str(model.write_lora(tmp_path / "lora.gguf")))
    assert error < 0.03
    assert "cpumoe: product: 256 x 8 F32" in log and log.count("cpumoe: layer: ") == 9


def test_a_dense_model_runs_as_before(tmp_path):
    error, log = compare_logits(Model("llama", experts=0, top_k=0).write(tmp_path / "model.gguf"))
    assert error == 0 and "cpumoe model buffer" not in log


def test_a_bad_setting_is_one_line_and_the_host_runs_on(tmp_path):
    error, log = compare_logits(Model().write(tmp_path / "model.gguf"), {"CPUMOE_ISA": "mmx"})
    assert error == 0 and len(re.findall("^cpumoe: not used: CPUMOE_ISA", log, re.M)) == 1


def test_with_a_gpu_prompt_batches_are_left_to_the_host():
    def accepted(gpu, env=None):
        found = json.loads(native("accepted_batches", env, plugin=PLUGIN, gpu=gpu).stdout)
        return [name for name, accepts in found.items() if accepts]

    assert accepted(gpu=False) == ["loading", "1", "31", "32", "512"]
    assert accepted(gpu=True) == ["loading", "1", "31"]
    assert accepted(True, {"GGML_OP_OFFLOAD_MIN_BATCH": "64"}) == ["loading", "1", "31", "32"]


@pytest.mark.parametrize("version", ["0.9.4", "0.22.0", "1.1.0", "1.0.0"])
def test_an_unknown_host_is_refused_with_one_line(tmp_path, version):
    library = tmp_path / "libggml-base.so"
    source = f'const char *ggml_version(void) {{ return "{version}"; }}'
    succeed("cc", "-shared", "-fPIC", "-xc", "-", "-o", library, input=source)
    script = (
        f"from ctypes import CDLL; CDLL('{library}'); print(CDLL('{PLUGIN}').ggml_backend_init())"
    )
    result = succeed(sys.executable, "-c", script)
    assert result.stdout == "0\n" and result.stderr.count("\n") == 1 and version in result.stderr


SAME_OFFSETS = {
    ("tensor", "ggml_tensor"): "type buffer shape=ne strides=nb operation=op parameters=op_params "
    "flags sources=src view_of=view_src view_offset=view_offs data name",
    ("device_properties", "ggml_backend_dev_props"): "name description type id=device_id "
    "wraps_host_memory=caps.buffer_from_host_ptr allows_mapping=caps.mmap_support",
    ("host_backend", "ggml_backend"): "guid name=iface.get_name destroy=iface.free "
    "compute=iface.graph_compute device context",
    ("host_device", "ggml_backend_device"): "name=iface.get_name memory=iface.get_memory "
    "type=iface.get_type properties=iface.get_props create_backend=iface.init_backend "
    "buffer_type=iface.get_buffer_type wrap_memory=iface.buffer_from_host_ptr "
    "supports_node=iface.supports_op supports_buffer_type=iface.supports_buft registry=reg context",
    ("host_registry", "ggml_backend_reg"): "api_version device_count=iface.get_device_count "
    "device=iface.get_device function=iface.get_proc_address context",
}
SHIM_PLACES = (
    "name=iface.get_name allocate=iface.alloc_buffer alignment=iface.get_alignment "
    "is_host=iface.is_host device"
)


def test_offsets_match_the_hosts_own_headers(tmp_path):
    def pairs(fields):
        return [(field.split("=")[0], field.split("=")[-1]) for field in fields.split()]

    claims = [
        f"offsetof({ours}, {our_field}) == offsetof(struct {theirs}, {their_field})"
        for (ours, theirs), fields in SAME_OFFSETS.items()
        for our_field, their_field in pairs(fields)
    ]
    claims += [
        f"8 * shims[1].buffer_type.{ours} == offsetof(struct ggml_backend_buffer_type, {theirs})"
        for ours, theirs in pairs(SHIM_PLACES)
    ]
    claims += [
        "8 * shims[1].type_of_buffer == offsetof(struct ggml_backend_buffer, buft)",
        "shims[1].api_version == GGML_BACKEND_API_VERSION",
        "sizeof(device_properties) == sizeof(struct ggml_backend_dev_props)",
        "DEVICE_ACCELERATOR == GGML_BACKEND_DEVICE_TYPE_ACCEL",
        "FLAG_COMPUTE == GGML_TENSOR_FLAG_COMPUTE && FLAG_OUTPUT == GGML_TENSOR_FLAG_OUTPUT",
    ]
    source = "#include <assert.h>\n#include <ggml-backend-impl.h>\n#include <bindings/ggml/abi.h>\n"
    source += "int main(void) {" + "".join(f"assert({claim});" for claim in claims) + "}"
    folders = [
        f"-I{each}" for each in (ROOT, CACHE / "ggml-headers/include", CACHE / "ggml-headers/src")
    ]
    succeed("cc", *folders, "-xc", "-", "-o", tmp_path / "offsets", input=source)
    succeed(tmp_path / "offsets")


@pytest.mark.parametrize("name", ["Q4_K_M", "Q4_0", "IQ4_XS"])
def test_a_trained_models_perplexity_is_the_hosts(name):
    job = {"model": str(granite(name)), "chunks": 32}
    runs = native("losses", **job), native("losses", plugin=PLUGIN, **job)
    without, with_plugin = (np.array(json.loads(run.stdout)) for run in runs)
    # Any change in rounding tips some routes, which moves a chunk by about 1% either way.
    change = with_plugin - without
    error = change.std(ddof=1) / len(change) ** 0.5
    print(f"{name}: {np.exp(without.mean()):.3f}, {change.mean():+.2%} +- {error:.2%}")
    assert "running the experts of 24 layers" in runs[1].stderr
    assert np.exp(without.mean()) < 40 and error < 0.01
    assert abs(change.mean()) < 0.005 + 2 * error
