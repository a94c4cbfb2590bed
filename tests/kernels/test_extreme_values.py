"""NaN, infinity, outliers and ties go where the mathematics sends them, and nowhere else."""

from functools import partial

import numpy as np
import pytest
from pytest import approx

import reference
import rushlight as rl
from checks import ACTIVATIONS, EPS, assert_within, differentiate, normal
from rushlight import nn, optim
from rushlight.nn import functional as F

pytestmark = [
    pytest.mark.usefixtures("instruction_set"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]

NAN, INF = np.nan, np.inf
each_width = pytest.mark.parametrize("channels", [1, 3, 8, 9, 17])

# (input channels, output channels, kernel, options): one for each path.
LAYERS = {
    "3x3": (64, 64, 3, {"padding": 1}),
    "5x5": (16, 17, 5, {"padding": 2}),
    "3x3 stride 2": (32, 32, 3, {"padding": 1, "stride": 2}),
    "4x4 stride 2": (16, 32, 4, {"padding": 1, "stride": 2}),
    "7x7 stride 2": (3, 16, 7, {"padding": 3, "stride": 2}),
    "first layer": (1, 6, 3, {}),
    "1x1": (9, 20, 1, {}),
    "dilated": (5, 7, 3, {"dilation": 2}),
    "dilated, wide": (32, 33, 3, {"dilation": (2, 3), "padding": (2, 3)}),
    "7x7": (16, 32, 7, {"padding": 3}),
    "few outputs": (80, 3, 3, {"padding": 1}),
    "grouped": (18, 15, 3, {"groups": 3}),
    "depthwise": (19, 19, 3, {"padding": 1, "groups": 19}),
}
each_layer = pytest.mark.parametrize("layer", LAYERS)


def convolution_case(layer):
    inputs, outputs, kernel, options = LAYERS[layer]
    rng = np.random.default_rng(0)
    weight = normal(rng, outputs, inputs // options.get("groups", 1), kernel, kernel)
    return (
        normal(rng, 2, inputs, 17, 18),
        weight,
        partial(F.conv2d, **options),
        partial(reference.conv, **options),
    )


def assert_same_places_are_finite(actual, expected):
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(np.isfinite(actual), finite)
    assert_within(actual[finite], expected[finite], 128 * EPS * abs(expected[finite]).max(initial=0))


@each_layer
@pytest.mark.parametrize("value", [NAN, INF, -INF])
def test_a_non_finite_pixel_stays_in_its_receptive_field(convolution, layer, value):
    x, weight, function, exact = convolution_case(layer)
    x[1, -1, 8, 7] = x[0, 0, 0, -1] = value
    expected, backward = exact(x, weight)
    upstream = normal(np.random.default_rng(1), *expected.shape)
    for pair in zip(
        differentiate(function, [x, weight], upstream), [expected, *backward(upstream)], strict=True
    ):
        assert_same_places_are_finite(*pair)
    assert_same_places_are_finite(
        F.relu(function(rl.tensor(x), rl.tensor(weight))).numpy(), np.maximum(expected, 0)
    )


@each_layer
@pytest.mark.parametrize("value", [NAN, INF])
def test_a_non_finite_gradient_stays_in_its_receptive_field(convolution, layer, value):
    x, weight, function, exact = convolution_case(layer)
    expected, backward = exact(x, weight)
    upstream = normal(np.random.default_rng(1), *expected.shape)
    upstream[1, 2, 4, 5] = value
    for pair in zip(differentiate(function, [x, weight], upstream)[1:], backward(upstream), strict=True):
        assert_same_places_are_finite(*pair)


@pytest.mark.parametrize("groups", [1, 2])
def test_a_non_finite_gradient_under_a_kernel_as_wide_as_the_image(convolution, groups):
    rng = np.random.default_rng(0)
    x, weight, upstream = (
        normal(rng, 2, 2, 9, 30),
        normal(rng, 6, 2 // groups, 3, 30),
        normal(rng, 2, 6, 7, 1),
    )
    upstream[1, 2, 4, 0] = INF
    grads = differentiate(partial(F.conv2d, groups=groups), [x, weight], upstream)[1:]
    for pair in zip(grads, reference.conv(x, weight, groups=groups)[1](upstream), strict=True):
        assert_same_places_are_finite(*pair)


@each_layer
def test_an_infinite_weight_reaches_one_channel_and_keeps_its_sign(convolution, layer):
    x, weight, function, exact = convolution_case(layer)
    middle = weight.shape[2] // 2
    weight[2, 0, middle, middle] = INF
    actual, expected = function(rl.tensor(x), rl.tensor(weight)).numpy(), exact(x, weight)[0]
    assert_same_places_are_finite(actual, expected)
    np.testing.assert_array_equal(actual[np.isinf(expected)], expected[np.isinf(expected)])


@each_layer
@pytest.mark.parametrize("value", [1e8, -3e5, 1e30])
@pytest.mark.parametrize(
    "where",
    [np.s_[1, 0, 8, 7], np.s_[0, :, -1, -1], np.s_[:, :, :6], np.s_[..., 11:]],
    ids=["value", "pixel", "top", "side"],
)
@pytest.mark.parametrize(
    "stage", [lambda x: x, partial(F.leaky_relu, negative_slope=1.0)], ids=["plain", "fused"]
)
def test_outputs_that_do_not_see_a_no_data_value_keep_their_accuracy(convolution, layer, value, where, stage):
    x, weight, function, exact = convolution_case(layer)
    usual = 128 * EPS * abs(exact(x, weight)[0]).max()
    x[where] = value
    bound = usual + 128 * EPS * exact(abs(x) * (x == np.float32(value)), np.full(weight.shape, 3))[0]
    assert_within(function(stage(rl.tensor(x)), rl.tensor(weight)), exact(x, weight)[0], bound)


@pytest.mark.parametrize(("kernel", "dilation"), [(3, 1), (3, 4), (5, 1), (9, 1)])
@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("height", [1, 12])
def test_a_window_that_is_mostly_padding_keeps_its_accuracy(convolution, kernel, dilation, side, height):
    rng = np.random.default_rng(0)
    x, weight = normal(rng, 2, 32, height, 61), normal(rng, 32, 32, kernel if height > 1 else 1, kernel)
    options = {"padding": (0, (kernel - 1) * dilation), "dilation": (1, dilation)}
    x[..., ::side][..., dilation:] = 1e8
    expected = reference.conv(x, weight, **options)[0][..., ::side][..., :dilation]
    actual = F.conv2d(rl.tensor(x), rl.tensor(weight), **options).numpy()[..., ::side][..., :dilation]
    assert_within(actual, expected, 128 * EPS * abs(expected).max())


@each_layer
@pytest.mark.parametrize(("pixels", "weights"), [(3e37, 1e-4), (1e-4, 3e37), (1e-30, 1e20), (1e20, 1e-30)])
def test_convolution_near_the_ends_of_the_range(convolution, layer, pixels, weights):
    x, weight, function, exact = convolution_case(layer)
    x, weight = x * np.float32(pixels), weight * np.float32(weights)
    assert_same_places_are_finite(function(rl.tensor(x), rl.tensor(weight)).numpy(), exact(x, weight)[0])


@pytest.mark.parametrize(("rows", "outputs"), [(1, 9), (7, 1), (13, 35)])
def test_nan_in_a_linear_layer_stays_in_its_row(rows, outputs):
    rng = np.random.default_rng(0)
    x, weight, upstream = normal(rng, rows, 19), normal(rng, outputs, 19), normal(rng, rows, outputs)
    x[-1, 0], upstream[0, -1], weight[0, 3] = NAN, INF, -INF
    expected, backward = reference.linear(x, weight)
    for pair in zip(
        differentiate(F.linear, [x, weight], upstream), [expected, *backward(upstream)], strict=True
    ):
        assert_same_places_are_finite(*pair)


@each_width
@pytest.mark.parametrize(
    "window", [{"kernel_size": 2}, {"kernel_size": 3, "stride": 2, "padding": 1}], ids=str
)
@pytest.mark.parametrize("position", [(0, 0), (0, 1), (1, 0), (1, 1), (3, 3)], ids=str)
def test_nan_wins_a_max_pool_window(convolution, channels, window, position):
    x = normal(np.random.default_rng(0), 2, channels, 4, 4)
    x[(1, -1, *position)] = NAN
    expected, backward = reference.max_pool(x, **window)
    result, grad = differentiate(partial(F.max_pool2d, **window), [x], np.ones(expected.shape, np.float32))
    assert_within(result, expected, 0)
    assert_within(grad, backward(1)[0], 0)

    def copied():
        return F.conv2d(rl.tensor(x), rl.ones(channels, 1, 1, 1), groups=channels)

    flipped = F.batch_norm(copied(), rl.zeros(channels), rl.ones(channels), -rl.ones(channels))
    for before in (F.relu(rl.tensor(x)), F.relu(copied()), rl.tanh(flipped)):
        np.testing.assert_array_equal(np.isnan(F.max_pool2d(before, **window).numpy()), np.isnan(expected))


@each_width
@pytest.mark.parametrize("kind", ACTIVATIONS)
def test_activations_of_nan_and_infinity(channels, kind):
    x = np.repeat(np.float32([[NAN], [INF], [-INF], [0]]), channels, 1)
    result = ACTIVATIONS[kind](rl.tensor(x)).numpy()
    limits = {"sigmoid": (1, 0), "tanh": (1, -1), "leaky_relu": (INF, -INF)}.get(kind, (INF, 0))
    assert np.isnan(result[0]).all()
    assert (result[1] == limits[0]).all()
    if kind not in ("gelu", "gelu_tanh", "silu"):  # theirs is infinity times zero
        assert (result[2] == limits[1]).all()
    assert (result[3] == (0.5 if kind == "sigmoid" else 0)).all()


def test_relu_blocks_an_infinite_gradient_where_it_is_off():
    x = np.tile(np.float32([-1, 0, 1]), 7)
    assert differentiate(F.relu, [x], np.full(21, INF, np.float32))[1].tolist() == [0, 0, INF] * 7


@each_width
@pytest.mark.parametrize("value", [3, -INF, INF])
def test_the_first_of_equal_maxima_takes_the_gradient(channels, value):
    x, ones = np.full((1, channels, 2, 2), value, np.float32), np.ones((1, channels, 1, 1), np.float32)
    result, grad = differentiate(partial(F.max_pool2d, kernel_size=2), [x], ones)
    assert (result == value).all()
    assert grad.reshape(channels, 4).tolist() == [[1, 0, 0, 0]] * channels


def test_overlapping_windows_add_their_gradients():
    x = np.pad(np.ones((1, 1, 1, 1), np.float32), [(0, 0), (0, 0), (1, 1), (1, 1)])
    grad = differentiate(
        partial(F.max_pool2d, kernel_size=2, stride=1), [x], np.ones((1, 1, 2, 2), np.float32)
    )[1]
    np.testing.assert_array_equal(grad, 4 * x)


@each_width
@pytest.mark.parametrize("scale", [1, -1, 0])
def test_ties_after_batch_norm_of_any_sign(channels, scale):
    rng = np.random.default_rng(0)
    arrays = [
        normal(rng, 3, channels, 6, 4).round(),
        np.full(channels, scale, np.float32),
        np.ones(channels, np.float32),
    ]
    normalized, through_norm = reference.batch_norm(*arrays)
    pooled, through_pool = reference.max_pool(normalized, kernel_size=2)
    upstream = normal(rng, *pooled.shape)

    def function(x, *affine):
        return F.max_pool2d(F.batch_norm(x, None, None, *affine, training=True), 2)

    expected = [pooled, *through_norm(*through_pool(upstream))]
    for actual, value in zip(differentiate(function, arrays, upstream), expected, strict=True):
        assert_within(actual, value, 16 * EPS * abs(upstream).sum((0, 2, 3)).max())


@each_width
@pytest.mark.parametrize("ceil_mode", [False, True])
def test_padding_never_wins_a_max_pool(channels, ceil_mode):
    assert (F.max_pool2d(-rl.ones(2, channels, 5, 6), 3, 2, 1, ceil_mode=ceil_mode).numpy() == -1).all()


@each_width
def test_average_pooling_keeps_outliers_in_their_windows(channels):
    x = normal(np.random.default_rng(0), 2, channels, 9, 8)
    x[0, -1, 0, 0], x[1, 0, 4, 4], x[1, -1, 8, 0] = NAN, INF, 1e30
    for name, options in [
        ("avg_pool", {"kernel_size": 3, "stride": 1}),
        ("adaptive_avg_pool", {"output_size": 4}),
    ]:
        exact = partial(getattr(reference, name), **options)
        assert_within(
            getattr(F, f"{name}2d")(rl.tensor(x), **options), exact(x)[0], 8 * EPS * exact(abs(x))[0]
        )


@each_width
@pytest.mark.parametrize(("offset", "unit"), [(10_000, 1), (-16_000_000, 1), (0, 1e18), (0, 1e30)])
def test_batch_norm_of_large_values(convolution, channels, offset, unit):
    x = rl.tensor(
        np.tile(np.float32(offset + unit * np.arange(1, 5)).reshape(2, 1, 2, 1), (1, channels, 1, 1))
    )
    for source in (x, F.conv2d(x, rl.tensor(np.eye(channels, dtype=np.float32)[..., None, None]))):
        result = nn.BatchNorm2d(channels)(source).detach().numpy()
        assert result[:, -1].ravel() == approx([-1.34164, -0.44721, 0.44721, 1.34164], abs=1e-5)


@pytest.mark.parametrize("value", [0.1, 12345.678, 1e20])
def test_batch_norm_of_a_constant_is_zero(value):
    assert not nn.BatchNorm2d(3)(rl.full((7, 3, 11, 13), value)).detach().numpy().any()


@each_width
def test_nan_in_batch_norm_stays_in_its_channel(channels):
    x = normal(np.random.default_rng(0), 5, channels + 1, 3, 3)
    x[2, 0, 1, 1] = NAN
    for training in (True, False):
        statistics = None if training else (np.zeros(channels + 1), np.ones(channels + 1))
        result = nn.BatchNorm2d(channels + 1).train(training)(rl.tensor(x)).detach().numpy()
        assert_same_places_are_finite(result, reference.batch_norm(x, statistics=statistics)[0])


@each_width
@pytest.mark.parametrize(
    ("logit", "target", "loss", "slope"),
    [
        (-INF, 0, 0, 0),
        (INF, 1, 0, 0),
        (INF, 0, INF, 1),
        (-INF, 1, INF, -1),
        (0, 0, np.log(2), 0.5),
        (0, 1, np.log(2), -0.5),
        (1e30, 0, 1e30, 1),
        (-200, 1, 200, -1),
        (-40, 0, np.exp(-40), np.exp(-40)),
        (NAN, 1, NAN, NAN),
    ],
)
def test_bce_with_extreme_logits(channels, logit, target, loss, slope):
    x, targets = np.full(channels, logit, np.float32), rl.full((channels,), float(target))
    for options in ({}, {"pos_weight": rl.ones(channels)}):
        function = partial(F.binary_cross_entropy_with_logits, target=targets, **options)
        result, grad = differentiate(function, [x], np.float32(channels))
        assert result == approx(loss, rel=2e-6, abs=0, nan_ok=True)
        assert grad == approx(slope, rel=2e-6, abs=0, nan_ok=True)


def test_bce_of_certain_mistakes_is_100():
    result = F.binary_cross_entropy(
        rl.tensor([0.0, 1.0, 0.0, 1.0]), rl.tensor([1.0, 0, 0, 1]), reduction="none"
    )
    assert result.tolist() == [100, 100, 0, 0]


@pytest.mark.parametrize("classes", [3, 8, 17])
def test_masked_and_huge_logits(classes):
    x, target = normal(np.random.default_rng(0), 5, classes), np.array([0, 1, 0, -100, 2])
    x[0, 1:], x[1, 0], x[2, 0], x[3], x[4, -1] = -INF, -INF, 3e38, NAN, NAN
    assert_within(F.softmax(rl.tensor(x), 1), reference.softmax(x)[0], 8 * EPS)
    function = partial(F.cross_entropy, target=rl.tensor(target), reduction="none")
    result, grad = differentiate(function, [x], np.ones(5, np.float32))
    expected, backward = reference.class_loss(x, target=target, reduction="none")
    assert_within(result, expected, 32 * EPS)
    counted = target >= 0
    assert_within(grad[counted], backward(1)[0][counted], 8 * EPS)


@pytest.mark.parametrize("kind", [optim.SGD, optim.Adam, partial(optim.Adam, amsgrad=True), optim.RMSprop])
def test_a_nan_gradient_spoils_one_weight(kind):
    parameter = nn.Parameter(rl.ones(37))
    parameter.grad = rl.tensor(np.where(np.arange(37) % 12 == 0, NAN, np.arange(37) % 2).astype(np.float32))
    kind([parameter], lr=0.1).step()
    assert np.flatnonzero(np.isnan(parameter.detach().numpy())).tolist() == [0, 12, 24, 36]
    assert parameter[2].item() == 1
