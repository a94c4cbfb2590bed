"""Elementwise functions of two operands, which broadcast, and the choice between two."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rushlight._ops.base import Array, Gradients, Op
from rushlight._ops.formula import constant, evaluate
from rushlight._ops.numerics import OperandError, broadcast_shape, unbroadcast, undefined


class BinaryRule(NamedTuple):
    function: Callable[..., Any]
    # For each operand: (upstream gradient, a, b) -> its gradient, in the result's shape.
    gradients: tuple[Callable[[Any, Any, Any], Any], ...] = ()
    reads: tuple[tuple[int, ...], ...] = ((0, 1), (0, 1))  # the operands that each gradient reads
    floating: bool = False  # integers become float32 first


def _power_by_base(g: Any, a: Any, b: Any) -> Any:
    return np.where(b == 0, 0, g * b * a ** (b - 1))


def _power_by_exponent(g: Any, a: Any, b: Any) -> Any:
    return g * np.where((a == 0) & (b >= 0), 0, a**b * np.log(a))


def _dividing(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Integers have no infinity, and NumPy would answer 0."""

    def checked(a: Any, b: Any) -> Any:
        if b.dtype.kind != "f" and not np.all(b):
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
    "pow": BinaryRule(
        lambda a, b: a | ~b if a.dtype.kind == "b" else np.power(a, b), (_power_by_base, _power_by_exponent)
    ),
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


# Float powers that have a cheaper formula than pow(), by their exponent.
_POWERS = {
    2: BinaryRule(lambda a, b: a * a, (lambda g, a, b: g * (2 * a),)),
    3: BinaryRule(lambda a, b: a * a * a, (lambda g, a, b: g * (3 * (a * a)),)),
    0.5: BinaryRule(lambda a, b: np.sqrt(a), (lambda g, a, b: g / (2 * np.sqrt(a)),)),
    -1: BinaryRule(lambda a, b: 1 / a, (lambda g, a, b: -g / (a * a),)),
}


def _rule_for(name: str, b: Any, dtype: np.dtype[Any]) -> BinaryRule:
    rule = BINARY[name]
    return _POWERS.get(b, rule) if name == "pow" and type(b) in (int, float) and dtype.kind == "f" else rule


def _as_array(operand: Any, dtype: np.dtype[Any]) -> Array:
    return operand if isinstance(operand, np.ndarray) else constant(operand, dtype)


def compute(name: str, a: Any, b: Any, dtype: np.dtype[Any], out: Array | None = None) -> Array:
    """The rule `name` on arrays or numbers, converted to `dtype`."""
    function = _rule_for(name, b, dtype).function
    try:
        if dtype.kind != "f" and name in COMPARISONS:  # an integer past the dtype's range must not wrap
            return evaluate(function, (np.asarray(a), np.asarray(b)), None, out)
        return evaluate(function, (_as_array(a, dtype), _as_array(b, dtype)), dtype, out)
    except ValueError as error:
        broadcast_shape(name, np.shape(a), np.shape(b))
        raise OperandError(f"{name}: {error}") from None
    except TypeError:
        raise undefined(name, dtype) from None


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
        self.sides = [0, 1] if scalar is None else [1] if reflected else [0]  # of each input
        if True in needs:
            rule = BINARY[name]
            read = [
                side for own, need in zip(self.sides, needs, strict=True) if need for side in rule.reads[own]
            ]
            self.reads = tuple([index for index, side in enumerate(self.sides) if side in read])
            self.fresh_gradients = _upstream not in rule.gradients

    def forward(self, *arrays: Array) -> Array:
        self.inputs = [(array.shape, array.dtype) for array in arrays]
        self.saved = [0 if self.scalar is None else self.scalar] * 2  # any number does where none is read
        for index in self.reads:
            self.saved[self.sides[index]] = arrays[index]
        if self.scalar is None:
            a, b = arrays
        else:
            a, b = (self.scalar, arrays[0]) if self.reflected else (arrays[0], self.scalar)
        return compute(self.name, a, b, self.dtype)

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        operands = (grad, _as_array(self.saved[0], self.dtype), _as_array(self.saved[1], self.dtype))
        gradients = _rule_for(self.name, None if self.reflected else self.scalar, self.dtype).gradients
        grads: list[Array | None] = [None] * len(needs)
        for index, (shape, dtype) in enumerate(self.inputs):
            if needs[index]:
                gradient = gradients[self.sides[index]]
                spread = grad if gradient is _upstream else evaluate(gradient, operands, self.dtype)
                grads[index] = unbroadcast(spread, shape).astype(dtype, copy=False)
        return grads

    def options(self) -> dict[str, Any]:
        scalar = {} if self.scalar is None else {"other": self.scalar, "reflected": self.reflected}
        return {"dtype": self.dtype, **scalar}


def _clamped(x: Any, low: Any, high: Any) -> Any:
    return np.minimum(np.maximum(x, low), high)


def _clamp_gradient(g: Any, x: Any, low: Any, high: Any) -> Any:
    return np.where((x >= low) & (x <= high), g, 0)


class Clamp(Op):
    """Floats between two numbers: "clamp_min" and "clamp_max" in one pass."""

    name = "clamp"
    reads = (0,)
    fresh_gradients = True

    def __init__(self, low: float, high: float) -> None:
        self.low = low
        self.high = high

    def forward(self, *arrays: Array) -> Array:
        (x,) = arrays
        self.operands = x, constant(self.low, x.dtype), constant(self.high, x.dtype)
        return evaluate(_clamped, self.operands)

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        return (evaluate(_clamp_gradient, (grad, *self.operands)),)

    def options(self) -> dict[str, Any]:
        return {"min": self.low, "max": self.high}


class Where(Op):
    """(condition, a, b), with a and b of one dtype."""

    name = "where"
    reads = (0,)
    fresh_gradients = True

    def forward(self, *arrays: Array) -> Array:
        self.condition, a, b = arrays
        self.shapes = a.shape, b.shape
        try:
            return evaluate(np.where, arrays)
        except ValueError:
            broadcast_shape(self.name, self.condition.shape, *self.shapes)
            raise

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        zero = constant(0, grad.dtype)
        return (
            None,
            unbroadcast(evaluate(np.where, (self.condition, grad, zero)), self.shapes[0])
            if needs[1]
            else None,
            unbroadcast(evaluate(np.where, (self.condition, zero, grad)), self.shapes[1])
            if needs[2]
            else None,
        )
