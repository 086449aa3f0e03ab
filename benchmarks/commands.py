"""Each command beside a script that prints the same, as whole processes."""

import shutil
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pyarrow as pa

import binsearch as bs
from tests.server import running

from .binlog import OPTIONS, has_mysql, program
from .catalog_rows import HOUR, START, as_delta, fill
from .harness import MILLION, Contest, label, report, seconds
from .jobs import COMMAND

TABLE_ROWS = (2_503, 3_000_017)
POLARS = """
import sys, polars as pl
rows = (pl.scan_parquet if sys.argv[1].endswith("parquet") else pl.scan_ipc)(sys.argv[1])
keys = lambda: pl.read_csv(sys.stdin.buffer, has_header=False, new_columns=["id"]).lazy()
({}).collect().write_csv(sys.stdout.buffer)
"""
DUCKDB = """
import sys, duckdb
rows = duckdb.read_parquet(sys.argv[1])
duckdb.execute("SET enable_progress_bar = false")
duckdb.sql("{}").write_csv("/dev/stdout")
"""
DELTA = """
import sys
from deltalake import DeltaTable, QueryBuilder, write_deltalake
t, show = DeltaTable(sys.argv[1]), lambda rows: print("id", *rows["id"].to_pylist(), sep="\\n")
{}
"""
APPEND = """
import pyarrow.compute as pc, pyarrow.parquet as pq
rows = pq.ParquetFile('{}').read()
for name, format in ("date", "%F"), ("hour", "%H"):
    rows = rows.append_column(name, pc.strftime(rows["time"], format))
write_deltalake(t, rows, mode="append")
"""
ORDERS = """
CREATE DATABASE shop; USE shop;
CREATE TABLE n WITH RECURSIVE r(i) AS (SELECT 1 UNION SELECT i + 1 FROM r WHERE i < 500) TABLE r;
CREATE TABLE orders (id INT AUTO_INCREMENT PRIMARY KEY, total DECIMAL(9, 2), note TEXT);
"""
MORE_ORDERS = "INSERT INTO shop.orders (total, note) SELECT i * 1.25, MD5(RAND(i)) FROM shop.n;"
KEYS = "(FROM read_csv('/dev/stdin', auto_detect = false, columns = {id: 'BIGINT'}))"


def runner(given=b"", check=hash):
    return lambda *command: lambda: check(subprocess.check_output(command, input=given))


def contest(title, path, words, polars, sql, given=b"", check=hash):
    run = runner(given, check)
    peers = {"polars": run(sys.executable, "-c", POLARS.format(polars), path)}
    if sql and path.suffix == ".parquet":
        peers["DuckDB"] = run(sys.executable, "-c", DUCKDB.format(sql), path)
    target = 3 if words == ["find"] and path.suffix == ".parquet" else 1
    Contest(peers, least=5).enter(title, run(COMMAND, words[0], path, *words[1:]), target)


