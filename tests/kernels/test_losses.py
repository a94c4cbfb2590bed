"""The fused losses."""

from functools import partial

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import reference
import rushlight as rl
from checks import EPS, channel_counts, check, generators, normal
from rushlight.nn import functional as F

pytestmark = pytest.mark.usefixtures("instruction_set")

POINTWISE = {
    "bce_with_logits": (F.binary_cross_entropy_with_logits, ["weight", "pos_weight"]),
    "bce": (F.binary_cross_entropy, ["weight"]),
    "mse": (F.mse_loss, []),
    "l1": (F.l1_loss, []),
}
reductions = st.sampled_from(["none", "mean", "sum"])


def with_tensors(function, options):
    return partial(
        function, **{k: rl.tensor(v) if isinstance(v, np.ndarray) else v for k, v in options.items()}
    )


def check_pointwise(kind, shape, reduction, weighted, soft, rng):
    function, weights = POINTWISE[kind]
    x = rng.uniform(1e-4, 1 - 1e-4, shape).astype(np.float32) if kind == "bce" else 6 * normal(rng, *shape)
    target = rng.random(shape, np.float32)
    options = {"target": target if soft else target.round(), "reduction": reduction}
    if weighted:
        options |= {name: 3 * rng.random(shape[rng.integers(len(shape)) :], np.float32) for name in weights}

    def bounds(upstream, expected):
        # The sigmoid and the target cancel, so the gradient is right to a rounding of the largest weight.
        floor = (kind == "bce_with_logits") * abs(upstream) / (x.size if reduction == "mean" else 1)
        return 16 * EPS * expected[0], 8 * EPS * (abs(expected[1]) + floor * (9 if weighted else 1))

    check(
        with_tensors(function, options),
        partial(reference.pointwise_loss, kind=kind, **options),
        [x],
        rng,
        bounds,
    )


@pytest.mark.parametrize("kind", POINTWISE)
@given(
    st.lists(channel_counts, min_size=1, max_size=3).map(tuple),
    reductions,
    st.booleans(),
    st.booleans(),
    generators,
)
def test_pointwise_losses(kind, shape, reduction, weighted, soft, rng):
    check_pointwise(kind, shape, reduction, weighted, soft, rng)


@pytest.mark.parametrize("kind", POINTWISE)
def test_large_pointwise_losses(kind):
    check_pointwise(kind, (30_001, 7), "mean", True, True, np.random.default_rng(0))


def check_classes(rows, classes, softmax, weighted, rng, **options):
    x, target = 4 * normal(rng, rows, classes), rng.integers(classes, size=rows)
    target[1:][rng.random(rows - 1) < 0.2] = options["ignore_index"]
    options["target"] = target
    weight = rng.uniform(0.5, 2, classes).astype(np.float32) if weighted else np.ones(classes)
    if weighted:
        options["weight"] = weight
    total = weight[target[target != options["ignore_index"]]].sum()
    if options["reduction"] == "mean" and total == 0:
        assume(False)

    def bounds(upstream, expected):
        share = weight.max() / (total if options["reduction"] == "mean" else 1)
        sizes = share * (1 + abs(x).max(1))
        return 8 * EPS * (sizes if options["reduction"] == "none" else sizes.sum()), (
            16 * EPS * share * abs(upstream).reshape(-1, 1)
        )

    function = with_tensors(F.cross_entropy if softmax else F.nll_loss, options)
    check(function, partial(reference.class_loss, softmax=softmax, **options), [x], rng, bounds)


class_cases = st.integers(1, 40), channel_counts, st.booleans(), reductions, st.sampled_from([-100, 0, 255])


@given(*class_cases, st.sampled_from([0.0, 0.1, 1.0]), generators)
def test_cross_entropy(rows, classes, weighted, reduction, ignored, smoothing, rng):
    options = {"reduction": reduction, "ignore_index": ignored, "label_smoothing": smoothing}
    check_classes(rows, classes, True, weighted, rng, **options)


@given(*class_cases, generators)
def test_nll_loss(rows, classes, weighted, reduction, ignored, rng):
    check_classes(rows, classes, False, weighted, rng, reduction=reduction, ignore_index=ignored)


@pytest.mark.parametrize(("rows", "classes"), [(30_001, 3), (5, 20_001)])
def test_large_cross_entropy(rows, classes):
    options = {"reduction": "mean", "ignore_index": -100, "label_smoothing": 0.1}
    check_classes(rows, classes, True, True, np.random.default_rng(0), **options)
