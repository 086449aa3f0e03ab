"""The four joins."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from ..._columns.column import Column
from ..._columns.from_python import is_pandas
from ..._columns.types import Array, Kind, Type
from ..._formats.reader import ColumnsReader
from ..._formats.runs import rows_in
from ..._runtime.messages import option
from ..._runtime.progress import Progress
from ..._runtime.settings import check_room
from ..._search.key import resolve_key
from ..._search.request import LEFT, RIGHT, choice
from ..._storage.urls import located
from ...errors import ArgumentError, ColumnError, KeyTypeError
from .. import fetching
from ..matches import NO_END, which_of
from ..questions import Direction, Inclusive, included_ends
from ..table import Columns, Table
from .left import Left, collected, left_of, row_bytes
from .right import On, in_key_order, opened, pairs_of, sorted_by
from .windows import Reach, Windows, check_aggregate

type How = Literal["left", "inner", "semi", "anti"]
HOWS = ("left", "inner", "semi", "anti")
BATCH_ROWS = 1 << 21
CHECK_ROWS = 1 << 13  # that are searched in the time of setting a search up


class Join:
    """Both sides, checked. `inexact` is 1 where the last column is a time or a range's start."""

    def __init__(
        self,
        left: Left,
        right: Table,
        on: On,
        inexact: int,
        *,
        is_whole_key: bool = False,
        must_rise: bool = False,
    ) -> None:
        pairs = in_key_order(pairs_of(on, right.key), right, inexact)
        self.left, self.right_names = left, list(pairs.values())
        self.keys = list(map(left.column, pairs))
        self._exact = [
            right._reader.position(name) for name in self.right_names[: len(pairs) - inexact]
        ]
        self._given, self._needs = right, {"is_whole_key": is_whole_key, "must_rise": must_rise}
        self._positions: list[int] = []
        self._added: list[str] = []

    def add(self, columns: Columns, suffix: str) -> None:
        """Chooses right's columns for the result."""
        self._positions = [at for at in self._given._positions(columns) if at not in self._exact]
        self.name([self._given._reader.names[at] for at in self._positions], suffix)

    def name(self, names: Sequence[str], suffix: str) -> None:
        if not isinstance(suffix, str):
            raise ArgumentError(f"suffix must be a string, not {suffix!r}")
        self._added = [name + suffix * (name in self.left.names) for name in names]
        for name in self._added:
            if name in self.left.names or self._added.count(name) > 1:
                raise ColumnError(
                    f"the result would have two columns named {name!r}; "
                    "pass another suffix, or columns"
                )

    def time_type(self) -> Type:
        """Of right's last column. Text there means that `on` was left out or misordered."""
        reader = self._given._reader
        position = reader.position(self.right_names[-1])
        type = reader.types[position].values
        if type.kind in (Kind.TEXT, Kind.BINARY, Kind.BOOLEAN):
            raise KeyTypeError(
                f"the last column that is joined on must be a time or a number, and "
                f"{reader.column_label(position)} is {type}; pass {option('on')} with the time last"
            )
        return type

    def _check_key_types(self) -> None:
        empty = self._given._keyed(resolve_key(self._given._reader, self.right_names))[:0]
        empty.contains(tuple(key.slice(0, min(key.rows, 1)) for key in self.keys))

    def right(self) -> Table:
        """This may sort it, so all the checks come first."""
        table = sorted_by(self._given, self.right_names, **self._needs)
        if table is None:
            self._check_key_types()
            table = self._given.by(self.right_names)
        self._sorted = table
        return table

    def has_few_unique_rows(self) -> bool:
        """Then one look at right saves a second one for each of left's rows."""
        table = self._sorted
        if not len(table) or 4 * (len(table) + CHECK_ROWS) > self.left.rows:
            return False
        own = tuple(map(table._reader.column, self._exact))
        return bool(table.count(own).max() < 2)

    def batches(self, *more: Column) -> Iterator[tuple[Column, ...]]:
        """The keys, and perhaps more of left's columns. There is at least one batch."""
        rows = self.left.rows
        with Progress(f"Joining to {os.path.basename(self._given._reader.label)}") as progress:
            for start in range(0, max(rows, 1), BATCH_ROWS):
                stop = min(start + BATCH_ROWS, rows)
                yield tuple(column.slice(start, stop) for column in [*self.keys, *more])
                progress(stop, rows)

    def beside(
        self, which: Array | None, columns: Sequence[Column], types: Sequence[Type] = ()
    ) -> Any:
        added = ColumnsReader("the joined rows", "memory", self._added, columns)
        added.schema = added.schema._replace(types=types or added.types)
        return self.left.result(which, added)

    def with_rows(self, which: Array | None, rows: Array) -> Any:
        """Each of left's rows beside one of right's, or beside nulls for a negative one."""
        reader = self._sorted._reader
        columns = fetching.rows_of(reader, self._positions, rows, None, self._sorted._threads)
        stored = (reader.types[at] for at in self._positions)
        types = [
            own if own.field and (own.is_variable or own.kind is Kind.BOOLEAN) else column.type
            for own, column in zip(stored, columns)
        ]
        return self.beside(which, columns, types)

    def filtered(self, how: str, has_match: Array) -> Any:
        return self.beside(np.flatnonzero(has_match == (how == "semi")), [])

    def check_room(self, copies: Array | int) -> None:
        size = 24 + self.left.row_bytes() + row_bytes(self._sorted._reader, self._positions)
        check_room(copies, size, "the joined rows")

    def with_only_matches(self, how: str, rows: Array) -> Any:
        """For "left" and "inner", where no row has two. A negative row is no match."""
        which = None if how == "left" or rows.min(initial=0) >= 0 else np.flatnonzero(rows >= 0)
        self.check_room(len(rows if which is None else which))
        return self.with_rows(which, rows if which is None else rows[which])

    def with_matches(self, how: str, counts: Array, matches: Callable[[], Array]) -> Any:
        """`matches` gives the rows of each of left's in turn, once they are known to fit."""
        if how in ("semi", "anti"):
            return self.filtered(how, counts > 0)
        copies = np.maximum(counts, 1) if how == "left" else counts
        self.check_room(copies)
        rows, is_one_each = matches(), bool((copies == 1).all())
        if how == "left" and not counts.all():
            found, rows = rows, np.full(int(copies.sum()), -1)
            rows[counts > 0 if is_one_each else np.repeat(counts > 0, copies)] = found
        return self.with_rows(None if is_one_each else which_of(copies), rows)


