"""What each command does. Each returns its exit status."""

__lazy_modules__ = ["binsearch._table.display", "binsearch.cli.joining"]

import os
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .. import _core
from .._build.writer import FORMATS, write
from .._columns import gather
from .._columns.column import Column
from .._columns.types import Array, Kind
from .._formats.reader import Reader
from .._runtime.messages import is_url, printable
from .._runtime.system import cache_folder
from .._search.key import Bits
from .._storage.blob import STANDARD_INPUT
from .._storage.cache import capacity, entries, trim
from .._table.display import order_in_words
from .._table.opening import open as open_table
from .._table.table import Table
from ..errors import ArgumentError, ColumnError
from .arguments import (
    KEYS_HELP,
    add_columns,
    add_key,
    add_rows,
    add_source,
    add_text_options,
    command,
    count,
    key_columns,
    listed,
    option,
)
from .joining import joined
from .keys import read_key, read_keys, typed_keys
from .output import BATCH_ROWS, Printer


def _by_position(key: Any) -> Any:
    """The key, with digits read as positions."""

    def column(name: str) -> str | int:
        return int(name) if name.isdecimal() else name

    return tuple(
        Bits(column(str(part.column)), part.shift, part.width)
        if isinstance(part, Bits)
        else column(part)
        for part in key
    )


def _with_key(act: Any, key: Any) -> Any:
    """A name wins over a position."""
    try:
        return act(key)
    except ColumnError:
        if key is None or _by_position(key) == key:
            raise
    return act(_by_position(key))


def _open(options: Namespace) -> Table:
    given = {name: getattr(options, name) for name in ("dtype", "offset", "names", "threads")}
    table: Table = _with_key(
        lambda key: open_table(options.file, key, assume_sorted=options.assume_sorted, **given),
        options.key,
    )
    return table


def print_rows(options: Namespace, reader: Reader, batches: Iterable[Array]) -> None:
    positions = _with_key(
        lambda chosen: list(map(reader.position, chosen or range(len(reader.names)))),
        options.columns and tuple(options.columns),
    )
    names = ["row"] * options.row_numbers + [reader.names[at] for at in positions]
    printer = Printer(names, options.format, not options.no_header)
    if printer.format == "hex" and options.row_numbers:
        raise ArgumentError("hex rows have no room for --row-numbers")
    for rows in batches:
        if printer.format == "hex" and reader.records and not options.columns:
            columns: list[Column] = [gather.gather(reader.records, rows)]
        else:
            columns = reader.take(positions, rows)
        reader.check(rows)
        printer.print(columns, rows if options.row_numbers else None)
    printer.finish()


def _runs(starts: Any, stops: Any) -> Iterator[Array]:
    """The rows from each start to its stop, in batches."""
    ends = np.cumsum(np.subtract(stops, starts))
    total = int(ends[-1])
    for first in range(0, total, BATCH_ROWS):
        places = np.arange(first, min(first + BATCH_ROWS, total))
        runs = _core.searchsorted(ends, places, "right")
        yield np.asarray(stops)[runs] - (ends[runs] - places)


def print_table(options: Namespace, table: Table) -> None:
    print_rows(options, table._reader, _runs([0], [len(table)]))


@command("describe a file", add_source)
def info(options: Namespace) -> int:
    table = _open(options)
    reader = table._reader
    facts = {
        "file": reader.label,
        "format": reader.format,
        "bytes": f"{sum(file.size for file in reader.files):,}",
        "rows": f"{reader.rows:,}",
        "key": ",".join(
            reader.names[part.position] + f":{part.shift}:{part.width}" * bool(part.width)
            for part in table._searcher.parts
        ),
        "order": order_in_words(table._searcher).removeprefix("order "),
    }
    columns = [("column", f"{name}: {type}") for name, type in zip(reader.names, reader.types)]
    for name, fact in [*facts.items(), *columns]:
        print(f"{name:7} {printable(fact)}")
    return 0


@command("print the first rows", add_rows)
@option("-n", "--rows", type=count, default=10, help="default: 10")
def head(options: Namespace) -> int:
    reader = _open(options)._reader
    count = min(options.rows, reader.rows)
    print_rows(options, reader, _runs([0], [count]))
    return 0


