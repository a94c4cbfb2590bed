"""ResNet-18 (He et al., 2015), with the `state_dict` keys of torchvision and timm."""

import os

from rushlight import nn
from rushlight._tensor import Tensor
from rushlight.serialization import load

PRETRAINED_REPOSITORY = "timm/resnet18.a1_in1k"


def _conv(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return layer


class BasicBlock(nn.Module):
    """Two 3x3 convolutions and a shortcut around them."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1 = _conv(inputs, outputs, 3, stride)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.relu = nn.ReLU()
        self.conv2 = _conv(outputs, outputs, 3, 1)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = (
            None if stride == 1 else nn.Sequential(_conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs))
        )

    def forward(self, x: Tensor) -> Tensor:
        shortcut = x if self.downsample is None else self.downsample(x)
        hidden = self.relu(self.bn1(self.conv1(x)))
        result: Tensor = self.relu(self.bn2(self.conv2(hidden)) + shortcut)
        return result


def _stage(inputs: int, outputs: int, stride: int) -> nn.Sequential:
    return nn.Sequential(BasicBlock(inputs, outputs, stride), BasicBlock(outputs, outputs, 1))


class ResNet18(nn.Module):
    """(N, 3, H, W) -> (N, num_classes). With `fc = nn.Identity()` it gives 512 features instead."""

    def __init__(self, num_classes: int = 1000) -> None:
        super().__init__()
        self.conv1 = _conv(3, 64, 7, 2)
        self.bn1 = nn.BatchNorm2d(64)
        self.relu = nn.ReLU()
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        self.layer1 = _stage(64, 64, 1)
        self.layer2 = _stage(64, 128, 2)
        self.layer3 = _stage(128, 256, 2)
        self.layer4 = _stage(256, 512, 2)
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.fc: nn.Module = nn.Linear(512, num_classes)

    def forward(self, x: Tensor) -> Tensor:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        logits: Tensor = self.fc(self.avgpool(x).flatten(1))
        return logits


def _download() -> str:
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(PRETRAINED_REPOSITORY, "model.safetensors")
    except Exception as error:  # the client's errors have no common base
        raise ConnectionError(
            f"resnet18: cannot fetch the weights {PRETRAINED_REPOSITORY} ({type(error).__name__}). "
            "Check the connection, or give the path of a copy of its model.safetensors."
        ) from error


def resnet18(pretrained: bool | str | os.PathLike[str] = False, *, num_classes: int = 1000) -> ResNet18:
    """ResNet-18, fresh or with weights from ImageNet (`True`) or from a safetensors file (its path).

    `True` downloads `timm/resnet18.a1_in1k` once (47 MB, Apache 2.0). Those weights expect images
    normalised by `vision.IMAGENET_MEAN` and `IMAGENET_STD`. The last layer, `fc`, starts fresh
    unless the weights have one for `num_classes`.
    """
    model = ResNet18(num_classes)
    if pretrained is False:
        return model
    path = _download() if pretrained is True else pretrained
    weights, fresh = load(path), model.state_dict()
    try:
        if "fc.weight" not in weights or weights["fc.weight"].shape != fresh["fc.weight"].shape:
            weights.update({key: fresh[key] for key in ("fc.weight", "fc.bias")})
        model.load_state_dict(weights)
    except (RuntimeError, TypeError, AttributeError) as error:
        raise ValueError(
            f"resnet18: {path} does not hold a ResNet-18 with the names that torchvision and timm use"
        ) from error
    return model
