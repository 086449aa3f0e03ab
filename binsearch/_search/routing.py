"""Searching data that is decoded a piece at a time.

The directory, the first and last key of every piece, sends each key to the one piece that can
answer for it.
"""

import io
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._columns.column import Column, empty_column, joined, make_column
from .._columns.gather import gather, gather_raw, gathered_type, ranked
from .._columns.types import Array, type_of_dtype
from .._dataset.views import Resident
from .._formats.reader import FEW_FILES, group_by_piece
from .._runtime.parallel import in_order
from .._storage import cache
from .bounds import Bounds, find_bounds, order_of, plain_keys
from .key import Key, sample_index
from .mapped import MappedSearcher
from .queries import column_target, count_of
from .request import BACKWARD, FORWARD, LEFT, NEAREST, RIGHT, Request, boxed
from .searcher import ALL_FENCES, Order, Searcher, first_overlap

CACHED_ROWS = 1 << 16
ROWS_PER_VISIT, ROWS_PER_KEY = 4096, 4  # decoded in the time of going to a piece, or routing a key


class Directory(NamedTuple):
    firsts: Array  # the first row of each piece's values, and then the row after all values
    columns: list[Column]  # two rows a piece
    tree: _core.Index


class RoutedSearcher(Searcher):
    _directory: Directory
    _served = 0

    def _entry(self) -> cache.Entry | None:
        is_quick = self.reader.rows < CACHED_ROWS
        return None if is_quick else self.reader.cache_entry(("directory", self.parts))

    @cached_property
    def _starts(self) -> list[int]:
        """Here a piece is a span of rows within one piece of each of the key's columns."""
        return self.reader.spans(part.position for part in self.parts)

    def _columns(self, key: Key, piece: int) -> list[Column]:
        return key.columns(self.reader, self._starts[piece], self._starts[piece + 1])

    def _adopt(self, key: Key, descending: bool, firsts: Array, columns: list[Column]) -> Order:
        tree = self._index(key, descending, columns, ALL_FENCES)
        self._directory = Directory(firsts, columns, tree)
        self.first, self.stop = int(firsts[0]), int(firsts[-1])
        self.order = Order(key, descending, True)
        return self.order

    def _index(
        self, key: Key, descending: bool, columns: Sequence[Column], most_fences: int
    ) -> _core.Index:
        targets = key.targets(columns)
        if any(column.may_have_nulls for column in columns[1:]):  # only a pass tells their place
            index = order_of(targets, _core.PROVE, descending)
            if isinstance(index, _core.Index):
                return index
        return sample_index(targets, descending, most_fences)

    def _survey(self, key: Key) -> tuple[list[Bounds], bool] | int:
        """The bounds of every piece and the direction, or else the first row out of order."""
        reader = self.reader
        bounds: list[Bounds] = []
        with self.progress() as progress:
            for found in in_order(
                lambda piece: find_bounds(key, self._columns(key, piece), _core.PROVE),
                range(len(self._starts) - 1),
                self.threads,
            ):
                if isinstance(found, int):
                    break
                bounds.append(found)
                progress(self._starts[len(bounds)], reader.rows)
        faulty = len(bounds)
        descending = any(own.descending for own in bounds) or bool(
            self.inherited and self.inherited.descending
        )
        if bounds:
            overall = order_of(
                key.targets(joined([own.columns for own in bounds])), _core.PROVE, descending
            )
            if isinstance(overall, int):
                stops = np.cumsum([len(own.rows) for own in bounds])
                faulty = int(stops.searchsorted(overall, "right"))
            else:
                descending = bool(overall.descending)
                against = (
                    at
                    for at, own in enumerate(bounds)
                    if self._runs_against(key, at, own, descending)
                )
                faulty = next(against, faulty)
        if faulty == len(self._starts) - 1:
            return bounds, descending
        before = [own.columns for own in bounds[:faulty]]
        columns = joined([*before, plain_keys(key, self._columns(key, faulty), None)])
        row = order_of(key.targets(columns), _core.PROVE)
        skipped = sum(len(own.rows) for own in bounds[:faulty])
        return self._starts[faulty] + (max(row - skipped, 0) if isinstance(row, int) else 0)

    def _runs_against(self, key: Key, piece: int, own: Bounds, descending: bool) -> bool:
        """A piece's bounds hide its direction only when it ends in NaN."""
        may_hide = any(type.dtype.kind in "fMm" for type in key.types)
        if own.descending == descending or not may_hide:
            return False
        index = order_of(key.targets(self._columns(key, piece)), _core.PROVE, descending)
        return isinstance(index, int) or bool(index.descending) != descending

    def _plain_types(self, key: Key) -> list[Any]:
        return [
            type_of_dtype(np.dtype(np.int64))
            if by_entry
            else gathered_type(self.reader.types[part.position])
            for part, by_entry in zip(key.parts, key.by_entry)
        ]

    def _prove(self, key: Key, entry: cache.Entry | None) -> Order | int:
        survey = self._survey(key)
        self.reader.check()
        if isinstance(survey, int):
            return survey
        order = self._directory_from(key, *survey)
        if entry:
            entry.write(self._serialised(order))
        return order

    def _directory_from(self, key: Key, bounds: list[Bounds], descending: bool) -> Order:
        starts = self._starts
        pieces = [piece for piece, own in enumerate(bounds) if own.first < own.stop]
        firsts = [starts[piece] + bounds[piece].first for piece in pieces]
        firsts.append(starts[pieces[-1]] + bounds[pieces[-1]].stop if pieces else self.reader.rows)
        inner = [[column.slice(1, 3) for column in bounds[piece].columns] for piece in pieces]
        empty = list(map(empty_column, self._plain_types(key), key.labels))
        columns = [gather(column) for column in joined(inner)] if inner else empty
        return self._adopt(key, descending, np.array(firsts), columns)

    def _serialised(self, order: Order) -> bytes:
        arrays = [np.array([order.descending, *order.key.by_entry]), self._directory.firsts]
        for column in self._directory.columns:
            data, heap, valid = gather_raw(column, None)
            arrays += [data, np.zeros(0, np.uint8) if heap is None else heap, valid]
        file = io.BytesIO()
        for array in arrays:
            np.save(file, array)
        return file.getvalue()

    def recall(self) -> Order | None:
        entry = self._entry()
        stored = entry and entry.read()
        if not stored:
            return None
        file = io.BytesIO(stored.summary)
        flags, firsts = np.load(file), np.load(file)
        key = Key(self.reader, self.parts, flags[1:].tolist())
        columns = []
        for type, label in zip(self._plain_types(key), key.labels):
            data, heap, valid = (np.load(file) for _ in range(3))
            columns.append(
                make_column(type, data, label, valid, heap if type.is_variable else None)
            )
        return self._adopt(key, bool(flags[0]), firsts, columns)

    def prepare(self, key_count: int = 0) -> Order:
        if self.order:
            return self.order
        with self.lock:
            return self.order or self.recall() or self.prove()

    def _route(self, order: Order, request: Request, keys: _core.Keys) -> tuple[Any, Any]:
        """Each key's piece in the directory, and its answer where that is no piece."""
        if request.question == _core.ASOF:
            before = (request.direction == BACKWARD) != order.descending
            after = before == request.allow_exact
        else:
            before = after = request.after
        places = self._directory.tree.answer(RIGHT if after else LEFT, keys, self.threads)
        if request.question == _core.POSITION:  # between two pieces, the directory has the answer
            return (places // 2 + 1) * (places % 2) - 1, self._directory.firsts[places // 2]
        return (places - before) // 2, request.question != _core.CONTAINS and request.missing

    def _count_use(self, keys: Any) -> None:
        """Once routing has cost about as much as decoding would, the key stays in memory."""
        count, reader = count_of(keys), self.reader
        self._served += ROWS_PER_VISIT * min(count, len(self._starts) - 1) + ROWS_PER_KEY * count
        if self._served < reader.rows + 4 * ROWS_PER_VISIT or len(reader.files) > FEW_FILES:
            return
        with self.lock:
            if isinstance(self.reader, Resident):
                return
            self.reader = Resident(reader)
            if all(self.reader.whole(part.position) for part in self.parts):
                resident = MappedSearcher(self.reader, self.parts, False, self.threads, self.order)
                resident.prepare(reader.rows)
                self.resident = resident

    def answer_each(self, requests: Sequence[Request], keys: Any) -> list[Any]:
        order = self.prepare()
        self._count_use(keys)
        if self.resident:
            return self.resident.answer_each(requests, keys)
        converted = self._directory.tree.convert(keys)
        routes = [self._route(order, request, converted) for request in requests]
        answers = [np.full(np.shape(numbers), otherwise) for numbers, otherwise in routes]
        firsts = self._directory.firsts
        groups = [group_by_piece(np.ravel(numbers), len(firsts) - 1) for numbers, _ in routes]

        def visit(piece: int) -> None:
            columns = order.key.columns(self.reader, *firsts[piece : piece + 2].tolist())
            fences = _core.fences_worth_building(sum(len(own.get(piece, ())) for own in groups))
            index = self._index(order.key, order.descending, columns, fences)
            for request, answer, group in zip(requests, answers, groups):
                if piece in group:
                    found = index.answer(request._replace(missing=-1), converted, 1, group[piece])
                    if request.question != _core.CONTAINS:
                        found = np.where(found < 0, request.missing, found + firsts[piece])
                    answer.flat[group[piece]] = found

        list(in_order(visit, sorted(set().union(*groups)), self.threads))
        self.reader.check(firsts.take(np.ravel(routes[0][0]), mode="clip"))
        return list(map(boxed, answers))

    def answer(self, request: Request, keys: Any) -> Any:
        if self.resident:
            return self.resident.answer(request, keys)
        if request.direction != NEAREST:
            return self.answer_each([request], keys)[0]
        sides = [request._replace(direction=side, missing=-1) for side in (BACKWARD, FORWARD)]
        return self._among(self.answer_each(sides, keys), request, keys)

    def answer_intervals(self, request: Request, keys: Any, end: int) -> Any:
        starts = self.answer(request._replace(question=_core.ASOF, missing=-1), keys)
        return self._among([starts], request, keys, end)

    def _among(
        self, candidates: list[Any], request: Request, keys: Any, end: int | None = None
    ) -> Any:
        """Answers from a small table of the rows that could be the answer."""
        order = self.prepare()
        rows = np.unique(np.concatenate([np.ravel(found) for found in candidates]))
        rows = rows[rows >= 0]
        columns = []
        for part, categories in zip(self.parts, order.key.categories):
            column, places = self.reader.select(part.position, rows, self.threads)
            columns.append(
                gather(ranked(column, categories.ranks) if categories else column, places)
            )
        if end is not None:
            ends = gather(*self.reader.select(end, rows, self.threads))
            request = request._replace(detail=column_target(ends))
        index = self._index(order.key, order.descending, columns, ALL_FENCES)
        found = index.answer(request._replace(missing=-1), keys, self.threads)
        return boxed(np.append(rows, request.missing)[found])

    def find_overlap(self, end: int, may_touch: bool) -> int | None:
        order = self.prepare()
        carried: list[Column] = []  # the last row of the piece before
        for start, stop in pairwise(self._directory.firsts.tolist()):
            columns = plain_keys(order.key, order.key.columns(self.reader, start, stop), None)
            columns.append(gather(self.reader.between(end, start, stop)))
            *starts, ends = joined([carried, columns]) if carried else columns
            index = self._index(order.key, order.descending, starts, 0)
            target = column_target(ends)
            row = first_overlap(index, order.key, starts, target, may_touch, self.threads)
            if row is not None:
                return int(start) + row - bool(carried)
            carried = [gather(column, np.array([column.rows - 1])) for column in columns]
        return None
