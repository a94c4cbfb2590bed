"""A loss function together with what follows from it: row weights, averaging and accuracy."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any, TypeAlias

import numpy as np

from rushlight import nn
from rushlight._autograd.variable import wrap
from rushlight._ops.base import Array
from rushlight._tensor import Tensor
from rushlight.nn import functional as F
from rushlight.training._data import as_array

Loss: TypeAlias = Callable[[Tensor, Tensor], Tensor]

_USUAL_IGNORE_INDEX = -100  # for a loss that does not say

_MODULES: dict[Any, Callable[[], Loss]] = {
    F.cross_entropy: nn.CrossEntropyLoss,
    F.nll_loss: nn.NLLLoss,
    F.binary_cross_entropy_with_logits: nn.BCEWithLogitsLoss,
    F.binary_cross_entropy: nn.BCELoss,
    F.mse_loss: nn.MSELoss,
    F.l1_loss: nn.L1Loss,
}


class Objective:
    def __init__(self, loss: Any, operation: str, weighted: bool = False) -> None:
        if isinstance(loss, type) or not callable(loss):
            raise TypeError(
                f"{operation}: loss must be a function of (output, target), such as nn.CrossEntropyLoss() "
                f"with its parentheses, not {loss!r}"
            )
        loss = next((module() for function, module in _MODULES.items() if function is loss), loss)
        self.operation = operation
        self.name = loss.__name__ if hasattr(loss, "__name__") else type(loss).__name__
        self.sums = getattr(loss, "reduction", None) == "sum"
        self.multiclass = isinstance(loss, nn.CrossEntropyLoss | nn.NLLLoss)
        self.labelled = self.multiclass  # whether the last batch had class labels, not probabilities
        self.regression = isinstance(loss, nn.MSELoss | nn.L1Loss)
        self.threshold = 0.0 if isinstance(loss, nn.BCEWithLogitsLoss) else None
        if isinstance(loss, nn.BCELoss):
            self.threshold = 0.5
        if weighted and hasattr(loss, "reduction"):
            loss = copy.copy(loss)
            loss.reduction = "none"
        self.loss: Any = loss
        self.ignore_index = getattr(loss, "ignore_index", _USUAL_IGNORE_INDEX)

    def of_batch(self, output: Tensor, y: Array, weights: Array | None) -> Tensor:
        """The loss of one batch, as a single number."""
        losses: Tensor = self.loss(output, wrap(y))
        if not isinstance(losses, Tensor):
            raise TypeError(f"{self.operation}: loss must return a tensor, not {type(losses).__name__}")
        if self.multiclass and y.ndim > 1:
            self.labelled = y.shape != output.shape
        if weights is None:
            if not losses._shape():
                return losses
            return losses.sum() / self.masses(y, None).sum() if self.labelled else losses.mean()
        if losses.shape[:1] != (len(y),):
            raise ValueError(
                f"{self.operation}: class_weight and sample_weight need a loss for each row; use a loss "
                "from nn, or a function that does not reduce, as with reduction='none'"
            )
        divisor = 1.0 if self.sums else float(self.masses(y, weights).sum())
        if not self.sums and not self.labelled:
            divisor *= losses.numel() / len(y)
        factors = (weights / (divisor or 1.0)).reshape(-1, *[1] * (losses.ndim - 1))
        weighted: Tensor = (losses * wrap(factors)).sum()
        return weighted

    def masses(self, y: Array, weights: Array | None) -> Array:
        """What each row adds to the divisor of a mean loss."""
        masses = np.ones(len(y))
        if self.labelled and not self.sums:
            masses = (y != self.ignore_index).astype(np.float64)
            if self.loss.weight is not None:
                masses *= np.asarray(self.loss.weight).take(y.astype(np.intp), mode="clip")
            masses = masses.reshape(len(y), -1).sum(1) if y.ndim > 1 else masses
        return masses if weights is None else masses * weights

    def hits(self, output: Array, y: Array) -> tuple[int, int]:
        """How many predictions are right, and how many there are: none if the task has no classes."""
        if self.threshold is not None:
            right = (output > self.threshold).ravel() == (y > 0.5).ravel()
            return int(np.count_nonzero(right)), right.size
        if self.regression or output.ndim < 2 or not output.size:
            return 0, 0
        if self.multiclass and not self.labelled:
            y = y.argmax(1)
        elif not self.multiclass and not _are_labels(y, output):
            return 0, 0
        labels = y.ravel()
        right, ignored = output.argmax(1).ravel() == labels, labels == self.ignore_index
        if skipped := int(np.count_nonzero(ignored)):
            right &= ~ignored
        return int(np.count_nonzero(right)), labels.size - skipped

    def classes(self, y: Array) -> Array | None:
        """One class for each row, or None if the targets are not of that kind."""
        if self.multiclass and y.ndim == 2 and y.shape[1] > 1 and np.allclose(y.sum(1), 1, atol=0.01):
            return np.asarray(y.argmax(1))
        if y.size != len(y) or (y.dtype.kind == "f" and not (y == np.clip(y.round(), -(2**31), 2**31)).all()):
            return None
        return y.astype(np.int64).ravel()

    def strata(self, y: Array) -> Array | None:
        """`classes`, unless the loss is unknown and so many values look like counts to predict."""
        classes = self.classes(y)
        if classes is None or self.multiclass or len(np.unique(classes)) ** 2 <= len(y):
            return classes
        return None

    def row_weights(self, y: Array, training: Array, class_weight: Any) -> Array:
        """The weight of each row's class. "balanced" counts the classes among the `training` rows."""
        classes = self.classes(y)
        if classes is None:
            raise ValueError("fit: class_weight needs targets that are one class label per row")
        present, inverse = np.unique(classes, return_inverse=True)
        used = present != self.ignore_index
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
        return checked_weights(table, len(table), "class_weight")[inverse]


