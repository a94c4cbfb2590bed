"""Elementwise functions of two operands, and the operators that spell them.

Operands broadcast, and each may be a tensor, a NumPy array or a number.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from rushlight import _fusion
from rushlight._autograd.variable import Variable
from rushlight._ops.binary import BINARY, Binary, Clamp, Where
from rushlight._ops.numerics import OperandError, broadcast_shape, quiet
from rushlight._tensor.dtypes import DType, float32, of_number, result_type
from rushlight._tensor.operands import (
    Operand,
    apply,
    as_input,
    as_operand,
    converted,
    require_operand,
    untracked,
)

if TYPE_CHECKING:
    from rushlight._tensor.tensor import Tensor

__all__ = [
    "add", "addcdiv", "addcmul", "allclose", "atan2", "bitwise_and", "bitwise_or", "bitwise_xor", "clamp",
    "clamp_max", "clamp_min", "clip", "div", "divide", "eq", "equal", "floor_divide", "ge", "gt",
    "heaviside", "isclose", "le", "lerp", "logical_and", "logical_or", "logical_xor", "lt", "masked_fill",
    "maximum", "minimum", "mul", "multiply", "ne", "pow", "remainder", "sub", "subtract", "true_divide",
    "where",
]  # fmt: skip

Operator: TypeAlias = "Callable[[Tensor, Operand], Tensor]"


def working_dtype(name: str, a: Tensor | float, b: Tensor | float) -> DType:
    dtype = result_type(a, b)
    return float32 if dtype.kind != "f" and BINARY[name].floating else dtype


def binary(name: str, a: Tensor | float, b: Tensor | float) -> Tensor:
    """Every elementwise operation on two operands passes through here."""
    if not isinstance(b, Variable):
        a = a if isinstance(a, Variable) else converted(a, of_number(a))
        return apply(Binary(name, working_dtype(name, a, b), (a._edge() is not None,), b), a)
    if not isinstance(a, Variable):
        return apply(Binary(name, working_dtype(name, a, b), (b._edge() is not None,), a, True), b)
    if name == "add" and a.dtype == b.dtype == float32 and a._shape() == b._shape() and len(a._shape()) >= 2:
        fused: Tensor = _fusion.add(a, b)
        return fused
    needs = (a._edge() is not None, b._edge() is not None)
    return apply(Binary(name, working_dtype(name, a, b), needs), a, b)


def operator(name: str, reflected: bool = False) -> Operator:
    def method(self: Tensor, other: Operand) -> Any:
        operand = as_operand(other)
        if operand is None:
            return NotImplemented
        return binary(name, operand, self) if reflected else binary(name, self, operand)

    return method


def _checked(name: str, a: Operand, b: Operand) -> Tensor:
    return binary(name, require_operand(name, a), require_operand(name, b))


def _function(name: str, doc: str) -> Callable[[Operand, Operand], Tensor]:
    def function(input: Operand, other: Operand) -> Tensor:
        return _checked(name, input, other)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


mul = multiply = _function("mul", "input * other.")
floor_divide = _function("floor_divide", "input // other, rounded down.")
remainder = _function("remainder", "input % other, with the sign of `other`.")
atan2 = _function("atan2", "The angle of the point (other, input), in radians.")
maximum = _function("maximum", "The larger of each pair, or NaN. A tie shares the gradient.")
minimum = _function("minimum", "The smaller of each pair, or NaN. A tie shares the gradient.")
eq = _function("eq", "input == other.")
ne = _function("ne", "input != other.")
lt = _function("lt", "input < other.")
le = _function("le", "input <= other.")
gt = _function("gt", "input > other.")
ge = _function("ge", "input >= other.")
logical_and = _function("logical_and", "Whether both are non-zero.")
logical_or = _function("logical_or", "Whether either is non-zero.")
logical_xor = _function("logical_xor", "Whether exactly one is non-zero.")
bitwise_and = _function("bitwise_and", "input & other.")
bitwise_or = _function("bitwise_or", "input | other.")
bitwise_xor = _function("bitwise_xor", "input ^ other.")


def add(input: Operand, other: Operand, *, alpha: float = 1) -> Tensor:
    """input + alpha * other."""
    return _checked("add", input, other if alpha == 1 else other * alpha)


def sub(input: Operand, other: Operand, *, alpha: float = 1) -> Tensor:
    """input - alpha * other."""
    return _checked("sub", input, other if alpha == 1 else other * alpha)


def div(input: Operand, other: Operand, *, rounding_mode: Literal["floor", "trunc"] | None = None) -> Tensor:
    """input / other. Integers give float32, unless the quotient is rounded."""
    if rounding_mode not in (None, "floor", "trunc"):
        raise OperandError(f"div: rounding_mode must be None, 'floor' or 'trunc', got {rounding_mode!r}")
    return _checked("div" if rounding_mode is None else f"{rounding_mode}_divide", input, other)


subtract = sub
divide = true_divide = div


def pow(input: Operand, exponent: Operand) -> Tensor:
    """input ** exponent."""
    return _checked("pow", input, exponent)


def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """input + value * tensor1 * tensor2."""
    return add(input, mul(tensor1, tensor2), alpha=value)


def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """input + value * tensor1 / tensor2."""
    return add(input, div(tensor1, tensor2), alpha=value)


def lerp(input: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """input + weight * (end - input)."""
    return add(input, mul(sub(end, input), weight))


def heaviside(input: Operand, values: Operand = 1) -> Tensor:
    """0 below zero, `values` at zero and 1 above. Its gradient by `input` is zero."""
    return _checked("heaviside", input, values)


def clamp_min(input: Operand, min: Operand) -> Tensor:
    return _checked("clamp_min", input, min)


def clamp_max(input: Operand, max: Operand) -> Tensor:
    return _checked("clamp_max", input, max)


def clamp(input: Operand, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """Limit values to [min, max]. NaN stays NaN, and a value on a limit keeps its gradient."""
    if isinstance(min, int | float) and isinstance(max, int | float) and as_input(input).dtype.kind == "f":
        return apply(Clamp(min, max), as_input(input))
    if max is not None:
        return clamp_max(input if min is None else clamp_min(input, min), max)
    if min is None:
        raise OperandError("clamp: give min, max or both")
    return clamp_min(input, min)


clip = clamp


def _mask(name: str, mask: Operand) -> Tensor:
    tensor = as_input(mask)
    if tensor.dtype.kind != "b":
        raise OperandError(f"{name}: the condition must be boolean, got {tensor.dtype}; call .bool() first")
    return tensor


def where(condition: Operand, input: Operand | None = None, other: Operand | None = None) -> Any:
    """`input` where `condition` holds, else `other`. Given only a condition, its indices per dimension."""
    if input is None and other is None:
        return as_input(condition).nonzero(as_tuple=True)
    a, b = require_operand("where", input), require_operand("where", other)
    dtype = result_type(a, b)
    return apply(Where(), _mask("where", condition), converted(a, dtype), converted(b, dtype))


def masked_fill(input: Tensor, mask: Operand, value: Operand) -> Tensor:
    """A copy with the one number `value` where `mask` holds."""
    filler = converted(require_operand("masked_fill", value), input.dtype)
    if filler.shape:
        raise OperandError(
            f"masked_fill: the value must be one number, got shape {filler.shape}; use where()"
        )
    return apply(Where(), _mask("masked_fill", mask), filler, input)


def isclose(
    input: Tensor, other: Operand, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """|input - other| <= atol + rtol * |other|."""
    a, b = as_input(input), as_input(other)
    broadcast_shape("isclose", a.shape, b.shape)
    close = quiet(np.isclose)(a._value(), b._value(), rtol, atol, equal_nan)
    return untracked("isclose", close, a, b, rtol=rtol, atol=atol, equal_nan=equal_nan)


def allclose(
    input: Tensor, other: Operand, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(isclose(input, other, rtol, atol, equal_nan)._value().all())


def equal(input: Tensor, other: Tensor) -> bool:
    """Whether shapes and values are the same."""
    return bool(np.array_equal(as_input(input)._value(), as_input(other)._value()))
