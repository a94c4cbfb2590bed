"""Gradients on request, and operations whose gradient you write yourself."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, TypeAlias

import numpy as np

from rushlight._autograd import tape
from rushlight._autograd.modes import (
    current,
    enable_grad,
    is_grad_enabled,
    no_grad,
    record,
    set_grad_enabled,
)
from rushlight._autograd.tape import Node
from rushlight._autograd.variable import spawn
from rushlight._ops.base import Array, Gradients, Op
from rushlight._ops.numerics import OperandError, unbroadcast
from rushlight._tensor import Tensor, as_input
from rushlight._tensor.gradients import node_of, refuse_graph, seed_of
from rushlight._tensor.operands import record_step, wrap

__all__ = [
    "Function", "FunctionCtx", "Variable", "backward", "enable_grad", "grad", "no_grad", "set_grad_enabled",
]  # fmt: skip

Tensors: TypeAlias = Tensor | Sequence[Tensor]
Seeds: TypeAlias = Tensor | Sequence[Tensor | None] | None


def Variable(data: Tensor, requires_grad: bool = False) -> Tensor:
    """The old spelling of `data.detach().requires_grad_(requires_grad)`."""
    return data.detach().requires_grad_(requires_grad)


def _listed(tensors: Any) -> list[Any]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


class _Roots(Op):
    """Starts one backward pass from several tensors."""

    def __init__(self, seeds: list[Array]) -> None:
        self.seeds = seeds

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        return self.seeds


def _root(name: str, tensors: Tensors, gradients: Seeds, create_graph: bool) -> Node:
    if create_graph:
        refuse_graph(name)
    roots = _listed(tensors)
    given = [None] * len(roots) if gradients is None else _listed(gradients)
    if len(given) != len(roots):
        raise OperandError(f"{name}: got {len(given)} gradients for {len(roots)} tensors")
    parents = tuple(node_of(name, root) for root in roots)
    return Node(_Roots([seed_of(name, *pair) for pair in zip(roots, given, strict=True)]), parents, ())


def backward(
    tensors: Tensors, grad_tensors: Seeds = None, retain_graph: bool | None = None, create_graph: bool = False
) -> None:
    """`Tensor.backward` for several tensors in one pass."""
    tape.backward(_root("backward", tensors, grad_tensors, create_graph), np.ones(()), bool(retain_graph))


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool = False,
) -> tuple[Any, ...]:
    """The gradient of the sum of `outputs` by each of `inputs`. No `.grad` changes.

    With `allow_unused`, an input that the outputs do not depend on gets None.
    """
    sources = _listed(inputs)
    nodes = [node_of("grad", source) for source in sources]
    root = _root("grad", outputs, grad_outputs, create_graph)
    found = tape.gradients(root, np.ones(()), nodes, bool(retain_graph))
    if not allow_unused and any(array is None for array in found):
        raise RuntimeError("grad: the outputs do not depend on one of the inputs; pass allow_unused=True")
    return tuple(
        None if array is None else wrap(array.astype(source.dtype))
        for array, source in zip(found, sources, strict=True)
    )


class FunctionCtx:
    """What `forward` leaves for `backward`. Any attribute may be set on it."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self.saved_tensors: tuple[Any, ...] = ()
        self._constants: tuple[Tensor, ...] = ()

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors as `saved_tensors`. Backward raises if one has been changed in place."""
        if not all(isinstance(tensor, Tensor | None) for tensor in tensors):
            raise TypeError("save_for_backward: takes only tensors and None; set other values on ctx")
        self.saved_tensors = tensors

    def mark_non_differentiable(self, *outputs: Tensor) -> None:
        self._constants = outputs


class _Call(Op):
    """One application of a `Function`. The gradients of several outputs arrive joined in one vector."""

    def __init__(
        self, function: type[Function], ctx: FunctionCtx, args: Sequence[Any], outputs: Sequence[Any]
    ) -> None:
        self.name = function.__name__
        self.function = function
        self.ctx = ctx
        self.inputs, self.outputs = [
            [(x.shape, x.dtype) if isinstance(x, Tensor) else None for x in values]
            for values in (args, outputs)
        ]
        self.edges = np.cumsum([0] + [x.numel() if isinstance(x, Tensor) else 0 for x in outputs]).tolist()

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        pieces = np.split(grad.reshape(-1), self.edges[1:-1])
        given = [
            None if kind is None else wrap(piece.reshape(kind[0]).astype(kind[1]))
            for piece, kind in zip(pieces, self.outputs, strict=True)
        ]
        with no_grad():
            returned = self.function.backward(self.ctx, *given)
        results = list(returned) if isinstance(returned, tuple | list) else [returned]
        if len(results) < len(needs) or any(extra is not None for extra in results[len(needs) :]):
            raise OperandError(
                f"{self.name}.backward: returned {len(results)} gradients for {len(needs)} inputs"
            )
        return [
            self._fitted(result, *kind) if need and result is not None and kind is not None else None
            for result, need, kind in zip(results, needs, self.inputs, strict=False)
        ]

    def _fitted(self, result: Tensor, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        array: Array = as_input(result)._value()
        pairs = zip(shape[::-1], array.shape[::-1], strict=False)
        if array.ndim < len(shape) or any(size not in (1, given) for size, given in pairs):
            raise OperandError(
                f"{self.name}.backward: returned shape {array.shape} for an input of shape {shape}"
            )
        return unbroadcast(array, shape).astype(dtype, copy=False)


class _Output(Op):
    """Puts the gradient of one of several outputs in its place in the joined vector."""

    fresh_gradients = True

    def __init__(self, call: _Call, index: int) -> None:
        self.name = call.name
        self.place = slice(call.edges[index], call.edges[index + 1])
        self.length = call.edges[-1]

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        joined = np.zeros(self.length)
        joined[self.place] = grad.reshape(-1)
        return (joined,)


class Function:
    """An operation with its own gradient. Subclass it with two static methods, and call `apply`.

    `forward(ctx, *args)` returns a tensor or a tuple. `backward(ctx, *grads)` takes one gradient
    per output, and returns one per argument, or None where there is none. Neither is tracked.
    """

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("autograd.Function: the subclass must define forward(ctx, ...)")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        """If a subclass defines this, it fills `ctx`, and `forward` is called without one."""

    @staticmethod
    def backward(*args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("autograd.Function: the subclass must define backward(ctx, ...)")

    @classmethod
    def apply(cls, *args: Any) -> Any:
        parents = tuple(x._edge() if isinstance(x, Tensor) and is_grad_enabled() else None for x in args)
        ctx = FunctionCtx(tuple(parent is not None for parent in parents))
        with no_grad(), nullcontext() if current().steps is None else record():  # it is recorded as one step
            if cls.setup_context is Function.setup_context:
                returned = cls.forward(ctx, *args)
            else:
                returned = cls.forward(*args)
                cls.setup_context(ctx, args, returned)
        outputs = returned if isinstance(returned, tuple) else (returned,)
        results = [_twin(x) for x in outputs]
        for result in results:
            if isinstance(result, Tensor):
                result._storage.aliased = True
                record_step(cls.__name__, result, *[x for x in args if isinstance(x, Tensor)])
        if any(ctx.needs_input_grad):
            _attach(_Call(cls, ctx, args, outputs), parents, outputs, results)
        return tuple(results) if isinstance(returned, tuple) else results[0]


def _twin(x: Any) -> Any:
    """For a tensor, one with no history that keeps this memory even if the original gets other memory."""
    return spawn(x._value(), x._storage, None) if isinstance(x, Tensor) else x


def _attach(
    call: _Call, parents: tuple[Node | None, ...], outputs: Sequence[Any], results: Sequence[Any]
) -> None:
    """Put `call` on the tape as the history of `results`, the twins of what `forward` returned."""
    ctx, alone = call.ctx, len(outputs) == 1 and isinstance(outputs[0], Tensor)
    node = Node(call, parents, outputs[0].shape if alone else (call.edges[-1],))
    ctx.saved_tensors = tuple(map(_twin, ctx.saved_tensors))
    for saved in ctx.saved_tensors:
        if saved is not None:
            node.guard(saved._storage)
    for index, (output, result) in enumerate(zip(outputs, results, strict=True)):
        if (
            isinstance(output, Tensor)
            and output.dtype.kind == "f"
            and all(output is not x for x in ctx._constants)
        ):
            result._node = node if alone else Node(_Output(call, index), (node,), output.shape)
