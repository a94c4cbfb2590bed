"""The matrix product of vectors, matrices and broadcast batches of matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from rushlight import _native
from rushlight._ops.base import Array, Gradients, Op
from rushlight._ops.numerics import OperandError, broadcast_shape, quiet, unbroadcast


def _rows(x: Array) -> Array:
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def _product(a: Array, b: Array) -> Array:
    """(..., M, K) @ (..., K, N)."""
    if a.dtype == np.float32 and a.ndim == b.ndim == 2:
        return _native.matmul(a, b)
    batch = broadcast_shape("matmul", a.shape[:-2], b.shape[:-2])
    if a.dtype != np.float32:
        result: Array = quiet(np.matmul)(a, b)
    elif b.ndim == 2:
        result = _native.matmul(_rows(a), b)
    else:
        a, b = [
            np.broadcast_to(x, batch + x.shape[-2:]).reshape(math.prod(batch), *x.shape[-2:]) for x in (a, b)
        ]
        return _native.matmul(a, b).reshape(*batch, a.shape[-2], b.shape[-1])
    return result.reshape(*batch, a.shape[-2], b.shape[-1])


class MatMul(Op):
    """Both inputs have one dtype. A vector is a row on the left and a column on the right."""

    name = "matmul"
    fresh_gradients = True

    def __init__(self, needs: Sequence[bool]) -> None:
        self.reads = (0,) * needs[1] + (1,) * needs[0]

    def forward(self, *arrays: Array) -> Array:
        a, b = arrays
        self.shapes = a.shape, b.shape
        if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
            raise OperandError(f"matmul: shapes {a.shape} and {b.shape} do not fit (..., M, K) @ (..., K, N)")
        self.a, self.b = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
        result = _product(self.a, self.b)
        self.product_shape = result.shape
        if a.ndim == 1 or b.ndim == 1:
            return result.squeeze((-2,) * (a.ndim == 1) + (-1,) * (b.ndim == 1))
        return result

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        a, b = self.a, self.b
        grad = grad.reshape(self.product_shape).astype(a.dtype, copy=False)
        a_grad = b_grad = None
        if needs[0]:
            a_grad = unbroadcast(_product(grad, b.mT), a.shape).reshape(self.shapes[0])
        if needs[1]:
            product = _product(_rows(a).T, _rows(grad)) if b.ndim == 2 else _product(a.mT, grad)
            b_grad = unbroadcast(product, b.shape).reshape(self.shapes[1])
        return a_grad, b_grad
