"""Rules for operations that bring in, move, select or overwrite values without computing new ones."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rushlight._ops.index import EVERYTHING, TENSOR, Key
from rushlight.onnx._graph import INT64, Graph, Rule
from rushlight.onnx._values import ExportError, Value

_END = 2**63 - 1  # Slice clips its bounds to the axis


def _constant(g: Graph, y: Value) -> str:
    array = y.options["array"]
    stored = g.initializer(array, y.name)
    return stored if array.shape == y.shape else g.op("Expand", stored, y.shape)


def _arange(g: Graph, y: Value) -> str:
    return g.cast(g.op("Range", g.index(0), g.op("Squeeze", y.shape), g.index(1)), y.dtype)


def _full_like(g: Graph, y: Value, x: Value) -> str:
    g.dtype = y.dtype
    return g.op("Expand", y.options["fill_value"], g.op("Shape", x))


def _copy(g: Graph, y: Value, x: Value) -> str:
    return g.cast(x, y.dtype)


def _reshape(g: Graph, y: Value, x: Value) -> str:
    free = [size for size in y.shape if not isinstance(size, int)]
    if len(free) == 1 and 0 not in y.shape:
        return g.op("Reshape", x, [size if isinstance(size, int) else -1 for size in y.shape])
    if None in free:
        raise ExportError("reshape", "more than one size of its result is known only when the model runs")
    return g.op("Reshape", x, y.shape, allowzero=1)


def _permute(g: Graph, y: Value, x: Value) -> str:
    return g.op("Transpose", x, perm=y.options["dims"]) if y.ndim else g.name_of(x)


def _repeat(g: Graph, y: Value, x: Value) -> str:
    source = g.op("Unsqueeze", x, list(range(y.ndim - x.ndim))) if y.ndim > x.ndim else x
    return g.op("Tile", source, y.options["repeats"])


def _flip(g: Graph, y: Value, x: Value) -> str:
    key = [slice(None, None, -1) if axis in y.options["dims"] else EVERYTHING for axis in range(x.ndim)]
    return _sliced(g, g.name_of(x), x.ndim, (*key, ...))[0]


def _join(g: Graph, y: Value, *parts: Value) -> str:
    axis = y.options["dim"]
    joined = [g.op("Unsqueeze", x, [axis]) if y.operation == "stack" else x for x in parts]
    return g.op("Concat", *joined, axis=axis)


def _pad(g: Graph, y: Value, x: Value) -> str:
    """By Concat: ONNX Runtime merges a Pad into a MaxPool after it, where zeros then no longer count."""
    result = g.name_of(x)
    fill = np.asarray(y.options["value"]).astype(y.dtype)
    for axis, (before, after) in enumerate(y.options["amounts"]):
        if not (isinstance(before, int) and isinstance(after, int)):
            raise ExportError("pad", "its amounts depend on the batch size")
        if before < 0 or after < 0:
            result = g.op("Slice", result, [max(-before, 0)], [after if after < 0 else _END], [axis])
        if before > 0 or after > 0:
            shape, this_axis = g.op("Shape", result), np.arange(x.ndim) == axis
            first, last = (
                [g.op("Expand", fill, g.op("Where", this_axis, [amount], shape))] if amount > 0 else []
                for amount in (before, after)
            )
            result = g.op("Concat", *first, result, *last, axis=axis)
    return result


def _sliced(g: Graph, x: str, rank: int, key: Key) -> tuple[str, int]:
    """`x[key]` and its rank, for a key of integers, slices, None and one Ellipsis."""
    items, axis = list(key), 0
    place = items.index(...)
    items[place : place + 1] = [EVERYTHING] * (rank + 1 + items.count(None) - len(items))
    for item in items:
        if item is None:
            x = g.op("Unsqueeze", x, [axis])
        elif not isinstance(item, slice):
            x = g.op("Gather", x, g.index(item), axis=axis)
            continue
        elif item != EVERYTHING:
            step = 1 if item.step is None else item.step
            first, last = (_END, -_END) if isinstance(step, int) and step < 0 else (0, _END)
            start, stop = (
                first if item.start is None else item.start,
                last if item.stop is None else item.stop,
            )
            x = g.op("Slice", x, [start], [stop], [axis], [step])
        axis += 1
    return x, axis


def _at_places(g: Graph, x: str, rank: int, layout: Key, indices: Sequence[Value]) -> str:
    """NumPy's indexing by arrays. A mask stands for the coordinates of its true cells."""
    remaining = iter(indices)
    coordinates: dict[int, str] = {}  # by the axis of `x`
    axis = depth = 0  # `depth` is the rank that the indices broadcast to
    for item in layout:
        index = next(remaining) if item is TENSOR else None
        if index is None:
            axis += 1
        elif index.dtype.kind != "b":
            coordinates[axis] = g.cast(index, INT64)
            axis, depth = axis + 1, max(depth, index.ndim)
        elif index.ndim:
            cells = g.op("NonZero", index)
            coordinates |= {axis + i: g.op("Gather", cells, g.index(i)) for i in range(index.ndim)}
            axis, depth = axis + index.ndim, max(depth, 1)
        else:
            raise ExportError("indexing by a single truth value", "use rl.where")
    axes = list(coordinates)
    if len(axes) == 1:
        return g.op("Gather", x, coordinates[axes[0]], axis=axes[0])
    shape = g.op("Shape", g.op("Max", *coordinates.values()))
    points = [g.op("Unsqueeze", g.op("Expand", column, shape), [-1]) for column in coordinates.values()]
    others = [axis for axis in range(rank) if axis not in axes]
    taken = g.op("GatherND", g.op("Transpose", x, perm=axes + others), g.op("Concat", *points, axis=-1))
    if axes[0] == 0 or axes[-1] - axes[0] >= len(axes):
        return taken
    # Indices that stand side by side leave their axes in their place.
    rest = list(range(depth, depth + len(others)))
    return g.op("Transpose", taken, perm=[*rest[: axes[0]], *range(depth), *rest[axes[0] :]])


