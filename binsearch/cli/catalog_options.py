"""The options that say which catalog, and which table, a command is about."""

__lazy_modules__ = ["binsearch", "binsearch.catalog", "binsearch.catalog.backends.redis_server"]

import os
import re
from argparse import ArgumentTypeError, Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from .. import catalog
from .._runtime.units import SECOND, TERM, parse_duration, parse_size
from ..catalog import Catalog, CatalogTable, Layer, MergeLevel
from ..catalog.backends.redis_server import is_url
from ..errors import ArgumentError, NoFilesError
from .arguments import Parser
from .keys import parse_time

MISTYPED_TTL = re.compile(r"(,.*|[:;] *\d[^/]*|[=@ ]\d+[smhd])(?<!/)\Z")
INDEX_VARIABLE = "BINSEARCH_CATALOG_INDEX"


def _seconds(text: str) -> float:
    nanoseconds = parse_duration(text + "s" * text[-1:].isdigit())
    if nanoseconds is None or nanoseconds < 0:
        raise ArgumentTypeError(f"expected a duration such as 90s, 10m, 1h or 7d, not {text!r}")
    return nanoseconds / SECOND


def _layer(text: str) -> Layer:
    parts = re.fullmatch(rf"([^=]+)=(.+?)(?:,(-?[\d.]+|-?(?:{TERM})+))?", text)
    if not parts:
        raise ArgumentTypeError(
            f"expected NAME=FOLDER or NAME=URL, perhaps with ,TTL; not {text!r}"
        )
    if mistyped := MISTYPED_TTL.search(parts[2]):
        raise ArgumentTypeError(
            f"{mistyped[0]!r} is no TTL such as ,90s ,10m ,1h or ,7d; if it is part of the "
            "folder's name, end the folder with /"
        )
    return Layer(parts[1], parts[2], (parts[3] and _seconds(parts[3])) or None)


def _merge_level(text: str) -> MergeLevel:
    delay, _, size = text.partition(",")
    if (max_bytes := parse_size(size)) is None:
        raise ArgumentTypeError(f"expected DELAY,SIZE such as 10s,100MiB, not {text!r}")
    return MergeLevel(_seconds(delay), max_bytes)


def moment(text: str | None) -> Any:
    if text is None or re.fullmatch(r"-?\d{9,}|0", text):
        return text and int(text)
    with suppress(ValueError):
        time, has_zone = parse_time(text)
        if has_zone:
            return time
    raise ArgumentError(
        f"{text!r} is not Unix nanoseconds or an ISO time with a zone, such as 2025-04-10T14:00Z"
    )


def times(options: Namespace) -> dict[str, Any]:
    return {"after": moment(options.after), "before": moment(options.before)}


def add_index(parser: Parser) -> None:
    add = parser.add_argument
    add("--index", metavar="URL", help=f"a Redis URL; default: {INDEX_VARIABLE}, or else as stored")
    add(
        "--layer",
        dest="layers",
        type=_layer,
        action="append",
        metavar="NAME=FOLDER[,TTL]",
        help="once for each layer, in order; default: as stored, or the root alone",
    )
    add("--no-durable", dest="durable", action="store_false", help="do not wait for the disk")


def add_catalog(parser: Parser) -> None:
    parser.add_argument("root", help="the catalog's folder, or for the index alone a Redis URL")
    add_index(parser)


def add_table(parser: Parser, nargs: Any = None) -> None:
    add_catalog(parser)
    parser.add_argument("table", nargs=nargs, help="as DATABASE.TABLE or DATABASE/TABLE")


def add_tables(parser: Parser) -> None:
    add_table(parser, "?")


def add_policy(parser: Parser) -> None:
    parser.add_argument(
        "--merge-level",
        dest="merge_levels",
        type=_merge_level,
        action="append",
        metavar="DELAY,SIZE",
        help="once for each level, such as 10s,100MiB; default: as stored",
    )
    parser.add_argument(
        "--grace", type=_seconds, help="before a file is deleted; default: as stored, or 1h"
    )


def add_time_column(parser: Parser) -> None:
    parser.add_argument("--time-column", help="default: as stored, or else time")


def add_new_table(parser: Parser) -> None:
    add_table(parser)
    add_time_column(parser)
    parser.add_argument(
        "-k", "--key", help="the column to sort by; default: as stored, or the time"
    )


def add_times(parser: Parser) -> None:
    parser.add_argument("--after", help="an ISO time with a zone, or Unix nanoseconds; inclusive")
    parser.add_argument("--before", help="likewise")


def open_catalog(
    options: Namespace, must_exist: bool = True, variable: str = INDEX_VARIABLE
) -> Catalog:
    root, index = options.root, options.index or os.environ.get(variable) or None
    if is_url(root):
        root, index = None, root
    opened = catalog.open(
        root,
        index=index,
        layers=options.layers,
        merge_levels=getattr(options, "merge_levels", None),
        durable=options.durable,
        grace=getattr(options, "grace", None),
    )
    folders = opened._configuration.options.folders
    if must_exist and not index and not any(map(os.path.isdir, folders)):
        raise NoFilesError(f"there is no folder {folders[0]!r}")
    return opened


def split_name(text: str) -> tuple[str, str]:
    database, mark, name = text.partition("/" if "/" in text else ".")
    if not mark:
        raise ArgumentError(f"name the table as DATABASE.TABLE, not {text!r}")
    return database, name


@contextmanager
def open_tables(options: Namespace, **settings: Any) -> Iterator[list[CatalogTable]]:
    """The table that the options name, or else all of them."""
    with open_catalog(options) as opened:
        if options.table is None:
            yield [opened.table(*n, **settings) for n in opened._configuration.table_names()]
        else:
            table = opened.table(*split_name(options.table), **settings)
            table._check_exists()
            yield [table]


@contextmanager
def open_new_table(options: Namespace) -> Iterator[CatalogTable]:
    """The table that the options name. Neither it nor the catalog need exist yet."""
    with open_catalog(options, must_exist=False) as opened:
        names = split_name(options.table)
        yield opened.table(*names, time_column=options.time_column, key=options.key)
