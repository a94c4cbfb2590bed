"""Finds how a model depends on the batch size, by comparing passes at several sizes.

A script sees sizes as plain integers, so one record cannot tell `x.size(0)` from a literal. Between
passes, a whole number either stays, or lies on a line through the batch sizes, or cannot be exported.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight import nn
from rushlight._ops.base import Array
from rushlight.onnx._trace import trace
from rushlight.onnx._values import ExportError, PerBatch, Program, Size, Value

_LEFT_THE_GRAPH = (
    "changes with the input in a way that was not recorded. Keep to tensor operations, with no .item(), "
    ".numpy() or random numbers, and use the batch size only in sums and whole multiples"
)


def generalise(model: nn.Module, example: Sequence[Array]) -> Program:
    """The model's forward pass at any batch size."""
    # Never one row, where `squeeze()` and broadcasting confuse the batch axis with others.
    rows = max(len(example[0]), 2)
    sizes = [rows, *[size for size in (3, 7, 4) if size != rows][:2]]
    programs = [_probe(model, example, size, sign) for size, sign in zip(sizes, (0, 1, -1), strict=True)]
    outlines = [_outline(program) for program in programs]
    if outlines.count(outlines[0]) < len(outlines):
        forks = ({step[0] for step in steps} for steps in zip(*outlines, strict=False) if len(set(steps)) > 1)
        raise ExportError(
            f"control flow at {' or '.join(sorted(next(forks)))}",
            "which operations run depends on the input's values or on the batch size; "
            "use rl.where for a choice, and whole-batch operations for a loop over rows",
        )
    ragged: set[Value] = set()
    for versions in zip(*[program.values for program in programs], strict=True):
        value = versions[0]
        if _selects_by_mask(value) or not ragged.isdisjoint(_shaping_inputs(value)):
            value.shape = (None,) * value.ndim
            ragged.update([value] if value.ndim else [])
        else:
            value.shape = tuple(_line(seen, sizes) for seen in zip(*[v.shape for v in versions], strict=True))
        if value.operation == "constant":
            _merge_constant(value, [version.options["array"] for version in versions])
        else:
            value.options = _merge(value.operation, [version.options for version in versions], sizes)
    return programs[0]


def _probe(model: nn.Module, example: Sequence[Array], size: int, sign: int) -> Program:
    """A pass over `size` rows. A `sign` brings other values, which shows up whatever reads them."""
    arrays = [array[np.arange(size) % len(array)] for array in example]
    if sign:
        noise = np.random.default_rng(size)
        try:
            return trace(model, [_varied(array, sign, noise) for array in arrays])
        except Exception:  # the model may accept only values like the example's
            pass
    try:
        return trace(model, arrays)
    except (ValueError, RuntimeError, IndexError) as error:
        if size == len(example[0]):
            raise
        trace(model, example)  # an example that does not fit is the plainer fault
        raise ExportError("a fixed batch size", f"the model fails on {size} rows ({error})") from error


def _varied(array: Array, sign: int, noise: np.random.Generator) -> Array:
    if array.dtype.kind != "f":
        return noise.permuted(array)
    varied: Array = sign * (np.abs(array) + noise.random(array.shape)).astype(array.dtype)
    return varied


def _outline(program: Program) -> list[tuple[Any, ...]]:
    """All that must be the same in every pass."""
    place = {value: i for i, value in enumerate(program.values)}
    steps = [(v.operation, v.ndim, v.dtype, v.name, *map(place.get, v.inputs)) for v in program.values]
    return [*steps, ("output", *[(name, place[value]) for name, value in program.outputs.items()])]


def _selects_by_mask(value: Value) -> bool:
    masks = [index for index in value.inputs[1:] if index is not None and index.dtype.kind == "b"]
    is_read = "layout" in value.options and "window" not in value.options
    return is_read and any(mask.operation != "constant" for mask in masks)


def _shaping_inputs(value: Value) -> tuple[Value, ...]:
    """A write into part of a tensor keeps that tensor's shape."""
    return value.inputs[:1] if "window" in value.options else value.inputs


def _line(seen: Sequence[int], sizes: Sequence[int]) -> Size:
    factor = (seen[1] - seen[0]) // (sizes[1] - sizes[0])
    offset = seen[0] - factor * sizes[0]
    if any(number != factor * size + offset for number, size in zip(seen, sizes, strict=True)):
        return None
    return PerBatch(factor, offset) if factor else offset


def _merge(operation: str, seen: Sequence[Any], sizes: Sequence[int]) -> Any:
    """One argument, from what it was in each pass."""
    first = seen[0]
    if all(repr(other) == repr(first) for other in seen):  # by their text, NaNs are equal too
        return first
    if all(type(other) is type(first) for other in seen):
        if isinstance(first, dict) and all(other.keys() == first.keys() for other in seen):
            return {key: _merge(operation, [other[key] for other in seen], sizes) for key in first}
        if isinstance(first, slice):
            return slice(*_merge(operation, [(other.start, other.stop, other.step) for other in seen], sizes))
        if isinstance(first, tuple | list) and all(len(other) == len(first) for other in seen):
            return tuple(_merge(operation, items, sizes) for items in zip(*seen, strict=True))
        whole = isinstance(first, int | float | np.number) and all(float(n).is_integer() for n in seen)
        if whole and (line := _line([int(number) for number in seen], sizes)) is not None:
            return line
    raise ExportError(operation, f"an argument {_LEFT_THE_GRAPH}")


def _merge_constant(value: Value, arrays: Sequence[Array]) -> None:
    """A tensor made for the batch must repeat one slice, as `zeros_like` does, or count the rows."""
    growing = [not isinstance(size, int) for size in value.shape]
    slab = arrays[0][(*[slice(1) if grows else slice(None) for grows in growing], ...)]
    if None not in value.shape:
        if all(np.array_equal(array, np.broadcast_to(slab, array.shape), equal_nan=True) for array in arrays):
            value.options = {"array": slab}
            return
        if growing == [True] and all(np.array_equal(array, np.arange(len(array))) for array in arrays):
            value.operation, value.options = "arange", {}
            return
    raise ExportError(value.name or f"a tensor of shape {arrays[0].shape}", f"it {_LEFT_THE_GRAPH}")
