import numpy as np
import pytest

import rushlight as rl
from rushlight import nn
from rushlight.nn import functional as F


@pytest.mark.parametrize(
    ("layer", "shape", "message"),
    [
        (nn.Linear(4, 2), (3, 5), r"Linear.*\(3, 5\).*expected \(\.\.\., 4\)"),
        (nn.Conv2d(3, 4, 3), (1, 2, 8, 8), r"Conv2d.*\(1, 2, 8, 8\).*expected \(N, 3, H, W\)"),
        (nn.Conv2d(3, 4, 3), (8, 8), r"Conv2d.*\(8, 8\).*expected \(N, 3, H, W\)"),
        (nn.Conv2d(3, 4, 3), (1, 3, 2, 2), r"Conv2d.*\(3, 3\).*\(1, 3, 2, 2\)"),
        (nn.Conv1d(3, 4, 3), (1, 3, 8, 8), r"Conv1d.*expected \(N, 3, L\)"),
        (nn.MaxPool2d(3), (1, 1, 2, 2), r"MaxPool2d.*\(1, 1, 2, 2\)"),
        (nn.AvgPool1d(2), (1, 1, 4, 4), r"AvgPool1d.*expected \(N, C, L\)"),
        (nn.AdaptiveAvgPool2d(2), (4,), r"AdaptiveAvgPool2d.*expected \(N, C, H, W\)"),
        (nn.BatchNorm2d(3), (4, 3), r"BatchNorm2d.*expected \(N, 3, H, W\)"),
        (nn.BatchNorm1d(3), (4, 2), r"BatchNorm1d.*\(4, 2\).*expected 3 channels"),
        (nn.BatchNorm1d(3), (1, 3), "more than 1 value per channel"),
        (nn.BatchNorm2d(3), (1, 3, 1, 1), "more than 1 value per channel"),
        (nn.Unflatten(1, (2, 2)), (3, 5), r"Unflatten.*\(3, 5\)"),
    ],
)
def test_shape_errors_name_the_layer_and_the_shapes(layer, shape, message):
    with pytest.raises(ValueError, match=message):
        layer(rl.zeros(shape))
    assert getattr(layer, "num_batches_tracked", 0) == 0


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.Conv2d(1, 1, 3, stride=0), "stride"),
        (lambda: nn.Conv2d(1, 1, (3, 3, 3)), "kernel_size"),
        (lambda: nn.Conv2d(3, 4, 3, groups=2), r"\(3\).*\(4\).*\(2\)"),
        (lambda: nn.Conv2d(1, 1, 3, stride=2, padding="same"), "stride 1"),
        (lambda: nn.Conv2d(1, 1, 3, padding="full"), "full"),
        (lambda: nn.Conv1d(1, 1, 3, padding_mode="reflect"), "reflect"),
        (lambda: nn.MaxPool2d(2, return_indices=True), "return_indices"),
        (lambda: nn.MaxPool2d(2, padding=2), "half"),
        (lambda: nn.AvgPool2d(2, divisor_override=0), "divisor"),
        (lambda: nn.Dropout(1.5), "1.5"),
        (lambda: nn.BatchNorm1d(1, eps=-1)(rl.ones(2, 1)), "eps"),
        (lambda: nn.GELU("fast"), "fast"),
        (lambda: F.pad(rl.ones(2), (1, 1), mode="reflect"), "reflect"),
        (lambda: F.one_hot(rl.tensor([3]), 3), "3"),
    ],
)
def test_bad_settings_raise(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_settings_may_change_after_a_call():
    x, conv, pool = rl.ones(1, 1, 8, 8), nn.Conv2d(1, 1, 3), nn.MaxPool2d(2)
    assert pool(conv(x)).shape == (1, 1, 3, 3)
    conv.stride, conv.padding, pool.stride = (2, 1), [1, 1], 1
    assert pool(conv(x)).shape == (1, 1, 3, 7)


def test_the_start_is_seeded_and_within_the_bound():
    rl.manual_seed(3)
    first = nn.Conv2d(8, 64, 5, groups=2)
    rl.manual_seed(3)
    assert first.weight.tolist() == nn.Conv2d(8, 64, 5, groups=2).weight.tolist()
    for parameter in first.parameters():
        assert 0.09 < parameter.abs().max().item() <= 0.1


def test_batch_norm_running_statistics():
    norm = nn.BatchNorm1d(1)
    norm(np.array([[1], [2], [3], [4]]))
    assert [buffer.item() for buffer in norm.buffers()] == pytest.approx([0.25, 1.066667, 1])


@pytest.mark.parametrize(("inverted", "kept", "evaluated"), [(True, 4, 1), (False, 1, 0.25)])
@pytest.mark.parametrize("kind", [nn.Dropout, nn.Dropout2d])
def test_dropout_scales_in_one_mode(kind, inverted, kept, evaluated):
    rl.manual_seed(0)
    layer, x = kind(0.75, inverted=inverted), rl.ones(50, 80, 2, 3, requires_grad=True)
    y = layer(x)
    y.sum().backward()
    values = y.detach().numpy()
    assert set(np.unique(values)) == {0, kept}
    assert (values == 0).mean() == pytest.approx(0.75, abs=0.03)
    assert (values == values[..., :1, :1]).all() == (kind is nn.Dropout2d)
    np.testing.assert_array_equal(x.grad.numpy(), values)
    np.testing.assert_array_equal(layer.eval()(x).detach().numpy(), evaluated)


@pytest.mark.parametrize("p", [0, 1])
def test_dropout_at_the_ends(p):
    assert F.dropout(rl.ones(40), p).tolist() == [1 - p] * 40


def test_inplace_changes_a_tensor_and_keeps_gradients():
    x = rl.tensor([-1.0, 2.0], requires_grad=True)
    y = x * 3
    assert nn.ReLU(inplace=True)(y) is y
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([0, 6], [0, 3])


@pytest.mark.parametrize("before", [[], [nn.Flatten()], [nn.Identity()], [nn.Dropout(0)]])
@pytest.mark.parametrize("layer", [nn.ReLU(True), nn.LeakyReLU(0.0, True), nn.Dropout(1, True)])
def test_inplace_leaves_a_callers_array_alone(before, layer):
    array = np.full((2, 3), -1, np.float32)
    assert not nn.Sequential(*before, layer)(array).numpy().any()
    assert (array == -1).all()
    assert array.flags.writeable


@pytest.mark.parametrize("dtype", ["u1", "i8", "f2", "f8", ">f4", "?"])
@pytest.mark.parametrize(
    "layer",
    [
        nn.Linear(6, 2),
        nn.Conv2d(3, 2, 3),
        nn.MaxPool2d(2),
        nn.BatchNorm2d(3),
        nn.Tanh(),
        nn.Softmax(1),
        nn.Flatten(),
        nn.Dropout(inverted=False).eval(),
    ],
)
def test_any_array_gives_the_result_of_a_clean_copy(layer, dtype):
    array = np.random.default_rng(0).integers(0, 9, (6, 5, 3, 2)).astype(dtype).T[:, ::-1]
    found, clean = layer(array), layer(np.ascontiguousarray(array, np.float32))
    assert found.dtype == rl.float32
    np.testing.assert_allclose(found.detach().numpy(), clean.detach().numpy(), atol=1e-5)


def test_an_empty_batch_keeps_its_shape():
    model = nn.Sequential(
        nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8, 3)
    )
    assert model(rl.zeros(0, 1, 6, 6)).shape == (0, 3)
    assert model[1].running_var.tolist() == [1, 1]


