"""The changes of one row, followed through changes of its key."""

import numbers
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ..._runtime.messages import option
from ...errors import ArgumentError, ColumnError, KeyTypeError
from ..decode.records import Change
from ..schema.conditions import wanted as wanted_value
from .engine import Engine
from .index import Selection
from .markers import find_markers

Key = tuple[Any, ...]


def _kind(value: Any) -> Any:
    """Values compare only within a kind: numbers, naive times, aware times, or another class."""
    if hasattr(value, "hour"):
        return getattr(value, "tzinfo", None) is None
    return numbers.Number if isinstance(value, numbers.Number) else type(value).__mro__[-2]


def _keys(
    changes: Iterator[Change], key: Mapping[str, Any]
) -> Iterator[tuple[Change, Key | None, Key | None]]:
    """Each change with its row's key before and after it."""
    for change in changes:
        first = change.new if change.old is None else change.old
        if first is None:  # a marker
            yield change, None, None
            continue
        try:
            own = tuple([first[name] for name in key])
        except KeyError as error:
            raise ColumnError(
                f"the change at {change.position} lacks the column {error}; it has {list(first)}. "
                f"For unknown names, pass {option('schema')} or a later start"
            ) from None
        after = None if change.new is None else tuple(map(change.new.get, key, own))
        yield change, None if change.old is None else own, after


def _check_kinds(key: Mapping[str, Any], found: Key) -> None:
    for (name, ours), theirs in zip(key.items(), found):
        if None not in (ours, theirs) and _kind(ours) != _kind(theirs):
            raise KeyTypeError(f"the column {name!r} holds values such as {theirs!r}, not {ours!r}")


def narrowing(
    engine: Engine, selection: Selection, names: frozenset[str], key: Mapping[str, Any]
) -> dict[str, Any]:
    """A `where` that keeps every change with this key, or else an empty one.

    It has one column, as an update may log only the part of a key that it changes.
    """
    if not isinstance(key, Mapping) or not key:
        raise ArgumentError("key must be a dict such as {'id': 7}")
    name, value = next(iter(key.items()))
    if type(value) not in (int, str, bytes) or find_markers(engine, selection, names):
        return {}
    survey = engine.survey(selection)
    for version in (own for table in names for own in engine.versions(table, survey)):
        # Every image that finds a row has its primary key.
        primary = {version.names[at]: at for at in version.table.key or ()}
        if not key.keys() <= primary.keys():
            return {}
        column, format = version.table.columns[primary[name]], version.formats[primary[name]]
        if (format == "U") != (type(value) is str) or not wanted_value(value, column, format):
            return {}
    return {name: value}


def history(
    changes: Callable[..., Iterator[Change]], key: Mapping[str, Any], where: Mapping[str, Any]
) -> list[Change]:
    wanted, found = tuple(key.values()), list[Change]()
    has_moved = has_markers = False
    last: Key | None = None
    for change, before, after in _keys(changes(where=where), key):
        last = before or after or last
        has_markers |= before is None and after is None and bool(found)
        if wanted in (before, after):
            found.append(change)
            has_moved |= None not in (before, after) and before != after
    if not found and last:
        _check_kinds(key, last)
    return _followed(changes, key) if has_moved or has_markers else found


def _followed(changes: Callable[[], Iterator[Change]], key: Mapping[str, Any]) -> list[Change]:
    """Where a row came from is known only afterwards, so each change first gets its row's number.

    A marker counts if it ends a chosen row, or may bring another with the key.
    """
    wanted = tuple(key.values())
    live: dict[Key | None, int] = {}
    rows, chosen = [], set()
    for at, (change, before, after) in enumerate(_keys(changes(), key)):
        row = live.pop(before, at)
        if after is not None:
            live[after] = row
        rows.append(row)
        if wanted in (before, after):
            chosen.add(row)
        elif before is None and after is None:
            may_bring = change.op == "rename_new" and bool(chosen)
            if may_bring or not chosen.isdisjoint(live.values()):
                chosen.add(row)
            live = {wanted: row} if may_bring else {}
    return [change for change, row in zip(changes(), rows) if row in chosen]
