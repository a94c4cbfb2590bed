"""Data-parallel training over MPI. Call `init()`, and start with `mpiexec -n 4 python train.py`."""

from __future__ import annotations

import atexit
import os
import pickle
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from types import ModuleType, TracebackType
from typing import Any, TypeVar

import numpy as np

from rushlight import _native, _random, nn
from rushlight._extras import require
from rushlight._ops.base import Array
from rushlight._tensor import Tensor
from rushlight.training import _communicator

__all__ = ["average_gradients", "init", "rank", "world_size"]

T = TypeVar("T")

_EXIT = "the end of the script"
_MAX_COUNT = 2**30  # before MPI 4, counts are 32-bit
_SPIN_SECONDS = 0.05  # a longer wait is for a rank with other work, and a short sleep adds little to it
_LAUNCHER_SIZES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")  # MPICH's and Open MPI's


def init() -> None:
    """Join the MPI job, so that `fit` shares each batch among the ranks. Without a launcher, it is one rank.

    Ranks on one host divide its cores, unless `OMP_NUM_THREADS` is set. All take over rank 0's random
    state, so that they build equal models. From here on, an uncaught error on any rank ends the job.
    """
    if _communicator.current() is not _communicator.ALONE:
        return
    mpi = _load_mpi()
    ranks = _Ranks(mpi)
    _communicator.install(ranks)
    if ranks.size == 1:
        return
    report = sys.excepthook

    def report_and_abort(
        kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        try:
            report(kind, error, trace)
        finally:
            ranks.abort(f"it raised {kind.__name__}")

    sys.excepthook = report_and_abort
    atexit.register(ranks.leave)
    os.register_at_fork(after_in_child=lambda: _communicator.install(_communicator.ALONE))
    _divide_cores(ranks, mpi.Get_processor_name())
    _random.set_rng_state(ranks.broadcast("random state", _random.get_rng_state()))


def rank() -> int:
    """This process's number, from 0. It is 0 before `init`."""
    return _communicator.current().rank


def world_size() -> int:
    """The number of ranks. It is 1 before `init`."""
    return _communicator.current().size


def average_gradients(model: nn.Module | Iterable[Tensor]) -> None:
    """Replace the gradients of a model, or of parameters, by their mean over the ranks.

    Every rank calls it between `backward()` and `step()`. A rank without a gradient counts as zero.
    """
    _communicator.current().average_gradients(model.parameters() if isinstance(model, nn.Module) else model)


def _load_mpi() -> ModuleType:
    try:
        mpi = require("mpi4py.MPI", "mpi")
    except RuntimeError as error:
        raise ImportError(
            f"distributed.init: mpi4py found no MPI library; install one, as with pip install mpich ({error})"
        ) from error
    if not mpi.Is_initialized():  # `mpi4py.rc.initialize` was turned off
        mpi.Init_thread()
        atexit.register(mpi.Finalize)
    if mpi.COMM_WORLD.size == 1 and any(os.environ.get(name, "1") != "1" for name in _LAUNCHER_SIZES):
        raise RuntimeError(
            "distributed.init: the launcher started several processes, but MPI sees only this one; "
            f"use the mpiexec that belongs to the library that mpi4py loads, {mpi.get_vendor()[0]}"
        )
    return mpi


def _divide_cores(ranks: _Ranks, host: str) -> None:
    """Ranks that the launcher has bound to cores of their own have nothing left to divide."""
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}
    places = ranks.gather("cores", (host, cores))
    neighbours = sum(there == host and not cores.isdisjoint(theirs) for there, theirs in places)
    if not os.environ.get("OMP_NUM_THREADS"):
        _native.set_num_threads(max(1, _native.get_num_threads() // neighbours))


class _Ranks(_communicator.Communicator):
    """Every exchange starts with `gather`, and so does leaving: no rank waits for one that has gone."""

    def __init__(self, mpi: ModuleType) -> None:
        self.mpi = mpi
        self.world = mpi.COMM_WORLD.Dup()  # apart from the script's own messages
        self.rank, self.size = self.world.rank, self.world.size
        self.process = os.getpid()
        self.unfinished: Any = None  # the request of an exchange under way; it keeps the buffers alive

    def gather(self, topic: str, value: T) -> list[T]:
        if self.size == 1:
            return [value]
        if self.unfinished is not None:
            raise RuntimeError("distributed: an exchange was interrupted, so the ranks are out of step")
        message = pickle.dumps((topic, value), pickle.HIGHEST_PROTOCOL)
        length, lengths = np.array([len(message)], np.int64), np.empty(self.size, np.int64)
        self._wait(self.world.Iallgather(length, lengths), _SPIN_SECONDS)
        received = np.empty(lengths.sum(), np.uint8)
        self._wait(
            self.world.Iallgatherv([message, self.mpi.BYTE], [received, lengths.tolist(), self.mpi.BYTE])
        )
        self.unfinished = None
        replies = [pickle.loads(part.data) for part in np.split(received, lengths.cumsum()[:-1])]
        for other, (theirs, _) in enumerate(replies):
            if theirs != topic:
                raise RuntimeError(
                    f"distributed: rank {self.rank} is at {topic}, but rank {other} is at {theirs}; "
                    "every rank must make the same calls of fit and average_gradients"
                )
        return [reply for _, reply in replies]

    def sum(self, array: Array) -> None:
        for start in range(0, array.size, _MAX_COUNT):
            self._wait(self.world.Iallreduce(self.mpi.IN_PLACE, array[start : start + _MAX_COUNT]))
        self.unfinished = None

    def _wait(self, request: Any, spin_seconds: float = float("inf")) -> None:
        """MPI's own wait is deaf to Ctrl-C, and holds its core against ranks that share it."""
        self.unfinished = request
        deadline = time.monotonic() + spin_seconds
        while not request.Test():
            if time.monotonic() < deadline:
                os.sched_yield()
            else:
                time.sleep(0.001)

    def leave(self) -> None:
        """Runs before mpi4py's MPI_Finalize, which would wait for ever for ranks that wait for this one."""
        if os.getpid() == self.process and not self.mpi.Is_finalized():
            try:
                self.gather(_EXIT, None)
            except (RuntimeError, KeyboardInterrupt):
                self.abort("it exited while other ranks were still at work")

    def abort(self, reason: str) -> None:
        if os.getpid() == self.process and not self.mpi.Is_finalized():
            with suppress(OSError, ValueError):
                print(
                    f"rushlight: rank {self.rank} ends the job, because {reason}", file=sys.stderr, flush=True
                )
                sys.stdout.flush()
            time.sleep(0.2)  # the launcher drops output that it has not forwarded yet
            self.mpi.COMM_WORLD.Abort(1)
