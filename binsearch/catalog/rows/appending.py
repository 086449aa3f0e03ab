"""append, and what it shares with register: new files for a table, in one commit."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, pairwise
from typing import Any

import numpy as np

from ..._columns.from_python import is_pandas
from ..._columns.promotion import NANOSECONDS, plain, promoted
from ..._runtime.parallel import in_order
from ..._runtime.progress import Progress
from ..._search.opening import open_reader
from ..._search.request import choice
from ..._table.table import Table
from ...errors import ArgumentError, ConflictError, Error, KeyTypeError, UnknownOutcomeError
from ..index.table_index import BY_HAND, TableIndex
from ..model.names import folder_at, new_path
from ..model.records import Entry
from ..model.store import ONLY_STATE, Draft
from ..model.times import EARLIEST, HOUR, LATEST
from . import ordering, table_schema
from .arrow import pa
from .journal import Journal
from .new_files import write_file
from .snapshot import Columns, settings
from .table_schema import Roles

SLAB_BYTES = 256 << 20  # of a stream, in memory at a time
NAIVE_TIMES = list(map(pa.timestamp, NANOSECONDS))
Hook = Callable[[Draft], None]


class Addition:
    """Rows on their way into a table, and the columns that it will have then."""

    def __init__(self, table: TableIndex) -> None:
        self._table = table
        columns = Columns.now(table)
        self.schema, self.roles = columns.schema, columns.roles
        self._may_lack_columns = columns.view.state.get(BY_HAND)
        self.roles.check_writable(table._given)

    def widen(self, schema: Any, label: str) -> None:
        """Before the columns change, they take in those of files committed by hand."""
        if (
            self._may_lack_columns
            and table_schema.joined(self.schema, schema, label) != self.schema
        ):
            asked = Columns(self._table, self._table._store.read(ONLY_STATE), thorough=True)
            self.schema = table_schema.joined(self.schema, asked.schema, "the table's files")
            self._may_lack_columns = False
        self.schema = table_schema.joined(self.schema, schema, label)

    def admit(self, schema: Any, label: str) -> Any:
        """Gives those columns in the table's types."""
        table_schema.field_of(schema, self.roles.time, label, "time")
        key = table_schema.field_of(schema, self.roles.key, label, "key")
        self.widen(schema, label)
        if pa.types.is_nested(plain(key.type)):
            raise KeyTypeError(f"the key {key.name!r} of {label} is {key.type}, which has no order")
        return table_schema.narrowed(self.schema, schema.names)

    def times(self, rows: Any, label: str) -> tuple[Any, int]:
        """In the column's unit, and the nanoseconds in that."""
        name = self.roles.time
        values = rows.column(name)
        if values.null_count:
            raise ArgumentError(
                f"{label} has rows with no time: {name!r} is null in {values.null_count:,}"
            )
        tick = table_schema.time_tick(rows.schema, name, label)
        ticks = (
            values
            if tick == 1 and pa.types.is_integer(values.type)
            else table_schema.as_ticks(values)
        ).to_numpy()
        if not EARLIEST < int(ticks.min()) * tick <= int(ticks.max()) * tick <= LATEST:
            raise ArgumentError(f"{label} has a {name!r} outside the years 1678 to 2261")
        return ticks.astype(np.int64, copy=False), tick

    def commit(
        self, add: Iterable[Entry], folders: Iterable[str], hook: Hook | None = None
    ) -> None:
        table = self._table

        def remember(draft: Draft) -> None:
            stored = table_schema.from_text(draft.state.get("schema", ""))
            roles = Roles.of(dict(settings(self.roles, stored)) | draft.state, {}, ())
            if (roles.described, roles.key) != (self.roles.described, self.roles.key):
                raise ConflictError("another writer has just given the table another time or key")
            draft.state.update(settings(roles, table_schema.committed(stored, self.schema)))
            if hook:
                hook(draft)

        batch = table._batch(add, ())
        batch.folders.update(folders)  # which the hook changes
        table._commit(batch, remember)


