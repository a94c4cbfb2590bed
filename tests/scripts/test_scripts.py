"""The scripts beside this file are PyTorch's. They must run here with only their imports changed."""

import re
import sys
from pathlib import Path

import pytest


def with_our_imports(source):
    source = re.sub(r"^import torch$", "import rushlight as torch", source, flags=re.MULTILINE)
    return re.sub(r"^(import|from) torch\b", r"\1 rushlight", source, flags=re.MULTILINE)


@pytest.mark.parametrize("library", ["rushlight", "torch"])
@pytest.mark.parametrize("name", ["cnn.py", "tabular.py", "fine_tune.py"])
def test_script_learns(name, library, tmp_path, monkeypatch, capsys):
    pytest.importorskip("sklearn")
    pytest.importorskip(library)
    script = Path(__file__).with_name(name)
    source = script.read_text()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [name])
    names = {"__name__": "__main__"}
    exec(compile(source if library == "torch" else with_our_imports(source), script, "exec"), names)
    assert names["torch"].__name__ == library
    assert float(capsys.readouterr().out.split()[-1]) > 0.9
