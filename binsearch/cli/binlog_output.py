"""Prints a log's changes and events. For a pipe or a file, the core spells their rows."""

import json
import sys
from collections.abc import Iterable
from functools import cache
from itertools import batched
from typing import Any

from .._columns.plain_values import plain
from ..binlog import Binlog, Change, Event
from ..binlog.decode.records import Where
from ..binlog.export.text import changes_as_columns, changes_as_lines, events_as_text
from ..binlog.reader.table_names import TableNames
from .output import PRINTED_ROWS, Printer, print_records

CHANGE_FIELDS = ["time", "position", "gtid", "op", "table", "old", "new"]
EVENT_LINE = "{{" + ", ".join(f'"{name}": {{}}' for name in Event._fields) + "}}\n"
EVENT_BATCH = PRINTED_ROWS // 10  # as one event may hold many rows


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
    spell = changes_as_lines if printer.format == "jsonl" else changes_as_columns
    for part in spell(log, table, start, stop):
        if isinstance(part, Change):
            printer.print_values([[plain(value)] for value in _record(part)])
        elif isinstance(part, str):
            _write_json_lines(part)
        else:
            printer.print(part)
        status = 0
    printer.finish()
    return status


def print_events(format: str | None, log: Binlog, start: Where | None, stop: Where | None) -> int:
    printer, status = Printer(Event._fields, format, True), 1
    if _is_for_people(printer):
        return print_records(format, Event._fields, log.read(start, stop))
    quoted = cache(json.dumps)  # of the few names of types and files
    for batch in batched(events_as_text(log, start, stop), EVENT_BATCH, strict=False):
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
