"""Saving and loading, as safetensors files. docs/files.md describes the format."""

from __future__ import annotations

import json
import math
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path
from typing import IO, Any

import numpy as np

from rushlight._autograd.variable import wrap
from rushlight._files import FilePath, replacing
from rushlight._ops.base import Array
from rushlight._tensor import Tensor

__all__ = ["FORMAT_VERSION", "load", "read_metadata", "save"]

FORMAT_VERSION = 1
MAX_DEPTH = 64
MAX_HEADER_BYTES = 100_000_000  # the most that safetensors reads
MAX_STRUCTURE_BYTES = 32 * 2**20  # escaped, it still fits the header

_RESERVED = "rushlight."
_VERSION, _STRUCTURE, _CHECKSUM = "rushlight.format_version", "rushlight.structure", "rushlight.crc32"
_DTYPES = {
    "BOOL": "b1", "U8": "u1", "I8": "i1", "U16": "u2", "I16": "i2", "U32": "u4", "I32": "i4",
    "U64": "u8", "I64": "i8", "F16": "f2", "F32": "f4", "F64": "f8",
}  # fmt: skip
_DTYPE_NAMES = {code: name for name, code in _DTYPES.items()}
_WIDEST_ITEM = 8


def save(obj: object, path: FilePath | IO[bytes], metadata: Mapping[str, str] | None = None) -> None:
    """Write tensors, arrays and plain values, nested in dicts, lists and tuples, to a safetensors file.

    The file at `path` is replaced only once the new one is wholly on disk. `metadata` is text that
    `read_metadata` gives back. `safetensors.torch.load_file` reads a saved `state_dict` as it is.
    """
    header = dict(metadata or {})
    for key, text in header.items():
        if not isinstance(key, str) or not isinstance(text, str):
            raise TypeError(f"save: metadata maps strings to strings, not {key!r} to {type(text).__name__}")
        if key.startswith(_RESERVED):
            raise ValueError(f"save: the metadata key {key!r} starts with {_RESERVED!r}, which is reserved")
    arrays: dict[str, Array] = {}
    structure = json.dumps(_encode(obj, (), arrays), separators=(",", ":"))
    if len(structure) > MAX_STRUCTURE_BYTES:
        raise ValueError("save: the plain values take more than 32 MiB; store long lists as tensors")
    header |= {_VERSION: str(FORMAT_VERSION), _STRUCTURE: structure, _CHECKSUM: _checksum(structure, arrays)}
    parts = _laid_out(arrays, header)
    if isinstance(path, str | os.PathLike):
        with replacing(path) as file:
            _reserve(file, sum(memoryview(part).nbytes for part in parts))
            file.writelines(parts)
    elif hasattr(path, "write"):
        path.write(b"".join(parts))
    else:
        raise TypeError(f"save: the second argument is a path or a binary file, not {type(path).__name__}")


def load(path: FilePath | IO[bytes], map_location: object = None, *, weights_only: bool | None = None) -> Any:
    """What `save` wrote or, from any other safetensors file, a dict of its tensors.

    Reading never runs code, whatever `weights_only` says. A file that is damaged, of another kind or
    of a newer format raises ValueError.
    """
    if map_location is not None and str(map_location).partition(":")[0] != "cpu":
        raise ValueError(f"load: map_location can only be 'cpu', not {map_location!r}")
    if isinstance(path, str | os.PathLike):
        return _read(path, os.fspath(path))
    if not hasattr(path, "read"):
        raise TypeError(f"load: expected a path or a binary file, not {type(path).__name__}")
    with tempfile.TemporaryDirectory() as folder:  # safetensors checks a header only by path
        copy = Path(folder, "copy")
        with copy.open("wb") as file:
            shutil.copyfileobj(path, file)
        return _read(copy, "the given file")


