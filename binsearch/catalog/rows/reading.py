"""read, lookup and to_dask: a table's rows, from one snapshot of its files."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from itertools import groupby, takewhile
from typing import Any, NamedTuple

from ..._columns.promotion import is_text
from ..._runtime.extras import require
from ..._runtime.parallel import in_order
from ..._runtime.settings import thread_count
from ..._table.opening import open as open_table
from ..._table.table import Table
from ...errors import ArgumentError, ColumnError
from ..index.table_index import TableIndex
from ..model.names import hour_folder
from ..model.records import Entry
from . import ordering, pa, table_schema
from .choosing import Chosen, ChosenByKeys, Wanted, persistently
from .data_files import Columns as Columns
from .data_files import DataFile, Listed, read_all, waiting_threads
from .predicates import Condition

TASK_FILES, TASK_BYTES = 512, 64 << 20
FEW_FILES = 64
WORKER_TASK_FILES, WORKER_TASK_BYTES = 256, 128 << 20


class Task(NamedTuple):
    files: Sequence[Listed]
    condition: Condition | None
    schema: Any
    expected: frozenset[str] | None  # the names beyond which no file should have a column


def run(task: Task, threads: int = 1) -> Any:
    """The wanted rows, in the order of the files."""

    def read(file: DataFile) -> Iterable[Any]:
        if task.expected and (unknown := file.positions.keys() - task.expected):
            raise ColumnError(f"{file.label} has columns that its table lacks: {unknown}")
        if task.condition:
            return file.select(task.condition, task.schema, threads)
        return [file.read(task.schema, threads=threads)]

    found = read_all(task.files, read)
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
    """The columns that a call gives, and those that choose its rows and put them in order."""

    def __init__(self, table: TableIndex, chosen: Chosen, names: Any) -> None:
        self._places, self._chosen, columns = table._places, chosen, chosen.columns
        known = columns.schema
        self._expected = frozenset(known.names) if names is None and not columns.is_asked else None
        self.names, self.order = known.names, columns.roles.sorting(chosen.leading, known)
        if names is not None:
            self.names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
            if not self.names:
                raise ArgumentError("columns must name a column, or be None for all")
            for name in self.names:
                table_schema.field_of(known, name, columns.label)
        timed = chosen.period.columns if chosen.period else []
        self.schema = table_schema.narrowed(known, [*self.names, *self.order, *timed])

    def task(self, part: slice) -> Task:
        files = [Listed.of(self._places, entry) for entry in self._chosen.entries[part]]
        return Task(files, self._chosen.condition(part), self.schema, self._expected)

    def answer(self, executor: Executor | None = None) -> Table:
        entries = self._chosen.entries
        if executor is not None:
            tasks = list(map(self.task, _groups_of(entries, WORKER_TASK_FILES, WORKER_TASK_BYTES)))
            tables = list(Executor.map(executor, run, tasks))  # which needs only its `submit`
        elif len(tasks := list(map(self.task, _local_groups(entries)))) == 1:
            tables = [run(tasks[0], thread_count(0))]
        else:
            threads = waiting_threads((task.files[0] for task in tasks), 0) // 4
            tables = list(in_order(run, tasks, threads))
        rows = pa.concat_tables(tables) if tables else self.schema.empty_table()
        rows = rows.combine_chunks() if len(rows) <= ordering.FEW_ROWS else rows
        rows = ordering.in_order(rows, self.order).select(self.names).replace_schema_metadata()
        key = list(takewhile(self.names.__contains__, self._chosen.leading))
        return open_table(rows, key or None)


def _answer(table: TableIndex, chosen: Chosen, names: Any, executor: Executor | None) -> Table:
    if not chosen.columns.schema.names:
        table._check_exists(only_if_mistyped=True)
        return open_table(pa.table({}))
    return _Projection(table, chosen, names).answer(executor)


def read(table: TableIndex, after: int, before: int, names: Any) -> Table:
    def attempt(thorough: bool) -> Table:
        return _answer(table, Chosen.during(table, after, before, thorough), names, None)

    return persistently(table, attempt)


def lookup(
    table: TableIndex,
    column: Any,
    keys: Any,
    names: Any,
    times: tuple[int, int],
    executor: Executor | None,
) -> Table:
    wanted = Wanted.of(column, keys)

    def attempt(thorough: bool) -> Table:
        return _answer(table, ChosenByKeys(table, wanted, *times, thorough), names, executor)

    return persistently(table, attempt)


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
    tested = part.task.condition.columns if part.task.condition else []
    schema = table_schema.narrowed(part.task.schema, [*names, *part.order, *tested])
    rows = run(part.task._replace(schema=schema))
    rows = ordering.in_order(rows, part.order).select(names)
    return rows.to_pandas(types_mapper=_pandas_type)


def to_dask(table: TableIndex, after: int, before: int) -> Any:
    frames = require("dask.dataframe", "to_dask")
    chosen = Chosen.for_other_readers(table, after, before)
    projection, parts, start = _Projection(table, chosen, None), [], 0
    for _, own in groupby(chosen.entries, lambda entry: hour_folder(entry.path)):
        hour = list(own)
        groups = _groups_of(hour, len(hour), WORKER_TASK_BYTES)
        parts += [slice(start + part.start, start + part.stop) for part in groups]
        start += len(hour)
    loads = [_DaskPart(projection.task(part), projection.order) for part in parts or [slice(0)]]
    meta = _load(_DaskPart(projection.task(slice(0)), projection.order))
    # Dask would make text of every column of objects: decimals, bytes and lists too.
    with require("dask", "to_dask").config.set({"dataframe.convert-string": False}):
        return frames.from_map(_load, loads, meta=meta, label="binsearch", enforce_metadata=False)
