"""What tensors that share memory also share: the gate that every in-place write goes through."""

from __future__ import annotations

import contextlib
import itertools
from typing import Any
from weakref import ref

from rushlight import _native
from rushlight._ops.base import Array

# Tensors whose values may not be computed yet, oldest first. Single dictionary
# operations are atomic, which is all the locking that threads need here.
_pending: dict[int, ref[Any]] = {}
_tickets = itertools.count()

# Keeps the gate cheap, and keeps a long list of unread results from holding all their inputs.
MAX_PENDING = 32


def register_pending(tensor: Any) -> None:
    """Let the gate find `tensor`, whose value is deferred."""
    _pending[next(_tickets)] = ref(tensor)
    if len(_pending) > MAX_PENDING:
        for oldest in _still_pending()[: -(MAX_PENDING // 2)]:
            with contextlib.suppress(MemoryError):  # that is for its own reader to see
                oldest._value()


def _still_pending() -> list[Any]:
    tensors = []
    for key, reference in _pending.copy().items():
        tensor = reference()
        if tensor is not None and tensor._recipe is not None:
            tensors.append(tensor)
        else:
            _pending.pop(key, None)
    return tensors


class Storage:
    def __init__(self) -> None:
        self.version = 0
        self.exposures = 0  # how often it was open to a write, through the gate or past it
        self.aliased = False  # more than one tensor or array may refer to this memory
        self.foreign = False  # it came from outside, where writes are invisible
        self.stand_in = False  # it is a copy where PyTorch would give a view
        self.awaited = False  # something may be deferred over it
        self.exports: list[ref[Array]] | None = None
        self.derived: Any = None  # what a layer computed from it, kept until it may have changed

    def exposed(self) -> bool:
        """Whether a write could pass the gate by, so that nothing may be deferred or cached."""
        if self.exports is not None:
            self.exports = [array for array in self.exports if array() is not None] or None
        return self.foreign or self.exports is not None

    def settle_readers(self) -> None:
        """Compute what was deferred over this memory, and forget what was cached from it."""
        self.derived = None
        self.exposures += 1
        if self.awaited:
            for reader in _still_pending():
                if reader._waits_on(self):
                    reader._value()
            self.awaited = False

    def before_write(self) -> None:
        if self.stand_in:
            raise RuntimeError(
                "this tensor is a reshaped copy of a channels-last tensor, so an in-place write would "
                "not reach the original; write to the original, or call .clone() first"
            )
        self.settle_readers()
        self.version += 1

    def export(self, array: Array) -> Array:
        """A view for NumPy users. The memory is exposed until it and all views of it are gone."""
        if self.foreign:
            return array.view()
        self.settle_readers()
        self.aliased = True
        view = _native.tracked_view(array)
        if self.exposed() and self.exports is not None:
            self.exports.append(ref(view))
        else:
            self.exports = [ref(view)]
        return view
