"""Statements that stop a script on a server where it would leave other rows than the log's.

Only that server knows its triggers and foreign keys, so the script asks it.
"""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

INSERT, UPDATE, DELETE = range(3)  # as in csrc/binlog/rows.h
VERBS = ("INSERT", "UPDATE", "DELETE")
TRIGGERS = (
    "SELECT CONCAT('binsearch: the trigger ', TRIGGER_NAME, ' would fire again; drop it first') "
    "FROM information_schema.TRIGGERS "
    "WHERE (EVENT_OBJECT_SCHEMA, EVENT_OBJECT_TABLE, EVENT_MANIPULATION) IN ({})"
)
CASCADES = (
    "SELECT CONCAT('binsearch: the log lacks what ', CONSTRAINT_NAME, ' did to rows of ', "
    "TABLE_NAME, '; to undo the rest pass ignore_cascades') "
    "FROM information_schema.REFERENTIAL_CONSTRAINTS "
    "WHERE {} AND (UNIQUE_CONSTRAINT_SCHEMA, REFERENCED_TABLE_NAME) IN ({})"
)
# An update that cascades is taken back by the opposite one.
LOSING_RULES = {
    DELETE: "DELETE_RULE IN ('CASCADE', 'SET NULL')",
    UPDATE: "UPDATE_RULE = 'SET NULL'",
}


class Deed(NamedTuple):
    """A kind of change that a table had."""

    database: str
    table: str
    operation: int
    follows_keys: bool


def _literal(text: str) -> str:
    is_plain = re.fullmatch(r"[\w$ -]+", text, re.ASCII)
    return f"'{text}'" if is_plain else f"_utf8mb4 X'{text.encode().hex()}'"


def _tuples(rows: Iterable[tuple[str, ...]]) -> str:
    return ", ".join(f"({', '.join(map(_literal, row))})" for row in sorted(set(rows)))


def _refusing(query: str) -> str:
    """SIGNAL needs a stored program, but the error about a bad mode quotes any text."""
    return f"SET sql_mode = COALESCE(({query} LIMIT 1), @@sql_mode);"


def guards(deeds: Collection[Deed], undo: bool, ignore_cascades: bool) -> list[str]:
    verbs = VERBS[::-1] if undo else VERBS
    fired = _tuples((*deed[:2], verbs[deed.operation]) for deed in deeds)
    queries = [TRIGGERS.format(fired)] if fired else []
    for operation, rule in LOSING_RULES.items() if undo and not ignore_cascades else ():
        if parents := _tuples(deed[:2] for deed in deeds if deed[2:] == (operation, True)):
            queries.append(CASCADES.format(rule, parents))
    return list(map(_refusing, queries))
