"""Reductions over any set of axes, and the running sum along one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight import _native
from rushlight._ops.base import Array, Gradients, Op, Shape
from rushlight._ops.formula import constant, evaluate
from rushlight._ops.numerics import OperandError, count, quiet, reduced, total


class Reduction(Op):
    """`reduce` and `spread` see the reduced axes with size 1, so that everything broadcasts."""

    def __init__(self, name: str, axes: Shape, keepdim: bool) -> None:
        self.name = name
        self.axes = axes  # ascending, none negative
        self.keepdim = keepdim

    def reduce(self, x: Array) -> Any:
        raise NotImplementedError

    def spread(self, grad: Array, x: Any, y: Any) -> Any:
        """The input's gradient, or something that broadcasts to it. `y` is the result."""
        raise NotImplementedError

    def forward(self, *arrays: Array) -> Array:
        (x,) = arrays
        y = np.asarray(self.reduce(x), order="C")
        self.shape, self.kept_shape = x.shape, y.shape
        self.saved = (x if self.reads else None, y if self.reads_result else None)
        return y if self.keepdim else y.squeeze(self.axes)

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        spread = self.spread(grad.reshape(self.kept_shape), *self.saved)
        return (spread if spread.shape == self.shape else np.broadcast_to(spread, self.shape),)

    def options(self) -> dict[str, Any]:
        return {"dim": self.axes, "keepdim": self.keepdim}


class Sum(Reduction):
    def reduce(self, x: Array) -> Any:
        return total(x, self.axes)

    def spread(self, grad: Array, x: Any, y: Any) -> Any:
        return grad


class Mean(Reduction):
    def reduce(self, x: Array) -> Any:
        return reduced("sum", x, self.axes, count(x.shape, self.axes))

    def spread(self, grad: Array, x: Any, y: Any) -> Any:
        return grad / count(self.shape, self.axes)


class Product(Reduction):
    reads = (0,)

    @quiet
    def reduce(self, x: Array) -> Any:
        return x.prod(self.axes, x.dtype if x.dtype.kind == "f" else np.int64, keepdims=True)

    def spread(self, grad: Array, x: Any, y: Any) -> Any:
        zero = x == 0
        factors = np.where(zero, 1, x)
        others = factors.prod(self.axes, np.float64, keepdims=True) / factors
        return grad * np.where(total(zero, self.axes) > zero, 0, others).astype(x.dtype)


def _wins(x: Any, extreme: Any) -> Any:
    return (x == extreme) | np.isnan(x)


def _shared(grad: Array, winners: Array, axes: Shape) -> Any:
    return evaluate(
        np.where,
        (winners, np.asarray(grad / total(winners, axes).astype(grad.dtype)), constant(0, grad.dtype)),
    )


class Extreme(Reduction):
    """ "amax" or "amin". Ties share the gradient."""

    reads = (0,)
    reads_result = True

    def reduce(self, x: Array) -> Any:
        if count(x.shape, self.axes) == 0:
            raise OperandError(f"{self.name}: there are no values along dims {self.axes} of shape {x.shape}")
        if x.dtype.kind == "f":
            return reduced("amax" if self.name == "amax" else "amin", x, self.axes)
        return (np.maximum if self.name == "amax" else np.minimum).reduce(x, self.axes, keepdims=True)

    def spread(self, grad: Array, x: Any, y: Any) -> Any:
        return _shared(grad, evaluate(_wins, (x, y)), self.axes)


class Truth(Reduction):
    """ "any" or "all"."""

    def reduce(self, x: Array) -> Any:
        return (np.any if self.name == "any" else np.all)(x, self.axes, keepdims=True)


def _finite(peak: Any) -> Any:
    return np.where(np.isfinite(peak), peak, 0)


def _exp_below(x: Any, peak: Any) -> Any:
    return np.exp(x - peak)


def _log_above(sums: Any, peak: Any) -> Any:
    return np.log(sums) + peak


class LogSumExp(Reduction):
    reads = (0,)

    def _shifted(self, x: Array) -> tuple[Array, Array]:
        peak = evaluate(_finite, (reduced("amax", x, self.axes),))
        return evaluate(_exp_below, (x, peak)), peak

    def reduce(self, x: Array) -> Any:
        terms, peak = self._shifted(x)
        return evaluate(_log_above, (total(terms, self.axes), peak))

    def spread(self, grad: Array, x: Any, y: Any) -> Any:
        terms, _ = self._shifted(x)
        return evaluate(np.multiply, (terms, np.asarray(grad / total(terms, self.axes))), None, terms)


