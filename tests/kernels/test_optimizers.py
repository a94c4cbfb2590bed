"""The optimizer updates, over several parameters in one call."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reference
import rushlight as rl
from checks import EPS, assert_within, generators, normal
from rushlight import nn, optim

pytestmark = pytest.mark.usefixtures("instruction_set")

STEPS = 4
fraction = st.sampled_from([0, 0.5, 0.9])
eps = st.sampled_from([1e-8, 1e-2])
adam = {"betas": st.tuples(fraction, st.sampled_from([0.5, 0.999])), "eps": eps, "amsgrad": st.booleans()}
RULES = {
    "SGD": (optim.SGD, reference.sgd, {"momentum": fraction, "dampening": fraction}),
    "Nesterov": (optim.SGD, reference.sgd, {"momentum": st.just(0.9), "nesterov": st.just(True)}),
    "Adam": (optim.Adam, reference.adam, adam),
    "AdamW": (optim.AdamW, lambda *args, **options: reference.adam(*args, **options, decoupled=True), adam),
    "RMSprop": (
        optim.RMSprop,
        reference.rmsprop,
        {"alpha": st.sampled_from([0.9, 0.99]), "eps": eps, "momentum": fraction, "centered": st.booleans()},
    ),
}


def check_steps(rule, shapes, rng, options):
    kind, exact, _ = RULES[rule]
    expected = [normal(rng, *shape) for shape in shapes]
    parameters, states = [nn.Parameter(rl.tensor(each)) for each in expected], [{} for _ in shapes]
    travelled = [abs(each) + options["lr"] for each in expected]
    optimizer = kind(parameters, **options)
    for _ in range(STEPS):
        for index, parameter in enumerate(parameters):
            # Far enough from zero that weight decay cannot cancel it, which would amplify rounding.
            grad = normal(rng, *shapes[index])
            grad += np.sign(grad)
            parameter.grad = None if rng.random() < 0.2 else rl.tensor(grad)
            if parameter.grad is not None:
                before, expected[index] = (
                    expected[index],
                    exact(expected[index], grad, states[index], **options),
                )
                travelled[index] = travelled[index] + abs(expected[index] - before)
        optimizer.step()
    for parameter, value, distance in zip(parameters, expected, travelled, strict=True):
        assert_within(parameter.detach(), value, 4 * STEPS * EPS * distance)


@pytest.mark.parametrize("rule", RULES)
@given(st.data(), st.lists(st.lists(st.integers(1, 19), max_size=2), min_size=1, max_size=3), generators)
def test_random_settings(rule, data, shapes, rng):
    common = {
        "lr": st.sampled_from([1e-3, 0.1]),
        "weight_decay": st.sampled_from([0, 0.05]),
        "maximize": st.booleans(),
    }
    check_steps(rule, shapes, rng, data.draw(st.fixed_dictionaries(common | RULES[rule][2])))


@pytest.mark.parametrize("rule", ["SGD", "Adam", "RMSprop"])
def test_large_and_empty_parameters_together(rule):
    shapes = [(3,), (301, 333), (0, 4), (17, 5, 3, 3), (40_001,), ()]
    check_steps(rule, shapes, np.random.default_rng(0), {"lr": 0.1})
