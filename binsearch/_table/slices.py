"""What the core needs to slice a table or take rows of it, and to complete the result later.

A table's rows are an origin, a list with an item for each column, and a start and a stop. An item
is the whole column as an array; the core's Column and a dtype, for one in chunks; None, until the
origin's `view` has given one; or anything else, for a column that only Python can give.
"""

__lazy_modules__ = ["binsearch._columns", "binsearch._columns.values", "binsearch._dataset.views"]

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from .. import _core
from .._columns import gather
from .._columns.column import Column, make_column
from .._columns.types import Type, gathered_type
from .._columns.values import as_view
from .._dataset.views import Sliced
from .._formats.reader import ColumnsReader, Reader
from .._search.key import Part
from .._search.opening import searcher_for
from .._search.searcher import Searcher
from .pickling import FileReference


def _positions(names: Sequence[str]) -> dict[str, int]:
    positions = {name: at for at, name in enumerate(names)}
    if len(positions) < len(names):
        return {name: positions[name] for name, count in Counter(names).items() if count == 1}
    return positions


class Opened(NamedTuple):
    """The rows of a complete table."""

    searcher: Searcher
    reference: FileReference | None  # how another process can open them

    @property
    def label(self) -> str:
        return self.searcher.reader.label

    def rows(self) -> tuple[_core.Origin, list[Any], int, int]:
        reader = self.searcher.reader
        origin = _core.Origin(
            _positions(reader.names), tuple(file.mapping for file in reader.local_files), self
        )
        return origin, [None] * len(reader.names), 0, reader.rows

    def view(self, position: int) -> Any:
        reader = self.searcher.reader
        column = reader.whole(position)
        if column is None:
            return None  # but it may come to be kept in memory
        type = column.type
        if column.may_have_nulls or not type.is_viewable or not reader.is_watched:
            return False
        view = as_view(column)
        if view is None and type.width and not type.dtype.shape:
            return column.core, type.dtype
        return False if view is None else view

    def part(self, arrays: list[Any], start: int, stop: int) -> Opened:
        own = self.searcher
        reader, order = Sliced(own.reader, start, stop), own.order or own.inherited
        searcher = searcher_for(reader, own.parts, own.assume_sorted, own.threads, order)
        searcher.parent = None if order else own
        return Opened(searcher, self.reference and self.reference.sliced(start, stop))


class Copied(NamedTuple):
    """Columns that rows are copied from. It holds none of their data."""

    label: str
    names: Sequence[str]
    types: Sequence[Type]
    parts: Sequence[Part]
    threads: int

    @classmethod
    def of(cls, searcher: Searcher, positions: Sequence[int]) -> Copied:
        reader, parts = searcher.reader, [Part(0)] if positions else []
        if all(part.position in positions for part in searcher.parts):
            parts = [own._replace(position=positions.index(own.position)) for own in searcher.parts]
        names = [reader.names[at] for at in positions]
        types = [gathered_type(reader.types[at]) for at in positions]
        return cls(f"rows taken from {reader.label}", names, types, parts, searcher.threads)

    def plan(self, reader: Reader, positions: Sequence[int]) -> tuple[Any, ...] | None:
        """As csrc/python/table_rows.c takes it."""
        sources = []
        for type, position in zip(self.types, positions):
            column = reader.whole(position)
            if column is None or column.entries or type.is_nested or not type.width:
                return None
            is_array = type.is_viewable and not column.may_have_nulls
            sources.append((column.core, type.dtype if is_array else type.is_variable))
        origin = _core.Origin(_positions(self.names), (), self)
        return (None, origin, tuple(sources)) if sources else None

    def reader(self, columns: Sequence[Column]) -> Reader:
        return ColumnsReader(self.label, "memory", self.names, columns)

    def part(self, arrays: list[Any], start: int, stop: int) -> Opened:
        columns = []
        for type, item in zip(self.types, arrays):
            is_raw = isinstance(item, tuple)
            data, heap, valid = gather.as_rows(item, type) if is_raw else (item, None, None)
            columns.append(make_column(type, data, self.label, valid, heap))
        reader = self.reader([column.slice(start, stop) for column in columns])
        return Opened(searcher_for(reader, self.parts, threads=self.threads), None)
