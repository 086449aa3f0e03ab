"""A column's values as a NumPy array, or as Python objects."""

__lazy_modules__ = ["binsearch._columns", "binsearch._columns.gather"]


import datetime
from typing import Any

import numpy as np

from .._runtime.messages import either
from ..errors import FormatError, KeyRangeError
from . import pyarrow_bridge
from .column import DATA, HEAP, ROWS, Column
from .gather import flat_values, gather_raw, renumbered, take_as_stored
from .types import OBJECT, TIME_KINDS, Array, Kind, Type, type_of_dtype


def mask_nulls(values: Array, valid: Array) -> Array:
    if valid.all():
        return values
    if values.dtype == OBJECT:
        values[~valid] = None
    elif values.dtype.kind in "Mmf":  # these show that they are no value even without the mask
        values[~valid] = "nan" if values.dtype.kind == "f" else "NaT"
    return _masked(values, valid)


def _masked(values: Array, valid: Array) -> Array:
    mask = (~valid).reshape(valid.shape + (1,) * (values.ndim - valid.ndim))
    return np.ma.MaskedArray(values, np.broadcast_to(mask, values.shape).copy())


def _nested_items(column: Column) -> list[Any]:
    values = pyarrow_bridge.to_chunked(column)
    try:
        return list(values.to_pylist())
    except (OverflowError, ValueError, LookupError) as error:
        raise (KeyRangeError if isinstance(error, OverflowError) else FormatError)(
            f"{column.label} holds a value that Python's types cannot ({error}); "
            + either("take it as Arrow, with pyarrow.table", "leave it out with --columns")
        ) from None


def to_array(column: Column, rows: Array | None = None, threads: int = 0) -> Array:
    """A new array of the values, masked if any is null."""
    if column.type.is_nested:
        items = _nested_items(take_as_stored(column, rows))
        valid = np.array([item is not None for item in items], bool)
        return mask_nulls(np.fromiter(items, OBJECT, len(items)), valid)
    if column.entries is not None and column.type.values.dtype == OBJECT:
        count = column.rows if rows is None else len(rows)
        if count > column.entries.rows:  # so each string is made once
            numbered = renumbered(column, np.arange(column.entries.rows))
            entries, entry_valid = flat_values(column.entries, None, threads)
            picked, valid = flat_values(numbered, rows, threads)
            if len(entries):
                return mask_nulls(entries[picked], valid & entry_valid[picked])
    elif column.type.is_variable and rows is not None and 0 < 2 * column.rows < len(rows):
        strings, valid = flat_values(column, None, threads)  # likewise
        picked = np.maximum(rows, 0)
        return mask_nulls(strings[picked], valid[picked] & (rows >= 0))
    return mask_nulls(*flat_values(column, rows, threads))


def as_view(column: Column) -> Array | None:
    """A view of the whole column, where its bytes allow one."""
    if not column.type.is_viewable:
        return None
    used = np.flatnonzero(column.chunks[:, ROWS])
    if len(used) != 1:
        return None if len(used) else np.frombuffer(b"", np.uint8)[:0].astype(column.type.dtype)
    view = column.view(int(used[0]))
    if not column.may_have_nulls:
        return view
    presence = column.chunks.copy()
    presence[:, DATA : HEAP + 1] = 0
    no_values = Column(type_of_dtype(np.dtype("V0")), presence, column, column.label)
    valid = gather_raw(no_values, None)[2]
    return view if valid.all() else _masked(view, valid)


def zone_of(name: str) -> datetime.tzinfo:
    """A zone that this machine does not know gives UTC, in which every moment is still right."""
    import zoneinfo

    try:
        if name[0] in "+-":
            return datetime.datetime.strptime(name, "%z").tzinfo or datetime.UTC
        return zoneinfo.ZoneInfo(name)
    except ValueError, OSError, zoneinfo.ZoneInfoNotFoundError:
        return datetime.UTC


def python_time(time: Any, type: Type) -> Any:
    """Python's own type where that holds the time exactly, and otherwise NumPy's."""
    value = time.item()
    if value is None or isinstance(value, int):
        return time
    if type.zone is not None:
        moment = value.replace(tzinfo=datetime.UTC)
        return moment.astimezone(zone_of(type.zone)) if 1 < value.year < 9999 else moment
    format = type.field.format if type.field else ""
    if format.startswith("tt") and value.days == 0:
        return (datetime.datetime.min + value).time()
    return value.date() if format == "tdm" else value


def python_values(values: Array, type: Type) -> list[Any]:
    if type.kind in TIME_KINDS:
        return [None if time is np.ma.masked else python_time(time, type) for time in values]
    if type.kind is Kind.DIGEST and values.ndim == 2:
        return [row.tobytes() for row in values]
    return list(values.tolist())


def to_list(column: Column, rows: Array | None = None) -> list[Any]:
    return python_values(to_array(column, rows), column.type.values)
