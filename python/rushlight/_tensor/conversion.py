"""Copies, casts, and the ways out to NumPy and other array libraries."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from rushlight._autograd.modes import current
from rushlight._autograd.variable import Variable
from rushlight._device import DeviceLike, check_device
from rushlight._device import device as Device
from rushlight._ops.base import Array
from rushlight._ops.numerics import OperandError
from rushlight._ops.unary import Convert, MemoryFormat
from rushlight._tensor.dtypes import DType, as_dtype, float32
from rushlight._tensor.operands import apply, converted

if TYPE_CHECKING:
    from rushlight._tensor.tensor import Tensor

__all__ = [
    "channels_last", "clone", "contiguous_format", "detach", "is_floating_point", "numel", "preserve_format",
]  # fmt: skip

preserve_format = MemoryFormat.PRESERVE
contiguous_format = MemoryFormat.CONTIGUOUS
channels_last = MemoryFormat.CHANNELS_LAST


def numel(input: Tensor) -> int:
    """The number of elements."""
    return math.prod(input._shape())


def is_floating_point(input: Tensor) -> bool:
    return input.dtype.kind == "f"


def detach(input: Tensor) -> Tensor:
    """A tensor that shares the memory, but not the history."""
    alias: Tensor = input._alias()
    return alias


def _copy(input: Tensor, dtype: DType, layout: MemoryFormat) -> Tensor:
    if layout is channels_last and input.ndim != 4:
        raise OperandError(f"channels_last: needs a 4-D tensor, got shape {input.shape}")
    return apply(Convert(dtype, layout), input)


def clone(input: Tensor, *, memory_format: MemoryFormat = preserve_format) -> Tensor:
    """A copy that gradients flow through."""
    return _copy(input, input.dtype, MemoryFormat(memory_format))


def is_contiguous(input: Tensor, memory_format: MemoryFormat = contiguous_format) -> bool:
    return memory_format.describes(input._value())


def contiguous(input: Tensor, memory_format: MemoryFormat = contiguous_format) -> Tensor:
    """The tensor itself if its memory is in that order, else a copy that is."""
    return to(input, memory_format=memory_format)


def to(
    input: Tensor,
    *targets: Any,
    device: DeviceLike = None,
    dtype: DType | None = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: MemoryFormat = preserve_format,
) -> Tensor:
    """Convert to a dtype, to that of another tensor, or to a device, which must be the CPU."""
    check_device(device)
    for target in targets:
        if isinstance(target, Device | str | int | None):
            check_device(target)
        else:
            dtype = target.dtype if isinstance(target, Variable) else target
    dtype = as_dtype(dtype, input.dtype)
    in_order = memory_format is preserve_format or is_contiguous(input, MemoryFormat(memory_format))
    return input if dtype == input.dtype and in_order and not copy else _copy(input, dtype, memory_format)


def caster(dtype: DType) -> Callable[[Tensor], Tensor]:
    return lambda self: converted(self, dtype)


def as_type(input: Tensor, dtype: Any) -> Tensor:
    """Convert to a dtype, or to that of `rl.LongTensor` and its like."""
    return converted(
        input, float32 if isinstance(dtype, type) and issubclass(dtype, Variable) else as_dtype(dtype)
    )


def type_as(input: Tensor, other: Tensor) -> Tensor:
    return converted(input, other.dtype)


def cpu(input: Tensor) -> Tensor:
    return input


def cuda(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """Raises: there is no GPU back end."""
    return to(input, "cuda")


def item(input: Tensor) -> Any:
    """The only element, as a Python number."""
    array = input._value()
    if array.size != 1:
        raise OperandError(f"item: a tensor of shape {array.shape} is not one number")
    return array.item()


def tolist(input: Tensor) -> Any:
    """The elements as nested lists of Python numbers."""
    return input._value().tolist()


def numpy(input: Tensor, *, force: bool = False) -> Array:
    """An array that shares the memory. `force` allows it for a tensor that requires gradients."""
    if input._edge() is not None and current().tracking and not force:
        raise RuntimeError("numpy: this tensor requires grad; use tensor.detach().numpy()")
    array = input._value()
    return input._storage.export(array)


def array(input: Tensor, dtype: DType | None = None, copy: bool | None = None) -> Array:
    return np.array(numpy(input), dtype, copy=copy)


def dlpack(input: Tensor, **options: Any) -> Any:
    if input._edge() is not None:
        raise BufferError("dlpack: this tensor requires grad; export tensor.detach()")
    if min(input._value().strides, default=0) < 0:  # valid DLPack, but PyTorch cannot hold it
        raise BufferError("dlpack: this tensor has negative strides; export tensor.contiguous()")
    return numpy(input).__dlpack__(**options)


def dlpack_device(input: Tensor) -> tuple[int, int]:
    device: tuple[int, int] = input._value().__dlpack_device__()
    return device
