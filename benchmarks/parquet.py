"""Whole rows by key from Parquet, as each writer leaves it."""

import json
import pickle
import statistics
import subprocess
import sys
from itertools import chain

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

import binsearch as bs
from binsearch._formats.parquet.writer import ParquetWriter

from .first_call import fingerprint
from .harness import MILLION, Contest, capped, installed, report, seconds

COUNTS = (1, 30, 1000, 100_000)
ENGINES = ("DuckDB", "polars", "DataFusion")
WRITERS = {
    "pyarrow": lambda table, path, key: pq.write_table(table, path),
    "polars": lambda table, path, key: pl.from_arrow(table).write_parquet(path),
    "DuckDB": lambda table, path, key: duckdb.from_arrow(table).write_parquet(str(path)),
    "bs.write": lambda table, path, key: bs.write(path, table, key, format="parquet"),
}
TARGETS = {"pyarrow": (10, 8, 2, 2), "bs.write": (10, 10, 10, 2)}


def rows_of(rng, count, first=0):
    names = "user-" + pl.Series(rng.integers(0, 10**7, count)).cast(pl.String)
    keys = first + np.cumsum(rng.integers(1, 1000, count))
    return pa.table(
        {"key": keys, "value": rng.random(count), "name": names.to_arrow().cast("string")}
    )


def written(folder, writer, table, key="key"):
    for name, rows in [(writer, table), (f"small {writer}", table[:1000])]:
        WRITERS[writer](rows, folder / name, key)
    bs.open(folder / writer, key).verify()
    return folder / writer


def first_runs(folder, rng, name, table, count, engines, rounds, key=("key",), url=None):
    """Each engine, when it began and how long it took. Every round has other keys, as their place
    in a page counts."""
    for _ in range(rounds):
        queries = [rng.choice(rows, min(count, rows), replace=False) for rows in (1000, len(table))]
        pairs = [(table.select(key).take(rows), np.sort(rows)) for rows in queries]
        (folder / "queries").write_bytes(pickle.dumps(pairs))
        expected = fingerprint(table.take(queries[1]))
        for engine in installed(dict.fromkeys(engines)):
            command = [sys.executable, "-m", "benchmarks.first_call", engine.lower(), folder, name]
            *times, found = json.loads(subprocess.check_output([*command, *filter(None, [url])]))
            assert found == expected, engine
            yield engine, *times


def first_calls(folder, rng, name, table, count, engines, **options):
    """Each engine's median time."""
    times, rounds = {}, 9 if count == 1 else 3
    for engine, _, taken in first_runs(folder, rng, name, table, count, engines, rounds, **options):
        times.setdefault(engine, []).append(taken)
    return {engine: statistics.median(own) for engine, own in times.items()}


def beside_engines(title, target, *arguments, engines=ENGINES, **options):
    times = first_calls(*arguments, ["binsearch", *engines], **options)
    ours = times.pop("binsearch")
    if times:
        best = min(times, key=times.get)
        report(title, ours, best, times[best], target)
        return times[best]


def keys_in_words(count):
    return f"{count:,} key{'s' * (count > 1)}"


def by_writer(folder, rng):
    """Whole rows by random key from 10M rows of Parquet, in a new process, open included"""
    table = rows_of(rng, 10 * MILLION)
    column = table["key"].to_numpy()
    for writer in WRITERS:
        path, best = written(folder, writer, table), {}
        for count, target in zip(COUNTS, TARGETS.get(writer, (2, 2, 2, 2))):
            title = f"by {writer}: {keys_in_words(count)}"
            best[count] = beside_engines(title, target, folder, rng, writer, table, count)
        used, times = bs.open(path), []
        for _ in range(50):
            rows = rng.integers(0, len(table), 1000)
            keys = column[rows]
            taken, found = seconds(lambda: used.take(used.find(keys)), budget=0, least=1)
            assert pa.table(found).cast(table.schema).equals(table.take(rows))
            times.append(taken)
        title = f"by {writer}: 1,000 new keys, in steady use"
        report(title, statistics.median(times[25:]), "the same peer", best[1000], 50)
        reading = seconds(lambda: pq.read_table(path, columns=["key"]))[0]
        proving = seconds(lambda: (opened := bs.open(path)).verify() or opened.find(column[5]))[0]
        report(f"by {writer}: the first search", proving, "pyarrow reading the key", reading, 1)


