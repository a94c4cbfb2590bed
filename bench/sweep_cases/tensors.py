"""Common tensor operations, as expressions that both libraries run.

`x` and `y` are matrices of one shape, `p` is a positive one and `mask` a boolean one. `row` and
`column` broadcast against them, `labels` has a column's number for each row, and `rows` is a
shuffle of the rows. `images` is (N, C, H, W), and `channel` (C, 1, 1).
"""

import functools
from typing import Any

import numpy as np

from sweep_cases.draw import Call, Draw

DIFFERENTIABLE = [
    "x + y", "x * 2", "x * y", "x - row", "x / column", "(images - channel) / channel", "x ** 2",
    "x.exp()", "p.log()", "p.sqrt()", "x.abs()", "x.clamp(-1, 1)", "lib.where(mask, x, y)",
    "x.sum()", "x.sum(0)", "x.mean(1)", "images.mean((0, 2, 3))", "x.var(0)", "x.std(1)", "x.norm()",
    "x.max(1).values", "lib.cat([x, y], 1)", "x[rows]", "x.gather(1, labels[:, None])", "x @ weight",
]  # fmt: skip
OTHERS = [
    "-x", "p ** 1.5", "x.sin()", "lib.maximum(x, y)", "x > 0", "x.add_(y)", "x.add_(y, alpha=0.1)",
    "x.copy_(y)", "x.zero_()", "x.masked_fill(mask, 0)", "x.amax(0)", "x.max()", "x.argmax(1)",
    "x.logsumexp(1)", "x.cumsum(1)", "x.topk(3).values", "x[:2000].sort().values", "(labels == 1).sum()",
    "mask.float().mean()", "lib.cat([x, y])", "lib.stack([x, y])", "x.clone()", "x.t().contiguous()",
    "images.permute(0, 2, 3, 1).contiguous()", "x.view(-1)", "x[1:, :2]", "x[mask]", "x.flip(1)",
    "x.repeat(2, 1)", "doubles.float()", "pixels.float() / 255", "lib.tensor(array)", "x.t() @ y[:, :64]",
    "lib.zeros(shape)", "lib.ones(shape)", "lib.rand(shape)", "lib.randn(shape)", "lib.randperm(shape[0])",
    "lib.nn.functional.one_hot(labels, shape[1])",
]  # fmt: skip


def operands(d: Draw, grad: bool) -> dict[str, Call]:
    """How to make each name that an expression may use."""
    shape, images = d.matrix(), d.images()

    def converted(array: np.ndarray) -> Any:
        d.note(array.shape)
        return d.lib.tensor(array)

    return {
        "x": lambda: d.tensor(shape, grad),
        "y": lambda: d.tensor(shape, grad),
        "p": lambda: converted(np.abs(d.array(shape)) + 0.1).requires_grad_(grad),
        "row": lambda: d.tensor(shape[1:], grad),
        "column": lambda: d.tensor((shape[0], 1), grad),
        "weight": lambda: d.tensor((shape[1], d.size(1, 128)), grad),
        "images": lambda: d.tensor(images, grad, d.pick(False, True)),
        "channel": lambda: d.tensor((images[1], 1, 1), grad),
        "mask": lambda: converted(d.array(shape) > 0),
        "doubles": lambda: converted(d.array(shape).astype(np.float64)),
        "pixels": lambda: converted(d.rng.integers(256, size=images, dtype=np.uint8)),
        "labels": lambda: d.labels(shape[1], shape[:1]),
        "rows": lambda: d.lib.tensor(d.rng.permutation(shape[0])),
        "array": lambda: d.note(shape) or d.array(shape),
        "shape": lambda: d.note(shape) or shape,
    }


def expression(text: str, backward: bool, d: Draw) -> Call:
    makers = operands(d, backward)
    names = [name for name in compile(text, "case", "eval").co_names if name in makers]
    function = eval(f"lambda {', '.join(names)}: {text}", {"lib": d.lib})
    inputs = [makers[name]() for name in names]
    return d.both_ways(function, *inputs) if backward else lambda: function(*inputs).detach()


CASES = {
    **{text: functools.partial(expression, text, False) for text in DIFFERENTIABLE + OTHERS},
    **{f"{text} backward": functools.partial(expression, text, True) for text in DIFFERENTIABLE},
}
