"""Reader: the one interface between a format and everything that searches or copies its rows."""

__lazy_modules__ = ["binsearch._columns", "binsearch._runtime.parallel", "binsearch._storage"]


import operator
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._columns import gather, pyarrow_bridge
from .._columns.column import Column, concatenate, empty_column
from .._columns.types import Array, Type
from .._runtime.parallel import WAITING_THREADS, in_order, together
from .._storage import cache
from .._storage.blob import FileBlob, StoredBlob
from ..errors import ColumnError
from .runs import Runs, one_run

FEW_FILES = 64  # up to here, every search checks every file
SHORT_RUN = 1 << 16  # a longer one is taken for a scan, which would only crowd the cache


class Schema(NamedTuple):
    names: list[str]
    types: Sequence[Type]
    stored_names: Sequence[str] = ()  # where they have been renamed


class Provenance(NamedTuple):
    """How the rows follow from files alone, so that another process can get the same rows."""

    interpretation: object  # such as the format and the dtype
    files: Sequence[StoredBlob]  # in the order in which they were listed
    are_shards: bool = False


class Reader(ABC):
    """Named columns of equally many rows. Each column comes in pieces, which are read alone.

    A subclass gives `schema`, `pieces`, `read` and `select`. The other methods are built on those.
    """

    label: str  # for messages
    format: str
    rows: int
    schema: Schema
    is_mapped = False  # whether every column lies in memory as it is, with nothing to decode
    is_remote = False  # whether reading may take round trips
    metadata: Mapping[bytes, bytes] = {}
    files: Sequence[StoredBlob] = ()
    file_starts: Sequence[int] = (0,)  # the first row of each
    provenance: Provenance | None = None
    clash: tuple[Any, str] | None = None  # a key by which these shards overlap, and the message
    records: Column | None = None  # whole rows, where they are stored as such

    @abstractmethod
    def pieces(self, position: int | None) -> Array:
        """The first row of each piece of a column, and then the row count.

        With no column, those of the row groups or batches, at which every column's pieces begin.
        """

    @abstractmethod
    def read(self, position: int, runs: Runs, threads: int = 1, keep: bool = False) -> Column:
        """Those rows of a column, end to end. With `keep`, they are likely to be read again.

        Text and booleans may be laid out in another way than the column's type has them.
        """

    @abstractmethod
    def select(self, position: int, rows: Array, threads: int = 0) -> tuple[Column, Array]:
        """A column that holds these rows, and where they are in it. Decodes only what it must."""

    @property
    def names(self) -> list[str]:
        return self.schema.names

    @property
    def types(self) -> Sequence[Type]:
        return self.schema.types

    @property
    def distinct_names(self) -> list[str]:
        """A name that several columns have is followed by each one's position."""
        counts = Counter(self.names)
        return [name if counts[name] == 1 else f"{name}.{at}" for at, name in enumerate(self.names)]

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

    def threads_for(self, threads: int) -> int:
        """Among which to share out reads. Those that wait for a server need no core."""
        return WAITING_THREADS if self.is_remote else threads

    def each[Item, Result](
        self, read: Callable[[Item], Result], items: Iterable[Item]
    ) -> list[Result]:
        """Like map, for reads of several columns, which share their round trips."""
        return list(
            in_order(read, [*items], WAITING_THREADS) if self.is_remote else map(read, items)
        )

    def take(self, positions: Iterable[int], rows: Array) -> list[Column]:
        return self.each(lambda position: gather.take(*self.select(position, rows)), positions)

    @cached_property
    def _wholes(self) -> dict[int, Column]:
        return {}

    def _load(self, position: int, threads: int = 1) -> Column:
        if not self.rows:
            return empty_column(self.types[position], self.column_label(position))
        return self.read(position, one_run(0, self.rows), threads)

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

    def between(self, position: int, start: int, stop: int, threads: int = 1) -> Column:
        """A run of a column's rows, with no copy."""
        if whole := self.whole(position):
            return whole.slice(start, stop)
        if start == stop:
            return empty_column(self.types[position], self.column_label(position))
        return self.read(position, one_run(start, stop), threads, stop - start < SHORT_RUN)

    def spans(self, positions: Iterable[int | None]) -> Array:
        """As `pieces`, for several columns: no span crosses the end of a piece of any of them."""
        starts = np.sort(np.concatenate([[0, self.rows], *map(self.pieces, positions)]))
        return starts[np.diff(starts, prepend=-1) > 0]

    def batches(self) -> Iterator[list[Column]]:
        """All the rows: at once where that takes no copy, or else as they are stored together."""
        positions = range(len(self.names))
        for span in [(0, self.rows)] if self.is_mapped else pairwise(self.spans([None]).tolist()):
            self.check()
            yield self.each(partial(self._batch, one_run(*span)), positions)
        self.check()

    def _batch(self, run: Runs, position: int) -> Column:
        if self.is_mapped:
            return self.column(position)
        column = self.read(position, run, 0)
        is_in_pages = len(column.chunks) > 1 + column.rows // SHORT_RUN
        return gather.take(column, None) if is_in_pages else column

    def arrow_schema(self) -> Any:
        """The schema as pyarrow's."""
        return pyarrow_bridge.to_schema(self.names, self.types)

    def _copy(self, position: int, rows: range | Array, threads: int) -> Column:
        if not isinstance(rows, range):
            return gather.take(*self.select(position, rows, threads), threads)
        return gather.take(self.between(position, rows.start, rows.stop, threads), None)

    def to_arrow(self, positions: Sequence[int], rows: range | Array, threads: int = 1) -> Any:
        """A pyarrow table with a copy of some rows, which rise. Its text may be laid out anew."""
        columns = self.each(lambda position: self._copy(position, rows, threads), positions)
        self.check()
        return pyarrow_bridge.to_table([self.names[at] for at in positions], columns, self.label)

    def stated_bounds(self, position: int) -> Column | None:
        """Two rows for each row group: the least and most value that the file claims, or nulls."""
        return None

    @property
    def local_files(self) -> list[FileBlob]:
        return [file for file in self.files if isinstance(file, FileBlob)]

    @property
    def is_watched(self) -> bool:
        """Whether the core can check the files by itself, and so answer alone."""
        return len(self.files) <= FEW_FILES and not self.is_remote

    @property
    def watched(self) -> tuple[_core.Mapping, ...]:
        return tuple(file.mapping for file in self.local_files) if self.is_watched else ()

    def revalidate(self, at_once: bool = False) -> None:
        """Raises if an object was replaced, which answers from memory would not show."""
        objects: list[Any] = [file for file in self.files if not isinstance(file, FileBlob)]
        if at_once or len(objects) <= FEW_FILES:
            due = [file for file in objects if at_once or not file.is_fresh()]
            together(operator.methodcaller("revalidate"), due)

    def check(self, rows: Array | None = None) -> None:
        """Raises if a file has changed: any file, or among many, one that holds these rows."""
        files = self.files
        if rows is not None and FEW_FILES < len(files) > len(rows) and self.file_starts[-1]:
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

    def pieces(self, position: int | None) -> Array:
        return np.array([0, self.rows])

    def read(self, position: int, runs: Runs, threads: int = 1, keep: bool = False) -> Column:
        return concatenate([self.column(position).slice(*run) for run in runs.tolist()])

    def select(self, position: int, rows: Array, threads: int = 0) -> tuple[Column, Array]:
        return self.column(position), rows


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
