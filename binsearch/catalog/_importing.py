"""Brings a whole catalog into another: from either backend, or from GigAPI's Redis layout."""

__lazy_modules__ = ["binsearch.catalog.backends.redis_server"]

import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import Any

from ..errors import ArgumentError, ConflictError, Error, FormatError, KeyTypeError
from ._catalog import Catalog
from ._table import CatalogTable
from .backends.documents import entry_of, retired_of
from .backends.redis_server import Server
from .configuration.configured_table import FOLDERS, moved, moves_between
from .configuration.current import Configuration, store_settings
from .configuration.setup import Setup, check_present, locate
from .model.batch import checked
from .model.layers import BARE_LAYER
from .model.names import folder_of
from .model.partition import Retired
from .model.records import Entry
from .model.settings import find, text_in
from .model.store import Draft, Selection

Counts = dict[tuple[str, str], int]
GIGAPI_TIMES = ("min_time", "max_time", "chunk_time")
FILES_KEY = re.compile(rb"files:.*:date=[-\d]+", re.DOTALL)
DROP_KEY = re.compile(rb"drop:.*:(idle|processing)", re.DOTALL)


def _bring(
    table: CatalogTable, entries: list[Entry], retired: Iterable[Retired], state: Mapping[str, Any]
) -> int:
    """One commit. Doing it again changes nothing, and a table with other files is refused."""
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
            key = folder_of(each.entry.path), table._places.layers.check(each.entry.layer or "")
            draft.edit(key).do("retire", [each])

    table._store.update(batch.folders | {folder_of(each.entry.path) for each in queue}, apply)
    return len(entries)


def _successor(source: Setup, target: Configuration) -> Setup | None:
    """The setup of a target that is another index for the source's own folders, or their copies."""
    options = target.options
    redis = target.redis(options.url) if options.url else None
    in_redis = redis.read_settings() if redis else None
    found = find(options.folders)
    id = source.stored and source.stored.id
    is_taken = in_redis and in_redis.layers.roots and in_redis.id != id
    if found and found[1].id == id and found[0] != source.home:
        location = locate(options, found)
    elif source.folders and not source.home and not options.folders and not is_taken:
        location = locate(options, ("", source.stored) if source.stored else None)
    elif {*options.places} & {*source.folders.values()} or (
        not options.places and not is_taken and os.access(source.home, os.W_OK)
    ):
        location = locate(options, found) if options.layers else source.location
    else:
        return None
    if is_taken:
        raise ArgumentError(
            f"{target.label} holds another catalog's index; give this one its own ?prefix="
        )
    if not options.url and not source.redis and location.home == source.home:
        raise ArgumentError("the two catalogs share a folder, so there is nothing to import")
    check_present(location)
    texts = {location.home: text_in(location.home)} if location.home else {}
    return Setup(options, location, redis, in_redis, texts)


def copy(source: Catalog, target: Catalog) -> Counts:
    """Copies every table's index and the kv, but no data file. Gives each table's file count.

    Stop the source's writers first. Each table is one commit, and a copy can be run again. A
    target with the source's folders, or with none, becomes the index that every opener uses.
    """
    if not isinstance(source, Catalog) or not isinstance(target, Catalog):
        raise KeyTypeError("copy takes two catalogs, as binsearch.catalog.open gives them")
    target._configuration.check_open()
    tables, old = source._configuration.table_names(), source._configuration.current()
    successor = _successor(old, target._configuration)
    new = successor or target._configuration.current()
    if successor and new.in_redis and old.stored and new.in_redis.index_id == old.stored.index_id:
        return {names: len(source.table(*names).entries()) for names in tables}  # done before
    if not (old.redis or new.redis) and {*old.folders.values()} & {*new.folders.values()}:
        raise ArgumentError("the two catalogs share a folder, so there is nothing to import")
    options = target._configuration.options._replace(url=None)
    into, counts = Catalog(Configuration(options, pinned=new)), {}
    moves = moves_between(old.folders, new.folders) if successor else []
    for names in tables:
        view = source.table(*names)._store.read(Selection())
        entries = [moved(entry, moves) for entry in view.entries()]
        queue = (item for each in view.partitions.values() for item in each.retired.values())
        retired = [item._replace(entry=moved(item.entry, moves)) for item in queue]
        state = {name: value for name, value in view.state.items() if name != FOLDERS}
        counts[names] = _bring(into.table(*names), entries, retired, state)
    into.kv.update(source.kv)
    if successor or (counts and new.is_new):
        settings = new.as_settings(old.is_confirmed and old.layers.ttls == new.layers.ttls)
        if old.stored:
            levels, grace = old.stored.merge_levels, old.stored.grace
            settings = settings._replace(merge_levels=levels, grace=grace)
        if not store_settings(new, settings):
            raise ConflictError("the catalog's settings changed during the import; run it again")
    return counts


def _keys(server: Server, kind: str) -> set[bytes]:
    cursor, keys = None, set[bytes]()
    while cursor != b"0":
        cursor, more = server.command("SCAN", cursor or 0, "COUNT", 1000, "TYPE", kind)
        keys.update(more)
    return keys


def _read_gigapi(server: Server) -> dict[tuple[str, str], tuple[list[Entry], list[Retired]]]:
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
                layer = item.get("layer") or BARE_LAYER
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
    with closing(Server(url)) as server:
        tables = _read_gigapi(server)
        ours = re.compile(rb".*:commit:[0-9a-f]{16}")
        keys = [key for key in _keys(server, "string") if tables and not ours.fullmatch(key)]
        pairs = {key: server.command("GET", key) for key in keys if b":log:date=" not in key}
    counts = {names: _bring(target.table(*names), *tables[names], {}) for names in sorted(tables)}
    for key, value in pairs.items():
        if value is not None and not (key.endswith(b":settings") and b'"index_id"' in value):
            target.kv[key.decode(errors="backslashreplace")] = value
    return counts
