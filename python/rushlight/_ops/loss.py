"""Losses. The kernel that finds a loss also finds its gradient, so backward only has to scale it."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from rushlight import _native
from rushlight._ops.base import Array, Gradients, Op, Shape
from rushlight._ops.formula import evaluate
from rushlight._ops.numerics import OperandError

Reduction: TypeAlias = Literal["none", "mean", "sum"]
PointwiseKind: TypeAlias = Literal["bce_with_logits", "bce", "mse", "l1"]

POINTWISE_NAMES = {
    "bce_with_logits": "binary_cross_entropy_with_logits",
    "bce": "binary_cross_entropy",
    "mse": "mse_loss",
    "l1": "l1_loss",
}


def pairs(a: Shape, b: Shape) -> bool:
    """Whether one shape is (N,) and the other (N, 1)."""
    return len(a) + len(b) == 3 and (a == (*b, 1) or b == (*a, 1))


class _Loss(Op):
    fresh_gradients = True
    reduction: Reduction
    gradient: Array | None  # by the first input, until a backward pass takes it

    def _evaluate(self, with_grad: bool) -> tuple[Array, Array | None]:
        raise NotImplementedError

    def _take_gradient(self, upstream: Array) -> Array:
        """The tape may overwrite what it is given, so a second backward pass computes it again."""
        gradient, self.gradient = self.gradient, None
        if gradient is None:
            gradient = self._evaluate(True)[1]
            assert gradient is not None
        if upstream.ndim or upstream.item() != 1:
            evaluate(np.multiply, (gradient, upstream), None, gradient)
        return gradient

    def options(self) -> dict[str, Any]:
        return {"reduction": self.reduction}


class PointwiseLoss(_Loss):
    """Its inputs are (x, target, weight, pos_weight)."""

    reads = (0, 1, 2, 3)

    def __init__(self, kind: PointwiseKind, reduction: Reduction, with_grad: bool) -> None:
        self.name = POINTWISE_NAMES[kind]
        self.kind: PointwiseKind = kind
        self.reduction = reduction
        self.with_grad = with_grad

    def forward(self, *arrays: Any) -> Array:
        x, target, weight, pos_weight = arrays
        self.target_shape = target.shape
        if target.shape != x.shape:
            if not pairs(x.shape, target.shape):
                raise OperandError(
                    f"{self.name}: the input has shape {x.shape} but the target {target.shape}; "
                    "they must be equal, or be (N, 1) and (N,)"
                )
            target = target.reshape(x.shape)
        self.x, self.target = x, target
        self.weight = None if weight is None else self._spread(weight, "weight")
        self.pos_weight = None if pos_weight is None else self._spread(pos_weight, "pos_weight")
        loss, self.gradient = self._evaluate(self.with_grad)
        return loss

    def _spread(self, factor: Array, role: str) -> Array:
        shape = self.x.shape
        if pairs(shape, factor.shape) and factor.size == self.x.size:
            return factor.reshape(shape)
        try:
            return np.broadcast_to(factor, shape)
        except ValueError:
            raise OperandError(
                f"{self.name}: a {role} of shape {factor.shape} does not broadcast to the input's {shape}"
            ) from None

    def _evaluate(self, with_grad: bool) -> tuple[Array, Array | None]:
        return _native.pointwise_loss(
            self.kind, self.x, self.target, self.weight, self.pos_weight, self.reduction, with_grad
        )

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        by_x = self._take_gradient(grad)
        if not needs[1]:
            return by_x, None, None, None
        if self.kind in ("mse", "l1"):
            by_target = -by_x
        else:  # cross-entropy is linear in the target
            count = max(self.x.size, 1) if self.reduction == "mean" else 1
            by_target = (self._losses_at(1.0) - self._losses_at(0.0)) * grad / count
        return by_x, by_target.reshape(self.target_shape), None, None

    def _losses_at(self, target: float) -> Array:
        full = np.full(self.x.shape, target, np.float32)
        return _native.pointwise_loss(self.kind, self.x, full, self.weight, self.pos_weight, "none", False)[0]


class ClassLoss(_Loss):
    """Its inputs are (x, labels, weight), with x of shape (C,), (N, C) or (N, C, d...)."""

    reads = (0, 1, 2)

    def __init__(
        self, softmax: bool, ignore_index: int, label_smoothing: float, reduction: Reduction, with_grad: bool
    ) -> None:
        self.name = "cross_entropy" if softmax else "nll_loss"
        self.softmax = softmax
        self.ignore_index = ignore_index
        self.label_smoothing = label_smoothing
        self.reduction = reduction
        self.with_grad = with_grad

    def forward(self, *arrays: Any) -> Array:
        x, labels, self.weight = arrays
        self.batched = x.ndim > 1
        positions = x.shape[:1] + x.shape[2:] if x.ndim > 1 else ()
        if labels.shape != positions or not x.ndim:
            if not (pairs(positions, labels.shape) or (x.ndim == 1 and labels.shape == (1,))):
                raise OperandError(
                    f"{self.name}: the input has shape {x.shape} but the labels {labels.shape}; an input "
                    "(N, C, d...) takes labels (N, d...)"
                )
            labels = labels.reshape(positions)
        if labels.dtype.kind == "f":
            labels = self._whole_numbers(labels)
        self.scores, self.labels = (x, labels) if positions else (x[None], labels[None])
        loss, self.gradient = self._evaluate(self.with_grad)
        return loss.reshape(positions) if self.reduction == "none" else loss

    def _whole_numbers(self, labels: Array) -> Array:
        with np.errstate(invalid="ignore"):
            whole = labels.astype(np.int64)
        wrong = whole != labels
        if wrong.any():
            raise OperandError(
                f"{self.name}: class labels must be whole numbers, but one is {labels[wrong][0]}"
            )
        return whole

    def _evaluate(self, with_grad: bool) -> tuple[Array, Array | None]:
        return _native.class_loss(
            self.scores,
            self.labels,
            self.weight,
            self.ignore_index,
            self.label_smoothing,
            self.softmax,
            self.reduction,
            with_grad,
        )

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        by_x = self._take_gradient(grad[:, None] if grad.ndim else grad)
        return by_x if self.batched else by_x[0], None, None

    def options(self) -> dict[str, Any]:
        return super().options() | {
            "ignore_index": self.ignore_index,
            "label_smoothing": self.label_smoothing,
        }
