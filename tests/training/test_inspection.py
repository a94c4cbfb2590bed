"""`History.plot`, `find_lr`, `summary` and `graph`."""

import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

import rushlight as rl
from rushlight import nn


def test_the_plot_has_the_curves_and_the_best_epoch(tmp_path):
    history = rl.History(loss=[3, 2, 1], val_loss=[3, 2, 4], accuracy=[0, 0.5, 1], val_accuracy=[0, 0.5, 0.2])
    losses, accuracies = history.plot(tmp_path / "curves.png").axes
    assert [list(line.get_ydata()) for line in losses.lines[:2]] == [[3, 2, 1], [3, 2, 4]]
    assert list(accuracies.lines[2].get_xdata()) == [2, 2]
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert len(rl.History(loss=[1.0]).plot(tmp_path / "one.svg").axes) == 1
    assert b"<svg" in (tmp_path / "one.svg").read_bytes()


def test_find_lr_finds_the_edge_of_stability(tmp_path):
    """Gradient descent on (bias - y)^2 diverges above a rate of 1."""
    rl.manual_seed(0)
    data = np.zeros((500, 1)), np.random.default_rng(0).normal(5, 1, 500)
    sweep = rl.find_lr(nn.Linear(1, 1), data, loss=nn.MSELoss(), optimizer=rl.optim.SGD, stop=100, steps=200)
    assert 0.01 < sweep.suggestion < 0.5 and 1 < sweep.rates[-1] < 100
    assert list(sweep.plot(tmp_path / "sweep.png").axes[0].lines[0].get_ydata()) == sweep.losses


def test_find_lr_touches_nothing(blobs, network, bits):
    model = network(noisy=True).eval()
    optimizer = rl.optim.Adam(model.parameters())
    before = bits(model), optimizer.state_dict(), rl.get_rng_state().tolist()
    sweep = rl.find_lr(model, blobs, loss=nn.CrossEntropyLoss(), optimizer=optimizer)
    assert min(sweep.losses) < 0.7 * sweep.losses[0]
    assert (bits(model), optimizer.state_dict(), rl.get_rng_state().tolist()) == before
    assert not model.training and all(p.grad is None for p in model.parameters())


def test_summary(bits):
    shared = nn.Linear(10, 10).requires_grad_(False)
    convolution = nn.Sequential(nn.Conv2d(4, 6, 3, groups=2), nn.BatchNorm2d(6))
    model = nn.Sequential(convolution, nn.Flatten(), nn.Linear(6 * 3 * 5, 10), shared, shared)
    before, result = bits(model), rl.summary(model, (2, 4, 5, 7))
    assert result.layers == [
        ("0.0", "Conv2d", (2, 6, 3, 5), 114, 2 * 180 * 18),
        ("0.1", "BatchNorm2d", (2, 6, 3, 5), 12, 0),
        ("1", "Flatten", (2, 90), 0, 0),
        ("2", "Linear", (2, 10), 910, 3600),
        ("3", "Linear", (2, 10), 110, 400),
        ("3", "Linear", (2, 10), 0, 400),
    ]
    assert (result.parameters, result.trainable, result.flops) == (1146, 1036, 10880)
    assert "(2, 6, 3, 5)" in str(result) and "1,146" in str(result)
    assert result == rl.summary(model, rl.randn(2, 4, 5, 7))
    assert bits(model) == before and model.training and not model._call_hooks


def test_summary_counts_products_in_a_hand_written_forward():
    class Product(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight, self.act = nn.Parameter(rl.ones(3, 4)), nn.ReLU()

        def forward(self, x):
            return self.act(x @ self.weight)

    assert rl.summary(Product(), (5, 3)).layers[-1] == ("(model)", "Product", (5, 4), 12, 120)


def test_graph_shows_the_same_before_and_after_backward():
    x1, x2 = rl.tensor(3.0, requires_grad=True), rl.tensor(2.0, requires_grad=True)
    result, names = x1 * x2**2, {"x1": x1, "x2": x2}
    source = rl.graph(result, names).source
    assert x1.grad is None
    for text in (
        r"x1\lvalue 3\lgrad  4\l",
        r"x2\lvalue 2\lgrad  12\l",
        r"value 4\lgrad  3\l",
        r"value 12\lgrad  1\l",
    ):
        assert text in source
    result.backward()
    assert rl.graph(result, names).source == source and x2.grad.item() == 12


def test_graph_of_a_network_leaves_its_gradients_alone(blobs, network):
    grads = []
    for draw in (False, True):
        model = network(noisy=True)
        loss = nn.CrossEntropyLoss()(model(blobs[0]), blobs[1])
        source = rl.graph(loss, model).source if draw else ""
        loss.backward()
        grads.append([p.grad.tolist() for p in model.parameters()])
    assert grads[0] == grads[1]
    assert r"0.weight\lshape (8, 5)" in source and "batch_norm + relu" in source


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
@pytest.mark.parametrize("name", ['a"b', "=1+1", "<b>x</b>", "a\\nb\\", 'a\\"b', "&amp; {é|}"])
def test_names_stay_text(name):
    w = rl.ones(2, requires_grad=True)
    svg = rl.graph(w.sum(), {name: w})._repr_mimebundle_()["image/svg+xml"]
    assert name in [element.text for element in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def test_graph_refuses_what_it_cannot_draw():
    with pytest.raises(ValueError, match="no graph"):
        rl.graph(rl.ones(1))
    chain = rl.ones(1, requires_grad=True)
    for _ in range(5001):
        chain = chain * 1
    with pytest.raises(ValueError, match="too many"):
        rl.graph(chain)
