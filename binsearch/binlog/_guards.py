"""Statements that stop a script on a server where it would leave other rows than the log's.

Only that server knows its triggers and foreign keys, so the script asks it.
"""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

INSERT, UPDATE, DELETE, DELETE_FROM_PARENT = range(4)  # as in csrc/binlog/rows.h
VERBS = ("INSERT", "UPDATE", "DELETE")
KEYS = "information_schema.REFERENTIAL_CONSTRAINTS"
PARENT = "(k.UNIQUE_CONSTRAINT_SCHEMA, k.REFERENCED_TABLE_NAME)"
ADVICE = "binsearch: pass ignore_cascades to undo only the logged rows; "
TRIGGERS = (
    "SELECT CONCAT('binsearch: drop this trigger first; it would fire again: ', TRIGGER_NAME) "
    "FROM information_schema.TRIGGERS "
    "WHERE (EVENT_OBJECT_SCHEMA, EVENT_OBJECT_TABLE, EVENT_MANIPULATION) IN ({})"
)
CASCADES = (
    f"SELECT CONCAT('{ADVICE}rows of ', k.CONSTRAINT_SCHEMA, '.', k.TABLE_NAME, "
    f"' may be lost through the key ', k.CONSTRAINT_NAME) FROM {KEYS} k "
    f"WHERE ({{}}) AND {PARENT} IN ({{}})"
)
UNSEEN_KEYS = (
    f"SELECT CONCAT('{ADVICE}a foreign key that is gone or hidden from this user referred to ', "
    f"{{1}}) FROM DUAL WHERE NOT EXISTS (SELECT 1 FROM {KEYS} k WHERE {PARENT} = ({{0}}, {{1}}))"
)
LOSING_DELETES = "k.DELETE_RULE IN ('CASCADE', 'SET NULL')"
# An update that cascades is taken back by the opposite one, unless it left a NULL on its way.
LOSING_UPDATES = (
    "k.UPDATE_RULE = 'SET NULL' OR k.UPDATE_RULE = 'CASCADE' AND (EXISTS (SELECT 1 FROM "
    "information_schema.STATISTICS s WHERE s.NULLABLE = 'YES' AND s.INDEX_NAME = "
    f"k.UNIQUE_CONSTRAINT_NAME AND (s.TABLE_SCHEMA, s.TABLE_NAME) = {PARENT}) OR EXISTS (SELECT 1 "
    f"FROM {KEYS} n WHERE n.UPDATE_RULE IN ('CASCADE', 'SET NULL') AND n.UNIQUE_CONSTRAINT_SCHEMA "
    "= k.CONSTRAINT_SCHEMA AND n.REFERENCED_TABLE_NAME = k.TABLE_NAME AND EXISTS (SELECT 1 FROM "
    f"{KEYS} m WHERE m.UPDATE_RULE = 'SET NULL')))"
)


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
    return f"SET sql_mode = COALESCE(REPLACE(({query} LIMIT 1), ',', ' '), @@sql_mode);"


def against_triggers(deeds: Collection[Deed], undo: bool) -> list[str]:
    verbs = VERBS[::-1] if undo else VERBS
    fired = _tuples(
        (*deed[:2], verbs[deed.operation]) for deed in deeds if deed.operation <= DELETE
    )
    return [_refusing(TRIGGERS.format(fired))] if fired else []


def against_cascades(deeds: Collection[Deed], is_one_table: bool) -> list[str]:
    """Undoing one table's inserts deletes rows that other tables may have come to refer to."""

    def tables(*operations: int) -> list[tuple[str, str]]:
        return sorted(
            deed[:2] for deed in deeds if deed.follows_keys and deed.operation in operations
        )

    deleted = tables(DELETE, INSERT) if is_one_table else tables(DELETE)
    rules = [(LOSING_DELETES, deleted), (LOSING_UPDATES, tables(UPDATE))]
    queries = [CASCADES.format(rule, _tuples(parents)) for rule, parents in rules if parents]
    queries += [UNSEEN_KEYS.format(*map(_literal, name)) for name in tables(DELETE_FROM_PARENT)]
    return list(map(_refusing, queries))