def _centred(x: Any, mean: Any, rest: Any) -> Any:
    return x - mean - rest


def _rest(exact: Any, rounded: Any) -> Any:
    return (exact - rounded).astype(rounded.dtype)


def _root(square: Any, model: Any) -> Any:
    return np.sqrt(square).astype(model.dtype)


def _scaled_centred(x: Any, mean: Any, rest: Any, factor: Any) -> Any:
    return _centred(x, mean, rest) * factor


class Variance(Reduction):
    """ "var" or "std". The mean is taken off in two parts, so that a large one costs no digits."""

    reads = (0,)
    reads_result = True
    correction = 1.0

    def _divisor(self, x: Array) -> float:
        return max(count(x.shape, self.axes) - self.correction, 0)

    def reduce(self, x: Array) -> Any:
        exact = reduced("sum", x, self.axes, count(x.shape, self.axes), True)
        mean = exact.astype(x.dtype)
        self.mean = mean, evaluate(_rest, (exact, mean))
        centred = evaluate(_centred, (x, *self.mean))
        if self.name == "var":
            return reduced("sum_of_squares", centred, self.axes, self._divisor(x))
        variance = reduced("sum_of_squares", centred, self.axes, self._divisor(x), True)
        return evaluate(_root, (variance, mean))

    def spread(self, grad: Array, x: Any, y: Any) -> Any:
        factor = 2 * grad if self.name == "var" else np.where(y == 0, 0, grad / y)
        return evaluate(_scaled_centred, (x, *self.mean, np.asarray(factor / self._divisor(x))))

    def options(self) -> dict[str, Any]:
        return {**super().options(), "correction": self.correction}


def _euclidean_gradient(g: Any, x: Any, norm: Any) -> Any:
    return g * np.where(x == 0, 0, x / norm)


class Norm(Reduction):
    """The vector p-norm, in float64 so that the powers of float32 values do not overflow."""

    reads = (0,)
    reads_result = True
    p = 2.0

    @quiet
    def reduce(self, x: Array) -> Any:
        if self.p == 2:
            return np.sqrt(reduced("sum_of_squares", x, self.axes, wide=True)).astype(x.dtype)
        if self.p == math.inf:
            return np.abs(x).max(self.axes, keepdims=True, initial=0)
        if self.p == -math.inf:
            return np.abs(x).min(self.axes, keepdims=True, initial=np.inf)
        if self.p == 0:
            return total(x != 0, self.axes).astype(x.dtype)
        powers = np.asarray(np.abs(x, dtype=np.float64) ** self.p)
        return (total(powers, self.axes) ** (1 / self.p)).astype(x.dtype)

    def spread(self, grad: Array, x: Any, y: Any) -> Any:
        if math.isinf(self.p):
            return np.sign(x) * _shared(grad, evaluate(_wins, (np.asarray(np.abs(x)), y)), self.axes)
        if self.p == 0:
            return np.zeros_like(x)
        if self.p == 2:
            return evaluate(_euclidean_gradient, (grad, x, np.where(y == 0, np.inf, y)))
        slope = np.sign(x) * (np.abs(x) / y) ** (self.p - 1)
        return grad * np.where((x == 0) | (y == 0), 0, slope)

    def options(self) -> dict[str, Any]:
        return {**super().options(), "p": self.p}


class CumulativeSum(Op):
    name = "cumsum"

    def __init__(self, axis: int) -> None:
        self.axis = axis

    @quiet
    def forward(self, *arrays: Array) -> Array:
        (x,) = arrays
        if x.dtype == np.float32 and x.ndim:
            return _native.running_sum(x, self.axis)
        if x.dtype.kind != "f":
            return np.asarray(x.cumsum(self.axis, np.int64).reshape(x.shape), order="C")
        return np.asarray(x.cumsum(self.axis, np.float64).reshape(x.shape), x.dtype, order="C")

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        return (np.flip(self.forward(np.flip(grad, self.axis)), self.axis) if grad.ndim else grad,)

    def options(self) -> dict[str, Any]:
        return {"dim": self.axis}
