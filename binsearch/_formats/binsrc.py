"""BINSRC1: a header, then columns of little-endian unsigned integers."""

import struct
from collections.abc import Iterable, Sequence
from typing import BinaryIO, NamedTuple

import numpy as np

from .._files import Bytes
from .._source import Source, source_of_columns
from .._types import Array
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


def read_header(contents: Bytes) -> Header:
    count = int.from_bytes(contents.read(len(MAGIC), 1))
    size = _header_size(count)
    if size > contents.size:
        raise contents.damaged(f"its header needs {size} bytes, and the file has {contents.size}")
    widths = contents.read(len(MAGIC) + 1, count)
    rows, *offsets = struct.unpack(
        f"<{count + 1}Q", contents.read(size - 8 * (count + 1), 8 * (count + 1))
    )
    end = size
    for at in sorted(range(count), key=offsets.__getitem__):
        if not widths[at] or offsets[at] < end:
            raise contents.damaged(f"column {at} has no width, or overlaps what comes before it")
        end = offsets[at] + rows * widths[at]
        if end > contents.size:
            raise contents.damaged(
                f"column {at} needs {end} bytes for {rows} rows, and the file has {contents.size}"
            )
    return Header(widths, rows, offsets, size)


def read(contents: Bytes, format: str) -> Source:
    header = read_header(contents)
    contents.watch_header(header.size)
    columns = [
        stored_column(
            contents,
            np.dtype(f"<u{width}" if width in (1, 2, 4, 8) else f"V{width}"),
            offset,
            header.rows,
            width,
        )
        for width, offset in zip(header.widths, header.offsets)
    ]
    return source_of_columns(
        contents.label, format, [f"f{at}" for at in range(len(columns))], columns
    )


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
