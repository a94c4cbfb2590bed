"""The file, the model afterwards, and what is refused."""

import numpy as np
import pytest

import rushlight as rl
from onnx_checks import Calling, assert_exports, onnx, rows, session
from rushlight import nn
from rushlight.nn import functional as F
from rushlight.onnx import ExportError, _graph


def small_model():
    return nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3), nn.Dropout(), nn.Linear(3, 2))


def test_the_file_names_its_ports_and_weights(path):
    model = small_model()
    rl.export_onnx(model, rows(5, [4]).astype(np.float64), str(path))
    runtime = session(path)
    ports = [(port.name, port.shape, port.type) for port in runtime.get_inputs() + runtime.get_outputs()]
    assert ports == [("input", ["batch", 4], "tensor(float)"), ("output", ["batch", 2], "tensor(float)")]
    names = {tensor.name for tensor in onnx.load(path).graph.initializer}
    assert names == set(model.state_dict()) - {"1.num_batches_tracked"}
    assert runtime.run(None, {"input": rows(0, [4])})[0].shape == (0, 2)


def test_several_inputs_and_named_outputs(path):
    model = Calling(lambda a, b: {"sum": a + b, "same": a})
    rl.export_onnx(model, (rl.zeros(1, 3), np.zeros((1, 1))), path)
    a, b = rows(5, [3]), rows(5, [1])
    total, same = session(path).run(["sum", "same"], {"input_0": a, "input_1": b})
    np.testing.assert_array_equal(total, a + b)
    np.testing.assert_array_equal(same, a)


def test_the_model_example_and_random_stream_are_left_as_found(path):
    model = nn.Sequential(nn.ReLU(inplace=True), *small_model())
    model[3].eval()
    example = rl.tensor(rows(2, [4]))
    state, stream = {name: tensor.clone() for name, tensor in model.state_dict().items()}, rl.get_rng_state()
    rl.export_onnx(model, example, path)
    assert [module.training for module in model.modules()] == [True, True, True, True, False, True]
    assert all(rl.equal(tensor, state[name]) for name, tensor in model.state_dict().items())
    assert rl.equal(stream, rl.get_rng_state())
    np.testing.assert_array_equal(example.numpy(), rows(2, [4]))


def test_writes_to_a_weight_are_exported_but_do_not_last(path):
    class Pruned(nn.Linear):
        def forward(self, x):
            self.weight.data = self.weight.data * rl.eye(4)
            self.bias.data.zero_()
            return super().forward(x)

    model = Pruned(4, 4)
    rl.export_onnx(model, rows(1, [4]), path)
    assert model.weight.all()
    assert model.bias.all()
    assert_exports(model, [4], path)


def test_a_shared_layer_is_stored_once(path):
    layer = nn.Linear(4, 4)
    assert_exports(nn.Sequential(layer, nn.Tanh(), layer), [4], path)
    assert len(onnx.load(path).graph.initializer) == 2


def test_squeeze_with_one_example_row_keeps_the_batch(path):
    assert_exports(lambda x: x.sum(1, keepdim=True).squeeze(), [4], path, batch_sizes=[5])


def test_what_the_output_does_not_need_is_dropped(path):
    def forward(x):
        assert x.min().item() >= 0
        rl.unique(x)
        return x.sqrt()

    assert assert_exports(forward, [4], path, make=lambda *size: np.abs(rows(*size))) == ["Sqrt", "Identity"]


class ThroughNumpy(rl.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return rl.from_numpy(np.cbrt(x.numpy()))


REFUSED = {
    "ThroughNumpy": ThroughNumpy.apply,
    "dropout": F.dropout,
    "randn": lambda x: x + rl.randn_like(x),
    "unique": rl.unique,
    "mse_loss": lambda x: F.mse_loss(x, 2 * x),
    "div: an argument": lambda x: x / x.abs().max().item(),
    "mul: an argument": lambda x: x * (1 / len(x)),
    "a tensor of shape": lambda x: rl.from_numpy(np.cbrt(x.numpy())),
    "control flow at exp or neg": lambda x: x.exp() if x.sum() > 0 else -x,
    "control flow": lambda x: rl.stack([row * 2 for row in x]),
    "a fixed batch size": lambda x: x.view(1, 4),
}


@pytest.mark.parametrize("named", REFUSED)
def test_what_cannot_be_exported_raises_by_name_and_keeps_the_old_file(path, named):
    path.write_text("earlier")
    model = Calling(REFUSED[named])
    with pytest.raises(ExportError, match=f"cannot export {named}"):
        rl.export_onnx(model, np.ones((1, 4)), path)
    assert model.training
    assert path.read_text() == "earlier"
    assert list(path.parent.iterdir()) == [path]


def test_a_model_too_large_for_the_format(path, monkeypatch):
    monkeypatch.setattr(_graph, "LARGEST_FILE", 100)
    with pytest.raises(ExportError, match="2 GiB"):
        rl.export_onnx(small_model(), rows(1, [4]), path)


@pytest.mark.parametrize(
    ("model", "example", "error", "message"),
    [
        (small_model(), rows(1, [5]), ValueError, r"shape \(1, 5\)"),
        (small_model(), rows(0, [4]), ValueError, "one or more rows"),
        (small_model(), "text", TypeError, "must be numbers"),
        (F.relu, rows(1, [4]), TypeError, "nn.Module"),
        (Calling(lambda x: 3), rows(1, [4]), TypeError, "must return a tensor"),
    ],
)
def test_mistakes(path, model, example, error, message):
    with pytest.raises(error, match=message):
        rl.export_onnx(model, example, path)
    assert not path.exists()
