"""The orders in which a `DataLoader` can visit samples."""

from collections.abc import Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import numpy as np

from rushlight._ops.base import Array
from rushlight._random import Generator
from rushlight._random import generator as numpy_generator

_Index_co = TypeVar("_Index_co", covariant=True)


class Sampler(Generic[_Index_co]):
    """Define `__iter__` to give the indices of one epoch, and `__len__` to count them."""

    def __iter__(self) -> Iterator[_Index_co]:
        raise NotImplementedError(f"{type(self).__name__} defines no __iter__()")


class _ArraySampler(Sampler[int]):
    def _draw(self) -> Array:
        """The indices of one epoch."""
        raise NotImplementedError

    def __iter__(self) -> Iterator[int]:
        order: list[int] = self._draw().tolist()
        return iter(order)


class SequentialSampler(_ArraySampler):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __len__(self) -> int:
        return len(self.data_source)

    def _draw(self) -> Array:
        return np.arange(len(self))


class RandomSampler(_ArraySampler):
    """Every index in a new order each epoch, or `num_samples` of them."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        if num_samples is not None and (num_samples < 1 or not len(data_source)):
            raise ValueError(f"RandomSampler: cannot draw {num_samples} samples from {len(data_source)}")
        self.data_source = data_source
        self.replacement = replacement
        self._num_samples = num_samples
        self.generator = generator

    def __len__(self) -> int:
        return self._num_samples or len(self.data_source)

    def _draw(self) -> Array:
        random, size = numpy_generator(self.generator), len(self.data_source)
        if self.replacement or not size:
            return random.integers(size, size=len(self))
        return np.concatenate([random.permutation(size) for _ in range(0, len(self), size)])[: len(self)]


class SubsetRandomSampler(_ArraySampler):
    """`indices`, in a new order each epoch."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices = indices
        self.generator = generator

    def __len__(self) -> int:
        return len(self.indices)

    def _draw(self) -> Array:
        return numpy_generator(self.generator).permutation(np.asarray(self.indices))


class WeightedRandomSampler(_ArraySampler):
    """`num_samples` indices, each with a probability in proportion to its weight."""

    def __init__(
        self, weights: Any, num_samples: int, replacement: bool = True, generator: Generator | None = None
    ) -> None:
        self.weights = np.array(weights, np.float64)
        if self.weights.ndim != 1 or not (self.weights >= 0).all() or not 0 < self.weights.sum() < np.inf:
            raise ValueError(
                "WeightedRandomSampler: needs one finite weight of 0 or more per sample, not all 0"
            )
        self.num_samples = num_samples
        self.replacement = replacement
        self.generator = generator

    def __len__(self) -> int:
        return self.num_samples

    def _draw(self) -> Array:
        shares = self.weights / self.weights.sum()
        return numpy_generator(self.generator).choice(len(shares), self.num_samples, self.replacement, shares)
