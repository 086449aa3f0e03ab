"""Whole jobs, on default threads. A peer does any sorting that it needs."""

import os
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

import binsearch as bs

from .formats import in_order
from .harness import MILLION, Contest, argsorted, queries, report, sorted_keys

COMMAND = str(Path(sys.executable).with_name("binsearch"))
CSV_ROWS = 113 * MILLION  # 5 GB
MEMORY_CAP = 2**30


def asof(folder, rng):
    """As-of join: 1M unsorted (symbol, time) queries on 20M rows and 500 symbols"""
    rows = 20 * MILLION
    names = np.array([f"S{number:03}" for number in range(500)])
    codes, sought = rng.integers(0, 500, rows), rng.integers(0, 500, MILLION)
    times = np.cumsum(rng.integers(1, 2000, rows))
    asked = rng.integers(times[rows // 100], times[-1], MILLION)
    prices = rng.random(rows)
    for kind, symbols in [
        ("text", pa.array(names)),
        ("integer", pa.array(np.arange(500, dtype="i4"))),
    ]:
        quotes = pa.table(
            {"symbol": symbols.take(codes), "time": times.view("M8[us]"), "price": prices}
        )
        trades = pa.table(
            {"symbol": symbols.take(sought), "time": asked.view("M8[us]"), "n": np.arange(MILLION)}
        )
        bs.write(folder / "quotes.arrow", quotes, ("symbol", "time"))
        table = bs.open(folder / "quotes.arrow")
        by_time, by_symbol, left = pl.from_arrow(quotes), pl.DataFrame(table), pl.from_arrow(trades)
        frames = trades.to_pandas(), quotes.to_pandas()

        def with_polars(right):
            joined = left.sort("time").join_asof(
                right, on="time", by="symbol", check_sortedness=False
            )
            return joined.sort("n")["price"].to_numpy()

        def with_duckdb():
            connection = duckdb.connect()
            connection.register("quotes", quotes)
            connection.register("trades", trades)
            return in_order(
                connection.sql("FROM trades ASOF JOIN quotes USING (symbol, time)"), "price"
            )

        peers = {
            "polars": lambda: with_polars(by_time),
            "polars, grouped": lambda: with_polars(by_symbol),
            "pandas": lambda: (
                pd.merge_asof(frames[0].sort_values("time"), frames[1], on="time", by="symbol")
                .sort_values("n")
                .price
            ),
            "DuckDB": with_duckdb,
        }
        Contest(peers).enter(
            f"{kind} symbols",
            lambda: table.take(table.asof((trades["symbol"], trades["time"])), "price")["price"],
            5,
        )


def addresses(folder, rng):
    """1M IPv4 addresses in 3M ranges"""
    edges = np.sort(rng.choice(2**32, 6 * MILLION, replace=False)).astype("u4")
    starts, ends = edges[::2].copy(), edges[1::2].copy()
    bs.write(folder / "ranges.arrow", {"start": starts, "end": ends})
    table, keys = bs.open(folder / "ranges.arrow"), rng.integers(0, 2**32, MILLION, dtype="u4")

    def checked(after):
        rows = after.astype(np.int64) - 1
        return np.where(keys <= ends[rows], rows, -1)

    series, sought = pl.Series(starts), pl.Series(keys)
    peers = {
        "NumPy": lambda: checked(starts.searchsorted(keys, "right")),
        "NumPy argsorted": lambda: checked(argsorted(starts, keys, "right")),
        "polars": lambda: checked(series.search_sorted(sought, "right").to_numpy()),
    }
    Contest(peers).enter("`find_interval`", lambda: table.find_interval(keys, "end", missing=-1), 4)


def variants(folder, rng):
    """1M variant keys with a payload, 50M rows, half misses"""
    column = sorted_keys(rng, 50 * MILLION)
    payload = rng.integers(1, 2**32, len(column), dtype="u4")
    bs.write(folder / "variants.binsrc", {"key": column, "rsid": payload})
    table, keys = bs.open(folder / "variants.binsrc"), queries(rng, column[:-1], MILLION, 0.5)
    frame, wanted = pl.DataFrame({"key": column, "rsid": payload}), pl.DataFrame({"key": keys})

    def checked(rows):
        return np.where(column[rows] == keys, payload[rows], 0)

    peers = {
        "NumPy": lambda: checked(column.searchsorted(keys)),
        "NumPy argsorted": lambda: checked(argsorted(column, keys)),
        "polars": lambda: (
            wanted.join(frame, "key", "left", maintain_order="left")["rsid"].fill_null(0).to_numpy()
        ),
    }
    Contest(peers).enter("`lookup`", lambda: table.lookup(keys, 1, default=0), 8)


def command_line(folder, rng):
    """`binsearch find` on a known file of 100M rows, the whole process"""
    column = sorted_keys(rng, 100 * MILLION)
    bs.write(folder / "keys.npy", column)
    bs.open(folder / "keys.npy").verify()
    key = str(column[12_345_678])
    bare = [sys.executable, "-c", f"import numpy; print('f0\\n{key}')"]
    contest = Contest({"`import numpy`": lambda: subprocess.check_output(bare)}, least=30)
    contest.enter(
        "one key",
        lambda: subprocess.check_output([COMMAND, "find", folder / "keys.npy", key]),
        1 / 1.3,
    )


def measured(command):
    """Seconds, and the most memory that the process held."""
    # A small process starts it, since a child's peak begins at its parent's size.
    starter = "import resource as r, subprocess as s, sys; s.check_call(sys.argv[1:])\n"
    starter += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    started = time.perf_counter()
    peak = int(subprocess.check_output([sys.executable, "-c", starter, *command])) * 1024
    return time.perf_counter() - started, peak


def write_csv(path, rows):
    duckdb.sql(f"""
        SELECT (hash(i) >> 2)::BIGINT AS id, hash(i, 1) % 100000 AS n,
            (hash(i, 2) % 100000) / 100 AS price, 'item-' || hash(i, 3) % 1000000 AS name
        FROM range({rows}) AS numbers(i)""").write_csv(str(path))
    return path


def build(folder, rng):
    """`binsearch build` from a 5 GB CSV to Parquet, within 1 GiB"""
    source = write_csv(folder / "in.csv", int(os.environ.get("BENCH_CSV_ROWS", CSV_ROWS)))
    ours, theirs = folder / "ours.parquet", folder / "theirs.parquet"
    settings = {"memory_limit": "700MiB", "temp_directory": str(folder / "spill")}
    copy = f"SET enable_progress_bar = false; COPY (FROM '{source}' ORDER BY id) TO '{theirs}'"
    peer = measured(
        [
            sys.executable,
            "-c",
            f"import duckdb; duckdb.connect(config={settings}).execute({copy!r})",
        ]
    )
    own = measured([COMMAND, "build", source, ours, "--key", "id", "--memory", "1GiB"])
    sums = [
        duckdb.read_parquet(str(path))
        .aggregate("count(*), sum(hash(id, n, price, name))")
        .fetchall()
        for path in (ours, theirs)
    ]
    assert sums[0] == sums[1]
    assert pq.read_table(ours, columns=["id"])["id"].equals(
        pq.read_table(theirs, columns=["id"])["id"]
    )
    assert own[1] < MEMORY_CAP, own
    title = f"{source.stat().st_size / 1e9:.1f} GB, peak {own[1] >> 20} MiB"
    report(title, own[0], f"DuckDB (peak {peer[1] >> 20} MiB)", peer[0], 1 / 1.5)


GROUPS = [asof, addresses, variants, command_line, build]
