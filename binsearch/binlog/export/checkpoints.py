"""What a catalog remembers between exports: how far each table has come, and its definition."""

import hashlib
import json
import uuid
from typing import Any, NamedTuple

import numpy as np

from ...catalog import Catalog
from ...errors import ArgumentError, FormatError
from ..decode.gtids import GtidSet
from ..decode.records import Position, Where
from ..live.origin import Place
from ..reader.engine import Engine
from ..reader.files import NUMBERED, SERVER_ID_DIGITS
from ..reader.index import Index
from ..schema.definitions import ColumnDef, Definition
from ..schema.tokenizer import Name

CHECKPOINT = "binlog"
VERSION, DEFINITIONS_VERSION = 2, 1
REMEMBERED_FILES = 100
STARTS = "binlog-start/"  # in the kv, before an id
COVERED = "binlog-covered"  # in the kv
SERVER_ID = 9  # its offset in a file

History = dict[int, Definition | None]  # by the number of the first file that began with it


class Checkpoint(NamedTuple):
    """All changes of `table` before this place have been stored."""

    version: int
    table: str
    file: str
    offset: int
    first_event: str  # tells the file from another of the same name
    is_closed: bool  # nothing follows in this file
    earlier: dict[str, str]  # the first events of some files before it
    gtids: str | None = None  # all that are stored, if the server has them; version 1 lacks this
    failovers: int = 0
    filters: str = ""  # their digest

    @property
    def place(self) -> Place:
        gtids = GtidSet.parse(self.gtids, is_state=True) if self.gtids else None
        return Place(self.file, self.first_event, gtids)


def checkpoint_at(
    index: Index,
    table: str,
    number: int,
    before: Checkpoint | None,
    ahead: GtidSet,
    filters: str = "",
) -> bytes:
    """`ahead` has the GTIDs that came from another server, and may follow that transaction."""
    last = index.files[-1]
    is_end = number == len(index)
    place = Position(last.name, last.complete) if is_end else index.position(number)
    at = index.file_number(place)
    earlier = {**before.earlier, before.file: before.first_event} if before else {}
    earlier |= {file.name: file.first_event for file in index.files[: at + 1]}
    first_event = earlier.pop(place.file)
    earlier = dict(list(earlier.items())[-REMEMBERED_FILES:])
    is_closed = is_end and last.is_closed
    gtids = str(index.executed(number) | ahead) if index.has_gtids else ""
    failovers = before.failovers if before else 0
    mark = Checkpoint(
        VERSION, table, *place, first_event, is_closed, earlier, gtids or None, failovers, filters
    )
    return json.dumps(mark._asdict()).encode()


def _parse(stored: bytes | str, subject: str, latest: int) -> Any:
    record = json.loads(stored)
    if record["version"] > latest:
        raise FormatError(f"the catalog's {subject} of a later format; upgrade binsearch")
    return record


def read_checkpoint(stored: bytes | str) -> Checkpoint:
    return Checkpoint(**_parse(stored, "binlog checkpoint is", VERSION))


def is_of_another_server(index: Index, mark: Checkpoint) -> bool:
    """With GTIDs, by which a replica's log can take its place."""
    ids = {file.first_event[SERVER_ID_DIGITS] for file in index.files}
    return bool(mark.gtids) and mark.first_event[SERVER_ID_DIGITS] not in ids


