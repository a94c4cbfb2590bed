"""Softmax and its logarithm along one dimension."""

from collections.abc import Sequence
from typing import Any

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
        self.result = _native.softmax_forward(x if x.ndim else x[None], self.axis, self.log)
        return self.result if x.ndim else self.result.reshape(())

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        x_grad = _native.softmax_backward(self.result, grad if grad.ndim else grad[None], self.axis, self.log)
        return (x_grad if grad.ndim else x_grad.reshape(()),)

    def options(self) -> dict[str, Any]:
        return {"dim": self.dim}
