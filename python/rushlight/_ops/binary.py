"""Elementwise functions of two operands, which broadcast, and the choice between two."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rushlight._ops.base import Array, Gradients, Op
from rushlight._ops.numerics import OperandError, broadcast_shape, quiet, unbroadcast, undefined


class BinaryRule(NamedTuple):
    function: Callable[..., Any]
    # For each operand: (upstream gradient, a, b) -> its gradient, in the result's shape.
    gradients: tuple[Callable[[Any, Any, Any], Any], ...] = ()
    reads: tuple[tuple[int, ...], ...] = ((0, 1), (0, 1))  # the operands that each gradient reads
    floating: bool = False  # integers become float32 first


def _power(a: Any, b: Any) -> Any:
    if b.ndim == 0 and b in (2, 3):  # far cheaper than pow()
        return a * a if b == 2 else a * a * a
    return np.power(a, b)


def _power_by_base(g: Any, a: Any, b: Any) -> Any:
    if b.ndim == 0 and b != 0:
        return g * (b * (a if b == 2 else _power(a, b - 1)))
    return np.where(b == 0, 0, g * b * a ** (b - 1))


def _power_by_exponent(g: Any, a: Any, b: Any) -> Any:
    return g * np.where((a == 0) & (b >= 0), 0, a**b * np.log(a))


def _dividing(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Integers have no infinity, and NumPy would answer 0."""

    def checked(a: Any, b: Any) -> Any:
        if b.dtype.kind != "f" and not b.all():
            raise ZeroDivisionError("integer division or remainder by zero")
        return function(a, b)

    return checked


def _trunc_divide(a: Any, b: Any) -> Any:
    return np.trunc(a / b) if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _heaviside(a: Any, b: Any) -> Any:
    return np.heaviside(a, b) if a.dtype.kind == "f" else np.where(a == 0, b, a > 0)


def _upstream(g: Any, a: Any, b: Any) -> Any:
    return g


def _flat(g: Any, a: Any, b: Any) -> Any:
    return np.zeros_like(g)


def _unless(loses: np.ufunc) -> Callable[[Any, Any, Any], Any]:
    """The winner takes the gradient, and a tie shares it."""
    return lambda g, a, b: np.where(loses(a, b), 0, np.where(a == b, g / 2, g))


def _only_if(wins: np.ufunc) -> Callable[[Any, Any, Any], Any]:
    return lambda g, a, b: np.where(wins(a, b), g, 0)


_NOTHING = ((), ())

