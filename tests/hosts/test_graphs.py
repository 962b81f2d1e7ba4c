"""Graphs built with each host's own calls, against its own CPU backend. See graphs.py."""

import json
import sys

import numpy as np
import pytest
from common import succeed
from hosts import DEBUG, HERE, PLUGIN, counts_in, each_host

pytestmark = each_host

ACTIVATIONS = [
    "swiglu",
    "geglu_erf",
    "reglu",
    "oai",
    "clamp_after",
    "situ",
    "situ_plain_up",
    "relu_squared",
    "silu",
]
NEAR_MISSES = ["tanh", "clamp_before", "two_limits", "sigmoid_of_up", "quick_gelu"]
TRAITS = "scales", "bias", "merged", "divided", "norm", "per_slot"


def job(host, name, *arguments):
    words = HERE / "graphs.py", host, PLUGIN, name, *map(json.dumps, arguments)
    result = succeed(sys.executable, *words, env=DEBUG, timeout=600)
    return json.loads(result.stdout), result.stderr


def check_layers(host, cases, counts):
    """`counts` is how many fused layers and how many single products each case must run as."""
    errors, log = job(host, "layers", cases)
    for case, error, found in zip(cases, errors, counts_in(log), strict=True):
        assert error < 1e-5 and (found[0], found[2]) == counts, case


def random_cases(count, *always):
    rng = np.random.default_rng(count)
    return [
        {
            "tokens": int(rng.choice([1, 2, 7, 70])),
            "slots": int(rng.integers(1, 5)),
            "activation": ACTIVATIONS[i % len(ACTIVATIONS)],
            "traits": [*always, *(each for each in TRAITS if rng.random() < 0.35)],
        }
        for i in range(count)
    ]


def test_any_mix_of_the_known_forms_is_one_call(host):
    cases = random_cases(200)
    if host.name != "1.0":  # it can't scale half of a merged product
        cases = [c for c in cases if "situ" not in c["activation"] or "merged" not in c["traits"]]
    check_layers(host, cases, (1, 0))


def test_the_cpus_share_beside_a_cache_of_experts_is_one_call(host):
    if host.name != "1.0":
        pytest.skip("this host has no ids of -1")
    check_layers(host, random_cases(60, "cache_share", "per_slot"), (1, 0))


def test_anything_else_is_right_node_by_node(host):
    cases = [{"activation": name} for name in NEAR_MISSES]
    cases += [{"traits": [name]} for name in ("watched", "read_later", "stranger")]
    cases += [{"traits": ["scales", "other_ids"]}]
    check_layers(host, [case | {"tokens": 9} for case in cases], (0, 3))


def test_products_that_run_ahead_of_their_turn_disturb_nothing(host):
    errors, log = job(host, "products", 150)
    _, dense_layers, _, products, calls = counts_in(log).sum(axis=0)
    assert max(errors) < 1e-4 and dense_layers > 100 and products > 1.2 * calls


def test_an_input_of_half_floats_is_taken(host):
    error, log = job(host, "half_input")
    assert error < 1e-5 and counts_in(log)[0, 3] == 1


def test_a_product_with_an_unknown_parameter_is_left(host):
    error, log = job(host, "unknown_parameter")
    assert error == 0 and not len(counts_in(log))


def test_backends_compute_side_by_side(host):
    assert job(host, "at_once")[0] == [True] * 3


def test_no_thread_is_started(host):
    without, with_plugin = job(host, "thread_counts")[0]
    assert with_plugin == without


def test_the_abort_callback_stops_a_layer_half_way(host):
    found, log = job(host, "aborted")
    assert [each["status"] for each in found.values()] == [0, 1, 0]
    # Three nodes run: two of the host's, and the layer. The fourth call is from inside that.
    assert found["whole"]["calls"] > 4 and found["stopped"]["calls"] == 4
    assert found["again"]["sum"] == found["whole"]["sum"] != found["stopped"]["sum"]
    assert "failed" not in log


def test_an_error_of_ours_fails_the_graph_and_says_why(host):
    statuses, log = job(host, "failed")
    assert statuses == [-1, 0] and log.count("cpumoe: the graph failed: ") == 1
