"""Rules for the layers, which compute in float32."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rushlight.onnx._graph import Graph, Rule, fixed
from rushlight.onnx._values import ExportError, Value


def _floats(g: Graph, *values: Value | None) -> list[str]:
    """The operands that are present, as float32."""
    return [g.cast(value, g.computing_in(np.float32)) for value in values if value is not None]


def _conv(g: Graph, y: Value, x: Value, weight: Value, bias: Value | None) -> str:
    *pairs, groups = fixed(y, y.options["geometry"])
    rank = x.ndim - 2
    strides, before, after, dilations = (pairs[i : i + 2][-rank:] for i in range(0, 8, 2))
    return g.op(
        "Conv",
        *_floats(g, x, weight, bias),
        kernel_shape=fixed(y, weight.shape[2:]),
        strides=strides,
        pads=before + after,
        dilations=dilations,
        group=groups,
    )


def _linear(g: Graph, y: Value, x: Value, weight: Value, bias: Value | None) -> str:
    source, weights, *biases = _floats(g, x, weight, bias)
    if x.ndim == 2:
        return g.op("Gemm", source, weights, *biases, transB=1)
    product = g.op("MatMul", source, g.op("Transpose", weights))
    return g.op("Add", product, *biases) if biases else product


def _batch_norm(
    g: Graph,
    y: Value,
    x: Value,
    mean: Value | None,
    var: Value | None,
    weight: Value | None,
    bias: Value | None,
) -> str:
    (source,) = _floats(g, x)
    channels = fixed(y, x.shape[1:2])
    statistics = _floats(g, mean, var)
    if y.options["training"]:  # a layer that keeps no running statistics uses the batch's
        axes = [0, *range(2, x.ndim)]
        centre = g.op("ReduceMean", source, axes)
        centred = g.op("Sub", source, centre)
        variance = g.op("ReduceMean", g.op("Mul", centred, centred), axes, keepdims=0)
        statistics = [g.op("Reshape", centre, channels), variance]
    scale = _floats(g, weight) or [g.name_of(np.ones(channels, np.float32))]
    shift = _floats(g, bias) or [g.name_of(np.zeros(channels, np.float32))]
    return g.op("BatchNormalization", source, *scale, *shift, *statistics, epsilon=float(y.options["eps"]))


class _Axis(NamedTuple):
    """A pooling window along the height or the width."""

    size: int
    windows: int
    kernel: int
    stride: int
    padding: int
    dilation: int

    def padding_after(self) -> int:
        """Enough for the last window. Runtimes disagree on `ceil_mode`, so it is spelled out this way."""
        end = (self.windows - 1) * self.stride + (self.kernel - 1) * self.dilation + 1
        return max(end - self.size - self.padding, self.padding)

    def cells(self, with_padding: bool) -> np.ndarray[tuple[int, ...], np.dtype[np.int64]]:
        """How many cells each window's average counts."""
        margin = self.padding * with_padding
        starts = np.arange(self.windows) * self.stride - self.padding
        return np.minimum(starts + self.kernel, self.size + margin) - np.maximum(starts, -margin)


def _axes(y: Value, x: Value) -> list[_Axis]:
    window = fixed(y, y.options["window"][1:9])
    settings = [window[0::2], window[1::2]][4 - x.ndim :]
    sizes = zip(fixed(y, x.shape[2:]), fixed(y, y.shape[2:]), settings, strict=True)
    return [_Axis(size, count, *rest) for size, count, rest in sizes]


def _padding(axes: list[_Axis]) -> list[int]:
    return [axis.padding for axis in axes] + [axis.padding_after() for axis in axes]


def _window(axes: list[_Axis]) -> dict[str, list[int]]:
    return {"kernel_shape": [axis.kernel for axis in axes], "strides": [axis.stride for axis in axes]}


def _max_pool(g: Graph, y: Value, x: Value) -> str:
    (source,) = _floats(g, x)
    axes = _axes(y, x)
    pads = _padding(axes)
    if any(axis.padding_after() >= axis.kernel for axis in axes):  # more than ONNX Runtime accepts
        source, pads = g.op("Pad", source, pads, -math.inf, list(range(2, x.ndim))), [0] * len(pads)
    return g.op("MaxPool", source, **_window(axes), pads=pads, dilations=[axis.dilation for axis in axes])


