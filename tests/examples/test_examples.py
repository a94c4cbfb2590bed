import re
import runpy
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def numbers(label, output):
    return [float(text) for text in re.findall(rf"{label}: +([-+.e\d]+)", output)]


def is_drawn(path):
    with Image.open(path) as image:
        return np.std(image.convert("L")) > 0


def test_perceptron_iris(run):
    assert numbers("test accuracy", run("perceptron_iris.py")) == [100, 100]


def test_xor(run):
    truth, perceptron, mlp = re.findall(r"\[.*\]", run("xor.py"))
    assert perceptron != truth == mlp == "[0 1 1 0]"


def test_cat_or_not_follows_float64_gradient_descent(run, tmp_path):
    photos = np.random.default_rng(0).integers(0, 64, (12, 64, 64, 3), dtype=np.uint8)
    labels = np.arange(12, dtype=np.uint8) % 2
    photos[labels == 1, :8] += 30
    np.savez(
        tmp_path / "cats.npz", x_train=photos[:8], y_train=labels[:8], x_test=photos[8:], y_test=labels[8:]
    )
    x, y = np.column_stack([photos[:8].reshape(8, -1) / 255, np.ones(8)]), labels[:8]
    weight = np.zeros(x.shape[1])
    for _ in range(100):
        weight -= 0.005 * (1 / (1 + np.exp(-x @ weight)) - y) @ x / 8
    expected = np.mean(np.logaddexp(0, x @ weight) - y * (x @ weight))
    output = run("cat_or_not.py", "cats.npz")
    assert numbers("after 100 updates", output) == [pytest.approx(expected, abs=2e-6)]
    assert numbers("test accuracy", output) == [100]


def test_activations(run, tmp_path):
    output = run("activations.py")
    for label in ("gradient", "test accuracy"):
        sigmoid, tanh, relu = numbers(label, output)
        assert sigmoid < min(tanh, relu)
    assert is_drawn(tmp_path / "activations.png")


def test_overfitting(run, tmp_path):
    output = run("overfitting.py")
    plain, *remedies, together = numbers("test accuracy", output)
    assert numbers("training accuracy", output)[0] > 97
    assert min(remedies) > plain
    assert together > plain + 10
    assert is_drawn(tmp_path / "overfitting.png")
    assert is_drawn(tmp_path / "regularised.png")


@pytest.mark.skipif(shutil.which("dot") is None, reason="needs Graphviz")
def test_computation_graph(run, tmp_path):
    assert "gradients: 1.244919 -1.867378 -0.622459" in run("computation_graph.py")
    assert is_drawn(tmp_path / "graph.png")


def test_fashion_mnist_on_a_small_folder(run, tmp_path):
    labels = np.arange(256, dtype=np.uint8) % 4
    images = np.zeros((256, 28, 28), np.uint8)
    images[np.arange(256), labels * 7] = 255
    for part in ("train", "t10k"):
        header = struct.pack(">4I", 0x803, *images.shape)
        (tmp_path / f"{part}-images-idx3-ubyte").write_bytes(header + images.tobytes())
        (tmp_path / f"{part}-labels-idx1-ubyte").write_bytes(
            struct.pack(">2I", 0x801, 256) + labels.tobytes()
        )
    assert numbers("test accuracy", run("fashion_mnist.py", tmp_path, "--epochs", 12)) == [100]


@pytest.mark.huge
def test_fashion_mnist_in_full(run):
    assert numbers("test accuracy", run("fashion_mnist.py"))[0] >= 90.3
