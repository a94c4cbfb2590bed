"""Without gradients, consecutive convolutions of one image or of a large batch run in one call."""

import numpy as np
import pytest

import reference
import rushlight as rl
from checks import EPS, assert_within, normal
from rushlight import _native
from rushlight.nn import functional as F

pytestmark = pytest.mark.usefixtures("instruction_set")

BATCH = 19


@pytest.fixture(autouse=True)
def no_gradients():
    with rl.no_grad():
        yield


@pytest.fixture(params=[1, BATCH])
def arrays(request):
    """Images, and the weights of a 3x3, a depthwise and a 1x1 convolution."""
    rng = np.random.default_rng(0)
    shapes = [(request.param, 3, 13, 18), (7, 3, 3, 3), (7, 1, 3, 3), (5, 7, 1, 1)]
    return [normal(rng, *shape) / 3 for shape in shapes]


def exact_stages(x, first, second, third):
    a = np.maximum(reference.conv(x, first, None, padding=1)[0], 0)
    b = reference.max_pool(reference.conv(a, second, None, padding=1, groups=7)[0], kernel_size=2)[0]
    return a, b, reference.conv(b, third, None)[0]


def stages(x, first, second, third):
    a = F.relu(F.conv2d(x, first, padding=1))
    b = F.max_pool2d(F.conv2d(a, second, padding=1, groups=7), 2)
    return a, b, F.conv2d(b, third)


def assert_close(actual, expected):
    assert_within(actual, expected, 64 * EPS * np.abs(expected).max())


def test_three_layers_and_a_residual_are_one_call(arrays, monkeypatch):
    lengths, sequence = [], _native.conv_sequence
    monkeypatch.setattr(
        _native, "conv_sequence", lambda x, layers: lengths.append(len(layers)) or sequence(x, layers)
    )
    expected = exact_stages(*arrays)[-1]
    residual = normal(np.random.default_rng(1), *expected.shape)
    result = stages(*map(rl.tensor, arrays))[-1]
    assert_close(rl.tanh(result + rl.tensor(residual)), np.tanh(expected + residual))
    assert lengths == [3]


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_intermediates_can_be_read_in_any_order(arrays, order):
    actual, expected = stages(*map(rl.tensor, arrays)), exact_stages(*arrays)
    for index in order:
        assert_close(actual[index], expected[index])


@pytest.mark.parametrize("changed", range(6))
@pytest.mark.parametrize("write", [rl.Tensor.zero_, rl.Tensor.neg_, lambda x: x.numpy().fill(7)])
def test_a_later_write_does_not_reach_the_result(arrays, changed, write):
    inputs = [*map(rl.tensor, arrays)]
    *intermediates, result = stages(*inputs)
    write([*inputs, *intermediates][changed])
    assert_close(result, exact_stages(*arrays)[-1])


def test_a_stack_longer_than_one_sequence():
    rng = np.random.default_rng(2)
    expected = normal(rng, BATCH, 4, 6, 7)
    actual = rl.tensor(expected)
    for _ in range(40):
        weight = np.linalg.qr(normal(rng, 4, 4))[0].reshape(4, 4, 1, 1)
        actual, expected = F.conv2d(actual, rl.tensor(weight)), reference.conv(expected, weight, None)[0]
    assert_close(actual, expected)


def test_the_bits_do_not_depend_on_the_thread_count(arrays, set_threads):
    results = []
    for threads in (1, 2, 3, 7, 16):
        set_threads(threads)
        results.append(stages(*map(rl.tensor, arrays))[-1].numpy().tobytes())
    assert len(set(results)) == 1


def many_heads(layer, x):
    for _ in range(10):
        x = F.relu(layer(x))
    return [layer(x) for _ in range(6)], 16


def every_step_read(layer, x):
    outputs = []
    for _ in range(8):
        x = F.relu(layer(x))
        outputs.append(layer(x))
    return outputs, 16


def preactivations_read_backwards(layer, x):
    outputs = []
    for _ in range(16):
        outputs.append(layer(x))
        x = F.relu(outputs[-1])
    return outputs[::-1], 16


@pytest.mark.parametrize("network", [many_heads, every_step_read, preactivations_read_backwards])
def test_branches_do_not_multiply_the_work(network, monkeypatch):
    runs, sequence, single = [], _native.conv_sequence, _native.conv_forward
    rng = np.random.default_rng(3)
    x, weight = normal(rng, 1, 4, 6, 7), normal(rng, 4, 4, 3, 3) / 5
    expected, _ = network(lambda x: F.conv2d(x, rl.tensor(weight), padding=1).detach(), rl.tensor(x))
    monkeypatch.setattr(
        _native, "conv_sequence", lambda x, layers: runs.extend(layers) or sequence(x, layers)
    )
    monkeypatch.setattr(_native, "conv_forward", lambda *args: runs.append(args) or single(*args))
    outputs, layers = network(lambda x: F.conv2d(x, rl.tensor(weight), padding=1), rl.tensor(x))
    for actual, wanted in zip(outputs, expected, strict=True):
        assert_close(actual, wanted.numpy())
    assert len(runs) <= (3 if network is preactivations_read_backwards else 1.5) * layers
