"""Arguments, and turning every mistake into one line."""

import argparse
import io
import json
import math
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

import rushlight
from rushlight.cli._data import BUILT_IN, BUILT_IN_HELD_OUT, FOLDER_HELD_OUT, MIN_SIDE
from rushlight.cli._text import printable
from rushlight.cli._train import CNN_SIZE, RESNET_SIZE, train
from rushlight.vision import load_classifier
from rushlight.vision._classifier import ARCHITECTURES, MAX_SIDE


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"rushlight: error: {printable(message)} (see {self.prog} --help)\n")


def _number(kind: type[float], accepts: Callable[[float], bool], wanted: str) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not accepts(value := kind(text)):
            raise argparse.ArgumentTypeError(f"must be {wanted}, not {text}")
        return value

    return number


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="rushlight", description="Train an image classifier on the CPU, and use it.")
    parser.add_argument("--version", action="version", version=f"rushlight {rushlight.__version__}")
    commands = parser.add_subparsers(required=True)
    count = _number(int, lambda value: value >= 1, "at least 1")

    command = commands.add_parser("train", help="train a classifier and save it")
    command.set_defaults(run=train)
    add = command.add_argument
    add(
        "data",
        metavar="FOLDER",
        help=f"one sub-folder per class, or train/ and val/ of those; or one of {', '.join(BUILT_IN)}",
    )
    add("-o", "--out", type=Path, help="the model's file (default: model.safetensors, numbered if taken)")
    add("-f", "--force", "--overwrite", action="store_true", help="replace that file if it exists")
    add(
        "--model",
        choices=list(ARCHITECTURES),
        help="resnet18 adapts a pretrained network (default for a folder); cnn trains from scratch",
    )
    add("--weights", type=Path, help="a safetensors file of ResNet-18 weights, instead of the download")
    add(
        "--size",
        type=_number(int, lambda value: MIN_SIDE <= value <= MAX_SIDE, f"from {MIN_SIDE} to {MAX_SIDE}"),
        help=f"pixels a side to resize images to (default: {RESNET_SIZE}; for cnn, up to {CNN_SIZE})",
    )
    add(
        "--validation",
        type=_number(float, lambda value: 0 < value < 1, "between 0 and 1"),
        help="the share held out where there is no val/ "
        f"(default: {FOLDER_HELD_OUT}; for a built-in data set, {BUILT_IN_HELD_OUT})",
    )
    add("--epochs", type=count, help="the most passes over the data (default: by its amount)")
    add("--batch-size", type=count, help="images per step (default: by the amount of data)")
    add("--lr", type=_number(float, lambda value: 0 < value < math.inf, "above 0"), help="peak learning rate")
    add("--no-flip", dest="flip", action="store_false", help="never mirror images, as for letters or arrows")
    add("--no-crop", dest="crop", action="store_false", help="show resnet18 all of an image, not its centre")
    add("--seed", type=_number(int, lambda value: 0 <= value < 2**63, "from 0 to 2^63 - 1"), default=0)

    command = commands.add_parser("predict", help="label images with a saved classifier")
    command.set_defaults(run=_predict)
    add = command.add_argument
    add("model", metavar="MODEL", help="a file from rushlight train")
    add("paths", metavar="FILE_OR_FOLDER", nargs="+")
    add("--json", action="store_true", help='print a list of {"path", "label", "probability"}')
    return parser


def _predict(options: argparse.Namespace) -> None:
    predictions = load_classifier(options.model).predict(options.paths)
    if options.json:
        print(json.dumps([prediction._asdict() for prediction in predictions], indent=2))
        return
    for path, label, probability in predictions:
        print(f"{printable(path)}: {printable(label)} ({probability:.1%})")


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return " ".join(line.strip() for line in str(error).splitlines()) or "out of memory"


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and give its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    options = _parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")  # they name no file; our errors do
            options.run(options)
    except KeyboardInterrupt:
        print("rushlight: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:  # the reader has had enough, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (OSError, ValueError, FloatingPointError, MemoryError) as error:
        print(f"rushlight: error: {printable(_describe(error))}", file=sys.stderr)
        return 1
    return 0
