"""binsearch binlog: info, events, changes, history, sql and export."""

__lazy_modules__ = ["binsearch.cli.catalog_options"]

import datetime
import json
import re
import sys
from argparse import Namespace
from functools import cache
from itertools import batched
from typing import Any

import numpy as np

from .. import _core, binlog
from .._columns.column import make_column
from .._columns.plain_values import plain
from .._columns.types import Array, Field, type_of_field
from .._runtime.messages import printable
from ..binlog import Change, Event, Position
from ..binlog.reader.event_reader import TEXT_BYTES, read, spell_edits
from ..binlog.reader.index import GTID, time_at
from ..errors import ArgumentError
from .arguments import Parser, add_format, command, option
from .catalog_options import add_index, open_catalog
from .output import PRINTED_ROWS, Printer, print_records

CHANGE_FIELDS = ["time", "position", "gtid", "op", "table", "old", "new"]
EVENT_LINE = "{{" + ", ".join(f'"{name}": {{}}' for name in Event._fields) + "}}\n"
EVENT_BATCH = PRINTED_ROWS // 10  # as one event may hold many rows
TEXT = type_of_field(Field("U"))
TABLE_HELP = "DATABASE.TABLE, where * is any text; may be repeated"
CASCADES_HELP = "undo even where a foreign key may have changed rows that the log lacks"


def _place(text: str) -> Any:
    if GTID.fullmatch(text.lower()):
        return text
    position = re.fullmatch(r"(.*[^\d\s:+TZ-].*):(\d+)", text)
    try:
        time = datetime.datetime.fromisoformat(text)
    except ValueError:
        if position:
            return Position(position[1], int(position[2]))
        raise ArgumentError(f"{text!r} is not an ISO time, a GTID or FILE:OFFSET") from None
    if time.tzinfo is None:
        raise ArgumentError(f"{text!r} needs a zone: end it with Z or an offset such as +01:00")
    return time


def _add_log(parser: Parser) -> None:
    parser.add_argument("log", nargs="+", help="files, a folder or an index file")
    parser.add_argument("--schema", help="a file of CREATE TABLE statements")
    parser.add_argument("--assume-signed", action="store_true", help="for integers of unknown sign")
    parser.add_argument("--rows-only", action="store_true", help="pass over statement changes")


def _add_range(parser: Parser) -> None:
    _add_log(parser)
    parser.add_argument("--start", help="an ISO time with a zone, a GTID, or FILE:OFFSET")
    parser.add_argument("--stop", help="likewise; it is not included")


def _add_table(parser: Parser) -> None:
    parser.add_argument("-t", "--table", action="append", help=TABLE_HELP)


def _open(options: Namespace) -> binlog.Binlog:
    source = options.log[0] if len(options.log) == 1 else options.log
    return binlog.open(
        source,
        schema=options.schema,
        assume_signed=options.assume_signed,
        rows_only=options.rows_only,
    )


def _range(options: Namespace) -> list[Any]:
    return [text and _place(text) for text in (options.start, options.stop)]


def _is_for_people(printer: Printer) -> bool:
    """For a pipe or a file, the core spells the rows."""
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


@command("describe a log", _add_log)
def info(options: Namespace) -> int:
    log = _open(options)
    index = log._engine.index
    times = index.transactions["time"]
    facts = [
        ("file", f"{file.name}: {file.size:,} bytes from {file.server}") for file in index.files
    ]
    facts.append(("transactions", f"{len(index):,}"))
    for name, pick in [("earliest", np.min), ("latest", np.max)] if len(times) else ():
        facts.append((name, plain(time_at(pick(times)))))
    facts += [("end", str(log.end)), *(("unfinished", str(place)) for place in log.unfinished)]
    for name, fact in [*facts, *(("table", table) for table in log.tables())]:
        print(f"{name:12} {printable(fact)}")
    return 0


