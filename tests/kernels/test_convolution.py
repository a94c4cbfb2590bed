"""Convolution, by each algorithm and for each class of shapes that has a path of its own."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reference
import rushlight as rl
from checks import (
    EPS,
    assert_within,
    channel_counts,
    check,
    generators,
    normal,
    pairs,
    summation_bounds,
)
from rushlight import _fusion, _native
from rushlight.nn import functional as F

pytestmark = pytest.mark.usefixtures("instruction_set")


def winograd_bounds(x, weight, bias=0):
    """A transform mixes a whole tile, so errors follow the norms of the operands and not of each sum."""

    def longest(array, axis):
        others = tuple(other for other in range(4) if other != axis)
        return np.sqrt(np.square(array, dtype=float).sum(others).max())

    def bounds(upstream, expected):
        totals = [
            abs(x).max() * longest(weight, 0) + np.abs(bias).max(),
            abs(upstream).max() * longest(weight, 1),
            abs(x).max() * longest(upstream, 1),
            abs(upstream).sum((0, 2, 3)) / 16,
        ]
        return [128 * EPS * total for total in totals[: len(expected)]]

    return bounds


def check_conv(algorithm, rng, shape, outputs, kernel, biased=True, **options):
    groups = options.get("groups", 1)
    arrays = [normal(rng, *shape), normal(rng, outputs, shape[1] // groups, *kernel), normal(rng, outputs)]
    arrays = arrays[: 2 + biased]
    exact, function = partial(reference.conv, **options), partial(F.conv2d, **options)
    if np.size(options.get("padding")) == 4:
        geometry = (*options["stride"], *options["padding"], *options.get("dilation", (1, 1)), groups)

        def function(x, weight, bias=None):
            return _fusion.conv(x, weight, bias, geometry)

    bounds = summation_bounds(exact, arrays) if algorithm == "im2col" else winograd_bounds(*arrays)
    check(function, exact, arrays, rng, bounds)


one, undilated = st.just(1), st.just((1, 1))


@st.composite
def cases(
    draw, kernel, stride, inputs=channel_counts, outputs=channel_counts, groups=one, dilation=undilated
):
    kernel, stride, inputs, outputs = map(draw, (kernel, stride, inputs, outputs))
    groups, dilation = draw(groups), draw(dilation)
    padding = draw(
        st.one_of(st.just((kernel[0] // 2, kernel[1] // 2) * 2), st.tuples(*[st.integers(0, 4)] * 4))
    )
    size = [
        max(1, (kernel[axis] - 1) * dilation[axis] + 1 - sum(padding[axis::2])) + draw(st.integers(0, 14))
        for axis in (0, 1)
    ]
    return {
        "shape": (draw(st.integers(1, 4)), inputs * groups, *size),
        "outputs": outputs * groups,
        "kernel": kernel,
        "biased": draw(st.booleans()),
        "stride": stride,
        "padding": padding,
        "dilation": dilation,
        "groups": groups,
    }


def square(*sides):
    return st.sampled_from([(side, side) for side in sides])


few = st.sampled_from([1, 2, 3, 5, 8, 17])
FAMILIES = {
    "general": cases(pairs(1, 5), pairs(1, 4), few, few, st.integers(1, 3), pairs(1, 3)),
    "large kernel": cases(pairs(1, 12), pairs(1, 2), few, few, st.integers(1, 2)),
    "3x3": cases(square(3), square(1)),
    "5x5": cases(square(5), square(1)),
    "stride 2": cases(st.one_of(square(3, 4, 5, 6, 7, 8), pairs(3, 8)), square(2), few),
    "dilated": cases(st.one_of(square(3, 5), pairs(1, 7)), square(1), few, few, one, pairs(1, 5)),
    "1x1": cases(square(1), square(1, 2)),
    "first layer": cases(square(2, 3, 4, 5, 7), square(1, 2), st.integers(1, 3)),
    "grouped": cases(square(1, 3, 5), square(1, 2), few, few, st.integers(2, 4)),
    "depthwise": cases(
        st.one_of(square(3, 5), pairs(1, 7)),
        st.one_of(square(1, 2), pairs(1, 3)),
        st.just(1),
        st.sampled_from([1, 1, 1, 2, 3]),
        channel_counts,
        st.one_of(square(1), pairs(1, 3)),
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
@given(data=st.data(), rng=generators)
def test_random_shapes(convolution, family, data, rng):
    check_conv(convolution, rng, **data.draw(FAMILIES[family]))


# (input shape, output channels, kernel, options), each large enough to be cut into blocks.
LARGE = {
    "many images": ((301, 5, 5, 6), 9, (3, 3), {"padding": 1}),
    "many single pixels": ((500, 17, 1, 1), 18, (3, 3), {"padding": 1}),
    "many rows": ((2, 9, 131, 37), 17, (3, 3), {"padding": 1}),
    "wide rows": ((1, 4, 5, 4001), 7, (3, 3), {"padding": 1}),
    "long signal": ((2, 3, 1, 20_000), 5, (1, 9), {"padding": (0, 4)}),
    "long strided signal": ((1, 5, 1, 20_001), 17, (1, 5), {"stride": (1, 3), "dilation": (1, 2)}),
    "one column": ((1, 3, 9001, 1), 4, (5, 1), {"padding": (2, 0)}),
    "many channels": ((2, 203, 5, 6), 210, (3, 3), {"padding": 1}),
    "many inputs": ((1, 600, 4, 7), 19, (3, 3), {"padding": 1}),
    "many outputs": ((3, 10, 6, 5), 530, (3, 3), {}),
    "7x7 in pieces": ((3, 20, 19, 22), 35, (7, 7), {"padding": 3}),
    "9x11 in pieces, many channels": ((2, 70, 13, 12), 18, (9, 11), {"padding": (4, 5)}),
    "strided pieces": ((2, 19, 30, 27), 33, (11, 9), {"stride": 2, "padding": 4}),
    "dilated": ((3, 33, 45, 50), 20, (3, 3), {"padding": (2, 3), "dilation": (2, 3)}),
    "dilation along a kernel of 1": ((2, 32, 64, 40), 32, (1, 3), {"stride": (2, 1), "dilation": 2}),
    "dilated signal": ((2, 24, 1, 3001), 40, (1, 3), {"padding": (0, 64), "dilation": (1, 32)}),
    "one output, wide rows": ((4, 40, 3, 2500), 1, (3, 5), {"padding": (1, 2)}),
    "signal in pieces": ((3, 40, 1, 700), 70, (1, 14), {"padding": (0, 6)}),
    "5x5": ((9, 6, 29, 34), 16, (5, 5), {"padding": 2}),
    "stride 2": ((5, 20, 45, 38), 70, (4, 4), {"stride": 2, "padding": 1}),
    "stride 2, many channels": ((2, 200, 7, 8), 130, (3, 3), {"stride": 2, "padding": 1}),
    "first layer": ((2, 3, 97, 110), 24, (7, 7), {"stride": 2, "padding": 3}),
    "grey first layer": ((40, 1, 28, 27), 6, (3, 3), {"padding": 1}),
    "patches": ((2, 3, 64, 80), 70, (16, 16), {"stride": 16}),
    "1x1": ((6, 24, 31, 33), 70, (1, 1), {}),
    "1x1, many channels": ((3, 577, 4, 5), 333, (1, 1), {"stride": 2}),
    "three outputs": ((5, 70, 9, 14), 3, (5, 4), {"padding": (6, 1)}),
    "few outputs, dilated and grouped": (
        (6, 200, 11, 9),
        8,
        (3, 3),
        {"padding": 3, "dilation": 3, "groups": 2},
    ),
    "one output": ((3, 40, 33, 47), 1, (3, 3), {"padding": 1}),
    "grouped": ((7, 60, 19, 23), 75, (3, 3), {"padding": 1, "groups": 3}),
    "depthwise": ((3, 19, 70, 61), 19, (3, 3), {"padding": 1, "groups": 19}),
    "depthwise, many channels": ((9, 515, 7, 6), 515, (3, 3), {"stride": 2, "padding": 1, "groups": 515}),
    "depthwise signal": ((1, 6, 1, 20_000), 6, (1, 7), {"padding": (0, 3), "groups": 6}),
    "kernel as wide as the image": ((3, 1, 20, 40), 21, (3, 40), {}),
    "kernel as tall as the image": ((3, 4, 22, 90), 8, (22, 1), {"groups": 4}),
    "kernel as large as the image": ((40, 18, 7, 7), 33, (7, 7), {}),
    "dilation beyond the image": ((2, 5, 9, 300), 6, (3, 3), {"padding": (12, 128), "dilation": (12, 128)}),
    "padding beyond the kernel": ((2, 8, 3, 4), 8, (3, 3), {"padding": (30, 41)}),
}


@pytest.mark.parametrize("name", LARGE)
def test_large_shapes(convolution, name):
    *case, options = LARGE[name]
    check_conv(convolution, np.random.default_rng(0), *case, **options)


@pytest.mark.parametrize(("inputs", "kernel"), [(512, 3), (64, 5), (256, 7), (64, 9)])
def test_terms_that_do_not_cancel(convolution, inputs, kernel):
    rng = np.random.default_rng(0)
    x, weight = (
        1 + rng.random(shape, "f4") / 10 for shape in ((2, inputs, 16, 16), (17, inputs, kernel, kernel))
    )
    expected = reference.conv(x, weight)[0]
    assert_within(F.conv2d(rl.tensor(x), rl.tensor(weight)), expected, 32 * EPS * expected)


@given(few, few, st.integers(1, 7), st.integers(1, 3), st.integers(0, 3), st.integers(1, 3), generators)
def test_one_dimension(inputs, outputs, kernel, stride, padding, dilation, rng):
    def exact(x, weight):
        options = {"stride": (1, stride), "padding": (0, padding), "dilation": (1, dilation)}
        result, backward = reference.conv(x[:, :, None], weight[:, :, None], **options)
        return result[:, :, 0], lambda grad: [each[:, :, 0] for each in backward(grad[:, :, None])]

    arrays = [normal(rng, 2, inputs, rng.integers(19, 60)), normal(rng, outputs, inputs, kernel)]
    function = partial(F.conv1d, stride=stride, padding=padding, dilation=dilation)
    check(function, exact, arrays, rng, summation_bounds(exact, arrays))


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=settings().max_examples // 5)
@given(data=st.data(), rng=generators)
def test_the_input_gradient_adds_to_one_already_gathered(convolution, family, data, rng):
    case = data.draw(FAMILIES[family])
    options = {name: case[name] for name in ("stride", "padding", "dilation", "groups")}
    geometry = (*case["stride"], *case["padding"], *case["dilation"], case["groups"])
    x, earlier = normal(rng, 2, *case["shape"])
    weight = normal(rng, case["outputs"], x.shape[1] // case["groups"], *case["kernel"])
    result, backward = reference.conv(x, weight, **options)
    upstream, total = normal(rng, *result.shape), _native.channels_last(earlier, True)
    grad = _native.conv_backward(x, weight, geometry, None, upstream, [True, False, False], total)[0]
    assert grad is total
    bound = winograd_bounds(x, weight)(upstream, [result, grad])[1] + 8 * EPS * abs(earlier)
    assert_within(grad, backward(upstream)[0] + earlier, bound)


@given(pairs(1, 6), pairs(1, 2), generators)
def test_same_padding_puts_the_odd_pixel_last(convolution, kernel, dilation, rng):
    down, across = ((k - 1) * d for k, d in zip(kernel, dilation, strict=True))
    padding = (down // 2, across // 2, down - down // 2, across - across // 2)
    arrays = [normal(rng, 2, 3, 6, 7), normal(rng, 5, 3, *kernel)]
    exact = partial(reference.conv, padding=padding, dilation=dilation)
    check(partial(F.conv2d, padding="same", dilation=dilation), exact, arrays, rng, winograd_bounds(*arrays))


@pytest.mark.parametrize("groups", [1, 2, 32])
def test_cached_weights_serve_every_input_shape(groups):
    rng = np.random.default_rng(0)
    weight = normal(rng, 32, 32 // groups, 3, 3)
    kept = rl.tensor(weight)
    for batch, size, stride in [(1, 3, 1), (8, 24, 1), (8, 24, 2), (1, 1, 1), (2, 17, 3), (8, 24, 1)]:
        x, options = normal(rng, batch, 32, size, size), {"stride": stride, "padding": 1, "groups": groups}
        expected = reference.conv(x, weight, **options)[0]
        (bound,) = winograd_bounds(x, weight)(expected, [expected])
        assert_within(F.conv2d(rl.tensor(x), kept, **options), expected, bound)
