"""Appends a log's changes to a catalog. Each commit also records how far its table has come."""

import base64
import json
import re
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote

import numpy as np

from .._progress import Progress
from ..catalog import Catalog, CatalogTable, _adding, _schema
from ..catalog._arrow import pa
from ..catalog._batch import checkpoints_of
from ..catalog._names import NAME
from ..catalog._snapshot import Columns
from ..catalog._store import Draft
from ..errors import ArgumentError, ConflictError, FormatError
from ._files import NUMBERED
from ._index import Index
from ._records import Position, Where

if TYPE_CHECKING:
    from ._log import Binlog

CHECKPOINT = "binlog"
CHECKPOINT_VERSION = 1
COMMIT_BYTES = 32 << 20  # of the log
REMEMBERED_FILES = 100
LOG_ORDER = ["_file", "_position", "_row"]


class Mark(NamedTuple):
    """All changes of `table` before this place have been stored."""

    version: int
    table: str
    file: str
    offset: int
    first_event: str  # tells the file from another of the same name
    is_closed: bool  # nothing follows in this file
    earlier: dict[str, str]  # the first events of some files before it


def _first_event(index: Index, number: int) -> str:
    return index.files[number].contents.read(4, 13).hex()


def _mark_at(index: Index, table: str, number: int, before: Mark | None) -> bytes:
    last = index.files[-1]
    is_end = number == len(index)
    place = Position(last.name, last.complete) if is_end else index.position(number)
    at = index.file_number(place)
    earlier = {**before.earlier, before.file: before.first_event} if before else {}
    earlier |= {file.name: _first_event(index, n) for n, file in enumerate(index.files[: at + 1])}
    first_event = earlier.pop(place.file)
    earlier = dict(list(earlier.items())[-REMEMBERED_FILES:])
    is_closed = is_end and last.is_closed
    mark = Mark(CHECKPOINT_VERSION, table, *place, first_event, is_closed, earlier)
    return json.dumps(mark._asdict()).encode()


def _read_mark(stored: bytes) -> Mark:
    fields = json.loads(stored)
    if fields["version"] > CHECKPOINT_VERSION:
        raise FormatError("the catalog's binlog checkpoint is of a later format; upgrade binsearch")
    return Mark(**fields)


def _resume(index: Index, mark: Mark, start: Where | None) -> int | None:
    """The first transaction that is not stored yet. None if the whole log is older."""
    names = [file.name for file in index.files]
    known = {**mark.earlier, mark.file: mark.first_event}
    for at, name in enumerate(names):
        if known.get(name, _first_event(index, at)) != _first_event(index, at):
            raise ArgumentError(
                f"{mark.table} was exported from another log with a file named {name}; "
                "give each server, and each reset of its log, a catalog of its own"
            )
    if mark.file in names:
        at = names.index(mark.file)
        is_older = mark.offset > index.files[at].complete
        return None if is_older else index.find(Position(mark.file, mark.offset))
    theirs, first = NUMBERED.fullmatch(mark.file), NUMBERED.fullmatch(names[0])
    ahead = int(first[2]) - int(theirs[2]) if first and theirs and first[1] == theirs[1] else 0
    if ahead < 0 and known.keys().isdisjoint(names):
        raise ArgumentError(
            f"{mark.table} was exported up to {mark.file}, and is not known to have come from "
            f"{names[0]} to {names[-1]}; an older or a reset log needs a catalog of its own"
        )
    if ahead < 0:
        return None
    if ahead == 1 and mark.is_closed:
        return 0
    if isinstance(start, (str, tuple)):
        return index.bound(start, 0)
    raise ArgumentError(
        f"{mark.table} was exported up to {mark.file}:{mark.offset}, and the log begins with "
        f"{names[0]}, so changes between them would be lost; include {mark.file}, or accept the "
        f"gap with a start of {names[0]}:4"
    )


def _fitted(rows: Any, stored: Any, key: str) -> Any:
    """A column whose type the table cannot take continues as name#2, as within one log."""
    columns: dict[str, Any] = {}
    for name, values in zip(rows.schema.names, rows.columns):
        stem, count = re.sub(r"#\d+$", "", name), 1
        name = stem
        while name in columns or (
            name in stored.names and not _schema.can_hold(stored.field(name).type, values)
        ):
            count += 1
            name = f"{stem}#{count}"
        columns[name] = values
    return pa.table(columns | {key: columns.get(key, pa.nulls(len(rows)))})


