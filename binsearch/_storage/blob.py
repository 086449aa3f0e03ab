"""Blob: the bytes of a file or a buffer, and the one way to tell whether they have changed."""

import errno
import io
import os
import stat
from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np

from .. import _core
from .._runtime.messages import printable
from .._runtime.system import READ_FLAGS, expose_next_write
from ..errors import FormatError

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
STANDARD_INPUT = "/dev/stdin"
MOST_WATCHED_BYTES = 512


class Version(NamedTuple):
    """Which file this is, and which of its contents. Times are in nanoseconds.

    For an object, digests stand in: of its store, of its key, and for `modified` of its ETag.
    """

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
    is_remote = False  # whether a read may take a round trip

    def __init__(self, buffer: Any, label: str) -> None:
        self._bytes = np.frombuffer(buffer, np.uint8)
        self.size = len(self._bytes)
        self.label = label

    def for_core(self) -> Any:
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


class StoredBlob(Protocol):
    """A file or an object, which another process can open too."""

    label: str
    size: int
    version: Version

    @property
    def path(self) -> bytes | str | None: ...
    def check(self) -> None: ...
    def shows_next_write(self) -> bool:
        """Whether a later change is sure to give another version."""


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

    def shows_next_write(self) -> bool:
        try:
            with open(self.path or self.descriptor, "rb", 0, closefd=bool(self.path)) as opened:
                return expose_next_write(opened.fileno())
        except OSError:
            return False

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
        self._position = offset + (
            self._blob.size if whence == os.SEEK_END else self._position * whence
        )
        return self._position

    def readable(self) -> bool:
        return True


def is_path(source: object) -> bool:
    return isinstance(source, (str, os.PathLike))


def absolute(path: Path) -> bytes:
    """Unlike abspath, this leaves '..' alone, which may follow a symbolic link."""
    encoded = os.fsencode(path)
    return encoded if os.path.isabs(encoded) else os.path.join(os.getcwdb(), encoded)
