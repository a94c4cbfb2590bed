"""The tensors that a module trains."""

from typing import Any

import numpy as np

from rushlight._autograd.variable import FLOAT32
from rushlight._tensor import Tensor
from rushlight._tensor.operands import wrap


class Parameter(Tensor):
    """A tensor that a `Module` lists in `parameters()` once it is assigned as an attribute.

    It shares the memory of a tensor that it is made from. An array is copied, as float32.
    """

    def __init__(self, data: Any = None, requires_grad: bool = True) -> None:
        if not isinstance(data, Tensor):
            data = wrap(np.array(() if data is None else data, FLOAT32, order="C"))
        if data._storage.stand_in:
            data = wrap(data._value().copy())
        data._storage.aliased = True
        self._hold(data._value(), data._storage, None)
        self._require_grad(requires_grad)

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


def filled(shape: tuple[int, ...], value: float = 0.0) -> Tensor:
    """A new float32 tensor for a layer's state."""
    return wrap(np.full(shape, value, FLOAT32))


def check_placement(owner: str, *args: Any, **kwargs: Any) -> None:
    """Raise unless these arguments of `Tensor.to` ask for float32 on the CPU."""
    dtype = filled((1, 1, 1, 1)).to(*args, **kwargs).dtype
    if dtype != FLOAT32:
        raise TypeError(f"{owner}: layers compute in float32, and cannot be made {dtype}")
