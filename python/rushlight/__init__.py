"""Train neural networks fast on a CPU, with PyTorch's spelling."""

import importlib as _importlib
from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi
from typing import TYPE_CHECKING, Any

from rushlight._autograd.modes import enable_grad as enable_grad
from rushlight._autograd.modes import inference_mode as inference_mode
from rushlight._autograd.modes import is_grad_enabled as is_grad_enabled
from rushlight._autograd.modes import no_grad as no_grad
from rushlight._autograd.modes import set_grad_enabled as set_grad_enabled
from rushlight._config import __version__ as __version__
from rushlight._config import show_config as show_config
from rushlight._config import use_deterministic_algorithms as use_deterministic_algorithms
from rushlight._device import device as device
from rushlight._native import get_num_threads as get_num_threads
from rushlight._native import set_num_threads as set_num_threads
from rushlight._random import Generator as Generator
from rushlight._random import default_generator as default_generator
from rushlight._random import get_rng_state as get_rng_state
from rushlight._random import initial_seed as initial_seed
from rushlight._random import manual_seed as manual_seed
from rushlight._random import seed as seed
from rushlight._random import set_rng_state as set_rng_state

# Each family of tensor functions lists its public names in its own `__all__`.
from rushlight._tensor.arithmetic import *  # noqa: F403
from rushlight._tensor.conversion import *  # noqa: F403
from rushlight._tensor.creation import *  # noqa: F403
from rushlight._tensor.dtypes import *  # noqa: F403
from rushlight._tensor.indexing import *  # noqa: F403
from rushlight._tensor.maths import *  # noqa: F403
from rushlight._tensor.operands import Size as Size
from rushlight._tensor.ordering import *  # noqa: F403
from rushlight._tensor.products import *  # noqa: F403
from rushlight._tensor.reductions import *  # noqa: F403
from rushlight._tensor.sampling import *  # noqa: F403
from rushlight._tensor.shapes import *  # noqa: F403
from rushlight._tensor.tensor import Tensor as Tensor

# Everything above the tensor loads on first use, which keeps the import light.
_SUBMODULES = (
    "accelerator", "autograd", "backends", "cuda", "datasets", "distributed", "linalg", "models", "nn",
    "onnx", "optim", "serialization", "sklearn", "training", "utils", "vision",
)  # fmt: skip
_HOMES = {
    **dict.fromkeys(
        ("History", "Perceptron", "evaluate", "find_lr", "fit", "graph", "predict", "summary"), "training"
    ),
    **dict.fromkeys(("load", "save"), "serialization"),
    "export_onnx": "onnx",
}

if TYPE_CHECKING:
    from rushlight import accelerator as accelerator
    from rushlight import autograd as autograd
    from rushlight import backends as backends
    from rushlight import cuda as cuda
    from rushlight import datasets as datasets
    from rushlight import distributed as distributed
    from rushlight import linalg as linalg
    from rushlight import models as models
    from rushlight import nn as nn
    from rushlight import optim as optim
    from rushlight import utils as utils
    from rushlight import vision as vision
    from rushlight.onnx import export_onnx as export_onnx
    from rushlight.serialization import load as load
    from rushlight.serialization import save as save
    from rushlight.training import History as History
    from rushlight.training import Perceptron as Perceptron
    from rushlight.training import evaluate as evaluate
    from rushlight.training import find_lr as find_lr
    from rushlight.training import fit as fit
    from rushlight.training import graph as graph
    from rushlight.training import predict as predict
    from rushlight.training import summary as summary
else:

    def __getattr__(name: str) -> Any:
        if name in _SUBMODULES:
            return _importlib.import_module(f"{__name__}.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(__getattr__(_HOMES[name]), name)
        return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_SUBMODULES, *_HOMES} - {"sklearn", "onnx"})  # those two need extras
