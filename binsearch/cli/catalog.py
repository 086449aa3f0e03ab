"""binsearch catalog: the commands on a catalog's index, rows, plans and settings."""

__lazy_modules__ = [
    "binsearch._build.building",
    "binsearch._build.options",
    "binsearch.cli.commands",
    "tempfile",
]

import json
import os
import sys
import tempfile
import time
from argparse import ArgumentTypeError, Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from .. import catalog
from .._build.building import build, has_header, save_pipe
from .._build.options import TextOptions
from .._runtime.messages import printable
from .._runtime.settings import memory_option
from .._runtime.units import duration_text, size_text
from .._storage.blob import STANDARD_INPUT
from .._storage.listing import is_shards
from .._storage.urls import is_remote, located
from .._table.opening import open as open_table
from ..catalog import CatalogTable, Entry, Plan
from ..catalog.backends.redis_server import is_url
from ..catalog.configuration.setup import Setup
from ..catalog.model.names import full_name
from ..errors import ArgumentError, ColumnError, NoFilesError
from . import catalog_options as given
from .arguments import (
    KEYS_HELP,
    Parser,
    add_format,
    add_output,
    add_text_options,
    command,
    count,
    listed,
    option,
)
from .commands import print_table
from .keys import read_keys, typed_keys
from .output import print_records

PLAN_FIELDS = ["table", "kind", "state", "folder", "from", "to", "files", "bytes"]
PLAN_OPTIONS = given.add_tables, add_format, given.add_policy


def _iso(nanoseconds: int | None) -> str | None:
    return None if nanoseconds is None else f"{np.datetime64(nanoseconds, 'ns')}Z"


def _full_name(table: CatalogTable) -> str:
    return full_name((table.database, table.name))


def _totals(entries: list[Entry]) -> tuple[Any, ...]:
    return (
        len(entries),
        sum(entry.row_count for entry in entries),
        sum(entry.size_bytes for entry in entries),
        _iso(min((entry.min_time for entry in entries), default=None)),
        _iso(max((entry.max_time for entry in entries), default=None)),
    )


@command("list the tables, or one table's folders", given.add_tables, add_format)
def ls(options: Namespace) -> int:
    groups: dict[str, list[Entry]] = {}
    with given.open_tables(options) as tables:
        for table in tables:
            if options.table is None:
                groups[_full_name(table)] = table.entries()
                continue
            for entry in table.entries():
                groups.setdefault(entry.path.rpartition("/")[0], []).append(entry)
    names = ["folder" if options.table else "table", "files", "rows", "bytes", "first", "last"]
    return print_records(options.format, names, ((n, *_totals(groups[n])) for n in sorted(groups)))


def _bound(text: str) -> Any:
    """A JSON number or string, an ISO time with a zone, or else text."""
    with suppress(ValueError):
        return json.loads(text)
    with suppress(ValueError):
        return given.moment(text)
    return text or None


def _where(text: str) -> tuple[str, tuple[Any, Any]]:
    name, is_pair, ends = text.partition("=")
    if not is_pair:
        raise ArgumentTypeError(f"expected COLUMN=VALUE or COLUMN=LOW..HIGH, not {text!r}")
    low, is_range, high = ends.partition("..")
    return name, (_bound(low), _bound(high if is_range else low))


@command("list the files that may hold some rows", given.add_table, given.add_times, add_format)
@option("--folder", help="such as date=2025-04-10 or date=2025-04-10/hour=14")
@option("--level", type=count, help="the merge level")
@option("--where", type=_where, action="append", help="COLUMN=VALUE or COLUMN=LOW..HIGH")
@option("--paths", action="store_true", help="print only where each file lies")
def query(options: Namespace) -> int:
    if len(dict(options.where or ())) < len(options.where or ()):
        raise ArgumentError("give --where once for a column, as COLUMN=LOW..HIGH")
    with given.open_tables(options) as (table,):
        entries = table.query(
            **given.times(options),
            folder=options.folder,
            level=options.level,
            where=dict(options.where or ()),
        )
        if options.paths:
            for path in map(table.locate, entries):
                print(printable(path) if sys.stdout.isatty() else path)
            return 0 if entries else 1
    names = ["layer", "path", "min_time", "max_time", "row_count", "size_bytes"]
    return print_records(options.format, names, ([getattr(e, n) for n in names] for e in entries))


def _plan_records(table: CatalogTable, plans: Iterable[Plan], state: str) -> Iterator[Any]:
    for plan in plans:
        first = plan.inputs[0]
        kind = "expire" if plan.kind == "move" and not plan.path else plan.kind
        size = sum(entry.size_bytes for entry in plan.inputs)
        places = first.path.rpartition("/")[0], first.layer, plan.path and plan.layer
        yield _full_name(table), kind, state, *places, len(plan.inputs), size


