"""Softmax and its logarithm along one dimension."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from rushlight import _native
from rushlight._ops.base import Array, Gradients, Op


class Softmax(Op):
    reads_result = True
    fresh_gradients = True

    def __init__(self, dim: int, log: bool) -> None:
        self.name = "log_softmax" if log else "softmax"
        self.dim = dim
        self.log = log

    def forward(self, *arrays: Array) -> Array:
        x = arrays[0]
        self.axis = normalize_axis_index(self.dim, max(x.ndim, 1), self.name)
        self.rows = _native.softmax_forward(self._swapped(x), self.log)
        return self._swapped(self.rows).reshape(x.shape)

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        rows = _native.softmax_backward(self.rows, self._swapped(grad), self.log)
        return (self._swapped(rows).reshape(grad.shape),)

    def _swapped(self, array: Array) -> Array:
        """The kernel works along the last axis. Swapping twice restores the order."""
        return np.atleast_1d(array).swapaxes(self.axis, -1)

    def options(self) -> dict[str, Any]:
        return {"dim": self.dim}
