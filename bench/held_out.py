"""Networks that no kernel was tuned on: `python bench/race.py --suite held_out`.

They have odd channel counts, images that are not square, and odd batch sizes.
"""

import itertools
from typing import Any

from workloads import Workload, conv_block, mlp, pooled_head, residual_stages


def plain_cnn(nn: Any) -> Any:
    layers = []
    for inputs, outputs in itertools.pairwise((3, 21, 45, 91)):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Flatten(), mlp(nn, [91 * 6 * 9, 75, 7], 0.3))


def spectrogram_cnn(nn: Any) -> Any:
    return nn.Sequential(
        *conv_block(nn, 1, 27, 5), nn.MaxPool2d(2),
        *conv_block(nn, 27, 55), *conv_block(nn, 55, 55), nn.AvgPool2d(2),
        *conv_block(nn, 55, 111), *pooled_head(nn, 111, 13),
    )  # fmt: skip


def odd_resnet(nn: Any) -> Any:
    stages = residual_stages(nn, (29, 59, 117), 2)
    return nn.Sequential(*conv_block(nn, 3, 29), *stages, *pooled_head(nn, 117, 5))


def separable_cnn(nn: Any) -> Any:
    layers = conv_block(nn, 3, 23, 3, 2)
    for inputs, outputs, kernel, stride in [(23, 47, 3, 1), (47, 93, 5, 2), (93, 93, 3, 1), (93, 187, 3, 2)]:
        layers += conv_block(nn, inputs, inputs, kernel, stride, inputs) + conv_block(nn, inputs, outputs, 1)
    return nn.Sequential(*layers, *pooled_head(nn, 187, 1))


def strided_cnn(nn: Any) -> Any:
    layers = []
    for inputs, outputs, kernel, stride in [(3, 37, 5, 2), (37, 75, 3, 1), (75, 75, 4, 2), (75, 149, 3, 1)]:
        layers += conv_block(nn, inputs, outputs, kernel, stride, act=nn.LeakyReLU(0.1))
    return nn.Sequential(*layers, *pooled_head(nn, 149, 11))


WORKLOADS = {
    "plain_cnn": Workload(plain_cnn, (45, 3, 50, 74), 7, "adam"),
    "spectrogram": Workload(spectrogram_cnn, (27, 1, 40, 101), 13, "adam"),
    "odd_resnet": Workload(odd_resnet, (33, 3, 36, 52), 5, "sgd"),
    "separable": Workload(separable_cnn, (19, 3, 90, 122), 1, "adam"),
    "strided_cnn": Workload(strided_cnn, (37, 3, 60, 84), 11, "sgd"),
}
