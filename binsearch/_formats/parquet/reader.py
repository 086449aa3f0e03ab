"""Parquet, a page at a time. Its statistics prove nothing, so no answer rests on them."""

__lazy_modules__ = ["binsearch._columns", "binsearch._formats.parquet.locating"]

from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ... import _core
from ..._columns import gather
from ..._columns.column import ENTRIES, FIRST_ENTRY, Column, concatenate, empty_column, make_column
from ..._columns.types import KEY_METADATA, Array, Type, gathered_type, heap_type
from ..._storage import cache
from ..._storage.blob import Blob
from ...errors import FormatError, MissingExtraError, Unsupported
from ..piece_cache import CachedPieces, capacity
from ..reader import Reader, Schema
from ..runs import Runs, one_run, pieces_of, rows_in
from .footer import Footer
from .locating import Locator
from .schema import conversion_of, stated_column

PLACE_ITEMS = 4  # of a pq_place: its first row, rows, start and size
LISTED_COLUMNS = 16  # whose pages are found and stored along with the key's
MOST_WALKED = 1024  # chunks of remote columns other than the key, as each page takes a request
SMALL_COLUMN_BYTES = 1 << 20
MANY_ROWS = 1 << 12  # fewer are always sorted by page
DENSE_SHARE, DENSE_TEXT_SHARE = 24, 6  # rows of a column for each one wanted
TEXT_BYTES = 64  # a guess at one value's, as that shows only when it is decoded
LISTED_ROWS = 1 << 16  # with fewer, finding the pages is as quick as reading a list of them


class PagedColumn(NamedTuple):
    pages: _core.Pages
    type: Type  # as it is decoded
    label: str
    cached: CachedPieces
    locator: Locator | None  # for a remote file, unless the pages are listed


