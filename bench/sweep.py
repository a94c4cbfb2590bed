"""Time every layer, loss, optimizer and common operation beside PyTorch, on shapes drawn from a seed.

python bench/sweep.py [--seed N] [--show N] [PATTERN ...]

A pattern is a regular expression for the names to keep, such as `Conv2d`, `^tensor` or `sum.*large`.
A case has the same shapes whatever else runs. The exit status is 1 if a target is missed.

The libraries take turns in one process with their default threads. They share one OpenMP team, so
the idle threads of one never spin against the other. Both get the same values in the same layout.
"""

import argparse
import gc
import re
import statistics
import sys
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from unittest import mock

import torch

import rushlight
from sweep_cases import layers, pipelines, tensors
from sweep_cases.draw import SCALES, Call, Case, Draw

LEAST_RATIO = 0.9
LEAST_LAYER_MEAN = 1.5
SMALLEST_GAP = 5e-6

TURN_SECONDS = 0.002
CASE_SECONDS = 0.04
FEWEST_TURNS = 3
FAMILIES = {"layer": layers.CASES, "tensor": tensors.CASES, "pipeline": pipelines.CASES}


class Timing(NamedTuple):
    name: str
    details: str
    ours: float
    theirs: float

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    @property
    def fails(self) -> bool:
        return self.ratio < LEAST_RATIO and self.ours - self.theirs >= SMALLEST_GAP

    def __str__(self) -> str:
        times = f"{self.ours * 1e6:10.1f} {self.theirs * 1e6:10.1f}"
        return f"{self.ratio:6.2f}{'!' if self.fails else ' '}{times}  {self.name}: {self.details}"


def seconds_per_call(call: Call, repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def in_turns(calls: Sequence[Call], seconds: float) -> Iterable[float]:
    """The median time of each call, over alternating turns that last about `seconds` in all."""
    for call in calls:
        call()
    repeats = [max(1, round(TURN_SECONDS / seconds_per_call(call, 1))) for call in calls]
    turns, end = [], time.perf_counter() + seconds
    while len(turns) < FEWEST_TURNS or time.perf_counter() < end:
        turns.append(list(map(seconds_per_call, calls, repeats)))
    return map(statistics.median, zip(*turns, strict=True))


def measure(name: str, case: Case, scale: str, seed: int, seconds: float) -> Timing:
    draws = [Draw(library, scale, seed, name) for library in (rushlight, torch)]
    with draws[0], draws[1]:
        calls = [case(draw) for draw in draws]
        return Timing(name, " ".join(draws[0].notes), *in_turns(calls, seconds))


def sweep(seed: int, patterns: Sequence[str]) -> list[Timing]:
    """A timing per case. One that fails is timed again, for longer, and the second timing stands."""
    cases = {
        f"{family} {name} {scale}": (case, scale)
        for family, named in FAMILIES.items()
        for name, case in named.items()
        for scale in SCALES
    }
    timings = {
        name: measure(name, *case, seed, CASE_SECONDS)
        for name, case in cases.items()
        if not patterns or any(re.search(pattern, name) for pattern in patterns)
    }
    return [
        measure(name, *cases[name], seed, 2 * CASE_SECONDS) if timing.fails else timing
        for name, timing in timings.items()
    ]


def report(timings: Sequence[Timing], shown: int) -> bool:
    """Print the failures, then the worst of the rest. Returns whether the targets are met."""
    failures = sum(timing.fails for timing in timings)
    print(" ratio   ours, us  torch, us")
    for timing in sorted(timings, key=lambda t: (not t.fails, t.ratio))[: max(shown, failures)]:
        print(timing)
    means = {}
    for family in FAMILIES:
        if ratios := [timing.ratio for timing in timings if timing.name.startswith(family)]:
            means[family] = statistics.geometric_mean(ratios)
            print(f"{family}: {means[family]:.2f}x PyTorch in geometric mean of {len(ratios)} cases")
    print(f"{failures} of {len(timings)} below {LEAST_RATIO}x by {SMALLEST_GAP * 1e6:.0f} us or more (!)")
    return not failures and means.get("layer", LEAST_LAYER_MEAN) >= LEAST_LAYER_MEAN


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("patterns", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--show", type=int, default=30, help="rows to print; failures are always printed")
    options = parser.parse_args()
    gc.freeze()  # a collection of PyTorch's import would land in one library's turn
    with mock.patch("os.fsync", lambda descriptor: None):  # torch.save does not wait for the disk
        results = sweep(options.seed, options.patterns)
    if not results:
        parser.error("no case matches")
    sys.exit(0 if report(results, options.show) else 1)
