"""Every run of stages that can share a pass over memory, alone and on either side of a weighted layer."""

from functools import partial

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import reference
import rushlight as rl
from checks import ACTIVATIONS, EPS, assert_within, channel_counts, differentiate, generators, normal
from rushlight.nn import functional as F

pytestmark = pytest.mark.usefixtures("instruction_set")

POOLS = {
    "max": ("max_pool", {"kernel_size": 2}),
    "overlapping max": ("max_pool", {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True}),
    "average": ("avg_pool", {"kernel_size": 2}),
    "padded average": ("avg_pool", {"kernel_size": 3, "stride": 2, "padding": 1}),
    "global": ("adaptive_avg_pool", {"output_size": 1}),
    "adaptive": ("adaptive_avg_pool", {"output_size": (3, 2)}),
}
# (kernel, stride, whether it is depthwise)
CONVOLUTIONS = {
    "3x3": (3, 1, False),
    "5x5": (5, 1, False),
    "1x1": (1, 1, False),
    "4x4/2": (4, 2, False),
    "depthwise": (3, 1, True),
}


def seeded_dropout(x):
    rl.manual_seed(0)
    return F.dropout(x, 0.25)


def stage(name, shape, rng):
    """The stage in rushlight, its reference, and the arrays that they take after an input of `shape`."""
    channels = shape[1]
    if name in CONVOLUTIONS:
        kernel, stride, depthwise = CONVOLUTIONS[name]
        options = {"stride": stride, "padding": kernel // 2, "groups": channels if depthwise else 1}
        outputs, inputs = (channels, 1) if depthwise else (channels + 1, channels)
        arrays = [normal(rng, outputs, inputs, kernel, kernel) / (kernel * inputs**0.5), normal(rng, outputs)]
        return partial(F.conv2d, **options), partial(reference.conv, **options), arrays
    if name == "linear":
        return (
            F.linear,
            reference.linear,
            [normal(rng, channels + 1, channels) / channels**0.5, normal(rng, channels + 1)],
        )
    if name in ("training", "evaluation"):
        training, running = name == "training", (normal(rng, channels), 2 + rng.random(channels, np.float32))
        return (
            lambda x, *affine: F.batch_norm(x, *map(rl.tensor, running), *affine, training=training, eps=0.1),
            partial(reference.batch_norm, statistics=None if training else running, eps=0.1),
            [normal(rng, channels), normal(rng, channels)],
        )
    if name == "add":
        return rl.add, lambda x, other: (x + other, lambda grad: (grad, grad)), [normal(rng, *shape).round()]
    if name in POOLS:
        kind, options = POOLS[name]
        return partial(getattr(F, f"{kind}2d"), **options), partial(getattr(reference, kind), **options), []
    if name == "dropout":
        mask = seeded_dropout(rl.ones(shape)).numpy()
        return seeded_dropout, lambda x: (x * mask, lambda grad: (grad * mask,)), []
    return ACTIVATIONS[name], partial(reference.activation, kind=name), []


def check_chain(shape, names, rng):
    """The input is whole numbers, so that it is either exactly on a kink or a tie, or far from one.

    After a weighted layer that no longer holds, and gradients through kinks are left to the random programs.
    """
    value = (2 * normal(rng, *shape)).round()
    arrays, functions, backwards, largest = [value], [], [], 1
    names = [name for name in names if name is not None]
    on_a_kink = names[0] in (*CONVOLUTIONS, "linear") and any(
        "relu" in name or "max" in name for name in names
    )
    for name in names:
        function, exact, more = stage(name, value.shape, rng)
        on_a_kink |= ("relu" in name or "max" in name) and np.any((value != 0) & (abs(value) < 1e-5))
        value, backward = exact(value, *more)
        functions.append((function, slice(len(arrays), len(arrays) + len(more))))
        arrays, backwards, largest = arrays + more, [backward, *backwards], max(largest, abs(value).max())

    def chain(*tensors):
        x = tensors[0]
        for function, own in functions:
            x = function(x, *tensors[own])
        return x

    tensors = [rl.tensor(array) for array in arrays]
    for _ in range(2):  # the second time with cached weights
        assert_within(chain(*tensors), value, 128 * EPS * largest, "result without gradients")
    upstream = normal(rng, *value.shape)
    result, *grads = differentiate(chain, arrays, upstream)
    assert_within(result, value, 128 * EPS * largest)
    if on_a_kink:
        return
    grad, expected, norms = upstream, [], []
    for backward in backwards:
        # A parameter's gradient sums over a channel of the gradient that arrives.
        norm = np.sqrt(np.square(grad).sum((0, *range(2, grad.ndim))).max())
        grad, *more = backward(grad)
        expected, norms = more + expected, [norm] * len(more) + norms
    for index, (actual, exact, norm) in enumerate(zip(grads, [grad, *expected], [1, *norms], strict=True)):
        assert_within(actual, exact, 128 * EPS * (abs(exact).max() + 4 * max(norm, 1)), f"gradient {index}")


def maybe(*names):
    return st.none() | st.sampled_from(names)


images = st.tuples(st.integers(1, 4), channel_counts, st.integers(2, 13), st.integers(2, 13))
rows = st.tuples(st.integers(3, 40), channel_counts)
pointwise = maybe("training", "evaluation"), maybe("add"), maybe(*ACTIVATIONS)
stages = st.tuples(*pointwise, maybe(*POOLS), maybe("dropout")).filter(any)
convolutions = st.sampled_from(list(CONVOLUTIONS))


@given(images, stages, generators)
def test_stages_alone(shape, names, rng):
    check_chain(shape, names, rng)


@given(images, convolutions, stages, generators)
def test_stages_after_a_convolution(convolution, shape, layer, names, rng):
    check_chain(shape, [layer, *names], rng)


@given(images, st.tuples(*pointwise), convolutions, maybe("training", "tanh"), generators)
def test_stages_before_a_convolution(convolution, shape, names, layer, after, rng):
    assume(any(names))
    check_chain(shape, [*names, layer, after], rng)


@given(rows, maybe("linear"), st.tuples(*pointwise, maybe("dropout")).filter(any), generators)
def test_stages_on_rows(shape, layer, names, rng):
    check_chain(shape, [layer, *names], rng)


@pytest.mark.parametrize("shape", [(150, 3, 6, 7), (1, 9, 101, 43), (1, 2, 4, 5001), (2, 203, 5, 6)], ids=str)
@pytest.mark.parametrize(
    "names",
    [
        "training, relu, overlapping max",
        "training, add, relu, dropout",
        "training, relu, 3x3",
        "training, leaky_relu, depthwise",
        "3x3, evaluation, relu, max",
        "3x3, evaluation, add, tanh, dropout",
        "1x1, training, silu, global",
    ],
)
def test_chains_that_are_cut_into_blocks(shape, names):
    check_chain(shape, names.split(", "), np.random.default_rng(0))


@pytest.mark.parametrize("shape", [(3001, 17), (9, 600)], ids=str)
def test_a_linear_chain_that_is_cut_into_blocks(shape):
    check_chain(shape, ["linear", "evaluation", "add", "gelu", "dropout"], np.random.default_rng(0))
