"""Real MPI ranks on this host."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rushlight as rl

MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
pytestmark = pytest.mark.skipif(not (MPIEXEC and importlib.util.find_spec("mpi4py")), reason="needs MPI")


def launch(ranks, folder, *arguments, succeeds=True):
    command = [MPIEXEC, "-n", str(ranks), sys.executable, Path(__file__).with_name("mpi_job.py")]
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    environment["MPIEXEC_TIMEOUT"] = "200"
    job = subprocess.run(
        [*command, folder, *arguments], capture_output=True, text=True, env=environment, timeout=120
    )
    assert (job.returncode == 0) == succeeds, job.stdout + job.stderr
    return job.stderr


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    launch(1, folder := tmp_path_factory.mktemp("alone"), "compare")
    return rl.load(folder / "rank0")


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    launch(2, folder := tmp_path_factory.mktemp("unbroken"), "resume")
    return rl.load(folder / "result")


def assert_same_bits(ours, theirs):
    assert {name: value.tolist() for name, value in ours.items()} == {
        k: v.tolist() for k, v in theirs.items()
    }


@pytest.mark.parametrize("size", [2, 3])
def test_ranks_agree_with_each_other_and_with_one_process(size, alone, tmp_path):
    launch(size, tmp_path, "compare")
    first, *others = (rl.load(tmp_path / f"rank{rank}") for rank in range(size))
    for case, expected in alone["equal"].items():
        for name, value in expected.items():
            np.testing.assert_allclose(
                first["equal"][case][name], value, atol=1e-5, err_msg=f"{case}: {name}"
            )
        for other in others:
            assert_same_bits(other["equal"][case], first["equal"][case])
    for other in others:
        assert_same_bits(other["noisy"], first["noisy"])
        assert other["unseeded"] == first["unseeded"] and other["masks"][:5] != first["masks"][:5]
        assert other["threads"] == max(1, alone["threads"] // size)


@pytest.mark.parametrize(
    ("fault", "message"), [("raise", "ZeroDivisionError"), ("exit", "ends the job"), ("kill", "")]
)
def test_a_fault_in_one_rank_ends_the_job_and_it_resumes(fault, message, unbroken, tmp_path):
    assert message in launch(2, tmp_path, "resume", fault, succeeds=False)
    launch(2, tmp_path, "resume")
    resumed = rl.load(tmp_path / "result")
    assert resumed["steps"] == unbroken["steps"] / 2
    assert_same_bits(resumed["result"], unbroken["result"])


def test_ranks_with_different_data_are_told(tmp_path):
    assert "rank 1 differs from rank 0: its data has 66 rows" in launch(
        2, tmp_path, "mismatch", succeeds=False
    )


def test_before_init_there_is_one_rank():
    weight = rl.ones(1, requires_grad=True)
    (3 * weight).sum().backward()
    rl.distributed.average_gradients([weight])
    assert (rl.distributed.rank(), rl.distributed.world_size(), weight.grad.item()) == (0, 1, 3)
