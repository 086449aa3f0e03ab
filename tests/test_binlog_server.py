"""Runs our SQL on a real server. BINSEARCH_TEST_MYSQL may name a folder of MySQL's programs."""

import os
import random
from pathlib import Path

import pytest
from server import running

import binsearch as bs

MYSQL = os.environ.get("BINSEARCH_TEST_MYSQL")
ODD = "`odd`` name; --`"
COLUMNS = {
    "i8 TINYINT": lambda rng: rng.randint(-128, 127),
    "u24 MEDIUMINT UNSIGNED": lambda rng: rng.getrandbits(24),
    "u64 BIGINT UNSIGNED": lambda rng: rng.getrandbits(64),
    "d DECIMAL(45,20)": lambda rng: f"{rng.randint(-(10**24), 10**24)}.{rng.getrandbits(60)}",
    "f FLOAT": lambda rng: rng.uniform(-9, 9) * 10 ** rng.randint(-20, 20),
    "g DOUBLE": lambda rng: (
        f"{rng.choice([rng.uniform(-9, 9), 1.25])}e{rng.choice([0, rng.randint(-300, 300)])}"
    ),
    "b BIT(64)": lambda rng: rng.getrandbits(64),
    "y YEAR": lambda rng: rng.choice([0, 1901, 2155]),
    "day DATE": lambda rng: rng.choice(
        ["'0000-00-00'", "'2020-05-00'", f"'{rng.randint(1000, 9999)}-03-01'"]
    ),
    "t TIME(3)": lambda rng: (
        f"'{rng.choice('- ')}{rng.randrange(838)}:00:59.{rng.randrange(1000)}'"
    ),
    "dt DATETIME(6)": lambda rng: f"FROM_UNIXTIME({rng.uniform(1, 2**31 - 9):.6f})",
    "ts TIMESTAMP(1) NULL": lambda rng: rng.choice(
        [0, f"FROM_UNIXTIME({rng.uniform(1, 2**31 - 9):.1f})"]
    ),
    "e ENUM('2','it''s','é')": lambda rng: rng.randrange(4),
    "s SET('a','b','c')": lambda rng: rng.randrange(8),
    f"{ODD} VARCHAR(40)": lambda rng: text(rng, "aA '\"\\;\0\n\x1aé😀%"),
    "l CHAR(9) CHARACTER SET latin1": lambda rng: text(rng, "aA'é€\x81"),
    "w TEXT CHARACTER SET utf16": lambda rng: text(rng, "aA'😀"),
    "bin BINARY(4)": lambda rng: f"X'{rng.randbytes(rng.randrange(5)).hex()}'",
    "j JSON": lambda rng: (
        f"JSON_OBJECT('a', {text(rng, 'x' + chr(92) + chr(34))}, "
        f"'b', JSON_ARRAY(1.10, {rng.random()}e-9, NULL, DATE'2020-01-02', REPEAT('z', 99)))"
    ),
    "p POINT": lambda rng: f"POINT({rng.random()}, 1)",
}
NAMES = [ODD if column.startswith("`") else column.split()[0] for column in COLUMNS]


def text(rng, letters):
    return f"_utf8mb4 X'{''.join(rng.choices(letters, k=rng.randrange(6))).encode().hex()}'"


def workload(rng, count):
    def value(draw):
        return "NULL" if rng.random() < 0.15 else draw(rng)

    for _ in range(count):
        table, key = rng.choice(["keyed", "keyless"]), rng.randrange(30)
        name, draw = rng.choice(list(zip(NAMES, COLUMNS.values())))
        row = ", ".join(str(value(draw)) for draw in COLUMNS.values())
        insert = f"INSERT IGNORE INTO {table} (id, {', '.join(NAMES)}) "
        insert += f"VALUES ({key}, {row}), ({key}, {row});"
        yield rng.choice(
            [
                insert,
                insert,
                f"UPDATE {table} SET {name} = {value(draw)} WHERE id % 7 = {key % 7} LIMIT 3;",
                f"UPDATE IGNORE {table} SET id = {rng.randrange(30)} WHERE id = {key};",
                f"UPDATE {table} SET j = JSON_REMOVE(JSON_SET(j, '$.a', 1), '$.b[2]') "
                f"WHERE id = {key};",
                f"DELETE FROM {table} WHERE id = {key} LIMIT 1;",
                f"BEGIN; {insert} ROLLBACK;",
                f"BEGIN; {insert} SAVEPOINT s; DELETE FROM keyed; "
                f"INSERT INTO plain VALUES ({key}); ROLLBACK TO s; COMMIT;",
                f"XA START 'x'; {insert} XA END 'x'; XA PREPARE 'x'; "
                f"XA {rng.choice(['COMMIT', 'ROLLBACK'])} 'x';",
            ]
        )


SETUPS = [[], ["--binlog-row-metadata=FULL", "--log-bin-compress", "--log-bin-compress-min-len=10"]]
if MYSQL:
    SETUPS[1] = [
        "--binlog-row-metadata=FULL",
        "--binlog-transaction-compression=ON",
        "--binlog-row-value-options=PARTIAL_JSON",
    ]


@pytest.fixture
def programs(program):
    names = ("mysqld", "mysql") if MYSQL else ("mariadbd", "mariadb")
    return [program(Path(MYSQL or "", name)) for name in names]


