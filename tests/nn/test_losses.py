import numpy as np
import pytest

import rushlight as rl
from rushlight import nn
from rushlight.nn import functional as F


def test_a_column_pairs_with_a_vector():
    logits, targets = (
        rl.tensor([[2.0], [-2.0]], requires_grad=True),
        rl.tensor([1.0, 0.0], requires_grad=True),
    )
    loss = nn.BCEWithLogitsLoss(weight=np.ones(2))(logits, targets)
    loss.backward()
    assert loss.item() == pytest.approx(0.126928, abs=1e-6)
    assert (logits.grad.shape, targets.grad.shape) == ((2, 1), (2,))
    assert F.mse_loss([1.0, 2.0], [[1.0], [4.0]]).item() == 2
    assert F.nll_loss([[-1.0, -2.0], [-3.0, -4.0]], [[1], [0]]).item() == 2.5


@pytest.mark.parametrize(
    "loss", [nn.MSELoss(), nn.L1Loss(), nn.BCELoss(), nn.BCEWithLogitsLoss(), nn.NLLLoss()]
)
@pytest.mark.parametrize("shape", [(2,), (1, 2), (2, 3), ()])
def test_other_mismatches_raise(loss, shape):
    with pytest.raises(ValueError, match=r"\(3, 2\)"):
        loss(np.zeros((3, 2)), np.zeros(shape, np.int64))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: F.cross_entropy(rl.zeros(2, 3), [0, 7]), "7"),
        (lambda: F.cross_entropy(rl.zeros(2, 3), [0, 1.5]), "1.5"),
        (lambda: F.cross_entropy(rl.zeros(2, 3), [0, 1], weight=[1.0, 2.0]), "weight"),
        (lambda: F.cross_entropy(rl.zeros(2, 3), [0, 1], label_smoothing=2), "label_smoothing"),
        (lambda: F.cross_entropy(rl.zeros(2, 1), [[0], [1]]), "single class"),
        (lambda: F.binary_cross_entropy_with_logits(rl.zeros(2), [0, 2.5]), "2.5"),
        (lambda: F.binary_cross_entropy(rl.zeros(2), rl.zeros(2), rl.ones(3)), "weight"),
        (lambda: F.binary_cross_entropy(rl.zeros(2), rl.zeros(2), rl.ones(2, requires_grad=True)), "detach"),
        (lambda: nn.MSELoss(reduction="average"), "average"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("dtype", ["u1", "i2", ">i4", "u8", "f4", "f8", "?"])
def test_labels_of_any_dtype(dtype):
    assert F.nll_loss([[-1.0, -2.0], [-3.0, -4.0]], np.array([0, 1], dtype)[::-1]).item() == 2.5


def test_the_older_spelling_of_reduction():
    assert F.l1_loss([1.0, 2.0], [0.0, 0.0], size_average=False).item() == 3
    assert nn.L1Loss(reduce=False)([1.0, 2.0], [0.0, 0.0]).tolist() == [1, 2]


@pytest.mark.parametrize(
    "loss", [lambda x: F.mse_loss(x, np.ones((2, 3))), lambda x: F.cross_entropy(x, [0, 2])]
)
def test_repeated_backward_passes_each_add_the_gradient(loss):
    x = rl.tensor([[1.0, -2.0, 3.0], [0.5, 2.0, -1.0]], requires_grad=True)
    value = loss(x)
    value.backward(retain_graph=True)
    once = x.grad.numpy().copy()
    (value * 2).backward(retain_graph=True)
    value.backward()
    np.testing.assert_allclose(x.grad.numpy(), 4 * once, rtol=1e-6)
