"""Reader: the one interface between a format and everything that searches or copies its rows."""

__lazy_modules__ = ["binsearch._columns", "binsearch._runtime.parallel", "binsearch._storage"]


import operator
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._columns import gather, pyarrow_bridge
from .._columns.column import Column, concatenate, empty_column
from .._columns.types import Array, Type
from .._runtime.parallel import in_order
from .._storage import cache
from .._storage.blob import FileBlob
from ..errors import ColumnError

FEW_FILES = 64  # up to here, every search checks every file


class Schema(NamedTuple):
    names: list[str]
    types: list[Type]
    stored_names: Sequence[str] = ()  # where they have been renamed


class Provenance(NamedTuple):
    """How the rows follow from files alone, so that another process can get the same rows."""

    interpretation: object  # such as the format and the dtype
    files: Sequence[FileBlob]  # in the order in which they were listed
    are_shards: bool = False


class Reader(ABC):
    """Named columns of equally many rows. Each column comes in pieces, which are read alone.

    A subclass gives `schema`, `pieces` and `read`. The other methods are built on those.
    """

    label: str  # for messages
    format: str
    rows: int
    schema: Schema
    is_mapped = False  # whether every column lies in memory as it is, with nothing to decode
    metadata: Mapping[bytes, bytes] = {}
    files: Sequence[FileBlob] = ()
    file_starts: Sequence[int] = (0,)  # the first row of each
    provenance: Provenance | None = None
    records: Column | None = None  # whole rows, where they are stored as such

    @abstractmethod
    def pieces(self, position: int) -> Sequence[int]:
        """The first row of each piece of a column, and then the row count."""

    @abstractmethod
    def read(self, position: int, pieces: Iterable[int]) -> list[Column]:
        """Those pieces of a column."""

    @property
    def names(self) -> list[str]:
        return self.schema.names

    @property
    def types(self) -> list[Type]:
        return self.schema.types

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

    @cached_property
    def _wholes(self) -> dict[int, Column]:
        return {}

    def _load(self, position: int, threads: int = 1) -> Column:
        pieces = range(len(self.pieces(position)) - 1)
        parts = list(in_order(lambda piece: self.read(position, [piece])[0], pieces, threads))
        label = self.column_label(position)
        return concatenate(parts) if parts else empty_column(self.types[position], label)

    def whole(self, position: int) -> Column | None:
        """The whole column, if it is at hand with no decoding."""
        column = self._wholes.get(position)
        if column is None and self.is_mapped:
            column = self._wholes[position] = self._load(position).labelled(
                self.column_label(position)
            )
        return column

    def column(self, position: int, threads: int = 0) -> Column:
        """The whole column, whatever that takes."""
        return self.whole(position) or self._load(position, threads)

    def between(self, position: int, start: int, stop: int) -> Column:
        """A run of a column's rows, with no copy."""
        if whole := self.whole(position):
            return whole.slice(start, stop)
        if start == stop:
            return empty_column(self.types[position], self.column_label(position))
        starts = self.pieces(position)
        first = bisect_right(starts, start) - 1
        parts = self.read(position, range(first, bisect_left(starts, stop)))
        return concatenate(parts).slice(start - starts[first], stop - starts[first])

    def spans(self, positions: Iterable[int]) -> list[int]:
        """As `pieces`, for several columns: no span crosses the end of a piece of any of them."""
        return sorted({0, self.rows}.union(*map(self.pieces, positions)))

    def batches(self) -> Iterator[list[Column]]:
        """All the rows, with as many at a time as can be had with no copy."""
        positions = range(len(self.names))
        for span in [(0, self.rows)] if self.is_mapped else pairwise(self.spans(positions)):
            self.check()
            yield [self.between(position, *span) for position in positions]
        self.check()

    def select(self, position: int, rows: Array, threads: int = 0) -> tuple[Column, Array]:
        """A column that holds these rows, and where they are in it. Decodes only what it must."""
        if whole := self.whole(position):
            return whole, rows
        starts = self.pieces(position)
        if len(rows) == 1 and rows[0] >= 0:
            piece = bisect_right(starts, rows[0]) - 1
            return self.read(position, [piece])[0], rows - starts[piece]
        groups = group_by_piece(pieces_of(starts, rows), len(starts) - 1)

        def take_from(piece: int) -> Column:
            (column,) = self.read(position, [piece])
            return gather.take(column, rows[groups[piece]] - starts[piece], 1)

        parts = list(in_order(take_from, list(groups), threads))
        places = np.full(len(rows), -1)
        if not parts:
            return empty_column(self.types[position], self.column_label(position)), places
        members = np.concatenate(list(groups.values()))
        places[members] = np.arange(len(members))
        if len({part.type for part in parts}) > 1:  # their dictionaries were merged differently
            parts = [gather.gather(part) for part in parts]
        return concatenate(parts), places

    def arrow_schema(self) -> Any:
        """The schema as pyarrow's."""
        return pyarrow_bridge.to_schema(self.names, self.types)

    def to_arrow(self, positions: Sequence[int], rows: range | Array, threads: int = 1) -> Any:
        """A pyarrow table with a copy of some rows, which rise. Its text may be laid out anew."""
        columns = [
            gather.take(self.between(position, rows.start, rows.stop), None)
            if isinstance(rows, range)
            else gather.take(*self.select(position, rows, threads))
            for position in positions
        ]
        self.check()
        return pyarrow_bridge.to_table([self.names[at] for at in positions], columns, self.label)

    def stated_bounds(self, position: int) -> list[tuple[Any, Any]]:
        """The least and most value that the file claims for each piece; None where it does not."""
        return [(None, None)] * (len(self.pieces(position)) - 1)

    @property
    def watched(self) -> tuple[_core.Mapping, ...]:
        """The files that the core checks by itself."""
        return tuple(file.mapping for file in self.files) if len(self.files) <= FEW_FILES else ()

    def check(self, rows: Array | None = None) -> None:
        """Raises if a file has changed: any file, or among many, one that holds these rows."""
        files = self.files
        if rows is not None and FEW_FILES < len(files) > len(rows):
            holders = {bisect_right(self.file_starts, row) - 1 for row in rows.tolist()}
            files = [files[max(holder, 0)] for holder in holders]
        for file in files:
            file.check()

    def cache_entry(self, topic: object) -> cache.Entry | None:
        """Where to keep something that was found out about these rows, for later processes."""
        if self.provenance is None or not cache.capacity():
            return None
        return cache.Entry(self.files, self.provenance.interpretation, topic)


