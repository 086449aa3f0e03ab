"""Statements that stop a script on a server where it would leave other rows than the log's.

Only that server knows its rows, triggers and foreign keys, so the script asks it. SIGNAL needs a
stored program, so a guard fails by setting sql_mode to its message, which the error then quotes.
"""

from collections.abc import Collection, Iterable

from ..decode import table_map as stored
from ..schema.shapes import literal, requiring
from ..schema.tokenizer import Name

INSERT, UPDATE, DELETE, DELETE_FROM_PARENT = range(4)  # as in csrc/binlog/rows.h
KEYS_IGNORED, KEYS_FOLLOWED, KEYS_LOGGED = range(3)  # likewise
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
ROUNDING = (
    "SELECT CONCAT('binsearch: this column no longer has the type or digits that the log has: ', "
    "TABLE_NAME, '.', COLUMN_NAME) FROM information_schema.COLUMNS "
    "WHERE TABLE_SCHEMA = {} AND TABLE_NAME = {} AND ({})"
)
OTHER_TYPE = (
    "COLUMN_NAME = {} AND (DATA_TYPE <> '{}' "
    "OR COALESCE(/*!50604 DATETIME_PRECISION, */ NUMERIC_SCALE, 0) < {})"
)
ROUNDED_TYPES = {
    stored.DECIMAL: "decimal",
    stored.DOUBLE: "double",
    **dict.fromkeys([stored.TIME, stored.OLD_TIME], "time"),
    **dict.fromkeys([stored.DATETIME, stored.OLD_DATETIME], "datetime"),
    **dict.fromkeys([stored.TIMESTAMP, stored.OLD_TIMESTAMP], "timestamp"),
}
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
REFERRED_TO = "(REFERENCED_TABLE_SCHEMA, REFERENCED_TABLE_NAME)"


def _quoting(column: str) -> str:
    return f"'`', REPLACE({column}, '`', '``'), '`'"


# Gives the text of a query that counts the rows which refer to a missing row, by the keys chosen.
ORPHANS = (
    "SELECT CONCAT('SELECT ', COALESCE(GROUP_CONCAT(term SEPARATOR ' + '), '0'), "
    "' INTO @binsearch_orphans') FROM (SELECT CONCAT('(SELECT COUNT(*) FROM ', "
    f"{_quoting('TABLE_SCHEMA')}, '.', {_quoting('TABLE_NAME')}, ' c WHERE ', "
    f"GROUP_CONCAT('c.', {_quoting('COLUMN_NAME')}, ' IS NOT NULL AND ' SEPARATOR ''), "
    f"'NOT EXISTS (SELECT 1 FROM ', {_quoting('REFERENCED_TABLE_SCHEMA')}, '.', "
    f"{_quoting('REFERENCED_TABLE_NAME')}, ' p WHERE ', GROUP_CONCAT('p.', "
    f"{_quoting('REFERENCED_COLUMN_NAME')}, ' = c.', {_quoting('COLUMN_NAME')} SEPARATOR ' AND '), "
    "'))') term FROM information_schema.KEY_COLUMN_USAGE WHERE "
    "REFERENCED_TABLE_NAME IS NOT NULL AND ({}) GROUP BY TABLE_SCHEMA, TABLE_NAME, "
    "CONSTRAINT_NAME, REFERENCED_TABLE_SCHEMA, REFERENCED_TABLE_NAME) terms"
)

ChangeKind = tuple[Name, int, int]  # a table, an operation, and what foreign keys did


def _tuples(rows: Iterable[tuple[str, ...]]) -> str:
    return ", ".join(f"({', '.join(map(literal, row))})" for row in sorted(set(rows)))


def _refusing(query: str) -> str:
    return f"SET sql_mode = COALESCE(REPLACE(({query} LIMIT 1), ',', ' '), @@sql_mode);"


def _keyed_tables(kinds: Collection[ChangeKind], *operations: int) -> list[Name]:
    return sorted(name for name, own, keys in kinds if keys == KEYS_FOLLOWED and own in operations)