def _are_labels(y: Array, output: Array) -> bool:
    """Whether the targets look like classes, for an output of one score per class."""
    return y.dtype.kind != "f" and output.shape[1] > 1 and y.size * output.shape[1] == output.size


def checked_weights(values: Any, count: int, name: str) -> Array:
    weights = as_array(values, "fit", name).astype(np.float32)
    if weights.shape != (count,):
        raise ValueError(f"fit: {name} must have shape ({count},), one number per row, not {weights.shape}")
    if not (np.isfinite(weights).all() and (weights >= 0).all()):
        raise ValueError(f"fit: {name} must be finite and not negative")
    return weights


@dataclass
class Tally:
    """Loss and accuracy over many batches, weighted so that the batch size makes no difference."""

    loss: float = 0.0
    mass: float = 0.0
    right: int = 0
    predictions: int = 0

    @staticmethod
    def merged(tallies: Sequence[Tally]) -> Tally:
        return Tally(*map(sum, zip(*map(astuple, tallies), strict=True)))

    def add(
        self, objective: Objective, losses: list[float], outputs: list[Array], y: Array, weights: Array | None
    ) -> None:
        """Count consecutive batches, whose targets together are `y`."""
        output = outputs[0] if len(outputs) == 1 or objective.regression else np.concatenate(outputs)
        right, predictions = objective.hits(output, y)
        self.right += right
        self.predictions += predictions
        masses: list[Any] = list(map(len, outputs))
        if weights is not None or (
            objective.labelled and not (predictions == len(y) == y.size and objective.loss.weight is None)
        ):  # rows differ in mass
            starts = list(itertools.accumulate(masses[:-1], initial=0))
            masses = np.add.reduceat(objective.masses(y, weights), starts).tolist()
        for batch, mass in enumerate(masses):
            self.mass += mass
            if objective.sums:
                self.loss += losses[batch]
            elif mass:  # a batch with none has a mean of 0 / 0
                self.loss += losses[batch] * mass

    def metrics(self) -> dict[str, float]:
        metrics = {"loss": self.loss / self.mass if self.mass else math.nan}
        if self.predictions:
            metrics["accuracy"] = self.right / self.predictions
        return metrics
