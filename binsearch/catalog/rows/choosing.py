"""Which of a table's files may hold some rows, and what tells those rows from the others."""

from collections.abc import Callable, Sequence, Set
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from ..._columns import gather, pyarrow_bridge
from ..._columns.column import Column
from ..._search.queries import as_parts
from ...errors import ArgumentError, ColumnError, NoFilesError
from ..backends.json_catalog import SHARED
from ..index.table_index import BY_HAND, IN_ORDER, WATCHED, TableIndex, entries_during
from ..model.bounds import bounds_of, changed_among, may_have_changed, may_hold
from ..model.records import Entry
from ..model.store import Selection, View
from ..model.times import EARLIEST, LATEST, clamped
from . import table_schema
from .data_files import Columns
from .predicates import Condition, Keys, Period, Tuples


class Wanted(NamedTuple):
    """Keys as a caller gives them: a part for each of the first columns."""

    columns: Sequence[str]
    parts: Sequence[Any]

    @classmethod
    def of(cls, column: Any, keys: Any) -> Wanted:
        if not isinstance(column, (tuple, list)):
            column, is_listed = (
                [column],
                isinstance(keys, (tuple, Set)) or hasattr(keys, "__next__"),
            )
            keys = (list(keys) if is_listed else keys,)
        if not column or len({*column}) < len(column):
            raise ArgumentError(f"column must name each column once, not {column!r}")
        keys = as_parts(list(keys) if isinstance(keys, Set) else keys, column)
        parts = keys if isinstance(keys, tuple) else (keys,)
        if not 0 < len(parts) <= len(column):
            raise ArgumentError(f"the keys have {len(parts)} parts, for the columns {column!r}")
        return cls(
            column, [_as_arrow(part) if isinstance(part, Column) else part for part in parts]
        )


def _as_arrow(keys: Column) -> Any:
    return pyarrow_bridge.to_chunked(gather.take(keys, None))


def persistently[Result](table: TableIndex, attempt: Callable[[bool], Result]) -> Result:
    """attempt(thorough) is first made without asking every file for its columns."""
    thorough = False
    while True:
        try:
            return attempt(thorough)
        except ColumnError:
            if thorough:
                raise
            thorough = True
        except NoFilesError as error:  # if merged and dropped meanwhile, its rows are elsewhere
            path = getattr(error, "path", None)
            if path is None or path in map(table._places.of, table.entries()):
                raise


def _with_changed(table: TableIndex, view: View, entries: list[Entry]) -> list[Entry]:
    """Registered files that have changed come last, and without their bounds."""
    if not view.state.get(WATCHED):
        return entries
    places = table._places
    suspects = table._store.read(Selection(pruner=partial(may_have_changed, places))).entries()
    unbounded: dict[str, Any] = dict.fromkeys(["min_time", "max_time", "min", "max"])
    changed = [
        entry._replace(**unbounded)
        for entry in sorted(changed_among(suspects, places), key=IN_ORDER)
    ]
    sources = {entry.source for entry in changed}
    return [e for e in entries if e.source not in sources] + changed