def against_rounding(tables: Iterable[stored.TableMap]) -> list[str]:
    """Strict mode stops at a value that is cut short, but not at one that is rounded."""
    queries = set()
    for table in tables:
        tests = [
            OTHER_TYPE.format(literal(column.name), ROUNDED_TYPES[column.type], column.scale)
            for column in table.columns
            if column.name and column.type in ROUNDED_TYPES
        ]
        if tests:
            names = literal(table.database), literal(table.table)
            queries.add(ROUNDING.format(*names, " OR ".join(tests)))
    return list(map(_refusing, sorted(queries)))


def against_triggers(kinds: Collection[ChangeKind], undo: bool, on_conflict: str) -> list[str]:
    verbs = VERBS[::-1] if undo else VERBS
    run = {(name, verbs[own]) for name, own, _ in kinds if own <= DELETE}
    # A key that is taken turns an insert into an update, and a missing row does the reverse.
    others = {"skip": {"INSERT": "UPDATE"}, "overwrite": {"INSERT": "UPDATE", "UPDATE": "INSERT"}}
    run |= {(name, others.get(on_conflict, {}).get(verb, verb)) for name, verb in run}
    fired = _tuples((*name, verb) for name, verb in run)
    return [_refusing(TRIGGERS.format(fired))] if fired else []


def against_cascades(kinds: Collection[ChangeKind], is_one_table: bool) -> list[str]:
    """Undoing one table's inserts deletes rows that other tables may have come to refer to."""
    deleted = _keyed_tables(kinds, DELETE, *[INSERT] * is_one_table)
    rules = [(LOSING_DELETES, deleted), (LOSING_UPDATES, _keyed_tables(kinds, UPDATE))]
    queries = [CASCADES.format(rule, _tuples(parents)) for rule, parents in rules if parents]
    queries += [
        UNSEEN_KEYS.format(*map(literal, name)) for name in _keyed_tables(kinds, DELETE_FROM_PARENT)
    ]
    return list(map(_refusing, queries))


def against_later_children(kinds: Collection[ChangeKind]) -> tuple[list[str], list[str]]:
    """What goes before an undo's transaction, and what goes before its COMMIT.

    Deleting an inserted row could cascade to rows that came to refer to it later. Where the server
    has such a key, @binsearch_checks is 0: deletes then follow no key, and must leave no orphan.
    Nor may the changes whose cascades are logged, which follow no key either.
    """
    parents = _tuples(_keyed_tables(kinds, INSERT))
    unchecked = _tuples(name for name, _, keys in kinds if keys == KEYS_LOGGED)
    if not parents and not unchecked:
        return [], []
    chosen = [f"NOT @binsearch_checks AND {REFERRED_TO} IN ({parents})"] * bool(parents)
    for side in (REFERRED_TO, "(TABLE_SCHEMA, TABLE_NAME)") if unchecked else ():
        chosen.append(f"{side} IN ({unchecked})")
    is_parent = f"{PARENT} IN ({parents})" if parents else "FALSE"
    before = [
        f"SET @binsearch_checks = NOT EXISTS (SELECT 1 FROM {KEYS} k "
        f"WHERE {LOSING_DELETES} AND {is_parent}), group_concat_max_len = 16777216;",
        f"SET @binsearch_sql = ({ORPHANS.format(' OR '.join(chosen))});",
        "PREPARE binsearch_orphans FROM @binsearch_sql;",
        "EXECUTE binsearch_orphans;",
        "SET @binsearch_earlier_orphans = @binsearch_orphans;",
    ]
    message = "conflict: a later row refers by a foreign key to a row that this undo deletes"
    message += " or a restored row to one that is gone" * bool(unchecked)
    check = requiring("@binsearch_orphans <= @binsearch_earlier_orphans", message)
    return before, ["EXECUTE binsearch_orphans;", check]
