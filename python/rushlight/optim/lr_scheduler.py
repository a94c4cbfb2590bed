"""Schedules that change an optimizer's learning rates. Call their `step()` after the optimizer's."""

import copy
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, SupportsFloat, TypeAlias

import numpy as np

from rushlight.optim._optimizer import Optimizer

__all__ = [
    "CosineAnnealingLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "MultiStepLR",
    "OneCycleLR",
    "ReduceLROnPlateau",
    "StepLR",
]

_PerGroup: TypeAlias = float | Sequence[float]  # one value for all parameter groups, or one for each


class LRScheduler:
    """A subclass sets its attributes, calls this `__init__`, and defines `get_lr` from `last_epoch`."""

    _unsaved: tuple[str, ...] = ("optimizer",)

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self._attach(optimizer)
        resumable = all("initial_lr" in group for group in optimizer.param_groups)
        if last_epoch != -1 and not resumable:
            raise KeyError(
                f"{type(self).__name__}: last_epoch needs an 'initial_lr'; load the optimizer first"
            )
        for group in optimizer.param_groups:
            group.setdefault("initial_lr", group["lr"])
        self.base_lrs = [float(group["initial_lr"]) for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._is_initial = True
        self.step()
        self._is_initial = False

    def _attach(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"{type(self).__name__}: expected an optimizer, not a {type(optimizer).__name__}")
        self.optimizer = optimizer

    def _require(self, holds: bool, rule: str) -> None:
        if not holds:
            raise ValueError(f"{type(self).__name__}: {rule}")

    def _rates(self) -> list[float]:
        return [float(group["lr"]) for group in self.optimizer.param_groups]

    def _per_group(self, name: str, value: Any) -> list[Any]:
        groups = len(self.optimizer.param_groups)
        values = list(value) if np.ndim(value) else [value] * groups
        self._require(len(values) == groups, f"{name} has {len(values)} values for {groups} parameter groups")
        return values

    def _set_rates(self, rates: Iterable[float]) -> None:
        # A group that was added later has no base rate, and keeps its own.
        for group, rate in zip(self.optimizer.param_groups, rates, strict=False):
            group["lr"] = rate
        self._last_lr = self._rates()

    def get_lr(self) -> list[float]:
        """The rate of each parameter group for step number `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} defines no get_lr()")

    def get_last_lr(self) -> list[float]:
        """The rates that the last `step()` set."""
        return self._last_lr

    def step(self) -> None:
        self.last_epoch += 1
        self._set_rates(self.get_lr())

    def state_dict(self) -> dict[str, Any]:
        """A copy of the schedule and its position. The current rates are in the optimizer's state."""
        return copy.deepcopy({name: value for name, value in vars(self).items() if name not in self._unsaved})

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        names = [name for name in vars(self) if name not in self._unsaved]
        lacking = [name for name in names if name not in state_dict and not name.startswith("_")]
        self._require(not lacking, f"the saved state lacks {lacking}; is it another scheduler's?")
        vars(self).update(copy.deepcopy({k: v for k, v in state_dict.items() if k not in self._unsaved}))


class _Decay(LRScheduler):
    """Scales the current rates, so that schedules can be combined."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = float(gamma)
        super().__init__(optimizer, last_epoch)

    def _decays(self) -> int:
        """How many times `gamma` applies at this step."""
        raise NotImplementedError

    def get_lr(self) -> list[float]:
        return [rate * self.gamma ** self._decays() for rate in self._rates()]


class StepLR(_Decay):
    """Multiplies the rates by `gamma` every `step_size` steps."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self._require(step_size >= 1, f"step_size must be at least 1, not {step_size}")
        self.step_size = int(step_size)
        super().__init__(optimizer, gamma, last_epoch)

    def _decays(self) -> int:
        return self.last_epoch > 0 and self.last_epoch % self.step_size == 0


class MultiStepLR(_Decay):
    """Multiplies the rates by `gamma` at each of the steps in `milestones`."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones = [float(milestone) for milestone in milestones]
        super().__init__(optimizer, gamma, last_epoch)

    def _decays(self) -> int:
        return list(self.milestones).count(self.last_epoch)


class ExponentialLR(_Decay):
    """Multiplies the rates by `gamma` at every step."""

    def _decays(self) -> int:
        return not self._is_initial


class LambdaLR(LRScheduler):
    """Sets each rate to its initial value times `lr_lambda(step)`. The function is not saved."""

    _unsaved = ("optimizer", "lr_lambdas")

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        self.lr_lambdas = self._per_group("lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [
            base * float(f(self.last_epoch)) for base, f in zip(self.base_lrs, self.lr_lambdas, strict=True)
        ]


class CosineAnnealingLR(LRScheduler):
    """`eta_min + (initial - eta_min) * (1 + cos(pi * step / T_max)) / 2`."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self._require(T_max >= 1, f"T_max must be at least 1, not {T_max}")
        self.T_max = int(T_max)
        self.eta_min = float(eta_min)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """Each rate follows from the current one, so that a change from outside carries on."""
        if self._is_initial:
            return self._rates()
        now, before = ((1 + math.cos(math.pi * (self.last_epoch - lag) / self.T_max)) / 2 for lag in (0, 1))
        if (self.last_epoch - 1) % (2 * self.T_max) == self.T_max:  # at the bottom, `before` is zero
            pairs = zip(self._rates(), self.base_lrs, strict=False)
            return [rate + (base - self.eta_min) * now for rate, base in pairs]
        return [self.eta_min + (rate - self.eta_min) * now / before for rate in self._rates()]


class OneCycleLR(LRScheduler):
    """Rises from `max_lr / div_factor` to `max_lr`, then falls to the first rate over `final_div_factor`.

    Step it after every batch. With `cycle_momentum`, the momentum (Adam's beta1) moves the opposite way.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: _PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: _PerGroup = 0.85,
        max_momentum: _PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        counts = [epochs or 0, steps_per_epoch or 0] if total_steps is None else [total_steps]
        whole = all(count >= 1 and count == int(count) for count in counts)
        self._require(whole, "give total_steps, or epochs and steps_per_epoch, as positive integers")
        self._require(0 <= pct_start <= 1, f"pct_start must be between 0 and 1, not {pct_start}")
        self._require(anneal_strategy in ("cos", "linear"), "anneal_strategy must be 'cos' or 'linear'")
        has_momentum = "momentum" in optimizer.defaults or "betas" in optimizer.defaults
        self._require(has_momentum or not cycle_momentum, "the optimizer has no momentum to cycle")
        self.total_steps = int(math.prod(counts))
        self.cycle_momentum = cycle_momentum
        self._anneal_func_type = anneal_strategy

        # The schedule runs from corner to corner: (step, the groups' key for the rate, and for the momentum).
        peak = float(pct_start * self.total_steps) - 1
        corners = [(0.0, "initial_lr", "max_momentum"), (peak, "max_lr", "base_momentum")]
        corners += [(2 * peak, "initial_lr", "max_momentum")] if three_phase else []
        corners += [(self.total_steps - 1.0, "min_lr", "max_momentum")]
        self._corners = [list(corner) for corner in corners]

        if last_epoch == -1:
            peaks = self._per_group("max_lr", max_lr)
            lows, highs = (
                self._per_group("base_momentum", base_momentum),
                self._per_group("max_momentum", max_momentum),
            )
            for group, rate, low, high in zip(optimizer.param_groups, peaks, lows, highs, strict=True):
                first = float(rate) / div_factor
                group.update(initial_lr=first, max_lr=float(rate), min_lr=first / final_div_factor)
                if cycle_momentum:
                    group.update(max_momentum=float(high), base_momentum=float(low))
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        step = self.last_epoch
        self._require(
            step <= self.total_steps, f"tried to step {step} times, past {self.total_steps} total steps"
        )
        phases: list[Any] = list(itertools.pairwise(self._corners))
        start, end = next((phase for phase in phases if step <= phase[1][0]), phases[-1])
        share = (step - start[0]) / (end[0] - start[0]) if end[0] != start[0] else 1.0
        if self._anneal_func_type == "cos":
            share = (1 - math.cos(math.pi * share)) / 2
        rates = []
        for group in self.optimizer.param_groups:
            rates.append((1 - share) * group[start[1]] + share * group[end[1]])
            if self.cycle_momentum:
                momentum = (1 - share) * group[start[2]] + share * group[end[2]]
                if "betas" in group:
                    group["betas"] = momentum, group["betas"][1]
                else:
                    group["momentum"] = momentum
        return rates


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rates by `factor` once `step(metric)` has seen more than `patience` steps of no gain.

    A gain must beat the best metric so far by `threshold`, as a share of it ("rel") or outright ("abs").
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: _PerGroup = 0,
        eps: float = 1e-8,
    ) -> None:
        self._attach(optimizer)
        self._require(mode in ("min", "max"), f"mode must be 'min' or 'max', not {mode!r}")
        self._require(threshold_mode in ("rel", "abs"), "threshold_mode must be 'rel' or 'abs'")
        self._require(0 <= factor < 1, f"factor must be in [0, 1), not {factor}")
        self.mode = mode
        self.factor = float(factor)
        self.patience = int(patience)
        self.threshold = float(threshold)
        self.threshold_mode = threshold_mode
        self.cooldown = int(cooldown)
        self.min_lrs = [float(rate) for rate in self._per_group("min_lr", min_lr)]
        self.eps = float(eps)
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0
        self._last_lr = self._rates()

    def _is_gain(self, metric: float) -> bool:
        margin = self.threshold if self.mode == "max" else -self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return metric > bar if self.mode == "max" else metric < bar

    def step(self, metrics: SupportsFloat) -> None:  # type: ignore[override]
        metric = float(metrics)
        self.last_epoch += 1
        self.num_bad_epochs += 1
        if self._is_gain(metric):
            self.best, self.num_bad_epochs = metric, 0
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
            self.num_bad_epochs = 0
        rates = self._rates()
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            # One floor for all groups also serves those that were added later.
            floors = self._per_group(
                "min_lr", self.min_lrs[0] if len(set(self.min_lrs)) == 1 else self.min_lrs
            )
            lowered = [max(rate * self.factor, floor) for rate, floor in zip(rates, floors, strict=True)]
            rates = [new if old - new > self.eps else old for old, new in zip(rates, lowered, strict=True)]
        self._set_rates(rates)


_LRScheduler = LRScheduler  # the name that many scripts subclass
