"""Work on many files or objects at once."""

__lazy_modules__ = ["binsearch._storage.stores"]

import os
import posixpath
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any

import numpy as np

from .. import _core
from .._runtime.messages import printable
from .._runtime.parallel import together
from ..errors import AccessDeniedError, ArgumentError, NoFilesError
from .blob import Blob, Version
from .stores import Object
from .urls import Url

type Numbers = np.ndarray[Any, np.dtype[np.int64]]

FEW_OBJECTS = 128  # for more, a listing is quicker than a request for each


def _terminated(paths: Sequence[str]) -> bytes:
    """As the core takes many paths."""
    text = os.fsencode("\0".join([*paths, ""]))
    if text.count(0) != len(paths):
        raise ArgumentError("a path holds a NUL character")
    return text


def _by_bucket(paths: Iterable[str]) -> list[list[Url]]:
    buckets: dict[str, list[Url]] = {}
    for path in paths:
        if isinstance(path, Url):
            buckets.setdefault(path.root, []).append(path)
    return list(buckets.values())


def _stamp_of(url: Url) -> tuple[int, int]:
    try:
        return Object(url).describe()[:2]
    except NoFilesError:
        return -1, -1


def _object_stamps(urls: Sequence[Url]) -> dict[str, tuple[int, int]]:
    """A listing that would be far longer than these objects is given up."""
    keys, stamps = sorted(url.key for url in urls), {}
    if len(urls) > FEW_OBJECTS and not urls[0].is_web:
        folder = Object(
            urls[0].at(posixpath.commonpath(map(posixpath.dirname, [keys[0], keys[-1]])))
        )
        with suppress(AccessDeniedError):
            listed = takewhile(lambda item: item[0] <= keys[-1], folder.listing(keys[0][:-1]))
            for _, (key, description) in zip(range(8 * len(keys)), listed):
                stamps[f"{urls[0].root}/{key}"] = description[:2]
    others = [url for url in urls if url not in stamps]
    return stamps | dict(zip(others, together(_stamp_of, others)))


def file_stamps(paths: Sequence[str]) -> Numbers:
    """A row for each file with its `Version.stamp`, or with -1 where there is no such file."""
    stamps = _core.stamps(_terminated(paths)).reshape(-1, 2)
    for at in np.flatnonzero(stamps[:, 0] < 0).tolist():
        with suppress(FileNotFoundError, NotADirectoryError):
            stamps[at] = Version.at(paths[at]).stamp
    return stamps


def stamps_of(paths: Sequence[str]) -> Numbers:
    """The same for files and objects."""
    stamps = file_stamps(paths)
    for urls in _by_bucket(paths) if Url in map(type, paths) else ():
        found = _object_stamps(urls)
        places = [at for at, path in enumerate(paths) if path in found]
        stamps[places] = [found[paths[at]] for at in places]
    return stamps


def end_to_end(paths: Sequence[str], size: int) -> tuple[Blob, Numbers]:
    """A copy of some files or objects, and where each stops. Files must fit that size."""
    label = printable(paths[0]) + " and the files after it" * (len(paths) > 1)
    if all(isinstance(path, Url) for path in paths):
        parts = together(lambda url: Object(url).get()[2], [*paths])  # type: ignore[arg-type]
        return Blob(b"".join(parts), label), np.cumsum([memoryview(part).nbytes for part in parts])
    room = np.empty(size + 1, np.uint8)
    stops = _core.read_files(_terminated(paths), room)
    return Blob(room[: stops[-1]], label), stops


def delete(paths: Iterable[str], ignored: type[OSError] = FileNotFoundError) -> None:
    listed = list(paths)
    for path in listed:
        if not isinstance(path, Url):
            with suppress(ignored):
                os.unlink(path)
    for urls in _by_bucket(listed):
        with suppress(ignored):
            Object(urls[0]).delete([url.key for url in urls])
