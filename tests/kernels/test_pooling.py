"""Max, average and adaptive average pooling."""

from functools import partial

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import reference
import rushlight as rl
from checks import EPS, channel_counts, check, generators, normal, pairs, summation_bounds
from rushlight.nn import functional as F

pytestmark = pytest.mark.usefixtures("instruction_set")

shapes = st.tuples(st.integers(1, 3), channel_counts, st.integers(1, 13), st.integers(1, 13))


@st.composite
def windows(draw, **more):
    kernel = draw(st.one_of(st.sampled_from([(2, 2), (3, 3)]), pairs(1, 5)))
    return {
        "kernel_size": kernel,
        "stride": draw(st.one_of(st.just(kernel), pairs(1, 4))),
        "padding": tuple(draw(st.integers(0, side // 2)) for side in kernel),
        "ceil_mode": draw(st.booleans()),
        **{name: draw(strategy) for name, strategy in more.items()},
    }


def fits(shape, window):
    sides = window["kernel_size"], window["stride"], window["padding"], window.get("dilation", (1, 1))
    return all(
        reference.pooled_size(*axis, window["ceil_mode"]) > 0 for axis in zip(shape[2:], *sides, strict=True)
    )


def check_pool(name, x, rng, **options):
    exact = partial(getattr(reference, name), **options)

    def selection_bounds(upstream, expected):
        return 0, 4 * EPS * exact(x)[1](abs(upstream))[0]

    bounds = selection_bounds if name == "max_pool" else summation_bounds(exact, [x])
    pool = partial(getattr(F, f"{name}2d"), **options)
    check(pool, exact, [x], rng, bounds)
    check(lambda x: pool(x.contiguous(memory_format=rl.channels_last)), exact, [x], rng, bounds)


@given(shapes, windows(dilation=st.one_of(st.just((1, 1)), pairs(1, 3))), st.booleans(), generators)
def test_max_pool(shape, window, ties, rng):
    assume(fits(shape, window))
    x = normal(rng, *shape)
    check_pool("max_pool", x.round() if ties else x, rng, **window)


@given(st.integers(1, 7), st.integers(64, 99), windows(dilation=pairs(1, 3)), generators)
def test_max_pool_of_wide_planes(height, width, window, rng):
    assume(fits((2, 3, height, width), window))
    x = normal(rng, 2, 3, height, width)
    check_pool("max_pool", x.round(), rng, **window)
    x[rng.random(x.shape) < 0.01] = np.nan
    expected = reference.max_pool(x, **window)[0]
    np.testing.assert_array_equal(F.max_pool2d(x, **window).numpy(), expected)


@given(
    shapes,
    windows(count_include_pad=st.booleans(), divisor_override=st.none() | st.integers(1, 7)),
    generators,
)
def test_avg_pool(shape, window, rng):
    assume(fits(shape, window))
    check_pool("avg_pool", normal(rng, *shape), rng, **window)


@given(shapes, st.just((1, 1)) | pairs(1, 9), generators)
def test_adaptive_avg_pool(shape, size, rng):
    check_pool("adaptive_avg_pool", normal(rng, *shape), rng, output_size=size)


@pytest.mark.parametrize(
    "shape", [(400, 3, 6, 7), (1, 9, 150, 67), (1, 2, 3, 20_001), (2, 530, 5, 7)], ids=str
)
def test_large_shapes(shape):
    rng = np.random.default_rng(0)
    x = normal(rng, *shape)
    for name in ("max_pool", "avg_pool"):
        check_pool(name, x, rng, kernel_size=2)
        check_pool(name, x, rng, kernel_size=3, stride=2, padding=1, ceil_mode=True)
    check_pool("max_pool", x.round(), rng, kernel_size=shape[2:])
    check_pool("adaptive_avg_pool", x, rng, output_size=1)
    check_pool("adaptive_avg_pool", x, rng, output_size=(4, 3))


@given(
    st.sampled_from([(1, 1), (1, 3), (2, 3), (3, 7)]),
    st.sampled_from([(1, 263), (1, 5003), (301, 23)]),
    st.tuples(st.integers(1, 12), st.integers(1, 12), st.integers(1, 3), st.booleans(), st.booleans()),
    generators,
)
def test_planes_that_are_cut_into_bands(planes, size, settings, rng):
    kernel, stride, dilation, padded, ceil_mode = settings
    x, axis = normal(rng, *planes, *size), int(size[0] == 1)

    def along(value, other):
        return (other, value) if axis else (value, other)

    window = {"kernel_size": along(kernel, 1), "stride": along(stride, 1), "ceil_mode": ceil_mode}
    window["padding"] = along(padded * kernel // 2, 0)
    check_pool("max_pool", x.round(), rng, dilation=along(dilation, 1), **window)
    check_pool("avg_pool", x, rng, count_include_pad=dilation == 1, **window)
    check_pool("adaptive_avg_pool", x, rng, output_size=along(kernel**dilation + 1, 1))


def test_a_window_of_more_than_256_pixels():
    rng = np.random.default_rng(0)
    check_pool("max_pool", normal(rng, 2, 5, 40, 37), rng, kernel_size=(19, 18), stride=9)


@pytest.mark.parametrize(
    ("name", "options", "lifted"),
    [
        ("max_pool", (3, 2, 1, 2), {"kernel_size": (1, 3), "stride": 2, "padding": (0, 1), "dilation": 2}),
        (
            "avg_pool",
            (4, 3, 2, True),
            {"kernel_size": (1, 4), "stride": 3, "padding": (0, 2), "ceil_mode": True},
        ),
        ("adaptive_avg_pool", (5,), {"output_size": (1, 5)}),
    ],
)
def test_one_dimension(name, options, lifted):
    def exact(x):
        result, backward = getattr(reference, name)(x[:, :, None], **lifted)
        return result[:, :, 0], lambda grad: [backward(grad[:, :, None])[0][:, :, 0]]

    rng = np.random.default_rng(0)
    x = rng.random((3, 7, 23), np.float32)
    check(lambda x: getattr(F, f"{name}1d")(x, *options), exact, [x], rng, summation_bounds(exact, [x]))
