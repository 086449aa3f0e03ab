"""binsearch catalog: the commands on the index and its plans."""

import json
import os
import sys
import time
from argparse import ArgumentTypeError, Namespace
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from .. import catalog
from .._runtime.messages import printable
from ..catalog import CatalogTable, Entry, Plan
from ..catalog.backends.redis_server import is_url
from ..catalog.configuration.setup import Setup
from ..catalog.model.leases import is_held
from ..errors import ArgumentError, NoFilesError
from . import catalog_options as given
from .arguments import Commands, Parser, add_format, count
from .catalog_rows import ROW_COMMANDS
from .output import print_records

PLAN_FIELDS = ["table", "kind", "state", "folder", "from", "to", "files", "bytes"]


def _iso(nanoseconds: int | None) -> str | None:
    return None if nanoseconds is None else f"{np.datetime64(nanoseconds, 'ns')}Z"


def _full_name(table: CatalogTable) -> str:
    return given.full_name((table.database, table.name))


def _totals(entries: list[Entry]) -> tuple[Any, ...]:
    return (
        len(entries),
        sum(entry.row_count for entry in entries),
        sum(entry.size_bytes for entry in entries),
        _iso(min((entry.min_time for entry in entries), default=None)),
        _iso(max((entry.max_time for entry in entries), default=None)),
    )


def ls(options: Namespace) -> int:
    groups: dict[str, list[Entry]] = {}
    with given.open_catalog(options) as opened:
        for table in given.existing_tables(opened, options.table):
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


def query(options: Namespace) -> int:
    if len(dict(options.where or ())) < len(options.where or ()):
        raise ArgumentError("give --where once for a column, as COLUMN=LOW..HIGH")
    with given.open_catalog(options) as opened:
        (table,) = given.existing_tables(opened, options.table)
        entries = table.query(
            given.moment(options.after),
            given.moment(options.before),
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


def plan_records(table: CatalogTable, plans: Iterable[Plan], state: str) -> Iterator[Any]:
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
            if inputs and is_held(lease, time.time_ns()):
                yield Plan(id, inputs, lease.path, lease.layer, lease.kind)


def plans(options: Namespace) -> int:
    records: list[Any] = []
    with given.open_catalog(options) as opened:
        for table in given.existing_tables(opened, options.table):
            records += plan_records(table, _leased(table), "leased")
            records += plan_records(table, table._planner.waiting(), "due")
    return print_records(options.format, PLAN_FIELDS, records)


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


def maintain(options: Namespace) -> int:
    records: list[Any] = []
    with given.open_catalog(options) as opened:
        for table in given.existing_tables(opened, options.table):
            done = table.maintain(dry_run=options.dry_run)
            records += plan_records(table, done, "due" if options.dry_run else "done")
    print_records(options.format, PLAN_FIELDS, records)
    return 0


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
        yield "layer", f"{name}={folder}" + (f",{given.duration_text(ttl)}" if ttl else "")
    for delay, size in setup.policy.levels:
        yield "merge-level", f"{given.duration_text(delay)},{given.size_text(size)}"
    yield "grace", given.duration_text(setup.policy.grace)


def _configure(parser: Parser) -> None:
    given.add_catalog(parser)
    given.add_policy(parser)
    parser.add_argument(
        "--no-merges", action="store_true", help="store no merge levels, so that nothing is merged"
    )
    add_format(parser)


def _ls(parser: Parser) -> None:
    given.add_table(parser, "?")
    add_format(parser)


def _query(parser: Parser) -> None:
    given.add_table(parser)
    given.add_times(parser)
    add_format(parser)
    add = parser.add_argument
    add("--folder", help="such as date=2025-04-10 or date=2025-04-10/hour=14")
    add("--level", type=count, help="the merge level")
    add("--where", type=_where, action="append", help="COLUMN=VALUE or COLUMN=LOW..HIGH")
    add("--paths", action="store_true", help="print only where each file lies")


def _plans(parser: Parser) -> None:
    _ls(parser)
    given.add_policy(parser)


def _maintain(parser: Parser) -> None:
    _plans(parser)
    parser.add_argument("--dry-run", action="store_true", help="list what is due, and do nothing")


def _import(parser: Parser) -> None:
    parser.add_argument("source", help="a catalog's folder, or a Redis URL: ours or GigAPI's")
    given.add_catalog(parser)
    parser.add_argument(
        "--gigapi", action="store_true", help="read GigAPI's keys, even beside ours"
    )
    add_format(parser)


COMMANDS: Commands = {
    "ls": ("list the tables, or one table's folders", _ls, ls),
    "query": ("list the files that may hold some rows", _query, query),
    "plans": ("list the merges, moves and drops that are due or leased", _plans, plans),
    **ROW_COMMANDS,
    "maintain": ("carry out the merges, moves and drops that are due", _maintain, maintain),
    "configure": ("show the stored settings, or change them", _configure, configure),
    "import": ("copy another catalog's index into this one", _import, import_),
}
