"""Rules for elementwise functions, reductions and products."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight.onnx._graph import INT64, Graph, Rule, fixed
from rushlight.onnx._values import Value

Formula = Callable[..., str]  # (graph, *operands) -> result, all in the graph's current type


def _node(kind: str) -> Formula:
    return lambda g, *operands: g.op(kind, *operands)


def _rounding(formula: Formula) -> Formula:
    return lambda g, x: x if g.dtype == INT64 else formula(g, x)


def _trunc(g: Graph, x: str) -> str:
    return g.op("Where", g.op("Less", x, 0), g.op("Ceil", x), g.op("Floor", x))


def _remainder(g: Graph, a: str, b: str) -> str:
    """It has the sign of `b`, which ONNX's Mod offers for integers only."""
    if g.dtype == INT64:
        return g.op("Mod", a, b)
    rest = g.op("Mod", a, b, fmod=1)
    return g.op("Where", g.op("Less", g.op("Mul", rest, g.op("Sign", b)), 0), g.op("Add", rest, b), rest)


def _floor_divide(g: Graph, a: str, b: str) -> str:
    return _rounding(_node("Round"))(g, g.op("Div", g.op("Sub", a, _remainder(g, a, b)), b))


def _atan2(g: Graph, a: str, b: str) -> str:
    angle = g.op("Atan", g.op("Where", g.op("Equal", a, 0), 0, g.op("Div", a, b)))
    half_turn = g.op("Where", g.op("Less", g.op("Reciprocal", a), 0), -math.pi, math.pi)  # -0 is negative
    return g.op("Where", g.op("Less", b, 0), g.op("Add", angle, half_turn), angle)


def _heaviside(g: Graph, x: str, at_zero: str) -> str:
    return g.op("Where", g.op("Equal", x, 0), at_zero, g.op("Max", g.op("Sign", x), 0))


