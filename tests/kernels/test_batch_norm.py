"""Batch norm in training and evaluation."""

from functools import partial

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import reference
import rushlight as rl
from checks import EPS, assert_within, channel_counts, check, generators, normal
from rushlight.nn import functional as F

pytestmark = pytest.mark.usefixtures("instruction_set")

shapes = st.builds(
    lambda *parts: (*parts[:2], *parts[2]),
    st.integers(1, 9),
    channel_counts,
    st.lists(st.integers(1, 9), max_size=2),
)


def check_batch_norm(shape, training, affine, rng, offset=0, eps=1e-5):
    channels, axes = shape[1], (0, *range(2, len(shape)))
    x = (normal(rng, *shape) + offset) * np.expand_dims(np.exp(normal(rng, channels)), axes)
    arrays = [x, normal(rng, channels), normal(rng, channels)][: 1 + 2 * affine]
    running = normal(rng, channels), np.exp(normal(rng, channels))

    def function(x, *parameters):
        kept = [rl.tensor(each) for each in running]
        result = F.batch_norm(x, *kept, *parameters, training=training, momentum=0.3, eps=eps)
        expected = reference.running_statistics(arrays[0], *running, 0.3) if training else running
        assert_within(kept[0], expected[0], 4 * EPS * (abs(arrays[0]).mean(axes) + abs(running[0])), "mean")
        assert_within(kept[1], expected[1], 16 * EPS * expected[1], "variance")
        return result

    def bounds(upstream, expected):
        # Errors follow the distance from the mean, not the size of the values.
        mean, variance = (x.mean(axes, float), x.var(axes, float)) if training else running
        deviation = np.expand_dims(np.sqrt(variance + eps), axes)
        distance = 1 + abs(x - np.expand_dims(mean, axes)) / deviation
        scale, shift = (abs(np.expand_dims(each, axes)) for each in arrays[1:]) if affine else (1, 0)
        pull = abs(upstream) * distance
        through = (abs(upstream) + distance * pull.mean(axes, keepdims=True)) * scale / deviation
        totals = distance * scale + shift, through, pull.sum(axes), pull.sum(axes)
        return [16 * EPS * total for total in totals[: len(expected)]]

    exact = partial(reference.batch_norm, statistics=None if training else running, eps=eps)
    check(function, exact, arrays, rng, bounds)


@given(
    shapes,
    st.booleans(),
    st.booleans(),
    generators,
    st.sampled_from([0, 3, 1e4]),
    st.sampled_from([1e-5, 0.1]),
)
def test_random_shapes(shape, training, affine, rng, offset, eps):
    assume(np.prod(shape) > shape[1])
    check_batch_norm(shape, training, affine, rng, offset, eps)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    "shape", [(30_001, 3), (2, 1, 70_001), (5, 1030), (9, 21, 31, 17), (3, 600, 5, 3)], ids=str
)
def test_large_shapes(shape, training):
    check_batch_norm(shape, training, True, np.random.default_rng(0), offset=100)


@pytest.mark.parametrize(
    ("shape", "outputs", "kernel", "groups"),
    [
        ((3, 5, 7, 9), 17, 3, 1),
        ((90, 8, 9, 10), 16, 3, 1),
        ((1, 3, 90, 71), 70, 5, 1),
        ((2, 40, 6, 5), 300, 1, 1),
        ((5, 19, 30, 21), 19, 3, 19),
        ((5, 12, 11, 13), 15, 3, 3),
    ],
)
def test_statistics_gathered_by_a_convolution(convolution, shape, outputs, kernel, groups):
    rng = np.random.default_rng(0)
    weight, bias = normal(rng, outputs, shape[1] // groups, kernel, kernel), 1000 * normal(rng, outputs)
    y = F.conv2d(rl.tensor(normal(rng, *shape)), rl.tensor(weight), rl.tensor(bias), groups=groups)
    mean, variance = rl.zeros(outputs), rl.ones(outputs)
    result = F.batch_norm(y, mean, variance, training=True, momentum=1.0)
    expected = reference.running_statistics(y.numpy(), 0, 0, 1)
    assert_within(mean, expected[0], 4 * EPS * abs(y.numpy()).max((0, 2, 3)))
    # The statistics may be those of the sums before the bias rounded them.
    rounding = EPS * (16 + abs(bias) / np.sqrt(expected[1]))
    assert_within(variance, expected[1], rounding * expected[1])
    assert_within(result, reference.batch_norm(y.numpy())[0], 4 * rounding[:, None, None])
