"""What the operations written in NumPy share."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rushlight._ops.base import Array, Shape

# A decorator. Overflow and invalid operations give infinity and NaN, with no warning.
quiet = np.errstate(all="ignore")

# A running float32 sum of this many values is still about as accurate as a pairwise one.
_SHORT_SUM = 128


class OperandError(ValueError, RuntimeError):
    """Shapes, dtypes or values that an operation cannot take. PyTorch scripts catch RuntimeError."""


def undefined(name: str, dtype: np.dtype[Any]) -> OperandError:
    return OperandError(f"{name}: not defined for {dtype}; convert with .to() first")


def count(shape: Shape, axes: Shape) -> int:
    return math.prod([shape[axis] for axis in axes])


def total(x: Array, axes: Shape) -> Any:
    """The sum over ascending `axes`, which are kept. Its error does not grow with their length."""
    dtype = x.dtype
    if dtype.kind != "f":
        return np.add.reduce(x, axes, np.int64, keepdims=True)
    # NumPy adds pairwise only along memory; across it, one float32 accumulator would stall at 2^24.
    pairwise = x.flags.c_contiguous and (not axes or axes[0] == x.ndim - len(axes))
    if dtype == np.float32 and (pairwise or count(x.shape, axes) <= _SHORT_SUM):
        return np.add.reduce(x, axes, keepdims=True)
    return np.add.reduce(x, axes, np.float64, keepdims=True).astype(dtype, copy=False)


def unbroadcast(grad: Array, shape: Shape) -> Array:
    """Sum `grad` over the axes along which an operand of `shape` was repeated."""
    if grad.shape == shape:
        return grad
    padded = (1,) * (grad.ndim - len(shape)) + shape
    summed: Array = total(grad, tuple([axis for axis, size in enumerate(padded) if size == 1]))
    return summed.reshape(shape)


def broadcast_shape(name: str, *shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(str, shapes))
        raise OperandError(
            f"{name}: shapes {listed} do not broadcast; from the right, sizes must be equal or 1"
        ) from None
