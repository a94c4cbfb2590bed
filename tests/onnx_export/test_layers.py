"""Every layer and option gives the same outputs in ONNX Runtime."""

import numpy as np
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

import rushlight as rl
from onnx_checks import assert_exports, rows
from rushlight import nn
from rushlight.nn import functional as F


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def assert_exports_if_valid(make_layer, shape, path):
    try:
        layer = make_layer()
        fits = layer(rows(1, shape)).isfinite().all()  # a dilated window can miss the image
    except ValueError:
        reject()
    if not fits:
        reject()
    assert_exports(layer, shape, path)


@given(
    st.sampled_from([1, 2]),
    pairs(1, 4),
    pairs(1, 3),
    pairs(0, 3) | st.sampled_from(["same", "valid"]),
    pairs(1, 2),
    st.sampled_from([1, 2, 4]),
    st.booleans(),
)
def test_convolution(path, rank, kernel, stride, padding, dilation, groups, bias):
    kind = nn.Conv2d if rank == 2 else nn.Conv1d
    stride, padding = ((1, 1), padding) if isinstance(padding, str) else (stride, padding[:rank])
    layer = kind(4, 8, kernel[:rank], stride[:rank], padding, dilation[:rank], groups, bias)
    assert_exports(layer, (4, 9, 8)[: rank + 1], path)


@given(
    st.sampled_from([1, 2]), pairs(1, 9), pairs(1, 4), pairs(1, 4), pairs(0, 2), pairs(1, 3), st.booleans()
)
def test_max_pool(path, rank, size, kernel, stride, padding, dilation, ceil_mode):
    kind = nn.MaxPool2d if rank == 2 else nn.MaxPool1d
    padding = np.minimum(padding, np.array(kernel) // 2).tolist()
    settings = [pair[:rank] for pair in (kernel, stride, padding, dilation)]
    assert_exports_if_valid(lambda: kind(*settings, ceil_mode=ceil_mode), (3, *size[:rank]), path)


@given(
    st.sampled_from([1, 2]),
    pairs(1, 9),
    pairs(1, 4),
    pairs(1, 4),
    pairs(0, 2),
    st.tuples(st.booleans(), st.booleans(), st.sampled_from([None, None, 3])),
)
def test_average_pool(path, rank, size, kernel, stride, padding, options):
    kind = nn.AvgPool2d if rank == 2 else nn.AvgPool1d
    padding = np.minimum(padding, np.array(kernel) // 2).tolist()
    settings = [pair[:rank] for pair in (kernel, stride, padding)]
    assert_exports_if_valid(lambda: kind(*settings, *options[: rank + 1]), (3, *size[:rank]), path)


@given(st.sampled_from([1, 2]), pairs(1, 9), pairs(1, 7))
def test_adaptive_pool(path, rank, size, output):
    kind = nn.AdaptiveAvgPool2d if rank == 2 else nn.AdaptiveAvgPool1d
    assert_exports(kind(output[:rank]), (3, *size[:rank]), path)


@pytest.mark.parametrize("shape", [(5,), (5, 3), (5, 3, 4)])
@pytest.mark.parametrize("options", [{}, {"affine": False}, {"track_running_stats": False}, {"eps": 0.3}])
def test_batch_norm(path, shape, options):
    layer = (nn.BatchNorm2d if len(shape) == 3 else nn.BatchNorm1d)(5, **options)
    for parameter in layer.parameters():
        nn.init.normal_(parameter)
    layer(3 * rows(9, shape) + 2)
    assert_exports(layer, shape, path, batch_sizes=(5, 8))


@pytest.mark.parametrize(
    "layer",
    [
        nn.Identity(),
        nn.ReLU(),
        nn.ReLU(inplace=True),
        nn.LeakyReLU(0.3),
        nn.LeakyReLU(-2, inplace=True),
        nn.Sigmoid(),
        nn.Tanh(),
        nn.GELU(),
        nn.GELU("tanh"),
        nn.SiLU(),
        nn.Softmax(0),
        nn.Softmax(1),
        nn.LogSoftmax(-1),
        nn.Dropout(),
        nn.Dropout(0.3, inverted=False),
        nn.Dropout2d(0.3, inplace=True, inverted=False),
        nn.Flatten(),
        nn.Flatten(0, 2),
        nn.Unflatten(3, (2, -1)),
        nn.Linear(6, 2),
        nn.Linear(6, 2, bias=False),
        nn.MaxPool2d(2, 3, dilation=4, ceil_mode=True),
        nn.AvgPool2d(3, 2, 1, ceil_mode=True),
        nn.AdaptiveAvgPool2d(1),
        nn.AdaptiveAvgPool2d((None, 2)),
        nn.Sequential(nn.Flatten(), nn.ReLU(inplace=True), nn.Linear(90, 4, bias=False)),
        rl.vision.Normalize([0.1, 0.2, 0.3], 0.5),
    ],
    ids=lambda layer: " ".join(repr(layer).split()),
)
def test_layer(path, layer):
    assert_exports(layer, (3, 5, 6), path)


def test_zero_padding_counts_in_a_max_pool(path):
    assert_exports(lambda x: F.max_pool2d(F.pad(-x.abs(), (1, 1, 1, 0)), 2), (3, 5, 6), path)


def test_a_cnn_becomes_the_usual_nodes(path):
    model = rl.models.small_cnn(3, 7)
    model(rows(8, (3, 16, 16)))
    kinds = assert_exports(model, (3, 16, 16), path)
    block = ["Conv", "BatchNormalization", "Relu", "MaxPool"]
    assert kinds == [*block * 3, "AveragePool", "Reshape", "Gemm", "Identity"]


def test_resnet(path):
    assert_exports(rl.models.resnet18(), (3, 33, 40), path, batch_sizes=[2])
