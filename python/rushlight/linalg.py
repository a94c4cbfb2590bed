"""The norms of `torch.linalg`. Of the matrix norms, there is only Frobenius's."""

from typing import Literal

from rushlight._ops.numerics import OperandError
from rushlight._tensor import Tensor
from rushlight._tensor.operands import Dims, axes_of

__all__ = ["norm", "vector_norm"]


def vector_norm(x: Tensor, ord: float = 2, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """sum(|x| ** ord) ** (1 / ord), over `dim` or over everything."""
    return x.norm(ord, dim, keepdim)


def norm(
    input: Tensor, ord: float | Literal["fro"] | None = None, dim: Dims = None, keepdim: bool = False
) -> Tensor:
    """A vector norm along one dimension, or the Frobenius norm over several."""
    if ord not in (None, "fro") and len(axes_of("linalg.norm", dim, input.ndim)) > 1:
        raise OperandError(f"linalg.norm: the matrix norm of order {ord} is not supported; see vector_norm()")
    return input.norm(ord, dim, keepdim)
