"""Matrix products and linear layers."""

import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reference
import rushlight as rl
from checks import EPS, assert_within, channel_counts, check, generators, normal, summation_bounds
from rushlight import _native
from rushlight.nn import functional as F

pytestmark = pytest.mark.usefixtures("instruction_set")

sizes = st.one_of(channel_counts, st.integers(1, 140))

# (M, K, N) that cross row blocks, K panels and column panels, or that have one skinny side.
LARGE = [
    (203, 787, 131),
    (13, 2500, 70),
    (1500, 19, 67),
    (7, 33, 1500),
    (209, 4099, 1),
    (1, 1031, 517),
    (1, 70_001, 1),
    (517, 1, 259),
    (3001, 130, 2),
    (1003, 23, 3),
    (2, 600, 1001),
    (3, 30_000, 5),
    (20_000, 3, 10),
]


def check_product(function, exact, arrays, rng):
    check(function, exact, arrays, rng, summation_bounds(exact, arrays))


@given(st.lists(st.integers(1, 3), max_size=2), sizes, sizes, sizes, generators)
def test_matmul(batch, m, k, n, rng):
    check_product(
        operator.matmul, reference.matmul, [normal(rng, *batch, m, k), normal(rng, *batch, k, n)], rng
    )


@given(st.lists(st.integers(1, 3), max_size=1), sizes, sizes, sizes, st.booleans(), generators)
def test_linear(batch, m, k, n, biased, rng):
    arrays = [normal(rng, *batch, m, k), normal(rng, n, k), normal(rng, n)]
    check_product(F.linear, reference.linear, arrays[: 2 + biased], rng)


@pytest.mark.parametrize(("m", "k", "n"), LARGE)
def test_large_products(m, k, n):
    rng = np.random.default_rng(0)
    check_product(operator.matmul, reference.matmul, [normal(rng, m, k), normal(rng, k, n)], rng)
    check_product(F.linear, reference.linear, [normal(rng, m, k), normal(rng, n, k), normal(rng, n)], rng)


layouts = st.sampled_from(
    [
        np.asfortranarray,
        np.ascontiguousarray,
        lambda a: a[::-1, ::-1],
        lambda a: np.repeat(a, 2, 1)[:, ::2],
        lambda a: np.pad(a, 3, constant_values=np.nan)[3:-3, 3:-3],
        lambda a: np.broadcast_to(a[:1], a.shape),
        lambda a: np.broadcast_to(a[:, :1], a.shape),
    ]
)


@given(sizes, sizes, sizes, layouts, layouts, generators)
def test_operands_of_any_strides(m, k, n, left, right, rng):
    a, b = left(normal(rng, m, k)), right(normal(rng, k, n))
    expected, bound = reference.matmul(a, b)[0], 8 * EPS * reference.matmul(abs(a), abs(b))[0]
    assert_within(_native.matmul(a, b), expected, bound)
    assert_within(F.linear(rl.from_numpy(a), rl.from_numpy(b.T)), expected, bound)


@pytest.mark.parametrize(("m", "k", "n"), [(0, 3, 4), (3, 0, 4), (3, 4, 0)])
def test_products_with_an_empty_side(m, k, n):
    rng = np.random.default_rng(0)
    check_product(operator.matmul, reference.matmul, [normal(rng, m, k), normal(rng, k, n)], rng)
    check_product(F.linear, reference.linear, [normal(rng, m, k), normal(rng, n, k), normal(rng, n)], rng)


def test_cached_weights_serve_every_batch_size():
    rng = np.random.default_rng(0)
    weight = normal(rng, 70, 530)
    kept = rl.tensor(weight)
    for rows in (1, 40, 2, 300, 1):
        x = normal(rng, rows, 530)
        bound = 8 * EPS * reference.linear(abs(x), abs(weight))[0]
        assert_within(F.linear(rl.tensor(x), kept), reference.linear(x, weight)[0], bound)
