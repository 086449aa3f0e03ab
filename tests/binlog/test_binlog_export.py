"""Markers, lists of tables and resumed exports, against a real server's rows; and text output."""

import csv
import io
import json
import random
import tarfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from test_catalog_binlog import LOGS, ROTATION, assert_holds

import binsearch as bs
from binsearch._columns.plain_values import plain
from binsearch.cli import main

IN_ORDER = [(column, "ascending") for column in ("_file", "_position", "_row")]


class Server:
    def __init__(self, is_mariadb, data, run):
        self.is_mariadb, self._data, self.run = is_mariadb, data, run

    def record(self, sql):
        """Runs the SQL in the database app, and gives the closed file that holds it."""
        listing = self.run(f"USE app; {sql}; SHOW BINARY LOGS; FLUSH BINARY LOGS")
        return self._data / listing.splitlines()[-1].split()[0]

    def unlogged(self, sql):
        return self.run(f"SET sql_log_bin = 0; USE app; {sql}")

    def dump(self, table):
        shown = self.run(f"SHOW CREATE TABLE app.{table}").split("\t")[1]
        return "USE app;\n" + shown.replace("\\n", "\n")

    def rows(self, query):
        return [line.split("\t") for line in self.run(f"USE app; {query}").splitlines()]


@pytest.fixture
def server(started):
    started.run("DROP DATABASE IF EXISTS app; CREATE DATABASE app; FLUSH BINARY LOGS")
    return Server(started.kind == "mariadb", started.data, started.run)


@pytest.fixture
def lake(tmp_path):
    with bs.catalog.open(tmp_path / "lake", durable=False) as opened:
        yield opened


def exported(lake, table):
    return pa.table(lake.table("app", table).read()).sort_by(IN_ORDER).to_pylist()


def values(lake, table, *columns):
    return [[str(row[name]) for name in columns] for row in exported(lake, table)]


