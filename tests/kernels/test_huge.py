"""Sizes past 32-bit indices and past what a patch matrix could hold."""

import numpy as np
import pytest

import reference
import rushlight as rl
from checks import EPS, assert_within, differentiate, normal, run_python
from rushlight.nn import functional as F

pytestmark = pytest.mark.huge


@pytest.mark.parametrize("shape", [(40_000_000, 1), (4, 1, 2500, 4000)], ids=str)
def test_batch_norm_of_40_million_values(shape):
    rng = np.random.default_rng(0)
    x, upstream = normal(rng, *shape) + 1000, normal(rng, *shape) + 1
    expected, backward = reference.batch_norm(x)
    result, grad = differentiate(lambda x: F.batch_norm(x, None, None, training=True), [x], upstream)
    assert_within(result, expected, 8 * EPS * (1 + abs(expected)))
    assert_within(grad, backward(upstream)[0], 8 * EPS * (1 + abs(upstream)))


def test_a_65x65_kernel_needs_no_patch_matrix():
    growth = run_python("""
        import resource
        import numpy as np
        import rushlight as rl
        from checks import EPS, differentiate, normal

        rng = np.random.default_rng(0)
        x, weight, upstream = (normal(rng, 1, 1, side, side) for side in (1000, 65, 936))
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        arrays = differentiate(rl.nn.functional.conv2d, [x, weight], upstream)
        print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / x.nbytes)

        def correlate(image, kernel):
            spectra = [np.fft.rfft2(each[0, 0].astype(float), (1064, 1064)) for each in (image, kernel)]
            size = image.shape[-1] - kernel.shape[-1] + 1
            return np.fft.irfft2(spectra[0] * spectra[1].conj())[:size, :size]

        padded = np.pad(upstream, [(0, 0), (0, 0), (64, 64), (64, 64)])
        operands = [(x, weight), (padded, np.flip(weight)), (x, upstream)]
        for actual, (image, kernel) in zip(arrays, operands):
            assert abs(actual[0, 0] - correlate(image, kernel)).max() < 8 * EPS * abs(kernel).sum()
    """)
    assert float(growth) < 16  # the patch matrix alone would be 3,700 inputs


@pytest.fixture(scope="module")
def past_two_billion():
    """8.7 GB of untouched zeros, channels-last, but for the last image."""
    images = np.zeros((2080, 256, 256, 16), np.float32).transpose(0, 3, 1, 2)
    images[-1] = normal(np.random.default_rng(0), *images.shape[1:])
    assert images.size > 2**31
    return images


@pytest.mark.parametrize(
    "function",
    [
        F.relu,
        lambda x: F.max_pool2d(x, 2),
        lambda x: F.adaptive_avg_pool2d(x, 1),
        lambda x: F.conv2d(x, rl.ones(16, 16, 3, 3), padding=1),
        lambda x: F.conv2d(x, rl.ones(16, 1, 3, 3), padding=1, groups=16),
        lambda x: F.conv2d(x, rl.ones(16, 16, 1, 1)),
        lambda x: F.linear(x.permute(0, 2, 3, 1), rl.ones(16, 16)),
    ],
    ids=["relu", "max pool", "global pool", "3x3", "depthwise", "1x1", "linear"],
)
def test_over_two_billion_elements(past_two_billion, function):
    result = function(rl.from_numpy(past_two_billion)).numpy()
    alone = function(rl.tensor(past_two_billion[-1:])).numpy()
    assert_within(result[-1:], alone, 128 * EPS * abs(alone).max())
    assert not result[::13][:-1].any()


def test_a_weight_gradient_over_two_billion_elements(past_two_billion):
    weight = rl.ones(1, 16, 2, 2, requires_grad=True)
    F.conv2d(rl.from_numpy(past_two_billion), weight, stride=2).sum().backward()
    phases = past_two_billion[-1].reshape(16, 128, 2, 128, 2)
    assert_within(weight.grad[0], phases.sum((1, 3), float), 8 * EPS * abs(phases).sum((1, 3)))
