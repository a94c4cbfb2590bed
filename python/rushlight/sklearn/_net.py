"""Any module as a classifier."""

from __future__ import annotations

import copy
import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from rushlight import nn, training
from rushlight.sklearn._classifier import Classifier


@dataclass(eq=False, repr=False)
class NetClassifier(Classifier):
    """Trains a module that gives one logit or log-probability per class, or one logit for two classes.

    module: a module, which is copied with its weights and never changed; or a function that makes one
        under `random_state`. If it needs arguments, it gets `(inputs, classes)`, where `inputs` is a
        sample's first size: its number of features or channels.
    input_shape: the shape, such as (1, 8, 8), that each flat row takes. X may also have that shape itself.

    The other parameters are those of `MLPClassifier`. The trained network is `model_`.
    """

    module: nn.Module | Callable[..., nn.Module]
    _: KW_ONLY
    input_shape: Sequence[int] | None = None

    def _read(self, *data: Any, reset: bool = False, **checks: Any) -> Any:
        read = super()._read(*data, reset=reset, allow_nd=True, accept_sparse=False)
        x = read if len(data) == 1 else read[0]
        shape = x.shape[1:] if self.input_shape is None else tuple(self.input_shape)
        if math.prod(shape) != math.prod(x.shape[1:]):
            raise ValueError(f"NetClassifier: samples of shape {x.shape[1:]} do not make input_shape={shape}")
        x = x.reshape(len(x), *shape)
        return x if len(data) == 1 else (x, read[1])

    def _build(self, x: Any) -> nn.Module:
        classes = len(self.classes_)
        model: object = copy.deepcopy(self.module)
        if callable(model) and not isinstance(model, nn.Module):
            model = model(x.shape[1], classes) if _needs_arguments(model) else model()
        if not isinstance(model, nn.Module):
            raise TypeError(f"NetClassifier: module must be an nn.Module or make one, not {model!r}")
        shape = training.predict(model, x[:2]).shape[1:]
        if shape != (classes,) and not (self.n_outputs_ == 1 and shape in ((), (1,))):
            raise ValueError(
                f"NetClassifier: y has {classes} classes, but the module's outputs have shape {shape}"
            )
        self.n_outputs_ = math.prod(shape)
        return model

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.input_tags.sparse = False
        return tags


def _needs_arguments(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return True
    return False
