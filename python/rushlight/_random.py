"""Counter-based random numbers: each draw is keyed by a seed and the number of draws before it."""

from __future__ import annotations

import operator
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from rushlight._autograd.variable import wrap
from rushlight._device import DeviceLike, check_device

if TYPE_CHECKING:
    from rushlight._tensor import Tensor

_MASK = 2**64 - 1
_GOLDEN_RATIO = 0x9E3779B97F4A7C15
_STATE_BYTES = 16


def _mix(value: int) -> int:
    """SplitMix64's output function, a bijection that spreads every bit over all 64."""
    value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9 & _MASK
    value = (value ^ (value >> 27)) * 0x94D049BB133111EB & _MASK
    return value ^ (value >> 31)


class Generator:
    """A stream of random numbers apart from the global one. Unseeded, it starts as with seed 0."""

    def __init__(self, device: DeviceLike = "cpu") -> None:
        check_device(device)
        self.manual_seed(0)

    def manual_seed(self, seed: int) -> Generator:
        seed = operator.index(seed)
        if not -(2**63) <= seed <= _MASK:
            raise ValueError(f"manual_seed: the seed must fit in 64 bits, got {seed}")
        self._seed = seed & _MASK
        self._origin = _mix(self._seed)
        self._counter = 0
        return self

    def seed(self) -> int:
        """Reseed from the operating system's entropy, and return the seed."""
        return self.manual_seed(int.from_bytes(os.urandom(8))).initial_seed()

    def initial_seed(self) -> int:
        return self._seed

    def get_state(self) -> Tensor:
        """uint8 (16,): the seed and the counter."""
        state: Tensor = wrap(np.array([self._seed, self._counter], "<u8").view(np.uint8))
        return state

    def set_state(self, new_state: Tensor) -> Generator:
        state = np.asarray(new_state)
        if state.dtype != np.uint8 or state.shape != (_STATE_BYTES,):
            raise ValueError(
                f"set_rng_state: expected the {_STATE_BYTES} uint8 values of get_rng_state(), "
                f"got {state.dtype} of shape {state.shape}"
            )
        seed, counter = np.frombuffer(state.tobytes(), "<u8").tolist()
        self.manual_seed(seed)._counter = counter
        return self

    def next_key(self) -> int:
        counter = self._counter = self._counter + 1
        return _mix((self._origin + counter * _GOLDEN_RATIO) & _MASK)


default_generator = Generator()
default_generator.seed()


class _PerThread(threading.local):
    stream = default_generator


_thread = _PerThread()


def next_key(source: Generator | None = None) -> int:
    """A fresh 64-bit key from `source` or from this thread's stream."""
    return (source or _thread.stream).next_key()


def generator(source: Generator | None = None) -> np.random.Generator:
    """A NumPy generator for one draw, from the next key of `source` or of this thread's stream."""
    return np.random.Generator(np.random.SFC64(next_key(source)))


def manual_seed(seed: int) -> Generator:
    """Make initialisation, dropout, shuffling and the random tensors repeatable."""
    return _thread.stream.manual_seed(seed)


def seed() -> int:
    """Reseed from the operating system's entropy, and return the seed."""
    return _thread.stream.seed()


def initial_seed() -> int:
    return _thread.stream.initial_seed()


def get_rng_state() -> Tensor:
    """The state of the random stream, as a uint8 tensor for `set_rng_state`."""
    return _thread.stream.get_state()


def set_rng_state(new_state: Tensor) -> None:
    _thread.stream.set_state(new_state)


@contextmanager
def private_stream(seed: int) -> Iterator[None]:
    """Give this thread a stream of its own until the block ends."""
    outer, _thread.stream = _thread.stream, Generator().manual_seed(seed)
    try:
        yield
    finally:
        _thread.stream = outer