def commands(folder, rng):
    """The commands, as whole processes that print CSV"""
    for rows in TABLE_ROWS:
        ids = np.cumsum(rng.integers(1, 200, rows))
        names = pa.array(rng.integers(0, 10**9, rows)).cast(pa.string())
        for suffix in "arrow", "parquet":
            path, where = folder / f"{rows}.{suffix}", f"{label(rows)} rows of {suffix}"
            bs.write(path, {"id": ids, "price": rng.integers(0, 10**5, rows) / 100, "name": names})
            contest(f"head, {where}", path, ["head"], "rows.head(10)", "FROM rows LIMIT 10")
            low, high = ids[rows // 3], ids[rows // 2]
            between = f"rows.filter(pl.col('id').is_between({low}, {high}))"
            sql = f"FROM rows WHERE id BETWEEN {low} AND {high}"
            contest(
                f"range, a sixth of {where}", path, ["range", str(low), str(high)], between, sql
            )
            for count in 1, 10_000, MILLION:
                given = "\n".join(map(str, rng.choice(ids, count).tolist())).encode()
                joined = "keys().join(rows, 'id', maintain_order='left')"
                sql = f"SELECT rows.* FROM (SELECT *, row_number() OVER () AS n FROM {KEYS})"
                sql += " JOIN rows USING (id) ORDER BY n"
                contest(f"find, {label(count)} in {where}", path, ["find"], joined, sql, given)
            (left := folder / "left.csv").write_text(
                "id\n" + given[: 8 << 16].decode().rpartition("\n")[0]
            )
            joined = f"pl.scan_csv('{left}').join(rows, 'id', 'left', maintain_order='left')"
            run = runner()
            Contest({"polars": run(sys.executable, "-c", POLARS.format(joined), path)}).enter(
                f"join, 512 KiB of CSV with {where}", run(COMMAND, "join", left, path), 1
            )

            def has_count(printed):
                return str(rows).encode() in printed.replace(b",", b"")

            counted = "rows.select(pl.len())", "SELECT count(*) FROM rows"
            contest(f"info, {where}", path, ["info"], *counted, check=has_count)
            rising = "rows.select(ascending=(pl.col('id').diff() >= 0).all()).filter('ascending')"

            def ascends(printed):
                return b"true" in printed or b"ascending by" in printed

            contest(f"verify, {where}", path, ["verify"], rising, None, check=ascends)


def catalog_commands(folder, rng):
    """The catalog's commands, beside scripts on a Delta table of the same files"""
    for hours in (3, 240) if find_spec("deltalake") else ():
        root, delta = folder / f"lake{hours}", folder / f"delta{hours}"
        table = fill(root, rng, hours, 7, 1000)
        as_delta(table, delta)
        rows = table.read(1000 * (START + HOUR), 1000 * (START + 2 * HOUR) - 1)
        bs.write(more := folder / "more.parquet", rows)
        key, hour = int(rows["id"][2345]), "2025-03-20T01:%s+00:00"
        first, last = hour % "00:00", hour % "59:59.999999"
        during = ["--after", first, "--before", last]

        def selected(condition):
            query = f"SELECT id FROM t WHERE {condition} ORDER BY time"
            return f"show(QueryBuilder().register('t', t).execute({query!r}).read_all())"

        def lines(printed):
            return len(printed.splitlines())

        for words, script, check in [
            (["lookup", "id", str(key), "-c", "id"], selected(f"id = {key}"), hash),
            (["read", *during, "-c", "id"], selected(f"time BETWEEN '{first}' AND '{last}'"), hash),
            (["query", "--paths"], "print(*t.file_uris(), sep='\\n')", lines),
            (["maintain", "--dry-run"], "t.vacuum(dry_run=True)", type),
            (["delete", "id", str(key)], f"t.delete('id = {key}')", type),
            (["append", more], APPEND.format(more), type),
        ]:
            run = runner(check=check)
            ours = run(COMMAND, "catalog", words[0], root, "db.t", *words[1:])
            theirs = run(sys.executable, "-c", DELTA.format(script), delta)
            once = {"budget": 0, "least": 1} if words[0] == "delete" else {}
            Contest({"deltalake": theirs}, **once).enter(f"{words[0]}, {7 * hours} files", ours, 1)


def binlog_commands(folder, rng):
    """The binlog's commands, beside `mysqlbinlog -vv` on the same log"""
    logs = {}
    for inserts in (2, 2000) if has_mysql() else ():
        with running(program("mysqld"), program("mysql"), *OPTIONS) as server:
            server.run(ORDERS)
            name = server.record(MORE_ORDERS * inserts)["start"].file
            logs[inserts] = shutil.copy(server.data / name, folder / f"of{inserts}.000001")
    for inserts, path in logs.items():
        rows, run, output = 500 * inserts, runner(check=bytes), folder / "out.parquet"
        theirs, printed = seconds(run(program("mysqlbinlog"), "-vv", path))
        assert printed.count(b"### INSERT INTO") == rows
        for words, mark, expected in [
            (["info"], b"shop.orders", 1),
            (["events"], b"Xid", inserts),
            (["transactions"], b"shop.orders,", inserts),
            (["stats", "--by", "table"], b"shop.orders,%d," % rows, 1),
            (["changes"], b",insert,", rows),
            (["history", "-t", "shop.orders", "-k", "id=700"], b",insert,", 1),
            (["sql"], b"INSERT INTO `shop`", rows),
            (["export", "-t", "shop.orders", "-o", output], b"Error", 0),
        ]:
            ours, printed = seconds(run(COMMAND, "binlog", words[0], path, *words[1:]))
            assert printed.count(mark) == expected, (words, printed[:400])
            title = f"{words[0]}, {path.stat().st_size / 1e6:.2g} MB"
            report(title, ours, "`mysqlbinlog -vv`", theirs, 1)
        assert len(bs.open(output)) == rows


GROUPS = [commands, catalog_commands, binlog_commands]
