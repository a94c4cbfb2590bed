"""What training asks of a transform: to be a function of a batch. The rest is optional.

step.then(other)        one pass that does both, or None
step.for_validation()   the fixed part, which validation data needs too, or None
step.per_sample         true if no sample affects another, so that several batches may pass at once
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from rushlight._autograd.modes import no_grad
from rushlight._autograd.variable import wrap
from rushlight._ops.base import Array
from rushlight._tensor import Tensor, as_input

Transform: TypeAlias = Callable[[Any], Any]


def fused(steps: Iterable[Transform]) -> list[Transform]:
    """The steps, with neighbours joined where they offer that."""
    passes: list[Transform] = []
    for step in steps:
        joined = passes[-1].then(step) if passes and hasattr(passes[-1], "then") else None
        if joined is None:
            passes.append(step)
        else:
            passes[-1] = joined
    return passes


def fixed_parts(passes: Iterable[Transform]) -> list[Transform]:
    offers = [step.for_validation() for step in passes if hasattr(step, "for_validation")]
    return [step for step in offers if step is not None]


def all_per_sample(passes: Iterable[Transform]) -> bool:
    return all(getattr(step, "per_sample", False) for step in passes)


def transformed(x: Array, passes: Sequence[Transform]) -> Array:
    batch = wrap(x)
    with no_grad():
        for step in passes:
            result = step(batch)
            if not isinstance(result, Tensor | np.ndarray) or result.shape[:1] != x.shape[:1]:
                got = getattr(result, "shape", type(result).__name__)
                raise ValueError(
                    f"fit: augment must return a batch of {len(x)} rows like its input, not {got}"
                )
            batch = as_input(result)
    values: Array = batch._value()
    return values.astype(np.float32, copy=False) if values.dtype.kind == "f" else values