class Chosen:
    """The files of a range of time, in one snapshot of the table."""

    def __init__(self, table: TableIndex, columns: Columns, after: int, before: int) -> None:
        self.is_described = columns.roles.time == columns.roles.described
        if not self.is_described:
            columns = Columns(table, table._store.read(Selection()), None, columns.is_asked)
        self.columns, self.leading = columns, [columns.roles.time]
        self.entries: list[Entry] = []
        self.period: Period | None = None
        if columns.schema.names:
            self._choose(table, columns.view, after, before)
            self._limit(after, before)

    @classmethod
    def during(cls, table: TableIndex, after: int, before: int, thorough: bool) -> Chosen:
        view = table._store.read(Selection(clamped(after), clamped(before)))
        sample = None if thorough else (after, before)
        return cls(table, Columns(table, view, sample, thorough), after, before)

    @classmethod
    def for_other_readers(cls, table: TableIndex, after: int, before: int) -> Chosen:
        """These cannot try again, so the files are asked for their columns now if need be."""
        view = table._store.read(Selection(clamped(after), clamped(before)))
        is_known = "schema" in view.state and not {BY_HAND, SHARED} & view.state.keys()
        sample = (after, before) if "schema" in view.state else None
        chosen = cls(table, Columns(table, view, sample, not is_known), after, before)
        if not chosen.columns.schema.names:
            raise NoFilesError(f"{table!r} has no rows, so its columns are unknown")
        return chosen

    def _choose(self, table: TableIndex, view: View, after: int, before: int) -> None:
        if self.is_described or (after, before) == (EARLIEST, LATEST):
            entries = entries_during(view, after, before)
        else:
            ranges = {self.columns.roles.time: (after, before)}
            entries = [entry for entry in entries_during(view) if may_hold(entry, ranges)]
        self.entries = _with_changed(table, view, entries)

    def _limit(self, after: int, before: int) -> None:
        columns, time = self.columns, self.columns.roles.time
        tick = table_schema.time_tick(columns.schema, time, columns.label)
        period = Period(time, tick, after, before)
        self.period = None if period.covers(EARLIEST, LATEST) else period

    def period_for(self, entries: Sequence[Entry]) -> Period | None:
        """None where every row of these files lies in it."""
        period = self.period
        is_inside = (
            period is None or (period.covers(e.min_time, e.max_time) and not e.source)
            for e in entries
        )
        return None if self.is_described and all(is_inside) else period

    def condition(self, part: slice) -> Condition | None:
        """For those of the entries. None where all their rows are wanted."""
        period = self.period_for(self.entries[part])
        return Condition(period) if period else None


class ChosenByKeys(Chosen):
    def __init__(
        self, table: TableIndex, wanted: Wanted, after: int, before: int, thorough: bool
    ) -> None:
        self.leading, self.entries, self.period = list(wanted.columns), [], None
        while True:
            columns = self.columns = Columns(table, thorough=thorough)
            self.is_described = columns.roles.time == columns.roles.described
            if not columns.schema.names:
                return
            fields = [table_schema.field_of(columns.schema, n, columns.label) for n in self.leading]
            parts = [
                Keys.of(f.name, k, f.type, columns.label) for f, k in zip(fields, wanted.parts)
            ]
            view = columns.view if columns.is_asked else self._pruned(table, parts, after, before)
            if view.state.get("schema", "") == columns.text:  # or the keys may need another type
                break
        self._choose(table, view, after, before)
        if (after, before) != (EARLIEST, LATEST):
            self._limit(after, before)
        self._tuples = [Tuples(parts, wanted.parts)] if parts[1:] else []
        # Files are sorted by the table's key, so that part finds rows soonest.
        self._keys = next((part for part in parts if part.column == columns.roles.key), parts[0])
        routes = {part.column: self._route(part) for part in parts}
        is_hit = np.all([stops > starts for starts, stops in routes.values()], axis=0)
        self.entries = list(compress(self.entries, is_hit.tolist()))
        self._starts, self._stops = (ends[is_hit] for ends in routes[self._keys.column])

    def _pruned(self, table: TableIndex, parts: Sequence[Keys], after: int, before: int) -> View:
        def prune(summaries: Sequence[str]) -> list[bool]:
            return list(map(all, zip(*(part.prune(summaries) for part in parts))))

        times = (clamped(after), clamped(before)) if self.is_described else (EARLIEST, LATEST)
        return table._store.read(Selection(*times, pruner=prune))

    def _route(self, keys: Keys) -> tuple[Any, Any]:
        is_time = keys.column == self.columns.roles.described
        return keys.route([e[1:3] if is_time else bounds_of(e, keys.column) for e in self.entries])

    def condition(self, part: slice) -> Condition:
        keys = self._keys.part(int(self._starts[part].min()), int(self._stops[part].max()))
        period = self.period and self.period_for(self.entries[part])
        return Condition(keys, [*filter(None, [period]), *self._tuples])
