"""Optimizers, and schedules for their learning rates."""

from rushlight.optim import lr_scheduler
from rushlight.optim._optimizer import Optimizer
from rushlight.optim._rules import SGD, Adam, AdamW, RMSprop

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "RMSprop", "lr_scheduler"]
