"""The same bits at any thread count, and no allocation in a steady loop."""

import gc

import numpy as np
import pytest

import rushlight as rl
from checks import normal
from networks import NETWORKS, seeded
from rushlight import _native
from rushlight.nn import functional as F


def assert_one_outcome(set_threads, run):
    outcomes = {}
    for count in (1, 2, 3, 7, 16):
        set_threads(count)
        outcomes[count] = run()
    assert outcomes == dict.fromkeys(outcomes, outcomes[1])


@pytest.mark.parametrize("name", NETWORKS)
def test_training_gives_the_same_bits_at_any_thread_count(instruction_set, set_threads, name):
    assert_one_outcome(set_threads, lambda: seeded(name).fingerprint())


@pytest.mark.parametrize("name", ["cnn", "residual", "wide"])
def test_each_algorithm_gives_the_same_bits_at_any_thread_count(convolution, set_threads, name):
    assert_one_outcome(set_threads, lambda: seeded(name).fingerprint())


def test_long_sums_give_the_same_bits_at_any_thread_count(instruction_set, set_threads):
    rng = np.random.default_rng(0)
    x, labels = rl.tensor(normal(rng, 100_003, 5)), rl.tensor(rng.integers(5, size=100_003))

    def sums():
        results = x.T @ x, x[:, :1].T @ x[:, 1:2], F.mse_loss(x, x.tanh()), F.cross_entropy(x, labels)
        return [result.tolist() for result in results], _native.moments(x.numpy()).tolist()

    assert_one_outcome(set_threads, sums)


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("work", ["step", "predict"])
def test_a_steady_loop_allocates_nothing_and_needs_no_collector(set_threads, name, work):
    set_threads(1)
    run = getattr(seeded(name), work)
    gc.collect()
    gc.disable()
    try:
        seen = []
        for _ in range(8):
            run()
            statistics = _native.pool_statistics()
            seen.append((statistics["allocations"], statistics["in_use"]))
    finally:
        gc.enable()
    assert seen[3:] == [seen[3]] * 5
