"""Functions that run before or after a module's `forward`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Self


class Hook(NamedTuple):
    function: Callable[..., Any]
    before: bool
    with_kwargs: bool


class RemovableHandle:
    """Keeps a hook on its module until `remove()` or the end of a `with` block."""

    def __init__(self, module: Any, hook: Hook, prepend: bool) -> None:
        self._module = module
        self._hook = hook
        module._call_hooks = (hook, *module._call_hooks) if prepend else (*module._call_hooks, hook)

    def remove(self) -> None:
        self._module._call_hooks = tuple(hook for hook in self._module._call_hooks if hook is not self._hook)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.remove()


def call_with_hooks(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    for function, before, with_kwargs in module._call_hooks:
        if before and with_kwargs:
            args, kwargs = function(module, args, kwargs) or (args, kwargs)
        elif before and (replaced := function(module, args)) is not None:
            args = replaced if isinstance(replaced, tuple) else (replaced,)
    output = module.forward(*args, **kwargs)
    for function, before, with_kwargs in module._call_hooks:
        if not before:
            replaced = (
                function(module, args, kwargs, output) if with_kwargs else function(module, args, output)
            )
            output = output if replaced is None else replaced
    return output
