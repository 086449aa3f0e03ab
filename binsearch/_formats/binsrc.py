"""BINSRC1: a header, then columns of little-endian unsigned integers."""

import struct
from collections.abc import Iterable, Sequence
from typing import BinaryIO, NamedTuple

import numpy as np

from .._columns.types import Array
from .._storage.blob import Blob
from .reader import ColumnsReader, Reader
from .records import stored_column

MAGIC = b"BINSRC1\0"
MOST_COLUMNS = 255


def padded(size: int) -> int:
    return size + -size % 8


class Header(NamedTuple):
    widths: bytes
    rows: int
    offsets: list[int]
    size: int


def _header_size(count: int) -> int:
    return padded(len(MAGIC) + 1 + count) + 8 * (count + 1)


def read_header(blob: Blob) -> Header:
    count = int.from_bytes(blob.read(len(MAGIC), 1))
    size = _header_size(count)
    if size > blob.size:
        raise blob.damaged(f"its header needs {size} bytes, and the file has {blob.size}")
    widths = blob.read(len(MAGIC) + 1, count)
    rows, *offsets = struct.unpack(
        f"<{count + 1}Q", blob.read(size - 8 * (count + 1), 8 * (count + 1))
    )
    end = size
    for at in sorted(range(count), key=offsets.__getitem__):
        if not widths[at] or offsets[at] < end:
            raise blob.damaged(f"column {at} has no width, or overlaps what comes before it")
        end = offsets[at] + rows * widths[at]
        if end > blob.size:
            raise blob.damaged(
                f"column {at} needs {end} bytes for {rows} rows, and the file has {blob.size}"
            )
    return Header(widths, rows, offsets, size)


def reader_of(blob: Blob, format: str) -> Reader:
    header = read_header(blob)
    blob.watch_header(header.size)
    columns = [
        stored_column(
            blob,
            np.dtype(f"<u{width}" if width in (1, 2, 4, 8) else f"V{width}"),
            offset,
            header.rows,
            width,
        )
        for width, offset in zip(header.widths, header.offsets)
    ]
    return ColumnsReader(blob.label, format, [f"f{at}" for at in range(len(columns))], columns)


def write(
    file: BinaryIO, widths: Sequence[int], rows: int, batches: Iterable[Sequence[Array]]
) -> None:
    offsets = [_header_size(len(widths))]
    for width in widths:
        offsets.append(offsets[-1] + padded(rows * width))
    size = offsets.pop()
    lead = MAGIC + bytes([len(widths), *widths])
    file.write(
        lead.ljust(padded(len(lead)), b"\0") + struct.pack(f"<{len(widths) + 1}Q", rows, *offsets)
    )
    for arrays in batches:
        for at, array in enumerate(arrays):
            file.seek(offsets[at])
            offsets[at] += file.write(np.ascontiguousarray(array, f"<u{widths[at]}").data)
    file.truncate(size)
