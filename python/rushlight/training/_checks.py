"""Checks that the entry points share."""

from __future__ import annotations

import numpy as np

from rushlight import nn
from rushlight._tensor import Tensor


def check_model(model: object, operation: str) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"{operation}: the model must be an nn.Module, not {type(model).__name__}")


def checked_count(value: object, operation: str, name: str, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{operation}: {name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def checked_output(output: object, operation: str, rows: int | None = None) -> Tensor:
    if not isinstance(output, Tensor):
        raise TypeError(f"{operation}: the model must return one tensor, not {type(output).__name__}")
    if rows is None or output._shape()[:1] == (rows,):
        return output
    if rows == 1:  # the model's `squeeze()` took the batch axis too
        return output.unsqueeze(0)
    raise ValueError(f"{operation}: the model turned {rows} rows into an output of shape {output._shape()}")
