"""Searching data that is decoded a piece at a time.

The directory, the first and last key of every piece, sends each key to the one piece that can
answer for it.
"""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import partial
from itertools import batched, compress, count, pairwise
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._columns.column import Column, empty_column, joined, make_column
from .._columns.gather import gather, gather_raw
from .._columns.types import Array, gathered_type, type_of_dtype
from .._dataset.views import Recent, Resident
from .._formats.reader import FEW_FILES
from .._formats.runs import divided, group_by_piece, one_run, runs_of, thinned
from .._runtime.parallel import in_order
from .._storage import cache
from .bounds import Bounds, find_bounds, order_of, plain_keys
from .key import Key, sample_index
from .mapped import MappedSearcher
from .queries import column_target, count_of
from .request import BACKWARD, FORWARD, LEFT, NEAREST, RIGHT, Request, boxed
from .searcher import ALL_FENCES, Order, Searcher, first_overlap

CACHED_ROWS = 1 << 16
BATCH_ROWS, TEXT_BATCH_ROWS = 1 << 20, 1 << 18  # that are decoded at a time
REMOTE_BATCHES = 4  # that the pass fetches at once
PART_ROWS = 1 << 14  # the directory has parts of larger pieces, as decoding can stop after one
ROWS_PER_VISIT, ROWS_PER_KEY = 4096, 4  # decoded in the time of going to a piece, or routing a key

FEW_KEYS = 32  # rows for each; with more keys, copying them takes as long as decoding

type Question = tuple[Request, Array, Array, Array]  # each key's piece, some keys, all the answers


class Batch(NamedTuple):
    """What the pass notes of some neighbouring pieces."""

    start: int
    stop: int
    bounds: Bounds
    firsts: Array  # as in the directory
    columns: list[Column]


class Directory(NamedTuple):
    firsts: Array  # the first row of each piece's values, and then the row after all values
    columns: list[Column]  # two rows a piece
    tree: _core.Index


