"""What all the estimators share: scikit-learn's training parameters, turned into a call of `fit`."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from rushlight import nn, optim, training
from rushlight._ops.base import Array
from rushlight._random import private_stream
from rushlight.sklearn._monitor import Monitor
from rushlight.training._objective import Loss

AUTO_BATCH_SIZE = 200  # as in scikit-learn

# Each parameter's type, its bounds, and which of those it may equal.
_RANGES: dict[str, tuple[type, float, float, str]] = {
    "alpha": (Real, 0, math.inf, "left"),
    "learning_rate_init": (Real, 0, math.inf, "neither"),
    "power_t": (Real, 0, math.inf, "left"),
    "max_iter": (Integral, 1, math.inf, "left"),
    "tol": (Real, 0, math.inf, "left"),
    "momentum": (Real, 0, 1, "both"),
    "validation_fraction": (Real, 0, 1, "left"),
    "beta_1": (Real, 0, 1, "left"),
    "beta_2": (Real, 0, 1, "left"),
    "epsilon": (Real, 0, math.inf, "neither"),
    "n_iter_no_change": (Real, 1, math.inf, "both"),
}


class Task(NamedTuple):
    """Our losses average over the outputs, where scikit-learn's add them up or carry a half."""

    loss: Loss
    gradient_factor: float = 1  # our gradient times this is scikit-learn's
    loss_factor: float = 1  # and likewise for the loss


class Samples(NamedTuple):
    x: Any
    y: Array  # as the loss takes it
    weights: Array | None


class _SparseRows:
    """A sparse matrix and its targets, as a dataset that is made dense a batch at a time."""

    def __init__(self, x: Any, y: Array) -> None:
        self.x, self.y = x, y

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, index: int) -> tuple[Array, Array]:
        return self.x[[index]].toarray()[0], self.y[index]

    def get_batch(self, indices: Array) -> tuple[Array, Array]:
        return self.x[indices].toarray(), self.y[indices]


