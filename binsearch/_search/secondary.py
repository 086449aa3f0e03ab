"""A secondary index: the numbers of the rows in order of another key, and a search through them."""

__lazy_modules__ = ["binsearch._search.routing", "binsearch._search.sorter", "tempfile"]

import os
import tempfile
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from .. import _core
from .._columns import gather
from .._columns.column import Column, column_of_array, with_entries
from .._columns.types import Array, type_of_dtype
from .._dataset.permuted import Permuted
from .._formats import piece_cache
from .._formats.reader import Reader
from .._formats.runs import divided
from .._runtime.progress import Progress
from .._runtime.settings import memory_option
from .._storage import cache
from .._storage.atomic import spill_folder
from .key import Part
from .mapped import MappedSearcher
from .routing import RoutedSearcher
from .searcher import Order, Searcher
from .sorter import SORT_BYTES, Sorter

CACHED_ROWS = 1 << 16  # with fewer, sorting is about as quick as reading its result
BATCH_ROWS = 1 << 20
ROWS_PER_KEY_TO_COPY = 10


def rows_at(column: Column, rows: Column, copy: bool = False) -> Column:
    """Without a copy where it can be, so that a change to the data is still noticed."""
    if copy or column.entries:
        return gather.take(column, gather.flat_values(rows)[0].astype(np.int64))
    return with_entries(rows, column).labelled(column.label)


def _key_bytes(reader: Reader, parts: Sequence[Part]) -> int:
    """About the memory that decoding the key would take, going by its first rows."""
    sample = min(reader.rows, 4096)
    decoded = [part.position for part in parts if not reader.whole(part.position)]
    sizes = (gather.size_of(reader.between(position, 0, sample)) for position in decoded)
    return sum(sizes) * reader.rows // max(sample, 1)


def _sort_in_runs(
    reader: Reader, parts: Sequence[Part], dtype: np.dtype[Any], memory: int
) -> Array:
    """The result lies in a file with no name."""

    def batches() -> Iterator[list[Column]]:
        for start, stop in pairwise(divided(reader.spans([None]), BATCH_ROWS).tolist()):
            numbers = column_of_array(np.arange(start, stop, dtype=dtype), "the rows")
            yield [*(reader.between(part.position, start, stop, 0) for part in parts), numbers]
            progress(stop, reader.rows)

    types = [*(reader.types[part.position] for part in parts), type_of_dtype(dtype)]
    own_parts = [part._replace(position=at) for at, part in enumerate(parts)]
    folder = spill_folder()
    with (
        Sorter(types, own_parts, memory, folder) as sorter,
        tempfile.TemporaryFile(dir=folder) as file,
    ):
        with Progress(f"Indexing {os.path.basename(reader.label)}") as progress:
            sorter.add(batches())
        for *_, numbers in sorter.batches(BATCH_ROWS, memory // 16):
            file.write(gather.gather_raw(numbers, None)[0].data)
        file.flush()
        return np.memmap(file, dtype, "r").view(np.ndarray)


def _sort(reader: Reader, parts: Sequence[Part], dtype: np.dtype[Any], threads: int) -> Array:
    memory = memory_option(None)
    needed = reader.rows * (SORT_BYTES + dtype.itemsize) + _key_bytes(reader, parts)
    has_dictionary = any(reader.types[part.position].entries for part in parts)
    if reader.rows and (has_dictionary or needed > memory // 2):
        return _sort_in_runs(reader, parts, dtype, memory)
    keys = (reader.column(part.position, threads).bits(part.shift, part.width) for part in parts)
    return _core.sort_order(tuple(keys), threads).astype(dtype)


def _order(reader: Reader, parts: Sequence[Part], threads: int) -> Array:
    """Nothing in the data could confirm it, so its entry is sealed."""
    dtype = np.dtype(np.uint32 if reader.rows < 2**32 else np.int64)
    entry = reader.cache_entry(("order", tuple(parts))) if reader.rows >= CACHED_ROWS else None
    stored = entry and entry.read(is_sealed=True)
    if stored and stored.body.nbytes == reader.rows * dtype.itemsize:
        return np.frombuffer(stored.body, dtype)
    if entry:
        entry.wait_until_settled()
    order = _sort(reader, parts, dtype, threads)
    reader.check()
    if entry:
        entry.write(b"", order.data, is_sealed=True)
    return order


class IndirectSearcher(MappedSearcher):
    """Searches the key where it is stored, through the row numbers."""

    reader: Permuted

    def __init__(self, reader: Permuted, parts: Sequence[Part], threads: int) -> None:
        super().__init__(reader, parts, False, threads, None)
        self._indirect: dict[int, Column] = {}
        # A copy is much quicker to search, and a file's changes show in other ways.
        self._copies = reader.rows < CACHED_ROWS and bool(reader.provenance)

    def prepare(self, key_count: int = 0) -> Order:
        reader = self.reader
        is_dense = key_count * ROWS_PER_KEY_TO_COPY >= reader.rows
        if is_dense and not self._indirect and not self._copies and reader.provenance:
            stored = (reader.inner.whole(part.position) for part in self.parts)
            self._copies = piece_cache.reserve(self, sum(map(gather.size_of, filter(None, stored))))
        return super().prepare(key_count)

    def _entry(self) -> cache.Entry | None:
        is_quick = self.reader.rows < CACHED_ROWS
        return None if is_quick else self.reader.cache_entry(("rows", self.parts))

    def _column(self, position: int) -> Column:
        if position not in self._indirect:
            stored = self.reader.inner.column(position, self.threads)
            self._indirect[position] = rows_at(stored, self.reader.order, self._copies)
        return self._indirect[position]


def secondary_searcher(reader: Reader, parts: Sequence[Part], threads: int) -> Searcher:
    """Its reader has the rows in ascending order of that key."""
    order = column_of_array(_order(reader, parts, threads), f"the index of {reader.label}")
    permuted = Permuted(reader, order, ("by", tuple(parts)))
    size = _key_bytes(reader, parts)
    if size and not piece_cache.reserve(permuted, size):
        return RoutedSearcher(permuted, parts, False, threads, None)
    return IndirectSearcher(permuted, parts, threads)
