"""Readers that show another reader's rows in another way, with no copy."""

__lazy_modules__ = ["binsearch._columns", "binsearch._formats", "binsearch._formats.decoding"]

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise

import numpy as np

from .. import _core
from .._columns import gather
from .._columns.column import Column, concatenate
from .._columns.types import Array, Type
from .._formats import piece_cache
from .._formats.decoding import joined_alike, select_by_piece
from .._formats.reader import FEW_FILES, SHORT_RUN, Provenance, Reader, Schema
from .._formats.runs import Runs, cut, one_run, thinned
from .._runtime.parallel import in_order
from ..errors import ArgumentError

MANY_SHARDS = 8
SIZED_ROWS = 1 << 20
Names = Sequence[str] | Mapping[str, str]
Generate = Callable[[range | Array], Column]  # gives those rows


class View(Reader):
    """As the inner reader, in all that a subclass does not change."""

    def __init__(self, inner: Reader) -> None:
        self.inner = inner
        self.label, self.format, self.rows = inner.label, inner.format, inner.rows
        self.schema, self.metadata, self.is_mapped = inner.schema, inner.metadata, inner.is_mapped
        self.files, self.file_starts, self.is_remote = (
            inner.files,
            inner.file_starts,
            inner.is_remote,
        )
        self.provenance, self.records = inner.provenance, inner.records

    def pieces(self, position: int | None) -> Array:
        return self.inner.pieces(position)

    def read(self, position: int, runs: Runs, threads: int = 1, keep: bool = False) -> Column:
        return self.inner.read(position, runs, threads, keep)

    def select(self, position: int, rows: Array, threads: int = 0) -> tuple[Column, Array]:
        whole = self.whole(position)
        return (whole, rows) if whole else self._select(position, rows, threads)

    def _select(self, position: int, rows: Array, threads: int) -> tuple[Column, Array]:
        return self.inner.select(position, rows, threads)

    def _load(self, position: int, threads: int = 1) -> Column:
        """Even with no rows, a mapped column has its dictionary."""
        if self.is_mapped and not self.rows:
            return self.read(position, one_run(0, 0))
        return super()._load(position, threads)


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

    def stated_bounds(self, position: int) -> Column | None:
        return self.inner.stated_bounds(position)


class Sliced(View):
    def __init__(self, inner: Reader, start: int, stop: int) -> None:
        super().__init__(inner)
        self._start, self.rows = start, stop - start
        self.metadata, self.provenance, self.records = {}, None, None
        if len(inner.files) > FEW_FILES and inner.file_starts[-1]:
            first = bisect_right(inner.file_starts, start) - 1
            kept = slice(first, max(bisect_left(inner.file_starts, stop), first + 1))
            self.files = inner.files[kept]
            self.file_starts = [max(row - start, 0) for row in inner.file_starts[kept]]

    def pieces(self, position: int | None) -> Array:
        starts = self.inner.pieces(position) - self._start
        return np.concatenate([[0], starts[(starts > 0) & (starts < self.rows)], [self.rows]])

    def read(self, position: int, runs: Runs, threads: int = 1, keep: bool = False) -> Column:
        if self.is_mapped:  # so the inner reader describes the whole column only once
            whole = self.inner.column(position)
            return concatenate([whole.slice(*run) for run in (runs + self._start).tolist()])
        return self.inner.read(position, runs + self._start, threads, keep or self.rows < SHORT_RUN)

    def _select(self, position: int, rows: Array, threads: int) -> tuple[Column, Array]:
        return self.inner.select(position, np.where(rows < 0, -1, rows + self._start), threads)


class Extended(View):
    """With one more column, whose values are made on demand."""

    def __init__(self, inner: Reader, name: str, type: Type, generate: Generate) -> None:
        super().__init__(inner)
        self._added, self._generate = len(inner.names), generate
        self.schema = inner.schema._replace(names=[*inner.names, name], types=[*inner.types, type])

    def pieces(self, position: int | None) -> Array:
        return self.inner.pieces(None if position == self._added else position)

    def read(self, position: int, runs: Runs, threads: int = 1, keep: bool = False) -> Column:
        if position < self._added:
            return self.inner.read(position, runs, threads, keep)
        return concatenate([self._generate(range(*run)) for run in runs.tolist()])

    def _select(self, position: int, rows: Array, threads: int) -> tuple[Column, Array]:
        if position < self._added:
            return self.inner.select(position, rows, threads)
        return self._generate(rows), np.where(rows < 0, -1, np.arange(len(rows)))

    def stated_bounds(self, position: int) -> Column | None:
        return self.inner.stated_bounds(position) if position < self._added else None


