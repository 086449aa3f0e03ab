"""Readers that show another reader's rows in another way, with no copy."""

__lazy_modules__ = ["binsearch._columns", "binsearch._formats"]

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate

import numpy as np

from .. import _core
from .._columns import gather
from .._columns.column import Column, concatenate
from .._columns.types import Array, Type
from .._formats import piece_cache
from .._formats.reader import FEW_FILES, Provenance, Reader, Schema, pieces_of
from ..errors import ArgumentError

FEW_ROWS = 4096  # threads would cost more than copying these
Names = Sequence[str] | Mapping[str, str]
Generate = Callable[[int, int], Column]  # gives the rows from a start to a stop


class View(Reader):
    """As the inner reader, in all that a subclass does not change."""

    def __init__(self, inner: Reader) -> None:
        self.inner = inner
        self.label, self.format, self.rows = inner.label, inner.format, inner.rows
        self.schema, self.metadata, self.is_mapped = inner.schema, inner.metadata, inner.is_mapped
        self.files, self.file_starts = inner.files, inner.file_starts
        self.provenance, self.records = inner.provenance, inner.records

    def pieces(self, position: int) -> Sequence[int]:
        return self.inner.pieces(position)

    def read(self, position: int, pieces: Iterable[int]) -> list[Column]:
        return self.inner.read(position, pieces)


class Renamed(View):
    def __init__(self, inner: Reader, names: Names) -> None:
        super().__init__(inner)
        if isinstance(names, Mapping):
            renamed = {inner.position(old): new for old, new in names.items()}
            names = [renamed.get(at, name) for at, name in enumerate(inner.names)]
        names = [names] if isinstance(names, str) else list(names)
        if len(names) != len(inner.names) or not all(isinstance(name, str) for name in names):
            raise ArgumentError(
                f"names must be {len(inner.names)} strings, "
                f"as {inner.label} has the columns {inner.names}"
            )
        self.schema = Schema(names, inner.types, inner.schema.stored_names or inner.names)


class Sliced(View):
    def __init__(self, inner: Reader, start: int, stop: int) -> None:
        super().__init__(inner)
        self._start, self.rows = start, stop - start
        self.metadata, self.provenance, self.records = {}, None, None
        self._pieces: dict[int, list[int]] = {}
        if len(inner.files) > FEW_FILES:
            first = bisect_right(inner.file_starts, start) - 1
            kept = slice(first, max(bisect_left(inner.file_starts, stop), first + 1))
            self.files = inner.files[kept]
            self.file_starts = [max(row - start, 0) for row in inner.file_starts[kept]]

    def pieces(self, position: int) -> Sequence[int]:
        if position not in self._pieces:
            starts = () if self.is_mapped else self.inner.pieces(position)
            inside = starts[
                bisect_right(starts, self._start) : bisect_left(starts, self._start + self.rows)
            ]
            self._pieces[position] = [0, *(row - self._start for row in inside), self.rows]
        return self._pieces[position]

    def read(self, position: int, pieces: Iterable[int]) -> list[Column]:
        starts, base = self.pieces(position), self._start
        return [
            self.inner.between(position, base + starts[at], base + starts[at + 1]) for at in pieces
        ]


class Extended(View):
    """With one more column, whose values are made on demand."""

    def __init__(self, inner: Reader, name: str, type: Type, generate: Generate) -> None:
        super().__init__(inner)
        self._added, self._generate = len(inner.names), generate
        self.schema = inner.schema._replace(names=[*inner.names, name], types=[*inner.types, type])

    def pieces(self, position: int) -> Sequence[int]:
        if not self._added:
            return 0, self.rows
        return self.inner.pieces(position % self._added)  # the new one is cut as the first is

    def read(self, position: int, pieces: Iterable[int]) -> list[Column]:
        if position < self._added:
            return self.inner.read(position, pieces)
        starts = self.pieces(position)
        return [self._generate(starts[piece], starts[piece + 1]) for piece in pieces]


class Concatenated(View):
    """The rows of shards, one after another. All have the schema of the first."""

    def __init__(self, shards: Sequence[Reader], label: str, provenance: Provenance | None) -> None:
        super().__init__(shards[0])
        self._shards, self.label, self.provenance, self.records = shards, label, provenance, None
        formats = sorted({shard.format for shard in shards})
        self.format = f"{len(shards)} shards of {', '.join(formats)}"
        self._starts = list(accumulate((shard.rows for shard in shards), initial=0))
        self.rows, self.is_mapped = self._starts[-1], all(shard.is_mapped for shard in shards)
        self.files = [file for shard in shards for file in shard.files]
        self.file_starts = [row for row, shard in zip(self._starts, shards) for _ in shard.files]
        self._layouts: dict[int, tuple[list[int], list[tuple[Reader, int]]]] = {}

    def _layout(self, position: int) -> tuple[list[int], list[tuple[Reader, int]]]:
        """The pieces, and for each its shard and its number there."""
        if position not in self._layouts:
            starts, owners = [0], []
            for base, shard in zip(self._starts, self._shards):
                for piece, stop in enumerate(shard.pieces(position)[1:]):
                    starts.append(base + stop)
                    owners.append((shard, piece))
            self._layouts[position] = starts, owners
        return self._layouts[position]

    def pieces(self, position: int) -> Sequence[int]:
        return self._layout(position)[0]

    def read(self, position: int, pieces: Iterable[int]) -> list[Column]:
        owners = map(self._layout(position)[1].__getitem__, pieces)
        return [shard.read(position, [piece])[0] for shard, piece in owners]


class Resident(View):
    """Keeps whole columns in memory, as far as the cache has room. For a table in steady use."""

    def __init__(self, inner: Reader) -> None:
        super().__init__(inner)
        self._tried: set[int] = set()

    def _side_by_side(self, position: int, pieces: Iterable[int], room: int) -> Column | None:
        type, parts = self.types[position], []
        for piece in () if type.entries or type.layout == _core.VIEWS else pieces:
            parts += self.read(position, [piece])
            room -= gather.size_of(parts[-1])
            if room < 0:
                return None
        return concatenate(parts) if parts else None

    def whole(self, position: int) -> Column | None:
        if position not in self._tried:
            self._tried.add(position)
            type, room = self.types[position], piece_cache.room_to_reserve()
            may_fit = not type.is_nested and self.rows * type.width <= room
            pieces = range(len(self.pieces(position)) - 1) if may_fit else ()
            column = self._side_by_side(position, pieces, room)
            if column and piece_cache.reserve(self, gather.size_of(column)):
                self._wholes[position] = gather.gather(column).labelled(self.column_label(position))
        return self._wholes.get(position)

    def select(self, position: int, rows: Array, threads: int = 0) -> tuple[Column, Array]:
        """A few rows are read where they lie, as their pieces are likely in the cache."""
        if 1 < len(rows) < FEW_ROWS and not self.whole(position):
            starts = np.array(self.pieces(position))
            owners = pieces_of(self.pieces(position), rows)
            used = np.unique(owners[owners >= 0])
            if column := self._side_by_side(position, used.tolist(), piece_cache.capacity() // 2):
                sizes, shifts = np.diff(starts)[used], np.zeros(len(starts), np.int64)
                shifts[used] = np.cumsum(sizes) - starts[used + 1]
                return column, rows + shifts[owners]
        return super().select(position, rows, threads)
