"""Tables over files pickle as the way to open them again; tables in memory, by value."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from .._columns import gather
from .._columns.column import Column, make_column, with_entries
from .._formats.reader import Source, source_of_columns
from .._runtime.messages import printable
from .._search.key import Key, Part
from .._search.searcher import Order, Searcher
from ..errors import FileChangedError, FormatError

VERSION = 1


class Recipe(NamedTuple):
    paths: tuple[bytes, ...]
    stamps: tuple[tuple[int, ...], ...]  # size and time of each file
    options: dict[str, Any]
    window: tuple[int, int]
    is_shards: bool = False  # even one shard gains the columns of its folders

    def sliced(self, start: int, stop: int) -> Recipe:
        return self._replace(window=(self.window[0] + start, self.window[0] + stop))


def stamps_of(source: Source) -> tuple[tuple[int, ...], ...]:
    return tuple(file.version.stamp for file in source.files)


def pack_column(column: Column) -> Any:
    """A copy of the values that can be pickled."""
    if column.type.is_nested:
        from .._columns import pyarrow_bridge

        return pyarrow_bridge.to_chunked(gather.take_as_stored(column, None))
    if column.entries is not None:
        whole = gather.take(column, None)
        assert whole.entries is not None
        return whole.type, pack_column(whole.codes()), pack_column(whole.entries)
    return gather.gathered_type(column.type), *gather.gather_raw(column, None)


def unpack_column(packed: Any, label: str) -> Column:
    if not isinstance(packed, tuple):
        from .._columns.arrow_import import import_column

        return import_column(packed, label)
    if len(packed) == 3:
        type, codes, entries = packed
        return with_entries(unpack_column(codes, label), unpack_column(entries, label), type)
    type, data, heap, valid = packed
    return make_column(type, data, label, valid, heap)


def reduce_table(searcher: Searcher, recipe: Recipe | None) -> tuple[Any, ...]:
    source = searcher.source
    with searcher.lock:
        searcher.inherit()
    order = searcher.order or searcher.inherited
    hint = order and (order.key.by_entry, order.descending)
    rows: Any = recipe
    if recipe is None:
        columns = [pack_column(source.column(at)) for at in range(len(source.names))]
        rows = (source.label, source.names, columns)
    source.check()
    return restore_table, (
        VERSION,
        rows,
        searcher.parts,
        searcher.assume_sorted,
        searcher.threads,
        hint,
    )


def _reopen(recipe: Recipe) -> Source:
    from .opening import open_source

    paths = list(map(os.fsdecode, recipe.paths))
    source = None
    with suppress(FormatError):  # it could be read when it was pickled
        is_one_file = len(paths) == 1 and not recipe.is_shards
        source = open_source(paths[0] if is_one_file else paths, **recipe.options)
    if source is None or stamps_of(source) != recipe.stamps:
        label = printable(paths[0]) + " or a shard beside it" * (len(paths) > 1)
        raise FileChangedError(f"{label} has changed since its table was made; open it again")
    return source if recipe.window == (0, source.rows) else source.slice(*recipe.window)


def restore_table(
    version: int, rows: Any, parts: Sequence[Part], assume_sorted: bool, threads: int, hint: Any
) -> Any:
    from .table import Table

    if version != VERSION:
        raise FileChangedError(
            "this table was pickled by a newer binsearch; upgrade, or open it again"
        )
    recipe = rows if isinstance(rows, Recipe) else None
    if recipe:
        source = _reopen(recipe)
    else:
        label, names, values = rows
        source = source_of_columns(
            label, "memory", names, [unpack_column(value, label) for value in values]
        )
    inherited = Order(Key(source, parts, hint[0]), hint[1], False) if hint and source.rows else None
    table = Table(source, parts, assume_sorted, threads, recipe, inherited)
    table._owns_files = True
    return table
