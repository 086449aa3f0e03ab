"""Proofs of order, kept between processes in the user's cache folder.

An entry is a header, a subject (the files and the key), a summary, then a body at the next page.
The checksum covers all but the body, which every search confirms against the data. Whatever goes
wrong here only costs a new pass.
"""

import os
import struct
import time
import zlib
from collections.abc import Buffer, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .._runtime.settings import from_environment
from .._runtime.system import cache_folder, is_private
from ..errors import Error
from .atomic import replacing
from .blob import FileBlob, StoredBlob

MAGIC = b"BSINDEX"
VERSION = 2
HEADER = struct.Struct("=7sBIQQ")  # magic, version, checksum, sizes of subject and summary
SUFFIX = ".bsindex"
PAGE = 4096
DEFAULT_BYTES = 4 << 30
CLOCK_TICK = 20_000_000  # nanoseconds within which a second write may not change a file's times
COARSE_CLOCK_TICK = 2_000_000_000
ABANDONED_SECONDS = 3600
SEAL = 10**18  # a time of modification, long past


def capacity() -> int:
    return from_environment("BINSEARCH_CACHE_BYTES", DEFAULT_BYTES)


class Stored(NamedTuple):
    summary: bytes
    body: memoryview


class Entry:
    """The place for what is known about one key of some files."""

    def __init__(self, files: Sequence[StoredBlob], interpretation: object, topic: object) -> None:
        versions = [tuple(file.version) for file in files]
        self._changed = max(file.version.changed for file in files)
        self._subject = repr((versions, interpretation, topic)).encode()
        # Named without the times, so that a file's new contents replace its old entry.
        name = repr(([version[:2] for version in versions], interpretation, topic)).encode()
        self._path = (
            f"{cache_folder()}{os.sep}{zlib.crc32(name):08x}{zlib.adler32(name):08x}{SUFFIX}"
        )
        self._files = files
        self._settled = False

    def wait_until_settled(self) -> None:
        """Call before a pass: a write in the same clock tick as the last would leave no trace."""
        tick = CLOCK_TICK if self._changed % 10**9 else COARSE_CLOCK_TICK
        wait = self._changed + tick - time.time_ns()
        self._settled = wait <= CLOCK_TICK and all(file.shows_next_write() for file in self._files)
        if self._settled and wait > 0:
            time.sleep(wait / 1e9)

    def read(self, is_sealed: bool = False) -> Stored | None:
        try:
            blob = FileBlob.open(self._path)
            modified = blob.version.modified
            if not is_private(os.fstat(blob.descriptor)) or (is_sealed and modified != SEAL):
                return None
            with suppress(OSError):
                now = time.time_ns()  # the least recently used go first
                os.utime(self._path, ns=(now, SEAL if is_sealed else now))
            blob.close_descriptor()
            blob.prefetch(0, 4 * PAGE)
            magic, version, checksum, *sizes = HEADER.unpack(blob.read(0, HEADER.size))
            subject = blob.read(HEADER.size, min(sizes[0], blob.size))
            summary = blob.read(HEADER.size + len(subject), min(sizes[1], blob.size))
        except OSError, Error, struct.error:
            return None
        own = MAGIC, VERSION, zlib.crc32(summary, zlib.crc32(subject)), self._subject
        if (magic, version, checksum, subject) != own:
            return None
        return Stored(summary, memoryview(blob.mapping)[_body_start(len(subject) + len(summary)) :])

    def write(self, summary: bytes, body: Buffer = b"", is_sealed: bool = False) -> None:
        """A sealed entry is synced, and has a time of its own, which any write would change."""
        text = self._subject + summary
        size = _body_start(len(text)) + memoryview(body).nbytes
        room = capacity()
        if not self._settled or size > room:
            return
        header = HEADER.pack(MAGIC, VERSION, zlib.crc32(text), len(self._subject), len(summary))
        with suppress(OSError, Error):
            os.makedirs(cache_folder(), 0o700, exist_ok=True)
            self.remove()
            trim(room - size)
            with replacing(self._path, durable=is_sealed, mode=0o600) as file:
                file.write((header + text).ljust(_body_start(len(text)), b"\0"))
                file.write(body)
            if is_sealed:
                os.utime(self._path, ns=(time.time_ns(), SEAL))

    def remove(self) -> None:
        with suppress(OSError):
            os.unlink(self._path)


def _body_start(text_size: int) -> int:
    return -(-(HEADER.size + text_size) // PAGE) * PAGE


def entries() -> list[tuple[float, int, str]]:
    """When each entry was last used, its size and its path. Other files are left alone."""
    found = []
    with suppress(OSError), os.scandir(cache_folder()) as listing:
        for item in listing:
            with suppress(OSError):
                status = item.stat()
                abandoned = time.time() - status.st_mtime > ABANDONED_SECONDS
                if item.name.endswith(SUFFIX) or (f"{SUFFIX}." in item.name and abandoned):
                    used = status.st_atime if status.st_mtime_ns == SEAL else status.st_mtime
                    found.append((used, status.st_size, item.path))
    return sorted(found)


def trim(limit: int) -> None:
    listed = entries()
    total = sum(size for _, size, _ in listed)
    for _, size, path in listed:
        if total <= limit and size:
            break
        with suppress(FileNotFoundError):
            os.unlink(path)
        total -= size


def packed(arrays: Sequence[np.ndarray[Any, Any]]) -> bytes:
    """Contiguous arrays as a summary: their number, their sizes, and their bytes, each padded."""
    sizes = np.array([len(arrays), *(array.nbytes for array in arrays)], np.int64)
    return b"".join(each.tobytes() + bytes(-each.nbytes % 8) for each in [sizes, *arrays])


def unpacked(summary: bytes) -> list[np.ndarray[Any, np.dtype[np.uint8]]]:
    count = struct.unpack_from("=q", summary)[0]
    arrays, start = [], 8 + 8 * count
    for size in struct.unpack_from(f"={count}q", summary, 8):
        arrays.append(np.frombuffer(summary, np.uint8, size, start))
        start += size + -size % 8
    return arrays
