import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

import rushlight as rl
from rushlight.cli import main
from rushlight.cli._text import confusion_matrix

COLORS = {"=1+1": (200, 40, 40), 'a"b $x$': (40, 200, 40), "train": (40, 40, 200)}
NAMES = list(COLORS)


def fill(root, names, count=10):
    random = np.random.default_rng(count)
    for name in names:
        Path(root, name).mkdir(parents=True)
        for index in range(count):
            pixels = COLORS[name] + random.integers(-40, 40, (*random.integers(8, 13, 2), 3))
            Image.fromarray(pixels.astype(np.uint8)).save(Path(root, name, f"{index}.png"))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder, and gives what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(command, fails=False):
        try:
            status = main(command.split())
        except SystemExit as stop:
            status = stop.code
        output, errors = capsys.readouterr()
        assert (status != 0, len(errors.splitlines())) == (fails, int(fails)), errors
        return errors if fails else output

    return run


def assert_labels_match_folders(run, model, folder, count):
    predictions = json.loads(run(f"predict {model} {folder} --json"))
    assert len(predictions) == count
    for prediction in predictions:
        assert list(prediction) == ["path", "label", "probability"]
        assert prediction["label"] == Path(prediction["path"]).parent.name
        assert 0.5 < prediction["probability"] <= 1


def test_digits(run):
    output = run("train digits --epochs 4")
    assert float(re.search(r"Test accuracy: ([\d.]+)%", output)[1]) > 95
    assert sorted(os.listdir()) == ["model-curves.png", "model.safetensors"]


@pytest.mark.parametrize("classes", [2, 3])
def test_a_cnn_from_a_folder(run, classes):
    fill("photos", NAMES[:classes])
    Path("photos/=1+1/IMG_1.HEIC").touch()
    output = run("train photos --model cnn --out m.safetensors")
    assert f"Validation accuracy: 100.0% ({2 * classes} of {2 * classes})" in output
    assert re.search(r"^ +0 +2( +0)+  =1\+1$", output, re.MULTILINE)
    assert "IMG_1.HEIC" in output
    assert_labels_match_folders(run, "m.safetensors", "photos", 10 * classes)
    assert run("predict m.safetensors photos/=1+1/0.png").startswith("photos/=1+1/0.png: =1+1 (")


def test_pretrained_with_a_validation_folder_that_lacks_a_class(run):
    fill("photos/train", NAMES)
    fill("photos/val", NAMES[1:], 3)
    rl.manual_seed(0)
    backbone = rl.models.resnet18().state_dict()
    rl.save(backbone, "resnet.safetensors")
    assert "accuracy: 100.0% (6 of 6)" in run("train photos --weights resnet.safetensors --size 32")
    os.remove("resnet.safetensors")
    assert_labels_match_folders(run, "model.safetensors", "photos/val", 6)
    saved = rl.load("model.safetensors")
    assert [key for key in backbone if not np.array_equal(saved[key], backbone[key])] == [
        "fc.weight",
        "fc.bias",
    ]


def test_nothing_is_overwritten_unasked(run):
    fill("photos", NAMES[:2], 2)
    command, model = "train photos --model cnn --epochs 1", Path("model.safetensors")
    for path in (model, Path("model-2-curves.png")):
        path.write_text("precious")
    assert "model-2.safetensors" in run(command)
    assert "--force" in run(f"{command} --out {model}", fails=True)
    assert model.read_text() == Path("model-2-curves.png").read_text() == "precious"
    run(f"{command} --out {model} --force")
    first, second = rl.load("model-2.safetensors"), rl.load(model)
    assert all(np.array_equal(first[key], second[key]) for key in first)


def test_training_needs_no_extra(run, monkeypatch):
    fill("photos", NAMES[:2], 2)
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert 'pip install ".[plot]"' in run("train photos --model cnn --epochs 1")
    assert sorted(os.listdir()) == ["model.safetensors", "photos"]


def test_a_failed_download_names_the_ways_out(run, monkeypatch):
    fill("photos", NAMES[:2], 2)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", Mock(side_effect=TimeoutError))
    assert re.search("cannot fetch.*--weights.*--model cnn", run("train photos", fails=True))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "required"),
        ("train nowhere", "nowhere is neither a folder nor one of digits"),
        ("train empty", "one sub-folder per class"),
        ("train single", "one class"),
        ("train few", "one image per class"),
        ("train damaged --model cnn", "damaged/=1+1/1.png"),
        ("train photos --out nowhere/m.safetensors", "does not exist"),
        ("train photos --out empty", "not a file"),
        ("train photos --epochs 0", "at least 1"),
        ("train photos --lr nan", "above 0"),
        ("train photos --size 99999", "from 8 to 1024"),
        ("train photos --weights nowhere", "nowhere"),
        ("train photos --weights m.safetensors", "does not hold a ResNet-18"),
        ("train photos --model cnn --weights m.safetensors", "--weights is for"),
        ("train photos --model cnn --lr 1e30", "learning rate"),
        ("train digits --size 32", "its own size"),
        ("predict nowhere photos", "nowhere"),
        ("predict photos/=1+1/0.png photos", "0.png is truncated, damaged or not"),
        ("predict m.safetensors nowhere", "no file or folder nowhere"),
        ("predict m.safetensors empty", "no images in empty"),
        ("predict m.safetensors damaged", "damaged/=1+1/1.png"),
    ],
)
def test_a_mistake_gets_one_line(run, command, message):
    fill("photos", NAMES[:2], 2)
    fill("single", NAMES[:1], 2)
    fill("few", NAMES[:2], 1)
    shutil.copytree("photos", "damaged")
    Path("damaged/=1+1/1.png").write_text("no image")
    os.mkdir("empty")
    rl.vision.Classifier("cnn", ["a", "b"], 8).save("m.safetensors")
    assert message in run(command, fails=True)
    assert not os.path.exists("model.safetensors")


def test_confusion_matrices():
    truth, predicted = np.array([0, 0, 0, 1]), np.array([0, 1, 1, 1])
    rows = confusion_matrix(truth, predicted, ["猫", "a\n\x1b[2J"]).splitlines()[2:]
    assert [row.split() for row in rows] == [["0", "1", "2", "猫"], ["1", "0", "1", r"a\n\x1b[2J"]]
    many = confusion_matrix(truth, predicted, [f"c{index}" for index in range(99)])
    assert many.splitlines()[1:] == ["      2  c0 taken for c1"]


def test_as_a_module_on_an_ascii_terminal(run):
    fill("photos", NAMES[:1], 1)
    rl.vision.Classifier("cnn", ["猫", "猫犬"], 8).save("m.safetensors")
    command = [sys.executable, "-m", "rushlight", "predict", "m.safetensors", "photos"]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, text=True)
    assert r"0.png: \u732b" in output
