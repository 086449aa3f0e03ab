"""What the core needs to slice a table or take rows of it, and to complete the result later.

A table's rows are an origin, a list with an item for each column, and a start and a stop. An item
is the whole column as an array; the core's Column and a dtype, for one in chunks; None, until the
origin's `view` has given one; or anything else, for a column that only Python can give.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from .. import _core
from .._columns import gather
from .._columns.column import Column, make_column
from .._columns.types import Type
from .._formats.reader import FEW_FILES, Source, source_of_columns
from .._search.key import Part
from .._search.searcher import Searcher, searcher_for
from .pickling import Recipe


def _positions(names: Sequence[str]) -> dict[str, int]:
    positions = {name: at for at, name in enumerate(names)}
    if len(positions) < len(names):
        return {name: positions[name] for name, count in Counter(names).items() if count == 1}
    return positions


class Whole(NamedTuple):
    """The rows of a complete table."""

    searcher: Searcher
    recipe: Recipe | None  # how another process can open them

    @property
    def label(self) -> str:
        return self.searcher.source.label

    def rows(self) -> tuple[_core.Origin, list[Any], int, int]:
        source = self.searcher.source
        origin = _core.Origin(
            _positions(source.names), tuple(file.mapping for file in source.files), self
        )
        return origin, [None] * len(source.names), 0, source.rows

    def view(self, position: int) -> Any:
        source = self.searcher.source
        column = source.whole(position)
        if column is None:
            return None  # but it may come to be kept in memory
        type = column.type
        if column.may_have_nulls or not type.is_viewable or len(source.files) > FEW_FILES:
            return False
        view = gather.as_view(column)
        if view is None and type.width and not type.dtype.shape:
            return column.core, type.dtype
        return False if view is None else view

    def part(self, arrays: list[Any], start: int, stop: int) -> Whole:
        own = self.searcher
        source, order = own.source.slice(start, stop), own.order or own.inherited
        searcher = searcher_for(source, own.parts, own.assume_sorted, own.threads, order)
        searcher.parent = None if order else own
        return Whole(searcher, self.recipe and self.recipe.sliced(start, stop))


class Taken(NamedTuple):
    """Columns that rows are copied from. It holds none of their data."""

    label: str
    names: Sequence[str]
    types: Sequence[Type]
    parts: Sequence[Part]
    threads: int

    @classmethod
    def of(cls, searcher: Searcher, positions: Sequence[int]) -> Taken:
        source, parts = searcher.source, [Part(0)] if positions else []
        if all(part.position in positions for part in searcher.parts):
            parts = [own._replace(position=positions.index(own.position)) for own in searcher.parts]
        names = [source.names[at] for at in positions]
        types = [gather.gathered_type(source.types[at]) for at in positions]
        return cls(f"rows taken from {source.label}", names, types, parts, searcher.threads)

    def plan(self, source: Source, positions: Sequence[int]) -> tuple[Any, ...] | None:
        """As csrc/python/table_rows.c takes it."""
        sources = []
        for type, position in zip(self.types, positions):
            column = source.whole(position)
            if column is None or column.entries or type.is_nested or not type.width:
                return None
            is_array = type.is_viewable and not column.may_have_nulls
            sources.append((column.core, type.dtype if is_array else type.is_variable))
        origin = _core.Origin(_positions(self.names), (), self)
        return (None, origin, tuple(sources)) if sources else None

    def source(self, columns: Sequence[Column]) -> Source:
        return source_of_columns(self.label, "memory", self.names, columns)

    def part(self, arrays: list[Any], start: int, stop: int) -> Whole:
        columns = []
        for type, item in zip(self.types, arrays):
            is_raw = isinstance(item, tuple)
            data, heap, valid = gather.as_rows(item, type) if is_raw else (item, None, None)
            columns.append(make_column(type, data, self.label, valid, heap))
        source = self.source([column.slice(start, stop) for column in columns])
        return Whole(searcher_for(source, self.parts, threads=self.threads), None)
