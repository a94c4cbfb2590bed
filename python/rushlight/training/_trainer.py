"""The training steps of an epoch, and its validation, on one rank or shared among several."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rushlight import _random, nn
from rushlight._autograd.modes import enable_grad
from rushlight._autograd.variable import apply, wrap
from rushlight._ops.base import Array, Gradients, Op
from rushlight._tensor import Tensor
from rushlight.optim import Optimizer
from rushlight.training._augment import Transform, all_per_sample, fixed_parts, transformed
from rushlight.training._checks import checked_output
from rushlight.training._communicator import ALONE, Communicator
from rushlight.training._data import Rows
from rushlight.training._evaluate import score
from rushlight.training._objective import Objective, Tally


def derived_seed(*parts: object) -> int:
    """A seed for one purpose, so that what is drawn elsewhere has no effect on it."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()) >> 1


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

    def __post_init__(self) -> None:
        self._shared = self.ranks.size > 1
        self._augments_blocks = all_per_sample(self.augment)
        reads_shares = self._shared and not self.augment
        self._batches_per_block = 1 if reads_shares else self.rows.batches_per_block(self.batch_size)

    def bounds(self, count: int, batch_statistics: bool) -> list[int]:
        """Where each batch starts, and the last ends. Batch norm cannot take a last row alone."""
        bounds = [*range(0, count, self.batch_size), count]
        if batch_statistics and len(bounds) > 2 and count - bounds[-2] == 1:
            del bounds[-2]
        return bounds

    def train(
        self, order: Array, bounds: Sequence[int], epoch: int, advance: Callable[[int], object] | None = None
    ) -> Tally:
        """One step for each batch of the rows in `order`.

        Whatever can be is done once for a block of batches, since a small step takes microseconds.
        """
        model, objective, optimizer, after_step = self.model, self.objective, self.optimizer, self.after_step
        shared, by_block, per_block = self._shared, self._augments_blocks, self._batches_per_block
        penalised = self._penalised() if self.l1 or self.l2 else ()
        tally = Tally()
        with enable_grad():
            for first in range(0, len(bounds) - 1, per_block):
                offset, start = bounds[first], 0
                ends = bounds[first + 1 : first + 1 + per_block]
                index = order[offset : ends[-1]]
                x, y = self._read_share(index) if shared else self.rows.take_finite(index, "training")
                if self.augment and by_block:
                    x = transformed(x, self.augment)
                weights = None if self.weights is None else self.weights[index]
                losses: list[float] = []
                outputs: list[Array] = []
                for end in ends:
                    batch = slice(start, end - offset)
                    optimizer.zero_grad()
                    inputs = x[batch] if by_block else transformed(x[batch], self.augment)
                    output = self._shared_forward(inputs, index[batch]) if shared else model(wrap(inputs))
                    output = checked_output(output, "fit", end - offset - start)
                    outputs.append(output._value())
                    loss = objective.of_batch(output, y[batch], None if weights is None else weights[batch])
                    losses.append(loss._value().item())
                    if math.isfinite(losses[-1]):
                        loss.backward()
                        if shared or penalised:
                            self._complete_gradients(penalised)
                        optimizer.step()
                    elif objective.masses(y[batch], None).any():  # else every label was one to ignore
                        raise self._divergence(losses[-1], epoch, first + len(losses), len(bounds) - 1)
                    if after_step is not None:
                        after_step()
                    start = end - offset
                tally.add(objective, losses, outputs, y, weights)
                if advance is not None:
                    advance(len(losses))
        return tally

    def _divergence(self, loss: float, epoch: int, batch: int, batches: int) -> FloatingPointError:
        return FloatingPointError(
            f"fit: the loss is {loss} at epoch {epoch}, batch {batch} of {batches}, though the data is "
            f"finite. Lower the learning rate (now {self.optimizer.param_groups[0]['lr']:.3g}), or scale "
            "the inputs and targets"
        )

    def _penalised(self) -> list[Tensor]:
        return [tensor for tensor in self.model.parameters() if tensor.requires_grad and tensor.ndim > 1]

    def _complete_gradients(self, penalised: Sequence[Tensor]) -> None:
        """Average over the ranks, and add the gradient of l1 sum |w| + l2 sum w^2."""
        if self._shared:
            self.ranks.average_gradients(p for group in self.optimizer.param_groups for p in group["params"])
        for weight in penalised:
            if weight.grad is None:
                weight.grad = wrap(np.zeros(weight.shape, weight.dtype))
            values, grad = weight._value(), weight.grad._writable()
            if self.l1:
                grad += np.sign(values) * self.l1
            if self.l2:
                grad += values * (2 * self.l2)

    def _share(self, rows: int) -> slice | None:
        """This rank's part of a batch; None if it runs it all, as when a batch norm might get one row."""
        return self.ranks.share(rows) if rows >= 2 * self.ranks.size else None

    def _read_share(self, index: Array) -> list[Array]:
        """The inputs that this rank needs, and all targets. Augmentation draws for the whole batch."""
        share = None if self.augment else self._share(len(index))
        if share is None:
            return self.rows.take_finite(index, "training")
        x, y = self.rows.take_finite(index[share], "training")
        return [x, np.concatenate(self.ranks.gather("targets", y))]

    def _shared_forward(self, x: Array, index: Array) -> Any:
        """The output for a whole batch, from the inputs that `_read_share` gave."""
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
        passes = fixed_parts(self.augment)
        own, size = index[self.ranks.share(len(index))], rows.evaluation_batch_size()

        def batches() -> Iterator[list[Array]]:
            for start in range(0, len(own), size):
                x, y = rows.take_finite(own[start : start + size], "validation")
                yield [transformed(x, passes) if passes else x, y]

        tally = score(self.model, objective, batches())
        return Tally.merged(self.ranks.gather("validation", tally)).metrics()
