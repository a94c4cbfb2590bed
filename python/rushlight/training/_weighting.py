"""From `fit`'s class and sample weights to one weight per row."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from rushlight._ops.base import Array
from rushlight.training._data import Rows, as_array
from rushlight.training._objective import Objective


def row_weights(rows: Rows, index: Array, objective: Objective, by_class: Any, by_row: Any) -> Array:
    """float32, one for each of `rows`, of which those at `index` are for training."""
    weights = np.ones(len(rows), np.float32)
    if by_row is not None:
        weights *= _checked(by_row, len(rows), "sample_weight")
    if by_class is not None:
        weights *= _by_class(objective, rows.targets(), index, by_class)
    if not weights[index].any():
        raise ValueError("fit: every training row has a weight of zero")
    return weights


def _by_class(objective: Objective, y: Array, training: Array, class_weight: Any) -> Array:
    """The weight of each row's class. "balanced" counts the classes among the `training` rows."""
    classes = objective.classes(y)
    if classes is None:
        raise ValueError("fit: class_weight needs targets that are one class label per row")
    present, inverse = np.unique(classes, return_inverse=True)
    used = present != objective.ignore_index
    table = np.ones(len(present))
    if isinstance(class_weight, str):
        if class_weight != "balanced":
            raise ValueError(f"fit: class_weight is 'balanced', a dict or a list, not {class_weight!r}")
        counts = np.bincount(inverse[training], minlength=len(present)) * used
        table = counts.sum() / (max(1, np.count_nonzero(counts)) * np.maximum(counts, 1))
    elif isinstance(class_weight, Mapping):
        unknown = [key for key in class_weight if key not in present.tolist()]
        table[used] = [class_weight.get(label, 1.0) for label in present[used].tolist()]
        if unknown and not all(label in class_weight for label in present[used].tolist()):
            raise ValueError(f"fit: class_weight names the class {unknown[0]!r}, which no row has")
    else:
        listed = as_array(class_weight, "fit", "class weights")
        if listed.ndim != 1 or not np.isin(present[used], np.arange(len(listed))).all():
            raise ValueError(
                f"fit: class_weight has shape {listed.shape}, but the labels run from "
                f"{present[used].min()} to {present[used].max()}"
            )
        table[used] = listed[present[used]]
    return _checked(table, len(table), "class_weight")[inverse]


def _checked(values: Any, count: int, name: str) -> Array:
    weights = as_array(values, "fit", name).astype(np.float32)
    if weights.shape != (count,):
        raise ValueError(f"fit: {name} must have shape ({count},), one number per row, not {weights.shape}")
    if not (np.isfinite(weights).all() and (weights >= 0).all()):
        raise ValueError(f"fit: {name} must be finite and not negative")
    return weights