class ParquetReader(Reader):
    """Opening it reads only the footer, as a catalog opens thousands for one answer."""

    def __init__(self, blob: Blob, format: str, stops: Array | None = None) -> None:
        footer = self.footer = Footer(blob, stops)
        self.label, self.format, self.rows = blob.label, format, footer.rows
        self.schema, self.metadata = Schema(footer.names, footer), footer.metadata
        self.is_remote = blob.is_remote
        self._columns: dict[int, PagedColumn | None] = {}
        self._dictionaries: dict[tuple[int, int], Column] = {}  # by column and row group
        self._distinct_dictionaries: dict[tuple[int, bytes, bytes], Column] = {}

    @cached_property
    def _entry(self) -> cache.Entry | None:
        is_needless = self.rows < LISTED_ROWS or (
            KEY_METADATA in self.metadata and not self.is_remote
        )
        return None if is_needless else self.cache_entry("places")

    @cached_property
    def _listed(self) -> dict[int, Array]:
        """Where an earlier process found the pages, in a remote file or one with no index."""
        stored = self._entry and self._entry.read()
        arrays = [each.view(np.int64) for each in cache.unpacked(stored.summary)] if stored else []
        return dict(zip(arrays[0].tolist(), arrays[1:])) if arrays else {}

    def _list_pages(self, entry: cache.Entry, position: int) -> None:
        def list_column(at: int) -> None:
            with suppress(
                FormatError, MissingExtraError, Unsupported
            ):  # for a reader of that column to complain
                if column := self._column(at):
                    if at != position and column.locator:
                        if column.locator.unindexed * len(wanted) > MOST_WALKED:
                            return
                        column.locator.locate(None, SMALL_COLUMN_BYTES)
                    self._listed[at] = np.frombuffer(column.pages.places()[0], np.int64)

        entry.wait_until_settled()
        wanted = {position, *range(min(len(self.names), LISTED_COLUMNS))} - self._listed.keys()
        self.each(list_column, wanted)
        self.check()
        entry.write(cache.packed([np.array(list(self._listed)), *self._listed.values()]))

    def _column(self, position: int) -> PagedColumn | None:
        if position not in self._columns:
            column = None
            if self.footer.is_paged(position):
                type = self.types[position]
                conversion = conversion_of(self.footer.element(position), type)
                decoded = type if type.entries else gathered_type(type)
                places = self._listed.get(position, np.empty(0, np.int64))
                pages = self.footer.pages(position, conversion, decoded.width, places)
                locator = (
                    Locator(self.footer.blob, pages) if self.is_remote and not len(places) else None
                )
                label = self.column_label(position)
                column = PagedColumn(pages, decoded, label, CachedPieces(), locator)
            self._columns.setdefault(position, column)
        return self._columns[position]

    def pieces(self, position: int | None) -> Array:
        if position is None or not (column := self._column(position)):
            return self.footer.group_starts
        try:
            if column.locator:
                column.locator.locate()
            places, is_indexed = column.pages.places()
        finally:
            self.footer.blob.check()
        starts = np.append(np.frombuffer(places, np.int64)[::PLACE_ITEMS], self.rows)
        has_many = len(starts) > 2 * len(self.footer.group_starts)
        is_slow = self.is_remote or (has_many and not is_indexed)
        if is_slow and self._entry and position not in self._listed:
            self._list_pages(self._entry, position)
        return starts

    def _dictionary(self, position: int, column: PagedColumn, group: int) -> Column:
        """Row groups often have equal ones, which are then one object."""
        if (position, group) not in self._dictionaries:
            offsets, heap = column.pages.dictionary(group)
            if (position, offsets, heap) not in self._distinct_dictionaries:
                type = column.type.values
                arrays = np.frombuffer(offsets, np.int64), np.frombuffer(heap, np.uint8)
                entries = make_column(heap_type(type.kind), arrays[0], column.label, heap=arrays[1])
                self._distinct_dictionaries[position, offsets, heap] = gather.laid_out(
                    entries, type
                )
            self._dictionaries[position, group] = self._distinct_dictionaries[
                position, offsets, heap
            ]
        return self._dictionaries[position, group]

    def _with_entries(self, position: int, column: PagedColumn, chunks: Array) -> Column:
        """The core gives each chunk's row group in place of its entries."""
        groups = chunks[:, FIRST_ENTRY].copy()
        firsts: dict[Column, int] = {}
        total = 0
        for group in dict.fromkeys(groups.tolist()):
            entries = self._dictionary(position, column, group)
            if entries not in firsts:
                firsts[entries], total = total, total + entries.rows
            chunks[groups == group, FIRST_ENTRY : ENTRIES + 1] = firsts[entries], entries.rows
        return (
            concatenate(list(firsts)) if firsts else empty_column(column.type.values, column.label)
        )

    def _groups_of(self, rows: Array) -> Array:
        """Of rows, or of runs."""
        starts = self.footer.group_starts
        if rows.ndim > 1:
            groups = rows_in(pieces_of(starts, rows[:, 0]), pieces_of(starts, rows[:, 1] - 1) + 1)
        else:
            groups = pieces_of(starts, rows)
        return np.flatnonzero(np.bincount(groups + 1, minlength=len(starts))[1 : len(starts)])

    def _decoded(self, position: int, keep: bool, threads: int, *request: Array) -> Column | None:
        """`request` is runs, or rows and room for their places. None leaves it to pyarrow."""
        if not (column := self._column(position)):
            return None
        decode: Any = column.pages.take if request[1:] else column.pages.read
        if column.locator:
            column.locator.locate(self._groups_of(request[0]))
        try:
            chunks, owner, kept, size = decode(
                *request, column.cached, capacity() // 4 * keep, threads
            )
            entries = self._with_entries(position, column, chunks) if column.type.entries else None
        except Unsupported:
            self._columns[position] = None
            return None
        finally:
            self.footer.blob.check()  # a change would explain any failure, and spoil a success
        if kept:
            column.cached.add(kept, size)
        return Column(column.type, chunks, owner, column.label, entries)

    def read(self, position: int, runs: Runs, threads: int = 1, keep: bool = False) -> Column:
        column = self._decoded(position, keep, threads, runs)
        return column or self.footer.by_pyarrow.read(position, runs, threads, keep)

    def _are_dense(self, position: int, rows: Array) -> bool:
        """Whether sorting these rows by page would take longer than decoding all the others."""
        if len(rows) < MANY_ROWS or not self._column(position):
            return False
        type = self.types[position]
        share = 1 if self.is_remote else DENSE_TEXT_SHARE if type.is_variable else DENSE_SHARE
        fits = self.rows * max(type.width, TEXT_BYTES * type.is_variable) <= capacity() // 4
        is_shuffled = bool((np.diff(rows[:MANY_ROWS]) < 0).any())
        return len(rows) * share >= self.rows and fits and is_shuffled

    def select(self, position: int, rows: Array, threads: int = 0) -> tuple[Column, Array]:
        if self._are_dense(position, rows):
            return self.read(position, one_run(0, self.rows), threads, True), rows
        places = np.empty(len(rows), np.int64)
        column = self._decoded(
            position, True, threads, np.ascontiguousarray(rows, np.int64), places
        )
        return (
            (column, places) if column else self.footer.by_pyarrow.select(position, rows, threads)
        )

    def _copy(self, position: int, rows: range | Array, threads: int) -> Column:
        """What is decoded is a copy already, and a scan keeps nothing."""
        if not (isinstance(rows, range) and rows):
            return super()._copy(position, rows, threads)
        column = self.read(position, one_run(rows.start, rows.stop), threads)
        return column if len(column.chunks) == 1 else gather.take(column, None, threads)

    def stated_bounds(self, position: int) -> Column | None:
        if not (column := self._column(position)):
            return None
        stored = self.footer.stated_values(column.pages)
        return stated_column(self.footer.element(position), column.type, stored, column.label)


reader_of = ParquetReader
