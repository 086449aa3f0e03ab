"""Prints a log's changes and events. For a pipe or a file, the core spells their rows."""

import json
import sys
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import batched
from typing import Any

import numpy as np

from .. import _core
from .._columns.column import make_column
from .._columns.plain_values import plain
from .._columns.types import Array, Field, type_of_field
from .._runtime.messages import printable
from ..binlog import Binlog, Change, Event, Position
from ..binlog.decode import events
from ..binlog.decode.codecs import list_edits
from ..binlog.decode.records import Where
from ..binlog.reader import event_reader
from ..binlog.reader.engine import Engine
from ..binlog.reader.files import LogFile
from ..binlog.reader.index import time_at
from ..binlog.reader.table_names import TableNames
from ..binlog.schema.shapes import Version
from .output import PRINTED_ROWS, Printer, print_records

CHANGE_FIELDS = ["time", "position", "gtid", "op", "table", "old", "new"]
EVENT_LINE = "{{" + ", ".join(f'"{name}": {{}}' for name in Event._fields) + "}}\n"
EVENT_BATCH = PRINTED_ROWS // 10  # as one event may hold many rows
BATCH_BYTES = 1 << 17
SHORT_QUERY_BYTES = 200  # such as BEGIN, which most transactions repeat
TEXT = type_of_field(Field("U"))

_encode = json.JSONEncoder(ensure_ascii=False).encode


def _spell_edits(text: str) -> str:
    return _encode(plain(list_edits(text)))


def _is_for_people(printer: Printer) -> bool:
    return printer.format == "table" or sys.stdout.isatty()


def _write_json_lines(text: str) -> None:
    """As Printer does, this escapes a line that holds what a terminal might act on."""
    if not text.isascii() or "\x7f" in text:
        lines = text.split("\n")
        text = "\n".join(
            line if line.isprintable() else json.dumps(json.loads(line)) for line in lines
        )
    sys.stdout.write(text)


def _record(change: Change) -> tuple[Any, ...]:
    return change.time, str(change.position), change.gtid, *change[:4]


def print_change_list(format: str | None, changes: Iterable[Change]) -> int:
    return print_records(format, CHANGE_FIELDS, map(_record, changes))


def print_changes(
    format: str | None, log: Binlog, table: TableNames, start: Where | None, stop: Where | None
) -> int:
    printer, status = Printer(CHANGE_FIELDS, format, True), 1
    if _is_for_people(printer):
        return print_change_list(format, log.changes(table, start, stop))
    files, sources = tuple(map(printable, log.files)), log._engine.index.source_names
    as_lines = printer.format == "jsonl"

    def read(reader: _core.Reader) -> list[tuple[Array, Array]]:
        """The offsets and the heap of each field, or of whole lines."""
        texts = reader.changes_as_text(BATCH_BYTES, _spell_edits, files, sources, as_lines)
        return texts if len(texts[0][1]) else []

    for batch in log._batches(table, start, stop, read):
        if isinstance(batch[0], Change):
            printer.print_values([[plain(value)] for value in _record(batch[0])])
        elif as_lines:
            _write_json_lines(str(batch[0][1].data, "utf-8"))
        else:
            texts = ((ends.view(np.int64), heap) for ends, heap, *_ in batch)
            printer.print([make_column(TEXT, at, "the changes", None, heap) for at, heap in texts])
        status = 0
    printer.finish()
    return status


def _data_of_rows(engine: Engine, file: LogFile, items: Array) -> Iterator[str]:
    with file.reading(items, engine.resolver(None)) as reader:
        while not reader.is_done:
            ((ends, heap),) = reader.rows_as_text(BATCH_BYTES, _spell_edits)
            yield from _core.unpack_strings(ends.view(np.int64), heap, True).tolist()


@lru_cache(16)
def _time_text(seconds: int) -> str:
    return time_at(seconds * 10**6).isoformat()


def _events_as_text(
    engine: Engine, start: Where | None, stop: Where | None
) -> Iterator[tuple[str, str, int, int, str, int, int, str]]:
    """What `Binlog.read` gives, with the time as text and the data as JSON."""
    mapped: dict[bytes, Version] = {}

    def note_map(file: LogFile, body: bytes, epoch: int) -> None:
        mapped[body] = engine.version(file, body, epoch)

    def data_of(type: str, found: tuple[Any, ...]) -> str:
        return _encode(plain(event_reader.fields(type, Position("", 0), found, mapped)))

    @lru_cache(1024)
    def repeated_data(type: str, map: Version | None, body: bytes, *parts: bytes) -> str:
        return data_of(type, (*[0] * 6, body, parts, 0, 0))

    for file, items, first in event_reader.spans(engine, start, stop):
        rows = _data_of_rows(engine, file, items)
        with file.reading(items, note_map) as reader:
            while found := reader.event(engine.makers):
                position, end, seconds, number, server, flags, body, parts, _, _ = found
                type = events.TYPE_NAMES[number]
                if type.startswith(event_reader.ROW_EVENTS):
                    data = next(rows)
                elif position < first:
                    continue
                elif type == "Table_map":
                    data = repeated_data(type, mapped[body], body)
                elif type in events.QUERIES and len(body) < SHORT_QUERY_BYTES:
                    data = repeated_data(type, None, b"", *parts)
                else:
                    data = data_of(type, found)
                if position >= first:
                    name, offset = file.place(position)
                    end += offset - position
                    yield type, name, offset, end, _time_text(seconds), server, flags, data


def print_events(format: str | None, log: Binlog, start: Where | None, stop: Where | None) -> int:
    printer, status = Printer(Event._fields, format, True), 1
    if _is_for_people(printer):
        return print_records(format, Event._fields, log.read(start, stop))
    quoted = cache(json.dumps)  # of the few names of types and files
    for batch in batched(_events_as_text(log._engine, start, stop), EVENT_BATCH, strict=False):
        if printer.format == "jsonl":
            lines = [
                EVENT_LINE.format(quoted(type), quoted(file), position, end, f'"{time}"', *rest)
                for type, file, position, end, time, *rest in batch
            ]
            _write_json_lines("".join(lines))
        else:
            printer.print_values(list(zip(*batch)))
        status = 0
    printer.finish()
    return status
