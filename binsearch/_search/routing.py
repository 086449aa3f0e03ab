"""Searching data that is decoded a piece at a time.

The directory, the first and last key of every piece, sends each key to the one piece that can
answer for it.
"""

import io
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._columns.column import Column, empty_column, joined, make_column
from .._columns.gather import gather, gather_raw, gathered_type, ranked
from .._columns.types import Array, type_of_dtype
from .._dataset.views import Resident
from .._formats.reader import FEW_FILES, group_by_piece, pieces_of
from .._runtime.parallel import in_order
from .._storage import cache
from .bounds import Bounds, find_bounds, order_of, plain_keys
from .key import Key, sample_index
from .mapped import MappedSearcher
from .queries import column_target, count_of
from .request import BACKWARD, FORWARD, LEFT, MISSING, NEAREST, RIGHT, Request
from .searcher import ALL_FENCES, Order, Searcher, first_overlap

CACHED_ROWS = 1 << 16
ROWS_PER_VISIT, ROWS_PER_KEY = 4096, 4  # decoded in the time of going to a piece, or routing a key


class Directory(NamedTuple):
    pieces: Array  # those that hold values
    firsts: Array  # the first row of each one's values, and then the row after all values
    columns: list[Column]  # two rows a piece
    tree: _core.Index


class RoutedSearcher(Searcher):
    _directory: Directory
    _served = 0

    def _entry(self) -> cache.Entry | None:
        is_quick = self.reader.rows < CACHED_ROWS
        return None if is_quick else self.reader.cache_entry(("pieces", self.parts))

    @cached_property
    def _starts(self) -> list[int]:
        """Here a piece is a span of rows within one piece of each of the key's columns."""
        return self.reader.spans(part.position for part in self.parts)

    def _columns(self, key: Key, piece: int) -> list[Column]:
        return key.columns(self.reader, self._starts[piece], self._starts[piece + 1])

    def _adopt(
        self, key: Key, descending: bool, pieces: Array, firsts: Array, columns: list[Column]
    ) -> Order:
        self._directory = Directory(
            pieces, firsts, columns, self._index(key, descending, columns, ALL_FENCES)
        )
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
        return self._adopt(key, descending, np.array(pieces, np.int64), np.array(firsts), columns)

    def _serialised(self, order: Order) -> bytes:
        arrays = [np.array([order.descending, *order.key.by_entry]), *self._directory[:2]]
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
        flags, _, firsts = (np.load(file) for _ in range(3))
        pieces = pieces_of(self._starts, firsts[:-1])
        key = Key(self.reader, self.parts, flags[1:].tolist())
        columns = []
        for type, label in zip(self._plain_types(key), key.labels):
            data, heap, valid = (np.load(file) for _ in range(3))
            columns.append(
                make_column(type, data, label, valid, heap if type.is_variable else None)
            )
        return self._adopt(key, bool(flags[0]), pieces, firsts, columns)

    def prepare(self, key_count: int = 0) -> Order:
        if self.order:
            return self.order
        with self.lock:
            return self.order or self.recall() or self.prove()

    def _piece_index(self, order: Order, number: int, key_count: int) -> tuple[_core.Index, int]:
        piece = int(self._directory.pieces[number])
        columns = self._columns(order.key, piece)
        fences = _core.fences_worth_building(key_count)
        return self._index(order.key, order.descending, columns, fences), self._starts[piece]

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
        return (places - before) // 2, False if request.question == _core.CONTAINS else MISSING

    def _in_piece(
        self, request: Request, index: _core.Index, base: int, keys: _core.Keys, *subset: Array
    ) -> Any:
        answer = index.answer(request._replace(missing=MISSING), keys, 1, *subset)
        if request.question == _core.CONTAINS or answer is None:
            return answer
        return answer + base * (answer >= 0)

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
        if isinstance(routes[0][0], np.ndarray):
            answers = self._answer_many(order, requests, converted, routes)
        else:
            answers = [
                self._answer_one(order, request, converted, *route)
                for request, route in zip(requests, routes)
            ]
        firsts = self._directory.firsts
        self.reader.check(
            np.ravel(firsts[np.minimum(routes[0][0], len(firsts) - 1)])
            if len(self.reader.files) > 1
            else None
        )
        return answers

    def _answer_one(
        self, order: Order, request: Request, keys: _core.Keys, number: int, otherwise: Any
    ) -> Any:
        if 0 <= number < len(self._directory.pieces):
            otherwise = self._in_piece(request, *self._piece_index(order, number, 1), keys)
        if otherwise is None or otherwise == MISSING:
            return None if request.missing == MISSING else request.missing
        return otherwise if isinstance(otherwise, bool) else int(otherwise)

    def _answer_many(
        self,
        order: Order,
        requests: Sequence[Request],
        keys: _core.Keys,
        routes: Sequence[tuple[Array, Any]],
    ) -> list[Array]:
        count = len(self._directory.pieces)
        answers = [np.full(numbers.shape, otherwise) for numbers, otherwise in routes]
        groups = [group_by_piece(numbers.reshape(-1), count) for numbers, _ in routes]

        def visit(number: int) -> None:
            key_count = sum(len(group.get(number, ())) for group in groups)
            index, base = self._piece_index(order, number, key_count)
            for request, answer, group in zip(requests, answers, groups):
                if number in group:
                    answer.reshape(-1)[group[number]] = self._in_piece(
                        request, index, base, keys, group[number]
                    )

        for _ in in_order(visit, sorted(set().union(*groups)), self.threads):
            pass
        for request, answer in zip(requests, answers):
            if request.missing != MISSING:
                answer[answer < 0] = request.missing
        return answers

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
        answer = np.append(rows, request.missing)[
            index.answer(request._replace(missing=-1), keys, self.threads)
        ]
        return (
            answer if isinstance(answer, np.ndarray) else None if answer == MISSING else int(answer)
        )

    def find_overlap(self, end: int, may_touch: bool) -> int | None:
        order = self.prepare()
        carried: list[Column] = []  # the last row of the piece before
        for piece in self._directory.pieces.tolist():
            columns = plain_keys(order.key, self._columns(order.key, piece), None)
            columns.append(gather(self.reader.between(end, *self._starts[piece : piece + 2])))
            *starts, ends = joined([carried, columns]) if carried else columns
            index = self._index(order.key, order.descending, starts, 0)
            target = column_target(ends)
            row = first_overlap(index, order.key, starts, target, may_touch, self.threads)
            if row is not None:
                return self._starts[int(piece)] + row - bool(carried)
            carried = [gather(column, np.array([column.rows - 1])) for column in columns]
        return None
