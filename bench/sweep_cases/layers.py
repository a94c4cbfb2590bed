"""Each layer, loss and optimizer alone. A recipe gives a function and its inputs."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sweep_cases.draw import Call, Case, Draw, Setup

# Multiply-adds per value of the scale, which keeps a convolution to milliseconds.
WORK_PER_VALUE = 150


def layer(d: Draw, name: str, shape: tuple[int, ...], *arguments: Any, **options: Any) -> Setup:
    d.note(*arguments, **options)
    module = getattr(d.lib.nn, name)(*arguments, **options)
    return module, d.tensor(shape, True, len(shape) == 4 and d.pick(False, False, True))


def conv(
    d: Draw,
    dims: int = 2,
    kernel: int = 3,
    groups: int = 1,
    channels: int | None = None,
    batch: int | None = None,
    **options: Any,
) -> Setup:
    widest = d.by_scale(8, 64, 256)
    channels = channels or groups * d.size(2, widest // groups)
    outputs = channels if groups == channels > 1 else groups * d.size(2, widest // groups)
    values = min(d.values, d.values * WORK_PER_VALUE // (kernel**dims * max(outputs // groups, 4)))
    reach = options.get("dilation", 1) * (kernel - 1)
    shape = d.images(dims, channels, batch, reach + 1, max(values, 1))
    options |= {"groups": groups, "padding": d.pick(0, reach // 2, reach // 2)}
    return layer(d, f"Conv{dims}d", shape, channels, outputs, kernel, **options)


def depthwise(d: Draw, dims: int) -> Setup:
    channels = d.size(4, d.by_scale(8, 64, 256))
    return conv(d, dims, d.pick(3, 3, 5, 7), channels, channels, stride=d.pick(1, 1, 2))


def linear(d: Draw, rows: int | None = None, middle: tuple[int, ...] = ()) -> Setup:
    widest = d.by_scale(40, 400, 1500)
    inputs, outputs = d.size(widest // 8, widest), d.size(2, widest)
    rows = rows or max(2, d.values // (max(inputs, outputs) * 4 * math.prod(middle)))
    return layer(d, "Linear", (rows, *middle, inputs), inputs, outputs)


def pool(d: Draw, name: str, dims: int) -> Setup:
    kernel, stride, padding = d.pick((2, 2, 0), (3, 2, 1), (3, 1, 1), (4, 4, 0))
    return layer(d, f"{name}{dims}d", d.images(dims), kernel, stride=stride, padding=padding)


def batch_norm(d: Draw, shape: tuple[int, ...]) -> Setup:
    return layer(d, "BatchNorm2d" if len(shape) == 4 else "BatchNorm1d", shape, shape[1])


def from_float64(d: Draw, recipe: Callable[[Draw], Setup]) -> Setup:
    """PyTorch refuses float64 input to a float32 layer, so its user converts."""
    module, x = recipe(d)
    x = x.detach().contiguous().double()
    if d.is_torch:
        module.register_forward_pre_hook(lambda _, inputs: inputs[0].float())
    return module, x


def functional(d: Draw, name: str, recipe: Callable[[Draw], Setup]) -> Setup:
    module, x = recipe(d)
    return getattr(d.lib.nn.functional, name), x, module.weight, module.bias


def pointwise_loss(d: Draw, name: str) -> Setup:
    shape = d.matrix()
    x, target = (d.lib.tensor(1 / (1 + np.exp(d.array(shape)))) for _ in range(2))
    d.note(shape)
    return getattr(d.lib.nn, name)(), x.requires_grad_(), target


def class_loss(d: Draw, name: str, shape: tuple[int, ...], **options: Any) -> Setup:
    return *layer(d, name, shape, **options), d.labels(shape[1], shape[:1] + shape[2:])


def plain(name: str, *arguments: Any, **options: Any) -> Callable[[Draw], Setup]:
    return lambda d: layer(d, name, d.pick(d.matrix, d.images)(), *arguments, **options)


RECIPES = {
    "Linear": linear,
    "Linear batch 1": lambda d: linear(d, 1),
    "Linear 3-D": lambda d: linear(d, middle=(d.size(2, 30),)),
    "Linear float64": lambda d: from_float64(d, linear),
    "Conv2d 3x3": conv,
    "Conv2d 1x1": lambda d: conv(d, kernel=1),
    "Conv2d large kernel": lambda d: conv(d, kernel=d.pick(5, 7, 9, 11)),
    "Conv2d strided": lambda d: conv(d, kernel=d.pick(1, 3, 4, 5), stride=2),
    "Conv2d dilated": lambda d: conv(d, dilation=d.pick(2, 3, 4)),
    "Conv2d grouped": lambda d: conv(d, groups=d.pick(2, 4, 8)),
    "Conv2d depthwise": lambda d: depthwise(d, 2),
    "Conv2d first": lambda d: conv(d, kernel=d.pick(3, 5, 7), channels=d.pick(1, 3), stride=d.pick(1, 2)),
    "Conv2d batch 1": lambda d: conv(d, batch=1),
    "Conv2d float64": lambda d: from_float64(d, conv),
    "Conv1d": lambda d: conv(d, 1, d.size(2, 15), stride=d.pick(1, 1, 2)),
    "Conv1d dilated": lambda d: conv(d, 1, dilation=d.size(2, 16)),
    "Conv1d depthwise": lambda d: depthwise(d, 1),
    "F.linear": lambda d: functional(d, "linear", linear),
    "F.conv2d": lambda d: functional(d, "conv2d", conv),
    "F.max_pool2d": lambda d: (lambda x: d.lib.nn.functional.max_pool2d(x, 2), d.tensor(d.images(), True)),
    "F.pad": lambda d: (lambda x: d.lib.nn.functional.pad(x, (1, 2, 2, 1)), d.tensor(d.images(), True)),
    "MaxPool1d": lambda d: pool(d, "MaxPool", 1),
    "MaxPool2d": lambda d: pool(d, "MaxPool", 2),
    "AvgPool1d": lambda d: pool(d, "AvgPool", 1),
    "AvgPool2d": lambda d: pool(d, "AvgPool", 2),
    "AdaptiveAvgPool1d": lambda d: layer(d, "AdaptiveAvgPool1d", d.images(1), d.pick(1, 4)),
    "AdaptiveAvgPool2d": lambda d: layer(d, "AdaptiveAvgPool2d", d.images(), d.pick(1, 1, 3)),
    "BatchNorm1d": lambda d: batch_norm(d, d.matrix()),
    "BatchNorm1d 3-D": lambda d: batch_norm(d, d.images(1)),
    "BatchNorm2d": lambda d: batch_norm(d, d.images()),
    **{name: plain(name) for name in ("ReLU", "LeakyReLU", "Sigmoid", "Tanh", "GELU", "SiLU")},
    "Softmax": lambda d: layer(d, "Softmax", d.matrix(), 1),
    "Softmax channels": lambda d: layer(d, "Softmax", d.images(), 1),
    "LogSoftmax": lambda d: layer(d, "LogSoftmax", d.matrix(), 1),
    "Flatten": lambda d: layer(d, "Flatten", d.images()),
    "Dropout": plain("Dropout", 0.3),
    "Dropout2d": lambda d: layer(d, "Dropout2d", d.images(), 0.3),
    **{
        name: lambda d, name=name: pointwise_loss(d, name)
        for name in ("MSELoss", "L1Loss", "BCELoss", "BCEWithLogitsLoss")
    },
    "CrossEntropyLoss": lambda d: class_loss(d, "CrossEntropyLoss", d.matrix()),
    "CrossEntropyLoss pixels": lambda d: class_loss(d, "CrossEntropyLoss", d.images(), label_smoothing=0.1),
    "NLLLoss": lambda d: class_loss(d, "NLLLoss", d.matrix()),
}


def inference(d: Draw, name: str) -> Call:
    function, *inputs = RECIPES[name](d)
    if name.startswith("BatchNorm"):
        function.eval()
    return d.forward(function, *inputs)


def with_gradients(d: Draw) -> list[Any]:
    count = d.size(2, d.by_scale(6, 20, 60))
    d.note(tensors=count, values=d.values)
    sizes = [d.size(2, 64) if index % 2 else 2 * d.values // count for index in range(count)]
    parameters = [d.lib.nn.Parameter(d.lib.tensor(d.array((size,)))) for size in sizes]
    for parameter in parameters:
        parameter.grad = d.lib.tensor(d.array(parameter.shape))
    return parameters


def optimizer(name: str, **options: Any) -> Case:
    return lambda d: getattr(d.lib.optim, name)(with_gradients(d), lr=1e-3, **options).step


def clipping(d: Draw) -> Call:
    """The limit shrinks, so that every call has to scale."""
    parameters, limits = with_gradients(d), (0.999**step for step in range(10**9))
    return lambda: d.lib.nn.utils.clip_grad_norm_(parameters, next(limits))


CASES = {
    **{f"{name} forward": lambda d, name=name: inference(d, name) for name in RECIPES},
    **{f"{name} backward": lambda d, name=name: d.both_ways(*RECIPES[name](d)) for name in RECIPES},
    "SGD": optimizer("SGD"),
    "SGD momentum": optimizer("SGD", momentum=0.9, weight_decay=1e-4),
    "Adam": optimizer("Adam"),
    "AdamW": optimizer("AdamW"),
    "RMSprop": optimizer("RMSprop"),
    "clip_grad_norm_": clipping,
}
