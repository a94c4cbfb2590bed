"""Values that can be worked out by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import rushlight as rl
from rushlight import nn

pytestmark = pytest.mark.usefixtures("instruction_set")


def column(*values):
    return rl.tensor(np.float32(values)[:, None])


def test_gradients_of_the_logistic_loss():
    layer = nn.Linear(2, 1)
    layer.load_state_dict({"weight": rl.tensor([[2.0, 1.0]]), "bias": rl.tensor([0.5])})
    logit = layer(rl.tensor([[-2.0, 3.0]]))
    for loss in (nn.BCEWithLogitsLoss()(logit, column(1)), nn.BCELoss()(rl.sigmoid(logit), column(1))):
        layer.zero_grad()
        loss.backward(retain_graph=True)
        assert layer.weight.grad.tolist()[0] == approx([1.244919, -1.867378], abs=1e-6)
        assert layer.bias.grad.item() == approx(-0.622459, abs=1e-6)


def test_batch_norm_of_four_values():
    result = nn.BatchNorm1d(1)(column(100, 200, 150, 50))
    assert result.flatten().tolist() == approx([-0.447, 1.342, 0.447, -1.342], abs=5e-4)


def test_running_statistics_after_one_batch():
    layer = nn.BatchNorm1d(1)
    layer(column(1, 2, 3, 4))
    assert layer.running_mean.item() == approx(0.25)
    assert layer.running_var.item() == approx(1.066667)


def test_step_functions_at_zero():
    assert rl.heaviside(rl.tensor([-1.0, 0.0, 1.0])).tolist() == [0, 1, 1]
    assert rl.sgn(rl.tensor([-2.0, 0.0, 2.0])).tolist() == [-1, 0, 1]


def test_cross_entropy_of_equal_logits():
    assert nn.CrossEntropyLoss()(rl.zeros(3, 10), rl.tensor([0, 4, 9])).item() == approx(np.log(10))


@given(st.integers(7, 30), st.integers(1, 7), st.integers(0, 3), st.integers(1, 4))
def test_output_size_of_a_convolution(size, kernel, padding, stride):
    result = nn.Conv2d(1, 2, kernel, stride, padding)(rl.zeros(1, 1, size, size)).detach().numpy()
    side = (size - kernel + 2 * padding) // stride + 1
    assert result.shape == (1, 2, side, side)
