"""Parameter groups and their state, whatever the update rule."""

from __future__ import annotations

import copy
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from rushlight._tensor import Tensor, as_input
from rushlight._tensor.operands import wrap
from rushlight.nn._gradients import clear_gradients

Group: TypeAlias = dict[str, Any]
Params: TypeAlias = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[Group]


class Optimizer:
    """`params` is an iterable of tensors, or of dicts that hold "params" and settings of their own."""

    def __init__(self, params: Params, defaults: Mapping[str, Any]) -> None:
        self.defaults = dict(defaults)
        self.param_groups: list[Group] = []
        self._state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        if isinstance(params, Tensor | set | Mapping) or not isinstance(params, Iterable):
            raise TypeError(
                f"{type(self).__name__}: params must be tensors in a fixed order, such as model.parameters() "
                f"or a list, not a {type(params).__name__}"
            )
        groups: list[Any] = list(params)
        if not groups:
            raise ValueError(f"{type(self).__name__}: got an empty parameter list")
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    @property
    def state(self) -> defaultdict[Tensor, dict[str, Any]]:
        """What the update rule remembers, by parameter."""
        return self._shared_state()

    @state.setter
    def state(self, state: Mapping[Tensor, dict[str, Any]]) -> None:
        self._shared_state()
        self._state = defaultdict(dict, state)

    def _shared_state(self) -> defaultdict[Tensor, dict[str, Any]]:
        """The state, for a caller who may keep it and change it."""
        return self._state

    def _check_group(self, group: Group) -> None:
        """Raise if a setting is invalid."""

    def add_param_group(self, param_group: Group) -> None:
        """Train more parameters, with the defaults for any setting that `param_group` lacks."""
        owner = type(self).__name__
        if not isinstance(param_group, dict) or isinstance(param_group["params"], set):
            raise TypeError(f"{owner}: a parameter group must be a dict, with its 'params' in a fixed order")
        given = param_group["params"]
        taken = {id(parameter) for group in self.param_groups for parameter in group["params"]}
        named: dict[int, tuple[Any, Tensor]] = {}
        for item in [given] if isinstance(given, Tensor) else given:
            name, parameter = item if isinstance(item, tuple) else (None, item)
            if not isinstance(parameter, Tensor):
                raise TypeError(f"{owner}: only tensors can be optimized, not a {type(parameter).__name__}")
            if not parameter.is_leaf:
                raise ValueError(f"{owner}: cannot optimize a tensor that is not a leaf; detach() it first")
            if id(parameter) in taken:
                raise ValueError(f"{owner}: a parameter appears in more than one parameter group")
            if id(parameter) in named:
                warnings.warn(f"{owner}: a parameter is listed twice, and is updated once", stacklevel=2)
            named[id(parameter)] = name, parameter
        group = {"params": [], **self.defaults, **param_group}
        group["params"] = [parameter for _, parameter in named.values()]
        if any(name is not None for name, _ in named.values()):
            group["param_names"] = [name for name, _ in named.values()]
        self._check_group(group)
        self.param_groups.append(group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        for group in self.param_groups:
            clear_gradients(group["params"], set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient. Calls `closure` first, and returns its result."""
        raise NotImplementedError(f"{type(self).__name__} defines no step()")

    def state_dict(self) -> dict[str, Any]:
        """A copy of the state and the settings, with parameters as their positions in order."""
        state, groups, start = {}, [], 0
        for group in self.param_groups:
            numbers = list(range(start, start + len(group["params"])))
            start += len(numbers)
            groups.append({**_settings_of(group), "params": numbers})
            for number, parameter in zip(numbers, group["params"], strict=True):
                if self._state.get(parameter):
                    state[number] = {name: _copied(value) for name, value in self._state[parameter].items()}
        return {"state": state, "param_groups": groups}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take over what `state_dict` gave. If anything does not fit, nothing changes."""
        owner = f"{type(self).__name__}.load_state_dict"
        if "state" not in state_dict or "param_groups" not in state_dict:
            raise ValueError(f"{owner}: expected the keys 'state' and 'param_groups', not {list(state_dict)}")
        saved_groups = state_dict["param_groups"]
        saved, own = (
            [len(group["params"]) for group in groups] for groups in (saved_groups, self.param_groups)
        )
        if saved != own:
            raise ValueError(f"{owner}: the saved parameter groups have sizes {saved}, but these have {own}")
        groups = []
        parameters: dict[int, Tensor] = {}
        for group, saved_group in zip(self.param_groups, saved_groups, strict=True):
            parameters.update(zip(saved_group["params"], group["params"], strict=True))
            groups.append(self._loaded_group(owner, saved_group) | {"params": group["params"]})
        state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        for number, saved_state in state_dict["state"].items():
            if number not in parameters:
                raise ValueError(f"{owner}: there is state for parameter {number!r}, which is in no group")
            state[parameters[number]] = self._loaded_state(owner, parameters[number], saved_state)
        self._adopt(groups, state)

    def _loaded_group(self, owner: str, saved: Group) -> Group:
        return _settings_of(saved)

    def _loaded_state(self, owner: str, parameter: Tensor, saved: Mapping[str, Any]) -> dict[str, Any]:
        return {name: _copied(value) for name, value in saved.items()}

    def _adopt(self, groups: list[Group], state: defaultdict[Tensor, dict[str, Any]]) -> None:
        self.param_groups, self._state = groups, state

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for number, group in enumerate(self.param_groups):
            lines.append(f"Parameter Group {number}")
            lines += [f"    {name}: {group[name]}" for name in sorted(group) if name != "params"]
        return "\n".join([*lines, ")"])


def _settings_of(group: Group) -> Group:
    return copy.deepcopy({name: value for name, value in group.items() if name != "params"})


def _copied(value: Any) -> Any:
    if isinstance(value, Tensor | np.ndarray):
        return wrap(as_input(value)._value().copy())
    return copy.deepcopy(value)
