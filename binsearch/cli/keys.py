"""Keys as they are typed: decimal, hex, ISO times, addresses and text."""

import datetime
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._columns.scalars import UtcTime
from .._columns.types import Kind, Type
from .._search.key import Key
from ..errors import ArgumentError

UNITS = r"(-?\d+) ?(D|h|m|s|ms|us|ns)"
PRINTED_DURATION = r"(?:(-?\d+) days?, )?(\d\d?):(\d\d):(\d\d(?:\.\d{1,6})?)"
ISO_TIME = r"(\d{4}(?:-\d\d(?:-\d\d(?:[T ][\d:.]+)?)?)?) ?(Z|[-+]\d\d:?(?:\d\d)?)?"


def _address(text: str) -> Any:
    import ipaddress

    return ipaddress.ip_address(text)


def _number(text: str, type: Type) -> Any:
    if re.fullmatch(r"[-+]?(\d+|0[xX][0-9a-fA-F]+)", text):
        return int(text, 16 if "x" in text.lower() else 10)
    if type.kind is Kind.BOOLEAN:
        return bool(["false", "true"].index(text.lower()))
    if text.count(".") == 3:
        return _address(text)
    nearest = float(text)
    if type.kind is Kind.FLOAT:
        return nearest
    from decimal import Decimal

    return Decimal(text)


def read_time(text: str, type: Type) -> Any:
    parts = re.fullmatch(ISO_TIME, text)
    if not parts or (parts[2] not in (None, "Z") and not re.search("[T ]", parts[1])):
        raise ValueError
    if bool(parts[2]) != (type.zone is not None):
        advice = "end it with Z or an offset such as +01:00" if type.zone else "leave its zone out"
        raise ArgumentError(f"the key is {type}, so {text!r} does not compare with it; {advice}")
    time = np.datetime64(parts[1].replace(" ", "T"))
    if np.datetime_as_string(time)[:4] != text[:4]:  # too many decimals for its year
        raise ValueError
    if not parts[2]:
        return time
    digits = parts[2][1:].replace(":", "").ljust(4, "0")
    ahead = (60 * int(digits[:2]) + int(digits[2:])) * (-1 if parts[2][0] == "-" else 1)
    return UtcTime(time - np.timedelta64(ahead, "m"))


def _duration(text: str, type: Type) -> Any:
    if printed := re.fullmatch(PRINTED_DURATION, text):
        days, hours, minutes, seconds = (float(part or 0) for part in printed.groups())
        return datetime.timedelta(days, seconds, minutes=minutes, hours=hours)
    parts: Any = re.fullmatch(UNITS, text)
    return np.timedelta64(int(parts[1]), parts[2]) if parts else datetime.time.fromisoformat(text)


def _digest(text: str, type: Type) -> Any:
    if type.width in (4, 16) and re.search("[.:]", text):
        return _address(text)
    return bytes.fromhex(re.sub("^0[xX]|-", "", text))


def _binary(text: str, type: Type) -> bytes:
    return bytes.fromhex(text[2:]) if text[:2] == "0x" else text.encode("utf-8", "surrogateescape")


READERS: dict[Kind, tuple[Callable[[str, Type], Any], str]] = {
    Kind.TIME: (read_time, "an ISO time, such as 2024-05-01T12:30:00"),
    Kind.DURATION: (_duration, "a time of day, or a count and a unit such as 90s"),
    Kind.DIGEST: (_digest, "hex digits"),
    Kind.BINARY: (_binary, "text, or 0x and hex digits"),
}


def read_values(texts: Sequence[str], type: Type, label: str) -> Any:
    if type.kind is Kind.TEXT:
        return list(texts)
    if (
        type.kind is Kind.INTEGER
        and all(texts)
        and "".join(texts).encode(errors="replace").isdigit()
    ):
        numbers = np.fromstring(" ".join(texts), np.int64, sep=" ")
        if numbers.max() < 2**63 - 1:  # where larger ones stop
            return numbers
    read, wanted = READERS.get(type.kind, (_number, "a number"))
    values = []
    for text in texts:
        try:
            values.append(read(text if type.kind is Kind.BINARY else text.strip(), type))
        except ArgumentError:
            raise
        except ValueError, ArithmeticError:
            raise ArgumentError(f"{label} is {type}, and {text!r} is not {wanted}") from None
    return values


def read_keys(texts: Sequence[str], key: Key) -> tuple[Any, ...]:
    """A list or an array for each part. The parts of a composite key are parted as in CSV."""
    columns: Sequence[Sequence[str]] = [texts]
    if len(key.parts) > 1:
        import csv

        rows = [next(csv.reader([text])) or [""] for text in texts]
        if len(set(map(len, rows))) > 1 or len(rows[0]) > len(key.parts):
            raise ArgumentError(f"each key needs the same number of parts, up to {len(key.parts)}")
        columns = list(zip(*rows))
    return tuple(map(read_values, columns, key.types, key.labels))
