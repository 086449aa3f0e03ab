"""Whole jobs, on default threads. A peer does any sorting that it needs."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

import binsearch as bs

from .harness import (
    MEMORY_CAP,
    MILLION,
    Contest,
    argsorted,
    installed,
    queries,
    report,
    seconds,
    sorted_keys,
)

COMMAND = str(Path(sys.executable).with_name("binsearch"))
CSV_ROWS = 113 * MILLION  # 5 GB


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


def upsert(folder, rng):
    """Upsert of 1M unsorted rows, half of them new, into 50M rows of an id, a price and a name"""
    rows = int(os.environ.get("BENCH_UPSERT_ROWS", 50 * MILLION))
    names = pa.array([f"item-{number}" for number in range(100_000)], pa.large_string())

    def with_values(ids):
        chosen = names.take(rng.integers(0, len(names), len(ids)))
        return pa.table({"id": ids, "price": rng.random(len(ids)), "name": chosen})

    ids = 2 * np.cumsum(rng.integers(1, 100, rows))
    updates = with_values(rng.choice(ids, rows // 50, False) + rng.integers(0, 2, rows // 50))
    bs.write(folder / "old.arrow", with_values(ids))
    bs.write(folder / "old.parquet", folder / "old.arrow")
    old = pa.ipc.open_file(pa.memory_map(str(folder / "old.arrow"))).read_all()
    pq.write_table(old, folder / "plain.parquet")  # as other programs write it
    lake, theirs = folder / "lake", folder / "theirs"

    def summary(result):
        return (
            duckdb.from_arrow(result).aggregate("count(*), sum(hash(id, price, name))").fetchall()
        )

    def with_duckdb(suffix):
        connection = duckdb.connect(config={"temp_directory": str(folder / "spill")})
        connection.register("updates", updates)
        source = (
            old if suffix == "arrow" else connection.read_parquet(str(folder / "plain.parquet"))
        )
        connection.register("stored", source)
        merged = connection.sql(
            "FROM stored ANTI JOIN updates USING (id) UNION ALL FROM updates ORDER BY id"
        )
        if suffix == "parquet":
            merged.write_parquet(str(theirs))
            return lambda: pq.read_table(theirs)
        batches = merged.arrow()
        with pa.ipc.new_file(theirs, batches.schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
        return lambda: pa.ipc.open_file(pa.memory_map(str(theirs))).read_all()

    def fresh_lake():
        from deltalake import write_deltalake

        shutil.rmtree(lake, ignore_errors=True)
        write_deltalake(lake, old)

    def with_deltalake():
        """It stores only Parquet, and does not keep the rows in order."""
        from deltalake import DeltaTable

        merge = DeltaTable(lake).merge(updates, "t.id = s.id", source_alias="s", target_alias="t")
        merge.when_matched_update_all().when_not_matched_insert_all().execute()
        return lambda: pa.concat_tables(map(pq.read_table, DeltaTable(lake).file_uris()))

    def timed(work, before=None):
        taken, read = seconds(work, before)
        return taken, summary(read())

    peers = {name: timed(with_deltalake, fresh_lake) for name in installed({"deltalake": None})}
    for suffix in ("arrow", "parquet"):
        path = folder / f"ours.{suffix}"
        peers["DuckDB"] = timed(lambda: with_duckdb(suffix))
        own, _ = seconds(
            lambda: bs.write(path, [path, updates], "id", keep="last"),
            lambda: shutil.copy(folder / f"old.{suffix}", path),
        )
        table = bs.open(path)
        table.verify()
        assert all(answer == summary(pa.table(table)) for _, answer in peers.values())
        best = min(peers, key=peers.get)
        report(suffix.title(), own, best, peers[best][0], 3)


GROUPS = [addresses, variants, command_line, build, upsert]
