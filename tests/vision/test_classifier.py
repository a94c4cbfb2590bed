import json

import numpy as np
import pytest
from PIL import Image

import rushlight as rl
from rushlight.serialization import read_metadata
from rushlight.vision import Classifier, load_classifier, read_image


@pytest.fixture
def file(tmp_path):
    Classifier("cnn", ["a", "b", "c"], 8).save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize("classes", [['a"b', "=1+1"], ["猫", "$x$", "a\nb"]])
def test_the_file_holds_everything(tmp_path, classes):
    rl.manual_seed(0)
    original = Classifier("cnn", classes, (9, 12), gray=True, crop=0.5, mean=[0.4], std=[0.2])
    original.save(tmp_path / "model.safetensors")
    Image.linear_gradient("L").save(photo := tmp_path / "photo.png")
    state = rl.get_rng_state()
    loaded = load_classifier(tmp_path / "model.safetensors")
    np.testing.assert_array_equal(rl.get_rng_state(), state)

    logits = rl.predict(
        original.network, (read_image(photo, (9, 12), gray=True, crop=0.5)[None] - 0.4) / 0.2
    )[0]
    odds = np.exp([0, *logits] if len(classes) == 2 else logits)
    expected = (str(photo), classes[odds.argmax()], pytest.approx(odds.max() / odds.sum(), abs=1e-6))
    assert loaded.classes == classes
    assert loaded.predict(photo) == [expected]
    assert loaded.predict([tmp_path, str(photo)]) == [expected] * 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"architecture": "os.system"}, "architectures are"),
        ({"architecture": ["cnn"]}, "unhashable"),
        ({"architecture": "resnet18"}, "does not fit"),
        ({"size": 9000}, "limited to 1024"),
        ({"size": [10**30, 1]}, "limit"),
        ({"size": None}, "size must be"),
        ({"classes": ["a", "b", "c", "d"]}, "size mismatch"),
        ({"classes": [""] * 100_000}, "from 2 to 50,000"),
        ({"classes": "abc"}, "list of names"),
        ({"crop": 2}, "crop is a share"),
        ({"std": [0]}, "positive std"),
        ({"mean": [0, 0]}, "3 channels"),
        ({"command": "x"}, "command"),
    ],
)
def test_altered_settings(file, change, cause):
    settings = json.loads(read_metadata(file)["classifier"]) | change
    rl.save(rl.load(file), file, {"classifier": json.dumps(settings)})
    with pytest.raises(ValueError, match=f"model.safetensors is damaged.*(?s:.*){cause}"):
        load_classifier(file)


@pytest.mark.parametrize("text", ["", "[]", "[" * 100_000], ids=["empty", "list", "deep"])
def test_settings_of_the_wrong_kind(file, text):
    rl.save(rl.load(file), file, {"classifier": text})
    with pytest.raises(ValueError, match="damaged"):
        load_classifier(file)


def test_bare_weights_and_truncated_files(file):
    rl.save(rl.load(file), file)
    with pytest.raises(ValueError, match="no class names"):
        load_classifier(file)
    file.write_bytes(file.read_bytes()[:-10])
    with pytest.raises(ValueError, match="truncated"):
        load_classifier(file)
