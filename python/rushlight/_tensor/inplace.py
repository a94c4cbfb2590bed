"""In-place methods. Autograd follows a change where it has to; otherwise it is a plain write."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec

import numpy as np

from rushlight._autograd.variable import Variable, is_followed, update
from rushlight._ops.binary import compute
from rushlight._ops.formula import assign, constant, evaluate
from rushlight._ops.numerics import OperandError
from rushlight._random import Generator
from rushlight._tensor import arithmetic, sampling
from rushlight._tensor.arithmetic import binary, working_dtype
from rushlight._tensor.dtypes import CATEGORY, DType
from rushlight._tensor.indexing import setitem
from rushlight._tensor.operands import Operand, as_input, converted, copy_of, record_step, require_operand

if TYPE_CHECKING:
    from rushlight._tensor.tensor import Tensor

_Arguments = ParamSpec("_Arguments")


def _check_fit(name: str, target: Tensor, dtype: DType) -> None:
    if CATEGORY[dtype.kind] > CATEGORY[target.dtype.kind]:
        raise OperandError(f"{name}_: a {dtype} result cannot be stored in a tensor of {target.dtype}")


def _misfit(name: str, target: Tensor, shape: tuple[int, ...]) -> OperandError:
    return OperandError(f"{name}_: shape {shape} does not fit in place into shape {target.shape}")


def _assign(name: str, target: Tensor, result_of: Callable[[Tensor], Tensor], *operands: object) -> Tensor:
    def fitted(old: Tensor) -> Tensor:
        result = result_of(old)
        _check_fit(name, target, result.dtype)
        if result._shape() != target._shape():
            raise _misfit(name, target, result.shape)
        return converted(result, target.dtype)

    if is_followed(target, *operands):
        update(target, fitted)
    else:
        values = fitted(target)._value()
        assign(target._writable(), values)
    return target


def in_place(
    function: Callable[Concatenate[Tensor, _Arguments], Tensor],
) -> Callable[Concatenate[Tensor, _Arguments], Tensor]:
    """The method that stores the result of `function` in its first argument."""
    name = function.__name__

    def method(self: Tensor, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Tensor:
        return _assign(name, self, lambda old: function(old, *args, **kwargs), *args, *kwargs.values())

    method.__name__ = method.__qualname__ = f"{name}_"
    method.__doc__ = f"`{name}`, in place."
    return method


def _accumulate(name: str, target: Tensor, other: Operand) -> Tensor:
    """`target = name(target, other)`, with no temporary where autograd is not involved."""
    operand: Any = require_operand(f"{name}_", other)
    if is_followed(target, operand):
        return _assign(
            name, target, lambda old: binary(name, old, old if operand is target else operand), operand
        )
    dtype = working_dtype(name, target, operand)
    _check_fit(name, target, dtype)
    if isinstance(operand, Variable):
        operand = operand._value()
        if (
            operand.shape != target._shape()
            and np.broadcast_shapes(operand.shape, target.shape) != target.shape
        ):
            raise _misfit(name, target, operand.shape)
    array = target._writable()
    compute(name, array, operand, dtype, array)
    return target


def operator(name: str) -> arithmetic.Operator:
    return lambda self, other: _accumulate(name, self, other)


def operators(name: str) -> tuple[arithmetic.Operator, arithmetic.Operator, arithmetic.Operator]:
    """The methods for `x + y`, `y + x` and `x += y`, or their like."""
    return arithmetic.operator(name), arithmetic.operator(name, reflected=True), operator(name)


def _plus_multiple(a: Any, b: Any, alpha: Any) -> Any:
    return a + b * alpha


def _add_multiple(name: str, target: Tensor, other: Operand, alpha: float) -> Tensor:
    """`target = name(target, alpha * other)`, in one pass for the update of a hand-written optimizer."""
    if alpha == 1:
        return _accumulate(name, target, other)
    dtype = target.dtype
    alike = isinstance(other, Variable) and other.dtype == dtype and other._shape() == target._shape()
    if not alike or dtype.kind != "f" or type(alpha) not in (int, float) or is_followed(target, other):
        return _accumulate(name, target, other * alpha)
    values, array = as_input(other)._value(), target._writable()
    evaluate(
        _plus_multiple, (array, values, constant(alpha if name == "add" else -alpha, dtype)), None, array
    )
    return target


def add_(input: Tensor, other: Operand, *, alpha: float = 1) -> Tensor:
    """input += alpha * other."""
    return _add_multiple("add", input, other, alpha)


def sub_(input: Tensor, other: Operand, *, alpha: float = 1) -> Tensor:
    """input -= alpha * other."""
    return _add_multiple("sub", input, other, alpha)


def copy_(input: Tensor, src: Operand, non_blocking: bool = False) -> Tensor:
    """Take the values of `src`, broadcast and converted."""
    if isinstance(src, Variable) and src._shape() == input._shape() and not is_followed(input, src):
        values = src._value()
        assign(input._writable(), values)
    else:
        setitem(input, ..., src)
    return input


def fill_(input: Tensor, value: Operand) -> Tensor:
    """Set every element to one number."""
    if getattr(value, "ndim", 0):
        raise OperandError("fill_: the value must be one number; use copy_()")
    if isinstance(value, int | float) and not is_followed(input):
        filler = constant(value, input.dtype) if input.dtype.kind == "f" else copy_of(value, input.dtype)
        assign(input._writable(), filler)
        return input
    return copy_(input, value)


def zero_(input: Tensor) -> Tensor:
    return fill_(input, 0)


def uniform_(input: Tensor, a: float = 0.0, b: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Fill with values drawn evenly from [a, b)."""
    return copy_(input, sampling.uniform("uniform_", input.shape, input.dtype, a, b, generator))


def normal_(
    input: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    """Fill with values drawn from a normal distribution."""
    return copy_(input, sampling.normal(mean, std, input.shape, generator=generator, dtype=input.dtype))


def bernoulli_(input: Tensor, p: float | Tensor = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Fill with ones at probability `p`, and zeros."""
    probabilities = converted(p, np.dtype(np.float64)).expand(input.shape)
    return copy_(input, sampling.bernoulli(probabilities, generator=generator))


def random_(
    input: Tensor, low: int, high: int | None = None, *, generator: Generator | None = None
) -> Tensor:
    """Fill with integers drawn evenly from [low, high). `random_(n)` draws from 0."""
    return copy_(input, sampling.randint_like(input, low, high, generator=generator))


def reshaping(
    function: Callable[Concatenate[Tensor, _Arguments], Tensor],
) -> Callable[Concatenate[Tensor, _Arguments], Tensor]:
    """The method that turns a tensor into the view of it that `function` gives."""
    name = f"{function.__name__}_"

    def method(self: Tensor, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Tensor:
        view = function(self, *args, **kwargs)
        if self.requires_grad and (self.is_leaf or not view.requires_grad):
            raise RuntimeError(f"{name}: this tensor's gradient would not fit; use {function.__name__}()")
        record_step(name, self, view, held=(self._array, self._storage))
        self._exchange(view._array)
        self._node, self._leaf = view._node, None
        return self

    return method
