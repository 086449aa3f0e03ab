"""The columns that Hive-style folder names give, such as `region=eu/`."""

import os
import re
from collections.abc import Iterable, Mapping
from urllib.parse import unquote

from .._storage.table_folders import is_in_catalog

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
FolderValues = Mapping[str, str | None]


def folder_values(path: str) -> FolderValues:
    """From the folders right above a file. A catalog's hour folders give none."""
    folders = os.path.dirname(os.path.abspath(path)).split(os.sep)
    if is_in_catalog(path):
        del folders[-2:]
    found: list[tuple[str, str | None]] = []
    while folders and folders[-1].find("=") > 0:
        name, _, value = folders.pop().partition("=")
        found.append((unquote(name), None if value == HIVE_NULL else unquote(value)))
    return dict(reversed(found))


def is_plain_integer(text: str) -> bool:
    """Whether an int64 would give the text back, as it would not for 007."""
    return bool(re.fullmatch("0|-?[1-9][0-9]{0,18}", text)) and abs(int(text)) < 2**63


def folder_types(files: Iterable[FolderValues]) -> dict[str, str]:
    """Each column's type, by Arrow's name."""
    types: dict[str, str] = {}
    for values in files:
        for name, value in values.items():
            if value is None:
                types.setdefault(name, "null")
            elif types.get(name) != "string":
                types[name] = "int64" if is_plain_integer(value) else "string"
    return types
