"""docs/api.md has every public name and no others, and its signatures are those of the code.

A heading names namespaces. The entries under it are the code spans of lists, and of tables' first columns.
"""

import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import rushlight as rl

pytest.importorskip("sklearn")

REFERENCE = Path(__file__).parents[2] / "docs/api.md"
CLASSES = ["rl.Tensor", "rl.nn.Module", "rl.optim.Optimizer"]
TYPING = {"Any", "TYPE_CHECKING", "SimpleNamespace"}  # imported by the modules that have no `__all__`


def entries():
    """Each entry's dotted name, and its parameters or None."""
    for section in REFERENCE.read_text(encoding="utf-8").split("\n## ")[1:]:
        heading, _, body = section.partition("\n")
        listed = "".join(re.findall(r"^(?:- .*|  .*|\| [^|]*)", body, re.MULTILINE))
        for namespace in re.findall(r"`(.+?)`", heading):
            for entry in re.findall(r"`(.+?)`", listed):
                name, bracket, rest = entry.partition("(")
                yield f"{namespace}.{name}", rest.removesuffix(")") if bracket else None


def resolve(name):
    return pkgutil.resolve_name(name.replace("rl", "rushlight", 1))


def public_names(namespace):
    owner = resolve(namespace)
    for name in getattr(owner, "__all__", dir(owner)):
        if name.startswith("_") or name in TYPING:
            continue
        if inspect.ismodule(getattr(owner, name)):
            yield from public_names(f"{namespace}.{name}")
        else:
            yield f"{namespace}.{name}"


def identity(name):
    """The same for one thing that several modules offer under one name."""
    return name.rpartition(".")[2], id(resolve(name))


def parameters(function):
    signature = inspect.signature(function).parameters.values()
    return [(each.name, each.kind, each.default) for each in signature if each.name != "self"]


def test_every_public_name_is_listed():
    modules = [f"rl.{each.name}" for each in pkgutil.iter_modules(rl.__path__) if each.name[0] != "_"]
    public = {name for namespace in ["rl", *modules, *CLASSES] for name in public_names(namespace)}
    listed = {identity(name) for name, _ in entries()}
    assert not sorted(name for name in public if identity(name) not in listed)


@pytest.mark.parametrize(("name", "text"), [entry for entry in entries() if entry[1] is not None])
def test_signature(name, text):
    listed = parameters(eval(f"lambda {text.replace('...', '*')}: None", {"nn": rl.nn}))
    actual = parameters(resolve(name))
    assert listed == ([each for each in actual if each in listed] if "..." in text else actual)
