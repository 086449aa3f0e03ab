"""Searching columns that lie in memory or in a mapped file."""

import os
import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._columns import gather
from .._columns.scalars import mismatch
from .._formats.reader import FEW_FILES, Source
from .._runtime.messages import writing
from .._runtime.progress import Progress
from .._runtime.system import after_fork, available_memory
from .._storage import cache
from ..errors import FileChangedError, NotSortedError, StaleIndex
from .key import Key, Part, describe_key, readings
from .queries import Adapter, Target, count_of, target_of
from .request import LEFT, Request

ALL_FENCES = 2**62
CACHED_ROWS = 1 << 20  # with fewer, the pass is about as quick as reading its result
ROWS_PER_KEY = 64  # an index pays once a key has been sought for this many rows
DENSE_BYTES = 2 << 20  # a smaller file fills no huge page
ATTEMPTS = 3


class Order(NamedTuple):
    """What a table passes on to its slices."""

    key: Key
    descending: bool
    proven: bool


class Searcher:
    """Proves a key's order when first asked, once, and then answers requests."""

    resident: Searcher | None = None  # over the same rows, once they are kept in memory
    parent: Searcher | None = None  # that this was cut from, before its order was known

    def __init__(
        self,
        source: Source,
        parts: Sequence[Part],
        assume_sorted: bool,
        threads: int,
        inherited: Order | None,
    ) -> None:
        self.source = source
        self.parts = parts
        self.part_names = [source.names[part.position] for part in parts]
        self.assume_sorted = assume_sorted
        self.threads = threads
        self.inherited = inherited
        self.order: Order | None = None
        self.first = self.stop = 0  # the rows that are not null
        self.lock = threading.RLock()
        self.checked_ranges: dict[tuple[int, bool], Any] = {}  # by their end, and may_touch
        _searchers.add(self)

    def prepare(self, key_count: int = 0) -> Order:
        raise NotImplementedError

    def recall(self) -> Order | None:
        """The order, if an earlier process has proved it."""
        raise NotImplementedError

    def prove(self) -> Order:
        """Makes the pass, whatever is known or assumed."""
        raise NotImplementedError

    def answer(self, request: Request, keys: Any) -> Any:
        raise NotImplementedError

    def answer_each(self, requests: Sequence[Request], keys: Any) -> list[Any]:
        return [self.answer(request, keys) for request in requests]

    def answer_intervals(self, request: Request, keys: Any, end: int) -> Any:
        raise NotImplementedError

    def find_overlap(self, end: int, may_touch: bool) -> int | None:
        raise NotImplementedError

    def _shows_direction(self) -> bool:
        rows = np.array([0, self.source.rows - 1])
        for part in self.parts if self.source.rows > 1 else ():
            values = gather.to_array(*self.source.select(part.position, rows))
            first, last = part.field_of(values).tolist()
            if None not in (first, last) and first == first != last == last:
                return True
        return False

    def inherit(self) -> None:
        """Rows that are all equal run in the direction of the table that they were cut from."""
        parent, self.parent = self.parent, None
        if parent and not self.inherited and not self._shows_direction():
            with suppress(NotSortedError):
                self.inherited = parent.prepare()

    def not_sorted(self, row: int) -> NotSortedError:
        key = describe_key(self.source.names, self.parts)
        has_nan = any(self.source.types[part.position].dtype.kind in "fMm" for part in self.parts)
        rule = " (NaN and NaT must come last)" * has_nan
        return NotSortedError(
            f"{self.source.label} is not sorted by {key!r}: row {row} is out of order{rule}; "
            "choose another key, or make a sorted copy with "
            f"{writing()}",
            row,
        )

    def progress(self) -> Progress:
        return Progress(f"Checking the order of {os.path.basename(self.source.label)}")


_searchers: weakref.WeakSet[Searcher] = weakref.WeakSet()


def _unlock_in_child() -> None:
    """The thread that held a lock at the fork does not exist in the child."""
    for searcher in _searchers:
        searcher.lock = threading.RLock()


after_fork(_unlock_in_child)


def ends_target(source: Source, end: int, column: Any) -> Target:
    return target_of(column.core, source.types[end].values, source.column_label(end))


def first_overlap(
    index: _core.Index, key: Key, columns: Any, ends: Target, may_touch: bool, threads: int
) -> int | None:
    """The starts are put to the column of ends as if they were keys."""
    starts = columns[-1]
    adapter = Adapter(ends[2].type, ends[2].label)
    adapted = adapter(starts)
    core = key.last_column(columns)
    if not isinstance(adapted[0], _core.Column) or key.by_entry[-1]:
        if not starts.rows:
            return None
        raise mismatch(key.types[-1], adapter.type, adapter.label)
    as_keys = (ends[0], _core.ADAPTED, lambda _: (core, *adapted[1:]))
    return index.find_overlap(as_keys, None, may_touch, threads)


