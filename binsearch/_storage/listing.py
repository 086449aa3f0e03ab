"""The data files that a folder, a pattern or a list names."""

__lazy_modules__ = ["binsearch._storage.table_folders", "glob"]

import glob
import io
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._runtime.messages import printable, writing
from ..errors import FormatError, NoFilesError
from .blob import is_path
from .table_folders import refuse_table_folders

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


def list_shards(source: Any, most: int | None = MOST_SHARDS) -> tuple[list[Any], str]:
    if isinstance(source, (list, tuple)):
        members, label = list(source), f"the list of {len(source)} shards"
        if members and isinstance(members[0], str) and not os.path.lexists(members[0]):
            raise NoFilesError(
                f"there is no file {members[0]!r}; for a list of text, pass {{'name': list}}"
            )
        if len(members) > 1:  # as a shell makes of a pattern
            refuse_table_folders(
                os.fsdecode(each) for each in members if isinstance(each, (str, os.PathLike))
            )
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
    """Whether it is a folder, a pattern, or a list of sources."""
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
