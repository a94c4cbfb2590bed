"""Putting a model in training or evaluation mode for a while."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rushlight import nn

_lock = threading.RLock()
_evaluations: dict[int, list[evaluating]] = {}  # by model, those under way


def check_model(model: object, operation: str) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"{operation}: the model must be an nn.Module, not {type(model).__name__}")


def _modes(model: nn.Module) -> list[tuple[nn.Module, bool]]:
    return [(module, module.training) for module in model.modules()]


def _restore(found: list[tuple[nn.Module, bool]]) -> None:
    model, mode = found[0]
    if model.training != mode:
        model.train(mode)  # a subclass may keep more than the flag
    for module, mode in found:
        if module.training != mode:
            module.training = mode


class evaluating:
    """Evaluation mode until the last of the threads that asked for it is done."""

    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self.found: list[tuple[nn.Module, bool]] | None = None  # None if there is nothing to restore

    def __enter__(self) -> None:
        with _lock:
            others = _evaluations.get(id(self.model), [])
            if others:
                self.found = others[0].found
            elif any(module.training for module in self.model.modules()):
                self.found = _modes(self.model)
                self.model.eval()
            _evaluations[id(self.model)] = [*others, self]

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        with _lock:
            others = [other for other in _evaluations.pop(id(self.model)) if other is not self]
            if others:
                _evaluations[id(self.model)] = others
            elif self.found is not None:
                _restore(self.found)


@contextmanager
def restoring_modes(model: nn.Module) -> Iterator[None]:
    found = _modes(model)
    try:
        yield
    finally:
        _restore(found)


@contextmanager
def training(model: nn.Module) -> Iterator[bool]:
    """Training mode, but for frozen parts. Gives whether any layer then uses batch statistics.

    Frozen are the modules that were in evaluation mode inside a model in training mode, and batch
    norms none of whose parameters require gradients: their statistics must not drift either.
    """
    found = _modes(model)
    try:
        model.train()
        batch_statistics = False
        for module, mode in found:
            if found[0][1] and not mode:
                module.training = False
            if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                trains = [tensor.requires_grad for tensor in module.parameters()]
                if trains and not any(trains):
                    module.training = False
                batch_statistics |= module.training or module.running_mean is None
        yield batch_statistics
    finally:
        _restore(found)
