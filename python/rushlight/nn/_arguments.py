"""What layers share in handling their inputs and settings."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from rushlight._autograd.variable import FLOAT32, update
from rushlight._ops.numerics import OperandError
from rushlight._tensor import Tensor, as_input

Size: TypeAlias = int | Sequence[int]  # one number for all spatial dimensions, or one for each
_Result = TypeVar("_Result")

IMAGE_AXES = {1: "L", 2: "H, W"}


def sizes(owner: str, name: str, value: Any, rank: int, least: int) -> tuple[int, ...]:
    """`value` as `rank` integers, none below `least`."""
    given = tuple(value) if np.ndim(value) else (value,)
    try:
        numbers = tuple(map(operator.index, given))
    except TypeError:
        raise TypeError(f"{owner}: {name} must be given in integers, not as {value!r}") from None
    if len(numbers) not in (1, rank):
        raise ValueError(f"{owner}: {name} takes one number per dimension, so {rank}, not {value!r}")
    if min(numbers) < least:
        raise ValueError(f"{owner}: {name} must be at least {least}, not {value!r}")
    return numbers * (rank // len(numbers))


def count(owner: str, name: str, value: Any, least: int) -> int:
    return sizes(owner, name, value, 1, least)[0]


def memoized(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """Settings are checked and expanded once per value, so a layer's attributes may change at any time."""
    cached = functools.lru_cache(maxsize=1024, typed=True)(function)

    def lookup(*args: Any) -> _Result:
        try:
            return cached(*args)
        except TypeError:  # a list cannot be a key
            return function(*args)

    return lookup


def as_batch(x: Tensor, rank: int) -> Tensor:
    """A lone sample with `rank` spatial dimensions, as a batch of one."""
    if x.ndim != rank + 1:
        raise ValueError(f"expected (N, C, {IMAGE_AXES[rank]}) or (C, {IMAGE_AXES[rank]})")
    return x.unsqueeze(0)


def shape_error(layer: object, x: Tensor, cause: object) -> OperandError:
    """`layer` is a module, or the name of a function."""
    return OperandError(f"{layer} got an input of shape {x.shape}: {cause}")


def borrowed(input: Any) -> Tensor:
    """`as_input` for layers that may return a view of their input.

    An array comes back as float32 and read-only, so that a later `inplace=True` leaves it alone.
    """
    if isinstance(input, Tensor):
        return input
    view = as_input(input)._value().astype(FLOAT32, copy=False).view()
    view.flags.writeable = False
    return as_input(view)


def in_place(input: Any, compute: Callable[[Tensor], Tensor]) -> Tensor:
    """`compute(input)`, stored in `input` if that is a tensor that can be written."""
    if not isinstance(input, Tensor) or (input._recipe is None and not input._array.flags.writeable):
        return compute(as_input(input))
    if input._recipe is not None and input._recipe.is_private:
        return compute(input)
    if input.dtype.kind != "f":
        raise TypeError(
            f"inplace=True: a float result cannot be stored in {input.dtype}; call .float() first"
        )
    update(input, compute, replace_stand_in=True)
    return input


def settings(module: object, *names: str) -> str:
    """Attributes in the form that `extra_repr` gives them."""
    return ", ".join(f"{name}={getattr(module, name)!r}" for name in names)
