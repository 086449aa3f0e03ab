"""The 99 functions of tecnickcom/binsearch's Python module, over our own search."""

__lazy_modules__ = ["binsearch._formats.arrow_buffers", "binsearch._formats.binsrc"]

import operator
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

from .. import _core
from .._columns.column import DATA, ROWS
from .._formats.arrow_buffers import Layout
from .._formats.binsrc import read_header
from .._formats.detection import identify, read_blob
from .._storage.blob import Blob, FileBlob, Path
from ..errors import ArgumentError, FormatError

# In the order of the operations in csrc/python/classic.c, each with the rows that it takes.
OPERATIONS = {
    "find_first": ("first", "last"),
    "find_last": ("first", "last"),
    "has_next": ("pos", "last"),
    "has_prev": ("first", "pos"),
}


class Signature(NamedTuple):
    name: str
    parameters: tuple[str, ...]
    behaviour: tuple[int, int, bool, bool, bool]


def signatures() -> Iterator[Signature]:
    for (operation, (verb, rows)), order, sub, bits in product(
        enumerate(OPERATIONS.items()), ("_be", "_le", ""), ("", "_sub"), (8, 16, 32, 64)
    ):
        record = ("blklen", "blkpos") if order else ()
        field = ("bitstart", "bitend") if sub else ()
        yield Signature(
            f"{'' if order else 'col_'}{verb}{sub}{order}_uint{bits}",
            ("mfsrc", "offset", *record, *field, *rows, "search"),
            (operation, bits // 8, order == "_be", bool(order), bool(sub)),
        )


def get_address(blklen: int, blkpos: int, item: int) -> int:
    """The byte at which an item's field lies: `blklen * item + blkpos`."""
    address = operator.index(blklen) * operator.index(item) + operator.index(blkpos)
    if blklen < 0 or blkpos < 0 or item < 0:
        raise ArgumentError("get_address(): blklen, blkpos and item cannot be negative")
    return address


def _beyond_classic(blob: Blob, what: str) -> FormatError:
    return FormatError(f"{blob.label} {what}, which offsets cannot describe; use binsearch.open")


def _columns_in(blob: Blob, format: str) -> tuple[int, int, int, list[int]]:
    """Where the data starts, its length, its rows, and where each column starts."""
    if format == "BINSRC1":
        header = read_header(blob)
        return header.size, blob.size - header.size, header.rows, header.offsets
    if format in ("Parquet", "npy"):
        raise _beyond_classic(blob, f"is a {format} file")
    reader = read_blob(blob)
    if not reader.is_mapped:
        raise _beyond_classic(blob, "is compressed")
    columns = [reader.column(position) for position in range(len(reader.names))]
    if any(len(column.chunks) != 1 for column in columns):
        raise _beyond_classic(blob, "is not one batch")
    if any(
        c.may_have_nulls
        or c.type.swap
        or c.entries
        or c.type.dtype.hasobject
        or c.type.layout == _core.BIT
        for c in columns
    ):
        raise _beyond_classic(blob, "has nulls, or columns that are not plain little-endian values")
    offsets = [int(column.chunks[0, DATA]) - blob.address for column in columns]
    if format == "Feather v1":
        start, stop = 8, int(_core.walk_feather(blob.for_core(), blob.label)[0][2])
    else:
        start, stop = Layout(blob, format).batches[["body", "stop"]][0].tolist()
    return start, stop - start, int(columns[0].chunks[0, ROWS]) if columns else 0, offsets


def mmap_binfile(
    file: Path, ctbytes: Sequence[int]
) -> tuple[_core.Handle, int, int, int, int, int, int, list[int], object]:
    """Maps a file. Returns (src, fd, size, doffset, dlength, nrows, ncols, index, idx)."""
    widths = list(map(operator.index, ctbytes))
    if min(widths, default=0) < 0:
        raise ArgumentError("mmap_binfile(): ctbytes cannot be negative")
    blob = FileBlob.open(file)
    format = identify(blob)
    if format:
        start, length, rows, offsets = _columns_in(blob, format)
    else:
        start, length, offsets = 0, blob.size, []
        rows, offset = length // sum(widths) if sum(widths) else 0, 0
        for width in widths:
            offsets.append(offset)
            offset += rows * width + -rows * width % 8
    handle = _core.Handle(blob.mapping)
    return (
        handle,
        blob.descriptor,
        blob.size,
        start,
        length,
        rows,
        len(offsets),
        offsets,
        object(),
    )


def munmap_binfile(mfsrc: Any, fd: int, size: int) -> int:
    """Closes a file from mmap_binfile. Returns 0, or -1 if it was closed already."""
    if not isinstance(mfsrc, _core.Handle):
        raise TypeError("munmap_binfile(): mfsrc must come from mmap_binfile")
    return 0 if mfsrc.close() else -1


def functions() -> dict[str, Any]:
    made: dict[str, Any] = {
        function.__name__: function for function in (get_address, mmap_binfile, munmap_binfile)
    }
    for name, parameters, behaviour in signatures():
        doc = (
            f"{name}({', '.join(parameters)})\n--\n\nPart of the classic API; see docs/classic.md."
        )
        made[name] = _core.classic_function(name, doc, parameters, *behaviour)
    return made
