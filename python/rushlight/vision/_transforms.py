"""Augmentation and normalisation of whole batches, each in one native pass."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from rushlight import _native, _random, nn
from rushlight._autograd import modes
from rushlight._autograd.variable import wrap
from rushlight._ops.base import Array
from rushlight._tensor import Tensor
from rushlight.training._augment import all_per_sample, fixed_parts, fused
from rushlight.vision._read import Size, as_pair

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

Images = TypeVar("Images", Array, Tensor)


class _Warp:
    """The arguments of one pass, which each transform adds its share to."""

    def __init__(self, count: int, channels: int, height: int, width: int) -> None:
        self.count, self.channels, self.height, self.width = count, channels, height, width
        self.to_source = np.tile(np.eye(2, 3), (count, 1, 1))  # from an output pixel's (x, y, 1)
        self.scale, self.shift = np.ones(channels), np.zeros(channels)

    def move(self, x: Array, y: Array) -> None:
        """Show at (0, 0) what was at (x, y), per sample."""
        self.to_source[:, :, 2] += self.to_source[:, :, 0] * x[:, None] + self.to_source[:, :, 1] * y[:, None]

    def turn(self, xx: Array | float, xy: Array | float, yx: Array | float, yy: Array | float) -> None:
        """Show at (x, y) from the centre what was at (xx x + xy y, yx x + yy y), per sample."""
        x, y = np.full(self.count, (self.width - 1) / 2), np.full(self.count, (self.height - 1) / 2)
        self.move(x, y)
        across, down = self.to_source[:, :, 0].T, self.to_source[:, :, 1].T
        self.to_source[:, :, :2] = np.transpose([across * xx + down * yx, across * xy + down * yy])
        self.move(-x, -y)


def _is_watched(images: Tensor) -> bool:
    """Whether a gradient or a trace (`summary`, ONNX export) needs to know what is done to `images`."""
    return (images.requires_grad and modes.is_grad_enabled()) or modes.current().steps is not None


class Transform(nn.Module):
    """Takes (N, C, H, W) or (C, H, W), as an array or a tensor, and gives the same kind in float32.

    Each sample gets its own random draw. In evaluation mode nothing is random: images keep their
    direction, and a crop is the central one.
    """

    per_sample = True  # no sample affects another, so `fit` may pass several batches at once

    def _add_to(self, warp: _Warp) -> None:
        raise NotImplementedError

    def _parts(self) -> list[Transform]:
        return [self]

    def then(self, other: object) -> Transform | None:
        """One pass that does `self` and then `other`, or None if there is no such pass.

        It resamples once, so what one step pushes out of the frame the next can bring back in.
        """
        if not isinstance(other, Transform):
            return None
        parts = self._parts() + other._parts()
        scales = [isinstance(part, Normalize) for part in parts]
        # The pass scales last. Scaling earlier would give the fill around the image another value.
        return _Fused(parts) if scales == sorted(scales) else None

    def for_validation(self) -> Transform | None:
        """What validation data needs in order to match: the central crop and the normalisation, if any."""
        parts = [copy.copy(part) for part in self._parts() if isinstance(part, RandomCrop | Normalize)]
        return _Fused(parts).eval() if parts else None

    def forward(self, images: Images) -> Images:
        name = type(self._parts()[0]).__name__
        if isinstance(images, Tensor):
            if not self.training and self.for_validation() is None:
                return images
            if _is_watched(images):
                raise ValueError(f"{name}: has no gradient and cannot be traced; apply it outside the model")
            result: Tensor = wrap(self.forward(images._value()))
            return result
        batch = np.asarray(images)
        if batch.ndim not in (3, 4):
            raise ValueError(f"{name}: expected images as (N, C, H, W) or (C, H, W), got {batch.shape}")
        if batch.ndim == 3:
            return np.squeeze(self.forward(batch[None]), 0)
        warp = _Warp(*batch.shape)
        for part in self._parts():
            part._add_to(warp)
        return _native.warp(batch, warp.to_source, warp.height, warp.width, warp.scale, warp.shift)


class _Fused(Transform):
    def __init__(self, parts: Sequence[Transform]) -> None:
        super().__init__()
        self.parts = nn.ModuleList(parts)

    def _parts(self) -> list[Transform]:
        return [part for part in self.parts if isinstance(part, Transform)]


class RandomFlip(Transform):
    """Mirror left to right, top to bottom or both, each with probability `p`."""

    def __init__(self, p: float = 0.5, *, horizontal: bool = True, vertical: bool = False) -> None:
        super().__init__()
        if not 0 <= p <= 1:
            raise ValueError(f"RandomFlip: p is a probability from 0 to 1, got {p}")
        self.p, self.horizontal, self.vertical = p, horizontal, vertical

    def extra_repr(self) -> str:
        return f"p={self.p}, horizontal={self.horizontal}, vertical={self.vertical}"

    def _add_to(self, warp: _Warp) -> None:
        if self.training:
            chances = [[self.p * self.horizontal], [self.p * self.vertical]]
            x, y = np.where(_random.generator().random((2, warp.count)) < chances, -1.0, 1.0)
            warp.turn(x, 0, 0, y)


class RandomCrop(Transform):
    """Cut a window of `size` from anywhere in the image, after `padding` zeros are put on every side."""

    def __init__(self, size: Size, padding: int = 0) -> None:
        super().__init__()
        if not isinstance(padding, int | np.integer) or padding < 0:
            raise ValueError(f"RandomCrop: padding must be a whole number of pixels, got {padding!r}")
        self.size, self.padding = as_pair("RandomCrop", size), padding

    def extra_repr(self) -> str:
        return f"size={self.size}, padding={self.padding}"

    def _add_to(self, warp: _Warp) -> None:
        slack = np.subtract((warp.height, warp.width), self.size) + 2 * self.padding
        if slack.min() < 0:
            raise ValueError(
                f"RandomCrop: a window of {self.size} does not fit in an image of "
                f"{(warp.height, warp.width)} with padding {self.padding}"
            )
        if self.training:
            corners = _random.generator().integers(slack + 1, size=(warp.count, 2))
        else:
            corners = np.tile(slack // 2, (warp.count, 1))
        top, left = corners.T - self.padding
        warp.move(left, top)
        warp.height, warp.width = self.size


class RandomRotation(Transform):
    """Turn about the centre by up to `degrees` either way, or within (least, most), anticlockwise.

    Sampling is bilinear, and the corners fill with zeros.
    """

    def __init__(self, degrees: float | Sequence[float]) -> None:
        super().__init__()
        limits = tuple(degrees) if isinstance(degrees, Sequence) else (-degrees, degrees)
        if len(limits) != 2 or not -math.inf < limits[0] <= limits[1] < math.inf:
            raise ValueError(f"RandomRotation: degrees must be at least 0, or (least, most), got {degrees!r}")
        self.degrees = limits

    def extra_repr(self) -> str:
        return f"degrees={self.degrees}"

    def _add_to(self, warp: _Warp) -> None:
        if self.training:
            angles = np.radians(_random.generator().uniform(self.degrees[0], self.degrees[1], warp.count))
            cos, sin = np.cos(angles), np.sin(angles)
            warp.turn(cos, -sin, sin, cos)


class Normalize(Transform):
    """(x - mean) / std, with one number for all channels or one for each.

    As a model's first layer it serves training, validation, prediction and export alike.
    """

    def __init__(self, mean: float | Sequence[float] | Array, std: float | Sequence[float] | Array) -> None:
        super().__init__()
        self.mean, self.std = (np.array(values, np.float64).ravel() for values in (mean, std))
        if not (np.isfinite(self.mean).all() and np.isfinite(self.std).all() and (self.std > 0).all()):
            raise ValueError(f"Normalize: needs a finite mean and a positive std, got {self.extra_repr()}")

    def extra_repr(self) -> str:
        return f"mean={self.mean.tolist()}, std={self.std.tolist()}"

    def check(self, channels: int) -> None:
        if not {len(self.mean), len(self.std)} <= {1, channels}:
            raise ValueError(f"Normalize: {self.extra_repr()} do not fit images with {channels} channels")

    def _add_to(self, warp: _Warp) -> None:
        self.check(warp.channels)
        warp.scale, warp.shift = warp.scale / self.std, (warp.shift - self.mean) / self.std

    def forward(self, images: Images) -> Images:
        if not (isinstance(images, Tensor) and _is_watched(images) and images.ndim in (3, 4)):
            return super().forward(images)
        self.check(images.shape[-3])
        mean, std = (values.astype(np.float32)[:, None, None] for values in (self.mean, self.std))
        return (images - mean) / std


class Compose(nn.Module):
    """Apply transforms, or any functions of a batch, in order. Neighbours that can share a pass do."""

    def __init__(self, transforms: Iterable[Callable[[Any], Any]]) -> None:
        super().__init__()
        self.passes = fused(transforms)
        self.per_sample = all_per_sample(self.passes)
        # Registered, so that `train` and `eval` reach them.
        self.layers = nn.ModuleList([step for step in self.passes if isinstance(step, nn.Module)])

    def for_validation(self) -> Compose:
        return Compose(fixed_parts(self.passes))

    def forward(self, images: Any) -> Any:
        for step in self.passes:
            images = step(images)
        return images
