"""Ranges that may overlap and nest. csrc/search/overlap.h has the idea."""

import weakref
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._columns.column import Column, column_of_array
from .._columns.gather import flat_values, gather, gather_raw
from .._columns.types import TIME_KINDS, Array, Kind
from .._runtime.settings import check_room
from ..errors import KeyTypeError
from .key import sample_index
from .mapped import MappedSearcher
from .queries import column_target
from .request import LEFT, RIGHT
from .searcher import ALL_FENCES, Searcher

MATCHES_PER_ROW = 8  # so many are walked in about the time that sorting the ends takes


class Asked(NamedTuple):
    """Ranges, as keys. A point is a range that holds both its ends."""

    leading: tuple[Any, ...]  # the parts that must match exactly
    low: Any
    high: Any
    is_closed: bool
    meets_start: bool  # whether a row may start just at `high`
    meets_end: bool  # and end just at `low`


class Found(NamedTuple):
    """For each range that was asked about. The arrays have one dimension."""

    counts: Array
    stops: Array
    thresholds: Array
    is_by_rank: bool
    shape: tuple[int, ...]


def _words(column: Column) -> Array:
    """Fixed-length bytes as big-endian numbers, with a row of 64-bit words for each."""
    width = column.type.width
    padded = np.zeros((column.rows, width + -width % 8), np.uint8)
    padded[:, -width:] = gather_raw(column, None)[0].view(np.uint8).reshape(-1, width)
    return padded.view(">u8").astype(np.uint64)


def _widths(starts: Column, ends: Column) -> list[Array]:
    """Arrays that sort as the exact widths do, with the most significant first."""
    kind = ends.type.values.kind
    if kind is Kind.DIGEST:
        highs, lows, borrowed = _words(ends), _words(starts), np.zeros(ends.rows, bool)
        for high, low in zip(highs.T[::-1], lows.T[::-1]):
            borrows = (high < low) | ((high == low) & borrowed)
            high -= low + borrowed
            borrowed = borrows
        return list(highs.T)
    if kind in (Kind.TEXT, Kind.BINARY):
        raise KeyTypeError(f"{ends.label} is {ends.type}, whose ranges have no width")
    low, high = flat_values(starts)[0], flat_values(ends)[0]
    if kind in TIME_KINDS:
        return [(high - low).view(np.uint64)]
    if low.dtype.kind == high.dtype.kind != "O":
        wide = np.float64 if kind is Kind.FLOAT else np.uint64  # in which any difference is right
        with np.errstate(all="ignore"):
            return [np.where(high == low, wide(0), high.astype(wide) - low.astype(wide))]
    exact = [
        end if end in (np.inf, -np.inf) else Fraction(end)
        for end in [*high.tolist(), *low.tolist()]
    ]
    differences = np.subtract(*np.array(exact, object).reshape(2, -1))
    return [np.unique(differences, return_inverse=True)[1]]


