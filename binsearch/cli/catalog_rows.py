"""binsearch catalog: append, register, read and lookup."""

import os
import tempfile
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from .._runtime.settings import memory_option
from .._storage.blob import STANDARD_INPUT
from .._storage.listing import is_shards
from .._table.opening import open as open_table
from ..catalog import Catalog, CatalogTable, Entry
from ..errors import NoFilesError
from . import catalog_options as given
from .arguments import Commands, Parser, add_format, add_output, add_text_options
from .commands import print_table, typed_keys
from .keys import read_values
from .output import print_records


def _new_table(opened: Catalog, options: Namespace) -> CatalogTable:
    names = given.split_name(options.table)
    return opened.table(*names, time_column=options.time_column, key=options.key)


def _print_added(options: Namespace, entries: Sequence[Entry]) -> int:
    totals = len(entries), sum(entry.row_count for entry in entries)
    print_records(options.format, ["files", "rows"], [totals])
    return 0


def _typed_rows(options: Namespace, table: CatalogTable, data: Any, path: str, text: Any) -> Any:
    """One file's text may not show a column's type, so the table's type comes first."""
    from .._build import TextOptions, build, save_pipe
    from ..catalog.rows import table_schema
    from ..catalog.rows.arrow import pa
    from ..catalog.rows.snapshot import Columns

    if isinstance(data, str) and not (os.path.isfile(data) or is_shards(data)):
        data = save_pipe(data, f"{path}.input")
    columns, types = Columns.now(table), dict(options.types or ())

    known = {field.name: "text" for field in columns.schema if table_schema.is_text(field.type)}
    for field in columns.schema:
        if pa.types.is_floating(field.type):
            known[field.name] = f"float{max(field.type.bit_width, 32)}"
    memory = memory_option(options.memory)
    build(path, "arrow", data, columns.roles.time, types, memory, TextOptions(**text), known)
    rows = pa.table(open_table(path))
    for at, name in enumerate(rows.schema.names):
        if rows.column(at).null_count == len(rows) and name not in types:
            rows = rows.set_column(at, name, pa.nulls(len(rows)))
    return rows


def append(options: Namespace) -> int:
    from .._build import TextOptions, has_header

    text: dict[str, Any] = {name: getattr(options, name) for name in TextOptions._fields}
    inputs = [STANDARD_INPUT if path == "-" else path for path in options.input]
    data = inputs[0] if len(inputs) == 1 else inputs
    is_described = options.types or any(value is not None for value in text.values())
    with (
        given.open_catalog(options, must_exist=False) as opened,
        tempfile.TemporaryDirectory() as scratch,
    ):
        table = _new_table(opened, options)
        if (
            is_described
            or is_shards(inputs[0])
            or not (os.path.isfile(inputs[0]) and has_header(inputs[0]))
        ):
            data = _typed_rows(options, table, data, os.path.join(scratch, "rows.arrow"), text)
        return _print_added(options, table.append(data, format=options.store))


def register(options: Namespace) -> int:
    with given.open_catalog(options, must_exist=False) as opened:
        return _print_added(
            options,
            _new_table(opened, options).register(
                options.path, options.manage, immutable=options.immutable
            ),
        )


def read(options: Namespace) -> int:
    with given.open_catalog(options) as opened:
        (table,) = given.existing_tables(opened, options.table, time_column=options.time_column)
        rows = table.read(
            given.moment(options.after), given.moment(options.before), options.columns
        )
    if not rows.columns:
        raise NoFilesError(f"{table!r} lists no files")
    print_table(options, rows)
    return 0 if len(rows) else 1


def lookup(options: Namespace) -> int:
    texts = [text for batch in typed_keys(options.keys) for text in batch]
    with given.open_catalog(options) as opened:
        (table,) = given.existing_tables(opened, options.table)
        source = table.lookup(options.column, [], options.column)._source
        type = source.types[source.position(options.column)]
        keys = read_values(texts, type, f"the column {options.column!r}")
        rows = table.lookup(
            options.column, keys, options.columns and [*options.columns, options.column]
        )
    print_table(options, rows)
    return 0 if len(rows) and open_table(rows, options.column).contains(keys).all() else 1


def _add_time_column(parser: Parser) -> None:
    parser.add_argument("--time-column", help="default: as stored, or else time")


def _add_new(parser: Parser) -> None:
    given.add_table(parser)
    _add_time_column(parser)
    parser.add_argument(
        "-k", "--key", help="the column to sort by; default: as stored, or the time"
    )
    add_format(parser)


def _append(parser: Parser) -> None:
    _add_new(parser)
    parser.add_argument(
        "input", nargs="+", help="CSV, JSON Lines, Parquet or Arrow; - for standard input"
    )
    parser.add_argument(
        "--store", choices=["parquet", "arrow"], default="parquet", help="default: parquet"
    )
    add_text_options(parser)


def _register(parser: Parser) -> None:
    _add_new(parser)
    parser.add_argument("path", nargs="+", help="files, folders or quoted patterns")
    parser.add_argument("--manage", action="store_true", help="let maintain merge and move them")
    parser.add_argument("--immutable", action="store_true", help="promise that they never change")


def _add_rows(parser: Parser) -> None:
    given.add_table(parser)
    add_output(parser)
    parser.set_defaults(row_numbers=False)


def _read(parser: Parser) -> None:
    _add_rows(parser)
    given.add_times(parser)
    _add_time_column(parser)


def _lookup(parser: Parser) -> None:
    _add_rows(parser)
    parser.add_argument("column", help="the column to search")
    parser.add_argument("keys", nargs="*", help="with none, or -, one a line from standard input")


ROW_COMMANDS: Commands = {
    "append": ("add rows to a table", _append, append),
    "register": ("adopt files where they lie", _register, register),
    "read": ("print the rows in a range of time", _read, read),
    "lookup": ("print the rows that have these keys", _lookup, lookup),
}
