"""Reshaping, reordering, splitting and joining. A result is a view wherever PyTorch's is."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from rushlight._ops.index import EVERYTHING, Slice
from rushlight._ops.numerics import OperandError
from rushlight._ops.shape import Expand, Flip, Join, Permute, Repeat, Reshape
from rushlight._tensor.dtypes import promote_types
from rushlight._tensor.operands import (
    Dims,
    Sizes,
    apply,
    as_input,
    axes_of,
    axis_of,
    converted,
    numpy_names,
    sizes_of,
)

if TYPE_CHECKING:
    from rushlight._tensor.tensor import Tensor

__all__ = [
    "broadcast_to", "cat", "chunk", "column_stack", "concat", "concatenate", "flatten", "flip", "hstack",
    "meshgrid", "movedim", "narrow", "permute", "ravel", "reshape", "roll", "select", "split", "squeeze",
    "stack", "swapaxes", "t", "tile", "transpose", "unbind", "unflatten", "unsqueeze", "vstack",
]  # fmt: skip


def _reshaped(name: str, input: Tensor, sizes: tuple[Sizes, ...]) -> Tensor:
    shape = sizes_of(sizes)
    if shape and min(shape) < -1:  # NumPy would infer any negative size
        raise OperandError(f"{name}: the only negative size is -1, got {shape}")
    return apply(Reshape(name, shape), input)


def view(input: Tensor, *shape: Sizes) -> Tensor:
    """The same values in another shape, where -1 stands for the size that is left.

    If the memory's layout forbids a view, the result is a copy that refuses in-place writes.
    """
    return _reshaped("view", input, shape)


def reshape(input: Tensor, *sizes: Sizes, shape: Sequence[int] | None = None) -> Tensor:
    """The same values in another shape: a view if the memory's layout allows, else a copy."""
    return _reshaped("reshape", input, sizes if shape is None else (*sizes, shape))


def view_as(input: Tensor, other: Tensor) -> Tensor:
    return apply(Reshape("view", other.shape), input)


def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    return apply(Reshape("reshape", other.shape), input)


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge the dimensions from `start_dim` to `end_dim` into one."""
    input = as_input(input)
    shape = input._shape()
    start, end = axis_of("flatten", start_dim, len(shape)), axis_of("flatten", end_dim, len(shape))
    if start > end:
        raise OperandError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim} in shape {shape}")
    if start == end and shape:
        return input
    merged = (*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :])
    return apply(Reshape("flatten", merged, {"start_dim": start, "end_dim": end}), input)


def ravel(input: Tensor) -> Tensor:
    return flatten(input)


def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Split `dim` into dimensions of `sizes`."""
    axis = axis_of("unflatten", dim, input.ndim)
    return _reshaped("reshape", input, (*input.shape[:axis], *sizes, *input.shape[axis + 1 :]))


@numpy_names
def squeeze(input: Tensor, dim: Dims = None) -> Tensor:
    """Remove the dimensions of size 1: all of them, or those among `dim`."""
    shape = input._shape()
    axes = tuple([axis for axis in axes_of("squeeze", dim, len(shape)) if shape[axis] == 1])
    remaining = tuple([size for axis, size in enumerate(shape) if axis not in axes])
    return apply(Reshape("squeeze", remaining, {"dim": axes}), input)


@numpy_names
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """Insert a dimension of size 1."""
    shape = input._shape()
    axis = axis_of("unsqueeze", dim, len(shape) + 1)
    return apply(Reshape("unsqueeze", (*shape[:axis], 1, *shape[axis:]), {"dim": axis}), input)


def permute(input: Tensor, *order: Sizes, dims: Sequence[int] | None = None) -> Tensor:
    """Reorder the dimensions."""
    given = sizes_of(order if dims is None else (*order, dims))
    axes = tuple([axis_of("permute", dim, input.ndim) for dim in given])
    if sorted(axes) != list(range(input.ndim)):
        raise OperandError(f"permute: {given} must name each dimension of shape {input.shape} once")
    return apply(Permute(axes), input)


