"""A network together with its preprocessing and class names, and the one file that holds them all."""

import json
import os
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from rushlight import _random, models, nn
from rushlight._files import FilePath
from rushlight._ops.base import Array
from rushlight._tensor import Tensor, as_input
from rushlight.serialization import load, read_metadata, save
from rushlight.training import predict
from rushlight.vision._folder import find_images
from rushlight.vision._read import Size, as_pair, checked_crop, read_pixels, to_images
from rushlight.vision._transforms import Normalize

# A file names one of these, with settings inside these limits, so it cannot run code or fill memory.
ARCHITECTURES: dict[str, Callable[[int, int], nn.Module]] = {
    "cnn": models.small_cnn,
    "resnet18": lambda channels, outputs: models.resnet18(num_classes=outputs),
}
MAX_SIDE = 1024
MAX_CLASSES = 50_000

_METADATA_KEY = "classifier"
_BATCH_IMAGES, _BATCH_PIXELS = 256, 1 << 20  # the most that `predict` holds at once


class Prediction(NamedTuple):
    path: str
    label: str
    probability: float


class Classifier(nn.Module):
    """`predict` labels image files. As a module, it takes images (N, C, *size) in [0, 1] to logits.

    `size`, `gray` and `crop` are those of `read_image`; `mean` and `std`, those of `Normalize`.
    Two classes share one logit, which is positive for the second. `network` holds all the weights.
    """

    def __init__(
        self,
        architecture: str,
        classes: Sequence[str],
        size: Size,
        gray: bool = False,
        *,
        crop: float | None = None,
        mean: Sequence[float] = (0.0,),
        std: Sequence[float] = (1.0,),
    ) -> None:
        super().__init__()
        self.architecture, self.classes, self.gray = architecture, list(classes), bool(gray)
        self.size, self.crop = as_pair("Classifier", size), checked_crop("Classifier", crop)
        if architecture not in ARCHITECTURES:
            raise ValueError(f"Classifier: the architectures are {list(ARCHITECTURES)}, not {architecture!r}")
        if isinstance(classes, str) or not all(isinstance(name, str) for name in classes):
            raise ValueError("Classifier: classes must be a list of names")
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise ValueError(f"Classifier: needs from 2 to {MAX_CLASSES:,} classes, got {len(classes):,}")
        if max(self.size) > MAX_SIDE:
            raise ValueError(f"Classifier: size is limited to {MAX_SIDE} pixels a side, got {self.size}")
        self.normalize = Normalize(mean, std)
        self.normalize.check(1 if gray else 3)
        self.outputs = 1 if len(classes) == 2 else len(classes)
        self.network = ARCHITECTURES[architecture](1 if gray else 3, self.outputs)

    def forward(self, images: Tensor | Array) -> Tensor:
        logits: Tensor = self.network(self.normalize(images))
        return logits

    def probabilities(self, logits: Array) -> Array:
        """(N, len(classes)) from this module's output."""
        if len(self.classes) == 2:
            logits = np.column_stack([np.zeros_like(logits), logits])
        return as_input(logits).softmax(1).numpy()

    def predict(self, paths: FilePath | Iterable[FilePath]) -> list[Prediction]:
        """The likeliest class of each image, given files or folders of them."""
        given = [paths] if isinstance(paths, str | os.PathLike) else paths
        files = [file for path in given for file in find_images(path)]
        step = min(_BATCH_IMAGES, _BATCH_PIXELS // (self.size[0] * self.size[1]))
        predictions = []
        for start in range(0, len(files), step):
            batch = files[start : start + step]
            images = to_images(read_pixels(batch, self.size, self.gray, self.crop))
            logits = predict(self, images, batch_size=step)
            for file, row in zip(batch, self.probabilities(logits), strict=True):
                if not np.isfinite(row).all():
                    raise ValueError(f"Classifier: the weights are broken, and give NaN for {file}")
                predictions.append(Prediction(str(file), self.classes[row.argmax()], float(row.max())))
        return predictions

    def save(self, path: FilePath) -> None:
        """Write `network.state_dict()`, with everything else as metadata, for `load_classifier`."""
        settings = {name: getattr(self, name) for name in ("architecture", "classes", "size", "gray", "crop")}
        settings |= {"mean": self.normalize.mean.tolist(), "std": self.normalize.std.tolist()}
        save(self.network.state_dict(), path, {_METADATA_KEY: json.dumps(settings)})


def load_classifier(path: FilePath) -> Classifier:
    """What `rushlight train` or `Classifier.save` wrote, in evaluation mode."""
    settings = read_metadata(path).get(_METADATA_KEY)
    if settings is None:
        raise ValueError(
            f"load_classifier: {path} has no class names or preprocessing. "
            "Give a file from `rushlight train`, or read bare weights with rushlight.load"
        )
    weights = load(path)
    try:
        with _random.private_stream(0):  # the weights drawn here are replaced at once
            classifier = Classifier(**json.loads(settings))
        classifier.network.load_state_dict(weights)
    except (ValueError, TypeError, RuntimeError, OverflowError) as error:
        raise ValueError(
            f"load_classifier: {path} is damaged or from a newer rushlight: {str(error)[:300]}"
        ) from error
    return classifier.eval()
