"""Searching a key that lies in memory or in a mapped file."""

__lazy_modules__ = ["binsearch._storage"]

from typing import Any

import numpy as np

from .. import _core
from .._columns.column import Column
from .._formats.reader import FEW_FILES
from .._runtime.system import available_memory
from .._storage import cache
from ..errors import FileChangedError, StaleIndex
from .key import Key, candidate_keys
from .queries import Target, column_target, count_of
from .request import LEFT, RANGE, Request
from .searcher import ALL_FENCES, Order, Searcher, first_overlap

CACHED_ROWS = 1 << 20  # with fewer, the pass is about as quick as reading its result
ROWS_PER_KEY = 64  # an index pays once a key has been sought for this many rows
COPIED_BYTES_PER_KEY = 16  # after so many keys, a copy of the index on huge pages pays
DENSE_BYTES = 2 << 20  # a smaller file fills no huge page
ATTEMPTS = 3


class MappedSearcher(Searcher):
    index: _core.Index | None = None
    settled = False  # no number of keys would bring a better index
    _stored: cache.Stored | None = None
    _served = 0

    def _entry(self) -> cache.Entry | None:
        is_quick = self.reader.rows < CACHED_ROWS or not self.reader.is_mapped
        return None if is_quick else self.reader.cache_entry(("rows", self.parts))

    def _column(self, position: int) -> Column:
        return self.reader.column(position)

    def _columns(self, key: Key) -> list[Column]:
        return key.ranked(self._column(part.position) for part in self.parts)

    def _targets(self, key: Key) -> tuple[Target, ...]:
        return key.targets(self._columns(key))

    def _adopt(self, index: _core.Index, key: Key, proven: bool, final: bool) -> Order:
        self.index, self.first, self.stop = index, index.first, index.stop
        self.settled = final
        self.order = Order(key, bool(index.descending), proven)
        return self.order

    def _expect_dense_use(self) -> None:
        reader = self.reader
        is_own = reader.provenance and reader.is_mapped and reader.is_watched
        for file in reader.local_files if is_own else ():
            if DENSE_BYTES < file.size < available_memory() // 8:
                file.mapping.expect_dense_use()

    def _build(self, key: Key, proof: int, most_fences: int) -> _core.Index | int:
        hint = self.order or self.inherited
        if most_fences:
            self._expect_dense_use()
        with self.progress() as progress:
            return _core.build_index(
                self._targets(key),
                self.reader.watched,
                proof,
                bool(hint and hint.descending),
                most_fences,
                False,
                self.threads,
                progress,
                key.nulls_last,
            )

    def _prove(self, key: Key, entry: cache.Entry | None) -> Order | int:
        self.index, self._stored, self.settled = None, None, False
        index = self._build(key, _core.PROVE, ALL_FENCES)
        self.reader.check()
        if isinstance(index, int):
            return index
        if entry:
            entry.write(bytes(key.by_entry) + index.plan, index)
        return self._adopt(index, key, True, True)

    def _load(self, copy: bool) -> Order | None:
        if self._stored is None:
            entry = self._entry()
            self._stored = entry.read() if entry else None
        if self._stored is None:
            return None
        summary, nodes = self._stored
        count = len(self.parts)
        by_entry = tuple(map(bool, summary[:count]))
        keys = (key for key in candidate_keys(self.reader, self.parts) if key.by_entry == by_entry)
        key = next(keys, None)
        files, index = self.reader.watched, None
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
        trusted = bool(inherited and inherited.proven and self.reader.files)
        if not (trusted or self.assume_sorted):
            return None
        keys = [inherited.key] if inherited else list(candidate_keys(self.reader, self.parts))
        later_nulls = any(column.may_have_nulls for column in self._columns(keys[0])[1:])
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
            busy = self._served * ROWS_PER_KEY >= self.reader.rows
            if self.index is None or self.order is None:
                order = self.recall() or self._take_on_trust(busy) or self.prove()
            elif self._stored is None and busy and not self.settled:
                order = self._take_on_trust(True) or self.prove()
            else:
                order = self.order
            if self._stored and self.index and busy:
                self._expect_dense_use()
                if self._served * COPIED_BYTES_PER_KEY > self._stored.body.nbytes:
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
                if len(self.reader.files) > FEW_FILES:
                    near = np.ravel(
                        index.answer(LEFT._replace(after=request.after), keys, self.threads)
                    )
                    stops = np.ravel(answer[1]) if request is RANGE else near
                    self.reader.check(np.concatenate([near, near - 1, stops, stops - 1]))
                return answer
            except StaleIndex:
                with self.lock:
                    if self.index is index:
                        self.prove()
        raise FileChangedError(f"{self.reader.label} keeps changing while it is searched")

    def answer_intervals(self, request: Request, keys: Any, end: int) -> Any:
        ends = column_target(self._column(end))
        return self.answer(request._replace(detail=ends), keys)

    def find_overlap(self, end: int, may_touch: bool) -> int | None:
        with self.lock:
            key = self.prepare().key
            assert self.index is not None
            ends = column_target(self._column(end))
            columns = self._columns(key)
            return first_overlap(self.index, key, columns, ends, may_touch, self.threads)
