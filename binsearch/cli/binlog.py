"""binsearch binlog: info, events, changes, history, sql and export."""

__lazy_modules__ = ["binsearch.cli.catalog_options"]

import datetime
import itertools
import re
import sys
from argparse import Namespace
from typing import Any

import numpy as np

from .. import binlog
from .._columns.plain_values import plain
from .._runtime.messages import printable
from ..binlog import Position
from ..binlog.reader.index import GTID, time_at
from ..errors import ArgumentError
from .arguments import Commands, Parser, add_format
from .binlog_output import print_change_list, print_changes, print_events
from .catalog_options import add_index, open_catalog
from .output import PRINTED_ROWS, print_records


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
    parser.add_argument(
        "-t",
        "--table",
        action="append",
        help="DATABASE.TABLE, where * is any text; may be repeated",
    )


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


def events(options: Namespace) -> int:
    return print_events(options.format, _open(options), *_range(options))


def changes(options: Namespace) -> int:
    return print_changes(options.format, _open(options), options.table, *_range(options))


def _like(example: Any, text: str) -> Any:
    """The text as a value of the example's type."""
    if isinstance(example, bytes):
        return bytes.fromhex(text[2:]) if text[:2] == "0x" else text.encode()
    return getattr(type(example), "fromisoformat", type(example))(text)


def history(options: Namespace) -> int:
    log, key = _open(options), {}
    for pair in options.key:
        name, is_pair, text = pair.partition("=")
        if not is_pair:
            raise ArgumentError(f"a key is COLUMN=VALUE, not {pair!r}")
        images = (
            image
            for change in log.changes(options.table, *_range(options))
            if (image := change.old or change.new)
        )
        example = next(
            (image.get(name, "") for image in images if image.get(name, "") is not None), ""
        )
        try:
            key[name] = _like(example, text)
        except ValueError, ArithmeticError, TypeError:
            raise ArgumentError(
                f"{name!r} holds values such as {plain(example)!r}, not {text!r}"
            ) from None
    return print_change_list(options.format, log.history(options.table, key, *_range(options)))


def sql(options: Namespace) -> int:
    start, stop = _range(options)
    statements = _open(options).sql(
        options.table, start, stop, options.undo, ignore_cascades=options.ignore_cascades
    )
    if sys.stdout.isatty():  # names, and DDL as it was logged, may hold anything
        statements = ("\n".join(map(printable, each.split("\n"))) for each in statements)
    count = 0
    while batch := list(itertools.islice(statements, PRINTED_ROWS)):
        print("\n".join(batch))
        count += sum(not each.startswith("SET ") for each in batch)
    return 0 if count else 1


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


def _events(parser: Parser) -> None:
    _add_range(parser)
    add_format(parser)


def _changes(parser: Parser) -> None:
    _events(parser)
    _add_table(parser)


def _history(parser: Parser) -> None:
    _events(parser)
    parser.add_argument("-t", "--table", required=True, help="as DATABASE.TABLE")
    parser.add_argument(
        "-k", "--key", action="append", required=True, help="COLUMN=VALUE; may be repeated"
    )


def _sql(parser: Parser) -> None:
    _add_range(parser)
    _add_table(parser)
    parser.add_argument("--undo", action="store_true", help="in reverse, to take the changes back")
    parser.add_argument(
        "--ignore-cascades",
        action="store_true",
        help="undo even where a foreign key may have changed rows that the log lacks",
    )


def _export(parser: Parser) -> None:
    _changes(parser)
    parser.add_argument("-o", "--output", help="an .arrow or .parquet file")
    parser.add_argument(
        "--catalog", dest="root", help="append to this catalog, and remember how far"
    )
    add_index(parser)


COMMANDS: Commands = {
    "info": ("describe a log", _add_log, info),
    "events": ("print decoded events", _events, events),
    "changes": ("print committed row changes", _changes, changes),
    "history": ("print the changes of one row", _history, history),
    "sql": ("print statements that redo or undo changes", _sql, sql),
    "export": ("write changes as Arrow or Parquet, or to a catalog", _export, export),
}
