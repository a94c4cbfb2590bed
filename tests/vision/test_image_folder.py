import pickle
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from rushlight.utils.data import DataLoader
from rushlight.vision import ImageFolder, read_image


def fill(root, names):
    random = np.random.default_rng(0)
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shape = (*random.integers(5, 40, 2), 3)
        Image.fromarray(random.integers(0, 256, shape, dtype=np.uint8)).save(root / name)
    return root


def test_images_are_read_and_the_rest_skipped(tmp_path):
    images = ["cat/a.JPG", "cat/b.jpeg", "cat/deeper/c.webp", "猫/写真.png"]
    fill(tmp_path, [*images, ".hidden/a.png", "cat/.cache/a.png", "__MACOSX/cat/a.jpg", "loose.png"])
    for name in ["cat/._a.JPG", "cat/Thumbs.db", "cat/notes.txt", ".DS_Store"]:
        (tmp_path / name).write_text("no image")
    (tmp_path / "empty").mkdir()
    (tmp_path / "cat/loop").symlink_to(tmp_path)
    folder = ImageFolder(tmp_path, 8)
    assert folder.classes == ["cat", "猫"]
    assert folder.paths == [tmp_path / name for name in images]
    assert folder.targets.tolist() == [0, 0, 0, 1]
    assert folder.skipped == [tmp_path / "cat/notes.txt", tmp_path / "loose.png"]


@pytest.mark.parametrize("gray", [False, True])
@pytest.mark.parametrize("memory", [0, 200, 10**6])
def test_items_and_batches_equal_read_image(tmp_path, gray, memory):
    fill(tmp_path, [f"{label}/{index}.jpg" for label in "ab" for index in range(3)])
    folder = pickle.loads(pickle.dumps(ImageFolder(tmp_path, (6, 9), gray, memory=memory)))
    expected = np.stack([read_image(path, (6, 9), gray) for path in folder.paths])
    indices = np.array([5, 0, -2, 0])
    images, labels = folder.get_batch(indices)
    assert (images.dtype, labels.dtype) == (np.float32, np.int64)
    np.testing.assert_array_equal(images, expected[indices])
    assert labels.tolist() == [1, 0, 1, 0]
    np.testing.assert_array_equal([image for image, _ in folder], expected)
    np.testing.assert_array_equal(np.concatenate([x for x, _ in DataLoader(folder, batch_size=4)]), expected)


def test_links_that_lead_nowhere_are_skipped(tmp_path):
    fill(tmp_path, ["a/1.png"])
    for name, target in [("2.png", "1.png"), ("circle.png", "circle.png"), ("gone.png", "nothing")]:
        (tmp_path / "a" / name).symlink_to(target)
    folder = ImageFolder(tmp_path, 4)
    assert [path.name for path in folder.paths + folder.skipped] == [
        "1.png",
        "2.png",
        "circle.png",
        "gone.png",
    ]


def test_memory_is_bounded(tmp_path):
    fill(tmp_path, [f"a/{index}.png" for index in range(40)])
    tracemalloc.start()
    folder = ImageFolder(tmp_path, 256, memory=1 << 20)  # 7.9 MB in all
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 2 << 20
    assert folder[39][0].shape == (3, 256, 256)


def test_labels_match_by_name(tmp_path):
    fill(tmp_path, ["train/ant/1.png", "train/bee/1.png", "train/caf\u00e9/1.png", "val/cafe\u0301/1.png"])
    train = ImageFolder(tmp_path / "train", 4)
    assert ImageFolder(tmp_path / "val", 4, classes=train.classes).targets.tolist() == [2]
    with pytest.raises(ValueError, match="class 'bee'"):
        ImageFolder(tmp_path / "train", 4, classes=["ant", "café"])


def test_mistakes_name_their_path(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        ImageFolder(tmp_path / "nowhere")
    with pytest.raises(ValueError, match="one sub-folder per class"):
        ImageFolder(fill(tmp_path, ["loose.png"]))
    fill(tmp_path, ["a/1.png", "a/2.png"])
    (tmp_path / "a/2.png").write_bytes(b"")
    with pytest.raises(ValueError, match=r"a/2\.png"):
        ImageFolder(tmp_path)
