"""Convolution in one and two dimensions."""

from typing import Any, ClassVar

from rushlight import _fusion
from rushlight._autograd.variable import shape_of
from rushlight._ops.base import Shape
from rushlight._ops.weighted import Geometry
from rushlight._tensor import Tensor
from rushlight._tensor.operands import as_input
from rushlight.nn._arguments import IMAGE_AXES, Size, as_batch, count, memoized, settings, shape_error, sizes
from rushlight.nn._linear import WeightedLayer


@memoized
def _geometry(
    rank: int, weight: Shape, stride: Size, padding: Size | str, dilation: Size, groups: int
) -> Geometry:
    owner = f"conv{rank}d"
    if len(weight) != rank + 2:
        raise ValueError(f"{owner}: the weight must have {rank + 2} dimensions, but has shape {weight}")
    strides = sizes(owner, "stride", stride, rank, 1)
    dilations = sizes(owner, "dilation", dilation, rank, 1)
    if not isinstance(padding, str):
        before = after = sizes(owner, "padding", padding, rank, 0)
    elif padding == "valid":
        before = after = (0,) * rank
    elif padding != "same":
        raise ValueError(f"{owner}: padding must be numbers, 'same' or 'valid', not {padding!r}")
    elif max(strides) > 1:
        raise ValueError(f"{owner}: padding='same' needs stride 1, not {stride}")
    else:  # an odd total leaves the extra row or column at the end
        totals = [step * (size - 1) for step, size in zip(dilations, weight[2:], strict=True)]
        before, after = tuple(total // 2 for total in totals), tuple((total + 1) // 2 for total in totals)
    groups = count(owner, "groups", groups, 1)
    if rank == 1:
        return 1, strides[0], 0, before[0], 0, after[0], 1, dilations[0], groups
    return (
        strides[0],
        strides[1],
        before[0],
        before[1],
        after[0],
        after[1],
        dilations[0],
        dilations[1],
        groups,
    )


def _convolve(
    layer: object, rank: int, x: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry
) -> Tensor:
    shape = shape_of(x)
    try:
        batched = len(shape) == rank + 2
        result: Tensor = _fusion.conv(x if batched else as_batch(x, rank), weight, bias, geometry)
    except ValueError as error:
        channels = weight.shape[1] * geometry[-1]
        fits = len(shape) - rank in (1, 2) and shape[-rank - 1] == channels
        raise shape_error(
            layer, x, error if fits else f"expected (N, {channels}, {IMAGE_AXES[rank]})"
        ) from None
    return result if batched else result.squeeze(0)


def _function(rank: int, input: Any, weight: Any, bias: Any, *options: Any) -> Tensor:
    weight, bias = as_input(weight), None if bias is None else as_input(bias)
    geometry = _geometry(rank, weight._shape(), *options)
    return _convolve(f"conv{rank}d", rank, as_input(input), weight, bias, geometry)


def conv1d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    """input: (N, C, L) or (C, L); weight: (O, C / groups, K); bias: (O,)."""
    return _function(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    """input: (N, C, H, W) or (C, H, W); weight: (O, C / groups, KH, KW); bias: (O,)."""
    return _function(2, input, weight, bias, stride, padding, dilation, groups)


class _Conv(WeightedLayer):
    _rank: ClassVar[int]
    _known_geometry: Geometry | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        owner, rank = type(self).__name__, self._rank
        self.in_channels = count(owner, "in_channels", in_channels, 1)
        self.out_channels = count(owner, "out_channels", out_channels, 1)
        self.kernel_size = sizes(owner, "kernel_size", kernel_size, rank, 1)
        self.stride = sizes(owner, "stride", stride, rank, 1)
        self.padding = padding if isinstance(padding, str) else sizes(owner, "padding", padding, rank, 0)
        self.dilation = sizes(owner, "dilation", dilation, rank, 1)
        self.groups = count(owner, "groups", groups, 1)
        self.padding_mode = padding_mode
        if in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{owner}: in_channels ({in_channels}) and out_channels ({out_channels}) must both be "
                f"divisible by groups ({groups})"
            )
        shape = (self.out_channels, self.in_channels // self.groups, *self.kernel_size)
        super().__init__(shape, bias, device, dtype)
        self._geometry()  # refuses bad padding now, not at the first call
        self.reset_parameters()

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        vars(self)["_known_geometry"] = None

    def _geometry(self) -> Geometry:
        if self.padding_mode != "zeros":
            raise ValueError(f"{type(self).__name__}: padding_mode={self.padding_mode!r} is not supported")
        settings = (self.stride, self.padding, self.dilation, self.groups)
        geometry = _geometry(self._rank, self.weight._shape(), *settings)
        if all(isinstance(setting, int | tuple) for setting in settings):  # only assignment changes those
            vars(self)["_known_geometry"] = geometry
        return geometry

    def forward(self, input: Any) -> Tensor:
        geometry = self._known_geometry or self._geometry()
        return _convolve(self, self._rank, as_input(input), self.weight, self.bias, geometry)

    def extra_repr(self) -> str:
        defaults = {"padding": (0,) * self._rank, "dilation": (1,) * self._rank, "groups": 1}
        changed = [name for name, default in defaults.items() if getattr(self, name) != default]
        text = f"{self.in_channels}, {self.out_channels}, {settings(self, 'kernel_size', 'stride', *changed)}"
        return text + (", bias=False" if self.bias is None else "")


class Conv1d(_Conv):
    """(N, in_channels, L) -> (N, out_channels, L'), sized as in `Conv2d`."""

    _rank = 1


class Conv2d(_Conv):
    """(N, in_channels, H, W) -> (N, out_channels, H', W'); N may be left out.

    H' = (H + 2 * padding - dilation * (kernel_size - 1) - 1) // stride + 1. `padding` may also be
    "same" or "valid", and is always with zeros.
    """

    _rank = 2