class Overlaps:
    """`is_closed` says that ranges hold both their ends, so that [1, 1] is not empty.

    A reach is the end itself where that is a number. Otherwise it is the end's rank, which takes
    a sort, but then counts the matches without a walk.
    """

    def __init__(self, searcher: Searcher, end: int, is_closed: bool) -> None:
        order, reader = searcher.prepare(), searcher.reader
        key, last = order.key, order.key.parts[-1]
        self._key, self._threads, self._label = key, searcher.threads, reader.label
        if key.by_entry[-1]:
            raise KeyTypeError(
                f"{key.labels[-1]} is in the order of its categories, so it starts no ranges"
            )
        *groups, starts = key.ranked(reader.column(part.position) for part in key.parts)
        ends = reader.column(end, self._threads)
        if last.width:
            values, valid = flat_values(starts)
            starts = column_of_array(last.field_of(values), starts.label, valid)
        try:
            holds_some = _core.check_ranges(column_target(ends), starts, ends, is_closed)[0]
        except KeyTypeError:
            raise KeyTypeError(
                f"a range starts at the key's last part, and {starts.label} is {starts.type}, "
                f"which does not compare with {reader.names[end]!r}, which is {ends.type}"
            ) from None
        for group in groups:
            if group.may_have_nulls:
                holds_some &= gather_raw(group, None)[2]
        self._groups, self._starts, self._ends, self._holds_some = groups, starts, ends, holds_some
        self._rows: Array | None = None  # of the table, where these are not just its rows in turn
        if order.descending or any(own.may_have_nulls for own in [*groups, starts]):
            rows = self._order(groups, starts) if order.descending else np.arange(reader.rows)
            self._rows = rows = rows[holds_some[rows]]
            self._groups = [gather(group, rows) for group in groups]
            self._starts, self._ends = gather(starts, rows), gather(ends, rows)
            self._holds_some = holds_some[rows]
        is_own = self._rows is None and isinstance(searcher, MappedSearcher)
        self._searcher = weakref.proxy(searcher)  # which holds this
        self._index = None if is_own else self._index_over(self._groups, self._starts)
        self._is_reordered = order.descending
        reader.check()

    def _order(self, groups: Sequence[Column], last: Column) -> Array:
        leading = (own.bits(part.shift, part.width) for own, part in zip(groups, self._key.parts))
        return _core.sort_order((*leading, last.core), self._threads)

    def _index_over(self, groups: Sequence[Column], last: Column) -> _core.Index:
        return sample_index((*self._key.targets(groups), column_target(last)), False, ALL_FENCES)

    def _place(self, after: bool, *key: Any) -> Any:
        side = RIGHT if after else LEFT
        if self._index:
            return self._index.answer(side, key, self._threads)
        return self._searcher.answer(side, key)

    @cached_property
    def _tree_of_ends(self) -> Array | None:
        return _core.reach_tree(self._ends.core, self._holds_some, self._threads)

    @cached_property
    def _by_end(self) -> tuple[_core.Index, Array, Array | None]:
        """An index of the sorted ends, their rows, and how many ranges precede each row."""
        groups, order = self._groups, self._order(self._groups, self._ends)
        before = None
        if not self._holds_some.all():
            order, before = order[self._holds_some[order]], np.append(0, self._holds_some.cumsum())
            groups = [gather(group, order) for group in groups]
        return self._index_over(groups, gather(self._ends, order, self._threads)), order, before

    @cached_property
    def _tree_of_ranks(self) -> Array | None:
        order, ranks = self._by_end[1], np.zeros(self._ends.rows, np.uint64)
        ranks[order] = np.arange(1, len(order) + 1)
        column = column_of_array(ranks, self._label)
        return _core.reach_tree(column.core, self._holds_some, self._threads)

    def _walk(
        self, found: Found, firsts: Array, offsets: Array | None, widths: Array | None = None
    ) -> Any:
        tree = self._tree_of_ranks if found.is_by_rank else self._tree_of_ends
        assert tree is not None
        rows = self._ends.rows
        budget = MATCHES_PER_ROW * (rows + len(firsts))
        ranges = firsts, found.stops, found.thresholds
        return _core.walk_overlaps(
            tree, rows, *ranges, offsets, widths, budget, self._threads, self._label
        )

    def count(self, asked: Asked, will_walk: bool) -> Found:
        places = self._place(asked.meets_start, *asked.leading, asked.high)
        holds_some, thresholds = _core.check_ranges(
            column_target(self._ends), asked.low, asked.high, asked.is_closed, asked.meets_end
        )
        stops = np.asarray(places * holds_some)

        def flat(array: Any) -> Array:
            return np.ascontiguousarray(np.broadcast_to(array, stops.shape).ravel())

        if will_walk and self._tree_of_ends is not None:
            firsts = flat(self._place(False, *asked.leading) if asked.leading else 0)
            found = Found(firsts, flat(stops), flat(thresholds), False, stops.shape)
            if (counts := self._walk(found, firsts, None)) is not None:
                return found._replace(counts=counts)
        index, _, before = self._by_end
        side = LEFT if asked.meets_end else RIGHT
        ended = flat(index.answer(side, (*asked.leading, asked.low), self._threads))
        started = flat(stops if before is None else before[stops])
        return Found(np.maximum(started - ended, 0), flat(stops), ended + 1, True, stops.shape)

    def _find(self, found: Found, widths: Array | None = None) -> Array:
        rows: Array = self._walk(found, found.stops, np.append(0, found.counts.cumsum()), widths)
        return rows if self._rows is None else np.append(self._rows, -1)[rows]

    def rows(self, found: Found) -> Array:
        """Each range's matches in turn, which rise."""
        check_room(found.counts, 16, "the overlaps")
        rows = self._find(found)
        if self._is_reordered:
            return rows[np.lexsort([rows, np.repeat(np.arange(len(found.counts)), found.counts)])]
        return rows

    @cached_property
    def _width_ranks(self) -> Array:
        held = np.flatnonzero(self._holds_some)
        keys = _widths(gather(self._starts, held), gather(self._ends, held))
        keys += [] if self._rows is None else [self._rows]  # for the first among equals
        order = _core.sort_order(tuple(column_of_array(key, "the widths").core for key in keys), 0)
        ranks = np.zeros(self._ends.rows, np.int64)
        ranks[held[order]] = np.arange(len(order))
        return ranks

    def narrowest(self, found: Found) -> Array:
        """-1 where there is none."""
        return self._find(found, self._width_ranks).reshape(found.shape)


def overlaps_of(searcher: Searcher, end: int, is_closed: bool) -> Overlaps:
    """It is made once, and again whenever the order is proved anew."""
    with searcher.lock:
        if (overlaps := searcher.checked_ranges.get(("overlaps", end, is_closed))) is None:
            overlaps = Overlaps(searcher, end, is_closed)
            searcher.checked_ranges["overlaps", end, is_closed] = overlaps
    searcher.reader.check()
    return overlaps
