"""MNIST and Fashion-MNIST, from a folder, a system package or a download."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rushlight.datasets._bundled import Split
from rushlight.datasets._idx import read_idx

FASHION_MNIST_CLASSES = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)

_FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)


@dataclass(frozen=True)
class _Source:
    name: str
    url: str
    sha256: tuple[str, ...]  # of the compressed `_FILES`
    installed: Path | None = None

    def load(self, root: str | os.PathLike[str] | None) -> tuple[Split, Split]:
        if root is None and self.installed is not None and self.installed.is_dir():
            root = self.installed
        files = self._download() if root is None else [self._find(Path(root), name) for name in _FILES]
        return self._read(*files[:2]), self._read(*files[2:])

    def _find(self, folder: Path, name: str) -> Path:
        for path in (folder.expanduser() / name, folder.expanduser() / f"{name}.gz"):
            if path.is_file():
                return path
        raise FileNotFoundError(
            f"{self.name}: {folder} has neither {name} nor {name}.gz. "
            "Give the folder that holds the four IDX files, or no folder to download them."
        )

    def _download(self) -> list[Path]:
        import pooch

        registry = {f"{name}.gz": digest for name, digest in zip(_FILES, self.sha256, strict=True)}
        cache = pooch.create(pooch.os_cache("rushlight") / self.name, self.url, registry=registry)
        try:
            return [Path(cache.fetch(name)) for name in registry]
        except (OSError, ValueError) as error:
            raise OSError(
                f"{self.name}: the download from {self.url} failed ({error}). "
                f"Try again, or put its four .gz files into {cache.abspath}."
            ) from error

    def _read(self, image_file: Path, label_file: Path) -> Split:
        images, labels = read_idx(image_file, (28, 28)), read_idx(label_file, ())
        if len(images) != len(labels):
            raise ValueError(
                f"{self.name}: {image_file} has {len(images):,} images, "
                f"but {label_file} has {len(labels):,} labels"
            )
        if labels.max(initial=0) > 9:
            raise ValueError(f"{self.name}: {label_file} has the label {labels.max()}, outside 0 to 9")
        return np.divide(images[:, None], 255, dtype=np.float32), labels.astype(np.int64)


_MNIST = _Source(
    "mnist",
    "https://storage.googleapis.com/cvdf-datasets/mnist/",
    (
        "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
        "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
        "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
        "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
    ),
)
_FASHION_MNIST = _Source(
    "fashion_mnist",
    "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
    (
        "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
        "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
        "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
        "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
    ),
    installed=Path("/usr/share/datasets/fashion-mnist"),
)


def mnist(root: str | os.PathLike[str] | None = None) -> tuple[Split, Split]:
    """LeCun, Cortes and Burges's handwritten digits, 60,000 + 10,000 images of (1, 28, 28).

    `root` is a folder with the four IDX files, compressed or not. Without it they are downloaded once.
    """
    return _MNIST.load(root)


def fashion_mnist(root: str | os.PathLike[str] | None = None) -> tuple[Split, Split]:
    """Zalando Research's clothes (MIT licence), 60,000 + 10,000 images of (1, 28, 28).

    `root` is a folder with the four IDX files, compressed or not. Without it they come from
    Debian's package `dataset-fashion-mnist` if that is installed, and else are downloaded once.
    """
    return _FASHION_MNIST.load(root)
