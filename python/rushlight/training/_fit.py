"""`fit`: from its arguments to a run that is ready to start."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from rushlight import _random, nn
from rushlight._files import FilePath
from rushlight._ops.base import Array
from rushlight.optim import Adam, Optimizer
from rushlight.optim.lr_scheduler import LRScheduler, OneCycleLR
from rushlight.training import _checkpoint, _communicator
from rushlight.training._augment import Transform, fused
from rushlight.training._checkpoint import Run, describe, first_difference
from rushlight.training._checks import check_model, checked_count
from rushlight.training._data import Rows
from rushlight.training._history import History
from rushlight.training._loop import Callback, Loop
from rushlight.training._modes import restoring_modes
from rushlight.training._objective import Loss, Objective
from rushlight.training._split import split
from rushlight.training._trainer import Trainer, derived_seed
from rushlight.training._weighting import row_weights

OptimizerLike: TypeAlias = Optimizer | Callable[[list[Any]], Optimizer]


def fit(
    model: nn.Module,
    data: Any,
    *,
    loss: Loss,
    optimizer: OptimizerLike | None = None,
    scheduler: LRScheduler | None = None,
    epochs: int = 10,
    batch_size: int = 32,
    validation: Any = None,
    patience: int | None = None,
    augment: Transform | Sequence[Transform] | None = None,
    l1: float = 0.0,
    l2: float = 0.0,
    class_weight: Any = None,
    sample_weight: Any = None,
    checkpoint: FilePath | None = None,
    seed: int | None = None,
    progress: bool = True,
    callbacks: Callback | Sequence[Callback] | None = None,
) -> History:
    """Train `model` on shuffled mini-batches, and return the curves. Its modes are left as they were.

    data: (x, y), as arrays, tensors, memory maps or DataFrames, or a dataset of such pairs.
    loss: a function of (output, target), such as `nn.CrossEntropyLoss()`.
    optimizer: an optimizer, or a function that makes one from the parameters. By default `Adam`.
    scheduler: `OneCycleLR` steps after each batch, and any other after each epoch, `ReduceLROnPlateau`
        with the validation loss (accuracy in "max" mode; the training figure without validation).
    epochs: the total, including those in a checkpoint.
    batch_size: a last batch of one row joins the one before if the model trains a batch norm.
    validation: data to score after each epoch, or the fraction of `data` to hold out, stratified by class.
    patience: stop after so many epochs without a lower validation loss. Whether or not that happens,
        the model ends with the weights of the best epoch.
    augment: functions that take each training batch, as a tensor, and give a tensor or an array.
        Those of `rl.vision` run as one pass. Validation gets only their `Normalize` and a central crop.
    l1, l2: add l1 sum |w| + l2 sum w^2 to each batch's loss, for parameters with two or more axes.
        The history leaves the penalties out.
    class_weight: "balanced", a dict from label to weight, or a list by label.
    sample_weight: one number per row of `data`. With either kind of weight, a batch's loss is
        sum(weight * loss) / sum(weight). Validation is not weighted.
    checkpoint: a file that is written after each epoch. If it exists, the run goes on from it.
    seed: fixes the split, the order, dropout and augmentation. By default `manual_seed` does.
    progress: show a bar, on a terminal or in a notebook.
    callbacks: called as `callback(epoch, metrics)` after each epoch, counted from 1. One that returns
        True stops the run.

    Batch norms whose parameters are frozen keep their statistics, and parts that are in evaluation mode
    inside a model in training mode stay so. NaN or infinity raises ValueError if it is in the data, and
    FloatingPointError if training produces it; the weights stay finite.
    """
    check_model(model, "fit")
    epochs = checked_count(epochs, "fit", "epochs", 0)
    batch_size = checked_count(batch_size, "fit", "batch_size", 1)
    if patience is not None:
        patience = checked_count(patience, "fit", "patience", 0)
        if validation is None:
            raise ValueError("fit: patience watches the validation loss; also pass validation, such as 0.1")
    if not (0 <= l1 < math.inf and 0 <= l2 < math.inf):
        raise ValueError(f"fit: l1 and l2 must be finite and not negative, not {l1} and {l2}")
    callbacks = [] if callbacks is None else [callbacks] if callable(callbacks) else list(callbacks)
    if not all(map(callable, callbacks)):
        raise TypeError("fit: each callback must be a function of (epoch, metrics)")
    optimizer = _scheduled_optimizer(model, optimizer, scheduler)
    weighted = class_weight is not None or sample_weight is not None
    rows, objective, ranks = Rows(data, "fit"), Objective(loss, "fit"), _communicator.current()

    saved = _checkpoint.read(checkpoint, ranks)
    if seed is None:
        seed = _random.next_key() if saved is None else saved["seed"]
    run = Run(model, optimizer, scheduler, ranks.broadcast("seed", checked_count(seed, "fit", "seed", 0)))
    trainer = Trainer(
        model,
        Objective(loss, "fit", weighted),
        optimizer,
        rows,
        batch_size,
        augment=fused(_checked_transforms(augment)),
        l1=float(l1),
        l2=float(l2),
        after_step=scheduler.step if isinstance(scheduler, OneCycleLR) else None,
        ranks=ranks,
    )
    with _random.private_stream(derived_seed(run.seed, "preparation")):  # reading a dataset may draw
        index, held_out = _divide(rows, validation, objective)
        if weighted:
            trainer.weights = row_weights(rows, index, objective, class_weight, sample_weight)
        if checkpoint is not None or ranks.size > 1:
            run.settings = _settings(run, trainer, held_out)
    _agree(run, ranks, epochs=epochs, patience=patience)
    loop = Loop(run, trainer, objective, index, held_out, epochs, patience, checkpoint, callbacks)
    if saved is not None and checkpoint is not None:
        run.resume(saved, checkpoint)
    with restoring_modes(model):
        loop.finish(progress and ranks.rank == 0)
    return run.history


def _checked_transforms(augment: Any) -> Sequence[Transform]:
    steps = [] if augment is None else augment if isinstance(augment, list | tuple) else [augment]
    for step in steps:
        if isinstance(step, type) or not callable(step):
            raise TypeError(f"fit: augment must be a function of a batch, or a list of them, not {step!r}")
    return steps


def make_optimizer(model: nn.Module, optimizer: OptimizerLike | None, operation: str) -> Optimizer:
    parameters = list(model.parameters())
    if not any(parameter.requires_grad for parameter in parameters):
        raise ValueError(f"{operation}: the model has no parameter that requires a gradient")
    made = (
        Adam(parameters) if optimizer is None else optimizer(parameters) if callable(optimizer) else optimizer
    )
    if not isinstance(made, Optimizer):
        raise TypeError(f"{operation}: optimizer must be like rl.optim.SGD(model.parameters()), not {made!r}")
    if set(map(id, parameters)).isdisjoint(id(p) for group in made.param_groups for p in group["params"]):
        raise ValueError(f"{operation}: the optimizer holds none of this model's parameters")
    return made


def _scheduled_optimizer(model: nn.Module, optimizer: OptimizerLike | None, scheduler: object) -> Optimizer:
    if scheduler is None:
        return make_optimizer(model, optimizer, "fit")
    if not isinstance(scheduler, LRScheduler):
        raise TypeError(f"fit: scheduler must be made by a class in rl.optim.lr_scheduler, not {scheduler!r}")
    if optimizer is not None and optimizer is not scheduler.optimizer:
        raise ValueError("fit: the scheduler was made for another optimizer")
    return make_optimizer(model, scheduler.optimizer, "fit")


def _divide(rows: Rows, validation: Any, objective: Objective) -> tuple[Array, tuple[Rows, Array] | None]:
    """The positions of the training rows, and the validation rows with theirs."""
    if validation is None:
        return np.arange(len(rows)), None
    if not isinstance(validation, int | float | np.number):
        others = Rows(validation, "fit (validation)")
        others.match_labels(rows)
        return np.arange(len(rows)), (others, np.arange(len(others)))
    classes = None if objective.regression else objective.strata(rows.targets())
    kept, held = split(len(rows), float(validation), classes, _random.generator())
    return kept, (rows, held)


def _settings(run: Run, trainer: Trainer, held_out: tuple[Rows, Array] | None) -> dict[str, Any]:
    """What must be the same in a run and its continuation, and on all ranks."""
    validation = None
    if held_out is not None:
        rows, index = held_out
        validation = f"{len(index)} held-out rows" if rows is trainer.rows else rows.digest("validation")
    weights, optimizer = trainer.weights, run.optimizer
    return {
        "model": [f"{name} of shape {tuple(tensor.shape)}" for name, tensor in run.weights().items()],
        "architecture": describe(run.model),
        "data": trainer.rows.digest("training"),
        "validation": validation,
        "loss": trainer.objective.name,
        "optimizer": [type(optimizer).__name__, *(f"{k}={v}" for k, v in sorted(optimizer.defaults.items()))],
        "scheduler": None if run.scheduler is None else type(run.scheduler).__name__,
        "batch_size": trainer.batch_size,
        "penalty": [f"l1={trainer.l1}", f"l2={trainer.l2}"],
        "row weighting": None if weights is None else f"checksum {zlib.crc32(weights.data):08x}",
        "seed": run.seed,
    }


def _agree(run: Run, ranks: _communicator.Communicator, **more: object) -> None:
    """Check that all ranks were asked for the same run, and give them rank 0's weights."""
    if ranks.size == 1:
        return
    everyone = ranks.gather("settings", run.settings | more)
    for rank, settings in enumerate(everyone):
        if (difference := first_difference(settings, everyone[0])) is not None:
            raise ValueError(
                f"fit: rank {rank} differs from rank 0: {difference}. Every rank must pass the same "
                "arguments and all of the data; fit shares out each batch"
            )
    arrays = {name: tensor._value() for name, tensor in run.weights().items()}
    run.model.load_state_dict(ranks.broadcast("weights", arrays))