def random_life(rng, is_mariadb):
    """Statements that fill, empty, drop and swap the tables a and b."""
    yield "CREATE TABLE a (id INT PRIMARY KEY); CREATE TABLE b LIKE a"
    for number in range(40):
        ours, other = rng.sample(["a", "`b`"], 2)
        make = f"CREATE TABLE {ours} (id INT PRIMARY KEY)"
        choices = [
            f"TRUNCATE {ours}",
            f"/* emptied */ truncate table app.{ours}",
            f"DROP TABLE IF EXISTS {ours}, absent; {make}",
            f"RENAME TABLE {ours} TO c, {other} TO {ours}, c TO {other}",
            f"DROP TABLE {other}; ALTER TABLE {ours} COMMENT 'x', RENAME TO {other}; {make}",
            f"DROP DATABASE app; CREATE DATABASE app; USE app; {make}; "
            f"CREATE TABLE {other} LIKE {ours}",
            f"ALTER TABLE {ours} COMMENT 'DROP TABLE a, b', RENAME COLUMN id TO id",
            f"CREATE TEMPORARY TABLE {ours} (id INT); DROP TEMPORARY TABLE {ours}",
        ]
        if is_mariadb:
            choices.append(
                f"CREATE OR REPLACE TABLE {ours} (id INT PRIMARY KEY) SELECT -{number} id"
            )
        yield f"INSERT INTO {rng.choice('ab')} VALUES ({number + 1})"
        if number % 2:
            yield choices[number // 2 % len(choices)]


def test_markers_let_tables_be_rebuilt(server, lake, tmp_path):
    steps = list(random_life(random.Random(1), server.is_mariadb))
    files, tables, moving = [], {}, None
    for first in range(0, len(steps), 8):
        files.append(server.record(";".join(steps[first : first + 8])))
        bs.binlog.open(files[-1]).append_to(lake)
        log, start = bs.binlog.open(files), bs.binlog.Position(files[-1].name, 4)
        for change in log.changes(start=start):
            if change.op == "insert":
                tables.setdefault(change.table, []).append(change.new["id"])
            elif change.op == "rename_new":
                tables[change.table] = moving
            else:
                moving = tables.pop(change.table, [])
        for name in "ab":
            expected = [int(id) for (id,) in server.rows(f"SELECT id FROM {name} ORDER BY id")]
            assert sorted(tables.get(f"app.{name}", [])) == expected
    changes = list(log.changes("app.a"))
    assert {each.op for each in changes} == {
        "insert",
        "truncate",
        "drop",
        "rename_old",
        "rename_new",
    }
    assert changes == [each for each in log.changes() if each.table == "app.a"]
    expected = [
        (each.op, each.time, each.gtid, *each.position, each.new and each.new["id"])
        for each in changes
    ]
    log.export("app.a", tmp_path / "a.parquet")
    lake.table("app", "a").maintain()
    for rows in [
        pa.table(log.table("app.a")).to_pylist(),
        pq.read_table(tmp_path / "a.parquet").to_pylist(),
        exported(lake, "a"),
    ]:
        names = ["_op", "_time", "_gtid", "_file", "_position", "id"]
        assert [tuple(map(row.get, names)) for row in rows] == expected
        notes = {(row["_op"], row["_notes"]) for row in rows}
        assert ("rename_new", '{"_renamed_from": "app.b"}') in notes
    only_rows = bs.binlog.open(files, rows_only=True).changes("app.a")
    assert list(only_rows) == [each for each in changes if each.op == "insert"]


def test_a_table_with_only_a_marker_so_far(server, lake):
    first = server.record("CREATE TABLE t (n INT, id INT PRIMARY KEY); TRUNCATE t")
    assert bs.binlog.open(first, rows_only=True).append_to(lake) == {"app.t": 1}
    bs.binlog.open(server.record("INSERT INTO t VALUES (5, 2), (6, 1)")).append_to(lake)
    assert values(lake, "t", "_op", "id") == [
        ["truncate", "None"],
        ["insert", "2"],
        ["insert", "1"],
    ]
    assert lake.table("app", "t").lookup("id", 1)["n"].tolist() == [6]


def test_history_by_a_key_of_which_an_update_logs_a_part(server):
    file = server.record("""SET binlog_row_image = MINIMAL;
        CREATE TABLE t (a VARCHAR(9) CHARSET latin1, b INT, n INT, PRIMARY KEY (a, b));
        INSERT INTO t VALUES ('x', 1, 5), ('x', 2, 6), ('y', 2, 7); UPDATE t SET n = 8 WHERE b = 2;
        UPDATE t SET b = 3 WHERE b = 1; UPDATE t SET a = _utf8mb4 X'C3A9' WHERE a = 'y'""")
    log = bs.binlog.open(file)
    for key, count in [(("x", 2), 2), (("x", 3), 2), (("\u00e9", 2), 3), (("y", 1), 0)]:
        assert len(log.history("app.t", dict(zip("ab", key)))) == count
    with pytest.raises(bs.Error, match="lacks the column 'n'"):
        log.history("app.t", {"n": 5})


def test_history_ends_a_row_at_a_marker(server):
    file = server.record("""CREATE TABLE t (id INT PRIMARY KEY); TRUNCATE t;
        INSERT INTO t VALUES (1), (2); DELETE FROM t WHERE id = 2; TRUNCATE t; TRUNCATE t;
        INSERT INTO t VALUES (1); UPDATE t SET id = 3; DROP TABLE t""")
    log = bs.binlog.open(file)
    found = {id: [each.op for each in log.history("app.t", {"id": id})] for id in (1, 2, 3, 4)}
    assert found == {
        1: ["insert", "truncate", "insert", "update", "drop"],
        2: ["insert", "delete"],
        3: ["insert", "update", "drop"],
        4: [],
    }


def test_definitions_outlive_their_files(server, lake):
    columns = "id INT PRIMARY KEY, price INT, stock INT UNSIGNED, size ENUM('s', 'é')"
    insert = "INSERT INTO {} (id, price, stock, size) VALUES ({}, -7, 4000000000, 'é')".format
    server.unlogged(f"CREATE TABLE busy ({columns}); CREATE TABLE idle LIKE busy")
    dump = ";".join(map(server.dump, ["busy", "idle"]))
    for sql in [
        f"{insert('busy', 1)}; ALTER TABLE busy MODIFY stock INT UNSIGNED AFTER id",
        f"ALTER TABLE idle MODIFY price INT FIRST; CREATE TABLE fresh ({columns})",
        f"{insert('busy', 2)}; ALTER TABLE busy ADD extra INT FIRST; {insert('busy', 3)}",
        f"{insert('busy', 4)}; {insert('idle', 1)}; {insert('fresh', 1)}",
    ]:
        bs.binlog.open(server.record(sql), schema=dump).append_to(lake)
    for table in "busy", "idle", "fresh":
        expected = server.rows(f"SELECT id, price, stock, size FROM {table} ORDER BY id")
        assert values(lake, table, "id", "price", "stock", "size") == expected


@pytest.mark.filterwarnings("ignore:schema= cannot be used")
def test_unknown_names_wait_for_a_new_dump(server, lake):
    def export(file, schema, **options):
        return bs.binlog.open(file, schema=schema).append_to(lake, **options)

    server.unlogged("CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT)")
    stale = server.dump("t")
    export(server.record("INSERT INTO t VALUES (1, 2, 3); ALTER TABLE t MODIFY b INT FIRST"), stale)
    server.unlogged("ALTER TABLE t ADD c INT FIRST")
    file = server.record("INSERT INTO t (id, a, b) VALUES (4, 5, 6)")
    with pytest.raises(bs.FormatError, match=r"columns of app\.t are unknown"):
        export(file, stale)
    stale = server.dump("t")
    assert export(file, stale) == {"app.t": 1}

    export(server.record("ALTER TABLE t MODIFY a INT FIRST"), stale)
    server.record("ALTER TABLE t MODIFY id INT FIRST")  # purged before it is exported
    file = server.record("INSERT INTO t (id, a, b) VALUES (7, 8, 9)")
    with pytest.raises(bs.FormatError, match=r"columns of app\.t are unknown"):
        export(file, stale, start=(file.name, 4))
    export(file, server.dump("t"), start=(file.name, 4))
    assert values(lake, "t", "id", "a", "b") == server.rows("SELECT id, a, b FROM t ORDER BY id")


def test_columns_with_names_like_ours(server, lake):
    file = server.record("""CREATE TABLE t (_row INT PRIMARY KEY, `a#2` INT, a INT, _notes INT);
        INSERT INTO t VALUES (1, 2, 3, 4)""")
    bs.binlog.open(file).append_to(lake)
    file = server.record(
        "ALTER TABLE t MODIFY a CHAR(1) ASCII; INSERT INTO t VALUES (5, 6, 'x', 8)"
    )
    bs.binlog.open(file).append_to(lake)
    assert values(lake, "t", "_row", "_row#2", "a#2", "a", "a#3", "_notes#2") == [
        ["0", "1", "2", "3", "None", "4"],
        ["0", "5", "6", "None", "x", "8"],
    ]


def test_lists_and_patterns_of_tables(server, lake, capsys):
    names = ["order_1", "order_2", "payments", "visits"]
    file = server.record(
        ";".join(
            f"CREATE TABLE {n} (id INT PRIMARY KEY); INSERT INTO {n} VALUES (1)" for n in names
        )
    )
    log, wanted = bs.binlog.open(file), ["app.order_*", "*.payments"]
    expected = [f"app.{name}" for name in names[:3]]
    assert [change.table for change in log.changes(wanted)] == expected
    assert log.append_to(lake, wanted) == dict.fromkeys(expected, 1)
    for misspelled in ["app.visits", "app.paymnts"], "app.x*":
        with pytest.raises(KeyError, match="no row changes"):
            list(log.changes(misspelled))
    with pytest.raises(ValueError, match="one table"):
        log.table("app.order_*")
    server.unlogged(f"DROP TABLE {', '.join(names)}")
    assert main(["binlog", "sql", str(file), "-t", wanted[0], "-t", wanted[1]]) == 0
    server.unlogged(capsys.readouterr().out)
    assert server.rows("SHOW TABLES") == [[name] for name in names[:3]]
    assert server.rows("SELECT * FROM order_1, order_2, payments") == [["1"] * 3]


def test_an_export_keeps_its_filters(lake):
    log, name = bs.binlog.open(ROTATION), "shop.accounts"
    filters = {"ops": ["update", "delete"], "where": {"id": 1}}
    assert log.append_to(lake, name, **filters)[name] == len(log.table(name, **filters)) > 0
    assert log.append_to(lake, name, ops=["delete", "update"], where={"id": 1}) == {name: 0}
    for others in {}, {"ops": filters["ops"]}, filters | {"where": {"id": 2}}:
        with pytest.raises(ValueError, match="other filters"):
            log.append_to(lake, name, **others)


def test_a_checkpoint_of_version_1_resumes(tmp_path):
    """The stored catalog holds the first two files of the log."""
    with tarfile.open(Path(__file__).parents[1] / "stored/binlog-checkpoint-1.tar.xz") as archive:
        archive.extractall(tmp_path)
    log, rest = bs.binlog.open(ROTATION), bs.binlog.Position(ROTATION[2].name, 4)
    with bs.catalog.open(tmp_path / "lake", durable=False) as lake:
        assert log.append_to(lake) == {name: len(log.table(name, rest)) for name in log.tables()}
        assert_holds(lake, log)


def test_a_table_that_a_failure_left_out_notices_a_gap(lake, tmp_path):
    (tmp_path / "lake/shop/order_lines").mkdir(parents=True)
    obstacle = tmp_path / "lake/shop/order_lines/data"
    obstacle.touch()
    with pytest.raises(OSError):
        bs.binlog.open(ROTATION[:2]).append_to(lake)
    obstacle.unlink()
    assert len(lake.table("shop", "accounts").read())
    with pytest.raises(ValueError, match=r"order_lines .* would be lost"):
        bs.binlog.open(ROTATION[2:]).append_to(lake)
    log = bs.binlog.open(ROTATION)
    log.append_to(lake)
    assert_holds(lake, log)
    assert not [key for key in lake.kv if key.startswith("binlog-start/")]


def test_later_formats_are_refused(lake):
    bs.binlog.open(ROTATION[:2]).append_to(lake)
    (key,) = lake.kv
    lake.kv[key] = json.dumps({"version": 2}).encode()
    with pytest.raises(bs.FormatError, match="upgrade"):
        bs.binlog.open(ROTATION).append_to(lake)


def check_text_output(source, capsys, *options):
    """Against the objects that the library gives."""
    log = bs.binlog.open(source, assume_signed=True, rows_only=bool(options))
    changes = [each._replace(position=str(each.position)) for each in log.changes()]
    for command, records in ("changes", changes), ("events", log.read()):
        expected = [plain(each._asdict()) for each in records]
        words = ["binlog", command, str(source), "--assume-signed", *options, "--format"]
        main([*words, "jsonl"])
        lines = capsys.readouterr().out.split("\n")[:-1]
        assert all(map(str.isprintable, lines))
        assert list(map(json.loads, lines)) == expected
        main([*words, "csv"])
        rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out, newline="")))
        assert len(rows) == len(expected)
        for row, record in zip(rows, expected):
            for name, value in record.items():
                is_json = isinstance(value, (dict, int))
                assert (json.loads(row[name]) if is_json else row[name] or None) == value


