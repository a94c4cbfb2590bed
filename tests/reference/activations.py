"""Activations and softmax."""

import math

import numpy as np

from reference.arrays import double

_erfc = np.vectorize(math.erfc, otypes=[float])


def sigmoid(x):
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


def _gelu(x, slope):
    below = _erfc(-x / math.sqrt(2)) / 2
    return x * below, below + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi)


def _gelu_tanh(x, slope):
    rate = 2 * math.sqrt(2 / math.pi)
    inner = rate * (x + 0.044715 * x**3)
    gate = sigmoid(inner)  # (1 + tanh(inner / 2)) / 2
    return x * gate, gate + x * gate * sigmoid(-inner) * rate * (1 + 3 * 0.044715 * x * x)


# Each gives its value and its derivative.
ACTIVATIONS = {
    "relu": lambda x, slope: (np.maximum(x, 0), np.where(x <= 0, 0.0, 1.0)),
    "leaky_relu": lambda x, slope: (np.where(x > 0, x, slope * x), np.where(x > 0, 1.0, slope)),
    "sigmoid": lambda x, slope: (sigmoid(x), sigmoid(x) * sigmoid(-x)),
    "tanh": lambda x, slope: (np.tanh(x), 4 * sigmoid(2 * x) * sigmoid(-2 * x)),
    "gelu": _gelu,
    "gelu_tanh": _gelu_tanh,
    "silu": lambda x, slope: (x * sigmoid(x), sigmoid(x) * (1 + x * sigmoid(-x))),
}


def activation(x, *, kind, slope=0.01):
    result, derivative = ACTIVATIONS[kind](double(x), slope)
    return result, lambda grad: (grad * derivative,)


def log_softmax(x, *, dim=-1):
    shifted = double(x) - np.max(x, dim, keepdims=True)
    result = shifted - np.log(np.exp(shifted).sum(dim, keepdims=True))
    return result, lambda grad: (grad - np.exp(result) * double(grad).sum(dim, keepdims=True),)


def softmax(x, *, dim=-1):
    result = np.exp(log_softmax(x, dim=dim)[0])
    return result, lambda grad: (result * (grad - (grad * result).sum(dim, keepdims=True)),)
