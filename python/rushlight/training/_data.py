"""Rows of inputs and targets, from arrays, memory maps or a dataset, read a bounded block at a time."""

from __future__ import annotations

import math
import zlib
from typing import Any

import numpy as np

from rushlight._autograd.variable import FLOAT32
from rushlight._ops.base import Array
from rushlight._tensor import Tensor
from rushlight.utils.data import DataLoader, Subset, TensorDataset
from rushlight.utils.data._loader import fetch_batch

# Training gathers a block of batches at once: enough to spread the cost of NumPy's calls, and few
# enough to stay in the last-level cache. An evaluation batch stays in the second level.
BLOCK_ELEMENTS = 2**19
EVALUATION_ELEMENTS = 2**17
BLOCK_ROWS = 2048
# Wide rows are evaluated this many at a time, to keep the GEMMs efficient, unless they are huge.
WIDE_ROWS, WIDE_ELEMENTS = 128, 2**21
DIGEST_ROWS = 64  # part of the checkpoint format


def as_array(values: Any, operation: str, role: str) -> Array:
    """`values` as an array of numbers with one or more axes. A memory map is not read."""
    try:
        array: Array = values._value() if isinstance(values, Tensor) else np.asarray(values)
        if array.dtype == object and not any(isinstance(item, str) for item in array.flat):
            # A table whose columns differ in type.
            array = values.to_numpy(np.float32) if hasattr(values, "to_numpy") else array.astype(np.float32)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{operation}: cannot read the {role} as an array of numbers ({error})") from error
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"{operation}: the {role} must be numbers, not {array.dtype}; "
            "encode text first, as np.unique(values, return_inverse=True) does"
        )
    if array.ndim == 0:
        raise ValueError(f"{operation}: the {role} must have one row per sample, but are a single number")
    return array


def all_finite(array: Array) -> bool:
    """Searching the bytes takes a fraction of the time of `.all()` on a small array."""
    return array.dtype.kind != "f" or 0 not in np.isfinite(array).tobytes()


def _copied(array: Array, index: Array | slice) -> Array:
    """Rows that the model may overwrite, with floating-point numbers as float32."""
    dtype, flags = array.dtype, array.flags
    dtype = FLOAT32 if dtype.kind == "f" else dtype if dtype.isnative else dtype.newbyteorder("=")
    if isinstance(index, slice):
        return np.array(array[index], dtype, order="C")
    rows = array.take(index, 0) if flags.c_contiguous and flags.aligned else array[index]
    return np.ascontiguousarray(rows, dtype)


