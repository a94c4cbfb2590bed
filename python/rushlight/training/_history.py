"""What `fit` measured, and its picture."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING

from rushlight._extras import require
from rushlight._files import FilePath, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class History(dict[str, list[float]]):
    """One number per epoch under "loss", "accuracy", "val_loss" and "val_accuracy", where they apply.

    "lr" is the learning rate at the start of each epoch.
    """

    @property
    def best_epoch(self) -> int | None:
        """The first epoch with the lowest validation loss, counted from 1; None without validation."""
        losses = self.get("val_loss")
        return losses.index(min(losses)) + 1 if losses else None

    def plot(self, path: FilePath | None = None) -> Figure:
        """Draw the curves and mark the best epoch. The suffix of `path` chooses the file's format."""
        names = [name for name in ("loss", "accuracy") if self.get(name)]
        if not names:
            raise ValueError("History.plot: no epoch has been run")
        figure = new_figure(len(names))
        for axes, name in zip(figure.axes, names, strict=True):
            epochs = range(1, len(self[name]) + 1)
            curves = {"training": self[name], "validation": self.get(f"val_{name}", [])}
            for label, values in curves.items():
                if values:
                    axes.plot(epochs, values, marker="." if len(values) <= 40 else "", label=label)
            if (best := self.best_epoch) is not None:
                axes.axvline(best, color="0.4", linestyle="--", linewidth=1, label=f"best epoch: {best}")
            shown = [value for values in curves.values() for value in values if math.isfinite(value)]
            if name == "loss" and 0 < 100 * min(shown, default=0) < max(shown, default=0):
                axes.set_yscale("log")
            axes.set(xlabel="epoch", ylabel=name)
            axes.locator_params(axis="x", integer=True, min_n_ticks=1)
            axes.legend()
        return saved(figure, path)


def new_figure(panels: int) -> Figure:
    """Made without pyplot, so it needs no display and touches no global state."""
    figure: Figure = require("matplotlib.figure", "plot").Figure((5.5 * panels, 4), layout="constrained")
    for panel in range(panels):
        figure.add_subplot(1, panels, panel + 1).grid(alpha=0.3)
    return figure


def saved(figure: Figure, path: FilePath | None) -> Figure:
    if path is not None:
        with replacing(path) as file:
            figure.savefig(file, format=Path(path).suffix[1:] or "png", dpi=120)
    return figure
