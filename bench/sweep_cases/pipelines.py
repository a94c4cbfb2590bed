"""Loading data, `fit`, `predict` and files, beside the loops that a PyTorch user writes for them."""

import collections
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from sweep_cases.draw import Call, Draw

PREDICT_BATCH = 4096


def exhaust(batches: Iterable[Any]) -> None:
    collections.deque(batches, 0)


def table(d: Draw) -> tuple[Any, ...]:
    rows, columns = d.size(*d.by_scale((50, 200), (500, 1000), (2000, 4000))), d.size(4, 800)
    return d.tensor((rows, columns)), d.labels(10, rows)


def perceptron(d: Draw, inputs: int, widest: int = 256) -> Any:
    nn, hidden = d.lib.nn, d.size(16, widest)
    d.note(hidden=hidden)
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, 10))


def loader(d: Draw, dataset: Any) -> Call:
    batch_size = d.size(16, 256)
    d.note(batch_size=batch_size)
    batches = d.lib.utils.data.DataLoader(dataset, batch_size, shuffle=True)
    return lambda: exhaust(batches)


def image_folder(d: Draw) -> Call:
    """From files to one epoch of batches. torchvision's ImageFolder makes these calls to Pillow."""
    root, side, count = d.folder(), d.by_scale(32, 160, 500), d.size(6, 16)
    size, suffix = d.size(side // 3, side // 2), d.pick("jpg", "png") if side < 500 else "jpg"
    d.note(count, suffix, side=side, size=size)
    photo = Image.fromarray(d.rng.integers(256, size=(12, 16, 3), dtype=np.uint8)).resize((side, side))
    for index in range(count):
        (root / str(index % 2)).mkdir(exist_ok=True)
        photo.save(root / str(index % 2) / f"{index}.{suffix}")

    def read(path: Path) -> tuple[Any, int]:
        pixels = np.array(Image.open(path).convert("RGB").resize((size, size), Image.Resampling.BILINEAR))
        return d.lib.from_numpy(pixels).permute(2, 0, 1).contiguous().float().div(255), int(path.parent.name)

    def call() -> None:
        images = [*map(read, root.glob("*/*"))] if d.is_torch else d.lib.vision.ImageFolder(root, size)
        exhaust(d.lib.utils.data.DataLoader(images, 8, shuffle=True))

    return call


def fit(d: Draw) -> Call:
    x, y = table(d)
    model, loss, batch_size = perceptron(d, x.shape[1]), d.lib.nn.CrossEntropyLoss(), d.size(32, 256)
    d.note(batch_size=batch_size)
    if not d.is_torch:
        return lambda: d.lib.fit(model, (x, y), loss=loss, epochs=1, batch_size=batch_size, progress=False)

    def loop() -> Any:
        optimizer = d.lib.optim.Adam(model.parameters())
        for rows in d.lib.randperm(len(x)).split(batch_size):
            optimizer.zero_grad()
            value = loss(model(x[rows]), y[rows])
            value.backward()
            optimizer.step()
            value.item()

    return loop


def predict(d: Draw) -> Call:
    x = d.array((d.by_scale(1, d.size(100, 10_000), 1_000_000), d.size(4, 32)))
    d.note(x.shape)
    model = perceptron(d, x.shape[1], 64)
    if not d.is_torch:
        return lambda: d.lib.predict(model, x)

    def loop() -> Any:
        model.eval()
        with d.lib.no_grad():
            if len(x) <= PREDICT_BATCH:
                return model(d.lib.from_numpy(x)).numpy()
            return d.lib.cat([model(rows) for rows in d.lib.from_numpy(x).split(PREDICT_BATCH)]).numpy()

    return loop


def saved(d: Draw) -> tuple[dict[str, Any], Path]:
    count = d.size(2, 60)
    d.note(tensors=count, values=d.values)
    state = {
        f"layer{index}.weight": d.lib.tensor(d.array((d.values // count + 1,))) for index in range(count)
    }
    path = d.folder() / "weights"
    d.lib.save(state, path)
    return state, path


def save(d: Draw) -> Call:
    state, path = saved(d)
    return lambda: d.lib.save(state, path)


def load(d: Draw) -> Call:
    _, path = saved(d)
    return lambda: d.lib.load(path)


CASES = {
    "DataLoader tensors": lambda d: loader(d, d.lib.utils.data.TensorDataset(*table(d))),
    "DataLoader samples": lambda d: loader(d, [(row, 1) for row in table(d)[0]]),
    "ImageFolder": image_folder,
    "fit": fit,
    "predict": predict,
    "save": save,
    "load": load,
}
