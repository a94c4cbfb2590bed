"""Calls each native binding with one argument spoilt at a time. Run it in a process of its own.

Each call is printed before it is made, so the last line names the one that crashed or hung.
"""

import ctypes
import faulthandler
import resource
from pathlib import Path

import numpy as np

from rushlight import _native

REFUSALS = (ValueError, TypeError, IndexError, OverflowError, MemoryError)
READ_NO_VALUES = ("tracked_view", "empty", "is_plain", "linear_shape")


def ones(*shape):
    return np.ones(shape, np.float32)


def valid_calls():
    """(binding, arguments) that succeed, with every optional argument given."""
    x, weight, y, rows, vector = ones(2, 4, 6, 5), ones(3, 4, 3, 3), ones(2, 3, 6, 5), ones(5, 4), ones(4)
    geometry, window = (1, 1, 1, 1, 1, 1, 1, 1, 1), (0, 2, 2, 2, 2, 0, 0, 1, 1, False, True, 0)

    def norm(channels):
        return _native.norm_coefficients(
            (2, channels), np.ones((2, channels)), None, None, None, None, 0.1, 1e-5
        )

    before = (norm(4), False, None, 1, 0.0, None, None)
    pooled = (norm(4), True, None, 1, 0.0, window, None)
    added = (norm(4), True, x, 2, 0.1, None, (0.5, 2.0, 7))
    adaptive = (None, False, None, 0, 0.0, (2, 2, 2, 1, 1, 0, 0, 1, 1, False, True, 0), None)
    result, winners = _native.chain_forward(x, pooled, True)
    steps = (
        (np.less, (0, 1), np.dtype(bool)),
        ("select", (2, 0, 1), x.dtype),
        ("convert", (3,), np.dtype(float)),
    )
    program = _native.Program((x.dtype, x.dtype), steps, 1.0)

    def slots(*state):
        return [(ones(5, 4), rows, *state)]

    return [
        ("use_instruction_set", [_native.instruction_set()]),
        ("use_convolution", ["auto"]),
        ("set_num_threads", [1]),
        ("tracked_view", [x]),
        ("channels_last", [x, True]),
        ("empty", [x.shape, x.dtype, x]),
        ("is_plain", [x]),
        ("Program", [(x.dtype, x.dtype), steps, 1.0]),
        *(("evaluate", [program, (rows, vector), out]) for out in (None, np.ones((5, 4)))),
        ("reduce", ["sum", x, (0, 2), 2.0, False]),
        ("first_outside", [np.arange(5), 4]),
        ("running_sum", [x, 1]),
        *(("take", [rows, indices, 1, True]) for indices in (np.arange(3), np.ones((5, 2), int))),
        ("take_backward", [ones(5, 4), np.arange(3), 1, ones(5, 3)]),
        ("join", [(rows, ones(5, 2)), 1, False, False]),
        ("join", [(x, x), 2, True, False]),
        ("rank", [x, 2, True, 3]),
        ("draw", ["normal", 1, 40]),
        ("permutation", [1, 40]),
        ("matmul", [rows, ones(4, 3)]),
        ("matmul", [ones(2, 5, 4), ones(2, 4, 3)]),
        ("linear_shape", [rows, ones(3, 4), ones(3)]),
        (
            "linear_forward",
            [rows, ones(3, 4), ones(3), (norm(3), False, ones(5, 3), 1, 0.0, None, None), None],
        ),
        ("linear_backward", [rows, ones(3, 4), ones(5, 3), [True] * 3]),
        ("conv_shape", [x.shape, weight.shape, (3,), geometry]),
        (
            "conv_forward",
            [x, weight, ones(3), geometry, before, (norm(3), False, None, 1, 0.0, window, None), None],
        ),
        (
            "conv_forward",
            [x, weight, None, geometry, None, (None, False, y, 1, 0.0, None, None), _native.WeightCache()],
        ),
        ("conv_forward", [x, ones(4, 1, 3, 3), vector, (*geometry[:8], 4), None, None, None]),
        ("conv_forward_with_moments", [x, weight, ones(3), geometry, before, None]),
        (
            "conv_sequence",
            [
                ones(16, 4, 6, 5),
                [
                    (weight, ones(3), geometry, before, (norm(3), False, None, 1, 0.0, window, None), None),
                    (ones(2, 3, 3, 3), None, geometry, None, None, _native.WeightCache()),
                ],
            ],
        ),
        ("conv_backward", [x, weight, geometry, before, y, [True] * 3, _native.channels_last(x, True)]),
        ("moments", [x]),
        ("norm_coefficients", [x.shape, np.ones((2, 4)), ones(4), ones(4), vector, vector, 0.1, 1e-5]),
        ("norm_coefficients", [x.shape, None, vector, vector, vector, vector, 0.1, 1e-5]),
        ("pool_shape", [x.shape, window]),
        *(("chain_forward", [x, stages, True]) for stages in (pooled, added, adaptive)),
        ("chain_backward", [x, pooled, winners, result, [True, True, True, False], False]),
        ("chain_backward", [x, added, None, _native.channels_last(x, True), [True] * 4, True]),
        ("softmax_forward", [x, 1, True]),
        ("softmax_backward", [rows, rows, 1, False]),
        ("pointwise_loss", ["bce_with_logits", rows, rows, rows, rows, "mean", True]),
        ("class_loss", [x, np.ones((2, 6, 5), int), vector, -100, 0.0, False, "none", True]),
        ("class_loss", [rows, np.arange(5) % 4, vector, -100, 0.1, True, "mean", True]),
        ("optimizer_step", ["sgd", (0.1, 0.1, False, 0.9, 0.0, False), slots(None, ones(5, 4))]),
        (
            "optimizer_step",
            ["adam", (0.1, 0.1, False, 0.9, 0.9, 1e-8, False), slots(ones(1), *ones(3, 5, 4))],
        ),
        ("optimizer_step", ["rmsprop", (0.1, 0.1, False, 0.9, 1e-8, 0.5), slots(ones(1), *ones(3, 5, 4))]),
        ("warp", [x, ones(2, 2, 3), 4, 3, vector, vector]),
    ]


