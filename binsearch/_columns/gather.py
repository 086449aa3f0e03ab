"""Copying rows out of a column into a new one."""

__lazy_modules__ = ["binsearch._columns", "binsearch._columns.arrow_layout"]

import sys
from typing import Any

import numpy as np

from .. import _core
from ..errors import FormatError
from . import nested
from .arrow_layout import as_bits, as_strings
from .column import (
    ENTRIES,
    FIRST_ENTRY,
    ROWS,
    VALIDITY,
    Column,
    column_of_array,
    concatenate,
    empty_column,
    make_column,
    with_entries,
)
from .types import (
    NESTED,
    OBJECT,
    Array,
    Kind,
    Type,
    gathered_type,
    heap_type,
    type_of_dtype,
    type_of_field,
)

SAMPLED_ROWS = 1024


def as_rows(gathered: Any, type: Type) -> tuple[Array, Any, Array]:
    """Stored values and None, or offsets and a heap; then which rows hold a value."""
    (data, heap), valid = gathered
    if heap is None:
        data = np.ndarray(len(valid), f"V{type.width}", data)
    return data, heap, valid


def gather_raw(column: Column, rows: Array | None, threads: int = 0) -> tuple[Array, Any, Array]:
    values = column.type.values
    return as_rows(column.core.gather(rows, values.is_variable, threads), values)


def gather(column: Column, rows: Array | None = None, threads: int = 0) -> Column:
    """One chunk that holds these rows' values. A negative row gives a null."""
    data, heap, valid = gather_raw(column, rows, threads)
    return make_column(gathered_type(column.type), data, column.label, valid, heap)


def gather_strings(column: Column) -> Column:
    """Text or bytes of any layout, as offsets into one heap."""
    (offsets, heap), valid = column.core.gather(None, True, 0)
    return make_column(heap_type(column.type.values.kind), offsets, column.label, valid, heap)