def _selected(g: Graph, x: str, rank: int, selection: Mapping[str, Any], indices: Sequence[Value]) -> str:
    if "layout" in selection:
        return _at_places(g, x, rank, selection["layout"], indices)
    if "dim" not in selection:
        return x
    axis, index = selection["dim"], g.cast(indices[0], INT64)
    if selection["keepdim"]:
        return g.op("GatherElements", x, index, axis=axis)
    return g.op("Squeeze", g.op("GatherElements", x, g.op("Unsqueeze", index, [axis]), axis=axis), [axis])


def _take(g: Graph, y: Value, x: Value, *indices: Value) -> str:
    return _selected(g, g.name_of(x), x.ndim, y.options, indices)


def _put(g: Graph, y: Value, target: Value, values: Value, *indices: Value) -> str:
    """Number the cells, select numbers as a read would select values, and scatter to those."""
    shape = g.op("Shape", target)
    numbers = g.op("Range", g.index(0), g.op("Size", target), g.index(1))
    window = _sliced(g, g.op("Reshape", numbers, shape, allowzero=1), target.ndim, y.options["window"])
    places = _selected(g, *window, y.options, indices)
    updates = g.op("Expand", g.cast(values, y.dtype), g.op("Shape", places))
    flat = [g.op("Reshape", operand, [-1]) for operand in (target, places, updates)]
    written = g.op("ScatterElements", *flat, reduction="add" if y.options.get("accumulate") else "none")
    return g.op("Reshape", written, shape, allowzero=1)


RULES: dict[str, Rule] = {
    "input": lambda g, y: y.name,
    "constant": _constant,
    "arange": _arange,
    "full_like": _full_like,
    **dict.fromkeys(("to", "clone", "detach"), _copy),
    "reshape": _reshape,
    "permute": _permute,
    "expand": lambda g, y, x: g.op("Expand", x, y.options["shape"]),
    "repeat": _repeat,
    "flip": _flip,
    **dict.fromkeys(("cat", "stack"), _join),
    "pad": _pad,
    "slice": lambda g, y, x: _sliced(g, g.name_of(x), x.ndim, y.options["key"])[0],
    **dict.fromkeys(("index", "gather"), _take),
    **dict.fromkeys(("index_put", "scatter", "scatter_add", "index_add"), _put),
}
