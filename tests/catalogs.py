"""What the tests of catalogs share."""

import multiprocessing

import numpy as np
import pyarrow as pa

from binsearch.catalog import Entry

SECOND = 10**9
MINUTE, HOUR = 60 * SECOND, 3600 * SECOND
START = int(np.datetime64("2025-04-10T00", "ns").view("i8"))


def folder(hour):
    return "date={}/hour={}".format(
        *str(np.datetime64("2025-04-10T00") + np.timedelta64(hour, "h")).split("T")
    )


def entry(name, hour=0, first=0, last=MINUTE, level=1, **fields):
    base = START + hour * HOUR
    return Entry(f"{folder(hour)}/{name}.{level}.parquet", base + first, base + last, **fields)


def names(entries):
    return sorted(each.path.rpartition("/")[2].partition(".")[0] for each in entries)


def merged(plan):
    return Entry(
        plan.path,
        min(each.min_time for each in plan.inputs),
        max(each.max_time for each in plan.inputs),
        sum(each.size_bytes for each in plan.inputs),
        sum(each.row_count for each in plan.inputs),
    )


def snapshot(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


def rows(numbers, step=7 * MINUTE, **columns):
    """Each number is a row, at a time of its own."""
    numbers = np.asarray(numbers, np.int64)
    time = pa.array(START + numbers * step, pa.timestamp("ns", "UTC"))
    return pa.table({"time": time, "id": numbers % 10, "n": numbers, **columns})


def data_files(root):
    return sorted(str(path) for path in root.rglob("hour=*/*") if "metadata" not in path.name)


def _begin(ready, work, *arguments):
    ready.release()
    work(*arguments)


def started(work, *arguments):
    """A process that is past its imports, so that a kill meets it at work."""
    context = multiprocessing.get_context("forkserver")
    backends = [
        "binsearch.catalog.backends.redis_catalog",
        "binsearch.catalog.maintenance",
    ]
    context.set_forkserver_preload(
        [*backends, "pandas", "pytest", "redis", "obstore", "distributed", "duckdb", "polars"]
    )
    ready = context.Semaphore(0)
    process = context.Process(target=_begin, args=(ready, work, *arguments), daemon=True)
    process.start()
    assert ready.acquire(timeout=120)
    return process
