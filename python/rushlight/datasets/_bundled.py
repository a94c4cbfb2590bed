"""The data sets that ship with the package. `data/README.md` gives their credit and licence."""

from pathlib import Path
from typing import TypeAlias

import numpy as np

from rushlight._ops.base import Array

Split: TypeAlias = tuple[Array, Array]

IRIS_CLASSES = ("setosa", "versicolor", "virginica")

_FOLDER = Path(__file__).with_name("data")


def _split(x: Array, labels: Array) -> tuple[Split, Split]:
    """Every fifth row of each class is for testing."""
    y = labels.astype(np.int64)
    test = np.zeros(len(y), bool)
    for label in np.unique(y):
        test[np.flatnonzero(y == label)[4::5]] = True
    return (x[~test], y[~test]), (x[test], y[test])


def iris() -> tuple[Split, Split]:
    """Fisher's irises, 120 + 30 rows: sepal length and width, then petal length and width, in cm."""
    table = np.loadtxt(_FOLDER / "iris.csv", np.float32, delimiter=",", skiprows=1)
    return _split(table[:, :-1], table[:, -1])


def digits() -> tuple[Split, Split]:
    """Alpaydin and Kaynak's handwritten digits, 1,442 + 355 images of (1, 8, 8)."""
    table = np.loadtxt(_FOLDER / "digits.csv.gz", np.float32, delimiter=",")
    return _split(table[:, :-1].reshape(-1, 1, 8, 8) / 16, table[:, -1])
