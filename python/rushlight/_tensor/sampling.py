"""Random tensors. Each call takes one key from `generator` or, by default, from the seeded stream."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Unpack

import numpy as np

from rushlight import _native, _random
from rushlight._autograd.variable import Variable
from rushlight._ops.base import Array, Shape
from rushlight._ops.numerics import OperandError, broadcast_shape, quiet
from rushlight._random import Generator
from rushlight._tensor.creation import Options, dtype_from, finished, shape_from
from rushlight._tensor.dtypes import DType, float32, float64, int64
from rushlight._tensor.operands import Sizes, require_floating, untracked

if TYPE_CHECKING:
    from rushlight._tensor.tensor import Tensor

__all__ = [
    "bernoulli", "multinomial", "normal", "rand", "rand_like", "randint", "randint_like", "randn",
    "randn_like", "randperm",
]  # fmt: skip


def _drawn(
    name: str,
    distribution: Literal["uniform", "normal"],
    shape: Shape,
    dtype: DType,
    source: Generator | None,
) -> Array:
    """float64 values if `dtype` is that, else float32."""
    if dtype.kind != "f":
        raise OperandError(f"{name}: needs a floating-point dtype, got {dtype}; use randint()")
    if dtype != float64:
        return _native.draw(distribution, _random.next_key(source), math.prod(shape)).reshape(shape)
    random = _random.generator(source)
    return random.random(shape) if distribution == "uniform" else random.standard_normal(shape)


def uniform(
    name: str, shape: Shape, dtype: DType, low: float, high: float, source: Generator | None
) -> Tensor:
    if not low <= high:
        raise OperandError(f"{name}: the lower bound {low} is above the upper bound {high}")
    values = _drawn(name, "uniform", shape, dtype, source)
    if (low, high) != (0, 1) or values.dtype != dtype:
        values *= high - low
        values += low
        values = values.astype(dtype, copy=False)
        values[values >= high] = low  # rounding can reach the open end
    return untracked(name, values)


def _gaussian(name: str, shape: Shape, dtype: DType, source: Generator | None) -> Array:
    return _drawn(name, "normal", shape, dtype, source).astype(dtype, copy=False)


def rand(
    *sizes: Sizes,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Values drawn evenly from [0, 1)."""
    shape = shape_from("rand", sizes, size)
    return finished(uniform("rand", shape, dtype_from("rand", options), 0, 1, generator), options)


def randn(
    *sizes: Sizes,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Values drawn from the normal distribution with mean 0 and variance 1."""
    values = _gaussian("randn", shape_from("randn", sizes, size), dtype_from("randn", options), generator)
    return finished(untracked("randn", values), options)


def _like(name: str, input: Tensor, options: Options) -> Options:
    return {**options, "dtype": dtype_from(name, options, input.dtype)}


def rand_like(input: Tensor, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    return rand(input.shape, generator=generator, **_like("rand_like", input, options))


def randn_like(input: Tensor, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    return randn(input.shape, generator=generator, **_like("randn_like", input, options))


def randint(
    low: int = 0,
    high: Sizes | None = None,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Integers drawn evenly from [low, high). `randint(high, size)` draws from 0."""
    if isinstance(high, Sequence):
        size, high = high, None
    if high is None:
        low, high = 0, low
    if size is None or low >= high:
        raise OperandError(f"randint: expected low < high and a size, got {low}, {high} and {size}")
    dtype = dtype_from("randint", options, int64)
    drawn_as: Any = int64 if dtype.kind == "f" else dtype
    values = _random.generator(generator).integers(low, high, shape_from("randint", (size,)), drawn_as)
    return finished(untracked("randint", values.astype(dtype, copy=False)), options)


def randint_like(
    input: Tensor,
    low: int = 0,
    high: int | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    return randint(low, high, input.shape, generator=generator, **_like("randint_like", input, options))


def randperm(n: int, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """0 to n - 1 in random order."""
    (length,) = shape_from("randperm", (n,))
    order = _native.permutation(_random.next_key(generator), length)
    return finished(
        untracked("randperm", order.astype(dtype_from("randperm", options, int64), copy=False)), options
    )


@quiet
def normal(
    mean: float | Tensor = 0.0,
    std: float | Tensor = 1.0,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Values drawn from normal distributions, in shape `size` or in that of `mean` and `std`."""
    centre, spread = [x._value() if isinstance(x, Variable) else x for x in (mean, std)]
    if not np.all(spread >= 0):
        raise OperandError(f"normal: std must be at least 0, got {np.min(spread)}")
    shape = broadcast_shape("normal", np.shape(centre), np.shape(spread)) if size is None else size
    dtype = next((x.dtype for x in (mean, std) if isinstance(x, Variable)), float32)
    values = _gaussian(
        "normal", shape_from("normal", (shape,)), dtype_from("normal", options, dtype), generator
    )
    values *= spread
    values += centre
    return finished(untracked("normal", values), options)


def bernoulli(input: Tensor, *, generator: Generator | None = None) -> Tensor:
    """1 with the probabilities in `input`, else 0."""
    p = require_floating("bernoulli", input)._value()
    if not np.all((p >= 0) & (p <= 1)):
        raise OperandError("bernoulli: probabilities must be from 0 to 1")
    return untracked("bernoulli", (_random.generator(generator).random(p.shape) < p).astype(p.dtype), input)


@quiet
def multinomial(
    input: Tensor, num_samples: int, replacement: bool = False, *, generator: Generator | None = None
) -> Tensor:
    """(K,) or (N, K) weights -> (num_samples,) or (N, num_samples) indices, drawn in proportion."""
    weights = input._value().astype(float64)
    if weights.ndim not in (1, 2) or not np.all(np.isfinite(weights) & (weights >= 0)):
        raise OperandError("multinomial: expected a vector or a matrix of finite weights, none negative")
    if num_samples < 1 or np.any(np.count_nonzero(weights, -1) < (1 if replacement else num_samples)):
        raise OperandError(f"multinomial: cannot draw {num_samples} samples from so few positive weights")
    source = _random.generator(generator)
    if replacement:
        rows = [source.choice(len(row), num_samples, p=row / row.sum()) for row in np.atleast_2d(weights)]
        indices = np.array(rows, int64).reshape(*weights.shape[:-1], num_samples)
    else:  # the order in which exponential clocks of these rates ring
        indices = (source.exponential(size=weights.shape) / weights).argsort()[..., :num_samples].copy()
    return untracked("multinomial", indices, input)