def size_of(column: Column) -> int:
    """About the bytes that a copy would take. A dictionary's entries are left out."""
    type, size = column.type, column.rows * column.type.width
    if column.entries or not column.rows:
        return size
    if column.children:
        sample = take(column, np.arange(0, column.rows, column.rows // SAMPLED_ROWS + 1))
        return size + sum(map(size_of, sample.children)) * column.rows // sample.rows
    if not type.is_variable:
        return size
    # Each chunk's first and last offsets, or a sample of the sizes that views begin with.
    chunks = column.chunks[column.chunks[:, ROWS] > 0]
    is_views = type.layout == _core.VIEWS
    chunks[:, ROWS] += not is_views
    chunks[:, VALIDITY] *= is_views
    stops = np.cumsum(chunks[:, ROWS])
    rows = np.concatenate([stops - chunks[:, ROWS], stops - 1])
    rows = np.arange(0, column.rows, column.rows // SAMPLED_ROWS + 1) if is_views else rows
    dtype = np.dtype(f"i{4 if is_views else type.width}").newbyteorder("S" if type.swap else "=")
    plain = Column(type_of_dtype(dtype), chunks, column.owner, column.label)
    numbers = gather_raw(plain, rows)[0].view(dtype).astype(np.int64)
    heap = (
        numbers.mean() * column.rows if is_views else np.diff(numbers.reshape(2, -1), axis=0).sum()
    )
    return size + max(int(heap), 0)


def _stored_values(column: Column) -> list[bytes | None]:
    """Unlike Python's values, these tell NaN from null, and -0.0 from 0.0."""
    data, heap, valid = gather_raw(column, None)
    values = data.astype(OBJECT) if heap is None else _core.unpack_strings(data, heap, False)
    values[~valid] = None
    return list(values.tolist())


def distinct_entries(entries: Column) -> dict[bytes, int]:
    """The first row of each stored value of a dictionary."""
    first_rows: dict[bytes, int] = {}
    for row, value in enumerate(_stored_values(entries)):
        if value is not None:
            first_rows.setdefault(value, row)
    return first_rows


def _ranks_of(entries: Column, ranks: dict[Any, int]) -> Array:
    return np.array([ranks.get(value, -1) for value in _stored_values(entries)], np.int32)


def renumbered(column: Column, numbers: Array) -> Column:
    """A dictionary column with numbers for its entries, and a null for a negative one."""
    entries = column_of_array(numbers, column.label, numbers >= 0)
    return column.retyped(column.type._replace(entries=entries.type), entries)


def ranked(column: Column, ranks: dict[bytes, int]) -> Column:
    """A dictionary column with each value replaced by its rank, or by a null if it has none."""
    assert column.entries is not None
    numbers = _ranks_of(column.entries, ranks)
    is_signed = column.type.layout == _core.SIGNED  # as all other ranks are
    if (
        is_signed
        and has_one_dictionary(column)
        and np.array_equal(numbers, np.arange(len(numbers)))
    ):
        return column.codes()
    return renumbered(column, numbers)


class Dictionary:
    """One growing list of distinct entries, for a column whose chunks may each have their own."""

    def __init__(self, type: Type) -> None:
        assert type.field is not None
        self.type = type_of_field(type.field._replace(format="i"))
        self.entries = empty_column(gathered_type(type), "")
        self._ranks: dict[bytes, int] = {}
        self._last: tuple[Column, Array] | None = None  # a chunk's entries, and their ranks

    def encode(self, column: Column, rows: Array | None = None) -> Column:
        """The int32 codes of these rows."""
        own, ranks = column.entries, self._ranks
        assert own is not None
        if self._last is None or self._last[0] is not own:
            new = {value: row for value, row in distinct_entries(own).items() if value not in ranks}
            if new:
                ranks.update(zip(new, range(len(ranks), len(ranks) + len(new))))
                added = gather(own, np.array(list(new.values())))
                self.entries = concatenate([self.entries, added]) if self.entries.rows else added
            self._last = own, _ranks_of(own, ranks)
        return gather(renumbered(column, self._last[1]), rows)

    def decode(self, codes: Column) -> Column:
        return with_entries(codes, self.entries, self.type)


def has_one_dictionary(column: Column) -> bool:
    assert column.entries is not None
    used = column.chunks[column.chunks[:, ROWS] > 0]
    return not used[:, FIRST_ENTRY].any() and bool((used[:, ENTRIES] == column.entries.rows).all())


def take(column: Column, rows: Array | None, threads: int = 0) -> Column:
    """Like gather, for every type, and a dictionary stays one."""
    if column.entries is None:
        if column.type.layout != NESTED:
            return gather(column, rows, threads)
        return nested.take(column, np.arange(column.rows) if rows is None else rows, take_as_stored)
    if has_one_dictionary(column):
        return with_entries(gather(column.codes(), rows, threads), column.entries, column.type)
    assert column.type.field is not None
    if column.type.is_nested:  # such entries cannot be compared, so each row gets its own
        numbers, valid = flat_values(
            renumbered(column, np.arange(column.entries.rows)), rows, threads
        )
        entries = take(column.entries, np.where(valid, numbers, -1))
        codes = column_of_array(np.arange(len(valid), dtype=np.int32), column.label, valid)
        return with_entries(codes, entries, type_of_field(column.type.field._replace(format="i")))
    dictionary = Dictionary(column.type)
    return dictionary.decode(dictionary.encode(column, rows))


def take_as_stored(column: Column, rows: Array | None) -> Column:
    """Like take, and the copy has the column's own Arrow type."""
    return laid_out(take(column, rows), column.type.native)


def laid_out(column: Column, type: Type) -> Column:
    """One chunk of the same values, stored as that Arrow type. Copies only what differs."""
    own, label = column.type, column.label
    if type.field is None or (own.field is None and type.layout != _core.BIT):
        return column
    if len(column.chunks) != 1:
        column = take(column, None)
        own = column.type
    is_alike = (own.layout, own.width, own.swap) == (type.layout, type.width, type.swap)
    if type.entries and column.entries:
        first, count = column.chunks[0, FIRST_ENTRY:].tolist()
        entries = laid_out(column.entries.slice(first, first + count), type.entries)
        if not is_alike:
            numbers, valid = flat_values(column.codes(), None, 0)
            column = make_column(type, nested.narrowed(numbers, type.dtype, label), label, valid)
        return with_entries(column, entries, type)
    if is_alike:
        return column.retyped(type)
    data, heap, valid = gather_raw(column, None)
    if heap is not None:
        return as_strings(type, data, heap, valid, label)
    if type.layout == _core.BIT:
        return as_bits(type, data.view(bool), valid, label)
    if type.layout == NESTED:
        return take(column, None)
    if own.swap != type.swap and type.kind is not Kind.DIGEST:
        swapped = data.view(np.uint8).reshape(len(data), type.width)[:, ::-1]
        data = np.ascontiguousarray(swapped).view(data.dtype).reshape(-1)
    return make_column(type, data, label, valid)


def _decimals(data: Array, type: Type) -> Array:
    from decimal import Decimal

    whole = (int.from_bytes(stored, type.byte_order, signed=True) for stored in data.tolist())
    return np.array([Decimal(f"{number}e{-type.scale}") for number in whole], OBJECT)


def flat_values(column: Column, rows: Array | None = None, threads: int = 0) -> tuple[Array, Array]:
    """A new array of a column that is not nested, and which rows hold a value."""
    type = column.type.values
    data, heap, valid = gather_raw(column, rows, threads)
    if heap is not None:
        try:
            return _core.unpack_strings(data, heap, type.kind is Kind.TEXT), valid
        except UnicodeDecodeError as error:
            raise FormatError(f"{column.label} holds text that is not UTF-8: {error}") from None
    if type.layout == _core.UCS4 and data.size:
        points = data.view(np.dtype("u4").newbyteorder(type.dtype.byteorder))
        if points.max() > sys.maxunicode:
            raise FormatError(f"{column.label} holds text that is not Unicode")
    if type.kind is Kind.DECIMAL:
        return _decimals(data, type), valid
    if type.width != type.dtype.itemsize:
        stored = np.dtype(f"i{type.width}")
        return data.view(stored.newbyteorder() if type.swap else stored).astype(type.dtype), valid
    return (data.view(type.dtype) if type.width else np.zeros(len(data), type.dtype)), valid
