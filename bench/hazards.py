"""Times training under conditions that make other libraries crawl, against the usual step.

python bench/hazards.py    exits with 1 if a slowdown passes its limit
"""

import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable
from multiprocessing.queues import SimpleQueue
from multiprocessing.synchronize import Barrier

import rushlight as rl
from rushlight import nn, optim

SECONDS = 1.0
DENORMAL = 1e-40


def mlp() -> tuple[nn.Module, tuple[int, ...]]:
    return nn.Sequential(nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 10)), (256, 784)


def cnn() -> tuple[nn.Module, tuple[int, ...]]:
    first = nn.Conv2d(3, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU()
    second = nn.Conv2d(32, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(2)
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(32 * 8 * 8, 10)), (64, 3, 16, 16)


NETWORKS = {"mlp": mlp, "cnn": cnn}


def training_step(network: str, denormal: str = "") -> Callable[[], None]:
    """A step whose weights, gradients or Adam moments stay denormal, as named."""
    rl.manual_seed(0)
    model, shape = NETWORKS[network]()
    x, upstream = rl.randn(shape), rl.randn(shape[0], 10)
    if denormal == "weights":
        for parameter in model.parameters():
            parameter.data.mul_(DENORMAL)
    # Adam's second moment is the gradient's square.
    upstream *= {"gradients": DENORMAL, "moments": DENORMAL**0.5}.get(denormal, 1.0)
    optimizer = optim.Adam(model.parameters(), lr=0.0)

    def step() -> None:
        optimizer.zero_grad()
        model(x).backward(upstream)
        optimizer.step()

    step()
    return step


def seconds_per_step(step: Callable[[], None]) -> float:
    start, steps = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < SECONDS:
        step()
        steps += 1
    return elapsed / steps


def rival(network: str, ready: Barrier, times: "SimpleQueue[float]") -> None:
    step = training_step(network)
    ready.wait()
    times.put(seconds_per_step(step))


def seconds_per_step_of_two_processes(network: str) -> float:
    """Each starts a thread for every core."""
    context = multiprocessing.get_context("spawn")
    ready, times = context.Barrier(2), context.SimpleQueue()
    processes = [context.Process(target=rival, args=(network, ready, times)) for _ in range(2)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
        if process.exitcode:
            raise RuntimeError(f"a training process exited with {process.exitcode}")
    return statistics.fmean([times.get() for _ in processes])


def main() -> int:
    print(f"{'network':8}{'condition':20}{'ms':>8}{'slowdown':>10}{'limit':>7}")
    passed = True
    for network in NETWORKS:
        # The best of two, since a cold start would flatter every other row.
        usual = min(seconds_per_step(training_step(network)) for _ in range(2))
        rows = [("usual", usual, 1.0)]
        for part in ("weights", "gradients", "moments"):
            rows.append((f"denormal {part}", seconds_per_step(training_step(network, part)), 1.5))
        rows.append(("two processes", seconds_per_step_of_two_processes(network), 3.0))
        for condition, seconds, limit in rows:
            print(f"{network:8}{condition:20}{seconds * 1e3:8.2f}{seconds / usual:10.2f}{limit:7.1f}")
            passed = passed and seconds <= limit * usual
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
