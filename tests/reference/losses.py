"""Losses, differentiated by the prediction."""

import numpy as np

from reference.activations import log_softmax, sigmoid
from reference.arrays import double


def _bce_with_logits(x, target, pos_weight):
    positive, negative = pos_weight * target, 1 - target
    losses = positive * np.logaddexp(0, -x) + negative * np.logaddexp(0, x)
    return losses, negative * sigmoid(x) - positive * sigmoid(-x)


def _bce(x, target, pos_weight):
    with np.errstate(divide="ignore"):
        losses = -target * np.maximum(np.log(x), -100) - (1 - target) * np.maximum(np.log1p(-x), -100)
    return losses, (x - target) / np.maximum(x * (1 - x), 1e-12)


_POINTWISE = {
    "bce_with_logits": _bce_with_logits,
    "bce": _bce,
    "mse": lambda x, target, pos_weight: ((x - target) ** 2, 2 * (x - target)),
    "l1": lambda x, target, pos_weight: (np.abs(x - target), np.sign(x - target)),
}


def _reduced(losses, reduction, count):
    """The loss, and its derivative by each of `losses`."""
    share = 1 / np.float64(count) if reduction == "mean" else 1
    return losses if reduction == "none" else losses.sum() * share, share


def pointwise_loss(x, *, kind, target, weight=1, pos_weight=1, reduction="mean"):
    losses, slopes = _POINTWISE[kind](double(x), double(target), double(pos_weight))
    loss, share = _reduced(losses * weight, reduction, losses.size)
    return loss, lambda grad: (slopes * weight * share * grad,)


def class_loss(
    x, *, target, softmax=True, weight=None, ignore_index=-100, label_smoothing=0, reduction="mean"
):
    """x: (N, C) logits or, without `softmax`, log-probabilities; target: (N,) labels."""
    classes = x.shape[1]
    weight = np.ones(classes) if weight is None else double(weight)
    logs, through_softmax = log_softmax(x) if softmax else (double(x), lambda grad: (grad,))
    counts = (target != ignore_index)[:, None]
    chosen = (target[:, None] == np.arange(classes)) * counts * weight
    mass = (1 - label_smoothing) * chosen + label_smoothing / classes * counts * weight
    loss, share = _reduced(-(mass * np.where(mass == 0, 0, logs)).sum(1), reduction, chosen.sum())
    return loss, lambda grad: through_softmax(-mass * share * np.reshape(grad, (-1, 1)))
