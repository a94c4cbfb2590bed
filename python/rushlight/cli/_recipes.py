"""The two ways in which `rushlight train` makes a classifier."""

import argparse
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from rushlight import models, nn, optim, vision
from rushlight._ops.base import Array
from rushlight.cli._data import Data, Part
from rushlight.training import History, fit, predict
from rushlight.utils.data import DataLoader

PEAK_RATE = 3e-3
# By default an epoch has about so many steps and a run sees about so many images, within these limits.
STEPS_PER_EPOCH, BATCH_SIZE_LIMITS = 32, (8, 128)
IMAGES_PER_RUN, EPOCH_LIMITS = 300_000, (5, 30)
HEAD_PENALTY = 20  # L2 against the sum of the images' losses, so that it matters less with more data
FEATURE_BATCH_SIZE = 16  # bounds the memory for ResNet-18's activations


class Outcome(NamedTuple):
    classifier: vision.Classifier
    history: History
    validation_logits: Array


def _fit(
    model: nn.Module,
    data: Data,
    options: argparse.Namespace,
    augment: Sequence[vision.Transform] = (),
    l2: float = 0.0,
) -> History:
    """Adam on a one-cycle schedule, with enough steps to learn however few the images are."""
    count = len(data.train.labels)
    batch_size = options.batch_size or int(np.clip(count // STEPS_PER_EPOCH, *BATCH_SIZE_LIMITS))
    epochs = options.epochs or int(np.clip(IMAGES_PER_RUN // count, *EPOCH_LIMITS))
    steps = epochs * math.ceil(count / batch_size)
    return fit(
        model,
        data.train.samples,
        loss=nn.BCEWithLogitsLoss() if len(data.classes) == 2 else nn.CrossEntropyLoss(),
        scheduler=optim.lr_scheduler.OneCycleLR(
            optim.Adam(model.parameters()), options.lr or PEAK_RATE, steps
        ),
        epochs=epochs,
        batch_size=batch_size,
        validation=data.validation.samples,
        patience=max(epochs // 2, 3),  # the loss wanders for as long as the rate is high
        augment=list(augment),
        l2=l2,
    )


def from_scratch(data: Data, options: argparse.Namespace) -> Outcome:
    classifier = vision.Classifier("cnn", data.classes, data.size, data.gray)
    augment: list[vision.Transform] = []
    if data.test is None:  # the built-in sets are upright and centred already
        augment = [vision.RandomRotation(10), vision.RandomCrop(data.size, padding=data.size[0] // 10)]
        augment += [vision.RandomFlip()] if options.flip else []
    history = _fit(classifier, data, options, augment)
    return Outcome(classifier, history, predict(classifier, data.validation.samples))


def _features(backbone: nn.Module, part: Part) -> Array:
    loader: DataLoader[Any] = DataLoader(part.samples, FEATURE_BATCH_SIZE)
    batches = tqdm(loader, "features", unit="batch", disable=None, leave=False)
    return np.concatenate([predict(backbone, images, batch_size=len(images)) for images, _ in batches])


def from_pretrained(data: Data, options: argparse.Namespace) -> Outcome:
    """Only the last layer learns, so each image goes through the others just once."""
    classifier = vision.Classifier(
        "resnet18",
        data.classes,
        data.size,
        crop=data.crop,
        mean=vision.IMAGENET_MEAN,
        std=vision.IMAGENET_STD,
    )
    try:
        network = classifier.network = models.resnet18(options.weights or True)
    except ConnectionError as error:
        raise ConnectionError(f"{error} That goes after --weights; --model cnn needs no download.") from error
    network.fc = nn.Identity()
    train, validation = _features(classifier, data.train), _features(classifier, data.validation)

    # Centred features of unit spread let one learning rate and one penalty suit any images.
    mean = train.mean(0)
    spread = float((train - mean).std()) or 1.0
    scaled = data._replace(
        train=Part.of((train - mean) / spread, data.train.labels),
        validation=Part.of((validation - mean) / spread, data.validation.labels),
    )
    head = network.fc = nn.Linear(len(mean), classifier.outputs)
    head.load_state_dict({name: np.zeros(tensor.shape) for name, tensor in head.state_dict().items()})
    history = _fit(head, scaled, options, l2=HEAD_PENALTY / len(train))

    state = head.state_dict()
    weight = state["weight"].numpy() / spread
    head.load_state_dict({"weight": weight, "bias": state["bias"].numpy() - (weight * mean).sum(1)})
    return Outcome(classifier, history, predict(head, validation))
