"""Bilinear resampling of images."""

import numpy as np

from reference.arrays import double


def warp(images, transforms, height, width, scale, shift):
    """`transforms` (N, 2, 3) take an output pixel's (x, y, 1) to the source's (x, y); outside it is zero."""
    rows, columns = np.indices((height, width))
    x, y = np.einsum("nij,jhw->inhw", double(transforms), [columns, rows, np.ones_like(rows)])

    def tent(position, size):  # (N, height, width, size): the share of each source row or column
        return np.maximum(1 - np.abs(position[..., None] - np.arange(size)), 0)

    down, across = tent(y, images.shape[2]), tent(x, images.shape[3])
    sampled = np.einsum("nhwi,ncij,nhwj->nchw", down, double(images), across, optimize=True)
    return sampled * double(scale)[:, None, None] + double(shift)[:, None, None]
