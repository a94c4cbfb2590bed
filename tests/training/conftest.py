import numpy as np
import pytest

import rushlight as rl
from rushlight import nn


@pytest.fixture
def blobs():
    """90 rows of 5 features, sorted into 3 classes."""
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(3), 30)
    return (rng.normal(size=(90, 5)) + 2 * np.eye(3, 5)[y]).astype(np.float32), y


@pytest.fixture
def network():
    """Makes a classifier for `blobs`; `noisy` adds batch norm and dropout."""

    def make(noisy=False, seed=0, width=8):
        rl.manual_seed(seed)
        middle = [nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(0.3)] if noisy else [nn.Tanh()]
        return nn.Sequential(nn.Linear(5, width), *middle, nn.Linear(width, 3))

    return make


@pytest.fixture
def bits():
    """Gives the bytes of a model's state, by name."""
    return lambda model: {name: np.array(value).tobytes() for name, value in model.state_dict().items()}
