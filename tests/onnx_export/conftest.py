import pytest

import rushlight as rl


@pytest.fixture
def path(tmp_path):
    rl.manual_seed(0)
    return tmp_path / "model.onnx"
