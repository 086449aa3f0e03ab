"""Blob: the bytes of a file or a buffer, and the one way to tell whether they have changed."""

import errno
import io
import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._runtime.messages import printable
from .._runtime.system import READ_FLAGS
from ..errors import ArgumentError, FormatError, KeyTypeError

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
STANDARD_INPUT = "/dev/stdin"
MOST_WATCHED_BYTES = 512


class Version(NamedTuple):
    """Which file this is, and which of its contents. Times are in nanoseconds."""

    device: int
    inode: int
    size: int
    modified: int
    changed: int

    @classmethod
    def at(cls, path: Path | int) -> Version:
        """Of a path, or of an open file."""
        found = os.stat(path)
        return cls(found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)

    @property
    def stamp(self) -> tuple[int, int]:
        """The part that holds on another machine too, and so is stored in pickles and catalogs."""
        return self.size, self.modified


class Blob:
    """Bytes in memory. Reading them raises an error where touching a view of them would crash."""

    version: Version | None = None  # memory can change and leave no trace

    def __init__(self, buffer: Any, label: str) -> None:
        self._bytes = np.frombuffer(buffer, np.uint8)
        self.size = len(self._bytes)
        self.label = label

    def mapped(self) -> np.ndarray[Any, np.dtype[np.uint8]]:
        """All the bytes, in place. Only the core may read them, as it survives a lost page."""
        return self._bytes

    @property
    def address(self) -> int:
        return int(self._bytes.__array_interface__["data"][0])

    def read(self, start: int, size: int) -> bytes:
        """Fewer bytes where the blob ends first."""
        return _core.read(self._bytes, start, size, self.label)

    def read_ranges(self, ranges: Iterable[Iterable[int]]) -> list[bytes]:
        """Each range is a start and a size."""
        return [self.read(*map(int, each)) for each in ranges]

    def text(self, start: int, size: int) -> str:
        try:
            return self.read(start, size).decode()
        except UnicodeDecodeError:
            raise self.damaged(f"the text at byte {start} is not UTF-8") from None

    def texts(self, ranges: list[list[int]]) -> list[str]:
        """Of ranges that rise, and lie near one another."""
        base = ranges[0][0] if ranges else 0
        around = self.read(base, sum(ranges[-1]) - base) if ranges else b""
        try:
            return [around[start - base : start - base + size].decode() for start, size in ranges]
        except UnicodeDecodeError:
            return [self.text(*each) for each in ranges]

    def check(self) -> None:
        """Raises FileChangedError unless the bytes are still those of `version`."""

    def damaged(self, reason: str) -> FormatError:
        self.check()  # which would be the better explanation
        return FormatError(f"{self.label} is damaged: {reason}; write or fetch it again")

    def prefetch(self, start: int, size: int) -> None:
        """Says that just these bytes are wanted next, and not the megabytes after them."""

    def watch_header(self, size: int) -> None:
        """Has even the quickest calls notice a rewrite that changes these first bytes."""

    @property
    def descriptor(self) -> int:
        """-1 unless this is a file that is still open."""
        return -1


class FileBlob(Blob):
    """A mapped file. It takes the descriptor over; `path` leads to the same file, if any does."""

    version: Version

    def __init__(self, descriptor: int, path: bytes | None, label: str) -> None:
        mode = os.fstat(descriptor).st_mode
        if not stat.S_ISREG(mode):
            os.close(descriptor)
            if stat.S_ISDIR(mode):
                raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), label)
            raise FormatError(f"{label} is a pipe or a device; save its contents to a file first")
        self.mapping = _core.Mapping(descriptor, path, label)
        self.path, self.version = path, Version(*self.mapping.identity)
        super().__init__(self.mapping, label)

    @classmethod
    def open(cls, path: Path) -> FileBlob:
        return cls(os.open(path, READ_FLAGS), absolute(path), printable(os.fsdecode(path)))

    def check(self) -> None:
        self.mapping.check()

    def prefetch(self, start: int, size: int) -> None:
        self.mapping.announce(start, size)

    def watch_header(self, size: int) -> None:
        self.mapping.watch_header(self.read(0, min(size, MOST_WATCHED_BYTES)))

    @property
    def descriptor(self) -> int:
        return self.mapping.descriptor

    def close_descriptor(self) -> None:
        """The bytes stay mapped, and the file is then watched by its path."""
        self.mapping.close_descriptor()


