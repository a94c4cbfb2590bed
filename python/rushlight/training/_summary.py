"""A table of a model's layers, from one recorded forward pass."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rushlight import nn
from rushlight._autograd.modes import Step, no_grad, record
from rushlight._autograd.variable import wrap
from rushlight._tensor import Tensor
from rushlight.training._checks import check_model
from rushlight.training._data import Rows
from rushlight.training._modes import evaluating


class Layer(NamedTuple):
    """One call of a module. The counts leave out what the modules that it calls have."""

    name: str
    kind: str
    output_shape: tuple[int, ...] | None  # None unless the output is one tensor
    parameters: int
    flops: int


@dataclass(frozen=True, repr=False)
class Summary:
    """Prints as a table. A parameter counts once, however many layers share it."""

    layers: list[Layer]
    parameters: int
    trainable: int
    flops: int

    def __repr__(self) -> str:
        table = [("Layer", "Type", "Output shape", "Parameters", "FLOPs")]
        for name, kind, shape, parameters, flops in self.layers:
            table.append((name, kind, "-" if shape is None else str(shape), f"{parameters:,}", f"{flops:,}"))
        table.append(("Total", "", "", f"{self.parameters:,}", f"{self.flops:,}"))
        table.append(("Trainable", "", "", f"{self.trainable:,}", ""))
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        template = "{:<%d}  {:<%d}  {:<%d}  {:>%d}  {:>%d}" % tuple(widths)  # noqa: UP031
        head, *body, total, trainable = (template.format(*row).rstrip() for row in table)
        return "\n".join([head, "-" * len(head), *body, "-" * len(head), total, trainable])


def summary(model: nn.Module, example: Any) -> Summary:
    """The output shape, parameters and FLOPs of each layer, for `print` or a notebook to show.

    `example` is a batch, or the shape of one, as in (1, 3, 32, 32). FLOPs are those of a forward pass
    over it: two for each multiply-add of the convolutions, linear layers and matrix products.
    """
    check_model(model, "summary")
    if isinstance(example, tuple | list) and all(isinstance(size, int | np.integer) for size in example):
        example = np.zeros(example, np.float32)
    batch = wrap(Rows(example, "summary", labelled=False).take(slice(None))[0])
    names = {id(module): name or "(model)" for name, module in model.named_modules()}
    layers: list[Layer] = []
    calls: list[int] = []  # for each call under way, the FLOPs that are its own so far
    counted: set[int] = set()

    def charge_caller() -> None:
        if calls:
            calls[-1] += sum(map(_flops, steps))
        steps.clear()

    def enter(module: nn.Module, arguments: object) -> None:
        charge_caller()
        calls.append(0)

    def leave(module: nn.Module, arguments: object, output: object) -> None:
        charge_caller()
        own = [tensor for tensor in module.parameters(recurse=False) if id(tensor) not in counted]
        counted.update(map(id, own))
        flops = calls.pop()
        if own or flops or not any(True for _ in module.children()):
            shape = tuple(output.shape) if isinstance(output, Tensor) else None
            layers.append(Layer(names[id(module)], type(module).__name__, shape, _size(own), flops))

    with evaluating(model), no_grad(), record() as steps, ExitStack() as hooks:
        for module in model.modules():
            hooks.callback(module.register_forward_pre_hook(enter).remove)
            hooks.callback(module.register_forward_hook(leave).remove)
        model(batch)
    parameters = list(model.parameters())
    trainable = [tensor for tensor in parameters if tensor.requires_grad]
    return Summary(layers, _size(parameters), _size(trainable), sum(layer.flops for layer in layers))


def _size(tensors: Sequence[Tensor]) -> int:
    return sum(tensor.numel() for tensor in tensors)


def _flops(step: Step) -> int:
    if step.name in ("conv", "linear"):
        return 2 * int(math.prod((*step.output.shape, *step.inputs[1].shape[1:])))
    if step.name == "matmul":
        return 2 * int(math.prod((*step.output.shape, step.inputs[0].shape[-1])))
    return 0
