"""Each join and `by`, on small and large sides, from the file's path to a polars frame."""

from itertools import product

import numpy as np
import polars as pl
import pyarrow as pa

import binsearch as bs

from .harness import label
from .joins import SCANS, by_duckdb, contest, stored
from .sweep import TABLE_ROWS

LEFT_ROWS = (100, 10_000, 1_000_000)
REACH = 500


def _cells(left, path, scan):
    """For each question our call, the peers', and the column that is checked."""
    mean = {"before": REACH, "after": REACH, "aggregates": {"price": ("price", "mean")}}

    def by_code():
        table = bs.open(path).by("code")
        rows = table.take(table.find(left["code"]), ["price"])
        return left.with_columns(price=rows["price"])

    def duckdb(query):
        return {"DuckDB": lambda: by_duckdb(query, left, path)}

    keys = left.select("key", "n")
    yield (
        "join",
        lambda: bs.join(keys, path, "key"),
        {"polars": lambda: keys.lazy().join(scan(path), "key", "left").collect()}
        | duckdb("SELECT n, b.* FROM a LEFT JOIN b USING (key)"),
    )
    if left["key"].dtype == pl.String:
        return
    yield (
        "as-of",
        lambda: bs.join_asof(keys, path, "key"),
        {"polars": lambda: keys.lazy().sort("key").join_asof(scan(path), on="key").collect()},
    )
    yield (
        "window",
        lambda: bs.join_window(keys, path, "key", **mean),
        duckdb(
            f"""SELECT n, avg(price) AS price FROM a LEFT JOIN b
            ON b.key BETWEEN a.key - {REACH} AND a.key + {REACH} GROUP BY n"""
        ),
    )
    yield (
        "overlap",
        lambda: bs.join_overlap(keys, path, "key", end=(None, "stop")),
        duckdb("SELECT n, b.* FROM a JOIN b ON a.key BETWEEN b.key AND b.stop"),
    )
    codes = left.lazy().select("code", "n")
    yield (
        "by",
        by_code,
        {"polars": lambda: codes.join(scan(path).select("code", "price"), "code").collect()},
    )


def sweep_joins(folder, rng):
    """The sweep of joins"""
    for rows, type in product(TABLE_ROWS, ["int64", "text"]):
        numbers = 10**10 + np.cumsum(rng.integers(1, 200, rows))
        right = {
            "key": pa.array(numbers).cast("string" if type == "text" else type),
            "stop": numbers + rng.integers(0, 150, rows),
            "code": rng.permutation(rows) * 7,
            "price": rng.random(rows),
        }
        right = pa.table(right)
        for (format, path), count in product(list(stored(folder, right, "key")), LEFT_ROWS):
            left = pl.from_arrow(right.select(["key", "code"]).take(rng.integers(0, rows, count)))
            for name, ours, peers in _cells(left.with_row_index("n"), path, SCANS[format]):
                title = f"{name}, {type}, {format}: {label(count)} with {label(rows)}"
                contest(title, 1, ours, peers, ["n", "price"])


GROUPS = [sweep_joins]
