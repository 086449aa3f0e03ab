"""Finding a mistake and undoing it, on real servers."""

import json
import os
import random
import subprocess
import sys
from collections import Counter
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest
from server import WITH_GTIDS, ServerError, running

import binsearch as bs

SERVER_OPTIONS = WITH_GTIDS
SHOP = """USE app; CREATE TABLE items (id INT PRIMARY KEY, name VARCHAR(9), price DECIMAL(8,2),
    day DATE, weight FLOAT); CREATE TABLE notes (id BIGINT UNSIGNED, name VARCHAR(9));"""
PRICES = """USE app; CREATE TABLE t (id INT PRIMARY KEY, v INT, s VARCHAR(5));
    INSERT INTO t VALUES (1, 10, 'a'), (2, 20, 'b'), (3, 30, 'c'), (4, 40, 'd');"""


def command(*arguments):
    words = [sys.executable, "-m", "binsearch", "binlog", *map(str, arguments), "--format=jsonl"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert not done.stderr
    return list(map(json.loads, done.stdout.splitlines()))


@pytest.fixture
def sessions(server):
    """Three sessions at random work. Gives each one's id and its range of the log."""
    rng, ranges = random.Random(1), {}
    server.run(SHOP)

    def statement():
        key, name = rng.randrange(12), rng.choice(["'a'", "'A'", "'é'", "NULL"])
        return rng.choice(
            [
                f"INSERT IGNORE INTO items VALUES ({key}, {name}, {key}.5, '2020-01-02', 0.1);",
                f"INSERT INTO notes VALUES ({key}, {name}), ({2**64 - 1}, 'z');",
                f"UPDATE items SET name = {name}, price = price + 1 WHERE id % 3 = {key % 3};",
                f"DELETE FROM {rng.choice(['items', 'notes'])} WHERE id = {key};",
            ]
        )

    for _ in range(3):
        work = "".join(f"BEGIN; {statement()} {statement()} COMMIT;" for _ in range(25))
        start = bs.binlog.open(server.data).end
        session = server.run(f"USE app; SELECT CONNECTION_ID(); {work} FLUSH BINARY LOGS")
        ranges[int(session)] = start, bs.binlog.open(server.data).end
    return ranges


def test_filters_keep_what_python_would(server, sessions):
    log = bs.binlog.open(server.data)
    every = list(log.changes())
    conditions = [{"id": 3}, {"id": 2**64 - 1}, {"id": -1}, {"name": "a"}, {"name": None}]
    conditions += [{"price": Decimal("4.5")}, {"day": date(2020, 1, 2), "name": "é"}, {}]
    for where in conditions:
        for ops in ["insert", "update", "delete"], ["update"], ["insert", "delete"]:
            expected = [
                change
                for change in every
                if change.op in ops
                and any(where.items() <= row.items() for row in (change.old, change.new) if row)
            ]
            assert list(log.changes(where=where, ops=ops)) == expected
            own = [change for change in expected if change.table == "app.items"]
            rows = log.table("app.items", where=where, ops=ops)
            assert len(rows) == sum(1 + (change.op == "update") for change in own)
            assert sum(log.stats("app.it*", where=where, ops=ops)["updates"]) == len(rows) - len(
                own
            )
    items = [change for change in every if change.table == "app.items"]
    assert list(log.changes(where={"weight": 0.1})) == items
    gtids = [every[5].gtid, every[-1].gtid]
    assert list(log.changes(gtids=",".join(gtids))) == [c for c in every if c.gtid in gtids]
    printed = command("changes", server.data, "--where", "price=4.50", "--ops", "update")
    assert len(printed) == len(list(log.changes(where={"price": 4.5}, ops="update"))) > 0


def test_a_session_is_found_by_its_id(server, sessions):
    log = bs.binlog.open(server.data)
    for session, (start, stop) in sessions.items():
        if server.kind == "mysql":
            assert list(log.changes(thread_id=session)) == list(log.changes(None, start, stop))
        else:  # which logs it with rows only from 11.5 on
            with pytest.raises(bs.Error, match="session"):
                list(log.changes(thread_id=session))


def test_mistyped_filters_are_errors(server, sessions):
    log = bs.binlog.open(server.data)
    for filters, message in [
        ({"op": "update"}, "no argument"),
        ({"ops": ["updates"]}, "no op"),
        ({"where": {"prize": 1}}, "prize"),
        ({"where": {"id": "seven"}}, "numbers"),
        ({"where": "id = 7"}, "dict"),
        ({"gtids": "7"}, "GTID"),
        ({"thread_id": "7"}, "numbers"),
    ]:
        with pytest.raises(bs.Error, match=message):
            list(log.changes(**filters))


def test_transactions_and_stats_count_the_changes(server, sessions):
    log = bs.binlog.open(server.data)
    every = list(log.changes())
    counts = Counter((change.gtid, change.op) for change in every)
    rows = pa.table(log.transactions).to_pylist()
    for row in rows:
        for op in "insert", "update", "delete":
            assert row[f"{op}s"] == counts.pop((row["gtid"], op), 0)
        own = [change for change in every if change.gtid == row["gtid"]]
        assert row["tables"] == ",".join(sorted({change.table for change in own}))
        assert all(
            (c.time, *c.position) == (row["time"], row["file"], row["position"]) for c in own
        )
    assert not counts
    assert rows[1]["statement"].startswith("CREATE TABLE items")
    assert rows[1]["position"] + rows[1]["bytes"] == rows[2]["position"]
    minutes = Counter((c.time.replace(second=0, microsecond=0), c.table, c.op) for c in every)
    assert minutes == Counter(
        {
            (row["minute"], row["table"], op): row[f"{op}s"]
            for row in pa.table(log.stats()).to_pylist()
            for op in ("insert", "update", "delete")
        }
    )
    largest = command("transactions", server.data, "--sort=bytes", "-n", 2)
    assert [row["bytes"] for row in largest] == sorted(row["bytes"] for row in rows)[:-3:-1]
    by_table = command("stats", server.data, "--by=table")
    assert sum(row["deletes"] for row in by_table) == sum(c.op == "delete" for c in every)
    assert log._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("on_conflict", ["stop", "skip", "overwrite"])
def test_conflicts(server, on_conflict):
    server.run(PRICES)
    before = server.rows("t")
    span = server.record("""USE app; UPDATE t SET v = 0 WHERE id < 4; DELETE FROM t WHERE id = 4;
        INSERT INTO t VALUES (5, 50, 'e'), (6, 60, 'f')""")
    server.run("""USE app; UPDATE t SET s = 'later' WHERE id IN (1, 5); DELETE FROM t WHERE id = 2;
        INSERT INTO t VALUES (4, 44, 'later')""")
    script, later = server.script(undo=True, on_conflict=on_conflict, **span), server.rows("t")
    if on_conflict == "stop":
        with pytest.raises(ServerError, match=r"conflict.*app\.t.* id 5"):
            server.run(script)
        assert server.rows("t") == later
    elif on_conflict == "skip":
        assert [line.split()[-1] for line in server.run(script).splitlines()] == list("5421")
        assert server.rows("t") == sorted([before[2], *(row for row in later if "later" in row)])
    else:
        server.run(script)
        assert server.rows("t") == before
    planned = pa.table(bs.binlog.open(server.data).dry_run(undo=True, **span)).to_pylist()
    assert planned == [{"table": "app.t", "inserts": 1, "updates": 3, "deletes": 2}]


def test_an_undo_of_some_rows_leaves_the_others(server):
    server.run(PRICES)
    span = server.record("UPDATE app.t SET v = 0")
    server.run(server.script(undo=True, where={"s": "b"}, **span))
    assert server.run("SELECT v FROM app.t ORDER BY id").split() == ["0", "20", "0", "0"]


def test_undo_passes_over_harmless_ddl_only(server):
    server.run(PRICES)
    before = server.run("SELECT id, v, s FROM app.t ORDER BY id")
    span = server.record("""USE app; UPDATE t SET v = 0; CREATE INDEX by_v ON t (v);
        DELETE FROM t WHERE id = 1; ALTER TABLE t ADD note TEXT AFTER id, ADD KEY (s);
        ALTER TABLE t MODIFY s VARCHAR(50), MODIFY v BIGINT; UPDATE t SET s = 'long text'""")
    server.run(server.script(undo=True, **span))
    assert server.run("SELECT id, v, s FROM app.t ORDER BY id") == before
    for ddl in "MODIFY s VARCHAR(3)", "RENAME COLUMN v TO w", "DROP w":
        span = server.record(f"USE app; UPDATE t SET id = id + 9; ALTER TABLE t {ddl}")
        with pytest.raises(bs.FormatError, match="DDL cannot be undone"):
            server.script(undo=True, **span)


def test_cascades_that_the_server_logs_are_undone():
    folder = os.environ.get("BINSEARCH_TEST_MYSQL_9")
    if not folder:
        pytest.skip("BINSEARCH_TEST_MYSQL_9 does not name the folder of MySQL 9.6's programs")
    with running(f"{folder}/mysqld", f"{folder}/mysql") as server:
        server.run("""CREATE DATABASE app; USE app; CREATE TABLE p (id INT PRIMARY KEY);
            CREATE TABLE c (id INT PRIMARY KEY, p INT, q INT,
                FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE ON UPDATE CASCADE,
                FOREIGN KEY (q) REFERENCES p (id) ON DELETE SET NULL ON UPDATE SET NULL);
            INSERT INTO p VALUES (1), (2), (3);
            INSERT INTO c VALUES (1, 1, 2), (2, 2, 1), (3, 3, 3)""")
        before = server.rows("p", "c")
        span = server.record(
            "USE app; DELETE FROM p WHERE id = 1; UPDATE p SET id = 9 WHERE id = 3"
        )
        after = server.rows("p", "c")
        with pytest.raises(ServerError, match="ignore_cascades"):
            server.run(server.script("app.p", undo=True, **span))
        server.run(server.script(undo=True, **span))
        assert server.rows("p", "c") == before
        server.run(server.script(**span))
        assert server.rows("p", "c") == after
