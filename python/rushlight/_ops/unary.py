"""Elementwise functions of one tensor, and copies into another dtype or layout."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rushlight._ops.base import Array, Gradients, Op
from rushlight._ops.formula import copy, evaluate
from rushlight._ops.numerics import undefined


class UnaryRule(NamedTuple):
    function: Callable[[Any], Any]
    gradient: Callable[[Any, Any], Any] | None = None  # (upstream gradient, what it reads) -> a new array
    reads: str = ""  # "x" for the input, "y" for the result
    floating: bool = False  # integers become float32 first


def _flat(grad: Array, _: Array) -> Array:
    return np.zeros_like(grad)


UNARY = {
    "neg": UnaryRule(np.negative, lambda g, _: -g),
    "abs": UnaryRule(np.abs, lambda g, x: g * np.sign(x), "x"),
    "square": UnaryRule(
        lambda x: x.astype(np.dtype(np.int64)) if x.dtype.kind == "b" else x * x, lambda g, x: 2 * x * g, "x"
    ),
    "relu": UnaryRule(lambda x: np.maximum(x, 0), lambda g, y: np.where(y <= 0, 0, g), "y"),
    "sign": UnaryRule(np.sign, _flat),
    "floor": UnaryRule(np.floor, _flat),
    "ceil": UnaryRule(np.ceil, _flat),
    "trunc": UnaryRule(np.trunc, _flat),
    "round": UnaryRule(lambda x: np.rint(x) if x.dtype.kind == "f" else np.copy(x), _flat),
    "reciprocal": UnaryRule(np.reciprocal, lambda g, y: -g * y * y, "y", True),
    "sqrt": UnaryRule(np.sqrt, lambda g, y: g / (2 * y), "y", True),
    "rsqrt": UnaryRule(lambda x: 1 / np.sqrt(x), lambda g, y: -0.5 * g * y * y * y, "y", True),
    "exp": UnaryRule(np.exp, lambda g, y: g * y, "y", True),
    "expm1": UnaryRule(np.expm1, lambda g, x: g * np.exp(x), "x", True),
    "log": UnaryRule(np.log, lambda g, x: g / x, "x", True),
    "log2": UnaryRule(np.log2, lambda g, x: g / (x * math.log(2)), "x", True),
    "log10": UnaryRule(np.log10, lambda g, x: g / (x * math.log(10)), "x", True),
    "log1p": UnaryRule(np.log1p, lambda g, x: g / (1 + x), "x", True),
    "sin": UnaryRule(np.sin, lambda g, x: g * np.cos(x), "x", True),
    "cos": UnaryRule(np.cos, lambda g, x: -g * np.sin(x), "x", True),
    "tan": UnaryRule(np.tan, lambda g, y: g * (1 + y * y), "y", True),
    "asin": UnaryRule(np.arcsin, lambda g, x: g / np.sqrt(1 - x * x), "x", True),
    "acos": UnaryRule(np.arccos, lambda g, x: -g / np.sqrt(1 - x * x), "x", True),
    "atan": UnaryRule(np.arctan, lambda g, x: g / (1 + x * x), "x", True),
    "sinh": UnaryRule(np.sinh, lambda g, x: g * np.cosh(x), "x", True),
    "cosh": UnaryRule(np.cosh, lambda g, x: g * np.sinh(x), "x", True),
    "tanh": UnaryRule(np.tanh, lambda g, y: g * (1 - y * y), "y", True),
    "sigmoid": UnaryRule(lambda x: 1 / (1 + np.exp(-x)), lambda g, y: g * y * (1 - y), "y", True),
    "isnan": UnaryRule(np.isnan),
    "isinf": UnaryRule(np.isinf),
    "isfinite": UnaryRule(np.isfinite),
    "logical_not": UnaryRule(np.logical_not),
    "bitwise_not": UnaryRule(np.invert),
}


class Unary(Op):
    fresh_gradients = True

    def __init__(self, name: str) -> None:
        self.name = name
        self.rule = rule = UNARY[name]
        self.reads = (0,) if rule.reads == "x" else ()
        self.reads_result = rule.reads == "y"

    def forward(self, *arrays: Array) -> Array:
        try:
            result = evaluate(self.rule.function, arrays)
        except TypeError:
            raise undefined(self.name, arrays[0].dtype) from None
        self.saved = arrays[0] if self.reads else result if self.reads_result else None
        return result

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        assert self.rule.gradient is not None
        return (evaluate(self.rule.gradient, (grad, grad if self.saved is None else self.saved)),)


class MemoryFormat(enum.Enum):
    PRESERVE = enum.auto()
    CONTIGUOUS = enum.auto()
    CHANNELS_LAST = enum.auto()

    def describes(self, x: Array) -> bool:
        if self is MemoryFormat.CHANNELS_LAST:
            return x.ndim == 4 and x.transpose(0, 2, 3, 1).flags.c_contiguous
        return self is MemoryFormat.PRESERVE or x.flags.c_contiguous


class Convert(Op):
    """A copy, named "to" if the dtype changes and "clone" if not."""

    def __init__(self, dtype: np.dtype[Any], layout: MemoryFormat = MemoryFormat.PRESERVE) -> None:
        self.dtype = dtype
        self.layout = layout

    def forward(self, *arrays: Array) -> Array:
        (x,) = arrays
        self.source_dtype = x.dtype
        self.name = "clone" if x.dtype == self.dtype else "to"
        if self.layout is MemoryFormat.CHANNELS_LAST:
            return copy(x.transpose(0, 2, 3, 1), self.dtype, True).transpose(0, 3, 1, 2)
        return copy(x, self.dtype, self.layout is MemoryFormat.CONTIGUOUS)

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        return (grad if grad.dtype == self.source_dtype else copy(grad, self.source_dtype),)

    def options(self) -> dict[str, Any]:
        return {"dtype": self.dtype}
