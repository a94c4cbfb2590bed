"""Loading a `state_dict`: all of it or none."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from rushlight._ops.numerics import OperandError
from rushlight._tensor import Tensor


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not any(self):
            return "<All keys matched successfully>"
        return f"IncompatibleKeys(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"


def load_state(
    owner: str, targets: Mapping[str, Tensor], sources: Mapping[str, Any], strict: bool
) -> IncompatibleKeys:
    if not isinstance(sources, Mapping):
        raise TypeError(f"load_state_dict: expected a dict of tensors, not a {type(sources).__name__}")
    # Like PyTorch, accept weights that were saved before batch norm counted its batches.
    missing = [key for key in targets if key not in sources and key.split(".")[-1] != "num_batches_tracked"]
    unexpected = [key for key in sources if key not in targets]
    faults = []
    if strict and missing:
        faults.append(f"Missing key(s): {', '.join(map(repr, missing))}")
    if strict and unexpected:
        faults.append(f"Unexpected key(s): {', '.join(map(repr, unexpected))}")
    writes = []
    for key, target in targets.items():
        if key not in sources:
            continue
        source = sources[key]
        array = source._value() if isinstance(source, Tensor) else np.asarray(source)
        if array.dtype.kind not in "biuf":
            faults.append(f"{key} must be a tensor or an array of numbers, not {type(source).__name__}")
        elif array.shape != target.shape:
            faults.append(f"size mismatch for {key}: got shape {array.shape}, expected {target.shape}")
        elif not target._value().flags.writeable:
            faults.append(f"{key} is read-only in the model")
        else:
            writes.append((target, array.astype(target.dtype)))  # a copy: it may be another target's memory
    if faults:
        raise OperandError("\n  ".join([f"load_state_dict: the state does not fit {owner}:", *faults]))
    for target, array in writes:
        np.copyto(target._writable(), array)
    return IncompatibleKeys(missing, unexpected)
