"""Rosenblatt's linear threshold unit."""

from __future__ import annotations

import math
from typing import Any, Literal, Self

import numpy as np

from rushlight._ops.base import Array
from rushlight.training._checks import checked_count
from rushlight.training._data import as_array

LOOKAHEAD = 64  # rows scored at once in the search for the next mistake


class Perceptron:
    """output = step(x . weight + bias), trained by the perceptron rule from zero weights.

    "heaviside" gives 0 or 1, and 1 at zero; "sgn" gives -1 or 1, and 0 at zero. For each row in turn,
    weight += lr (target - output) x and bias += lr (target - output). Training ends with the first
    epoch that has no mistake, or after `epochs`; `errors` lists each epoch's mistakes.
    """

    def __init__(
        self, step: Literal["heaviside", "sgn"] = "heaviside", *, lr: float = 1.0, epochs: int = 1000
    ) -> None:
        if step not in ("heaviside", "sgn"):
            raise ValueError(f"Perceptron: step must be 'heaviside' or 'sgn', not {step!r}")
        if not 0 < lr < math.inf:
            raise ValueError(f"Perceptron: lr must be positive, not {lr}")
        self.step, self.lr, self.epochs = step, lr, checked_count(epochs, "Perceptron", "epochs", 1)
        self.weight: Array = np.zeros(0)
        self.bias = 0.0
        self.classes: Array = np.zeros(0)
        self.errors: list[int] = []

    def __repr__(self) -> str:
        return f"Perceptron(step={self.step!r}, lr={self.lr}, epochs={self.epochs})"

    def fit(self, x: Any, y: Any) -> Self:
        """x: (N, features); y: (N,), with two different labels, of which the greater is the step's 1."""
        rows, labels = _table(x), np.asarray(y)
        if labels.shape not in ((len(rows),), (len(rows), 1)):
            raise ValueError(f"Perceptron: {len(rows)} rows need as many labels, not shape {labels.shape}")
        classes = np.unique(labels)
        if len(classes) != 2 or (classes != classes).any():
            raise ValueError(f"Perceptron: separates exactly two classes, but y has {classes[:10].tolist()}")
        targets = np.where(labels.ravel() == classes[1], 1.0, 0.0 if self.step == "heaviside" else -1.0)
        self.weight, self.bias, self.classes, self.errors = np.zeros(rows.shape[1]), 0.0, classes, []
        while len(self.errors) < self.epochs and 0 not in self.errors[-1:]:
            self.errors.append(self._epoch(rows, targets))
        return self

    def predict(self, x: Any) -> Array:
        """(N,): for each row, the greater label of `fit` where the step gives 1, else the other."""
        if not self.errors:
            raise RuntimeError("Perceptron: call fit before predict")
        rows = _table(x)
        if rows.shape[1] != len(self.weight):
            raise ValueError(f"Perceptron: was fitted on {len(self.weight)} features, not {rows.shape[1]}")
        return self.classes.take(self._outputs(rows) > 0)

    def _outputs(self, rows: Array) -> Array:
        sums: Array = (rows * self.weight).sum(1) + self.bias
        return np.heaviside(sums, 1.0) if self.step == "heaviside" else np.sign(sums)

    def _epoch(self, rows: Array, targets: Array) -> int:
        mistakes = start = 0
        while start < len(rows):
            errors = targets[start : start + LOOKAHEAD] - self._outputs(rows[start : start + LOOKAHEAD])
            wrong = np.flatnonzero(errors)
            if len(wrong):
                first = int(wrong[0])
                self.weight += self.lr * errors[first] * rows[start + first]
                self.bias += self.lr * float(errors[first])
                mistakes += 1
            start += first + 1 if len(wrong) else LOOKAHEAD
        return mistakes


def _table(x: Any) -> Array:
    rows = as_array(x, "Perceptron", "inputs").astype(np.float64)
    if rows.ndim != 2:
        raise ValueError(f"Perceptron: x must have shape (rows, features), not {rows.shape}")
    if not (finite := np.isfinite(rows).all(1)).all():
        raise ValueError(f"Perceptron: row {finite.argmin()} of x has NaN or infinity")
    return rows
