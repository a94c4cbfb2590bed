"""What a step of `fit` costs beside the bare loop: python bench/fit_overhead.py [--rounds N].

The bare loop is given its batches ready-made. `fit` also shuffles, gathers, checks and scores them.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import rushlight as rl
from rushlight import nn, vision
from workloads import WORKLOADS

# workload: (steps in an epoch, epochs, augmentation, the most that fit may add)
CASES = {
    "tabular_mlp": (200, 10, None, 0.25),
    "fashion_cnn": (20, 1, [vision.RandomFlip(), vision.RandomCrop(28, 2), vision.RandomRotation(10)], 0.10),
}


def job(name: str, steps: int) -> tuple[Any, ...]:
    """The model, data, loss and optimizer of a workload."""
    workload, rng = WORKLOADS[name], np.random.default_rng(0)
    rows, *shape = workload.batch
    rl.manual_seed(0)
    model = workload.build(nn)
    x = rng.standard_normal((rows * steps, *shape), np.float32)
    if workload.classes == 1:
        y, loss = rng.integers(2, size=(len(x), 1)).astype(np.float32), nn.BCEWithLogitsLoss()
    else:
        y, loss = rng.integers(workload.classes, size=len(x)), nn.CrossEntropyLoss()
    if workload.optimizer == "adam":
        return model, (x, y), loss, rl.optim.Adam(model.parameters())
    return model, (x, y), loss, rl.optim.SGD(model.parameters(), 0.01, momentum=0.9)


def compare(name: str, rounds: int) -> bool:
    steps, epochs, augment, limit = CASES[name]
    model, (x, y), loss, optimizer = job(name, steps)
    batches = [
        (rl.tensor(a), rl.tensor(b)) for a, b in zip(np.split(x, steps), np.split(y, steps), strict=True)
    ]

    def bare() -> None:
        for inputs, targets in batches * epochs:
            optimizer.zero_grad()
            loss(model(inputs), targets).backward()
            optimizer.step()

    def fit() -> None:
        options = {"epochs": epochs, "batch_size": len(x) // steps, "augment": augment}
        rl.fit(model, (x, y), loss=loss, optimizer=optimizer, **options)

    def step_time(function: Callable[..., Any]) -> float:
        start = time.perf_counter()
        function()
        return (time.perf_counter() - start) / (steps * epochs)

    times = [(step_time(bare), step_time(fit)) for _ in range(rounds + 1)][1:]  # the first warms up
    extra = statistics.median(fitted / plain for plain, fitted in times) - 1
    plain, fitted = np.median(times, axis=0) * 1e6
    print(f"{name:12} bare {plain:9.1f} us   fit {fitted:9.1f} us   {extra:+.1%} (limit {limit:.0%})")
    return extra <= limit


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--only", choices=CASES)
    arguments = parser.parse_args()
    results = [compare(name, arguments.rounds) for name in ([arguments.only] if arguments.only else CASES)]
    sys.exit(not all(results))
