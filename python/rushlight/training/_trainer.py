"""The training steps of an epoch, and its validation, on one rank or shared among several."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from rushlight import _random, nn
from rushlight._autograd.modes import enable_grad, no_grad
from rushlight._autograd.variable import apply, wrap
from rushlight._ops.base import Array, Gradients, Op
from rushlight._tensor import Tensor, as_input
from rushlight.optim import Optimizer
from rushlight.training._communicator import ALONE, Communicator
from rushlight.training._data import Rows
from rushlight.training._evaluate import checked_output, score
from rushlight.training._objective import Objective, Tally

Transform: TypeAlias = Callable[[Any], Any]


def derived_seed(*parts: object) -> int:
    """A seed for one purpose, so that what is drawn elsewhere has no effect on it."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()) >> 1


def fused(augment: Transform | Sequence[Transform] | None) -> list[Transform]:
    """The transforms as a list, with neighbours joined where `first.then(second)` offers that."""
    passes: list[Transform] = []
    for step in [] if augment is None else augment if isinstance(augment, list | tuple) else [augment]:
        if isinstance(step, type) or not callable(step):
            raise TypeError(f"fit: augment must be a function of a batch, or a list of them, not {step!r}")
        joined = passes[-1].then(step) if passes and hasattr(passes[-1], "then") else None
        if joined is None:
            passes.append(step)
        else:
            passes[-1] = joined
    return passes


def _transformed(x: Array, passes: Sequence[Transform]) -> Array:
    batch = wrap(x)
    with no_grad():
        for step in passes:
            result = step(batch)
            if not isinstance(result, Tensor | np.ndarray) or result.shape[:1] != x.shape[:1]:
                got = getattr(result, "shape", type(result).__name__)
                raise ValueError(
                    f"fit: augment must return a batch of {len(x)} rows like its input, not {got}"
                )
            batch = as_input(result)
    values: Array = batch._value()
    return values.astype(np.float32, copy=False) if values.dtype.kind == "f" else values


class _Joined(Op):
    """The whole batch's output, of which this rank computed `share`.

    Every rank takes the loss of the whole, so any loss has the value that one process would find.
    The ranks' gradients are then averaged, where the shares' should add up: hence the factor.
    """

    name = "join ranks"

    def __init__(self, whole: Array, share: slice, ranks: int) -> None:
        self.whole, self.share, self.ranks = whole, share, ranks

    def forward(self, *arrays: Any) -> Array:
        return self.whole

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        return [grad[self.share] * self.ranks]


