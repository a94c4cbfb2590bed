"""The manual's code and commands run, and what it points to exists."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import rushlight as rl
from checks import run_python
from rushlight.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
EXTRAS = {
    "guide.md": ["matplotlib", "graphviz"],
    "ecosystem.md": ["sklearn", "onnx", "onnxruntime"],
    "distributed.md": ["mpi4py"],
}


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def text_of(page):
    return page.read_text(encoding="utf-8")


def prose_of(page):
    return re.sub(r"^```.*?^```", "", text_of(page), flags=re.DOTALL | re.MULTILINE)


def code_of(page, language):
    """The page with all lines blank but those of its blocks in `language`, so that line numbers hold."""
    lines, inside = [], False
    for line in text_of(page).splitlines():
        is_fence = line.startswith("```")
        lines.append(line if inside and not is_fence else "")
        inside = line == f"```{language}" if is_fence else inside
    return "\n".join(lines).rstrip()


def commands_of(page):
    """The arguments of each `rushlight` command."""
    calls = re.findall(r"(?:^|&& )(?:\.venv/bin/)?rushlight ([^&\n]*)", code_of(page, "sh"), re.MULTILINE)
    return [shlex.split(call, comments=True) for call in calls]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture
def photos(tmp_path, monkeypatch):
    """A current folder with the files that the commands name, and random weights for the download."""
    monkeypatch.chdir(tmp_path)
    for name, color in {"cat": (200, 40, 40), "dog": (40, 40, 200)}.items():
        Path("photos", name).mkdir(parents=True)
        for index in range(3):
            pixels = color + np.random.default_rng(index).integers(-40, 40, (12, 16, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(f"photos/{name}/{index}.jpg")
    shutil.copy("photos/cat/0.jpg", "new.jpg")
    shutil.copytree("photos/dog", "album")
    rl.save(rl.models.resnet18().state_dict(), "download")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_: "download")


@each([page for page in PAGES if code_of(page, "python")])
def test_the_python_blocks_run_in_order(page, tmp_path, monkeypatch):
    for module in EXTRAS.get(page.name, []):
        pytest.importorskip(module)
    monkeypatch.chdir(tmp_path)
    run_python(code_of(page, "python"))


@each([page for page in PAGES if commands_of(page)])
def test_the_commands_run_in_order(page, photos):
    for arguments in commands_of(page):
        assert main(arguments) == 0, arguments


def test_the_first_command_prints_a_test_accuracy_and_can_be_repeated(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    first = commands_of(ROOT / "README.md")[0]
    assert [main([*first, "--epochs", "1"]) for _ in range(2)] == [0, 0]
    assert capsys.readouterr().out.count("Test accuracy") == len(list(tmp_path.glob("*.safetensors"))) == 2


def test_the_guide_has_the_options_of_the_command_line(capsys):
    for command in ("train", "predict"):
        with pytest.raises(SystemExit):
            main([command, "--help"])
    option = re.compile(r"--\w[\w-]*")
    offered = set(option.findall(capsys.readouterr().out)) - {"--help"}
    assert set(option.findall(text_of(ROOT / "docs/guide.md"))) == offered


@each(PAGES)
def test_relative_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert not broken


def test_the_readme_links_to_every_page():
    readme = text_of(ROOT / "README.md")
    assert not [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme]


def test_the_files_that_the_architecture_names_exist():
    paths = re.findall(r"`(\w[\w/]*(?:/|\.(?:py|pyi|h|cpp)))`", prose_of(ROOT / "docs/architecture.md"))
    folders = [ROOT, ROOT / "python/rushlight", ROOT / "csrc"]
    assert paths
    assert not [path for path in paths if not any((folder / path).exists() for folder in folders)]
