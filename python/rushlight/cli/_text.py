"""Results as text for a terminal."""

from collections import Counter
from collections.abc import Sequence

from rushlight._ops.base import Array

_MAX_COLUMNS = 20


def printable(text: str) -> str:
    """File and class names may hold line breaks and terminal escapes, which must not act."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def accuracy(truth: Array, predicted: Array) -> str:
    right = int((truth == predicted).sum())
    return f"{right / len(truth):.1%} ({right:,} of {len(truth):,})"


def confusion_matrix(truth: Array, predicted: Array, classes: Sequence[str]) -> str:
    """Names stand last in their rows, so that the columns line up in any script."""
    counts = Counter(zip(truth.tolist(), predicted.tolist(), strict=True))
    names, labels = [printable(name) for name in classes], range(len(classes))
    if len(classes) > _MAX_COLUMNS:
        mistakes = [(count, names[a], names[b]) for (a, b), count in counts.most_common() if a != b]
        lines = [f"{count:7}  {real} taken for {guess}" for count, real, guess in mistakes[:_MAX_COLUMNS]]
        return "\n".join(["Confusion matrix, largest entries off the diagonal:", *(lines or ["  none"])])
    width = max(4, 2 + len(str(max(counts.values()))))
    lines = [" " * width + "".join(f"{column:{width}}" for column in labels)]
    for row in labels:
        cells = "".join(f"{counts[row, column]:{width}}" for column in labels)
        lines.append(f"{row:{width}}{cells}  {names[row]}")
    return "\n".join(["Confusion matrix (rows are true classes, columns predicted):", *lines])