class Concatenated(View):
    """The rows of shards, one after another. All have the schema of the first."""

    def __init__(self, shards: Sequence[Reader], label: str, provenance: Provenance | None) -> None:
        super().__init__(shards[0])
        self._shards, self.label, self.provenance, self.records = shards, label, provenance, None
        formats = sorted({shard.format for shard in shards})
        self.format = f"{len(shards)} shards of {', '.join(formats)}"
        starts = list(accumulate((shard.rows for shard in shards), initial=0))
        self._starts = np.array(starts)
        self.rows, self.is_mapped = starts[-1], all(shard.is_mapped for shard in shards)
        self.is_remote = any(shard.is_remote for shard in shards)
        self.files = [file for shard in shards for file in shard.files]
        self.file_starts = [row for row, shard in zip(starts, shards) for _ in shard.files]

    def pieces(self, position: int | None) -> Array:
        own = self.each(lambda shard: shard.pieces(position)[1:], self._shards)
        return np.concatenate([[0], *map(np.add, self._starts, own)])

    def stated_bounds(self, position: int) -> Column | None:
        own = list(filter(None, (shard.stated_bounds(position) for shard in self._shards)))
        return joined_alike(own) if len(own) == len(self._shards) else None

    def read(self, position: int, runs: Runs, threads: int = 1, keep: bool = False) -> Column:
        cuts = cut(self._starts, runs) or {0: runs}
        outer, inner = self._shared(threads, len(cuts))

        def read(shard: int) -> Column:
            return self._shards[shard].read(position, cuts[shard], inner, keep)

        return joined_alike(list(in_order(read, list(cuts), outer)))

    def _select(self, position: int, rows: Array, threads: int) -> tuple[Column, Array]:
        outer, inner = self._shared(threads, min(len(rows), len(self._shards)))

        def select(shard: int, own: Array) -> tuple[Column, Array]:
            return self._shards[shard].select(position, own, inner)

        found = select_by_piece(self._starts, rows, select, outer)
        return found or self.inner.select(position, rows)

    def _shared(self, threads: int, shards: int) -> tuple[int, int]:
        """The threads among the shards, and those within each."""
        is_spread = shards > MANY_SHARDS and not self.is_mapped
        return (self.threads_for(threads), 1) if is_spread else (self.threads_for(1), threads)


class Recent(View):
    """Has copies of a few rows of some columns."""

    copies: tuple[Array, Mapping[int, Column]] = np.empty(0, np.int64), {}  # their rows rise

    def _select(self, position: int, rows: Array, threads: int) -> tuple[Column, Array]:
        held, columns = self.copies
        if position in columns and len(held):
            places = np.where(rows < 0, -1, _core.searchsorted(held[:-1], rows))
            if ((held[places] == rows) | (rows < 0)).all():
                return columns[position], places
        return self.inner.select(position, rows, threads)


class Resident(View):
    """Keeps whole columns in memory, as far as the cache has room. For a table in steady use."""

    def __init__(self, inner: Reader) -> None:
        super().__init__(inner)
        self._tried: set[int] = set()

    def _load_within(self, position: int, room: int) -> Column | None:
        """Text is read in parts, as its size shows only then."""
        is_sized = not self.types[position].is_variable
        starts = thinned(self.pieces(position), self.rows if is_sized else SIZED_ROWS)
        parts = []
        for span in pairwise(starts.tolist()):
            parts.append(self.inner.read(position, one_run(*span), 0))
            if (room := room - gather.size_of(parts[-1])) < 0:
                return None
        return joined_alike(parts)

    def whole(self, position: int) -> Column | None:
        if position not in self._tried:
            self._tried.add(position)
            type, room = self.types[position], piece_cache.room_to_reserve()
            may_fit = not (type.is_nested or type.entries) and 0 < self.rows * type.width <= room
            column = self._load_within(position, room) if may_fit else None
            if column and piece_cache.reserve(self, gather.size_of(column)):
                self._wholes[position] = gather.gather(column).labelled(self.column_label(position))
        return self._wholes.get(position)

    def read(self, position: int, runs: Runs, threads: int = 1, keep: bool = False) -> Column:
        if whole := self._wholes.get(position):
            return concatenate([whole.slice(*run) for run in runs.tolist()])
        return self.inner.read(position, runs, threads, keep)
