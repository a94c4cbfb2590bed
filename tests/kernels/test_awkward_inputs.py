"""Arrays of any dtype and layout, empty batches, and arguments that must be refused."""

import numpy as np
import pytest

import rushlight as rl
from checks import normal
from rushlight import nn
from rushlight.nn import functional as F

IMAGES, SIGNALS, ROWS = (3, 6, 7, 8), (3, 6, 9), (5, 6)
LAYERS = {
    "linear": (lambda: nn.Linear(6, 5), ROWS),
    "linear to one": (lambda: nn.Linear(6, 1), ROWS),
    "linear on three axes": (lambda: nn.Linear(9, 5), SIGNALS),
    "conv": (lambda: nn.Conv2d(6, 9, 3, padding=1), IMAGES),
    "1x1": (lambda: nn.Conv2d(6, 4, 1), IMAGES),
    "depthwise": (lambda: nn.Conv2d(6, 6, 3, groups=6), IMAGES),
    "conv1d": (lambda: nn.Conv1d(6, 4, 3), SIGNALS),
    "batch norm": (lambda: nn.BatchNorm2d(6), IMAGES),
    "batch norm of rows": (lambda: nn.BatchNorm1d(6), ROWS),
    "frozen batch norm": (lambda: nn.BatchNorm1d(6).eval(), SIGNALS),
    "max pool": (lambda: nn.MaxPool2d(2), IMAGES),
    "average pool": (lambda: nn.AvgPool1d(2), SIGNALS),
    "adaptive pool": (lambda: nn.AdaptiveAvgPool2d(2), IMAGES),
    "relu": (nn.ReLU, IMAGES),
    "gelu": (nn.GELU, ROWS),
    "dropout": (nn.Dropout, IMAGES),
    "softmax": (lambda: nn.Softmax(1), IMAGES),
    "block": (
        lambda: nn.Sequential(
            nn.Conv2d(6, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
        ),
        IMAGES,
    ),
}


def unaligned(x):
    result = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    result[...] = x
    return result


def field_of_records(x):
    records = np.zeros(x.shape, [("value", "f4"), ("flag", "u1")])
    records["value"] = x
    return records["value"]


FORMS = {
    "flipped": np.flip,
    "sliced": lambda x: np.repeat(x, 2, -1)[..., ::2],
    "transposed": np.asfortranarray,
    "channels-last": lambda x: np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1),
    "cropped channels-last": lambda x: np.moveaxis(np.moveaxis(np.tile(x, 2), 1, -1).copy(), -1, 1)[
        ..., : x.shape[-1]
    ],
    "broadcast": lambda x: np.broadcast_to(x[:, :1], x.shape),
    "read-only": lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "unaligned": unaligned,
    "record field": field_of_records,
    **{name: lambda x, name=name: x.astype(name) for name in (">f4", ">i2", "f8", "f2", "u1", "i8", "?")},
}


def outcome(make, x):
    rl.manual_seed(0)
    layer = make()
    result = layer(x)
    if result.requires_grad:
        result.backward(rl.tensor(normal(np.random.default_rng(1), *result.shape)))
    return [result.detach().numpy(), *(parameter.grad.numpy() for parameter in layer.parameters())]


@pytest.mark.parametrize("layer", LAYERS)
def test_any_array_gives_the_result_of_a_clean_copy(layer):
    make, shape = LAYERS[layer]
    for name, form in FORMS.items():
        x = form(np.random.default_rng(0).uniform(0, 9, shape).astype(np.float32))
        clean = np.array(x, np.float32, order="C")
        for actual, expected in zip(outcome(make, x), outcome(make, clean), strict=True):
            assert actual.dtype == np.float32, name
            np.testing.assert_allclose(
                actual, expected, rtol=0, atol=2e-6 * max(abs(expected).max(), 9), err_msg=name
            )
        np.testing.assert_array_equal(x.astype(np.float32), clean, f"{name} was written to")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("loss", [F.mse_loss, F.l1_loss, F.binary_cross_entropy_with_logits, F.cross_entropy])
def test_losses_take_any_array(form, loss):
    rng = np.random.default_rng(0)
    x, target = (FORMS[form](rng.integers(high, size=ROWS).astype(np.float32)) for high in (9, 2))
    if loss is F.cross_entropy:
        target = np.flip(rng.integers(6, size=5).astype(">i2"))
    expected = loss(
        *(np.array(each, each.dtype.newbyteorder("="), order="C") for each in (x.astype("f4"), target))
    )
    assert loss(x, target).item() == pytest.approx(expected.item(), rel=1e-6)


