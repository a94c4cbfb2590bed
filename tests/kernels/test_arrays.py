"""The kernels behind general tensor operations, against NumPy on every kind of layout."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rushlight as rl
from checks import EPS, assert_within, generators, normal
from rushlight import _native
from rushlight._ops import formula
from rushlight._ops.numerics import reduced

pytestmark = pytest.mark.usefixtures("instruction_set")

sizes = st.sampled_from([1, 1, 2, 3, 5, 16, 17, 70, 300, 2100, 40_000])
shapes = st.lists(sizes, max_size=5).filter(lambda shape: math.prod(shape) <= 400_000).map(tuple)
SPECIAL = np.float32([0, -0.0, 1e-42, -1e-42, 3e38, np.inf, -np.inf, np.nan])


def scattered(array, rng):
    """The same values, with the axes in any order in memory, and some reversed or with gaps."""
    order = rng.permutation(array.ndim)
    steps = rng.choice([1, 1, 1, -1, 2], array.ndim)
    room = np.zeros(
        [array.shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)], array.dtype
    )
    view = room[*(slice(None, None, step) for step in steps), ...].transpose(np.argsort(order))
    view[...] = array
    return view


def with_specials(array, rng):
    return np.where(rng.random(array.shape) < 0.02, rng.choice(SPECIAL, array.shape), array)


def mixture(a, b, c):
    return np.where(a > b, np.sqrt(a) / c, 2 - b * c)


@given(shapes, st.lists(st.sampled_from(["?", "u1", "i8", "f4", "f8"]), min_size=2, max_size=2), generators)
def test_a_formula_gives_the_bits_of_numpy(shape, dtypes, rng):
    narrowed = [[size if rng.random() < 0.6 else 1 for size in shape[rng.integers(2) :]] for _ in dtypes]
    others = [
        np.asarray(abs(3 * normal(rng, *own)), dtype) for own, dtype in zip(narrowed, dtypes, strict=True)
    ]
    operands = tuple(scattered(x, rng) for x in (with_specials(normal(rng, *shape), rng), *others))
    program, constants = formula._compiled(mixture, np.dtype("f4"), *[x.dtype for x in operands])
    with np.errstate(all="ignore"):
        expected = mixture(*[x.astype("f4") for x in operands])
    for out in (None, scattered(np.zeros(shape, "f4"), rng), operands[0]):
        result = _native.evaluate(program, operands + constants, out)
        np.testing.assert_array_equal(result, expected, strict=True)
        assert out is None or result is out


ARITHMETIC = {
    **{name: lambda a, b, c, name=name: getattr(np, name)(a, b) for name in ("add", "subtract", "multiply")},
    **{name: lambda a, b, c, name=name: getattr(np, name)(b, a) for name in ("divide", "maximum", "minimum")},
    **{name: lambda a, b, c, name=name: getattr(np, name)(a) for name in ("negative", "absolute", "sign")},
    "multiply and add": lambda a, b, c: c + a * b,
    "twice a product": lambda a, b, c: a * b + a * b,
    "clip": lambda a, b, c: np.minimum(np.maximum(a, b), c),
}


@pytest.mark.parametrize("name", ARITHMETIC)
@given(shapes, st.sampled_from(["f4", "f8"]), st.booleans(), generators)
def test_plain_arithmetic_gives_the_values_of_numpy(name, shape, dtype, dense, rng):
    others = [[size if rng.random() < keep else 1 for size in shape] for keep in rng.choice([0, 0.5, 1], 2)]
    operands = tuple(with_specials(normal(rng, *own), rng).astype(dtype) for own in (shape, *others))
    with np.errstate(all="ignore"):
        expected = ARITHMETIC[name](*operands)
    operands = operands if dense else tuple(scattered(x, rng) for x in operands)
    for out in (None, operands[0]):
        np.testing.assert_array_equal(
            formula.evaluate(ARITHMETIC[name], operands, out=out), expected, strict=True
        )


@given(shapes.filter(len), st.sampled_from(["u1", "f4", "i8"]), st.integers(1, 5), generators)
def test_join(shape, dtype, count, rng):
    axis = int(rng.integers(len(shape)))

    def part(length):
        own = (*shape[:axis], length, *shape[axis + 1 :])
        return scattered(abs(9 * normal(rng, *own)).astype(dtype), rng)

    parts = tuple(part(rng.integers(shape[axis] + 1)) for _ in range(count))
    for as_first in (False, True):
        joined = _native.join(parts, axis, False, as_first)
        np.testing.assert_array_equal(joined, np.concatenate(parts, axis), strict=True)
    parts, place = tuple(part(shape[axis]) for _ in range(count)), axis + int(rng.integers(2))
    np.testing.assert_array_equal(
        _native.join(parts, place, True, False), np.stack(parts, place), strict=True
    )


@given(shapes, st.sampled_from(["?", "u1", "i2", "i8", "f2", "f4", ">f4", "f8"]), generators)
def test_copies_and_fills(shape, dtype, rng):
    x = scattered(np.asarray(abs(9 * normal(rng, *shape)), dtype), rng)
    for wanted in map(np.dtype, (dtype, "f4", "f8", "i8", "?")):
        np.testing.assert_array_equal(formula.copy(x, wanted), x.astype(wanted), strict=True)
        assert formula.copy(x, wanted, row_major=True).flags.c_contiguous
    target = scattered(np.zeros_like(x), rng)
    np.testing.assert_array_equal(formula.assign(target, x), x)
    assert (formula.assign(target, np.ones((), dtype)) == 1).all()
    assert np.count_nonzero(target.base) == target.size


@pytest.mark.parametrize("other", [lambda x: x[1:], lambda x: x[:0:-1], lambda x: x[5:6]])
def test_an_operand_that_overlaps_the_result_is_read_first(other):
    x = np.arange(100_001, dtype=np.float32)
    expected = x[:-1] + other(x)
    formula.evaluate(np.add, (x[:-1], other(x)), out=x[:-1])
    np.testing.assert_array_equal(x[:-1], expected)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_zero_keeps_its_sign(dtype):
    x = np.tile(np.array([0, -0.0], dtype), 37)
    for function in (np.negative, np.absolute, np.sign):
        assert formula.evaluate(function, (x,)).tobytes() == function(x).tobytes()


def test_tensor_arithmetic_keeps_denormals():
    x = rl.full((100_000,), 1e-42)
    assert (x * 2).numpy().min() == 2 * np.float32(1e-42)
    assert (x > 0).all()
    assert x.sum().item() == pytest.approx(1e-37, rel=1e-3, abs=0)


@given(shapes, st.sampled_from(["f4", "f8"]), st.booleans(), generators)
def test_reductions(shape, dtype, special, rng):
    x = np.asarray(normal(rng, *shape) + 100, dtype)
    x = scattered(with_specials(x, rng) if special else x, rng)
    axes = tuple(np.flatnonzero(rng.random(len(shape)) < 0.5).tolist())
    wide = x.astype(np.float64)
    with np.errstate(all="ignore"):
        for kind, terms in (("sum", wide), ("sum_of_squares", wide * wide)):
            bound = 1e-11 * abs(terms).sum(axes, keepdims=True)
            assert_within(reduced(kind, x, axes, 3, True), terms.sum(axes, keepdims=True) / 3, bound)
    np.testing.assert_array_equal(reduced("amax", x, axes), x.max(axes, keepdims=True), strict=True)
    np.testing.assert_array_equal(reduced("amin", x, axes), x.min(axes, keepdims=True), strict=True)


@pytest.mark.parametrize("shape", [(0,), (3, 0), (0, 3), (2, 0, 3, 4)], ids=str)
def test_sums_of_nothing(shape):
    for axes in [(0,), (len(shape) - 1,), tuple(range(0, len(shape), 2)), tuple(range(1, len(shape), 2))]:
        x = np.zeros(shape, np.float32)
        np.testing.assert_array_equal(reduced("sum", x, axes), x.sum(axes, keepdims=True), strict=True)


@given(shapes.filter(len), generators)
def test_running_sum(shape, rng):
    x, axis = normal(rng, *shape), int(rng.integers(len(shape)))
    expected = x.cumsum(axis, np.float64)
    assert_within(_native.running_sum(scattered(x, rng), axis), expected, EPS * abs(expected))


@given(shapes.filter(len), st.booleans(), st.sampled_from(["u1", "f4", "f8"]), generators)
def test_take_and_its_gradient(shape, shared, dtype, rng):
    x, axis = abs(9 * normal(rng, *shape)).astype(dtype), int(rng.integers(len(shape)))
    taken = (*shape[:axis], int(rng.integers(2 * shape[axis] + 1)), *shape[axis + 1 :])
    indices = rng.integers(-shape[axis], shape[axis], taken[axis] if shared else taken)
    key = list(np.indices(taken, sparse=True))
    key[axis] = indices.reshape(key[axis].shape) if shared else indices
    np.testing.assert_array_equal(_native.take(x, indices, axis, True), x[*key], strict=True)
    grad, total, expected = normal(rng, *taken).round(), np.zeros(shape, "f4"), np.zeros(shape)
    _native.take_backward(total, indices, axis, grad)
    np.add.at(expected, tuple(key), grad)
    np.testing.assert_array_equal(total, expected)


@pytest.mark.parametrize("shape", [(70_000, 3), (4, 3, 5), (0, 3), (4, 3, 0)], ids=str)
@pytest.mark.parametrize(("index", "wraps"), [(3, True), (-4, True), (-1, False), (-(2**63), True)])
def test_take_refuses_an_index_out_of_range(shape, index, wraps):
    x, own = np.zeros(shape, "f4"), np.zeros((shape[0], 1, *shape[2:]), int)
    own.reshape(-1)[-1:] = index
    for indices in (np.array([0, index]), own)[: 1 + bool(own.size)]:
        with pytest.raises(IndexError, match=f"index {index} is out of range for a dimension of size 3"):
            _native.take(x, indices, 1, wraps)


@given(shapes.filter(len), st.booleans(), generators)
def test_rank(shape, descending, rng):
    x, axis = with_specials((9 * normal(rng, *shape)).round(1), rng), int(rng.integers(len(shape)))
    keys = np.nan_to_num(x.astype(np.float64), nan=1e301, posinf=1e300, neginf=-1e300)
    expected = (-keys if descending else keys).argsort(axis, stable=True)
    for count in {0, 1, min(3, shape[axis]), min(32, shape[axis]), shape[axis]}:
        np.testing.assert_array_equal(
            _native.rank(x, axis, descending, count), expected.take(range(count), axis)
        )


@pytest.mark.parametrize(
    ("distribution", "below"),
    [("uniform", lambda x: x), ("normal", lambda x: (1 + math.erf(x / 2**0.5)) / 2)],
)
def test_draws_follow_their_distribution_and_are_independent(distribution, below):
    count = 200_001
    values = _native.draw(distribution, 12345, count)
    levels = np.vectorize(below)(values.astype(np.float64))
    assert 0 <= levels.min() <= levels.max() < 1
    assert abs(np.sort(levels) - np.arange(count) / count).max() < 2 / count**0.5  # Kolmogorov and Smirnov
    for lag in (1, 2, 16, 32, 4096):
        for series in (levels, abs(levels - 0.5)):
            assert abs(np.corrcoef(series[lag:], series[:-lag])[0, 1]) < 4 / count**0.5
    np.testing.assert_array_equal(_native.draw(distribution, 12345, 45), values[:45])


def test_all_permutations_are_equally_likely():
    orders, counts = np.unique(
        [_native.permutation(key, 4) for key in range(24_000)], axis=0, return_counts=True
    )
    assert (np.sort(orders) == np.arange(4)).all()
    assert len(orders) == 24
    assert abs(counts - 1000).max() < 4 * 1000**0.5


def test_the_bits_do_not_depend_on_the_thread_count(set_threads):
    results = []
    for threads in (1, 2, 3, 7, 16):
        set_threads(threads)
        rl.manual_seed(0)
        x = rl.randn(37, 50, 211, requires_grad=True)
        parts = [
            x.sum(),
            x.var(0),
            x.norm(dim=1),
            x.logsumexp((0, 2)),
            x.exp().sin(),
            x[rl.randint(37, (90,))],
        ]
        sum((part * part).mean() for part in parts).backward()
        results.append(b"".join(part.detach().numpy().tobytes() for part in (*parts, x.grad)))
    assert len(set(results)) == 1
