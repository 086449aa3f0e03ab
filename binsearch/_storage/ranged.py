"""Blobs whose bytes are fetched by ranges: together, and with near ones merged."""

import threading
import weakref
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Buffer, Iterable, Sequence
from typing import Any

import numpy as np

from ..errors import ArgumentError, FileChangedError
from .blob import Blob

type Ranges = np.ndarray[Any, np.dtype[np.int64]]  # a row for each: its start and its size

GAP_BYTES = 64 << 10  # that cost about as much as one more request
WAVE_BYTES = 64 << 20  # that one job fetches at a time
KEPT_BYTES = 256 << 20  # in the whole process
SMALL_BYTES = 2 << 20  # more at once are taken for a scan, and are not kept
HEADER_BYTES, NEAR_BYTES, AHEAD_BYTES = 4 << 10, 16 << 10, 512 << 10
NOWHERE = 1 << 62  # no memory has this address, so a read of it cannot go unnoticed

_lock = threading.Lock()
_kept: deque[tuple[weakref.ref[Extents], int, int]] = deque()  # whose, where, and the size
_kept_bytes = 0


def _gaps(ranges: Ranges) -> Ranges:
    """Before each of these ranges, whose starts rise, but for the first."""
    gaps: Ranges = ranges[1:, 0] - np.maximum.accumulate(ranges.sum(axis=1))[:-1]
    return gaps


def waves(ranges: Ranges) -> list[Ranges]:
    """Parts ranges whose starts rise into as many as are fetched at a time."""
    gaps = _gaps(ranges)
    costs = ranges[:, 1] + np.append(0, np.where(gaps <= GAP_BYTES, gaps, 0))[: len(ranges)]
    numbers = (np.cumsum(costs) - costs) // WAVE_BYTES
    return np.split(ranges, np.flatnonzero(np.diff(numbers)) + 1)


def merged(ranges: Ranges) -> list[tuple[int, int]]:
    firsts = np.append(0, np.flatnonzero(_gaps(ranges) > GAP_BYTES) + 1)[: len(ranges)]
    starts, stops = ranges[firsts, 0], np.maximum.reduceat(ranges.sum(axis=1), firsts)
    return list(zip(starts.tolist(), (stops - starts).tolist()))


class Extents:
    """Some of a blob's bytes, by where they start. None begins within another."""

    def __init__(self) -> None:
        self.starts: list[int] = []
        self.buffers: list[memoryview] = []

    def find(self, start: int, size: int) -> memoryview | None:
        at = bisect_right(self.starts, start) - 1
        if at < 0 or start + size > self.starts[at] + len(self.buffers[at]):
            return None
        return self.buffers[at][start - self.starts[at] :][:size]

    def add(self, start: int, buffer: memoryview) -> None:
        first, stop = bisect_left(self.starts, start), bisect_left(self.starts, start + len(buffer))
        if first < stop and self.starts[stop - 1] + len(self.buffers[stop - 1]) > start + len(
            buffer
        ):
            stop -= 1  # it reaches further
        self.starts[first:stop], self.buffers[first:stop] = [start], [buffer]

    def remove(self, start: int) -> None:
        covered = slice(bisect_left(self.starts, start), bisect_right(self.starts, start))
        del self.starts[covered], self.buffers[covered]


