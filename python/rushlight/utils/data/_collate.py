"""Joining samples into a batch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rushlight._ops.numerics import OperandError
from rushlight._tensor import Tensor, as_input
from rushlight._tensor.operands import wrap
from rushlight._tensor.shapes import stack


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack tensors, arrays or numbers along a new first dimension, field by field in tuples and dicts.

    Strings stay as they are. A tuple comes back as a list, and a named tuple as its own type.
    """
    first = batch[0]
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, Tensor | np.ndarray | np.generic | int | float):
        return _stacked(batch)
    if isinstance(first, Mapping):
        return {key: default_collate([sample[key] for sample in batch]) for key in first}
    if not isinstance(first, Sequence):
        raise TypeError(
            f"default_collate: cannot batch a {type(first).__name__}; convert it, or give a collate_fn"
        )
    if len(set(map(len, batch))) > 1:
        raise OperandError("default_collate: the samples have different lengths; give a collate_fn")
    fields = [default_collate(field) for field in zip(*batch, strict=True)]
    return first._make(fields) if hasattr(first, "_make") else fields


def _stacked(batch: Sequence[Any]) -> Tensor:
    has_tensors = any(issubclass(kind, Tensor) for kind in set(map(type, batch)))
    arrays = [s._value() if isinstance(s, Tensor) else s for s in batch] if has_tensors else batch
    try:
        array = np.array(arrays)
    except ValueError:
        shapes = sorted({np.shape(sample) for sample in arrays})
        raise OperandError(
            f"default_collate: cannot stack samples of shapes {shapes}; make them equal"
        ) from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"default_collate: cannot make a tensor of {array.dtype}; give a collate_fn")
    if has_tensors and [sample for sample in batch if isinstance(sample, Tensor) and sample._edge()]:
        return stack([as_input(sample) for sample in batch])
    return wrap(array)
