"""The element types, which are NumPy dtypes, and PyTorch's rules for mixing them."""

from __future__ import annotations

import builtins
import functools
from typing import Any, TypeAlias

import numpy as np

from rushlight._autograd.variable import Variable

__all__ = [
    "bool", "double", "dtype", "finfo", "float", "float16", "float32", "float64", "get_default_dtype",
    "half", "iinfo", "int", "int8", "int16", "int32", "int64", "long", "promote_types", "result_type",
    "short", "uint8",
]  # fmt: skip

DType: TypeAlias = np.dtype[Any]
dtype = np.dtype
finfo = np.finfo
iinfo = np.iinfo

bool: DType = np.dtype(np.bool)
uint8: DType = np.dtype(np.uint8)
int8: DType = np.dtype(np.int8)
int16: DType = np.dtype(np.int16)
int32: DType = np.dtype(np.int32)
int64: DType = np.dtype(np.int64)
float16: DType = np.dtype(np.float16)
float32: DType = np.dtype(np.float32)
float64: DType = np.dtype(np.float64)
short, int, long = int16, int32, int64
half, float, double = float16, float32, float64

SUPPORTED = frozenset(np.dtype(code) for code in "?bhiqBHIQefd")
CATEGORY = {"b": 0, "u": 1, "i": 1, "f": 2}  # by `dtype.kind`


def get_default_dtype() -> DType:
    return float32


def as_dtype(given: Any, default: DType = float32) -> DType:
    if given is None:
        return default
    result: DType = np.dtype(given).newbyteorder("=")
    if result not in SUPPORTED:
        raise TypeError(f"tensor: a tensor holds booleans, integers or floats of up to 64 bits, not {result}")
    return result


def of_number(number: builtins.float) -> DType:
    return float32 if isinstance(number, builtins.float) else bool if type(number) is builtins.bool else int64


@functools.cache
def promote_types(type1: DType, type2: DType) -> DType:
    """The dtype that two tensors meet in. A float of any width wins over an integer."""
    first, second = CATEGORY[type1.kind], CATEGORY[type2.kind]
    return np.promote_types(type1, type2) if first == second else type1 if first > second else type2


def _standing(operand: Variable | builtins.float) -> tuple[builtins.int, DType]:
    if isinstance(operand, Variable):
        return 2 if operand._shape() else 1, operand.dtype
    return 0, of_number(operand)


def result_type(tensor: Variable | builtins.float, other: Variable | builtins.float) -> DType:
    """The dtype of `tensor + other`.

    A number gives way to a 0-dim tensor, and that to any other tensor, unless it is of a higher
    category (boolean < integer < float).
    """
    if isinstance(tensor, Variable):  # the common cases first
        own = tensor.dtype
        if other.dtype is own if isinstance(other, Variable) else own.kind == "f":
            return own
    (first, a), (second, b) = _standing(tensor), _standing(other)
    if first == second or CATEGORY[a.kind] != CATEGORY[b.kind]:
        return promote_types(a, b)
    return a if first > second else b
