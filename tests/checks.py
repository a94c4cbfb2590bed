"""Comparison of a rushlight function with its float64 reference, forward and backward."""

import os
import subprocess
import sys
import textwrap
from functools import partial

import numpy as np
from hypothesis import strategies as st

import rushlight as rl
from rushlight.nn import functional as F

EPS = float(np.finfo(np.float32).eps)
TINY = float(np.finfo(np.float32).tiny)  # kernels flush smaller magnitudes to zero

# On, beside and between the vector widths 4, 8 and 16.
channel_counts = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 48, 65])
generators = st.integers(0, 2**32).map(np.random.default_rng)

# By the names of `reference.ACTIVATIONS`.
ACTIVATIONS = {
    "relu": F.relu,
    "leaky_relu": F.leaky_relu,
    "sigmoid": rl.sigmoid,
    "tanh": rl.tanh,
    "gelu": F.gelu,
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
    "silu": F.silu,
}


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def normal(rng, *shape):
    return rng.standard_normal(shape, dtype=np.float32)


def assert_within(actual, expected, bound, what="result"):
    """Each element is within `bound` of `expected` or, where that is not finite, the same."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape, what
    with np.errstate(invalid="ignore"):
        close = np.isfinite(expected) & (np.abs(actual - expected) <= bound + TINY)
    wrong = np.argwhere(~(close | (actual == expected) | (np.isnan(actual) & np.isnan(expected))))
    if len(wrong):
        first = tuple(wrong[0].tolist())
        raise AssertionError(
            f"{what} of shape {actual.shape}: {len(wrong)} wrong, within {wrong.min(0)} to {wrong.max(0)}; "
            f"at {first} got {actual[first]}, expected {expected[first]} "
            f"+- {np.broadcast_to(bound, actual.shape)[first]:.2g}"
        )


def differentiate(function, arrays, upstream):
    """The result of `function`, followed by its gradient at each array."""
    leaves = [rl.tensor(array, requires_grad=True) for array in arrays]
    result = function(*leaves)
    result.backward(rl.tensor(upstream))
    return [result.detach().numpy(), *(leaf.grad.numpy() for leaf in leaves)]


def check(function, exact, arrays, rng, bounds):
    """Compare under a random upstream gradient, then once more without gradients.

    `bounds(upstream, expected)` gives the error allowed in the result and in each gradient.
    """
    result, backward = exact(*arrays)
    upstream = normal(rng, *np.shape(result))
    expected = [result, *backward(upstream)]
    allowed = list(bounds(upstream, expected))
    names = ["result", *(f"gradient {index}" for index in range(len(arrays)))]
    for comparison in zip(differentiate(function, arrays, upstream), expected, allowed, names, strict=True):
        assert_within(*comparison)
    with rl.no_grad():
        assert_within(function(*map(rl.tensor, arrays)), result, allowed[0], "result without gradients")


def summation_bounds(exact, arrays):
    """For sums of products: a few roundings of the same sum taken over magnitudes."""

    def bounds(upstream, expected):
        magnitude, backward = exact(*map(np.abs, arrays))
        return [8 * EPS * np.abs(total) for total in (magnitude, *backward(np.abs(upstream)))]

    return bounds


def run_python(source, *arguments, **environment):
    """What `source` prints in a fresh interpreter. None removes a variable from the environment."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **environment}
    process = subprocess.run(
        [sys.executable, "-X", "faulthandler", "-c", textwrap.dedent(source), *map(str, arguments)],
        env={name: str(value) for name, value in environment.items() if value is not None},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert process.returncode == 0, f"exit {process.returncode}\n{process.stdout[-1000:]}\n{process.stderr}"
    return process.stdout.strip()
