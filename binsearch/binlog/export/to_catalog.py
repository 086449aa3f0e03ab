"""Appends a log's changes to a catalog. Each commit also records how far its table has come."""

import base64
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain, pairwise
from typing import Any
from urllib.parse import quote

import numpy as np

from ..._runtime.messages import option
from ..._runtime.parallel import in_order
from ..._runtime.progress import Progress
from ..._table.table import Table
from ...catalog import Catalog, CatalogTable
from ...catalog.model.names import NAME
from ...catalog.model.store import ONLY_STATE, Draft
from ...catalog.rows import appending, pa, table_schema
from ...errors import ArgumentError, ConflictError, FormatError
from ..decode.gtids import GtidSet
from ..decode.records import Where
from ..live.following import Follower, first_after
from ..live.origin import Origin, Place
from ..reader.engine import Engine
from ..reader.filters import Filters
from ..reader.index import Index, narrowed
from ..reader.markers import wanted_markers
from ..reader.table_names import TableNames, check_known, is_named, marked_tables, tables_named
from . import checkpoints
from .checkpoints import CHECKPOINT, Checkpoint, Definitions, checkpoint_at, read_checkpoint, resume
from .columns import FIRST_SLOTS, ChangeColumns, ColumnReader, spellings

COMMIT_BYTES = 32 << 20  # of the log
COMMIT_SECONDS = 1  # between two commits, while it follows
LOG_ORDER = ["_file", "_position", "_row"]
OUR_COLUMNS = {*FIRST_SLOTS, "_row"}


def _fitted(rows: Any, origins: Mapping[str, str], stored: Any) -> dict[str, Any]:
    """A column whose type the table cannot take continues as name#2, as within one log."""
    columns: dict[str, Any] = {}
    types, own = dict(zip(stored.names, stored.types)), set(origins.values())
    for ours, values in zip(rows.schema.names, rows.columns):
        origin = origins.get(ours)
        for name in spellings(origin) if origin else [ours]:
            is_taken = name in columns or name in OUR_COLUMNS or (name != origin and name in own)
            if not is_taken and (name not in types or table_schema.can_hold(types[name], values)):
                break
        columns[name] = values
    return columns


def _row_numbers(rows: Any) -> Any:
    """Counts the rows of each transaction from 0."""
    files = rows["_file"].combine_chunks().indices.to_numpy()
    numbers, is_first = np.arange(len(rows)), np.ones(len(rows), bool)
    is_first[1:] = (np.diff(rows["_position"].to_numpy()) | np.diff(files)) != 0
    return pa.array(numbers - np.maximum.accumulate(numbers * is_first))


def _key_of(engine: Engine, name: str) -> str:
    """The first column of the primary key, also for a table that has only markers so far."""
    versions = engine.versions(name, engine.survey())
    keys = [each.names[each.table.key[0]] for each in versions if each.table.key]
    if not versions:
        database, table = name.split(".", 1)
        if defined := engine.schema.at((database, table), len(engine.index.with_ddl)):
            keys = [column.name for column in defined.columns if column.is_key]
    return keys[0] if keys and keys[0] not in OUR_COLUMNS else "_time"


