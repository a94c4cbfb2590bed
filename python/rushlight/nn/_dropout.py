"""Dropout of elements and of whole channels."""

from collections.abc import Callable
from typing import Any

from rushlight import _fusion
from rushlight._random import next_key
from rushlight._tensor import Tensor, as_input
from rushlight.nn._arguments import borrowed, in_place, settings, shape_error
from rushlight.nn._module import Module
from rushlight.nn.parameter import filled


def _check(p: float) -> float:
    if not 0 <= p <= 1:
        raise ValueError(f"dropout: the probability must be between 0 and 1, not {p}")
    return p


def _drop_elements(x: Tensor, p: float, factor: float) -> Tensor:
    result: Tensor = _fusion.dropout(x, (p, factor, next_key()))
    return result


def _drop_channels(x: Tensor, p: float, factor: float) -> Tensor:
    if x.ndim < 2:
        raise shape_error("dropout2d", x, "expected (N, C, H, W)")
    mask = _drop_elements(filled(x._shape()[:2], 1.0), p, factor)
    return x.float() * mask.reshape(*mask.shape, *(1,) * (x.ndim - 2))


def _dropout(
    drop: Callable[[Tensor, float, float], Tensor],
    input: Any,
    p: float,
    training: bool,
    inplace: bool,
    inverted: bool,
) -> Tensor:
    if _check(p) == 0 or (inverted and not training):
        return borrowed(input)

    def compute(x: Tensor) -> Tensor:
        if not training:
            return x.float() * (1 - float(p))
        return drop(x, p, 1 / (1 - p) if inverted and p < 1 else 1.0)

    return in_place(input, compute) if inplace else compute(as_input(input))


def dropout(
    input: Any, p: float = 0.5, training: bool = True, inplace: bool = False, inverted: bool = True
) -> Tensor:
    """See `Dropout`."""
    return _dropout(_drop_elements, input, p, training, inplace, inverted)


def dropout2d(
    input: Any, p: float = 0.5, training: bool = True, inplace: bool = False, inverted: bool = True
) -> Tensor:
    """See `Dropout2d`."""
    return _dropout(_drop_channels, input, p, training, inplace, inverted)


class _Dropout(Module):
    def __init__(self, p: float = 0.5, inplace: bool = False, inverted: bool = True) -> None:
        super().__init__()
        self.p = _check(p)
        self.inplace = inplace
        self.inverted = inverted

    def extra_repr(self) -> str:
        return settings(self, "p", "inplace") + ("" if self.inverted else ", inverted=False")


class Dropout(_Dropout):
    """In training, zeroes each element with probability `p` and scales the rest by 1 / (1 - p).

    `inverted=False` is the classic form, which instead scales by 1 - p in evaluation.
    """

    def forward(self, input: Any) -> Tensor:
        return _dropout(_drop_elements, input, self.p, self.training, self.inplace, self.inverted)


class Dropout2d(_Dropout):
    """`Dropout` of whole channels of (N, C, ...), drawn anew for each sample."""

    def forward(self, input: Any) -> Tensor:
        return _dropout(_drop_channels, input, self.p, self.training, self.inplace, self.inverted)
