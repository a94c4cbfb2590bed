"""What training knows about other processes: one process alone, until `distributed.init` says more."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeVar

import numpy as np

from rushlight._autograd.variable import wrap
from rushlight._ops.base import Array
from rushlight._tensor import Tensor
from rushlight.nn import Module

T = TypeVar("T")


class Communicator:
    """Every rank makes the same calls in the same order."""

    rank = 0
    size = 1

    def gather(self, topic: str, value: T) -> list[T]:
        """Every rank's `value`, by rank. It is an error if the ranks are not at the same `topic`."""
        return [value]

    def sum(self, array: Array) -> None:
        """Replace a dense `array` by its sum over the ranks. Call it only straight after `gather`."""

    def broadcast(self, topic: str, value: T) -> T:
        """Rank 0's `value`."""
        return self.gather(topic, None if self.rank else value)[0]  # type: ignore[return-value]

    def anywhere(self, topic: str, flags: tuple[bool, ...]) -> tuple[bool, ...]:
        """For each of the flags, whether any rank has it set."""
        if self.size == 1:
            return flags
        return tuple(map(any, zip(*self.gather(topic, flags), strict=True)))

    def share(self, rows: int) -> slice:
        """This rank's part of so many rows."""
        return slice(rows * self.rank // self.size, rows * (self.rank + 1) // self.size)

    def average_gradients(self, parameters: Iterable[Tensor]) -> None:
        """A gradient that only some ranks have counts as zero on the others."""
        if self.size == 1:
            return
        tensors = [tensor for tensor in parameters if tensor.requires_grad]
        grads = [tensor.grad for tensor in tensors]
        reports = self.gather("gradients", ([t.shape for t in tensors], [g is not None for g in grads]))
        if any(shapes != reports[0][0] for shapes, _ in reports):
            raise ValueError("average_gradients: the ranks' trainable parameters differ in number or shape")
        used = np.flatnonzero(np.any([present for _, present in reports], axis=0))
        arrays = [
            np.zeros(tensors[i].shape, tensors[i].dtype) if (grad := grads[i]) is None else grad._value()
            for i in used
        ]
        for index, mean in zip(used, self._means(arrays, np.float32), strict=True):
            tensors[index].grad = wrap(mean.astype(tensors[index].dtype, copy=False))

    def average_statistics(self, model: Module) -> None:
        """Sums in float64, so that a float32 buffer on which the ranks agree keeps its bits."""
        if self.size == 1:
            return
        tensors = [tensor for tensor in model.buffers() if tensor.dtype == np.float32]
        self.gather("running statistics", None)
        for tensor, mean in zip(tensors, self._means([t._value() for t in tensors], np.float64), strict=True):
            np.copyto(tensor._writable(), mean)

    def _means(self, arrays: Sequence[Array], least_type: type[np.generic]) -> list[Array]:
        """Each array's mean over the ranks, from one message."""
        if not arrays:
            return []
        dtype = np.result_type(least_type, *{array.dtype for array in arrays})
        message = np.concatenate(arrays, axis=None, dtype=dtype)
        self.sum(message)
        message /= self.size
        parts = np.split(message, np.cumsum([array.size for array in arrays[:-1]], dtype=np.intp))
        return [part.reshape(array.shape) for part, array in zip(parts, arrays, strict=True)]


ALONE = Communicator()
_current = ALONE


def current() -> Communicator:
    return _current


def install(communicator: Communicator) -> None:
    global _current
    _current = communicator
