"""A log's changes and events as the commands print them, with the rows spelled by the core."""

import datetime
import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from ... import _core
from ..._columns.column import Column, make_column
from ..._columns.plain_values import plain
from ..._columns.types import Array, Field, type_of_field
from ..._runtime.messages import printable
from .._log import Binlog
from ..decode import events
from ..decode.json_edits import list_edits
from ..decode.records import Change, Position, Where
from ..reader import event_reader
from ..reader.engine import Engine
from ..reader.files import LogFile
from ..reader.index import EPOCH
from ..reader.table_names import TableNames
from ..schema.shapes import Version

BATCH_BYTES = 1 << 17
TEXT = type_of_field(Field("U"))
SHORT_QUERY_BYTES = 200  # such as BEGIN, which most transactions repeat

Texts = list[tuple[Array, Array]]  # each column's offsets and heap
_encode = json.JSONEncoder(ensure_ascii=False).encode


def _spell_edits(text: str) -> str:
    return _encode(plain(list_edits(text)))


def _spelled_changes(
    log: Binlog, table: TableNames, start: Where | None, stop: Where | None, as_lines: bool
) -> Iterator[Texts | list[Change]]:
    files, sources = tuple(map(printable, log.files)), log._engine.index.source_names

    def read(reader: _core.Reader) -> Texts:
        texts = reader.changes_as_text(BATCH_BYTES, _spell_edits, files, sources, as_lines)
        return texts if len(texts[0][1]) else []

    return log._batches(table, start, stop, read)


def changes_as_lines(
    log: Binlog, table: TableNames, start: Where | None, stop: Where | None
) -> Iterator[str | Change]:
    """Runs of JSON Lines, and the markers between them."""
    for batch in _spelled_changes(log, table, start, stop, True):
        yield batch[0] if isinstance(batch[0], Change) else str(batch[0][1].data, "utf-8")


def changes_as_columns(
    log: Binlog, table: TableNames, start: Where | None, stop: Where | None
) -> Iterator[list[Column] | Change]:
    """Time, position, GTID, op, table and both images as text, and the markers between them."""
    for batch in _spelled_changes(log, table, start, stop, False):
        if isinstance(batch[0], Change):
            yield batch[0]
        else:
            yield [
                make_column(TEXT, ends.view(np.int64), "the changes", None, heap)
                for ends, heap, *_ in batch
            ]


def _data_of_rows(engine: Engine, file: LogFile, items: Array) -> Iterator[str]:
    with file.reading(items, engine.resolver(None, lambda version: version.shape)) as reader:
        while not reader.is_done:
            ((ends, heap),) = reader.rows_as_text(BATCH_BYTES, _spell_edits)
            yield from _core.unpack_strings(ends.view(np.int64), heap, True).tolist()


@lru_cache(16)
def _time_text(seconds: int) -> str:
    return (EPOCH + datetime.timedelta(seconds=seconds)).isoformat()


def events_as_text(
    log: Binlog, start: Where | None, stop: Where | None
) -> Iterator[tuple[str, str, int, int, str, int, int, str]]:
    """What `read` gives, with the time as text and the data as JSON."""
    engine, mapped = log._engine, dict[bytes, Version]()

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
