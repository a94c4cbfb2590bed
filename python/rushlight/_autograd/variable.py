"""A value on the tape: the part of `Tensor` that autograd and fusion work with."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight._autograd.modes import Step, current
from rushlight._autograd.storage import Storage, register_pending
from rushlight._autograd.tape import SHOWN_SIZE, Node
from rushlight._ops.base import STAND_IN, VIEW, Array, Op
from rushlight._ops.formula import assign
from rushlight._ops.window import Clone, ReadWindow, WriteWindow

FLOAT32 = np.dtype(np.float32)


class Deferred:
    """A float32 value that is not computed yet."""

    def __init__(self, shape: tuple[int, ...], storages: tuple[Storage, ...]) -> None:
        self.shape = shape
        self.storages = storages  # the memory that `run` reads
        self.unchecked = storages  # the part of it that the gate has not been told of
        self.is_private = False  # only the running `Sequential` has its tensor, so it may change in place

    def run(self) -> Array:
        raise NotImplementedError


class Variable:
    """Compiled modules call the functions below it, since each method call would look for an override."""

    _array: Any  # None while `_recipe` is set
    _known_shape: tuple[int, ...] | None  # NumPy makes a new tuple each time
    _recipe: Deferred | None
    _storage: Storage
    _node: Node | None  # where gradients go; None if none is required. Read it through `_edge`
    _leaf: Node | None  # holds a leaf's gradient, also while it requires none
    _base: Variable | None  # what this is a view of
    _base_node: Node | None  # the base's node when `_node` was made

    def _hold(self, array: Any, storage: Storage, node: Node | None) -> None:
        _set_fields(self, array, storage, node)

    @property
    def shape(self) -> tuple[int, ...]:
        return shape_of(self)

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = FLOAT32 if self._recipe is not None else self._array.dtype
        return dtype

    def _shape(self) -> tuple[int, ...]:
        return shape_of(self)

    def _exchange(self, array: Any) -> None:
        """Stand for another array from now on, of any shape."""
        self._array, self._known_shape = array, None

    def _value(self) -> Any:
        """The array, for reading only."""
        return value_of(self)

    def _settle(self, array: Any) -> None:
        if self._recipe is not None:  # another thread may have been first
            self._array = array
            self._recipe = None
            if self._node is not None and array.size <= SHOWN_SIZE:
                self._node.shown_value = array

    def _waits_on(self, storage: Storage) -> bool:
        recipe = self._recipe
        return recipe is not None and storage in recipe.storages

    def _writable(self) -> Any:
        """The array, for one in-place write that autograd does not follow."""
        array = value_of(self)
        self._storage.before_write()
        return array

    def _edge(self) -> Node | None:
        """The node that receives this tensor's gradient, if it requires one."""
        return edge_of(self)

    def _as_leaf(self) -> Node:
        """The node that holds this tensor's `grad` when it is a leaf."""
        leaf = self._leaf
        if leaf is None:
            leaf = self._leaf = Node(None, (), shape_of(self))
            leaf.keeps_grad = True
        array = value_of(self)
        leaf.shape, leaf.dtype, leaf.row_major = array.shape, array.dtype, array.flags.c_contiguous
        leaf.shown_value = array if array.size <= SHOWN_SIZE else None
        return leaf

    def _require_grad(self, required: bool) -> None:
        node = edge_of(self)
        if node is not None and node.parents:
            if not required:
                raise RuntimeError("requires_grad can be turned off only on a leaf; use .detach() instead")
        elif not required:
            self._node = None
        elif self.dtype.kind != "f":
            raise RuntimeError(f"only floating-point tensors can require gradients, not {self.dtype}")
        else:
            self._node = self._as_leaf()
            self._base = None

    def _alias(self) -> Any:
        """A tensor that shares this one's memory and version, but not its history."""
        array = value_of(self)
        self._storage.aliased = True
        alias = spawn(array, self._storage, None)
        steps = current().steps
        if steps is not None:
            steps.append(Step("detach", (self,), alias, {}))
        return alias


_result_type: Any = Variable


def set_result_type(kind: type[Variable]) -> None:
    """Make operations return `kind`, the public subclass."""
    global _result_type
    _result_type = kind


def _set_fields(tensor: Variable, array: Any, storage: Storage, node: Node | None) -> None:
    tensor._array, tensor._storage, tensor._node = array, storage, node
    tensor._known_shape = tensor._recipe = tensor._leaf = tensor._base = tensor._base_node = None


def spawn(array: Any, storage: Storage, node: Node | None) -> Variable:
    """A new tensor."""
    result: Variable = _result_type.__new__(_result_type)
    _set_fields(result, array, storage, node)
    return result


def shape_of(tensor: Variable) -> tuple[int, ...]:
    shape = tensor._known_shape
    if shape is None:
        recipe = tensor._recipe
        shape = tensor._known_shape = tensor._array.shape if recipe is None else recipe.shape
    return shape


def value_of(tensor: Variable | None) -> Any:
    if tensor is None:
        return None
    recipe = tensor._recipe
    if recipe is not None:
        tensor._settle(recipe.run())
    return tensor._array


