"""From a model and an example to a file."""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight import nn
from rushlight._extras import require
from rushlight._files import FilePath, check_writable, replacing
from rushlight._ops.base import Array
from rushlight._random import private_stream
from rushlight.onnx import _arithmetic, _layers, _rearranging
from rushlight.onnx._batch import generalise
from rushlight.onnx._graph import Graph
from rushlight.onnx._values import ExportError
from rushlight.training._checks import check_model
from rushlight.training._data import as_array
from rushlight.training._modes import evaluating

RULES = _layers.RULES | _arithmetic.RULES | _rearranging.RULES


def export_onnx(model: nn.Module, example: Any, path: FilePath) -> None:
    """Write `model`, in evaluation mode, as an ONNX file that takes any batch size.

    `example` is a batch of one or more rows, or a tuple of them if `forward` has several arguments.
    Its other sizes are fixed in the file. Floating-point inputs become float32, and others keep their
    type. Raises `ExportError`, with the operation's name, for what ONNX cannot express.
    """
    onnx = require("onnx", "onnx")
    check_model(model, "export_onnx")
    check_writable(path)
    with evaluating(model), private_stream(0):
        program = generalise(model, _batches(example))
    graph = Graph(program)
    for value in program.values:
        if value.operation not in RULES:
            raise ExportError(value.operation, "there is no ONNX rule for it; use other tensor operations")
        graph.names[value] = RULES[value.operation](graph, value, *value.inputs)
    contents = graph.model(type(model).__name__).SerializeToString()
    onnx.checker.check_model(contents, full_check=True)
    with replacing(path) as file:
        file.write(contents)


def _batches(example: Any) -> list[Array]:
    given = example if isinstance(example, tuple) else (example,)
    arrays = [as_array(batch, "export_onnx", "example's values") for batch in given]
    rows = {len(array) for array in arrays}
    if len(rows) != 1 or 0 in rows:
        shapes = [array.shape for array in arrays]
        raise ValueError(
            f"export_onnx: the example needs the same one or more rows in each input, not {shapes}"
        )
    return [a.astype(np.float32 if a.dtype.kind == "f" else a.dtype.newbyteorder("=")) for a in arrays]
