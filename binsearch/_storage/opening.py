"""The blob of a path, a URL, an open file or a buffer."""

__lazy_modules__ = ["binsearch._storage.ranged", "binsearch._storage.remote"]

import io
import os
from typing import Any

from .._runtime.messages import printable, redacted
from ..errors import ArgumentError, KeyTypeError
from .blob import Blob, FileBlob, Path, absolute, is_path
from .ranged import FileObjectBlob
from .remote import RemoteBlob
from .urls import Url

WHOLE_BYTES = 1 << 20  # of a file object, which are as quick to read as a few ranges
UNPACKERS = ("gzip", "bz2", "lzma", "compression", "zipfile")  # these seek by reading again


def open_blob(path: Path) -> FileBlob | RemoteBlob:
    if not isinstance(path, Url):
        return FileBlob.open(path)
    blob: RemoteBlob = path.opened or RemoteBlob(path)
    return blob


def _blob_of_stream(file: Any, label: str) -> Blob:
    if isinstance(file, io.BytesIO):
        return Blob(file.getvalue(), label)
    can_seek = hasattr(file, "seek") and hasattr(file, "tell") and getattr(file, "seekable", bool)()
    if can_seek and type(file).__module__.partition(".")[0] not in UNPACKERS:
        start = file.tell()
        file.seek(0, os.SEEK_END)
        size = file.tell() - start
        file.seek(start)
        if size > WHOLE_BYTES:
            return FileObjectBlob(file, start, size, label)
    return Blob(file.read(), label)


def _blob_of_file(file: Any) -> Blob:
    if isinstance(file, io.TextIOBase):
        raise KeyTypeError("the file is open as text; open it with 'rb', or pass its path")
    if getattr(file, "closed", False):
        raise ArgumentError("the file is closed; pass its path")
    name = getattr(file, "name", None)
    is_named = isinstance(name, (str, bytes))
    label = printable(redacted(os.fsdecode(name))) if name and is_named else "the open file"
    inner = getattr(file, "file", getattr(file, "f", file))  # tempfile and fsspec wrap theirs
    if not isinstance(getattr(inner, "raw", inner), io.FileIO) or not file.seekable():
        # What a gzip or zip reader gives is not what its descriptor holds.
        return _blob_of_stream(file, label)
    file.flush()
    path = None
    if name and is_named and os.path.exists(name):
        path = absolute(name) if os.path.samestat(os.stat(name), os.fstat(inner.fileno())) else None
    return FileBlob(os.dup(inner.fileno()), path, label)


def blob_of(source: Any) -> Blob | None:
    """None for anything else."""
    if is_path(source):
        return open_blob(source)
    try:
        view = memoryview(source)
    except TypeError:
        return _blob_of_file(source) if hasattr(source, "read") else None
    if not view.c_contiguous:
        raise ArgumentError("the buffer has gaps; pass it as numpy.asarray(buffer)")
    return Blob(view, "the buffer")
