"""scikit-learn's stopping rule and learning-rate schedules."""

from __future__ import annotations

import copy
import math
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rushlight.sklearn._network import Network, Samples

SMALLEST_RATE, RATE_DIVISOR = 1e-6, 5  # of the "adaptive" schedule


class Monitor:
    """A callback of `fit`. It also keeps the estimator's `t_` and `loss_curve_`."""

    def __init__(self, network: Network, rows: int, held_out: Samples | None) -> None:
        self.network, self.rows, self.held_out = network, rows, held_out
        self.schedule = network.learning_rate if network.solver == "sgd" else "constant"
        self.task = network._task()
        self.scores: list[float] = []  # higher is better: the validation score, or minus the loss
        self.best = -math.inf
        self.best_weights: Any = None
        self.epochs = self.stalled = 0
        self.converged = False

    def __call__(self, epoch: int, metrics: dict[str, float]) -> bool:
        network, loss = self.network, metrics["loss"] * self.task.loss_factor
        self.epochs = epoch
        network.t_ += self.rows
        network.loss_curve_.append(loss)
        score = -loss if self.held_out is None else network._validation_score(self.held_out)
        self.scores.append(score)
        if network.verbose:
            validation = "" if self.held_out is None else f", validation score = {score:.6f}"
            print(f"Iteration {epoch}, loss = {loss:.8f}{validation}")
        self.stalled = self.stalled + 1 if score < self.best + network.tol else 0
        if score > self.best:
            self.best = score
            if self.held_out is not None:
                self.best_weights = copy.deepcopy(network.model_.state_dict())
        self.converged = self.stalled > network.n_iter_no_change
        rate = metrics["lr"] / self.task.gradient_factor
        if self.schedule == "invscaling":
            self._set_rate(network.learning_rate_init / (network.t_ + 1) ** network.power_t)
        elif self.schedule == "adaptive" and self.converged and rate > SMALLEST_RATE:
            self._set_rate(rate / RATE_DIVISOR)
            self.converged, self.stalled = False, 0
        return self.converged

    def _set_rate(self, rate: float) -> None:
        for group in self.network._optimizer.param_groups:
            group["lr"] = rate * self.task.gradient_factor
