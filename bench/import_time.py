"""Time `import rushlight` beside `import torch`, each in a new process that has already loaded NumPy.

python bench/import_time.py
"""

import subprocess
import sys

RUNS = 5
PROGRAM = "import numpy, time; start = time.perf_counter(); import {}; print(time.perf_counter() - start)"


def seconds(modules: str) -> float:
    """The quickest run, which leaves out compiling bytecode and a cold disk."""
    command = [sys.executable, "-c", PROGRAM.format(modules)]
    return min(float(subprocess.check_output(command)) for _ in range(RUNS))


if __name__ == "__main__":
    theirs = seconds("torch")
    print(f"{'torch':42} {theirs * 1e3:7.1f} ms")
    for modules in ("rushlight", "rushlight, rushlight.nn, rushlight.optim"):
        ours = seconds(modules)
        print(f"{modules:42} {ours * 1e3:7.1f} ms   1/{theirs / ours:.0f} of PyTorch's")
