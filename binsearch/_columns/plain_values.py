"""Values as text, for people and for other programs."""

import datetime
import re
from typing import Any

import numpy as np

from .column import Column
from .scalars import is_instance
from .types import Kind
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


def plain_values(column: Column) -> list[Any]:
    """Numbers, text, lists, dicts and None. Bytes become hex, and times ISO 8601."""
    type = column.type.values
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
