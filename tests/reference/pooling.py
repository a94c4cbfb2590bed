"""Pooling of (N, C, H, W) images."""

import numpy as np

from reference.arrays import double, pair, taps


def pooled_size(size, kernel, stride, padding, dilation, ceil_mode):
    room = size + 2 * padding - (kernel - 1) * dilation - 1
    count = (room + (stride - 1) * ceil_mode) // stride + 1
    # No window starts beyond the image.
    return count - (ceil_mode and (count - 1) * stride >= size + padding)


class _Windows:
    def __init__(self, shape, kernel, stride, padding, dilation, ceil_mode):
        kernel, padding, dilation = pair(kernel), pair(padding), pair(dilation)
        stride = kernel if stride is None else pair(stride)
        axes = zip(shape[2:], kernel, stride, padding, dilation, strict=True)
        size = [pooled_size(*axis, ceil_mode) for axis in axes]
        self.shape = (*shape[:2], *size)
        self.taps = [pixels for _, pixels in taps(kernel, stride, dilation, size)]
        self.inside = (..., *(slice(p, p + n) for p, n in zip(padding, shape[2:], strict=True)))
        self.padding = [(0, 0), (0, 0), *((p, p) for p in padding)]
        self.overhang = [(0, 0), (0, 0), *((0, s) for s in stride)]

    def pad(self, x, fill=0):
        """`x` with `fill` as its padding, and zeros where `ceil_mode` reaches past that."""
        return np.pad(np.pad(x, self.padding, constant_values=fill), self.overhang)

    def scatter(self, x, shares):
        total = self.pad(np.zeros(x.shape))
        for pixels, share in zip(self.taps, shares, strict=True):
            total[pixels] += share
        return (total[self.inside],)


def max_pool(x, *, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False):
    """Of equal values the first wins, and NaN beats everything."""
    x = double(x)
    windows = _Windows(x.shape, kernel_size, stride, padding, dilation, ceil_mode)
    padded, real = windows.pad(x), windows.pad(np.ones(x.shape, bool))
    best, winner = np.full(windows.shape, -np.inf), np.full(windows.shape, -1)
    for index, pixels in enumerate(windows.taps):
        wins = real[pixels] & ((winner < 0) | (padded[pixels] > best) | np.isnan(padded[pixels]))
        best, winner = np.where(wins, padded[pixels], best), np.where(wins, index, winner)

    def backward(grad):
        return windows.scatter(x, (np.where(winner == index, grad, 0) for index in range(len(windows.taps))))

    return best, backward


def contested_maxima(x, margin, *, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False):
    """The pixels that could win or lose a window of `max_pool` if each of `x` moved by its `margin`."""
    windows = _Windows(x.shape, kernel_size, stride, padding, dilation, ceil_mode)
    padded, margin, real = windows.pad(double(x)), windows.pad(margin), windows.pad(np.ones(x.shape, bool))
    values = np.array([np.where(real[pixels], padded[pixels], -np.inf) for pixels in windows.taps])
    margins = np.array([margin[pixels] for pixels in windows.taps])
    rivals = values + margins >= (values - margins).max(0)
    contested = (rivals.sum(0) > 1) & (rivals * margins).any(0)
    return windows.scatter(x, rivals & contested)[0] > 0


def avg_pool(
    x, *, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True, divisor_override=None
):
    x = double(x)
    windows = _Windows(x.shape, kernel_size, stride, padding, 1, ceil_mode)
    padded, counted = windows.pad(x), windows.pad(np.ones((1, 1, *x.shape[2:])), count_include_pad)
    divisor = divisor_override or sum(counted[pixels] for pixels in windows.taps)
    result = sum(padded[pixels] for pixels in windows.taps) / divisor
    return result, lambda grad: windows.scatter(x, [double(grad) / divisor] * len(windows.taps))


def adaptive_avg_pool(x, *, output_size):
    x, size = double(x), pair(output_size)

    def cells():
        for cell in np.ndindex(size):
            axes = zip(cell, x.shape[2:], size, strict=True)
            yield (..., *cell), (..., *(slice(i * n // m, -(-(i + 1) * n // m)) for i, n, m in axes))

    result = np.zeros((*x.shape[:2], *size))
    for cell, pixels in cells():
        result[cell] = x[pixels].mean((2, 3))

    def backward(grad):
        grad, total = double(grad), np.zeros(x.shape)
        for cell, pixels in cells():
            total[pixels] += grad[cell][..., None, None] / np.prod(x[pixels].shape[2:])
        return (total,)

    return result, backward