def _in_one(arrays: Sequence[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def join(
    left: Any,
    right: Any,
    on: On = None,
    *,
    how: How = "left",
    columns: Columns = None,
    suffix: str = "_right",
    storage_options: Mapping[str, Any] | None = None,
) -> Any:
    """Each row of `left` beside every row of `right` that has the same key.

    Args:
        left: A pandas, polars or pyarrow frame in any order, which gives a frame of that library.
            Anything else that `open` takes gives a Table.
        right: A Table, anything that `open` takes, or a catalog's table.
        on: A name, a list of names, or a dict from left's names to right's. The default is right's
            key.
        how: "left" keeps rows with no match, beside nulls, and "inner" drops them. "semi" gives
            just left's rows that have a match, and "anti" those that have none.
        columns: Those of right's columns to add. The default is all.
        suffix: Ends a name that left has already.
        storage_options: As for `open`, where a side is a URL.
    """
    choice("how", how, HOWS)
    left, right = located(left, storage_options), located(right, storage_options)
    side = left_of(left)
    if hasattr(right, "_rows_with_keys"):
        on = pairs_of(on, right._key if on is None else None)
        names = (
            None
            if columns is None
            else [*on.values(), *([columns] if isinstance(columns, str) else columns)]
        )
        right = right._rows_with_keys(list(on.values()), list(map(side.column, on)), names)
    work = Join(side, opened(right, on), on, 0)
    work.add(columns if how in ("left", "inner") else [], suffix)
    table = work.right()
    if how in ("semi", "anti"):
        return work.filtered(how, _in_one(list(map(table.contains, work.batches()))))
    if work.has_few_unique_rows():
        return work.with_only_matches(how, _in_one(list(map(table.find, work.batches()))))
    starts, stops = map(_in_one, zip(*map(table.equal_range, work.batches())))
    counts = stops - starts
    if counts.max(initial=0) < 2:
        np.copyto(starts, -1, where=counts == 0)
        return work.with_only_matches(how, starts)
    return work.with_matches(how, counts, lambda: rows_in(starts, stops))


def join_asof(
    left: Any,
    right: Any,
    on: On = None,
    *,
    direction: Direction = "backward",
    tolerance: Any = None,
    allow_exact_matches: bool = True,
    columns: Columns = None,
    suffix: str = "_right",
    storage_options: Mapping[str, Any] | None = None,
) -> Any:
    """Each row of `left` beside the row of `right` that `pandas.merge_asof` would choose.

    The last column of `on` is the time, and the others must match exactly. `direction`,
    `tolerance` and `allow_exact_matches` are as for `Table.asof`, and the rest as for `join`.
    """
    choice("direction", direction, ("backward", "forward", "nearest"))
    left, right = located(left, storage_options), located(right, storage_options)
    work = Join(left_of(left), opened(right, on), on, 1)
    work.time_type()
    work.add(columns, suffix)
    table, options = work.right(), (direction, tolerance, allow_exact_matches)
    return work.with_rows(None, _in_one([table.asof(keys, *options) for keys in work.batches()]))


def _checked_aggregates(aggregates: Any, table: Table) -> list[tuple[int | None, str]]:
    if not isinstance(aggregates, Mapping) or not aggregates:
        raise ArgumentError("aggregates must be a dict, such as {'high': ('price', 'max')}")
    checked: list[tuple[int | None, str]] = []
    for name, pair in aggregates.items():
        if not isinstance(name, str) or not isinstance(pair, (tuple, list)) or len(pair) != 2:
            raise ArgumentError(
                f"the aggregate {name!r} must be like ('price', 'max'), not {pair!r}"
            )
        position = None if tuple(pair) == (None, "count") else table._reader.position(pair[0])
        if position is not None:
            check_aggregate(
                pair[1], table._reader.types[position], table._reader.column_label(position)
            )
        checked.append((position, pair[1]))
    return checked


def join_window(
    left: Any,
    right: Any,
    on: On = None,
    *,
    before: Any,
    after: Any,
    aggregates: Mapping[str, tuple[str | None, str]],
    storage_options: Mapping[str, Any] | None = None,
) -> Any:
    """Each row of `left` beside aggregates of right's rows from `time - before` to `time + after`.

    The last column of `on` is the time, and the others must match exactly. The rest is as for
    `join`.

    Args:
        aggregates: From each new column's name to right's column and "count", "sum", "mean", "min",
            "max", "first" or "last". Nulls are passed over. `(None, "count")` counts the rows.
    """
    left, right = located(left, storage_options), located(right, storage_options)
    right = collected(right)
    given = opened(right, on)
    work = Join(left_of(left), given, on, 1, must_rise=True)
    wanted = _checked_aggregates(aggregates, given)
    work.name(list(aggregates), "_right")
    time = work.time_type()
    back, onward = (
        Reach(before, -1, "before", work.keys[-1], time),
        Reach(after, 1, "after", work.keys[-1], time),
    )
    table, bounds = work.right(), []
    for *leading, times in work.batches():
        starts = table._ask(LEFT, (*leading, back.from_(times)))
        stops = table._ask(RIGHT, (*leading, onward.from_(times)))
        bounds.append((starts, np.maximum(starts, stops)))
    starts, stops = map(_in_one, zip(*bounds))
    windows = Windows(table._reader, starts, stops, table._threads, is_pandas(right, "DataFrame"))
    columns = [
        windows.lengths() if at is None else windows.aggregate(at, name) for at, name in wanted
    ]
    table._reader.check()
    return work.beside(None, columns)


def join_overlap(
    left: Any,
    right: Any,
    on: On = None,
    *,
    end: str | tuple[str | None, str],
    how: How = "inner",
    inclusive: Inclusive = "both",
    columns: Columns = None,
    suffix: str = "_right",
    storage_options: Mapping[str, Any] | None = None,
) -> Any:
    """Each row of `left` beside every row of `right` whose range meets its own.

    The options that are not listed here are as for `join`.

    Args:
        on: Its last column is where a range starts. The others must match exactly.
        end: The column at which ranges end, or `(left_end, right_end)`. A `left_end` of None makes
            left's rows points.
        inclusive: Which ends the ranges of both sides hold: "both", "left", "right" or "neither". A
            BED file's are "left".
    """
    choice("how", how, HOWS)
    included_ends(inclusive)
    ends = end if isinstance(end, (tuple, list)) else (end, end)
    if len(ends) != 2:
        raise ArgumentError(f"end must be a name, or (left_end, right_end), not {end!r}")
    left, right = located(left, storage_options), located(right, storage_options)
    given = opened(right, on)
    work = Join(left_of(left), given, on, 1, is_whole_key=True, must_rise=True)
    work.add(columns if how in ("left", "inner") else [], suffix)
    position = given._reader.position(ends[1])
    if position in map(given._reader.position, work.right_names):
        raise ArgumentError(
            f"{option('on')} must end with the range's start, and leave {ends[1]!r} out"
        )
    highs = [] if ends[0] is None else [work.left.column(ends[0])]
    table, count = work.right(), len(work.keys)
    met = [
        table._meeting(batch[:count], batch[-1] if highs else NO_END, position, inclusive)
        for batch in work.batches(*highs)
    ]
    counts = _in_one([found.counts for _, found in met])
    return work.with_matches(
        how, counts, lambda: _in_one([overlaps.rows(found) for overlaps, found in met])
    )
