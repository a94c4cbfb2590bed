import dataclasses
import functools
import gzip
import hashlib
import http.server
import struct
import threading

import numpy as np
import pytest

from rushlight import datasets
from rushlight.datasets import _mnist

IMAGES = np.random.default_rng(0).integers(0, 256, (3, 28, 28), dtype=np.uint8)
LABELS = np.array([9, 0, 4], np.uint8)


def idx(values, shape=None):
    shape = shape or values.shape
    return struct.pack(f">4B{len(shape)}I", 0, 0, 8, len(shape), *shape) + values.tobytes()


@pytest.fixture
def folder(tmp_path):
    for name, values in zip(_mnist._FILES, [IMAGES, LABELS, IMAGES[:1], LABELS[:1]], strict=True):
        (tmp_path / f"{name}.gz").write_bytes(gzip.compress(idx(values)))
    return tmp_path


@pytest.mark.parametrize(
    ("name", "shape", "sizes", "top"), [("iris", (4,), (120, 30), 1), ("digits", (1, 8, 8), (1442, 355), 16)]
)
def test_bundled_data_is_scikit_learns(name, shape, sizes, top):
    rows = []
    for (x, y), size in zip(getattr(datasets, name)(), sizes, strict=True):
        assert (x.shape, x.dtype, y.shape, y.dtype) == ((size, *shape), np.float32, (size,), np.int64)
        rows += np.column_stack([x.reshape(size, -1) * top, y]).tolist()
    x, y = getattr(pytest.importorskip("sklearn.datasets"), f"load_{name}")(return_X_y=True)
    np.testing.assert_allclose(sorted(rows), sorted(np.column_stack([x, y]).tolist()), rtol=1e-6)


def test_a_folder_of_plain_and_compressed_files(folder):
    (folder / "t10k-labels-idx1-ubyte.gz").unlink()
    (folder / "t10k-labels-idx1-ubyte").write_bytes(idx(LABELS[:1]))
    (x, y), (test_x, test_y) = datasets.mnist(folder)
    np.testing.assert_array_equal(x, IMAGES[:, None] / np.float32(255), strict=True)
    np.testing.assert_array_equal(y, LABELS.astype(np.int64), strict=True)
    assert (test_x.shape, test_y.tolist()) == ((1, 1, 28, 28), [9])
    with pytest.raises(FileNotFoundError, match="train-images-idx3-ubyte"):
        datasets.fashion_mnist(folder / "elsewhere")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<html>", "Not a gzipped file"),
        (gzip.compress(b""), "4 bytes early"),
        (gzip.compress(idx(LABELS)), "not an IDX file"),
        (gzip.compress(idx(IMAGES)[:-5]), "5 bytes early"),
        (gzip.compress(idx(IMAGES) + b"x"), "goes on"),
        (gzip.compress(idx(IMAGES))[:-20], "ended before"),
        (gzip.compress(idx(IMAGES))[:-8] + bytes(8), "CRC"),
        (gzip.compress(idx(IMAGES, (2**32 - 1, 28, 28))), "limit"),
        (gzip.compress(idx(IMAGES, (3, 2**31, 2**31))), "shape"),
        (gzip.compress(idx(IMAGES[:2])), "2 images, but .* 3 labels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_is_named_with_the_cause(folder, content, message):
    (folder / "train-images-idx3-ubyte.gz").write_bytes(content)
    with pytest.raises(ValueError, match=f"train-images-idx3-ubyte.gz.*{message}"):
        datasets.mnist(folder)


def test_a_label_out_of_range(folder):
    (folder / "train-labels-idx1-ubyte").write_bytes(idx(LABELS + 10))
    with pytest.raises(ValueError, match="label 19"):
        datasets.mnist(folder)


def test_downloads_are_checked_and_kept(folder, monkeypatch):
    monkeypatch.setattr("pooch.os_cache", lambda name: folder / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    files = [folder / f"{name}.gz" for name in _mnist._FILES]
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        digests = tuple(hashlib.sha256(file.read_bytes()).hexdigest() for file in files)
        source = _mnist._Source("sample", f"http://127.0.0.1:{server.server_port}/", digests)
        try:
            with pytest.raises(OSError, match="SHA256"):
                dataclasses.replace(source, sha256=digests[::-1]).load(None)
            source.load(None)
        finally:
            server.shutdown()
    assert source.load(None)[0][1].tolist() == [9, 0, 4]
