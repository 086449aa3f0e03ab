"""How far a table has been exported to a catalog, and where in a log to go on from."""

import json
import uuid
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from ...catalog import Catalog
from ...errors import ArgumentError, FormatError
from ..decode.records import Position, Where
from ..reader.files import NUMBERED
from ..reader.index import Index

CHECKPOINT = "binlog"
CHECKPOINT_VERSION = 1
REMEMBERED_FILES = 100
STARTS = "binlog-start/"  # in the kv, before an id


class Checkpoint(NamedTuple):
    """All changes of `table` before this place have been stored."""

    version: int
    table: str
    file: str
    offset: int
    first_event: str  # tells the file from another of the same name
    is_closed: bool  # nothing follows in this file
    earlier: dict[str, str]  # the first events of some files before it


def _first_event(index: Index, number: int) -> str:
    return index.files[number].contents.read(4, 13).hex()


def mark_at(index: Index, table: str, number: int, before: Checkpoint | None) -> bytes:
    last = index.files[-1]
    is_end = number == len(index)
    place = Position(last.name, last.complete) if is_end else index.position(number)
    at = index.file_number(place)
    earlier = {**before.earlier, before.file: before.first_event} if before else {}
    earlier |= {file.name: _first_event(index, n) for n, file in enumerate(index.files[: at + 1])}
    first_event = earlier.pop(place.file)
    earlier = dict(list(earlier.items())[-REMEMBERED_FILES:])
    is_closed = is_end and last.is_closed
    mark = Checkpoint(CHECKPOINT_VERSION, table, *place, first_event, is_closed, earlier)
    return json.dumps(mark._asdict()).encode()


def read_mark(stored: bytes | str) -> Checkpoint:
    fields = json.loads(stored)
    if fields["version"] > CHECKPOINT_VERSION:
        raise FormatError("the catalog's binlog checkpoint is of a later format; upgrade binsearch")
    return Checkpoint(**fields)


def resume(index: Index, mark: Checkpoint, start: Where | None) -> int | None:
    """The first transaction that is not stored yet. None if the whole log is older."""
    names = [file.name for file in index.files]
    known = {**mark.earlier, mark.file: mark.first_event}
    for at, name in enumerate(names):
        if known.get(name, _first_event(index, at)) != _first_event(index, at):
            raise ArgumentError(
                f"{mark.table} was exported from another log with a file named {name}; "
                "give each server, and each reset of its log, a catalog of its own"
            )
    if mark.file in names:
        at = names.index(mark.file)
        is_older = mark.offset > index.files[at].complete
        return None if is_older else index.find(Position(mark.file, mark.offset))
    theirs, first = NUMBERED.fullmatch(mark.file), NUMBERED.fullmatch(names[0])
    ahead = int(first[2]) - int(theirs[2]) if first and theirs and first[1] == theirs[1] else 0
    if ahead < 0 and known.keys().isdisjoint(names):
        raise ArgumentError(
            f"{mark.table} was exported up to {mark.file}, and is not known to have come from "
            f"{names[0]} to {names[-1]}; an older or a reset log needs a catalog of its own"
        )
    if ahead < 0:
        return None
    if ahead == 1 and mark.is_closed:
        return 0
    if isinstance(start, (str, tuple)):
        return index.bound(start, 0)
    raise ArgumentError(
        f"{mark.table} was exported up to {mark.file}:{mark.offset}, and the log begins with "
        f"{names[0]}, so changes between them would be lost; include {mark.file}, or accept the "
        f"gap with a start of {names[0]}:4"
    )


class Starts:
    """Where tables with no checkpoint yet begin: one that a kill leaves out must notice a gap.

    One record in the kv serves for all of a run's new tables, which saves a commit for each.
    """

    def __init__(self, catalog: Catalog) -> None:
        self._kv = catalog.kv
        self._tables: dict[str, list[str]] = {}  # by their record's key
        self.marks: dict[str, Checkpoint] = {}
        for key in [key for key in self._kv if key.startswith(STARTS)]:
            if stored := self._kv.get(key):  # another export may just have removed it
                record = json.loads(stored)
                mark = read_mark(record["checkpoint"])
                self._tables[key] = record["tables"]
                self.marks |= {name: mark._replace(table=name) for name in record["tables"]}

    def add(self, tables: list[str], index: Index, number: int) -> None:
        key = f"{STARTS}{uuid.uuid4()}"
        record = {"checkpoint": mark_at(index, "", number, None).decode(), "tables": tables}
        self._kv[key] = json.dumps(record).encode()
        self._tables[key] = tables

    def discard(self, with_checkpoints: Collection[str]) -> None:
        """Removes the records that no table needs any more."""
        for key, tables in self._tables.items():
            if all(name in with_checkpoints for name in tables):
                with suppress(KeyError):
                    del self._kv[key]
