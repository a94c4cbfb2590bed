"""Clearing and clipping the gradients of parameters."""

import math
from collections.abc import Iterable

import numpy as np

from rushlight._ops.base import Array
from rushlight._ops.formula import constant, evaluate
from rushlight._ops.numerics import reduced
from rushlight._tensor import Tensor
from rushlight._tensor.operands import wrap


def _writable_gradients(parameters: Tensor | Iterable[Tensor]) -> list[Array]:
    tensors = [parameters] if isinstance(parameters, Tensor) else parameters
    grads = [tensor._leaf.grad for tensor in tensors if tensor._leaf is not None]
    return [grad._writable() if isinstance(grad, Tensor) else grad for grad in grads if grad is not None]


def clear_gradients(parameters: Iterable[Tensor], set_to_none: bool) -> None:
    if set_to_none:
        for parameter in parameters:
            leaf = parameter._leaf
            if leaf is not None:
                leaf.grad = None
    else:
        for grad in _writable_gradients(parameters):
            grad.fill(0)


def _norm(array: Array, order: float) -> float:
    flat = array.ravel(order="K")
    if order == 2:
        return math.sqrt(reduced("sum_of_squares", flat, (0,), wide=True).item())
    return float(np.linalg.norm(flat.astype(np.float64), order)) if flat.size else 0.0


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale all gradients so that their joint norm is at most `max_norm`; returns the norm before that."""
    grads, order = _writable_gradients(parameters), float(norm_type)
    with np.errstate(all="ignore"):
        total = _norm(np.array([_norm(grad, order) for grad in grads]), order)
        if error_if_nonfinite and not math.isfinite(total):
            raise RuntimeError(f"clip_grad_norm_: the norm of the gradients is {total}, which is non-finite")
        factor = float(max_norm) / (total + 1e-6)
        if not factor >= 1:  # NaN too, which must show in every gradient
            for grad in grads:
                evaluate(np.multiply, (grad, constant(factor, grad.dtype)), None, grad)
        return wrap(np.array(total, np.float32))


def clip_grad_value_(
    parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None
) -> None:
    """Limit every element of the gradients to [-clip_value, clip_value]."""
    for grad in _writable_gradients(parameters):
        np.clip(grad, -float(clip_value), float(clip_value), out=grad)
