"""The right side of a join: a table that is sorted by the columns that are joined on."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from ..._search.key import Part, resolve_key
from ..._storage.listing import is_shards
from ...errors import ArgumentError, KeyTypeError, NotSortedError
from ..opening import open as open_table
from ..table import Table
from .left import collected

type On = str | Sequence[str] | Mapping[Any, str] | None


def pairs_of(on: On, default: Any) -> dict[Any, Any]:
    """From left's names to right's. The default is a key as `Table.key` has it."""
    names = default if on is None else on
    if not isinstance(names, Mapping):
        names = list(names) if isinstance(names, (list, tuple)) else [names]
        if not all(isinstance(name, str) for name in names):
            raise ArgumentError(f"on must name the columns to join on, and {names!r} does not")
    pairs = dict(names) if isinstance(names, Mapping) else dict(zip(names, names))
    if not pairs or len(set(pairs.values())) < len(names):
        raise ArgumentError(f"on must name each column once, and not be empty: {on!r}")
    return pairs


def opened(right: Any, on: On) -> Table:
    """Shards are put in order of the columns that are joined on, if they have no key that fits."""
    if isinstance(right, Table):
        return right
    if hasattr(right, "_rows_with_keys"):
        raise KeyTypeError("only join takes a catalog's table; pass its read() for some time")
    table = open_table(source := collected(right))
    if on is None or not is_shards(source):
        return table
    names = list(pairs_of(on, None).values())
    is_fitting = set(table._searcher.part_names[: len(names)]) == set(names)
    return table if is_fitting else open_table(source, names)


def in_key_order(pairs: dict[Any, Any], table: Table, fixed: int) -> dict[Any, Any]:
    """Columns that match exactly may come in any order, so they take that of the table's key."""
    key, items = [part.position for part in table._searcher.parts], list(pairs.items())
    exact = {table._reader.position(own): (name, own) for name, own in items[: len(items) - fixed]}
    if exact.keys() != set(key[: len(exact)]):
        return pairs
    return dict([*map(exact.__getitem__, key[: len(exact)]), *items[len(exact) :]])


def sorted_by(
    table: Table, names: Sequence[Any], *, is_whole_key: bool, must_rise: bool
) -> Table | None:
    """The table itself if its key serves, or else its rows under that key, if they are in order."""
    parts = resolve_key(table._reader, list(names))
    own: Sequence[Part] = table._searcher.parts
    is_own = tuple(own if is_whole_key else own[: len(parts)]) == parts
    for candidate in [table] * is_own + ([] if tuple(own) == parts else [table._keyed(parts)]):
        with suppress(NotSortedError):
            if not (candidate._searcher.prepare().descending and must_rise):
                return candidate
    return None
