"""Where one step's time goes, by native call: `python bench/profile_step.py resnet20 [--infer]`."""

import argparse
import collections
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from contenders import CONTENDERS
from race import batches, load
from rushlight import _native

Calls = list[tuple[str, float]]


def describe(name: str, args: tuple[Any, ...]) -> str:
    shapes = ["x".join(map(str, a.shape)) for a in args if isinstance(a, np.ndarray)]
    stride = ""
    if name.startswith(("conv_forward", "conv_backward")):
        stride = f"stride {args[2 if name == 'conv_backward' else 3][1]}"
    return " ".join([name, *shapes[:2], stride])


def timed(name: str, function: Callable[..., Any], calls: Calls) -> Callable[..., Any]:
    def wrapper(*args: Any) -> Any:
        start = time.perf_counter()
        result = function(*args)
        seconds = time.perf_counter() - start
        calls.append((describe(name, args), seconds))
        return result

    return wrapper


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+")
    parser.add_argument("--infer", action="store_true")
    parser.add_argument("--batch", type=int)
    parser.add_argument("--seconds", type=float, default=0.5)
    parser.add_argument("--rows", type=int, default=25)
    parser.add_argument("--suite", default="workloads")
    args = parser.parse_args()
    kernels = {k: v for k, v in vars(_native).items() if type(v).__name__ == "builtin_function_or_method"}

    for name in args.workloads:
        workload = load(args, name)
        step, stream = CONTENDERS["rushlight"](workload, not args.infer), batches(workload)
        calls: Calls = []

        def run_steps(
            step: Any = step, stream: Any = stream, calls: Calls = calls
        ) -> list[tuple[float, Calls]]:
            steps, end = [], time.perf_counter() + args.seconds
            while len(steps) < 3 or time.perf_counter() < end:
                batch, start = next(stream), time.perf_counter()
                step(*batch)
                steps.append((time.perf_counter() - start, calls.copy()))
                calls.clear()
            return steps

        whole = statistics.median(seconds for seconds, _ in run_steps())
        vars(_native).update({k: timed(k, function, calls) for k, function in kernels.items()})
        steps = [made for _, made in run_steps()]
        vars(_native).update(kernels)

        totals: dict[str, float] = collections.defaultdict(float)
        for same_call in zip(*steps, strict=True):
            totals[same_call[0][0]] += statistics.median(seconds for _, seconds in same_call)
        counts = collections.Counter(label for label, _ in steps[0])
        print(f"{name}: {whole * 1e6:.1f} us a step, {sum(totals.values()) * 1e6:.1f} in native calls")
        for label, seconds in sorted(totals.items(), key=lambda item: -item[1])[: args.rows]:
            print(f"  {seconds * 1e6:9.1f} us {seconds / whole:4.0%} {counts[label]:3} x {label}")


if __name__ == "__main__":
    main()
