"""Fixtures that force each native path, and the Hypothesis profile.

RUSHLIGHT_EXAMPLES=2000 pytest --hypothesis-seed=1   searches further than the quick, fixed examples.
"""

import os

import pytest
from hypothesis import HealthCheck, settings

# The pool fills each buffer with NaN before handing it out, so output that a kernel skips fails a test.
os.environ["RUSHLIGHT_POISON"] = "1"

from rushlight import _native

settings.register_profile(
    "rushlight",
    max_examples=int(os.environ.get("RUSHLIGHT_EXAMPLES", 30)),
    derandomize="RUSHLIGHT_EXAMPLES" not in os.environ,
    database=None,
    deadline=None,
    print_blob=True,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("rushlight")


@pytest.fixture(params=_native.instruction_sets())
def instruction_set(request):
    """Runs the test once on each instruction set that this CPU has."""
    previous = _native.instruction_set()
    _native.use_instruction_set(request.param)
    yield request.param
    _native.use_instruction_set(previous)


@pytest.fixture(params=["auto", "im2col", "winograd"])
def convolution(request):
    """Runs the test with the usual choice of algorithm, then with each forced wherever it applies."""
    _native.use_convolution(request.param)
    yield request.param
    _native.use_convolution("auto")


@pytest.fixture
def set_threads():
    """A function that sets the thread count until the test ends."""
    previous = _native.get_num_threads()
    yield _native.set_num_threads
    _native.set_num_threads(previous)
