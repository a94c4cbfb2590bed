import copy
import json
import pickle

import numpy as np
import pytest

import rushlight as rl
from rushlight import nn, optim
from rushlight.optim import lr_scheduler

OPTIMIZERS = [
    lambda params: optim.SGD(params, 0.1, momentum=0.9, dampening=0.5),
    lambda params: optim.Adam(params, 0.1, amsgrad=True, fused=True),
    lambda params: optim.AdamW(params, 0.1, foreach=False),
    lambda params: optim.RMSprop(params, momentum=0.5, centered=True),
]


def start():
    return nn.Parameter(rl.tensor([1.0, -2.0, 3.0]))


def descend(optimizer, steps):
    (weight,) = optimizer.param_groups[0]["params"]
    for _ in range(steps):
        optimizer.zero_grad()
        (weight * weight).sum().backward()
        optimizer.step()
    return weight.tolist()


@pytest.mark.parametrize("make", OPTIMIZERS)
def test_every_way_to_resume_equals_an_unbroken_run(make):
    expected = descend(make([start()]), 6)
    first = make([start()])
    resumed = make([nn.Parameter(descend(first, 3))])
    state, copies = first.state_dict(), [copy.deepcopy(first), pickle.loads(pickle.dumps(first))]
    assert len(first.state) == 1
    assert descend(first, 3) == expected
    resumed.load_state_dict(state)
    assert [descend(optimizer, 3) for optimizer in (resumed, *copies)] == [expected] * 3


@pytest.mark.parametrize("make", OPTIMIZERS)
def test_a_state_that_does_not_fit_changes_nothing(make):
    optimizer = make([start()])
    descend(optimizer, 3)
    others = [make([nn.Parameter(rl.ones(4))]), OPTIMIZERS[OPTIMIZERS.index(make) - 2]([start()])]
    for other in others:
        descend(other, 1)
    for other in (*others, make([start(), start()])):
        with pytest.raises(ValueError, match="load_state_dict"):
            optimizer.load_state_dict(other.state_dict())
    assert descend(optimizer, 3) == descend(make([start()]), 6)


def test_changes_to_the_state_take_effect():
    weight = start()
    optimizer = optim.SGD([weight], 0.25, momentum=0.5)
    descend(optimizer, 1)
    optimizer.state[weight]["momentum_buffer"] = rl.zeros(3)
    assert descend(optimizer, 1) == [0.25, -0.5, 0.75]
    held = optimizer.state[weight]["momentum_buffer"]
    read_before = nn.functional.relu(held)
    descend(optimizer, 2)
    assert read_before.tolist() == [1, 0, 3] != held.relu().tolist()


def test_momentum_may_be_switched_on_later():
    optimizer = optim.SGD([start()], 0.25)
    descend(optimizer, 1)
    optimizer.param_groups[0]["momentum"] = 0.5
    assert descend(optimizer, 2) == [0, 0, 0]


@pytest.mark.parametrize("make", OPTIMIZERS)
@pytest.mark.parametrize("array", [np.ones((2, 3)), np.ones((3, 2), "f4").T, np.ones((2, 6), "f4")[:, ::2]])
def test_parameters_of_any_layout_and_precision(make, array):
    array[...] = np.arange(6).reshape(2, 3)
    expected = descend(make([nn.Parameter(array)]), 3)
    found = descend(make([rl.from_numpy(array).requires_grad_()]), 3)
    np.testing.assert_allclose(found, expected, atol=1e-6)
    np.testing.assert_array_equal(array, found)


def test_a_closure_runs_with_gradients():
    weight = start()

    def closure():
        loss = weight.sum()
        loss.backward()
        return loss

    with rl.no_grad():
        assert optim.SGD([weight], 1).step(closure).item() == 2
    assert weight.tolist() == [0, -3, 2]


