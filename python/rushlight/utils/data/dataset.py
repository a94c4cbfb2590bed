"""Collections of samples."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from rushlight._ops.base import Array
from rushlight._random import Generator
from rushlight._tensor import Tensor, as_input
from rushlight.utils.data._loader import fetch_batch
from rushlight.utils.data.sampler import RandomSampler

_Sample_co = TypeVar("_Sample_co", covariant=True)


class Dataset(Generic[_Sample_co]):
    """Define `__getitem__` and `__len__`.

    For speed, the same class may also define `get_batch(indices)`, which takes an integer array and
    returns a tuple of arrays or tensors with one row per index.
    """

    def __getitem__(self, index: Any) -> _Sample_co:
        raise NotImplementedError(f"{type(self).__name__} defines no __getitem__()")


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Sample i is the tuple of row i of each tensor or array."""

    def __init__(self, *tensors: Any) -> None:
        self.tensors = tuple(as_input(tensor) for tensor in tensors)
        shapes = [tensor.shape for tensor in self.tensors]
        if () in shapes or len({shape[0] for shape in shapes}) != 1:
            raise ValueError(f"TensorDataset: needs tensors with equally many rows, but got shapes {shapes}")

    def __len__(self) -> int:
        return len(self.tensors[0])

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def get_batch(self, indices: Array) -> tuple[Tensor, ...]:
        return self[indices]


class Subset(Dataset[_Sample_co]):
    """The samples of `dataset` at `indices`."""

    def __init__(self, dataset: Dataset[_Sample_co], indices: Sequence[int] | Array | Tensor) -> None:
        self.dataset = dataset
        self.indices = indices.tolist() if isinstance(indices, Tensor) else indices

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: Any) -> _Sample_co:
        if isinstance(index, list):
            return self.dataset[[self.indices[i] for i in index]]
        return self.dataset[self.indices[index]]

    def get_batch(self, indices: Array) -> Any:
        return fetch_batch(self.dataset, np.array([self.indices[i] for i in indices.tolist()], np.int64))


def random_split(
    dataset: Any, lengths: Sequence[float], generator: Generator | None = None
) -> list[Subset[Any]]:
    """Share out the samples at random. `lengths` are counts, or fractions that add up to 1."""
    size = len(dataset)
    if math.isclose(sum(lengths), 1) and all(0 <= length <= 1 for length in lengths):
        counts = [math.floor(size * fraction) for fraction in lengths]
        for spare in range(size - sum(counts)):
            counts[spare % len(counts)] += 1
    elif sum(lengths) == size and all(length >= 0 and length == int(length) for length in lengths):
        counts = [int(length) for length in lengths]
    else:
        raise ValueError(
            f"random_split: lengths {list(lengths)} are neither counts that add up to the dataset's {size} "
            "nor fractions that add up to 1"
        )
    order = RandomSampler(dataset, generator=generator)._draw()
    return [Subset(dataset, part.tolist()) for part in np.split(order, np.cumsum(counts[:-1], dtype=int))]