def _leased(table: CatalogTable) -> Iterator[Plan]:
    for partition in table._planner.partitions():
        files = {path: each.entry for path, each in partition.retired.items()} | partition.entries
        for id, lease in partition.leases.items():
            inputs = tuple(files[path] for path in lease.paths if path in files)
            if inputs and lease.is_held(time.time_ns()):
                yield Plan(id, inputs, lease.path, lease.layer, lease.kind)


@command("list the merges, moves and drops that are due or leased", *PLAN_OPTIONS)
def plans(options: Namespace) -> int:
    records: list[Any] = []
    with given.open_tables(options) as tables:
        for table in tables:
            records += _plan_records(table, _leased(table), "leased")
            records += _plan_records(table, table._planner.waiting(), "due")
    return print_records(options.format, PLAN_FIELDS, records)


def _print_added(options: Namespace, entries: Sequence[Entry]) -> int:
    totals = len(entries), sum(entry.row_count for entry in entries)
    print_records(options.format, ["files", "rows"], [totals])
    return 0


def _typed_rows(options: Namespace, table: CatalogTable, data: Any, path: str, text: Any) -> Any:
    """One file's text may not show a column's type, so the table's type comes first."""
    from ..catalog.rows import data_files, pa  # these need pyarrow

    if isinstance(data, str) and not (is_remote(data) or os.path.isfile(data) or is_shards(data)):
        data = save_pipe(data, f"{path}.input")
    columns, types = data_files.Columns(table), dict(options.types or ())
    known = {f.name: "text" for f in columns.schema if f.type in (pa.string(), pa.large_string())}
    for field in columns.schema:
        if pa.types.is_floating(field.type):
            known[field.name] = f"float{max(field.type.bit_width, 32)}"
    memory = memory_option(options.memory)
    build(path, "arrow", data, columns.roles.time, types, memory, text, known)
    rows = pa.table(open_table(path))
    for at, name in enumerate(rows.schema.names):
        if rows.column(at).null_count == len(rows) and name not in types:
            rows = rows.set_column(at, name, pa.nulls(len(rows)))
    return rows


@command("add rows to a table", given.add_new_table, add_format, add_text_options)
@option("input", nargs="+", help="CSV, JSON Lines, Parquet or Arrow; - for standard input")
@option("--store", choices=["parquet", "arrow"], default="parquet", help="default: parquet")
def append(options: Namespace) -> int:
    text = TextOptions(*(getattr(options, name) for name in TextOptions._fields))
    inputs = located([STANDARD_INPUT if path == "-" else path for path in options.input])
    data = inputs[0] if len(inputs) == 1 else inputs
    is_described = options.types or text != TextOptions()
    with given.open_new_table(options) as table, tempfile.TemporaryDirectory() as scratch:
        if (
            is_described
            or is_shards(inputs[0])
            or not (os.path.isfile(inputs[0]) and has_header(inputs[0]))
        ):
            data = _typed_rows(options, table, data, os.path.join(scratch, "rows.arrow"), text)
        return _print_added(options, table.append(data, format=options.store))


@command("adopt files where they lie", given.add_new_table, add_format)
@option("path", nargs="+", help="files, folders or quoted patterns")
@option("--manage", action="store_true", help="let maintain merge and move them")
@option("--immutable", action="store_true", help="promise that they never change")
def register(options: Namespace) -> int:
    with given.open_new_table(options) as table:
        entries = table.register(options.path, options.manage, immutable=options.immutable)
    return _print_added(options, entries)


@command(
    "print the rows in a range of time",
    given.add_table,
    add_output,
    given.add_times,
    given.add_time_column,
)
def read(options: Namespace) -> int:
    with given.open_tables(options, time_column=options.time_column) as (table,):
        rows = table.read(columns=options.columns, **given.times(options))
    if not rows.columns:
        raise NoFilesError(f"{table!r} lists no files")
    print_table(options, rows)
    return 0 if len(rows) else 1


def _keys_of(table: CatalogTable, text: str, arguments: list[str]) -> tuple[list[str], Any]:
    """The columns that a text names, and the keys in their types. A name wins over a list."""
    texts = [key for batch in typed_keys(arguments) for key in batch]
    try:
        names, empty = [text], table.lookup(text, [], text)
    except ColumnError:
        if "," not in text:
            raise
        names, empty = listed(text), table.lookup(listed(text), ([],), listed(text))
    if not empty.columns:
        raise NoFilesError(f"{table!r} lists no files")
    empty._reader.label = f"the table {_full_name(table)}"
    return names, read_keys(texts, empty._searcher.prepare().key) if texts else ([],)


