"""Forks, interrupts, memory and the floating-point mode."""

import sys

import numpy as np
import pytest

from checks import run_python
from networks import NETWORKS, seeded

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, interval timers and /proc")


@linux
@pytest.mark.parametrize(
    "before",
    [
        "train()",
        "threading.Thread(target=lambda: [train() for _ in range(4)]).start()",
        "import sklearn.cluster; sklearn.cluster.KMeans(2).fit(numpy.eye(600, 4))",
        "import torch; torch.ones(500, 500).exp().sum()",
    ],
    ids=[
        "after training",
        "while a thread trains",
        "after scikit-learn's threads ran",
        "after PyTorch's threads ran",
    ],
)
def test_forked_children_and_their_parent_train(before):
    if before.startswith("import"):
        pytest.importorskip(before.split()[1].rstrip(";"))
    source = f"""
        import copy, multiprocessing, numpy, threading
        from networks import seeded

        untrained = seeded("cnn")

        def train(_=None):
            return copy.deepcopy(untrained).fingerprint()

        {before}
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(*pool.map_async(train, range(2)).get(60), train())
    """
    assert run_python(source, OMP_NUM_THREADS=2).split() == [seeded("cnn").fingerprint()] * 3


@linux
def test_a_model_is_usable_after_ctrl_c_at_any_moment():
    source = """
        import copy, signal, time
        import rushlight as rl
        from networks import seeded

        trainer = seeded("cnn")
        trainer.x = trainer.x[:2].clone()
        trainer.fingerprint()
        start = time.perf_counter()
        trainer.step()
        duration = time.perf_counter() - start
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for moment in range(1, 100):
            try:
                signal.setitimer(signal.ITIMER_REAL, duration * moment / 50)
                while True:
                    trainer.step()
                    trainer.predict()
            except KeyboardInterrupt:
                pass
            # A copy has no caches and nothing pending.
            assert (trainer.predict() == copy.deepcopy(trainer).predict()).all()
        print(rl.is_grad_enabled(), trainer.step() < 1)
    """
    assert run_python(source, OMP_NUM_THREADS=1) == "True True"


@linux
@pytest.mark.parametrize("steps", [1000, pytest.param(10_000, marks=pytest.mark.huge)])
def test_memory_is_flat_under_changing_sizes(steps):
    source = """
        import gc, resource, sys
        import numpy as np
        import rushlight as rl
        from networks import seeded

        gc.disable()
        trainer, rng = seeded("cnn"), np.random.default_rng(0)
        for quarter in range(4):
            for step in range(int(sys.argv[1]) // 4):
                trainer.x = rl.randn(int(rng.integers(1, 7)), 3, *rng.integers(8, 40, 2).tolist())
                trainer.step() if step % 4 else trainer.predict()
            print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    """
    megabytes = [float(line) for line in run_python(source, steps, OMP_NUM_THREADS=1).split()]
    assert megabytes[3] - megabytes[0] < 4, megabytes


@linux
def test_a_result_too_large_for_memory_raises_and_harms_nothing():
    source = """
        import pytest
        import rushlight as rl
        from native_calls import cap_memory
        from networks import seeded
        from rushlight.nn import functional as F

        before = seeded("cnn").fingerprint()
        cap_memory(2**30)
        column, pixel, kept = rl.ones(10**6, 1), rl.ones(1, 8, 1, 1), []
        for make in (
            lambda: column @ column.T,
            lambda: F.linear(column, column).relu(),
            lambda: F.conv2d(pixel, rl.ones(8, 8, 3, 3), padding=10**5),
            lambda: F.adaptive_avg_pool2d(pixel, 10**5),
            lambda: F.relu(pixel.expand(1, 8, 10**5, 10**5)),
        ):
            with pytest.raises(MemoryError):
                kept.append(make())
                kept[-1].numpy()
        unread = [F.relu(pixel) for _ in range(100)]
        print(seeded("cnn").fingerprint() == before, unread[0].sum().item())
    """
    assert run_python(source, OMP_NUM_THREADS=2) == "True 8.0"


@linux
@pytest.mark.parametrize("name", ["residual", "wide"])
def test_running_out_of_memory_at_any_point_of_a_step_raises(name):
    source = """
        import contextlib, sys
        import rushlight as rl
        from native_calls import cap_memory
        from networks import seeded

        seeded("logistic").step()  # starts the threads, whose stacks OpenMP cannot do without
        trainer, failures = seeded(sys.argv[1]), 0
        trainer.x = trainer.x.repeat(4, 1, 1, 1)
        cap_memory(2**26)  # enough for Python, but not for the pool to grow
        ballast = []
        with contextlib.suppress(MemoryError):
            while True:
                ballast.append(rl.zeros(2**14))
        while True:
            try:
                trainer.step()
                break
            except MemoryError:
                failures += 1
                ballast.pop()
        ballast.clear()
        print(failures > 10, trainer.step() < 3)
    """
    assert run_python(source, name, OMP_NUM_THREADS=2) == "True True"


def host_keeps_denormals():
    smallest = np.full(100, 1, np.uint32).view(np.float32)
    return ((smallest * np.float32(2)).view(np.uint32) == 2).all()


@pytest.mark.parametrize("name", NETWORKS)
def test_the_floating_point_mode_of_the_host_is_as_it_was(set_threads, name):
    for count in (1, 2):
        set_threads(count)
        seeded(name).fingerprint(steps=1)
        assert host_keeps_denormals()


def test_threads_shared_with_pytorch_keep_their_floating_point_mode():
    pytest.importorskip("torch")
    source = """
        import torch
        from networks import seeded

        seeded("mlp").step()
        smallest = torch.ones(10**6, dtype=torch.int32).view(torch.float32)
        print(bool(((smallest * 2).view(torch.int32) == 2).all()))
    """
    assert run_python(source, OMP_NUM_THREADS=2) == "True"
