"""Folders in which a log says which files are live. The others hold replaced or deleted rows."""

import os
import re
from collections.abc import Iterable
from itertools import groupby

from .._runtime.messages import printable
from ..errors import FormatError

DELTA_LOG, HUDI_LOG, ICEBERG_LOG = "_delta_log", ".hoodie", "metadata"
ICEBERG_METADATA = re.compile(r"(v\d+|\d+-[-0-9a-f]+)(\.gz)?\.metadata\.json(\.gz)?")
HOUR_FOLDER = re.compile(r"date=\d{4}-\d\d-\d\d[/\\]hour=\d\d\Z")
CATALOG_FILE = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\.\d+\.(parquet|arrow)")


def is_in_catalog(path: str) -> bool:
    """With its index in Redis, a catalog shows only in the names of its files."""
    folder, name = os.path.split(os.path.abspath(path))
    return bool(HOUR_FOLDER.search(folder)) and (
        bool(CATALOG_FILE.fullmatch(name)) or os.path.exists(os.path.join(folder, "metadata.json"))
    )


def _table_format(folder: str) -> str | None:
    if os.path.isdir(os.path.join(folder, DELTA_LOG)):
        return "a Delta Lake"
    if os.path.isdir(os.path.join(folder, HUDI_LOG)):
        return "a Hudi"
    log = os.path.join(folder, ICEBERG_LOG)
    names = os.listdir(log) if os.path.isdir(log) and os.access(log, os.R_OK) else []
    return "an Iceberg" if any(map(ICEBERG_METADATA.fullmatch, names)) else None


def refuse_table_folders(paths: Iterable[str]) -> None:
    """Raises if any of these files lies in such a folder, however deep."""
    seen: set[str] = set()
    for parent, group in groupby(paths, os.path.dirname):
        folder = os.path.realpath(parent)
        names = map(os.path.basename, group) if HOUR_FOLDER.search(folder) else ()
        if any(is_in_catalog(os.path.join(folder, name)) for name in names):
            raise FormatError(
                f"{printable(folder)} belongs to a catalog, whose index says which files are "
                "live; read the table through binsearch.catalog.open"
            )
        while folder not in seen:
            seen.add(folder)
            if format := _table_format(folder):
                raise FormatError(
                    f"{printable(folder)} is {format} table, whose log says which rows are live; "
                    "read it with a library for that format, and pass those rows"
                )
            folder = os.path.dirname(folder)
