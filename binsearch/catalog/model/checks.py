"""Checks a batch of entries and gives each field its stored type, a field at a time."""

import math
import os
from collections.abc import Sequence
from itertools import batched, chain, repeat
from operator import gt
from typing import Any

from ... import _core
from ...errors import ArgumentError, KeyTypeError
from . import bounds
from .names import PATH, folder_of, hour_folder, is_folder
from .records import Entry
from .times import EARLIEST, LATEST, is_whole, moment

STEP = 512  # entries whose fields stay in the cache from one check to the next


def checked_pair(key: Any, value: Any = b"") -> tuple[str, bytes]:
    if not isinstance(key, str) or not isinstance(value, (bytes, bytearray, memoryview)):
        raise KeyTypeError(
            f"keys must be str and values bytes, not {type(key).__name__} and "
            f"{type(value).__name__}"
        )
    try:
        key.encode()
    except UnicodeEncodeError:
        raise ArgumentError(f"the key {key!r:.80} is not valid Unicode") from None
    return key, bytes(value)


def _count(value: Any, what: str) -> int:
    if not is_whole(value):
        raise KeyTypeError(f"{what} must be a whole number, not {value!r:.80}")
    return int(value)


def _integers(values: Sequence[Any], paths: Sequence[str], field: str) -> Sequence[int]:
    is_time = field.endswith("time")
    if set(map(type, values)) != {int}:
        convert = moment if is_time else _count
        values = [convert(value, f"{field} of {path!r}") for value, path in zip(values, paths)]
    least = EARLIEST if is_time else 0
    if min(values) < least or max(values) > LATEST:
        path = next(path for value, path in zip(values, paths) if not least <= value <= LATEST)
        limits = "within the years 1678 to 2261" if is_time else "from 0 to 2**63 - 1"
        raise ArgumentError(f"{field} of {path!r} must be {limits}")
    return values


def _texts(values: Sequence[Any], field: str, may_lack: bool = False) -> Sequence[Any]:
    types = set(map(type, values)) - {type(None) if may_lack else str}
    if not all(issubclass(each, str) for each in types):
        raise KeyTypeError(f"an entry's {field} must be text")
    return values


def _filled(values: Sequence[Any], default: Any) -> Sequence[Any]:
    return [default if value is None else value for value in values]


def checked(entries: Sequence[Any], layer: str, now: int) -> list[Entry]:
    """`layer` and `now` stand in where an entry has no layer or chunk_time."""
    parts = batched(entries, STEP, strict=False)
    return list(chain.from_iterable(_checked(part, layer, now) for part in parts))


def _checked(entries: Sequence[Any], layer: str, now: int) -> list[Entry]:
    for kind in set(map(type, entries)):
        if not issubclass(kind, Entry):
            raise KeyTypeError(f"a catalog takes Entry objects, not {kind.__name__}")
    fields: dict[str, Sequence[Any]] = dict(zip(Entry._fields, zip(*entries)))
    paths = _texts(fields["path"], "path")
    if not (all(map(PATH.fullmatch, paths)) and all(map(is_folder, set(map(hour_folder, paths))))):
        for path in paths:
            folder_of(path)  # which says what is wrong
    fields["chunk_time"] = _filled(fields["chunk_time"], now)
    fields["layer"] = _texts(_filled(fields["layer"], layer), "layer")
    for name in ("min_time", "max_time", "chunk_time", "size_bytes", "row_count"):
        fields[name] = _integers(fields[name], paths, name)
    backward = list(map(gt, fields["min_time"], fields["max_time"]))
    if any(backward):
        raise ArgumentError(f"min_time of {paths[backward.index(True)]!r} is after its max_time")
    _texts(fields["writer_id"], "writer_id")
    for source in set(_texts(fields["source"], "source", may_lack=True)):
        if source is not None and (not os.path.isabs(source) or "\0" in source):
            raise ArgumentError(f"the source {source!r} is not an absolute path")
    if set(map(type, fields["managed"])) != {bool}:
        raise KeyTypeError("an entry's managed must be True or False")
    if not set(map(type, fields["source_mtime"])) <= {int, type(None)}:
        raise KeyTypeError("an entry's source_mtime must be an int or None")
    has_bounds = False
    for name, outward in [("min", -math.inf), ("max", math.inf)]:
        if set(map(type, fields[name])) != {type(None)}:
            fields[name] = list(map(bounds.storable, fields[name], repeat(outward)))
            has_bounds = True
    result = _core.records(Entry, zip(*fields.values()))
    for entry in result if has_bounds else ():
        bounds.check_ordered(entry)
    return result
