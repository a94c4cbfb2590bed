"""Loss functions and their layers.

`reduction` is "mean", "sum" or "none"; `size_average` and `reduce` are its older spelling. Shapes (N, 1)
and (N,) pair up, and any other mismatch between input and target raises instead of broadcasting.
"""

from typing import Any

from rushlight._autograd.modes import current
from rushlight._ops.loss import ClassLoss, PointwiseKind, PointwiseLoss
from rushlight._tensor import Tensor, as_input
from rushlight._tensor.operands import apply
from rushlight.nn._activations import log_softmax
from rushlight.nn._module import Module

_REDUCTIONS = ("mean", "sum", "none")


def _reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> Any:
    if size_average is not None or reduce is not None:
        if reduce is not None and not reduce:
            return "none"
        return "mean" if size_average is None or size_average else "sum"
    if reduction not in _REDUCTIONS:
        raise ValueError(f"loss: reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    return reduction


def _weights(weight: Any) -> Tensor | None:
    if weight is None:
        return None
    tensor = as_input(weight)
    if current().tracking and tensor._edge() is not None:
        raise ValueError("loss: a weight gets no gradient here, yet requires one; pass weight.detach()")
    return tensor


def _pointwise(
    kind: PointwiseKind, input: Any, target: Any, reduction: Any, weight: Any = None, pos_weight: Any = None
) -> Tensor:
    x = as_input(input)
    if weight is not None or pos_weight is not None:
        weight, pos_weight = _weights(weight), _weights(pos_weight)
    op = PointwiseLoss(kind, reduction, current().tracking and x._edge() is not None)
    return apply(op, x, as_input(target), weight, pos_weight)


def _distance(kind: PointwiseKind, input: Any, target: Any, reduction: Any, weight: Any) -> Tensor:
    if weight is None or reduction != "mean":
        return _pointwise(kind, input, target, reduction, weight)
    x, weights = as_input(input), as_input(weight)
    repeats = x.numel() // max(weights.numel(), 1)
    return _pointwise(kind, x, target, "sum", weights) / (weights.float().sum() * repeats)


def _class_loss(
    softmax: bool, input: Any, target: Any, weight: Any, ignore_index: int, reduction: Any, smoothing: float
) -> Tensor:
    x, target, weight = as_input(input), as_input(target), _weights(weight)
    if not 0 <= smoothing <= 1:
        raise ValueError(f"cross_entropy: label_smoothing must be between 0 and 1, not {smoothing}")
    shape = x._shape()
    if softmax and target._shape() == shape and shape:
        if ignore_index >= 0:
            raise ValueError("cross_entropy: ignore_index needs class labels, not probabilities")
        if target.dtype.kind != "f" and shape[min(len(shape) - 1, 1)] == 1:
            raise ValueError(f"cross_entropy: an input {shape} has a single class; use BCEWithLogitsLoss")
        return _probability_loss(x, target.float(), weight, reduction, smoothing)
    op = ClassLoss(softmax, ignore_index, smoothing, reduction, current().tracking and x._edge() is not None)
    return apply(op, x, target, weight)


def _probability_loss(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: str, smoothing: float
) -> Tensor:
    dim = min(x.ndim - 1, 1)
    classes = x.shape[dim]
    if smoothing:
        target = target * (1 - smoothing) + smoothing / classes
    if weight is not None:
        if weight.shape != (classes,):
            raise ValueError(f"cross_entropy: {classes} classes need as many weights, not {weight.shape}")
        target = target * weight.float().reshape(classes, *(1,) * (x.ndim - 2))
    losses = -(log_softmax(x, dim) * target).sum(dim)
    return losses if reduction == "none" else losses.mean() if reduction == "mean" else losses.sum()


def binary_cross_entropy_with_logits(
    input: Any,
    target: Any,
    weight: Any = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Any = None,
) -> Tensor:
    """See `BCEWithLogitsLoss`."""
    reduction = _reduction(size_average, reduce, reduction)
    return _pointwise("bce_with_logits", input, target, reduction, weight, pos_weight)


def binary_cross_entropy(
    input: Any,
    target: Any,
    weight: Any = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """See `BCELoss`."""
    return _pointwise("bce", input, target, _reduction(size_average, reduce, reduction), weight)


def mse_loss(
    input: Any,
    target: Any,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Any = None,
) -> Tensor:
    """(input - target) ** 2. With `weight`, the mean is the weighted mean."""
    return _distance("mse", input, target, _reduction(size_average, reduce, reduction), weight)


def l1_loss(
    input: Any,
    target: Any,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Any = None,
) -> Tensor:
    """abs(input - target). With `weight`, the mean is the weighted mean."""
    return _distance("l1", input, target, _reduction(size_average, reduce, reduction), weight)


def cross_entropy(
    input: Any,
    target: Any,
    weight: Any = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """See `CrossEntropyLoss`."""
    reduction = _reduction(size_average, reduce, reduction)
    return _class_loss(True, input, target, weight, ignore_index, reduction, label_smoothing)


def nll_loss(
    input: Any,
    target: Any,
    weight: Any = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """See `NLLLoss`."""
    reduction = _reduction(size_average, reduce, reduction)
    return _class_loss(False, input, target, weight, ignore_index, reduction, 0.0)


class _Loss(Module):
    def __init__(
        self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
    ) -> None:
        super().__init__()
        self.reduction: str = _reduction(size_average, reduce, reduction)


class _WeightedLoss(_Loss):
    weight: Tensor | None

    def __init__(
        self,
        weight: Any = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self._register_weights("weight", weight)

    def _register_weights(self, name: str, weight: Any) -> None:
        self.register_buffer(name, None if weight is None else as_input(weight))


class MSELoss(_Loss):
    """(input - target) ** 2."""

    def forward(self, input: Any, target: Any) -> Tensor:
        return _pointwise("mse", input, target, self.reduction)


class L1Loss(_Loss):
    """abs(input - target)."""

    def forward(self, input: Any, target: Any) -> Tensor:
        return _pointwise("l1", input, target, self.reduction)


class BCELoss(_WeightedLoss):
    """-weight * (y * log(p) + (1 - y) * log(1 - p)) of probabilities p, with each log at least -100."""

    def forward(self, input: Any, target: Any) -> Tensor:
        return _pointwise("bce", input, target, self.reduction, self.weight)


class BCEWithLogitsLoss(_WeightedLoss):
    """-weight * (pos_weight * y * log(p) + (1 - y) * log(1 - p)) with p = sigmoid(input), in one pass."""

    pos_weight: Tensor | None

    def __init__(
        self,
        weight: Any = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        pos_weight: Any = None,
    ) -> None:
        super().__init__(weight, size_average, reduce, reduction)
        self._register_weights("pos_weight", pos_weight)

    def forward(self, input: Any, target: Any) -> Tensor:
        return _pointwise("bce_with_logits", input, target, self.reduction, self.weight, self.pos_weight)


class NLLLoss(_WeightedLoss):
    """-weight[y] * input[y], for log-probabilities (N, C, d...) and labels y (N, d...).

    The mean divides by the sum of weight[y]. Labels equal to `ignore_index` do not count.
    """

    def __init__(
        self,
        weight: Any = None,
        size_average: bool | None = None,
        ignore_index: int = -100,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(weight, size_average, reduce, reduction)
        self.ignore_index = ignore_index

    def forward(self, input: Any, target: Any) -> Tensor:
        return _class_loss(False, input, target, self.weight, self.ignore_index, self.reduction, 0.0)


class CrossEntropyLoss(_WeightedLoss):
    """`NLLLoss` of the log-softmax of logits (N, C, d...), in one pass.

    The target is labels (N, d...), or class probabilities in the shape of the logits. `label_smoothing`
    is the share of it that is spread evenly over all classes.
    """

    def __init__(
        self,
        weight: Any = None,
        size_average: bool | None = None,
        ignore_index: int = -100,
        reduce: bool | None = None,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(weight, size_average, reduce, reduction)
        self.ignore_index = ignore_index
        self.label_smoothing = label_smoothing

    def forward(self, input: Any, target: Any) -> Tensor:
        return _class_loss(
            True, input, target, self.weight, self.ignore_index, self.reduction, self.label_smoothing
        )
