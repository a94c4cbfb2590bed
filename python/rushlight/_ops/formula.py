"""Elementwise NumPy functions, run as one threaded pass over memory.

A function is called once on symbols, which lists its ufuncs. The native core then takes each block
of elements through them, in NumPy's own loops for all but the plainest arithmetic. NumPy
itself runs what the core cannot: other dtypes, other functions, and operands that overlap the result.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from rushlight import _native
from rushlight._ops.base import Array, Shape

# Estimated cycles per element, which decide whether a pass is worth a second thread.
_CHEAP_CYCLES, _COSTLY_CYCLES = 0.06, 1.0
_CHEAP = (
    "add", "subtract", "multiply", "divide", "maximum", "minimum", "negative", "absolute", "sign", "equal",
    "not_equal", "less", "less_equal", "greater", "greater_equal", "bitwise_and", "bitwise_or", "select",
    "convert",
)  # fmt: skip


class _Trace:
    """Inputs are numbered from 0 and steps from -1 down, until `program` knows how many inputs there are."""

    def __init__(self, dtypes: tuple[np.dtype[Any], ...]) -> None:
        self.dtypes = dtypes
        self.constants: list[Array] = []
        self.steps: list[tuple[Any, tuple[int, ...], np.dtype[Any]]] = []

    def step(self, function: Any, arguments: tuple[int, ...], dtype: np.dtype[Any]) -> int:
        if (function, arguments, dtype) not in self.steps:
            self.steps.append((function, arguments, dtype))
        return -1 - self.steps.index((function, arguments, dtype))

    def number_of(self, value: _Symbol | float, dtype: np.dtype[Any]) -> int:
        """The input or step that holds `value` as `dtype`."""
        if not isinstance(value, _Symbol):
            self.constants.append(np.array(value, dtype))
            return len(self.dtypes) + len(self.constants) - 1
        number = value.number
        for wanted in (value.dtype, dtype):
            if wanted != (self.dtypes[number] if number >= 0 else self.steps[-1 - number][2]):
                number = self.step("convert", (number,), wanted)
        return number

    def program(self, result: _Symbol) -> _native.Program:
        if self.number_of(result, result.dtype) != -len(self.steps):
            raise TypeError("the result is not that of the last step")
        dtypes = (*self.dtypes, *[constant.dtype for constant in self.constants])
        steps = [
            (function, [number if number >= 0 else len(dtypes) - 1 - number for number in arguments], dtype)
            for function, arguments, dtype in self.steps
        ]
        names = [getattr(function, "__name__", function) for function, _, _ in steps]
        cycles = sum(_CHEAP_CYCLES if name in _CHEAP else _COSTLY_CYCLES for name in names)
        return _native.Program(dtypes, tuple(steps), cycles)


class _Symbol(NDArrayOperatorsMixin):
    """Stands for an array. Whatever cannot be traced raises TypeError."""

    def __init__(self, trace: _Trace, number: int, dtype: np.dtype[Any]) -> None:
        self.trace = trace
        self.number = number
        self.dtype = dtype  # it is converted to this when it is first used

    def _result(self, function: Any, operands: Any, dtypes: tuple[np.dtype[Any], ...]) -> _Symbol:
        arguments = tuple(map(self.trace.number_of, operands, dtypes))
        return _Symbol(self.trace, self.trace.step(function, arguments, dtypes[-1]), dtypes[-1])

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        kinds = [x.dtype if isinstance(x, _Symbol) else type(x) for x in operands]
        return self._result(ufunc, operands, ufunc.resolve_dtypes((*kinds, None)))

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        if function is not np.where:
            return NotImplemented
        dtype = np.result_type(*[x.dtype if isinstance(x, _Symbol) else x for x in operands[1:]])
        return self._result("select", operands, (np.dtype(bool), dtype, dtype, dtype))

    def astype(self, dtype: np.dtype[Any]) -> _Symbol:
        return _Symbol(self.trace, self.trace.number_of(self, self.dtype), dtype)


@functools.cache
def _compiled(
    function: Callable[..., Any], dtype: Any, *dtypes: np.dtype[Any]
) -> tuple[_native.Program | None, tuple[Array, ...]]:
    trace = _Trace(dtypes)
    symbols = [_Symbol(trace, index, own if dtype is None else dtype) for index, own in enumerate(dtypes)]
    try:
        return trace.program(function(*symbols)), tuple(trace.constants)
    except TypeError:
        return None, ()


def _natively(function: Any, operands: tuple[Any, ...], dtype: Any, out: Any) -> Any:
    program, constants = _compiled(function, dtype, *[operand.dtype for operand in operands])
    return None if program is None else _native.evaluate(program, operands + constants, out)


def evaluate(function: Any, operands: tuple[Any, ...], dtype: Any = None, out: Any = None) -> Array:
    """`function` of arrays, first converted to `dtype` if one is given, and with no warnings.

    Its trace is kept, so `function` must outlive the call and may depend on nothing but dtypes.
    """
    result: Array | None = _natively(function, operands, dtype, out)
    if result is not None:
        return result
    with np.errstate(all="ignore"):
        arrays = operands if dtype is None else [x.astype(dtype, copy=False) for x in operands]
        result = np.asarray(function(*arrays))
    return result if out is None else assign(out, result)


def _same(x: Any) -> Any:
    return x


def assign(target: Any, values: Any) -> Array:
    """`target[...] = values`, for arrays. Returns `target`."""
    if _natively(_same, (values,), target.dtype, target) is None:
        with np.errstate(all="ignore"):
            target[...] = values
    result: Array = target
    return result


def copy(x: Any, dtype: Any = None, row_major: bool = False) -> Array:
    """A new array with the values of `x` and, unless `row_major`, with its order of axes in memory."""
    return assign(_native.empty(x.shape, x.dtype if dtype is None else dtype, None if row_major else x), x)


def is_channels_last(x: Any) -> bool:
    return x.ndim in (3, 4) and x.strides[1] == x.itemsize and not x.flags.c_contiguous


def in_usual_order(x: Any) -> Array:
    """A new array, row-major unless it is channels-last.

    Where PyTorch's result is row-major, any other order would make `flatten` copy, and lose a write to it.
    """
    result: Array = x if x.flags.c_contiguous or is_channels_last(x) else copy(x, None, True)
    return result


def constant(number: Any, dtype: Any) -> Array:
    """A 0-dim array. A number that the dtype cannot hold becomes infinite or wraps, as in a cast."""
    if dtype.kind == "f" and -1e4 < number < 1e4:  # no float overflows there, and `errstate` is slow
        return np.array(number, dtype)
    with np.errstate(all="ignore"):
        return np.asarray(number).astype(dtype)


def filled(shape: Shape, number: Any, dtype: Any, model: Any = None) -> Array:
    """A new array full of `number`, row-major or laid out as `model`."""
    return assign(_native.empty(shape, dtype, model), constant(number, dtype))
