"""Following a table's definition through DDL."""

import pytest

from binsearch.binlog import Position
from binsearch.binlog._schema import Schema
from binsearch.binlog._statements import Statement

DUMP = "CREATE TABLE t (a INT, b INT)"


def names_through(dump, *statements):
    """The table's column names before the statements, and after each."""
    schema = Schema(dump)
    for epoch, text in enumerate(statements, 1):
        schema.take(Statement(text, "db", {}, Position("log", 0)), epoch)
    versions = (schema.at(("db", "t"), epoch) for epoch in range(len(statements) + 1))
    return [version and " ".join(column.name for column in version.columns) for version in versions]


@pytest.mark.parametrize(
    ("statement", "names"),
    [
        ("ALTER TABLE t ADD c INT FIRST, DROP a, ADD INDEX i (b), ALGORITHM=COPY", "c b"),
        ("/* tool */ alter table `db`.`t` change a b int, change b a int", "b a"),
        ("ALTER TABLE t MODIFY a BIGINT COMMENT 'first, AFTER x' AFTER b", "b a"),
        ("ALTER TABLE t ADD (c INT, `key` INT), RENAME COLUMN a TO z", "z b c key"),
        ("ALTER TABLE t ADD COLUMN IF NOT EXISTS a INT, DROP IF EXISTS x", "a b"),
        ("/*!40000 ALTER TABLE t DROP b */", "a"),
        ("CREATE TABLE IF NOT EXISTS t (x INT)", "a b"),
        ("RENAME TABLE t TO old, other TO t", "x"),
        ("CREATE OR REPLACE TABLE t LIKE other", "x"),
        ("DROP TEMPORARY TABLE t", "a b"),
        ("DROP DATABASE db", None),
        ("ALTER TABLE t ADD SYSTEM VERSIONING", None),
        ("ALTER TABLE t DROP nothing", None),
    ],
)
def test_statements(statement, names):
    assert names_through("", DUMP, "CREATE TABLE other (x INT)", statement)[-1] == names


@pytest.mark.parametrize(
    ("statements", "names"),
    [
        (
            ["ALTER TABLE t CHANGE a z INT", "ALTER TABLE t MODIFY b INT NOT NULL"],
            ["a b", "z b", "z b"],
        ),
        (["ALTER TABLE t ADD b INT", "ALTER TABLE t CHANGE x a INT"], [None, None, "a b"]),
        (["ALTER TABLE t FROB a"], [None, None]),
        (["DROP TABLE t", "CREATE TABLE IF NOT EXISTS t (x INT)"], [None, None, "x"]),
    ],
)
def test_a_dump_is_never_stale(statements, names):
    assert names_through(DUMP, *statements) == names
