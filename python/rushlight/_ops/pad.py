"""Padding with a constant."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight._ops.base import Array, Gradients, Op


def _pad(array: Array, amounts: Sequence[tuple[int, int]], value: float) -> Array:
    kept = [slice(max(-a, 0), size + min(b, 0)) for size, (a, b) in zip(array.shape, amounts, strict=True)]
    shape = [size + a + b for size, (a, b) in zip(array.shape, amounts, strict=True)]
    filled = [slice(max(a, 0), size - max(b, 0)) for size, (a, b) in zip(shape, amounts, strict=True)]
    result = np.full_like(array, value, shape=shape)
    result[tuple(filled)] = array[tuple(kept)]
    return result


class Pad(Op):
    """`amounts` holds (before, after) for each dimension; a negative one crops."""

    name = "pad"
    fresh_gradients = True

    def __init__(self, amounts: Sequence[tuple[int, int]], value: float) -> None:
        self.amounts = amounts
        self.value = value

    def forward(self, *arrays: Array) -> Array:
        return _pad(arrays[0], self.amounts, self.value)

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        return (_pad(grad, [(-a, -b) for a, b in self.amounts], 0),)

    def options(self) -> dict[str, Any]:
        return {"amounts": self.amounts, "value": self.value}
