"""`fit`: its arguments, and what happens between epochs."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from rushlight import _random, nn
from rushlight._ops.base import Array
from rushlight.optim import Adam, Optimizer
from rushlight.optim.lr_scheduler import LRScheduler, OneCycleLR, ReduceLROnPlateau
from rushlight.serialization import FilePath
from rushlight.training import _checkpoint, _communicator
from rushlight.training._checkpoint import Run, describe, first_difference
from rushlight.training._data import Rows, split
from rushlight.training._evaluate import checked_count
from rushlight.training._history import History
from rushlight.training._modes import check_model, restoring_modes, training
from rushlight.training._objective import Loss, Objective, checked_weights
from rushlight.training._trainer import Trainer, Transform, derived_seed, fused

Callback: TypeAlias = Callable[[int, dict[str, float]], object]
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
    epochs, batch_size = (
        checked_count(epochs, "fit", "epochs", 0),
        checked_count(batch_size, "fit", "batch_size", 1),
    )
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
        augment=fused(augment),
        l1=float(l1),
        l2=float(l2),
        after_step=scheduler.step if isinstance(scheduler, OneCycleLR) else None,
        ranks=ranks,
    )
    with _random.private_stream(derived_seed(run.seed, "preparation")):  # reading a dataset may draw
        index, held_out = _divide(rows, validation, objective)
        if weighted:
            trainer.weights = _row_weights(rows, index, objective, class_weight, sample_weight)
        if checkpoint is not None or ranks.size > 1:
            run.settings = _settings(run, trainer, held_out)
    _agree(run, ranks, epochs=epochs, patience=patience)
    loop = _Loop(run, trainer, objective, index, held_out, epochs, patience, checkpoint, callbacks)
    if saved is not None and checkpoint is not None:
        run.resume(saved, checkpoint)
    with restoring_modes(model):
        loop.finish(progress and ranks.rank == 0)
    return run.history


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


def _row_weights(rows: Rows, index: Array, objective: Objective, by_class: Any, by_row: Any) -> Array:
    weights = np.ones(len(rows), np.float32)
    if by_row is not None:
        weights *= checked_weights(by_row, len(rows), "sample_weight")
    if by_class is not None:
        weights *= objective.row_weights(rows.targets(), index, by_class)
    if not weights[index].any():
        raise ValueError("fit: every training row has a weight of zero")
    return weights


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


@contextmanager
def _progress_bar(shown: bool, total: int, done: int) -> Iterator[Any]:
    if not shown:
        yield None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, initial=done, unit="batch", disable=None, dynamic_ncols=True) as bar:
        yield None if bar.disable else bar


@dataclass
class _Loop:
    run: Run
    trainer: Trainer
    objective: Objective  # with no row weights, for validation
    index: Array
    held_out: tuple[Rows, Array] | None
    epochs: int
    patience: int | None
    checkpoint: FilePath | None
    callbacks: Sequence[Callback]

    def finish(self, progress: bool) -> None:
        """Run the epochs that remain."""
        run = self.run
        with training(run.model) as batch_statistics:
            steps = len(self.trainer.bounds(len(self.index), batch_statistics)) - 1
        self._check_schedule(steps)
        run.remember_weights("before training")
        try:
            with _progress_bar(progress, self.epochs * steps, run.epoch * steps) as bar:
                stop = False
                while run.epoch < self.epochs and not stop and not self._out_of_patience():
                    with _random.private_stream(derived_seed(run.seed, run.epoch + 1)):
                        metrics = self._measure(run.epoch + 1, bar)
                        self._conclude(metrics)
                        stop = self._call_back(metrics)
        except FloatingPointError as error:
            if run.first_ruined(run.weights()) is not None:
                run.model.load_state_dict(run.last)
                error.add_note("The model was put back to its last finite weights between two epochs.")
            raise
        finally:
            run.optimizer.zero_grad()
        if self.patience is not None and run.best is not None:
            run.model.load_state_dict(run.best)

    def _check_schedule(self, steps: int) -> None:
        scheduler, remaining = self.run.scheduler, self.epochs - self.run.epoch
        if (
            isinstance(scheduler, OneCycleLR)
            and scheduler.last_epoch + remaining * steps > scheduler.total_steps
        ):
            raise ValueError(
                f"fit: OneCycleLR has {scheduler.total_steps - scheduler.last_epoch} steps left, but it "
                f"steps after every batch, and {remaining} epochs of {steps} batches need {remaining * steps}"
            )

    def _out_of_patience(self) -> bool:
        best = None if self.patience is None else self.run.history.best_epoch
        return best is not None and self.run.epoch - best >= (self.patience or 1)

    def _measure(self, epoch: int, bar: Any) -> dict[str, float]:
        """Train for one epoch, and validate."""
        run, trainer = self.run, self.trainer
        rate = float(run.optimizer.param_groups[0]["lr"])
        order = _random.generator().permutation(self.index)
        if bar is not None:
            bar.set_description(f"epoch {epoch}/{self.epochs}", refresh=False)
        with training(run.model) as batch_statistics:
            bounds = trainer.bounds(len(order), batch_statistics)
            metrics = trainer.train(order, bounds, epoch, None if bar is None else bar.update).metrics()
        trainer.ranks.average_statistics(run.model.buffers())
        if self.held_out is not None:
            scores = trainer.validate(self.objective, *self.held_out)
            metrics |= {f"val_{name}": value for name, value in scores.items()}
            if not math.isfinite(scores["loss"]):
                raise FloatingPointError(
                    f"fit: the validation loss is {scores['loss']} after epoch {epoch}, though the data is "
                    "finite. Lower the learning rate, or scale the inputs and targets"
                )
        if bar is not None:
            bar.set_postfix_str(
                " ".join(f"{name}={value:.4g}" for name, value in metrics.items()), refresh=False
            )
        return trainer.ranks.broadcast("metrics", metrics | {"lr": rate})

    def _conclude(self, metrics: Mapping[str, float]) -> None:
        run, scheduler = self.run, self.run.scheduler
        for name, value in metrics.items():
            run.history.setdefault(name, []).append(value)
        if isinstance(scheduler, ReduceLROnPlateau):
            name = "loss" if scheduler.mode == "min" else "accuracy"
            if name not in metrics:
                raise ValueError("fit: ReduceLROnPlateau(mode='max') watches accuracy, which this loss lacks")
            scheduler.step(metrics.get(f"val_{name}", metrics[name]))
        elif scheduler is not None and self.trainer.after_step is None:
            scheduler.step()
        run.remember_weights(f"after epoch {run.epoch}")
        # A checkpoint keeps the best weights too, in case the run goes on with a patience.
        if (self.patience is not None or self.checkpoint) and run.history.best_epoch == run.epoch:
            run.best = run.last
        run.write(self.checkpoint, self.trainer.ranks)

    def _call_back(self, metrics: Mapping[str, float]) -> bool:
        """Whether any callback, on any rank, asks to stop."""
        run, ranks = self.run, self.trainer.ranks
        watched = bool(self.callbacks) and self.checkpoint is not None
        before = run.rates_and_weights() if watched else None
        answers = [callback(run.epoch, dict(metrics)) for callback in self.callbacks]
        stop = any(answer is True or answer is np.True_ for answer in answers)
        reports = ranks.gather("callbacks", (stop, watched and run.rates_and_weights() != before))
        if any(changed for _, changed in reports):
            run.remember_weights(f"after the callbacks of epoch {run.epoch}")
            run.write(self.checkpoint, ranks)
        return any(stop for stop, _ in reports)
