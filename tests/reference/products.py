"""Matrix products and convolution."""

import numpy as np

from reference.arrays import double, pair, taps


def matmul(a, b):
    """(..., M, K) @ (..., K, N), with equal leading axes."""
    a, b = double(a), double(b)
    return a @ b, lambda grad: (grad @ b.mT, a.mT @ grad)


def linear(x, weight, bias=None):
    x, weight = double(x), double(weight)

    def backward(grad):
        rows = tuple(range(x.ndim - 1))
        grads = double(grad) @ weight, np.tensordot(grad, x, (rows, rows))
        return grads if bias is None else (*grads, double(grad).sum(rows))

    return x @ weight.T + (0 if bias is None else double(bias)), backward


def conv(x, weight, bias=None, *, stride=1, padding=0, dilation=1, groups=1):
    """x: (N, C, H, W); weight: (O, C / groups, KH, KW); padding may be (top, left, bottom, right)."""
    x, weight, stride, dilation = double(x), double(weight), pair(stride), pair(dilation)
    top, left, bottom, right = (pair(padding) * 2)[:4]
    padded = np.pad(x, ((0, 0), (0, 0), (top, bottom), (left, right)))
    outputs, inputs, *kernel = weight.shape
    spans = zip(padded.shape[2:], kernel, stride, dilation, strict=True)
    size = [(n - (k - 1) * d - 1) // s + 1 for n, k, s, d in spans]
    filters = weight.reshape(groups, outputs // groups, inputs, *kernel)

    def grouped(images):  # (N, groups, channels in a group, pixels)
        return images.reshape(len(x), groups, images.shape[1] // groups, size[0] * size[1])

    result = np.zeros((len(x), outputs, *size))
    for (i, j), pixels in taps(kernel, stride, dilation, size):
        result += (filters[..., i, j].copy() @ grouped(padded[pixels])).reshape(result.shape)

    def backward(grad):
        grad = double(grad)
        d_padded, d_filters = np.zeros(padded.shape), np.zeros(filters.shape)
        for (i, j), pixels in taps(kernel, stride, dilation, size):
            d_padded[pixels] += (filters[..., i, j].copy().mT @ grouped(grad)).reshape(*x.shape[:2], *size)
            d_filters[..., i, j] = (grouped(grad) @ grouped(padded[pixels]).mT).sum(0)
        d_x = d_padded[..., top : top + x.shape[2], left : left + x.shape[3]]
        grads = d_x, d_filters.reshape(weight.shape)
        return grads if bias is None else (*grads, grad.sum((0, 2, 3)))

    return result + (0 if bias is None else double(bias)[:, None, None]), backward
