"""Tensor operations, sizes that follow the batch, and in-place writes. Each case takes (N, 4, 6)."""

import numpy as np
import pytest

import rushlight as rl
from onnx_checks import assert_exports
from rushlight._ops.binary import BINARY
from rushlight._ops.unary import UNARY
from rushlight._tensor.arithmetic import binary
from rushlight.nn import functional as F

SHAPE = (4, 6)
WEIGHT = rl.linspace(-1, 2, 30).reshape(6, 5)
PICKS = rl.tensor([3, 0, 0, -1])


def whole(x):
    return (4 * x).long()


@pytest.mark.parametrize("name", UNARY)
def test_unary(path, name):
    def apply(x):
        special = rl.tensor([0.5, 1.5, -2.5, 0, rl.inf, rl.nan])
        floats = [special + 0 * x] if name in ("round", "isnan", "isinf", "isfinite") else [x, x * 1e-4]
        return [getattr(each, name)() for each in [whole(x), *(floats if name != "bitwise_not" else [x > 0])]]

    assert_exports(apply, SHAPE, path)


@pytest.mark.parametrize("name", BINARY)
def test_binary(path, name):
    def apply(x):
        divisors = whole(x[:, :1]) * 2 + 1
        if "shift" in name or name == "pow":
            divisors = divisors % 7
        operands = [(whole(x), divisors), (whole(x).int(), 3), (5, divisors)]
        if "bitwise" not in name:
            operands += [
                (x, x[:, 1:2] + 0.25),
                (x, 2),
                (0.7, x),
                (whole(x), 1.5),
                (x.round(), x.flip(1).round() + 0.5),
            ]
        return [binary(name, a, b) for a, b in operands]

    assert_exports(apply, SHAPE, path)


@pytest.mark.parametrize(
    "name", ["sum", "mean", "amax", "amin", "logsumexp", "var", "std", "norm", "any", "all"]
)
def test_reduction(path, name):
    def apply(x):
        reduce = getattr(x.relu() if name in ("any", "all") else x, name)
        return [reduce(dim=dim, keepdim=keep) for dim in (1, -1, (0, 2), (0, 1, 2)) for keep in (False, True)]

    assert_exports(apply, SHAPE, path)


