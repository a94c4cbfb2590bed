"""The `Tensor` class: its properties, and how Python prints, iterates, copies and pickles it."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any, Self, overload

import numpy as np

from rushlight._autograd.storage import Storage
from rushlight._autograd.variable import Variable, set_result_type
from rushlight._device import CPU
from rushlight._device import device as Device
from rushlight._ops.base import Array
from rushlight._ops.numerics import OperandError
from rushlight._tensor import arithmetic, dtypes, gradients, products
from rushlight._tensor.creation import legacy_array
from rushlight._tensor.gradients import GradFn
from rushlight._tensor.methods import Methods
from rushlight._tensor.operands import Operand, Size, axis_of, wrap


class Tensor(Methods):
    """An array of numbers that can record how it was computed, for `backward`.

    `Tensor(data)` is a float32 copy of the data. `rl.tensor(data)` keeps integers as integers.
    """

    __array_priority__ = 1000  # makes `array + tensor` a tensor
    is_cuda = False

    def __init__(self, *data_or_sizes: Any) -> None:
        self._hold(legacy_array(data_or_sizes, dtypes.float32), Storage(), None)

    @property
    def ndim(self) -> int:
        return len(self._shape())

    def dim(self) -> int:
        return len(self._shape())

    ndimension = dim

    @overload
    def size(self, dim: None = None) -> Size: ...
    @overload
    def size(self, dim: int) -> int: ...
    def size(self, dim: int | None = None) -> Size | int:
        """The shape, or the size of one dimension."""
        shape = self._shape()
        if dim is not None and not shape:
            raise IndexError(f"size: a 0-dim tensor has no dim {dim}")
        return Size(shape) if dim is None else shape[axis_of("size", dim, len(shape))]

    def stride(self) -> tuple[int, ...]:
        """The step in memory along each dimension, in elements."""
        return tuple([step // self.element_size() for step in self._value().strides])

    def data_ptr(self) -> int:
        """The address of the first element, for comparing. To write through it, hold `numpy()`."""
        self._storage.aliased = True  # from now on, in-place methods keep this memory
        return int(self._value().ctypes.data)

    def element_size(self) -> int:
        return self.dtype.itemsize

    @property
    def device(self) -> Device:
        return CPU

    @property
    def T(self) -> Tensor:
        """A view with the dimensions in reverse order."""
        return self.permute(*reversed(range(self.ndim)))

    @property
    def mT(self) -> Tensor:
        """A view with the last two dimensions swapped."""
        return self.transpose(-2, -1)

    @property
    def requires_grad(self) -> bool:
        return self._edge() is not None

    @requires_grad.setter
    def requires_grad(self, required: bool) -> None:
        self._require_grad(required)

    @property
    def grad(self) -> Tensor | None:
        """The sum of the gradients so far, for a leaf or after `retain_grad()`."""
        return gradients.get_grad(self)

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        gradients.set_grad(self, grad)

    @property
    def data(self) -> Tensor:
        """`detach()`. Assigning to it replaces the values, unseen by autograd."""
        return self.detach()

    @data.setter
    def data(self, data: Tensor) -> None:
        gradients.set_data(self, data)

    @property
    def grad_fn(self) -> GradFn | None:
        node = self._edge()
        return GradFn(node) if node is not None and node.parents else None

    @property
    def is_leaf(self) -> bool:
        node = self._edge()
        return node is None or not node.parents

    def where(self, condition: Tensor, other: Operand) -> Tensor:
        """This tensor where `condition` holds, else `other`."""
        chosen: Tensor = arithmetic.where(condition, self, other)
        return chosen

    def __rmatmul__(self, other: Array) -> Tensor:
        return products.matmul(other, self)

    def __pos__(self) -> Tensor:
        return self

    def __hash__(self) -> int:
        return id(self)

    def __len__(self) -> int:
        shape = self._shape()
        if not shape:
            raise TypeError("len: a 0-dim tensor has no length; use .item() for its value")
        return shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, element: Operand) -> bool:
        return bool(self.eq(element).any())

    def __bool__(self) -> bool:
        if self.numel() != 1:
            raise OperandError(f"bool: the truth of shape {self.shape} is ambiguous; use .any() or .all()")
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        if self.dtype.kind == "f" or self.numel() != 1:
            raise TypeError(f"index: expected one integer, got {self.dtype} of shape {self.shape}")
        return int(self.item())

    def __format__(self, spec: str) -> str:
        return object.__format__(self, spec) if self._shape() else format(self.item(), spec)

    def __repr__(self) -> str:
        array = self._value()
        whole = array.dtype.kind == "f" and array.size <= 1000 and np.array_equal(array, np.rint(array), True)
        mode: Any = "maxprec" if whole else "fixed"
        parts = [np.array2string(array, precision=4, separator=", ", prefix="tensor(", floatmode=mode)]
        if array.size == 0 and array.ndim > 1:
            parts.append(f"size={array.shape}")
        if array.dtype not in (dtypes.float32, dtypes.int64, dtypes.bool):
            parts.append(f"dtype={array.dtype}")
        if self.requires_grad:
            parts.append("requires_grad=True" if self.is_leaf else f"grad_fn={self.grad_fn}")
        return f"tensor({', '.join(parts)})"

    def _attributes(self) -> dict[str, Any]:
        """Those that a user or a subclass has added."""
        built_in = vars(wrap(None))
        return {name: value for name, value in vars(self).items() if name not in built_in}

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self), self._value(), self.requires_grad), self._attributes() or None

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        if not self.is_leaf:
            raise RuntimeError("deepcopy: a tensor with a history cannot be copied; use .detach().clone()")
        twin: Self = _rebuild(type(self), self._value(), self.requires_grad)
        memo[id(self)] = twin
        vars(twin).update(copy.deepcopy(self._attributes(), memo))
        if type(self) is Tensor and self.grad is not None:  # a parameter's copy starts with none
            twin.grad = copy.deepcopy(self.grad, memo)
        return twin


def _rebuild(kind: type[Tensor], values: Array, requires_grad: bool) -> Any:
    """A leaf with its own copy of `values`, which an unpickler may have mapped read-only."""
    tensor = Variable.__new__(kind)
    tensor._hold(np.array(values, order="C"), Storage(), None)
    tensor._require_grad(requires_grad)
    return tensor


set_result_type(Tensor)
