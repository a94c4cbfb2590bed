"""The mathematics in float64 NumPy, written for clarity and sharing no code with rushlight.

A differentiable function returns `(result, backward)`, where `backward(grad)` gives one gradient for
each array that was passed by position.
"""

from reference.activations import ACTIVATIONS, activation, log_softmax, softmax
from reference.losses import class_loss, pointwise_loss
from reference.normalization import batch_norm, running_statistics
from reference.optimizers import adam, rmsprop, sgd
from reference.pooling import adaptive_avg_pool, avg_pool, contested_maxima, max_pool, pooled_size
from reference.products import conv, linear, matmul
from reference.resampling import warp

__all__ = [
    "ACTIVATIONS",
    "activation",
    "adam",
    "adaptive_avg_pool",
    "avg_pool",
    "batch_norm",
    "class_loss",
    "contested_maxima",
    "conv",
    "linear",
    "log_softmax",
    "matmul",
    "max_pool",
    "pointwise_loss",
    "pooled_size",
    "rmsprop",
    "running_statistics",
    "sgd",
    "softmax",
    "warp",
]
