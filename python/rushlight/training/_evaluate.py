"""Running a model over many rows, in evaluation mode and without gradients."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from rushlight import nn
from rushlight._autograd.modes import no_grad
from rushlight._autograd.variable import wrap
from rushlight._ops.base import Array
from rushlight.training._checks import check_model, checked_count, checked_output
from rushlight.training._data import Rows
from rushlight.training._modes import evaluating
from rushlight.training._objective import Loss, Objective, Tally


def predict(model: nn.Module, x: Any, *, batch_size: int | None = None) -> Array:
    """The model's outputs for the rows of `x`: an array, tensor, memory map, DataFrame or dataset.

    Runs in evaluation mode and leaves the modes as they were. The batch size follows from the size
    of a row unless it is given.
    """
    check_model(model, "predict")
    rows = Rows(x, "predict", labelled=False)
    count = len(rows)
    if count == 0 and rows.dataset is not None:
        raise ValueError("predict: the dataset is empty, so the shape of the result is unknown")
    size = 1 if count == 1 and batch_size is None else _batch_size(rows, batch_size)
    with evaluating(model), no_grad():
        if count <= size:
            whole = checked_output(model(wrap(rows.take(slice(size))[0])), "predict")
            return np.array(whole._value(), order="C")
        for start in range(0, count, size):
            inputs = rows.take(slice(start, start + size))[0]
            output = checked_output(model(wrap(inputs)), "predict", len(inputs))._value()
            if start == 0:
                result = np.empty((count, *output.shape[1:]), output.dtype)
            result[start : start + size] = output
    return result


def evaluate(model: nn.Module, data: Any, *, loss: Loss, batch_size: int | None = None) -> dict[str, float]:
    """The mean "loss" per row of `data`, a pair (x, y) or a dataset, and for classifiers the "accuracy".

    Classifiers are known by a cross-entropy, NLL or BCE loss or, with a loss of your own, by integer
    labels and one output per class. Runs in evaluation mode and leaves the modes as they were.
    """
    check_model(model, "evaluate")
    rows, objective = Rows(data, "evaluate"), Objective(loss, "evaluate")
    size = _batch_size(rows, batch_size)
    batches = (rows.take(slice(start, start + size)) for start in range(0, len(rows), size))
    return score(model, objective, batches).metrics()


def score(model: nn.Module, objective: Objective, batches: Iterable[list[Array]]) -> Tally:
    tally = Tally()
    with evaluating(model), no_grad():
        for x, y in batches:
            output = checked_output(model(wrap(x)), objective.operation, len(y))
            loss = float(objective.of_batch(output, y, None))
            tally.add(objective, [loss], [output._value()], y, None)
    return tally


def _batch_size(rows: Rows, given: int | None) -> int:
    if given is None:
        return rows.evaluation_batch_size()
    return checked_count(given, rows.operation, "batch_size", 1)