def read_metadata(path: FilePath) -> dict[str, str]:
    """The `metadata` that was given to `save`. No tensor is read."""
    with _opened(path, os.fspath(path)) as (_, _, header):
        return {key: text for key, text in header.items() if not key.startswith(_RESERVED)}


def _reserve(file: IO[bytes], size: int) -> None:
    """A file system fills blocks that it has set aside in one piece faster than it grows a file."""
    if hasattr(os, "posix_fallocate"):
        with suppress(OSError):  # if there is no room, the write says so
            os.posix_fallocate(file.fileno(), 0, size)


def _laid_out(arrays: Mapping[str, Array], metadata: Mapping[str, str]) -> list[Any]:
    """The buffers that make up a safetensors file. The widest items come first, which aligns them all.

    safetensors' own writer takes no open file, and its temporary one would double the cost of `replacing`.
    """
    entries: dict[str, Any] = {"__metadata__": metadata}
    ordered, end = sorted(arrays.items(), key=lambda item: (-item[1].itemsize, item[0])), 0
    for name, array in ordered:
        start, end = end, end + array.nbytes
        dtype = _DTYPE_NAMES[array.dtype.str[1:]]
        entries[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": (start, end)}
    header = json.dumps(entries, ensure_ascii=False, separators=(",", ":")).encode()
    header += b" " * (-len(header) % _WIDEST_ITEM)
    if len(header) > MAX_HEADER_BYTES:
        raise ValueError("save: the names and metadata take more than the 100 MB that safetensors allows")
    return [len(header).to_bytes(8, "little"), header, *(array.reshape(-1).data for _, array in ordered)]


def _checksum(structure: str, arrays: Mapping[str, Array]) -> str:
    from zlib_ng.zlib_ng import crc32  # ten times as fast as zlib's, which would take most of a load

    crc = crc32(structure.encode())
    for _, array in sorted(arrays.items()):
        crc = crc32(f"{array.dtype.str[1:]}{list(array.shape)}".encode(), crc)
        crc = crc32(array.reshape(-1).data, crc)
    return f"{crc:08x}"


def _encode(value: object, keys: tuple[object, ...], arrays: dict[str, Array]) -> Any:
    """The JSON form of `value`, which `keys` lead to. Its tensors are added to `arrays`."""
    if len(keys) > MAX_DEPTH:
        raise ValueError(f"save: the object contains itself, or is nested more than {MAX_DEPTH} deep")
    if isinstance(value, Tensor | np.ndarray):
        return _encode_array(value, _name_of(keys), arrays)
    if isinstance(value, np.bool_ | np.integer | np.floating):
        value = float(value) if isinstance(value, np.floating) else value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Mapping):
        pairs = [[_encode_key(key), _encode(item, (*keys, key), arrays)] for key, item in value.items()]
        return {"dict": pairs}
    if isinstance(value, list | tuple):
        items = [_encode(item, (*keys, index), arrays) for index, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    hint = "save its state_dict()" if hasattr(value, "state_dict") else "convert it to plain values"
    where = f" at {_name_of(keys)!r}" if keys else ""
    raise TypeError(f"save: a {type(value).__name__}{where} cannot be stored without pickle; {hint}")


def _name_of(keys: tuple[object, ...]) -> str:
    return ".".join(map(str, keys)) or "value"


def _encode_array(value: Tensor | Array, name: str, arrays: dict[str, Array]) -> dict[str, str]:
    array = value._value() if isinstance(value, Tensor) else value
    if array.dtype.str[1:] not in _DTYPE_NAMES:
        raise TypeError(f"save: {name!r} has dtype {array.dtype}; only booleans and real numbers are stored")
    while name in arrays or name == "__metadata__":
        name += "~"
    arrays[name] = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
    return {"tensor" if isinstance(value, Tensor) else "array": name}


def _encode_key(key: object) -> Any:
    if isinstance(key, str):
        return key
    if not (key is None or isinstance(key, int | float | np.number | np.bool_)):
        raise TypeError(f"save: dict keys must be strings or numbers, not {key!r}")
    return _encode(key, (), {})


def _decode(node: Any, arrays: dict[str, Array], depth: int = 0) -> Any:
    """The inverse of `_encode`. Takes each array out of `arrays`, so that none is used twice."""
    if depth > MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
    if isinstance(node, list):
        return [_decode(item, arrays, depth + 1) for item in node]
    if not isinstance(node, dict):
        return node
    match list(node.items()):
        case [("dict", list(pairs))]:
            return {_decode(key, {}, depth + 1): _decode(item, arrays, depth + 1) for key, item in pairs}
        case [("tuple", list(items))]:
            return tuple(_decode(items, arrays, depth))
        case [("float", str(text))]:
            return float(text)
        case [("tensor", str(name))]:
            return wrap(arrays.pop(name))
        case [("array", str(name))]:
            return arrays.pop(name)
    raise ValueError("it holds an unknown kind of value")


@contextmanager
def _opened(path: FilePath, shown: str) -> Iterator[tuple[BufferedReader, dict[str, Any], dict[str, str]]]:
    """The file at the start of its data, its tensors' entries and its metadata, all checked.

    safetensors checks that the entries are consistent and exactly cover the file. The bytes are then
    read into one array, which takes a fifth of the time of its reader's copy for each tensor.
    """
    from safetensors import SafetensorError, safe_open

    if not os.path.isfile(path) and os.path.exists(path) and not os.path.isdir(path):
        raise ValueError(f"load: {shown} is not a regular file")
    with open(path, "rb") as file:
        start = file.read(8)
        try:
            safe_open(path, framework="np")
        except SafetensorError as error:
            if start.startswith((b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")):
                raise ValueError(
                    f"load: {shown} is a pickle or zip archive, as torch.save writes, not a safetensors "
                    "file; in PyTorch, write it with safetensors.torch.save_file(model.state_dict(), path)"
                ) from None
            raise ValueError(f"load: {shown} is truncated, damaged or not safetensors ({error})") from None
        entries = json.loads(file.read(int.from_bytes(start, "little")))
        header = entries.pop("__metadata__", None) or {}
        if (version := header.get(_VERSION, str(FORMAT_VERSION))) != str(FORMAT_VERSION):
            raise ValueError(
                f"load: {shown} has format version {version[:20]!r}, but this rushlight reads version "
                f"{FORMAT_VERSION}; a newer rushlight may read it"
            )
        yield file, entries, header


def _array(data: Array, entry: dict[str, Any]) -> Array:
    if entry["dtype"] not in _DTYPES:
        raise ValueError(f"its dtype is {entry['dtype']}; convert it to float32 before saving")
    array = data[slice(*entry["data_offsets"])].view("<" + _DTYPES[entry["dtype"]]).reshape(entry["shape"])
    return array if array.flags.aligned else array.copy()


def _read(path: FilePath, shown: str) -> Any:
    with _opened(path, shown) as (file, entries, header):
        data = np.empty(os.fstat(file.fileno()).st_size - file.tell(), np.uint8)
        data = data[: file.readinto(data.data)]
    arrays: dict[str, Array] = {}
    for name, entry in entries.items():
        try:
            arrays[name] = _array(data, entry)
        except (ValueError, TypeError) as error:
            raise ValueError(f"load: cannot read {name!r} from {shown}: {error}") from None
    if not any(key.startswith(_RESERVED) for key in header):
        return {name: wrap(array) for name, array in arrays.items()}
    structure = header.get(_STRUCTURE, "")
    intact = _VERSION in header and header.get(_CHECKSUM) == _checksum(structure, arrays)
    if not intact or len(structure) > MAX_STRUCTURE_BYTES:
        raise ValueError(f"load: {shown} is damaged or was altered: its contents do not match its checksum")
    try:
        return _decode(json.loads(structure), arrays)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise ValueError(f"load: {shown} is damaged: its structure is invalid ({error})") from None
