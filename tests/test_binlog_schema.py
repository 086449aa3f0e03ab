"""Following a table's definition through DDL."""

import pytest

from binsearch.binlog import Position
from binsearch.binlog._schema import follow, read_dump
from binsearch.binlog._statements import Statement

DUMP = "CREATE TABLE t (a INT(11), b INT(11))"


def names_through(dump, *statements):
    """The table's column names before the statements, and after each."""
    logged = [[Statement(text, "db", {}, Position("log", 0))] for text in statements]
    schema = follow(read_dump(dump and f"USE db; {dump}"), logged)
    versions = (schema.at(("db", "t"), epoch) for epoch in range(len(statements) + 1))
    return [
        " ".join(column.name + "?" * (not column.type) for column in version.columns)
        if version and version.columns
        else None
        for version in versions
    ]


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
        ("ALTER TABLE t NOWAIT ADD x NATIONAL VARCHAR(3), ADD y LONG VARCHAR", "a b x y"),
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
        (["ALTER TABLE t ADD b INT", "ALTER TABLE t CHANGE x a INT"], ["x?", "x? b", "a b"]),
        (["ALTER TABLE t MODIFY b INT AFTER a"], [None, "a b"]),
        (["ALTER TABLE t MODIFY b INT FIRST"], ["a b", "b a"]),
        (["ALTER TABLE t DROP b, ADD b INT"], [None, "a b"]),
        (
            ["ALTER TABLE t MODIFY a INT UNSIGNED", "ALTER TABLE t MODIFY a INT"],
            ["a? b", "a? b", "a b"],
        ),
        (["ALTER TABLE t RENAME COLUMN a TO b, RENAME COLUMN b TO a"], [None, None]),
        (
            ["CREATE TABLE n LIKE t", "ALTER TABLE n ADD c INT", "RENAME TABLE t TO o, n TO t"],
            ["a b", "a b", "a b", "a b c"],
        ),
        (
            ["CREATE TABLE n LIKE t", "ALTER TABLE n ADD b INT", "RENAME TABLE t TO o, n TO t"],
            [None, None, None, "a b"],
        ),
        (["ALTER TABLE t FROB a"], [None, None]),
        (["DROP TABLE t", "CREATE TABLE IF NOT EXISTS t (x INT)"], ["a b", None, "x"]),
    ],
)
def test_a_dump_is_never_stale(statements, names):
    assert names_through(DUMP, *statements) == names