@pytest.mark.parametrize("folder", sorted(LOGS.glob("*/")), ids=lambda folder: folder.name)
def test_text_output_of_stored_logs(folder, capsys, request):
    usual = csv.field_size_limit(1 << 30)
    request.addfinalizer(lambda: csv.field_size_limit(usual))
    check_text_output(folder, capsys, "--rows-only")


def test_text_output_of_queries_that_differ_in_their_microseconds(server, capsys):
    inserts = (
        f"SET TIMESTAMP = 1700000000.{fraction:06}; INSERT INTO t VALUES (NOW(6))"
        for fraction in (0, 1, 999999, 255, 65536, 12345)
    )
    server.unlogged("CREATE TABLE t (at DATETIME(6))")
    file = server.record(f"SET binlog_format = STATEMENT; {'; '.join(inserts)}")
    check_text_output(file, capsys, "--rows-only")


def test_text_output_of_markers_controls_and_lone_edits(server, capsys):
    edit = "SET binlog_row_image = MINIMAL, binlog_row_value_options = PARTIAL_JSON;"
    file = server.record(f"""CREATE TABLE t (id INT PRIMARY KEY, `"` TEXT, j JSON, t TIME(6))
            CHARSET utf8mb4;
        INSERT INTO t VALUES (1, X'1B7FC29BE280A8', JSON_ARRAY(REPEAT('a', 99), 1), '-24:00:00.01');
        {"" if server.is_mariadb else edit} UPDATE t SET j = JSON_SET(j, '$[1]', 2); TRUNCATE t;
        INSERT INTO t VALUES (2, X'7F', NULL, '24:00:01')""")
    check_text_output(file, capsys)


def test_a_name_cannot_start_a_formula(server, capsys):
    file = server.record("""CREATE DATABASE `=1+1`; CREATE TABLE `=1+1`.t (id INT);
        INSERT INTO `=1+1`.t VALUES (1); DROP DATABASE `=1+1`""")
    for format, start in ("csv", "'=1+1."), ("raw-csv", "=1+1."):
        main(["binlog", "changes", str(file), "--format", format])
        rows = csv.DictReader(io.StringIO(capsys.readouterr().out))
        assert [row["table"] for row in rows] == [start + name for name in ("t", "t", "*")]


def test_settings_for_one_statement_hide_no_ddl(server):
    if not server.is_mariadb:
        pytest.skip("only MariaDB has SET STATEMENT")
    once = "SET STATEMENT max_statement_time = 60, lock_wait_timeout = 5 FOR"
    path = server.record(
        f"CREATE TABLE once (id INT); {once} ALTER TABLE once ADD n INT;"
        f"INSERT INTO once VALUES (1, 2); {once} TRUNCATE once"
    )
    changes = bs.binlog.open(path).changes("app.once")
    assert [(each.op, each.new) for each in changes] == [
        ("insert", {"id": 1, "n": 2}),
        ("truncate", None),
    ]
