"""The same bits at any thread count, and no allocation in a steady loop."""

import gc
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rushlight as rl
from checks import differentiate, generators, normal, pairs
from networks import NETWORKS, seeded
from rushlight import _native
from rushlight.nn import functional as F


def bits(arrays):
    return [hash(array.tobytes()) for array in arrays]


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


@given(
    st.sampled_from([1, 2, 19]),
    st.sampled_from([(3, 70), (20, 20), (150, 130), (33, 1)]),
    pairs(5, 20),
    st.sampled_from([(1, 1), (3, 1), (3, 2), (5, 1)]),
    st.sampled_from([0, 1e8, np.inf]),
    generators,
)
def test_a_convolution_gives_the_same_bits_at_any_thread_count(
    convolution, set_threads, batch, channels, size, window, outlier, rng
):
    """An outlier sends some blocks down another path, which must not depend on who runs them."""
    function = partial(F.conv2d, stride=window[1], padding=1)
    arrays = [normal(rng, batch, channels[0], *size), normal(rng, *channels[::-1], window[0], window[0])]
    arrays[0][-1, 0, 2, 2] = outlier
    upstream = normal(rng, *function(*map(rl.tensor, arrays)).shape)
    assert_one_outcome(set_threads, lambda: bits(differentiate(function, arrays, upstream)))


@given(*[st.sampled_from([1, 3, 7, 13, 50, 210, 801])] * 3, generators)
def test_a_linear_layer_gives_the_same_bits_at_any_thread_count(set_threads, m, k, n, rng):
    arrays, upstream = [normal(rng, m, k), normal(rng, n, k), normal(rng, n)], normal(rng, m, n)
    assert_one_outcome(set_threads, lambda: bits(differentiate(F.linear, arrays, upstream)))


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
