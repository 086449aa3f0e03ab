"""Putting rows in order, and handing them to a sink in batches."""

from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from itertools import chain

import numpy as np

from . import _gather, _pyarrow
from ._column import Column, concatenate, size_of
from ._extras import require
from ._files import Path
from ._key import Key, Part, readings
from ._search import searcher_for
from ._sink import Batches, Sink
from ._source import Source
from ._types import Array, Kind, Type
from .errors import NotSortedError

BATCH_BYTES = 32 << 20
ARROW_BATCH_BYTES = 1 << 30  # one batch gives each column a view
PARQUET_GROUP_ROWS = 1 << 17  # a lookup decodes a whole group
GUESSED_VALUE_BYTES = 32


def is_ascending(source: Source, parts: Sequence[Part]) -> bool:
    try:
        order = searcher_for(source, parts).prepare()
    except NotSortedError:
        return False
    return not order.descending and order.key.by_entry == next(readings(source, parts)).by_entry


def _sort_keys(column: Column, part: Part) -> list[Array]:
    """Arrays for lexsort, least significant first. NaN sorts last, and nulls after that."""
    if column.type.values.dtype.hasobject and column.entries is not None:
        distinct = sorted(_gather.distinct_entries(column.entries))
        column = _gather.ranked(column, {value: rank for rank, value in enumerate(distinct)})
    elif column.type.dtype.hasobject and find_spec("pyarrow"):  # far faster than Python objects
        compute = require("pyarrow.compute", f"sorting {column.label}")
        plain = _pyarrow.to_chunked(_gather.gather(column))
        return [compute.rank(plain, tiebreaker="dense").to_numpy()]
    array = _gather.to_array(column)
    values = np.ma.getdata(array)
    if column.type.values.kind is Kind.DIGEST:
        values = values.view(f"S{column.type.values.width}").reshape(len(values))
    values = part.field_of(values)
    if not np.ma.is_masked(array):
        return [values]
    nulls = np.ma.getmaskarray(array)
    values[nulls] = values[nulls.argmin()]  # something that compares
    return [values, nulls] if not nulls.all() else [nulls]


def sort_order(source: Source, key: Key) -> Array:
    arrays = []
    for part, categories in reversed(list(zip(key.parts, key.categories))):
        column = source.column(part.position)
        arrays += _sort_keys(
            _gather.ranked(column, categories.ranks) if categories else column, part
        )
    return np.argsort(arrays[0], kind="stable") if len(arrays) == 1 else np.lexsort(arrays)


def batch_rows(format: str, types: Sequence[Type], memory: int) -> int:
    row_bytes = sum(GUESSED_VALUE_BYTES if type.dtype.hasobject else type.width for type in types)
    size = min(ARROW_BATCH_BYTES if format in ("arrow", "feather") else BATCH_BYTES, memory // 16)
    rows = size // max(row_bytes, 1)
    return max(min(rows, PARQUET_GROUP_ROWS) if format == "parquet" else rows, 1)


def _batches(source: Source, order: Array | None, step: int) -> Iterator[list[Column]]:
    positions = range(len(source.names))
    wholes = [] if order is None else [source.column(position) for position in positions]
    for start in range(0, source.rows, step):
        if order is None:
            part = source.slice(start, min(start + step, source.rows))
            yield [_gather.take(part.column(position), None) for position in positions]
        else:
            yield [_gather.take(column, order[start : start + step]) for column in wholes]
    source.check()


def regrouped(batches: Batches, most_rows: int, most_bytes: int) -> Iterator[Sequence[Column]]:
    """Joins small batches, since each becomes a chunk of the file."""
    group: list[Sequence[Column]] = []
    rows = size = 0
    for columns in chain(batches, [()]):
        if group and (not columns or rows + columns[0].rows > most_rows or size > most_bytes):
            joined = [concatenate(parts) for parts in zip(*group)]
            yield joined if len(group) == 1 else [_gather.take(column, None) for column in joined]
            group, rows, size = [], 0, 0
        if columns:
            group.append(columns)
            rows, size = rows + columns[0].rows, size + sum(map(size_of, columns))


def write_source(
    path: Path, format: str, source: Source, parts: Sequence[Part], in_order: bool, memory: int
) -> None:
    sink = Sink(path, format, source.names, source.types, parts)
    for columns in source.pieces() if sink.needs_lengths else ():
        sink.measure(columns)
    order = None if in_order else sort_order(source, next(readings(source, parts)))
    sink.write(source.rows, _batches(source, order, batch_rows(format, source.types, memory)))
