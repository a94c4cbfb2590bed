"""`x[key]`, `x[key] = values`, and the functions that read or write at indices."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from rushlight._autograd.modes import current
from rushlight._autograd.variable import Variable, is_followed, update
from rushlight._ops.index import EVERYTHING, TENSOR, Along, Key, Places, Put, Slice, Take, check_range
from rushlight._ops.numerics import OperandError
from rushlight._tensor import dtypes
from rushlight._tensor.operands import Operand, apply, as_input, axis_of, converted, require_operand, wrap

if TYPE_CHECKING:
    from rushlight._tensor.tensor import Tensor

__all__ = [
    "diag", "gather", "index_add", "index_select", "masked_select", "repeat_interleave", "scatter",
    "scatter_add", "tril", "triu",
]  # fmt: skip


def _slice(item: slice) -> slice:
    if item.step is not None and item.step <= 0:
        raise OperandError(f"indexing: a slice's step must be positive, got {item.step}; use flip()")
    return slice(
        *[None if part is None else operator.index(part) for part in (item.start, item.stop, item.step)]
    )


def _item(item: Any) -> Any:
    """One part of a key as an int, a slice, None, Ellipsis, or a tensor of indices or booleans."""
    if type(item) is int or item is None or item is ...:
        return item
    if isinstance(item, slice):
        return _slice(item)
    if isinstance(item, np.integer):
        return int(item)
    index = as_input(item)
    if index.dtype == dtypes.uint8:  # PyTorch's old type for masks
        return converted(index, dtypes.bool)
    if index.dtype.kind != "f":
        # A recording must show that the position came from a tensor.
        is_number = index.dtype.kind != "b" and not index._shape() and current().steps is None
        return index.item() if is_number else index
    if isinstance(item, list | tuple) and index.numel() == 0:
        return converted(index, dtypes.int64)
    raise IndexError(f"indexing: indices must be integers or booleans, got {index.dtype}; call .long() first")


def _consumed(item: Any) -> int:
    """How many dimensions a part of a key indexes."""
    if isinstance(item, Variable) and item.dtype.kind == "b":
        return len(item._shape())
    return 0 if item is None or item is ... else 1


def _parse(key: Any, ndim: int) -> tuple[Key, Key, list[Tensor]]:
    """Split a key into a window for `Slice`, and the layout and tensors that then pick from the window.

    Integers thus act before index tensors, as in PyTorch; NumPy would broadcast them together.
    """
    items = [_item(item) for item in key] if isinstance(key, tuple) else [_item(key)]
    ellipses = [place for place, item in enumerate(items) if item is ...]
    indices: list[Any] = [item for item in items if isinstance(item, Variable)]
    if not indices:
        return tuple(items) if ellipses else (*items, ...), (), indices
    if ellipses:
        items[ellipses[0] : ellipses[0] + 1] = [EVERYTHING] * (ndim - sum(map(_consumed, items)))
    window: list[Any] = []
    layout: list[Any] = []
    for item in items:
        is_tensor = isinstance(item, Variable)
        window += [EVERYTHING] * _consumed(item) if is_tensor else [item]
        if type(item) is not int:
            layout.append(TENSOR if is_tensor else EVERYTHING)
    return (...,) if window.count(EVERYTHING) == len(window) else (*window, ...), tuple(layout), indices


def getitem(input: Tensor, key: Any) -> Tensor:
    if type(key) is int:
        return apply(Slice((key, ...)), input)
    window, layout, indices = _parse(key, len(input._shape()))
    part = input if indices and window == (...,) else apply(Slice(window), input)
    return apply(Take("index", Places(layout)), part, *indices) if indices else part


def _write(op: Put, target: Tensor, values: Tensor, *indices: Tensor) -> None:
    if is_followed(target, values):
        update(target, lambda old: apply(op, old, values, *indices))
    else:
        arrays = [tensor._value() for tensor in (values, *indices)]
        op.write(target._writable(), *arrays)


def setitem(input: Tensor, key: Any, value: Operand) -> None:
    window, layout, indices = _parse(key, len(input._shape()))
    values = converted(require_operand("index_put", value), input.dtype)
    _write(Put("index_put", Places(layout) if indices else None, window), input, values, *indices)


def _integers(name: str, index: Tensor) -> Tensor:
    index = as_input(index)
    if index.dtype.kind not in "iu":
        raise OperandError(f"{name}: indices must be integers, got {index.dtype}; call .long() first")
    return index


def _along(name: str, input: Tensor, dim: int, index: Tensor) -> tuple[Along, Tensor]:
    shape = input._shape()
    axis = axis_of(name, dim, len(shape))
    index = _integers(name, index)
    too_large = [*map(operator.gt, index._shape(), shape)]
    if not shape or len(index._shape()) != len(shape) or too_large.count(True) > too_large[axis]:
        raise OperandError(
            f"{name}: indices of shape {index.shape} do not fit shape {input.shape} at dim {dim}"
        )
    return Along(axis), index


def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """For dim 1, result[i, j] = input[i, index[i, j]]."""
    along, index = _along("gather", input, dim, index)
    return apply(Take("gather", along), input, index)


def _scattering(
    name: str, input: Tensor, dim: int, index: Tensor, src: object
) -> tuple[Put, Tensor, Tensor, Tensor]:
    along, index = _along(name, input, dim, index)
    along.check(name, input._shape(), [index._value()])
    values = converted(require_operand(name, src), input.dtype)
    if values.ndim and values.shape != index.shape:
        if values.ndim != index.ndim or any(map(operator.lt, values.shape, index.shape)):
            raise OperandError(f"{name}: src of shape {values.shape} does not cover indices of {index.shape}")
        values = values[tuple(map(slice, index.shape))]
    return Put(name, along, accumulate=name == "scatter_add"), input, values, index


def scatter(
    input: Tensor, dim: int, index: Tensor, src: Operand | None = None, *, value: float | None = None
) -> Tensor:
    """A copy in which, for dim 1, result[i, index[i, j]] = src[i, j], or one number."""
    return apply(*_scattering("scatter", input, dim, index, value if src is None else src))


def scatter_(
    input: Tensor, dim: int, index: Tensor, src: Operand | None = None, *, value: float | None = None
) -> Tensor:
    _write(*_scattering("scatter", input, dim, index, value if src is None else src))
    return input


def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """`scatter` that adds. Every value sent to a place counts."""
    return apply(*_scattering("scatter_add", input, dim, index, src))


def _slices(name: str, input: Tensor, dim: int, index: Tensor) -> tuple[Places, Tensor]:
    axis = axis_of(name, dim, input.ndim)
    index = _integers(name, index)
    check_range(name, index._value(), input.size(axis))
    if index.ndim > 1:
        raise OperandError(f"{name}: the indices must be a vector, got shape {index.shape}")
    return Places((*[EVERYTHING] * axis, TENSOR)), index.flatten()


def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """The slices at the (K,) indices along `dim`."""
    places, index = _slices("index_select", input, dim, index)
    return apply(Take("index", places), input, index)


def index_add(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """A copy with the K slices of `source` added at the (K,) indices along `dim`."""
    places, index = _slices("index_add", input, dim, index)
    return apply(Put("index_add", places, accumulate=True), input, converted(source, input.dtype), index)


def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """The values where the boolean `mask` holds, as a vector."""
    if mask.dtype != dtypes.bool:
        raise OperandError(f"masked_select: the mask must be boolean, got {mask.dtype}")
    shape = np.broadcast_shapes(input.shape, mask.shape)
    return input.expand(shape)[mask.expand(shape)]


def repeat_interleave(input: Tensor, repeats: int | Tensor, dim: int | None = None) -> Tensor:
    """Repeat each slice along `dim` in place, or each value of the flattened tensor."""
    if dim is None:
        input, dim = input.flatten(), 0
    return index_select(input, dim, wrap(np.arange(input.size(dim)).repeat(np.asarray(repeats))))


def _lower_triangle(name: str, input: Tensor, diagonal: int) -> Tensor:
    if input.ndim < 2:
        raise OperandError(f"{name}: expected at least 2 dimensions, got shape {input.shape}")
    return wrap(np.tri(input.shape[-2], input.shape[-1], diagonal, bool))


def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """Matrices with zeros above a diagonal."""
    return input.masked_fill(~_lower_triangle("tril", input, diagonal), 0)


def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """Matrices with zeros below a diagonal."""
    return input.masked_fill(_lower_triangle("triu", input, diagonal - 1), 0)


def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """A diagonal of a matrix, or the square matrix that has a vector on that diagonal."""
    if input.ndim == 2:
        return input[np.eye(input.shape[0], input.shape[1], diagonal, bool)]
    if input.ndim != 1:
        raise OperandError(f"diag: expected a vector or a matrix, got shape {input.shape}")
    size = len(input) + abs(diagonal)
    result = wrap(np.zeros((size, size), input.dtype))
    result[np.eye(size, size, diagonal, bool)] = input
    return result
