"""Reading a dataset batch by batch."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from rushlight._ops.base import Array
from rushlight._random import Generator, private_stream
from rushlight._random import generator as numpy_generator
from rushlight._tensor import as_input
from rushlight.utils.data._collate import default_collate
from rushlight.utils.data.sampler import RandomSampler, SequentialSampler

_Sample_co = TypeVar("_Sample_co", covariant=True)


def _has_get_batch(dataset: object) -> bool:
    """An inherited `get_batch` knows nothing of what a subclass's own `__getitem__` does."""
    for kind in type(dataset).__mro__:
        if "get_batch" in vars(kind) or "__getitem__" in vars(kind):
            return "get_batch" in vars(kind)
    return False


def fetch_batch(dataset: Any, indices: Array | Sequence[Any]) -> Any:
    """The samples at `indices`, collated: for samples that are tuples, a list of tensors."""
    if _has_get_batch(dataset):
        batch = dataset.get_batch(np.asarray(indices).astype(np.int64, casting="same_kind"))
        return [as_input(field) for field in batch] if type(batch) is tuple else batch
    return default_collate(
        [dataset[i] for i in (indices.tolist() if isinstance(indices, np.ndarray) else indices)]
    )


class DataLoader(Generic[_Sample_co]):
    """Iterates over `dataset` in batches; with `batch_size=None`, over its samples as they are.

    Workers are threads that load ahead, and batches keep their order. Each batch of theirs has its own
    random stream, so a seeded run repeats. `pin_memory` and `persistent_workers` are hints with no effect.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Sequence[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        *,
        generator: Generator | None = None,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
    ) -> None:
        if not hasattr(dataset, "__getitem__"):
            raise TypeError(f"DataLoader: a dataset needs __getitem__, which {type(dataset).__name__} lacks")
        if batch_size is not None and not (isinstance(batch_size, int | np.integer) and batch_size >= 1):
            raise ValueError(f"DataLoader: batch_size must be a positive integer or None, not {batch_size!r}")
        if num_workers < 0 or (prefetch_factor is not None and prefetch_factor < 1):
            raise ValueError("DataLoader: num_workers must be 0 or more, and prefetch_factor 1 or more")
        if shuffle and sampler is not None:
            raise ValueError("DataLoader: give either shuffle or a sampler")
        if batch_sampler is not None and (batch_size != 1 or shuffle or sampler is not None or drop_last):
            raise ValueError("DataLoader: batch_sampler excludes batch_size, shuffle, sampler and drop_last")
        if batch_size is None and drop_last:
            raise ValueError("DataLoader: drop_last needs a batch_size")
        if sampler is None:
            sampler = RandomSampler(dataset, generator=generator) if shuffle else SequentialSampler(dataset)
        self.dataset = dataset
        self.batch_size = batch_size if batch_sampler is None else None
        self.sampler: Any = sampler
        self.batch_sampler: Any = batch_sampler
        self.num_workers = num_workers
        self.collate_fn = collate_fn
        self.drop_last = drop_last
        self.generator = generator
        self.prefetch_factor = prefetch_factor or 2

    def __len__(self) -> int:
        if self.batch_sampler is not None:
            return len(self.batch_sampler)
        full, rest = divmod(len(self.sampler), self.batch_size or 1)
        return full + (rest > 0 and not self.drop_last)

    def _requests(self) -> Iterator[Any]:
        """The indices of each batch, or without batching each index."""
        if self.batch_size is None:
            yield from self.sampler if self.batch_sampler is None else self.batch_sampler
            return
        order = iter(self.sampler)
        while indices := list(itertools.islice(order, self.batch_size)):
            if len(indices) == self.batch_size or not self.drop_last:
                yield indices

    def _load(self, request: Any) -> Any:
        if self.batch_size is None and self.batch_sampler is None:
            sample = self.dataset[request]
            return sample if self.collate_fn is None else self.collate_fn(sample)
        if self.collate_fn is None:
            return fetch_batch(self.dataset, request)
        return self.collate_fn([self.dataset[index] for index in request])

    def _load_seeded(self, request: Any, seed: int) -> Any:
        with private_stream(seed):
            return self._load(request)

    def _load_ahead(self) -> Iterator[Any]:
        from concurrent.futures import Future, ThreadPoolExecutor  # slow to import, and seldom needed

        requests = self._requests()
        first = list(itertools.islice(requests, 1))  # draws the order first, as without workers
        seeds = numpy_generator(self.generator)
        waiting: deque[Future[Any]] = deque()
        workers = ThreadPoolExecutor(self.num_workers)
        try:
            for request in itertools.chain(first, requests):
                waiting.append(workers.submit(self._load_seeded, request, int(seeds.integers(2**63))))
                if len(waiting) > self.num_workers * self.prefetch_factor:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            workers.shutdown(wait=False, cancel_futures=True)

    def __iter__(self) -> Iterator[Any]:
        return (
            self._load_ahead() if self.num_workers else (self._load(request) for request in self._requests())
        )
