"""Keys as they are typed: decimal, hex, ISO times, addresses and text."""

__lazy_modules__ = ["binsearch._runtime.units", "csv", "decimal", "ipaddress"]

import csv
import datetime
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from ipaddress import ip_address
from typing import Any

import numpy as np

from .._columns.scalars import UtcTime
from .._columns.types import Array, Kind, Type
from .._runtime.units import parse_duration
from .._search.key import Key
from ..errors import ArgumentError

BATCH_CHARACTERS = 1 << 19
PRINTED_DURATION = r"(?:(-?\d+) days?, )?(\d\d?):(\d\d):(\d\d(?:\.\d{1,6})?)"
ISO_TIME = r"(\d{4}(?:-\d\d(?:-\d\d(?:[T ][\d:.]+)?)?)?) ?(Z|[-+]\d\d:?(?:\d\d)?)?"


def _number(text: str, type: Type) -> Any:
    if re.fullmatch(r"[-+]?(\d+|0[xX][0-9a-fA-F]+)", text):
        return int(text, 16 if "x" in text.lower() else 10)
    if type.kind is Kind.BOOLEAN:
        return bool(["false", "true"].index(text.lower()))
    if text.count(".") == 3:
        return ip_address(text)
    nearest = float(text)
    return nearest if type.kind is Kind.FLOAT else Decimal(text)


def parse_time(text: str) -> tuple[np.datetime64, bool]:
    """An ISO time, and whether it has a zone. If it has, the time is given in UTC."""
    parts = re.fullmatch(ISO_TIME, text)
    if not parts or (parts[2] not in (None, "Z") and not re.search("[T ]", parts[1])):
        raise ValueError
    time = np.datetime64(parts[1].replace(" ", "T"))
    if np.datetime_as_string(time)[:4] != text[:4]:  # too many decimals for its year
        raise ValueError
    if not parts[2]:
        return time, False
    digits = parts[2][1:].replace(":", "").ljust(4, "0")
    ahead = (60 * int(digits[:2]) + int(digits[2:])) * (-1 if parts[2][0] == "-" else 1)
    return time - np.timedelta64(ahead, "m"), True


def _time(text: str, type: Type) -> Any:
    time, has_zone = parse_time(text)
    if has_zone != (type.zone is not None):
        advice = "end it with Z or an offset such as +01:00" if type.zone else "leave its zone out"
        raise ArgumentError(f"the key is {type}, so {text!r} does not compare with it; {advice}")
    return UtcTime(time) if has_zone else time


def _duration(text: str, type: Type) -> Any:
    if printed := re.fullmatch(PRINTED_DURATION, text):
        days, hours, minutes, seconds = (float(part or 0) for part in printed.groups())
        return datetime.timedelta(days, seconds, minutes=minutes, hours=hours)
    return datetime.time.fromisoformat(text) if parse_duration(text) is None else text


def _digest(text: str, type: Type) -> Any:
    if type.width in (4, 16) and re.search("[.:]", text):
        return ip_address(text)
    return bytes.fromhex(re.sub("^0[xX]|-", "", text))


def _binary(text: str, type: Type) -> bytes:
    return bytes.fromhex(text[2:]) if text[:2] == "0x" else text.encode("utf-8", "surrogateescape")


READERS: dict[Kind, tuple[Callable[[str, Type], Any], str]] = {
    Kind.TIME: (_time, "an ISO time, such as 2024-05-01T12:30:00, with Z if it has a zone"),
    Kind.DURATION: (_duration, "a time of day, or a count and a unit such as 90s"),
    Kind.DIGEST: (_digest, "hex digits"),
    Kind.BINARY: (_binary, "text, or 0x and hex digits"),
}


def _whole_numbers(lines: str) -> Array | None:
    """None unless each line has only digits."""
    if not lines.encode(errors="replace").replace(b"\n", b"").isdigit():
        return None
    numbers = np.fromstring(lines, np.int64, sep=" ")
    return numbers if numbers.max() < 2**63 - 1 else None  # where larger ones stop


def read_values(texts: Sequence[str], type: Type, label: str) -> Any:
    if type.kind is Kind.TEXT:
        return list(texts)
    numbers = _whole_numbers("\n".join(texts)) if type.kind is Kind.INTEGER else None
    if numbers is not None and all(map(str.isdigit, texts)):
        return numbers
    read, wanted = READERS.get(type.kind, (_number, "a number"))
    wanted = "an IP address" if type.holds_addresses else wanted
    values = []
    for text in texts:
        try:
            values.append(read(text if type.kind is Kind.BINARY else text.strip(), type))
        except ArgumentError:
            raise
        except ValueError, ArithmeticError:
            raise ArgumentError(f"{label} is {type}, and {text!r} is not {wanted}") from None
    return values


def read_keys(texts: Sequence[str] | Array, key: Key) -> tuple[Any, ...]:
    """A list or an array for each part. The parts of a composite key are parted as in CSV."""
    if isinstance(texts, np.ndarray):
        return (texts,)
    columns: Sequence[Sequence[str]] = [texts]
    if len(key.parts) > 1:
        rows = [next(csv.reader([text])) or [""] for text in texts]
        if len(set(map(len, rows))) > 1 or len(rows[0]) > len(key.parts):
            raise ArgumentError(f"each key needs the same number of parts, up to {len(key.parts)}")
        columns = list(zip(*rows))
    return tuple(map(read_values, columns, key.types, key.labels))


def read_key(text: str, key: Key) -> tuple[Any, ...]:
    return tuple(part[0] for part in read_keys([text], key))


def _input_batches() -> Iterator[str]:
    size = 0 if sys.stdin.isatty() else BATCH_CHARACTERS
    while text := sys.stdin.read(size) + sys.stdin.readline():
        yield re.sub("(?m)^\ufeff|\r+$", "", text) if "\r" in text or "\ufeff" in text else text


def typed_keys(arguments: list[str], are_integers: bool = False) -> Iterator[Any]:
    """Batches of the arguments, or else of the input's lines. Integers may come as an array."""
    if arguments and arguments != ["-"]:
        yield arguments
        return
    for text in _input_batches():
        if are_integers and (numbers := _whole_numbers(text)) is not None:
            yield numbers
        elif keys := list(filter(None, text.split("\n"))):
            yield keys
