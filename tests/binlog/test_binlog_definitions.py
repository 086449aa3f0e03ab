"""Names and text from a real server's log, against that server's own answers.

BINSEARCH_TEST_MYSQL may name a folder of MySQL's programs.
"""

import os
import random
from contextlib import suppress
from pathlib import Path

import pytest
from server import ServerError, running

import binsearch as bs
from binsearch.binlog.decode import charsets

MYSQL = os.environ.get("BINSEARCH_TEST_MYSQL")
only_mariadb = pytest.mark.skipif(bool(MYSQL), reason="MySQL has no such statement")


class Session:
    def __init__(self, data, run):
        self.data, self.run = data, run

    def log(self, **options):
        """The file that is being written."""
        return bs.binlog.open(max(self.data.glob("binlog.??????")), **options)

    def unlogged(self, sql):
        return self.run(f"SET sql_log_bin = 0; USE app; {sql}")

    def dump(self):
        shown = self.unlogged("SHOW CREATE DATABASE app; SHOW CREATE TABLE t").splitlines()
        database, table = (line.split("\t")[1].replace("\\n", "\n") for line in shown)
        return f"{database};\nUSE app;\n{table};"


@pytest.fixture(scope="module")
def started(program):
    names = ("mysqld", "mysql") if MYSQL else ("mariadbd", "mariadb")
    with running(*(program(Path(MYSQL or "", name)) for name in names)) as server:
        yield Session(server.data, server.run)


@pytest.fixture
def server(started):
    started.run(
        "FLUSH LOGS; DROP DATABASE IF EXISTS app; CREATE DATABASE app CHARSET latin2;"
        "SET GLOBAL binlog_row_metadata = DEFAULT"
    )
    return started


def last_row(log):
    return list(log.changes("app.t"))[-1].new


def test_every_code_of_every_character_set(server):
    server.unlogged(
        "CREATE TABLE b (i INT PRIMARY KEY) ENGINE=MEMORY;"
        f"INSERT INTO b VALUES {', '.join(f'({byte})' for byte in range(256))}"
    )
    codes_by_length = [
        "SELECT CHAR(i) code FROM b",
        "SELECT CHAR(x.i, y.i) FROM b x, b y WHERE x.i > 128 AND y.i > 63",
        "SELECT CHAR(143, x.i, y.i) FROM b x, b y WHERE x.i > 160 AND y.i > 160",
        "SELECT CHAR(w.i, x.i, y.i, z.i) FROM b w, b x, b y, b z WHERE y.i > 128 AND "
        "w.i IN (129, 130, 131, 132, 144) AND x.i BETWEEN 48 AND 57 AND z.i BETWEEN 48 AND 57",
    ]
    listed = server.run("SELECT character_set_name, maxlen FROM information_schema.character_sets")
    for charset, length in map(str.split, listed.splitlines()):
        if charset.startswith(("utf", "ucs", "binary")):
            continue
        text = f"CONVERT(code USING {charset})"
        answers = server.unlogged(
            f"SELECT HEX(code), IFNULL(HEX(CONVERT({text} USING utf8mb4)), '') "
            f"FROM ({' UNION ALL '.join(codes_by_length[: int(length)])}) codes "
            f"WHERE CHAR_LENGTH({text}) = 1 AND HEX({text}) = HEX(code)"
        )
        pairs = [map(bytes.fromhex, line.split("\t")) for line in answers.splitlines()]
        known = {code: own.decode() for code, own in pairs if own not in (b"?", b"")}
        assert len(known) > 120
        assert {code: charsets.decode(code, charset) for code in known} == known, charset
        assert charsets.decode(b"".join(known), charset) == "".join(known.values()), charset


def test_every_collation(server):
    table = "collations" if MYSQL else "collation_character_set_applicability"
    listed = server.run(f"SELECT id, character_set_name FROM information_schema.{table}")
    expected = {int(id): charset for id, charset in map(str.split, listed.splitlines())}
    assert {id: charsets.of_collation(id) for id in expected} == expected


@pytest.mark.parametrize("metadata", ["MINIMAL", "FULL"])
def test_text_and_labels_in_sets_that_python_lacks(server, metadata):
    server.run(f"SET GLOBAL binlog_row_metadata = {metadata}")
    server.run(
        "CREATE TABLE app.t (a TEXT CHARSET swe7, b ENUM('x', 'Åre') CHARSET swe7, "
        "c SET('été', 'où') CHARSET hp8, d CHAR(4) CHARSET eucjpms, y YEAR, u INT UNSIGNED, s INT);"
        "INSERT INTO app.t VALUES ('Växjö', 'Åre', 'été,où', '①髙', 2001, 4294967295, -1)"
    )
    expected = ["Växjö", "Åre", "été,où", "①髙", 2001, 4294967295, -1]
    assert list(last_row(server.log()).values()) == expected


