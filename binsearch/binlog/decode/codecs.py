"""The conversions that the core leaves to its host; see csrc/binlog/events.h."""

import json
import re
import zlib
from compression import zstd
from typing import Any

from ...errors import FormatError
from . import charsets
from .records import JsonEdits

ZLIB, DEFLATE, ZSTD, APPLY_EDITS, FIRST_CHARSET = range(5)
NO_TEXT, UTF8 = -2, -1  # in place of a task, for strings that need no conversion
LEG = re.compile(r'\.("(?:[^"\\]|\\.)*")|\.([^.\[]+)|\[(last)?\s*(-?\s*\d+)?\]')


def _unpack(task: int, size: int, data: bytes) -> bytes:
    """Memory grows with what the data holds, up to the size that it claims."""
    bits = -15 if task == DEFLATE else 15
    unpacker = zstd.ZstdDecompressor() if task == ZSTD else zlib.decompressobj(bits)
    try:
        unpacked: bytes = unpacker.decompress(data, size + 1)
    except (zstd.ZstdError, zlib.error) as error:
        raise FormatError(f"compressed data is damaged ({error})") from None
    if len(unpacked) != size:
        raise FormatError(f"compressed data does not unpack to the {size} bytes that it claims")
    return unpacked


class _Number(str):
    """A JSON number, kept as it is spelled."""


def _load(text: bytes | str) -> Any:
    return json.loads(text, parse_int=_Number, parse_float=_Number)


def _dump(value: Any) -> str:
    if isinstance(value, dict):  # the server puts shorter names first
        names = sorted(value, key=lambda name: (len(name.encode()), name.encode()))
        return "{" + ", ".join(f"{_dump(name)}: {_dump(value[name])}" for name in names) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_dump, value)) + "]"
    return value if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)


def _step(container: Any, leg: re.Match[str]) -> str | int:
    if leg[1] or leg[2]:
        return str(json.loads(leg[1])) if leg[1] else leg[2]
    return int((leg[4] or "0").replace(" ", "")) + (len(container) - 1 if leg[3] else 0)


def apply_edits(document: bytes, edits: bytes) -> bytes:
    """The JSON text after the edits of a partial update."""
    try:
        root = [_load(document)]
        for edit in _load(edits):
            container: Any = root
            place: str | int = 0
            for leg in LEG.finditer(edit["path"]):
                if leg[1] or leg[2] or isinstance(container[place], list):  # else [0] is itself
                    container = container[place]
                    place = _step(container, leg)
            if edit["op"] == "remove":
                del container[place]
            elif edit["op"] == "insert" and isinstance(container, list):
                container.insert(max(int(place), 0), edit["value"])
            else:
                container[place] = edit["value"]
        return _dump(root[0]).encode()
    except ValueError, LookupError, TypeError, RecursionError:
        raise FormatError("a JSON edit does not fit the value before it") from None


def list_edits(text: str) -> JsonEdits:
    edits = [
        (each["op"], each["path"], _dump(each["value"]) if "value" in each else None)
        for each in _load(text)
    ]
    return JsonEdits(tuple(edits))


def charset_code(charset: str | None) -> int:
    return UTF8 if charset in charsets.UTF8 else FIRST_CHARSET + charsets.NAMES.index(charset or "")


def convert(task: int, size: int, data: bytes) -> bytes:
    if task >= FIRST_CHARSET:
        return charsets.decode(data, charsets.NAMES[task - FIRST_CHARSET]).encode()
    if task == APPLY_EDITS:
        return apply_edits(data[:size], data[size:])
    return _unpack(task, size, data)
