"""Plain columns in a remote file. Just the bytes of the rows that are wanted are fetched."""

from functools import cached_property
from typing import Any

import numpy as np

from .. import _core
from .._columns import gather
from .._columns.arrow_import import widened_type
from .._columns.column import (
    DATA,
    ENTRIES,
    FIRST_ENTRY,
    HEAP,
    HEAP_SIZE,
    OFFSET,
    ROWS,
    STRIDE,
    VALIDITY,
    Column,
    column_of_array,
    concatenate,
    empty_column,
    make_column,
    view_of,
)
from .._columns.types import Array, Type, gathered_type, type_of_field
from .._storage.ranged import RangedBlob, waves
from .arrow import ArrowReader
from .compressed_arrow import CompressedArrowReader
from .reader import Reader
from .runs import Runs, one_run, pieces_of, rows_in

PIECE_BYTES = 32 << 10
MOST_PIECES = 1 << 17
GROUP_ROWS = 1 << 20
INLINE_BYTES = 12  # of a view


def _copied(data: Column, starts: Array, sizes: Array) -> Array:
    runs = np.column_stack([starts, starts + sizes])[sizes > 0]
    return _core.copy_runs(data.core, runs)[0]


def _bytes_at(blob: RangedBlob, addresses: Array, sizes: Array) -> Array:
    """End to end, in the order given."""
    ranges = np.column_stack([addresses - blob.address, sizes])[sizes > 0]
    if (ranges[:, 0] < 0).any() or (ranges.sum(axis=1) > blob.size).any() or (sizes < 0).any():
        raise blob.damaged("an offset points outside the file")
    order, parts = np.argsort(ranges[:, 0], kind="stable"), [np.empty(0, np.uint8)]
    for wave in waves(ranges[order]) if len(ranges) else ():
        extents = blob.fetch(wave)
        arrays = [np.frombuffer(buffer, np.uint8) for buffer in extents.buffers]
        shifts = np.cumsum([0, *map(len, arrays[:-1])]) - extents.starts
        starts = wave[:, 0] + shifts[pieces_of(np.array(extents.starts), wave[:, 0])]
        data = concatenate([column_of_array(array, blob.label) for array in arrays])
        parts.append(_copied(data, starts, wave[:, 1]))
    whole = parts[1] if len(parts) == 2 else np.concatenate(parts)
    if (order[1:] > order[:-1]).all():
        return whole
    starts = np.empty_like(order)
    starts[order] = np.cumsum(ranges[order, 1]) - ranges[order, 1]
    return _copied(column_of_array(whole, blob.label), starts, ranges[:, 1])


