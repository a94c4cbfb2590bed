"""Ways to fill a parameter. Each writes in place, outside autograd, and returns the tensor.

A weight (out, in, kernel...) has fan_in = in * kernel and fan_out = out * kernel.
"""

import math
from typing import Any, TypeVar

import numpy as np

from rushlight import _random
from rushlight._autograd.modes import no_grad
from rushlight._random import Generator
from rushlight._tensor import Tensor

__all__ = [
    "calculate_gain",
    "constant_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

_Tensor = TypeVar("_Tensor", bound=Tensor)

_GAINS = {"tanh": 5 / 3, "relu": math.sqrt(2), "selu": 3 / 4}
_GAINS |= dict.fromkeys(("linear", "conv1d", "conv2d", "conv3d", "sigmoid"), 1.0)


def _assign(tensor: _Tensor, values: Any) -> _Tensor:
    tensor._writable()[...] = values
    return tensor


def constant_(tensor: _Tensor, val: float) -> _Tensor:
    return _assign(tensor, val)


def zeros_(tensor: _Tensor) -> _Tensor:
    return _assign(tensor, 0)


def ones_(tensor: _Tensor) -> _Tensor:
    return _assign(tensor, 1)


def eye_(tensor: _Tensor) -> _Tensor:
    if tensor.ndim != 2:
        raise ValueError(f"eye_: expected a matrix, not shape {tensor.shape}")
    return _assign(tensor, np.eye(tensor.shape[0], tensor.shape[1]))


def uniform_(tensor: _Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None) -> _Tensor:
    with no_grad():
        tensor.uniform_(a, b, generator=generator)
    return tensor


def normal_(
    tensor: _Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> _Tensor:
    with no_grad():
        tensor.normal_(mean, std, generator=generator)
    return tensor


def trunc_normal_(
    tensor: _Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> _Tensor:
    """Normal values, drawn again wherever they fall outside [a, b]."""
    if not (std > 0 and a < b):
        raise ValueError(f"trunc_normal_: expected std > 0 and a < b, not std={std}, a={a} and b={b}")
    share = (math.erf((b - mean) / std / math.sqrt(2)) - math.erf((a - mean) / std / math.sqrt(2))) / 2
    random, nearest = _random.generator(generator), min(max(mean, a), b)
    values, missing = np.empty(tensor.numel()), np.arange(tensor.numel())
    while missing.size:
        if share > 0.1:
            draws = random.normal(mean, std, missing.size)
            kept = (a <= draws) & (draws <= b)
        else:  # few normal draws would fit: thin uniform ones from where the density is not negligible
            reach = 20 * std / max(abs(nearest - mean) / std, 2)
            draws = random.uniform(max(a, nearest - reach), min(b, nearest + reach), missing.size)
            kept = random.exponential(2 * std**2, missing.size) >= (draws - mean) ** 2 - (nearest - mean) ** 2
        values[missing] = draws
        missing = missing[~kept]
    return _assign(tensor, values.reshape(tensor.shape))


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that keeps the variance through `nonlinearity`. `param` is leaky ReLU's slope."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"calculate_gain: {nonlinearity!r} is not one of {['leaky_relu', *_GAINS]}")
    return _GAINS[nonlinearity]


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    if tensor.ndim < 2:
        raise ValueError(f"init: fan in and out need 2 or more dimensions, not shape {tensor.shape}")
    kernel = math.prod(tensor.shape[2:])
    return tensor.shape[1] * kernel, tensor.shape[0] * kernel


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_calculate_fan_in_and_fan_out(tensor)), 1))


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    fans = dict(zip(("fan_in", "fan_out"), _calculate_fan_in_and_fan_out(tensor), strict=True))
    if mode.lower() not in fans:
        raise ValueError(f"init: mode must be 'fan_in' or 'fan_out', not {mode!r}")
    return calculate_gain(nonlinearity, a) / math.sqrt(max(fans[mode.lower()], 1))


def xavier_uniform_(tensor: _Tensor, gain: float = 1.0, generator: Generator | None = None) -> _Tensor:
    """Uniform, with standard deviation gain * sqrt(2 / (fan_in + fan_out))."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: _Tensor, gain: float = 1.0, generator: Generator | None = None) -> _Tensor:
    """Normal, with standard deviation gain * sqrt(2 / (fan_in + fan_out))."""
    return normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


def kaiming_uniform_(
    tensor: _Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> _Tensor:
    """Uniform, with standard deviation calculate_gain(nonlinearity, a) / sqrt(fan)."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: _Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> _Tensor:
    """Normal, with standard deviation calculate_gain(nonlinearity, a) / sqrt(fan)."""
    return normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def orthogonal_(tensor: _Tensor, gain: float = 1, generator: Generator | None = None) -> _Tensor:
    """`gain` times a random (out, fan_in) matrix whose rows or columns, the fewer, are orthonormal."""
    columns, rows = _calculate_fan_in_and_fan_out(tensor)[0], tensor.shape[0]
    q, r = np.linalg.qr(
        _random.generator(generator).standard_normal((max(rows, columns), min(rows, columns)))
    )
    q *= gain * np.sign(np.diagonal(r))  # without the signs, QR favours some directions
    return _assign(tensor, (q.T if rows < columns else q).reshape(tensor.shape))