def own_files(folder, rng):
    """The Parquet that `bs.write` makes of the same rows"""
    table = rows_of(rng, 10 * MILLION)
    ours, theirs = written(folder, "bs.write", table), written(folder, "pyarrow", table)
    own, default = (path.stat().st_size / MILLION for path in (ours, theirs))
    print(f"| size | {own:.0f} MB | pyarrow, {default:.0f} MB | {default / own:.2f}x | 0.87x |")
    scans = {
        "DuckDB": lambda path: duckdb.sql(
            f"SELECT sum(key), count(*) FILTER (value < 0.5), max(name) FROM read_parquet('{path}')"
        ).fetchall(),
        "polars": lambda path: pl.read_parquet(path).shape,
    }
    for name, scan in scans.items():
        contest = Contest({"on pyarrow's file": lambda: scan(theirs)}, budget=2)
        contest.enter(f"a scan by {name}", lambda: scan(ours), 1 / 1.2)
    for name, rows in [("bs.write", table), ("small bs.write", table[:1000])]:
        if installed({"lance": None}):
            import lance

            lance.write_dataset(rows, folder / f"{name}.lance")
        if installed({"vortex": None}):
            import vortex

            vortex.io.write(rows, str(folder / f"{name}.vortex"))
    for count in COUNTS:
        title = f"{keys_in_words(count)}, beside `take` in their own formats"
        beside_engines(title, 1, folder, rng, "bs.write", table, count, engines=["Lance", "Vortex"])


def other_shapes(folder, rng):
    """Other keys and columns in pyarrow's default Parquet, in a new process"""
    table = rows_of(rng, 5 * MILLION)
    digits = pl.from_arrow(table["key"]).cast(pl.String).str.zfill(12)
    words = table["name"][:60_000].take(rng.integers(0, 60_000, len(table)))
    numbers = {f"c{at}": rng.random(20_000) for at in range(2000)}
    shapes = {
        "text keys": (table.set_column(0, "key", ("order/" + digits).to_arrow()), ("key",)),
        "composite keys": (
            table.append_column("site", [np.arange(len(table)) // 50_000]),
            ("site", "key"),
        ),
        "a dictionary of 60,000 texts": (table.set_column(2, "name", words), ("key",)),
        "2,000 columns": (pa.table(rows_of(rng, 20_000).to_pydict() | numbers), ("key",)),
    }
    for shape, (rows, key) in shapes.items():
        written(folder, "pyarrow", rows, key)
        for count in (1, 1000):
            title = f"{shape}: {keys_in_words(count)}"
            beside_engines(title, 2, folder, rng, "pyarrow", rows, count, key=key)


def billion(folder, rng):
    """1,000 keys in Parquet of 1,000M rows, with 1 GiB of our own memory, open included"""
    step, times = 2 * MILLION, []
    block = {"value": rng.integers(0, 1000, step), "name": pa.array(rng.choice(list("abc"), step))}
    setup = "bs.open(path).verify(); random = np.random.default_rng(1)"
    work = """
table = bs.open(path)
keys = 3 * random.integers(0, len(table), 1000)
assert (table.take(table.find(keys))["key"] == keys).all()
"""
    for rows in (100 * MILLION, 1000 * MILLION):
        parts = (
            pa.table({"key": 3 * np.arange(at, at + step), **block}) for at in range(0, rows, step)
        )
        first = next(parts)
        with ParquetWriter(str(folder / "f"), first.schema, ["key"], {}) as writer:
            for part in chain([first], parts):
                writer.write_table(part)
        times.append(capped(folder / "f", setup, {"keys": work})["keys"])
    report("whole rows", times[1], "ours at a tenth", times[0], 1 / 3)


GROUPS = [by_writer, own_files, other_shapes, billion]
