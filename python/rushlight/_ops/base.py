"""What the tape needs to know about an operation."""

from collections.abc import Sequence
from typing import Any, TypeAlias, cast

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Shape: TypeAlias = tuple[int, ...]
Gradients: TypeAlias = Sequence[Array | None]

# How a result relates to the memory of the first input.
NEW = 0
VIEW = 1
STAND_IN = 2  # a copy where PyTorch would give a view; a write through it raises


class Op:
    """One application of an operation. `forward` keeps on `self` whatever `backward` reads."""

    name = "operation"
    reads = cast("tuple[int, ...]", ())  # the inputs that must not change before `backward`
    reads_result = False
    memory = NEW
    fresh_gradients = False  # whether `backward` gives arrays that nothing else refers to

    def forward(self, *arrays: Any) -> Array:
        raise NotImplementedError

    def backward(self, grad: Array, needs: Sequence[bool]) -> Gradients:
        """One gradient per input, in the input's shape; None is enough where `needs` is false.

        `grad` may be shared or broadcast, and must not be written.
        """
        raise NotImplementedError

    def backward_in_place(
        self, grad: Array, needs: Sequence[bool], owned: bool, total: Array | None
    ) -> Gradients:
        """`backward` for operations that can save a pass over memory.

        If `owned`, `grad` may be overwritten. `total`, if given, is what the first input has
        gathered so far: an operation that adds its share into it returns it as the first gradient.
        """
        return self.backward(grad, needs)

    def options(self) -> dict[str, Any]:
        """The arguments that are not tensors, for readers of a recorded forward pass."""
        return {}