def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Swap two dimensions."""
    a, b = axis_of("transpose", dim0, input.ndim), axis_of("transpose", dim1, input.ndim)
    return apply(
        Permute(tuple([b if axis == a else a if axis == b else axis for axis in range(input.ndim)])), input
    )


swapaxes = transpose


def t(input: Tensor) -> Tensor:
    """The transpose of a matrix."""
    if input.ndim > 2:
        raise OperandError(f"t: expected at most 2 dimensions, got shape {input.shape}; use transpose()")
    return transpose(input, 0, -1)


def movedim(input: Tensor, source: int, destination: int) -> Tensor:
    """Move one dimension to another position."""
    order = list(range(input.ndim))
    if order:
        moved = order.pop(axis_of("movedim", source, input.ndim))
        order.insert(axis_of("movedim", destination, input.ndim), moved)
    return permute(input, order)


def expand(input: Tensor, *sizes: Sizes) -> Tensor:
    """Repeat dimensions of size 1, and add leading ones, with no copy. A size of -1 stays as it is."""
    shape = list(sizes_of(sizes))
    for axis in range(-min(input.ndim, len(shape)), 0):
        if shape[axis] == -1:
            shape[axis] = input.shape[axis]
    return apply(Expand(tuple(shape)), input)


def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    return expand(input, size)


def expand_as(input: Tensor, other: Tensor) -> Tensor:
    return expand(input, other.shape)


def repeat(input: Tensor, *repeats: Sizes) -> Tensor:
    """Copies of the whole tensor side by side, with one count for each dimension."""
    counts = sizes_of(repeats)
    if len(counts) < input.ndim or min(counts, default=0) < 0:
        raise OperandError(f"repeat: shape {input.shape} needs a count >= 0 for each dimension, got {counts}")
    return apply(Repeat(counts), input)


def tile(input: Tensor, *dims: Sizes) -> Tensor:
    """`repeat`, with a count of 1 for the leading dimensions that have none."""
    counts = sizes_of(dims)
    return repeat(input, (1,) * (input.ndim - len(counts)) + counts)


def flip(input: Tensor, *axes: Sizes, dims: Sequence[int] | None = None) -> Tensor:
    """A copy with the order reversed along `dims`."""
    given = sizes_of(axes if dims is None else (*axes, dims))
    return apply(Flip(axes_of("flip", given, input.ndim) if given else ()), input)


def roll(input: Tensor, shifts: Sizes, dims: Sizes | None = None) -> Tensor:
    """Shift along `dims`, or in flattened order. What leaves one end enters at the other."""
    if dims is None:
        return roll(flatten(input), shifts, 0).reshape(input.shape)
    for shift, dim in zip(sizes_of((shifts,)), sizes_of((dims,)), strict=True):
        length = input.size(dim)
        moved = shift % (length or 1)
        input = cat(split(input, (length - moved, moved), dim)[::-1], dim)
    return input


def _length(name: str, input: Tensor, dim: int) -> tuple[int, int]:
    """The axis, and the size along it."""
    if not input._shape():
        raise OperandError(f"{name}: a 0-dim tensor has no dimension to divide")
    axis = axis_of(name, dim, input.ndim)
    return axis, input._shape()[axis]


def _part(input: Tensor, axis: int, index: int | slice) -> Tensor:
    return apply(Slice((*[EVERYTHING] * axis, index, ...)), input)


def select(input: Tensor, dim: int, index: int) -> Tensor:
    """The slice at `index` along `dim`, without that dimension."""
    return _part(input, _length("select", input, dim)[0], operator.index(index))


def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """`length` slices from `start` on, along `dim`."""
    axis, size = _length("narrow", input, dim)
    first = operator.index(start + size if start < 0 else start)
    if not 0 <= first <= first + length <= size:
        raise OperandError(
            f"narrow: {length} slices from {start} do not fit dim {dim} of shape {input.shape}"
        )
    return _part(input, axis, slice(first, first + length))


@numpy_names
def split(input: Tensor, split_size_or_sections: Sizes, dim: int = 0) -> tuple[Tensor, ...]:
    """Pieces along `dim`: of one size, with a smaller last one, or of each of the listed sizes."""
    axis, length = _length("split", input, dim)
    if isinstance(split_size_or_sections, Sequence):
        sizes = sizes_of((split_size_or_sections,))
    else:
        size = operator.index(split_size_or_sections)
        sizes = tuple([min(size, length - start) for start in range(0, length or 1, max(size, 1))])
    if sum(sizes) != length or min(sizes, default=0) < 0:
        raise OperandError(
            f"split: {split_size_or_sections} does not divide up dim {dim} of shape {input.shape}"
        )
    edges = itertools.accumulate(sizes, initial=0)
    return tuple([_part(input, axis, slice(start, stop)) for start, stop in itertools.pairwise(edges)])


@numpy_names
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """At most `chunks` pieces of equal size along `dim`, but for a smaller last one."""
    if chunks < 1:
        raise OperandError(f"chunk: chunks must be at least 1, got {chunks}")
    length = _length("chunk", input, dim)[1]
    return split(input, -(-length // chunks) if length else (0,) * chunks, dim)


@numpy_names
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """Every slice along `dim`."""
    axis, length = _length("unbind", input, dim)
    return tuple([_part(input, axis, index) for index in range(length)])


def _of_one_dtype(name: str, tensors: Sequence[Tensor]) -> list[Tensor]:
    if not isinstance(tensors, Sequence):
        raise TypeError(f"{name}: expected a list or tuple of tensors, got {type(tensors).__name__}")
    if not tensors:
        raise OperandError(f"{name}: there are no tensors to join")
    inputs = [as_input(tensor) for tensor in tensors]
    dtypes = {tensor.dtype for tensor in inputs}
    dtype = functools.reduce(promote_types, dtypes)
    return inputs if len(dtypes) == 1 else [converted(tensor, dtype) for tensor in inputs]


@numpy_names
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join along a dimension that the tensors have. One of shape (0,) goes with any others."""
    inputs = _of_one_dtype("cat", tensors)
    inputs = [tensor for tensor in inputs if tensor._shape() != (0,)] or inputs
    if not inputs[0]._shape():
        raise OperandError("cat: 0-dim tensors have no dimension to join along; use stack()")
    return apply(Join("cat", axis_of("cat", dim, inputs[0].ndim)), *inputs)


