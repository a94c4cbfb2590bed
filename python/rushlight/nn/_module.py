"""The base class of layers and models."""

from __future__ import annotations

import textwrap
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import numpy as np

from rushlight._autograd.variable import FLOAT32
from rushlight._tensor import Tensor
from rushlight.nn._gradients import clear_gradients
from rushlight.nn._hooks import Hook, RemovableHandle, call_with_hooks
from rushlight.nn._state import IncompatibleKeys, load_state
from rushlight.nn.parameter import Parameter, check_placement


class _Kind(NamedTuple):
    """A kind of member, and the attribute that lists a module's members of that kind."""

    registry: str
    type: type[Any]


class Module:
    """Assign layers and parameters as attributes in `__init__`, and define `forward`.

    Members are ordinary attributes, so reading one costs nothing; assignment also lists them by kind.
    """

    training: bool
    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _child_modules: dict[str, Module | None]
    _unsaved_buffers: set[str]
    _call_hooks: tuple[Hook, ...] = ()
    _overrides_call = False  # if not, and there is no hook, `forward` is all that a call does

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._overrides_call = cls.__call__ is not Module.__call__

    def __init__(self) -> None:
        for kind in _KINDS:
            object.__setattr__(self, kind.registry, {})
        self._unsaved_buffers = set()
        self.training = True

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} defines no forward()")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._call_hooks:
            return call_with_hooks(self, args, kwargs)
        return self.forward(*args, **kwargs)

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)` before `forward`. What it returns, unless None, replaces `args`."""
        return RemovableHandle(self, Hook(hook, True, with_kwargs), prepend)

    def register_forward_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args, output)` after `forward`. What it returns, unless None, is the output."""
        return RemovableHandle(self, Hook(hook, False, with_kwargs), prepend)

    # Members

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Parameter):
            self._register(_PARAMETERS, name, value)
        elif isinstance(value, Module):
            self._register(_MODULES, name, value)
        elif (kind := self._kind_of(name)) is not None:
            self._register(kind, name, value)
        else:
            object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        if (kind := self._kind_of(name)) is not None:
            del getattr(self, kind.registry)[name]
            self._unsaved_buffers.discard(name)

    def _kind_of(self, name: str) -> _Kind | None:
        for kind in _KINDS:
            if name in getattr(self, kind.registry, ()):
                return kind
        return None

    def _register(self, kind: _Kind, name: str, value: Any) -> None:
        owner = type(self).__name__
        if not hasattr(self, kind.registry):
            raise AttributeError(f"{owner}: call super().__init__() before assigning {name!r}")
        if value is not None and not isinstance(value, kind.type):
            raise TypeError(
                f"{owner}: {name!r} must be a {kind.type.__name__} or None, not {type(value).__name__}"
            )
        if self._kind_of(name) not in (kind, None):
            delattr(self, name)
        object.__setattr__(self, name, value)
        getattr(self, kind.registry)[name] = value

    def _register_named(self, kind: _Kind, name: str, value: Any) -> None:
        owner = type(self).__name__
        if not isinstance(name, str):
            raise TypeError(f"{owner}: a member's name must be a string, not {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"{owner}: a member's name cannot be empty or contain '.', as {name!r} does")
        if hasattr(self, name) and self._kind_of(name) is not kind:
            raise KeyError(f"{owner}: attribute {name!r} already exists")
        self._register(kind, name, value)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        self._register_named(_PARAMETERS, name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add state that is not trained. If `persistent`, it is part of `state_dict()`."""
        self._register_named(_BUFFERS, name, tensor)
        (self._unsaved_buffers.discard if persistent else self._unsaved_buffers.add)(name)

    def add_module(self, name: str, module: Module | None) -> None:
        self._register_named(_MODULES, name, module)

    register_module = add_module

    @property
    def _modules(self) -> Mapping[str, Any]:
        """PyTorch's name for the children. Read-only, since a write would leave the attribute stale."""
        return MappingProxyType(self._child_modules)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        for name in ("_unsaved_buffers", *(kind.registry for kind in _KINDS)):
            vars(twin)[name] = vars(self)[name].copy()
        return twin

    # Traversal

    def named_children(self) -> Iterator[tuple[str, Module]]:
        return self._named_members(_MODULES, "", False, True)

    def children(self) -> Iterator[Module]:
        return (child for _, child in self.named_children())

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it, parents first, with their dotted names."""
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._child_modules.items():
            if child is not None:
                yield from child.named_modules(memo, _dotted(prefix, name), remove_duplicate)

    def modules(self) -> Iterator[Module]:
        return (module for _, module in self.named_modules())

    def _named_members(
        self, kind: _Kind, prefix: str, recurse: bool, once: bool
    ) -> Iterator[tuple[str, Any]]:
        seen: set[int] = set()
        for path, module in self.named_modules(None, prefix, once) if recurse else [(prefix, self)]:
            for name, member in getattr(module, kind.registry).items():
                if member is not None and id(member) not in seen:
                    if once:
                        seen.add(id(member))
                    yield _dotted(path, name), member

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        return self._named_members(_PARAMETERS, prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Every parameter, a shared one only once."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return self._named_members(_BUFFERS, prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def _find(self, kind: _Kind, target: str) -> Any:
        path, _, name = target.rpartition(".")
        member = getattr(self.get_submodule(path), kind.registry).get(name)
        if member is None:
            raise AttributeError(f"{type(self).__name__} has no {kind.type.__name__} named {target!r}")
        return member

    def get_submodule(self, target: str) -> Module:
        """The module with a dotted name such as "layer1.0.conv1"."""
        module: Module = self._find(_MODULES, target) if target else self
        return module

    def get_parameter(self, target: str) -> Parameter:
        parameter: Parameter = self._find(_PARAMETERS, target)
        return parameter

    def get_buffer(self, target: str) -> Tensor:
        buffer: Tensor = self._find(_BUFFERS, target)
        return buffer

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on every module, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # Modes and gradients

    def train(self, mode: bool = True) -> Self:
        """Switch dropout and batch norm to their behaviour in training, or out of it."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: mode must be True or False, not a {type(mode).__name__}; see rl.fit")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for parameter in self.parameters():
            parameter._require_grad(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        clear_gradients(self.parameters(), set_to_none)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Accepts the CPU, float32 and any memory format; another device or dtype raises."""
        check_placement(type(self).__name__, *args, **kwargs)
        return self

    def cpu(self) -> Self:
        return self

    def cuda(self, device: Any = None) -> Self:
        return self.to("cuda")

    def double(self) -> Self:
        return self.to(np.dtype(np.float64))

    def half(self) -> Self:
        return self.to(np.dtype(np.float16))

    def float(self) -> Self:
        """Make every floating-point parameter and buffer float32."""
        for tensor in (*self.parameters(), *self.buffers()):
            if tensor.dtype.kind == "f" and tensor.dtype != FLOAT32:
                tensor.data = tensor.detach().float()
        return self

    # State

    def state_dict(
        self, *, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """Parameters and persistent buffers by dotted name. They share memory with the module's own."""
        state: dict[str, Any] = OrderedDict() if destination is None else destination
        for name, tensor in (*self._parameters.items(), *self._buffers.items()):
            if tensor is not None and name not in self._unsaved_buffers:
                state[prefix + name] = tensor if keep_vars else tensor.detach()
        for name, child in self._child_modules.items():
            if child is not None:
                child.state_dict(destination=state, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        return state

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> IncompatibleKeys:
        """Copy tensors or arrays into the module. If anything does not fit, nothing changes.

        Without `strict`, keys that are missing or unexpected are returned instead of raising.
        """
        return load_state(type(self).__name__, Module.state_dict(self, keep_vars=True), state_dict, strict)

    # Printing

    def extra_repr(self) -> str:
        """The settings that `repr` shows between the brackets."""
        return ""

    def __repr__(self) -> str:
        lines = self.extra_repr().splitlines()
        if len(lines) < 2 and not self._child_modules:
            return f"{type(self).__name__}({''.join(lines)})"
        lines += [f"({name}): {child!r}" for name, child in self._child_modules.items()]
        body = textwrap.indent("\n".join(lines), "  ")
        return f"{type(self).__name__}(\n{body}\n)"


_PARAMETERS = _Kind("_parameters", Parameter)
_BUFFERS = _Kind("_buffers", Tensor)
_MODULES = _Kind("_child_modules", Module)
_KINDS = (_PARAMETERS, _BUFFERS, _MODULES)


def _dotted(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name
