"""Appends a log's changes to a catalog. Each commit also records how far its table has come."""

import base64
from collections.abc import Mapping, Sequence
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
from ...errors import ConflictError, FormatError
from ..decode.records import Where
from ..reader.engine import Engine
from ..reader.markers import find_markers
from ..reader.table_names import TableNames, check_known, marked_tables, tables_named
from . import checkpoints
from .checkpoints import CHECKPOINT, Definitions, checkpoint_at, read_checkpoint, resume
from .columns import FIRST_SLOTS, ChangeColumns, ColumnReader, spellings

COMMIT_BYTES = 32 << 20  # of the log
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

    def __init__(self, catalog: Catalog, name: str, engine: Engine) -> None:
        self._catalog, self.name, self._engine = catalog, name, engine
        parts = name.split(".", 1)
        self._names = [part if NAME.fullmatch(part) else quote(part, safe="") for part in parts]
        self.stored = self._table().checkpoints.get(CHECKPOINT)
        self._is_resumed = bool(self.stored)
        self.rows = 0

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

    def move_to(self, stop: int, rows: Any = None, key: str | None = None) -> None:
        """Commits the checkpoint, together with any rows that lead up to it."""
        before = read_checkpoint(self.stored) if self.stored else None
        mark = checkpoint_at(self._engine.index, self.name, stop, before)

        def advance(draft: Draft) -> None:
            if draft.checkpoints().get(CHECKPOINT) != self.stored:
                raise ConflictError(f"another export of {self.name} is running, or has just run")
            draft.state.setdefault("checkpoints", {})[CHECKPOINT] = base64.b64encode(mark).decode()
            draft.state["order"] = LOG_ORDER

        if rows is not None:
            appending.append(self._table(time_column="_time", key=key), rows, "parquet", advance)
        elif mark != self.stored:
            self._table()._store.update((), advance)
        self.stored = mark

    def append(self, changes: ChangeColumns, table: Table, stop: int) -> None:
        (key, schema), rows = self._key_and_schema(), pa.table(table)
        key = key or _key_of(self._engine, self.name)
        columns = _fitted(rows, changes.origins, schema)
        columns.setdefault(key, pa.nulls(len(rows)))
        self.move_to(stop, pa.table(columns).add_column(5, "_row", _row_numbers(rows)), key)
        self.rows += len(rows)


def _exported_before(catalog: Catalog) -> set[str]:
    tables = (catalog.table(db, name) for db in catalog.databases() for name in catalog.tables(db))
    marks = filter(None, (table.checkpoints.get(CHECKPOINT) for table in tables))
    return {read_checkpoint(mark).table for mark in marks}


def _export_range(engine: Engine, targets: Sequence[_Target], selection: range) -> None:
    """One commit for each table that changed, from one walk over the log."""
    survey = engine.survey(selection)
    markers = find_markers(engine, selection, {target.name for target in targets})
    changed = {*survey.maps, *(marker.table for marker in markers)}
    targets = [target for target in targets if target.name in changed]
    reader = ColumnReader(engine, [target.name for target in targets], survey, markers)
    for target in targets:
        target.check_names(reader.tables[target.name])
    tables = reader.read()

    def commit(target: _Target) -> None:
        if len(own := tables.pop(target.name)):
            target.append(reader.tables[target.name], own, selection.stop)

    list(in_order(commit, targets, 0))  # on threads, as much of a commit is waiting for the disk


def export(
    engine: Engine, catalog: Catalog, table: TableNames, start: Where | None, stop: Where | None
) -> dict[str, int]:
    definitions = Definitions(catalog, engine)
    engine = definitions.applied()
    index, starts = engine.index, checkpoints.read_starts(catalog)
    exported = _exported_before(catalog)
    pending = {name: each["checkpoint"] for each in starts.values() for name in each["tables"]}
    known = exported | pending.keys()
    names = tables_named(engine, table, known)
    check_known(engine, names and names - known)
    every = names or {*engine.survey().maps, *marked_tables(engine, known), *known}
    targets = [_Target(catalog, name, engine) for name in sorted(every)]
    last = index.bound(stop, len(index))
    starting: dict[int, list[_Target]] = {}  # by the first transaction that they lack
    for target in targets:
        stored = target.stored or pending.get(target.name)
        mark = read_checkpoint(stored)._replace(table=target.name) if stored else None
        first = resume(index, mark, start) if mark else min(index.bound(start, 0), last)
        if first is not None and first <= last:
            starting.setdefault(first, []).append(target)
    earliest = min(starting, default=last if known else min(index.bound(start, 0), last))
    if names is None:
        engine.check_rows_tell_all(range(earliest, last), None)
    for first, own in starting.items() if names else ():
        engine.check_rows_tell_all(range(first, last), [target.name for target in own])
    definitions.store(engine)
    if new := [target.name for target in targets if target.name not in known]:
        starts |= checkpoints.add_start(catalog, new, index, min(index.bound(start, 0), last))
    spans = index.transactions[earliest:last]
    steps = np.cumsum(spans["stop"] - spans["start"]) // COMMIT_BYTES
    cuts = sorted({*(earliest + np.flatnonzero(np.diff(steps)) + 1).tolist(), *starting, last})
    with Progress("Exporting", "transactions") as progress:
        for begin, end in pairwise(cuts):
            begun = [target for first, own in starting.items() if first <= begin for target in own]
            _export_range(engine, begun, range(begin, end))
            progress(end - earliest, last - earliest)
    for target in chain.from_iterable(starting.values()):
        target.move_to(last)
    exported |= {target.name for target in targets if target.stored}
    for key in [key for key, record in starts.items() if exported.issuperset(record["tables"])]:
        with suppress(KeyError):
            del catalog.kv[key]
    return {target.name: target.rows for target in targets}
