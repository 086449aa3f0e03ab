"""Searching a remote file whose order is taken on trust, with no pass over it.

Each round trip fetches the keys of some rows in every gap that may hold an answer. Once the rows
on both sides of each answer are neighbours, the fetched rows answer as the whole table would.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._columns.column import Column
from .._columns.gather import gather
from .._columns.types import Array
from .._formats.decoding import joined_alike
from .._formats.runs import rows_in
from ..errors import StaleIndex
from .bounds import order_of
from .key import Key, candidate_keys
from .queries import column_target, count_of
from .request import LEFT, RIGHT, Request, boxed
from .routing import CACHED_ROWS, RoutedSearcher
from .searcher import Order

PROBES = 64  # in a round, however many gaps share them
LEAST_PROBES = 3  # in a gap
NARROW_ROWS, LEAST_NARROW_ROWS = (
    1 << 15,
    1 << 10,
)  # a gap that is fetched whole: one, or each of many
ROWS_PER_KEY = 8192  # that the pass reads in the time of a key's requests


class Sample(NamedTuple):
    rows: Array  # they rise, and hold the table's first and last
    columns: list[Column]
    tree: _core.Index


def _probes(lows: Array, highs: Array) -> Array:
    """Rows spread over each gap, with both its ends."""
    widths = highs - lows
    is_narrow = widths <= max(NARROW_ROWS // len(lows), LEAST_NARROW_ROWS)
    steps = np.where(is_narrow, widths, max(PROBES // len(lows), LEAST_PROBES + 1))
    own = np.repeat(np.arange(len(lows)), steps)
    spread = lows[own] + rows_in(np.zeros_like(steps), steps) * widths[own] // steps[own]
    return np.concatenate([spread, highs])


def _places(tree: _core.Index, keys: Any) -> Array:
    """A row for the left side of the keys, and one for the right."""
    return np.array([np.ravel(tree.answer(side, keys, 1)) for side in (LEFT, RIGHT)], np.int64)


class ProbingSearcher(RoutedSearcher):
    _sample: Sample | None = None  # while the order is not proved
    _probed = 0

    def _adopt(self, key: Key, descending: bool, firsts: Array, columns: list[Column]) -> Order:
        order, self._sample = super()._adopt(key, descending, firsts, columns), None
        return order

    def prove(self) -> Order:
        with self.lock:
            self._sample = self.order = None
            return super().prove()

    def _with(self, key: Key, sample: Sample | None, rows: Array) -> Sample:
        """Raises StaleIndex where only the pass can tell the order."""
        rows = np.setdiff1d(rows, sample.rows if sample else rows[:0])
        columns = key.copies(self.reader, rows, self.threads)
        if sample:
            rows = np.concatenate([sample.rows, rows])
            order = np.argsort(rows, kind="stable")
            rows = rows[order]
            columns = [gather(joined_alike(both), order) for both in zip(sample.columns, columns)]
        hint = self.order or self.inherited
        tree = order_of(key, columns, _core.PROVE, bool(hint and hint.descending))
        has_later_nulls = any(column.may_have_nulls for column in columns[1:])
        if isinstance(tree, int) or (has_later_nulls and key.nulls_last is None):
            raise StaleIndex
        if self.order and bool(tree.descending) != self.order.descending:
            raise StaleIndex
        return Sample(rows, columns, tree)

    def _narrowed(self, key: Key, sample: Sample, places: Callable[[_core.Index], Any]) -> Sample:
        """Until the sample has the row before each place, and the row at it."""
        while True:
            at = np.unique(places(sample.tree))
            at = at[(at > 0) & (at < len(sample.rows))]
            at = at[sample.rows[at] - sample.rows[at - 1] > 1]
            if not len(at):
                return sample
            sample = self._with(key, sample, _probes(sample.rows[at - 1], sample.rows[at]))

    def _stated(self, key: Key) -> Column | None:
        is_plain = not key.parts[0].width and not key.by_entry[0]
        stated = self.reader.stated_bounds(key.parts[0].position) if is_plain else None
        return stated if stated and not stated.may_have_nulls else None

    def _hinted(self, order: Order, keys: Any) -> Array | None:
        """Rows of the row groups whose statistics claim the keys. They only say where to look."""
        if not (stated := self._stated(order.key)):
            return None
        starts = self.reader.pieces(None)
        groups = np.flatnonzero(np.diff(starts))
        ends = 2 * groups[:, None] + ([1, 0] if order.descending else [0, 1])
        targets = (column_target(gather(stated, ends.reshape(-1))),)
        tree = _core.build_index(targets, (), _core.PROVE, order.descending, 0, False, 1, None)
        if isinstance(tree, int):
            return None
        rows = np.column_stack([starts[groups], starts[groups + 1] - 1]).reshape(-1)
        lefts, rights = _places(tree, keys[:1] if isinstance(keys, tuple) else keys)
        gaps = np.unique(rows.take([lefts - 1, rights], mode="clip").T, axis=0)
        return _probes(*gaps.T) if len(gaps) else None

    def _take_on_trust(self) -> Order | None:
        self.inherit()
        inherited, last = self.inherited, self.reader.rows - 1
        trusted = bool(inherited and inherited.proven and self.reader.files)
        if not (trusted or self.assume_sorted) or last < CACHED_ROWS:
            return None
        key, *others = [inherited.key] if inherited else candidate_keys(self.reader, self.parts)
        if others:  # only the rows themselves can tell how these sort
            return None
        ends, no_value = np.array([0, last]), key.no_value

        def edges(tree: _core.Index) -> list[int]:
            """Of the values, between nulls and NaN, which would hide the direction."""
            return [
                tree.first,
                tree.stop,
                0 if no_value is None else tree.answer(LEFT, no_value, 1),
            ]

        try:
            sample = self._with(
                key, None, ends if self._stated(key) else _probes(ends[:1], ends[1:])
            )
            sample = self._sample = self._narrowed(key, sample, edges)
        except StaleIndex:
            return None
        rows = np.append(sample.rows, self.reader.rows)
        self.first, self.stop = rows[[sample.tree.first, sample.tree.stop]].tolist()
        self.order = Order(key, bool(sample.tree.descending), trusted)
        return self.order

    def prepare(self, key_count: int = 0) -> Order:
        with self.lock:
            return self.order or self.recall() or self._take_on_trust() or self.prove()

    def _answer_by_probes(
        self, order: Order, sample: Sample, requests: Sequence[Request], keys: Any
    ) -> list[Any]:
        _places(sample.tree, keys)  # a key of the wrong kind is refused before any request
        if (hinted := self._hinted(order, keys)) is not None:
            sample = self._with(order.key, sample, hinted)
        sample = self._narrowed(order.key, sample, lambda tree: _places(tree, keys))
        answers = []
        for request in requests:
            found = sample.tree.answer(request._replace(missing=-1), keys, self.threads)
            if request.question != _core.CONTAINS:
                rows = np.append(sample.rows, [self.reader.rows, request.missing])
                found = boxed(rows[np.asarray(-1 if found is None else found)])
            answers.append(found)
        return answers

    def _answer_each(self, requests: Sequence[Request], keys: Any) -> list[Any]:
        order, sample = self.prepare(), self._sample
        self._probed += count_of(keys)
        if sample and (self._probed <= PROBES or self._probed * ROWS_PER_KEY < self.reader.rows):
            with suppress(StaleIndex):
                return self._answer_by_probes(order, sample, requests, keys)
        self._make_sure()
        return super()._answer_each(requests, keys)

    def _make_sure(self) -> None:
        with self.lock:
            if self._sample:
                self.prove()

    def find_overlap(self, end: int, may_touch: bool) -> int | None:
        self.prepare()
        self._make_sure()
        return super().find_overlap(end, may_touch)
