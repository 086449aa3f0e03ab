"""Each table's definition through time, from a dump and from the log's own statements.

An epoch counts the log's transactions that hold DDL, up to and including one's own.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ..errors import FormatError
from . import _alterations, _definitions
from ._definitions import Definition
from ._dump import IMPOSSIBLE, Happening, Timeline, place_dump
from ._statements import Statement
from ._words import NotUnderstood, Words, statements

Name = tuple[str, str]
DUMPED = re.compile(
    r"""(?:^|(?<=;))[ \t]*(?:USE|CREATE\s+(?:OR\s+REPLACE\s+)?(?:TABLE|DATABASE|SCHEMA))\b"""
    r"""(?:--[ \t][^\n]*|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`|[^;])*+""",
    re.IGNORECASE | re.MULTILINE | re.DOTALL,
)
ROUTINES = re.compile(r"^DELIMITER (?!;\s*$).*?^DELIMITER ;\s*$", re.MULTILINE | re.DOTALL)
DUMP_HEADER = re.compile(r"^-- Host: .*\bDatabase: (.+?)\s*$", re.MULTILINE)


def read_dump(text: str) -> dict[Name, Definition]:
    """A dump that names no database has "" in its place."""
    schema = Schema({})
    database = next(iter(DUMP_HEADER.findall(text)), "")
    for sql in DUMPED.findall(ROUTINES.sub("", text)):
        with suppress(NotUnderstood):
            for words in statements(sql):
                database = words.name() if words.take("USE") else database
                schema._take(words, database, None)
    tables = {
        name: last for name, versions in schema._versions.items() if (last := versions[-1][1])
    }
    if text and not tables:
        raise FormatError("schema= holds no CREATE TABLE statement that binsearch understands")
    return tables


def follow(dump: Mapping[Name, Definition], logged: Sequence[Sequence[Statement]]) -> Schema:
    """A first run, as if the dump came before the log, learns what happens to each table."""
    schema = Schema({name: [table] for name, table in dump.items()}, logged)
    if dump:
        schema = Schema(
            {name: place_dump(table, schema.happenings[name]) for name, table in dump.items()},
            logged,
        )
    return schema


class Schema:
    """Timelines give some tables' definitions at first, and after each thing that happens."""

    def __init__(
        self, timelines: Mapping[Name, Timeline], logged: Sequence[Sequence[Statement]] = ()
    ) -> None:
        self.happenings: dict[Name, list[Happening]] = defaultdict(list)
        self._timelines = timelines
        self._versions = {name: [(0, timeline[0])] for name, timeline in timelines.items()}
        self._databases: dict[str, str | None] = {}
        self._new_databases: set[str] = set()  # all of whose tables the log has seen made
        self._epoch = 0
        for own in logged:
            self._epoch += 1
            for statement in own:
                self._take_statement(statement)

    def at(self, name: Name, epoch: int) -> Definition | None:
        versions = self._versions.get(name, [(0, None)])
        return versions[bisect_right(versions, epoch, key=lambda version: version[0]) - 1][1]

    def _note(self, name: Name, happening: Happening, result: Definition | None = None) -> None:
        lowered = (name[0].lower(), name[1].lower())
        if lowered != name and lowered in self._versions:  # on some servers, the same table
            self._note(lowered, Happening("unknown"))
        self.happenings[name].append(happening)
        told = self._timelines.get(name, [])[len(self.happenings[name]) :][:1]
        self._versions.setdefault(name, [(0, None)]).append(
            (self._epoch, (told and told[0]) or result)
        )

    def _take_statement(self, statement: Statement) -> None:
        try:
            for words in statements(statement.portable_text) if statement.defines_tables else ():
                self._take(words, statement.database, statement.server_charset)
        except NotUnderstood:
            for name in list(self._versions):
                if statement.may_name(*name):
                    self._note(name, Happening("unknown"))

    def _take(self, words: Words, database: str, server_charset: str | None) -> None:
        verb = words.take("CREATE OR REPLACE", "CREATE", "ALTER", "DROP", "RENAME")
        while words.take("ONLINE", "OFFLINE", "IGNORE"):
            pass
        kind = words.take("TABLES", "TABLE", "DATABASE", "SCHEMA")
        condition = words.take("IF NOT EXISTS", "IF EXISTS")
        if not verb or not kind:
            return
        if kind in ("DATABASE", "SCHEMA"):
            self._take_database(words, verb, database, server_charset, bool(condition))
        elif verb == "DROP":
            for each in words.split(","):
                self._note(each.table(database), Happening("dropped"))
        elif verb == "RENAME":
            for each in words.split(","):
                old = each.table(database)
                each.take("TO")
                self._rename(old, each.table(database))
        elif verb == "ALTER":
            self._alter(words.table(database), words, database)
        else:
            name = words.table(database)
            if verb != "CREATE":
                self._note(name, Happening("dropped"))
            self._create(name, words, database, bool(condition))

    def _take_database(
        self, words: Words, verb: str, current: str, charset: str | None, may_exist: bool
    ) -> None:
        is_named = verb != "ALTER" or words.peek() not in (
            "DEFAULT",
            "CHARACTER",
            "CHARSET",
            "COLLATE",
        )
        name = words.name() if is_named else current
        if verb in ("DROP", "CREATE OR REPLACE"):
            for table in [table for table in self._versions if table[0] == name]:
                self._note(table, Happening("dropped"))
        is_new = not may_exist or (name in self._new_databases and name not in self._databases)
        if verb == "DROP":
            self._databases.pop(name, None)
        elif is_new:
            earlier = self._databases.get(name) if verb == "ALTER" else charset
            self._databases[name] = _definitions.read_charset(words, earlier)
        if verb == "DROP" or (is_new and verb != "ALTER"):
            self._new_databases.add(name)

    def _create(self, name: Name, words: Words, database: str, may_exist: bool) -> None:
        """IF NOT EXISTS is logged whether or not it did anything."""
        past = self.happenings[name]
        is_absent = (
            past[-1].kind == "dropped"
            if past
            else name[0] in self._new_databases or not self._epoch
        )
        if may_exist and not is_absent:
            return
        table = None
        try:
            if words.take("LIKE"):
                table = self.at(words.table(database), self._epoch)
            else:
                table = _definitions.create(words, self._databases.get(name[0]))
        except NotUnderstood:
            pass
        self._note(name, Happening("created", table), table)

    def _rename(self, old: Name, new: Name) -> None:
        moved = self.at(old, self._epoch)
        self._note(old, Happening("dropped"))
        self._note(new, Happening("created", moved), moved)

    def _alter(self, name: Name, words: Words, database: str) -> None:
        if words.take("WAIT", "NOWAIT") == "WAIT":
            words.skip()
        clauses, new_name = [], name
        for clause in words.split(","):
            if clause.peek() == "RENAME" and clause.peek(1) not in ("COLUMN", "INDEX", "KEY"):
                clause.take("RENAME TO", "RENAME AS", "RENAME")
                new_name = clause.table(database)
            else:
                clauses.append(clause)
        change, table = _alterations.read_alteration(clauses), self.at(name, self._epoch)
        try:
            table = _alterations.apply(table, change) if table and table.columns else table
        except _definitions.DoesNotApply:
            table = IMPOSSIBLE
        self._note(name, Happening("altered", alteration=change), table)
        if new_name != name:
            self._rename(name, new_name)
