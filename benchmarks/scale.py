"""Ten times the size of the other benchmarks, in a process whose memory is capped."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import binsearch as bs

from . import binlog, jobs, remote
from .catalog_rows import START, fill
from .harness import MEMORY_CAP, MILLION, capped, label, report, seconds

OVERLAP_BYTES = 10  # for each row, as docs/joins.md states
STEP = 2 * MILLION
SEARCH = """
table = bs.open(path, key={!r})
rows = np.random.default_rng(1).integers(0, len(table), 1_000_000)
keys = table.take(rows, table.key)
keys = tuple(keys[name] for name in keys.columns)
"""


def _texts(numbers):
    return pa.array(numbers + 10**10).cast(pa.large_string())


def _hashes(numbers):
    words = np.zeros((len(numbers), 5), ">u4")
    words[:, 0], words[:, 1] = numbers * 7, numbers * 2654435761 % 2**32
    return pa.Array.from_buffers(pa.binary(20), len(numbers), [None, pa.py_buffer(words)])


# The rows of the usual benchmark, the columns for some row numbers, and the question.
SEARCHES = {
    "integers": (100 * MILLION, lambda n: {"a": 3 * n}, "find(keys)"),
    "hashes": (50 * MILLION, lambda n: {"a": _hashes(n)}, "find(keys)"),
    "texts": (10 * MILLION, lambda n: {"a": _texts(n)}, "find(keys)"),
    "as-of": (20 * MILLION, lambda n: {"a": n >> 16, "b": n * 5}, "asof(keys)"),
    "ranges": (4 * MILLION, lambda n: {"a": 3 * n, "end": 3 * n + 1}, "find_interval(keys, 'end')"),
    "Parquet": (10 * MILLION, lambda n: {"a": 3 * n}, "find(keys)"),
}


def _search(folder, name, times):
    rows, columns, question = SEARCHES[name]
    path, schema = folder / name, pa.table(columns(np.arange(1))).schema
    with (pq.ParquetWriter if name == "Parquet" else pa.ipc.new_file)(path, schema) as writer:
        for start in range(0, times * rows, STEP):
            writer.write_table(pa.table(columns(np.arange(start, start + STEP))))
    key = tuple(name for name in schema.names if name != "end")
    works = {"first pass": "table.verify()", "1M keys": f"assert (table.{question} == rows).all()"}
    title = f"{name}, {label(times * rows)} rows, {path.stat().st_size / 1e9:.2g} GB"
    return title, capped(path, SEARCH.format(key), works)


def _joins(folder, times):
    path, rows = folder / "right.arrow", 20 * MILLION * times

    def columns(n):
        return pa.table({"a": 3 * n, "end": 3 * n + 4, "code": n * 2654435761 % 2**32})

    with pa.ipc.new_file(path, columns(np.arange(1)).schema) as writer:
        for start in range(0, rows, STEP):
            writer.write_table(columns(np.arange(start, start + STEP)))
    window = "before=30, after=30, aggregates={'m': ('code', 'max')}"
    works = {
        "join": "assert len(bs.join({'a': keys[0]}, path)) == len(rows)",
        "as-of join": "assert len(bs.join_asof({'a': keys[0]}, path)) == len(rows)",
        "window join": f"assert len(bs.join_window({{'a': keys[0]}}, path, {window})) == len(rows)",
        "by": "assert table.by('code').contains(table.take(rows, 'code')['code']).all()",
    }
    taken = capped(path, SEARCH.format("a"), works, is_last=False)
    overlaps = "assert len(table.overlaps(keys[0], keys[0] + 1, 'end')[0]) >= len(rows)"
    cap = MEMORY_CAP + OVERLAP_BYTES * rows
    taken |= capped(path, SEARCH.format("a"), {"overlaps": overlaps}, cap)
    return f"1M rows with {label(rows)}", taken


def _remote(folder, times):
    path, url = folder / "remote.parquet", f"{remote.URL}/{times}.parquet"
    numbers = np.arange(5 * MILLION * times)
    bs.write(path, {"a": 3 * numbers, "b": numbers * 2654435761 % 2**32})
    setup = f"url, rows = {url!r}, np.linspace(0, {len(numbers) - 1}, 100).astype(int)"
    works = {
        "first pass": "bs.open(url).verify()",
        "100 keys": "assert all(bs.open(url).lookup(3 * rows, 'b') == rows * 2654435761 % 2**32)",
    }
    with remote.servers(folder) as (minio, relay), remote.reaching(relay.endpoint):
        minio.put(url, path)
        return f"remote Parquet of {label(len(numbers))} rows", capped(path, setup, works)


def _binlog(folder, log, times):
    path = binlog.repeated(log, folder / "large", times)
    works = {
        "first seek": "assert bs.binlog.open(path).seek(('large', 4))",
        "every change": "assert sum(1 for _ in bs.binlog.open(path).changes())",
        "undo SQL": "assert sum(1 for _ in bs.binlog.open(path).sql(start=first, undo=True))",
    }
    title = f"a binlog of {path.stat().st_size / 1e9:.2g} GB"
    return title, capped(path, "first = next(bs.binlog.open(path).changes()).position", works)


def _build(folder, times):
    source = jobs.write_csv(folder / "in.csv", jobs.CSV_ROWS // 10 * times)
    command = ["build", source, folder / "out.parquet", "--key", "id", "--memory", "1GiB"]
    taken, peak = jobs.measured([jobs.COMMAND, *command])
    assert peak < MEMORY_CAP
    return f"a CSV of {source.stat().st_size / 1e9:.2g} GB", {"build": taken}


def _catalog(folder, rng, times):
    table, first = fill(folder / str(times), rng, 720 * times, 7, 1000), 1000 * START
    taken = {}
    taken["one hour's rows"], found = seconds(lambda: table.read(first, first + 3600 * 10**9 - 1))
    taken["one key"], matches = seconds(lambda: table.lookup("id", found["id"][0]))
    assert len(found) == 7000 and len(matches)
    return f"{5040 * times:,} files", taken


def _compare(measures):
    for measure in measures:
        (_, small), (title, large) = measure(1), measure(10)
        for work, taken in large.items():
            report(f"{title}: {work}", taken, "ours at a tenth", small[work], 0.1)


def tenfold_joined(folder, rng):
    """Joins and remote files on ten times the data"""
    _compare(partial(measure, folder) for measure in [_joins, *[_remote] * bool(remote.MINIO)])


def tenfold(folder, rng):
    """Ten times the data. The target is work that grows no faster than the data"""
    sized = [partial(_search, folder, name) for name in SEARCHES]
    if binlog.program("mysqld"):
        sized.append(partial(_binlog, folder, binlog.written(folder, "shop")))
    _compare([*sized, partial(_build, folder), partial(_catalog, folder, rng)])


GROUPS = [tenfold, tenfold_joined]
