"""Holding out rows for validation."""

from __future__ import annotations

import numpy as np

from rushlight._ops.base import Array


def split(rows: int, fraction: float, classes: Array | None, rng: np.random.Generator) -> tuple[Array, Array]:
    """Training and validation rows. Each class gives its share, but keeps a row for training if it can."""
    if not 0 < fraction < 1:
        raise ValueError(f"fit: a validation fraction must be between 0 and 1, not {fraction}")
    if rows < 2:
        raise ValueError("fit: one row cannot be split into training and validation data")
    order = rng.permutation(rows)
    if classes is not None:
        order = order[np.argsort(classes[order], kind="stable")]
        _, firsts, counts = np.unique(classes[order], return_index=True, return_counts=True)
        place, count = np.arange(rows) - np.repeat(firsts, counts), np.repeat(counts, counts)
        # Spread every class evenly over (0, 1), so that any first part of the order is stratified.
        position = (place + 0.5) / count + (place == count - 1)
        order = order[np.lexsort((rng.random(rows), position))]
    held = min(max(round(rows * fraction), 1), rows - 1)
    return np.sort(order[held:]), np.sort(order[:held])
