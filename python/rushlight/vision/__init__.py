"""Images: reading files and folders, augmenting batches, and classifiers that carry their preprocessing."""

from rushlight.vision._classifier import Classifier, Prediction, load_classifier
from rushlight.vision._folder import ImageFolder
from rushlight.vision._read import read_image
from rushlight.vision._transforms import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    Compose,
    Normalize,
    RandomCrop,
    RandomFlip,
    RandomRotation,
    Transform,
)

__all__ = [
    "IMAGENET_MEAN",
    "IMAGENET_STD",
    "Classifier",
    "Compose",
    "ImageFolder",
    "Normalize",
    "Prediction",
    "RandomCrop",
    "RandomFlip",
    "RandomRotation",
    "Transform",
    "load_classifier",
    "read_image",
]