@command("print the rows that have these keys", add_rows)
@option("keys", nargs="*", help=KEYS_HELP)
@option("--keep", choices=["all", "first", "last"], default="all", help="default: all")
@option("--by", type=key_columns, help="search other columns, which need not be sorted")
@option("--prefix", action="store_true", help="match the text or bytes that begin with each key")
def find(options: Namespace) -> int:
    table = _with_key(_open(options).by, options.by) if options.by else _open(options)
    key = table._searcher.prepare().key
    are_integers = [type.kind for type in key.types] == [Kind.INTEGER] and not options.prefix
    all_found = True

    def ranges_of(texts: list[str]) -> Any:
        if not options.prefix:
            return table.equal_range(read_keys(texts, key))
        return np.array([table._rows_with_prefix(read_key(text, key)) for text in texts]).T

    def matches() -> Iterator[Array]:
        nonlocal all_found
        for texts in typed_keys(options.keys, are_integers):
            starts, stops = ranges_of(texts)
            found = stops > starts
            all_found &= bool(found.all())
            if options.keep == "all" and (stops - starts).max() > 1:
                yield from _runs(starts, stops)
            elif found.any():
                yield (starts if options.keep == "first" else stops - 1)[found]

    print_rows(options, table._reader, matches())
    return 0 if all_found else 1


@command("print the rows between two keys", add_rows)
@option("low", help="- for no bound")
@option("high", help="- for no bound")
@option("--inclusive", choices=["both", "left", "right", "neither"], default="both")
def range_(options: Namespace) -> int:
    table = _open(options)
    key = table._searcher.prepare().key
    low, high = (
        None if text == "-" else read_key(text, key) for text in (options.low, options.high)
    )
    start, stop = table._rows_between(low, high, options.inclusive)
    print_rows(options, table._reader, _runs([start], [stop]))
    return 0 if stop > start else 1


@command("print each row of one file beside its matches in another", add_columns, add_text_options)
@option("left", help="CSV or any other input of build, in any order; - for standard input")
@option("right", help="a file, or a folder or quoted pattern of shards")
@option("--on", type=listed, help="columns, each NAME or LEFT=RIGHT; default: right's key")
@option("--how", choices=["left", "inner", "semi", "anti"], help="default: left; inner for ranges")
@option("--suffix", default="_right", help="for a name that left has already; default: _right")
@option("--asof", action="store_true", help="match the last column to the latest at or before it")
@option("--direction", choices=["backward", "forward", "nearest"], help="for --asof")
@option("--tolerance", help="for --asof: the greatest distance, such as 2h")
@option("--overlap", metavar="END", help="match ranges that end in this column, or LEFT=RIGHT")
@option("--points", action="store_true", help="for --overlap: left's rows have no end")
@option("--inclusive", choices=["both", "left", "right", "neither"], help="for --overlap")
def join(options: Namespace) -> int:
    table = joined(options)
    print_table(options, table)
    return 0 if len(table) else 1


@command("prove that a file is sorted", add_source)
def verify(options: Namespace) -> int:
    table = _open(options)
    table.verify()
    direction = "descending" if table.descending else "ascending"
    print(printable(f"{table._reader.label}: {len(table):,} rows, {direction} by {table.key!r}"))
    return 0


@command("make a sorted file", add_key, add_text_options)
@option(
    "input",
    nargs="+",
    help="CSV, TSV, JSON Lines, Parquet, Arrow, a folder, or - for standard input",
)
@option("output", help=f"its suffix gives the format: {', '.join(FORMATS)}")
@option("-f", "--format", choices=FORMATS, help="in place of the suffix")
@option(
    "--keep", choices=["all", "first", "last"], default="all", help="rows of each key; default: all"
)
@option("-c", "--columns", type=listed, help="the only columns to write, in that order")
def build(options: Namespace) -> int:
    given = vars(options).copy()
    inputs, output, key = given.pop("input"), given.pop("output"), given.pop("key")
    if len(inputs) > 1 and "-" in inputs:
        raise ArgumentError("standard input must be the only input; save it to a file first")
    kinds = {(os.path.dirname(path), os.path.splitext(path)[1]) for path in [*inputs, output]}
    if len(inputs) > 1 and len(kinds) == 1 and output not in inputs and os.path.exists(output):
        raise ArgumentError(  # as from a shell's pattern with no output after it
            f"{output!r} looks like one more input; name the output last, or remove it first"
        )
    source = inputs if len(inputs) > 1 else inputs[0]
    given["types"] = dict(options.types or ())
    if source == "-":  # which can be read only once
        write(output, STANDARD_INPUT, key and _by_position(key), **given)
    else:
        _with_key(lambda chosen: write(output, source, chosen, **given), key)
    if (
        sys.stderr.isatty()
        and not (options.format or output).endswith("bin")
        and not is_url(output)
    ):
        print(repr(open_table(output)), file=sys.stderr)  # so that the inferred types are seen
    return 0


@command("show or clear the remembered proofs")
@option("action", nargs="?", choices=["info", "clear"], default="info")
def cache(options: Namespace) -> int:
    if options.action == "clear":
        trim(0)
    sizes = [size for _, size, _ in entries()]
    print(f"folder   {printable(os.path.abspath(cache_folder()))}")
    print(f"entries  {len(sizes):,}")
    print(f"bytes    {sum(sizes):,} of at most {capacity():,}")
    return 0
