"""Finding, ranking and counting values. NaN is the largest in a sort, and wins `max` and `min` alike."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, overload

import numpy as np

from rushlight import _native
from rushlight._autograd.variable import Variable
from rushlight._ops.base import Array
from rushlight._ops.formula import evaluate
from rushlight._ops.index import Along, Take
from rushlight._ops.numerics import OperandError
from rushlight._tensor.arithmetic import maximum, minimum
from rushlight._tensor.dtypes import float32, float64
from rushlight._tensor.operands import apply, axis_of, numpy_names, untracked
from rushlight._tensor.reductions import amax, amin

if TYPE_CHECKING:
    from rushlight._tensor.tensor import Tensor

__all__ = [
    "argmax",
    "argmin",
    "argsort",
    "bincount",
    "max",
    "median",
    "min",
    "nonzero",
    "sort",
    "topk",
    "unique",
]


class Found(NamedTuple):
    """Values, and their positions along a dimension."""

    values: Tensor
    indices: Tensor


def _found(input: Tensor, axis: int, indices: Tensor) -> Found:
    if not input._shape():
        return Found(input.clone(), indices)
    return Found(
        apply(Take("gather", Along(axis, len(indices._shape()) == len(input._shape()))), input, indices),
        indices,
    )


def _position(name: str, input: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    x = input._value()
    axis = None if dim is None else axis_of(name, dim, x.ndim)
    if (x.size if axis is None or not x.ndim else x.shape[axis]) == 0:
        raise OperandError(f"{name}: there are no values along dim {dim} of shape {x.shape}")
    if axis is not None and x.ndim > 1 and x.dtype == float32:
        found = _ranked(x if name == "argmax" else evaluate(np.negative, (x,)), axis, True, 1)
        found = found if keepdim else found.squeeze(axis)
    else:
        found = (x.argmax if name == "argmax" else x.argmin)(axis if x.ndim else None, keepdims=keepdim)
    return untracked(name, found, input, dim=axis, keepdim=keepdim)


@numpy_names
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The index of the first largest value along `dim`, or in the flattened tensor."""
    return _position("argmax", input, dim, keepdim)


@numpy_names
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The index of the first smallest value along `dim`, or in the flattened tensor."""
    return _position("argmin", input, dim, keepdim)


@overload
def max(input: Tensor, dim: Tensor | None = None) -> Tensor: ...
@overload
def max(input: Tensor, dim: int, keepdim: bool = False) -> Found: ...
@numpy_names
def max(input: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor | Found:
    """The largest value; (values, indices) along `dim`; or, given a second tensor, `maximum`."""
    if dim is None or isinstance(dim, Variable):
        return amax(input, None, keepdim) if dim is None else maximum(input, dim)  # type: ignore[arg-type]
    return _found(input, axis_of("max", dim, input.ndim), _position("argmax", input, dim, keepdim))


@overload
def min(input: Tensor, dim: Tensor | None = None) -> Tensor: ...
@overload
def min(input: Tensor, dim: int, keepdim: bool = False) -> Found: ...
@numpy_names
def min(input: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor | Found:
    """The smallest value; (values, indices) along `dim`; or, given a second tensor, `minimum`."""
    if dim is None or isinstance(dim, Variable):
        return amin(input, None, keepdim) if dim is None else minimum(input, dim)  # type: ignore[arg-type]
    return _found(input, axis_of("min", dim, input.ndim), _position("argmin", input, dim, keepdim))


def _ranked(x: Array, axis: int, descending: bool, count: int | None = None) -> Array:
    """The positions of the first `count` values along `axis` in sorted order. Equal values keep theirs."""
    if not x.ndim:
        return np.zeros((), np.int64)
    length: int = x.shape[axis]
    count = length if count is None else count
    if x.dtype == float32 and _native.is_plain(x):
        return _native.rank(x, axis, descending, count)
    if descending:
        order = length - 1 - np.flip(np.flip(x, axis).argsort(axis, stable=True), axis)
    else:
        order = x.argsort(axis, stable=True)
    return order.take(range(count), axis) if count < length else order


@numpy_names
def argsort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False) -> Tensor:
    """The indices that sort along `dim`. The sort is always stable."""
    axis = axis_of("argsort", dim, input.ndim)
    indices = _ranked(input._value(), axis, descending)
    return untracked("argsort", indices, input, dim=axis, descending=descending)


@numpy_names
def sort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False) -> Found:
    """(values, indices), sorted along `dim`. The sort is always stable."""
    return _found(input, axis_of("sort", dim, input.ndim), argsort(input, dim, descending))


@numpy_names
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Found:
    """(values, indices) of the `k` largest or smallest along `dim`, always in order."""
    axis, k = axis_of("topk", dim, input.ndim), operator.index(k)
    x = input._value()
    length = x.shape[axis] if x.ndim else 1
    if not 0 <= k <= length:
        raise OperandError(f"topk: k must be from 0 to {length}, the size of dim {dim}, got {k}")
    indices = untracked("argtopk", _ranked(x, axis, largest, k), input, k=k, dim=axis, largest=largest)
    return _found(input, axis, indices)


@overload
def median(input: Tensor) -> Tensor: ...
@overload
def median(input: Tensor, dim: int, keepdim: bool = False) -> Found: ...
@numpy_names
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor | Found:
    """The lower middle value, or NaN; with `dim`, (values, indices)."""
    if dim is None or not input._shape():
        found = median(input.reshape(-1), 0)
        return found.values if dim is None else found
    axis = axis_of("median", dim, input.ndim)
    x = input._value()
    if x.shape[axis] == 0:
        raise OperandError(f"median: there are no values along dim {dim} of shape {input.shape}")
    middle = _ranked(x, axis, False).take([(x.shape[axis] - 1) // 2], axis)
    missing = np.isnan(x)
    indices = np.where(missing.any(axis, keepdims=True), missing.argmax(axis, keepdims=True), middle)
    indices = indices if keepdim else indices.squeeze(axis)
    return _found(input, axis, untracked("median", indices, input, dim=axis, keepdim=keepdim))


def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct values, or slices along `dim`, in order; then their inverse and counts, if asked for."""
    axis = None if dim is None else axis_of("unique", dim, input.ndim)
    found = np.unique(  # type: ignore[call-overload]
        input._value(), False, return_inverse, return_counts, axis, equal_nan=False
    )
    if isinstance(found, tuple):
        return tuple(untracked("unique", part, input) for part in found)
    return untracked("unique", found, input)


def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """(N,) integers -> how often each of 0, 1, 2, ... occurs, or the sum of its `weights`."""
    x = input._value()
    if x.ndim != 1 or x.dtype.kind not in "iu" or (x.size and x.min() < 0):
        raise OperandError(
            f"bincount: expected 1-D integers, none negative, got {x.dtype} of shape {x.shape}"
        )
    if weights is None:
        return untracked("bincount", np.bincount(x, minlength=minlength), input)
    sums = np.bincount(x, weights._value(), minlength).astype(
        float32 if weights.dtype == float32 else float64
    )
    return untracked("bincount", sums, input, weights)


@overload
def nonzero(input: Tensor, *, as_tuple: Literal[False] = False) -> Tensor: ...
@overload
def nonzero(input: Tensor, *, as_tuple: Literal[True]) -> tuple[Tensor, ...]: ...
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Tensor | tuple[Tensor, ...]:
    """The indices of the non-zero values: (count, ndim), or one (count,) per dimension."""
    if as_tuple:
        return tuple(untracked("nonzero", part, input) for part in np.atleast_1d(input._value()).nonzero())
    return untracked("nonzero", np.argwhere(input._value()), input)
