"""append, and what it shares with register: new files for a table, in one commit."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, pairwise
from typing import Any

import numpy as np

from .._objects import is_pandas
from .._open import open_source
from .._parallel import in_order
from .._progress import Progress
from .._questions import choice
from .._table import Table
from ..errors import (
    ArgumentError,
    ConflictError,
    Error,
    KeyTypeError,
    UnknownOutcomeError,
)
from . import _ordering, _schema
from ._arrow import pa
from ._index import BY_HAND, TableIndex
from ._journal import Journal
from ._names import folder_at, new_path
from ._new_files import write_file
from ._records import Entry
from ._schema import Roles
from ._snapshot import Columns, settings
from ._store import ONLY_STATE, Draft
from ._times import EARLIEST, HOUR, LATEST

SLAB_BYTES = 256 << 20  # of a stream, in memory at a time
Hook = Callable[[Draft], None]


class Addition:
    """Rows on their way into a table, and the columns that it will have then."""

    def __init__(self, table: TableIndex) -> None:
        self._table = table
        columns = Columns.now(table)
        self.schema, self.roles = columns.schema, columns.roles
        self._may_lack_columns = columns.view.state.get(BY_HAND)
        self.roles.check_writable(table._given)

    def admit(self, schema: Any, label: str) -> Any:
        """Gives those columns in the table's types."""
        _schema.field_of(schema, self.roles.time, label, "time")
        key = _schema.field_of(schema, self.roles.key, label, "key")
        if self._may_lack_columns and not set(schema.names) <= set(self.schema.names):
            asked = Columns(self._table, self._table._store.read(ONLY_STATE), thorough=True)
            self.schema = _schema.joined(self.schema, asked.schema, "the table's files")
        self.schema = _schema.joined(self.schema, schema, label)
        if pa.types.is_nested(_schema.plain(key.type)):
            raise KeyTypeError(f"the key {key.name!r} of {label} is {key.type}, which has no order")
        return _schema.narrowed(self.schema, schema.names)

    def times(self, rows: Any, label: str) -> tuple[Any, int]:
        """In the column's unit, and the nanoseconds in that."""
        name = self.roles.time
        values = rows.column(name)
        if values.null_count:
            raise ArgumentError(
                f"{label} has rows with no time: {name!r} is null in {values.null_count:,}"
            )
        tick = _schema.time_tick(rows.schema, name, label)
        ticks = (
            values if tick == 1 and pa.types.is_integer(values.type) else _schema.as_ticks(values)
        ).to_numpy()
        if not EARLIEST < int(ticks.min()) * tick <= int(ticks.max()) * tick <= LATEST:
            raise ArgumentError(f"{label} has a {name!r} outside the years 1678 to 2261")
        return ticks.astype(np.int64, copy=False), tick

    def commit(
        self, add: Iterable[Entry], folders: Iterable[str], hook: Hook | None = None
    ) -> None:
        table = self._table

        def remember(draft: Draft) -> None:
            stored = _schema.from_text(draft.state.get("schema", ""))
            roles = Roles.of(dict(settings(self.roles, stored)) | draft.state, {}, ())
            if (roles.described, roles.key) != (self.roles.described, self.roles.key):
                raise ConflictError("another writer has just given the table another time or key")
            schema = _schema.joined(stored, self.schema, "the data")
            if not all(
                schema.field(f.name).type == f.type or not _schema.tick_of(f.type)
                for f in self.schema
            ):
                raise ConflictError("another writer has just given a time column another unit")
            draft.state.update(settings(roles, schema))
            if hook:
                hook(draft)

        batch = table._batch(add, ())
        batch.folders.update(folders)  # which the hook changes
        table._commit(batch, remember)


def _as_tables(data: Any) -> Iterator[Any]:
    """At least one, so that the columns are seen."""
    if not hasattr(data, "__arrow_c_stream__") or is_pandas(data, "DataFrame", "Series"):
        source = open_source(data, None, as_listed=True)
        for position in range(len(source.names)) if source.format == "memory" else ():
            source.piece(0, position)  # a column that was refused says why
        data = Table(source, [])
    try:
        reader = pa.RecordBatchReader.from_stream(data)
        tables = (pa.Table.from_batches([batch]) for batch in reader if len(batch))
        yield from _ordering.slabs(
            chain([pa.Table.from_batches([], reader.schema)], tables), SLAB_BYTES
        )
    except pa.ArrowException as error:
        raise ArgumentError(f"the data cannot be read as a table: {error}") from error


def _as_meant(rows: Any, schema: Any) -> Any:
    """pandas makes floats of a column that has gaps, even if it has nothing else."""
    for at, field in enumerate(rows.schema):
        known = schema.field(field.name).type if field.name in schema.names else field.type
        if pa.types.is_float64(field.type) and not pa.types.is_floating(known):
            values = rows.column(at).to_numpy()
            gaps = np.isnan(values)
            present = values[~gaps]
            is_whole = (present % 1 == 0).all() and (abs(present) < 2**53).all()
            if gaps.all():
                rows = rows.set_column(at, field.name, pa.nulls(len(rows)))
            elif gaps.any() and pa.types.is_integer(known) and is_whole:
                rows = rows.set_column(at, field.name, pa.array(values, mask=gaps).cast(pa.int64()))
    return rows


def _by_hour(rows: Any, ticks: Any, tick: int) -> list[tuple[int, Any]]:
    hours = ticks * tick // HOUR
    if (hours[1:] < hours[:-1]).any():
        order = np.argsort(hours, kind="stable")
        rows, hours = _ordering.taken(rows, order), hours[order]
    starts = [0, *(np.flatnonzero(hours[1:] != hours[:-1]) + 1).tolist(), len(rows)]
    return [(int(hours[start]), rows[start:stop]) for start, stop in pairwise(starts)]


def append(table: TableIndex, data: Any, format: str, hook: Hook | None = None) -> list[Entry]:
    choice("format", format, ("parquet", "arrow"))
    addition, places = Addition(table), table._places
    roles, entries, written = addition.roles, list[Entry](), list[str]()
    journal = Journal(table)

    def write(part: tuple[int, Any]) -> Entry:
        hour, rows = part
        path = new_path(folder_at(hour * HOUR), f"1.{format}")
        target = places.to_change(places.at(None, path))
        journal.note(path)
        written.append(target)
        rows = _ordering.in_order(
            rows, [n for n in roles.sorting(roles.key) if n in rows.schema.names]
        )
        measure, size = write_file(target, rows.schema, [rows], roles.key, table._catalog._durable)
        return Entry(path, *measure.ends[roles.time], size, **measure.fields())

    is_sent, is_from_pandas = False, is_pandas(data, "DataFrame")
    try:
        with Progress("Appending", "files") as progress:
            for rows in _as_tables(data):
                rows = _as_meant(rows, addition.schema) if is_from_pandas else rows
                rows = _schema.conformed(rows, addition.admit(rows.schema, "the data"), "the data")
                hours = _by_hour(rows, *addition.times(rows, "the data")) if len(rows) else []
                for entry in in_order(write, hours, 0):
                    entries.append(entry)
                    progress(len(entries), None)
        journal.confirm()
        is_sent = True
        if entries or hook:
            addition.commit(entries, (), hook)
    except BaseException as error:
        is_refused = isinstance(error, Error) and not isinstance(error, UnknownOutcomeError)
        is_lost = is_refused or not is_sent
        for target in written if is_lost else ():
            with suppress(OSError):
                os.unlink(target)
        journal.close(is_lost)
        raise
    journal.close(True)
    return entries
