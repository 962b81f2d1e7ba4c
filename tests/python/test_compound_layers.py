"""Layers from arrays with latent projections, norms and identity experts, against float64."""

import numpy as np
import pytest
from common import relative_error
from numpy_model import sigmoid, softmax

import cpumoe

RNG = np.random.default_rng(0)
SHAPES = {
    "gate": (4, 24, 16),
    "up": (4, 24, 16),
    "down": (4, 16, 24),
    "router": (6, 40),
    "to_latent": (16, 40),
    "from_latent": (40, 16),
}
W = {name: RNG.normal(0, 0.3, shape).astype(np.float32) for name, shape in SHAPES.items()}
X, SCALES, BY_EXPERT, LAST = (RNG.normal(size=shape) for shape in ((9, 40), 6, (4, 16), 40))


def rms_norm(values):
    return values / np.sqrt(np.mean(values**2) + 0.5)


def wanted_for(x):
    scores, z, total = softmax(W["router"] @ rms_norm(x)), W["to_latent"] @ x, 0
    for index in np.argsort(-scores)[:3]:
        y = z
        if index < 4:
            gate, up = W["gate"][index] @ z, W["up"][index] @ z
            activated = 2 * np.tanh(gate / 2) * sigmoid(gate) * 3 * np.tanh(up / 3)
            y = rms_norm(W["down"][index] @ activated) * BY_EXPERT[index]
        total += scores[index] * SCALES[index] * y
    return rms_norm(W["from_latent"] @ total * LAST)


def test_each_part_is_where_the_header_says():
    layer = cpumoe.Layer(
        **W,
        top_k=3,
        activation="situ",
        gate_cap=2,
        up_cap=3,
        route_scales=SCALES,
        identity_experts=2,
        router_norm=cpumoe.Norm(0.5),
        expert_norm=cpumoe.Norm(0.5, BY_EXPERT),
        output_norm=cpumoe.Norm(0.5, LAST, weight_first=True),
    )
    assert (layer.hidden, layer.experts, layer.held_experts) == (40, 6, range(6))
    assert relative_error(layer(X), np.array([wanted_for(x) for x in X])) < 1e-5


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"output_norm": cpumoe.Norm(1e-6, LAST[:16])}, r"output_norm has the shape \(16,\)"),
        ({"expert_norm": cpumoe.Norm(1e-6, BY_EXPERT[:3])}, r"expected \(4, 16\)"),
        ({"router_norm": cpumoe.Norm(0)}, "positive epsilon"),
        ({"router_norm": LAST}, "must be a cpumoe.Norm"),
        ({"route_scales": SCALES[:4]}, r"expected \(6,\)"),
        ({"experts": 5}, "more than 5"),
    ],
)
def test_a_part_that_doesnt_fit_is_named(options, words):
    with pytest.raises(cpumoe.ArgumentError, match=words):
        cpumoe.Layer(**W, top_k=3, identity_experts=2, **options)
