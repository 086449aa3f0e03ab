"""Writing files so that a reader sees the old contents or the new, and never a part."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from .._runtime.messages import printable
from ..errors import FormatError
from .blob import Path


def temporary_beside(path: Path) -> str:
    folder, name = os.path.split(os.path.realpath(os.fsdecode(path)))
    return os.path.join(folder, f".{name[:40]}.{os.urandom(6).hex()}.tmp")


@contextmanager
def replacing(path: Path, *, durable: bool = True, mode: int = 0o666) -> Iterator[BinaryIO]:
    """A file that takes the place of path once it is whole. On any failure, nothing changes."""
    target = os.path.realpath(os.fsdecode(path))
    with suppress(FileNotFoundError):
        existing = os.stat(target).st_mode
        if stat.S_ISDIR(existing):
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), os.fspath(path))
        if not stat.S_ISREG(existing):
            raise FormatError(f"{printable(target)} is a pipe or a device; name a file instead")
        mode = stat.S_IMODE(existing)
    temporary = temporary_beside(target)
    try:
        with open(temporary, "xb", opener=lambda new, flags: os.open(new, flags, mode)) as file:
            if os.path.exists(target):
                os.chmod(temporary, mode)  # past the umask
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
        os.replace(temporary, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.filename == temporary:
            error.filename = os.fspath(path)
        raise
    if durable:
        sync_folder(os.path.dirname(target))


def sync_file(path: str) -> None:
    with open(path, "r+b", buffering=0) as file:
        os.fsync(file.fileno())


def sync_folder(folder: str) -> None:
    if os.name == "posix":  # elsewhere a folder cannot be opened
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def make_folders(folder: str, durable: bool) -> None:
    """Makes an absolute path's folders. If durable, their names survive a power cut."""
    parent = os.path.dirname(folder)
    if parent != folder and not os.path.isdir(folder):
        make_folders(parent, durable)
        os.makedirs(folder, exist_ok=True)
        if durable:
            sync_folder(parent)