def random_clause(rng):
    old, new, other = rng.choice("abcdabcde"), rng.choice("abefgh"), rng.choice("abcde")
    place = rng.choice(["", "FIRST", f"AFTER {other}", f"AFTER {other}"])
    exists, absent = ("", "") if MYSQL or rng.random() < 0.7 else ("IF EXISTS", "IF NOT EXISTS")
    return rng.choice(
        [
            f"ADD {absent} {new} INT {place}",
            f"DROP {exists} {old}",
            f"MODIFY {exists} {old} INT {place}",
            f"CHANGE {exists} {old} {new} INT {place}",
            f"RENAME COLUMN {exists} {old} TO {new}",
        ]
    )


def test_random_alterations(server):
    rng, answers = random.Random(0), {}
    for number in range(100):
        clauses = ", ".join(random_clause(rng) for _ in range(rng.randint(2, 4)))
        with suppress(ServerError):
            shown = server.run(
                "USE app; CREATE TABLE IF NOT EXISTS t (a INT, b INT, c INT, d INT) ENGINE=MEMORY;"
                f"ALTER TABLE t {clauses}; RENAME TABLE t TO t{number};"
                f"INSERT INTO t{number} VALUES (); SHOW COLUMNS FROM t{number}"
            )
            answers[f"app.t{number}", clauses] = [line.split()[0] for line in shown.splitlines()]
    found = {change.table: list(change.new) for change in server.log().changes() if change.new}
    assert len(answers) > 20
    assert {key: found[key[0]] for key in answers} == answers


@pytest.mark.parametrize(
    "clauses",
    [
        "CONVERT TO CHARACTER SET latin1",
        "CONVERT TO CHARACTER SET DEFAULT",
        "MODIFY a TEXT CHARSET utf16, ADD n TEXT CHARSET utf32, CONVERT TO CHARSET cp850",
        "DEFAULT CHARSET cp850, ADD n TEXT",
        pytest.param("CONVERT TO CHARSET cp850, CHARSET utf16, ADD n TEXT", marks=only_mariadb),
        pytest.param("CHARSET DEFAULT, ADD n TEXT COLLATE DEFAULT", marks=only_mariadb),
    ],
)
@pytest.mark.parametrize("known_from", ["the log", "an earlier dump", "a later dump"])
def test_changes_of_character_set(server, clauses, known_from):
    server.run("CREATE TABLE app.t (a TEXT, j JSON, b BLOB) CHARSET utf8mb4")
    dumps = {"the log": None, "an earlier dump": server.dump()}
    server.run("FLUSH LOGS" if "dump" in known_from else "")
    expected = {"a": "ä", "j": '"é"', "b": b"x"} | ({"n": "ü"} if " n " in clauses else {})
    values = """'ä', '"é"', 'x'""" + ", 'ü'" * ("n" in expected)
    server.run(f"USE app; ALTER TABLE t {clauses}; INSERT INTO t VALUES ({values})")
    dumps["a later dump"] = server.dump()
    assert last_row(server.log(schema=dumps[known_from])) == expected


def test_the_default_character_set_from_another_database(server):
    server.run(
        "DROP DATABASE IF EXISTS other; CREATE DATABASE other CHARSET cp850; USE other;"
        "CREATE TABLE app.t (a TEXT); ALTER TABLE app.t CONVERT TO CHARACTER SET DEFAULT;"
        "INSERT INTO app.t VALUES ('ü')"
    )
    assert last_row(server.log()) == {"a": "ü"}


def test_labels_that_a_dump_cannot_spell(server):
    column = "mood ENUM('fine', '😀') CHARSET utf8mb4"
    server.run(
        f"USE app; CREATE TABLE t (id INT, {column}); FLUSH LOGS; INSERT INTO t VALUES (1, 2)"
    )
    with pytest.warns(UserWarning, match="labels of app.t.mood"):
        assert last_row(server.log(schema=server.dump())) == {"id": 1, "mood": 2}
    server.run(
        f"USE app; FLUSH LOGS; ALTER TABLE t MODIFY {column}, ADD next ENUM('🙁') CHARSET utf8mb4;"
        "INSERT INTO t VALUES (2, 2, 1)"
    )
    assert last_row(server.log(schema=server.dump())) == {"id": 2, "mood": "😀", "next": "🙁"}


@only_mariadb
def test_two_phase_alter(server):
    server.run("USE app; CREATE TABLE t (a INT, b INT); INSERT INTO t VALUES (1, 5), (2, 5)")
    in_two = "SET binlog_alter_two_phase = ON; ALTER TABLE t"
    with pytest.raises(ServerError, match="Duplicate"):
        server.run(f"USE app; {in_two} MODIFY b INT FIRST, ADD UNIQUE (b)")
    server.run(f"USE app; {in_two} ADD c INT; INSERT INTO t (a, b, c) VALUES (3, 6, 9)")
    log = server.log()
    assert sum("ALTER" in event.data.get("query", "") for event in log.read()) == 4
    assert last_row(log) == {"a": 3, "b": 6, "c": 9}
    assert [each for each in log.sql("app.t") if each.startswith("ALTER")] == [
        "ALTER TABLE t ADD c INT;"
    ]
