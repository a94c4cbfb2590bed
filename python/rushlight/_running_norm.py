"""Batch norm's coefficients in evaluation, kept until a tensor that they came from may have changed."""

from __future__ import annotations

from rushlight import _native
from rushlight._autograd.variable import Variable, value_of
from rushlight._ops.base import Array


class RunningNorm:
    """The coefficients, and the state of the tensors that they came from."""

    def __init__(self, coefficients: Array, tensors: tuple[Variable | None, ...], eps: float) -> None:
        self.coefficients = coefficients
        self.eps = eps
        self.arrays = [value_of(tensor) for tensor in tensors]
        self.exposures = [0 if tensor is None else tensor._storage.exposures for tensor in tensors]
        self.channels = len(self.arrays[0])

    def is_current(self, tensors: tuple[Variable | None, ...], eps: float) -> bool:
        for index, tensor in enumerate(tensors):
            if value_of(tensor) is not self.arrays[index]:
                return False
            if tensor is not None and tensor._storage.exposures != self.exposures[index]:
                return False
        return eps == self.eps


def running_norm(shape: tuple[int, ...], tensors: tuple[Variable | None, ...], eps: float) -> Array:
    """`tensors` are the running mean and variance, the weight and the bias."""
    mean = tensors[0]
    kept = None if mean is None else mean._storage.derived
    if isinstance(kept, RunningNorm):
        known: RunningNorm = kept
        if len(shape) > 1 and shape[1] == known.channels and known.is_current(tensors, eps):
            return known.coefficients
    arrays = [value_of(tensor) for tensor in tensors]
    coefficients = _native.norm_coefficients(
        shape, None, arrays[0], arrays[1], arrays[2], arrays[3], 0.0, eps
    )
    for tensor in tensors:
        if tensor is not None and tensor._storage.exposed():
            return coefficients
    assert mean is not None
    mean._storage.derived = RunningNorm(coefficients, tensors, eps)
    return coefficients