class MappedSearcher(Searcher):
    index: _core.Index | None = None
    settled = False  # no number of keys would bring a better index
    _stored: cache.Stored | None = None
    _served = 0

    def _entry(self) -> cache.Entry | None:
        return cache.entry_for(self.source, ("rows", self.parts), self.source.rows >= CACHED_ROWS)

    def _targets(self, key: Key) -> tuple[Target, ...]:
        return key.targets(key.columns(self.source, 0))

    def _adopt(self, index: _core.Index, key: Key, proven: bool, final: bool) -> Order:
        self.index, self.first, self.stop = index, index.first, index.stop
        self.settled = final
        self.order = Order(key, bool(index.descending), proven)
        return self.order

    def _expect_dense_use(self) -> None:
        for file in self.source.files[:FEW_FILES] if self.source.reading is not None else ():
            if DENSE_BYTES < file.size < available_memory() // 8:
                file.mapping.expect_dense_use()

    def _build(self, key: Key, proof: int, most_fences: int) -> _core.Index | int:
        hint = self.order or self.inherited
        if most_fences:
            self._expect_dense_use()
        with self.progress() as progress:
            return _core.build_index(
                self._targets(key),
                self.source.watched,
                proof,
                bool(hint and hint.descending),
                most_fences,
                False,
                self.threads,
                progress,
            )

    def prove(self) -> Order:
        with self.lock:
            self.inherit()
            entry = self._entry()
            if entry:
                entry.wait_until_settled()
            self.index, self._stored, self.settled = None, None, False
            self.checked_ranges.clear()
            keys = [self.inherited.key] if self.inherited else readings(self.source, self.parts)
            bad_row = 0
            for key in keys:
                index = self._build(key, _core.PROVE, ALL_FENCES)
                self.source.check()
                if isinstance(index, _core.Index):
                    if entry:
                        entry.write(bytes(key.by_entry) + index.plan, index)
                    return self._adopt(index, key, True, True)
                bad_row = max(bad_row, index)
            self.order = self.inherited = None
            self.assume_sorted = False
            if entry:
                entry.remove()
            raise self.not_sorted(bad_row)

    def _load(self, copy: bool) -> Order | None:
        if self._stored is None:
            entry = self._entry()
            self._stored = entry.read() if entry else None
        if self._stored is None:
            return None
        summary, nodes = self._stored
        count = len(self.parts)
        by_entry = tuple(map(bool, summary[:count]))
        keys = (key for key in readings(self.source, self.parts) if key.by_entry == by_entry)
        key = next(keys, None)
        files, index = self.source.watched, None
        if key is not None:
            index = _core.load_index(self._targets(key), files, summary[count:], nodes, copy)
        if copy or index is None:
            self._stored = None
        return None if index is None or key is None else self._adopt(index, key, True, copy)

    def recall(self) -> Order | None:
        return self._load(False)

    def _take_on_trust(self, full: bool) -> Order | None:
        self.inherit()
        inherited = self.inherited
        # Memory can change between a proof and a slice, so only files pass a proof on.
        trusted = bool(inherited and inherited.proven and self.source.files)
        if not (trusted or self.assume_sorted):
            return None
        keys = [inherited.key] if inherited else list(readings(self.source, self.parts))
        later_nulls = any(column.may_have_nulls for column in keys[0].columns(self.source, 0)[1:])
        if len(keys) > 1 or later_nulls:  # only the rows themselves can tell how these sort
            return None
        proof = _core.TRUST if trusted else _core.GUESS
        index = self._build(keys[0], proof, ALL_FENCES if full else 0)
        return (
            self._adopt(index, keys[0], trusted, full) if isinstance(index, _core.Index) else None
        )

    def prepare(self, key_count: int = 0) -> Order:
        order = self.order
        if order and self.settled:
            return order
        with self.lock:
            self._served += key_count
            busy = self._served * ROWS_PER_KEY >= self.source.rows
            if self.index is None or self.order is None:
                order = self.recall() or self._take_on_trust(busy) or self.prove()
            elif self._stored is None and busy and not self.settled:
                order = self._take_on_trust(True) or self.prove()
            else:
                order = self.order
            if self._stored and self.index and busy:
                self._expect_dense_use()
                if self._served > self.index.fences:  # by now a copy on huge pages pays
                    order = self._load(True) or self.prove()
            return order

    def answer(self, request: Request, keys: Any) -> Any:
        for _ in range(ATTEMPTS):
            self.prepare(0 if self.settled else count_of(keys))
            index = self.index
            if index is None:
                continue
            try:
                answer = index.answer(request, keys, self.threads)
                if len(self.source.files) > FEW_FILES:
                    near = np.ravel(
                        index.answer(LEFT._replace(after=request.after), keys, self.threads)
                    )
                    self.source.check(np.concatenate([near, near - 1]))
                return answer
            except StaleIndex:
                with self.lock:
                    if self.index is index:
                        self.prove()
        raise FileChangedError(f"{self.source.label} keeps changing while it is searched")

    def answer_intervals(self, request: Request, keys: Any, end: int) -> Any:
        ends = ends_target(self.source, end, self.source.piece(0, end))
        return self.answer(request._replace(detail=ends), keys)

    def find_overlap(self, end: int, may_touch: bool) -> int | None:
        with self.lock:
            key = self.prepare().key
            assert self.index is not None
            ends = ends_target(self.source, end, self.source.piece(0, end))
            columns = key.columns(self.source, 0)
            return first_overlap(self.index, key, columns, ends, may_touch, self.threads)


def searcher_for(
    source: Source,
    parts: Sequence[Part],
    assume_sorted: bool = False,
    threads: int = 0,
    inherited: Order | None = None,
) -> Searcher:
    if source.decoded:
        from .routing import RoutedSearcher

        return RoutedSearcher(source, parts, assume_sorted, threads, inherited)
    return MappedSearcher(source, parts, assume_sorted, threads, inherited)
