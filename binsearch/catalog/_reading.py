"""read, lookup and to_dask: a table's rows, from one snapshot of its files."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from itertools import groupby
from typing import Any, NamedTuple

from .._extras import require
from .._open import open as open_table
from .._parallel import in_order
from .._settings import thread_count
from .._table import Table
from ..errors import ColumnError, NoFilesError
from . import _bounds, _ordering, _schema
from ._arrow import pa
from ._data_files import SMALL_FILE, Listed, Selector, opened, picked
from ._index import TableIndex, entries_during
from ._names import FOLDER_LENGTH
from ._records import Entry
from ._selectors import Keys, Period
from ._snapshot import Columns, listed
from ._store import ONLY_STATE, View, Want
from ._times import EARLIEST, LATEST, clamped

TASK_FILES, TASK_BYTES = 64, 8 << 20
REMOTE_TASK_FILES, REMOTE_TASK_BYTES = 256, 128 << 20


class Task(NamedTuple):
    files: Sequence[Listed]
    is_whole: Sequence[bool]  # for each file: nothing is gained by looking for parts to skip
    selector: Selector | None
    schema: Any
    threads: bool = False


def run(task: Task) -> Any:
    """The wanted rows, in the order of the files. Small files are searched together."""
    found = []
    for is_whole, group in groupby(zip(task.files, task.is_whole), lambda pair: pair[1]):
        tables = []
        for each, _ in group:
            with opened(each) as file:
                if is_whole or not task.selector:
                    tables.append(file.read(task.schema, task.threads))
                else:
                    tables += file.select(task.selector, task.schema, task.threads)
        if tables and task.selector and is_whole:
            table = pa.concat_tables(tables)
            table = table.combine_chunks() if len(tables) > 1 else table
            tables = [picked(table, task.selector.pick(table.column(task.selector.column)))]
        found += tables
    return pa.concat_tables(found) if found else task.schema.empty_table()


def _is_small(entry: Entry) -> bool:
    return 0 < entry.size_bytes <= SMALL_FILE


def _groups(entries: Sequence[Entry], most_files: int, most_bytes: int) -> Iterator[slice]:
    start = size = 0
    for stop, entry in enumerate(entries, 1):
        size += entry.size_bytes
        if stop - start >= most_files or size >= most_bytes or stop == len(entries):
            yield slice(start, stop)
            start, size = stop, 0


def _local_groups(entries: Sequence[Entry]) -> list[slice]:
    """Starting threads costs about as much as reading a few small files."""
    share = max(-(-len(entries) // thread_count(0)), 16)
    return list(_groups(entries, min(share, TASK_FILES), TASK_BYTES))


def _gather(tasks: Sequence[Task], schema: Any, executor: Executor | None = None) -> Any:
    if executor is not None:
        futures = [executor.submit(run, task) for task in tasks]
        try:
            tables = [future.result() for future in futures]
        finally:
            for future in futures:
                future.cancel()
    elif len(tasks) == 1:
        tables = [run(tasks[0]._replace(threads=thread_count(0) > 1))]
    else:
        tables = list(in_order(run, tasks, 0))
    return pa.concat_tables(tables) if tables else schema.empty_table()


def _answer(rows: Any, order: Sequence[str], names: Sequence[str]) -> Table:
    rows = rows.combine_chunks() if len(rows) <= 8 * _ordering.FEW_ROWS else rows
    rows = _ordering.in_order(rows, order).select(names)
    return open_table(rows, order[0] if order[0] in names else None)


def _persistently(table: TableIndex, attempt: Callable[[], Table]) -> Table:
    """A file that was merged and dropped while the call ran is no loss: its rows are elsewhere."""
    while True:
        try:
            return attempt()
        except NoFilesError as error:
            path = getattr(error, "path", None)
            if path is None or path in map(table._places.of, table.entries()):
                raise


def _columns_with(
    table: TableIndex, view: View, names: Any, period: tuple[int, int]
) -> tuple[Columns, list[str]]:
    columns = Columns(table, view, period)
    try:
        return columns, columns.chosen(names)
    except ColumnError:
        columns = Columns(table, view)
        return columns, columns.chosen(names)


class _Range:
    """The files and columns of a range of time."""

    def __init__(self, table: TableIndex, after: int, before: int, names: Any, exact: bool) -> None:
        view = table._store.read(Want(clamped(after), clamped(before)))
        period = (EARLIEST, LATEST) if exact else (after, before)
        columns, self.names = _columns_with(table, view, names, period)
        roles, view, self.schema = columns.roles, columns.view, columns.schema
        self.order = [name for name in roles.sorting(roles.time) if name in columns.schema.names]
        self.selector = None
        if not columns.schema.names:
            self.entries: list[Entry] = []
            return
        if roles.time == roles.described:
            self.entries = entries_during(view, after, before)
            bounds = [entry[1:3] for entry in self.entries]
        else:
            columns = Columns.now(table)
            everything = entries_during(table._store.read(Want()))
            ranges = {roles.time: (after, before)}
            self.entries = [entry for entry in everything if _bounds.may_hold(entry, ranges)]
            bounds = [(EARLIEST - 1, LATEST + 1)] * len(self.entries)
            self.names = columns.chosen(names)
        tick = _schema.time_tick(columns.schema, roles.time, columns.label)
        if (after, before) != (EARLIEST, LATEST):
            self.selector = Period(roles.time, tick, after, before)
        self._is_inside = [after <= first and last <= before for first, last in bounds]
        self.files = listed(table, self.entries)
        self.schema = _schema.narrowed(columns.schema, dict.fromkeys([*self.names, *self.order]))

    def task(self, part: slice) -> Task:
        entries, inside = self.entries[part], self._is_inside[part]
        is_whole = [is_inside or _is_small(entry) for entry, is_inside in zip(entries, inside)]
        is_certain = all(inside) and not any(entry.source for entry in entries)
        return Task(self.files[part], is_whole, None if is_certain else self.selector, self.schema)


def read(table: TableIndex, after: int, before: int, names: Any) -> Table:
    def attempt() -> Table:
        chosen = _Range(table, after, before, names, exact=False)
        if not chosen.order:
            return open_table(pa.table({}))
        tasks = list(map(chosen.task, _local_groups(chosen.entries)))
        return _answer(_gather(tasks, chosen.schema), chosen.order, chosen.names)

    return _persistently(table, attempt)


def _routed(table: TableIndex, columns: Columns, keys: Keys) -> tuple[View, list[Entry], Any, Any]:
    name = keys.column

    def sieve(summaries: Sequence[str]) -> Sequence[bool]:
        return keys.reaches(_bounds.summarized(summaries, name))

    view = table._store.read(Want(sieve=sieve)) if columns.text else columns.view
    entries = entries_during(view)
    is_time = name == columns.roles.described
    starts, stops = keys.route([e[1:3] if is_time else _bounds.bounds_of(e, name) for e in entries])
    wanted = stops > starts
    return (
        view,
        [e for e, is_wanted in zip(entries, wanted.tolist()) if is_wanted],
        starts[wanted],
        stops[wanted],
    )


def lookup(
    table: TableIndex, column: str, keys: Any, names: Any, executor: Executor | None
) -> Table:
    keys = list(keys) if hasattr(keys, "__next__") else keys

    def attempt() -> Table:
        view = table._store.read(ONLY_STATE)
        while True:
            columns = Columns(table, view)
            if not columns.schema.names:
                return open_table(pa.table({}))
            type = _schema.field_of(columns.schema, column, columns.label).type
            wanted = Keys.of(column, keys, type, columns.label)
            view, entries, starts, stops = _routed(table, columns, wanted)
            if view is columns.view or view.state.get("schema", "") == columns.text:
                break
        chosen = columns.chosen(names)
        order = [name for name in columns.roles.sorting(column) if name in columns.schema.names]
        schema = _schema.narrowed(columns.schema, dict.fromkeys([*chosen, *order]))
        files = listed(table, entries)
        remote = _groups(entries, REMOTE_TASK_FILES, REMOTE_TASK_BYTES)
        tasks = [
            Task(
                files[part],
                list(map(_is_small, entries[part])),
                wanted.part(int(starts[part].min()), int(stops[part].max())),
                schema,
            )
            for part in (_local_groups(entries) if executor is None else remote)
        ]
        return _answer(_gather(tasks, schema, executor), order, chosen)

    return _persistently(table, attempt)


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
    is_usual = pa.types.is_floating(type) or pa.types.is_timestamp(type) or _schema.is_text(type)
    return None if is_usual or pa.types.is_duration(type) else pandas.ArrowDtype(type)


def _load(part: _DaskPart, columns: Sequence[str] | None = None) -> Any:
    """Dask passes the columns that the rest of its work needs."""
    names = part.task.schema.names if columns is None else list(columns)
    schema = _schema.narrowed(part.task.schema, dict.fromkeys([*names, *part.order]))
    rows = run(part.task._replace(schema=schema))
    rows = _ordering.in_order(rows, part.order).select(names)
    return rows.to_pandas(types_mapper=_pandas_type)


def to_dask(table: TableIndex, after: int, before: int) -> Any:
    frames = require("dask.dataframe", "to_dask")
    chosen = _Range(table, after, before, None, exact=True)
    if not chosen.order:
        raise NoFilesError(f"{table!r} has no rows, so its columns are unknown")
    parts, start = [], 0
    for _, run_of_hour in groupby(chosen.entries, lambda entry: entry.path[:FOLDER_LENGTH]):
        hour = list(run_of_hour)
        groups = _groups(hour, len(hour), REMOTE_TASK_BYTES)
        parts += [slice(start + part.start, start + part.stop) for part in groups]
        start += len(hour)
    loads = [_DaskPart(chosen.task(part), chosen.order) for part in parts or [slice(0)]]
    meta = _load(_DaskPart(chosen.task(slice(0)), chosen.order))
    # Dask would make text of every column of objects: decimals, bytes and lists too.
    with require("dask", "to_dask").config.set({"dataframe.convert-string": False}):
        return frames.from_map(_load, loads, meta=meta, label="binsearch", enforce_metadata=False)