def test_one_hot():
    assert F.one_hot(rl.tensor([2, 0])).tolist() == [[0, 0, 1], [1, 0, 0]]
    labels = (np.arange(300) % 100).astype("u1")
    for classes in (labels.max() + 1, 100):
        np.testing.assert_array_equal(F.one_hot(labels, classes).numpy(), np.eye(100)[labels])
    with pytest.raises(ValueError, match="num_classes"):
        F.one_hot(labels[:0], -2)


def test_clipping_survives_gradients_whose_squares_overflow():
    weight = nn.Parameter(rl.zeros(2))
    weight.grad = rl.tensor([3e30, -4e30])
    assert nn.utils.clip_grad_norm_(weight, 1.0).item() == pytest.approx(5e30)
    nn.utils.clip_grad_value_([weight], 0.7)
    assert weight.grad.tolist() == pytest.approx([0.6, -0.7])
    weight.grad[0] = float("nan")
    with pytest.raises(RuntimeError, match="non-finite"):
        nn.utils.clip_grad_norm_([weight], 1.0, error_if_nonfinite=True)


@pytest.mark.parametrize("make", [lambda: nn.Linear(5, 2), lambda: nn.Conv1d(4, 2, 1)])
def test_a_layer_without_its_weight_raises(make):
    layer = make()
    layer.weight = None
    with pytest.raises((AttributeError, TypeError)):
        layer(rl.ones(3, 4, 5))


def test_a_window_that_meets_only_padding_is_not_activated():
    assert nn.MaxPool1d(2, 1, 1, 2)(nn.ReLU()(rl.ones(1, 1, 1))).item() == -rl.inf
