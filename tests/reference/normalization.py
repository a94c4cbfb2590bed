"""Batch norm over every axis but the second."""

import numpy as np

from reference.arrays import double


def _other_axes(x):
    return (0, *range(2, x.ndim))


def batch_norm(x, weight=None, bias=None, *, statistics=None, eps=1e-5):
    """`statistics` is a fixed (mean, variance); without it, the batch's own are used."""
    x = double(x)
    axes = _other_axes(x)

    def spread(per_channel):
        return np.expand_dims(double(per_channel), axes)

    mean, variance = map(spread, (x.mean(axes), x.var(axes)) if statistics is None else statistics)
    deviation = np.sqrt(variance + eps)
    normal = (x - mean) / deviation
    scale = 1 if weight is None else spread(weight)

    def backward(grad):
        grad = through = double(grad)
        if statistics is None:
            through = grad - spread(grad.mean(axes)) - normal * spread((grad * normal).mean(axes))
        grads = through * scale / deviation, (grad * normal).sum(axes), grad.sum(axes)
        return grads[: 1 + (weight is not None) + (bias is not None)]

    return normal * scale + (0 if bias is None else spread(bias)), backward


def running_statistics(x, mean, variance, momentum=0.1):
    """The running mean and variance after training on `x`."""
    x = double(x)
    axes = _other_axes(x)
    return (
        (1 - momentum) * double(mean) + momentum * x.mean(axes),
        (1 - momentum) * double(variance) + momentum * x.var(axes, ddof=1),
    )
