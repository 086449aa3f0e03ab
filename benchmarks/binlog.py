"""Binlogs that MySQL 8.4 writes, beside its mysqlbinlog. BENCH_MYSQL names their folder."""

import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import binsearch as bs
from tests.server import running

from .harness import report, seconds

OPTIONS = ["--gtid-mode=ON", "--enforce-gtid-consistency=ON", "--binlog-row-metadata=FULL"]
VERBS = {b"### INSERT INTO": "insert", b"### UPDATE": "update", b"### DELETE FROM": "delete"}
COPIES = 10  # of a 200 MB log


def program(name):
    return shutil.which(name, path=os.environ.get("BENCH_MYSQL"))


def has_mysql():
    if not (has := program("mysqlbinlog") and program("mysqld")):
        print("| skipped: set BENCH_MYSQL to the folder of MySQL 8.4's programs | | | | |")
    return has


def written(folder, workload):
    path = folder / f"{workload}.000001"
    with running(program("mysqld"), program("mysql"), *OPTIONS) as server:
        server.run(Path(__file__).with_name(f"{workload}.sql").read_text())
        return Path(shutil.copy(server.data / "binlog.000001", path))


def compare(path):
    def peer(*options, **output):
        return subprocess.run([program("mysqlbinlog"), *options, path], check=True, **output).stdout

    printed = peer("-v", "--base64-output=DECODE-ROWS", capture_output=True)
    counts = Counter({op: printed.count(verb) for verb, op in VERBS.items()})
    del printed
    log = bs.binlog.open(path)
    first = next(log.changes()).position
    late = list(log.changes(start=bs.binlog.Position(path.name, path.stat().st_size - 10**6)))[-1]
    title = f"{path.stem}, {path.stat().st_size / 1e6:.0f} MB"

    def columns():
        log = bs.binlog.open(path)
        return sum(len(log.table(name)) for name in log.tables())

    def undo():
        statements = bs.binlog.open(path).sql(start=first, undo=True)
        return sum(each.startswith(("INSERT", "UPDATE", "DELETE")) for each in statements)

    verbose = seconds(lambda: peer("-vv", stdout=subprocess.DEVNULL))[0]
    for name, work, expected, target in [
        ("every table to columns", columns, counts.total() + counts["update"], 10),
        (
            "every change as Python objects",
            lambda: sum(1 for _ in bs.binlog.open(path).changes()),
            counts.total(),
            2,
        ),
        ("undo SQL", undo, counts.total(), 3),
    ]:
        taken, answer = seconds(work, budget=1)
        assert answer == expected, (name, answer, expected)
        report(f"{title}: {name}", taken, "`mysqlbinlog -vv`", verbose, target)
    # The peer goes by the times in the headers, which a workload may set.
    header_time = log.events.lookup(late.position, "time").astimezone()
    option = f"--start-datetime={header_time:%Y-%m-%d %H:%M:%S}"
    skipping = seconds(
        lambda: peer(option, "--base64-output=DECODE-ROWS", stdout=subprocess.DEVNULL)
    )[0]
    for name, work, target in [
        ("open and first seek", lambda: bs.binlog.open(path).seek(late.time), 3),
        ("each later seek", lambda: log.seek(late.time), 1000),
    ]:
        taken, answer = seconds(work)
        assert answer == late.position
        report(f"{title}: {name}", taken, "`--start-datetime`", skipping, target)


def repeated(path, target, copies):
    """One file, made of the transactions of a log again and again."""
    log, data = bs.binlog.open(path), path.read_bytes()
    first, last = next(log.changes()).position.offset, int(log.events["position"][-1])
    with open(target, "wb") as file:
        file.writelines([data[:first], *[data[first:last]] * copies])
    return target


def memory(folder, path):
    repeated(path, folder / "large", COPIES)
    watch = """
import binsearch as bs, re, sys, threading, time
peak = 0
def watch():
    global peak
    while True:
        status = open("/proc/self/status").read()
        peak = max(peak, int(re.search(r"RssAnon:\\s*(\\d+)", status)[1]))
        time.sleep(0.01)
threading.Thread(target=watch, daemon=True).start()
log = bs.binlog.open(sys.argv[1])
exec(sys.argv[2])
print(peak * 1024)"""
    for name, work in [
        ("iterating", "sum(1 for _ in log.changes())"),
        ("exporting", "log.export('shop.items', sys.argv[1] + '.parquet')"),
    ]:
        peak = int(subprocess.check_output([sys.executable, "-c", watch, folder / "large", work]))
        verdict = "300 MB" + " **missed**" * (peak > 300e6)
        print(f"| 2 GB: own memory, {name} | {peak / 1e6:.0f} MB | | | {verdict} |")


def binlogs(folder, rng):
    """Binlogs, open included"""
    if not has_mysql():
        return
    paths = [written(folder, workload) for workload in ("shop", "wide")]
    for path in paths:
        compare(path)
    memory(folder, paths[0])


GROUPS = [binlogs]
