"""Activation functions and their layers."""

from typing import Any

from rushlight import _fusion
from rushlight._autograd.variable import FLOAT32
from rushlight._ops import chain
from rushlight._tensor import Tensor
from rushlight._tensor.operands import as_input
from rushlight.nn._arguments import in_place, settings
from rushlight.nn._module import Module

_GELU_KINDS = {"none": chain.GELU, "tanh": chain.GELU_TANH}


def _activate(input: Any, kind: int, inplace: bool = False, slope: float = 0.0) -> Tensor:
    if inplace:
        return _activate_in_place(input, kind, slope)
    result: Tensor = _fusion.activation(as_input(input), kind, slope)
    return result


def _activate_in_place(input: Any, kind: int, slope: float) -> Tensor:
    return in_place(input, lambda x: _fusion.activation(x, kind, slope))


def _gelu_kind(approximate: str) -> int:
    if approximate not in _GELU_KINDS:
        raise ValueError(f"gelu: approximate must be 'none' or 'tanh', not {approximate!r}")
    return _GELU_KINDS[approximate]


def _softmax(input: Any, dim: int | None, dtype: Any, log: bool) -> Tensor:
    x = as_input(input)
    if dim is None:  # PyTorch's guess at the axis of the classes
        dim = 0 if x.ndim in (0, 1, 3) else 1
    return (x.log_softmax if log else x.softmax)(dim, FLOAT32 if dtype is None else dtype)


def relu(input: Any, inplace: bool = False) -> Tensor:
    """max(x, 0)."""
    return _activate(input, chain.RELU, inplace)


def leaky_relu(input: Any, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """x where it is positive, and `negative_slope * x` elsewhere."""
    return _activate(input, chain.LEAKY_RELU, inplace, float(negative_slope))


def sigmoid(input: Any) -> Tensor:
    """1 / (1 + exp(-x))."""
    return _activate(input, chain.SIGMOID)


def tanh(input: Any) -> Tensor:
    return _activate(input, chain.TANH)


def gelu(input: Any, approximate: str = "none") -> Tensor:
    """x times the normal distribution function of x, or with "tanh" the usual approximation of that."""
    return _activate(input, _gelu_kind(approximate))


def silu(input: Any, inplace: bool = False) -> Tensor:
    """x * sigmoid(x)."""
    return _activate(input, chain.SILU, inplace)


def softmax(input: Any, dim: int | None = None, *, dtype: Any = None) -> Tensor:
    """exp(x) / sum(exp(x)) along `dim`."""
    return _softmax(input, dim, dtype, False)


def log_softmax(input: Any, dim: int | None = None, *, dtype: Any = None) -> Tensor:
    """The logarithm of `softmax`, without its underflow."""
    return _softmax(input, dim, dtype, True)


class _InPlaceActivation(Module):
    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def extra_repr(self) -> str:
        return "inplace=True" if self.inplace else ""


class ReLU(_InPlaceActivation):
    """max(x, 0)."""

    def forward(self, input: Any) -> Tensor:
        if self.inplace:
            return _activate_in_place(input, chain.RELU, 0.0)
        result: Tensor = _fusion.activation(as_input(input), chain.RELU)
        return result


class LeakyReLU(_InPlaceActivation):
    """x where it is positive, and `negative_slope * x` elsewhere."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.negative_slope = negative_slope

    def forward(self, input: Any) -> Tensor:
        return _activate(input, chain.LEAKY_RELU, self.inplace, float(self.negative_slope))

    def extra_repr(self) -> str:
        return settings(self, "negative_slope") + (", inplace=True" if self.inplace else "")


class SiLU(_InPlaceActivation):
    """x * sigmoid(x)."""

    def forward(self, input: Any) -> Tensor:
        return _activate(input, chain.SILU, self.inplace)


class Sigmoid(Module):
    """1 / (1 + exp(-x))."""

    def forward(self, input: Any) -> Tensor:
        return _activate(input, chain.SIGMOID)


class Tanh(Module):
    """The hyperbolic tangent."""

    def forward(self, input: Any) -> Tensor:
        return _activate(input, chain.TANH)


class GELU(Module):
    """x times the normal distribution function of x, or with "tanh" the usual approximation of that."""

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        _gelu_kind(approximate)
        self.approximate = approximate

    def forward(self, input: Any) -> Tensor:
        return gelu(input, self.approximate)

    def extra_repr(self) -> str:
        return settings(self, "approximate")


class _AlongDimension(Module):
    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim

    def extra_repr(self) -> str:
        return settings(self, "dim")


class Softmax(_AlongDimension):
    """exp(x) / sum(exp(x)) along `dim`."""

    def forward(self, input: Any) -> Tensor:
        return softmax(input, self.dim)


class LogSoftmax(_AlongDimension):
    """The logarithm of `Softmax`, without its underflow."""

    def forward(self, input: Any) -> Tensor:
        return log_softmax(input, self.dim)
