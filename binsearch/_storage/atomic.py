"""Writing files so that a reader sees the old contents or the new, and never a part."""

__lazy_modules__ = ["binsearch._storage.stores", "mmap", "tempfile"]

import errno
import mmap
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import BinaryIO

from .._runtime.messages import printable
from .._runtime.progress import Progress
from .._runtime.system import cache_folder
from ..errors import ArgumentError, FormatError
from .blob import Path
from .stores import MOST_PUT_BYTES, PART_BYTES, Object
from .urls import Url

PARTED_BYTES = 64 << 20  # from which an upload in parts is quicker


def spill_folder(near: Path | None = None) -> str:
    """Beside a file, or else in the cache folder. The system's temporary folder may be memory."""
    if near is not None and not isinstance(near, Url):
        return os.path.dirname(os.path.realpath(os.fsdecode(near)))
    with suppress(OSError):
        os.makedirs(cache_folder(), 0o700, exist_ok=True)
    return cache_folder() if os.access(cache_folder(), os.W_OK) else tempfile.gettempdir()


def temporary_beside(path: Path) -> str:
    name = os.path.basename(os.path.realpath(os.fsdecode(path)))
    return os.path.join(spill_folder(path), f".{name[:40]}.{os.urandom(6).hex()}.tmp")


def _parts(file: BinaryIO, size: int, progress: Progress) -> Iterator[bytes]:
    file.seek(0)
    while part := file.read(PART_BYTES):
        yield part
        progress(file.tell(), size)


@contextmanager
def _uploading(url: Url, in_parts: bool) -> Iterator[BinaryIO]:
    """Writers seek, so the bytes wait in a file with no name."""
    if not url.key or url.endswith("/"):
        raise ArgumentError(f"{printable(url)} is a prefix; name the object to write")
    target = Object(url)
    with tempfile.TemporaryFile(dir=spill_folder()) as file:
        yield file
        size = file.seek(0, os.SEEK_END)
        file.flush()
        if size > (PARTED_BYTES if in_parts else MOST_PUT_BYTES) and not url.is_web:
            with Progress(f"Uploading {printable(os.path.basename(url))}", "B") as progress:
                target.put_in_parts(_parts(file, size, progress), size)
        else:
            target.put(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size else b"")


def replacing(
    path: Path, *, durable: bool = True, mode: int = 0o666, in_parts: bool = False
) -> AbstractContextManager[BinaryIO]:
    """A file that takes the place of path once it is whole. On any failure, nothing changes.

    in_parts: whether a large object may be sent in parts, which a kill leaves in the store.
    """
    return _uploading(path, in_parts) if isinstance(path, Url) else _renaming(path, durable, mode)


@contextmanager
def _renaming(path: Path, durable: bool, mode: int) -> Iterator[BinaryIO]:
    target = os.path.realpath(os.fsdecode(path))
    with suppress(FileNotFoundError):
        existing = os.stat(target).st_mode
        if stat.S_ISDIR(existing):
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), os.fspath(path))
        if not stat.S_ISREG(existing):
            raise FormatError(f"{printable(target)} is a pipe or a device; name a file instead")
        mode = stat.S_IMODE(existing)
    temporary = temporary_beside(target)
    try:
        with open(temporary, "xb", opener=lambda new, flags: os.open(new, flags, mode)) as file:
            if os.path.exists(target):
                os.chmod(temporary, mode)  # past the umask
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
        os.replace(temporary, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.filename == temporary:
            error.filename = os.fspath(path)
        raise
    if durable:
        sync_folder(os.path.dirname(target))


def sync_file(path: str) -> None:
    with open(path, "r+b", buffering=0) as file:
        os.fsync(file.fileno())


def sync_folder(folder: str) -> None:
    if os.name == "posix":  # elsewhere a folder cannot be opened
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def make_folders(folder: str, durable: bool) -> None:
    """Makes an absolute path's folders. If durable, their names survive a power cut."""
    parent = os.path.dirname(folder)
    if parent != folder and not os.path.isdir(folder):
        make_folders(parent, durable)
        os.makedirs(folder, exist_ok=True)
        if durable:
            sync_folder(parent)
