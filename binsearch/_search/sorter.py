"""Puts rows in the order of a key: in memory, or past it through sorted runs on disk.

An input that is sorted already is one more run, which is read where it lies.
"""

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import batched, chain, pairwise
from typing import IO, NamedTuple, Self

import numpy as np

from .. import _core
from .._columns import gather
from .._columns.column import Column, make_column
from .._columns.packing import pack_column, unpack_column
from .._columns.types import ORDERED, Array, Type
from .._formats.reader import Reader
from .._formats.runs import one_run, thinned
from .._runtime.parallel import ahead
from . import picks
from .key import Part
from .picks import Batch, Pick, SortKey, end_to_end, size_of, sliced

UNLIMITED = 2**62
SORT_BYTES = 40  # that the core needs for each row
BLOCKS_PER_RUN = 256
LEAST_BLOCK_BYTES = 32 << 10  # for each column; with less, the time goes to Python
SAMPLE_ROWS = 1024
NOT_A_TIME = -(2**63)


class Run(NamedTuple):
    blocks: list[Callable[[], Batch]]  # each reads the next of its sorted rows
    first_keys: list[Column]  # each part of the key, with a row for each block


def grouped(
    batches: Iterable[Batch], most_rows: int, most_bytes: int, row_overhead: int = 0
) -> Iterator[list[Batch]]:
    """Cuts batches, with no copy, into groups that are each as full as the limits allow."""
    group: list[Batch] = []
    rows_left, bytes_left = most_rows, most_bytes
    for batch in batches:
        done, rows = 0, batch[0].rows
        row_bytes = max(size_of(batch) // max(rows, 1), 1) + row_overhead
        while done < rows:
            if group and (not rows_left or bytes_left < row_bytes):
                yield group
                group, rows_left, bytes_left = [], most_rows, most_bytes
            count = min(rows - done, rows_left, max(bytes_left // row_bytes, 1))
            group.append(sliced(batch, done, done + count))
            done, rows_left = done + count, rows_left - count
            bytes_left -= count * row_bytes
    if group:
        yield group


def _taken(whole: Batch, order: Array, most_rows: int, most_bytes: int) -> Iterator[Batch]:
    step = max(min(most_rows, whole[0].rows * most_bytes // max(size_of(whole), 1)), 1)
    for start in range(0, len(order), step):
        yield [gather.take(column, order[start : start + step]) for column in whole]


def _with_nat_for_nulls(times: Column) -> Column:
    """NumPy has NaT where Arrow has a null, and inputs of both kinds must agree on the order."""
    data, _, valid = gather.gather_raw(times, None)
    data.view(np.dtype("i8").newbyteorder(times.type.byte_order))[~valid] = NOT_A_TIME
    return make_column(times.type, data, times.label)


class Sorter:
    """Takes batches of rows, and gives them back in order. Equal keys keep their order.

    It holds about half of `memory`. The rest of the rows wait in a nameless file in `folder`.
    `keep` is "all", or else "first" or "last" for one row of each key.
    """

    def __init__(
        self,
        types: Sequence[Type],
        parts: Sequence[Part],
        memory: int,
        folder: str,
        keep: str = "all",
    ) -> None:
        self.rows = 0
        self._parts, self._folder, self._keep = parts, folder, keep
        self._run_bytes = memory // 4  # one run is filled while another is sorted
        self._block_bytes = max(self._run_bytes // BLOCKS_PER_RUN, LEAST_BLOCK_BYTES * len(types))
        self._largest_block = self._block_bytes
        self._room = self._run_bytes // 2  # for runs that stay in memory
        # A dictionary is held once, and its column travels as codes.
        self._dictionaries = {
            at: gather.Dictionary(type)
            for at, type in enumerate(types)
            if type.entries and not type.is_nested
        }
        self._held: list[Batch] = []
        self._has_all = False
        self._runs: list[Run] = []
        self._files = ExitStack()

    @cached_property
    def _spill(self) -> IO[bytes]:
        return self._files.enter_context(tempfile.TemporaryFile(dir=self._folder))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._files.close()

    def _sort_key(self, keys: Sequence[Column]) -> SortKey:
        columns = []
        for part, column in zip(self._parts, keys):
            dictionary = self._dictionaries.get(part.position)
            field = dictionary and dictionary.type.field
            if dictionary and (part.width or not (field and field.flags & ORDERED)):
                column = dictionary.decode(column)
            elif (column.type.layout, column.type.width) == (_core.TIME, 8):
                column = _with_nat_for_nulls(column) if column.may_have_nulls else column
            columns.append(column.bits(part.shift, part.width))
        return tuple(columns)

    def _order(self, keys: Sequence[Column]) -> Array:
        return _core.sort_order(self._sort_key(keys), 0)

    def _keys(self, batch: Batch) -> list[Column]:
        return [batch[part.position] for part in self._parts]

    def _sorted(self, batches: Sequence[Batch], most_rows: int, most_bytes: int) -> Iterator[Batch]:
        whole = end_to_end(batches)
        return _taken(whole, self._order(self._keys(whole)), most_rows, most_bytes)

    def _encode(self, position: int, column: Column) -> Column:
        dictionary = self._dictionaries.get(position)
        return dictionary.encode(column) if dictionary else column

    def _encoded(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        self._has_all = False
        for batch in batches:
            self.rows += batch[0].rows
            yield [self._encode(at, column) for at, column in enumerate(batch)]
        self._has_all = True

    def _run_of(self, batches: Iterable[Batch], spills: bool = True) -> Run:
        blocks: list[Callable[[], Batch]] = []
        first_keys, first = [], np.zeros(1, np.int64)
        for batch in batches:
            if spills:
                blocks.append(partial(self._read_spilled, self._spill.seek(0, 2)))
                pickle.dump(list(map(pack_column, batch)), self._spill)
            else:
                blocks.append(partial(list, batch))
            first_keys.append([gather.gather(key, first) for key in self._keys(batch)])
        return Run(blocks, list(map(gather.gather, end_to_end(first_keys))))

    def _read_spilled(self, start: int) -> Batch:
        self._spill.seek(start)
        return [unpack_column(packed, "the sorted rows") for packed in pickle.load(self._spill)]

    def _read_input(self, reader: Reader, start: int, stop: int) -> Batch:
        reader.check()
        return [
            self._encode(
                at,
                whole.slice(start, stop)
                if (whole := reader.whole(at))
                else reader.read(at, one_run(start, stop)),
            )
            for at in range(len(reader.names))
        ]

    def _sort_to_run(self, batches: list[Batch], spills: bool = True) -> Run:
        run = self._run_of(self._sorted(batches, UNLIMITED, self._block_bytes), spills)
        batches.clear()
        return run

    def _end_run(self) -> None:
        if self._held:
            size = sum(map(size_of, self._held))
            spills = size > self._room
            self._room -= 0 if spills else size
            self._runs.append(self._sort_to_run(self._held, spills))

    def add(self, batches: Iterable[Batch]) -> None:
        """Another thread sorts each run while the next is read. The last run stays in memory."""
        self._end_run()
        writing: list[Future[Run]] = []
        with ThreadPoolExecutor(1) as pool:
            for run in grouped(self._encoded(batches), UNLIMITED, self._run_bytes, SORT_BYTES):
                self._runs += [future.result() for future in writing]
                if self._has_all:
                    self._held = run
                else:
                    self._room = 0
                    writing = [pool.submit(self._sort_to_run, run)]

    def add_sorted(self, reader: Reader) -> None:
        """Takes rows that are in order already. They are read only as they are merged."""
        self._end_run()
        if not reader.rows:
            return
        self.rows += reader.rows
        sample = self._read_input(reader, 0, min(reader.rows, SAMPLE_ROWS))
        row_bytes = max(size_of(sample) // sample[0].rows, 1)
        step = max(min(self._block_bytes // row_bytes, reader.rows), 1)
        if reader.is_mapped:
            starts = np.append(np.arange(0, reader.rows, step), reader.rows)
        else:  # so that the largest pieces are decoded once
            starts = thinned(min(map(reader.pieces, range(len(sample))), key=len), step)
            self._largest_block = max(self._largest_block, row_bytes * int(np.diff(starts).max()))
        first_keys = [
            gather.gather(self._encode(at, gather.take(*reader.select(at, starts[:-1]))))
            for at, _, _ in self._parts
        ]
        spans = pairwise(starts.tolist())
        self._runs.append(
            Run([partial(self._read_input, reader, *span) for span in spans], first_keys)
        )

    def _merged(self, runs: Sequence[Run], most_bytes: int) -> Iterator[Pick]:
        """Reads blocks in order of their first keys. The rows before the next block's are final."""
        first_keys = end_to_end([run.first_keys for run in runs])
        blocks = [(at, block) for at, run in enumerate(runs) for block in run.blocks]
        held: list[list[Batch]] = [[] for _ in runs]
        room = min(self._run_bytes // 4, max(most_bytes, 4 * len(runs) * self._block_bytes))
        loaded = 0
        for number in self._order(first_keys).tolist():
            run, read = blocks[number]
            if loaded >= room:
                final = self._take_before(held, run, sliced(first_keys, number, number + 1))
                yield from self._in_order(final, most_bytes)
                loaded = 0
            held[run].append(block := read())
            loaded += size_of(block) + SORT_BYTES * block[0].rows
        yield from self._in_order(held, most_bytes)

    def _take_before(self, held: list[list[Batch]], run: int, limit: Batch) -> list[list[Batch]]:
        """Takes out the rows that come before `limit`, which is the next key of that run."""
        keys = [list(map(self._keys, own)) for own in held]
        keys.insert(run + 1, [list(limit)])  # where it settles ties as its row will
        starts = np.cumsum([0, *(sum(batch[0].rows for batch in own) for own in keys)])
        key = self._sort_key(end_to_end(list(chain.from_iterable(keys))))
        spans = list(pairwise(starts.tolist()))
        limit_row = np.array(spans.pop(run + 1)[:1])
        final: list[list[Batch]] = []
        for own, (start, stop) in zip(held, spans):
            count = int(_core.place_rows(key, start, stop, limit_row)[0]) - start
            final.append([])
            while own and own[0][0].rows <= count:
                count -= own[0][0].rows
                final[-1].append(own.pop(0))
            if count:
                final[-1].append(sliced(own[0], 0, count))
                own[0] = sliced(own[0], count, UNLIMITED)
        return final

    def _in_order(self, runs: Sequence[Sequence[Batch]], most_bytes: int) -> Iterator[Pick]:
        """Where one run has half of the rows, the others are placed in it by binary search."""
        sizes = [sum(batch[0].rows for batch in own) for own in runs]
        largest, rows = sizes.index(max(sizes)), sum(sizes)
        batches = list(chain.from_iterable(runs))
        if 2 * sizes[largest] < rows:
            yield from map(Pick.of_copy, self._sorted(batches, UNLIMITED, most_bytes))
        elif sizes[largest] < rows:
            start, whole = sum(sizes[:largest]), end_to_end(batches)
            rest = [self._keys(batch) for own in runs if own is not runs[largest] for batch in own]
            others = self._order(end_to_end(rest))
            others += (others >= start) * sizes[largest]
            key = self._sort_key(self._keys(whole))
            yield Pick(whole, picks.interleaved(key, start, start + sizes[largest], others))
        elif rows:
            yield Pick(end_to_end(batches), one_run(0, rows))

    def _merge_to_disk(self, runs: Sequence[Run]) -> Run:
        merged = self._merged(runs, self._block_bytes)
        return self._run_of(picks.copied(merged, UNLIMITED, self._block_bytes))

    def batches(self, most_rows: int, most_bytes: int) -> Iterator[Batch]:
        """All that was added, in copies that are as full as the limits allow. May be repeated."""
        found: Iterable[Pick] = ()
        if self._runs:
            self._end_run()
            fan_in = max(self._run_bytes // 2 // self._largest_block, 2)
            while len(self._runs) > fan_in:
                groups = batched(self._runs, fan_in, strict=False)
                self._runs = list(map(self._merge_to_disk, groups))
            found = self._merged(self._runs, most_bytes)
        elif self._held:
            found = map(Pick.of_copy, self._sorted(self._held, most_rows, most_bytes))
        if self._keep != "all":
            found = picks.distinct(
                found, lambda batch: self._sort_key(self._keys(batch)), self._keep == "last"
            )
        copies = picks.copied(found, most_rows, most_bytes)
        for batch in self._files.enter_context(ahead(copies)) if self._runs else copies:
            yield [
                self._dictionaries[at].decode(column) if at in self._dictionaries else column
                for at, column in enumerate(batch)
            ]
