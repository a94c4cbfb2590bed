"""Random sizes, options and values for one case, the same for each library."""

import contextlib
import math
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

Call = Callable[[], Any]  # what is timed
Case = Callable[["Draw"], Call]
Setup = tuple[Any, ...]  # a function, then its inputs

# About how many values the main input of a case has.
SCALES = {"tiny": (50, 2_000), "medium": (10_000, 200_000), "large": (500_000, 3_000_000)}

_NOISE = np.random.default_rng(0).standard_normal(1_000_003, np.float32)


class Draw(contextlib.ExitStack):
    def __init__(self, library: ModuleType, scale: str, seed: int, name: str) -> None:
        super().__init__()
        self.lib = library
        self.is_torch = library.__name__ == "torch"
        self.scale = scale
        self.rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
        self.values = self.size(*SCALES[scale])
        self.notes = []

    def note(self, *shown: Any, **options: Any) -> None:
        self.notes += [*map(str, shown), *(f"{key}={value}" for key, value in options.items())]

    def size(self, low: int, high: int) -> int:
        """An integer from `low` to `high`, even on a logarithmic scale."""
        return round(math.exp(self.rng.uniform(math.log(low), math.log(max(low, high)))))

    def pick(self, *choices: Any) -> Any:
        return choices[self.rng.integers(len(choices))]

    def by_scale(self, *choices: Any) -> Any:
        return choices[list(SCALES).index(self.scale)]

    def matrix(self) -> tuple[int, int]:
        columns = self.size(3, min(4096, self.values // 4))
        return self.values // columns, columns

    def images(
        self,
        dims: int = 2,
        channels: int | None = None,
        batch: int | None = None,
        least_side: int = 4,
        values: int | None = None,
    ) -> tuple[int, ...]:
        """(N, C, H, W), or (N, C, W) for one dimension."""
        values = values or self.values
        channels = channels or self.size(2, min(256, values // 32))
        batch = batch or self.size(2, min(128, values // (channels * 32)))
        side = (values / (batch * channels)) ** (1 / dims)
        sides = [max(least_side, round(side * self.rng.uniform(0.8, 1.25))) for _ in range(dims)]
        return batch, channels, *sides

    def array(self, shape: tuple[int, ...]) -> np.ndarray:
        """Normal values. Drawing fresh ones would take longer than the timing."""
        start = self.rng.integers(1000)
        return np.resize(_NOISE[start : start + math.prod(shape)], shape)

    def tensor(self, shape: tuple[int, ...], grad: bool = False, channels_last: bool = False) -> Any:
        self.note(shape, *["channels-last"] * channels_last)
        tensor = self.lib.tensor(self.array(shape))
        if channels_last:
            tensor = tensor.contiguous(memory_format=self.lib.channels_last)
        return tensor.requires_grad_(grad)

    def labels(self, classes: int, shape: tuple[int, ...]) -> Any:
        return self.lib.tensor(self.rng.integers(classes, size=shape))

    def folder(self) -> Path:
        return Path(self.enter_context(tempfile.TemporaryDirectory()))

    def forward(self, function: Callable[..., Any], *inputs: Any) -> Call:
        """A call without gradients. `detach` makes rushlight compute a result that it has deferred."""

        def call() -> None:
            with self.lib.no_grad():
                function(*inputs).detach()

        return call

    def both_ways(self, function: Callable[..., Any], *inputs: Any) -> Call:
        """Forward and backward. The upstream gradient is laid out as the library's own result."""
        result = function(*inputs).detach().numpy()
        upstream = np.empty_like(result)
        upstream[...] = self.array(result.shape) if result.ndim else 1
        upstream = self.lib.from_numpy(upstream)
        parameters = function.parameters() if hasattr(function, "parameters") else ()
        leaves = [x for x in (*inputs, *parameters) if x.requires_grad]

        def call() -> None:
            for leaf in leaves:
                leaf.grad = None
            output = function(*inputs)
            output.detach()
            output.backward(upstream)

        return call
