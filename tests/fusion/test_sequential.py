"""Without gradients, `Sequential` extends its own tensors in place. Nobody else may notice."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rushlight as rl
from checks import assert_within, generators, normal
from rushlight import nn

LAYERS = [
    lambda: nn.Conv2d(4, 4, 3, padding=1),
    lambda: nn.Conv2d(4, 4, 1),
    lambda: nn.BatchNorm2d(4),
    nn.ReLU,
    lambda: nn.ReLU(inplace=True),
    lambda: nn.LeakyReLU(0.5, inplace=True),
    nn.Tanh,
    nn.Dropout,
    nn.Identity,
    lambda: nn.MaxPool2d(3, 2, 1),
    lambda: nn.AvgPool2d(3, 1, 1),
    lambda: nn.Sequential(nn.Sigmoid(), nn.Conv2d(4, 4, 1)),
]
INPUTS = [rl.tensor, rl.from_numpy, lambda x: nn.functional.leaky_relu(rl.tensor(x), 1.0)]


def watch_by_hook(layer, seen):
    layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))


def watch_by_patch(layer, seen):
    forward = layer.forward
    layer.forward = lambda x: seen.append(x) or forward(x)


@pytest.mark.parametrize("watch", [watch_by_hook, watch_by_patch])
@given(st.lists(st.sampled_from(LAYERS), min_size=1, max_size=8), st.sampled_from(INPUTS), generators)
def test_it_equals_one_layer_at_a_time_whatever_is_kept_or_changed(watch, makers, make_input, rng):
    model, seen = nn.Sequential(*(make() for make in makers)).eval(), []
    watch(model[int(rng.integers(len(model)))], seen)
    array = normal(rng, rng.choice([1, 2, 17]), 4, 7, 6)
    with rl.no_grad():
        value = reference_input = make_input(array.copy())
        for layer in model:
            value = layer(value)
            value.numpy()
        expected = [value.numpy().copy(), seen.pop().numpy().copy(), reference_input.numpy().copy()]
        x = make_input(array)
        result = model(x)
        for tensor in model.state_dict().values():
            tensor.zero_()
        rl.sigmoid(result).numpy()
        kept = [result, seen.pop(), x]
    for actual, wanted in zip(kept, expected, strict=True):
        assert_within(actual, wanted, 1e-5 * (1 + np.abs(wanted).max()))


def test_a_write_through_numpy_after_the_call_does_not_reach_the_result():
    array, model = np.ones((3, 5), np.float32), nn.Sequential(nn.Linear(5, 4), nn.Tanh())
    with rl.no_grad():
        expected = model(rl.tensor(array)).numpy()
        result = model(array)
    array[...] = 9
    np.testing.assert_array_equal(result, expected)


def test_an_error_leaves_later_results_public():
    x = rl.ones(2, 3)
    with rl.no_grad():
        with pytest.raises(ValueError, match="expected"):
            nn.Sequential(nn.ReLU(), nn.Linear(4, 2))(x)
        result = nn.ReLU()(x)
        x.zero_()
    assert (result == 1).all()
