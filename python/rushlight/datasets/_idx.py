"""The IDX format of the MNIST family: 0, 0, a type code, the rank, big-endian sizes, then the values."""

import gzip
import math
import struct
import zlib
from io import BufferedIOBase
from pathlib import Path

import numpy as np

from rushlight._ops.base import Array, Shape

MAX_BYTES = 256 << 20  # over five times MNIST's largest file
_UNSIGNED_BYTE = 0x08


def read_idx(path: Path, item_shape: Shape) -> Array:
    """uint8 (N, *item_shape) from a plain or, if its name ends in `.gz`, a compressed file."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as stream:
            return _parse(stream, item_shape)
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"read_idx: cannot read {path}: {error}. Fetch the file again.") from error


def _exactly(stream: BufferedIOBase, count: int) -> bytes:
    data = stream.read(count)
    if len(data) < count:
        raise ValueError(f"it ends {count - len(data):,} bytes early")
    return data


def _parse(stream: BufferedIOBase, item_shape: Shape) -> Array:
    rank = 1 + len(item_shape)
    if _exactly(stream, 4) != bytes([0, 0, _UNSIGNED_BYTE, rank]):
        raise ValueError(f"it is not an IDX file of unsigned bytes with {rank} dimensions")
    shape = struct.unpack(f">{rank}I", _exactly(stream, 4 * rank))
    if shape[1:] != item_shape:
        raise ValueError(f"its items have shape {shape[1:]}, not {item_shape}")
    size = math.prod(shape)
    if size > MAX_BYTES:
        raise ValueError(f"its header declares {size:,} bytes, and the limit is {MAX_BYTES:,}")
    values = _exactly(stream, size)
    if stream.read(1):  # reaching the end is also what makes gzip verify its checksum
        raise ValueError(f"it goes on after the {shape[0]:,} items that its header declares")
    return np.frombuffer(values, np.uint8).reshape(shape)
