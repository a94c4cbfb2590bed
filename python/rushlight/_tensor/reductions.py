"""Reductions. `dim` is one dimension, several or, by default, all; `keepdim` leaves them with size 1."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, TypeVar

from rushlight import _fusion
from rushlight._ops import reduce
from rushlight._ops.chain import ADAPTIVE_AVG_POOL, Pool
from rushlight._ops.numerics import OperandError
from rushlight._tensor.dtypes import DType, as_dtype
from rushlight._tensor.operands import (
    Dims,
    apply,
    axes_of,
    axis_of,
    converted,
    floating,
    numpy_names,
    require_floating,
)

if TYPE_CHECKING:
    from rushlight._tensor.tensor import Tensor

__all__ = [
    "all", "amax", "amin", "any", "count_nonzero", "cumsum", "logsumexp", "mean", "norm", "prod", "std",
    "sum", "var",
]  # fmt: skip

_GLOBAL_POOL: Pool = (ADAPTIVE_AVG_POOL, 1, 1, 1, 1, 0, 0, 1, 1, False, False, 0)

_Reduction = TypeVar("_Reduction", bound=reduce.Reduction)


def _op(kind: type[_Reduction], name: str, x: Tensor, dim: Dims, keepdim: bool) -> _Reduction:
    return kind(name, axes_of(name, dim, len(x._shape())), keepdim)


def _in_dtype(x: Tensor, dtype: DType | None) -> Tensor:
    return x if dtype is None else converted(x, as_dtype(dtype))


@numpy_names
def sum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """The sum. Booleans and integers give int64."""
    return _in_dtype(apply(_op(reduce.Sum, "sum", input, dim, keepdim), _in_dtype(input, dtype)), dtype)


@numpy_names
def prod(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """The product. Booleans and integers give int64."""
    return _in_dtype(apply(_op(reduce.Product, "prod", input, dim, keepdim), _in_dtype(input, dtype)), dtype)


@numpy_names
def mean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """The arithmetic mean of floats."""
    x = require_floating("mean", _in_dtype(input, dtype))
    op = _op(reduce.Mean, "mean", x, dim, keepdim)
    if op.axes == (2, 3) and x.ndim == 4 and x._recipe is not None and x.numel():
        pooled: Tensor = _fusion.pool(x, _GLOBAL_POOL)
        return pooled if keepdim else pooled.flatten(1)
    return apply(op, x)


def _spread(
    name: str, x: Tensor, dim: Dims, unbiased: bool | None, keepdim: bool, correction: float | None
) -> Tensor:
    if isinstance(dim, bool):  # var(x, False)
        dim, unbiased = None, dim
    if unbiased is not None and correction is not None:
        raise TypeError(f"{name}: give unbiased or correction, not both")
    op = _op(reduce.Variance, name, x, dim, keepdim)
    op.correction = float(unbiased is None or unbiased) if correction is None else correction
    return apply(op, require_floating(name, x))


@numpy_names
def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """sum((x - mean) ** 2) / (n - correction). The correction is 1, or 0 if not `unbiased`."""
    return _spread("var", input, dim, unbiased, keepdim, correction)


@numpy_names
def std(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The square root of `var`."""
    return _spread("std", input, dim, unbiased, keepdim, correction)


@numpy_names
def norm(
    input: Tensor, p: float | Literal["fro"] | None = 2, dim: Dims = None, keepdim: bool = False
) -> Tensor:
    """sum(|x| ** p) ** (1 / p). An infinite `p` gives the largest magnitude."""
    if isinstance(p, str) and p != "fro":
        raise OperandError(f"norm: p must be a number or 'fro', got {p!r}")
    op = _op(reduce.Norm, "norm", input, dim, keepdim)
    op.p = 2.0 if p is None or p == "fro" else float(p)
    return apply(op, require_floating("norm", input))


@numpy_names
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """log(sum(e ** x)), without overflow."""
    return apply(_op(reduce.LogSumExp, "logsumexp", input, dim, keepdim), floating(input))


@numpy_names
def amax(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The largest value, or NaN. Ties share the gradient."""
    return apply(_op(reduce.Extreme, "amax", input, dim, keepdim), input)


@numpy_names
def amin(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The smallest value, or NaN. Ties share the gradient."""
    return apply(_op(reduce.Extreme, "amin", input, dim, keepdim), input)


@numpy_names
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether some value is non-zero."""
    return apply(_op(reduce.Truth, "any", input, dim, keepdim), input)


@numpy_names
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether every value is non-zero."""
    return apply(_op(reduce.Truth, "all", input, dim, keepdim), input)


@numpy_names
def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    return sum(input != 0, dim)


@numpy_names
def cumsum(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    """The running sum along `dim`."""
    op = reduce.CumulativeSum(axis_of("cumsum", dim, input.ndim))
    return _in_dtype(apply(op, _in_dtype(input, dtype)), dtype)
