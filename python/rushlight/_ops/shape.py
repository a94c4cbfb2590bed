"""Operations that rearrange, repeat or join values without changing them."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight import _native
from rushlight._ops.base import NEW, STAND_IN, VIEW, Array, Gradients, Op, Shape
from rushlight._ops.formula import assign, copy, in_usual_order, is_channels_last
from rushlight._ops.numerics import OperandError, unbroadcast


def _in_channels_last_memory(x: Array) -> bool:
    """Whether `x` is part of what a layer laid out, and not merely the user's own permutation."""
    return is_channels_last(x.base if isinstance(x.base, np.ndarray) else x)


class Reshape(Op):
    """ "view", "reshape", "flatten", "squeeze" or "unsqueeze": the same values in the same logical order."""

    memory = VIEW

    def __init__(self, name: str, shape: Shape, arguments: dict[str, Any] | None = None) -> None:
        self.name = name
        self.shape = shape  # may hold one -1
        self.arguments = arguments

    def forward(self, *arrays: Array) -> Array:
        (x,) = arrays
        self.source_shape = x.shape
        try:
            return x.reshape(self.shape) if x.flags.c_contiguous else self._strided(x)
        except ValueError:
            raise OperandError(
                f"{self.name}: the {x.size} values of shape {x.shape} do not make shape {self.shape}"
            ) from None

    def _strided(self, x: Array) -> Array:
        try:
            return x.reshape(self.shape, copy=False)
        except ValueError:
            self.memory = STAND_IN if self.name == "view" or _in_channels_last_memory(x) else NEW
            return copy(x, None, True).reshape(self.shape)

    def backward_in_place(
        self, grad: Array, needs: Sequence[bool], owned: bool, total: Array | None
    ) -> Gradients:
        self.fresh_gradients = owned
        return (grad.reshape(self.source_shape),)

    def options(self) -> dict[str, Any]:
        return {"shape": self.shape} if self.arguments is None else self.arguments


class Permute(Op):
    name = "permute"
    memory = VIEW

    def __init__(self, axes: Shape) -> None:
        self.axes = axes

    def forward(self, *arrays: Array) -> Array:
        return arrays[0].transpose(self.axes)

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        return (grad.transpose([self.axes.index(axis) for axis in range(grad.ndim)]),)

    def options(self) -> dict[str, Any]:
        return {"dims": self.axes}


class Expand(Op):
    """A view that is read-only if it repeats anything."""

    name = "expand"
    memory = VIEW

    def __init__(self, shape: Shape) -> None:
        self.shape = shape

    def forward(self, *arrays: Array) -> Array:
        (x,) = arrays
        self.source_shape = x.shape
        try:
            expanded = np.broadcast_to(x, self.shape)
        except ValueError:
            raise OperandError(
                f"expand: shape {x.shape} does not broadcast to {self.shape}; only sizes of 1 can grow"
            ) from None
        return x.reshape(self.shape) if expanded.size == x.size else expanded

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        return (unbroadcast(grad, self.source_shape),)

    def options(self) -> dict[str, Any]:
        return {"shape": self.shape}


class Repeat(Op):
    name = "repeat"

    def __init__(self, repeats: Shape) -> None:
        self.repeats = repeats  # at least one per axis

    def forward(self, *arrays: Array) -> Array:
        (x,) = arrays
        self.source_shape = x.shape
        sizes = (1,) * (len(self.repeats) - x.ndim) + x.shape
        self.tiles = tuple([size for pair in zip(self.repeats, sizes, strict=True) for size in pair])
        self.one_tile = tuple([size for own in sizes for size in (1, own)])
        result = _native.empty(tuple(map(operator.mul, self.repeats, sizes)), x.dtype, None)
        assign(result.reshape(self.tiles), x.reshape(self.one_tile))
        return result

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        return (unbroadcast(grad.reshape(self.tiles), self.one_tile).reshape(self.source_shape),)

    def options(self) -> dict[str, Any]:
        return {"repeats": self.repeats}


class Flip(Op):
    name = "flip"

    def __init__(self, axes: Shape) -> None:
        self.axes = axes

    def forward(self, *arrays: Array) -> Array:
        return copy(np.asarray(np.flip(arrays[0], self.axes)))

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        return (np.flip(grad, self.axes),)

    def options(self) -> dict[str, Any]:
        return {"dims": self.axes}


class Join(Op):
    """ "cat" along an axis that the inputs have, or "stack" along a new one. They have one dtype."""

    def __init__(self, name: str, axis: int) -> None:
        self.name = name
        self.axis = axis

    def forward(self, *arrays: Array) -> Array:
        self.shapes = [array.shape for array in arrays]
        result = _native.join(arrays, self.axis, self.name == "stack", is_channels_last(arrays[0]))
        if result is not None:
            return result
        try:
            if self.name == "cat":
                return in_usual_order(np.concatenate(arrays, self.axis))
            return np.ascontiguousarray(np.stack(arrays, self.axis))
        except ValueError:
            shapes = ", ".join(map(str, itertools.islice(dict.fromkeys(self.shapes), 8)))
            exception = f" except along dim {self.axis}" if self.name == "cat" else ""
            raise OperandError(f"{self.name}: shapes must be equal{exception}, got {shapes}") from None

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        before: tuple[Any, ...] = (slice(None),) * self.axis
        if self.name == "stack":
            return [grad[*before, index, ...] for index in range(len(self.shapes))]
        edges = itertools.accumulate([shape[self.axis] for shape in self.shapes], initial=0)
        return [grad[*before, start:end] for start, end in itertools.pairwise(edges)]

    def options(self) -> dict[str, Any]:
        return {"dim": self.axis}
