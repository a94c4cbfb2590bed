"""Ready networks. All give logits."""

from rushlight.models._resnet import ResNet18, resnet18
from rushlight.models._small import mlp, small_cnn

__all__ = ["ResNet18", "mlp", "resnet18", "small_cnn"]