BINARY = {
    "add": BinaryRule(np.add, (_upstream, _upstream), _NOTHING),
    "sub": BinaryRule(np.subtract, (_upstream, lambda g, a, b: -g), _NOTHING),
    "mul": BinaryRule(np.multiply, (lambda g, a, b: g * b, lambda g, a, b: g * a), ((1,), (0,))),
    "div": BinaryRule(
        np.divide, (lambda g, a, b: g / b, lambda g, a, b: -g * (a / b / b)), ((1,), (0, 1)), True
    ),
    "pow": BinaryRule(_power, (_power_by_base, _power_by_exponent)),
    "floor_divide": BinaryRule(_dividing(np.floor_divide), (_flat, _flat), _NOTHING),
    "trunc_divide": BinaryRule(_dividing(_trunc_divide), (_flat, _flat), _NOTHING),
    "remainder": BinaryRule(
        _dividing(np.remainder), (_upstream, lambda g, a, b: -g * (a // b)), ((), (0, 1))
    ),
    "atan2": BinaryRule(
        np.arctan2,
        (lambda g, a, b: g * b / (a * a + b * b), lambda g, a, b: -g * a / (a * a + b * b)),
        floating=True,
    ),
    "maximum": BinaryRule(np.maximum, (_unless(np.less), _unless(np.greater))),
    "minimum": BinaryRule(np.minimum, (_unless(np.greater), _unless(np.less))),
    "clamp_min": BinaryRule(np.maximum, (_only_if(np.greater_equal), _only_if(np.less))),
    "clamp_max": BinaryRule(np.minimum, (_only_if(np.less_equal), _only_if(np.greater))),
    "heaviside": BinaryRule(_heaviside, (_flat, lambda g, a, b: np.where(a == 0, g, 0)), ((), (0,))),
    "eq": BinaryRule(np.equal),
    "ne": BinaryRule(np.not_equal),
    "lt": BinaryRule(np.less),
    "le": BinaryRule(np.less_equal),
    "gt": BinaryRule(np.greater),
    "ge": BinaryRule(np.greater_equal),
    "logical_and": BinaryRule(np.logical_and),
    "logical_or": BinaryRule(np.logical_or),
    "logical_xor": BinaryRule(np.logical_xor),
    "bitwise_and": BinaryRule(np.bitwise_and),
    "bitwise_or": BinaryRule(np.bitwise_or),
    "bitwise_xor": BinaryRule(np.bitwise_xor),
    "bitwise_left_shift": BinaryRule(np.left_shift),
    "bitwise_right_shift": BinaryRule(np.right_shift),
}
COMPARISONS = frozenset(("eq", "ne", "lt", "le", "gt", "ge"))


@quiet
def compute(name: str, a: Any, b: Any, dtype: np.dtype[Any], out: Array | None = None) -> Array:
    """The rule `name` on arrays or numbers, converted to `dtype`. Only a ufunc's rule can take `out`."""
    function = BINARY[name].function
    if dtype.kind == "f" or name not in COMPARISONS:  # an integer past the dtype's range must not wrap
        a, b = np.asarray(a).astype(dtype, copy=False), np.asarray(b).astype(dtype, copy=False)
    try:
        result: Array = function(a, b) if out is None else function(a, b, out=out, casting="unsafe")
    except ValueError as error:
        broadcast_shape(name, np.shape(a), np.shape(b))
        raise OperandError(f"{name}: {error}") from None
    except TypeError:
        raise undefined(name, dtype) from None
    return result


class Binary(Op):
    """Two tensors, or one and `scalar`, which is the left operand if `reflected`."""

    def __init__(
        self,
        name: str,
        dtype: np.dtype[Any],
        needs: Sequence[bool],
        scalar: Any = None,
        reflected: bool = False,
    ) -> None:
        self.name = name
        self.dtype = dtype
        self.scalar = scalar
        self.reflected = reflected
        self.sides = (0, 1) if scalar is None else (1,) if reflected else (0,)  # of each input
        if True in needs:
            rule = BINARY[name]
            read = [
                side for own, need in zip(self.sides, needs, strict=True) if need for side in rule.reads[own]
            ]
            self.reads = tuple([index for index, side in enumerate(self.sides) if side in read])
            self.fresh_gradients = _upstream not in rule.gradients

    def forward(self, *arrays: Array) -> Array:
        self.inputs = [(array.shape, array.dtype) for array in arrays]
        self.saved = [self.scalar, self.scalar]
        for index in self.reads:
            self.saved[self.sides[index]] = arrays[index]
        if self.scalar is None:
            a, b = arrays
        else:
            a, b = (self.scalar, arrays[0]) if self.reflected else (arrays[0], self.scalar)
        return compute(self.name, a, b, self.dtype)

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        a, b = [None if operand is None else np.asarray(operand, self.dtype) for operand in self.saved]
        gradients = BINARY[self.name].gradients
        return [
            unbroadcast(gradients[side](grad, a, b), shape).astype(dtype, copy=False) if need else None
            for side, need, (shape, dtype) in zip(self.sides, needs, self.inputs, strict=True)
        ]

    def options(self) -> dict[str, Any]:
        scalar = {} if self.scalar is None else {"other": self.scalar, "reflected": self.reflected}
        return {"dtype": self.dtype, **scalar}


class Where(Op):
    """(condition, a, b), with a and b of one dtype."""

    name = "where"
    reads = (0,)
    fresh_gradients = True

    def forward(self, *arrays: Array) -> Array:
        self.condition, a, b = arrays
        self.shapes = a.shape, b.shape
        try:
            return np.where(self.condition, a, b)
        except ValueError:
            broadcast_shape(self.name, self.condition.shape, *self.shapes)
            raise

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        return (
            None,
            unbroadcast(np.where(self.condition, grad, 0), self.shapes[0]) if needs[1] else None,
            unbroadcast(np.where(self.condition, 0, grad), self.shapes[1]) if needs[2] else None,
        )
