"""A MoE layer from weights and routes of your own, checked against NumPy."""

import numpy as np

import cpumoe

EXPERTS, HIDDEN, WIDTH = 4, 64, 32

rng = np.random.default_rng(0)
gate, up = rng.standard_normal((2, EXPERTS, WIDTH, HIDDEN), np.float32) / 8
down = rng.standard_normal((EXPERTS, HIDDEN, WIDTH), np.float32)
layer = cpumoe.Layer(gate=gate, up=up, down=down)  # borrowed, not copied

# Two slots for each token. The weights are used as they are, and an id of -1 skips its slot.
x = rng.standard_normal((2, HIDDEN), np.float32)
ids, weights = np.array([[3, 0], [1, -1]]), np.array([[0.75, 0.25], [2.0, 0.0]])

job = layer.submit(x, ids, weights)  # or, to wait at once: y = layer(x, ids, weights)
wanted = np.zeros_like(x)
for token, slot in np.argwhere(ids >= 0):
    expert = ids[token, slot]
    gated = gate[expert] @ x[token]
    swiglu = gated / (1 + np.exp(-gated)) * (up[expert] @ x[token])
    wanted[token] += weights[token, slot] * (down[expert] @ swiglu)

np.testing.assert_allclose(job.wait(), wanted, atol=1e-4)
print("cpumoe agrees with NumPy")
