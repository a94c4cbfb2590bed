"""Layers and functions that only rearrange values."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight import _native
from rushlight._ops.formula import filled
from rushlight._ops.pad import Pad
from rushlight._tensor import Tensor, as_input
from rushlight._tensor.dtypes import int64
from rushlight._tensor.operands import apply, untracked
from rushlight.nn._arguments import borrowed, settings, shape_error
from rushlight.nn._module import Module


def pad(input: Any, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """`pad` is (left, right, top, bottom, ...), from the last dimension back. A negative amount crops."""
    x = as_input(input)
    if mode != "constant":
        raise ValueError(f"pad: mode={mode!r} is not supported, only 'constant'")
    if len(pad) % 2 or len(pad) > 2 * x.ndim:
        raise shape_error("pad", x, f"expected two amounts for each of its last dimensions, not {tuple(pad)}")
    amounts = [(0, 0)] * (x.ndim - len(pad) // 2) + list(zip(pad[-2::-2], pad[::-2], strict=True))
    if any(size + min(a, 0) + min(b, 0) < 0 for size, (a, b) in zip(x.shape, amounts, strict=True)):
        raise shape_error("pad", x, f"{tuple(pad)} crops more than there is")
    return apply(Pad(amounts, value or 0), x)


# Up to here, copying rows of the identity matrix costs less than placing the ones among zeros.
_FEW_CLASSES = 64


def one_hot(tensor: Any, num_classes: int = -1) -> Tensor:
    """Labels (...) -> int64 (..., num_classes). By default the largest label is the last class."""
    tensor = as_input(tensor)
    labels = tensor._value()
    if labels.dtype.kind not in "iu":
        raise TypeError(f"one_hot: labels must be integers, not {labels.dtype}; call .long() first")
    num_classes = operator.index(num_classes)
    if num_classes < -1:
        raise ValueError(f"one_hot: num_classes must be a count, or -1, not {num_classes}")
    if num_classes == -1:
        if not labels.size:
            raise ValueError("one_hot: with no labels, give num_classes")
        num_classes = int(labels.max()) + 1
    if (outside := _native.first_outside(labels, num_classes)) is not None:
        raise ValueError(f"one_hot: label {outside} is out of range for {num_classes} classes")
    if num_classes <= _FEW_CLASSES:
        result = _native.take(np.eye(num_classes, dtype=int64), labels.ravel(), 0, False)
    else:
        result = filled((labels.size * num_classes,), 0, int64)
        result[np.arange(0, result.size, num_classes) + labels.ravel().astype(int64)] = 1
    return untracked("one_hot", result.reshape(*labels.shape, num_classes), tensor)


class Identity(Module):
    """Returns its input. As in PyTorch it takes any arguments, so it can stand in for any layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return borrowed(input) if isinstance(input, np.ndarray) else input


class Flatten(Module):
    """Joins the dimensions from `start_dim` to `end_dim`: by default (N, ...) -> (N, features)."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim = start_dim
        self.end_dim = end_dim

    def forward(self, input: Any) -> Tensor:
        x = borrowed(input)
        try:
            return x.flatten(self.start_dim, self.end_dim)
        except (ValueError, IndexError) as error:
            raise shape_error(self, x, error) from None

    def extra_repr(self) -> str:
        return settings(self, "start_dim", "end_dim")


class Unflatten(Module):
    """Splits dimension `dim` into `unflattened_size`, of which one may be -1."""

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        super().__init__()
        self.dim = dim
        self.unflattened_size = unflattened_size

    def forward(self, input: Any) -> Tensor:
        x = borrowed(input)
        try:
            return x.unflatten(self.dim, self.unflattened_size)
        except (ValueError, IndexError) as error:
            raise shape_error(self, x, error) from None

    def extra_repr(self) -> str:
        return settings(self, "dim", "unflattened_size")
