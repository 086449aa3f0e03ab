"""What a catalog remembers of the tables' definitions, for when their DDL has been purged.

Servers purge whole files, so it is kept for the start of each file. It stays true however far
each table has been exported, which lets it lie in the catalog's kv, apart from the checkpoints.
"""

import hashlib
import json
from typing import Any

import numpy as np

from ...catalog import Catalog
from ...errors import FormatError
from ..reader.engine import Engine
from ..reader.files import NUMBERED
from ..schema.definitions import Defined, Definition
from ..schema.tokenizer import Name

VERSION = 1
SERVER_ID = 9  # its offset in a file

History = dict[int, Definition | None]  # by the number of the first file that began with it


def _to_json(table: Definition | None) -> Any:
    return table and {**table._asdict(), "columns": [each._asdict() for each in table.columns]}


def _from_json(table: Any) -> Definition | None:
    if table is None:
        return None
    columns = (each | {"arguments": tuple(each["arguments"])} for each in table["columns"])
    return Definition(tuple(Defined(**each) for each in columns), table["charset"])


def _dumped(engine: Engine, name: Name) -> Definition | None:
    return next(filter(None, engine.dump.find(name)), None)


class Definitions:
    def __init__(self, catalog: Catalog, engine: Engine) -> None:
        self._kv, self._engine = catalog.kv, engine
        self._dump = hashlib.sha256(engine.dump_text.encode(errors="replace")).hexdigest()[:16]
        self._dumps: dict[int, str] = {}  # each file whose start is known, and the dump used then
        self._tables: dict[Name, History] = {}
        file = engine.files[0]
        numbered = NUMBERED.fullmatch(file.name)
        self._first = int(numbered[2]) if numbered else None
        server = int.from_bytes(file.contents.read(SERVER_ID, 4), "little")
        self._key = f"binlog/{server}/{numbered[1] if numbered else ''}"
        self._stored = self._kv.get(self._key)
        if self._stored:
            self._read(json.loads(self._stored))

    def _read(self, stored: Any) -> None:
        if stored["version"] > VERSION:
            raise FormatError(
                "the catalog's table definitions are of a later format; upgrade binsearch"
            )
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
        for maps in engine.survey().maps.values():
            for key, file in maps.items():
                version = resumed.version(file, *key)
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
        record = {"version": VERSION, "files": sorted(self._dumps.items()), "tables": tables}
        if tables and (text := json.dumps(record).encode()) != self._stored:
            self._kv[self._key] = text
