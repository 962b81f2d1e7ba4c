"""Times cpumoe against PyTorch and transformers, in alternating rounds.

Usage: pytorch.py FOLDER [experts] [mxfp4] [routers] [generation]

`make bench-torch` runs all four. Checkpoints go to a temporary folder within FOLDER.
"""

import copy
import itertools
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from checkpoints import SCHEMES, write_folder
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.models.gpt_oss.modeling_gpt_oss import GptOssExperts
from transformers.models.qwen3_moe.modeling_qwen3_moe import Qwen3MoeExperts

import cpumoe.transformers
from cpumoe.torch import PackedLayer, dispatch_linears

Call = Callable[[], object]
PEERS = "eager", "grouped_mm", "batched_mm"
QWEN3 = {
    "hidden_size": 2048,
    "moe_intermediate_size": 768,
    "num_experts": 128,
    "num_experts_per_tok": 8,
}


def time_rounds(calls: dict[str, Call], rounds: int, seconds: float) -> dict[str, list[float]]:
    """Seconds for a call, in each round."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _, (name, call) in itertools.product(range(rounds), calls.items()):
        start, count = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < seconds or not count:
            call()
            count += 1
        times[name].append(elapsed / count)
    return times


def ratio(first: list[float], second: list[float]) -> float:
    return statistics.median(a / b for a, b in zip(first, second, strict=True))


def filled(module: nn.Module) -> Any:
    """In bf16, with one random expert repeated."""
    module = module.bfloat16().to_empty(device="cpu")
    for each in module.parameters():
        each[:] = torch.randn(each.shape[1:]) * 0.02
    return module


def with_fresh_routes(run: Callable[..., object], config: Any, tokens: int) -> Call:
    experts, slots = config.num_local_experts, config.num_experts_per_tok
    x, weights = (
        torch.randn(tokens, config.hidden_size).bfloat16(),
        torch.rand(tokens, slots).bfloat16(),
    )
    routes = itertools.cycle(torch.rand(64, tokens, experts).topk(slots).indices)
    return lambda: run(x, next(routes), weights)


def run_as(name: str, module: Any, *given: Tensor) -> object:
    module.config._experts_implementation = name
    return module(*given)


def compare_experts(title: str, module: Any, tokens: int, packed: nn.Module | None = None) -> None:
    """batched_mm copies an expert for each route, which rules it out for batches."""
    runs: dict[str, Callable[..., object]] = {
        name: partial(run_as, name, module) for name in PEERS if tokens <= 8 or name != "batched_mm"
    }
    runs["cpumoe"] = packed or partial(run_as, "cpumoe", module)
    times = time_rounds(
        {name: with_fresh_routes(run, module.config, tokens) for name, run in runs.items()}, 5, 0.1
    )
    ours = times.pop("cpumoe")
    best = min(times, key=lambda name: statistics.median(times[name]))
    milliseconds, gain = 1e3 * statistics.median(ours), ratio(times[best], ours)
    print(f"| {title} | {tokens} | {milliseconds:.2f} ms | {gain:.1f} | {best} |", flush=True)


def experts(_: Path) -> None:
    with torch.device("meta"):
        module = Qwen3MoeExperts(AutoConfig.for_model("qwen3_moe", **QWEN3))
    module = filled(module)
    for tokens in 1, 2, 8, 512:
        compare_experts("Qwen3-30B-A3B, bf16", module, tokens)


def quantized(scheme: str, *shape: int) -> dict[str, Any]:
    weights = np.random.default_rng(0).standard_normal(shape, np.float32) * np.float32(0.02)
    parts: dict[str, Any] = SCHEMES[scheme][1](weights)[0]
    return parts


def resident() -> int:
    return 1024 * int(re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def mxfp4(folder: Path) -> None:
    config = AutoConfig.for_model("gpt_oss", num_local_experts=32, num_hidden_layers=1)
    tensors = {"router.weight": np.zeros((32, 2880), np.float32)}
    for name, rows in ("gate_up", 5760), ("down", 2880):
        parts = quantized("mxfp4", rows, 2880) | {"_bias": np.zeros(rows, np.float16)}
        tensors |= {
            f"experts.{name}_proj{end}": np.stack([each] * 32) for end, each in parts.items()
        }
    write_folder(
        folder,
        config.to_dict(),
        {f"model.layers.0.mlp.{name}": each for name, each in tensors.items()},
        "mxfp4",
    )

    start = resident()
    packed = PackedLayer(cpumoe.load(folder).layer(0))
    packed(torch.ones(1, 2880), torch.arange(32)[None], torch.ones(1, 32))
    middle = resident()
    with torch.device("meta"):
        module = GptOssExperts(config)
    module = filled(module)
    print(f"MXFP4 takes {(middle - start) / 1e6:.0f} MB, bf16 {(resident() - middle) / 1e6:.0f} MB")
    compare_experts("gpt-oss-20b, bf16", module, 1)
    compare_experts("gpt-oss-20b, MXFP4 kept packed", module, 1, packed)


def routers(_: Path) -> None:
    """Our time over F.linear's."""
    shapes = (1536, 64), (2048, 128), (2880, 32)
    for dtype, (columns, rows) in itertools.product((torch.bfloat16, torch.float32), shapes):
        plain = nn.Linear(columns, rows, bias=False, dtype=dtype)
        moved = copy.deepcopy(plain)
        dispatch_linears(moved)
        cells = []
        for tokens in 1, 8, 32, 128, 512, 4096:
            x = torch.randn(tokens, columns, dtype=dtype)
            calls: dict[str, Call] = {
                name: partial(nn.functional.linear, x, each.weight)
                for name, each in (("ours", moved), ("theirs", plain))
            }
            times = time_rounds(calls, 9, 0.02)
            cells += [f"{1e6 * statistics.median(times['ours']):.1f}"] * (tokens == 1) + [
                f"{ratio(*times.values()):.2f}"
            ]
        print(f"| {str(dtype)[6:]} | {columns}, {rows} | {' | '.join(cells)} |", flush=True)


