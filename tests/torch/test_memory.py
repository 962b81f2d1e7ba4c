"""Tensors whose memory moves, and PyTorch's ways of watching a model."""

import signal

import pytest
import torch
from torch import nn

import cpumoe
from cpumoe.torch import PackedLayer, PackedLinear, dispatch_linears


def test_weights_are_followed_into_shared_memory():
    linear, x = nn.Linear(512, 512), torch.randn(3, 512)
    matrix = cpumoe.Matrix(linear.weight, bias=linear.bias)
    linear.share_memory()
    linear.weight *= 2
    torch.testing.assert_close(matrix(x), linear(x))


def test_a_layer_follows_each_of_its_tensors():
    tensors = merged, down, router, bias = [
        torch.randn(shape) for shape in ((4, 512, 256), (4, 256, 256), (4, 256), (4,))
    ]
    gate = cpumoe.Matrix(merged[:, :256])
    merged.share_memory_()
    layer = cpumoe.Layer(
        gate=gate, up=merged[:, 256:], down=down, router=router, selection_bias=bias, top_k=2
    )
    x, routed = torch.randn(9, 256), layer._without_shared_expert()
    wanted = layer(x)
    for tensor in tensors[1:]:
        tensor.share_memory_()
        litter = [torch.full_like(tensor, torch.nan) for _ in range(9)]
        assert torch.equal(layer(x), wanted) and torch.equal(routed(x), wanted) and litter


def test_weights_that_were_freed_are_an_error():
    weight = torch.ones(512, 512)[8:]
    before = cpumoe.Matrix(weight)
    weight.untyped_storage().resize_(weight.nbytes)
    for matrix in before, cpumoe.Matrix(weight):
        with pytest.raises(cpumoe.ArgumentError, match="lost its memory"):
            matrix(torch.ones(512))


WATCHERS = {
    "trace": lambda module, x: torch.jit.trace(module, x),
    "vmap": lambda module, _: torch.vmap(module),
}


def dispatched():
    linear = nn.Linear(32, 32)
    assert dispatch_linears(linear)
    return linear


def packed_layer():
    up = torch.randn(4, 32, 32) / 6
    return PackedLayer(cpumoe.Layer(up=up, down=up, router=up[:, 0], top_k=2))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("watcher", WATCHERS)
@pytest.mark.parametrize(
    "make", [dispatched, packed_layer, lambda: PackedLinear(cpumoe.Matrix(torch.randn(32, 32)))]
)
def test_a_traced_or_mapped_module_gives_its_own_results(make, watcher):
    module, (first, second) = make(), torch.randn(2, 3, 5, 32)
    torch.testing.assert_close(WATCHERS[watcher](module, first)(second), module(second))


@pytest.mark.filterwarnings("ignore")
def test_derivatives_and_traces_are_right_or_refused():
    linear, x = dispatched(), torch.randn(32)
    for jacobian in torch.func.jacfwd, torch.func.jacrev:
        torch.testing.assert_close(jacobian(linear)(x), linear.weight.data)
        with pytest.raises(cpumoe.UnsupportedError, match="no gradients"):
            jacobian(packed_layer())(x)
    matrix = cpumoe.Matrix(linear.weight)
    with pytest.raises(cpumoe.UnsupportedError, match="can't record"):
        torch.jit.trace(lambda x: matrix(x), x)


def test_a_signal_handler_may_call_a_dispatched_layer_during_a_call():
    linear, (ours, theirs), found = dispatched(), torch.randn(2, 4, 32), []
    wanted = linear(ours), linear(theirs)

    def handler(*_):
        found.append(linear(theirs))
        signal.setitimer(signal.ITIMER_REAL, 1e-4 if len(found) < 3000 else 0)

    previous = signal.signal(signal.SIGALRM, handler)
    handler()
    try:
        while len(found) < 3000:
            assert torch.equal(linear(ours), wanted[0])
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert all(torch.allclose(y, wanted[1], atol=1e-5) for y in found)
