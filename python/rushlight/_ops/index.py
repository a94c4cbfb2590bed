"""Reading and writing the parts of a tensor that slices, indices or masks select."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rushlight import _native
from rushlight._ops.base import VIEW, Array, Gradients, Op, Shape
from rushlight._ops.formula import assign, copy, evaluate, filled
from rushlight._ops.numerics import OperandError, quiet, unbroadcast

Key: TypeAlias = tuple[Any, ...]

EVERYTHING = slice(None)
TENSOR = "tensor"  # in a key, the place of the next index tensor


def check_range(name: str, index: Array, size: int) -> None:
    if (wrong := _native.first_outside(index, size)) is not None:
        raise IndexError(f"{name}: index {wrong} is out of range for a dimension of size {size}")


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
            total = filled(self.shape, 0, grad.dtype)
        part = total[self.key]
        evaluate(np.add, (part, grad), None, part)
        return (total,)

    def options(self) -> dict[str, Any]:
        return {"key": self.key}


class Picks(NamedTuple):
    """A selection as `_native.take` makes it, from the source seen in `source_shape`."""

    source_shape: Shape
    indices: Array
    axis: int
    result_shape: Shape


class Selection:
    """Turns index arrays into a NumPy key."""

    wraps = True  # whether negative indices count from the end

    def check(self, name: str, shape: Shape, indices: Sequence[Array]) -> None:
        """Refuse the indices for a source of this shape, where NumPy would not."""

    def key(self, indices: Sequence[Array]) -> Key:
        raise NotImplementedError

    def picks(self, shape: Shape, index: Array) -> Picks | None:
        """The same for one index array and a source of this shape, if it can be put that way."""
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

    def picks(self, shape: Shape, index: Array) -> Picks | None:
        axis = self.layout.index(TENSOR)
        is_mask = index.dtype.kind == "b"
        end = axis + (index.ndim if is_mask else 1)
        if len(self.layout) - 1 + end - axis > len(shape) or (is_mask and index.shape != shape[axis:end]):
            return None
        index = index.ravel().nonzero()[0] if is_mask else index
        lines = math.prod(shape[:axis]), math.prod(shape[axis:end]), math.prod(shape[end:])
        return Picks(lines, index.ravel(), 1, shape[:axis] + index.shape + shape[end:])


class Along(Selection):
    """One index array gives the position along `dim`, and its own coordinates give the others.

    Without `keepdim`, it has no axis for `dim`.
    """

    wraps = False

    def __init__(self, dim: int, keepdim: bool = True) -> None:
        self.dim = dim
        self.keepdim = keepdim

    def check(self, name: str, shape: Shape, indices: Sequence[Array]) -> None:
        check_range(name, indices[0], shape[self.dim])

    def key(self, indices: Sequence[Array]) -> Key:
        (index,) = indices
        grid = np.indices(index.shape, sparse=True)
        return (*grid[: self.dim], index, *grid[self.dim + self.keepdim :])

    def picks(self, shape: Shape, index: Array) -> Picks | None:
        before, after = shape[: self.dim], shape[self.dim + 1 :]
        if index.shape[: self.dim] != before or index.shape[self.dim + self.keepdim :] != after:
            return None
        count = index.shape[self.dim] if self.keepdim else 1
        return Picks(shape, index.reshape((*before, count, *after)), self.dim, index.shape)


class Take(Op):
    """(source, *indices). An element that is taken twice gets both gradients."""

    fresh_gradients = True

    def __init__(self, name: str, selection: Selection) -> None:
        self.name = name
        self.selection = selection

    def forward(self, *arrays: Array) -> Array:
        x, *indices = arrays
        self.reads = tuple(range(1, len(arrays)))
        self.shape, self.indices = x.shape, indices
        native = len(indices) == 1 and x.flags.c_contiguous and _native.is_plain(x)
        self.picks = picks = self.selection.picks(x.shape, indices[0]) if native else None
        if picks is not None:
            try:
                taken = _native.take(
                    x.reshape(picks.source_shape), picks.indices, picks.axis, self.selection.wraps
                )
            except IndexError as error:
                raise IndexError(f"{'indexing' if self.name == 'index' else self.name}: {error}") from None
            self.taken_shape = taken.shape
            return taken.reshape(picks.result_shape)
        self.selection.check(self.name, x.shape, indices)
        taken = x[self.selection.key(indices)]
        return taken.copy() if np.may_share_memory(taken, x) else np.asarray(taken, order="C")

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        source, picks = filled(self.shape, 0, grad.dtype), self.picks
        if picks is not None and grad.dtype == np.float32:
            total = source.reshape(picks.source_shape)
            _native.take_backward(total, picks.indices, picks.axis, grad.reshape(self.taken_shape))
        else:
            np.add.at(source, self.selection.key(self.indices), grad)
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
            elif self.selection is None:
                assign(part, values)
            else:
                # NumPy guards against overlap for slices, but not for masks.
                part[self.key] = values.copy() if np.may_share_memory(values, part) else values
        except ValueError as error:
            raise OperandError(f"{self.name}: {error}") from None
        return target

    def forward(self, *arrays: Array) -> Array:
        self.reads = tuple(range(2, len(arrays)))
        self.values_shape = arrays[1].shape
        return self.write(copy(arrays[0]), *arrays[1:])

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        target, values = grad, None
        if needs[1]:
            written = grad[self.window][self.key]
            surplus = max(len(self.values_shape) - written.ndim, 0)  # leading sizes of 1
            values = unbroadcast(written, self.values_shape[surplus:]).reshape(self.values_shape)
        if needs[0] and not self.accumulate:
            target = copy(grad)
            target[self.window][self.key] = 0
        return (target, values, *[None] * len(self.reads))

    def options(self) -> dict[str, Any]:
        selection = {} if self.selection is None else self.selection.options()
        return {"window": self.window, "accumulate": self.accumulate, **selection}
