"""The epochs of `fit`, and what happens between them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from rushlight import _native, _random
from rushlight._files import FilePath
from rushlight._ops.base import Array
from rushlight.optim.lr_scheduler import OneCycleLR, ReduceLROnPlateau
from rushlight.training._checkpoint import Run
from rushlight.training._data import Rows
from rushlight.training._modes import training
from rushlight.training._objective import Objective
from rushlight.training._trainer import Trainer, derived_seed

Callback: TypeAlias = Callable[[int, dict[str, float]], object]


@contextmanager
def _progress_bar(shown: bool, total: int, done: int) -> Iterator[Any]:
    if not shown:
        yield None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, initial=done, unit="batch", disable=None, dynamic_ncols=True) as bar:
        yield None if bar.disable else bar


@dataclass
class Loop:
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
            bar = _progress_bar(progress, self.epochs * steps, run.epoch * steps)
            with bar as shown, _random.private_stream(run.seed):
                for epoch in range(run.epoch + 1, self.epochs + 1):
                    if self.patience is not None and self._out_of_patience(self.patience):
                        break
                    _random.manual_seed(derived_seed(run.seed, epoch))
                    metrics = self._measure(epoch, shown)
                    self._conclude(epoch, metrics)
                    if self._call_back(epoch, metrics):
                        break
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

    def _out_of_patience(self, patience: int) -> bool:
        best = self.run.history.best_epoch
        return best is not None and self.run.epoch - best >= max(patience, 1)

    def _measure(self, epoch: int, bar: Any) -> dict[str, float]:
        """Train for one epoch, and validate."""
        run, trainer = self.run, self.trainer
        rate = float(run.optimizer.param_groups[0]["lr"])
        order = self.index[_native.permutation(_random.next_key(), len(self.index))]
        if bar is not None:
            bar.set_description(f"epoch {epoch}/{self.epochs}", refresh=False)
        with training(run.model) as batch_statistics:
            bounds = trainer.bounds(len(order), batch_statistics)
            metrics = trainer.train(order, bounds, epoch, None if bar is None else bar.update).metrics()
        trainer.ranks.average_statistics(run.model)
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
        metrics["lr"] = rate
        return trainer.ranks.broadcast("metrics", metrics)

    def _conclude(self, epoch: int, metrics: dict[str, float]) -> None:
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
        run.remember_weights(f"after epoch {epoch}")
        # A checkpoint keeps the best weights too, in case the run goes on with a patience.
        if (self.patience is not None or self.checkpoint) and run.history.best_epoch == epoch:
            run.best = run.last
        run.write(self.checkpoint, self.trainer.ranks)

    def _call_back(self, epoch: int, metrics: dict[str, float]) -> bool:
        """Whether any callback, on any rank, asks to stop. What they change goes into the checkpoint."""
        run, ranks = self.run, self.trainer.ranks
        before = run.rates_and_weights() if self.callbacks and self.checkpoint is not None else None
        stop = False
        for callback in self.callbacks:
            answer = callback(epoch, metrics.copy())
            stop = stop or answer is True or answer is np.True_
        changed = before is not None and run.rates_and_weights() != before
        stop, changed = ranks.anywhere("callbacks", (stop, changed))
        if changed:
            run.remember_weights(f"after the callbacks of epoch {epoch}")
            run.write(self.checkpoint, ranks)
        return stop
