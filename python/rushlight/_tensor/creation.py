"""New tensors: from data, of one value, and of evenly spaced values. Floats are float32 by default."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np

from rushlight._autograd.variable import Variable
from rushlight._device import DeviceLike, check_device
from rushlight._ops.base import Array, Shape
from rushlight._ops.formula import filled
from rushlight._ops.numerics import OperandError
from rushlight._tensor import dtypes
from rushlight._tensor.dtypes import DType, as_dtype, of_number
from rushlight._tensor.operands import (
    Size,
    Sizes,
    as_input,
    converted,
    copy_of,
    from_numpy,
    require_operand,
    sizes_of,
    untracked,
    wrap,
)

if TYPE_CHECKING:
    from rushlight._tensor.tensor import Tensor

__all__ = [
    "BoolTensor", "ByteTensor", "DoubleTensor", "FloatTensor", "IntTensor", "LongTensor", "arange",
    "as_tensor", "empty", "empty_like", "eye", "from_dlpack", "from_numpy", "full", "full_like", "is_tensor",
    "linspace", "ones", "ones_like", "tensor", "zeros", "zeros_like",
]  # fmt: skip

# From this many on, zeros come from the system, which gives them memory only once they are written.
_UNTOUCHED_ZEROS = 8 << 20


class Options(TypedDict, total=False):
    """The keywords that every function for a new tensor takes."""

    dtype: DType | None
    device: DeviceLike
    requires_grad: bool


def dtype_from(name: str, options: Options, default: DType = dtypes.float32) -> DType:
    """Check all options, and return the dtype that they ask for."""
    if not options:
        return default
    for keyword in options.keys() - Options.__annotations__.keys():
        raise TypeError(f"{name}: unsupported argument {keyword!r}")
    check_device(options.get("device"))
    return as_dtype(options.get("dtype"), default)


def finished(tensor: Tensor, options: Options) -> Tensor:
    if options.get("requires_grad"):
        tensor._require_grad(True)
    return tensor


def shape_from(name: str, sizes: tuple[Sizes, ...], size: Sequence[int] | None = None) -> Shape:
    shape = sizes_of(sizes if size is None else (*sizes, size))
    if shape and min(shape) < 0:
        raise OperandError(f"{name}: sizes cannot be negative, got {shape}")
    return shape


def _number(name: str, value: object) -> Any:
    operand = require_operand(name, value)
    return operand.item() if isinstance(operand, Variable) else operand  # type: ignore[attr-defined]


def tensor(data: Any, **options: Unpack[Options]) -> Tensor:
    """A copy of a number, nested lists, an array or a tensor, with no history."""
    dtype = dtype_from("tensor", options)
    array = copy_of(data, None if options.get("dtype") is None else dtype)
    copy = untracked("to", array, data, dtype=array.dtype) if is_tensor(data) else wrap(array)
    return finished(copy, options)


def as_tensor(data: Any, dtype: DType | None = None, device: DeviceLike = None) -> Tensor:
    """Like `tensor`, but a tensor or an array of the right dtype is shared, not copied."""
    check_device(device)
    if dtype is not None and not isinstance(data, Variable | np.ndarray):
        return tensor(data, dtype=dtype)
    result = as_input(data)
    return converted(result, as_dtype(dtype, result.dtype))


def from_dlpack(ext_tensor: Any) -> Tensor:
    """A tensor that shares the memory of any object with `__dlpack__`."""
    return from_numpy(np.from_dlpack(ext_tensor))


def is_tensor(obj: object) -> bool:
    return isinstance(obj, Variable)


def legacy_array(arguments: tuple[Any, ...], dtype: DType) -> Array:
    """What `Tensor(data)` and `Tensor(2, 3)` hold: a copy of the data, or zeros of that shape."""
    if len(arguments) == 1 and not isinstance(arguments[0], int | np.integer | Size):
        data = arguments[0]
        short = type(data) is tuple and 0 < len(data) <= 4
        if short and dtype.kind == "f" and all(type(item) is int and item > 0 for item in data):
            # `x.shape` is a plain tuple here, so PyTorch's two meanings cannot be told apart.
            raise TypeError(f"Tensor: {data} may be a shape or data; pass a list of data, or use rl.empty()")
        return copy_of(data, dtype)
    return np.zeros(shape_from("Tensor", arguments or (0,)), dtype)


def _legacy(dtype: DType) -> Callable[..., Tensor]:
    def constructor(*arguments: Any) -> Tensor:
        return wrap(legacy_array(arguments, dtype))

    constructor.dtype = dtype  # type: ignore[attr-defined]  # for `x.type(rl.LongTensor)`
    return constructor


FloatTensor = _legacy(dtypes.float32)
DoubleTensor = _legacy(dtypes.float64)
LongTensor = _legacy(dtypes.int64)
IntTensor = _legacy(dtypes.int32)
ByteTensor = _legacy(dtypes.uint8)
BoolTensor = _legacy(dtypes.bool)


def empty(*sizes: Sizes, size: Sequence[int] | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor whose values are not set."""
    return finished(wrap(np.empty(shape_from("empty", sizes, size), dtype_from("empty", options))), options)


