"""From users' arguments to what operations take: tensors, numbers, axes and sizes."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ParamSpec, TypeAlias, TypeVar, cast

import numpy as np

from rushlight._autograd import variable
from rushlight._autograd.modes import Step, current, no_grad
from rushlight._autograd.variable import Variable
from rushlight._ops.base import Array, Shape
from rushlight._ops.formula import copy
from rushlight._ops.numerics import OperandError, quiet
from rushlight._ops.unary import Convert
from rushlight._tensor.dtypes import SUPPORTED, DType, as_dtype, float32, float64

if TYPE_CHECKING:
    from rushlight._tensor.tensor import Tensor

Operand: TypeAlias = "Tensor | float | Array"
Dims: TypeAlias = int | Sequence[int] | None
Sizes: TypeAlias = int | Sequence[int]

# The tape's entry points, typed with the class that they return.
apply = cast("Callable[..., Tensor]", variable.apply)
wrap = cast("Callable[..., Tensor]", variable.wrap)

_NUMBERS = (float, int, bool)
_LISTS = (list, tuple)

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class Size(tuple[int, ...]):
    """A shape. It equals the plain tuple that `Tensor.shape` gives."""

    def numel(self) -> int:
        return math.prod(self)


def from_numpy(ndarray: Array) -> Tensor:
    """A tensor that shares the array's memory, whatever its strides. A big-endian array is copied."""
    if type(ndarray) is not np.ndarray or ndarray.dtype not in SUPPORTED:
        if not isinstance(ndarray, np.ndarray):
            raise TypeError(f"from_numpy: expected an array, got {type(ndarray).__name__}; use rl.tensor()")
        ndarray = np.asarray(ndarray, as_dtype(ndarray.dtype))
    return wrap(ndarray.view(), True)  # the owner may give its array another shape


@quiet
def copy_of(data: Any, dtype: DType | None = None) -> Array:
    """A new array of a tensor, an array, a number or nested lists. Python floats become float32."""
    if dtype is not None and isinstance(data, int | float):
        return np.array(data, dtype)  # raises where an integer dtype cannot hold the number
    if isinstance(data, Variable):
        data = data._value()
    if type(data) is np.ndarray:
        own = as_dtype(data.dtype)
        return copy(data, own if dtype is None else dtype, True)
    with no_grad():  # a list may hold tensors that require gradients
        array = np.array(data, order="C")
    inferred = as_dtype(array.dtype)
    first = data
    while isinstance(first, _LISTS) and first:
        first = first[0]
    if inferred == float64 and type(first) in _NUMBERS + _LISTS:
        inferred = float32
    return array.astype(inferred if dtype is None else dtype, copy=False)


def as_input(x: Any) -> Tensor:
    """A tensor as it is, an array with no copy, and anything else as `rl.tensor` converts it."""
    if isinstance(x, Variable):
        return x  # type: ignore[return-value]
    return from_numpy(x) if isinstance(x, np.ndarray) else wrap(copy_of(x))


def as_operand(x: object) -> Any:
    """A tensor or a Python number, or None if `x` is no operand of arithmetic."""
    if isinstance(x, Variable) or type(x) in _NUMBERS:
        return x
    if isinstance(x, np.ndarray):
        return from_numpy(x)
    if isinstance(x, float | np.floating):
        return float(x)
    if isinstance(x, np.bool):
        return bool(x)
    return int(x) if isinstance(x, int | np.integer) else None


def require_operand(name: str, x: object) -> Any:
    operand = as_operand(x)
    if operand is None:
        raise TypeError(f"{name}: expected a tensor, an array or a number, got {type(x).__name__}")
    return operand


def converted(x: Tensor | float, dtype: DType) -> Tensor:
    """`x` as a tensor of `dtype`, copied only if it has another."""
    if not isinstance(x, Variable):
        return wrap(copy_of(x, dtype))
    return x if x.dtype == dtype else apply(Convert(dtype), x)


def floating(x: Tensor) -> Tensor:
    return x if x.dtype.kind == "f" else apply(Convert(float32), x)


def require_floating(name: str, x: Tensor) -> Tensor:
    if x.dtype.kind != "f":
        raise OperandError(f"{name}: needs a floating-point tensor, got {x.dtype}; call .float() first")
    return x


def record_step(name: str, output: Tensor, *inputs: Tensor, **options: Any) -> None:
    """List an operation that does not pass through `apply`, if a forward pass is being recorded."""
    steps = current().steps
    if steps is not None:
        steps.append(Step(name, inputs, output, options))


def untracked(name: str, result: Any, *inputs: Tensor, **options: Any) -> Tensor:
    """The tensor for `result`, a new array that came from `inputs` but passes them no gradient."""
    tensor = wrap(np.asarray(result, order="C"))
    record_step(name, tensor, *inputs, **options)
    return tensor


def axis_of(name: str, dim: int, ndim: int) -> int:
    """`dim` counted from the left. A 0-dim tensor counts as having one dimension."""
    ndim = ndim or 1
    dim = operator.index(dim)
    if not -ndim <= dim < ndim:
        raise IndexError(f"{name}: dim {dim} is out of range; expected {-ndim} to {ndim - 1}")
    return dim % ndim


def axes_of(name: str, dims: Dims, ndim: int) -> Shape:
    """Distinct axes in ascending order. None, or no dims at all, means every axis."""
    listed = () if dims is None else dims if isinstance(dims, _LISTS) else (dims,)
    if not listed:
        return tuple(range(ndim))
    axes = sorted({axis_of(name, dim, ndim) for dim in listed})
    if len(axes) < len(listed):
        raise OperandError(f"{name}: dims {dims} name a dimension twice")
    return tuple(axes) if ndim else ()


def sizes_of(sizes: tuple[Any, ...]) -> Shape:
    """The integers of `f(2, 3)` or of `f((2, 3))`."""
    listed = sizes[0] if len(sizes) == 1 and isinstance(sizes[0], _LISTS) else sizes
    return tuple(map(operator.index, listed))


def numpy_names(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Accept `axis` for `dim` and `keepdims` for `keepdim`, as PyTorch does, and an array for the tensor."""

    @functools.wraps(function)
    def renaming(*args: Any, **kwargs: Any) -> _Result:
        if args and isinstance(args[0], np.ndarray):
            args = (from_numpy(args[0]), *args[1:])
        if "axis" in kwargs and "dim" not in kwargs:
            kwargs["dim"] = kwargs.pop("axis")
        if "keepdims" in kwargs and "keepdim" not in kwargs:
            kwargs["keepdim"] = kwargs.pop("keepdims")
        return function(*args, **kwargs)

    return renaming
