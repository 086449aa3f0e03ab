"""The ways to pick rows: by a range of times, by a set of keys, and by tuples of keys.

Each of the first two says which pairs of bounds it `reaches`, and gives its rows in two ways: by a
binary `search`, which raises NotSortedError, or by a `pick` among decoded values in any order.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ... import _core
from ..._columns import pyarrow_bridge, scalars
from ..._columns.from_python import column_of
from ..._columns.gather import gather
from ..._columns.promotion import compute, is_bytes, pa, tick_of
from ..._columns.types import Array
from ..._formats.runs import rows_in
from ..._search.queries import is_many
from ..._table.opening import open as open_table
from ..._table.table import Table
from ...errors import ArgumentError, Error, KeyTypeError, NotSortedError
from ..model.bounds import BYTES, overlaps, summarized
from ..model.times import clamped
from . import table_schema

type Predicate = Period | Keys
FEW_GROUPS = 8  # many keys are likely to reach all of these
SEARCH_SHARE = 16  # with fewer rows than this for each key, a scan is as quick


class Condition(NamedTuple):
    leading: Predicate  # which chooses the pieces to read
    others: Sequence[Period | Tuples] = ()

    @property
    def columns(self) -> list[str]:
        return [self.leading.column, *(name for test in self.others for name in test.columns)]


class Period:
    def __init__(self, column: str, tick: int, after: int, before: int) -> None:
        self.column, self._after, self._before = column, after, before
        self.columns = [column]
        self.first, self.last = clamped(-(-after // tick)), clamped(before // tick)

    def covers(self, first: int | None, last: int) -> bool:
        return first is not None and self._after <= first and last <= self._before

    def may_skip(self, groups: Array) -> bool:
        """Whether the bounds of these row groups are worth a look."""
        return len(groups) > 2

    def reaches(self, bounds: Sequence[Sequence[Any]]) -> Sequence[bool]:
        return [overlaps(least, most, self._after, self._before) for least, most in bounds]

    def search(self, table: Table) -> Array:
        type = table._reader.types[table._searcher.parts[0].position].values
        ends: list[Any] = [max(self.first, 1 - 2**63), self.last]
        if type.dtype.kind == "M":
            ends = [np.array(end).view(type.dtype.newbyteorder("="))[()] for end in ends]
            ends = ends if type.zone is None else list(map(scalars.UtcTime, ends))
        return np.arange(*table._rows_between(ends[0], ends[1], "both"))

    def pick(self, values: Any) -> Array:
        ticks = table_schema.as_ticks(values).cast(pa.int64())
        first, last = pa.scalar(self.first, pa.int64()), pa.scalar(self.last, pa.int64())
        inside = compute.and_(compute.greater_equal(ticks, first), compute.less_equal(ticks, last))
        return np.flatnonzero(inside.fill_null(False).to_numpy(zero_copy_only=False))


def _nearest(keys: Any, empty: Table, type: Any) -> Any:
    """Values of the type, among which is every key that it can hold."""
    try:
        given = pyarrow_bridge.to_chunked(column_of(keys, "the keys"))
        if tick_of(type) or not (pa.types.is_floating(type) and given.null_count):
            return given.cast(type, safe=False)
    except Error, pa.ArrowException:
        pass  # such as huge integers, or UUIDs
    own, values = empty._reader.types[0], []
    for key in keys:
        try:
            values.append(scalars.stored_bytes(key, own, ""))
        except ValueError:
            continue
    if own.is_variable:
        return pa.array(values, pa.large_binary()).cast(type)
    if pa.types.is_boolean(type):
        return pa.array(list(map(any, values)), type)
    return pa.Array.from_buffers(type, len(values), [None, pa.py_buffer(b"".join(values))])


def _sorted_distinct(values: Any) -> Any:
    values = values.drop_null()
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        # With counts, NumPy sorts, which is quicker than its hashing.
        return pa.array(np.unique(values.to_numpy(), return_counts=True)[0])
    values = values.unique()  # in one chunk
    return values.take(compute.sort_indices(values))


class Keys:
    """Distinct keys in ascending order, in the column's own type."""

    def __init__(self, column: str, values: Any) -> None:
        self.column, self.values = column, values

    @classmethod
    def of(cls, column: str, keys: Any, type: Any, label: str) -> Keys:
        """Keeps just the keys that the core would find in such a column."""
        if isinstance(keys, Mapping):
            raise KeyTypeError("pass one key, or a list or an array of keys")
        if isinstance(keys, np.ndarray):
            keys = keys.reshape(-1)
        elif not is_many(keys):
            keys = [keys]
        if pa.types.is_null(type):
            return cls(column, pa.nulls(0))
        if getattr(keys, "type", None) == type:
            return cls(column, _sorted_distinct(keys))
        empty = open_table({column: pa.nulls(0, type)})
        empty._reader.label = label
        empty.contains(keys)  # a key of the wrong kind is an error
        values = _sorted_distinct(_nearest(keys, empty, type))
        rows = open_table({column: values}).find(keys)
        is_wanted = np.zeros(len(values), bool)
        is_wanted[rows[rows >= 0]] = True
        return cls(column, values if is_wanted.all() else values.filter(is_wanted))

    def __reduce__(self) -> tuple[Any, ...]:
        return Keys, (self.column, pa.concat_arrays([self.values]))  # not the rest of its buffer

    def __len__(self) -> int:
        return len(self.values)

    def ranks(self, keys: Any) -> Array:
        """Where each stands among these, or -1."""
        found = self._table.find(keys, missing=-1) if len(self) else None
        return np.asarray(-1 if found is None else found)

    def part(self, start: int, stop: int) -> Keys:
        return self if stop - start == len(self) else Keys(self.column, self.values[start:stop])

    @cached_property
    def _table(self) -> Table:
        return open_table({self.column: self.values}, assume_sorted=True, threads=1)

    @cached_property
    def _router(self) -> Table:
        """The keys in the terms of bounds, but for their unit."""
        values, type = self.values, self.values.type
        if tick_of(type):
            return open_table({"ticks": table_schema.as_ticks(values)}, assume_sorted=True)
        if pa.types.is_fixed_size_binary(type):
            return open_table({"bytes": values.cast(pa.large_binary())}, assume_sorted=True)
        return self._table

    def _positions(self, bounds: Sequence[Any], is_upper: bool) -> Array:
        type, tick = self.values.type, tick_of(self.values.type)
        known = [bound for bound in bounds if bound is not None]
        if tick:
            known = [bound // tick if is_upper else -(-bound // tick) for bound in known]
        elif is_bytes(type) or pa.types.is_fixed_size_binary(type):
            known = [bytes.fromhex(bound.split(BYTES)[1]) for bound in known]
        found: Array = self._router.searchsorted(known, "right" if is_upper else "left")
        if len(known) == len(bounds):
            return found
        positions = np.full(len(bounds), len(self) * is_upper)
        positions[[bound is not None for bound in bounds]] = found
        return positions

    def route(self, bounds: Sequence[Sequence[Any]]) -> tuple[Array, Array]:
        """For each pair of bounds, the run of keys between them."""
        everything = np.zeros(len(bounds), np.int64), np.full(len(bounds), len(self))
        is_float = pa.types.is_floating(self.values.type)
        if not bounds or not self or (is_float and np.isnan(self.values[-1].as_py())):
            return everything  # bounds say nothing of NaN
        lows, highs = zip(*bounds)
        if is_float and any(bound != bound for bound in lows + highs):
            return everything
        with suppress(TypeError, ValueError, AttributeError, IndexError):
            return self._positions(lows, False), self._positions(highs, True)
        return everything  # they are another program's bounds, of another kind

    def may_skip(self, groups: Array) -> bool:
        return len(groups) > (FEW_GROUPS if len(self) > 4 * len(groups) else 2)

    def reaches(self, bounds: Sequence[Sequence[Any]]) -> Sequence[bool]:
        starts, stops = self.route(bounds)
        return (stops > starts).tolist()  # type: ignore[no-any-return]

    def prune(self, summaries: Sequence[str]) -> Sequence[bool]:
        return self.reaches(summarized(summaries, self.column))

    def search(self, table: Table) -> Array:
        starts, stops = table.equal_range(self.values)
        found = np.flatnonzero(stops > starts)
        found = found[np.argsort(starts[found], kind="stable")]  # so that the rows rise
        return rows_in(starts[found], stops[found])

    def pick(self, values: Any) -> Array:
        column = column_of(values, "the column")
        if (rows := _core.sift(column.core, self._table._reader.column(0).core)) is not None:
            return rows[self._table.contains(gather(column, rows, 1))]  # type: ignore[no-any-return]
        if len(values) > SEARCH_SHARE * len(self):
            with suppress(NotSortedError):
                return self.search(open_table({"values": values}, threads=1))
        return np.flatnonzero(self._table.contains(values))


class Tuples:
    """Keys of several columns. Each is held as the ranks of its parts among their columns' keys."""

    def __init__(self, parts: Sequence[Keys], keys: Sequence[Any]) -> None:
        self._parts, self.columns = parts, [part.column for part in parts]
        try:
            ranks = np.stack(np.broadcast_arrays(*map(Keys.ranks, parts, keys))).reshape(
                len(parts), -1
            )
        except ValueError:
            raise ArgumentError(f"the keys for {self.columns} differ in length") from None
        ranks = ranks[:, (ranks >= 0).all(axis=0)]
        self._ranks = np.ascontiguousarray(ranks[:, np.lexsort(ranks[::-1])])

    def pick(self, *columns: Any) -> Array:
        if not self._ranks.size:
            return np.empty(0, np.int64)
        wanted = open_table(dict(zip(self.columns, self._ranks)), self.columns, assume_sorted=True)
        return np.flatnonzero(wanted.contains(tuple(map(Keys.ranks, self._parts, columns))))
