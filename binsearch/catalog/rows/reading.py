"""read and lookup: a table's rows, from one snapshot of its files."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from itertools import groupby
from typing import Any, NamedTuple

from ..._formats.parquet import SMALL_FILE
from ..._runtime.parallel import in_order
from ..._runtime.settings import thread_count
from ..._table.opening import open as open_table
from ..._table.table import Table
from ...errors import ColumnError, NoFilesError
from ..index.table_index import TableIndex, entries_during
from ..model.bounds import bounds_of, may_hold, summarized
from ..model.records import Entry
from ..model.registered import changed_files
from ..model.store import ONLY_STATE, Selection, View
from ..model.times import EARLIEST, LATEST, clamped
from . import ordering, table_schema
from .arrow import pa
from .data_files import Listed, opened, picked
from .predicates import Keys, Period, Predicate
from .snapshot import Columns, listed

TASK_FILES, TASK_BYTES = 64, 8 << 20
REMOTE_TASK_FILES, REMOTE_TASK_BYTES = 256, 128 << 20


class Task(NamedTuple):
    files: Sequence[Listed]
    is_whole: Sequence[bool]  # for each file: nothing is gained by looking for parts to skip
    predicate: Predicate | None
    schema: Any
    expected: frozenset[str] | None
    threads: int = 1


def run(task: Task) -> Any:
    """The wanted rows, in the order of the files. Small files are searched together."""
    found = []
    for is_whole, group in groupby(zip(task.files, task.is_whole), lambda pair: pair[1]):
        tables = []
        for each, _ in group:
            with opened(each) as file:
                if task.expected:
                    file.check_has_only(task.expected)
                if is_whole or not task.predicate:
                    tables.append(file.read(task.schema, threads=task.threads))
                else:
                    tables += file.select(task.predicate, task.schema, task.threads)
        if tables and task.predicate and is_whole:
            table = pa.concat_tables(tables)
            table = table.combine_chunks() if len(tables) > 1 else table
            tables = [picked(table, task.predicate.pick(table.column(task.predicate.column)))]
        found += tables
    return pa.concat_tables(found) if found else task.schema.empty_table()


def _is_small(entry: Entry) -> bool:
    return 0 < entry.size_bytes <= SMALL_FILE


def groups_of(entries: Sequence[Entry], most_files: int, most_bytes: int) -> Iterator[slice]:
    start = size = 0
    for stop, entry in enumerate(entries, 1):
        size += entry.size_bytes
        if stop - start >= most_files or size >= most_bytes or stop == len(entries):
            yield slice(start, stop)
            start, size = stop, 0


def _local_groups(entries: Sequence[Entry]) -> list[slice]:
    """Starting threads costs about as much as reading a few small files."""
    share = max(-(-len(entries) // thread_count(0)), 16)
    return list(groups_of(entries, min(share, TASK_FILES), TASK_BYTES))


def _gather(tasks: Sequence[Task], schema: Any, executor: Executor | None = None) -> Any:
    if executor is not None:
        futures = [executor.submit(run, task) for task in tasks]
        try:
            tables = [future.result() for future in futures]
        finally:
            for future in futures:
                future.cancel()
    elif len(tasks) == 1:
        tables = [run(tasks[0]._replace(threads=thread_count(0)))]
    else:
        tables = list(in_order(run, tasks, 0))
    return pa.concat_tables(tables) if tables else schema.empty_table()


def _answer(rows: Any, order: Sequence[str], names: Sequence[str]) -> Table:
    rows = rows.combine_chunks() if len(rows) <= ordering.FEW_ROWS else rows
    rows = ordering.in_order(rows, order).select(names).replace_schema_metadata()
    return open_table(rows, order[0] if order[0] in names else None)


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


def _with_changed(table: TableIndex, view: View, entries: list[Entry]) -> tuple[list[Entry], int]:
    """The files that have changed come last. Also gives how many others there are."""
    changed = changed_files(table._store, view)
    sources = {entry.source for entry in changed}
    others = [entry for entry in entries if entry.source not in sources] if changed else entries
    return others + changed, len(others)


class Range:
    """The files and columns of a range of time."""

    def __init__(
        self, table: TableIndex, columns: Columns, after: int, before: int, names: Any
    ) -> None:
        is_described = columns.roles.time == columns.roles.described
        if not is_described:
            columns = Columns(table, table._store.read(Selection()), None, columns.is_asked)
        roles, self.names = columns.roles, columns.chosen(names)
        self.order = [name for name in roles.sorting(roles.time) if name in columns.schema.names]
        self.predicate, self._expected = None, columns.expected(names)
        if not columns.schema.names:
            return
        if is_described:
            entries = entries_during(columns.view, after, before)
        else:
            ranges = {roles.time: (after, before)}
            entries = [e for e in entries_during(columns.view) if may_hold(e, ranges)]
        self.entries, trusted = _with_changed(table, columns.view, entries)
        tick = table_schema.time_tick(columns.schema, roles.time, columns.label)
        if (after, before) != (EARLIEST, LATEST):
            self.predicate = Period(roles.time, tick, after, before)
        self._is_inside = [
            is_described and at < trusted and after <= entry.min_time and entry.max_time <= before
            for at, entry in enumerate(self.entries)
        ]
        self.files = listed(table, self.entries)
        self.schema = table_schema.narrowed(
            columns.schema, dict.fromkeys([*self.names, *self.order])
        )

    def task(self, part: slice) -> Task:
        entries, inside = self.entries[part], self._is_inside[part]
        is_whole = [is_inside or _is_small(entry) for entry, is_inside in zip(entries, inside)]
        is_certain = all(inside) and not any(entry.source for entry in entries)
        predicate = None if is_certain else self.predicate
        return Task(self.files[part], is_whole, predicate, self.schema, self._expected)


def read(table: TableIndex, after: int, before: int, names: Any) -> Table:
    def attempt(thorough: bool) -> Table:
        view = table._store.read(Selection(clamped(after), clamped(before)))
        columns = Columns(table, view, None if thorough else (after, before), thorough)
        chosen = Range(table, columns, after, before, names)
        if not chosen.order:
            return open_table(pa.table({}))
        tasks = list(map(chosen.task, _local_groups(chosen.entries)))
        return _answer(_gather(tasks, chosen.schema), chosen.order, chosen.names)

    return _persistently(table, attempt)


def _routed(table: TableIndex, columns: Columns, keys: Keys) -> tuple[View, list[Entry], Any, Any]:
    name = keys.column

    def pruner(summaries: Sequence[str]) -> Sequence[bool]:
        return keys.reaches(summarized(summaries, name))

    view = columns.view if columns.is_asked else table._store.read(Selection(pruner=pruner))
    entries, trusted = _with_changed(table, view, entries_during(view))
    is_time = name == columns.roles.described
    bounds = [e[1:3] if is_time else bounds_of(e, name) for e in entries[:trusted]]
    starts, stops = keys.route(bounds + [(None, None)] * (len(entries) - trusted))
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

    def attempt(thorough: bool) -> Table:
        view = table._store.read(ONLY_STATE)
        while True:
            columns = Columns(table, view, None, thorough)
            if not columns.schema.names:
                return open_table(pa.table({}))
            type = table_schema.field_of(columns.schema, column, columns.label).type
            wanted = Keys.of(column, keys, type, columns.label)
            view, entries, starts, stops = _routed(table, columns, wanted)
            if view is columns.view or view.state.get("schema", "") == columns.text:
                break
        chosen = columns.chosen(names)
        order = [name for name in columns.roles.sorting(column) if name in columns.schema.names]
        schema = table_schema.narrowed(columns.schema, dict.fromkeys([*chosen, *order]))
        files = listed(table, entries)
        remote = groups_of(entries, REMOTE_TASK_FILES, REMOTE_TASK_BYTES)
        tasks = [
            Task(
                files[part],
                list(map(_is_small, entries[part])),
                wanted.part(int(starts[part].min()), int(stops[part].max())),
                schema,
                columns.expected(names),
            )
            for part in (_local_groups(entries) if executor is None else remote)
        ]
        return _answer(_gather(tasks, schema, executor), order, chosen)

    return _persistently(table, attempt)
