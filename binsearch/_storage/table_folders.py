"""Folders in which a log says which files are live. The others hold replaced or deleted rows."""

__lazy_modules__ = ["binsearch._storage.stores"]

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import compress, groupby, islice
from pathlib import PurePath

from .._runtime.messages import printable
from .._runtime.parallel import together
from ..errors import AccessDeniedError, FormatError
from .stores import Object
from .urls import Url, joined

ICEBERG_LOG = "metadata"
LOGS = {"_delta_log": "a Delta Lake", ".hoodie": "a Hudi", ICEBERG_LOG: "an Iceberg"}
ICEBERG_METADATA = re.compile(r"(v\d+|\d+-[-0-9a-f]+)(\.gz)?\.metadata\.json(\.gz)?")
HOUR_FOLDER = re.compile(r"date=\d{4}-\d\d-\d\d[/\\]hour=\d\d\Z")
CATALOG_FILE = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\.\d+\.(parquet|arrow)")


def is_in_catalog(path: str) -> bool:
    """With its index in Redis, a catalog shows only in the names of its files."""
    folder, name = os.path.split(os.path.abspath(path))
    return bool(HOUR_FOLDER.search(folder)) and (
        bool(CATALOG_FILE.fullmatch(name)) or os.path.exists(os.path.join(folder, "metadata.json"))
    )


def _holds_log(log: str) -> bool:
    """Its name is one of LOGS."""
    names: Iterable[str] = ()
    with suppress(AccessDeniedError):
        if isinstance(log, Url):
            names = [key.rpartition("/")[2] for key, _ in islice(Object(log).listing(), 1000)]
    if not isinstance(log, Url) and os.path.isdir(log):
        names = ["", *(os.listdir(log) if os.access(log, os.R_OK) else ())]
    return any(not log.endswith(ICEBERG_LOG) or ICEBERG_METADATA.fullmatch(name) for name in names)


def _folders_above(path: str) -> Iterator[str]:
    if isinstance(path, Url):  # where each costs requests; no table is a partition of another
        steps = [] if path.is_web else path.key.split("/")
        keys = ("/".join(steps[:depth]) for depth in reversed(range(len(steps))))
        yield from (path.at(key) for key in keys if "=" not in key.rpartition("/")[2])
    else:
        folder = os.path.realpath(os.path.dirname(path))
        yield from (folder, *map(str, PurePath(folder).parents))


def refuse_table_folders(paths: Iterable[str]) -> None:
    """Raises if any of these files lies in such a folder, however deep."""
    folders: dict[str, None] = {}
    for parent, group in groupby(paths, os.path.dirname):
        files = list(group)
        folder = parent if isinstance(files[0], Url) else os.path.realpath(parent)
        names = map(os.path.basename, files) if HOUR_FOLDER.search(folder) else ()
        if any(is_in_catalog(os.path.join(folder, name)) for name in names):
            raise FormatError(
                f"{printable(folder)} belongs to a catalog, whose index says which files are "
                "live; read the table through binsearch.catalog.open"
            )
        folders.update(dict.fromkeys(_folders_above(files[0])))
    logs = [joined(folder, name) for folder in folders for name in LOGS]
    is_remote = Url in map(type, logs)
    for log in compress(logs, together(_holds_log, logs) if is_remote else map(_holds_log, logs)):
        folder, name = os.path.split(log)
        raise FormatError(
            f"{printable(folder)} is {LOGS[name]} table, whose log says which rows are live; "
            "read it with a library for that format, and pass those rows"
        )