class Rows:
    """Numbered rows, each an input and, unless they are for prediction, a target."""

    def __init__(self, data: Any, operation: str, labelled: bool = True) -> None:
        self.operation = operation
        self.dataset: Any = None
        self.columns: list[Array] = []  # where there is no dataset
        self.selection: Array | None = None  # positions in the dataset or columns, if not all are used
        self.relabelling: Array | None = None  # for each of a dataset's labels, the one to give instead
        self.width = 2 if labelled else 1
        if isinstance(data, DataLoader):
            raise TypeError(f"{operation}: makes its own batches; pass loader.dataset, not the DataLoader")
        while type(data) is Subset:
            indices = np.asarray(data.indices, np.intp)
            self.selection = indices if self.selection is None else indices[self.selection]
            data = data.dataset
        if type(data) is TensorDataset:
            self._set_columns(self._fields(data.tensors))
        elif _is_dataset(data, labelled):
            self.dataset = data
        elif not labelled:
            self._set_columns([data])
        elif isinstance(data, tuple | list) and len(data) == 2:
            self._set_columns(data)
        else:
            raise TypeError(
                f"{operation}: data must be a pair (x, y) or a dataset, not {type(data).__name__}"
            )
        if labelled and len(self) == 0:
            raise ValueError(f"{operation}: the data is empty")

    def _set_columns(self, columns: Any) -> None:
        self.columns = self._arrays(columns)
        if len(self.columns[0]) != len(self.columns[-1]):
            counts = [len(column) for column in self.columns]
            raise ValueError(f"{self.operation}: x has {counts[0]} rows, but y has {counts[1]}")

    def _arrays(self, columns: Any) -> list[Array]:
        roles = ("inputs", "targets")
        return [as_array(column, self.operation, role) for column, role in zip(columns, roles, strict=False)]

    def _fields(self, batch: Any) -> Any:
        fields = batch if isinstance(batch, tuple | list) else [batch]
        if self.width == 2 and len(fields) != 2:
            raise TypeError(f"{self.operation}: each item of a dataset must be a pair (input, target)")
        return fields[: self.width]

    def __len__(self) -> int:
        if self.selection is not None:
            return len(self.selection)
        return len(self.columns[0] if self.dataset is None else self.dataset)

    def take(self, index: Array | slice) -> list[Array]:
        """Copies of the inputs and targets of these rows."""
        if self.selection is not None:
            index = self.selection[index]
        if self.dataset is None:
            return [_copied(column, index) for column in self.columns]
        if isinstance(index, slice):
            index = np.arange(*index.indices(len(self)))
        batch = self._arrays(self._fields(fetch_batch(self.dataset, index)))
        if self.relabelling is not None:
            batch[1] = self.relabelling[batch[1]]
        return [_copied(column, slice(None)) for column in batch]

    def match_labels(self, training: Rows) -> None:
        """Number the classes as `training` does, if both datasets name theirs, as image folders do."""
        names, known = (list(getattr(rows.dataset, "classes", ())) for rows in (self, training))
        if names and known and names != known:
            if unknown := [name for name in names if name not in known]:
                raise ValueError(f"{self.operation}: the class {unknown[0]!r} is not in the training data")
            self.relabelling = np.array([known.index(name) for name in names])

    def take_finite(self, index: Array, role: str) -> list[Array]:
        """`take`, but NaN or infinity is an error that names the row."""
        batch = self.take(index)
        for array in batch:
            if not all_finite(array):
                row, *place = np.argwhere(~np.isfinite(array))[0].tolist()
                name = "input" if array is batch[0] else "target"
                raise ValueError(
                    f"{self.operation}: row {index[row]} of the {role} data is not finite: its {name} has "
                    f"{array[row, *place]}{f' at {place}' if place else ''}; "
                    "drop or fill NaN and infinite values first"
                )
        return batch

    def batches_per_block(self, batch_size: int) -> int:
        """How many training batches to gather at once."""
        if self.dataset is not None:
            return 1
        elements = sum(math.prod(column.shape[1:]) for column in self.columns)
        return max(1, min(BLOCK_ROWS, BLOCK_ELEMENTS // elements) // batch_size)

    def evaluation_batch_size(self) -> int:
        inputs = self.columns[0] if self.dataset is None else self.take(slice(1))[0]
        elements = max(1, math.prod(inputs.shape[1:]))
        wide = min(WIDE_ROWS, WIDE_ELEMENTS // elements)
        return min(BLOCK_ROWS, max(1, EVALUATION_ELEMENTS // elements, wide))

    def targets(self) -> Array:
        """All targets. A dataset is read through unless it lists them as `targets`."""
        listed = self.columns[1] if self.dataset is None else getattr(self.dataset, "targets", None)
        if listed is not None and (self.dataset is None or len(listed) == len(self.dataset)):
            targets = np.asarray(listed)
            if targets.dtype.kind in "biuf":
                return targets if self.selection is None else targets[self.selection]
        size = self.evaluation_batch_size()
        return np.concatenate([self.take(slice(i, i + size))[1] for i in range(0, len(self), size)])

    def digest(self, role: str) -> str:
        """Tells these rows from others by their number, their shape and an evenly spread sample."""
        readings = [[0, 0], [0, 0]]  # two readings' checksums of the inputs and of the targets
        for checksums in readings:
            for row in np.arange(min(len(self), DIGEST_ROWS)) * len(self) // min(len(self), DIGEST_ROWS):
                batch = self.take_finite(np.array([row]), role)
                for column, array in enumerate(batch):
                    checksums[column] = zlib.crc32(array.astype("<f4").tobytes(), checksums[column])
        # What a dataset draws at random says nothing.
        steady = "/".join(f"{a:08x}" if a == b else "random" for a, b in zip(*readings, strict=True))
        return f"{len(self)} rows of shape {batch[0].shape[1:]} with checksums {steady}"


def _is_dataset(data: Any, labelled: bool) -> bool:
    if isinstance(data, list):
        return labelled and all(isinstance(item, tuple) and len(item) == 2 for item in data)
    if isinstance(data, tuple | str | bytes | dict) or hasattr(data, "__array__"):
        return False
    return hasattr(data, "__getitem__") and hasattr(data, "__len__")
