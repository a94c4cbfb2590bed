"""`Tensor`. Its methods are the functions of the modules here, one family of operations to a file."""

from rushlight._tensor.operands import as_input
from rushlight._tensor.tensor import Tensor

__all__ = ["Tensor", "as_input"]
