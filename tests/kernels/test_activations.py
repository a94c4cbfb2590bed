"""Activations, softmax and dropout."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reference
import rushlight as rl
from checks import ACTIVATIONS, EPS, assert_within, channel_counts, check, differentiate, generators, normal
from rushlight.nn import functional as F

pytestmark = pytest.mark.usefixtures("instruction_set")


def check_activation(function, x, rng, **options):
    def bounds(upstream, expected):
        # GELU and SiLU are x times a gate, which is right to a rounding of 1 where it is not tiny.
        gated = options["kind"] in ("gelu", "gelu_tanh", "silu")
        return 8 * EPS * (abs(expected[0]) + gated * np.minimum(abs(x), 4) / 2), 16 * EPS * abs(upstream)

    check(function, partial(reference.activation, **options), [x], rng, bounds)


@pytest.mark.parametrize("kind", ACTIVATIONS)
@pytest.mark.parametrize(
    "shape", [(), (1,), (70_001,), (5, 17), (2, 3, 7), (3, 9, 5, 4), (2, 3, 2, 3, 5)], ids=str
)
def test_activations(kind, shape):
    rng = np.random.default_rng(0)
    check_activation(ACTIVATIONS[kind], np.asarray(3 * normal(rng, *shape)), rng, kind=kind)


@pytest.mark.parametrize("kind", ACTIVATIONS)
def test_activations_at_every_magnitude(kind):
    sizes = np.concatenate([[0], np.logspace(-30, 38, 500), np.linspace(0, 110, 500)], dtype=np.float32)
    check_activation(ACTIVATIONS[kind], np.stack([sizes, -sizes]), np.random.default_rng(0), kind=kind)


@pytest.mark.parametrize("slope", [0, 0.2, 1, 3, -0.5])
def test_leaky_relu_takes_any_slope(slope):
    rng = np.random.default_rng(0)
    function = partial(F.leaky_relu, negative_slope=slope)
    check_activation(function, normal(rng, 5, 19).round(1), rng, kind="leaky_relu", slope=slope)


def check_softmax(name, x, dim, rng):
    def bounds(upstream, expected):
        # Rounding x - max(x) costs an exponential a relative error of that size.
        spread = 8 * EPS * (2 + abs(reference.log_softmax(x, dim=dim)[0]))
        shares = reference.softmax(x, dim=dim)[0]
        if name == "log_softmax":
            return spread, spread * (abs(upstream) + shares * abs(upstream).sum(dim, keepdims=True))
        return spread * shares, spread * shares * (abs(upstream) + abs(upstream).max(dim, keepdims=True))

    check(partial(getattr(F, name), dim=dim), partial(getattr(reference, name), dim=dim), [x], rng, bounds)


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@given(
    st.lists(channel_counts, min_size=1, max_size=3),
    st.sampled_from([1, 10]),
    st.sampled_from([0, 1e4]),
    generators,
)
def test_softmax(name, shape, scale, offset, rng):
    check_softmax(name, normal(rng, *shape) * scale - offset, int(rng.integers(len(shape))), rng)


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize("shape", [(2, 50_001), (20_001, 3)], ids=str)
def test_large_softmax(name, shape):
    rng = np.random.default_rng(0)
    check_softmax(name, normal(rng, *shape), 1, rng)


@pytest.mark.parametrize("p", [0.1, 0.5, 0.97])
@pytest.mark.parametrize("shape", [(60_001,), (601, 100), (20, 17, 13, 14)], ids=str)
def test_dropout_draws_independently_and_backward_uses_the_same_mask(p, shape):
    rng = np.random.default_rng(0)
    rl.manual_seed(0)
    x, upstream = 1 + rng.random(shape, np.float32), normal(rng, *shape)
    result, grad = differentiate(partial(F.dropout, p=p), [x], upstream)
    factor = (result != 0) / (1 - p)
    assert_within(result, x * factor, 2 * EPS * x * factor)
    assert_within(grad, upstream * factor, 2 * EPS * abs(upstream) * factor)

    def scores(dropped):
        return ((np.asarray(dropped) == 0) - p) / np.sqrt(p * (1 - p))

    first, second = scores(result), scores(F.dropout(rl.tensor(x), p))
    neighbours = [
        np.roll(first, step, axis)
        for axis in range(len(shape))
        for step in (1, 4, 8, 16)
        if step < shape[axis]
    ]
    for other in (1, second, *neighbours):
        assert abs(np.mean(first * other)) < 5 / np.sqrt(x.size)


@pytest.mark.parametrize(("p", "kept"), [(0, 1), (1, 0)])
def test_dropout_of_nothing_and_of_everything(p, kept):
    ones = np.ones((300, 1001), np.float32)
    for array in differentiate(partial(F.dropout, p=p), [ones], ones):
        assert (array == kept).all()
