"""No argument crashes or hangs a binding, and one that makes no sense is refused."""

import sys

import numpy as np
import pytest

from checks import run_python
from native_calls import ones, valid_calls
from rushlight import _native


def test_every_binding_with_arguments_is_covered():
    bindings = {
        name for name in dir(_native) if not name.startswith("_") and callable(getattr(_native, name))
    }
    plain = {"WeightCache", "instruction_set", "instruction_sets", "get_num_threads", "pool_statistics"}
    assert bindings - plain == {name for name, _ in valid_calls()}


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory through /proc")
@pytest.mark.parametrize("algorithm", ["auto", "im2col", "winograd"])
def test_spoilt_arguments_never_crash_or_hang(algorithm):
    calls = run_python(
        f"import native_calls; native_calls.main({algorithm!r})",
        ASAN_OPTIONS="detect_leaks=0:allocator_may_return_null=1:max_allocation_size_mb=1024",
    )
    assert calls.splitlines()[-1].startswith("warp")


def lengthened(value):
    """`value` with one of its arrays longer by one on its last axis or, for images, its channels."""
    if isinstance(value, tuple | list):
        for index, item in enumerate(value):
            for other in lengthened(item):
                yield type(value)([*value[:index], other, *value[index + 1 :]])
    elif isinstance(value, np.ndarray):
        axis = 1 if value.ndim == 4 else value.ndim - 1
        yield ones(*(size + (each == axis) for each, size in enumerate(value.shape))).astype(value.dtype)


def test_arrays_that_do_not_fit_each_other_are_refused():
    take_any_shape = {"tracked_view", "channels_last", "empty", "is_plain", "moments", "softmax_forward"}
    take_any_shape |= {"reduce", "running_sum", "join", "rank", "take", "take_backward", "first_outside"}
    accepted = []
    for name, arguments in valid_calls():
        for index, changed in enumerate(() if name in take_any_shape else lengthened(arguments)):
            try:
                if getattr(_native, name)(*changed) is not None:
                    accepted.append((name, index))
            except (ValueError, TypeError):
                pass
    # These changes leave a valid call: more columns or rows, pooling alone, and a total that is passed by.
    assert set(accepted) <= {("matmul", 1), ("chain_forward", 0), ("conv_backward", 4)}


def test_an_update_that_could_not_be_stored_changes_nothing():
    first, frozen = ones(2), ones(2)
    frozen.setflags(write=False)
    with pytest.raises(ValueError, match="read-only"):
        _native.norm_coefficients(
            (5, 2), _native.moments(3 * ones(5, 2)), first, frozen, None, None, 0.1, 1e-5
        )
    slots = [(parameter, ones(2), None, None) for parameter in (first, frozen)]
    with pytest.raises(ValueError, match="read-only"):
        _native.optimizer_step("sgd", (0.1, 0.0, False, 0.0, 0.0, False), slots)
    assert (first == 1).all()
