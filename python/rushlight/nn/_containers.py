"""Modules that hold other modules."""

from __future__ import annotations

import operator
from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self

from rushlight._autograd.modes import Modes, current
from rushlight._autograd.variable import Variable, publish
from rushlight.nn import _activations, _conv, _dropout, _linear, _norm, _pooling
from rushlight.nn._module import Module

# The built-in layers that fuse. They keep no tensor, and run none of the user's code.
_FUSING = {
    kind: kind.forward
    for family in (_activations, _conv, _dropout, _linear, _norm, _pooling)
    for kind in vars(family).values()
    if isinstance(kind, type) and issubclass(kind, Module)
}


def _infer(layers: Iterable[Module], value: Any, modes: Modes) -> Any:
    """Run layers in turn. A pending tensor is published only when other code can get hold of it."""
    unpublished = False
    for layer in layers:
        forward = layer.forward
        if _FUSING.get(type(layer), layer) is getattr(forward, "__func__", None) and not layer._call_hooks:
            modes.is_private = unpublished = True
            try:
                value = forward(value)
            finally:
                modes.is_private = False
        else:
            if unpublished and isinstance(value, Variable):
                publish(value)
            value = layer(value) if layer._call_hooks or layer._overrides_call else forward(value)
            unpublished = False
    if unpublished and isinstance(value, Variable):
        publish(value)
    return value


class _ModuleSequence(Module):
    """Children that behave as a list. Items are typed `Any`, so that their own attributes can be read."""

    _child_modules: dict[str, Any]

    def __len__(self) -> int:
        return len(self._child_modules)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._child_modules.values())

    def _name_at(self, index: int) -> str:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"{type(self).__name__}: index {index} is out of range for {len(self)} modules")
        return list(self._child_modules)[index]

    def _slice(self, span: slice) -> Module:
        raise NotImplementedError

    def __getitem__(self, index: int | slice) -> Any:
        return self._slice(index) if isinstance(index, slice) else self._child_modules[self._name_at(index)]

    def __setitem__(self, index: int, module: Module) -> None:
        self.add_module(self._name_at(index), module)

    def __delitem__(self, index: int | slice) -> None:
        modules = list(self)
        del modules[index]
        self._renumber(modules)

    def _renumber(self, modules: list[Module]) -> None:
        for name in list(self._child_modules):
            delattr(self, name)
        self.extend(modules)

    def append(self, module: Module) -> Self:
        number = len(self)
        while str(number) in self._child_modules:  # a slice keeps the numbers that it had
            number += 1
        self.add_module(str(number), module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        for module in list(modules):
            self.append(module)
        return self

    def insert(self, index: int, module: Module) -> Self:
        modules = list(self)
        modules.insert(index, module)
        self.append(module)  # checks it while nothing has changed
        self._renumber(modules)
        return self

    def pop(self, key: int | slice) -> Any:
        module = self[key]
        del self[key]
        return module

    def __iadd__(self, modules: Iterable[Module]) -> Self:
        return self.extend(modules)


class Sequential(_ModuleSequence):
    """Runs modules in turn. Takes them one by one, or as an `OrderedDict` that names them."""

    def __init__(self, *args: Module | Mapping[str, Module]) -> None:
        super().__init__()
        for argument in args:
            if isinstance(argument, Mapping):
                for name, module in argument.items():
                    self.add_module(name, module)
            else:
                self.append(argument)

    def _slice(self, span: slice) -> Module:
        return Sequential(OrderedDict(list(self._child_modules.items())[span]))

    def __add__(self, other: Iterable[Module]) -> Sequential:
        return Sequential(*self, *other)

    def forward(self, input: Any) -> Any:
        modes = current()
        if not modes.tracking:
            return _infer(self._child_modules.values(), input, modes)
        for layer in self._child_modules.values():
            input = layer(input) if layer._call_hooks or layer._overrides_call else layer.forward(input)
        return input


class ModuleList(_ModuleSequence):
    """A list whose modules count as children, for a `forward` of one's own to loop over."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(modules or ())

    def _slice(self, span: slice) -> Module:
        return ModuleList(list(self)[span])

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])


class ModuleDict(Module):
    """A dict whose modules count as children."""

    _child_modules: dict[str, Any]

    def __init__(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None) -> None:
        super().__init__()
        self.update(modules or ())

    def __len__(self) -> int:
        return len(self._child_modules)

    def __iter__(self) -> Iterator[str]:
        return iter(self._child_modules)

    def __contains__(self, key: str) -> bool:
        return key in self._child_modules

    def __getitem__(self, key: str) -> Any:
        return self._child_modules[key]

    def __setitem__(self, key: str, module: Module) -> None:
        self.add_module(key, module)

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def pop(self, key: str) -> Any:
        module = self[key]
        delattr(self, key)
        return module

    def clear(self) -> None:
        for key in list(self):
            self.pop(key)

    def keys(self) -> KeysView[str]:
        return self._child_modules.keys()

    def values(self) -> ValuesView[Any]:
        return self._child_modules.values()

    def items(self) -> ItemsView[str, Any]:
        return self._child_modules.items()

    def update(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]]) -> None:
        for key, module in dict(modules).items():
            self[key] = module
