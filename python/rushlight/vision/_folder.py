"""A data set from a folder with one sub-folder per class."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np

from rushlight._files import FilePath
from rushlight._ops.base import Array
from rushlight.utils.data import Dataset
from rushlight.vision._read import FORMATS, Size, as_pair, checked_crop, read_pixels, to_images

DEFAULT_MEMORY = 512 << 20

_SUFFIXES = frozenset(suffix for suffixes in FORMATS.values() for suffix in suffixes)
_SYSTEM_NAMES = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir"})


Entry: TypeAlias = "os.DirEntry[str] | Path"


def is_image(entry: Entry) -> bool:
    return os.path.splitext(entry.name)[1].lower() in _SUFFIXES and entry.is_file()


def visible(folder: Entry) -> list[Entry]:
    """What a file manager shows in `folder`, by name.

    A directory entry knows its kind without asking the disk, but raises on a link that leads in a circle.
    """
    with os.scandir(folder) as entries:
        shown = [e for e in entries if not e.name.startswith(".") and e.name.lower() not in _SYSTEM_NAMES]
    return [Path(e) if e.is_symlink() else e for e in sorted(shown, key=lambda e: e.name)]


def files_under(entry: Entry, ancestors: tuple[str, ...] = ()) -> Iterator[Entry]:
    """The visible files at any depth. Links are followed, except back to a folder on the way here."""
    if not entry.is_dir():
        yield entry
    elif (real := os.path.realpath(entry)) not in ancestors:
        for child in visible(entry):
            yield from files_under(child, (*ancestors, real))


def find_images(path: FilePath) -> list[Path]:
    """The file itself, whatever its name, or the images in a folder at any depth."""
    path = Path(path).expanduser()
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise FileNotFoundError(f"there is no file or folder {path}")
    if not (images := [Path(file) for file in files_under(path) if is_image(file)]):
        raise ValueError(f"found no images in {path}")
    return images


def _composed(name: str) -> str:
    """macOS may store "é" as "e" and an accent, where other systems have one character."""
    return unicodedata.normalize("NFC", name)


class ImageFolder(Dataset[tuple[Array, int]]):
    """The images under `root/CLASS/`, at any depth, read as by `read_image` with `size`, `gray` and `crop`.

    classes: the names in label order; by default the sub-folders that hold images, sorted. Give a
        validation folder those of the training folder, so that labels match even if it lacks one.
    memory: the bytes to spend on keeping images decoded, as uint8. The rest are decoded for each batch.

    `paths` and `targets` list the images and their labels; `skipped`, the other visible files.
    """

    def __init__(
        self,
        root: FilePath,
        size: Size = 224,
        gray: bool = False,
        *,
        crop: float | None = None,
        classes: Sequence[str] | None = None,
        memory: int = DEFAULT_MEMORY,
    ) -> None:
        self.root, self.size, self.gray = Path(root).expanduser(), as_pair("ImageFolder", size), gray
        self.crop = checked_crop("ImageFolder", crop)
        self.skipped: list[Path] = []
        self.paths: list[Path] = []
        names = self._scan()
        self.classes = sorted(set(names)) if classes is None else [_composed(name) for name in classes]
        self.class_to_idx = {name: label for label, name in enumerate(self.classes)}
        if len(self.class_to_idx) < len(self.classes):
            raise ValueError(f"ImageFolder: classes must all differ, got {self.classes}")
        if unknown := sorted(set(names) - set(self.classes)):
            raise ValueError(
                f"ImageFolder: {self.root} has the class {unknown[0]!r}, which is not among {self.classes}"
            )
        self.targets: Array = np.array([self.class_to_idx[name] for name in names], np.int64)
        kept = max(0, int(memory)) // (self.size[0] * self.size[1] * (1 if gray else 3))
        self._pixels = read_pixels(self.paths[:kept], self.size, gray, self.crop)

    def _scan(self) -> list[str]:
        """Fill `paths` and `skipped`, and give each image's class name."""
        if not self.root.is_dir():
            raise FileNotFoundError(f"ImageFolder: there is no folder {self.root}")
        names, root = [], os.path.realpath(self.root)
        for entry in visible(self.root):
            for file in files_under(entry, (root,)):
                if file is not entry and is_image(file):
                    self.paths.append(Path(file))
                    names.append(_composed(entry.name))
                else:
                    self.skipped.append(Path(file))
        if not names:
            raise ValueError(
                f"ImageFolder: found no images in sub-folders of {self.root}. "
                f"It needs one sub-folder per class, as in {self.root / 'cats' / '1.jpg'}"
            )
        return names

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Array, int]:
        images, labels = self.get_batch(np.array([index]))
        return images[0], int(labels[0])

    def __repr__(self) -> str:
        return f"ImageFolder({str(self.root)!r}, size={self.size}): {len(self)} images of {self.classes}"

    def get_batch(self, indices: Array) -> tuple[Array, Array]:
        """float32 images (N, C, H, W) in [0, 1] and int64 labels (N,)."""
        labels = self.targets[indices]
        rows = np.asarray(indices, np.intp) % len(self)
        kept = rows < len(self._pixels)
        if kept.all():
            return to_images(self._pixels[rows]), labels
        pixels = np.empty((len(rows), *self._pixels.shape[1:]), np.uint8)
        pixels[kept] = self._pixels[rows[kept]]
        pixels[~kept] = read_pixels([self.paths[row] for row in rows[~kept]], self.size, self.gray, self.crop)
        return to_images(pixels), labels