class MappedReader(Reader):
    """Each column is one piece, which `_load` describes on first use."""

    is_mapped = True

    def pieces(self, position: int) -> Sequence[int]:
        return 0, self.rows

    def read(self, position: int, pieces: Iterable[int]) -> list[Column]:
        return [self.column(position) for _ in pieces]


class ColumnsReader(MappedReader):
    """Columns that are described already."""

    def __init__(
        self, label: str, format: str, names: Iterable[str], columns: Sequence[Column]
    ) -> None:
        self.label, self.format, self._columns = label, format, columns
        self.schema = Schema(list(names), [column.type for column in columns])
        self.rows = columns[0].rows if columns else 0

    def _load(self, position: int, threads: int = 1) -> Column:
        return self._columns[position]


def pieces_of(starts: Sequence[int], rows: Array) -> Array:
    """The piece that holds each row, and -1 for a missing one."""
    return np.asarray(_core.searchsorted(np.array(starts), rows, "right") - 1)


def group_by_piece(pieces: Array, count: int) -> dict[int, Array]:
    """The positions at which each piece is named. Numbers that name no piece are left out."""
    narrow: Any = np.uint16 if count < 65534 else np.int64  # 16 bits sort by radix
    numbers = (pieces + 1).astype(narrow)
    order = np.argsort(numbers, kind="stable")
    stops = np.cumsum(np.bincount(numbers, minlength=count + 2))
    used = np.flatnonzero(np.diff(stops[: count + 1])).tolist()
    return {piece: order[stops[piece] : stops[piece + 1]] for piece in used}
