"""Multilayer perceptrons with the parameters and attributes of scikit-learn's."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from scipy import special
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import check_scalar

from rushlight import nn
from rushlight._ops.base import Array
from rushlight._tensor import Tensor, as_input
from rushlight.sklearn._classifier import Classifier
from rushlight.sklearn._network import Network, Samples, Task

# Fewer rows may take the matrix-vector kernel, which adds in another order.
_FEWEST_ROWS = 16

_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "identity": nn.Identity,
    "logistic": nn.Sigmoid,
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
}


@dataclass(eq=False, repr=False)
class _MLP(Network):
    hidden_layer_sizes: int | Sequence[int] = (100,)
    activation: str = "relu"
    _: KW_ONLY
    dropout: float = 0.0
    batch_norm: bool = False

    @property
    def coefs_(self) -> list[Array]:
        """Each layer's weights (inputs, outputs), sharing memory with the model."""
        return [layer.weight.detach().numpy().T for layer in self._linear_layers()]

    @property
    def intercepts_(self) -> list[Array]:
        return [layer.bias.detach().numpy() for layer in self._linear_layers()]

    @property
    def n_layers_(self) -> int:
        """Counting the input."""
        return len(self._linear_layers()) + 1

    def _outputs(self, x: Any) -> Array:
        """As float64, of which scikit-learn expects the same digits for a row alone and in a batch."""
        rows = x.shape[0]
        padded = x if rows >= _FEWEST_ROWS else x[np.arange(_FEWEST_ROWS) % rows]
        return super()._outputs(padded)[:rows].astype(np.float64)

    def _linear_layers(self) -> list[Any]:
        return [layer for layer in self.model_.children() if isinstance(layer, nn.Linear)]

    def _hidden_sizes(self) -> list[int]:
        sizes = np.atleast_1d(self.hidden_layer_sizes).tolist()
        return [check_scalar(size, "hidden_layer_sizes", Integral, min_val=1) for size in sizes]

    def _check_parameters(self) -> None:
        super()._check_parameters()
        self._check_choice("activation", *_ACTIVATIONS)
        self._check_choice("batch_norm", True, False)
        check_scalar(self.dropout, "dropout", Real, min_val=0, max_val=1, include_boundaries="left")

    def _build(self, x: Any) -> nn.Module:
        if self.batch_norm and 1 in (x.shape[0], self.batch_size):
            raise ValueError(f"{type(self).__name__}: batch_norm needs more than 1 sample in a batch")
        widths = [x.shape[1], *self._hidden_sizes()]
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise(widths):
            layers.append(self._linear(inputs, outputs))
            if self.batch_norm:
                layers.append(nn.BatchNorm1d(outputs))
            layers.append(_ACTIVATIONS[self.activation]())
            if self.dropout:
                layers.append(nn.Dropout(self.dropout))
        return nn.Sequential(*layers, self._linear(widths[-1], self.n_outputs_))

    def _linear(self, inputs: int, outputs: int) -> nn.Linear:
        """With Glorot's uniform initialisation, as scikit-learn has it."""
        layer = nn.Linear(inputs, outputs)
        bound = math.sqrt((2 if self.activation == "logistic" else 6) / (inputs + outputs))
        for parameter in layer.parameters():
            nn.init.uniform_(parameter, -bound, bound)
        return layer


@dataclass(eq=False, repr=False)
class MLPClassifier(Classifier, _MLP):
    """scikit-learn's `MLPClassifier`, with the solvers "adam" and "sgd".

    Beyond it: `batch_norm` before each hidden activation and `dropout` after it; `class_weight`, a dict
    or "balanced"; and `fit(..., X_val=, y_val=)`. The network is `model_`, and gives logits.
    """

    @property
    def out_activation_(self) -> str:
        return "softmax" if self._has_softmax() else "logistic"


def _half_poisson_deviance(log_mean: Tensor, counts: Tensor) -> Tensor:
    y = counts._value()
    return log_mean.exp() - counts * log_mean + as_input(special.xlogy(y, y) - y)


@dataclass(eq=False, repr=False, kw_only=True)
class MLPRegressor(RegressorMixin, _MLP):
    """scikit-learn's `MLPRegressor`, with the solvers "adam" and "sgd".

    Beyond it: `batch_norm` before each hidden activation and `dropout` after it, and
    `fit(..., X_val=, y_val=)`. The network is `model_`; with `loss="poisson"` it gives the logarithm.
    """

    loss: str = "squared_error"

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch on these rows."""
        return self._partial_fit(X, y, sample_weight)

    def predict(self, X: Any) -> Array:
        """(N,) for one target, or else (N, targets)."""
        means = self._means(self._checked_outputs(X))
        return means.ravel() if self.n_outputs_ == 1 else means

    def _means(self, outputs: Array) -> Array:
        return np.exp(outputs) if self.loss == "poisson" else outputs

    def _check_parameters(self) -> None:
        super()._check_parameters()
        self._check_choice("loss", "squared_error", "poisson")

    def _learn_targets(self, y: Array, classes: Any) -> None:
        self.out_activation_ = "exp" if self.loss == "poisson" else "identity"
        self.n_outputs_ = math.prod(y.shape[1:])

    def _encode(self, y: Array) -> Array:
        targets = y.reshape(len(y), -1).astype(np.float32)
        if targets.shape[1] != self.n_outputs_:
            raise ValueError(f"y has {targets.shape[1]} columns, but {self.n_outputs_} were fitted before")
        if self.loss == "poisson" and targets.min() < 0:
            raise ValueError(f"loss='poisson' needs targets that are not negative, but y has {targets.min()}")
        return targets

    def _task(self) -> Task:
        if self.loss == "poisson":
            return Task(_half_poisson_deviance, self.n_outputs_, self.n_outputs_)
        return Task(nn.MSELoss(), self.n_outputs_ / 2, 1 / 2)

    def _validation_score(self, samples: Samples) -> float:
        return float(
            r2_score(samples.y, self._means(self._outputs(samples.x)), sample_weight=samples.weights)
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