concat = concatenate = cat


@numpy_names
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new dimension."""
    inputs = _of_one_dtype("stack", tensors)
    return apply(Join("stack", axis_of("stack", dim, inputs[0].ndim + 1)), *inputs)


def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along the rows. A vector is one row."""
    return cat([x if x.ndim > 1 else x.reshape(1, x.numel()) for x in tensors])


def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along the columns, or vectors end to end."""
    return cat([x if x.ndim else x[None] for x in tensors], int(any(x.ndim > 1 for x in tensors)))


def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along the columns. A vector is one column."""
    return cat([x if x.ndim > 1 else x.reshape(x.numel(), 1) for x in tensors], 1)


def meshgrid(*tensors: Tensor | Sequence[Tensor], indexing: Literal["ij", "xy"] = "ij") -> tuple[Tensor, ...]:
    """Each vector repeated over the grid of all. With "xy", the first two dimensions are swapped."""
    vectors = [x for given in tensors for x in (given if isinstance(given, Sequence) else (given,))]
    if indexing not in ("ij", "xy") or any(x.ndim > 1 for x in vectors):
        raise OperandError("meshgrid: expected vectors, and indexing='ij' or 'xy'")
    shape = [x.numel() for x in vectors]
    grids = [
        expand(x.reshape(shape[axis], *[1] * (len(shape) - axis - 1)), shape)
        for axis, x in enumerate(vectors)
    ]
    return tuple([transpose(grid, 0, 1) for grid in grids] if indexing == "xy" and len(grids) > 1 else grids)
