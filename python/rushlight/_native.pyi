"""The C++ core. Arrays may have any real dtype and any strides; results are float32 from the pool.

A bad argument raises ValueError or TypeError. Images are (N, C, H, W) or (N, C, W), and those that
come back are channels-last in memory.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from rushlight._ops.base import Array, Shape
from rushlight._ops.chain import Pool, Stages
from rushlight._ops.numerics import Gathering
from rushlight._ops.weighted import Geometry

class WeightCache:
    """Keeps a weight in the form that its kernel reads. Drop it when the weight changes."""

def instruction_set() -> str: ...
def instruction_sets() -> list[str]:
    """Those that this build has and this CPU runs, narrowest first."""

def use_instruction_set(name: str) -> None: ...
def use_convolution(algorithm: Literal["auto", "im2col", "winograd"]) -> None:
    """For tests: force an algorithm wherever it applies."""

def get_num_threads() -> int: ...
def set_num_threads(count: int) -> None: ...
def pool_statistics() -> dict[str, int]:
    """`allocations` from the system so far, and bytes now `in_use` and `idle`."""

def tracked_view(array: Array) -> Array:
    """A view that every further view keeps alive, so that one weak reference follows them all."""

def channels_last(x: Array, copy: bool) -> Array: ...
def empty(shape: Shape, dtype: np.dtype[Any], model: Array | None) -> Array:
    """Row-major, or with its axes in the memory order of `model` if that has as many."""

def is_plain(x: Array) -> bool:
    """Whether it is an aligned array of bool, uint8, int64, float32 or float64, with at most 8 axes."""

class Program:
    """A formula for plain inputs of these dtypes, estimated at `cycles` per element.

    A step is (a ufunc, "select" or "convert"; its arguments; the dtype of its result). Arguments count
    through the inputs and then the steps. The last step gives the result; with none, that is the one input.
    """

    def __init__(self, inputs: tuple[np.dtype[Any], ...], steps: tuple[Any, ...], cycles: float) -> None: ...

def evaluate(program: Program, inputs: tuple[Array, ...], out: Array | None) -> Array | None:
    """None if the arrays do not suit the program, do not broadcast, or overlap `out` without being it."""

def reduce(kind: Gathering, x: Array, axes: Shape, divisor: float, wide: bool) -> Array:
    """Of plain floats. The axes are kept. The result is float64 if `x` is, or if `wide`."""

def running_sum(x: Array, axis: int) -> Array: ...
def first_outside(integers: Array, size: int) -> int | None:
    """The first that is not in [0, size), if there is one."""

def join(arrays: tuple[Array, ...], axis: int, new_axis: bool, as_first: bool) -> Array | None:
    """`np.stack` if `new_axis`, else `np.concatenate`, whose result may be laid out as the first array.

    None unless the arrays are plain, and their dtypes and shapes fit.
    """

def take(x: Array, indices: Array, axis: int, wraps: bool) -> Array:
    """Of a plain array: the slices at a vector of indices or, given more axes, `np.take_along_axis`.

    Negative indices count from the end if `wraps`. Any that is out of range raises IndexError.
    """

def take_backward(total: Array, indices: Array, axis: int, grad: Array) -> None:
    """Add `grad` to `total` at the places that `take` reads."""

def rank(x: Array, axis: int, descending: bool, count: int) -> Array:
    """Of plain float32: the first `count` positions of a stable sort along `axis`, NaN being largest."""

def draw(distribution: Literal["uniform", "normal"], key: int, count: int) -> Array: ...
def permutation(key: int, count: int) -> Array: ...
def matmul(a: Array, b: Array) -> Array:
    """(M, K) @ (K, N), or (B, M, K) @ (B, K, N)."""

def linear_shape(x: Array, weight: Array, bias: Array | None) -> Shape: ...
def linear_forward(
    x: Array, weight: Array, bias: Array | None, after: Stages | None, cache: WeightCache | None
) -> Array: ...
def linear_backward(
    x: Array, weight: Array, grad: Array, needs: Sequence[bool]
) -> Sequence[Array | None]: ...
def conv_shape(x: Shape, weight: Shape, bias: Shape | None, geometry: Geometry) -> Shape: ...
def conv_forward(
    x: Array,
    weight: Array,
    bias: Array | None,
    geometry: Geometry,
    before: Stages | None,
    after: Stages | None,
    cache: WeightCache | None,
) -> Array: ...
def conv_forward_with_moments(
    x: Array,
    weight: Array,
    bias: Array | None,
    geometry: Geometry,
    before: Stages | None,
    cache: WeightCache | None,
) -> tuple[Array, Array]: ...
def conv_sequence(x: Array, layers: list[tuple[Any, ...]]) -> Array:
    """Convolutions in turn, each given by the arguments of `conv_forward` after `x`."""

def conv_backward(
    x: Array,
    weight: Array,
    geometry: Geometry,
    before: Stages | None,
    grad: Array,
    needs: Sequence[bool],
    total: Array | None,
) -> Sequence[Array | None]: ...
def moments(x: Array) -> Array:
    """float64 (2, C): the mean and the biased variance of each channel."""

def norm_coefficients(
    shape: Shape,
    moments: Array | None,
    running_mean: Array | None,
    running_var: Array | None,
    weight: Array | None,
    bias: Array | None,
    momentum: float,
    eps: float,
) -> Array:
    """Batch norm as per-channel numbers. Given `moments`, it uses them and updates the running ones."""

def pool_shape(x: Shape, window: Pool) -> Shape: ...
def chain_forward(source: Array, stages: Stages, keep_winners: bool) -> tuple[Array, Array | None]: ...
def chain_backward(
    source: Array, stages: Stages, winners: Array | None, grad: Array, needs: Sequence[bool], overwrite: bool
) -> Sequence[Array | None]: ...
def softmax_forward(x: Array, axis: int, log: bool) -> Array: ...
def softmax_backward(result: Array, grad: Array, axis: int, log: bool) -> Array: ...
def pointwise_loss(
    kind: Literal["bce_with_logits", "bce", "mse", "l1"],
    x: Array,
    target: Array,
    weight: Array | None,
    pos_weight: Array | None,
    reduction: Literal["none", "mean", "sum"],
    with_grad: bool,
) -> tuple[Array, Array | None]:
    """The loss and its gradient by `x`, element by element if not reduced. All have the shape of `x`."""

def class_loss(
    x: Array,
    labels: Array,
    weight: Array | None,
    ignore_index: int,
    label_smoothing: float,
    softmax: bool,
    reduction: Literal["none", "mean", "sum"],
    with_grad: bool,
) -> tuple[Array, Array | None]:
    """Cross-entropy of x (N, C, d...) and labels (N, d...); without `softmax`, x holds log-probabilities.

    The gradient is of the reduced loss or, label by label, of the unreduced ones.
    """

def optimizer_step(
    rule: Literal["sgd", "adam", "rmsprop"], settings: tuple[Any, ...], slots: list[tuple[Any, ...]]
) -> None:
    """Update all parameters in place, by PyTorch's formulas. State that is not in use is None.

    sgd      settings (lr, weight_decay, maximize, momentum, dampening, nesterov)
             slot (parameter, grad, None, momentum_buffer)
    adam     settings (lr, weight_decay, maximize, beta1, beta2, eps, decoupled_weight_decay)
             slot (parameter, grad, step, exp_avg, exp_avg_sq, max_exp_avg_sq)
    rmsprop  settings (lr, weight_decay, maximize, alpha, eps, momentum)
             slot (parameter, grad, step, square_avg, momentum_buffer, grad_avg)

    `step` is an array of one element, which is incremented first.
    """

def warp(images: Array, transforms: Array, height: int, width: int, scale: Array, shift: Array) -> Array:
    """Resample each of (N, C, H, W) images, uint8 ones with no float copy, then `* scale + shift` (C,).

    transforms (N, 2, 3) take an output pixel's (x, y, 1) to the source's (x, y), with pixel centres
    at whole numbers. Sampling is bilinear, and the source is zero outside.
    """
