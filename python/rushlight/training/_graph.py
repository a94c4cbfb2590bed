"""The computation graph behind a result, drawn from the tape."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from rushlight import nn
from rushlight._autograd import tape
from rushlight._autograd.tape import SHOWN_SIZE, Node
from rushlight._extras import require
from rushlight._ops.base import Array
from rushlight._tensor import Tensor

MAX_NODES = 5000  # Graphviz takes minutes to lay out more


def graph(loss: Tensor, names: Mapping[str, Tensor] | nn.Module | None = None) -> Any:
    """The operations that led to `loss`, as a `graphviz.Digraph`: a notebook shows it, `.render` saves it.

    Tensors of up to 16 elements show their value and the gradient of `loss` by them; larger ones, their
    shape. It works before and after `backward()`, and changes no `grad`. After it, a leaf shows its
    `grad` as it stands. Layers that ran as one pass are one node.

    `names` labels tensors: a dict such as {"w": w, "b": b}, or a model for its parameters.
    """
    graphviz = require("graphviz", "plot")
    if not isinstance(loss, Tensor):
        raise TypeError(f"graph: expected a tensor, not {type(loss).__name__}")
    loss._value()
    root = loss._edge()
    if root is None:
        raise ValueError(
            "graph: this tensor has no graph; compute it outside no_grad, from tensors that require grad"
        )
    named = names.named_parameters() if isinstance(names, nn.Module) else (names or {}).items()
    labels: dict[Node | None, str] = {}
    for name, tensor in named:
        if not isinstance(tensor, Tensor):
            raise TypeError(
                f"graph: names maps each name to a tensor, not {name!r} to {type(tensor).__name__}"
            )
        tensor._value()
        labels[tensor._edge()] = str(name)
    nodes = _ancestry(root)
    inputs = {node: (node.label(), node.parents) for node in nodes}
    grads = _gradients(root, nodes)

    drawing = graphviz.Digraph(
        "computation",
        graph_attr={"rankdir": "LR" if len(nodes) <= 12 else "TB"},
        node_attr={"shape": "box", "style": "rounded,filled", "fontname": "Courier", "fontsize": "11"},
    )
    ids = {node: f"n{number}" for number, node in enumerate(nodes)}
    for node, (operation, parents) in inputs.items():
        title = " = ".join(filter(None, (labels.get(node), operation))) or "leaf"
        fill = "#fde9c8" if node is root else "#f1f1f1" if parents else "#d9eaf7"
        drawing.node(ids[node], _label(title, node.shape, node.shown_value, grads.get(node)), fillcolor=fill)
        for place, parent in enumerate(parents):
            constant = None if node.shown_inputs is None else node.shown_inputs[place]
            if parent is not None:
                drawing.edge(ids[parent], ids[node])
            elif constant is not None:
                label = _label("constant", constant.shape, constant, None)
                drawing.node(f"{ids[node]}_{place}", label, style="rounded,dashed")
                drawing.edge(f"{ids[node]}_{place}", ids[node], style="dashed")
    return drawing


def _ancestry(root: Node) -> list[Node]:
    """`root` and all that it depends on, oldest first."""
    found, waiting = {root}, [root]
    while waiting:
        for parent in waiting.pop().parents:
            if parent is not None and parent not in found:
                found.add(parent)
                waiting.append(parent)
        if len(found) > MAX_NODES:
            raise ValueError(
                f"graph: more than {MAX_NODES} nodes are too many to draw; detach() earlier results"
            )
    return sorted(found, key=lambda node: -node.rank)


def _gradients(root: Node, nodes: list[Node]) -> dict[Node, Any]:
    """The gradients of the small nodes: computed now, or else those that `backward` left."""
    small = [node for node in nodes if math.prod(node.shape) <= SHOWN_SIZE]
    if math.prod(root.shape) == 1:
        seed = np.ones(root.shape, np.float32 if root.shown_value is None else root.shown_value.dtype)
        with suppress(RuntimeError):  # the graph was freed, or its inputs have changed since
            return dict(zip(small, tape.gradients(root, seed, small, retain_graph=True), strict=True))
    elif root.op is not None or not root.parents:  # there is no seed, and no backward pass has freed it
        return {}
    return {node: node.shown_grad if node.parents else node.grad for node in small}


def _label(title: str, shape: tuple[int, ...], value: Array | None, grad: Any) -> str:
    """Left-aligned lines, escaped so that Graphviz takes none of the text for markup."""
    lines = [title, f"shape {tuple(shape)}" if value is None else _numbers("value ", value)]
    if grad is not None:
        lines.append(_numbers("grad  ", grad._value() if isinstance(grad, Tensor) else grad))
    text = "\n".join(lines).replace("\\", "\\\\").replace("&", "&amp;")
    return "".join(f"{line}\\l" for line in text.splitlines())


def _numbers(prefix: str, values: Array) -> str:
    formatter: Any = {"float_kind": lambda number: f"{number + 0.0:.5g}"}
    return prefix + np.array2string(
        np.asarray(values), 48, separator=", ", prefix=prefix, formatter=formatter
    )