def zeros(*sizes: Sizes, size: Sequence[int] | None = None, **options: Unpack[Options]) -> Tensor:
    shape, dtype = shape_from("zeros", sizes, size), dtype_from("zeros", options)
    array = filled(shape, 0, dtype) if math.prod(shape) < _UNTOUCHED_ZEROS else np.zeros(shape, dtype)
    return finished(wrap(array), options)


def ones(*sizes: Sizes, size: Sequence[int] | None = None, **options: Unpack[Options]) -> Tensor:
    return finished(wrap(filled(shape_from("ones", sizes, size), 1, dtype_from("ones", options))), options)


def full(size: Sequence[int], fill_value: float, **options: Unpack[Options]) -> Tensor:
    """`fill_value` everywhere. Its type gives the default dtype."""
    value = _number("full", fill_value)
    filler = copy_of(value, dtype_from("full", options, of_number(value)))
    return finished(wrap(filled(shape_from("full", (size,)), filler.item(), filler.dtype)), options)


def full_like(input: Tensor, fill_value: float, **options: Unpack[Options]) -> Tensor:
    """`fill_value` in the shape and, by default, the dtype of `input`."""
    like, value = as_input(input), _number("full_like", fill_value)
    dtype = dtype_from("full_like", options, like.dtype)
    array = filled(like.shape, copy_of(value, dtype).item(), dtype)
    return finished(untracked("full_like", array, like, fill_value=value, dtype=dtype), options)


def zeros_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    return full_like(input, 0, **options)


def ones_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    return full_like(input, 1, **options)


def empty_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    return finished(wrap(np.empty(input.shape, dtype_from("empty_like", options, input.dtype))), options)


def inheriting(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The `new_` method for `function`: its default dtype is that of the tensor."""

    def method(self: Tensor, *args: Any, dtype: DType | None = None, **kwargs: Any) -> Tensor:
        return function(*args, dtype=as_dtype(dtype, self.dtype), **kwargs)

    return method


def eye(n: int, m: int | None = None, **options: Unpack[Options]) -> Tensor:
    """(n, m), with ones on the diagonal."""
    return finished(wrap(np.eye(n, m, dtype=dtype_from("eye", options))), options)


def arange(start: float = 0, end: float | None = None, step: float = 1, **options: Unpack[Options]) -> Tensor:
    """start, start + step, ... short of `end`. `arange(n)` counts from 0. Integers give int64."""
    bounds = [_number("arange", x) for x in ((0, start, step) if end is None else (start, end, step))]
    first, stop, stride = bounds
    if stride == 0 or (stop - first) * stride < 0 or not all(map(math.isfinite, bounds)):
        raise OperandError(f"arange: steps of {stride} do not lead from {first} to {stop}")
    if any(isinstance(bound, float) for bound in bounds):
        values, default = (
            first + stride * np.arange(math.ceil((stop - first) / stride), dtype=float),
            dtypes.float32,
        )
    else:
        values, default = np.arange(first, stop, stride), dtypes.int64
    return finished(wrap(values.astype(dtype_from("arange", options, default), copy=False)), options)


def linspace(start: float, end: float, steps: int, **options: Unpack[Options]) -> Tensor:
    """`steps` evenly spaced values from `start` to `end`, both included."""
    values = np.linspace(_number("linspace", start), _number("linspace", end), steps)
    return finished(wrap(values.astype(dtype_from("linspace", options))), options)
