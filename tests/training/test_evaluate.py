import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rushlight as rl
from rushlight import nn
from rushlight.nn import functional as F
from rushlight.utils.data import TensorDataset


@pytest.mark.parametrize("rows", [0, 1, 7, 5000])
def test_predict_is_the_model_in_evaluation_mode(network, rows):
    model, x = network(noisy=True), np.random.default_rng(0).normal(size=(rows, 5))
    model[3].eval()
    result = rl.predict(model, x)
    assert [module.training for module in model] == [True, True, True, False, True]
    assert type(result) is np.ndarray and result.shape == (rows, 3) and result.dtype == np.float32
    np.testing.assert_allclose(result, model.eval()(x).detach().numpy(), atol=1e-6)


def test_predict_takes_datasets_and_lists(blobs, network):
    model, x = network(), blobs[0]
    pairs = type("Pairs", (), {"__len__": lambda _: 90, "__getitem__": lambda _, i: (x[i], "a name")})()
    for data in (TensorDataset(rl.tensor(x)), pairs, x.tolist(), rl.tensor(x)):
        np.testing.assert_allclose(rl.predict(model, data, batch_size=7), rl.predict(model, x), atol=1e-6)


def test_a_model_that_squeezes_keeps_its_last_row():
    class Squeezes(nn.Module):
        def forward(self, x):
            return x.squeeze()

    assert rl.predict(Squeezes(), np.arange(3.0)[:, None], batch_size=2).tolist() == [0, 1, 2]


def test_modes_are_restored_after_an_error(network):
    model = network(noisy=True)
    with pytest.raises((ValueError, RuntimeError)):
        rl.predict(model, np.ones((2, 4)))
    assert all(module.training for module in model.modules())


def test_a_module_that_overrides_train_is_told():
    class Switch(nn.Identity):
        def train(self, mode=True):
            calls.append(mode)
            return super().train(mode)

    calls = []
    rl.predict(nn.Sequential(Switch()), [[1.0]])
    assert calls == [False, True]


def test_a_thread_that_finishes_first_leaves_the_other_in_evaluation_mode():
    first_inside, second_inside, first_done = (threading.Event() for _ in range(3))

    class Waits(nn.Module):
        def forward(self, x):
            reached, awaited = (second_inside, first_done) if x.item() else (first_inside, second_inside)
            reached.set()
            assert awaited.wait(10)
            return x * 0 + self.training

    model = Waits()
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(rl.predict, model, [[0.0]])
        first_inside.wait(10)
        second = pool.submit(rl.predict, model, [[1.0]])
        assert first.result() == 0
        first_done.set()
        assert second.result() == 0
    assert model.training


@pytest.mark.parametrize("batch_size", [None, 1, 7])
def test_the_batch_size_makes_no_difference(blobs, network, batch_size):
    model, y = network(), np.where(np.arange(90) % 4, blobs[1], -100)
    loss, output = nn.CrossEntropyLoss(rl.tensor([1.0, 5.0, 0.0])), rl.predict(model, blobs[0])
    expected = {"loss": loss(output, y).item(), "accuracy": (output.argmax(1) == y)[y >= 0].mean()}
    assert rl.evaluate(model, (blobs[0], y), loss=loss, batch_size=batch_size) == pytest.approx(
        expected, 1e-5
    )


@pytest.mark.parametrize(
    ("loss", "output", "y", "accuracy"),
    [
        (nn.BCEWithLogitsLoss(), [[0.2], [-1], [3], [-2]], [1, 0, 0, 0], 0.75),
        (F.binary_cross_entropy, [0.2, 0.6, 0.4, 0.9], [[1], [1], [0], [0]], 0.5),
        (nn.BCEWithLogitsLoss(), [[1, -1], [1, 1]], [[1, 0], [0, 1]], 0.75),
        (nn.CrossEntropyLoss(), [[1, 0], [0, 1]], [[0.9, 0.1], [0.6, 0.4]], 0.5),
        (nn.NLLLoss(), [[[0, -1], [-1, 0]], [[0, 0], [-1, -1]]], [[0, 1], [0, 1]], 0.75),
        (lambda z, y: F.cross_entropy(z, y), [[1, 0], [0, 1]], [0, 0], 0.5),
        (nn.MSELoss(), [[1], [0]], [1, 0], None),
    ],
)
def test_accuracy_follows_the_loss(loss, output, y, accuracy):
    assert rl.evaluate(nn.Identity(), (np.float32(output), y), loss=loss).get("accuracy") == accuracy