@dataclass
class Trainer:
    model: nn.Module
    objective: Objective
    optimizer: Optimizer
    rows: Rows
    batch_size: int
    weights: Array | None = None  # by row
    augment: Sequence[Transform] = ()
    l1: float = 0.0
    l2: float = 0.0
    after_step: Callable[[], object] | None = None
    ranks: Communicator = ALONE

    def bounds(self, count: int, batch_statistics: bool) -> list[int]:
        """Where each batch starts, and the last ends. Batch norm cannot take a last row alone."""
        starts = list(range(0, count, self.batch_size))
        if batch_statistics and len(starts) > 1 and count - starts[-1] == 1:
            starts.pop()
        return [*starts, count]

    def train(
        self, order: Array, bounds: Sequence[int], epoch: int, advance: Callable[[int], object] | None = None
    ) -> Tally:
        """One step for each batch of the rows in `order`.

        Whatever can be is done once for a block of batches, since a small step takes microseconds.
        """
        model, objective, optimizer, after_step = self.model, self.objective, self.optimizer, self.after_step
        parameters = model.parameters() if self.l1 or self.l2 else ()
        penalised = [tensor for tensor in parameters if tensor.requires_grad and tensor.ndim > 1]
        shared = self.ranks.size > 1
        per_block = 1 if shared and not self.augment else self.rows.batches_per_block(self.batch_size)
        # Transforms that treat each sample alone can take a block at once.
        by_block = all(getattr(step, "per_sample", False) for step in self.augment)
        tally = Tally(objective)
        with enable_grad():
            for first in range(0, len(bounds) - 1, per_block):
                edges = bounds[first : first + per_block + 1]
                index = order[edges[0] : edges[-1]]
                x, y = self._read(index)
                if self.augment and by_block:
                    x = _transformed(x, self.augment)
                weights = None if self.weights is None else self.weights[index]
                losses: list[float] = []
                outputs: list[Array] = []
                start = 0
                for edge in edges[1:]:
                    stop = edge - edges[0]
                    optimizer.zero_grad()
                    inputs = x[start:stop] if by_block else _transformed(x[start:stop], self.augment)
                    output = (
                        self._shared_forward(inputs, index[start:stop]) if shared else model(wrap(inputs))
                    )
                    output = checked_output(output, "fit", stop - start)
                    outputs.append(output._value())
                    loss = objective(output, y[start:stop], None if weights is None else weights[start:stop])
                    losses.append(loss._value().item())
                    if math.isfinite(losses[-1]):
                        loss.backward()
                        if shared:
                            groups = optimizer.param_groups
                            self.ranks.average_gradients(p for group in groups for p in group["params"])
                        for weight in penalised:
                            self._penalise(weight)
                        optimizer.step()
                    elif objective.masses(y[start:stop], None).any():  # else every label was one to ignore
                        raise FloatingPointError(
                            f"fit: the loss is {losses[-1]} at epoch {epoch}, batch {first + len(losses)} of "
                            f"{len(bounds) - 1}, though the data is finite. Lower the learning rate (now "
                            f"{optimizer.param_groups[0]['lr']:.3g}), or scale the inputs and targets"
                        )
                    if after_step is not None:
                        after_step()
                    start = stop
                tally.add(losses, outputs, y, weights)
                if advance is not None:
                    advance(len(losses))
        return tally

    def _penalise(self, weight: Tensor) -> None:
        """Add the gradient of l1 sum |w| + l2 sum w^2."""
        values = weight._value()
        if self.l1:
            weight._as_leaf().add_to_grad(np.sign(values) * self.l1, True)
        if self.l2:
            weight._as_leaf().add_to_grad(values * (2 * self.l2), True)

    def _share(self, rows: int) -> slice | None:
        """This rank's part of a batch; None if it runs it all, as when a batch norm might get one row."""
        return self.ranks.share(rows) if self.ranks.size > 1 and rows >= 2 * self.ranks.size else None

    def _read(self, index: Array) -> list[Array]:
        """The inputs that this rank needs, and all targets. Augmentation draws for the whole batch."""
        share = None if self.augment else self._share(len(index))
        if share is None:
            return self.rows.take_finite(index, "training")
        x, y = self.rows.take_finite(index[share], "training")
        return [x, np.concatenate(self.ranks.gather("targets", y))]

    def _shared_forward(self, x: Array, index: Array) -> Any:
        """The output for a whole batch, from the inputs that `_read` gave."""
        share = self._share(len(index))
        if share is not None and self.augment:
            x = x[share]
        # Each rank has its own dropout masks, and the stream that the ranks share stays in step.
        owner = None if share is None else self.ranks.rank
        with _random.private_stream(derived_seed(_random.initial_seed(), int(index[0]), owner)):
            output = checked_output(self.model(wrap(x)), "fit", len(x))
        if share is None:
            return output
        whole = np.concatenate(self.ranks.gather("outputs", output._value()))
        return apply(_Joined(whole, share, self.ranks.size), output)

    def validate(self, objective: Objective, rows: Rows, index: Array) -> dict[str, float]:
        """Of the augmentation, only what a step offers as `for_validation()` applies: its fixed part."""
        offers = [step.for_validation() for step in self.augment if hasattr(step, "for_validation")]
        passes = [step for step in offers if step is not None]
        own, size = index[self.ranks.share(len(index))], rows.evaluation_batch_size()

        def batches() -> Iterator[list[Array]]:
            for start in range(0, len(own), size):
                x, y = rows.take_finite(own[start : start + size], "validation")
                yield [_transformed(x, passes) if passes else x, y]

        tally = score(self.model, objective, batches())
        tally.totals = sum(self.ranks.gather("validation", tally.totals), np.zeros_like(tally.totals))
        return tally.metrics()
