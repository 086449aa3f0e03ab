"""The files of a log, each with the transactions that a pass over it finds."""

import os
import re
import shutil
import tempfile
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from compression import bz2, gzip, lzma, zlib, zstd
from contextlib import contextmanager
from functools import cached_property, partial
from typing import IO, Any

import numpy as np

from ... import _core
from ..._columns.types import Array
from ..._runtime.messages import printable
from ..._storage.blob import Blob, FileBlob
from ...errors import FormatError
from ..decode import codecs
from ..decode.events import TYPE_NAMES, read_fields, server_name
from ..decode.gtids import GtidSet
from ..decode.records import Position

MAGIC, ENCRYPTED_MAGIC = b"\xfebin", b"\xfdbin"
# By suffix: how such a file begins, and how to open it. pzstd begins with a skippable frame.
COMPRESSIONS: dict[str, tuple[tuple[bytes, ...], Callable[[str], Any]]] = {
    ".gz": ((b"\x1f\x8b",), gzip.open),
    ".zst": ((b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"), zstd.open),
    ".xz": ((b"\xfd7zXZ",), lzma.open),
    ".bz2": ((b"BZh",), bz2.open),
}
SOURCE_BYTES = 72
COPY_BYTES = 1 << 20
STOP, ROTATE = 3, 4
FIRST_EVENT, HEADER_BYTES = 4, 19
TYPE_AT, SIZE_AT, FLAGS_AT = 4, 9, 17  # in an event
SERVER_ID_DIGITS = slice(10, 18)  # of `first_event`
SERVER_AT, STARTED_AT = 21, 71  # in a format description
OF_RELAY_LOG = 0x40
NUMBERED = re.compile(rf"(.*)\.(\d{{6,}})({'|'.join(map(re.escape, COMPRESSIONS))})?")
TRANSACTION = np.dtype(
    [
        ("start", "i8"),
        ("stop", "i8"),
        ("time", "i8"),
        ("number", "u8"),
        ("thread", "i8"),
        ("source", "i4"),
        ("traits", "i4"),
    ]
)
ITEM = np.dtype([*TRANSACTION.descr, ("epoch", "i8"), ("file", "i8"), ("position", "i8")])

Resolve = Callable[["LogFile", bytes, int], _core.Shape | None]


def log_name(path: str) -> str:
    """What the server called the file."""
    name, suffix = os.path.splitext(os.path.basename(path))
    return name if suffix in COMPRESSIONS else name + suffix


def mapped(copy: IO[bytes], label: str) -> FileBlob:
    copy.flush()
    mapping = FileBlob(os.dup(copy.fileno()), None, label)
    mapping.close_descriptor()
    return mapping


def _unpacked(path: str, opener: Callable[[str], Any]) -> FileBlob:
    with tempfile.TemporaryFile() as copy, opener(path) as packed:
        try:
            shutil.copyfileobj(packed, copy, COPY_BYTES)
        except (EOFError, OSError, zlib.error, zstd.ZstdError, lzma.LZMAError) as error:
            if isinstance(error, OSError) and error.errno:  # such as a full disk
                raise
            raise FormatError(f"{printable(path)} is damaged: {error}") from None
        return mapped(copy, printable(path))


class LogFile:
    """The file as it was when it was opened; a server may go on writing. `scan` comes first."""

    start = FIRST_EVENT
    is_all_there = False  # known to be so, as its server has sent it
    _part: tuple[Any, ...] = ()

    @classmethod
    def open(cls, path: str) -> LogFile:
        contents = FileBlob.open(path)
        contents.close_descriptor()
        head = contents.read(0, 8)
        for magics, opener in COMPRESSIONS.values():
            if head.startswith(magics):
                contents = _unpacked(path, opener)
        return cls(log_name(path), contents)

    def __init__(self, name: str, contents: Blob) -> None:
        self.name, self.label, self.contents, self.size = (
            name,
            contents.label,
            contents,
            contents.size,
        )
        head = self.contents.read(0, FIRST_EVENT)
        if head.startswith(ENCRYPTED_MAGIC):
            raise FormatError(
                f"{self.label} at offset 0: the log is encrypted; fetch it through its server "
                "with mysqlbinlog --raw"
            )
        if not MAGIC.startswith(head):
            raise FormatError(f"{self.label} at offset 0: it is not a binlog")
        self.server = self._server_at(FIRST_EVENT)
        self.first_event = self.contents.read(min(FIRST_EVENT, self.size), 13).hex()
        self.is_relay = bool(self.number_at(FIRST_EVENT + FLAGS_AT, 1) & OF_RELAY_LOG)

    def scan(self, looks_inside: bool) -> None:
        # The events that count as this file's. A relay log's last transaction takes those of the
        # following files, as far as it goes on in them.
        self.first, self.extent = self.start, self.size
        self._joined = self.contents
        self._parts: list[tuple[int, LogFile]] = []  # where each later file's events begin
        with self.reading() as reader:
            found, sources, self.complete, last, *rest = reader.scan(looks_inside)
        # `unfinished` is where a transaction begins that the file does not end.
        self._was_in_use, format_position, self.unfinished = rest
        self.transactions: Array = found.view(TRANSACTION)
        self.sources: list[bytes] = sources.view(f"S{SOURCE_BYTES}").tolist()
        self.server = self._server_at(format_position or FIRST_EVENT)  # of a relay log's source
        is_at_end = last + self.number_at(last + SIZE_AT, 4) == self.size
        self._has_last_event = is_at_end and self.number_at(last + TYPE_AT, 1) in (STOP, ROTATE)

    def number_at(self, offset: int, size: int) -> int:
        """What lies past the end counts as zeros."""
        return int.from_bytes(self.read(offset, size), "little")

    def read(self, offset: int, size: int) -> bytes:
        return self.contents.read(min(offset, self.contents.size), size)

    @property
    def head(self) -> bytes:
        """The magic and the format description."""
        return self.read(0, FIRST_EVENT + self.number_at(FIRST_EVENT + SIZE_AT, 4))

    @cached_property
    def previous_gtids(self) -> GtidSet:
        """What the server had logged before, as one of the first events says."""
        at = FIRST_EVENT
        for _ in range(3):
            type, size = (
                TYPE_NAMES[self.number_at(at + TYPE_AT, 1)],
                self.number_at(at + SIZE_AT, 4),
            )
            if type in ("Previous_gtids", "Gtid_list") and at + size <= self.size:
                body = self.read(at + HEADER_BYTES, max(size - HEADER_BYTES, 0))
                return GtidSet.parse(read_fields(type, body)["gtids"], is_state=True)
            at += size
        return GtidSet()

    def _server_at(self, format_position: int) -> str:
        return server_name(self.read(format_position + SERVER_AT, 50))

    @contextmanager
    def reading(
        self,
        items: Array | None = None,
        resolve: Resolve = lambda file, body, epoch: None,
        skips: bytes = b"",
        full_images: bool = False,
        joined: bool = False,
    ) -> Iterator[_core.Reader]:
        """A reader, whose complaints come to name the file and the offset."""
        reader = None
        try:
            given = b"" if items is None else items.tobytes()
            blob = self._joined if joined or items is not None else self.contents
            host = self.label, codecs.convert, partial(resolve, self)
            reader = _core.Reader(blob.for_core(), host, given, skips, full_images, *self._part)
            yield reader
        except (FormatError, UnicodeError) as error:
            if hasattr(error, "position"):
                raise
            column = f"column {reader.doubted!r}: " if reader and reader.doubted else ""
            is_text = isinstance(error, UnicodeError)
            reason = "its text is not valid in its character set" if is_text else str(error)
            raise self.refusal(reader.position if reader else 4, column + reason) from None

    @property
    def parts(self) -> list[tuple[int, LogFile]]:
        return [(FIRST_EVENT, self), *self._parts]

    def place(self, offset: int) -> tuple[LogFile, int]:
        """Where an event lies, which for a relay log's last transaction may be a later file."""
        at = bisect_right(self._parts, offset, key=lambda part: part[0])
        start, file = self._parts[at - 1] if at else (FIRST_EVENT, self)
        return file, offset - start + FIRST_EVENT

    def holds(self, stop: int, place: Position) -> bool:
        """Whether our transaction that ends at `stop` goes on past that place in a later file."""
        name, offset = log_name(place[0]), max(place[1], FIRST_EVENT) - FIRST_EVENT
        return any(file.name == name and start + offset < stop for start, file in self._parts)

    def refusal(self, offset: int, reason: str) -> FormatError:
        file, own = self.place(offset)
        error = FormatError(f"{file.label} at offset {own}: {printable(reason)}")
        error.position = Position(file.name, own)  # type: ignore[attr-defined]
        return error

    def _join(self, following: Sequence[LogFile]) -> None:
        """Copies the files' events after our own, up to the first transaction that surely ends."""
        with tempfile.TemporaryFile() as copy:
            self._copy(copy, 0, self.size)
            for file in following:
                self._parts.append((copy.tell(), file))
                ends = file.transactions["stop"][file.transactions["traits"] & _core.HAS_DDL == 0]
                file._copy(copy, FIRST_EVENT, int(ends[0]) if len(ends) else file.size)
                if len(ends):
                    break
            self._joined = mapped(copy, self.label)

    def _copy(self, copy: IO[bytes], start: int, stop: int) -> None:
        for at in range(start, stop, COPY_BYTES):
            copy.write(self.contents.read(at, min(COPY_BYTES, stop - at)))

    def continue_in(self, following: Sequence[LogFile], looks_inside: bool) -> None:
        """Follows a relay log's unfinished transaction, which ends, restarts or stays so."""
        self._join(following)
        with self.reading(joined=True) as reader:
            found, sources, *_, restart = reader.scan(looks_inside)
        self.sources = sources.view(f"S{SOURCE_BYTES}").tolist()
        transactions = found.view(TRANSACTION)
        own = transactions[transactions["start"] < self.size]
        later = [*transactions["start"][len(own) :], *[restart] * (restart >= self.size)]
        if len(own) and own["stop"][-1] > self.size:
            self.extent, self.complete = int(own["stop"][-1]), self.size
        else:
            self.extent = int(later[0]) if later else self._joined.size
        self.transactions = own[own["start"] >= self.first]
        for start, file in self._parts:
            file.first = min(max(self.extent - start, 0) + FIRST_EVENT, file.size)
            file.transactions = file.transactions[file.transactions["start"] >= file.first]
            if file.unfinished < file.first:
                file.unfinished = 0
                if self.complete == self.size:
                    file.complete = max(file.complete, file.first)

    @property
    def is_closed(self) -> bool:
        return self._has_last_event and self.complete == self.size

    def is_just_before(self, following: LogFile) -> bool:
        ours, theirs = NUMBERED.fullmatch(self.name), NUMBERED.fullmatch(following.name)
        is_next = ours and theirs and (ours[1], int(ours[2]) + 1) == (theirs[1], int(theirs[2]))
        ids = (own.first_event[SERVER_ID_DIGITS] for own in (self, following))
        return bool(is_next) and len(set(ids)) == 1

    def is_whole(self, following: LogFile) -> bool:
        """A crash leaves a file in use, or recovery cuts it after its last transaction.

        Either way the server then starts the next one, which tells a crash from an early copy.
        """
        if self.is_relay:
            return self._has_last_event
        has_restarted = bool(following.number_at(FIRST_EVENT + STARTED_AT, 4))
        has_crashed = has_restarted and bool(self._was_in_use or self.complete == self.size)
        return self.is_closed or self.is_all_there or has_crashed

    def check_leads_to(self, following: LogFile) -> None:
        ours, theirs = NUMBERED.fullmatch(self.name), NUMBERED.fullmatch(following.name)
        if ours and theirs and ours[1] == theirs[1] and int(ours[2]) + 1 != int(theirs[2]):
            wanted = f"{ours[1]}.{int(ours[2]) + 1:06}"
            reason = f"{wanted} is missing, as the next file given is {following.name}"
            raise self.refusal(self.complete, reason)
        if not self.is_whole(following):
            reason = f"the file is cut short, so changes before {following.name} are lost"
            raise self.refusal(self.complete, reason)


class LogPart(LogFile):
    """Some events of a file, in memory. `head` is the file's, and `before` the GTIDs until here."""

    def __init__(self, name: str, head: Blob, start: int, events: bytes, before: GtidSet) -> None:
        super().__init__(name, head)
        self.start, self.size, self._part = start, start + len(events), (events, start)
        self.previous_gtids = before

    def read(self, offset: int, size: int) -> bytes:
        if self._part and offset >= max(self.start, self.contents.size):
            return bytes(self._part[0][offset - self.start : offset - self.start + size])
        return super().read(offset, size)

    def check_leads_to(self, following: LogFile) -> None:
        """Parts are picked on purpose."""
