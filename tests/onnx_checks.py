"""Exporting a model, and comparing ONNX Runtime's outputs with ours."""

import numpy as np
import pytest

import rushlight as rl
from rushlight import nn

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def rows(count, shape):
    return np.random.default_rng(count).standard_normal((count, *shape), np.float32)


def session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(str(path), options)


def assert_exports(model, shape, path, example_rows=1, batch_sizes=(1, 6), make=rows):
    """Returns the kinds of node in the file."""
    model = model if isinstance(model, nn.Module) else Calling(model)
    rl.export_onnx(model, make(example_rows, shape), path)
    saved = onnx.load(path)
    onnx.checker.check_model(saved, full_check=True)
    runtime = session(path)
    for count in batch_sizes:
        x = make(count, shape)
        with rl.no_grad():
            wanted = model.eval()(rl.tensor(x))
        wanted = wanted if isinstance(wanted, tuple | list) else [wanted]
        for got, tensor in zip(runtime.run(None, {"input": x}), wanted, strict=True):
            expected = tensor.detach().numpy()
            assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
            if expected.dtype.kind == "f":
                scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
                np.testing.assert_allclose(got, expected, rtol=2e-5, atol=2e-5 * scale)
            else:
                np.testing.assert_array_equal(got, expected)
    return [node.op_type for node in saved.graph.node]