def edge_of(tensor: Variable | None) -> Node | None:
    if tensor is None:
        return None
    base = tensor._base
    if base is not None and base._node is not tensor._base_node and base._storage is tensor._storage:
        tensor._base_node = base._node
        tensor._node = None
        if base._node is not None:
            tensor._node = Node(ReadWindow(base._array, tensor._array), (base._node,), shape_of(tensor))
    return tensor._node


def publish(tensor: Variable) -> None:
    """Make a pending tensor fit for anyone to hold: known to the gate or, over exposed memory, computed."""
    recipe = tensor._recipe
    if recipe is None:
        return
    can_wait = True
    storage: Storage
    for storage in recipe.unchecked:
        storage.awaited = True
        can_wait = can_wait and not storage.exposed()
    recipe.unchecked, recipe.is_private = (), False
    if can_wait:
        register_pending(tensor)
    else:
        value_of(tensor)


def wrap(array: Array, foreign: bool = False) -> Any:
    """A tensor over `array`, with no copy. `foreign` says that its owner may still write to it."""
    storage = Storage()
    storage.foreign = storage.aliased = foreign
    return spawn(array, storage, None)


def apply(op: Op, *inputs: Variable | None) -> Any:
    """Run `op` on tensors, of which any but the first may be None, and put it on the tape."""
    return _apply(op, inputs)


def _apply(op: Op, inputs: tuple[Variable | None, ...]) -> Any:
    modes = current()
    arrays = [value_of(tensor) for tensor in inputs]
    array = np.asarray(op.forward(*arrays))
    first = inputs[0]
    assert first is not None
    result = spawn(array, first._storage if op.memory == VIEW else Storage(), None)
    if op.memory == VIEW:
        first._storage.aliased = True
        if modes.tracking:
            result._base = first if first._base is None else first._base
            result._base_node = result._base._node
    elif op.memory == STAND_IN:
        result._storage.stand_in = True
    if modes.tracking:
        parents = tuple([edge_of(tensor) for tensor in inputs])
        if parents.count(None) < len(parents) and array.dtype.kind == "f":
            node = result._node = Node(op, parents, array.shape)
            for index in op.reads:
                tensor = inputs[index]
                if tensor is not None:
                    node.guard(tensor._storage)
            if op.reads_result:
                node.guard(result._storage)
            if array.size <= SHOWN_SIZE:
                node.shown_value = array
                node.shown_inputs = [a if a is not None and a.size <= SHOWN_SIZE else None for a in arrays]
    if modes.steps is not None:
        modes.steps.append(Step(op.name, inputs, result, op.options()))
    return result


def is_followed(target: Variable, *operands: object) -> bool:
    """Whether an in-place change of `target` must go through `update`, not just `_writable`."""
    modes = current()
    if modes.steps is not None or target._recipe is not None:
        return True
    if modes.tracking:
        for tensor in (target, *operands):
            if isinstance(tensor, Variable) and edge_of(tensor) is not None:
                return True
    return False


def update(target: Variable, compute: Callable[[Any], Any], replace_stand_in: bool = False) -> None:
    """Give `target` the value and history of `compute(target)`, a new tensor of its shape and dtype.

    Where nothing else can see the memory, `target` simply becomes the result: that keeps a pending
    recipe pending, and leaves the old values to whatever saved them.
    """
    modes = current()
    base = target._base if target._base is not None and target._base._storage is target._storage else target
    if modes.tracking and base._node is not None and not base._node.parents:
        raise RuntimeError(
            "a leaf tensor that requires grad, or a view of one, cannot be modified in place; "
            "do it under rl.no_grad()"
        )
    storage = target._storage
    private = not storage.aliased and target._leaf is None and (modes.tracking or target._node is None)
    replace = (private and not storage.stand_in) or (replace_stand_in and storage.stand_in)
    before = None if modes.steps is None else value_of(target).copy()
    result: Variable = compute(target if replace or not modes.tracking else apply(Clone(), target))
    if shape_of(result) != shape_of(target):
        raise ValueError(
            f"an in-place result of shape {shape_of(result)} does not fit shape {shape_of(target)}"
        )
    viewed = base._node
    old = edge_of(target)
    if replace and not result._storage.aliased and result.dtype == target.dtype:
        _become(target, result)
    else:
        values = value_of(result)
        assign(target._writable(), values)
        if modes.tracking and base is target:
            target._node = result._node
        elif modes.tracking and (base._node is not None or result._node is not None):
            window = WriteWindow(base._array, target._array)
            base._node = Node(window, (base._node, result._node), shape_of(base))
    _move_kept_grad(old, edge_of(target))
    _move_kept_grad(viewed, base._node)
    if modes.steps is not None:
        modes.steps.append(Step("assign", (result,), target, {"before": before}))


def _move_kept_grad(old: Node | None, new: Node | None) -> None:
    """`retain_grad` follows a tensor to its new history."""
    if old is not None and new is not None and old is not new and old.keeps_grad:
        old.keeps_grad, new.keeps_grad = False, True
        old.grad, new.grad = None, old.grad


def _become(target: Variable, result: Variable) -> None:
    recipe = result._recipe
    _set_fields(target, result._array, result._storage, result._node)
    if recipe is not None:
        target._recipe = recipe
        publish(target)
