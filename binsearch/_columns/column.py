"""A column as chunks of memory: the one description that every source ends in."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from .. import _core
from .types import Array, Kind, Type, heap_type, type_of_dtype, type_of_field

# The columns of a chunk table. Row i of a chunk lies at DATA + (OFFSET + i) * STRIDE, and its bit
# of VALIDITY at OFFSET + i. HEAP is Arrow's next buffer; for views it holds HEAP_SIZE pairs of an
# address and a size. The chunk's dictionary is ENTRIES rows of Column.entries from FIRST_ENTRY on.
ROWS, OFFSET, VALIDITY, DATA, STRIDE, HEAP, HEAP_SIZE, FIRST_ENTRY, ENTRIES = range(9)
CHUNK_FIELDS = 9


def address_of(array: Array | None) -> int:
    return 0 if array is None else int(array.__array_interface__["data"][0])


def new_chunks(count: int) -> Array:
    return np.zeros((count, CHUNK_FIELDS), np.int64)


def view_of(address: int, rows: int, stride: int, dtype: np.dtype[Any], owner: object) -> Array:
    """A read-only view, whose base keeps the owner of its memory alive."""
    if rows == 0 or dtype.itemsize == 0:
        empty = np.empty(rows, dtype)
        empty.flags.writeable = False
        return empty
    interface = {
        "version": 3,
        "data": (address, True),
        "shape": (rows,),
        "strides": (stride,),
        "typestr": f"|V{dtype.itemsize}",
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner)).view(dtype)


class Column:
    """Chunk i of a nested column goes with chunk i of each of its children."""

    __slots__ = ("_core", "children", "chunks", "entries", "label", "owner", "rows", "type")

    def __init__(
        self,
        type: Type,
        chunks: Array,
        owner: object,
        label: str,
        entries: Column | None = None,
        children: Sequence[Column] = (),
    ) -> None:
        self.type = type
        self.chunks = chunks
        self.owner = owner
        self.label = label
        self.entries = entries
        self.children = tuple(children)
        self.rows = int(chunks[0, ROWS] if len(chunks) == 1 else chunks[:, ROWS].sum())
        self._core: _core.Column | None = None

    @property
    def core(self) -> _core.Column:
        if self._core is None:
            self._core = self.bits(0, 0)
        return self._core

    def bits(self, shift: int, width: int) -> _core.Column:
        """The core's column over a bit field of this one, or over all of it for a width of 0."""
        stored = self.type
        layout = _core.UNSIGNED if width and not self.entries else stored.layout
        entries = self.entries.bits(shift, width) if self.entries else None
        field = (0, 0) if entries else (shift, width)
        return _core.Column(
            layout, stored.width, stored.swap, self.chunks, self.label, self.owner, entries, *field
        )

    @property
    def may_have_nulls(self) -> bool:
        in_entries = self.entries is not None and self.entries.may_have_nulls
        return in_entries or bool(np.count_nonzero(self.chunks[:, VALIDITY]))

    def retyped(self, type: Type, entries: Column | None = None) -> Column:
        return Column(type, self.chunks, self.owner, self.label, entries, self.children)

    def labelled(self, label: str) -> Column:
        return Column(self.type, self.chunks, self.owner, label, self.entries, self.children)

    def codes(self) -> Column:
        """A dictionary column's own numbers."""
        return self.retyped(self.type._replace(entries=None, field=None))

    def pick_chunks(self, chosen: slice) -> Column:
        children = [child.pick_chunks(chosen) for child in self.children]
        chunks = self.chunks[chosen].copy()
        return Column(self.type, chunks, self.owner, self.label, self.entries, children)

    def slice(self, start: int, stop: int) -> Column:
        if (start, stop) == (0, self.rows) and (
            len(self.chunks) < 2 or self.chunks[[0, -1], ROWS].all()
        ):
            return self
        if len(self.chunks) == 1:
            first, last, skipped, spare = 0, 0, start, self.rows - stop
        else:
            stops = np.cumsum(self.chunks[:, ROWS])
            last = int(stops.searchsorted(stop))
            first = min(int(stops.searchsorted(start, "right")), last)
            skipped = start - int(stops[first] - self.chunks[first, ROWS])
            spare = int(stops[last]) - stop
        part = self.pick_chunks(slice(first, last + 1))
        part.chunks[0, OFFSET] += skipped
        part.chunks[0, ROWS] -= skipped
        part.chunks[-1, ROWS] -= spare
        part.rows = stop - start
        return part

    def view(self, chunk: int = 0) -> Array:
        rows, offset, _, data, stride = self.chunks[chunk, :HEAP].tolist()
        return view_of(data + offset * stride, rows, stride, self.type.dtype, self.owner)