def test_an_optimizer_of_ones_own():
    class SignDescent(optim.Optimizer):
        @rl.no_grad()
        def step(self):
            for group in self.param_groups:
                for weight in group["params"]:
                    self.state[weight]["steps"] = self.state[weight].get("steps", 0) + 1
                    weight -= group["lr"] * weight.grad.sign()

    optimizer = SignDescent([start()], {"lr": 0.5})
    assert descend(optimizer, 2) == [0, -1, 2]
    assert optimizer.state_dict()["state"] == {0: {"steps": 2}}


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda p: optim.SGD([]), ValueError, "empty"),
        (lambda p: optim.SGD(p), TypeError, "parameters"),
        (lambda p: optim.SGD(nn.Linear(1, 1)), TypeError, "parameters"),
        (lambda p: optim.SGD([p * 2]), ValueError, "leaf"),
        (lambda p: optim.SGD([{"params": p}, {"params": p}]), ValueError, "more than one"),
        (lambda p: optim.SGD([p], lr=-1), ValueError, "lr"),
        (lambda p: optim.SGD([{"params": p, "lr": float("nan")}]), ValueError, "lr"),
        (lambda p: optim.SGD([p], nesterov=True), ValueError, "nesterov"),
        (lambda p: optim.Adam([p], betas=(0.9, 1)), ValueError, "betas"),
        (lambda p: optim.AdamW([p], differentiable=True), ValueError, "differentiable"),
        (lambda p: lr_scheduler.StepLR(optim.SGD([p]), 0), ValueError, "step_size"),
        (lambda p: lr_scheduler.OneCycleLR(optim.SGD([p]), 1, epochs=3), ValueError, "total_steps"),
        (lambda p: lr_scheduler.OneCycleLR(optim.SGD([p]), [1, 2], 5), ValueError, "max_lr"),
    ],
)
def test_bad_arguments_are_named(make, error, message):
    with pytest.raises(error, match=message):
        make(start())


def test_a_parameter_listed_twice_is_updated_once():
    weight = start()
    with pytest.warns(UserWarning, match="twice"):
        optimizer = optim.SGD([weight, weight], 0.25)
    assert descend(optimizer, 1) == [0.5, -1, 1.5]


@pytest.mark.parametrize(
    "make",
    [
        lambda optimizer: lr_scheduler.StepLR(optimizer, np.int64(3)),
        lambda optimizer: lr_scheduler.MultiStepLR(optimizer, np.array([2, 7])),
        lambda optimizer: lr_scheduler.LambdaLR(optimizer, lambda step: 0.9**step),
        lambda optimizer: lr_scheduler.CosineAnnealingLR(optimizer, 7),
        lambda optimizer: lr_scheduler.OneCycleLR(optimizer, np.float32(0.5), 10),
        lambda optimizer: lr_scheduler.ReduceLROnPlateau(optimizer, patience=2),
    ],
)
def test_a_schedule_resumes_from_plain_data(make):
    def advance(scheduler):
        for _ in range(5):
            scheduler.step(*[rl.tensor(1.0)] * isinstance(scheduler, lr_scheduler.ReduceLROnPlateau))
        return scheduler.optimizer.state_dict()

    first, second = make(optim.Adam([start()])), make(optim.Adam([start()]))
    second.optimizer.load_state_dict(advance(first))
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert advance(second) == advance(first)
    with pytest.raises(ValueError, match="another scheduler"):
        second.load_state_dict({"last_epoch": 1})


@pytest.mark.parametrize("total", [1, 2, 4])
def test_one_cycle_of_very_few_steps_ends_with_an_error(total):
    scheduler = lr_scheduler.OneCycleLR(optim.SGD([start()]), 1, total, pct_start=0.25)
    for _ in range(total):
        assert 0 < scheduler.get_last_lr()[0] <= 1
        scheduler.step()
    with pytest.raises(ValueError, match="total steps"):
        scheduler.step()


def test_parameters_that_share_memory_both_update_it():
    weight = nn.Parameter(rl.zeros(2, 3))
    tied = nn.Parameter(weight.t())
    optimizer = optim.SGD([weight, tied], 1)
    (weight.sum() + 2 * tied.sum()).backward()
    optimizer.step()
    optimizer.step()
    assert weight.tolist() == [[-6] * 3] * 2
