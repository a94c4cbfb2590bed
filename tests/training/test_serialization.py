import errno
import io
import json
import math
import os
import pickle
import signal
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import rushlight as rl
from rushlight import nn
from rushlight._extras import require
from rushlight.serialization import read_metadata

PLAIN = {
    "epoch": 3,
    0: None,
    "betas": (0.9, 0.999),
    "best": -math.inf,
    "names": ["=1+1", 'a"b', "é"],
    "e": {},
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file.safetensors"


def test_nested_values_round_trip(path):
    more = {"a.b": rl.ones(2), "a": {"b": rl.zeros(3)}, "__metadata__": np.arange(2), "n": np.float32(0.5)}
    rl.save(PLAIN | more, path, {"note": "é"})
    loaded = rl.load(path, map_location="cpu", weights_only=True)
    assert list(loaded) == [*PLAIN, *more] and {key: loaded[key] for key in PLAIN} == PLAIN
    assert (loaded["a.b"].tolist(), loaded["a"]["b"].tolist(), loaded["n"]) == ([1, 1], [0, 0, 0], 0.5)
    assert type(loaded["__metadata__"]) is np.ndarray and read_metadata(path) == {"note": "é"}
    assert loaded["a.b"].add_(1).tolist() == [2, 2]


@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "i8", "f2", "f4", ">f4", "f8"])
def test_files_hold_logical_order(path, dtype):
    block = np.arange(24).reshape(2, 3, 4).astype(dtype)
    views = [
        block.T,
        block[::-1, :, ::2],
        block[:0],
        block[1, 1, 1, ...],
        np.broadcast_to(block[0, 0], (2, 4)),
    ]
    rl.save(views, path)
    for loaded, view in zip(rl.load(path), views, strict=True):
        np.testing.assert_array_equal(loaded, view.astype(view.dtype.newbyteorder("=")), strict=True)


def test_the_layout_is_that_of_safetensors_own_writer(path, tmp_path):
    arrays = {"é": np.ones(3, "u1"), "b": np.ones((1, 3), "f4"), "a": np.ones(3, "f2"), "z": np.array(1.0)}
    rl.save(arrays, path)
    with safe_open(path, "np") as file:
        save_file(arrays, tmp_path / "theirs", file.metadata())

    def parsed(content):
        end = 8 + int.from_bytes(content[:8], "little")
        return end, json.loads(content[8:end]), content[end:]

    assert parsed(path.read_bytes()) == parsed((tmp_path / "theirs").read_bytes())


def test_a_channels_last_result_and_a_file_object():
    result, file = nn.Conv2d(2, 3, 1)(rl.randn(2, 2, 4, 5)), io.BytesIO()
    rl.save(result, file)
    file.seek(0)
    assert rl.load(file).tolist() == result.tolist()


def test_weights_move_to_and_from_pytorch(path):
    torch = pytest.importorskip("torch")
    from safetensors import torch as theirs

    def build(nn):
        return nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.Flatten(), nn.Linear(18, 2))

    x, ours, other = (
        np.float32(np.random.default_rng(0).normal(size=(4, 2, 4, 5))),
        build(nn),
        build(torch.nn),
    )
    ours(x)
    rl.save(ours.state_dict(), path)
    other.load_state_dict(theirs.load_file(path))
    np.testing.assert_allclose(other.eval()(torch.tensor(x)).detach(), rl.predict(ours, x), atol=1e-5)
    theirs.save_file((other := build(torch.nn)).state_dict(), path)
    ours.load_state_dict(rl.load(path))
    np.testing.assert_allclose(other.eval()(torch.tensor(x)).detach(), rl.predict(ours, x), atol=1e-5)
    torch.save(other.state_dict(), path)
    with pytest.raises(ValueError, match=r"safetensors\.torch\.save_file"):
        rl.load(path)


def test_a_version_1_file_loads():
    path = Path(__file__).with_name("file_v1.safetensors")
    loaded = rl.load(path)
    assert loaded.pop("model")["weight"].tolist() == [[1, 2, 3], [4, 5, 6]]
    assert loaded == PLAIN and read_metadata(path) == {"note": "é"}


