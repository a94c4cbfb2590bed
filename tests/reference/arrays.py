"""Conversions and indexing that the references share."""

import itertools

import numpy as np


def double(array):
    return np.array(array, np.float64)


def pair(value):
    return (value, value) if np.isscalar(value) else tuple(value)


def taps(kernel, stride, dilation, size):
    """For each kernel position, in row order: it, and the padded pixels that the outputs read there."""
    for tap in itertools.product(*map(range, kernel)):
        spans = zip(tap, stride, dilation, size, strict=True)
        yield tap, (..., *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, s, d, n in spans))
