"""Records one forward pass, and restates its in-place writes as new values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rushlight import nn
from rushlight._autograd.modes import Step, no_grad, record
from rushlight._autograd.variable import wrap
from rushlight._ops.base import Array
from rushlight._tensor import Tensor
from rushlight.onnx._values import Program, Value

# The result's shape says all there is to know about these.
_RESHAPES = frozenset(("view", "reshape", "flatten", "squeeze", "unsqueeze"))


def trace(model: nn.Module, arrays: Sequence[Array]) -> Program:
    tensors = [wrap(array.copy()) for array in arrays]
    steps: list[Step] = []
    try:
        with no_grad(), record() as steps:
            result = model(*tensors)
    finally:
        _undo(steps)
    state = _State(model)
    inputs = [state.bind(tensor, "input", name=name) for name, tensor in _named("input", tensors).items()]
    for step in steps:
        state.follow(step)
    outputs = {name: state.read(state.now(tensor)) for name, tensor in _named("output", result).items()}
    needed = set(outputs.values())
    for value in reversed(state.values):
        if value in needed:
            needed.update(value.inputs)
    return Program(inputs, [value for value in state.values if value in needed or value in inputs], outputs)


def _undo(steps: Sequence[Step]) -> None:
    """Take back what was done in place: a constant then shows its first value, and the model is as it was."""
    for step in reversed(steps):
        if "before" in step.options:
            np.copyto(step.output._writable(), step.options["before"])
        elif "held" in step.options:
            array, step.output._storage = step.options["held"]
            step.output._exchange(array)


def _named(role: str, tensors: Any) -> dict[str, Tensor]:
    """One tensor is named after its role, several are numbered, and those of a dict keep their keys."""
    if isinstance(tensors, Mapping):
        named = {str(key): tensor for key, tensor in tensors.items()}
    else:
        listed = tensors if isinstance(tensors, tuple | list) else [tensors]
        named = {role if len(listed) == 1 else f"{role}_{i}": tensor for i, tensor in enumerate(listed)}
    strays = [tensor for tensor in named.values() if not isinstance(tensor, Tensor)]
    if strays or not named:
        raise TypeError(
            "export_onnx: the model must return a tensor, or a flat tuple, list or dict of tensors, not "
            f"{type(strays[0] if strays else tensors).__name__}"
        )
    return named


class _State:
    """The value that each tensor holds at one point of the pass. Tensors are keyed by identity."""

    def __init__(self, model: nn.Module) -> None:
        self.names = {
            id(tensor): name for name, tensor in [*model.named_parameters(), *model.named_buffers()]
        }
        self.values: list[Value] = []
        self.current: dict[int, Value] = {}
        self.origin: dict[int, Step] = {}  # of each view
        self.views: defaultdict[int, list[Step]] = defaultdict(list)  # of each tensor
        self.successors: dict[int, Tensor] = {}  # what a tensor became, by `unsqueeze_` or `.data =`

    def bind(
        self, tensor: Tensor, operation: str, *inputs: Value | None, name: str | None = None, **options: Any
    ) -> Value:
        value = self.current[id(tensor)] = Value(
            operation, inputs, tensor._shape(), tensor.dtype, options, name
        )
        self.values.append(value)
        return value

    def read(self, tensor: Tensor) -> Value:
        if id(tensor) in self.current:
            return self.current[id(tensor)]
        return self.bind(tensor, "constant", name=self.names.get(id(tensor)), array=tensor._value())

    def now(self, tensor: Any) -> Any:
        return self.successors.get(id(tensor), tensor)

    def follow(self, step: Step) -> None:
        inputs = tuple(map(self.now, step.inputs))
        if "held" in step.options:
            self.successors[id(step.output)] = inputs[0]
        elif "before" in step.options:
            self._write(self.now(step.output), self.read(inputs[0]))
        else:
            self._run(step._replace(inputs=inputs))

    def _run(self, step: Step) -> None:
        self._evaluate(step)
        source = step.inputs[0] if step.inputs else None
        if source is not None and source._storage is step.output._storage:
            self.origin[id(step.output)] = step
            self.views[id(source)].append(step)

    def _evaluate(self, step: Step) -> None:
        inputs = [None if tensor is None else self.read(tensor) for tensor in step.inputs]
        if step.name in _RESHAPES:
            self.bind(step.output, "reshape", *inputs)
        else:
            self.bind(step.output, step.name, *inputs).options = step.options

    def _write(self, tensor: Tensor, value: Value) -> None:
        """Carry a write up to the tensor that owns the memory, and from there down to all its views."""
        value = self.bind(tensor, "to", value)
        while (step := self.origin.get(id(tensor))) is not None:
            tensor = step.inputs[0]
            if step.name == "slice":
                value = self.bind(tensor, "index_put", self.read(tensor), value, window=step.options["key"])
            elif step.name == "permute":
                value = self.bind(
                    tensor, "permute", value, dims=tuple(np.argsort(step.options["dims"]).tolist())
                )
            else:
                value = self.bind(tensor, "reshape", value)
        stale = list(self.views[id(tensor)])
        while stale:
            step = stale.pop()
            self._evaluate(step)
            stale += self.views[id(step.output)]