def _spoilt_arrays(array):
    for kind in (object, complex, "U1"):
        yield f"of dtype {kind}", array.astype(kind)
    for kind in (">f4", "f2", "f8", "i1", "?"):
        yield f"as {kind}", array.astype(kind)
    for axis in range(array.ndim):
        for size in (0, 1, array.shape[axis] + 1, 2**40):
            shape = (*array.shape[:axis], size, *array.shape[axis + 1 :])
            element = np.ones((), array.dtype)
            yield (
                f"of shape {shape}",
                np.broadcast_to(element, shape) if size == 2**40 else np.full(shape, element),
            )
    yield "with no axes", np.ones((), array.dtype)
    yield "with an axis less", array[0, ...]
    yield "with an axis more", array[None]
    yield "with 40 axes", np.ones((1,) * 40, array.dtype)
    yield "flipped", np.flip(array.copy())
    yield "with zero strides", np.lib.stride_tricks.as_strided(array.copy(), strides=(0,) * array.ndim)
    yield "read-only", np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)
    yield (
        "unaligned",
        np.frombuffer(bytearray(b"\0" + array.tobytes()), array.dtype, offset=1).reshape(array.shape),
    )
    for value in (np.nan, np.inf, -1e30) if array.dtype.kind == "f" else (-1, 2**62):
        yield f"full of {value}", np.full_like(array, value)


def spoilt(value):
    """(description, replacement) for `value` and, one at a time, for whatever it holds."""
    yield from [("None", None), ("text", "text")]
    if isinstance(value, np.ndarray):
        yield from _spoilt_arrays(value)
    elif isinstance(value, tuple | list):
        yield from [("empty", value[:0]), ("shorter", value[:-1]), ("longer", value + value[-1:])]
        for index, item in enumerate(value):
            for what, other in spoilt(item):
                yield f"[{index}] {what}", type(value)([*value[:index], other, *value[index + 1 :]])
    elif isinstance(value, bool):
        yield "negated", not value
    elif isinstance(value, int):
        yield from ((str(n), n) for n in (0, -1, 9, 2**31 - 1, 2**32, 2**62, 2**63 - 1, -(2**63), 2**70))
    elif isinstance(value, float):
        yield from ((str(n), n) for n in (0.0, -1.0, 1e300, np.nan))


def cap_memory(extra):
    """Allow `extra` more bytes of address space. ASan needs terabytes of it, and has a cap of its own."""
    if not hasattr(ctypes.CDLL(None), "__asan_init"):
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + extra, resource.getrlimit(resource.RLIMIT_AS)[1]))


def main(algorithm):
    cap_memory(2**30)
    for index, (name, _) in enumerate(valid_calls()):
        binding, arguments = getattr(_native, name), valid_calls()[index][1]
        _native.use_convolution(algorithm)
        for what, changed in [("unchanged", arguments), *spoilt(arguments)]:
            print(name, what, flush=True)
            faulthandler.dump_traceback_later(20, exit=True)
            try:
                result = binding(*changed or ())
            except REFUSALS:
                if changed is arguments:
                    raise
            else:
                declined = name in ("evaluate", "join") and result is None
                assert "of dtype" not in what or declined or name in READ_NO_VALUES, "accepted"
            _native.set_num_threads(1)
