"""Following a table's definition through DDL."""

import pytest

from binsearch.binlog import Position
from binsearch.binlog.schema.history import follow, read_dump
from binsearch.binlog.schema.statements import Statement

DUMP = "CREATE TABLE t (a INT(11), b INT(11))"


def followed(dump, *statements):
    logged = [[Statement(text, "db", {}, Position("log", 0))] for text in statements]
    return follow(read_dump(dump and f"USE db; {dump}"), logged)


def names_through(dump, *statements):
    """The table's column names before the statements, and after each."""
    schema = followed(dump, *statements)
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
        ("CREATE OR REPLACE TABLE t (LIKE other)", "x"),
        ("ALTER TABLE t ADD c INT AFTER z, CHANGE a z INT", "z c b"),
        ("ALTER TABLE t ADD c INT AFTER a, CHANGE a z INT, CHANGE b a INT", "z a c"),
        ("ALTER TABLE t AUTOEXTEND_SIZE 4M, `page_compressed` = 1, CHECKSUM 1", "a b"),
        ("ALTER TABLE t DROP PARTITION p0, p1", "a b"),
        ("ALTER TABLE t ADD c INT, ORDER BY a, b DESC", "a b c"),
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
            ["a? b", "a b", "a b"],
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


def test_a_dump_among_many_alterations():
    statements = ["ALTER TABLE t DISABLE KEYS", "ALTER TABLE t MODIFY b INT"] * 400
    assert names_through(DUMP, *statements)[2:] == ["a b"] * 799


@pytest.mark.parametrize(
    ("statements", "reason"),
    [
        (["ALTER TABLE t FROB a"], "'ALTER TABLE t FROB a' at log:0 is not understood"),
        (["ALTER TABLE t MODIFY x INT"], "contradicts the log's DDL"),
    ],
)
def test_why_a_dump_has_no_place(statements, reason):
    assert reason in followed(DUMP, *statements).why_unused(read_dump(DUMP), ("db", "t"))


@pytest.mark.parametrize(
    ("statement", "has_key"),
    [
        ("DROP INDEX `PRIMARY` ON t", False),
        ("ALTER TABLE t DROP KEY `primary`", False),
        ("ALTER TABLE t DROP CONSTRAINT `PRIMARY`", False),
        ("DROP INDEX other ON t", True),
    ],
)
def test_a_primary_key_dropped_by_name(statement, has_key):
    schema = followed("", "CREATE TABLE t (a INT PRIMARY KEY)", statement)
    assert schema.at(("db", "t"), 2).columns[0].is_key == has_key
