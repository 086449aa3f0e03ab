"""Brings a whole catalog into another: from either backend, or from GigAPI's Redis layout."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..errors import ArgumentError, ConflictError, Error, FormatError, KeyTypeError
from ._catalog import Catalog
from ._checks import checked
from ._documents import entry_of, retired_of
from ._names import folder_of
from ._partition import Retired
from ._records import Entry
from ._store import Draft, Want

Counts = dict[tuple[str, str], int]
GIGAPI_TIMES = ("min_time", "max_time", "chunk_time")
FILES_KEY = re.compile(rb"files:.*:date=[-\d]+", re.DOTALL)
DROP_KEY = re.compile(rb"drop:.*:(idle|processing)", re.DOTALL)


def _bring(
    target: Catalog,
    names: tuple[str, str],
    entries: list[Entry],
    retired: Iterable[Retired],
    state: Mapping[str, Any],
) -> int:
    """One commit. Doing it again changes nothing, and a table with other files is refused."""
    table = target.table(*names)
    batch = table._batch(entries, ())
    live = {(entry.layer, entry.path) for entry in entries}
    queue = [each for each in retired if (each.entry.layer, each.entry.path) not in live]
    known = live | {(each.entry.layer, each.entry.path) for each in queue}
    others = [entry for entry in table.entries() if (entry.layer, entry.path) not in known]
    if others:
        raise ConflictError(
            f"{table!r} has files that the source lacks, such as {others[0].path!r}, and "
            "their rows could be doubled; import into a table that is empty"
        )

    def apply(draft: Draft) -> None:
        draft.state.update(state)
        batch.apply(draft)
        for each in queue:
            key = folder_of(each.entry.path), target._layers.check(each.entry.layer or "")
            draft.edit(key).do("retire", [each])

    table._store.update(batch.folders | {folder_of(each.entry.path) for each in queue}, apply)
    return len(entries)


def copy(source: Catalog, target: Catalog) -> Counts:
    """Copies every table's index and the kv, but no data file. Gives each table's file count.

    Stop the source's writers first. Each table is one commit, and a copy can be run again.
    """
    from ._json import JsonStore

    if not isinstance(source, Catalog) or not isinstance(target, Catalog):
        raise KeyTypeError("copy takes two catalogs, as binsearch.catalog.open gives them")
    is_json = all(isinstance(each._store, JsonStore) for each in (source, target))
    if is_json and {*source._layers.roots.values()} & {*target._layers.roots.values()}:
        raise ArgumentError("the two catalogs share a folder, so there is nothing to import")
    counts = {}
    for database in source.databases():
        for name in source.tables(database):
            view = source.table(database, name)._store.read(Want())
            partitions = view.partitions.values()
            entries = [entry for each in partitions for entry in each.entries.values()]
            retired = [item for each in partitions for item in each.retired.values()]
            counts[database, name] = _bring(target, (database, name), entries, retired, view.state)
    target.kv.update(source.kv)
    return counts


def _keys(server: Any, kind: str) -> Iterator[bytes]:
    cursor, seen = b"0", set[bytes]()
    while True:
        cursor, keys = server.command("SCAN", cursor, "COUNT", 1000, "TYPE", kind)
        yield from set(keys) - seen
        seen.update(keys)
        if cursor == b"0":
            return


def _read_gigapi(server: Any) -> dict[tuple[str, str], tuple[list[Entry], list[Retired]]]:
    """Names come from the values, as GigAPI's keys do not escape their colons."""
    tables: dict[tuple[str, str], tuple[list[Entry], list[Retired]]] = {}
    commands: list[tuple[Any, ...]] = [
        ("HVALS", key) for key in filter(FILES_KEY.fullmatch, _keys(server, "hash"))
    ]
    drops = [("LRANGE", key, 0, -1) for key in filter(DROP_KEY.fullmatch, _keys(server, "list"))]
    for command in [*commands, *drops]:
        texts = server.command(*command)
        try:
            for item in map(json.loads, texts):
                entries, retired = tables.setdefault((item["database"], item["table"]), ([], []))
                layer = item.get("layer") or "default"
                if command[0] == "LRANGE":
                    retired += filter(None, [retired_of(item, layer)])
                    continue
                item |= {name: int(item[f"str_{name}"]) for name in GIGAPI_TIMES}
                # Lua writes large numbers with an exponent, and an empty map as a list.
                item |= {name: int(item.get(name, 0)) for name in ("size_bytes", "row_count")}
                item |= {name: _trusted(item.get(name)) for name in ("min", "max")}
                entries += checked([entry_of(item, layer)], layer, 0)
        except (Error, ValueError, LookupError, TypeError, AttributeError) as error:
            key = command[1].decode(errors="replace")
            raise FormatError(f"{server.label}: the key {key!r} is damaged: {error!r}") from None
    return tables


def _trusted(bounds: Any) -> dict[str, Any] | None:
    """Lua kept only 14 digits, so a bound that may have been rounded inward is left out."""
    if not bounds:
        return None

    def may_be_rounded(value: Any) -> bool:
        is_number = isinstance(value, (int, float))
        return is_number and (abs(value) >= 1e14 or float(f"{value:.12g}") != value)

    return {name: value for name, value in bounds.items() if not may_be_rounded(value)}


def import_gigapi(url: str, target: Catalog) -> Counts:
    """Reads GigAPI's Redis layout, without changing it: files, pending drops and kv pairs.

    Every plain string key counts as a kv pair. Gives each table's file count.
    """
    from ._redis_server import Server

    server = Server(url)
    try:
        tables = _read_gigapi(server)
        ours = re.compile(rb".*:commit:[0-9a-f]{16}")
        keys = [key for key in _keys(server, "string") if tables and not ours.fullmatch(key)]
        pairs = {key: server.command("GET", key) for key in keys if b":log:date=" not in key}
    finally:
        server.close()
    counts = {names: _bring(target, names, *files, {}) for names, files in sorted(tables.items())}
    for key, value in pairs.items():
        if value is not None:
            target.kv[key.decode(errors="backslashreplace")] = value
    return counts