class _Target:
    """The catalog's table for one table of the log."""

    def __init__(self, catalog: Catalog, name: str, filters: str) -> None:
        self._catalog, self.name, self._filters = catalog, name, filters
        parts = name.split(".", 1)
        self._names = [part if NAME.fullmatch(part) else quote(part, safe="") for part in parts]
        self.stored = self._table().checkpoints.get(CHECKPOINT)
        self._is_resumed = bool(self.stored)
        self._mark = read_checkpoint(self.stored) if self.stored else None
        if self._mark and self._mark.filters != filters:
            raise ArgumentError(
                f"{name} was exported with other filters, so it would lack changes; pass the same "
                "ops, where, gtids and thread_id, or use another catalog"
            )
        self.ahead = GtidSet()  # which another server has given, and this log may yet have
        self.rows = 0

    def resume(self, engine: Engine, start: Where | None, pending: str | None) -> int | None:
        """The first transaction that it lacks. None if the whole log is older."""
        index = engine.index
        mark = self._mark or (
            read_checkpoint(pending)._replace(table=self.name) if pending else None
        )
        if not mark:
            return index.bound(start, 0)
        first: int | None
        if not checkpoints.is_of_another_server(index, mark):
            first = resume(index, mark, start)
        else:
            try:
                first = first_after(engine, mark.place, f"the export of {self.name}")
            except ArgumentError:
                if not isinstance(start, (str, tuple)) or not (
                    mark.place.gtids or GtidSet()
                ) & index.executed(len(index)):
                    raise
                first = index.bound(start, 0)
            begun = index.files[0]
            moved = {"file": begun.name, "first_event": begun.first_event, "earlier": {}}
            self._mark = mark._replace(**moved, failovers=mark.failovers + 1)  # type: ignore[arg-type]
        if first is not None and (done := mark.place.gtids):
            self.ahead = done - index.executed(first)
        return first

    def _table(self, **settings: Any) -> CatalogTable:
        return self._catalog.table(self._names[0], self._names[1], **settings)

    def _key_and_schema(self) -> tuple[str | None, Any]:
        state = self._table()._store.read(ONLY_STATE).state
        return state.get("key"), table_schema.from_text(state.get("schema", ""))

    def check_names(self, changes: ChangeColumns) -> None:
        """Values with no names would go to new columns, and leave nulls in their own."""
        if not self._is_resumed or all(version.has_names for version in changes.shapes):
            return
        stored = set(self._key_and_schema()[1].names)
        if stored - OUR_COLUMNS and "@1" not in stored:
            raise FormatError(
                f"the names of the columns of {self.name} are unknown in this log, so its values "
                "cannot join those in the catalog; include the file with its CREATE statement, or "
                f"pass {option('schema')} with a new dump"
            )

    def move_to(self, index: Index, stop: int, rows: Any = None, key: str | None = None) -> None:
        """Commits the checkpoint, together with any rows that lead up to it."""
        mark = checkpoint_at(index, self.name, stop, self._mark, self.ahead, self._filters)

        def advance(draft: Draft) -> None:
            if draft.checkpoints().get(CHECKPOINT) != self.stored:
                raise ConflictError(f"another export of {self.name} is running, or has just run")
            draft.state.setdefault("checkpoints", {})[CHECKPOINT] = base64.b64encode(mark).decode()
            draft.state["order"] = LOG_ORDER

        if rows is not None:
            appending.append(self._table(time_column="_time", key=key), rows, "parquet", advance)
        elif mark != self.stored:
            self._table()._store.update((), advance)
        self.stored, self._mark = mark, read_checkpoint(mark)

    def append(self, engine: Engine, changes: ChangeColumns, table: Table, stop: int) -> None:
        (key, schema), rows = self._key_and_schema(), pa.table(table)
        key = key or _key_of(engine, self.name)
        columns = _fitted(rows, changes.origins, schema)
        columns.setdefault(key, pa.nulls(len(rows)))
        if self._mark and self._mark.failovers:  # so that the names still rise
            files, prefix = rows["_file"].combine_chunks(), f"~{self._mark.failovers:04}/"
            names = pa.array([prefix + name for name in files.dictionary.to_pylist()])
            columns["_file"] = names.take(files.indices)
        numbered = pa.table(columns).add_column(5, "_row", _row_numbers(rows))
        self.move_to(engine.index, stop, numbered, key)
        self.rows += len(rows)


def _checkpoints_of(catalog: Catalog) -> dict[str, Checkpoint]:
    tables = (catalog.table(db, name) for db in catalog.databases() for name in catalog.tables(db))
    marks = filter(None, (table.checkpoints.get(CHECKPOINT) for table in tables))
    return {mark.table: mark for mark in map(read_checkpoint, marks)}


def _export_range(engine: Engine, targets: Sequence[_Target], numbers: range) -> None:
    """One commit for each table that changed, from one walk over the log as a rule."""
    alike: dict[str, list[_Target]] = {}
    for target in targets:
        alike.setdefault(str(target.ahead), []).append(target)
    for own in alike.values():
        selection = engine.narrow(narrowed(numbers, ~engine.index.are_among(numbers, own[0].ahead)))
        names = {target.name for target in own}
        engine.check_where(selection, names, must_fit=False)
        survey, markers = engine.survey(selection), wanted_markers(engine, selection, names)
        changed = {*survey.maps, *(marker.table for marker in markers)}
        reader = ColumnReader(engine, sorted(names & changed), survey, markers)
        _commit(engine, [target for target in own if target.name in changed], reader, numbers.stop)


def _commit(engine: Engine, targets: Sequence[_Target], reader: ColumnReader, stop: int) -> None:
    for target in targets:
        target.check_names(reader.tables[target.name])
    tables = reader.read()

    def commit(target: _Target) -> None:
        if len(own := tables.pop(target.name)):
            target.append(engine, reader.tables[target.name], own, stop)

    list(in_order(commit, targets, 0))  # on threads, as much of a commit is waiting for the disk


