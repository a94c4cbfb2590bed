import numpy as np
import pytest
from safetensors.numpy import save_file

import rushlight as rl
from rushlight import nn


def test_mlp():
    model = rl.models.mlp([12, 5, 4, 2], activation=nn.Tanh, dropout=0.1)
    assert [type(layer) for layer in model] == [nn.Flatten, *[nn.Linear, nn.Tanh, nn.Dropout] * 2, nn.Linear]
    assert model(np.ones((7, 3, 4))).shape == (7, 2)
    with pytest.raises(ValueError, match="mlp: expected widths"):
        rl.models.mlp([3])


@pytest.mark.parametrize("size", [(1, 1), (8, 8), (29, 50)])
def test_small_cnn_takes_any_size(size):
    assert rl.models.small_cnn(3, 5)(np.ones((2, 3, *size))).shape == (2, 5)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    rl.manual_seed(0)
    state = {key: value.numpy().copy() for key, value in rl.models.resnet18().state_dict().items()}
    path = tmp_path_factory.mktemp("resnet") / "model.safetensors"
    save_file(state, path)
    return path, state


def test_resnet18_has_torchvisions_keys(weights):
    _, state = weights
    assert len(state) == 122
    assert sum(value.size for key, value in state.items() if key.endswith(("weight", "bias"))) == 11_689_512
    assert state["layer3.0.downsample.0.weight"].shape == (256, 128, 1, 1)
    assert state["layer4.1.bn2.running_var"].shape == (512,)


def test_pretrained_weights_come_from_the_hub_or_a_file(weights, monkeypatch):
    path, state = weights
    hub = {("timm/resnet18.a1_in1k", "model.safetensors"): path}
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *name: hub[name])
    np.testing.assert_array_equal(rl.models.resnet18(True).fc.weight.detach(), state["fc.weight"])
    model = rl.models.resnet18(path, num_classes=3)
    np.testing.assert_array_equal(model.conv1.weight.detach(), state["conv1.weight"])
    assert model(np.ones((2, 3, 33, 40))).shape == (2, 3)
    hub.clear()
    with pytest.raises(OSError, match="cannot fetch the weights"):
        rl.models.resnet18(True)


def test_weights_of_another_network(tmp_path):
    rl.save(nn.Linear(2, 2).state_dict(), tmp_path / "other.safetensors")
    with pytest.raises(ValueError, match=r"other\.safetensors does not hold a ResNet-18"):
        rl.models.resnet18(tmp_path / "other.safetensors")
