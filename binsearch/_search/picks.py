"""Rows that are chosen and in order, but not yet copied. Merging and `keep` only edit the runs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from .. import _core
from .._columns import gather
from .._columns.column import Column, make_column
from .._columns.types import NESTED, Array, gathered_type
from .._formats.decoding import joined_alike
from .._formats.runs import Runs, one_run, rows_in
from .._runtime.parallel import in_order

Batch = Sequence[Column]
SortKey = tuple[_core.Column, ...]

THREADED_ROWS = 1 << 16  # for fewer, starting a thread would cost more than the copy


def size_of(batch: Batch) -> int:
    return sum(map(gather.size_of, batch))


def sliced(batch: Batch, start: int, stop: int) -> list[Column]:
    return [column.slice(start, min(stop, column.rows)) for column in batch]


def _join(columns: Sequence[Column]) -> Column:
    whole = joined_alike(columns)
    if whole.type.layout != _core.TIME:
        return whole
    # Only with NumPy's own type is a NaT written as a null.
    types = (own.type for own in columns if own.type.field is None)
    return whole.retyped(next((own for own in types if own.dtype == whole.type.dtype), whole.type))


def end_to_end(batches: Sequence[Batch]) -> list[Column]:
    """Copies only a column that the batches lay out in different ways."""
    return list(map(_join, zip(*batches)))


def _copy_runs(runs: Runs, column: Column) -> Column:
    type = column.type
    if type.entries or type.layout in (NESTED, _core.BIT, _core.VIEWS) or not type.width:
        return gather.take(column, rows_in(*runs.T))
    data, heap, valid = _core.copy_runs(column.core, runs)
    data = data.view(f"V{type.width}") if heap is None else data
    return make_column(gathered_type(type), data, column.label, valid, heap)


class Pick(NamedTuple):
    columns: Batch
    runs: Runs  # none is empty
    is_copy: bool = False  # whether each column is one chunk, apart from any input's memory

    @classmethod
    def of_copy(cls, columns: Batch) -> Pick:
        return cls(columns, one_run(0, columns[0].rows), True)

    @property
    def rows(self) -> int:
        return int(self.runs[:, 1].sum() - self.runs[:, 0].sum())

    def split(self, rows: int) -> tuple[Pick, Pick]:
        """The first rows, and the others."""
        stops = np.cumsum(self.runs[:, 1] - self.runs[:, 0])
        at = int(stops.searchsorted(rows))
        head, tail = self.runs[: at + 1].copy(), self.runs[at:].copy()
        head[-1, 1] = tail[0, 0] = tail[0, 1] - (stops[at] - rows)
        return self._replace(runs=filled(head)), self._replace(runs=filled(tail))

    def copy(self) -> Batch:
        if self.is_copy and len(self.runs) == 1:
            return sliced(self.columns, *self.runs[0].tolist())
        threads = 0 if self.rows >= THREADED_ROWS else 1
        return list(in_order(partial(_copy_runs, self.runs), self.columns, threads))


def filled(runs: Runs) -> Runs:
    is_filled = runs[:, 0] < runs[:, 1]
    return runs if is_filled.all() else np.compress(is_filled, runs, axis=0)


def _joined(picks: Sequence[Pick]) -> Pick:
    if len(picks) == 1:
        return picks[0]
    bases = np.cumsum([0, *(pick.columns[0].rows for pick in picks)])
    runs = np.concatenate([pick.runs + base for pick, base in zip(picks, bases)])
    return Pick(end_to_end([pick.columns for pick in picks]), runs)


def interleaved(key: SortKey, start: int, stop: int, others: Array) -> Runs:
    """Merges the sorted rows from start to stop with others, which are given in order."""
    runs = np.empty((2 * len(others) + 1, 2), np.int64)
    runs[0, 0], runs[-1, 1] = start, stop
    runs[:-1:2, 1] = runs[2::2, 0] = _core.place_rows(key, start, stop, others)
    runs[1::2, 0], runs[1::2, 1] = others, others + 1
    return filled(runs)


def distinct(
    picks: Iterable[Pick], key_of: Callable[[Batch], SortKey], keeps_last: bool
) -> Iterator[Pick]:
    """One row for each key. The last row of a pick waits, as its key may go on in the next."""
    waiting: list[Pick] = []
    for pick in picks:
        pick = _joined([*waiting, pick])
        runs = _core.distinct_runs(key_of(pick.columns), pick.runs, keeps_last).reshape(-1, 2)
        last = int(runs[-1, 1]) - 1
        waiting = [Pick.of_copy(Pick(pick.columns, one_run(last, last + 1)).copy())]
        runs[-1, 1] = last
        if len(runs := runs if runs[-1, 0] < last else runs[:-1]):
            yield pick._replace(runs=runs)
    yield from waiting


def copied(picks: Iterable[Pick], most_rows: int, most_bytes: int) -> Iterator[Batch]:
    """The rows in batches that are each as full as the limits allow."""
    group: list[Pick] = []
    rows_left, bytes_left = most_rows, most_bytes
    for pick in picks:
        rows, held_rows, held_bytes = pick.rows, pick.columns[0].rows, size_of(pick.columns)
        row_bytes = max(held_bytes // held_rows, 1)
        if 2 * rows < held_rows or (len(pick.runs) > 1 and 2 * pick.runs.nbytes > held_bytes):
            pick = Pick.of_copy(pick.copy())  # which takes far less room while it waits
        while rows:
            if group and (not rows_left or bytes_left < row_bytes):
                yield _joined(group).copy()
                group, rows_left, bytes_left = [], most_rows, most_bytes
            count = min(rows, rows_left, max(bytes_left // row_bytes, 1))
            head, pick = pick.split(count) if count < rows else (pick, pick)
            group.append(head)
            rows, rows_left = rows - count, rows_left - count
            bytes_left -= count * row_bytes
    if group:
        yield _joined(group).copy()
