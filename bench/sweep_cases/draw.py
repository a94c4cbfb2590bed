"""Random sizes, options and values for one case, the same for each library."""

import contextlib
import math
import tempfile
import zlib
from pathlib import Path

import numpy as np

# About how many values the main input of a case has.
SCALES = {"tiny": (50, 2_000), "medium": (10_000, 200_000), "large": (500_000, 3_000_000)}

_NOISE = np.random.default_rng(0).standard_normal(1_000_003, np.float32)


class Draw(contextlib.ExitStack):
    def __init__(self, library, scale, seed, name):
        super().__init__()
        self.lib = library
        self.is_torch = library.__name__ == "torch"
        self.scale = scale
        self.rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
        self.values = self.size(*SCALES[scale])
        self.notes = []

    def note(self, *shown, **options):
        self.notes += [*map(str, shown), *(f"{key}={value}" for key, value in options.items())]

    def size(self, low, high):
        """An integer from `low` to `high`, even on a logarithmic scale."""
        return round(math.exp(self.rng.uniform(math.log(low), math.log(max(low, high)))))

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def by_scale(self, *choices):
        return choices[list(SCALES).index(self.scale)]

    def matrix(self):
        columns = self.size(3, min(4096, self.values // 4))
        return self.values // columns, columns

    def images(self, dims=2, channels=None, batch=None, least_side=4, values=None):
        """(N, C, H, W), or (N, C, W) for one dimension."""
        values = values or self.values
        channels = channels or self.size(2, min(256, values // 32))
        batch = batch or self.size(2, min(128, values // (channels * 32)))
        side = (values / (batch * channels)) ** (1 / dims)
        sides = [max(least_side, round(side * self.rng.uniform(0.8, 1.25))) for _ in range(dims)]
        return batch, channels, *sides

    def array(self, shape):
        """Normal values. Drawing fresh ones would take longer than the timing."""
        start = self.rng.integers(1000)
        return np.resize(_NOISE[start : start + math.prod(shape)], shape)

    def tensor(self, shape, grad=False, channels_last=False):
        self.note(shape, *["channels-last"] * channels_last)
        tensor = self.lib.tensor(self.array(shape))
        if channels_last:
            tensor = tensor.contiguous(memory_format=self.lib.channels_last)
        return tensor.requires_grad_(grad)

    def labels(self, classes, shape):
        return self.lib.tensor(self.rng.integers(classes, size=shape))

    def folder(self):
        return Path(self.enter_context(tempfile.TemporaryDirectory()))

    def forward(self, function, *inputs):
        """A call without gradients. `detach` makes rushlight compute a result that it has deferred."""

        def call():
            with self.lib.no_grad():
                function(*inputs).detach()

        return call

    def both_ways(self, function, *inputs):
        """Forward and backward. The upstream gradient is laid out as the library's own result."""
        result = function(*inputs).detach().numpy()
        upstream = np.empty_like(result)
        upstream[...] = self.array(result.shape) if result.ndim else 1
        upstream = self.lib.from_numpy(upstream)
        parameters = function.parameters() if hasattr(function, "parameters") else ()
        leaves = [x for x in (*inputs, *parameters) if x.requires_grad]

        def call():
            for leaf in leaves:
                leaf.grad = None
            output = function(*inputs)
            output.detach()
            output.backward(upstream)

        return call
