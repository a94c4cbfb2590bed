"""What `rushlight train` learns from: a folder in one of two layouts, or a built-in data set."""

from pathlib import Path
from typing import Any, NamedTuple

from rushlight import datasets
from rushlight._ops.base import Array
from rushlight._random import generator
from rushlight.cli._text import printable
from rushlight.training._split import split
from rushlight.utils.data import Subset, TensorDataset
from rushlight.vision import ImageFolder, read_image
from rushlight.vision._folder import DEFAULT_MEMORY, files_under, is_image, visible

_DIGITS = tuple("0123456789")
BUILT_IN = {
    "digits": (datasets.digits, _DIGITS),
    "mnist": (datasets.mnist, _DIGITS),
    "fashion-mnist": (datasets.fashion_mnist, datasets.FASHION_MNIST_CLASSES),
}
BUILT_IN_HELD_OUT, FOLDER_HELD_OUT = 0.1, 0.2  # the default shares for validation
MIN_SIDE = 8  # the small CNN halves an image three times
_VALIDATION_NAMES = ("val", "valid", "validation")


class Part(NamedTuple):
    samples: Any  # a dataset of (input, label)
    labels: Array

    @classmethod
    def of(cls, x: Array, y: Array) -> "Part":
        return cls(TensorDataset(x, y), y)


class Data(NamedTuple):
    classes: list[str]
    size: tuple[int, int]
    gray: bool
    crop: float | None
    train: Part
    validation: Part
    test: Part | None = None


def _hold_out(whole: Part, share: float) -> tuple[Part, Part]:
    samples, labels = whole
    kept, held = split(len(labels), share, labels, generator())
    return Part(Subset(samples, kept), labels[kept]), Part(Subset(samples, held), labels[held])


def built_in(name: str, share: float | None) -> Data:
    read, classes = BUILT_IN[name]
    (x, y), test = read()
    return Data(
        list(classes),
        x.shape[2:],
        True,
        None,
        *_hold_out(Part.of(x, y), share or BUILT_IN_HELD_OUT),
        Part.of(*test),
    )


def _layout(root: Path) -> tuple[Path, Path | None]:
    """The training folder and the validation folder, if any. "train" may also be just a class."""
    folders = {entry.name.lower(): Path(entry) for entry in visible(root) if entry.is_dir()}
    train = folders.get("train")
    validation = next((folders[name] for name in _VALIDATION_NAMES if name in folders), None)
    if train is None or (validation is None and not set(folders) <= {"train", "test"}):
        return root, None
    return train, validation


def natural_size(root: Path, limit: int) -> int:
    """The longest side among the first image of each class, up to `limit`: enlarging adds nothing."""
    side = MIN_SIDE
    for entry in visible(_layout(root)[0]):
        first = next(filter(is_image, files_under(entry)), None) if entry.is_dir() else None
        if first is not None and side < limit:
            side = max(side, *read_image(first, gray=True).shape)
    return min(side, limit)


def from_folder(
    root: Path, size: int, share: float | None, crop: float | None = None, memory: int = DEFAULT_MEMORY
) -> Data:
    train_root, validation_root = _layout(root)
    if validation_root is not None and share is not None:
        raise ValueError(f"--validation has no use, since {validation_root} holds the validation images")
    folder = ImageFolder(train_root, size, crop=crop, memory=memory)
    if len(folder.classes) < 2:
        raise ValueError(
            f"{train_root} has images of one class, {folder.classes[0]!r}, and needs two or more"
        )
    skipped = folder.skipped
    if validation_root is not None:
        held = ImageFolder(validation_root, size, crop=crop, classes=folder.classes, memory=memory)
        parts = Part(folder, folder.targets), Part(held, held.targets)
        skipped = skipped + held.skipped
    elif len(folder) == len(folder.classes):
        raise ValueError(f"{train_root} has one image per class, which leaves none for validation")
    else:
        spare = 1 - len(folder.classes) / len(folder)  # every class keeps an image to learn from
        parts = _hold_out(Part(folder, folder.targets), min(share or FOLDER_HELD_OUT, spare))
    if skipped:
        example = printable(str(skipped[0]))
        print(f"Files skipped as not images or in no class: {len(skipped):,}, such as {example}")
    return Data(folder.classes, folder.size, False, crop, *parts)
