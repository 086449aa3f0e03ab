"""NumPy's .npy files."""

import ast
import struct
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy_format

from .._storage.blob import Blob
from ..errors import FormatError
from .reader import ColumnsReader, Reader
from .records import RecordReader, stored_column

MOST_HEADER_BYTES = 1 << 20
ALIGNMENT = 64


def _read_header(blob: Blob) -> tuple[np.dtype[Any], tuple[int, ...], bool, int]:
    """NumPy's own readers are public only for versions 1 and 2, which cannot name every field."""
    lead = blob.read(0, 12).ljust(12, b"\0")
    if lead[6] > 3:
        raise FormatError(f"{blob.label} is .npy version {lead[6]}, newer than any known")
    start = 10 if lead[6] == 1 else 12
    size = int.from_bytes(lead[8:start], "little")
    if size > MOST_HEADER_BYTES or start + size > blob.size:
        raise blob.damaged(f"its header claims {size} bytes, and the file has {blob.size}")
    text = blob.read(start, size)
    try:
        header = ast.literal_eval(text.decode("utf-8" if lead[6] == 3 else "latin-1"))
        dtype = npy_format.descr_to_dtype(header["descr"])
        shape, by_column = tuple(header["shape"]), bool(header["fortran_order"])
    except Exception:  # bad text can make literal_eval and NumPy raise nearly anything
        raise blob.damaged("its .npy header cannot be read") from None
    if not all(type(length) is int and length >= 0 for length in shape):
        raise blob.damaged(f"its header gives the shape {shape}")
    return dtype, shape, by_column, start + size


def reader_of(blob: Blob, format: str) -> Reader:
    dtype, shape, by_column, start = _read_header(blob)
    blob.watch_header(start)
    if dtype.hasobject:
        raise FormatError(f"{blob.label} holds pickled objects; save it with a fixed-size dtype")
    if (
        len(shape) not in (1, 2)
        or (len(shape) == 2 and (dtype.names or shape[1] > 65536))
        or not dtype.itemsize
    ):
        raise FormatError(f"{blob.label} has the shape {shape}, which is not rows and columns")
    rows, count = (*shape, 1)[:2]
    size = start + rows * count * dtype.itemsize
    if size != blob.size:
        raise blob.damaged(f"its header calls for {size} bytes, and it has {blob.size}")
    if len(shape) == 1:
        return RecordReader(blob, format, dtype, start, rows)
    gap, stride = (rows, 1) if by_column else (1, count)
    width = dtype.itemsize
    columns = [
        stored_column(blob, dtype, start + at * gap * width, rows, stride * width)
        for at in range(count)
    ]
    return ColumnsReader(blob.label, format, [f"f{at}" for at in range(count)], columns)


def write_header(file: BinaryIO, record: np.dtype[Any], rows: int) -> None:
    fields = {"descr": npy_format.dtype_to_descr(record), "fortran_order": False, "shape": (rows,)}
    text = repr(fields).encode()
    is_plain = text.isascii() and len(text) < 65536 - 2 * ALIGNMENT
    version, length = (b"\1\0", struct.Struct("<H")) if is_plain else (b"\3\0", struct.Struct("<I"))
    text += b" " * (-(8 + length.size + len(text) + 1) % ALIGNMENT) + b"\n"
    file.write(b"\x93NUMPY" + version + length.pack(len(text)) + text)
