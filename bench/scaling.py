"""Two MPI ranks of one thread against one, and an estimate for a network: python bench/scaling.py.

The estimate takes the compute time of one rank at each share of the batch, as measured here, and
adds a ring all-reduce of the gradients, which does not overlap with the compute.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import rushlight as rl
from fit_overhead import job
from workloads import WORKLOADS

LINK_BYTES_PER_SECOND = 10e9 / 8
HOP_SECONDS = 50e-6  # assumed, for TCP over Ethernet
REQUIRED_SPEED_UP = 1.7


def step_seconds(name: str, batch_size: int, steps: int) -> float:
    """The time of a step of `fit`, after an epoch that warms up."""
    model, (x, y), loss, optimizer = job(name, steps)
    data, ends = (x[: batch_size * steps], y[: batch_size * steps]), []
    options = {
        "batch_size": batch_size,
        "progress": False,
        "callbacks": lambda *_: ends.append(time.perf_counter()),
    }
    rl.fit(model, data, loss=loss, optimizer=optimizer, epochs=2, **options)
    return (ends[1] - ends[0]) / steps


def launch(ranks: int, arguments: argparse.Namespace) -> float:
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    command = [mpiexec, "-n", str(ranks), sys.executable, __file__, "--as-rank"]
    command += ["--workload", arguments.workload, "--steps", str(arguments.steps)]
    return float(subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"}))


def estimate(name: str, batch_size: int, steps: int) -> None:
    size = 4 * sum(parameter.numel() for parameter in WORKLOADS[name].build(rl.nn).parameters())
    print(f"\nEstimate for ranks of one thread, each on a 10 Gb/s link, and a message of {size / 1e6:.2f} MB")
    print("ranks  rows each  compute ms  network ms  speed-up")
    rl.set_num_threads(1)
    for ranks in (2**power for power in range(batch_size.bit_length() - 1)):
        compute = step_seconds(name, batch_size // ranks, steps)
        network = 2 * (ranks - 1) * (size / ranks / LINK_BYTES_PER_SECOND + HOP_SECONDS)
        if ranks == 1:
            alone = compute
        speed_up = alone / (compute + network)
        print(f"{ranks:5}{batch_size // ranks:11}{compute * 1e3:12.2f}{network * 1e3:12.2f}{speed_up:10.1f}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", choices=WORKLOADS, default="resnet20")
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--as-rank", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    batch_size = WORKLOADS[arguments.workload].batch[0]
    if arguments.as_rank:
        rl.distributed.init()
        seconds = step_seconds(arguments.workload, batch_size, arguments.steps)
        if rl.distributed.rank() == 0:
            print(seconds)
        return 0
    times = [(launch(1, arguments), launch(2, arguments)) for _ in range(arguments.rounds)]
    one, two = (statistics.median(column) for column in zip(*times, strict=True))
    print(f"{arguments.workload}: 1 rank {one * 1e3:.1f} ms, 2 ranks {two * 1e3:.1f} ms: {one / two:.2f}x")
    estimate(arguments.workload, batch_size, arguments.steps)
    return int(one / two < REQUIRED_SPEED_UP)


if __name__ == "__main__":
    sys.exit(main())