@dataclass(eq=False, repr=False, kw_only=True)
class Network(BaseEstimator):
    solver: str = "adam"
    alpha: float = 1e-4
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 1e-3
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: Any = None
    tol: float = 1e-4
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: float = 10

    def _build(self, x: Any) -> nn.Module:
        """A new model for these inputs."""
        raise NotImplementedError

    def _task(self) -> Task:
        raise NotImplementedError

    def _learn_targets(self, y: Array, classes: Any) -> None:
        """Note what kind of targets there are, at the start of a fresh fit."""
        raise NotImplementedError

    def _encode(self, y: Array) -> Array:
        raise NotImplementedError

    def _validation_score(self, samples: Samples) -> float:
        raise NotImplementedError

    def _weigh(self, y: Array, weights: Array | None) -> Array | None:
        return weights

    def _read(self, *data: Any, reset: bool = False, **checks: Any) -> Any:
        """X, or X and y, checked as scikit-learn does."""
        checks = {"dtype": np.float32, "accept_sparse": "csr", **checks}
        if len(data) == 2:
            checks = {"multi_output": True, "y_numeric": not is_classifier(self), **checks}
        return validate_data(self, *data, reset=reset, **checks)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, X_val: Any = None, y_val: Any = None) -> Self:
        """Train for at most `max_iter` epochs. `X_val` and `y_val` turn on early stopping, on those rows."""
        if (X_val is None) != (y_val is None):
            raise ValueError("fit: X_val and y_val must be given together")
        samples = self._begin(X, y, sample_weight, fresh=not (self.warm_start and hasattr(self, "model_")))
        held_out = None
        if X_val is not None:
            X_val, y_val = self._read(X_val, y_val)
            held_out = Samples(X_val, self._encode(y_val), None)
        elif self.early_stopping:
            samples, held_out = self._split(samples)
        self._optimizer = self._new_optimizer()
        if not self._train(samples, held_out, self.max_iter):
            message = f"{type(self).__name__} reached max_iter={self.max_iter} before it converged"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        if self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True")
        fresh = not hasattr(self, "model_")
        samples = self._begin(X, y, sample_weight, fresh, classes)
        if fresh:
            self._optimizer = self._new_optimizer()
        self._train(samples, None, 1)
        return self

    def _check_parameters(self) -> None:
        for name, (kind, low, high, closed) in _RANGES.items():
            value = getattr(self, name)
            if math.isnan(
                check_scalar(value, name, kind, min_val=low, max_val=high, include_boundaries=closed)
            ):
                raise ValueError(f"{type(self).__name__}: {name} must be a number, not NaN")
        if self.batch_size != "auto":
            check_scalar(self.batch_size, "batch_size", Integral, min_val=1)
        self._check_choice("solver", "adam", "sgd")
        self._check_choice("learning_rate", "constant", "invscaling", "adaptive")
        self._check_choice("shuffle", True)

    def _check_choice(self, name: str, *choices: object) -> None:
        if getattr(self, name) not in choices:
            offered = " or ".join(map(repr, choices))
            raise ValueError(f"{type(self).__name__}: {name} must be {offered}, not {getattr(self, name)!r}")

    def _begin(self, X: Any, y: Any, sample_weight: Any, fresh: bool, classes: Any = None) -> Samples:
        self._check_parameters()
        if fresh:  # a fit that fails must not leave the old model with the new classes or columns
            self.__dict__.pop("model_", None)
        X, y = self._read(X, y, reset=fresh)
        if fresh:
            self._learn_targets(y, classes)
        if sample_weight is not None:
            sample_weight = _check_sample_weight(sample_weight, X, ensure_non_negative=True)
        samples = Samples(X, self._encode(y), self._weigh(y, sample_weight))
        if fresh:
            self._seeds = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
            with private_stream(self._next_seed()):
                self.model_ = self._build(X)
            self.loss_curve_: list[float] = []
            self.t_ = 0
        return samples

    def _next_seed(self) -> int:
        return int(self._seeds.integers(2**31 - 1))

    def _split(self, samples: Samples) -> tuple[Samples, Samples]:
        x, y, weights = samples
        strata = y.ravel() if is_classifier(self) and y.size == len(y) else None
        parts = train_test_split(
            np.arange(len(y)),
            test_size=self.validation_fraction,
            stratify=strata,
            random_state=self._next_seed(),
        )
        if len(parts[1]) < 2:
            raise ValueError(
                "fit: the validation set is too small; raise validation_fraction, or bring more rows"
            )
        kept, held = (Samples(x[rows], y[rows], None if weights is None else weights[rows]) for rows in parts)
        return kept, held

    def _new_optimizer(self) -> optim.Optimizer:
        """The penalty is the weight decay of the first group, so it costs no pass of its own."""
        parameters = list(self.model_.parameters())
        groups = [{"params": [p for p in parameters if (p.ndim > 1) is decays]} for decays in (True, False)]
        factor, rate = self._task().gradient_factor, self.learning_rate_init
        if self.solver == "adam":
            return optim.Adam(groups, rate, (self.beta_1, self.beta_2), self.epsilon / factor)
        nesterov = self.nesterovs_momentum and self.momentum > 0
        return optim.SGD(groups, rate * factor, self.momentum, nesterov=nesterov)

    def _train(self, samples: Samples, held_out: Samples | None, epochs: int) -> bool:
        """Returns whether it converged."""
        x, y, weights = samples
        task = self._task()
        batch_size = min(len(y), AUTO_BATCH_SIZE if isinstance(self.batch_size, str) else self.batch_size)
        self._optimizer.param_groups[0]["weight_decay"] = self.alpha / batch_size / task.gradient_factor
        monitor = Monitor(self, len(y), held_out)
        training.fit(
            self.model_,
            _SparseRows(x, y) if sparse.issparse(x) else (x, y),
            loss=task.loss,
            optimizer=self._optimizer,
            epochs=epochs,
            batch_size=batch_size,
            sample_weight=weights,
            seed=self._next_seed(),
            progress=False,
            callbacks=monitor,
        )
        if monitor.best_weights is not None:
            self.model_.load_state_dict(monitor.best_weights)
        self.n_iter_, self.loss_ = monitor.epochs, self.loss_curve_[-1]
        self.best_loss_ = min(self.loss_curve_) if held_out is None else None
        self.validation_scores_ = None if held_out is None else monitor.scores
        self.best_validation_score_ = None if held_out is None else monitor.best
        return monitor.converged

    def _outputs(self, x: Any) -> Array:
        """The model's raw outputs (N, outputs) for inputs that are already checked."""
        rows = _SparseRows(x, np.zeros(x.shape[0])) if sparse.issparse(x) else x
        return training.predict(self.model_, rows).reshape(x.shape[0], -1)

    def _checked_outputs(self, X: Any) -> Array:
        check_is_fitted(self)
        return self._outputs(self._read(X))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
