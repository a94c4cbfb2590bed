"""`rushlight train`: choosing the data and the file, and the report."""

import argparse
import itertools
import os
import time
from pathlib import Path

from rushlight._files import check_writable
from rushlight._random import manual_seed
from rushlight.cli import _data
from rushlight.cli._recipes import Outcome, from_pretrained, from_scratch
from rushlight.cli._text import accuracy, confusion_matrix, printable
from rushlight.training import predict

RESNET_SIZE, RESNET_CROP = 224, 0.875  # how ImageNet networks are usually shown a photo
CNN_SIZE = 64


def _free_name(path: Path) -> Path:
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(name for name in itertools.chain([path], numbered) if not os.path.lexists(name))


def _read(options: argparse.Namespace) -> tuple[_data.Data, bool]:
    """The data, and whether to adapt the pretrained network to it."""
    root, name = Path(options.data).expanduser(), options.data.lower().replace("_", "-")
    if not root.is_dir():
        if name not in _data.BUILT_IN:
            raise FileNotFoundError(f"{root} is neither a folder nor one of {', '.join(_data.BUILT_IN)}")
        if options.model == "resnet18" or options.weights or options.size:
            raise ValueError(f"{name} trains the cnn at its own size; drop --model, --weights and --size")
        return _data.built_in(name, options.validation), False
    if options.model != "cnn":
        size, crop = options.size or RESNET_SIZE, RESNET_CROP if options.crop else None
        return _data.from_folder(root, size, options.validation, crop, memory=0), True  # each is read once
    if options.weights:
        raise ValueError("--weights is for --model resnet18; the cnn trains from scratch")
    size = options.size or _data.natural_size(root, CNN_SIZE)
    return _data.from_folder(root, size, options.validation), False


def _report(data: _data.Data, outcome: Outcome) -> None:
    classifier, truth = outcome.classifier, data.validation.labels
    predicted = classifier.probabilities(outcome.validation_logits).argmax(1)
    print(f"\n{confusion_matrix(truth, predicted, data.classes)}\n")
    print(f"Validation accuracy: {accuracy(truth, predicted)}")
    if data.test is not None:
        predicted = classifier.probabilities(predict(classifier, data.test.samples)).argmax(1)
        print(f"Test accuracy: {accuracy(data.test.labels, predicted)}")


def train(options: argparse.Namespace) -> None:
    started = time.perf_counter()
    out = options.out or Path("model.safetensors")
    if options.out and out.is_file() and not options.force:
        raise FileExistsError(f"{out} exists; choose another --out, or add --force to replace it")
    check_writable(out if options.out or options.force else _free_name(out))

    manual_seed(options.seed)
    data, pretrained = _read(options)
    print(
        f"Training {'a pretrained ResNet-18' if pretrained else 'a small CNN'} on {len(data.train.labels):,} "
        f"images of {len(data.classes)} classes at {data.size[0]}x{data.size[1]}, "
        f"with {len(data.validation.labels):,} more for validation"
    )
    outcome = (from_pretrained if pretrained else from_scratch)(data, options)
    history = outcome.history
    print(
        f"Kept epoch {history.best_epoch} of {len(history['loss'])}, in {time.perf_counter() - started:.1f} s"
    )

    if not options.force:
        out = _free_name(out)  # only now, as another run may have taken the name meanwhile
    outcome.classifier.save(out)
    print(f"Saved the model as {printable(str(out))}")
    curves = out.with_name(f"{out.stem}-curves.png")
    try:
        history.plot(curves := curves if options.force else _free_name(curves))
        print(f"Saved the curves as {printable(str(curves))}")
    except ImportError as error:
        print(f"No curves were drawn: {error}")
    _report(data, outcome)
