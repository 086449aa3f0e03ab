"""Frame to frame, with the opening included, beside peers that read the same file."""

import json
import pickle
import subprocess
import sys
import warnings

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

import binsearch as bs

from .harness import MILLION, installed, label, report, seconds

SCANS = {"arrow": pl.scan_ipc, "parquet": pl.scan_parquet}


def stored(folder, table, key):
    """Arrow as `write` makes it, and Parquet as pyarrow does, each with its order proved."""
    bs.write(folder / "right.arrow", table, key)
    pq.write_table(pa.table(bs.open(folder / "right.arrow")), folder / "right.parquet")
    for format in SCANS:
        bs.open(folder / f"right.{format}", key).verify()
        yield format, folder / f"right.{format}"


def read(path):
    if path.suffix == ".parquet":
        return pq.read_table(path)
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()


def by_duckdb(query, left, path):
    database = duckdb.connect()
    database.register("a", left.to_arrow())
    is_parquet = path.suffix == ".parquet"
    database.register("b", database.read_parquet(str(path)) if is_parquet else read(path))
    return database.sql(query).pl()


def contest(title, target, ours, peers, checked):
    """`checked` names columns, whose sums and products with the first must agree."""

    def summary(frame):
        frame = pl.from_pandas(frame) if isinstance(frame, pd.DataFrame) else frame
        first = pl.col(checked[0]).cast(pl.Float64)
        return [len(frame), *frame.select((pl.col(checked[1:]) * first).sum()).row(0)]

    own, answer = seconds(ours)
    times = {}
    for name, peer in peers.items():
        times[name], theirs = seconds(peer, least=2)
        assert np.allclose(summary(theirs), summary(answer), rtol=1e-9), name
    best = min(times, key=times.get)
    report(title, own, best, times[best], target)


def equal(folder, rng):
    """Left join of 1M rows to 20M rows of an id, a price and a name, with a fifth missing"""
    ids = np.cumsum(rng.integers(2, 100, 20 * MILLION))
    names = "user-" + pl.Series(rng.integers(0, 10**7, len(ids))).cast(pl.String)
    right = pa.table({"id": ids, "price": rng.random(len(ids)), "name": names.to_arrow()})
    keys = rng.choice(ids, MILLION) + (rng.random(MILLION) < 0.2)
    left = pl.DataFrame({"id": keys, "n": np.arange(MILLION)})
    for format, path in stored(folder, right, "id"):
        peers = {
            "polars": lambda: left.lazy().join(SCANS[format](path), "id", "left").collect(),
            "DuckDB": lambda: by_duckdb("FROM a LEFT JOIN b USING (id)", left, path),
        }
        target = 8 if format == "arrow" else 2
        contest(format.title(), target, lambda: bs.join(left, path), peers, ["n", "price"])


def asof(folder, rng):
    """As-of join of 1M unsorted trades to 20M quotes, by 500 text symbols"""
    rows, on = 20 * MILLION, ["symbol", "time"]
    symbols = pa.array([f"S{number:03}" for number in range(500)])
    times = np.cumsum(rng.integers(1, 2000, rows))

    def events(times, **more):
        own = symbols.take(rng.integers(0, 500, len(times)))
        return pa.table({"symbol": own, "time": times.view("M8[us]"), **more})

    left = pl.from_arrow(events(rng.integers(0, times[-1], MILLION), n=np.arange(MILLION)))
    frame = left.to_pandas()
    for format, path in stored(folder, events(times, price=rng.random(rows)), on):
        peers = {
            "polars": lambda: (
                left.lazy()
                .sort("time")
                .join_asof(SCANS[format](path), on="time", by="symbol", check_sortedness=False)
                .collect()
            ),
            "DuckDB": lambda: by_duckdb("FROM a ASOF LEFT JOIN b USING (symbol, time)", left, path),
            "pandas": lambda: pd.merge_asof(
                frame.sort_values("time"),
                read(path).to_pandas().sort_values("time"),
                on="time",
                by="symbol",
            ),
        }
        target = 5 if format == "arrow" else 2
        contest(format.title(), target, lambda: bs.join_asof(left, path, on), peers, ["n", "price"])


def window(folder, rng):
    """The mean of about 20 of 2M rows, for each of 100,000 times"""
    times = np.cumsum(rng.integers(1, 100, 2 * MILLION))
    right = pa.table({"t": times, "price": rng.random(len(times))})
    left = pl.DataFrame({"u": rng.choice(times, 100_000), "n": np.arange(100_000)})
    query = """SELECT n, any_value(u), avg(price) AS mean
        FROM a LEFT JOIN b ON t BETWEEN u - 500 AND u + 500 GROUP BY n"""
    options = {"before": 500, "after": 500, "aggregates": {"mean": ("price", "mean")}}

    def by_rolling():
        both = pl.concat([left.lazy().rename({"u": "t"}), SCANS[format](path)], how="diagonal")
        mean = pl.mean("price").rolling("t", period="1000i", offset="-500i", closed="both")
        return both.sort("t").with_columns(mean=mean).drop_nulls("n").collect()

    for format, path in stored(folder, right, "t"):
        contest(
            format.title(),
            20 if format == "arrow" else 2,
            lambda: bs.join_window(left, path, {"u": "t"}, **options),
            {"DuckDB": lambda: by_duckdb(query, left, path), "polars": by_rolling},
            ["n", "mean"],
        )


