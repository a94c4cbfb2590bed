"""The graph of operations and the backward pass over it. It knows no operation by name."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from heapq import heappop, heappush
from typing import Any

import numpy as np

from rushlight._autograd.storage import Storage
from rushlight._ops.base import Array, Op
from rushlight._ops.formula import copy, evaluate

# Values and gradients of at most this many elements stay on their nodes, for `rl.graph` to show.
SHOWN_SIZE = 16

_ranks = itertools.count(0, -1)


class Node:
    """An operation on the tape or, with no parents, a leaf. Nodes refer only to older nodes."""

    def __init__(self, op: Op | None, parents: tuple[Node | None, ...], shape: tuple[int, ...]) -> None:
        self.op = op  # None for a leaf, and once backward has freed it
        self.parents = parents  # one per input; None where the input needs no gradient
        self.shape = shape
        self.rank = next(_ranks)  # lower is younger
        self.name = "" if op is None else op.name
        self.guards: list[tuple[Storage, int]] = []  # memory that backward reads, and its version
        self.dtype: Any = None  # a leaf's
        self.row_major = True  # whether its `grad` has to be, as the leaf itself is
        self.keeps_grad = False
        self.grad: Any = None  # an array, or a tensor once the user has asked for one
        self.hooks: list[Callable[[Array], Array]] | None = None
        self.shown_value: Array | None = None
        self.shown_inputs: list[Array | None] | None = None
        self.shown_grad: Array | None = None

    def guard(self, storage: Storage) -> None:
        self.guards.append((storage, storage.version))

    def label(self) -> str:
        return self.name

    def differentiated(self) -> Node:
        """The node whose `op` and `parents` this backward pass uses in place of this one's."""
        return self

    def release(self) -> None:
        self.op = None
        self.guards = []

    def check(self) -> None:
        if self.op is None:
            raise RuntimeError(
                f"backward: the graph through {self.label()} was freed by an earlier backward(); pass "
                "retain_graph=True to that one, or detach() what carries over from step to step"
            )
        for storage, version in self.guards:
            if storage.version != version:
                raise RuntimeError(
                    f"backward: a tensor that {self.label()} needs for its gradient was modified by an "
                    "in-place operation after the forward pass; modify a .clone() instead"
                )

    def add_to_grad(self, grad: Array, owned: bool) -> None:
        total = self.grad
        if total is None:
            dtype = grad.dtype if self.dtype is None else self.dtype
            fits = owned and grad.dtype == dtype and (not self.row_major or grad.flags.c_contiguous)
            self.grad = grad if fits else copy(grad, dtype, self.row_major)
        else:
            total = total if isinstance(total, np.ndarray) else total._writable()
            evaluate(np.add, (total, grad), None, total)


class Gathered:
    """The gradient that a node has received so far; `owned` if only the tape refers to it."""

    def __init__(self, node: Node, grad: Array, owned: bool) -> None:
        self.node = node
        self.grad = grad
        self.owned = owned

    def add(self, grad: Array, owned: bool) -> None:
        if grad is self.grad and self.owned:  # the operation has added its share in place
            return
        if owned and not self.owned:
            self.grad, grad, self.owned = grad, self.grad, True
        in_place = self.owned and self.grad.dtype == grad.dtype
        self.grad = evaluate(np.add, (self.grad, grad), None, self.grad if in_place else None)
        self.owned = True


def _propagate(root: Node, grad: Array, retain_graph: bool, oldest: int) -> list[Gathered]:
    """Visit nodes from young to the rank `oldest`, and return the gradients of those that keep theirs."""
    gathered = {root.rank: Gathered(root, grad, False)}
    queue = [root.rank]
    kept = []
    while queue and queue[0] <= oldest:
        entry: Gathered = gathered.pop(heappop(queue))
        node: Node = entry.node
        if node.hooks is not None:
            for hook in node.hooks.copy():
                entry.grad, entry.owned = hook(entry.grad), False
        if node.keeps_grad:
            kept.append(entry)
        if not node.parents or node.rank == oldest:
            continue
        if node.shown_value is not None:
            node.shown_grad, entry.owned = entry.grad, False
        elif node.keeps_grad:
            entry.owned = False
        node.check()
        step: Node = node.differentiated()
        op: Op | None = step.op
        assert op is not None
        first: Node | None = step.parents[0]
        so_far: Gathered | None = None if first is None else gathered.get(first.rank)
        total = so_far.grad if so_far is not None and so_far.owned else None
        needs = [parent is not None for parent in step.parents]
        grads = op.backward_in_place(entry.grad, needs, entry.owned, total)
        fresh = op.fresh_gradients
        parent: Node | None
        for index, parent in enumerate(step.parents):
            if parent is None or grads[index] is None:
                continue
            share = np.asarray(grads[index])
            so_far = gathered.get(parent.rank)
            if so_far is None:
                gathered[parent.rank] = Gathered(parent, share, fresh)
                heappush(queue, parent.rank)
            else:
                so_far.add(share, fresh)
        if not retain_graph:
            node.release()
    return kept


def backward(root: Node, grad: Array, retain_graph: bool = False) -> None:
    """Add to the `grad` of every leaf under `root`. If the pass raises, no `grad` has changed."""
    entry: Gathered
    with np.errstate(all="ignore"):
        for entry in _propagate(root, grad, retain_graph, 1):
            entry.node.add_to_grad(entry.grad, entry.owned)


def gradients(root: Node, grad: Array, nodes: Sequence[Node], retain_graph: bool) -> list[Array | None]:
    """The gradient at each of `nodes`, or None where `root` does not depend on it. No `grad` changes."""
    silent = [node for node in nodes if not node.keeps_grad]
    for node in silent:
        node.keeps_grad = True
    oldest = max([node.rank for node in nodes], default=root.rank)
    try:
        with np.errstate(all="ignore"):
            found = {entry.node: entry.grad for entry in _propagate(root, grad, retain_graph, oldest)}
    finally:
        for node in silent:
            node.keeps_grad = False
    return [found.get(node) for node in nodes]
