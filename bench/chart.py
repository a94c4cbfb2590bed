"""Draw docs/speed.png from the tables of docs/performance.md: `python bench/chart.py`."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
PANELS = {
    "Training": "Training step\nagainst the best of PyTorch and JAX",
    "Inference": "Inference on a batch\nagainst the best of ONNX Runtime, OpenVINO and PyTorch",
}


def ratios(page: str, heading: str) -> dict[str, float]:
    """Each workload's first bold ratio in the first table under this heading."""
    table = page.split(f"\n## {heading}\n")[1].split("\n\n|")[1].split("\n\n")[0]
    return {name: float(ratio) for name, ratio in re.findall(r"^\| `(\w+)` .*?\*\*([\d.]+)x", table, re.M)}


def main() -> None:
    page = (DOCS / "performance.md").read_text()
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    panels = figure.subplots(1, len(PANELS), sharex=True, sharey=True)
    for axes, (heading, title) in zip(panels, PANELS.items(), strict=True):
        speeds = ratios(page, heading)
        axes.bar_label(axes.barh(list(speeds), speeds.values(), color="#d9822b"), fmt="%.1fx", padding=3)
        axes.axvline(1, color="#444444", linestyle="--", linewidth=1)
        axes.set_title(title, fontsize=10)
        axes.set_xlabel("times as fast; the dashed line is the best peer")
        axes.margins(x=0.1)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.savefig(DOCS / "speed.png", dpi=110)


if __name__ == "__main__":
    main()
