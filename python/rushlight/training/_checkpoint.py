"""Where a run of `fit` stands between two epochs, and the file that holds that."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from rushlight import nn
from rushlight._autograd.variable import wrap
from rushlight._files import FilePath, check_writable
from rushlight._tensor import Tensor
from rushlight.optim import Optimizer
from rushlight.optim.lr_scheduler import LRScheduler
from rushlight.serialization import load, save
from rushlight.training._communicator import Communicator
from rushlight.training._data import all_finite
from rushlight.training._history import History

Weights: TypeAlias = dict[str, Tensor]

KIND = "rushlight.fit checkpoint"


def describe(model: nn.Module) -> list[str]:
    """The architecture. A foreign module's `repr` may hold an address, so only its class counts."""
    return [
        f"{type(module).__name__}({module.extra_repr()})"
        if type(module).__module__.startswith("rushlight.")
        else type(module).__name__
        for module in model.modules()
    ]


def first_difference(theirs: dict[str, Any], ours: dict[str, Any]) -> str | None:
    """How two runs' settings differ, in words."""
    for name, value in ours.items():
        other = theirs.get(name)
        if other != value:
            if isinstance(other, list) and isinstance(value, list):
                pairs = zip([*other, "nothing"], [*value, "nothing"], strict=False)
                other, value = next((pair for pair in pairs if pair[0] != pair[1]), (other, value))
            return f"its {name} has {other!s:.200}, where this one has {value}"
    return None


def read(path: FilePath | None, ranks: Communicator) -> dict[str, Any] | None:
    """The checkpoint at `path`, if there is one. Only rank 0 needs to see the file."""
    if path is None:
        return None
    saved = None
    if ranks.rank == 0 and os.path.exists(check_writable(path)):
        saved = load(path)
        if not isinstance(saved, dict) or not isinstance(saved.get("kind"), str) or saved["kind"] != KIND:
            raise ValueError(
                f"fit: {path} exists but is not a checkpoint that fit wrote; choose another path, "
                "and use model.load_state_dict(rl.load(path)) to start from saved weights"
            )
        if not isinstance(saved.get("seed"), int) or not isinstance(saved.get("settings"), dict):
            raise ValueError(f"fit: the checkpoint {path} is damaged: it lacks its seed or settings")
    return ranks.broadcast("checkpoint", saved)


@dataclass
class Run:
    """All random numbers of an epoch follow from `seed` and its number, so those are the random state."""

    model: nn.Module
    optimizer: Optimizer
    scheduler: LRScheduler | None
    seed: int
    settings: dict[str, Any] = field(default_factory=dict)  # what tells this run from another
    history: History = field(default_factory=History)
    last: Weights = field(default_factory=dict)  # a copy from the end of the last epoch, all finite
    best: Weights | None = None

    @property
    def epoch(self) -> int:
        """How many are done."""
        return len(self.history.get("loss", ()))

    def weights(self) -> Weights:
        return self.model.state_dict(keep_vars=True)

    def copied_weights(self) -> Weights:
        return {name: wrap(tensor._value().copy()) for name, tensor in self.weights().items()}

    def remember_weights(self, when: str) -> None:
        weights = self.copied_weights()
        if (name := self.first_ruined(weights)) is not None:
            raise FloatingPointError(
                f"fit: {name} is not finite {when}; if training caused that, lower the learning rate, or "
                "look for an infinite gradient, such as that of sqrt or log at 0"
            )
        self.last = weights

    def first_ruined(self, weights: Weights) -> str | None:
        """The name of a tensor with NaN or infinity. A buffer that began with those may keep them."""
        for name, tensor in weights.items():
            if not all_finite(tensor._value()):
                before = self.last.get(name)
                if before is None and isinstance(self.weights()[name], nn.Parameter):
                    return name
                if before is not None and all_finite(before._value()):
                    return name
        return None

    def rates_and_weights(self) -> tuple[list[Any], list[bytes]]:
        """What a callback may have changed."""
        rates = [group["lr"] for group in self.optimizer.param_groups]
        return rates, [tensor._value().tobytes() for tensor in self.weights().values()]

    def state(self) -> dict[str, Any]:
        return {
            "kind": KIND,
            "settings": self.settings,
            "seed": self.seed,
            "history": dict(self.history),
            "model": self.last,
            "best_model": self.best,
            "optimizer": self.optimizer.state_dict(),
            "scheduler": None if self.scheduler is None else self.scheduler.state_dict(),
        }

    def write(self, path: FilePath | None, ranks: Communicator) -> None:
        if path is not None:
            if ranks.rank == 0:
                save(self.state(), path)
            ranks.gather("checkpoint written", None)

    def resume(self, saved: dict[str, Any], path: FilePath) -> None:
        """Take over a checkpoint. If it does not fit, nothing changes."""
        advice = "To start afresh, choose another path or delete the file"
        if (difference := first_difference(saved["settings"], self.settings)) is not None:
            raise ValueError(
                f"fit: the checkpoint {os.fspath(path)} is of another run: {difference}. {advice}"
            )
        before = self.state() | {"model": self.copied_weights()}
        try:
            self._adopt(saved)
        except (ValueError, TypeError, KeyError, AttributeError, RuntimeError) as error:
            self._adopt(before)
            raise ValueError(f"fit: the checkpoint {path} is damaged: {error!r}. {advice}") from error

    def _adopt(self, state: dict[str, Any]) -> None:
        self.history = History(
            {name: [float(v) for v in values] for name, values in state["history"].items()}
        )
        if len({len(values) for values in self.history.values()}) > 1:
            raise ValueError("its curves differ in length")
        self.optimizer.load_state_dict(state["optimizer"])
        if self.scheduler is not None:
            self.scheduler.load_state_dict(state["scheduler"])
        self.best = state["best_model"]
        if self.best is not None:
            self.model.load_state_dict(self.best)  # to learn now whether it fits
        self.model.load_state_dict(state["model"])