class _Target:
    def __init__(self, catalog: Catalog, name: str, index: Index) -> None:
        self._catalog, self.name, self._index = catalog, name, index
        parts = name.split(".", 1)
        self._names = [part if NAME.fullmatch(part) else quote(part, safe="") for part in parts]
        self.stored = self._table().checkpoints.get(CHECKPOINT)
        self.rows = 0

    def _table(self, **settings: Any) -> CatalogTable:
        return self._catalog.table(self._names[0], self._names[1], **settings)

    def store(self, rows: Any, key: str, stop: int) -> None:
        mark = _mark_at(
            self._index, self.name, stop, _read_mark(self.stored) if self.stored else None
        )

        def advance(draft: Draft) -> None:
            if checkpoints_of(draft).get(CHECKPOINT) != self.stored:
                raise ConflictError(f"another export of {self.name} is running, or has just run")
            draft.state.setdefault("checkpoints", {})[CHECKPOINT] = base64.b64encode(mark).decode()
            draft.state["order"] = LOG_ORDER

        if rows is not None:
            columns = Columns.now(self._table())
            key = columns.view.state.get("key", key)
            table = self._table(time_column="_time", key=key)
            _adding.append(table, _fitted(rows, columns.schema, key), "parquet", advance)
            self.rows += len(rows)
        elif mark != self.stored:
            self._table()._store.update((), advance)
        self.stored = mark


def _exported_before(catalog: Catalog) -> set[str]:
    tables = (catalog.table(db, name) for db in catalog.databases() for name in catalog.tables(db))
    marks = filter(None, (table.checkpoints.get(CHECKPOINT) for table in tables))
    return {_read_mark(mark).table for mark in marks}


def _changes(log: Binlog, name: str, selection: range) -> tuple[Any, str]:
    """The rows, and the first column of the primary key where that is known."""
    columns, groups = log._change_columns(name, selection)
    rows = pa.table(columns.table(groups))
    if not len(rows):
        return None, ""
    files = rows["_file"].combine_chunks().indices.to_numpy()
    numbers, is_first = np.arange(len(rows)), np.ones(len(rows), bool)
    is_first[1:] = (np.diff(rows["_position"].to_numpy()) | np.diff(files)) != 0
    within = numbers - np.maximum.accumulate(numbers * is_first)
    return rows.add_column(5, "_row", pa.array(within)), columns.key or "_time"


def export(
    log: Binlog, catalog: Catalog, table: str | None, start: Where | None, stop: Where | None
) -> dict[str, int]:
    engine = log._engine
    index = engine.index
    engine.check_named(table)
    known = _exported_before(catalog)
    if table not in known:
        engine.check_known(table)
    names = [table] if table else sorted({*log.tables(), *known})
    last, begun = index.bound(stop, len(index)), {}
    for target in (_Target(catalog, name, index) for name in names):
        mark = target.stored and _read_mark(target.stored)
        first = _resume(index, mark, start) if mark else min(index.bound(start, 0), last)
        begun[target] = first if first is not None and first <= last else None
    firsts = {target: first for target, first in begun.items() if first is not None}
    earliest = min(firsts.values(), default=last if known else index.bound(start, 0))
    if table is None:
        engine.check_rows_tell_all(range(earliest, max(earliest, last)), None)
    for target, first in firsts.items():  # a table that a kill leaves out must still notice a gap
        engine.check_rows_tell_all(range(first, last), target.name)
        if not target.stored:
            target.store(None, "", first)
    spans = index.transactions[earliest:last]
    steps = np.cumsum(spans["stop"] - spans["start"]) // COMMIT_BYTES
    cuts = [*(earliest + np.flatnonzero(np.diff(steps)) + 1).tolist(), last]
    with Progress("Exporting", "transactions") as progress:
        for begin, end in zip([earliest, *cuts], cuts):
            changed = engine.survey(range(begin, max(begin, end))).maps
            for target, first in firsts.items():
                rows, key = None, ""
                if target.name in changed and first < end:
                    rows, key = _changes(log, target.name, range(max(begin, first), end))
                if rows is not None or end == last:
                    target.store(rows, key, end)
            progress(end - earliest, last - earliest)
    return {target.name: target.rows for target in begun}
