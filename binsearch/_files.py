"""Mapping files, reading mapped bytes safely, and replacing files in one step."""

import errno
import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

import numpy as np

from . import _core
from ._system import READ_FLAGS
from .errors import FormatError

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
STANDARD_INPUT = "/dev/stdin"
MOST_WATCHED_BYTES = 512


def printable(text: str) -> str:
    """The text with control characters spelled out, fit for a terminal or a message."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def absolute(path: Path) -> bytes:
    """Unlike abspath, this leaves '..' alone, which may follow a symbolic link."""
    encoded = os.fsencode(path)
    return encoded if os.path.isabs(encoded) else os.path.join(os.getcwdb(), encoded)


def map_descriptor(descriptor: int, path: bytes | None, label: str) -> _core.Mapping:
    """Takes the descriptor over."""
    mode = os.fstat(descriptor).st_mode
    if not stat.S_ISREG(mode):
        os.close(descriptor)
        if stat.S_ISDIR(mode):
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), label)
        raise FormatError(f"{label} is a pipe or a device; save its contents to a file first")
    return _core.Mapping(descriptor, path, label)


def map_path(path: Path) -> _core.Mapping:
    descriptor = os.open(path, READ_FLAGS)
    return map_descriptor(descriptor, absolute(path), printable(os.fsdecode(path)))


class Bytes:
    """The contents of a file or buffer. Reading them raises where a view of them would crash."""

    def __init__(self, buffer: Any, label: str) -> None:
        self.array = np.frombuffer(buffer, np.uint8)
        self.address: int = self.array.__array_interface__["data"][0]
        self.size = len(self.array)
        self.label = label
        self.files = (buffer,) if isinstance(buffer, _core.Mapping) else ()

    def read(self, start: int, size: int) -> bytes:
        return _core.read(self.array, start, size, self.label)

    def watch_header(self, size: int) -> None:
        """Even the quickest calls will notice a rewrite that changes these bytes."""
        for file in self.files:
            file.watch_header(self.read(0, min(size, MOST_WATCHED_BYTES)))

    def text(self, start: int, size: int) -> str:
        try:
            return self.read(start, size).decode()
        except UnicodeDecodeError:
            raise self.damaged(f"the text at byte {start} is not UTF-8") from None

    def damaged(self, reason: str) -> FormatError:
        for file in self.files:
            file.check()
        return FormatError(f"{self.label} is damaged: {reason}; write or fetch it again")


class BytesReader(io.RawIOBase):
    """Bytes as a file, for libraries that would otherwise touch the mapping themselves."""

    def __init__(self, contents: Bytes) -> None:
        self._contents = contents
        self._position = 0

    def read(self, size: int | None = -1) -> bytes:
        wanted = self._contents.size if size is None or size < 0 else size
        data = self._contents.read(self._position, wanted)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._contents.size)[whence]
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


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
