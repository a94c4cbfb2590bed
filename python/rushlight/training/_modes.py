"""Putting a model in training or evaluation mode for a while."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeAlias

from rushlight import nn

Modes: TypeAlias = list[tuple[nn.Module, bool]]
_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d)

_lock = threading.RLock()
_evaluations: dict[int, list[evaluating]] = {}  # by model, those under way


def _modes(model: nn.Module) -> Modes:
    """Walks the modules directly: `modules()` and `train()` cost more than a small model's prediction."""
    found, waiting = {id(model): (model, model.training)}, [model]
    for module in waiting:
        for child in module._child_modules.values():
            if child is not None and id(child) not in found:
                found[id(child)] = child, child.training
                waiting.append(child)
    return list(found.values())


def _set(modes: Modes) -> None:
    """Parents come first. One that overrides `train` may keep more than the flag, so it is told."""
    for module, mode in modes:
        if module.training == mode:
            continue
        if type(module).train is nn.Module.train:
            object.__setattr__(module, "training", mode)
        else:
            module.train(mode)


class evaluating:
    """Evaluation mode until the last of the threads that asked for it is done."""

    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self.found: Modes = []

    def __enter__(self) -> None:
        with _lock:
            others, found = _evaluations.get(id(self.model), []), _modes(self.model)
            if others:
                self.found = others[0].found
            elif True in [mode for _, mode in found]:
                self.found = found
                _set([(module, False) for module, _ in found])
            _evaluations[id(self.model)] = [*others, self]

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        with _lock:
            others = [other for other in _evaluations.pop(id(self.model)) if other is not self]
            if others:
                _evaluations[id(self.model)] = others
            else:
                _set(self.found)


@contextmanager
def restoring_modes(model: nn.Module) -> Iterator[None]:
    found = _modes(model)
    try:
        yield
    finally:
        _set(found)


class training:
    """Training mode, but for frozen parts. Gives whether any layer then uses batch statistics.

    Frozen are the modules that were in evaluation mode inside a model in training mode, and batch
    norms none of whose parameters require gradients: their statistics must not drift either.
    """

    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self.found = _modes(model)

    def __enter__(self) -> bool:
        was_training = self.model.training
        for module, _ in self.found:
            if not was_training or type(module).train is not nn.Module.train:
                self.model.train()
                break
        batch_statistics = False
        for module, mode in self.found:
            if was_training and not mode:
                module.training = False
            if isinstance(module, _BATCH_NORMS):
                trains = [tensor.requires_grad for tensor in module.parameters()]
                if trains and not any(trains):
                    module.training = False
                batch_statistics |= module.training or module.running_mean is None
        return batch_statistics

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        _set(self.found)