def _avg_pool(g: Graph, y: Value, x: Value) -> str:
    axes = _axes(y, x)
    with_padding, divisor = y.options["window"][10:]
    whole = bool(with_padding or divisor)
    mean = g.op(
        "AveragePool", *_floats(g, x), **_window(axes), pads=_padding(axes), count_include_pad=int(whole)
    )
    if not whole:
        return mean
    # That divided by the kernel's area, also where `ceil_mode` takes a window past the padding.
    cells = np.asarray(divisor or math.prod(np.ix_(*[axis.cells(True) for axis in axes])))
    factor = math.prod(axis.kernel for axis in axes) / cells
    return mean if np.all(factor == 1) else g.op("Mul", mean, np.asarray(factor, np.float32))


def _adaptive_avg_pool(g: Graph, y: Value, x: Value) -> str:
    (source,) = _floats(g, x)
    if set(y.shape[2:]) == {1}:
        return g.op("GlobalAveragePool", source)
    axes = _axes(y, x)
    if all(axis.size % axis.windows == 0 for axis in axes):
        kernel = [axis.size // axis.windows for axis in axes]
        return g.op("AveragePool", source, kernel_shape=kernel, strides=kernel)
    for dim, (size, count, *_) in enumerate(axes, 2):
        # Gather each window's cells. Short windows fill up with a zero that is added past the end.
        edges = np.arange(count + 1) * size
        starts, stops = edges[:-1, None] // count, -(-edges[1:, None] // count)
        cells = starts + np.arange((stops - starts).max())
        windows = g.op(
            "Gather", g.op("Pad", source, [0, 1], 0, [dim]), np.where(cells < stops, cells, size), axis=dim
        )
        lengths = (stops - starts).reshape(-1, *[1] * (x.ndim - 1 - dim)).astype(np.float32)
        source = g.op("Div", g.op("ReduceSum", windows, [dim + 1], keepdims=0), lengths)
    return source


def _gated(gate: Callable[[Graph, str], str]) -> Rule:
    """x * (1 + gate(x)) / 2."""

    def rule(g: Graph, y: Value, x: Value) -> str:
        (source,) = _floats(g, x)
        return g.op("Mul", g.op("Mul", source, g.op("Add", gate(g, source), 1)), 0.5)

    return rule


def _tanh_gate(g: Graph, x: str) -> str:
    cubic = g.op("Add", x, g.op("Mul", g.op("Pow", x, 3), 0.044715))
    return g.op("Tanh", g.op("Mul", cubic, math.sqrt(2 / math.pi)))


def _silu(g: Graph, y: Value, x: Value) -> str:
    (source,) = _floats(g, x)
    return g.op("Mul", source, g.op("Sigmoid", source))


def _softmax(g: Graph, y: Value, x: Value) -> str:
    return g.op(
        "Softmax" if y.operation == "softmax" else "LogSoftmax", *_floats(g, x), axis=y.options["dim"]
    )


def _dropout(g: Graph, y: Value, x: Value) -> str:
    raise ExportError("dropout", "it is active in evaluation mode; pass training=self.training to F.dropout")


RULES: dict[str, Rule] = {
    "conv": _conv,
    "linear": _linear,
    "batch_norm": _batch_norm,
    "max_pool": _max_pool,
    "avg_pool": _avg_pool,
    "adaptive_avg_pool": _adaptive_avg_pool,
    "leaky_relu": lambda g, y, x: g.op("LeakyRelu", *_floats(g, x), alpha=float(y.options["slope"])),
    "gelu": _gated(lambda g, x: g.op("Erf", g.op("Div", x, math.sqrt(2)))),
    "gelu_tanh": _gated(_tanh_gate),
    "silu": _silu,
    "softmax": _softmax,
    "log_softmax": _softmax,
    "dropout": _dropout,
}
