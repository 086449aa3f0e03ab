"""Puts rows in the order of a key: in memory, or past it through sorted runs on disk."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property
from itertools import batched, chain
from typing import IO, NamedTuple, Self

import numpy as np

from .. import _core
from .._columns import gather
from .._columns.column import Column, joined
from .._columns.packing import pack_column, unpack_column
from .._columns.types import ORDERED, Array, Type
from .._runtime.parallel import ahead
from .._search.key import Part

Batch = Sequence[Column]

UNLIMITED = 2**62
SORT_BYTES = 40  # that the core needs for each row
BLOCKS_PER_RUN = 256
LEAST_BLOCK_BYTES = 32 << 10  # for each column; with less, the time goes to Python


class Block(NamedTuple):
    """Where some sorted rows lie in the spill file."""

    start: int
    stop: int
    size: int  # in memory


class Run(NamedTuple):
    blocks: list[Block]
    first_keys: list[Column]  # each part of the key, with a row for each block


def size_of(batch: Batch) -> int:
    return sum(map(gather.size_of, batch))


def sliced(batch: Batch, start: int, stop: int) -> list[Column]:
    return [column.slice(start, min(stop, column.rows)) for column in batch]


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


class Sorter:
    """Takes batches of rows, and gives them back in order. Equal keys keep their order.

    It holds about half of `memory`. The rest of the rows wait in a nameless file in `folder`.
    """

    def __init__(
        self, types: Sequence[Type], parts: Sequence[Part], memory: int, folder: str
    ) -> None:
        self.rows = 0
        self._parts, self._folder = parts, folder
        self._run_bytes = memory // 4  # one run is filled while another is sorted
        self._block_bytes = max(self._run_bytes // BLOCKS_PER_RUN, LEAST_BLOCK_BYTES * len(types))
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

    def _order(self, keys: Sequence[Column]) -> Array:
        columns = []
        for part, column in zip(self._parts, keys):
            dictionary = self._dictionaries.get(part.position)
            field = dictionary and dictionary.type.field
            if dictionary and (part.width or not (field and field.flags & ORDERED)):
                column = dictionary.decode(column)
            columns.append(column.bits(part.shift, part.width))
        return _core.sort_order(tuple(columns), 0)

    def _keys(self, batch: Batch) -> list[Column]:
        return [batch[part.position] for part in self._parts]

    def _sorted(self, batches: Sequence[Batch], most_rows: int, most_bytes: int) -> Iterator[Batch]:
        whole = joined(batches)
        return _taken(whole, self._order(self._keys(whole)), most_rows, most_bytes)

    def _encoded(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            self.rows += batch[0].rows
            yield [
                self._dictionaries[at].encode(column) if at in self._dictionaries else column
                for at, column in enumerate(batch)
            ]
        self._has_all = True

    def _write_run(self, batches: Iterable[Batch]) -> Run:
        blocks, first_keys, first = [], [], np.zeros(1, np.int64)
        for batch in batches:
            start = self._spill.seek(0, 2)
            pickle.dump(list(map(pack_column, batch)), self._spill)
            blocks.append(Block(start, self._spill.tell(), size_of(batch)))
            first_keys.append([gather.gather(key, first) for key in self._keys(batch)])
        return Run(blocks, list(map(gather.gather, joined(first_keys))))

    def _read_block(self, block: Block) -> Batch:
        self._spill.seek(block.start)
        return [unpack_column(packed, "the sorted rows") for packed in pickle.load(self._spill)]

    def _sort_to_disk(self, batches: list[Batch]) -> Run:
        run = self._write_run(self._sorted(batches, UNLIMITED, self._block_bytes))
        batches.clear()
        return run

    def add(self, batches: Iterable[Batch]) -> None:
        """Another thread sorts each run while the next is read. The last run stays in memory."""
        writing: list[Future[Run]] = []
        with ThreadPoolExecutor(1) as pool:
            for run in grouped(self._encoded(batches), UNLIMITED, self._run_bytes, SORT_BYTES):
                self._runs += [future.result() for future in writing]
                if self._has_all:
                    self._held = run
                else:
                    writing = [pool.submit(self._sort_to_disk, run)]

    def _merged(self, runs: Sequence[Run], most_bytes: int) -> Iterator[Batch]:
        """Reads blocks in order of their first keys. The rows before the next block's are final."""
        first_keys = joined([run.first_keys for run in runs])
        blocks = [(at, block) for at, run in enumerate(runs) for block in run.blocks]
        held: list[list[Batch]] = [[] for _ in runs]
        loaded = 0
        for number in self._order(first_keys).tolist():
            run, block = blocks[number]
            if loaded >= self._run_bytes // 4:
                yield from self._drain(
                    held, run, sliced(first_keys, number, number + 1), most_bytes
                )
                loaded = 0
            held[run].append(self._read_block(block))
            loaded += block.size + SORT_BYTES * held[run][-1][0].rows
        yield from self._sorted(list(chain.from_iterable(held)), UNLIMITED, most_bytes)

    def _drain(
        self, held: list[list[Batch]], run: int, limit: Batch, most_bytes: int
    ) -> Iterator[Batch]:
        """Takes out the rows that come before `limit`, which is the next key of that run."""
        batches = list(chain.from_iterable(held))
        stops = np.cumsum([0, *(batch[0].rows for batch in batches)])
        place = sum(map(len, held[: run + 1]))
        keys = list(map(self._keys, batches))
        order = self._order(joined([*keys[:place], limit, *keys[place:]]))
        count = int(np.argmax(order == stops[place]))
        order = order - (order > stops[place])
        order, left = order[:count], np.sort(order[count + 1 :])
        yield from _taken(joined(batches), order, UNLIMITED, most_bytes)
        spare = iter(np.diff(left.searchsorted(stops)).tolist())  # rows at the end of each batch
        for own in held:
            own[:] = [
                sliced(batch, batch[0].rows - rows, batch[0].rows)
                for batch, rows in zip(own, spare)
                if rows
            ]

    def batches(self, most_rows: int, most_bytes: int) -> Iterator[Batch]:
        """After `add`. Past memory, they come in whatever sizes the merge makes."""
        found: Iterable[Batch] = ()
        if self._runs:
            runs = [*self._runs, self._sort_to_disk(self._held)]
            fan_in = max(self._run_bytes // 2 // self._block_bytes, 2)
            while len(runs) > fan_in:
                groups = batched(runs, fan_in, strict=False)
                runs = [self._write_run(self._merged(group, self._block_bytes)) for group in groups]
            found = self._files.enter_context(ahead(self._merged(runs, most_bytes)))
        elif self._held:
            found = self._sorted(self._held, most_rows, most_bytes)
        for batch in found:
            yield [
                self._dictionaries[at].decode(column) if at in self._dictionaries else column
                for at, column in enumerate(batch)
            ]