class RangedBlob(Blob, ABC):
    is_remote = True

    def __init__(self, size: int, label: str) -> None:
        self.size, self.label, self._kept = size, label, Extents()

    @abstractmethod
    def _receive(self, ranges: Sequence[tuple[int, int]]) -> Sequence[Buffer]:
        """All their bytes, which lie within the blob."""

    def for_core(self) -> Any:
        """The core's walks read it through `read_ahead`."""
        return self

    @property
    def address(self) -> int:
        return NOWHERE

    def _keep(self, start: int, buffer: Buffer) -> None:
        global _kept_bytes
        view = memoryview(buffer)
        with _lock:
            self._kept.add(start, view)
            _kept.append((weakref.ref(self._kept), start, len(view) + HEADER_BYTES))
            _kept_bytes += _kept[-1][2]
            while _kept_bytes > KEPT_BYTES or (_kept and _kept[0][0]() is None):
                owner, start, size = _kept.popleft()
                _kept_bytes -= size
                if extents := owner():
                    extents.remove(start)

    def at_hand(self, start: int, size: int) -> memoryview | None:
        with _lock:
            return self._kept.find(start, size)

    def within(self, ranges: Any) -> Ranges:
        """The parts of these ranges that lie in the blob, in order."""
        starts, sizes = np.asarray(ranges, np.int64).reshape(-1, 2).T
        starts = starts.clip(0, self.size)
        inside = np.column_stack([starts, sizes.clip(0, self.size - starts)])
        return inside[np.argsort(starts, kind="stable")][np.sort(starts) < self.size]

    def fetch(self, ranges: Ranges, keep: bool = False) -> Extents:
        """In one round trip. The ranges are as `within` gives them."""
        wanted, extents = merged(ranges[ranges[:, 1] > 0]), Extents()
        found = {each: self.at_hand(*each) for each in wanted}
        missing = [each for each, buffer in found.items() if buffer is None]
        keep = keep or sum(size for _, size in missing) <= SMALL_BYTES
        for each, buffer in zip(missing, self._receive(missing) if missing else ()):
            found[each] = memoryview(buffer)
            if keep:
                self._keep(each[0], buffer)
        for (start, _), view in found.items():
            extents.add(start, view or memoryview(b""))
        return extents

    def view(self, start: int, size: int, keep: bool = False) -> memoryview:
        start = min(max(start, 0), self.size)
        size = min(size, self.size - start)
        if size <= 0:
            return memoryview(b"")
        return self.at_hand(start, size) or self.fetch(np.array([[start, size]]), keep).buffers[0]

    def prefetch(self, start: int, size: int) -> None:
        if size < WAVE_BYTES:
            self.view(start, size, keep=True)

    def read(self, start: int, size: int) -> bytes:
        return bytes(self.view(int(start), int(size)))

    def read_ranges(self, ranges: Iterable[Iterable[int]]) -> list[bytes]:
        listed = [list(each) for each in ranges]
        self.fetch(self.within(listed), keep=True)
        return super().read_ranges(listed)

    def read_ahead(self) -> ReadAhead:
        return ReadAhead(self)


class ReadAhead:
    """The reads of one call of the core, which may come from several threads."""

    def __init__(self, blob: RangedBlob) -> None:
        self._blob, self._lock = blob, threading.Lock()
        self._waves: list[Ranges] = []
        self._starts: list[int] = []
        self._held: dict[int, Extents] = {}
        self._last_stop = -NEAR_BYTES

    def expect(self, ranges: Ranges) -> None:
        if len(inside := self._blob.within(ranges)):
            self._waves = waves(inside)
            self._starts = [int(wave[0, 0]) for wave in self._waves]
            self._wave(0)  # on the caller's thread, which hears Ctrl-C

    def _wave(self, number: int) -> Extents:
        with self._lock:
            if number not in self._held:
                self._held = {at: self._held[at] for at in list(self._held)[-1:]}
                self._held[number] = self._blob.fetch(self._waves[number])
            return self._held[number]

    def _unexpected(self, start: int, size: int) -> memoryview:
        """As of a walk from header to header. Where those lie close, it reads many at once."""
        is_near = 0 <= start - self._last_stop < NEAR_BYTES
        found, self._last_stop = self._blob.at_hand(start, size), start + size
        window = max(size, AHEAD_BYTES if is_near else HEADER_BYTES)
        return found or self._blob.view(start, window, keep=True)[:size]

    def read(self, start: int, size: int) -> memoryview:
        for held in list(self._held.values()):
            if found := held.find(start, size):
                return found
        number = bisect_right(self._starts, start) - 1
        is_ahead = number > max(self._held, default=-1)
        return (is_ahead and self._wave(number).find(start, size)) or self._unexpected(start, size)


class FileObjectBlob(RangedBlob):
    """An open file that can seek but has no descriptor, such as fsspec's, from its position on."""

    def __init__(self, file: Any, start: int, size: int, label: str) -> None:
        super().__init__(size, label)
        self._file, self._start, self._lock = file, start, threading.Lock()

    def _read(self, start: int, size: int) -> bytes:
        self._file.seek(self._start + start)
        data = bytearray()
        while len(data) < size and (more := self._file.read(size - len(data))):
            data += more
        if len(data) != size:
            raise FileChangedError(f"{self.label} was cut short while it was open")
        return bytes(data)

    def _receive(self, ranges: Sequence[tuple[int, int]]) -> Sequence[Buffer]:
        with self._lock:
            if getattr(self._file, "closed", False):
                raise ArgumentError(
                    f"{self.label} was closed; keep it open while its table is in use, or pass "
                    "its path or its URL"
                )
            return [self._read(*each) for each in ranges]
