"""Values as text, for people and for other programs."""

__lazy_modules__ = ["binsearch._columns.arrow_export", "binsearch._columns.gather"]

import datetime
import re
from typing import Any, cast

import numpy as np

from .arrow_export import arrow_field
from .column import Column, column_of_strings
from .gather import take_as_stored
from .scalars import is_instance
from .types import Field, Kind, type_of_field
from .values import python_values, to_array

NO_FRACTION = re.compile(r"\.0+(?=Z?$)")


def _address(value: bytes | int) -> str:
    import ipaddress

    address = ipaddress.ip_address(value)
    return str(getattr(address, "ipv4_mapped", None) or address)


def plain(value: Any) -> Any:
    """As JSON can hold it."""
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, dict):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, (list, tuple, np.ndarray)):
        return list(map(plain, value))
    if is_instance(value, "decimal", "Decimal"):
        return f"{value:f}"
    return value.isoformat() if isinstance(value, (datetime.date, datetime.time)) else str(value)


def _has_nanoseconds(field: Field | None) -> bool:
    return field is not None and (
        field.format[:3] in ("tsn", "tDn", "ttn")
        or any(map(_has_nanoseconds, [*field.children, field.dictionary]))
    )


def _with_nanoseconds_as_text(column: Column) -> Column:
    """pyarrow gives such values within nested ones only through pandas."""
    field = column.type.field
    if field is None or not _has_nanoseconds(field):
        return column
    if not column.type.is_nested:
        return cast(Column, column_of_strings(plain_values(column), column.label))
    children = list(map(_with_nanoseconds_as_text, column.children))
    entries = column.entries and _with_nanoseconds_as_text(column.entries)
    fields = [
        arrow_field(child.type, own.name)._replace(flags=own.flags)
        for child, own in zip(children, field.children)
    ]
    dictionary = entries.type.field if entries else None
    field = field._replace(children=tuple(fields), dictionary=dictionary)
    return Column(
        type_of_field(field), column.chunks, column.owner, column.label, entries, children
    )


def plain_values(column: Column) -> list[Any]:
    """Numbers, text, lists, dicts and None. Bytes become hex, and times ISO 8601."""
    type = column.type.values
    if column.type.is_nested and _has_nanoseconds(column.type.field):
        column = _with_nanoseconds_as_text(take_as_stored(column, None))
    array = to_array(column)
    if type.kind is Kind.TIME:
        zone: Any = "naive" if type.zone is None else "UTC"
        stamps = np.ma.getdata(array).astype(type.dtype.newbyteorder("="))
        texts = np.datetime_as_string(stamps, timezone=zone).tolist()
        return [None if text == "NaT" else NO_FRACTION.sub("", text) for text in texts]
    if type.field and type.field.format == "ttn":  # Python's times of day lack nanoseconds
        texts = np.datetime_as_string(np.ma.getdata(array).astype(np.int64).view("M8[ns]")).tolist()
        return [None if text == "NaT" else NO_FRACTION.sub("", text[11:]) for text in texts]
    if type.kind is Kind.FLOAT and type.width < 8:  # the shortest digits of its own width
        array = array.astype(str).astype(np.float64)
    values = python_values(array, type)
    if type.holds_addresses:
        return [None if value is None else _address(value) for value in values]
    is_plain = type.kind in (Kind.BOOLEAN, Kind.INTEGER, Kind.FLOAT, Kind.TEXT)
    return values if is_plain else list(map(plain, values))