CASES = {
    "view by batch": lambda x: (x.view(x.size(0), -1), x.view(-1, 24), x.reshape(len(x), 2, 12), x.view(-1)),
    "batch times a size": lambda x: x.view(x.size(0) * 4, 6).softmax(1).view(x.size(0), 4, 6),
    "batch twice": lambda x: (x.flatten(1) @ x.flatten(1).T).reshape(len(x), 1, len(x)),
    "batch as a number": lambda x: (
        x / x.size(0),
        x + (2 * len(x) + 1),
        x.sum() / x.numel(),
        x * float(len(x)),
    ),
    "batch in a slice": lambda x: (x[: len(x) - 1], x[len(x) - 1], x[-1], x[1:]),
    "batch in expand": lambda x: rl.cat(
        [WEIGHT.T.expand(len(x), -1, -1), WEIGHT.T.repeat(len(x), 1, 1), x], 1
    ),
    "made for the batch": lambda x: (rl.cat([rl.ones(len(x), 1, 6), x], 1), x + x.new_zeros(len(x), 1, 1)),
    "like": lambda x: (rl.zeros_like(x), rl.ones_like(x, dtype=rl.long), rl.full_like(x, 2.5) * x),
    "row numbers": lambda x: x[rl.arange(len(x)), x[:, :, 0].argmax(1)],
    "squeeze": lambda x: (x[:, :1].squeeze(1), x.unsqueeze(0), x[..., None], x.sum().view(1, 1).squeeze()),
    "permute": lambda x: (x.permute(2, 0, 1), x.transpose(1, 2).contiguous(), x.flip(0, 2), x.roll(2, 2)),
    "join": lambda x: (rl.cat([x, x.exp()]), rl.stack([x, -x], -1), *x.chunk(3, 2), *x.unbind(1)),
    "slices": lambda x: (x[:, 1], x[:, -3:-1, ::2], x[..., None, 2], x[:, 9:], x[:, None, -1, 1::4]),
    "index": lambda x: (x[:, PICKS], x[:, PICKS, PICKS], x[..., [[1], [2]]], x.index_select(2, PICKS[:2])),
    "index apart": lambda x: x.view(-1, 4, 2, 3)[:, PICKS[:, None], :, [0, 2]],
    "index by a fixed mask": lambda x: (x[:, PICKS == 0], x[:, WEIGHT.T[:4] > 0], x.tril(1)),
    "index by a mask": lambda x: (x[x > 0], x[x > 0].sum() + x, x[x[:, :, 0] > 0].flatten()),
    "gather": lambda x: (x.gather(2, x[:, :3].argsort(2)), x.repeat_interleave(2, 1)),
    "scatter": lambda x: (x.scatter(1, x.argmax(1, True), 9), x.scatter_add(2, whole(x).abs() % 6, x)),
    "choices": lambda x: (rl.where(x > 0, x, 0.5), x.masked_fill(x < 1, -rl.inf), x.clamp(-0.5, 0.3)),
    "masks": lambda x: (
        (x > 0) & (x < 1),
        (x > 0) | ~(x > -1),
        rl.where(x > 0, x > 1, x < -1),
        (x > 0).sum(1),
    ),
    "casts": lambda x: (
        x.double().exp(),
        x.half().float(),
        (9 * x).to(rl.int8) + 1,
        x.bool(),
        x.data.detach(),
    ),
    "products": lambda x: (
        x @ WEIGHT,
        x @ x.mT,
        x @ WEIGHT[:, 0],
        x[0, 0] @ WEIGHT,
        whole(x) @ whole(WEIGHT),
    ),
    "positions": lambda x: (x.argmax(), x.argmin(1), x.argmax(keepdim=True), *x.max(1), *x.min(-1, True)),
    "ranks": lambda x: (*x.topk(2), *x.topk(3, 1, largest=False), *whole(x).sort(1, True), *x.sort(0)),
    "running and products": lambda x: (x.cumsum(1), (x > 0).cumsum(2), x.prod(2), whole(x).amax(1), x.max()),
    "norms": lambda x: [x.norm(p, 2) for p in (0, 1, 3, 0.5, rl.inf, -rl.inf)] + [x.var(1, unbiased=False)],
    "pad": lambda x: (
        F.pad(x, (1, 2)),
        F.pad(x, (-1, 2, 1, -2), value=3.5),
        F.pad(whole(x), (0, 0, 0, 0, 1, 0)),
    ),
    "medians": lambda x: (x.median(), *x.median(2), *x[:, :3].median(1, True), x.count_nonzero(1)),
    "closeness": lambda x: (x.isclose(x.flip(1), 0.5, 0.2), x.log().isclose(x.log(), equal_nan=True)),
    "compounds": lambda x: (
        x.lerp(x * x, 0.3),
        x.log().nan_to_num(),
        x.index_add(1, PICKS.abs(), x),
        x.tile(2),
    ),
    "one hot": lambda x: F.one_hot(x.argmax(2), 6),
    "the input and a constant": lambda x: (x, WEIGHT, x),
}


@pytest.mark.parametrize("example_rows", [1, 4])
@pytest.mark.parametrize("name", CASES)
def test_operations(path, name, example_rows):
    assert_exports(CASES[name], SHAPE, path, example_rows, batch_sizes=(1, 2, 11))


def accumulate(x):
    total = rl.ones_like(x[:, 0])
    start = rl.zeros(len(x), 6)
    for i in range(4):
        total += x[:, i]
        start -= total
    return total, start


def write_the_input(x):
    before = x.clone()
    return before, x.mul_(2).relu_(), x


def fill_parts(x):
    out = rl.full((len(x), 4, 6), 7.0)
    out[:, 0] = x[:, 1]
    out[:, 1:3, ::2] += x[:, :2, :3]
    out[:, 3, [0, 5]] = -1
    out[-1].zero_()
    return out


def write_through_views(x):
    y = x + 1
    flat, turned, early = y.view(-1, 24), y.permute(2, 0, 1), y * 1
    turned[1:4].mul_(3)
    middle = flat + 0
    flat[:, 5:9].tanh_()
    y.detach().sub_(2)
    return y, flat, turned, early, middle


def write_by_mask(x):
    y = x.clone()
    y[y > 1] = 1
    y[y < 0] *= 0.1
    y.masked_fill_(x.abs() < 0.2, 5).clamp_(max=4)
    return y.view(len(y), 2, 12)


def change_shape_and_memory(x):
    y = x.relu()
    early = y.sum(-1)
    y.unsqueeze_(1).add_(1)
    z = y.exp()
    z.data = z.data * y
    return early, y, z.squeeze_(1)


@pytest.mark.parametrize(
    "function",
    [accumulate, write_the_input, fill_parts, write_through_views, write_by_mask, change_shape_and_memory],
)
def test_in_place_writes(path, function):
    assert_exports(function, SHAPE, path)


def test_integer_inputs_keep_their_type(path):
    def pixels(count, shape):
        return np.random.default_rng(count).integers(256, size=(count, *shape), dtype=np.uint8)

    assert_exports(lambda x: (x / 255, F.linear(x, WEIGHT.T), F.relu(x), x + 200), SHAPE, path, make=pixels)
