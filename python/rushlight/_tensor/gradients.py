"""A tensor's part in differentiation: starting the backward pass, and watching what arrives."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from rushlight._autograd import tape
from rushlight._autograd.modes import no_grad
from rushlight._autograd.tape import Node
from rushlight._ops.base import Array
from rushlight._ops.numerics import OperandError
from rushlight._tensor.operands import as_input, record_step, wrap

if TYPE_CHECKING:
    from rushlight._tensor.tensor import Tensor


def node_of(name: str, tensor: Tensor) -> Node:
    node = tensor._edge()
    if node is None:
        raise RuntimeError(
            f"{name}: this tensor does not require grad; compute it outside no_grad(), from a tensor "
            "with requires_grad=True"
        )
    return node


def seed_of(name: str, root: Tensor, gradient: Tensor | Array | None) -> Array:
    """The gradient that a backward pass from `root` starts with."""
    value = root._value()
    if gradient is None:
        if value.size != 1:
            raise OperandError(
                f"{name}: a tensor of shape {value.shape} is not a scalar; reduce it with .sum() or "
                ".mean(), or pass a gradient of that shape"
            )
        return np.array(1, value.dtype, ndmin=value.ndim)
    seed: Array = as_input(gradient)._value()
    if seed.shape != value.shape:
        raise OperandError(f"{name}: the gradient has shape {seed.shape}, but the tensor {value.shape}")
    return seed.astype(value.dtype, copy=False)


def refuse_graph(name: str) -> None:
    raise NotImplementedError(f"{name}: create_graph=True, for gradients of gradients, is not supported")


def backward(
    input: Tensor,
    gradient: Tensor | Array | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
) -> None:
    """Add this tensor's gradient to the `grad` of every leaf that it was computed from.

    A tensor of several elements needs `gradient`, of its shape. The graph is freed unless retained.
    """
    if create_graph:
        refuse_graph("backward")
    node = node_of("backward", input)
    tape.backward(node, seed_of("backward", input, gradient), bool(retain_graph))


def get_grad(input: Tensor) -> Tensor | None:
    """The sum of the gradients so far, for a leaf or after `retain_grad()`."""
    holder = input._edge() or input._leaf
    if holder is None:
        return None
    if isinstance(holder.grad, np.ndarray):
        holder.grad = wrap(holder.grad)
    grad: Tensor | None = holder.grad
    return grad


def set_grad(input: Tensor, grad: Tensor | None) -> None:
    if grad is not None:
        grad = as_input(grad)
        if grad.shape != input.shape or grad.dtype != input.dtype:
            raise OperandError(
                f"grad: {grad.dtype} of shape {grad.shape} cannot be the gradient of {input.dtype} "
                f"of shape {input.shape}"
            )
    (input._edge() or input._as_leaf()).grad = grad


def set_data(input: Tensor, data: Tensor) -> None:
    """Share the memory of `data` from now on, keeping the history."""
    data = as_input(data)
    node = input._edge()
    if node is not None and (data.dtype.kind != "f" or (node.parents and data.shape != input.shape)):
        raise OperandError(
            f"data: {data.dtype} of shape {data.shape} cannot replace a tensor that requires grad"
        )
    same_kind = (data.shape, data.dtype) == (input.shape, input.dtype)
    if data._storage.stand_in:
        data = wrap(data._value().copy())
    record_step("data assignment", input, data, held=(input._value(), input._storage))
    if data._storage is not input._storage:
        input._base = None
    input._exchange(data._value())
    input._storage = data._storage
    input._storage.aliased = True
    if input._leaf is not None:
        leaf = input._as_leaf()
        leaf.grad = leaf.grad if same_kind else None


def requires_grad_(input: Tensor, requires_grad: bool = True) -> Tensor:
    input._require_grad(requires_grad)
    return input


def detach_(input: Tensor) -> Tensor:
    """Drop the history, in place."""
    if input._base is not None:
        raise RuntimeError("detach_: a view cannot be detached in place; use .detach()")
    input._value()
    input._node = None
    return input


def retain_grad(input: Tensor) -> None:
    """Fill `grad` in backward, although this is not a leaf."""
    node_of("retain_grad", input).keeps_grad = True


class GradFn:
    """The operation that made a tensor."""

    def __init__(self, node: Node) -> None:
        self._label = node.label()

    def name(self) -> str:
        return self._label.title().replace("_", "").replace(" ", "") + "Backward"

    def __repr__(self) -> str:
        return f"<{self.name()}>"


class HookHandle:
    """`remove()` takes the hook off again."""

    def __init__(self, hooks: list[Any], hook: Callable[[Array], Array]) -> None:
        self._hooks = hooks
        self._hook = hook

    def remove(self) -> None:
        if self._hook in self._hooks:
            self._hooks.remove(self._hook)


def register_hook(input: Tensor, hook: Callable[[Tensor], Tensor | None]) -> HookHandle:
    """Call `hook(grad)` in every backward pass. A tensor that it returns replaces the gradient."""
    node, dtype = node_of("register_hook", input), input.dtype

    def on_array(grad: Array) -> Array:
        given = wrap(grad.astype(dtype))  # a copy: the hook may keep or change it
        with no_grad():
            returned = hook(given)
        result: Array = (given if returned is None else as_input(returned))._value()
        if result.shape != grad.shape:
            raise OperandError(f"register_hook: the hook changed the shape {grad.shape} to {result.shape}")
        return result

    if node.hooks is None:
        node.hooks = []
    node.hooks.append(on_array)
    return HookHandle(node.hooks, on_array)
