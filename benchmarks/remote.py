"""Files and catalogs in a real MinIO, through a relay that delays each request by 20 ms."""

import datetime
import multiprocessing
import os
import shutil
import statistics
import time
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import product
from multiprocessing.managers import BaseManager
from unittest.mock import patch

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

import binsearch as bs
from tests.redis_server import free_port
from tests.stores import BUCKET, Minio, Relay, variables

from .catalog_rows import HOUR, START, converted, fill, fingerprint
from .harness import MILLION, label, report
from .parquet import WRITERS, first_runs, keys_in_words, rows_of
from .sweep import TABLE_ROWS

MINIO = os.environ.get("BINSEARCH_TEST_MINIO") or shutil.which("minio")
DELAY = 0.02
URL = f"s3://{BUCKET}/bench"
ROWS = 50 * MILLION  # about 1 GB
SWEPT = {
    "own.parquet": pl.scan_parquet,
    "pyarrow.parquet": pl.scan_parquet,
    "own.arrow": pl.scan_ipc,
}


def reaching(endpoint):
    return patch.dict(os.environ, variables(endpoint) | {"AWS_ALLOW_HTTP": "true"})


class Apart(BaseManager):
    """The relay has its own process, as deltalake waits for replies while it holds the GIL."""


Apart.register("Relay", lambda *settings: Relay(*settings).__enter__())


@contextmanager
def servers(folder):
    """Until the relay is reached, what is set up goes straight to the store."""
    with (
        Apart(ctx=multiprocessing.get_context("fork")) as apart,
        Minio(MINIO, free_port(), folder) as minio,
        reaching(minio.endpoint),
    ):
        relay = apart.Relay(minio.port, DELAY, port := free_port())
        relay.endpoint = f"http://127.0.0.1:{port}"
        yield minio, relay


def traffic(requests, in_a_row, size):
    return f"{requests:,} requests, {in_a_row} in a row, {size / MILLION:.3g} MB"


def compare(title, runs, target):
    """`runs` has each engine's time and traffic in every round. The median round counts."""
    medians = {engine: statistics.median_low(own) for engine, own in runs.items()}
    ours = medians.pop("binsearch")
    best = min(medians, key=medians.get)
    name = f"{best} ({traffic(*medians[best][1:])})"
    report(f"{title} ({traffic(*ours[1:])})", ours[0], name, medians[best][0], target)


def one_file(folder, rng):
    """Whole rows by key from remote Parquet, in a new process, with the order proved before"""
    table = rows_of(rng, ROWS).combine_chunks()
    with servers(folder) as (minio, relay), reaching(relay.endpoint):
        for writer, target in [("bs.write", 10), ("pyarrow", 3)]:
            name = f"{writer}.parquet"
            for own, rows in [(f"small {name}", table[:1000]), (name, table)]:
                WRITERS[writer](rows, folder / own, "key")
                minio.put(f"{URL}/{own}", folder / own)
            title = f"{(folder / name).stat().st_size / 1e9:.2g} GB by {writer}"
            started = time.monotonic()
            bs.open(f"{URL}/{name}").verify()
            taken, sent = time.monotonic() - started, traffic(*relay.tally(started))
            print(f"| {title}: the proof ({sent}) | {taken:.3g} s | | | |", flush=True)
            for count in 1, 100:
                runs, engines = {}, ["binsearch", "polars", "DuckDB", "pyarrow"]
                for engine, started, taken in first_runs(
                    folder, rng, name, table, count, engines, 3, url=URL
                ):
                    runs.setdefault(engine, []).append((taken, *relay.tally(started)))
                compare(f"{title}: {keys_in_words(count)}", runs, target if count > 1 else None)


def sweep_remote(folder, rng):
    """The sweep of remote files: whole rows by key, with the opening included"""
    with servers(folder) as (minio, relay), reaching(relay.endpoint):
        for rows, (name, scan) in product(TABLE_ROWS, SWEPT.items()):
            table, url = rows_of(rng, rows).combine_chunks(), f"{URL}/{rows}/{name}"
            if name.startswith("pyarrow"):
                pq.write_table(table, folder / name)
            else:
                bs.write(folder / name, table, "key")
            minio.put(url, folder / name)
            bs.open(url).verify()
            for count in 1, 100, 10_000:
                keys = pl.DataFrame({"key": rng.choice(table["key"].to_numpy(), count)}).unique()
                wanted = pl.col("key").is_in(keys["key"].implode())
                works = {
                    "binsearch": lambda _: bs.join(keys, url).hash_rows().sum(),
                    "polars": lambda _: scan(url).filter(wanted).collect().hash_rows().sum(),
                }
                race(f"{keys_in_words(count)} in {label(rows)} rows of {name}", relay, works, 1, 3)


@contextmanager
def lakes(folder, rng, *shape):
    """Our table and a Delta table of the same objects, each opened anew for a call."""
    with servers(folder) as (_, relay):
        table = fill(folder / "lake", rng, *shape, layers=[("remote", URL)])
        delta = converted(str(table._places.data_folder(None)))
        with reaching(relay.endpoint):
            yield lambda: bs.catalog.open(folder / "lake").table("db", "t"), delta, relay


def race(title, relay, works, target, rounds):
    """Each work takes the round's number."""
    runs = {}
    for number in range(rounds):
        answers = set()
        for engine, work in works.items():
            started = time.monotonic()
            answers.add(work(number))
            own = time.monotonic() - started, *relay.tally(started)
            runs.setdefault(engine, []).append(own)
        assert len(answers) == 1, answers
    compare(title, runs, target)


def small_objects(folder, rng):
    """A catalog of 5,040 remote files of 1,000 rows, open included"""
    import deltalake

    with lakes(folder, rng, 720, 7, 1000) as (ours, delta, relay):
        first = datetime.datetime.fromtimestamp((START + 100 * HOUR) / 1e6, datetime.UTC)
        last = first + datetime.timedelta(microseconds=HOUR - 1)
        key = int(ours().read(first, last)["id"][2345])

        def through_delta(condition):
            query = f"SELECT time, id, value, site FROM t WHERE {condition}"
            return deltalake.QueryBuilder().register("t", delta()).execute(query).read_all()

        for title, work, condition in [
            ("one key", lambda: ours().lookup("id", key), f"id = {key}"),
            ("one hour", lambda: ours().read(first, last), f"time BETWEEN '{first}' AND '{last}'"),
        ]:
            works = {
                "binsearch": lambda _: fingerprint(work()),
                "deltalake": lambda _: fingerprint(pa.table(through_delta(condition))),
            }
            race(title, relay, works, 5, 9)


def deleting(folder, rng):
    """Deleting from a catalog of 200 remote files of 500,000 rows"""
    with lakes(folder, rng, 200, 1, 500_000) as (ours, delta, relay):
        stored = ours().lookup("id", rng.integers(0, 300 * MILLION, 600), "id")["id"]
        keys = rng.permutation(stored)[:100].tolist()
        works = {
            "binsearch": lambda _: ours().delete(column="id", keys=keys),
            "deltalake": lambda _: delta().delete(f"id IN {tuple(keys)}")["num_deleted_rows"],
        }
        race("100 keys", relay, works, 2, 1)


WITH_DELTA = [small_objects, deleting] * bool(find_spec("deltalake"))
GROUPS = [one_file, sweep_remote, *WITH_DELTA] * bool(MINIO)