def make_column(
    type: Type, data: Array, label: str, valid: Array | None = None, heap: Array | None = None
) -> Column:
    """One chunk over a one-dimensional array of values, or of offsets into the heap."""
    bitmap = None if valid is None or valid.all() else np.packbits(valid, bitorder="little")
    rows, heap_size = (len(data), 0) if heap is None else (len(data) - 1, len(heap))
    chunk = [rows, 0, address_of(bitmap), address_of(data), data.strides[0]]
    chunks = np.array([[*chunk, address_of(heap), heap_size, 0, 0]], np.int64)
    return Column(type, chunks, (data, bitmap, heap), label)


def column_of_array(array: Array, label: str, valid: Array | None = None) -> Column:
    """Further dimensions belong to the values."""
    if array.ndim > 1 and not array[:1].flags.c_contiguous:
        array = np.ascontiguousarray(array)
    dtype = np.dtype((array.dtype, array.shape[1:])) if array.ndim > 1 else array.dtype
    return make_column(type_of_dtype(dtype), array, label, valid)


def with_entries(codes: Column, entries: Column, type: Type | None = None) -> Column:
    """The column whose values are the rows of entries that codes number."""
    type = (type or codes.type)._replace(entries=entries.type)
    chunks = codes.chunks.copy()
    chunks[:, FIRST_ENTRY:] = (0, entries.rows)
    return Column(type, chunks, codes.owner, codes.label, entries)


def empty_column(type: Type, label: str) -> Column:
    fields = type.field.children if type.field else ()
    children = [empty_column(type_of_field(field), label) for field in fields]
    entries = type.entries and empty_column(type.entries, label)
    return Column(type, new_chunks(0), None, label, entries, children)


def concatenate(columns: Sequence[Column]) -> Column:
    """Joins columns of one type without copying their data."""
    first = columns[0]
    if len(columns) == 1:
        return first
    chunks = np.concatenate([column.chunks for column in columns])
    entries = None
    if first.entries is not None:
        distinct: dict[bytes, tuple[int, Column]] = {}
        shifts, total = [], 0
        for column in columns:
            assert column.entries is not None
            shift, kept = distinct.setdefault(_identity(column.entries), (total, column.entries))
            total += kept.rows if shift == total else 0
            shifts.append(shift)
        chunks[:, FIRST_ENTRY] += np.repeat(shifts, [len(column.chunks) for column in columns])
        entries = concatenate([kept for _, kept in distinct.values()])
    children = [concatenate(group) for group in zip(*(column.children for column in columns))]
    owners = [column.owner for column in columns]
    return Column(first.type, chunks, owners, first.label, entries, children)


def joined(batches: Sequence[Sequence[Column]]) -> list[Column]:
    """Concatenates batches of rows, each of which is given as its columns."""
    return [concatenate(columns) for columns in zip(*batches)]


def _identity(column: Column) -> bytes:
    below = (*column.children, *filter(None, [column.entries]))
    return column.chunks.tobytes() + b"".join(map(_identity, below))


def column_of_strings(items: Sequence[Any], label: str) -> Column | None:
    """None unless the items are all str or all bytes, nulls aside."""
    packed = _core.pack_strings(tuple(items))
    if packed is None:
        return None
    offsets, heap, valid, is_text = packed
    return make_column(
        heap_type(Kind.TEXT if is_text else Kind.BINARY), offsets, label, valid, heap
    )
