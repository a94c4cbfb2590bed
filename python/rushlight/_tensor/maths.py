"""Elementwise functions of one tensor, and softmax. Those with real results turn integers into float32."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from rushlight import _fusion
from rushlight._ops.chain import RELU, SIGMOID, TANH
from rushlight._ops.numerics import OperandError
from rushlight._ops.softmax import Softmax
from rushlight._ops.unary import UNARY, Unary
from rushlight._tensor.dtypes import DType, as_dtype, float32
from rushlight._tensor.operands import apply, as_input, converted, floating, numpy_names, require_floating

if TYPE_CHECKING:
    from rushlight._tensor.tensor import Tensor

__all__ = [
    "abs", "acos", "asin", "atan", "bitwise_not", "ceil", "cos", "cosh", "exp", "expm1", "floor",
    "isfinite", "isinf", "isnan", "log", "log1p", "log2", "log10", "log_softmax", "logical_not",
    "nan_to_num", "neg", "reciprocal", "relu", "round", "rsqrt", "sgn", "sigmoid", "sign", "sin", "sinh",
    "softmax", "sqrt", "square", "tan", "tanh", "trunc",
]  # fmt: skip

_FUSED = {"relu": RELU, "sigmoid": SIGMOID, "tanh": TANH}


def unary(name: str, x: Tensor) -> Tensor:
    """Every elementwise operation on one tensor passes through here."""
    if UNARY[name].floating:
        x = floating(x)
    if name in _FUSED and x.dtype == float32:
        fused: Tensor = _fusion.activation(x, _FUSED[name])
        return fused
    return apply(Unary(name), x)


def _function(name: str, doc: str) -> Callable[[Tensor], Tensor]:
    def function(input: Tensor) -> Tensor:
        return unary(name, as_input(input))

    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


neg = _function("neg", "-x.")
abs = _function("abs", "|x|, with gradient 0 at 0.")
square = _function("square", "x * x.")
relu = _function("relu", "max(x, 0), with gradient 0 at 0.")
sign = sgn = _function("sign", "-1 below zero, 0 at zero and 1 above.")
floor = _function("floor", "The whole number at or below x.")
ceil = _function("ceil", "The whole number at or above x.")
trunc = _function("trunc", "x without its fraction.")
reciprocal = _function("reciprocal", "1 / x.")
sqrt = _function("sqrt", "The square root.")
rsqrt = _function("rsqrt", "1 / sqrt(x).")
exp = _function("exp", "e ** x.")
expm1 = _function("expm1", "e ** x - 1, accurate near 0.")
log = _function("log", "The natural logarithm.")
log2 = _function("log2", "The logarithm to base 2.")
log10 = _function("log10", "The logarithm to base 10.")
log1p = _function("log1p", "log(1 + x), accurate near 0.")
sin = _function("sin", "The sine of x radians.")
cos = _function("cos", "The cosine of x radians.")
tan = _function("tan", "The tangent of x radians.")
asin = _function("asin", "The inverse sine, in radians.")
acos = _function("acos", "The inverse cosine, in radians.")
atan = _function("atan", "The inverse tangent, in radians.")
sinh = _function("sinh", "The hyperbolic sine.")
cosh = _function("cosh", "The hyperbolic cosine.")
tanh = _function("tanh", "The hyperbolic tangent.")
sigmoid = _function("sigmoid", "1 / (1 + e ** -x).")
isnan = _function("isnan", "Whether x is NaN.")
isinf = _function("isinf", "Whether x is infinite.")
isfinite = _function("isfinite", "Whether x is neither infinite nor NaN.")
logical_not = _function("logical_not", "Whether x is zero.")
bitwise_not = _function("bitwise_not", "~x, for booleans and integers.")


def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """The nearest number with that many decimals. Halves go to the even neighbour."""
    if decimals == 0:
        return unary("round", as_input(input))
    scale = 10.0**decimals
    return unary("round", require_floating("round", input) * scale) / scale


def nan_to_num(
    input: Tensor, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replace NaN and the infinities; those by default with the dtype's largest finite values."""
    if input.dtype.kind != "f":
        return input.clone()
    largest = float(np.finfo(input.dtype).max)
    result = input.masked_fill(isnan(input), nan)
    result = result.masked_fill(input == np.inf, largest if posinf is None else posinf)
    return result.masked_fill(input == -np.inf, -largest if neginf is None else neginf)


def _normalised(name: str, input: Tensor, dim: int, dtype: DType | None) -> Tensor:
    x = as_input(input)
    x = require_floating(name, converted(x, as_dtype(dtype, x.dtype)))
    if dim is None:
        raise OperandError(f"{name}: give the dim to normalise along")
    if x.dtype == float32:
        return apply(Softmax(dim, name == "log_softmax"), x)
    shifted = x - x.detach().amax(dim, True) if x.numel() else x
    logarithms = shifted - shifted.logsumexp(dim, True)
    return logarithms if name == "log_softmax" else exp(logarithms)


@numpy_names
def softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    """e ** x, scaled to sum to 1 along `dim`."""
    return _normalised("softmax", input, dim, dtype)


@numpy_names
def log_softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    """log(softmax(x)), without overflow or underflow."""
    return _normalised("log_softmax", input, dim, dtype)