@command("print the rows that have these keys", given.add_table, add_output, given.add_times)
@option("column", help="the column to search; for a composite key, several parted by commas")
@option("keys", nargs="*", help=KEYS_HELP)
def lookup(options: Namespace) -> int:
    with given.open_tables(options) as (table,):
        names, keys = _keys_of(table, options.column, options.keys)
        columns = options.columns and [*options.columns, *names]
        rows = table.lookup(names, keys, columns, **given.times(options))
    print_table(options, rows)
    return 0 if len(rows) and rows.contains(keys).all() else 1


@command(
    "delete the rows in a range of time, or with these keys",
    given.add_table,
    given.add_times,
    add_format,
)
@option("column", nargs="?", help="as for lookup")
@option("keys", nargs="*", help="for one a line from standard input, -")
def delete(options: Namespace) -> int:
    has_column = options.column is not None  # even an empty one, as from an unset variable
    if has_column and not options.keys:
        raise ArgumentError("give the keys after the column, or - for standard input")
    with given.open_tables(options) as (table,):
        names, keys = _keys_of(table, options.column, options.keys) if has_column else (None, None)
        deleted = table.delete(column=names, keys=keys, **given.times(options))
    print_records(options.format, ["rows"], [(deleted,)])
    return 0 if deleted else 1


@command("carry out the merges, moves and drops that are due", *PLAN_OPTIONS)
@option("--dry-run", action="store_true", help="list what is due, and do nothing")
def maintain(options: Namespace) -> int:
    records: list[Any] = []
    with given.open_tables(options) as tables:
        for table in tables:
            done = table.maintain(dry_run=options.dry_run)
            records += _plan_records(table, done, "due" if options.dry_run else "done")
    print_records(options.format, PLAN_FIELDS, records)
    return 0


@command(
    "show the stored settings, or change them", given.add_catalog, given.add_policy, add_format
)
@option("--no-merges", action="store_true", help="store no merge levels, so that nothing is merged")
def configure(options: Namespace) -> int:
    changes = {name: getattr(options, name) for name in ("layers", "merge_levels", "grace")}
    if options.no_merges:
        if options.merge_levels:
            raise ArgumentError("give --merge-level or --no-merges, not both")
        changes["merge_levels"] = []
    is_changed = any(value is not None for value in changes.values())
    opener = Namespace(**vars(options) | dict.fromkeys(changes))
    with given.open_catalog(opener, must_exist=not is_changed) as opened:
        if is_changed:
            opened.configure(**changes)
        setup = opened._configuration.current()
    return print_records(options.format, ["setting", "value"], _settings_records(setup))


def _settings_records(setup: Setup) -> Iterator[tuple[str, str]]:
    """Values are spelled as the options take them."""
    yield "state", "confirmed" if setup.is_confirmed else "unconfirmed" if setup.stored else "unset"
    yield "index", setup.address or "JSON"
    for name, ttl in setup.layers.ttls.items():
        folder = setup.layers.roots.get(name, "")
        folder += "/" if given.MISTYPED_TTL.search(folder) else ""
        yield "layer", f"{name}={folder}" + (f",{duration_text(ttl)}" if ttl else "")
    for delay, size in setup.merge_levels:
        yield "merge-level", f"{duration_text(delay)},{size_text(size)}"
    yield "grace", duration_text(setup.grace)


def _add_origin(parser: Parser) -> None:
    parser.add_argument("source", help="a catalog's folder, or a Redis URL: ours or GigAPI's")
    given.add_catalog(parser)


@command("copy another catalog's index into this one", _add_origin, add_format)
@option("--gigapi", action="store_true", help="read GigAPI's keys, even beside ours")
def import_(options: Namespace) -> int:
    source, options.root = (
        os.environ.get(given.INDEX_VARIABLE, "") if text == "-" else text
        for text in (options.source, options.root)
    )
    if options.gigapi and not is_url(source):
        raise ArgumentError("--gigapi takes a Redis URL; GigAPI's folders need no import")
    with given.open_catalog(options, must_exist=False, variable="") as target:
        counts = {}
        if not options.gigapi:
            place: dict[str, Any] = {"root": source, "layers": options.layers}
            with catalog.open(**{"index": source} if is_url(source) else place) as origin:
                for folder in origin._configuration.options.folders:
                    if not os.path.isdir(folder):
                        raise NoFilesError(f"there is no folder {folder!r}; make it if it is empty")
                counts = catalog.copy(origin, target)
        if not counts and is_url(source):
            counts = catalog.import_gigapi(source, target)
    records = [(".".join(names), files) for names, files in counts.items()]
    return print_records(options.format, ["table", "files"], records)
