"""binsearch binlog: the commands that read a log."""

import datetime
import json
import re
import sys
from argparse import ArgumentTypeError, Namespace
from collections.abc import Iterator
from itertools import batched
from typing import Any

import numpy as np

from .. import _core, binlog
from .._columns import gather
from .._columns.column import make_column
from .._columns.plain_values import plain
from .._columns.types import Field, type_of_field
from .._runtime.messages import printable
from .._table.table import Table
from ..binlog import Change, Event, Position
from ..binlog.export.activity import COUNTS
from ..binlog.reader.changes import as_objects
from ..binlog.reader.engine import Engine
from ..binlog.reader.event_reader import TEXT_BYTES, Texts, read_as_text, spell_edits
from ..binlog.reader.filters import FilterOptions
from ..binlog.reader.index import GTID, time_at
from ..binlog.schema.conditions import Typed
from ..binlog.sql.scripts import ON_CONFLICT
from ..errors import ArgumentError
from .arguments import Parser, add_format, command, count, listed, option
from .catalog_options import add_index, open_catalog
from .output import BATCH_ROWS, PRINTED_ROWS, Printer, print_records

CHANGE_FIELDS = ["time", "position", "gtid", "op", "table", "old", "new"]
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
    parser.add_argument("log", nargs="+", help="files, a folder, an index, or mysql://USER@HOST")
    parser.add_argument(
        "--since", help="of a server, fetch only the files from this time or name on"
    )
    parser.add_argument("--schema", help="a file of CREATE TABLE statements")
    parser.add_argument("--assume-signed", action="store_true", help="for integers of unknown sign")
    parser.add_argument("--rows-only", action="store_true", help="pass over statement changes")


def _add_range(parser: Parser) -> None:
    _add_log(parser)
    parser.add_argument("--start", help="an ISO time with a zone, a GTID, or FILE:OFFSET")
    parser.add_argument("--stop", help="likewise; it is not included")


def _add_table(parser: Parser) -> None:
    parser.add_argument("-t", "--table", action="append", help=TABLE_HELP)


def _condition(text: str) -> tuple[str, Any]:
    name, is_pair, value = text.partition("=")
    if not is_pair:
        raise ArgumentTypeError(f"expected COLUMN=VALUE, not {text!r}")
    return name, None if value == "\\N" else Typed(value)


def _add_filters(parser: Parser) -> None:
    add = parser.add_argument
    add("--ops", type=listed, action="extend", help="such as update,delete")
    add(
        "--where",
        type=_condition,
        action="append",
        help="COLUMN=VALUE, where \\N is NULL; may be repeated",
    )
    add("--gtids", action="append", help="a GTID set, as the server prints it")
    add("--thread-id", type=count, action="append", help="of a session; may be repeated")


def _filters(options: Namespace) -> FilterOptions:
    if len(where := dict(options.where or ())) < len(options.where or ()):
        raise ArgumentError("--where names a column twice, and a row has only one value in it")
    return {
        "ops": options.ops,
        "where": where,
        "gtids": options.gtids,
        "thread_id": options.thread_id,
    }


def _add_choice(parser: Parser) -> None:
    for add in _add_range, _add_table, _add_filters:
        add(parser)


def _print_table(options: Namespace, table: Table) -> int:
    printer = Printer(table.columns, options.format, True)
    for start in range(0, len(table), BATCH_ROWS):
        reader = table[start : start + BATCH_ROWS]._reader
        printer.print([gather.take(reader.column(at), None) for at in range(len(reader.names))])
    printer.finish()
    return 0 if len(table) else 1


def _open(options: Namespace) -> binlog.Binlog:
    source, since = options.log[0] if len(options.log) == 1 else options.log, options.since
    return binlog.open(
        source,
        schema=options.schema,
        assume_signed=options.assume_signed,
        rows_only=options.rows_only,
        since=_place(since) if since and ":" in since else since,
    )


def _range(options: Namespace) -> list[Any]:
    return [text and _place(text) for text in (options.start, options.stop)]


def _is_for_people(printer: Printer) -> bool:
    """For a pipe or a file, the core spells the rows."""
    return printer.format == "table" or sys.stdout.isatty()


def _print_texts(printer: Printer, texts: Texts) -> None:
    """As Printer does, this escapes a line of JSON that holds what a terminal might act on."""
    if printer.format != "jsonl":
        own = ((ends.view(np.int64), heap) for ends, heap in texts)
        printer.print([make_column(TEXT, at, "the log", None, heap) for at, heap in own])
        return
    heap = texts[0][1]
    text = str(heap.data, "utf-8")
    if not str(heap[heap >= 0x7F].data, "utf-8").isprintable():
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
    for texts in read_as_text(log._engine, start, stop, printer.format == "jsonl"):
        _print_texts(printer, texts)
        status = 0
    printer.finish()
    return status


