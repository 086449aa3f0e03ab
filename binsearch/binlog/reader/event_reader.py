"""A log's events one by one, each with the fields of its type, as objects or as text."""

import datetime
import json
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from ... import _core
from ..._columns.plain_values import plain
from ..._columns.types import Array
from ..._runtime.messages import printable
from ..decode import events
from ..decode.codecs import list_edits
from ..decode.records import Event, Position, Where
from ..schema.shapes import Version
from ..schema.statements import Statement
from .engine import Engine
from .files import ITEM, LogFile
from .index import Index, time_at, within

Span = tuple[LogFile, Array, int]  # a file, items that cover what is wanted, and where that begins
Texts = list[tuple[Array, Array]]  # the offsets and the heap of each field, or of whole lines
ROW_EVENTS = ("Write_rows", "Update_rows", "Delete_rows")  # how their types begin
LATEST_MICROSECONDS = 2**57  # a datetime holds no more
TEXT_BYTES = 1 << 17  # of the log, for the core to spell at a time

_encode = json.JSONEncoder(ensure_ascii=False).encode


def spell_edits(text: str) -> str:
    return _encode(plain(list_edits(text)))


def _transactions(index: Index, start: Where | None, stop: Where | None) -> Iterator[Span]:
    selection = index.select(start, stop)
    for file, first, last in zip(index.files, index.firsts, index.firsts[1:]):
        yield file, index.items(np.array(within(np.arange(first, last), selection), np.int64)), 0


def _boundary(index: Index, where: Where) -> tuple[int, int]:
    """A place inside a transaction moves back to its start."""
    places: list[Any] = [index.position(int(each)) for each in index.select(where, None)[:1]]
    places += [where] * isinstance(where, tuple)
    return min((index.file_number(Position(*place)), int(place[1])) for place in places)


def _stretch(index: Index, start: Where | None, stop: Where | None) -> Iterator[Span]:
    """The transactions between two places, and the events that lie between those."""
    low = (0, 0) if start is None else _boundary(index, start)
    high = (len(index.files), 0) if stop is None else _boundary(index, stop)
    for at, file in list(enumerate(index.files))[low[0] : high[0] + 1]:
        lead = np.zeros(1, ITEM)
        lead["start"], lead["file"] = file.first, at
        if index.firsts[at]:
            lead["traits"] = index.transactions["traits"][index.firsts[at] - 1]
        items = np.concatenate([lead, index.items(np.arange(*index.firsts[at : at + 2]))])
        first, last = low[1] if at == low[0] else 0, high[1] if at == high[0] else file.extent
        items["stop"] = np.minimum(np.append(items["start"][1:], file.extent), last)
        items["traits"] &= _core.HAS_CHECKSUMS
        yield file, items[items["stop"] > first], first


def _fields(
    type: str, version: Version | None, body: bytes, parts: Any, number: int = 0, committed: int = 0
) -> Any:
    if type in events.QUERIES:
        statement = Statement.read(parts, Position("", 0))
        return {"database": statement.database, "query": statement.text, "status": statement.status}
    if type in events.GTIDS:
        time = time_at(min(committed, LATEST_MICROSECONDS))
        gtid = f"{events.as_text(parts[0])}{number}" if parts[0] else None
        return {"gtid": gtid, "commit_time": time if committed else None}
    if version:
        return {"table": version.table.name, "columns": list(version.names)}
    if type.startswith(ROW_EVENTS):
        rows = [(change.old, change.new) for change in parts]
        return {"table": parts[0].table if parts else None, "rows": rows}
    return events.read_fields(type, body)


def _spans(engine: Engine, start: Where | None, stop: Where | None) -> Iterator[Span]:
    by_time = isinstance(start, datetime.datetime) or isinstance(stop, datetime.datetime)
    return (_transactions if by_time else _stretch)(engine.index, start, stop)


def read(engine: Engine, start: Where | None, stop: Where | None) -> Iterator[Event]:
    mapped: dict[bytes, Version] = {}

    def resolve(file: LogFile, body: bytes, epoch: int) -> _core.Shape | None:
        mapped[body] = engine.version(file, body, epoch)
        return mapped[body].shape

    for file, items, first in _spans(engine, start, stop):
        with file.reading(items, resolve) as reader:
            while found := reader.event(engine.makers):
                position, end, seconds, number, server, flags, body, parts, *rest = found
                if position >= first:
                    type = events.TYPE_NAMES[number]
                    version = mapped[body] if type == "Table_map" else None
                    data = _fields(type, version, body, parts, *rest)
                    (holder, offset), time = file.place(position), time_at(seconds * 10**6)
                    end += offset - position
                    yield Event._make((type, holder.name, offset, end, time, server, flags, data))


def _data_speller(engine: Engine, file: LogFile) -> Callable[..., str]:
    """A query that differs from the last one only in its microseconds is not read again."""
    last: Any = None

    def spell(number: int, epoch: int, status: bytes, database: bytes, body: bytes) -> str:
        nonlocal last
        if last and status:
            at, others, before, after = last
            if others == (status[:at], status[at + 3 :], len(status), database, body):
                return f"{before}{int.from_bytes(status[at : at + 3], 'little')}{after}"
        type = events.TYPE_NAMES[number]
        version = engine.version(file, body, epoch) if type == "Table_map" else None
        fields = _fields(type, version, body, [status, database, body])
        text = _encode(plain(fields))
        if (fraction := fields.get("status", {}).get("microseconds")) is not None:
            stored, name = fraction.to_bytes(3, "little"), '"microseconds": '
            if (at := status.find(stored)) == status.rfind(stored):
                before, _, after = text.rpartition(f"{name}{fraction}")
                others = status[:at], status[at + 3 :], len(status), database, body
                last = at, others, before + name, after
        return text

    return spell


def read_as_text(
    engine: Engine, start: Where | None, stop: Where | None, as_lines: bool
) -> Iterator[Texts]:
    """The time is in ISO 8601, and the data is JSON."""
    types = tuple(events.TYPE_NAMES)
    for file, items, first in _spans(engine, start, stop):
        spell = _data_speller(engine, file)
        files = tuple(each for at, own in file.parts for each in (printable(own.name), at))
        options = spell_edits, files, types, first, as_lines, lru_cache(1024)(spell), spell
        with file.reading(items, engine.resolver(None)) as reader:
            while not reader.is_done:
                if len((texts := reader.events_as_text(TEXT_BYTES, *options))[0][1]):
                    yield texts
