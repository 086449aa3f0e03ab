"""read, lookup and to_dask: a table's rows, from one snapshot of its files."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from concurrent.futures import Executor
from itertools import compress, groupby
from typing import Any, NamedTuple

from ..._columns import gather, pyarrow_bridge
from ..._columns.column import Column
from ..._columns.promotion import is_text
from ..._runtime.extras import require
from ..._runtime.parallel import in_order
from ..._runtime.settings import thread_count
from ..._table.opening import open as open_table
from ..._table.table import Table
from ...errors import ArgumentError, ColumnError, NoFilesError
from ..index.table_index import WATCHED, TableIndex, entries_during
from ..model.bounds import bounds_of, has_changed, may_have_changed, may_hold
from ..model.names import hour_folder
from ..model.records import Entry
from ..model.store import ONLY_STATE, Selection, View
from ..model.times import EARLIEST, LATEST, clamped
from . import ordering, pa, table_schema
from .data_files import Columns as Columns
from .data_files import DataFile, Listed, read_each
from .predicates import Keys, Period, Predicate

TASK_FILES, TASK_BYTES = 512, 64 << 20
FEW_FILES = 64
REMOTE_TASK_FILES, REMOTE_TASK_BYTES = 256, 128 << 20


class Task(NamedTuple):
    files: Sequence[Listed]
    predicate: Predicate | None
    schema: Any
    expected: frozenset[str] | None  # the names beyond which no file should have a column


def run(task: Task, threads: int = 1) -> Any:
    """The wanted rows, in the order of the files."""

    def read(file: DataFile) -> Iterable[Any]:
        if task.expected and (unknown := file.positions.keys() - task.expected):
            raise ColumnError(f"{file.label} has columns that its table lacks: {unknown}")
        if task.predicate:
            return file.select(task.predicate, task.schema, threads)
        return [file.read(task.schema, threads=threads)]

    found = list(read_each(task.files, read))
    return pa.concat_tables(found) if found else task.schema.empty_table()


def _groups_of(entries: Sequence[Entry], most_files: int, most_bytes: int) -> Iterator[slice]:
    start = size = 0
    for stop, entry in enumerate(entries, 1):
        size += entry.size_bytes
        if stop - start >= most_files or size >= most_bytes or stop == len(entries):
            yield slice(start, stop)
            start, size = stop, 0


def _local_groups(entries: Sequence[Entry]) -> list[slice]:
    """Starting threads costs about as much as reading a few small files."""
    share = max(-(-len(entries) // thread_count(0)), FEW_FILES)
    return list(_groups_of(entries, min(share, TASK_FILES), TASK_BYTES))


class _Projection:
    """The columns that a call gives, and those that put its rows in order."""

    def __init__(self, table: TableIndex, columns: Columns, first: str, names: Any) -> None:
        self._places, known = table._places, columns.schema
        self._expected = frozenset(known.names) if names is None and not columns.is_asked else None
        self.names, self.order = known.names, columns.roles.sorting(first, known)
        if names is not None:
            self.names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
            if not self.names:
                raise ArgumentError("columns must name a column, or be None for all")
            for name in self.names:
                table_schema.field_of(known, name, columns.label)
        self.schema = table_schema.narrowed(known, [*self.names, *self.order])

    def task(self, entries: Sequence[Entry], predicate: Predicate | None) -> Task:
        files = [Listed.of(self._places, entry) for entry in entries]
        return Task(files, predicate, self.schema, self._expected)

    def answer(self, tasks: Sequence[Task], executor: Executor | None = None) -> Table:
        if executor is not None:
            tables = list(Executor.map(executor, run, tasks))  # which needs only its `submit`
        elif len(tasks) == 1:
            tables = [run(tasks[0], thread_count(0))]
        else:
            tables = list(in_order(run, tasks, 0))
        rows = pa.concat_tables(tables) if tables else self.schema.empty_table()
        rows = rows.combine_chunks() if len(rows) <= ordering.FEW_ROWS else rows
        rows = ordering.in_order(rows, self.order).select(self.names).replace_schema_metadata()
        return open_table(rows, self.order[0] if self.order[0] in self.names else None)


def _persistently(table: TableIndex, attempt: Callable[[bool], Table]) -> Table:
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
    suspects = table._store.read(Selection(pruner=may_have_changed)).entries()
    unbounded: dict[str, Any] = dict.fromkeys(["min_time", "max_time", "min", "max"])
    changed = [entry._replace(**unbounded) for entry in suspects if has_changed(entry)]
    sources = {entry.source for entry in changed}
    return [e for e in entries if e.source not in sources] + changed


class _Range(_Projection):
    """The files and columns of a range of time."""

    def __init__(
        self, table: TableIndex, columns: Columns, after: int, before: int, names: Any
    ) -> None:
        self._is_described = columns.roles.time == columns.roles.described
        if not self._is_described:
            columns = Columns(table, table._store.read(Selection()), None, columns.is_asked)
        time = columns.roles.time
        super().__init__(table, columns, time, names)
        if not columns.schema.names:
            return
        if self._is_described:
            entries = entries_during(columns.view, after, before)
        else:
            ranges = {time: (after, before)}
            entries = [e for e in entries_during(columns.view) if may_hold(e, ranges)]
        self.entries = _with_changed(table, columns.view, entries)
        tick = table_schema.time_tick(columns.schema, time, columns.label)
        self._period = Period(time, tick, after, before)

    def task_for(self, entries: Sequence[Entry]) -> Task:
        period = self._period
        inside = [self._is_described and period.covers(e.min_time, e.max_time) for e in entries]
        is_certain = all(inside) and not any(entry.source for entry in entries)
        is_needless = is_certain or period.covers(EARLIEST, LATEST)
        return self.task(entries, None if is_needless else period)


def read(table: TableIndex, after: int, before: int, names: Any) -> Table:
    def attempt(thorough: bool) -> Table:
        view = table._store.read(Selection(clamped(after), clamped(before)))
        columns = Columns(table, view, None if thorough else (after, before), thorough)
        chosen = _Range(table, columns, after, before, names)
        if not chosen.order:
            return open_table(pa.table({}))
        parts = _local_groups(chosen.entries)
        return chosen.answer([chosen.task_for(chosen.entries[part]) for part in parts])

    return _persistently(table, attempt)


def lookup(
    table: TableIndex, column: str, keys: Any, names: Any, executor: Executor | None
) -> Table:
    keys = list(keys) if isinstance(keys, (tuple, Set)) or hasattr(keys, "__next__") else keys

    def attempt(thorough: bool) -> Table:
        columns = Columns(table, thorough=thorough)
        if not columns.schema.names:
            return open_table(pa.table({}))
        type = table_schema.field_of(columns.schema, column, columns.label).type
        wanted, view = Keys.of(column, keys, type, columns.label), columns.view
        if not columns.is_asked:
            view = table._store.read(Selection(pruner=wanted.prune))
            if view.state.get("schema", "") != columns.text:  # the keys may need another type
                return attempt(thorough)
        entries = _with_changed(table, view, entries_during(view))
        is_time = column == columns.roles.described
        starts, stops = wanted.route([e[1:3] if is_time else bounds_of(e, column) for e in entries])
        is_hit = stops > starts
        entries = list(compress(entries, is_hit.tolist()))
        starts, stops = starts[is_hit], stops[is_hit]
        chosen, tasks = _Projection(table, columns, column, names), []
        remote = _groups_of(entries, REMOTE_TASK_FILES, REMOTE_TASK_BYTES)
        for part in _local_groups(entries) if executor is None else remote:
            own = wanted.part(int(starts[part].min()), int(stops[part].max()))
            tasks.append(chosen.task(entries[part], own))
        return chosen.answer(tasks, executor)

    return _persistently(table, attempt)


def rows_with_keys(table: TableIndex, column: str, keys: Column, names: Any) -> Table:
    found = lookup(table, column, pyarrow_bridge.to_chunked(gather.take(keys, None)), names, None)
    if not found.columns:
        raise NoFilesError(f"{table!r} has no rows, so its columns are unknown")
    return found


class _DaskPart:
    """Not a tuple, which Dask would take apart."""

    def __init__(self, task: Task, order: Sequence[str]) -> None:
        self.task, self.order = task, order


def _pandas_type(type: Any) -> Any:
    """The same in every partition, with or without nulls, as Dask needs."""
    pandas = require("pandas", "to_dask")
    if pa.types.is_integer(type):
        return pandas.api.types.pandas_dtype(str(type).replace("u", "U").replace("i", "I"))
    if pa.types.is_boolean(type):
        return pandas.BooleanDtype()
    is_usual = pa.types.is_floating(type) or pa.types.is_timestamp(type) or is_text(type)
    return None if is_usual or pa.types.is_duration(type) else pandas.ArrowDtype(type)


def _load(part: _DaskPart, columns: Sequence[str] | None = None) -> Any:
    """Dask passes the columns that the rest of its work needs."""
    names = part.task.schema.names if columns is None else list(columns)
    schema = table_schema.narrowed(part.task.schema, [*names, *part.order])
    rows = run(part.task._replace(schema=schema))
    rows = ordering.in_order(rows, part.order).select(names)
    return rows.to_pandas(types_mapper=_pandas_type)


def to_dask(table: TableIndex, after: int, before: int) -> Any:
    frames = require("dask.dataframe", "to_dask")
    view = table._store.read(ONLY_STATE)
    columns = Columns(table, view, (after, before) if "schema" in view.state else None, True)
    chosen = _Range(table, columns, after, before, None)
    if not chosen.order:
        raise NoFilesError(f"{table!r} has no rows, so its columns are unknown")
    hours = (list(own) for _, own in groupby(chosen.entries, lambda e: hour_folder(e.path)))
    parts = [hour[at] for hour in hours for at in _groups_of(hour, len(hour), REMOTE_TASK_BYTES)]
    loads = [_DaskPart(chosen.task_for(part), chosen.order) for part in parts or [[]]]
    meta = _load(_DaskPart(chosen.task_for([]), chosen.order))
    # Dask would make text of every column of objects: decimals, bytes and lists too.
    with require("dask", "to_dask").config.set({"dataframe.convert-string": False}):
        return frames.from_map(_load, loads, meta=meta, label="binsearch", enforce_metadata=False)
