"""Batch norm -> residual add -> activation -> pooling -> dropout, as one pass with any stages off."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from rushlight import _native
from rushlight._ops.base import Array, Gradients, Op

# The order of csrc/kernels/api.h.
ACTIVATIONS = ("identity", "relu", "leaky_relu", "sigmoid", "tanh", "gelu", "gelu_tanh", "silu")
IDENTITY, RELU, LEAKY_RELU, SIGMOID, TANH, GELU, GELU_TANH, SILU = range(len(ACTIVATIONS))
POOLS = ("max_pool", "avg_pool", "adaptive_avg_pool")
MAX_POOL, AVG_POOL, ADAPTIVE_AVG_POOL = range(len(POOLS))

# (kind, kernel, stride, padding and dilation each as height then width, ceil_mode, count_include_pad,
# divisor or 0). Adaptive pooling has its output size in place of the kernel. One-dimensional
# pooling has height 1.
Pool: TypeAlias = tuple[int, int, int, int, int, int, int, int, int, bool, bool, int]
Dropout: TypeAlias = tuple[float, float, int]  # (probability of a zero, factor for the rest, key)
Stages: TypeAlias = tuple[Array | None, bool, Array | None, int, float, Pool | None, Dropout | None]


class Chain(Op):
    """Its inputs are (source, batch-norm weight, batch-norm bias, residual).

    Backward recomputes the stages from the source instead of storing their results.
    """

    fresh_gradients = True

    def __init__(self, source: Any) -> None:
        self.source = source
        self.norm: Array | None = None  # from `_native.norm_coefficients`
        self.batch_statistics = False
        self.residual: Array | None = None
        self.activation = IDENTITY
        self.slope = 0.0
        self.pool: Pool | None = None
        self.dropout: Dropout | None = None
        self.winners: Array | None = None  # the source's value at each maximum

    def copy(self) -> Chain:
        twin = Chain(self.source)
        twin.norm = self.norm
        twin.batch_statistics = self.batch_statistics
        twin.residual = self.residual
        twin.activation = self.activation
        twin.slope = self.slope
        twin.pool = self.pool
        twin.dropout = self.dropout
        return twin

    def last_stage(self, source: Array) -> Chain:
        """The last of two or more stages alone, reading `source`."""
        last = Chain(source)
        if self.dropout is not None:
            last.dropout = self.dropout
        elif self.pool is not None:
            last.pool = self.pool
        elif self.activation != IDENTITY:
            last.activation, last.slope = self.activation, self.slope
        else:
            last.residual = self.residual
        return last

    def stages(self) -> Stages:
        return (
            self.norm,
            self.batch_statistics,
            self.residual,
            self.activation,
            self.slope,
            self.pool,
            self.dropout,
        )

    def label(self) -> str:
        names = [
            self.norm is not None and "batch_norm",
            self.residual is not None and "add",
            self.activation != IDENTITY and ACTIVATIONS[self.activation],
            self.pool is not None and POOLS[self.pool[0]],
            self.dropout is not None and "dropout",
        ]
        return " + ".join([name for name in names if name])

    def run(self, for_backward: bool) -> Array:
        result, winners = _native.chain_forward(self.source, self.stages(), for_backward)
        if for_backward:
            self.winners = winners
        return result

    def backward_in_place(
        self, grad: Array, needs: Sequence[bool], owned: bool, total: Array | None
    ) -> Gradients:
        return _native.chain_backward(self.source, self.stages(), self.winners, grad, needs, owned)
