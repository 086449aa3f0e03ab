"""Copying rows out of a column: as a new column, as a NumPy array, or as Python values."""

import datetime
from typing import Any

import numpy as np

from . import _core
from ._column import (
    DATA,
    ENTRIES,
    FIRST_ENTRY,
    HEAP,
    ROWS,
    Column,
    column_of_array,
    make_column,
    with_entries,
)
from ._types import OBJECT, TIME_KINDS, Array, Kind, Type, heap_type, type_of_dtype
from .errors import FormatError


def as_rows(gathered: Any, type: Type) -> tuple[Array, Any, Array]:
    """Stored values and None, or offsets and a heap; then which rows hold a value."""
    (data, heap), valid = gathered
    if heap is None:
        data = np.ndarray(len(valid), f"V{type.width}", data)
    return data, heap, valid


def gather_raw(column: Column, rows: Array | None, threads: int = 0) -> tuple[Array, Any, Array]:
    values = column.type.values
    return as_rows(column.core.gather(rows, values.is_variable, threads), values)


def gathered_type(type: Type) -> Type:
    values = type.values
    if values.is_variable:
        return heap_type(values.kind)
    return type_of_dtype(values.dtype) if values.layout == _core.BIT else values


def gather(column: Column, rows: Array | None = None, threads: int = 0) -> Column:
    """One chunk that holds these rows' values. A negative row gives a null."""
    data, heap, valid = gather_raw(column, rows, threads)
    return make_column(gathered_type(column.type), data, column.label, valid, heap)


def gather_strings(column: Column) -> Column:
    """Text or bytes of any layout, as offsets into one heap."""
    (offsets, heap), valid = column.core.gather(None, True, 0)
    return make_column(heap_type(column.type.values.kind), offsets, column.label, valid, heap)


def distinct_entries(entries: Column) -> dict[Any, int]:
    """The first row of each value of a dictionary."""
    first_rows: dict[Any, int] = {}
    for row, value in enumerate(to_list(entries)):
        if value is not None:
            first_rows.setdefault(value, row)
    return first_rows


def ranked(column: Column, ranks: dict[Any, int]) -> Column:
    """A dictionary column with each value replaced by its rank, or by a null if it has none."""
    assert column.entries is not None
    numbers = np.array([ranks.get(value, -1) for value in to_list(column.entries)], np.int32)
    is_signed = column.type.layout == _core.SIGNED  # as all other ranks are
    if (
        is_signed
        and _has_one_dictionary(column)
        and np.array_equal(numbers, np.arange(len(numbers)))
    ):
        return column.codes()
    entries = column_of_array(numbers, column.label, numbers >= 0)
    return column.retyped(column.type._replace(entries=entries.type), entries)


def _has_one_dictionary(column: Column) -> bool:
    assert column.entries is not None
    used = column.chunks[column.chunks[:, ROWS] > 0]
    return not used[:, FIRST_ENTRY].any() and bool((used[:, ENTRIES] == column.entries.rows).all())


def with_one_dictionary(column: Column) -> tuple[Column, Column]:
    """A dictionary column as ranks, and the distinct values that they number."""
    assert column.entries is not None
    first_rows = distinct_entries(column.entries)
    entries = gather(column.entries, np.array(list(first_rows.values()), np.int64))
    return ranked(column, {value: rank for rank, value in enumerate(first_rows)}), entries


def take(column: Column, rows: Array | None, threads: int = 0) -> Column:
    """Like gather, for every type, and a dictionary stays one."""
    if column.type.is_nested:
        from . import _pyarrow

        return _pyarrow.take(column, rows)
    if column.entries is None:
        return gather(column, rows, threads)
    assert column.type.field is not None
    if _has_one_dictionary(column):
        entries = column.entries
        entries = gather(entries) if entries.type.layout == _core.VIEWS else entries
        return with_entries(gather(column.codes(), rows, threads), entries, column.type)
    ranks, entries = with_one_dictionary(column)
    codes = gather(ranks, rows, threads)
    code_type = column.type if ranks.entries is None else codes.type
    format = column.type.field.format if ranks.entries is None else "i"
    field = column.type.field._replace(format=format)
    return with_entries(codes, entries, code_type._replace(field=field))


def _decimals(data: Array, type: Type) -> Array:
    from decimal import Decimal

    whole = (int.from_bytes(stored, type.byte_order, signed=True) for stored in data.tolist())
    return np.array([Decimal(f"{number}e{-type.scale}") for number in whole], OBJECT)


def _convert(column: Column, rows: Array | None, threads: int) -> tuple[Array, Array]:
    type = column.type.values
    data, heap, valid = gather_raw(column, rows, threads)
    if heap is not None:
        try:
            return _core.unpack_strings(data, heap, type.kind is Kind.TEXT), valid
        except UnicodeDecodeError as error:
            raise FormatError(f"{column.label} holds text that is not UTF-8: {error}") from None
    if type.kind is Kind.DECIMAL:
        return _decimals(data, type), valid
    if type.width != type.dtype.itemsize:
        stored = np.dtype(f"i{type.width}")
        return data.view(stored.newbyteorder() if type.swap else stored).astype(type.dtype), valid
    return (data.view(type.dtype) if type.width else np.zeros(len(data), type.dtype)), valid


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


def to_array(column: Column, rows: Array | None = None, threads: int = 0) -> Array:
    """A new array of the values, masked if any is null."""
    if column.type.is_nested:
        from . import _pyarrow

        items = _pyarrow.to_list(column if rows is None else take(column, rows))
        valid = np.array([item is not None for item in items], bool)
        return mask_nulls(np.fromiter(items, OBJECT, len(items)), valid)
    if column.entries is not None and column.type.values.dtype == OBJECT:
        count = column.rows if rows is None else len(rows)
        if count > column.entries.rows:  # so each string is made once
            numbers = column_of_array(np.arange(column.entries.rows), column.label)
            numbered = column.retyped(column.type._replace(entries=numbers.type), numbers)
            entries, entry_valid = _convert(column.entries, None, threads)
            picked, valid = _convert(numbered, rows, threads)
            if len(entries):
                return mask_nulls(entries[picked], valid & entry_valid[picked])
    return mask_nulls(*_convert(column, rows, threads))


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