@pytest.mark.parametrize("options", SETUPS)
def test_redo_reproduces_and_undo_restores(programs, options):
    rng, columns = random.Random(len(options)), ", ".join(COLUMNS)
    session = "SET sql_mode = ''; SET time_zone = '+02:00'; USE app;"
    exact = [
        f"{name} + 0e0"
        if name in "fg"
        else f"HEX({name})"
        if name in ("b", "p")
        else f"HEX(CAST({name} AS BINARY))"
        for name in NAMES
    ]
    with running(*programs, *options) as (data, run):

        def contents():
            tables = [
                run(f"{session} SELECT id, {', '.join(exact)} FROM {table}")
                for table in ("keyed", "keyless")
            ]
            return [
                sorted(rows.splitlines())
                for rows in [*tables, run("SELECT * FROM app.plain; SELECT * FROM app.child")]
            ]

        run(f"""CREATE DATABASE app CHARACTER SET utf8mb4; {session}
            CREATE TABLE keyed (id INT PRIMARY KEY, twice INT AS (2 * id) STORED, {columns});
            CREATE TABLE keyless (id INT, {columns}, INDEX (id));
            CREATE TABLE plain (n INT) ENGINE = MyISAM;
            INSERT INTO plain VALUES (-1); TRUNCATE plain;
            SET foreign_key_checks = 0, sql_mode = 'ANSI_QUOTES';
            CREATE TABLE "child" (id INT, FOREIGN KEY (id) REFERENCES keyed (id) ON DELETE CASCADE);
            INSERT INTO child VALUES (99);
            ALTER TABLE child ADD at DATETIME DEFAULT CURRENT_TIMESTAMP;
            SET foreign_key_checks = 1, sql_mode = '';
            INSERT INTO keyed (id) VALUES (99);
            {" ".join(workload(rng, 150))}
            ALTER TABLE keyed ADD COLUMN extra INT UNSIGNED DEFAULT 4000000000 AFTER id;""")
        earlier, middle = contents(), bs.binlog.open(data).end
        replace = "DELETE FROM keyed WHERE id = 99; INSERT INTO keyed (id, i8) VALUES (99, 1);"
        run(f"{session} SET foreign_key_checks = 0; {replace}")
        run(session + " ".join(workload(rng, 400)))
        later, log = contents(), bs.binlog.open(data)
        assert earlier != later and all(later)

        undo = log.sql(start=middle, undo=True, ignore_cascades=True)
        run("\n".join(["SET sql_mode = 'NO_BACKSLASH_ESCAPES';", *undo]))
        assert contents() == earlier
        run("\n".join(["DROP DATABASE app;", *log.sql()]))
        assert contents() == later


def test_a_script_stops_where_it_would_leave_other_rows(programs):
    parent = "app.`it's é\\`"
    with running(*programs) as (data, run):

        def script_for(change, undo=True, **options):
            start = bs.binlog.open(data).end
            run(change)
            return "\n".join(bs.binlog.open(data).sql(start=start, undo=undo, **options))

        def refused(script, reason):
            before = run(f"SELECT * FROM {parent}; SELECT * FROM app.audit")
            with pytest.raises(AssertionError, match=reason):
                run(script)
            assert run(f"SELECT * FROM {parent}; SELECT * FROM app.audit") == before

        run(f"""CREATE DATABASE app; CREATE TABLE app.audit (id INT);
            CREATE TABLE {parent} (id INT PRIMARY KEY);
            CREATE TABLE app.child (id INT, CONSTRAINT owned FOREIGN KEY (id)
                REFERENCES {parent} (id) ON DELETE CASCADE ON UPDATE CASCADE);
            INSERT INTO {parent} VALUES (1), (2), (3); INSERT INTO app.child VALUES (1), (2);""")
        run(script_for(f"UPDATE {parent} SET id = 5 WHERE id = 1"))
        run(script_for(f"SET foreign_key_checks = 0; DELETE FROM {parent}"))
        run(script_for("DELETE FROM app.child"))
        assert run("SELECT * FROM app.child ORDER BY id").split() == ["1", "2"]
        refused(
            script_for(f"DELETE FROM {parent} WHERE id = 1"),
            "app.child may be lost through the key owned",
        )
        run(script_for(f"DELETE FROM {parent}", ignore_cascades=True))
        assert run(f"SELECT * FROM {parent}").split() == ["2", "3"]

        name = "app.it's é\\"
        refused(script_for(f"INSERT INTO {parent} VALUES (4)", table=name), "the key owned")
        script = script_for(f"DELETE FROM {parent} WHERE id = 4")
        run("ALTER TABLE app.child DROP FOREIGN KEY owned")
        refused(script, "gone or hidden from this user")
        run(f"""USE app; CREATE TABLE p (id INT PRIMARY KEY, code INT UNIQUE);
            CREATE TABLE c (code INT, FOREIGN KEY (code) REFERENCES p (code) ON UPDATE CASCADE);
            CREATE TABLE m (id INT KEY,
                FOREIGN KEY (id) REFERENCES {parent} (id) ON UPDATE CASCADE);
            CREATE TABLE g (id INT, FOREIGN KEY (id) REFERENCES m (id) ON UPDATE SET NULL);
            INSERT INTO p VALUES (1, 7); INSERT INTO c VALUES (7)""")
        refused(script_for("UPDATE app.p SET code = NULL"), "app.c may be lost")
        refused(script_for(f"UPDATE {parent} SET id = 6 WHERE id = 2"), "app.m may be lost")

        run(f"""USE app; CREATE TRIGGER noting AFTER INSERT ON {parent}
            FOR EACH ROW INSERT INTO audit VALUES (NEW.id)""")
        run(script_for(f"INSERT INTO {parent} VALUES (7)"))
        assert run("SELECT * FROM app.audit") == ""
        refused(script_for(f"INSERT INTO {parent} VALUES (8)", False), "fire again: noting")
        refused(script_for(f"DELETE FROM {parent}", ignore_cascades=True), "fire again: noting")
