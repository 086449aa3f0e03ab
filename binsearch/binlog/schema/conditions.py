"""The values that `where` asks for, in the terms of csrc/binlog/values.h."""

import datetime
import numbers
import struct
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from ... import _core
from ..._runtime.units import parse_duration
from ..decode.table_map import StoredColumn

type Wanted = tuple[int, bytes]
ANY: Wanted = _core.WANTS_ANY, b""
NOTHING: Wanted = _core.WANTS_MOMENT, b""  # which no value equals
MICROSECOND = datetime.timedelta(microseconds=1)


class Typed(str):
    """Text from the command line, which each column reads in its own way."""


def _number(value: Any, format: str, column: StoredColumn) -> Wanted:
    if not isinstance(value, (numbers.Real, Decimal, Typed)):
        raise TypeError
    if format in "fg":
        with np.errstate(all="ignore"):
            real = float(np.float32(float(value))) if format == "f" else float(value)
        return _core.WANTS_REAL, struct.pack("=d", real)
    # As for keys, a float stands for the digits that it prints as.
    exact = Fraction(int(value) if isinstance(value, numbers.Integral) else str(value))
    if format.startswith("d:"):
        units = abs(exact) * 10**column.scale
        whole, rest = divmod(units.numerator, 10**column.scale)
        text = "-" * (exact < 0) + f"{whole}" + f".{rest:0{column.scale}}" * (column.scale > 0)
        return (_core.WANTS_TEXT, text.encode()) if units.denominator == 1 else NOTHING
    lowest = 0 if format.isupper() else -(2**63)
    if exact.denominator > 1 or not lowest <= exact < lowest + 2**64:
        return NOTHING
    return _core.WANTS_NUMBER, struct.pack("=Q", int(exact) % 2**64)


def _duration(value: Any) -> Wanted:
    if isinstance(value, str):
        nanoseconds = parse_duration(value)
        if nanoseconds is None:
            hours, minutes, seconds = map(Fraction, value.removeprefix("-").split(":"))
            size = int(((hours * 60 + minutes) * 60 + seconds) * 10**9)
            nanoseconds = -size if value[0] == "-" else size
        value = nanoseconds // 1000 * MICROSECOND
    return _core.WANTS_NUMBER, struct.pack("=q", value // MICROSECOND)


def _moment(value: Any, format: str) -> Wanted:
    is_date, is_zoned = format == "tdD", format.endswith("UTC")
    if isinstance(value, str):
        if "-00" in value[:10]:  # a zero date
            return _core.WANTS_TEXT, value.encode()
        value = (datetime.date if is_date else datetime.datetime).fromisoformat(value)
    if is_date == isinstance(value, datetime.datetime):
        raise TypeError
    if not is_date and is_zoned == (value.utcoffset() is None):
        raise TypeError
    fields = (value.astimezone(datetime.UTC) if is_zoned else value).timetuple()[:6]
    return _core.WANTS_MOMENT, struct.pack("=7i", *fields, getattr(value, "microsecond", 0))


def _string(value: Any, format: str) -> Wanted:
    if format == "Z" and isinstance(value, Typed) and value.startswith("0x"):
        value = bytes.fromhex(value[2:])
    if isinstance(value, str) and (format == "U" or value.isascii()):
        return _core.WANTS_TEXT, value.encode()
    if format == "Z" and isinstance(value, bytes):
        return _core.WANTS_TEXT, value
    raise TypeError


def wanted(value: Any, column: StoredColumn, format: str) -> Wanted | None:
    """`format` is the column's in Arrow. None for a value of another kind."""
    if value is None:
        return _core.WANTS_NULL, b""
    with suppress(TypeError, ValueError, ArithmeticError, AttributeError):
        if format in ("U", "Z"):
            return _string(value, format)
        if format.startswith("t"):
            return _duration(value) if format == "tDu" else _moment(value, format)
        return _number(value, format, column)
    return None


def kind_of(format: str) -> str:
    kinds = {"U": "text", "Z": "bytes", "tDu": "durations", "tdD": "dates"}
    times = {"tsu:": "times with no zone", "tsu:UTC": "times with a zone"}
    return (kinds | times).get(format, "numbers")
