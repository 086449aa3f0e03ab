"""Values at rows that a search found, with a fill for the rows that it did not."""

__lazy_modules__ = ["binsearch._columns", "binsearch._columns.scalars", "binsearch._columns.values"]

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._columns import gather
from .._columns.column import Column, concatenate, make_column
from .._columns.scalars import is_null, stored_bytes
from .._columns.types import NUMBER_KINDS, STRING_KINDS, TIME_KINDS, Array, Kind, gathered_type
from .._columns.values import as_view, python_time, to_array, to_list
from .._formats.reader import Reader
from .._search.request import Request
from ..errors import ArgumentError, KeyTypeError, RowError

NO_DEFAULT: Any = ...  # as None is a default like any other


def direct_lookup(reader: Reader, position: int, default: Any) -> Request | None:
    """A request that has the core copy the values as it finds them, where it can."""
    type = reader.types[position]
    if not type.is_viewable or type.dtype.shape or not type.width or is_null(default):
        return None
    column = reader.whole(position)
    if column is None or column.may_have_nulls:
        return None
    fill = None if default is NO_DEFAULT else stored_bytes(default, type, column.label)
    return Request(_core.LOOKUP, detail=(column.core, type.dtype, fill))


def _filler(value: Any, like: Column) -> Column:
    if like.type.is_nested:
        raise ArgumentError(f"{like.label} is {like.type}, which only None can fill")
    type = gathered_type(like.type)
    stored = np.frombuffer(stored_bytes(value, type, like.label), np.uint8)
    if type.is_variable:
        return make_column(type, np.array([0, len(stored)]), like.label, heap=stored)
    return make_column(type, stored.view(f"V{type.width}"), like.label)


def _locate(
    reader: Reader, position: int, rows: Array, fill: Any, threads: int
) -> tuple[Column, Array]:
    """A column and rows of it that give the values, fills included."""
    if fill is not NO_DEFAULT and is_null(fill):
        return reader.select(position, rows, threads)
    any_missing = len(rows) > 0 and rows.min() < 0
    if any_missing and fill is NO_DEFAULT:
        raise RowError(
            f"the row at position {np.argmax(rows < 0)} is missing (negative), and rows of "
            f"{reader.label} never count from the end; pass a fill_value= for "
            f"{reader.names[position]!r}, or keep rows >= 0"
        )
    column, places = reader.select(position, rows, threads)
    if fill is NO_DEFAULT:
        return column, places
    filler = _filler(fill, column)
    if not any_missing:
        return column, places
    found = gather.gather(column, places, threads)
    return concatenate([found, filler]), np.where(rows < 0, len(rows), np.arange(len(rows)))


def values_at(reader: Reader, position: int, rows: Any, default: Any, threads: int) -> Any:
    if isinstance(rows, np.ndarray):
        flat = rows.reshape(-1)
        values = to_array(*_locate(reader, position, flat, default, threads), threads)
        reader.check(flat)
        return values.reshape(rows.shape + values.shape[1:])
    one = np.array([-1 if rows is None else rows])
    value = to_list(*_locate(reader, position, one, default, threads))[0]
    reader.check(one)
    return value


class Lookup(NamedTuple):
    """As csrc/python/table.c takes it."""

    direct: Request | None
    cells: _core.Column | None  # where the core can read one value
    form: Array | bool  # an array of a number's type, or whether a string is text
    convert: Callable[[Any], Any] | None
    for_miss: Any  # Ellipsis leaves a miss to Python
    values_at: Callable[[Any], Any]


def plan_lookup(reader: Reader, position: int, default: Any, threads: int) -> Lookup:
    type, column = reader.types[position].values, reader.whole(position)
    is_number = type.kind in (*NUMBER_KINDS, *TIME_KINDS) and type.width == type.dtype.itemsize
    is_cell = (is_number or type.kind in STRING_KINDS) and not reader.types[position].is_nested
    at = partial(values_at, reader, position, default=default, threads=threads)
    return Lookup(
        direct_lookup(reader, position, default),
        column.core if column and is_cell else None,
        np.empty(0, type.dtype) if is_number else type.kind is Kind.TEXT,
        partial(python_time, type=type) if type.kind in TIME_KINDS else None,
        at(None) if is_cell and default is not NO_DEFAULT else NO_DEFAULT,
        at,
    )


def _as_rows(rows: Any, reader: Reader) -> Array:
    if rows is None or isinstance(rows, (list, tuple)):
        rows = [-1 if row is None else row for row in ([None] if rows is None else rows)]
    array = np.asanyarray(rows)
    if array.size and array.dtype.kind not in "iu":
        raise KeyTypeError(
            f"rows must be integers, not {array.dtype}"
            + "; use flatnonzero(mask)" * (array.dtype == bool)
        )
    if array.ndim > 1:
        raise ArgumentError("rows must have one dimension; flatten them first")
    present = array if type(array) is np.ndarray else np.ma.filled(array, 0)
    if array.size and int(present.max()) >= reader.rows:
        raise RowError(f"{reader.label} has {reader.rows} rows, so no row {present.max()}")
    flat = array.astype(np.int64, copy=False).reshape(-1)
    return np.ascontiguousarray(flat if type(flat) is np.ndarray else np.ma.filled(flat, -1))


def rows_of(
    reader: Reader, positions: Sequence[int], rows: Any, fill: Any, threads: int
) -> list[Column]:
    flat = _as_rows(rows, reader)
    fills = dict.fromkeys(positions, fill)
    if isinstance(fill, Mapping):
        fills = dict.fromkeys(positions, NO_DEFAULT)
        fills.update((reader.position(name), value) for name, value in fill.items())
    columns = reader.each(
        lambda at: gather.take(*_locate(reader, at, flat, fills[at], threads), threads), positions
    )
    reader.check(flat)
    return columns


def read_only(column: Column) -> Array:
    array = as_view(column)
    if array is None:
        array = to_array(column)
        array.flags.writeable = False
    return array
