"""A loss function together with what follows from it: averaging, accuracy and classes."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from typing import Any, TypeAlias

import numpy as np

from rushlight import nn
from rushlight._autograd.variable import wrap
from rushlight._ops.base import Array
from rushlight._tensor import Tensor
from rushlight.nn import functional as F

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


def _are_labels(y: Array, output: Array) -> bool:
    """Whether the targets look like classes, for an output of one score per class."""
    return y.dtype.kind != "f" and output.shape[1] > 1 and y.size * output.shape[1] == output.size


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
