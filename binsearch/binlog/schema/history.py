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
from ..decode.events import Server
from . import alterations, definitions
from .definitions import Definition
from .dump import IMPOSSIBLE, Timeline, Transition, place_dump
from .effects import Effect, read_effects
from .statements import Statement
from .tokenizer import Name, NotUnderstood, statements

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

    def find(self, name: Name) -> list[Definition | None]:
        """The table's entries: the one with its database first, and then the one without."""
        return [self.tables[each] for each in (name, ("", name[1])) if each in self.tables]


def read_dump(text: str) -> Dump:
    schema = Schema({})
    database = next(iter(DUMP_HEADER.findall(text)), "")
    shown: set[Definition | None] = set()
    for sql in DUMPED.findall(ROUTINES.sub("", text)):
        with suppress(NotUnderstood):
            for tokens in statements(sql):
                database = tokens.name() if tokens.take("USE") else database
                for effect in read_effects(tokens, database):
                    schema.apply(effect)
                    if effect.op == "create" and SHOWN_BY_SERVER in sql:
                        shown.add(schema.at(effect.name, 0))
    last = {name: schema.at(name, 0) for name in schema._versions}
    tables = {name: own.as_dumped() if own and own in shown else own for name, own in last.items()}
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
    first: dict[Name, Timeline] = {name: [table] for name, table in tables.items()}
    schema = Schema(known | first, logged, unchanged, server)
    if tables:
        placed = {name: place_dump(tables[name], schema.transitions[name]) for name in tables}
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
        self.transitions: dict[Name, list[Transition]] = defaultdict(list)
        self._timelines = timelines
        self._versions = {name: [(0, next(iter(own), None))] for name, own in timelines.items()}
        self._databases = dict(databases)
        self._new_databases: set[str] = set()  # all of whose tables the log has seen made
        self._server = server
        self._statement: Statement | None = None  # the one in hand
        self._epoch = 0
        for own in logged:
            self._epoch += 1
            for statement in own:
                if statement.defines_tables:
                    self._apply_logged(statement)

    def at(self, name: Name, epoch: int) -> Definition | None:
        versions = self._versions.get(name, [(0, None)])
        return versions[bisect_right(versions, epoch, key=lambda version: version[0]) - 1][1]

    def at_end(self) -> tuple[dict[Name, Definition | None], Dump]:
        """The tables after the whole log, and a dump that has just the databases."""
        tables = {name: versions[-1][1] for name, versions in self._versions.items()}
        return tables, Dump({}, dict(self._databases))

    def why_unused(self, dump: Dump, name: Name) -> str:
        """Why the dump gives nothing for a table in a part of the log."""
        if not (dumped := dump.find(name)):
            return "it has no CREATE TABLE statement of that name"
        if not dumped[0]:
            return "its CREATE TABLE statement is not understood"
        own = self.transitions.get(name, [])
        for transition in own:
            if transition.kind == "unknown" and (statement := transition.statement):
                return f"{statement.text[:80]!r} at {statement.position} is not understood"
        if not self._timelines.get(name):
            return "its definition contradicts the log's DDL, at whatever moment it was made"
        places = [str(each.statement.position) for each in own if each.statement]
        between = " to ".join(dict.fromkeys(places[:1] + places[-1:]))
        return f"it does not show the columns on every side of the log's DDL at {between}"

    def _note(self, name: Name, transition: Transition, result: Definition | None = None) -> None:
        lowered = (name[0].lower(), name[1].lower())
        if lowered != name and lowered in self._versions:  # on some servers, the same table
            self._note(lowered, Transition("unknown"))
        self.transitions[name].append(transition._replace(statement=self._statement))
        timeline, count = self._timelines.get(name, []), len(self.transitions[name])
        if count < len(timeline) and (told := timeline[count]):
            result = told.completed_by(result) if result else told
        self._versions.setdefault(name, [(0, None)]).append((self._epoch, result))

    def _apply_logged(self, statement: Statement) -> None:
        self._statement = statement
        try:
            for effect in statement.effects():
                self.apply(effect)
        except NotUnderstood:
            for name in list(self._versions):
                if statement.may_name(".".join(name)):
                    self._note(name, Transition("unknown"))

    def apply(self, effect: Effect) -> None:
        if not effect.name[1]:
            self._apply_to_database(effect)
        elif effect.op == "create":
            self._create(effect)
        elif effect.op == "alter":
            self._alter(effect)
        elif effect.op in ("drop", "rename"):
            moved = self.at(effect.name, self._epoch)
            self._note(effect.name, Transition("dropped"))
            if effect.other:
                self._note(effect.other, Transition("created", moved), moved)

    def _apply_to_database(self, effect: Effect) -> None:
        name, charset = effect.name[0], self._statement.server_charset if self._statement else None
        if effect.op == "drop":
            for table in [table for table in self._versions if table[0] == name]:
                self._note(table, Transition("dropped"))
            self._databases.pop(name, None)
        elif effect.may_exist and (name in self._databases or name not in self._new_databases):
            return
        else:
            earlier = self._databases.get(name) if effect.op == "alter" else charset
            self._databases[name] = definitions.read_charset(effect.clauses[0], earlier, charset)
        if effect.op != "alter":
            self._new_databases.add(name)

    def _create(self, effect: Effect) -> None:
        """IF NOT EXISTS is logged whether or not it did anything."""
        name, past = effect.name, self.transitions[effect.name]
        is_new = name[0] in self._new_databases or not self._epoch
        is_absent = past[-1].kind == "dropped" if past else is_new
        if effect.may_exist and not is_absent:
            return
        table = None
        if effect.other:
            table = self.at(effect.other, self._epoch)
        else:
            with suppress(NotUnderstood):
                table = definitions.create(effect.clauses[0], self._databases.get(name[0]))
        self._note(name, Transition("created", table), table)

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

    def _alter(self, effect: Effect) -> None:
        name = effect.name
        change = alterations.read_alteration(
            effect.clauses, self._databases.get(name[0]), self._conversion_default(name)
        )
        table = self.at(name, self._epoch)
        try:
            table = alterations.apply(table, change) if table and table.columns else table
        except definitions.DoesNotApply:
            table = IMPOSSIBLE
        self._note(name, Transition("altered", alteration=change), table)
