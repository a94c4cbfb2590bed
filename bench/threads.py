"""The gain of a training step from one thread to all, timed in turns: `python bench/threads.py`."""

import argparse
import statistics
import time

import rushlight as rl
from contenders import CONTENDERS
from race import TURN_SECONDS, batches
from workloads import WORKLOADS


def gain(name: str, threads: int, turns: int) -> float:
    step, stream = CONTENDERS["rushlight"](WORKLOADS[name], True), batches(WORKLOADS[name])

    def seconds(count: int) -> float:
        rl.set_num_threads(count)
        step(*next(stream))
        steps, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < TURN_SECONDS:
            step(*next(stream))
            steps += 1
        return elapsed / steps

    return statistics.median(seconds(1) / seconds(threads) for _ in range(turns))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--threads", type=int, default=rl.get_num_threads())
    parser.add_argument("--turns", type=int, default=5)
    options = parser.parse_args()
    for workload in options.workloads:
        print(f"{workload:12} {gain(workload, options.threads, options.turns):.2f}x", flush=True)
