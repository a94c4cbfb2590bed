"""A forward pass as values that never change, each made by one operation from earlier ones."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np


class ExportError(NotImplementedError, ValueError):
    """The model does something that an ONNX graph with a free batch size cannot express."""

    def __init__(self, operation: str, reason: str) -> None:
        super().__init__(operation, reason)

    def __str__(self) -> str:
        return "export_onnx: cannot export {}: {}".format(*self.args)


@dataclass(frozen=True)
class PerBatch:
    """The whole number `factor * batch size + offset`."""

    factor: int
    offset: int


BATCH = PerBatch(1, 0)

Size: TypeAlias = int | PerBatch | None  # None if it is known only when the graph runs


@dataclass(eq=False)
class Value:
    """Besides the recorded operations there are "input", and "constant" with the option "array"."""

    operation: str
    inputs: tuple[Any, ...]  # values, with None for an absent optional one
    shape: tuple[Size, ...]
    dtype: np.dtype[Any]
    options: dict[str, Any] = field(default_factory=dict)
    name: str | None = None  # of an input or a parameter

    @property
    def ndim(self) -> int:
        return len(self.shape)


@dataclass
class Program:
    inputs: list[Value]
    values: list[Value]  # all that the outputs need, each after its own inputs
    outputs: dict[str, Value]
