"""Each table's definition through time, from a dump and from the log's own statements.

An epoch counts the log's transactions that hold DDL, up to and including one's own.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from contextlib import suppress

from ..errors import FormatError
from . import _definitions
from ._definitions import Definition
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


class Schema:
    def __init__(self, dump: str) -> None:
        self._versions: dict[Name, list[tuple[int, Definition | None]]] = defaultdict(list)
        self._databases: dict[str, str | None] = {}
        self._absent: dict[Name, bool] = {}
        self._new_databases: set[str] = set()  # all of whose tables the log has seen made
        self._epoch = 0
        self._dumped: dict[Name, Definition] = {}
        database = next(iter(DUMP_HEADER.findall(dump)), "")
        for sql in DUMPED.findall(ROUTINES.sub("", dump)):
            with suppress(NotUnderstood):
                for words in statements(sql):
                    database = words.name() if words.take("USE") else database
                    self._take(words, database, None)
        self._dumped = {
            name: last for name, versions in self._versions.items() if (last := versions[-1][1])
        }
        self._versions.clear()
        self._absent.clear()
        self._new_databases.clear()
        self._databases.clear()  # they may have had another default when the log was written
        if dump and not self._dumped:
            raise FormatError("schema= holds no CREATE TABLE statement that binsearch understands")

    def _own(self, name: Name) -> list[tuple[int, Definition | None]]:
        """A dump that names no database speaks for each."""
        if name not in self._versions:
            self._versions[name] = [(0, self._dump_of(name))]
        return self._versions[name]

    def _dump_of(self, name: Name) -> Definition | None:
        return self._dumped.get(name) or self._dumped.get(("", name[1]))

    def at(self, name: Name, epoch: int) -> Definition | None:
        versions = self._own(name)
        return versions[bisect_right(versions, epoch, key=lambda version: version[0]) - 1][1]

    def _set(self, name: Name, definition: Definition | None, is_absent: bool = False) -> None:
        self._absent[name] = is_absent
        self._forget_spelled_otherwise(name)
        self._own(name).append((self._epoch, definition))

    def _forget_spelled_otherwise(self, name: Name) -> None:
        """On some servers, a name in another case is the same table."""
        lowered = (name[0].lower(), name[1].lower())
        if lowered != name and (lowered in self._versions or self._dump_of(lowered)):
            self._own(lowered).append((self._epoch, None))

    def _replace(self, name: Name, definition: Definition | None) -> None:
        """For another table of the same name. A dump could show either, so it no longer counts."""
        self._doubt_dump(name)
        self._set(name, definition)

    def _is_from_dump(self, name: Name) -> bool:
        first = self._own(name)[0]
        return first[1] is not None or (
            self._dump_of(name) is not None and self._own(name)[-1][1] is self._dump_of(name)
        )

    def _doubt_dump(self, name: Name) -> None:
        if self._is_from_dump(name):
            self._versions[name] = [(0, None)]

    def take(self, statement: Statement, epoch: int) -> None:
        self._epoch = epoch
        if not statement.defines_tables:
            return
        try:
            for words in statements(statement.portable_text):
                self._take(words, statement.database, statement.server_charset)
        except NotUnderstood:
            known = {
                *self._versions,
                *((name[0] or statement.database, name[1]) for name in self._dumped),
            }
            for name in known:
                if statement.mentions(name[1]):
                    self._replace(name, None)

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
                self._set(each.table(database), None, is_absent=True)
        elif verb == "RENAME":
            for each in words.split(","):
                old = each.table(database)
                each.take("TO")
                self._rename(old, each.table(database))
        elif verb == "ALTER":
            self._alter(words.table(database), words, database)
        else:
            self._create(words.table(database), words, database, bool(condition))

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
                self._set(table, None, is_absent=True)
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
        is_absent = self._absent.get(name, name[0] in self._new_databases or self._epoch == 0)
        if may_exist and not is_absent:
            return
        self._absent[name] = False
        if words.take("LIKE"):
            self._replace(name, self.at(words.table(database), self._epoch))
        else:
            self._replace(name, _definitions.create(words, self._databases.get(name[0])))

    def _rename(self, old: Name, new: Name) -> None:
        moved = None if self._is_from_dump(old) else self.at(old, self._epoch)
        self._replace(old, None)
        self._absent[old] = True
        self._replace(new, moved or self._dump_of(new))

    def _alter(self, name: Name, words: Words, database: str) -> None:
        clauses, new_name = [], name
        for clause in words.split(","):
            if clause.peek() == "RENAME" and clause.peek(1) not in ("COLUMN", "INDEX", "KEY"):
                clause.take("RENAME TO", "RENAME AS", "RENAME")
                new_name = clause.table(database)
            else:
                clauses.append(clause)
        before, dumped = self.at(name, self._epoch), self._dump_of(name)
        try:
            after, should_differ = _definitions.alter(before, clauses) if before else (None, False)
            was_done = should_differ and after == before
        except _definitions.DoesNotApply:
            after, was_done = None, True
        if was_done and dumped and before == dumped and self._is_from_dump(name):
            self._doubt_dump(name)  # since it was made after this
            after = dumped
        self._set(name, after)
        if new_name != name:
            self._rename(name, new_name)