_FORMULAS: dict[str, Formula] = {
    **{name: _node(name.title()) for name in ("add", "sub", "mul", "div", "pow", "neg", "abs", "sign")},
    **{name: _node(name.title()) for name in ("reciprocal", "sqrt", "exp", "log", "sigmoid", "tanh")},
    **{name: _node(name.title()) for name in ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh")},
    **{name: _rounding(_node(name.title())) for name in ("floor", "ceil", "round")},
    **{f"bitwise_{name}": _node(f"Bitwise{name.title()}") for name in ("and", "or", "xor")},
    **dict.fromkeys(("maximum", "clamp_min"), _node("Max")),
    **dict.fromkeys(("minimum", "clamp_max"), _node("Min")),
    "matmul": _node("MatMul"),
    "relu": lambda g, x: g.op("Max", x, 0) if g.dtype == INT64 else g.op("Relu", x),
    "square": lambda g, x: g.op("Mul", x, x),
    "rsqrt": lambda g, x: g.op("Reciprocal", g.op("Sqrt", x)),
    "log2": lambda g, x: g.op("Div", g.op("Log", x), math.log(2)),
    "log10": lambda g, x: g.op("Div", g.op("Log", x), math.log(10)),
    "expm1": lambda g, x: g.op("Sub", g.op("Exp", x), 1),
    "log1p": lambda g, x: g.op("Log", g.op("Add", x, 1)),
    "trunc": _rounding(_trunc),
    "remainder": _remainder,
    "floor_divide": _floor_divide,
    "trunc_divide": lambda g, a, b: _rounding(_trunc)(g, g.op("Div", a, b)),
    "atan2": _atan2,
    "heaviside": _heaviside,
    "bitwise_left_shift": lambda g, a, b: g.op("Mul", a, g.op("Pow", 2, b)),
    "bitwise_right_shift": lambda g, a, b: _floor_divide(g, a, g.op("Pow", 2, b)),
}
_NEED_FLOAT64 = ("expm1", "log1p")  # in float32, the 1 would swallow a small argument

_COMPARISONS: dict[str, Formula] = {
    "eq": _node("Equal"),
    "ne": lambda g, a, b: g.op("Not", g.op("Equal", a, b)),
    "lt": _node("Less"),
    "le": _node("LessOrEqual"),
    "gt": _node("Greater"),
    "ge": _node("GreaterOrEqual"),
}
_LOGIC = {f"logical_{name}": name.title() for name in ("and", "or", "xor", "not")}


def _operands(g: Graph, y: Value, dtype: np.dtype[Any]) -> list[str]:
    """The tensors as `dtype`, and in its place the number that one side may be."""
    operands = [g.cast(x, dtype) for x in y.inputs]
    if "other" in y.options:
        g.dtype = dtype
        operands.insert(0 if y.options["reflected"] else 1, g.name_of(y.options["other"]))
    return operands


def _elementwise(g: Graph, y: Value, *_: Value) -> str:
    dtype = g.computing_in(np.float64 if y.operation in _NEED_FLOAT64 else y.dtype)
    return g.restored(_FORMULAS[y.operation](g, *_operands(g, y, dtype)), y.dtype)


def _clamp(g: Graph, y: Value, x: Value) -> str:
    source = g.cast(x, g.computing_in(y.dtype))
    return g.restored(g.op("Min", g.op("Max", source, y.options["min"]), y.options["max"]), y.dtype)


def _one_hot(g: Graph, y: Value, x: Value) -> str:
    labels = g.op("Unsqueeze", g.cast(x, g.computing_in(INT64)), [-1])
    return g.op("Where", g.op("Equal", labels, list(range(*fixed(y, y.shape[-1:])))), 1, 0)


def _comparison(g: Graph, y: Value, *_: Value) -> str:
    return _COMPARISONS[y.operation](g, *_operands(g, y, g.computing_in(y.options["dtype"])))


def _logic(g: Graph, y: Value, *_: Value) -> str:
    return g.op(_LOGIC[y.operation], *_operands(g, y, y.dtype))


def _bitwise_not(g: Graph, y: Value, x: Value) -> str:
    return g.op("Not" if y.dtype.kind == "b" else "BitwiseNot", x)


def _classify(g: Graph, y: Value, x: Value) -> str:
    source = g.cast(x, np.float64 if x.dtype == np.float64 else np.float32)
    nan, infinite = g.op("IsNaN", source), g.op("IsInf", source)
    if y.operation == "isfinite":
        return g.op("Not", g.op("Or", nan, infinite))
    return nan if y.operation == "isnan" else infinite


def _isclose(g: Graph, y: Value, *_: Value) -> str:
    a, b = _operands(g, y, g.computing_in(np.float64))
    gap = g.op("Abs", g.op("Sub", a, b))
    allowed = g.op("Add", g.op("Mul", g.op("Abs", b), y.options["rtol"]), y.options["atol"])
    near = g.op("And", g.op("LessOrEqual", gap, allowed), g.op("Less", gap, math.inf))
    close = g.op("Or", near, g.op("Equal", a, b))
    return (
        g.op("Or", close, g.op("And", g.op("IsNaN", a), g.op("IsNaN", b)))
        if y.options["equal_nan"]
        else close
    )


def _where(g: Graph, y: Value, condition: Value, *choices: Value) -> str:
    dtype = g.computing_in(y.dtype)
    return g.restored(g.op("Where", g.cast(condition, bool), *[g.cast(x, dtype) for x in choices]), y.dtype)


def _reduce(g: Graph, kind: str, x: str, y: Value) -> str:
    axes = list(y.options["dim"])
    return g.op(f"Reduce{kind}", x, axes, keepdims=int(y.options["keepdim"])) if axes else x


def _variance(g: Graph, x: str, y: Value) -> str:
    axes = list(y.options["dim"])
    count = g.cast(g.op("ReduceProd", g.op("Gather", g.op("Shape", x), axes), keepdims=0), g.dtype)
    centred = g.op("Sub", x, g.op("ReduceMean", x, axes))
    divisor = g.op("Max", g.op("Sub", count, y.options["correction"]), 0)
    return g.op("Div", _reduce(g, "SumSquare", centred, y), divisor)


def _norm(g: Graph, x: str, y: Value) -> str:
    p, sizes = y.options["p"], g.op("Abs", x)
    kinds = {1: "L1", 2: "L2", math.inf: "Max", -math.inf: "Min"}
    if p in kinds:
        return _reduce(g, kinds[p], sizes, y)
    if p == 0:
        return _reduce(g, "Sum", g.op("Sign", sizes), y)
    return g.op("Pow", _reduce(g, "Sum", g.op("Pow", sizes, p), y), g.op("Reciprocal", p))


def _reducing(kind: str) -> Formula:
    return lambda g, x, y: _reduce(g, kind, x, y)


_REDUCTIONS: dict[str, Formula] = {
    "sum": _reducing("Sum"),
    "mean": _reducing("Mean"),
    "prod": _reducing("Prod"),
    "amax": _reducing("Max"),
    "amin": _reducing("Min"),
    "any": _reducing("Max"),
    "all": _reducing("Min"),
    "logsumexp": _reducing("LogSumExp"),
    "var": _variance,
    "std": lambda g, x, y: g.op("Sqrt", _variance(g, x, y)),
    "norm": _norm,
    "cumsum": lambda g, x, y: g.op("CumSum", x, g.index(y.options["dim"])) if y.ndim else x,
}


def _reduction(g: Graph, y: Value, x: Value) -> str:
    source = g.cast(g.cast(x, bool) if y.dtype.kind == "b" else x, g.computing_in(y.dtype))
    return g.restored(_REDUCTIONS[y.operation](g, source, y), y.dtype)


def _position(g: Graph, y: Value, x: Value) -> str:
    source, axis = g.cast(x, g.computing_in(x.dtype)), y.options["dim"]
    kind = "ArgMax" if y.operation == "argmax" else "ArgMin"
    if axis is not None and x.ndim:
        return g.op(kind, source, axis=axis, keepdims=int(y.options["keepdim"]))
    return g.op("Reshape", g.op(kind, g.op("Reshape", source, [-1])), y.shape)


def _ranking(g: Graph, y: Value, x: Value) -> str:
    """The indices of "argtopk", or of "argsort", which takes them all."""
    source, axis = g.cast(x, g.computing_in(x.dtype)), y.options["dim"]
    count = [y.options["k"]] if "k" in y.options else g.op("Shape", x, start=axis, end=axis + 1)
    largest = y.options["largest" if "k" in y.options else "descending"]
    return g.op_with_outputs("TopK", 2, source, count, axis=axis, largest=int(largest))[1]


def _median(g: Graph, y: Value, x: Value) -> str:
    """The index of the lower middle value."""
    source, axis = g.cast(x, g.computing_in(x.dtype)), y.options["dim"]
    half = g.op("Div", g.op("Add", g.op("Shape", x, start=axis, end=axis + 1), [1]), [2])
    lower = g.op_with_outputs("TopK", 2, source, half, axis=axis, largest=0)[1]
    return g.op("Gather", lower, [-1] if y.options["keepdim"] else g.index(-1), axis=axis)


RULES: dict[str, Rule] = {
    **dict.fromkeys(_FORMULAS, _elementwise),
    **dict.fromkeys(_COMPARISONS, _comparison),
    **dict.fromkeys(_LOGIC, _logic),
    **dict.fromkeys(_REDUCTIONS, _reduction),
    **dict.fromkeys(("isnan", "isinf", "isfinite"), _classify),
    **dict.fromkeys(("argmax", "argmin"), _position),
    **dict.fromkeys(("argsort", "argtopk"), _ranking),
    "clamp": _clamp,
    "one_hot": _one_hot,
    "median": _median,
    "isclose": _isclose,
    "bitwise_not": _bitwise_not,
    "where": _where,
}
