"""Tells a file's format from its first bytes. Each format's module is imported on first use."""

__lazy_modules__ = ["binsearch._formats"]

import struct
from importlib import import_module
from typing import Any, cast

from .._columns.types import DTypeLike
from .._runtime.messages import either, option, writing
from .._storage.blob import Blob, StoredBlob
from ..errors import FormatError
from . import fetched, records
from .reader import Provenance, Reader

HEAD_BYTES = 4096
MODULES = {"BINSRC1": "binsrc", "npy": "npy", "Feather v1": "feather", "Parquet": "parquet.reader"}
MODULES |= {"Arrow": "arrow", "Arrow stream": "arrow"}
COMPRESSED = {b"\x1f\x8b\x08": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"PK\x03\x04": "zip"}


def _is_arrow_stream(blob: Blob, head: bytes) -> bool:
    """A stream has no magic number, but begins with the length of a schema, padded to 8 bytes."""
    start = 4 if head[:4] == b"\xff\xff\xff\xff" else 0
    if len(head) < start + 24:
        return False
    size, root = struct.unpack_from("<iI", head, start)
    if size < 24 or (start + 4 + size) % 4 or not 4 <= root < min(size - 4, 64):
        return False
    table = start + 4 + root
    try:
        layout = table - struct.unpack_from("<i", head, table)[0]
        if not start + 8 <= layout < len(head):
            return False
        layout_size, _, version_at, kind_at, header_at = struct.unpack_from("<5H", head, layout)
        version = struct.unpack_from("<h", head, table + version_at)[0]
        is_schema = all([version_at, kind_at, header_at]) and head[table + kind_at] == 1
        return is_schema and 10 <= layout_size <= 16 and 0 < version < 64
    except struct.error, IndexError:
        return False


def identify(blob: Blob) -> str | None:
    if (
        blob.is_remote
        and blob.label.endswith(".parquet")
        and blob.read(blob.size - 4, 4) == b"PAR1"
    ):
        return "Parquet"  # which saves a request
    blob.prefetch(0, HEAD_BYTES)
    head = blob.read(0, HEAD_BYTES)
    for magic, format in [
        (b"BINSRC1\0", "BINSRC1"),
        (b"\x93NUMPY", "npy"),
        (b"ARROW1\0\0", "Arrow"),
    ]:
        if head.startswith(magic):
            return format
    # Four bytes could be the start of a record, so the end or the next bytes must agree.
    for magic, format, follows in [
        (b"PAR1", "Parquet", b"\x15"),
        (b"FEA1", "Feather v1", bytes(4)),
    ]:
        if head.startswith(magic) and (
            head.startswith(follows, 4) or blob.read(blob.size - 4, 4) == magic
        ):
            return format
    return "Arrow stream" if _is_arrow_stream(blob, head) else None


def _unknown(blob: Blob) -> FormatError:
    head = blob.read(0, 512)
    for magic, name in COMPRESSED.items():
        if head.startswith(magic):
            return FormatError(f"{blob.label} is a {name} file; unpack it first")
    if head.startswith(b"PARE"):
        return FormatError(f"{blob.label} is encrypted Parquet; decrypt it first")
    if not head:
        return FormatError(
            f"{blob.label} is empty, so its writer may have failed; if it is a file of no "
            f"records, describe them with {option('dtype')}"
        )
    is_text = all(byte >= 32 or byte in b"\t\r\n" for byte in head)
    example = either("dtype=[('key', '>u4'), ('value', '>u4')]", "--dtype 'key:>u4,value:>u4'")
    records = f"describe its records with {option('dtype')}, such as {example}"
    if is_text:
        return FormatError(
            f"{blob.label} looks like text; if it is CSV or JSON Lines, convert it with "
            f"{writing()}, or else {records}"
        )
    return FormatError(f"{blob.label} has no header that binsearch knows; {records}")


def read_blob(blob: Blob, dtype: DTypeLike | None = None, offset: int = 0) -> Reader:
    """An offset says that the caller knows what comes first, so no header is looked for."""
    format = None if offset else identify(blob)
    reader: Reader
    if format is not None:
        reader = import_module(f"{__package__}.{MODULES[format]}").reader_of(blob, format)
    elif dtype is not None:
        reader = records.reader_of(blob, dtype, offset)
    else:
        raise _unknown(blob)
    if blob.is_remote and reader.is_mapped:
        reader = fetched.FetchedReader(reader, cast(Any, blob))
    reader.is_remote = blob.is_remote
    if blob.version:
        record = None if format else str(records.as_dtype(dtype))
        reader.files = (cast(StoredBlob, blob),)
        reader.provenance = Provenance((reader.format, offset, record), reader.files)
    if format and dtype is not None:
        records.check_agreement(reader, dtype)
    blob.check()
    return reader
