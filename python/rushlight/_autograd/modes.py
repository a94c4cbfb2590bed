"""Per-thread switches: whether gradients are tracked, and whether operations are recorded."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple


class Step(NamedTuple):
    """One recorded operation, unfused. Tensors are the same value where they are the same object.

    A step named "assign" gives its output, an existing tensor, the value of its input from then on;
    its option "before" is the value until then.
    """

    name: str
    inputs: tuple[Any, ...]  # tensors, with None for an absent optional one
    output: Any
    options: dict[str, Any]


class Modes:
    def __init__(self) -> None:
        self.tracking = True
        self.steps: list[Step] | None = None
        self.is_private = False  # whether `Sequential` is in a layer whose result only it will see
        self.outer: list[bool] = []  # `tracking` outside each open `with` block


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.modes = Modes()


_thread = _PerThread()


def current() -> Modes:
    return _thread.modes


def is_grad_enabled() -> bool:
    return current().tracking


class _GradMode:
    """A context manager that is also a decorator."""

    def __init__(self) -> None:
        self.tracking = True

    def __enter__(self) -> None:
        modes = current()
        modes.outer.append(modes.tracking)
        modes.tracking = self.tracking

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        modes = current()
        modes.tracking = modes.outer.pop()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        return wrapper


class no_grad(_GradMode):
    """Turn gradient tracking off on this thread."""

    def __init__(self) -> None:
        self.tracking = False


class enable_grad(_GradMode):
    """Turn gradient tracking on again inside `no_grad`."""


class inference_mode(_GradMode):
    """The same as `no_grad`."""

    def __init__(self, mode: bool = True) -> None:
        self.tracking = not mode


class set_grad_enabled:
    """Turn tracking on or off from now on or, in a `with` statement, until the block ends."""

    def __init__(self, mode: bool) -> None:
        modes = current()
        self.previous = modes.tracking
        modes.tracking = bool(mode)

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        current().tracking = self.previous


@contextmanager
def record() -> Iterator[list[Step]]:
    """Run this thread's operations one by one, and list them in order."""
    modes = current()
    steps: list[Step] = []
    outer, modes.steps = modes.steps, steps
    try:
        yield steps
    finally:
        modes.steps = outer
