"""Collects the nodes and constants of an ONNX graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from rushlight._extras import require
from rushlight._ops.base import Array
from rushlight.onnx._values import BATCH, ExportError, PerBatch, Program, Size, Value

if TYPE_CHECKING:
    from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto

OPSET, IR_VERSION = 18, 8  # ONNX Runtime reads these from 1.14 on
LARGEST_FILE = 2**31 - 1  # Protocol Buffers' limit, in bytes

INT64 = np.dtype(np.int64)

# A rule adds the nodes for one value, given that value and its inputs, and returns the result's name.
Rule: TypeAlias = Callable[..., str]


class Graph:
    def __init__(self, program: Program) -> None:
        self.onnx = require("onnx", "onnx")
        self.program = program
        self.names: dict[Value, str] = {}
        self.dtype: np.dtype[Any] = INT64  # what plain numbers become; see `computing_in`
        self._nodes: list[NodeProto] = []
        self._initializers: list[TensorProto] = []
        self._literals: dict[tuple[Any, ...], str] = {}
        self._bytes = 0

    def op(self, kind: str, *operands: Any, **attributes: Any) -> str:
        return self.op_with_outputs(kind, 1, *operands, **attributes)[0]

    def op_with_outputs(self, kind: str, count: int, *operands: Any, **attributes: Any) -> list[str]:
        """An operand is a name, a value, an array, a number, or a list of sizes for an int64 vector."""
        inputs = [self.name_of(operand) for operand in operands]
        node = f"/{kind}_{len(self._nodes)}"
        outputs = [f"{node}:{i}" for i in range(count)]
        self._nodes.append(self.onnx.helper.make_node(kind, inputs, outputs, node, **attributes))
        return outputs

    def name_of(self, operand: Any) -> str:
        if isinstance(operand, str):
            return operand
        if isinstance(operand, Value):
            return self.names[operand]
        if isinstance(operand, PerBatch):
            return self.cast(self.index(operand), self.dtype)
        if isinstance(operand, list | tuple):
            if any(isinstance(size, PerBatch) for size in operand):
                return self.op("Concat", *[self.op("Unsqueeze", self.index(n), [0]) for n in operand], axis=0)
            operand = np.array(operand, INT64)
        array = operand if isinstance(operand, np.ndarray) else np.asarray(operand).astype(self.dtype)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._literals:
            self._literals[key] = self.initializer(array)
        return self._literals[key]

    def index(self, number: int | PerBatch) -> str:
        """An int64 scalar."""
        if not isinstance(number, PerBatch):
            return self.name_of(np.array(number, INT64))
        size = self.size(self.program.inputs[0], 0)
        if number.factor != 1:
            size = self.op("Mul", size, self.index(number.factor))
        return self.op("Add", size, self.index(number.offset)) if number.offset else size

    def size(self, tensor: Value | str, axis: int) -> str:
        """The length of an axis when the graph runs, as an int64 scalar."""
        return self.op("Gather", self.op("Shape", tensor), self.index(axis))

    def cast(self, operand: Value | str, dtype: Any) -> str:
        if isinstance(operand, Value) and operand.dtype == dtype:
            return self.names[operand]
        return self.op("Cast", operand, to=self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def computing_in(self, dtype: Any) -> np.dtype[Any]:
        """The nearest type to `dtype` that runtimes have arithmetic for. Numbers now take that type."""
        dtype = np.dtype(dtype)
        self.dtype = np.promote_types(dtype, np.float32) if dtype.kind == "f" else INT64
        return self.dtype

    def restored(self, result: str, dtype: np.dtype[Any]) -> str:
        """A result in the type that `computing_in` chose, as `dtype`."""
        return result if dtype == self.dtype else self.cast(result, dtype)

    def initializer(self, array: Array, name: str | None = None) -> str:
        self._bytes += array.nbytes
        if self._bytes > LARGEST_FILE:
            raise ExportError("a model of over 2 GiB", "that is the most that one ONNX file holds")
        if name is None or name in self.program.outputs or name in self.names.values():
            name = f"/constant_{len(self._initializers)}"
        self._initializers.append(self.onnx.numpy_helper.from_array(array, name))
        return name

    def model(self, title: str) -> ModelProto:
        helper, outputs = self.onnx.helper, self.program.outputs
        ends = [helper.make_node("Identity", [self.names[value]], [name]) for name, value in outputs.items()]
        graph = helper.make_graph(
            self._nodes + ends,
            title,
            [self._port(self.names[value], value) for value in self.program.inputs],
            [self._port(name, value) for name, value in outputs.items()],
            self._initializers,
        )
        opsets = [helper.make_opsetid("", OPSET)]
        model: ModelProto = helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="rushlight"
        )
        return model

    def _port(self, name: str, value: Value) -> ValueInfoProto:
        helper = self.onnx.helper
        shape = [
            "batch" if size == BATCH else size if isinstance(size, int) else None for size in value.shape
        ]
        port: ValueInfoProto = helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(value.dtype), shape
        )
        return port


def fixed(value: Value, sizes: Sequence[Size]) -> list[int]:
    """`sizes`, which the operation that makes `value` needs to know at export."""
    known = [size for size in sizes if isinstance(size, int)]
    if len(known) < len(sizes):
        raise ExportError(value.operation, "it works along an axis whose length changes with the input")
    return known
