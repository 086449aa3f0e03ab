"""The columns that Hive-style folder names give, such as `region=eu/`."""

import os
import re
from collections.abc import Iterable, Mapping, Sized
from urllib.parse import unquote

import numpy as np

from .._columns.column import ROWS, STRIDE, Column, make_column
from .._columns.types import Field, Kind, Type, heap_type, type_of_dtype, type_of_field
from .._storage.table_folders import is_in_catalog

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
NULL, INTEGER, TEXT = type_of_field(Field("n")), type_of_dtype(np.dtype("i8")), heap_type(Kind.TEXT)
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


def folder_types(files: Iterable[FolderValues]) -> dict[str, Type]:
    """Each column's type, for `open` and for a catalog alike."""
    types: dict[str, Type] = {}
    for values in files:
        for name, value in values.items():
            if value is None:
                types.setdefault(name, NULL)
            elif types.get(name) is not TEXT:
                types[name] = INTEGER if is_plain_integer(value) else TEXT
    return types


def repeated(name: str, type: Type, text: str | None, rows: Sized) -> Column:
    """A folder's value for these rows of a file. It is stored once, with a stride of 0."""
    valid = np.zeros(len(rows), bool) if text is None else None
    if type is TEXT:
        heap = np.frombuffer((text or "").encode(errors="surrogateescape"), np.uint8)
        column = make_column(type, np.array([0, len(heap)], np.int64), name, valid, heap)
    else:
        column = make_column(type, np.array([int(text or 0)], np.int64), name, valid)
    column.chunks[0, [ROWS, STRIDE]] = len(rows), 0
    return Column(type, column.chunks, column.owner, name)
