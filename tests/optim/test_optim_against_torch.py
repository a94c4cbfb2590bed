"""Optimizers and schedulers beside PyTorch's, over random arguments."""

import random

import numpy as np
import pytest

import rushlight as rl

torch = pytest.importorskip("torch")

SHAPES = [(), (19,), (5, 7), (2, 3, 3, 3)]


def random_options(name, draw):
    options = {"lr": draw.uniform(0.001, 0.05), "weight_decay": draw.choice([0, 0.1])}
    options["maximize"] = draw.random() < 0.3
    if name == "SGD":
        momentum = draw.choice([0, 0.5, 0.9])
        extra = draw.choice([{}, {"dampening": 0.3}, {"nesterov": momentum > 0}])
        return options | {"momentum": momentum} | extra
    options["eps"] = draw.choice([1e-8, 1e-2])
    if name == "RMSprop":
        return options | {"alpha": 0.9, "momentum": draw.choice([0, 0.8]), "centered": draw.random() < 0.5}
    return options | {
        "betas": (draw.uniform(0, 0.95), draw.uniform(0.5, 0.999)),
        "amsgrad": draw.random() < 0.5,
    }


def train(lib, optimizer, seed):
    """Six steps in which some parameters have no gradient."""
    rng = np.random.default_rng(seed)
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    for _ in range(6):
        optimizer.zero_grad()
        for parameter in parameters:
            if rng.random() < 0.8:
                (
                    parameter * lib.tensor(rng.standard_normal(tuple(parameter.shape), np.float32))
                ).sum().backward()
        optimizer.step()
    return np.concatenate([parameter.detach().numpy().ravel() for parameter in parameters])


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW", "RMSprop"])
@pytest.mark.parametrize("seed", range(16))
def test_updates_and_saved_state(name, seed):
    def make(lib, options):
        parameters = [lib.nn.Parameter(lib.ones(shape)) for shape in SHAPES]
        return getattr(lib.optim, name)(
            [{"params": parameters[:3]}, {"params": parameters[3], "lr": 0.02}], **options
        )

    options = random_options(name, random.Random(seed))
    ours, theirs = make(rl, options), make(torch, options)
    np.testing.assert_allclose(train(rl, ours, seed), train(torch, theirs, seed), rtol=1e-5, atol=1e-5)
    found, exact = ours.state_dict(), theirs.state_dict()
    assert found["param_groups"] == exact["param_groups"]
    assert {n: set(state) for n, state in found["state"].items()} == {
        n: set(s) for n, s in exact["state"].items()
    }

    exact["state"] = {n: {k: v.numpy() for k, v in state.items()} for n, state in exact["state"].items()}
    ours.load_state_dict(exact)
    np.testing.assert_allclose(train(rl, ours, 99), train(torch, theirs, 99), rtol=2e-5, atol=2e-5)


def random_schedule(name, draw):
    if name == "OneCycleLR":
        return {
            "max_lr": draw.choice([0.5, [0.5, 0.2]]),
            **draw.choice([{"total_steps": 30}, {"epochs": 5, "steps_per_epoch": 7}]),
            "pct_start": draw.uniform(0.1, 0.45),
            "anneal_strategy": draw.choice(["cos", "linear"]),
            "cycle_momentum": draw.random() < 0.7,
            "three_phase": draw.random() < 0.5,
        }
    if name == "ReduceLROnPlateau":
        return {
            "mode": draw.choice(["min", "max"]),
            "factor": 0.5,
            "patience": draw.randint(0, 3),
            "threshold": 0.1,
            "threshold_mode": draw.choice(["rel", "abs"]),
            "cooldown": draw.randint(0, 2),
            "min_lr": draw.choice([0, 0.02, [0.01, 0.001]]),
        }
    return {
        "StepLR": {"step_size": draw.randint(1, 7), "gamma": draw.random()},
        "MultiStepLR": {"milestones": [draw.randint(0, 9) for _ in range(4)]},
        "ExponentialLR": {"gamma": draw.random()},
        "LambdaLR": {"lr_lambda": lambda step: 1 / (1 + step)},
        "CosineAnnealingLR": {"T_max": draw.randint(1, 40), "eta_min": draw.choice([0, 0.01])},
    }[name]


@pytest.mark.parametrize("name", [name for name in rl.optim.lr_scheduler.__all__ if name != "LRScheduler"])
@pytest.mark.parametrize("seed", range(10))
def test_schedules(name, seed):
    options = random_schedule(name, random.Random(seed))
    traces = []
    for lib in (rl, torch):
        groups = [{"params": lib.nn.Parameter(lib.ones(1)), "lr": lr} for lr in (0.1, 0.03)]
        optimizer = lib.optim.Adam(groups) if seed % 2 else lib.optim.SGD(groups, momentum=0.5)
        scheduler = getattr(lib.optim.lr_scheduler, name)(optimizer, **options)
        trace = []
        for metric in np.random.default_rng(seed).random(30):
            optimizer.step()
            scheduler.step(*[metric] * (name == "ReduceLROnPlateau"))
            for group, rate in zip(optimizer.param_groups, scheduler.get_last_lr(), strict=True):
                trace.append([rate, group["lr"], group["betas"][0] if seed % 2 else group["momentum"]])
        traces.append(trace)
    np.testing.assert_allclose(*traces, rtol=1e-9, atol=1e-15)