def resume(index: Index, mark: Checkpoint, start: Where | None) -> int | None:
    """The first transaction that is not stored yet. None if the whole log is older."""
    names = [file.name for file in index.files]
    known = {**mark.earlier, mark.file: mark.first_event}
    for file in index.files:
        if known.get(file.name, file.first_event) != file.first_event:
            raise ArgumentError(
                f"{mark.table} was exported from another log with a file named {file.name}; "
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
    missing = (done := mark.place.gtids) and index.files[0].previous_gtids - done
    raise ArgumentError(
        f"{mark.table} was exported up to {mark.file}:{mark.offset}, and the log begins with "
        f"{names[0]}, so {f'the GTIDs {missing}' if missing else 'changes'} between them would be "
        f"lost; include {mark.file}, or accept the gap with a start of {names[0]}:4"
    )


def read_starts(catalog: Catalog) -> dict[str, Any]:
    """Where tables with no checkpoint yet begin: one that a kill leaves out must notice a gap.

    One record in the kv serves for all of a run's new tables, which saves a commit for each.
    """
    stored = {key: catalog.kv.get(key) for key in list(catalog.kv) if key.startswith(STARTS)}
    return {key: json.loads(text) for key, text in stored.items() if text}  # unless just removed


def add_start(catalog: Catalog, tables: list[str], index: Index, number: int) -> dict[str, Any]:
    key = f"{STARTS}{uuid.uuid4()}"
    record = {
        "checkpoint": checkpoint_at(index, "", number, None, GtidSet()).decode(),
        "tables": tables,
    }
    catalog.kv[key] = json.dumps(record).encode()
    return {key: record}


def covered(catalog: Catalog) -> list[Any]:
    """The values of `table` for which an export has run to its end."""
    stored = catalog.kv.get(COVERED)
    return list(_parse(stored, "list of exports is", 1)["tables"]) if stored else []


def note_covered(catalog: Catalog, table: list[str] | None) -> None:
    if table not in (known := covered(catalog)):
        catalog.kv[COVERED] = json.dumps({"version": 1, "tables": [*known, table]}).encode()


def _to_json(table: Definition | None) -> Any:
    return table and {**table._asdict(), "columns": [each._asdict() for each in table.columns]}


def _from_json(table: Any) -> Definition | None:
    if table is None:
        return None
    columns = (each | {"arguments": tuple(each["arguments"])} for each in table["columns"])
    return Definition(tuple(ColumnDef(**each) for each in columns), table["charset"])


def _dumped(engine: Engine, name: Name) -> Definition | None:
    return next(filter(None, engine.dump.find(name)), None)


class Definitions:
    """The tables' definitions at the start of each file, for when their DDL has been purged.

    They stay true however far each table has come, so they lie in the kv, apart from checkpoints.
    """

    def __init__(self, catalog: Catalog, engine: Engine) -> None:
        self._kv, self._engine = catalog.kv, engine
        self._dump = hashlib.sha256(engine.dump_text.encode(errors="replace")).hexdigest()[:16]
        self._dumps: dict[int, str] = {}  # each file whose start is known, and the dump used then
        self._tables: dict[Name, History] = {}
        file = engine.files[0]
        numbered = NUMBERED.fullmatch(file.name)
        self._first = int(numbered[2]) if numbered else None
        self._key = f"binlog/{file.number_at(SERVER_ID, 4)}/{numbered[1] if numbered else ''}"
        self._stored = self._kv.get(self._key)
        if not self._stored:
            return
        stored = _parse(self._stored, "table definitions are", DEFINITIONS_VERSION)
        self._dumps = dict(stored["files"])
        for database, table, history in stored["tables"]:
            self._tables[database, table] = {file: _from_json(each) for file, each in history}

    def applied(self) -> Engine:
        """The log, with the definitions that held where it begins."""
        engine, first = self._engine, self._first or 0
        known = {
            name: history[max(earlier)]
            for name, history in self._tables.items()
            if (earlier := [file for file in history if file <= first])
        }
        if not known:
            return engine
        if first not in self._dumps:  # files were skipped: all we know is where the dump is stale
            known = {
                name: None
                for name, table in known.items()
                if not (table and (dumped := _dumped(engine, name)) and table.may_be(dumped))
            }
        resumed = engine.starting_with(known)
        if self._dumps.get(first, self._dumps[max(self._dumps)]) == self._dump:
            return resumed
        # Another dump than before serves for the tables that what we remember does not fit.
        for table in (survey := engine.survey()).maps:
            for version in resumed.versions(table, survey):
                if not version.has_names:
                    known.pop((version.table.database, version.table.table), None)
        return engine.starting_with(known)

    def store(self, engine: Engine) -> None:
        """Adds the definitions that each file of the log ends with."""
        if self._first is None:
            return
        index, schema = engine.index, engine.schema
        ends = index.firsts[1:] if index.files[-1].is_closed else index.firsts[1:-1]
        epochs = dict(enumerate(np.searchsorted(index.with_ddl, ends).tolist(), self._first + 1))
        changed = {name for name, transitions in schema.transitions.items() if transitions}
        for name in changed | self._tables.keys() if epochs else ():
            stored = self._tables.get(name, {})
            history = {file: each for file, each in stored.items() if file <= self._first}
            for file, epoch in epochs.items():
                table = schema.at(name, epoch)
                if table != history[max(history)] if history else table or _dumped(engine, name):
                    history[file] = table
            history |= {file: each for file, each in stored.items() if file > max(epochs)}
            if history:
                self._tables[name] = history
        self._dumps |= dict.fromkeys(epochs, self._dump)
        tables = [
            [*name, [[file, _to_json(table)] for file, table in sorted(history.items())]]
            for name, history in sorted(self._tables.items())
        ]
        record = {
            "version": DEFINITIONS_VERSION,
            "files": sorted(self._dumps.items()),
            "tables": tables,
        }
        if tables and (text := json.dumps(record).encode()) != self._stored:
            self._kv[self._key] = text
