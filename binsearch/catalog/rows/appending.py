"""append, and what it shares with register: new files for a table, in one commit."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, pairwise
from typing import Any

import numpy as np

from ..._columns.from_python import is_pandas
from ..._columns.promotion import NANOSECONDS, pa, plain, promoted
from ..._runtime.parallel import in_order
from ..._runtime.progress import Progress
from ..._search.opening import open_reader
from ..._search.queries import is_many
from ..._search.request import choice
from ..._storage.urls import located
from ..._table.table import Table
from ...errors import ArgumentError, ConflictError, KeyTypeError
from ..index.table_index import BY_HAND, Hook, TableIndex
from ..model.names import folder_at, new_path
from ..model.records import Entry
from ..model.store import Draft
from ..model.times import EARLIEST, EARLY, HOUR, LATEST, unit_of_recent
from . import ordering, table_schema
from .data_files import Columns
from .journal import journal_of
from .writing import REMOTE_WRITERS, write_file

SLAB_BYTES = 256 << 20  # of a stream, in memory at a time
NAIVE_TIMES = list(map(pa.timestamp, NANOSECONDS))


class Addition(Columns):
    """Rows on their way into a table, and the columns that it will have then."""

    def __init__(self, table: TableIndex) -> None:
        super().__init__(table)
        self._table, self._may_lack_columns = table, self.view.state.get(BY_HAND)
        self._stored_roles = {"time_column": self.roles.described, "key": self.roles.key}
        for role, ours in self._stored_roles.items():
            if (given := table._given.get(role, ours)) != ours:
                raise ArgumentError(
                    f"the table's {role} is {ours!r}, so rows cannot be added by {given!r}"
                )

    def widen(self, schema: Any, label: str) -> None:
        """Before the columns change, they take in those of files committed by hand."""
        wider = table_schema.joined(self.schema, schema, label)
        if self._may_lack_columns and wider != self.schema:
            asked, self._may_lack_columns = Columns(self._table, thorough=True), False
            known = table_schema.joined(self.schema, asked.schema, "the table's files")
            wider = table_schema.joined(known, schema, label)
        self.schema = wider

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
        is_integer = pa.types.is_integer(values.type)
        ticks = (values if is_integer else table_schema.as_ticks(values)).to_numpy()
        first, last = int(ticks.min()), int(ticks.max())
        if not EARLIEST < first * tick <= last * tick <= LATEST:
            raise ArgumentError(f"{label} has a {name!r} outside the years 1678 to 2261")
        unit = is_integer and unit_of_recent(first, last)
        if unit and not self._table._has_rows_before(EARLY):
            raise ArgumentError(
                f"{label} has a {name!r} of {last}, which as Unix nanoseconds is in 1970; if it "
                f"counts {unit}, convert it to timestamps or to nanoseconds"
            )
        return ticks.astype(np.int64, copy=False), tick

    def commit(self, add: Iterable[Entry], folders: Iterable[str], hook: Hook | None) -> None:
        def remember(draft: Draft) -> None:
            if any((draft.state.get(r) or ours) != ours for r, ours in self._stored_roles.items()):
                raise ConflictError("another writer has just given the table another time or key")
            stored = table_schema.from_text(draft.state.get("schema", ""))
            text = table_schema.to_text(table_schema.committed(stored, self.schema))
            draft.state.update(self._stored_roles, schema=text)
            if hook:
                hook(draft)

        batch = self._table._batch(add, ())
        batch.folders.update(folders)  # which the hook changes
        self._table._commit(batch, remember)


def _as_tables(data: Any) -> Iterator[Any]:
    """At least one, so that the columns are seen."""
    first = data[0] if isinstance(data, (list, tuple)) and data else None
    if isinstance(first, Mapping) and not all(map(is_many, first.values())):
        raise ArgumentError(
            "append takes columns, not a list of rows; pass pyarrow.Table.from_pylist(rows)"
        )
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


def _with_gaps_as_nulls(values: Any, known: Any, is_time: bool) -> Any:
    """pandas makes floats of a column that has gaps, and guesses a type for one with no values."""
    if pa.types.is_float64(values.type) and not pa.types.is_floating(known):
        numbers = values.to_numpy()
        gaps = np.isnan(numbers)
        present = numbers[~gaps]
        is_whole = (abs(present) < 2**53).all() and (present % 1 == 0).all()
        if gaps.all():
            return pa.nulls(len(values))
        if gaps.any() and pa.types.is_integer(known) and is_whole:
            return pa.array(numbers, mask=gaps).cast(pa.int64())
    elif pa.types.is_integer(values.type) and pa.types.is_float64(known):
        with suppress(pa.ArrowInvalid):  # past 2**53, the types conflict
            return values.cast(known)
    elif values.type in NAIVE_TIMES and values.null_count == len(values) and not is_time:
        return pa.nulls(len(values))
    return values


def _without_guessed_types(rows: Any, addition: Addition, is_from_pandas: bool) -> Any:
    """The type of a column that has no values is no reason to refuse the rows."""
    types = dict(zip(addition.schema.names, addition.schema.types))
    for at, (name, given) in enumerate(zip(rows.schema.names, rows.columns)):
        values, known = given, types.get(name, pa.null())
        if is_from_pandas:
            values = _with_gaps_as_nulls(values, known, name == addition.roles.time)
        if values.null_count == len(rows) and promoted(known, plain(values.type)) is None:
            values = pa.nulls(len(rows))
        rows = rows if values is given else rows.set_column(at, name, values)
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
    addition, journal, entries = Addition(table), journal_of(table), list[Entry]()
    roles, durable = addition.roles, table._configuration.options.durable
    layouts: dict[Any, Any] = {}

    def write(part: tuple[str, str, Any]) -> Entry:
        path, target, rows = part
        rows = ordering.in_order(rows, roles.sorting([roles.key], rows.schema))
        measure, size = write_file(target, rows.schema, [rows], roles.key, durable, layouts)
        return Entry(path, *measure.ends[roles.time], size, layer=journal.layer, **measure.fields())

    try:
        with Progress("Appending", "files") as progress:
            for rows in _as_tables(located(data, table._configuration.options.stores.default)):
                rows = _without_guessed_types(rows, addition, is_pandas(data, "DataFrame"))
                schema = addition.admit(rows.schema, "the data")
                rows = table_schema.conformed(rows, schema, "the data")
                table_schema.check_storable(rows, format, "the data")
                hours = _by_hour(rows, *addition.times(rows, "the data")) if len(rows) else []
                paths = [new_path(folder_at(hour * HOUR), f"1.{format}") for hour, _ in hours]
                parts = list(zip(paths, journal.note(paths), (own for _, own in hours)))
                for entry in in_order(write, parts, REMOTE_WRITERS * journal.is_remote):
                    entries.append(entry)
                    progress(len(entries), None)
        journal.confirm()
        if entries or hook:
            addition.commit(entries, (), hook)
    except BaseException as error:
        journal.give_up(error)
        raise
    journal.close()
    return entries
