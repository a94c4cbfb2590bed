"""The relation between a view and its base, rebuilt from their strides after an in-place write."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from rushlight._ops.base import Array, Gradients, Op
from rushlight._ops.formula import copy


class _Window(Op):
    def __init__(self, base: Array, view: Array) -> None:
        low, high = byte_bounds(base)
        self.dtype = base.dtype
        self.length = (high - low) // base.itemsize
        self.layouts = [((a.ctypes.data - low) // a.itemsize, a.shape, a.strides) for a in (base, view)]

    def blank(self) -> list[Array]:
        """Zeros that are laid out, and overlap, as the base and the view do."""
        memory = np.zeros(self.length, self.dtype)
        return [as_strided(memory[start:], shape, strides) for start, shape, strides in self.layouts]


class ReadWindow(_Window):
    """base -> view."""

    name = "view"

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        base, view = self.blank()
        repeated = tuple(axis for axis, stride in enumerate(view.strides) if stride == 0)
        view[...] = grad.sum(repeated, keepdims=True)
        return (base,)


class WriteWindow(_Window):
    """(base, the view's new values) -> base."""

    name = "write through a view"

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        base, view = self.blank()
        base[...] = grad
        written = view.copy()
        view[...] = 0
        return base, written


class Clone(Op):
    name = "clone"

    def forward(self, *arrays: Array) -> Array:
        return copy(arrays[0])

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        return (grad,)
