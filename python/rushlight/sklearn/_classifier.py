"""Between class labels and a network's logits."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse, special
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets, type_of_target, unique_labels
from sklearn.utils.validation import column_or_1d

from rushlight import nn
from rushlight._ops.base import Array
from rushlight.sklearn._network import Network, Samples, Task


@dataclass(eq=False, repr=False, kw_only=True)
class Classifier(ClassifierMixin, Network):
    """`n_outputs_` logits: one per class, or one for two classes, or one per label if rows have several."""

    class_weight: Any = None

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Train for one epoch on these rows. The first call needs `classes`, every label that will occur."""
        if not hasattr(self, "model_"):
            if classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit")
        elif classes is not None and not np.array_equal(unique_labels(classes), self.classes_):
            raise ValueError(f"partial_fit: classes={classes!r} is not the same as before: {self.classes_!r}")
        return self._partial_fit(X, y, sample_weight, classes)

    def predict(self, X: Any) -> Array:
        logits = self._checked_outputs(X)
        chosen = self._choose(logits)
        return chosen if self._multilabel else self.classes_[chosen.ravel()]

    def predict_proba(self, X: Any) -> Array:
        """(N, classes), in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: Any) -> Array:
        logits = self._checked_outputs(X)
        if self.n_outputs_ == 1:
            logits = np.hstack([np.zeros_like(logits), logits])
        result: Array = special.log_expit(logits) if self._multilabel else special.log_softmax(logits, 1)
        return result

    def _read(self, *data: Any, reset: bool = False, **checks: Any) -> Any:
        if len(data) == 1:
            return super()._read(*data, reset=reset, **checks)
        x, y = super()._read(*data, reset=reset, **checks)
        y = y.toarray() if sparse.issparse(y) else y
        check_classification_targets(y)
        if y.ndim == 1 or type_of_target(y) == "multilabel-indicator":
            return x, y
        return x, column_or_1d(y, warn=True)

    def _learn_targets(self, y: Array, classes: Any) -> None:
        self._multilabel = y.ndim == 2
        self.classes_: Array = unique_labels(y if classes is None or self._multilabel else classes)
        if len(self.classes_) < 2:
            raise ValueError(f"{type(self).__name__} needs two or more classes, but got one class: {y[0]}")
        self._seen = np.zeros(len(self.classes_))  # rows of each class
        self.n_outputs_ = 1 if len(self.classes_) == 2 and not self._multilabel else len(self.classes_)

    def _has_softmax(self) -> bool:
        return self.n_outputs_ > 1 and not self._multilabel

    def _task(self) -> Task:
        if self._has_softmax():
            return Task(nn.CrossEntropyLoss())
        return Task(nn.BCEWithLogitsLoss(), self.n_outputs_, self.n_outputs_)

    def _encode(self, y: Array) -> Array:
        """int64 (N,) places in `classes_`, or with several labels a row (N, labels) of 0 and 1."""
        if y.shape[1:] != (self.classes_.shape if self._multilabel else ()):
            raise ValueError(f"y has shape {y.shape}, which is not the kind of target that was fitted before")
        if self._multilabel:
            return (y > 0).astype(np.float32)
        labels, places = np.unique(y, return_inverse=True)
        known = {label: place for place, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in labels.tolist() if label not in known]:
            raise ValueError(
                f"y has labels {unknown} that are not among the classes {self.classes_.tolist()}"
            )
        return np.array([known[label] for label in labels.tolist()], np.int64)[places]

    def _weigh(self, y: Array, weights: Array | None) -> Array | None:
        if self.class_weight is None:
            return weights
        class_weight = self.class_weight
        if class_weight == "balanced" and not self._multilabel:  # over all calls of `partial_fit`
            self._seen = self._seen + np.bincount(self._encode(y), minlength=len(self._seen))
            shares = self._seen.sum() / np.count_nonzero(self._seen) / np.maximum(self._seen, 1)
            class_weight = dict(zip(self.classes_.tolist(), shares, strict=True))
        if isinstance(class_weight, dict):  # these rows may lack some of the classes
            absent = set(self.classes_.tolist()) - set(y.ravel().tolist())
            class_weight = {label: weight for label, weight in class_weight.items() if label not in absent}
        by_class: Array = compute_sample_weight(class_weight, y)
        return by_class if weights is None else by_class * weights

    def _choose(self, logits: Array) -> Array:
        return logits.argmax(1) if self._has_softmax() else (logits > 0).astype(np.int64)

    def _validation_score(self, samples: Samples) -> float:
        right = self._choose(self._outputs(samples.x)).reshape(samples.y.shape) == samples.y
        return float(np.average(right.all(1) if self._multilabel else right, weights=samples.weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
