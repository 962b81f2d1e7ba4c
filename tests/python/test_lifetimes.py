"""Calls that overlap, submitted calls, and closing: none may touch memory that isn't its own."""

import logging
import os
import signal
import threading

import numpy as np
import pytest
from numpy_model import Layer

import cpumoe

MODEL = Layer(formats=("Q8_0",) * 3)
X = MODEL.tokens(12)


@pytest.fixture
def path(tmp_path):
    return MODEL.write(tmp_path)


@pytest.fixture
def layer(path):
    return cpumoe.load(path).layer(0)


def is_mapped(path):
    with open("/proc/self/maps") as maps:
        return str(path) in maps.read()


def test_a_signal_handler_may_call_during_a_call(layer):
    wanted, found = layer(X), []

    def handler(*_):
        found.append(layer(X[:1]))
        signal.setitimer(signal.ITIMER_REAL, 1e-4 if len(found) < 2000 else 0)

    previous = signal.signal(signal.SIGALRM, handler)
    handler()
    try:
        while len(found) < 2000:
            assert np.array_equal(layer(X, *layer.route(X)), wanted)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert all(np.array_equal(y, wanted[:1]) for y in found)


def test_a_log_handler_may_call_from_within_the_library(layer, monkeypatch, caplog):
    monkeypatch.setenv("CPUMOE_LOG", "debug")
    many = np.tile(X, (50, 1))
    context, wanted, found = cpumoe.Context(), layer(many), []

    def call_once(_):
        if not found:
            found.append(None)
            found.append(layer(many, context=context))

    monkeypatch.setattr(logging.getLogger("cpumoe"), "filters", [call_once])
    with caplog.at_level(logging.DEBUG, "cpumoe"):
        assert np.array_equal(layer(X, context=context), wanted[:12])
    assert np.array_equal(found[1], wanted)


def test_submitted_calls_give_the_same_bytes_in_any_order(layer):
    x, (ids, weights), out = X.copy(), layer.route(X), np.empty_like(X)
    jobs = [layer.submit(x), layer.submit(x, ids, weights), layer.submit(x, out=out)]
    x[:], ids[:] = np.nan, 2**30
    assert all(np.array_equal(job.wait(), layer(X)) for job in reversed(jobs))
    assert jobs[2].wait() is out
    with pytest.raises(cpumoe.ArgumentError, match="expert 1073741824"):
        layer.submit(X, ids, weights).wait()


def test_a_dropped_job_has_ended(layer):
    many = np.tile(X, (3000, 1))
    out = np.full_like(many, np.nan)
    layer.submit(many, out=out)
    assert np.array_equal(out[-12:], layer(X))


def test_closing_a_model_unmaps_it_and_its_layers_refuse_to_run(path):
    with cpumoe.load(path) as model:
        layer, matrix = model.layer(0), model.matrix("blk.0.ffn_gate_inp")
        built = cpumoe.Layer(
            up=np.ones((8, 32, 64), "f"), down=np.ones((8, 64, 32), "f"), router=matrix, top_k=1
        )
        assert is_mapped(path)
    assert not is_mapped(path) and (layer.hidden, matrix.rows) == (64, 8)
    for call in layer, layer.route, layer.submit, matrix, built, lambda _: model.layer(0):
        with pytest.raises(cpumoe.ArgumentError, match="the model is closed"):
            call(X)
    model.close()


def test_a_call_under_way_outlives_close(path):
    model, context, many = cpumoe.load(path), cpumoe.Context(threads=2), np.tile(X, (3000, 1))
    wanted = model.layer(0)(X)
    job = model.layer(0).submit(many, context=context)
    model.close()
    context.close()
    assert is_mapped(path) and np.array_equal(job.wait()[-12:], wanted) and not is_mapped(path)


def test_closing_a_context_ends_its_threads(layer):
    def threads():
        return set(os.listdir("/proc/self/task"))

    before = threads()
    with cpumoe.Context(threads=4) as context:
        layer(np.tile(X, (100, 1)), context=context)
        started = threads() - before
    # A thread that was joined can stay in the list for a moment.
    assert started and any(
        threading.Event().wait(0.01) or not started & threads() for _ in range(999)
    )
    with pytest.raises(cpumoe.ArgumentError, match="the context is closed"):
        layer(X, context=context)
