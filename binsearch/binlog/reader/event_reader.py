"""A log's events one by one, each with the fields of its type, as objects or as text."""

import datetime
import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from ... import _core
from ..._columns.plain_values import plain
from ..._columns.types import Array
from ..decode import events
from ..decode.codecs import list_edits
from ..decode.records import Event, Position, Where
from ..schema.shapes import Version
from ..schema.statements import Statement
from .engine import Engine
from .files import ITEM, LogFile
from .index import Index, time_at, within

Span = tuple[LogFile, Array, int]  # a file, items that cover what is wanted, and where that begins
ROW_EVENTS = ("Write_rows", "Update_rows", "Delete_rows")  # how their types begin
LATEST_MICROSECONDS = 2**57  # a datetime holds no more
TEXT_BYTES = 1 << 17  # of the log, for the core to spell at a time
SHORT_QUERY_BYTES = 200  # such as BEGIN, which most transactions repeat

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


def _data_of_rows(engine: Engine, file: LogFile, items: Array) -> Iterator[str]:
    with file.reading(items, engine.resolver(None)) as reader:
        while not reader.is_done:
            ((ends, heap),) = reader.rows_as_text(TEXT_BYTES, spell_edits)
            yield from _core.unpack_strings(ends.view(np.int64), heap, True).tolist()


@lru_cache(16)
def _time_text(seconds: int) -> str:
    return time_at(seconds * 10**6).isoformat()


def read(
    engine: Engine, start: Where | None, stop: Where | None, as_text: bool = False
) -> Iterator[Event]:
    """As text, the time is in ISO 8601 and the data is JSON. A second reader spells the rows."""
    mapped: dict[bytes, Version] = {}

    def resolve(file: LogFile, body: bytes, epoch: int) -> _core.Shape | None:
        mapped[body] = engine.version(file, body, epoch)
        return None if as_text else mapped[body].shape

    def as_json(*event: Any) -> str:
        return _encode(plain(_fields(*event)))

    repeated = lru_cache(1024)(as_json)
    by_time = isinstance(start, datetime.datetime) or isinstance(stop, datetime.datetime)
    for file, items, first in (_transactions if by_time else _stretch)(engine.index, start, stop):
        rows = _data_of_rows(engine, file, items)
        with file.reading(items, resolve) as reader:
            while found := reader.event(engine.makers):
                position, end, seconds, number, server, flags, body, parts, *rest = found
                type = events.TYPE_NAMES[number]
                version = mapped[body] if type == "Table_map" else None
                if as_text and type.startswith(ROW_EVENTS):
                    data = next(rows)
                elif position < first:
                    continue
                elif not as_text:
                    data = _fields(type, version, body, parts, *rest)
                elif version:
                    data = repeated(type, version, body, ())
                elif type in events.QUERIES and len(body) < SHORT_QUERY_BYTES:
                    data = repeated(type, None, b"", tuple(parts))
                else:
                    data = as_json(type, None, body, parts, *rest)
                if position >= first:
                    holder, offset = file.place(position)
                    end += offset - position
                    time = _time_text(seconds) if as_text else time_at(seconds * 10**6)
                    yield Event._make((type, holder.name, offset, end, time, server, flags, data))