@command("list transactions, with their sessions and sizes", _add_choice, add_format)
@option("--sort", choices=["rows", "bytes"], help="the largest first; default: in the log's order")
@option("-n", "--limit", type=count, help="print no more than this many")
def transactions(options: Namespace) -> int:
    table = _open(options)._transactions(options.table, *_range(options), _filters(options))
    if options.sort:
        sizes = table["bytes"] if options.sort == "bytes" else sum(table[name] for name in COUNTS)
        table = table.take(np.argsort(np.negative(sizes), stable=True)[: options.limit])
    return _print_table(options, table[: options.limit])


@command("count inserts, updates and deletes", _add_choice, add_format)
@option("--by", choices=["minute", "table"], help="default: both")
def stats(options: Namespace) -> int:
    by = options.by or ("minute", "table")
    found = _open(options).stats(options.table, *_range(options), by=by, **_filters(options))
    return _print_table(options, found)


@command("print committed row changes", _add_choice, add_format)
@option("--follow", action="store_true", help="wait for more, from now on unless --start is given")
def changes(options: Namespace) -> int:
    log, (start, stop), filters = _open(options), _range(options), _filters(options)
    printer, status = Printer(CHANGE_FIELDS, options.format, True), 1
    as_lines = printer.format == "jsonl"
    if options.follow and stop:
        raise ArgumentError("--follow has no end, so it takes no --stop")

    def spell(engine: Engine, reader: _core.Reader) -> Texts:
        files, sources = (
            tuple(printable(file.name) for file in engine.files),
            engine.index.source_names,
        )
        texts = reader.changes_as_text(TEXT_BYTES, spell_edits, files, sources, as_lines)
        return texts if len(texts[0][1]) else []

    read: Any = as_objects if _is_for_people(printer) else spell
    if options.follow:
        found: Iterator[Any] = log._followed(options.table, start, filters, read)
    else:
        found = log._batches(options.table, start, stop, filters, read)
    for batch in found:
        if isinstance(batch[0], Change):
            printer.print_values([list(map(plain, own)) for own in zip(*map(_record, batch))])
        else:
            _print_texts(printer, batch)
        if options.follow:
            sys.stdout.flush()
        status = 0
    printer.finish()
    return status


def _like(example: Any, text: str) -> Any:
    """The text as a value of the example's type."""
    if isinstance(example, bytes):
        return bytes.fromhex(text[2:]) if text[:2] == "0x" else text.encode()
    return getattr(type(example), "fromisoformat", type(example))(text)


@command("print the changes of one row", _add_range, _add_filters, add_format)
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
    found = log.history(options.table, key, *_range(options), **_filters(options))
    return print_records(options.format, CHANGE_FIELDS, map(_record, found))


@command("print statements that redo or undo changes", _add_choice, add_format)
@option("--undo", action="store_true", help="in reverse, to take the changes back")
@option("--ignore-cascades", action="store_true", help=CASCADES_HELP)
@option("--on-conflict", choices=ON_CONFLICT, default="stop", help="default: stop")
@option("--dry-run", action="store_true", help="count the rows of each table that it would change")
def sql(options: Namespace) -> int:
    log, (start, stop), filters = _open(options), _range(options), _filters(options)
    chosen = options.table, start, stop, options.undo
    if options.dry_run:
        return _print_table(options, log.dry_run(*chosen, **filters))
    statements = log.sql(
        *chosen, on_conflict=options.on_conflict, ignore_cascades=options.ignore_cascades, **filters
    )
    if sys.stdout.isatty():  # names, and DDL as it was logged, may hold anything
        statements = ("\n".join(map(printable, each.split("\n"))) for each in statements)
    total = 0
    for batch in batched(statements, PRINTED_ROWS, strict=False):
        print("\n".join(batch))
        total += sum(not each.startswith("SET ") for each in batch)
    return 0 if total else 1


@command(
    "write changes as Arrow or Parquet, or to a catalog",
    _add_choice,
    add_format,
    add_index,
)
@option("-o", "--output", help="an .arrow or .parquet file")
@option("--catalog", dest="root", help="append to this catalog, and remember how far")
@option("--follow", action="store_true", help="with --catalog: go on until Ctrl-C")
def export(options: Namespace) -> int:
    filters, (start, stop) = _filters(options), _range(options)
    if options.follow and not options.root:
        raise ArgumentError("--follow needs --catalog")
    if bool(options.root) == bool(options.output) or not (options.root or options.table):
        raise ArgumentError("export takes --catalog ROOT, or else --table and --output")
    if options.output:
        if len(options.table) > 1:
            raise ArgumentError("--output takes one --table; for several, use --catalog")
        _open(options).export(options.table[0], options.output, start, stop, **filters)
        return 0
    with open_catalog(options, must_exist=False) as catalog:
        added = _open(options).append_to(
            catalog, options.table, start, stop, follow=options.follow, **filters
        )
    print_records(options.format, ["table", "rows"], added.items())
    return 0
