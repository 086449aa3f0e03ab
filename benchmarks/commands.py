"""Each command beside a script that prints the same, as whole processes."""

import subprocess
import sys

import numpy as np
import pyarrow as pa

import binsearch as bs

from .harness import MILLION, Contest, label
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
KEYS = "(FROM read_csv('/dev/stdin', auto_detect = false, columns = {id: 'BIGINT'}))"


def contest(title, path, words, polars, sql, given=b"", check=hash):
    def run(*command):
        return lambda: check(subprocess.check_output(command, input=given))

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
            rising = "rows.select(ascending=(pl.col('id').diff() >= 0).all()).filter('ascending')"

            def ascends(printed):
                return b"true" in printed or b"ascending by" in printed

            contest(f"verify, {where}", path, ["verify"], rising, None, check=ascends)


GROUPS = [commands]