@command("print decoded events", _add_range, add_format)
def events(options: Namespace) -> int:
    log, (start, stop) = _open(options), _range(options)
    printer, status = Printer(Event._fields, options.format, True), 1
    if _is_for_people(printer):
        return print_records(options.format, Event._fields, log.read(start, stop))
    quoted = cache(json.dumps)  # of the few names of types and files
    for batch in batched(read(log._engine, start, stop, as_text=True), EVENT_BATCH, strict=False):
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


@command("print committed row changes", _add_range, add_format, _add_table)
def changes(options: Namespace) -> int:
    log, (start, stop) = _open(options), _range(options)
    printer, status = Printer(CHANGE_FIELDS, options.format, True), 1
    if _is_for_people(printer):
        records = map(_record, log.changes(options.table, start, stop))
        return print_records(options.format, CHANGE_FIELDS, records)
    files, sources = tuple(map(printable, log.files)), log._engine.index.source_names
    as_lines = printer.format == "jsonl"

    def spell(reader: _core.Reader) -> list[tuple[Array, Array]]:
        """The offsets and the heap of each field, or of whole lines."""
        texts = reader.changes_as_text(TEXT_BYTES, spell_edits, files, sources, as_lines)
        return texts if len(texts[0][1]) else []

    for batch in log._batches(options.table, start, stop, spell):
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


def _like(example: Any, text: str) -> Any:
    """The text as a value of the example's type."""
    if isinstance(example, bytes):
        return bytes.fromhex(text[2:]) if text[:2] == "0x" else text.encode()
    return getattr(type(example), "fromisoformat", type(example))(text)


@command("print the changes of one row", _add_range, add_format)
@option("-t", "--table", required=True, help="as DATABASE.TABLE")
@option("-k", "--key", action="append", required=True, help="COLUMN=VALUE; may be repeated")
def history(options: Namespace) -> int:
    log, key = _open(options), {}
    for pair in options.key:
        name, is_pair, text = pair.partition("=")
        if not is_pair:
            raise ArgumentError(f"a key is COLUMN=VALUE, not {pair!r}")
        images = (each.old or each.new for each in log.changes(options.table, *_range(options)))
        values = (image.get(name, "") for image in images if image)
        example = next((value for value in values if value is not None), "")
        try:
            key[name] = _like(example, text)
        except ValueError, ArithmeticError, TypeError:
            raise ArgumentError(
                f"{name!r} holds values such as {plain(example)!r}, not {text!r}"
            ) from None
    found = log.history(options.table, key, *_range(options))
    return print_records(options.format, CHANGE_FIELDS, map(_record, found))


@command("print statements that redo or undo changes", _add_range, _add_table)
@option("--undo", action="store_true", help="in reverse, to take the changes back")
@option("--ignore-cascades", action="store_true", help=CASCADES_HELP)
def sql(options: Namespace) -> int:
    start, stop = _range(options)
    statements = _open(options).sql(
        options.table, start, stop, options.undo, ignore_cascades=options.ignore_cascades
    )
    if sys.stdout.isatty():  # names, and DDL as it was logged, may hold anything
        statements = ("\n".join(map(printable, each.split("\n"))) for each in statements)
    count = 0
    for batch in batched(statements, PRINTED_ROWS, strict=False):
        print("\n".join(batch))
        count += sum(not each.startswith("SET ") for each in batch)
    return 0 if count else 1


@command(
    "write changes as Arrow or Parquet, or to a catalog",
    _add_range,
    add_format,
    _add_table,
    add_index,
)
@option("-o", "--output", help="an .arrow or .parquet file")
@option("--catalog", dest="root", help="append to this catalog, and remember how far")
def export(options: Namespace) -> int:
    if bool(options.root) == bool(options.output) or not (options.root or options.table):
        raise ArgumentError("export takes --catalog ROOT, or else --table and --output")
    if options.output:
        if len(options.table) > 1:
            raise ArgumentError("--output takes one --table; for several, use --catalog")
        _open(options).export(options.table[0], options.output, *_range(options))
        return 0
    with open_catalog(options, must_exist=False) as catalog:
        added = _open(options).append_to(catalog, options.table, *_range(options))
    print_records(options.format, ["table", "rows"], added.items())
    return 0
