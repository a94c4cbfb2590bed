"""Products of vectors and matrices."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rushlight._ops.base import Array
from rushlight._ops.matmul import MatMul
from rushlight._ops.numerics import OperandError
from rushlight._tensor.dtypes import promote_types
from rushlight._tensor.operands import apply, as_input, converted

if TYPE_CHECKING:
    from rushlight._tensor.tensor import Tensor

__all__ = ["bmm", "dot", "matmul", "mm", "mv", "outer"]


def matmul(input: Tensor | Array, other: Tensor | Array) -> Tensor:
    """(..., M, K) @ (..., K, N) -> (..., M, N). Batches broadcast, and a vector has no M or no N."""
    a, b = as_input(input), as_input(other)
    if a.dtype != b.dtype:
        dtype = promote_types(a.dtype, b.dtype)
        a, b = converted(a, dtype), converted(b, dtype)
    return apply(MatMul((a._edge() is not None, b._edge() is not None)), a, b)


def _check_ranks(name: str, a: Tensor, b: Tensor, ranks: tuple[int, int]) -> None:
    if (a.ndim, b.ndim) != ranks:
        raise OperandError(
            f"{name}: expected {ranks[0]}-D and {ranks[1]}-D operands, got shapes {a.shape} and {b.shape}"
        )


def dot(input: Tensor, tensor: Tensor) -> Tensor:
    """(K,) @ (K,) -> ()."""
    _check_ranks("dot", input, tensor, (1, 1))
    return matmul(input, tensor)


def mv(input: Tensor, vec: Tensor) -> Tensor:
    """(M, K) @ (K,) -> (M,)."""
    _check_ranks("mv", input, vec, (2, 1))
    return matmul(input, vec)


def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """(M, K) @ (K, N) -> (M, N)."""
    _check_ranks("mm", input, mat2, (2, 2))
    return matmul(input, mat2)


def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """(B, M, K) @ (B, K, N) -> (B, M, N)."""
    _check_ranks("bmm", input, mat2, (3, 3))
    if len(input) != len(mat2):
        raise OperandError(f"bmm: the batches of shapes {input.shape} and {mat2.shape} differ; use matmul()")
    return matmul(input, mat2)


def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """(M,), (N,) -> (M, N)."""
    _check_ranks("outer", input, vec2, (1, 1))
    return input[:, None] * vec2
