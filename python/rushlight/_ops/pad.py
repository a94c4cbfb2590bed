"""Padding with a constant."""

from collections.abc import Sequence
from typing import Any

from rushlight._ops.base import Array, Gradients, Op
from rushlight._ops.formula import assign, copy, filled, is_channels_last


def _pad(array: Array, amounts: Sequence[tuple[int, int]], value: float) -> Array:
    shape, kept, covered = [], [], []
    for size, (before, after) in zip(array.shape, amounts, strict=True):
        shape.append(size + before + after)
        kept.append(slice(-before if before < 0 else 0, size + after))
        covered.append(slice(before if before > 0 else 0, size + before))
    only_crops = max(map(max, amounts), default=0) <= 0
    if only_crops:
        return copy(array[tuple(kept)] if kept else array, None, not is_channels_last(array))
    result = filled(tuple(shape), value, array.dtype, array if is_channels_last(array) else None)
    assign(result[tuple(covered)], array[tuple(kept)])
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