class BlobFile(io.RawIOBase):
    """A blob as a file, for libraries that would otherwise touch the mapping themselves."""

    def __init__(self, blob: Blob) -> None:
        self._blob = blob
        self._position = 0

    def read(self, size: int | None = -1) -> bytes:
        wanted = self._blob.size if size is None or size < 0 else size
        data = self._blob.read(self._position, wanted)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._blob.size)[whence]
        return self._position

    def readable(self) -> bool:
        return True


def is_path(source: object) -> bool:
    return isinstance(source, (str, os.PathLike))


def absolute(path: Path) -> bytes:
    """Unlike abspath, this leaves '..' alone, which may follow a symbolic link."""
    encoded = os.fsencode(path)
    return encoded if os.path.isabs(encoded) else os.path.join(os.getcwdb(), encoded)


def _terminated(paths: Sequence[str]) -> bytes:
    """As the core takes many paths."""
    text = os.fsencode("\0".join([*paths, ""]))
    if text.count(0) != len(paths):
        raise ArgumentError("a path holds a NUL character")
    return text


def stamps_of(paths: Sequence[str]) -> np.ndarray[Any, np.dtype[np.int64]]:
    """A row for each file with its `Version.stamp`, or with -1 where there is no such file."""
    stamps = _core.stamps(_terminated(paths)).reshape(-1, 2)
    for at in np.flatnonzero(stamps[:, 0] < 0).tolist():
        with suppress(FileNotFoundError, NotADirectoryError):
            stamps[at] = Version.at(paths[at]).stamp
    return stamps


def end_to_end(paths: Sequence[str], size: int) -> tuple[Blob, np.ndarray[Any, np.dtype[np.int64]]]:
    """A copy of some files, and where each stops. Raises Unsupported unless they fit that size."""
    room = np.empty(size + 1, np.uint8)
    stops = _core.read_files(_terminated(paths), room)
    return Blob(room[: stops[-1]], f"{printable(paths[0])} and the files after it"), stops


def _blob_of_file(file: Any) -> Blob:
    if isinstance(file, io.TextIOBase):
        raise KeyTypeError("the file is open as text; open it with 'rb', or pass its path")
    if getattr(file, "closed", False):
        raise ArgumentError("the file is closed; pass its path")
    name = getattr(file, "name", None)
    label = printable(os.fsdecode(name)) if isinstance(name, (str, bytes)) else "the open file"
    inner = getattr(file, "file", file)  # tempfile wraps its files
    if not isinstance(getattr(inner, "raw", inner), io.FileIO) or not file.seekable():
        # What a gzip or zip reader gives is not what its descriptor holds.
        return Blob(file.getvalue() if isinstance(file, io.BytesIO) else file.read(), label)
    file.flush()
    path = None
    if isinstance(name, (str, bytes)) and os.path.exists(name):
        path = absolute(name) if os.path.samestat(os.stat(name), os.fstat(file.fileno())) else None
    return FileBlob(os.dup(file.fileno()), path, label)


def blob_of(source: Any) -> Blob | None:
    """For a path, an open file or a buffer. None for anything else."""
    if is_path(source):
        return FileBlob.open(source)
    try:
        view = memoryview(source)
    except TypeError:
        return _blob_of_file(source) if hasattr(source, "read") else None
    if not view.c_contiguous:
        raise ArgumentError("the buffer has gaps; pass it as numpy.asarray(buffer)")
    return Blob(view, "the buffer")
