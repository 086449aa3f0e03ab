"""Copies rows of Arrow's nested types: finds the rows of each child that belong to them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..errors import FormatError, RowError
from .column import DATA, HEAP, OFFSET, ROWS, STRIDE, VALIDITY, Column, address_of, make_column
from .types import Array, type_of_dtype


class Selection(NamedTuple):
    """A nested column's own buffers for some rows, and which rows of each child go with them."""

    data: Array
    child_rows: Sequence[Array] = ()
    second: Array | None = None  # a list view's sizes, or a dense union's offsets


class Rows:
    """Some rows of a nested column. A negative row is missing."""

    def __init__(self, column: Column, rows: Array) -> None:
        if len(rows) and rows.max() >= column.rows:
            raise RowError(f"{column.label}: a row is past the end")
        self.column, self.rows = column, rows
        self.valid = self._gather(np.dtype("V0"), VALIDITY, 0)[1]
        starts = _starts(column)
        self.chunk = starts[1:].searchsorted(rows, "right")
        # Each row's place in the buffers of its chunk.
        self.slots = rows + (np.append(column.chunks[:, OFFSET], 0) - starts)[self.chunk]

    def _gather(self, dtype: np.dtype[np.generic], buffer: int, ahead: int) -> tuple[Array, Array]:
        chunks = self.column.chunks.copy()
        chunks[:, DATA] = chunks[:, buffer] + ahead * dtype.itemsize
        chunks[:, STRIDE] = dtype.itemsize
        type = type_of_dtype(dtype)
        plain = Column(type, chunks, self.column.owner, self.column.label)
        (data, _), valid = plain.core.gather(self.rows, False, 0)
        return data, valid

    def numbers(self, width: int, buffer: int = DATA, ahead: int = 0) -> Array:
        """The integers that a buffer holds for each row, or for the row after it. 0 for a null."""
        dtype = np.dtype(f"i{width}")
        dtype = dtype.newbyteorder() if self.column.type.swap else dtype
        return self._gather(dtype, buffer, ahead)[0].view(dtype).astype(np.int64)

    def stored(self) -> Array:
        dtype = np.dtype(f"V{self.column.type.width}")
        return self._gather(dtype, DATA, 0)[0].view(dtype)

    def in_child(self, child: int, starts: Array, sizes: Array | int, used: Array) -> Array:
        """Turns places within each row's chunk of a child into rows of that child."""
        column = self.column.children[child]
        if not used.any():
            return np.full(len(used), -1)
        room = column.chunks[self.chunk, ROWS]
        if (used & ((starts < 0) | (sizes < 0) | (sizes > room - starts))).any():
            raise self.damaged()
        return np.asarray(np.where(used, starts + _starts(column)[self.chunk], -1))

    def damaged(self) -> FormatError:
        return FormatError(f"{self.column.label} is damaged: it points past its nested values")


def _starts(column: Column) -> Array:
    return np.asarray(np.cumulative_sum(column.chunks[:, ROWS], include_initial=True))


def narrowed(numbers: Array, dtype: np.dtype[np.generic] | str, label: str) -> Array:
    narrow = numbers.astype(dtype)
    if not np.array_equal(narrow, numbers):
        raise FormatError(f"{label} has too many values at once for the {dtype} of its Arrow type")
    return narrow


def _lists(rows: Rows, head: str, detail: str) -> Selection:
    width, is_view = rows.column.type.width, head in ("+vl", "+vL")
    starts = rows.numbers(width)
    sizes = rows.numbers(width, HEAP) if is_view else rows.numbers(width, ahead=1) - starts
    starts = rows.in_child(0, starts, sizes, sizes != 0)
    offsets = np.cumulative_sum(sizes, include_initial=True)
    items = np.repeat(starts - offsets[:-1], sizes) + np.arange(offsets[-1])
    offsets = narrowed(offsets, f"int{8 * width}", rows.column.label)
    return Selection(offsets, [items], sizes.astype(offsets.dtype) if is_view else None)