class Export:
    def __init__(
        self, origin: Origin, catalog: Catalog, table: TableNames, filters: Filters
    ) -> None:
        self._origin, self._catalog, self._filters = origin, catalog, filters
        is_one = isinstance(table, str) or not isinstance(table, Iterable)
        self._table: Any = table if table is None else [table] if is_one else list(table)
        self._targets: dict[str, _Target] = {}

    @property
    def rows(self) -> dict[str, int]:
        return {name: self._targets[name].rows for name in sorted(self._targets)}

    def places(self) -> list[Place]:
        """Where the log is needed from. Other tables than before may need all of it."""
        if self._table not in checkpoints.covered(self._catalog):
            return []
        starts = checkpoints.read_starts(self._catalog).values()
        marks = [read_checkpoint(each["checkpoint"]) for each in starts]
        own = _checkpoints_of(self._catalog).items()
        marks += [mark for name, mark in own if self._table is None or is_named(name, self._table)]
        return [mark.place for mark in marks]

    def _target(self, name: str) -> _Target:
        if name not in self._targets:
            self._targets[name] = _Target(self._catalog, name, self._filters.digest)
        return self._targets[name]

    def _forget_starts(self, starts: Mapping[str, Any], exported: Collection[str]) -> None:
        done = {*exported, *(name for name, own in self._targets.items() if own.stored)}
        for key in [key for key, record in starts.items() if done.issuperset(record["tables"])]:
            with suppress(KeyError):
                del self._catalog.kv[key]

    def catch_up(self, engine: Engine, start: Where | None, stop: Where | None) -> Engine | None:
        """Brings each table from its checkpoint to the stop. None if one is past it already."""
        catalog = self._catalog
        definitions = Definitions(catalog, engine)
        engine = definitions.applied().filtered(self._filters)
        index, starts = engine.index, checkpoints.read_starts(catalog)
        exported = _checkpoints_of(catalog).keys()
        pending = {name: each["checkpoint"] for each in starts.values() for name in each["tables"]}
        known = exported | pending.keys()
        names = tables_named(engine, self._table, known)
        check_known(engine, names and names - known)
        every = names or {*engine.survey().maps, *marked_tables(engine, known), *known}
        targets = list(map(self._target, sorted(every)))
        last = index.bound(stop, len(index))
        starting: dict[int, list[_Target]] = {}  # by the first transaction that they lack
        for target in targets:
            first = target.resume(engine, start, pending.get(target.name))
            if first is not None and (first <= last or target.name not in known):
                starting.setdefault(min(first, last), []).append(target)
        earliest = min(starting, default=last if known else min(index.bound(start, 0), last))
        if names is None:
            engine.check_rows_tell_all(engine.narrow(range(earliest, last)), None)
        for first, own in starting.items() if names else ():
            engine.check_rows_tell_all(engine.narrow(range(first, last)), [t.name for t in own])
        engine.check_where(range(earliest, last), names)
        definitions.store(engine)
        if new := [target.name for target in targets if target.name not in known]:
            starts |= checkpoints.add_start(catalog, new, index, min(index.bound(start, 0), last))
        spans = index.transactions[earliest:last]
        steps = np.cumsum(spans["stop"] - spans["start"]) // COMMIT_BYTES
        cuts = sorted({*(earliest + np.flatnonzero(np.diff(steps)) + 1).tolist(), *starting, last})
        with Progress("Exporting", "transactions") as progress:
            for begin, end in pairwise(cuts):
                begun = [each for first, own in starting.items() if first <= begin for each in own]
                _export_range(engine, begun, range(begin, end))
                progress(end - earliest, last - earliest)
        moved = list(chain.from_iterable(starting.values()))
        list(in_order(lambda target: target.move_to(index, last), moved, 0))
        self._forget_starts(starts, exported)
        if self._origin.knows_definitions:
            checkpoints.note_covered(catalog, self._table)
        return engine if len(moved) == len(targets) else None

    def _add(self, engine: Engine, numbers: range, ahead: GtidSet) -> None:
        """The transactions follow those that every table has."""
        names = tables_named(engine, self._table, self._targets, checks=False)
        engine.check_rows_tell_all(engine.narrow(numbers), names)
        changed = {*engine.survey().maps, *marked_tables(engine, self._targets)}
        new = sorted(name for name in changed - self._targets.keys() if not names or name in names)
        starts = (
            checkpoints.add_start(self._catalog, new, engine.index, numbers.start) if new else {}
        )
        for target in map(self._target, new):
            target.ahead = ahead
        _export_range(engine, list(self._targets.values()), numbers)
        for name in new:
            self._targets[name].move_to(engine.index, numbers.stop)
        self._forget_starts(starts, ())

    def _settle(self, engine: Engine) -> None:
        """Moves the checkpoints of quiet tables too, so that their files may be purged."""
        for target in self._targets.values():
            target.move_to(engine.index, len(engine.index))

    def _caught_up(self, engine: Engine, start: Where | None) -> Engine:
        if not (caught := self.catch_up(engine, start, None)):
            raise ArgumentError(
                "the catalog has come further than this log, so it cannot follow it"
            )
        return caught

    def follow(self, start: Where | None) -> None:
        """Runs until it is interrupted."""
        while True:
            engine = self._caught_up(self._origin.snapshot(self.places()), start)
            follower, start = Follower(self._origin, engine, COMMIT_SECONDS), None
            self._follow(follower)

    def _follow(self, follower: Follower) -> None:
        """Returns at a new file in a folder, where the catalog must note the definitions."""
        name = follower.engine.files[-1].name
        for engine, numbers, before in follower.steps(lambda: self._settle(follower.engine)):
            if before:
                follower.engine = self._caught_up(engine, None)
            elif numbers:
                self._add(engine, numbers, follower.ahead)
            if name != (name := engine.files[-1].name):
                self._settle(engine)
                if not self._origin.knows_definitions:
                    return
