"""Finding a change in a binlog, reading one from its server, and exporting many tables."""

import shutil
import statistics
import subprocess
import sys
import threading
import time
import uuid
from contextlib import closing
from itertools import islice
from pathlib import Path

import pymysql
from pymysqlreplication import BinLogStreamReader
from pymysqlreplication.row_event import DeleteRowsEvent, UpdateRowsEvent, WriteRowsEvent

import binsearch as bs
from tests.server import PASSWORD, USER, running

from .binlog import OPTIONS, has_mysql, program
from .harness import report, seconds

PEER = "python-mysql-replication"
FORMATS = ("jsonl", "csv")
COMMITS, TABLES, ROWS_EACH = 300, 300, 1000


def _quietly(*command, **options):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)


def _from_files(path):
    log, peer = bs.binlog.open(path), program("mysqlbinlog")
    count = sum(1 for _ in log.changes())
    verbose = seconds(lambda: _quietly(peer, "-vv", path))[0]
    for name, work in [
        ("transactions", lambda: bs.binlog.open(path).transactions),
        ("stats", lambda: bs.binlog.open(path).stats()),
    ]:
        taken, table = seconds(work, budget=1)
        assert sum(table[op].sum() for op in ("inserts", "updates", "deletes")) == count
        report(f"`{name}`", taken, "`mysqlbinlog -vv`", verbose, 30)
    email = next(log.changes("shop.customers")).new["email"]
    piped, lines = seconds(
        lambda: subprocess.check_output(f"'{peer}' -vv '{path}' | grep -F {email}", shell=True)
    )
    taken, found = seconds(
        lambda: list(bs.binlog.open(path).changes("shop.customers", where={"email": email}))
    )
    assert sum(bool(each.old) + bool(each.new) for each in found) == lines.count(b"\n")
    report("one row's changes by `where`", taken, "`mysqlbinlog -vv` and grep", piped, 20)
    printing = [f"{own} --format={form}" for own in ("changes", "events") for form in FORMATS]
    for words in *printing, "sql":
        command = sys.executable, "-m", "binsearch", "binlog", *words.split(), path
        taken = seconds(lambda command=command: _quietly(*command), least=2)[0]
        report(f"`binlog {words}`", taken, "`mysqlbinlog -vv`", verbose, 3)
    return count


def _peers_rows(server, start, blocking):
    account = {"host": "127.0.0.1", "port": server.port, "user": USER, "password": PASSWORD}
    place = {"resume_stream": True, "log_file": start.file, "log_pos": start.offset}
    kinds = [WriteRowsEvent, UpdateRowsEvent, DeleteRowsEvent]
    with closing(
        BinLogStreamReader(account, 99, blocking=blocking, only_events=kinds, **place)
    ) as s:
        for event in s:
            yield from event.rows


def _delay(server, changes):
    """The median time from sending a commit to having its change."""
    sent, has_come = [], threading.Semaphore(0)

    def write():
        with pymysql.connect(user="root", unix_socket=str(server.socket), autocommit=True) as own:
            for _ in range(COMMITS):
                time.sleep(0.005)
                sent.append(time.perf_counter())
                own.query("UPDATE shop.customers SET orders = orders + 1 WHERE id = 1")
                has_come.acquire()

    writer, delays = threading.Thread(target=write), []
    writer.start()
    with closing(changes):
        for _ in islice(changes, COMMITS):
            delays.append(time.perf_counter() - sent[-1])
            has_come.release()
    writer.join()
    return statistics.median(delays)


def _from_server(server, count):
    start = bs.binlog.Position("binlog.000001", 4)
    theirs, answer = seconds(lambda: sum(1 for _ in _peers_rows(server, start, False)))
    ours, own = seconds(lambda: sum(1 for _ in bs.binlog.open(server.url).changes()), budget=1)
    assert answer == own == count
    report("every change from the server", ours, PEER, theirs, 10)
    theirs = _delay(server, _peers_rows(server, bs.binlog.open(server.data).end, True))
    ours = _delay(server, bs.binlog.open(server.url).follow())
    report("from a commit to its change in `follow`", ours, PEER, theirs, 1)


def _export_seconds(server, folder, tables):
    made = (f"CREATE TABLE t{n} (id INT PRIMARY KEY, v TEXT);" for n in range(tables))
    filled = (
        f"INSERT INTO t{n % tables} SELECT {n * ROWS_EACH} + n, MD5(n) FROM shop.seq "
        f"WHERE n <= {ROWS_EACH};"
        for n in range(TABLES)
    )
    work = f"CREATE DATABASE of{tables}; USE of{tables}; {''.join(made)} {''.join(filled)}"
    path = server.data / server.record(work)["start"].file

    def export():
        with bs.catalog.open(folder / uuid.uuid4().hex) as catalog:
            return sum(bs.binlog.open(path).append_to(catalog).values())

    taken, rows = seconds(export)
    assert rows == TABLES * ROWS_EACH
    return taken


def incident(folder, rng):
    """Finding changes in a binlog of 203 MB, and following a server"""
    if not has_mysql():
        return
    with running(program("mysqld"), program("mysql"), *OPTIONS) as server:
        server.run(Path(__file__).with_name("shop.sql").read_text())
        _from_server(server, _from_files(shutil.copy(server.data / "binlog.000001", folder)))
        many, one = (_export_seconds(server, folder, tables) for tables in (TABLES, 1))
        report(f"export of {TABLES} tables of {ROWS_EACH:,} rows", many, "ours, as one", one, 1 / 3)


GROUPS = [incident]