def _fixed_lists(rows: Rows, head: str, detail: str) -> Selection:
    size = int(detail)
    starts = rows.in_child(0, rows.slots * size, size, rows.valid)[:, None]
    return Selection(rows.valid, [np.where(starts < 0, -1, starts + np.arange(size)).ravel()])


def _structs(rows: Rows, head: str, detail: str) -> Selection:
    members = range(len(rows.column.children))
    return Selection(rows.valid, [rows.in_child(at, rows.slots, 1, rows.valid) for at in members])


def _unions(rows: Rows, head: str, detail: str) -> Selection:
    """A union has no nulls of its own, so a missing row becomes a null of its first member."""
    codes = [int(code) for code in detail.split(",") if code]
    stored = np.where(rows.valid, rows.numbers(1), codes[0] if codes else -1)
    if not np.isin(stored, codes).all():
        raise rows.damaged()
    is_dense = head == "+ud"
    slots = rows.numbers(4, HEAP) if is_dense else rows.slots
    offsets, child_rows = np.zeros(len(stored), np.int32), []
    for at, code in enumerate(codes):
        chosen = stored == code
        own = rows.in_child(at, slots, 1, chosen & rows.valid)
        child_rows.append(own[chosen] if is_dense else own)
        offsets[chosen] = np.arange(np.count_nonzero(chosen))
    return Selection(stored.astype(np.int8), child_rows, offsets if is_dense else None)


def _runs(rows: Rows, head: str, detail: str) -> Selection:
    """The data is the new ends of the runs."""
    ends = rows.column.children[0]
    runs = np.zeros(len(rows.rows), np.int64)
    for chunk in np.unique(rows.chunk[rows.valid]).tolist():
        own = ends.pick_chunks(slice(chunk, chunk + 1))
        stops = own.core.gather(None, False, 0)[0][0].view(own.type.dtype)
        chosen = rows.chunk == chunk
        runs[chosen] = stops.searchsorted(rows.slots[chosen], "right")
    runs = rows.in_child(1, runs, 1, rows.valid)
    lasts = np.flatnonzero(np.diff(runs, append=-2))
    dtype = ends.type.dtype.newbyteorder("=")
    return Selection(narrowed(lasts + 1, dtype, rows.column.label), [runs[lasts]])


def _flat(rows: Rows, head: str, detail: str) -> Selection:
    if rows.column.type.swap and head in ("tiD", "tin"):
        raise FormatError(f"{rows.column.label}: this type cannot be converted from its byte order")
    return Selection(rows.numbers(4).astype(np.int32) if head == "tiM" else rows.stored())


SELECTORS = {"+w": _fixed_lists, "+s": _structs, "+us": _unions, "+ud": _unions, "+r": _runs}
SELECTORS |= dict.fromkeys(["+l", "+L", "+m", "+vl", "+vL"], _lists)


def take(column: Column, rows: Array, take_child: Callable[[Column, Array], Column]) -> Column:
    """A copy that holds nothing but these rows' values."""
    assert column.type.field is not None
    head, _, detail = column.type.field.format.partition(":")
    chosen = Rows(column, rows)
    data, child_rows, second = SELECTORS.get(head, _flat)(chosen, head, detail)
    sources = column.children[len(column.children) - len(child_rows) :]
    children = list(map(take_child, sources, child_rows))
    if head == "+r":
        children.insert(0, make_column(column.children[0].type.native, data, column.label))
    has_nulls = head not in ("n", "+r", "+us", "+ud")
    own = make_column(column.type.native, data, column.label, chosen.valid if has_nulls else None)
    chunks = own.chunks
    chunks[0, [ROWS, STRIDE, HEAP]] = len(rows), own.type.width, address_of(second)
    return Column(own.type, chunks, (own.owner, second), column.label, None, children)
