"""The kernels that move values: changes of layout, accumulation and resampling."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reference
from checks import EPS, assert_within, channel_counts, generators, normal, pairs
from rushlight import _native
from rushlight._ops import formula

pytestmark = pytest.mark.usefixtures("instruction_set")


def check_layouts(x):
    last = _native.channels_last(x, True)
    assert np.moveaxis(last, 1, -1).flags.c_contiguous
    assert not np.shares_memory(last, x)
    for source in (x, last):
        np.testing.assert_array_equal(source, x)
        dense = formula.copy(source, row_major=True)
        assert dense.flags.c_contiguous
        np.testing.assert_array_equal(dense, x)
        for total in (_native.channels_last(x, True), x.copy()):
            formula.evaluate(np.add, (total, source), out=total)
            np.testing.assert_array_equal(total, 2 * x)


@given(st.integers(1, 3), channel_counts, st.lists(st.integers(1, 19), max_size=2), generators)
def test_layouts(batch, channels, size, rng):
    x = normal(rng, batch, channels, *size)
    check_layouts(x)
    check_layouts(x[::-1, :, ...][..., ::2])


@pytest.mark.parametrize("shape", [(2, 3, 150, 171), (3, 530, 7, 5), (700, 5, 3, 4), (1, 2, 50_001)], ids=str)
def test_large_layouts(shape):
    check_layouts(normal(np.random.default_rng(0), *shape))


@given(st.integers(1, 5), pairs(1, 20), pairs(1, 20), st.sampled_from([np.uint8, np.float32]), generators)
def test_warp(channels, source, size, dtype, rng):
    images = rng.integers(256, size=(3, channels, *source)).astype(dtype)
    transforms = (np.eye(2, 3) + normal(rng, 3, 2, 3) * [0.4, 0.4, 3]).astype(np.float32)
    arguments = transforms, *size, normal(rng, channels), normal(rng, channels)
    # A coordinate's rounding moves the sample along a slope of at most 255 per pixel.
    reach = (abs(transforms) * [size[1], size[0], 1]).sum((1, 2)).max()
    bound = 4 * EPS * (255 * (1 + reach) * abs(arguments[3]) + abs(arguments[4]))[:, None, None]
    for layout in (images, np.moveaxis(np.moveaxis(images, 1, -1).copy(), -1, 1)):
        assert_within(_native.warp(layout, *arguments), reference.warp(images, *arguments), bound)


def test_warp_by_whole_pixels_is_exact():
    images = normal(np.random.default_rng(0), 40, 3, 31, 45)
    mirror_and_lower = np.tile(np.float32([[-1, 0, 44], [0, 1, -2]]), (40, 1, 1))
    moved = _native.warp(images, mirror_and_lower, 31, 45, np.ones(3), np.zeros(3))
    np.testing.assert_array_equal(moved, np.pad(images[..., :-2, ::-1], [(0, 0), (0, 0), (2, 0), (0, 0)]))