class RoutedSearcher(Searcher):
    _directory: Directory
    _served = 0
    _recent: Recent | None = None
    _is_steady = False

    def _entry(self) -> cache.Entry | None:
        is_quick = self.reader.rows < CACHED_ROWS
        return None if is_quick else self.reader.cache_entry(("directory", self.parts))

    @property
    def _batch_rows(self) -> int:
        has_text = any(self.reader.types[part.position].is_variable for part in self.parts)
        return TEXT_BATCH_ROWS if has_text else BATCH_ROWS

    def _scan(self, key: Key, start: int, stop: int) -> list[Column]:
        is_small = self.reader.rows < CACHED_ROWS  # so a search is about to follow the pass
        return key.read(self.reader, one_run(start, stop), self.threads, is_small)

    def _adopt(self, key: Key, descending: bool, firsts: Array, columns: list[Column]) -> Order:
        tree = self._index(key, descending, columns, ALL_FENCES)
        self._directory = Directory(firsts, columns, tree)
        self.first, self.stop = int(firsts[0]), int(firsts[-1])
        self.order = Order(key, descending, True)
        return self.order

    def _index(
        self, key: Key, descending: bool, columns: Sequence[Column], most_fences: int
    ) -> _core.Index:
        return sample_index(key.targets(columns), descending, most_fences, key.nulls_last)

    def _measure(self, key: Key, starts: Array) -> Batch | None:
        """None if these pieces are in no order."""
        start, stop = starts[[0, -1]].tolist()
        columns = self._scan(key, start, stop)
        bounds = find_bounds(key, columns, _core.PROVE, self.threads)
        if isinstance(bounds, int):
            return None
        edges = thinned(np.clip(divided(starts, PART_ROWS) - start, bounds.first, bounds.stop), 1)
        ends = np.column_stack([edges[:-1], edges[1:] - 1]).reshape(-1)
        return Batch(start, stop, bounds, start + edges, plain_keys(key, columns, ends))

    def _survey(self, key: Key) -> tuple[list[Batch], bool] | int:
        """Every batch and the direction, or else the first row out of order."""
        starts = self.reader.spans(part.position for part in self.parts)
        edges = thinned(starts, self._batch_rows)
        batches: list[Batch] = []
        with self.progress() as progress:
            own = [starts[first : last + 1] for first, last in pairwise(starts.searchsorted(edges))]
            threads = REMOTE_BATCHES if self.reader.is_remote else 1
            for batch in in_order(partial(self._measure, key), own, threads):
                if not batch:
                    break
                batches.append(batch)
                progress(batch.stop, self.reader.rows)
        bounds, faulty = [batch.bounds for batch in batches], len(batches)
        descending = any(own.descending for own in bounds) or bool(
            self.inherited and self.inherited.descending
        )
        if bounds:
            overall = order_of(
                key, joined([own.columns for own in bounds]), _core.PROVE, descending
            )
            if isinstance(overall, int):
                stops = np.cumsum([len(own.rows) for own in bounds])
                faulty = int(stops.searchsorted(overall, "right"))
            else:
                descending = bool(overall.descending)
                against = (self._runs_against(key, batch, descending) for batch in batches)
                faulty = next(compress(count(), against), faulty)
        if faulty == len(edges) - 1:
            return batches, descending
        start, stop = edges[faulty : faulty + 2].tolist()
        before = [own.columns for own in bounds[:faulty]]
        columns = joined([*before, plain_keys(key, self._scan(key, start, stop), None)])
        row = order_of(key, columns, _core.PROVE)
        skipped = sum(len(own.rows) for own in bounds[:faulty])
        return int(start) + (max(row - skipped, 0) if isinstance(row, int) else 0)

    def _runs_against(self, key: Key, batch: Batch, descending: bool) -> bool:
        """A batch's bounds hide its direction only where they hold NaN, or a later null."""
        may_hide = len(key.parts) > 1 or any(type.dtype.kind in "fMm" for type in key.types)
        if batch.bounds.descending == descending or not may_hide:
            return False
        columns = self._scan(key, batch.start, batch.stop)
        index = order_of(key, columns, _core.PROVE, descending)
        return isinstance(index, int) or bool(index.descending) != descending

    def _plain_types(self, key: Key) -> list[Any]:
        return [
            type_of_dtype(np.dtype(np.int64))
            if by_entry
            else gathered_type(self.reader.types[part.position])
            for part, by_entry in zip(key.parts, key.by_entry)
        ]

    def _prove(self, key: Key, entry: cache.Entry | None) -> Order | int:
        key, bad_row = copy(key), 0
        for key.nulls_last in [True, False][: len(self.parts)]:
            survey = self._survey(key)
            self.reader.check()
            if not isinstance(survey, int):
                break
            bad_row = max(bad_row, survey)
        else:
            return bad_row
        order = self._directory_from(key, *survey)
        if entry:
            entry.write(self._serialised(order))
        return order

    def _directory_from(self, key: Key, batches: list[Batch], descending: bool) -> Order:
        filled = [batch for batch in batches if len(batch.firsts) > 1]
        stop = filled[-1].firsts[-1] if filled else self.reader.rows
        firsts = np.concatenate([*(batch.firsts[:-1] for batch in filled), [stop]])
        columns = list(map(empty_column, self._plain_types(key), key.labels))
        if filled:
            columns = list(map(gather, joined([batch.columns for batch in filled])))
        return self._adopt(key, descending, firsts, columns)

    def _serialised(self, order: Order) -> bytes:
        flags = [order.descending, order.key.nulls_last, *order.key.by_entry]
        arrays = [np.array(flags), self._directory.firsts]
        for column in self._directory.columns:
            data, heap, valid = gather_raw(column, None)
            arrays += [
                data,
                valid[:0] if heap is None else heap,
                valid[: len(valid) * ~valid.all()],
            ]
        return cache.packed(arrays)

    def recall(self) -> Order | None:
        entry = self._entry()
        stored = entry and entry.read()
        if not stored:
            return None
        flags, firsts, *arrays = cache.unpacked(stored.summary)
        descending, nulls_last, *by_entry = flags.view(bool).tolist()
        key, columns = Key(self.reader, self.parts, by_entry), []
        key.nulls_last = nulls_last
        for type, label, own in zip(
            self._plain_types(key), key.labels, batched(arrays, 3, strict=True)
        ):
            data, valid = own[0].view(f"V{type.width}"), own[2].view(bool) if len(own[2]) else None
            columns.append(
                make_column(type, data, label, valid, own[1] if type.is_variable else None)
            )
        return self._adopt(key, descending, firsts.view(np.int64), columns)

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

    def _count_use(self, key_count: int) -> None:
        """Once routing has cost about as much as decoding would, the key stays in memory."""
        reader, pieces = self.reader, len(self._directory.firsts)
        self._served += ROWS_PER_KEY * key_count + ROWS_PER_VISIT
        is_due = self._served >= reader.rows + 4 * ROWS_PER_VISIT
        self._served += min(key_count - 1, pieces) * min(ROWS_PER_VISIT, reader.rows // pieces)
        if not is_due or len(reader.files) > FEW_FILES:
            return
        with self.lock:
            if self._is_steady:
                return
            self.reader, self._is_steady = Resident(reader), True
            if all(self.reader.whole(part.position) for part in self.parts):
                resident = MappedSearcher(self.reader, self.parts, False, self.threads, self.order)
                resident.prepare(reader.rows)
                self.resident = resident

    def _answer_each(self, requests: Sequence[Request], keys: Any) -> list[Any]:
        order = self.prepare()
        self._count_use(count_of(keys))
        if self.resident:
            return [self.resident.answer(request, keys) for request in requests]
        converted = self._directory.tree.convert(keys)
        routes = [self._route(order, request, converted) for request in requests]
        if not isinstance(routes[0][0], np.ndarray):
            return [self._answer_one(order, *each, converted) for each in zip(requests, routes)]
        answers = [np.full(pieces.shape, otherwise) for pieces, otherwise in routes]
        flat = [pieces.reshape(-1) for pieces, _ in routes]
        copies = [
            self._answer_batch(order, wanted, converted, zip(requests, flat, subsets, answers))
            for wanted, subsets in self._batches(flat)
        ]
        self._check_files(flat[0])
        if copies:
            self._remember(copies)
        return answers

    def _answer_batch(
        self, order: Order, wanted: Array, keys: _core.Keys, questions: Iterable[Question]
    ) -> tuple[Array, list[Column]]:
        """Any pieces of sorted rows are sorted too, and a key's answer lies in its own piece.

        Gives the rows that the first request found, and their keys.
        """
        questions, firsts = list(questions), self._directory.firsts
        columns = order.key.read(self.reader, runs_of(firsts, wanted), self.threads, True)
        fences = _core.fences_worth_building(sum(len(own[2]) for own in questions))
        index = self._index(order.key, order.descending, columns, fences)
        ends = np.cumsum(firsts[wanted + 1] - firsts[wanted])
        shifts, near = firsts[wanted + 1] - ends, ends[:0]  # from the rows here to the table's
        for request, pieces, subset, answer in reversed(questions):
            found = index.answer(request._replace(missing=-1), keys, self.threads, subset)
            if request.question != _core.CONTAINS:
                near = (
                    found[(found >= 0) & (found < ends[-1])]
                    if len(found) * FEW_KEYS < ends[-1]
                    else near
                )
                shift = shifts[_core.searchsorted(wanted, pieces[subset])]
                found = np.where(found < 0, request.missing, found + shift)
            answer.reshape(-1)[subset] = found
        near.sort()
        rows = near + shifts[ends.searchsorted(near, "right")]
        return rows, [gather(column, near, 1) for column in columns]

    def _remember(self, copies: Sequence[tuple[Array, list[Column]]]) -> None:
        """The rows that were found are often taken next, and their keys need no second decoding."""
        positions = [part.position for part in self.parts]
        if not any(self.reader.types[position].entries for position in positions):
            if not self._recent:
                self.reader = self._recent = Recent(self.reader)
            columns = dict(zip(positions, joined([columns for _, columns in copies])))
            self._recent.copies = np.concatenate([rows for rows, _ in copies]), columns

    def _check_files(self, pieces: Any) -> None:
        has_many = len(self.reader.files) > FEW_FILES
        self.reader.check(self._directory.firsts.take(pieces, mode="clip") if has_many else None)

    def _batches(self, routes: Sequence[Array]) -> Iterator[tuple[Array, list[Array]]]:
        """Pieces that are few enough to hold at once, and for each request the keys in them."""
        firsts = self._directory.firsts
        is_wanted = np.zeros(len(firsts), bool)  # the last stands for no piece, as -1 does
        for pieces in routes:
            is_wanted[pieces] = True
        wanted = np.flatnonzero(is_wanted[:-1])
        sizes = firsts[wanted + 1] - firsts[wanted]
        numbers = (np.cumsum(sizes) - sizes) // self._batch_rows
        batch_of = np.full(len(firsts), -1, np.int32)
        batch_of[wanted] = numbers
        total = int(numbers[-1]) + 1 if len(numbers) else 0
        groups = [group_by_piece(batch_of[pieces], total) for pieces in routes]
        for number, members in group_by_piece(numbers, total).items():
            yield wanted[members], [own.get(number, members[:0]) for own in groups]

    def _answer_one(self, order: Order, request: Request, route: Any, key: _core.Keys) -> Any:
        """The same, with no arrays, which would take most of the time."""
        (piece, found), firsts = route, self._directory.firsts
        if 0 <= piece < len(firsts) - 1:
            start, stop = firsts[piece : piece + 2].tolist()
            columns = order.key.read(self.reader, one_run(start, stop), 1, True)
            found = self._index(order.key, order.descending, columns, 0).answer(request, key, 1)
            if request.question != _core.CONTAINS and found is not None and found >= 0:
                found += start
        self._check_files([piece])
        return found if found is None else boxed(np.array(found))

    def answer(self, request: Request, keys: Any) -> Any:
        if self.resident:
            return self.resident.answer(request, keys)
        if request.question == _core.RANGE:
            return self._answer_each([LEFT, RIGHT], keys)
        if request.direction != NEAREST:
            return self._answer_each([request], keys)[0]
        sides = [request._replace(direction=side, missing=-1) for side in (BACKWARD, FORWARD)]
        return self._among(self._answer_each(sides, keys), request, keys)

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
        columns = order.key.copies(self.reader, rows, self.threads)
        if end is not None:
            ends = gather(*self.reader.select(end, rows, self.threads))
            request = request._replace(detail=column_target(ends))
        index = self._index(order.key, order.descending, columns, ALL_FENCES)
        found = index.answer(request._replace(missing=-1), keys, self.threads)
        return boxed(np.append(rows, request.missing)[found])

    def find_overlap(self, end: int, may_touch: bool) -> int | None:
        order = self.prepare()
        carried: list[Column] = []  # the last row of the piece before
        for start, stop in pairwise(thinned(self._directory.firsts, self._batch_rows).tolist()):
            columns = plain_keys(order.key, self._scan(order.key, start, stop), None)
            columns.append(gather(self.reader.between(end, start, stop, self.threads)))
            *starts, ends = joined([carried, columns]) if carried else columns
            index = self._index(order.key, order.descending, starts, 0)
            target = column_target(ends)
            row = first_overlap(index, order.key, starts, target, may_touch, self.threads)
            if row is not None:
                return int(start) + row - bool(carried)
            carried = [gather(column, np.array([column.rows - 1])) for column in columns]
        return None
