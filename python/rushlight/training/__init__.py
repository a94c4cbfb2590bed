"""Training, evaluating and inspecting models, built on the layer API."""

from rushlight.training._evaluate import evaluate, predict
from rushlight.training._find_lr import Sweep, find_lr
from rushlight.training._fit import fit
from rushlight.training._graph import graph
from rushlight.training._history import History
from rushlight.training._perceptron import Perceptron
from rushlight.training._summary import Summary, summary

__all__ = [
    "History",
    "Perceptron",
    "Summary",
    "Sweep",
    "evaluate",
    "find_lr",
    "fit",
    "graph",
    "predict",
    "summary",
]
