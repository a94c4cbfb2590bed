"""How many threads run, and what happens beside other threads and libraries."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rushlight as rl
from checks import run_python
from networks import seeded
from rushlight import _native, nn

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs CPU affinity and /proc")


def default_threads(root, setup="", variable=None):
    source = f"import os; {setup}\nimport rushlight; print(rushlight.get_num_threads())"
    return int(run_python(source, RUSHLIGHT_CGROUP_ROOT=root, OMP_NUM_THREADS=variable))


@linux
@pytest.mark.parametrize(
    ("files", "limit"),
    [
        ({}, None),
        ({"cpu.max": "100000 100000\n"}, 1),
        ({"cpu.max": "20000 100000\n"}, 1),
        ({"cpu.max": "100000 50000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu.max": "900000000 100000\n"}, None),
        ({"cpu.max": "100000 0"}, None),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "50000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
    ],
)
def test_the_default_is_the_smaller_of_quota_and_affinity(tmp_path, files, limit):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    cores = len(os.sched_getaffinity(0))
    assert default_threads(tmp_path) == min(cores, limit or cores)


@linux
def test_affinity_is_obeyed(tmp_path):
    assert default_threads(tmp_path, "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])") == 1


@pytest.mark.parametrize(("variable", "count"), [("1", 1), ("5", 5), ("3,2", 3)])
def test_omp_num_threads_overrides_the_quota(tmp_path, variable, count):
    (tmp_path / "cpu.max").write_text("100000 100000\n")
    assert default_threads(tmp_path, variable=variable) == count


@linux
def test_threadpoolctl_is_obeyed():
    pytest.importorskip("threadpoolctl")
    source = """
        import os, threadpoolctl, rushlight as rl
        from networks import seeded

        def threads_started_by_a_step():
            before = len(os.listdir("/proc/self/task"))
            seeded("mlp").step()
            return len(os.listdir("/proc/self/task")) - before

        with threadpoolctl.threadpool_limits(1):
            print(rl.get_num_threads(), threads_started_by_a_step())
        print(rl.get_num_threads(), threads_started_by_a_step())
    """
    assert run_python(source, OMP_NUM_THREADS=3).splitlines() == ["1 0", "3 2"]


def test_the_thread_count_is_one_for_the_process(set_threads):
    set_threads(3)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(rl.get_num_threads).result() == 3
        pool.submit(set_threads, 5).result()
    assert rl.get_num_threads() == 5


def test_threadpoolctl_limits_a_raised_thread_count():
    pytest.importorskip("threadpoolctl")
    source = """
        import threadpoolctl, rushlight as rl

        rl.set_num_threads(8)
        with threadpoolctl.threadpool_limits(2):
            print(rl.get_num_threads())
        print(rl.get_num_threads())
    """
    assert run_python(source, OMP_NUM_THREADS=2).split() == ["2", "8"]


@pytest.mark.parametrize("environment", [{"OMP_THREAD_LIMIT": 2}, {"OMP_DYNAMIC": "true"}], ids=str)
def test_getting_fewer_threads_than_asked_for_changes_nothing(environment):
    source = "from networks import seeded; print(seeded('cnn').fingerprint())"
    assert run_python(source, OMP_NUM_THREADS=7, **environment) == seeded("cnn").fingerprint()


@pytest.mark.parametrize(
    ("other", "work"),
    [
        ("torch", "torch.ones(500, 500).exp().sum()"),
        ("sklearn.cluster", "sklearn.cluster.KMeans(2).fit(numpy.eye(600, 4))"),
        ("scipy.linalg", "scipy.linalg.inv(numpy.eye(300))"),
    ],
    ids=["torch", "sklearn", "scipy"],
)
@pytest.mark.parametrize("order", ["rushlight, {}", "{}, rushlight"])
def test_either_import_order_works(other, work, order):
    pytest.importorskip(other)
    source = f"import numpy, networks; {work}; print(networks.seeded('cnn').fingerprint()); {work}"
    assert (
        run_python(f"import {order.format(other)}; {source}", OMP_NUM_THREADS=2)
        == seeded("cnn").fingerprint()
    )


@pytest.fixture
def together():
    """Maps over items on a thread each, switching between the threads as often as Python can."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(8) as pool:
        yield lambda function, items: list(pool.map(function, items))
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("name", ["mlp", "residual"])
def test_threads_predicting_with_one_model(together, name):
    sizes = [1, 17, 2, 9] * 10
    alone = list(map(seeded(name).predict, sizes))
    for actual, expected in zip(together(seeded(name).predict, sizes), alone, strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_threads_training_separate_models(together):
    names = ["cnn", "residual", "separable", "logistic"]
    alone = [seeded(name).fingerprint() for name in names]
    assert together(lambda trainer: trainer.fingerprint(), [seeded(name) for name in names]) == alone


def test_threads_that_hold_many_unread_results(together):
    def gradient(seed):
        x = rl.tensor(
            np.random.default_rng(seed).standard_normal((3, 2, 4, 4), np.float32), requires_grad=True
        )
        norm = nn.BatchNorm2d(2)
        chains = [[norm(x)] for _ in range(16)]
        for stage in (nn.Tanh(), nn.AvgPool2d(2)):
            for chain in chains:
                chain.append(stage(chain[-1]))
        rl.stack([chain[-1] for chain in chains]).square().sum().backward()
        return x.grad.numpy()

    np.testing.assert_allclose(
        together(gradient, range(60)), [gradient(seed) for seed in range(60)], atol=1e-4
    )


def test_no_grad_is_per_thread(together):
    x, both_inside = rl.ones(2, requires_grad=True), threading.Barrier(2, timeout=60)

    def tracks(enabled):
        with rl.set_grad_enabled(enabled):
            both_inside.wait()
            result = (x * 2).requires_grad
            both_inside.wait()
        return result

    assert together(tracks, [True, False]) == [True, False]
    with rl.no_grad():
        assert together(lambda _: (x * 2).requires_grad, [0]) == [True]


def test_exit_while_a_daemon_thread_trains():
    source = """
        import threading
        from networks import seeded

        trainer, started = seeded("cnn"), threading.Event()

        def train():
            while trainer.step():
                started.set()

        threading.Thread(target=train, daemon=True).start()
        print(started.wait())
    """
    assert run_python(source, OMP_NUM_THREADS=2) == "True"


@pytest.mark.parametrize("name", _native.instruction_sets())
def test_the_environment_forces_an_instruction_set(name):
    assert name in run_python("import rushlight; rushlight.show_config()", RUSHLIGHT_ISA=name)
    assert name == run_python(
        "from rushlight import _native; print(_native.instruction_set())", RUSHLIGHT_ISA=name
    )


def test_an_unknown_instruction_set_is_refused_with_the_choices():
    source = "try:\n import rushlight\nexcept (ImportError, ValueError) as error:\n print(error)"
    message = run_python(source, RUSHLIGHT_ISA="mmx")
    assert all(word in message for word in ("RUSHLIGHT_ISA", "mmx", *_native.instruction_sets()))
