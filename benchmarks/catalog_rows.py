"""A catalog's rows beside engines that scan the same files. Each timing includes the opening."""

import datetime
import os
import shutil
import time
import warnings
from importlib.util import find_spec

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds

import binsearch as bs

from .harness import Contest, report

HOUR = 3600 * 10**6
START = 484_008 * HOUR
ZONED = pa.timestamp("us", "UTC")


def fill(root, rng, hours, files_an_hour, rows, layers=None):
    """Ids rise with time, but for some overlap between neighbouring files."""
    table = bs.catalog.open(root, layers=layers, durable=False).table("db", "t")
    for first in range(0, hours, 24):
        for part in range(files_an_hour):
            files = np.arange(first, min(first + 24, hours)) * files_an_hour + part
            numbers = (files[:, None] * rows + np.arange(rows)).ravel()
            sites = pa.array([f"site-{n}" for n in range(50)]).take(
                rng.integers(0, 50, len(numbers))
            )
            columns = {
                "time": pa.array(
                    START + numbers * (HOUR // 1000) // (files_an_hour * rows // 1000), ZONED
                ),
                "id": 3 * numbers + rng.integers(0, 300, len(numbers)),
                "value": rng.random(len(numbers)),
                "site": sites,
            }
            table.append(pa.table(columns))
    return table


def as_delta(table, folder):
    """A Delta log over the same files, with their statistics."""
    if not find_spec("deltalake"):
        return None
    shutil.copytree(
        table._places.folder(None) + "/data",
        folder,
        copy_function=os.link,
        ignore=shutil.ignore_patterns("*.json"),
    )
    return converted(folder)


def converted(folder):
    import deltalake

    parts = deltalake.Schema.from_arrow(pa.schema([("date", pa.string()), ("hour", pa.string())]))
    deltalake.convert_to_deltalake(folder, partition_by=parts, partition_strategy="hive")
    deltalake.DeltaTable(folder).create_checkpoint()
    return lambda: deltalake.DeltaTable(folder)


def fingerprint(found):
    found = found if isinstance(found, pa.Table) else pa.table(found)
    return len(found), found.num_columns, int(found["id"].to_numpy().sum())


def contests(folder, rng, title, shape, targets):
    table = fill(folder / "lake", rng, *shape)
    pattern = str(folder / "lake/db/t/data/*/*/*.parquet")
    delta, names = as_delta(table, folder / "delta"), ["time", "id", "value", "site"]
    first = datetime.datetime.fromtimestamp((START + 100 * HOUR) / 1e6, datetime.UTC)
    last = first + datetime.timedelta(microseconds=HOUR - 1)
    ids = table.read(first, last)["id"]
    key, keys = int(ids[len(ids) // 3]), rng.integers(0, 3 * np.prod(shape), 100_000)
    database = duckdb.connect()
    database.register("wanted", pa.table({"id": keys}))
    listed = ",".join(map(str, keys.tolist()))

    def peers(sql, polars, arrow):
        def scan(pattern=pattern):
            query = f"SELECT * FROM read_parquet(?, hive_partitioning = false) WHERE {sql}"
            return database.execute(query, [pattern]).to_arrow_table()

        def dataset():
            files = ds.dataset(folder / "lake/db/t/data", ignore_prefixes=["metadata"])
            return files.to_table(filter=arrow)

        def through_delta():
            import deltalake

            condition = sql.replace("SELECT id FROM wanted", listed).replace("TIMESTAMPTZ ", "")
            query = f"SELECT {', '.join(names)} FROM t WHERE {condition}"
            return deltalake.QueryBuilder().register("t", delta()).execute(query).read_all()

        engines = {
            "DuckDB": scan,
            "polars": lambda: (
                pl.scan_parquet(pattern, hive_partitioning=False)
                .filter(polars)
                .collect()
                .to_arrow()
            ),
            "pyarrow.dataset": dataset,
            "deltalake": through_delta,
        }
        if "wanted" in sql:  # its planner takes minutes over so long a list
            engines["deltalake"] = lambda: delta().to_pyarrow_dataset().to_table(names, arrow)
        return {name: lambda work=work: fingerprint(work()) for name, work in engines.items()}

    def ours(root="lake"):
        return bs.catalog.open(folder / root).table("db", "t")

    time_field, id_field = ds.field("time"), ds.field("id")
    works = {
        "one hour's rows": (
            lambda: ours().read(first, last),
            f"time BETWEEN TIMESTAMPTZ '{first}' AND TIMESTAMPTZ '{last}'",
            pl.col("time").is_between(first, last),
            (time_field >= first) & (time_field <= last),
        ),
        "one key": (
            lambda: ours().lookup("id", key),
            f"id = {key}",
            pl.col("id") == key,
            id_field == key,
        ),
        "100,000 keys": (
            lambda: ours().lookup("id", keys),
            "id IN (SELECT id FROM wanted)",
            pl.col("id").is_in(keys),
            id_field.isin(keys),
        ),
    }
    for (name, (work, *conditions)), target in zip(works.items(), targets):
        with warnings.catch_warnings(action="ignore"):
            contest = Contest(peers(*conditions), budget=1)
        contest.enter(f"{title}: {name}", lambda: fingerprint(work()), target)
        if name == "one hour's rows" and title == "small files":
            (links := folder / "links").mkdir()  # one catalog does not register another's files
            for file in (folder / "lake").rglob("*.parquet"):
                (links / file.name).hardlink_to(file)
            ours("watched").register(links)
            contest.enter(
                f"{title}: the same, registered and watched",
                lambda: fingerprint(ours("watched").read(first, last)),
                target,
            )


def small_files(folder, rng):
    """A catalog of 5,040 Parquet files of 1,000 rows"""
    contests(folder, rng, "small files", (720, 7, 1000), [5, 10, 3])


def large_files(folder, rng):
    """A catalog of 200 Parquet files of 500,000 rows"""
    contests(folder, rng, "large files", (200, 1, 500_000), [5, 10, 3])


def merging(folder, rng):
    """Merging a day's files of 1,000 rows into one for each hour"""
    for files_an_hour in (7, 210) if find_spec("deltalake") else ():
        ours, theirs = [], []
        for attempt in range(3):
            root = folder / f"{files_an_hour}-{attempt}"
            table = fill(root / "lake", rng, 24, files_an_hour, 1000)
            delta, expected = as_delta(table, root / "delta"), fingerprint(table.read())
            started = time.perf_counter()
            bs.catalog.open(root / "lake", merge_levels=[(0, 100 << 20)]).table(
                "db", "t"
            ).maintain()
            ours.append(time.perf_counter() - started)
            started = time.perf_counter()
            delta().optimize.compact()
            theirs.append(time.perf_counter() - started)
            assert fingerprint(table.read()) == expected
            assert len(table.entries()) == len(delta().file_uris()) == 24
        report(f"{24 * files_an_hour:,} files", min(ours), "deltalake", min(theirs), 2)


GROUPS = [small_files, large_files, merging]
