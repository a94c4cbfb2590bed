"""Maximum, average and adaptive average pooling in one and two dimensions."""

from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np

from rushlight import _fusion
from rushlight._ops.base import Shape
from rushlight._ops.chain import ADAPTIVE_AVG_POOL, AVG_POOL, MAX_POOL, POOLS, Pool
from rushlight._tensor import Tensor, as_input
from rushlight.nn._arguments import Size, as_batch, count, memoized, settings, shape_error, sizes
from rushlight.nn._module import Module

OutputSize: TypeAlias = int | Sequence[int | None] | None  # None keeps the input's size


@memoized
def _window(
    kind: int,
    rank: int,
    kernel: Size,
    stride: Size | None,
    padding: Size,
    dilation: Size,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor: int | None,
    return_indices: bool,
) -> Pool:
    owner = f"{POOLS[kind]}{rank}d"
    if return_indices:
        raise ValueError(f"{owner}: return_indices is not supported")

    def pair(name: str, value: Size, least: int) -> tuple[int, int]:
        numbers = sizes(owner, name, value, rank, least)
        return numbers[0] if rank == 2 else least, numbers[-1]

    extent, margin = pair("kernel_size", kernel, 1), pair("padding", padding, 0)
    if 2 * margin[0] > extent[0] or 2 * margin[1] > extent[1]:
        raise ValueError(f"{owner}: padding {padding} is more than half of kernel_size {kernel}")
    step = extent if stride is None or not np.size(stride) else pair("stride", stride, 1)
    divisor = 0 if divisor is None else count(owner, "divisor_override", divisor, 1)
    spacing = pair("dilation", dilation, 1)
    return kind, *extent, *step, *margin, *spacing, bool(ceil_mode), bool(count_include_pad), divisor


@memoized
def _adaptive_window(rank: int, output_size: Any, shape: Shape) -> Pool:
    wanted = list(output_size) if np.ndim(output_size) else [output_size] * rank
    if len(wanted) == rank:
        present = ((1,) * rank + shape)[-rank:]
        wanted = [have if want is None else want for want, have in zip(wanted, present, strict=True)]
    size = sizes(f"adaptive_avg_pool{rank}d", "output_size", wanted, rank, 1)
    return ADAPTIVE_AVG_POOL, size[0] if rank == 2 else 1, size[-1], 1, 1, 0, 0, 1, 1, False, False, 0


def _pool(layer: Module | None, rank: int, input: Any, window: Pool) -> Tensor:
    x = as_input(input)
    batched = len(x._shape()) == rank + 2
    try:
        result: Tensor = _fusion.pool(x if batched else as_batch(x, rank), window)
    except ValueError as error:
        raise shape_error(layer or f"{POOLS[window[0]]}{rank}d", x, error) from None
    return result if batched else result.squeeze(0)


def _adaptive_pool(layer: Module | None, rank: int, input: Any, output_size: OutputSize) -> Tensor:
    x = as_input(input)
    window = _adaptive_window(rank, output_size, x._shape()[-rank:])
    if window[1:3] == (1, 1) and x._recipe is None and x.ndim == rank + 2 and x.numel():
        return x.float().mean((2, 3)[:rank], True)  # which fills its vectors whatever the layout
    return _pool(layer, rank, x, window)


def max_pool1d(
    input: Any,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor:
    """See `MaxPool1d`."""
    window = _window(
        MAX_POOL, 1, kernel_size, stride, padding, dilation, ceil_mode, False, None, return_indices
    )
    return _pool(None, 1, input, window)


def max_pool2d(
    input: Any,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor:
    """See `MaxPool2d`."""
    window = _window(
        MAX_POOL, 2, kernel_size, stride, padding, dilation, ceil_mode, False, None, return_indices
    )
    return _pool(None, 2, input, window)


def avg_pool1d(
    input: Any,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """See `AvgPool1d`."""
    window = _window(AVG_POOL, 1, kernel_size, stride, padding, 1, ceil_mode, count_include_pad, None, False)
    return _pool(None, 1, input, window)


def avg_pool2d(
    input: Any,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """See `AvgPool2d`."""
    options = (ceil_mode, count_include_pad, divisor_override, False)
    return _pool(None, 2, input, _window(AVG_POOL, 2, kernel_size, stride, padding, 1, *options))


def adaptive_avg_pool1d(input: Any, output_size: OutputSize) -> Tensor:
    """See `AdaptiveAvgPool1d`."""
    return _adaptive_pool(None, 1, input, output_size)


def adaptive_avg_pool2d(input: Any, output_size: OutputSize) -> Tensor:
    """See `AdaptiveAvgPool2d`."""
    return _adaptive_pool(None, 2, input, output_size)


class _SlidingPool(Module):
    """Each subclass sets the options that it has, and keeps these values for the rest."""

    _kind: ClassVar[int]
    _rank: ClassVar[int]
    dilation: Size = 1
    count_include_pad = False
    divisor_override: int | None = None
    return_indices = False

    def __init__(self, kernel_size: Size, stride: Size | None, padding: Size, ceil_mode: bool) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.stride = kernel_size if stride is None else stride
        self.padding = padding
        self.ceil_mode = ceil_mode
        self._window()  # refuses bad settings now, not at the first call

    def _window(self) -> Pool:
        return _window(
            self._kind,
            self._rank,
            self.kernel_size,
            self.stride,
            self.padding,
            self.dilation,
            self.ceil_mode,
            self.count_include_pad,
            self.divisor_override,
            self.return_indices,
        )

    def forward(self, input: Any) -> Tensor:
        return _pool(self, self._rank, input, self._window())

    def extra_repr(self) -> str:
        more = ("dilation", "ceil_mode") if self._kind == MAX_POOL else ()
        return settings(self, "kernel_size", "stride", "padding", *more)


class _MaxPool(_SlidingPool):
    _kind = MAX_POOL

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        self.dilation = dilation
        self.return_indices = return_indices
        super().__init__(kernel_size, stride, padding, ceil_mode)


class MaxPool1d(_MaxPool):
    """The largest value in each window of (N, C, L). `stride` defaults to `kernel_size`."""

    _rank = 1


class MaxPool2d(_MaxPool):
    """The largest value in each window of (N, C, H, W). `stride` defaults to `kernel_size`."""

    _rank = 2


class AvgPool1d(_SlidingPool):
    """The mean of each window of (N, C, L). `stride` defaults to `kernel_size`."""

    _kind, _rank = AVG_POOL, 1

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        self.count_include_pad = count_include_pad
        super().__init__(kernel_size, stride, padding, ceil_mode)


class AvgPool2d(_SlidingPool):
    """The mean of each window of (N, C, H, W), or its sum over `divisor_override`."""

    _kind, _rank = AVG_POOL, 2

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        self.count_include_pad = count_include_pad
        self.divisor_override = divisor_override
        super().__init__(kernel_size, stride, padding, ceil_mode)


class _AdaptiveAvgPool(Module):
    _rank: ClassVar[int]

    def __init__(self, output_size: OutputSize) -> None:
        super().__init__()
        self.output_size = output_size

    def forward(self, input: Any) -> Tensor:
        return _adaptive_pool(self, self._rank, input, self.output_size)

    def extra_repr(self) -> str:
        return settings(self, "output_size")


class AdaptiveAvgPool1d(_AdaptiveAvgPool):
    """Averages (N, C, L) of any length into (N, C, output_size)."""

    _rank = 1


class AdaptiveAvgPool2d(_AdaptiveAvgPool):
    """Averages (N, C, H, W) of any size into `output_size`, where None keeps the input's size."""

    _rank = 2
