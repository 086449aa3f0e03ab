"""Named columns, in pieces. Mapped data is one piece; data that must be decoded is many."""

import operator
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .. import _core
from .._columns import gather
from .._columns.column import Column, concatenate, empty_column
from .._columns.types import Array, Type
from .._runtime.parallel import in_order
from .._storage.blob import FileBlob
from ..errors import ColumnError

FEW_FILES = 64  # up to here, every search checks every file
FEW_ROWS = 4096  # threads would cost more than copying these


class Source:
    """load(piece, position) gives a piece of a column. Unless `decoded`, it is called once."""

    def __init__(
        self,
        label: str,
        format: str,
        names: Sequence[str],
        types: Sequence[Type],
        piece_rows: Sequence[int],
        load: Callable[[int, int], Column],
        *,
        files: tuple[FileBlob, ...] = (),
        decoded: bool = False,
        metadata: Mapping[bytes, bytes] | None = None,
    ) -> None:
        self.label = label
        self.format = format
        self.names = list(names)
        self.stored_names: list[str] | None = None  # where they have been renamed
        self.types = list(types)
        self.starts = [0]
        for rows in piece_rows:
            self.starts.append(self.starts[-1] + rows)
        self.rows = self.starts[-1]
        self.files = files
        self.file_starts = [0]  # the first row of each file, where there are many
        self.listed: tuple[FileBlob, ...] = ()  # the files before they were put in order
        self.records: Column | None = None  # whole rows, where they are stored as such
        self.decoded = decoded
        self.metadata = metadata or {}
        self.reading: object = None  # with the files, this says what the rows are; None if unknown
        self._load = load
        self._loaded: dict[int, Column] = {}
        self.is_busy = False  # decoded, and asked so often that whole columns pay
        self._whole: dict[int, Column | None] = {}

    @property
    def piece_count(self) -> int:
        return len(self.starts) - 1

    def add_column(self, name: str, type: Type, load: Callable[[int], Column]) -> None:
        added, others = len(self.names), self._load
        self.names.append(name)
        self.types.append(type)
        self._load = lambda piece, at: load(piece) if at == added else others(piece, at)

    def position(self, column: Any) -> int:
        if isinstance(column, str):
            if self.names.count(column) == 1:
                return self.names.index(column)
            if column in self.names:
                raise ColumnError(
                    f"{self.label} has several columns named {column!r}; give its position instead"
                )
        elif hasattr(column, "__index__") and -len(self.names) <= column < len(self.names):
            return operator.index(column) % len(self.names)
        known = ", ".join(map(repr, self.names)) or "none"
        raise ColumnError(f"{self.label} has no column {column!r}; its columns are {known}")

    def column_label(self, position: int) -> str:
        return f"column {self.names[position]!r} of {self.label}"

    def piece(self, piece: int, position: int) -> Column:
        column = None if self.decoded else self._loaded.get(position)
        if column is None:
            column = self._load(piece, position)
            if not self.decoded:
                column = column.retyped(column.type, column.entries)
                column.label = self.column_label(position)
                self._loaded[position] = column
        return column

    def column(self, position: int, threads: int = 0) -> Column:
        if not self.decoded:
            return self.piece(0, position)
        pieces = range(self.piece_count)
        parts = list(in_order(lambda piece: self.piece(piece, position), pieces, threads))
        label = self.column_label(position)
        return concatenate(parts) if parts else empty_column(self.types[position], label)

    def _joined(self, position: int) -> Column | None:
        from . import piece_cache

        type, parts, size = self.types[position], [], 0
        room = piece_cache.room_to_reserve()
        if type.entries or type.is_nested or type.layout == _core.VIEWS:
            return None
        for piece in range(self.piece_count) if self.rows * type.width <= room else ():
            parts.append(self.piece(piece, position))
            size += gather.size_of(parts[-1])
            if size > room:
                return None
        if not parts or not piece_cache.reserve(self, size):
            return None
        column = gather.gather(concatenate(parts))
        column.label = self.column_label(position)
        return column

    def whole(self, position: int) -> Column | None:
        """The column in one piece, unless that would take decoding that does not pay or fit."""
        if not self.decoded:
            return self.piece(0, position)
        if self.is_busy and position not in self._whole:
            self._whole[position] = self._joined(position)
        return self._whole.get(position)

    def pieces(self) -> Iterator[list[Column]]:
        for piece in range(self.piece_count):
            self.check()
            yield [self.piece(piece, position) for position in range(len(self.names))]
        self.check()

    def _among(self, position: int, pieces: Array, rows: Array) -> tuple[Column, Array] | None:
        """The pieces side by side, if the cache can hold them all. They are likely there."""
        from . import piece_cache

        parts, room = [], piece_cache.capacity() // 2
        shifts, total = np.zeros(self.piece_count + 1, np.int64), 0
        for piece in sorted({*pieces.tolist()} - {-1}):
            parts.append(self.piece(piece, position))
            shifts[piece], total = total - self.starts[piece], total + parts[-1].rows
            room -= gather.size_of(parts[-1])
            if room < 0 or parts[-1].entries or parts[-1].type.layout == _core.VIEWS:
                return None
        return (concatenate(parts), rows + shifts[pieces]) if parts else None

    def select(self, position: int, rows: Array, threads: int = 0) -> tuple[Column, Array]:
        """A column that holds these rows, and where they are in it. Decodes only what it must."""
        if whole := self.whole(position):
            return whole, rows
        if len(rows) == 1 and rows[0] >= 0:
            piece = bisect_right(self.starts, rows[0]) - 1
            return self.piece(piece, position), rows - self.starts[piece]
        pieces = _core.searchsorted(np.array(self.starts), rows, "right") - 1
        if self.is_busy and len(rows) < FEW_ROWS and (near := self._among(position, pieces, rows)):
            return near
        groups = list(group_by_piece(pieces, self.piece_count).items())

        def take_group(group: tuple[int, Array]) -> Column:
            piece, members = group
            return gather.take(self.piece(piece, position), rows[members] - self.starts[piece], 1)

        parts = list(in_order(take_group, groups, threads))
        places = np.full(len(rows), -1)
        if not parts:
            return empty_column(self.types[position], self.column_label(position)), places
        members = np.concatenate([members for _, members in groups])
        places[members] = np.arange(len(members))
        if len({part.type for part in parts}) > 1:  # their dictionaries were merged differently
            parts = [gather.gather(part) for part in parts]
        return concatenate(parts), places

    def slice(self, start: int, stop: int) -> Source:
        first = bisect_right(self.starts, start, 0, max(self.piece_count, 1)) - 1
        last = max(bisect_left(self.starts, stop), first + (not self.decoded))
        edges = [min(max(edge, start), stop) for edge in self.starts[first : last + 1]]

        def load(piece: int, position: int) -> Column:
            base = self.starts[first + piece]
            column = self.piece(first + piece, position)
            return column.slice(edges[piece] - base, edges[piece + 1] - base)

        piece_rows = list(map(operator.sub, edges[1:], edges))
        part = Source(
            self.label, self.format, self.names, self.types, piece_rows, load, decoded=self.decoded
        )
        part.files = self.files
        if len(self.files) > FEW_FILES:
            low = bisect_right(self.file_starts, start) - 1
            high = max(bisect_left(self.file_starts, stop), low + 1)
            part.files = self.files[low:high]
            part.file_starts = [max(edge - start, 0) for edge in self.file_starts[low:high]]
        return part

    @property
    def watched(self) -> tuple[_core.Mapping, ...]:
        """The files that the core checks by itself."""
        return tuple(file.mapping for file in self.files) if len(self.files) <= FEW_FILES else ()

    def check(self, rows: Array | None = None) -> None:
        """Raises if a file has changed: any file, or among many, one that holds these rows."""
        files: Sequence[FileBlob] = self.files
        if rows is not None and FEW_FILES < len(files) > len(rows):
            holders = {bisect_right(self.file_starts, row) - 1 for row in rows.tolist()}
            files = [files[max(holder, 0)] for holder in holders]
        for file in files:
            file.check()


def group_by_piece(pieces: Array, count: int) -> dict[int, Array]:
    """The positions at which each piece is named. Numbers that name no piece are left out."""
    narrow: Any = np.uint16 if count < 65534 else np.int64  # 16 bits sort by radix
    numbers = (pieces + 1).astype(narrow)
    order = np.argsort(numbers, kind="stable")
    stops = np.cumsum(np.bincount(numbers, minlength=count + 2))
    used = np.flatnonzero(np.diff(stops[: count + 1])).tolist()
    return {piece: order[stops[piece] : stops[piece + 1]] for piece in used}


def source_of_columns(
    label: str, format: str, names: Sequence[str], columns: Sequence[Column], **options: Any
) -> Source:
    rows = columns[0].rows if columns else 0
    types = [column.type for column in columns]
    return Source(label, format, names, types, [rows], lambda _, at: columns[at], **options)