@pytest.mark.parametrize("layer", LAYERS)
def test_an_empty_batch_gives_an_empty_result(convolution, layer):
    make, shape = LAYERS[layer]
    module, x = make(), rl.zeros(0, *shape[1:], requires_grad=True)
    result = module(x)
    assert result.detach().numpy().shape == (0, *make()(rl.ones(shape)).shape[1:])
    result.sum().backward()
    assert x.grad.shape == x.shape
    assert not any(parameter.grad.numpy().any() for parameter in module.parameters())
    for name, buffer in module.named_buffers():
        if "running" in name:
            assert (buffer.numpy() == name.endswith("var")).all()


def test_losses_of_an_empty_batch():
    for loss, target in [(F.mse_loss, rl.zeros(0, 3)), (F.cross_entropy, rl.zeros(0, dtype=rl.long))]:
        assert loss(rl.zeros(0, 3), target, reduction="sum").item() == 0
        assert np.isnan(loss(rl.zeros(0, 3), target).item())
        assert len(loss(rl.zeros(0, 3), target, reduction="none")) == 0


def test_bce_pairs_a_column_with_a_vector():
    loss = F.binary_cross_entropy_with_logits(rl.tensor([[2.0], [-2.0]]), rl.tensor([1.0, 0.0]))
    assert loss.item() == pytest.approx(0.126928, abs=1e-6)


def among(value, usual, position):
    values = np.full(70_001, usual)
    values[position] = value
    return values


@pytest.mark.parametrize("position", [0, 35_000, -1])
def test_bad_targets_are_named(instruction_set, position):
    for loss in (F.binary_cross_entropy_with_logits, F.binary_cross_entropy):
        for value in (1.5, -0.25):
            with pytest.raises(ValueError, match=str(value)):
                loss(np.full(70_001, 0.5), among(value, 1.0, position))
    for loss in (F.cross_entropy, F.nll_loss):
        for value in (13, -7, 2**32 + 1):
            with pytest.raises(ValueError, match=str(value)):
                loss(np.zeros((70_001, 13), np.float32), among(value, 1, position))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: nn.Conv2d(1, 1, 3)(rl.ones(1, 1, 2, 2)), ["3", "2"]),
        (lambda: nn.Conv2d(1, 1, 3, dilation=4)(rl.ones(1, 1, 8, 30)), ["8"]),
        (lambda: nn.Conv2d(1, 1, 3, stride=5)(rl.ones(1, 1, 2, 9)), ["3", "2"]),
        (lambda: nn.Conv1d(1, 1, 7)(rl.ones(1, 1, 6)), ["7", "6"]),
        (lambda: nn.Conv2d(1, 1, 3, stride=0)(rl.ones(1, 1, 5, 5)), ["stride", "0"]),
        (lambda: nn.Conv2d(1, 1, 3, dilation=0)(rl.ones(1, 1, 5, 5)), ["dilation", "0"]),
        (lambda: nn.Conv2d(1, 1, 3, padding=-1)(rl.ones(1, 1, 9, 9)), ["padding", "-1"]),
        (lambda: nn.Conv2d(7, 6, 1, groups=3), ["7", "3"]),
        (lambda: nn.Conv2d(6, 7, 1, groups=3), ["7", "3"]),
        (lambda: F.conv2d(rl.ones(1, 6, 2, 2), rl.ones(7, 2, 1, 1), groups=3), ["7", "3"]),
        (lambda: nn.Conv2d(5, 2, 1)(rl.ones(1, 7, 2, 2)), ["5", "7"]),
        (lambda: nn.Linear(5, 2)(rl.ones(3, 7)), ["5", "7"]),
        (lambda: nn.MaxPool2d(5)(rl.ones(1, 1, 4, 9)), ["5", "4"]),
        (lambda: nn.AvgPool2d(2, stride=0)(rl.ones(1, 1, 4, 4)), ["stride", "0"]),
        (lambda: nn.MaxPool2d(3, padding=2)(rl.ones(1, 1, 9, 9)), ["padding", "2"]),
        (lambda: nn.BatchNorm2d(5)(rl.ones(2, 7, 2, 2)), ["5", "7"]),
        (lambda: nn.BatchNorm1d(3)(rl.ones(1, 3)), ["value"]),
        (lambda: nn.BatchNorm2d(3)(nn.Conv2d(1, 3, 2)(rl.ones(1, 1, 2, 2))), ["value"]),
        (lambda: F.mse_loss(rl.ones(4, 3), rl.ones(3)), ["4", "3"]),
    ],
)
def test_impossible_sizes_are_refused_at_the_call(call, words):
    with pytest.raises(ValueError) as caught:
        call()
    assert all(word in str(caught.value) for word in words), caught.value


def test_fit_survives_a_last_batch_of_one_row():
    rng = np.random.default_rng(0)
    model = nn.Sequential(nn.Linear(4, 5), nn.BatchNorm1d(5), nn.Linear(5, 1))
    data = normal(rng, 33, 4), normal(rng, 33, 1)
    history = rl.fit(model, data, loss=nn.MSELoss(), batch_size=32, epochs=2, progress=False)
    assert np.isfinite(history["loss"]).tolist() == [True, True]
