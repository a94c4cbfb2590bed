"""The layers that multiply by a weight: convolution and the linear layer."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from rushlight import _native
from rushlight._ops.base import Array, Gradients, Op
from rushlight._ops.chain import Stages

# (stride h, stride w, padding top, left, bottom, right, dilation h, dilation w, groups).
# One-dimensional convolution has height 1.
Geometry: TypeAlias = tuple[int, int, int, int, int, int, int, int, int]


class Weighted(Op):
    """Its inputs are (x, weight, bias)."""

    fresh_gradients = True

    def __init__(self, x: Any, weight: Array, bias: Array | None, geometry: Any) -> None:
        self.x = x
        self.weight = weight
        self.bias = bias
        self.geometry = geometry
        self.cache: _native.WeightCache | None = None  # packed weights, while they cannot change
        self.before: Stages | None = None  # stages that a convolution applies to `x` as it reads

    def run(self, after: Stages | None) -> Array:
        """The layer's result, taken through the stages `after`."""
        raise NotImplementedError


class Convolution(Weighted):
    name = "conv"

    def run(self, after: Stages | None) -> Array:
        return _native.conv_forward(
            self.x, self.weight, self.bias, self.geometry, self.before, after, self.cache
        )

    def arguments(self, after: Stages | None) -> tuple[Any, ...]:
        """This layer as an entry of `_native.conv_sequence`."""
        return self.weight, self.bias, self.geometry, self.before, after, self.cache

    def run_with_moments(self) -> tuple[Array, Array]:
        """The result, and its mean and variance per channel."""
        return _native.conv_forward_with_moments(
            self.x, self.weight, self.bias, self.geometry, self.before, self.cache
        )

    def backward_in_place(
        self, grad: Array, needs: Sequence[bool], owned: bool, total: Array | None
    ) -> Gradients:
        return _native.conv_backward(self.x, self.weight, self.geometry, self.before, grad, needs, total)


class Linear(Weighted):
    name = "linear"

    def run(self, after: Stages | None) -> Array:
        return _native.linear_forward(self.x, self.weight, self.bias, after, self.cache)

    def backward_in_place(
        self, grad: Array, needs: Sequence[bool], owned: bool, total: Array | None
    ) -> Gradients:
        return _native.linear_backward(self.x, self.weight, grad, needs)