class _Fetch:
    """Some runs of a column whose addresses are the blob's, cut at the ends of its chunks."""

    def __init__(self, blob: RangedBlob, column: Column, runs: Runs) -> None:
        self._blob, self._column = blob, column
        starts = np.append(0, np.cumsum(column.chunks[:, ROWS]))
        first, last = pieces_of(starts, runs[:, 0]), pieces_of(starts, runs[:, 1] - 1)
        numbers, runs = rows_in(first, last + 1), np.repeat(runs, last + 1 - first, axis=0)
        runs = runs.clip(starts[numbers, None], starts[numbers + 1, None])
        is_filled = runs[:, 0] < runs[:, 1]
        self._numbers, runs = numbers[is_filled], runs[is_filled]
        self._chunks = column.chunks[self._numbers]
        self._firsts = runs[:, 0] - starts[self._numbers] + self._chunks[:, OFFSET]
        self._counts = runs[:, 1] - runs[:, 0]

    def _bitmap_ranges(self, field: int) -> tuple[Array, Array]:
        sizes = (self._firsts % 8 + self._counts + 7) // 8
        return self._chunks[:, field] + self._firsts // 8, sizes * (self._chunks[:, field] != 0)

    def _bits(self, data: Array, sizes: Array) -> Array:
        """True in the runs that have no bitmap."""
        starts, has = 8 * (np.cumsum(sizes) - sizes) + self._firsts % 8, sizes > 0
        bits = np.ones(self._counts.sum(), bool)
        stored = np.unpackbits(data, bitorder="little")
        bits[np.repeat(has, self._counts)] = stored[
            rows_in(starts[has], (starts + self._counts)[has])
        ]
        return bits

    def _value_ranges(self) -> tuple[Array, Array]:
        type, strides = self._column.type, self._chunks[:, STRIDE]
        if type.layout == _core.BIT:
            return self._bitmap_ranges(DATA)
        counts = self._counts + (type.layout == _core.OFFSETS)
        return self._chunks[:, DATA] + self._firsts * strides, (counts - 1) * strides + type.width

    def _integers(self, data: Array, width: int) -> Array:
        order: Any = "S" if self._column.type.swap else "="
        return data.view(np.dtype(f"i{width}").newbyteorder(order)).astype(np.int64)

    def _from_offsets(self, data: Array) -> tuple[Array, Array]:
        offsets = self._integers(data, self._column.type.width)
        lasts = np.cumsum(self._counts + 1) - 1
        starts, stops = offsets[lasts - self._counts], offsets[lasts]
        lengths = np.delete(np.diff(offsets), lasts[:-1])
        if (starts < 0).any() or (stops > self._chunks[:, HEAP_SIZE]).any() or lengths.min() < 0:
            raise self._blob.damaged("an offset points outside its buffer")
        return lengths, _bytes_at(self._blob, self._chunks[:, HEAP] + starts, stops - starts)

    def _from_views(self, data: Array, valid: Array | None) -> tuple[Array, Array]:
        lengths, _, buffers, offsets = self._integers(data, 4).reshape(-1, 4).T
        lengths = lengths if valid is None else lengths * valid
        is_long, chunks = lengths > INLINE_BYTES, self._column.chunks
        numbers, buffers = np.repeat(self._numbers, self._counts)[is_long], buffers[is_long]
        if lengths.min() < 0 or ((buffers < 0) | (buffers >= chunks[numbers, HEAP_SIZE])).any():
            raise self._blob.damaged("a view points outside its buffers")
        # The chunks' pairs of an address and a size lie end to end, in memory.
        pairs = view_of(
            int(chunks[0, HEAP]), 2 * int(chunks[:, HEAP_SIZE].sum()), 8, lengths.dtype, None
        )
        own = pairs.reshape(-1, 2)[(chunks[numbers, HEAP] - chunks[0, HEAP]) // 16 + buffers]
        offsets, sizes = offsets[is_long], lengths[is_long]
        if ((offsets < 0) | (offsets + sizes > own[:, 1])).any():
            raise self._blob.damaged("a view points outside its buffers")
        both = [data, _bytes_at(self._blob, own[:, 0] + offsets, sizes)]
        starts = 16 * np.arange(len(lengths)) + 4
        starts[is_long] = len(data) + np.cumsum(sizes) - sizes
        return lengths, _copied(
            concatenate([column_of_array(each, "") for each in both]), starts, lengths
        )

    def _fixed(self, data: Array, sizes: Array) -> Array:
        """Among the bytes of records, only the column's own."""
        width, stride = self._column.type.width, int(self._chunks[0, STRIDE])
        if stride != width:
            starts = np.repeat(np.cumsum(sizes) - sizes, self._counts)
            starts += stride * rows_in(np.zeros_like(sizes), self._counts)
            data = _copied(column_of_array(data, ""), starts, np.full(len(starts), width))
        return np.ndarray(self._counts.sum(), f"V{width}", data)

    def column(self, entries: Column | None = None) -> Column:
        type, label = self._column.type, self._column.label
        values, bitmaps = self._value_ranges(), self._bitmap_ranges(VALIDITY)
        both = _bytes_at(self._blob, *map(np.concatenate, zip(values, bitmaps)))
        data, bitmap = np.split(both, [values[1].sum()])
        valid = self._bits(bitmap, bitmaps[1]) if len(bitmap) else None
        if type.layout == _core.BIT:
            return make_column(gathered_type(type), self._bits(data, values[1]), label, valid)
        if type.layout in (_core.OFFSETS, _core.VIEWS):
            is_views = type.layout == _core.VIEWS
            lengths, heap = self._from_views(data, valid) if is_views else self._from_offsets(data)
            return make_column(
                gathered_type(type), np.append(0, np.cumsum(lengths)), label, valid, heap
            )
        column = make_column(type, self._fixed(data, values[1]), label, valid)
        if entries is None:
            return column
        is_first = np.diff(self._numbers, prepend=-1) > 0  # each chunk has its own entries
        chunks = np.repeat(column.chunks, is_first.sum(), axis=0)
        chunks[:, OFFSET] = (np.cumsum(self._counts) - self._counts)[is_first]
        chunks[:, ROWS] = np.diff(chunks[:, OFFSET], append=column.rows)
        chunks[:, [FIRST_ENTRY, ENTRIES]] = self._chunks[is_first][:, [FIRST_ENTRY, ENTRIES]]
        return Column(type, chunks, column.owner, label, entries)


class FetchedReader(Reader):
    """`inner` says where the columns would lie if the file were mapped."""

    def __init__(self, inner: Reader, blob: RangedBlob) -> None:
        self._inner, self._blob, self._entries = inner, blob, dict[int, Column]()
        self.label, self.format, self.rows = inner.label, inner.format, inner.rows
        self.schema, self.metadata = inner.schema, inner.metadata

    @cached_property
    def _by_batch(self) -> Reader:
        assert isinstance(self._inner, ArrowReader)
        return CompressedArrowReader(self._inner.layout, self.format)

    def _is_by_batch(self, position: int) -> bool:
        """Arrow's nested columns are fetched a batch at a time, as compressed ones are."""
        if not isinstance(self._inner, ArrowReader):
            return False
        stored: Type = type_of_field(self._inner.layout.fields[position].field)
        return stored.is_nested or widened_type(stored) is not stored

    def pieces(self, position: int | None) -> Array:
        if position is not None and self._is_by_batch(position):
            return self._by_batch.pieces(position)
        if position is None and any(map(self._is_by_batch, range(len(self.names)))):
            return self._by_batch.pieces(None)
        step = GROUP_ROWS
        if position is not None:
            stride = self._inner.column(position).chunks[:, STRIDE].max(initial=8)
            step = max(PIECE_BYTES // int(stride), self.rows // MOST_PIECES, 1)
        return np.append(np.arange(0, self.rows, step), self.rows)

    def _dictionary(self, position: int, stored: Column) -> Column:
        if position not in self._entries:
            own = empty_column(stored.type, stored.label)
            if stored.rows:
                own = _Fetch(self._blob, stored, one_run(0, stored.rows)).column()
            self._entries.setdefault(position, gather.laid_out(own, stored.type))
        return self._entries[position]

    def read(self, position: int, runs: Runs, threads: int = 1, keep: bool = False) -> Column:
        if self._is_by_batch(position):
            return self._by_batch.read(position, runs, threads, keep)
        stored = self._inner.column(position)
        entries = stored.entries and self._dictionary(position, stored.entries)
        if not (runs[:, 0] < runs[:, 1]).any():
            return empty_column(stored.type, stored.label).retyped(stored.type, entries)
        return _Fetch(self._blob, stored, runs).column(entries)

    def select(self, position: int, rows: Array, threads: int = 0) -> tuple[Column, Array]:
        if self._is_by_batch(position):
            return self._by_batch.select(position, rows, threads)
        wanted = np.unique(rows[rows >= 0], return_counts=True)[0]  # with counts, it sorts
        is_edge = np.diff(wanted, prepend=-2, append=-2) != 1
        runs = np.column_stack([wanted[is_edge[:-1]], wanted[is_edge[1:]] + 1])
        return self.read(position, runs), np.where(rows < 0, -1, _core.searchsorted(wanted, rows))
