"""Small random layers of each architecture, and what they compute in float64."""

from dataclasses import dataclass

import gguf
import numpy as np
from gguf_files import Type, pack, write_gguf


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


def softmax(x):
    return np.exp(x - x.max()) / np.exp(x - x.max()).sum()


@dataclass
class Layer:
    architecture: str = "qwen3moe"
    formats: tuple = ("F32", "F32", "F32")
    hidden: int = 64
    width: int = 32
    experts: int = 8
    top_k: int = 2
    index: int = 0
    gating: int = 1  # GGUF's expert_gating_func
    renormalize: bool = True
    route_scale: float = 1.0
    groups: tuple = (1, 1)
    clamp: float = 0.0
    selection_bias: bool = False
    shared: bool = False
    shared_gate: bool = False
    merged: bool = False
    biases: bool = False
    scales: bool = False

    def __post_init__(self):
        self.rng = np.random.default_rng(7)
        self.tensors, self.values = {}, {}
        self.add_matrix("ffn_gate_inp", (self.experts, self.hidden), "F32", scaled=False)
        self.add_experts("exps", (self.experts,), self.merged)
        if self.shared:
            self.add_experts("shexp", (), merged=False)
        if self.shared_gate:
            self.add("ffn_gate_inp_shexp.weight", (self.hidden,), "F32", self.hidden**-0.5)
        if self.selection_bias:
            self.add("exp_probs_b.bias", (self.experts,), "F32", 0.3)

    def add(self, name, shape, type_name, deviation):
        packed = pack(self.rng, self.rng.normal(0, deviation, shape), type_name)
        self.tensors[f"blk.{self.index}.{name}"] = packed, type_name
        self.values[name] = gguf.dequantize(packed, Type[type_name]).astype(np.float64)

    def add_matrix(self, name, shape, type_name, scaled=True):
        self.add(f"{name}.weight", shape, type_name, shape[-1] ** -0.5)
        if self.biases:
            self.add(f"{name}.bias", shape[:-1], "F32", 0.5)
        if self.scales and scaled:
            self.add(f"{name}.scale", shape[:-2] or (1,), "F32", 1)

    def add_experts(self, suffix, count, merged):
        gate, up, down = self.formats
        if self.architecture != "nemotron_h_moe" and not merged:
            self.add_matrix(f"ffn_gate_{suffix}", (*count, self.width, self.hidden), gate)
        name, rows = ("gate_up", 2 * self.width) if merged else ("up", self.width)
        self.add_matrix(f"ffn_{name}_{suffix}", (*count, rows, self.hidden), up)
        self.add_matrix(f"ffn_down_{suffix}", (*count, self.hidden, self.width), down)

    def write(self, folder, keys=None, **options):
        written = {"{}.expert_count": self.experts, "{}.expert_used_count": self.top_k}
        if self.architecture in ("deepseek2", "deepseek4", "glm4moe", "nemotron_h_moe"):
            written |= {
                "{}.expert_gating_func": self.gating,
                "{}.expert_weights_norm": self.renormalize,
                "{}.expert_weights_scale": self.route_scale,
                "{}.expert_group_count": self.groups[0],
                "{}.expert_group_used_count": self.groups[1],
            }
        if self.architecture == "deepseek4":
            written["{}.swiglu_clamp_exp"] = [0.0] * self.index + [self.clamp]
        return write_gguf(
            folder / "model.gguf",
            self.architecture,
            written | (keys or {}),
            self.tensors,
            **options,
        )

    def tokens(self, count, deviation=1.0):
        return self.rng.normal(0, deviation, (count, self.hidden)).astype(np.float32)

    def project(self, name, expert, x):
        """`expert` is an index, or Ellipsis for a single matrix."""
        y = self.values[f"{name}.weight"][expert] @ x
        if f"{name}.scale" in self.values:
            y = y * self.values[f"{name}.scale"][expert]
        return y + self.values[f"{name}.bias"][expert] if f"{name}.bias" in self.values else y

    def expert(self, suffix, index, x):
        if self.architecture == "nemotron_h_moe":
            activated = np.maximum(self.project(f"ffn_up_{suffix}", index, x), 0) ** 2
            return self.project(f"ffn_down_{suffix}", index, activated)
        if self.merged and suffix == "exps":
            gate, up = np.split(self.project("ffn_gate_up_exps", index, x), 2)
        else:
            gate, up = (self.project(f"ffn_{name}_{suffix}", index, x) for name in ("gate", "up"))
        if self.clamp:
            gate, up = np.minimum(gate, self.clamp), np.clip(up, -self.clamp, self.clamp)
        oss = self.architecture == "gpt-oss"
        activated = gate * sigmoid(1.702 * gate) * (up + 1) if oss else gate * sigmoid(gate) * up
        return self.project(f"ffn_down_{suffix}", index, activated)

    def route(self, x):
        logits = self.project("ffn_gate_inp", ..., x)
        scores = {
            1: softmax(logits),
            2: sigmoid(logits),
            3: logits,
            4: np.sqrt(np.logaddexp(0, logits)),
        }[self.gating]
        keys = (scores + self.values.get("exp_probs_b.bias", 0)).reshape(self.groups[0], -1)
        keys[np.argsort(-np.sort(keys)[:, -2:].sum(axis=1))[self.groups[1] :]] = -np.inf
        ids = np.argsort(-keys.ravel())[: self.top_k]
        weights = softmax(scores[ids]) if self.gating == 3 else scores[ids]
        return ids, self.route_scale * weights / (weights.sum() if self.renormalize else 1)

    def token(self, x, ids, weights):
        y = np.zeros(self.hidden)
        for index, weight in zip(ids[ids >= 0], weights[ids >= 0], strict=True):
            if self.architecture == "llama4":
                y += self.expert("exps", index, weight * x)
            else:
                y += weight * self.expert("exps", index, x)
        if self.shared:
            gate = sigmoid(self.project("ffn_gate_inp_shexp", ..., x)) if self.shared_gate else 1
            y += gate * self.expert("shexp", ..., x)
        return y

    def __call__(self, xs, ids=None, weights=None):
        xs = xs.astype(np.float64)
        routes = map(self.route, xs) if ids is None else zip(ids, weights, strict=True)
        return np.array([self.token(x, *route) for x, route in zip(xs, routes, strict=True)])
