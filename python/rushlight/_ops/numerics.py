"""What the operations written in NumPy share."""

from __future__ import annotations

import math
from typing import Any, Literal, TypeAlias

import numpy as np

from rushlight import _native
from rushlight._ops.base import Array, Shape

# A decorator. Overflow and invalid operations give infinity and NaN, with no warning.
quiet = np.errstate(all="ignore")

Gathering: TypeAlias = Literal["sum", "sum_of_squares", "amax", "amin"]


class OperandError(ValueError, RuntimeError):
    """Shapes, dtypes or values that an operation cannot take. PyTorch scripts catch RuntimeError."""


def undefined(name: str, dtype: np.dtype[Any]) -> OperandError:
    return OperandError(f"{name}: not defined for {dtype}; convert with .to() first")


def count(shape: Shape, axes: Shape) -> int:
    return math.prod([shape[axis] for axis in axes])


def reduced(kind: Gathering, x: Array, axes: Shape, divisor: float = 1, wide: bool = False) -> Array:
    """Floats gathered in float64 over `axes`, which are kept. The result has their dtype unless `wide`."""
    if x.itemsize >= 4 and _native.is_plain(x):
        return _native.reduce(kind, x, axes, divisor, wide)
    ufunc, start = {"amax": (np.maximum, -np.inf), "amin": (np.minimum, np.inf)}.get(kind, (np.add, 0))
    with np.errstate(all="ignore"):
        terms = np.square(x, dtype=np.float64) if kind == "sum_of_squares" else x
        result = ufunc.reduce(terms, axes, np.float64, keepdims=True, initial=start) / divisor
        return np.asarray(result, np.float64 if wide else x.dtype)


def total(x: Array, axes: Shape) -> Any:
    """The sum over `axes`, which are kept. Booleans and integers give int64."""
    if x.dtype.kind == "f":
        return reduced("sum", x, axes)
    if x.dtype.kind == "b" and len(axes) == x.ndim:  # several times faster than the sum
        return np.array(np.count_nonzero(x), np.int64, ndmin=x.ndim)
    return np.add.reduce(x, axes, np.int64, keepdims=True)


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
