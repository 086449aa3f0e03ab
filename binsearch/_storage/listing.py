"""The data files that a folder, a pattern or a list names."""

__lazy_modules__ = [
    "binsearch._storage.remote",
    "binsearch._storage.stores",
    "binsearch._storage.table_folders",
    "glob",
    "re",
]

import glob
import io
import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._runtime.messages import printable, writing
from ..errors import ArgumentError, FormatError, NoFilesError
from .blob import is_path
from .remote import RemoteBlob
from .stores import Object
from .table_folders import refuse_table_folders
from .urls import Url

MOST_SHARDS = 30_000  # Linux allows a process 65,530 mappings by default


def _is_marker(name: str) -> bool:
    return name.startswith(("_", ".")) or name.endswith("$folder$")


def _raise(error: OSError) -> None:
    raise error


def _files_under(folder: str, most: int | None) -> list[str]:
    found = []
    for parent, folders, names in os.walk(folder, onerror=_raise, followlinks=True):
        folders[:] = [name for name in folders if not _is_marker(name) or "=" in name]
        found += [os.path.join(parent, name) for name in names if not _is_marker(name)]
        if most and len(found) > most:
            break
    return sorted(found)


def _is_pattern(url: Url) -> bool:
    return any(mark in url.key for mark in ("*" if url.is_web else "*?["))


def _objects_of(url: Url, most: int | None) -> list[Any]:
    """As for a folder or a pattern. A pattern that matches a prefix takes in all below it."""
    if url.is_web:
        raise ArgumentError(f"{url!r} is not one file, and a web server lists no files; name each")
    key = url.key.rstrip("/")
    base = re.split(r"[*?[]", key)[0].rpartition("/")[0] if _is_pattern(url) else key
    pattern = glob.translate(key, recursive=True, include_hidden=True, seps="/")
    matches, found = re.compile(pattern).match, []
    for own, description in Object(url.at(base)).listing():
        *folders, name = steps = own[len(base) :].strip("/").split("/")
        is_skipped = any(_is_marker(step) and "=" not in step for step in folders)
        is_folder = not description.size and "." not in name  # as consoles and Hadoop mark them
        prefixes = (own.rsplit("/", depth)[0] for depth in range(len(steps)))
        if not (is_skipped or is_folder or _is_marker(name)):
            found += [url.at(own)] if base == key or any(map(matches, prefixes)) else []
        if most and len(found) > most:
            break
    return sorted(found)


def _names_objects(url: Url) -> bool:
    """A name with no closing slash is one object's, if there is one."""
    if url.opened or (url.is_web and not _is_pattern(url) and not url.endswith("/")):
        return False
    if url.endswith("/") or (url.is_web or "*" in url.key):
        return True
    try:
        url.opened = RemoteBlob(url)
    except NoFilesError:
        if _is_pattern(url) or any(Object(url).listing(batch=1)):
            return True
        raise
    return False


def list_shards(source: Any, most: int | None = MOST_SHARDS) -> tuple[list[Any], str]:
    if isinstance(source, (list, tuple)):
        members, label = list(source), f"the list of {len(source)} shards"
        is_local = bool(members) and not isinstance(members[0], Url)
        if is_local and isinstance(members[0], str) and not os.path.lexists(members[0]):
            raise NoFilesError(
                f"there is no file {members[0]!r}; for a list of text, pass {{'name': list}}"
            )
        if len(members) > 1:  # as a shell makes of a pattern
            refuse_table_folders(
                os.fsdecode(each) for each in members if isinstance(each, (str, os.PathLike))
            )
    elif isinstance(source, Url):
        label, members = printable(str(source)), _objects_of(source, most)
        refuse_table_folders(members)
    else:
        path = os.fsdecode(source)
        label, members = printable(path), []
        for match in [path] if os.path.isdir(path) else sorted(glob.glob(path, recursive=True)):
            if os.path.isdir(match):
                members += (
                    _files_under(match, most)
                    if match == path or not _is_marker(os.path.basename(match))
                    else []
                )
            elif not _is_marker(os.path.basename(match)):
                members.append(match)
        members = list(dict.fromkeys(map(os.path.normpath, members) if "**" in path else members))
        refuse_table_folders(members)
    if not members:
        raise NoFilesError(
            f"{label} holds no data files (names that begin with _ or . are skipped)"
        )
    if most and len(members) > most:
        raise FormatError(f"{label} holds over {MOST_SHARDS:,} files; merge some with {writing()}")
    return members, label


def is_shards(source: Any) -> bool:
    """Whether it is a folder, a prefix, a pattern, or a list of sources."""
    if isinstance(source, Url):
        return _names_objects(source)
    if is_path(source):
        is_pattern = not os.path.lexists(source) and any(
            mark in os.fsdecode(source) for mark in "*?["
        )
        return is_pattern or os.path.isdir(source)
    if not isinstance(source, (list, tuple)):
        return False
    first = source[0] if source else ""
    return (
        is_path(first)
        or isinstance(first, (np.ndarray, Mapping, io.IOBase))
        or hasattr(first, "__arrow_c_stream__")
    )
