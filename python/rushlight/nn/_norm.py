"""Batch normalisation."""

import math
from typing import Any, ClassVar

import numpy as np

from rushlight import _fusion
from rushlight._autograd.variable import shape_of
from rushlight._tensor import Tensor
from rushlight._tensor.operands import as_input, wrap
from rushlight.nn import init
from rushlight.nn._arguments import count, settings, shape_error
from rushlight.nn._module import Module
from rushlight.nn.parameter import Parameter, check_placement, filled


def _normalize(
    layer: object,
    x: Tensor,
    mean: Tensor | None,
    var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    shape = shape_of(x)
    if not eps >= 0:
        raise ValueError(f"batch_norm: eps must be 0 or more, not {eps}")
    if training and shape[0] == 1 and math.prod(shape[2:]) == 1:
        cause = "expected more than 1 value per channel when training; use a larger batch, or call .eval()"
        raise shape_error(layer, x, cause)
    try:
        result: Tensor = _fusion.batch_norm(x, mean, var, weight, bias, training, momentum, eps)
    except ValueError as error:
        wrong = [t.numel() for t in (mean, var, weight, bias) if t is not None and t.numel() != shape[1]]
        raise shape_error(layer, x, f"expected {wrong[0]} channels" if wrong else error) from None
    return result


def batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """See `BatchNorm2d`. input: (N, C), (N, C, L) or (N, C, H, W); the other tensors: (C,)."""
    x = as_input(input)
    if not 2 <= x.ndim <= 4:
        raise shape_error("batch_norm", x, "expected (N, C), (N, C, L) or (N, C, H, W)")
    if (running_mean is None) != (running_var is None) or (running_mean is None and not training):
        raise ValueError("batch_norm: give both running_mean and running_var or, in training, neither")
    mean, var, weight, bias = (
        t if t is None else as_input(t) for t in (running_mean, running_var, weight, bias)
    )
    return _normalize("batch_norm", x, mean, var, weight, bias, bool(training), momentum, eps)


class _BatchNorm(Module):
    _layouts: ClassVar[dict[int, str]]  # of the input, by its number of dimensions
    weight: Parameter | None
    bias: Parameter | None
    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        check_placement(type(self).__name__, device=device, dtype=dtype)
        self.num_features = count(type(self).__name__, "num_features", num_features, 1)
        self.eps = eps
        self.momentum = momentum
        self.affine = affine
        self.track_running_stats = track_running_stats
        shape = (self.num_features,)
        self.register_parameter("weight", Parameter(filled(shape)) if affine else None)
        self.register_parameter("bias", Parameter(filled(shape)) if affine and bias else None)
        self.register_buffer("running_mean", filled(shape) if track_running_stats else None)
        self.register_buffer("running_var", filled(shape) if track_running_stats else None)
        self.register_buffer(
            "num_batches_tracked", wrap(np.zeros((), np.int64)) if track_running_stats else None
        )
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        _fill((self.running_mean, 0), (self.running_var, 1), (self.num_batches_tracked, 0))

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        _fill((self.weight, 1), (self.bias, 0))

    def forward(self, input: Any) -> Tensor:
        x = as_input(input)
        if len(shape_of(x)) not in self._layouts:
            layouts = " or ".join(self._layouts.values()).format(C=self.num_features)
            raise shape_error(self, x, f"expected {layouts}")
        mean, var, batches, momentum = self.running_mean, self.running_var, None, self.momentum
        training = self.training
        if training and self.track_running_stats:
            batches = self.num_batches_tracked
        elif training:
            mean = var = None
        if momentum is None:
            momentum = 0.0 if batches is None else 1 / (int(batches._value()) + 1)
        from_batch = training or mean is None
        result = _normalize(self, x, mean, var, self.weight, self.bias, from_batch, momentum, self.eps)
        if batches is not None:
            counter = batches._writable()
            counter[()] = counter.item() + 1
        return result

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, {settings(self, 'eps', 'momentum', 'affine')}, "
            f"bias={self.bias is not None}, {settings(self, 'track_running_stats')}"
        )


def _fill(*pairs: tuple[Tensor | None, float]) -> None:
    for tensor, value in pairs:
        if tensor is not None:
            init.constant_(tensor, value)


class BatchNorm1d(_BatchNorm):
    """`BatchNorm2d` for (N, C) or (N, C, L)."""

    _layouts: ClassVar = {2: "(N, {C})", 3: "(N, {C}, L)"}


class BatchNorm2d(_BatchNorm):
    """`(x - mean) / sqrt(variance + eps) * weight + bias`, per channel of (N, C, H, W).

    Training uses the batch's statistics, and moves the running ones toward them by `momentum` (None
    keeps their plain average). Evaluation uses the running ones.
    """

    _layouts: ClassVar = {4: "(N, {C}, H, W)"}