def _as_tables(data: Any) -> Iterator[Any]:
    """At least one, so that the columns are seen."""
    if not hasattr(data, "__arrow_c_stream__") or is_pandas(data, "DataFrame", "Series"):
        given = open_reader(data, None, as_listed=True)
        for position in range(len(given.names)) if given.format == "memory" else ():
            given.column(position)  # a column that was refused says why
        data = Table(given, [])
    try:
        reader = pa.RecordBatchReader.from_stream(data)
        tables = (pa.Table.from_batches([batch]) for batch in reader if len(batch))
        yield from ordering.slabs(
            chain([pa.Table.from_batches([], reader.schema)], tables), SLAB_BYTES
        )
    except pa.ArrowException as error:
        raise ArgumentError(f"the data cannot be read as a table: {error}") from error


def _with_gaps_as_nulls(rows: Any, schema: Any, time: str) -> Any:
    """pandas makes floats of a column that has gaps, and guesses a type for one with no values."""
    for at, (field, values) in enumerate(zip(rows.schema, rows.columns)):
        known = schema.field(field.name).type if field.name in schema.names else pa.null()
        if pa.types.is_float64(field.type) and not pa.types.is_floating(known):
            numbers = values.to_numpy()
            gaps = np.isnan(numbers)
            present = numbers[~gaps]
            is_whole = (abs(present) < 2**53).all() and (present % 1 == 0).all()
            if gaps.all():
                rows = rows.set_column(at, field.name, pa.nulls(len(rows)))
            elif gaps.any() and pa.types.is_integer(known) and is_whole:
                integers = pa.array(numbers, mask=gaps).cast(pa.int64())
                rows = rows.set_column(at, field.name, integers)
        elif pa.types.is_integer(field.type) and pa.types.is_float64(known):
            with suppress(pa.ArrowInvalid):  # past 2**53, the types conflict
                rows = rows.set_column(at, field.name, values.cast(known))
        elif field.type in NAIVE_TIMES and values.null_count == len(rows) and field.name != time:
            rows = rows.set_column(at, field.name, pa.nulls(len(rows)))
    return rows


def _without_empty_conflicts(rows: Any, schema: Any) -> Any:
    """The type of a column that has no values is no reason to refuse the rows."""
    for at, (field, values) in enumerate(zip(rows.schema, rows.columns)):
        is_empty = values.null_count == len(rows) and field.name in schema.names
        if is_empty and promoted(schema.field(field.name).type, plain(field.type)) is None:
            rows = rows.set_column(at, field.name, pa.nulls(len(rows)))
    return rows


def _by_hour(rows: Any, ticks: Any, tick: int) -> list[tuple[int, Any]]:
    hours = ticks * tick // HOUR
    if (hours[1:] < hours[:-1]).any():
        order = np.argsort(hours, kind="stable")
        rows, hours = ordering.taken(rows, order), hours[order]
    starts = [0, *(np.flatnonzero(hours[1:] != hours[:-1]) + 1).tolist(), len(rows)]
    return [(int(hours[start]), rows[start:stop]) for start, stop in pairwise(starts)]


def append(table: TableIndex, data: Any, format: str, hook: Hook | None = None) -> list[Entry]:
    choice("format", format, ("parquet", "arrow"))
    addition, places = Addition(table), table._places
    roles, entries, written = addition.roles, list[Entry](), list[str]()
    journal, layer = Journal(table), places.layers.first

    def write(part: tuple[int, Any]) -> Entry:
        hour, rows = part
        path = new_path(folder_at(hour * HOUR), f"1.{format}")
        target = places.to_change(places.at(layer, path))
        journal.note(path)
        written.append(target)
        rows = ordering.in_order(
            rows, [n for n in roles.sorting(roles.key) if n in rows.schema.names]
        )
        measure, size = write_file(
            target, rows.schema, [rows], roles.key, table._configuration.options.durable
        )
        return Entry(path, *measure.ends[roles.time], size, layer=layer, **measure.fields())

    is_sent, is_from_pandas = False, is_pandas(data, "DataFrame")
    try:
        with Progress("Appending", "files") as progress:
            for rows in _as_tables(data):
                if is_from_pandas:
                    rows = _with_gaps_as_nulls(rows, addition.schema, roles.time)
                rows = _without_empty_conflicts(rows, addition.schema)
                rows = table_schema.conformed(
                    rows, addition.admit(rows.schema, "the data"), "the data"
                )
                table_schema.check_storable(rows, format, "the data")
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
