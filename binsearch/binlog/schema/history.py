"""Each table's definition through time, from a dump and from the log's own statements.

An epoch counts the log's transactions that hold DDL, up to and including one's own.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from ..._runtime.messages import option
from ...errors import FormatError
from ..decode import charsets
from ..decode.server import Server
from . import alterations, definitions
from .definitions import Definition
from .dump import IMPOSSIBLE, Happening, Timeline, place_dump
from .statements import Statement
from .tokenizer import NotUnderstood, Words, statements

Name = tuple[str, str]
DUMPED = re.compile(
    r"""(?:^|(?<=;))[ \t]*(?:USE|CREATE\s+(?:OR\s+REPLACE\s+)?(?:TABLE|DATABASE|SCHEMA))\b"""
    r"""(?:--[ \t][^\n]*|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`|[^;])*+""",
    re.IGNORECASE | re.MULTILINE | re.DOTALL,
)
ROUTINES = re.compile(r"^DELIMITER (?!;\s*$).*?^DELIMITER ;\s*$", re.MULTILINE | re.DOTALL)
DUMP_HEADER = re.compile(r"^-- Host: .*\bDatabase: (.+?)\s*$", re.MULTILINE)
SHOWN_BY_SERVER = "\n) ENGINE="  # as SHOW CREATE TABLE ends its columns
DATABASE_DDL = r"(CREATE|ALTER|DROP)\b[^(]*?\b(DATABASE|SCHEMA)\b"
LATEST_MYSQL = Server(False, (9,))


class Dump(NamedTuple):
    """What schema= defines. A dump that names no database has "" in its place."""

    tables: dict[Name, Definition | None]  # None where the statement is not understood
    databases: dict[str, str | None]  # their character sets


def read_dump(text: str) -> Dump:
    schema = Schema({})
    tables: dict[Name, Definition | None] = {}
    database = next(iter(DUMP_HEADER.findall(text)), "")
    shown: set[Definition] = set()
    for sql in DUMPED.findall(ROUTINES.sub("", text)):
        with suppress(NotUnderstood):
            for words in statements(sql):
                database = words.name() if words.take("USE") else database
                schema._take(words, database)
                if SHOWN_BY_SERVER in sql and schema._last_created:
                    shown.add(schema._last_created)
    for name, versions in schema._versions.items():
        table = versions[-1][1]
        tables[name] = table.as_dumped() if table and table in shown else table
    if text and not any(tables.values()):
        raise FormatError(
            f"{option('schema')} holds no CREATE TABLE statement that binsearch understands"
        )
    return Dump(tables, schema._databases)


def follow(
    dump: Dump,
    logged: Sequence[Sequence[Statement]],
    at_start: Mapping[Name, Definition | None] = {},
    server: Server = LATEST_MYSQL,
) -> Schema:
    """A first run, as if the dump came before the log, learns what happens to each table.

    What is known of a table at the log's start takes the dump's place.
    """
    known = {name: [table] for name, table in at_start.items()}
    tables = {name: table for name, table in dump.tables.items() if table and name not in known}
    on_databases = [each for own in logged for each in own if each.begins(DATABASE_DDL)]
    unchanged = {
        name: charset
        for name, charset in dump.databases.items()
        if not any(each.database == name or each.mentions(name) for each in on_databases)
    }
    schema = Schema(
        known | {name: [table] for name, table in tables.items()}, logged, unchanged, server
    )
    if tables:
        placed = {
            name: place_dump(table, schema.happenings[name]) for name, table in tables.items()
        }
        schema = Schema(known | placed, logged, unchanged, server)
    return schema


class Schema:
    """Timelines give some tables' definitions at first, and after each thing that happens."""

    def __init__(
        self,
        timelines: Mapping[Name, Timeline],
        logged: Sequence[Sequence[Statement]] = (),
        databases: Mapping[str, str | None] = {},
        server: Server = LATEST_MYSQL,
    ) -> None:
        self.happenings: dict[Name, list[Happening]] = defaultdict(list)
        self._timelines = timelines
        self._versions = {name: [(0, next(iter(own), None))] for name, own in timelines.items()}
        self._databases = dict(databases)
        self._new_databases: set[str] = set()  # all of whose tables the log has seen made
        self._server = server
        self._statement: Statement | None = None  # the one in hand
        self._last_created: Definition | None = None
        self._epoch = 0
        for own in logged:
            self._epoch += 1
            for statement in own:
                self._take_statement(statement)

    def at(self, name: Name, epoch: int) -> Definition | None:
        versions = self._versions.get(name, [(0, None)])
        return versions[bisect_right(versions, epoch, key=lambda version: version[0]) - 1][1]

    def why_unplaced(self, name: Name) -> str:
        """Why the dump's definition of a table gives nothing for a part of the log."""
        own = self.happenings[name]
        for happening in own:
            if happening.kind == "unknown" and (statement := happening.statement):
                return f"{statement.text[:80]!r} at {statement.position} is not understood"
        if not self._timelines.get(name):
            return "its definition contradicts the log's DDL, at whatever moment it was made"
        places = [str(each.statement.position) for each in own if each.statement]
        between = " to ".join(dict.fromkeys(places[:1] + places[-1:]))
        return f"it does not show the columns on every side of the log's DDL at {between}"

    def _note(self, name: Name, happening: Happening, result: Definition | None = None) -> None:
        lowered = (name[0].lower(), name[1].lower())
        if lowered != name and lowered in self._versions:  # on some servers, the same table
            self._note(lowered, Happening("unknown"))
        self.happenings[name].append(happening._replace(statement=self._statement))
        timeline, count = self._timelines.get(name, []), len(self.happenings[name])
        if count < len(timeline) and (told := timeline[count]):
            result = told.completed_by(result) if result else told
        self._versions.setdefault(name, [(0, None)]).append((self._epoch, result))

    def _take_statement(self, statement: Statement) -> None:
        self._statement = statement
        try:
            for words in statements(statement.portable_text) if statement.defines_tables else ():
                self._take(words, statement.database)
        except NotUnderstood:
            for name in list(self._versions):
                if statement.may_name(*name):
                    self._note(name, Happening("unknown"))

    def _take(self, words: Words, database: str) -> None:
        verb = words.take("CREATE OR REPLACE", "CREATE", "ALTER", "DROP", "RENAME")
        while words.take("ONLINE", "OFFLINE", "IGNORE"):
            pass
        kind = words.take("TABLES", "TABLE", "DATABASE", "SCHEMA", "INDEX")
        condition = words.take("IF NOT EXISTS", "IF EXISTS")
        if not verb or not kind:
            return
        if kind == "INDEX":
            if verb == "DROP" and words.take_name("PRIMARY") and words.take("ON"):
                self._alter(words.table(database), Words(["DROP", "PRIMARY", "KEY"]), database)
        elif kind in ("DATABASE", "SCHEMA"):
            self._take_database(words, verb, database, bool(condition))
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

    def _take_database(self, words: Words, verb: str, current: str, may_exist: bool) -> None:
        charset = self._statement.server_charset if self._statement else None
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
            self._databases[name] = definitions.read_charset(words, earlier, charset)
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
            if words.peek_inside() == "LIKE":
                words = words.group()[0]
            if words.take("LIKE"):
                table = self.at(words.table(database), self._epoch)
            else:
                table = definitions.create(words, self._databases.get(name[0]))
        except NotUnderstood:
            pass
        self._note(name, Happening("created", table), table)
        self._last_created = table

    def _rename(self, old: Name, new: Name) -> None:
        moved = self.at(old, self._epoch)
        self._note(old, Happening("dropped"))
        self._note(new, Happening("created", moved), moved)

    def _conversion_default(self, name: Name) -> str | None:
        """CONVERT TO CHARACTER SET DEFAULT goes by the session's database in MySQL.

        MariaDB 10.11 goes by the table's. For its earlier versions, the two must agree.
        """
        own, statement = self._databases.get(name[0]), self._statement
        if not statement or (self._server.is_mariadb and self._server.version >= (10, 11)):
            return own
        if "collation_database" in statement.status:
            session = charsets.of_collation(statement.status["collation_database"])
        elif statement.database:
            session = self._databases.get(statement.database)
        else:
            session = statement.server_charset
        return session if session == own or not self._server.is_mariadb else None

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
        change = alterations.read_alteration(
            clauses, self._databases.get(name[0]), self._conversion_default(name)
        )
        table = self.at(name, self._epoch)
        try:
            table = alterations.apply(table, change) if table and table.columns else table
        except definitions.DoesNotApply:
            table = IMPOSSIBLE
        self._note(name, Happening("altered", alteration=change), table)
        if new_name != name:
            self._rename(name, new_name)
