"""Networks that train from scratch in seconds."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from rushlight import nn


def mlp(
    widths: Sequence[int], *, activation: Callable[[], nn.Module] = nn.ReLU, dropout: float = 0.0
) -> nn.Sequential:
    """A multilayer perceptron: `mlp([784, 128, 10])` has one hidden layer. Samples are flattened first."""
    if not isinstance(widths, Sequence) or len(widths) < 2:
        raise ValueError(f"mlp: expected widths from input to output, such as [784, 128, 10], got {widths!r}")
    layers: list[nn.Module] = [nn.Flatten()]
    for inputs, outputs in pairwise(widths[:-1]):
        layers += [nn.Linear(inputs, outputs), activation()]
        if dropout:
            layers.append(nn.Dropout(dropout))
    return nn.Sequential(*layers, nn.Linear(widths[-2], widths[-1]))


def small_cnn(in_channels: int = 1, num_classes: int = 10, *, dropout: float = 0.3) -> nn.Sequential:
    """Three blocks of convolution, batch norm, ReLU and pooling: (N, in_channels, H, W) -> (N, num_classes).

    It takes any image size, and suits 8 to about 100 pixels a side.
    """
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise([in_channels, 32, 64, 128]):
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2, ceil_mode=True)]
    head = [nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Dropout(dropout), nn.Linear(128 * 2 * 2, num_classes)]
    return nn.Sequential(*layers, *head)
