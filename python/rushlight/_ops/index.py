"""Reading and writing the parts of a tensor that slices, indices or masks select."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from rushlight._ops.base import VIEW, Array, Gradients, Op
from rushlight._ops.numerics import OperandError, quiet, unbroadcast

Key: TypeAlias = tuple[Any, ...]

EVERYTHING = slice(None)
TENSOR = "tensor"  # in a key, the place of the next index tensor

# From this many values in a row, a Python loop over rows beats `np.add.at`.
_LONG_ROW = 128


class Slice(Op):
    """Indexing by integers, slices, None and one Ellipsis, which also makes NumPy give a view."""

    name = "slice"
    memory = VIEW
    fresh_gradients = True

    def __init__(self, key: Key) -> None:
        self.key = key

    def forward(self, *arrays: Array) -> Array:
        self.shape = arrays[0].shape
        return arrays[0][self.key]

    def backward_in_place(
        self, grad: Array, needs: Sequence[bool], owned: bool, total: Array | None
    ) -> Gradients:
        # Adding into one buffer keeps a loop over the rows of a tensor linear.
        if total is None:
            total = np.zeros(self.shape, grad.dtype)
        part = total[self.key]
        part += grad
        return (total,)

    def options(self) -> dict[str, Any]:
        return {"key": self.key}


class Selection:
    """Turns index arrays into a NumPy key."""

    def key(self, indices: Sequence[Array]) -> Key:
        raise NotImplementedError

    def options(self) -> dict[str, Any]:
        return dict(vars(self))


class Places(Selection):
    """`layout` is a key of whole slices and TENSOR marks."""

    def __init__(self, layout: Key) -> None:
        self.layout = layout

    def key(self, indices: Sequence[Array]) -> Key:
        remaining = iter(indices)
        return tuple([next(remaining) if item is TENSOR else item for item in self.layout])


class Along(Selection):
    """One index array gives the position along `dim`, and its own coordinates give the others.

    Without `keepdim`, it has no axis for `dim`.
    """

    def __init__(self, dim: int, keepdim: bool = True) -> None:
        self.dim = dim
        self.keepdim = keepdim

    def key(self, indices: Sequence[Array]) -> Key:
        (index,) = indices
        grid = np.indices(index.shape, sparse=True)
        return (*grid[: self.dim], index, *grid[self.dim + self.keepdim :])


class Take(Op):
    """(source, *indices). An element that is taken twice gets both gradients."""

    fresh_gradients = True

    def __init__(self, name: str, selection: Selection) -> None:
        self.name = name
        self.selection = selection

    def forward(self, *arrays: Array) -> Array:
        x, *indices = arrays
        self.reads = tuple(range(1, len(arrays)))
        self.shape, self.key = x.shape, self.selection.key(indices)
        self.masks_only = all(index.dtype.kind == "b" for index in indices)
        taken = x[self.key]
        return taken.copy() if np.may_share_memory(taken, x) else taken

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        source = np.zeros(self.shape, grad.dtype)
        if self.masks_only:
            source[self.key] = grad
        elif len(self.key) == 1 and self.key[0].ndim == 1 and grad.size >= _LONG_ROW * len(grad):
            for row, row_grad in zip(self.key[0].tolist(), grad, strict=True):
                source[row] += row_grad
        else:
            np.add.at(source, self.key, grad)
        return (source, *[None] * len(self.reads))

    def options(self) -> dict[str, Any]:
        return self.selection.options()


class Put(Op):
    """(target, values, *indices) -> a copy of the target with `values` at `target[window][selection]`."""

    def __init__(
        self, name: str, selection: Selection | None, window: Key = (...,), accumulate: bool = False
    ) -> None:
        self.name = name
        self.selection = selection
        self.window = window
        self.accumulate = accumulate

    @quiet
    def write(self, target: Array, values: Array, *indices: Array) -> Array:
        self.key = (...,) if self.selection is None else self.selection.key(indices)
        part = target[self.window]
        try:
            if self.accumulate:
                np.add.at(part, self.key, values)
            else:
                # NumPy guards against overlap for slices, but not for masks.
                part[self.key] = values.copy() if np.may_share_memory(values, part) else values
        except ValueError as error:
            raise OperandError(f"{self.name}: {error}") from None
        return target

    def forward(self, *arrays: Array) -> Array:
        self.reads = tuple(range(2, len(arrays)))
        self.values_shape = arrays[1].shape
        return self.write(arrays[0].copy(order="K"), *arrays[1:])

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        target, values = grad, None
        if needs[1]:
            written = grad[self.window][self.key]
            surplus = max(len(self.values_shape) - written.ndim, 0)  # leading sizes of 1
            values = unbroadcast(written, self.values_shape[surplus:]).reshape(self.values_shape)
        if needs[0] and not self.accumulate:
            target = grad.copy()
            target[self.window][self.key] = 0
        return (target, values, *[None] * len(self.reads))

    def options(self) -> dict[str, Any]:
        selection = {} if self.selection is None else self.selection.options()
        return {"window": self.window, "accumulate": self.accumulate, **selection}
