"""A short run with a rising learning rate, to see which rates train."""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from rushlight import _random, nn
from rushlight._files import FilePath
from rushlight.training._checks import check_model, checked_count
from rushlight.training._data import Rows
from rushlight.training._fit import OptimizerLike, make_optimizer
from rushlight.training._history import new_figure, saved
from rushlight.training._modes import training
from rushlight.training._objective import Loss, Objective
from rushlight.training._trainer import Trainer

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SMOOTHING = 0.8  # the weight of a batch's loss shrinks by this with each later batch
DIVERGED = 2.0  # a rise by this many times the early loss ends the sweep
EARLY = 4  # averages before this step are of too few batches to trust


@dataclass(frozen=True)
class Sweep:
    """The smoothed loss at each rate. `suggestion` is a tenth of the rate at which it was lowest."""

    suggestion: float
    rates: list[float] = field(repr=False)
    losses: list[float] = field(repr=False)

    def plot(self, path: FilePath | None = None) -> Figure:
        """Draw the loss against the rate. The suffix of `path` chooses the file's format."""
        figure = new_figure(1)
        axes = figure.axes[0]
        axes.semilogx(self.rates, self.losses)
        label = f"suggestion: {self.suggestion:.2g}"
        axes.axvline(self.suggestion, color="0.4", linestyle="--", linewidth=1, label=label)
        axes.set(xlabel="learning rate", ylabel="smoothed loss")
        axes.legend()
        return saved(figure, path)


def find_lr(
    model: nn.Module,
    data: Any,
    *,
    loss: Loss,
    optimizer: OptimizerLike | None = None,
    start: float = 1e-6,
    stop: float = 10.0,
    steps: int = 100,
    batch_size: int = 32,
    seed: int = 0,
) -> Sweep:
    """Train a copy of `model` for one batch at each of `steps` rates, until the loss diverges.

    The arguments that `fit` has mean the same. The model, the optimizer and the random stream are
    left untouched.
    """
    check_model(model, "find_lr")
    steps = checked_count(steps, "find_lr", "steps", 2)
    if not 0 < start < stop < math.inf:
        raise ValueError(f"find_lr: the rates must rise from above 0, not from {start} to {stop}")
    rows = Rows(data, "find_lr")
    size = min(checked_count(batch_size, "find_lr", "batch_size", 1), len(rows))
    model, loss, made = copy.deepcopy((model, loss, make_optimizer(model, optimizer, "find_lr")))
    trainer = Trainer(model, Objective(loss, "find_lr"), made, rows, size)
    rates = np.geomspace(start, stop, steps).tolist()
    losses: list[float] = []
    total = 0.0
    with _random.private_stream(seed), training(model):
        for step, rate in enumerate(rates, 1):
            for group in made.param_groups:
                group["lr"] = rate
            batch = _random.generator().choice(len(rows), size, replace=False)
            try:
                total = SMOOTHING * total + trainer.train(batch, [0, size], 1).metrics()["loss"]
            except FloatingPointError:
                break
            smoothed = total * (1 - SMOOTHING) / (1 - SMOOTHING**step)
            if len(losses) > EARLY and smoothed - losses[EARLY] > DIVERGED * abs(losses[EARLY]):
                break
            losses.append(smoothed)
    if not losses:
        raise FloatingPointError("find_lr: the loss is not finite even before the first update")
    settled = min(EARLY, len(losses) - 1)
    lowest = settled + int(np.argmin(losses[settled:]))
    return Sweep(rates[lowest] / 10, rates[: len(losses)], losses)