def test_what_cannot_be_saved_leaves_the_old_file(path):
    rl.save(1, path)
    loop = []
    loop.append(loop)
    for value, metadata, message in [
        (nn.Linear(1, 1), None, "state_dict"),
        ({"a": [{1}]}, None, "set at 'a.0'"),
        ({(1, 2): 3}, None, "keys"),
        (np.array(["text"]), None, "dtype"),
        (loop, None, "contains itself"),
        (0, {"a": 1}, "strings"),
        (0, {"a": "\ud800"}, "surrogate"),
        (0, {"rushlight.a": ""}, "reserved"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            rl.save(value, path, metadata)
    assert rl.load(path) == 1 and os.listdir(path.parent) == [path.name]


@pytest.mark.parametrize(
    ("fault", "status"),
    [
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))", errno.EFBIG),
        ("os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL),
    ],
    ids=["no room", "killed"],
)
def test_a_failed_save_leaves_the_earlier_file(path, fault, status):
    rl.save("earlier", path)
    script = f"""
import os, resource, signal, sys, rushlight as rl
save = rl.save
{fault}
try:
    save(rl.ones(100_000), sys.argv[1])
except OSError as error:
    sys.exit(error.errno)
"""
    assert subprocess.run([sys.executable, "-B", "-c", script, path], timeout=60).returncode == status
    assert rl.load(path) == "earlier"
    assert status < 0 or os.listdir(path.parent) == [path.name]


def test_links_and_permissions_are_kept(path, tmp_path):
    (tmp_path / "plain").touch()
    rl.save(1, path)
    assert path.stat().st_mode == (tmp_path / "plain").stat().st_mode
    path.chmod(0o640)
    (tmp_path / "link").symlink_to(path)
    rl.save(2, tmp_path / "link")
    assert rl.load(path) == 2 and path.stat().st_mode & 0o777 == 0o640


def test_paths_that_are_not_files(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name in ("pipe", "", "absent/file"):
        with pytest.raises(OSError, match="cannot write"):
            rl.save(1, tmp_path / name)
        with pytest.raises((OSError, ValueError), match=tmp_path.name):
            rl.load(tmp_path / name)


def test_every_truncation_and_altered_byte_is_noticed(path):
    rl.save({"w": np.arange(6.0).reshape(2, 3), "lr": 0.125}, path)
    good = path.read_bytes()
    for place in range(len(good)):
        for content in (good[:place], good[:place] + bytes([good[place] ^ 1]) + good[place + 1 :]):
            path.write_bytes(content)
            with pytest.raises(ValueError, match=path.name):
                rl.load(path)


def test_newer_and_foreign_files(path):
    rl.save({"w": np.ones(2)}, path)
    with safe_open(path, "np") as file:
        metadata = file.metadata() | {"rushlight.format_version": "2"}
    save_file(load_file(path), path, metadata)
    with pytest.raises(ValueError, match=r"version '2'.*newer"):
        rl.load(path)
    path.write_bytes(pickle.dumps({"w": 1}))
    with pytest.raises(ValueError, match="pickle"):
        rl.load(path)
    with pytest.raises(ValueError, match="map_location"):
        rl.load(path, "cuda")


@pytest.mark.parametrize(
    ("dtype", "shape", "size"),
    [("F32", [2**40], 2**42), ("F32", [0, 2**62], 0), ("F32", [1] * 99, 4), ("BF16", [2], 4)],
)
def test_impossible_tensors(path, dtype, shape, size):
    header = json.dumps({"w": {"dtype": dtype, "shape": shape, "data_offsets": [0, size]}}).encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header + bytes(min(size, 4)))
    with pytest.raises(ValueError, match=path.name):
        rl.load(path)


@pytest.mark.parametrize(
    "structure",
    ["", "[" * 10**5, "[" * 99 + "]" * 99, '{"tensor":"w"}', '{"dict":[[[],1]]}', '{"a":1}'],
    ids=len,
)
def test_an_invalid_structure_with_a_right_checksum(path, structure):
    crc = f"{zlib.crc32(structure.encode()):08x}"
    save_file(
        {}, path, {"rushlight.format_version": "1", "rushlight.structure": structure, "rushlight.crc32": crc}
    )
    with pytest.raises(ValueError, match="structure is invalid"):
        rl.load(path)


def test_a_missing_extra_gives_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "graphviz", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        require("graphviz", "plot")
