"""Lays values out exactly as an Arrow type stores them, where a copy has them in another way."""

import numpy as np

from .. import _core
from .column import HEAP, HEAP_SIZE, STRIDE, Column, address_of, make_column
from .nested import narrowed
from .types import Array, Type

INLINE_BYTES = 12  # a view holds a string up to this size, and else its first four bytes


def as_bits(type: Type, values: Array, valid: Array, label: str) -> Column:
    bits = np.zeros(len(values), np.uint8)
    bits[: -(-len(values) // 8)] = np.packbits(values, bitorder="little")
    column = make_column(type, bits, label, valid)
    column.chunks[0, STRIDE] = 0
    return column


def as_strings(type: Type, offsets: Array, heap: Array, valid: Array, label: str) -> Column:
    if type.layout == _core.OFFSETS:
        offsets = narrowed(offsets, f"int{8 * type.width}", label)
        return make_column(type, offsets, label, valid, heap)
    offsets = narrowed(offsets, "int32", label)
    starts, sizes = offsets[:-1], np.diff(offsets)
    padded = np.concatenate([heap, np.zeros(INLINE_BYTES, np.uint8)])
    views = np.empty((len(sizes), 4), np.int32)
    views[:, 0] = sizes
    leading = np.lib.stride_tricks.sliding_window_view(padded, INLINE_BYTES)[starts]
    views.view(np.uint8)[:, 4:] = leading * (np.arange(INLINE_BYTES) < sizes[:, None])
    is_long = sizes > INLINE_BYTES
    views[is_long, 2], views[is_long, 3] = 0, starts[is_long]
    column = make_column(type, views.view("V16").reshape(-1), label, valid)
    buffers = np.array([address_of(heap), len(heap)], np.int64)
    column.chunks[0, [HEAP, HEAP_SIZE]] = address_of(buffers), 1
    column.owner = column.owner, buffers, heap
    return column