def generation(folder: Path) -> None:
    config = AutoConfig.for_model(
        "qwen3_moe",
        **QWEN3,
        num_hidden_layers=4,
        head_dim=128,
        vocab_size=1024,
        norm_topk_prob=True,
    )
    with torch.device("meta"):
        shapes = {
            name: each.shape
            for name, each in AutoModelForCausalLM.from_config(config).state_dict().items()
        }
    rng = np.random.default_rng(0)
    tensors: dict[str, Any] = {}
    gate, down = quantized("gptq", 768, 2048), quantized("gptq", 2048, 768)
    for name, shape in shapes.items():
        if name.endswith("experts.down_proj"):
            for index, (role, parts) in itertools.product(
                range(128), (("gate", gate), ("up", gate), ("down", down))
            ):
                tensors |= {
                    name.replace("down_proj", f"{index}.{role}_proj{end}"): each
                    for end, each in parts.items()
                }
        elif name.endswith("_proj.weight"):
            tensors |= {
                name.replace(".weight", end): each
                for end, each in quantized("gptq", *shape).items()
            }
        elif "experts" not in name:
            tensors[name] = rng.normal(len(shape) == 1, 0.02, shape).astype(np.float16)
    model = cpumoe.transformers.from_pretrained(
        write_folder(folder, config.to_dict(), tensors, "gptq"), dtype=torch.bfloat16
    )

    def generate(limit: int | None) -> None:
        dispatch_linears(model, limit=limit)
        model.generate(torch.tensor([[1]]), min_new_tokens=64, max_new_tokens=64, do_sample=True)

    times = time_rounds({"off": partial(generate, 0), "on": partial(generate, None)}, 11, 0)
    rates = ", ".join(
        f"{64 / statistics.median(each):.1f} with the dispatch {name}"
        for name, each in times.items()
    )
    print(f"Tokens a second: {rates}; a gain of {ratio(*times.values()):.3f}")


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    for part in experts, mxfp4, routers, generation:
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            with tempfile.TemporaryDirectory(dir=sys.argv[1]) as temporary:
                part(Path(temporary))
