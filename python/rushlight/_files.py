"""Replacing a file in one step, so that a failed write loses nothing."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, TypeAlias

FilePath: TypeAlias = str | os.PathLike[str]


def check_writable(path: FilePath) -> str:
    """The file that writing to `path` replaces, with links followed. Raises if there can be none."""
    target = os.path.realpath(path)
    folder, exists = os.path.dirname(target), os.path.exists(target)
    if not os.path.isdir(folder):
        raise FileNotFoundError(f"cannot write {path}: the folder {folder} does not exist")
    if exists and not os.path.isfile(target):
        kind = IsADirectoryError if os.path.isdir(target) else OSError
        raise kind(f"cannot write {path}: it is not a file")
    if not os.access(folder, os.W_OK) or (exists and not os.access(target, os.W_OK)):
        raise PermissionError(f"cannot write {path}: it or its folder is read-only")
    return target


@contextmanager
def replacing(path: FilePath) -> Iterator[IO[bytes]]:
    """A new file to fill, which takes the place of `path` in one step if the block succeeds."""
    target = check_writable(path)
    folder, name = os.path.split(target)
    draft = os.path.join(folder, f".{name[:40]}.{os.urandom(6).hex()}.tmp")  # short, as names have a limit
    try:
        with open(draft, "xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except BaseException as error:
        with suppress(FileNotFoundError):
            os.unlink(draft)
        if isinstance(error, OSError) and error.errno and error.filename in (None, draft):
            error.filename = os.fspath(path)
        raise
    with suppress(OSError):  # not every system can sync a folder, and the file is in place
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
