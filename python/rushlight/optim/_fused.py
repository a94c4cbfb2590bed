"""Optimizers whose update is one native call for a whole parameter group."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np

from rushlight import _native
from rushlight._autograd.modes import enable_grad
from rushlight._autograd.variable import FLOAT32, Variable
from rushlight._ops.base import Array
from rushlight._tensor import Tensor
from rushlight._tensor.operands import wrap
from rushlight.optim._optimizer import Group, Optimizer, Params

Names: TypeAlias = tuple[str | None, ...]  # of the state in the kernel's order; None for what is not in use
Slot: TypeAlias = tuple[Array | None, ...]

_HINTS = ("foreach", "fused")  # these choose among PyTorch's implementations, and change no result
_UNSUPPORTED = ("capturable", "differentiable")


class FusedOptimizer(Optimizer):
    """A subclass names its kernel, and says which settings and state that kernel takes."""

    _rule: ClassVar[Literal["sgd", "adam", "rmsprop"]]

    def __init__(self, params: Params, **defaults: Any) -> None:
        # The state's arrays, by parameter identity. While nobody else can hold the state, they need
        # neither looking up nor the write gate; None once somebody can.
        self._private: dict[Names, dict[int, Slot]] | None = {}
        super().__init__(params, defaults)

    def _settings(self, group: Group) -> tuple[Any, ...]:
        raise NotImplementedError

    def _first_settings(self, group: Group) -> tuple[Any, ...]:
        """The settings for a parameter that has no state yet."""
        return self._settings(group)

    def _state_names(self, group: Group) -> Names:
        raise NotImplementedError

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        for group in self.param_groups:
            names = self._state_names(group)
            known = {} if self._private is None else self._private.setdefault(names, {})
            slots, others = _ready_slots(group["params"], known)
            if others:
                slots += self._prepare(group, others, known)
            _native.optimizer_step(self._rule, self._settings(group), slots)
        return loss

    def _prepare(self, group: Group, pairs: list[tuple[Tensor, Array]], known: dict[int, Slot]) -> list[Slot]:
        """Slots for parameters, with their gradients, whose state is not `known` yet.

        One that needs a call of its own is updated here: at its first step, or if it shares memory.
        """
        names = self._state_names(group)
        sharers = Counter(parameter._storage for parameter in group["params"])
        slots = []
        for parameter, grad in pairs:
            is_first, is_tied = any(names) and not self._state.get(parameter), sharers[parameter._storage] > 1
            state = self._state_arrays(parameter, names)
            slot = (parameter._writable(), grad, *state)
            if is_first or is_tied:
                settings = self._first_settings(group) if is_first else self._settings(group)
                _native.optimizer_step(self._rule, settings, [slot])
            else:
                known[id(parameter)] = state
                slots.append(slot)
        return slots

    def _state_arrays(self, parameter: Tensor, names: Names) -> Slot:
        """Ready to be written. What is missing starts at zero."""
        for name in filter(None, names):
            state = self._state[parameter]
            if state.get(name) is None:
                state[name] = wrap(np.zeros(_shape_of(name, parameter), FLOAT32))
        return tuple(None if name is None else self._state[parameter][name]._writable() for name in names)

    def _shared_state(self) -> defaultdict[Tensor, dict[str, Any]]:
        self._private = None
        return self._state

    def _adopt(self, groups: list[Group], state: defaultdict[Tensor, dict[str, Any]]) -> None:
        super()._adopt(groups, state)
        self._private = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_private": None if self._private is None else {}}

    def _check_group(self, group: Group) -> None:
        owner = type(self).__name__
        for name in _UNSUPPORTED:
            if group.get(name):
                raise ValueError(f"{owner}: {name}=True is not supported")
        for name in ("lr", "weight_decay", "momentum", "alpha", "eps"):
            if name in self.defaults and not group[name] >= 0:
                raise ValueError(f"{owner}: {name} must be 0 or more, not {group[name]}")

    def _loaded_group(self, owner: str, saved: Group) -> Group:
        lacking = [name for name in self.defaults if name not in (*saved, *_HINTS, *_UNSUPPORTED)]
        if lacking:
            raise ValueError(f"{owner}: the saved settings lack {lacking}; are they another optimizer's?")
        group = self.defaults | super()._loaded_group(owner, saved)
        self._check_group(group)
        return group

    def _loaded_state(self, owner: str, parameter: Tensor, saved: Mapping[str, Any]) -> dict[str, Any]:
        state = {}
        for name, value in saved.items():
            if value is not None:
                array = np.array(value._value() if isinstance(value, Tensor) else value, FLOAT32, order="C")
                if array.shape != _shape_of(name, parameter):
                    raise ValueError(
                        f"{owner}: {name} has shape {array.shape}, expected {_shape_of(name, parameter)}"
                    )
                state[name] = wrap(array)
        return state


def _ready_slots(parameters: list[Any], known: dict[int, Slot]) -> tuple[list[Slot], list[Any]]:
    """Of the parameters that have a gradient: slots where the state is `known`, and the others with it."""
    slots, others = [], []
    parameter: Variable
    for parameter in parameters:
        leaf = parameter._leaf
        grad = None if leaf is None else leaf.grad
        if grad is None:
            continue
        if isinstance(grad, Variable):
            grad = grad._value()
        state = known.get(id(parameter))
        if state is None:
            others.append((parameter, grad))
        else:
            slots.append((parameter._writable(), grad) + state)  # noqa: RUF005, as unpacking is slower
    return slots, others


def _shape_of(name: str, parameter: Tensor) -> tuple[int, ...]:
    return () if name == "step" else parameter._shape()