def ranges(rng, rows, span, **more):
    starts = rng.integers(0, span, rows)
    return {"start": starts, "end": starts + rng.geometric(1 / 500, rows), **more}


def overlap(folder, rng):
    """Overlap join of half-open ranges on 24 chromosomes, with about one match for each"""
    import bioframe

    names, on = pa.array([f"chr{number}" for number in range(24)]), ["chrom", "start"]
    warnings.filterwarnings("ignore", "The inplace keyword")
    for count, rows in [(100_000, 2 * MILLION), (MILLION, 10 * MILLION)]:

        def side(size, number):
            chrom = names.take(rng.integers(0, 24, size))
            return pa.table(
                {"chrom": chrom, **ranges(rng, size, 40 * rows), number: np.arange(size)}
            )

        left = side(count, "n").to_pandas()
        for format, path in stored(folder, side(rows, "m"), on):
            contest(
                f"{label(count)} with {label(rows)}, {format.title()}",
                10 if format == "arrow" else 2,
                lambda: bs.join_overlap(left, path, on, end="end", inclusive="left"),
                {
                    "bioframe": lambda: bioframe.overlap(
                        left, read(path).to_pandas(), how="inner", suffixes=("", "_")
                    ).rename(columns={"m_": "m"})
                },
                ["n", "m"],
            )


def counting(folder, rng):
    """`count_overlaps` of 1M ranges in 10M, with both indexes prepared"""
    if not installed({"superintervals": None}):
        return
    from superintervals import IntervalMap

    asked = [each.astype("i4") for each in ranges(rng, MILLION, 10**9).values()]
    for title, covers_all in [("short ranges", False), ("and one that covers all", True)]:
        starts, ends = (each.astype("i4") for each in ranges(rng, 10 * MILLION, 10**9).values())
        if covers_all:
            starts[0], ends[0] = 0, 2 * 10**9
        bs.write(folder / "f.arrow", {"start": starts, "end": ends})
        table, theirs = bs.open(folder / "f.arrow"), IntervalMap.from_arrays(starts, ends)
        own, counts = seconds(lambda: table.count_overlaps(*asked, "end"))
        best, expected = seconds(lambda: theirs.count_batch(*asked))
        assert np.array_equal(counts, expected)
        report(title, own, "superintervals", best, 2)


def secondary(folder, rng):
    """1,000 whole rows by an unsorted column of 20M rows of Arrow, in a new process"""
    rows = 20 * MILLION
    numbers = rng.permutation(rows) * 37
    texts = ("user-" + pl.Series(numbers).cast(pl.String)).to_arrow().cast("string")
    table = pa.table({"id": np.arange(rows), "number": numbers, "text": texts})
    table = table.append_column("value", [rng.random(rows)])
    lance = installed({"lance": None}) and __import__("lance")
    for name, own in [("f", table), ("small f", table[:1000])]:
        bs.write(folder / name, own, format="arrow")
        if lance:
            lance.write_dataset(own, folder / f"{name}.lance")

    def in_new_process(engine):
        command = [sys.executable, "-m", "benchmarks.first_call", engine, folder, "f"]
        return min(json.loads(subprocess.check_output(command))[1:] for _ in range(3))

    for column in ("number", "text"):
        own = seconds(lambda: bs.open(folder / "f").by(column).verify(), budget=0, least=1)[0]
        if lance:
            data = lance.dataset(folder / "f.lance")
            best = seconds(lambda: data.create_scalar_index(column, "BTREE"), budget=0, least=1)[0]
            report(f"{column}: building the index", own, "Lance", best, 2)
        picks = [rng.choice(size, 1000, replace=False) for size in (1000, rows)]
        pairs = [(table.select([column]).take(each), each) for each in picks]
        (folder / "queries").write_bytes(pickle.dumps(pairs))
        own, found = in_new_process("by")
        scans = {"polars": in_new_process("polars_arrow"), "DuckDB": in_new_process("duckdb_arrow")}
        contests = [(scans, 20)] + ([({"Lance": in_new_process("btree")}, 5)] if lance else [])
        for peers, target in contests:
            assert all(answer == found for _, answer in peers.values())
            best = min(peers, key=peers.get)
            report(f"{column}: 1,000 keys", own, best, peers[best][0], target)


GROUPS = [equal, asof, window, overlap, counting, secondary]
