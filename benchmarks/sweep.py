"""Every question, key type, format and kind of query, beside the best peer. The worst come first.

One of these varies at a time, at each table size and batch size. The peers get their data in
memory: NumPy and polars for batches, and also `bisect` on a list for one key.
"""

import bisect
import os
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import binsearch as bs

from .harness import label, report, seconds

TABLE_ROWS = (3_001, 5_000_011)
BATCHES = (1, 100, 10_000, 1_000_000)
REPEATS = 200  # of a call with one key, in each timing
WARM_UP = 2000  # keys
SHOWN = 10


class Case(NamedTuple):
    method: str = "find"
    type: str = "int64"
    format: str = "arrow"
    queries: str = "random"
    container: str = "array"

    def __str__(self):
        unusual = [value for value, usual in zip(self[1:], Case()[1:]) if value != usual]
        return ", ".join([self.method, *unusual])


METHODS = ["searchsorted", "contains", "count", "equal_range", "asof", "find_interval", "take"]
TYPES = ["uint32", "float64", "time", "text", "bytes"]
FORMATS = ["memory", "npy", "binsrc", "bin", "parquet", "lz4", "shards"]
QUERIES = ["sorted", "repeated", "misses", "one run"]
CASES = [
    *(Case(method) for method in ["find", "lookup", *METHODS, "between"]),
    *(Case(method, type) for type in TYPES for method in ("find", "lookup")),
    *(Case(method, format=format) for format in FORMATS for method in ("find", "lookup")),
    *(Case(method, queries=kind) for kind in QUERIES for method in ("searchsorted", "count")),
    *(Case("searchsorted", container=container) for container in ("list", "pandas", "polars")),
    *(Case("find", type, container="list") for type in ("time", "text")),
]


def typed(numbers, type):
    if type in ("text", "bytes"):
        digits = (numbers[:, None] // 10 ** np.arange(9, -1, -1) % 10 + 48).astype("u1")
        return digits.view("S10")[:, 0].astype("U10" if type == "text" else "S10")
    return numbers.astype("M8[us]" if type == "time" else type)


def stored(folder, format, columns):
    path = folder / f"{len(os.listdir(folder))}.{format}"
    if format == "memory":
        return bs.open(columns)
    if format == "lz4":
        table, options = pa.table(columns), pa.ipc.IpcWriteOptions(compression="lz4")
        with pa.ipc.new_file(path, table.schema, options=options) as writer:
            writer.write_table(table, 1 << 16)
    elif format == "shards":
        path.mkdir()
        for number, rows in enumerate(np.array_split(np.arange(len(columns["key"])), 12)):
            bs.write(path / f"{number}.arrow", {name: c[rows] for name, c in columns.items()})
    else:
        unsigned = format == "binsrc"
        bs.write(path, {name: c.astype("u8") if unsigned else c for name, c in columns.items()})
    dtype = [(name, c.dtype) for name, c in columns.items()] if format == "bin" else None
    return bs.open(path, dtype=dtype, names=list(columns))


def drawn(rng, numbers, count, kind):
    keys = rng.choice(numbers[:: len(numbers) // 7] if kind == "repeated" else numbers, count)
    return np.sort(keys) if kind == "sorted" else keys + (kind == "misses")


def by_peer(method, search, key, value, end, k):
    """The question, put in terms of a peer's search."""
    if method in ("count", "equal_range"):
        if method == "count":
            return lambda: search(k, "right") - search(k, "left")
        return lambda: (search(k, "left"), search(k, "right"))
    return {
        "searchsorted": lambda: search(k, "left"),
        "asof": lambda: search(k, "right") - 1,
        "contains": lambda: key[search(k, "left")] == k,
        "find": lambda: (row := search(k, "left")) * (key[row] == k),
        "lookup": lambda: value[row := search(k, "left")] * (key[row] == k),
        "find_interval": lambda: (row := search(k, "right") - 1) * (end[row] >= k),
        "take": lambda: [key[row := search(k, "left")], value[row], end[row]][1],
        "between": lambda: value[search(k, "left") : search(k + 99, "right")],
    }[method]


def by_us(method, table, k):
    if method == "lookup":
        return lambda: table.lookup(k, "value")
    if method == "find_interval":
        return lambda: table.find_interval(k, "end")
    if method == "take":
        return lambda: table.take(table.find(k))["value"]
    if method == "between":
        return lambda: table.between(k, k + 99)["value"]
    ask = getattr(table, method)
    return lambda: ask(k)


def timed(work, count):
    repeats = range(REPEATS if count == 1 else 20 if count == 100 else 1)
    taken, answer = seconds(lambda: [work() for _ in repeats].pop(), budget=0.04, least=2)
    return taken / len(repeats), np.ravel(answer)


def measure(case, table, columns, lists, keys):
    arrays, series = list(columns.values()), lists["polars"]
    contain = {
        "array": np.asarray,
        "list": np.ndarray.tolist,
        "pandas": pd.Series,
        "polars": pl.Series,
    }
    given = keys[0].item() if len(keys) == 1 else contain[case.container](keys)
    is_converted = isinstance(given, list) and case.type != "int64"

    def with_numpy():
        k = np.array(given, keys.dtype) if is_converted else keys[0] if len(keys) == 1 else given
        return by_peer(case.method, arrays[0].searchsorted, *arrays, k)

    def with_polars(k, side):
        k = pl.Series(k) if isinstance(k, list) else k
        return series.search_sorted(k, side).to_numpy().astype(np.int64, copy=False)

    peers = {"NumPy": (lambda: with_numpy()()) if is_converted else with_numpy()}
    if len(keys) == 1:
        sides, rows = {"left": bisect.bisect_left, "right": bisect.bisect_right}, lists["bisect"]
        peers["bisect"] = by_peer(case.method, lambda k, s: sides[s](rows[0], k), *rows, given)
    elif case.type != "bytes" and not is_converted:
        sought = given if case.container == "list" else pl.Series(given)
        search = lambda _, side: with_polars(sought, side)  # noqa: E731
        peers["polars"] = by_peer(case.method, search, *arrays, keys)
    for _ in range(WARM_UP // len(keys)):
        table.find(given)
    ours, answer = timed(by_us(case.method, table, given), len(keys))
    results = []
    for name, work in peers.items():
        taken, expected = timed(work, len(keys))
        assert np.array_equal(answer, expected), (case, name)
        results.append((taken, name))
    return ours, *min(results)


def sweep(folder, rng):
    """The sweep: its worst cells, time per call"""
    cells, wanted = [], os.environ.get("BENCH_CASES", "")
    for rows in TABLE_ROWS:
        made = None
        for case in (case for case in CASES if any(w in str(case) for w in wanted.split("|"))):
            if made != (case.type, case.format, case.queries == "one run"):
                made = case.type, case.format, case.queries == "one run"
                numbers = np.cumsum(rng.integers(2, 200, rows))
                if case.queries == "one run":
                    numbers[rows // 20 : -rows // 20] = numbers[rows // 20]
                columns = {
                    "key": typed(numbers, case.type),
                    "value": np.arange(rows),
                    "end": numbers + 1,
                }
                table = stored(folder, case.format, columns)
                lists = {"bisect": [column.tolist() for column in columns.values()]}
                lists["polars"] = pl.Series(
                    lists["bisect"][0] if case.type == "text" else columns["key"]
                )
            is_one = case.method == "between"
            for count in BATCHES[:1] if is_one else BATCHES[case.container != "array" :]:
                keys = typed(drawn(rng, numbers, count, case.queries), case.type)
                title = f"{case}: {label(count)} in {label(rows)}"
                cells.append((title, *measure(case, table, columns, lists, keys)))
    cells.sort(key=lambda cell: cell[2] / cell[1])
    slower = sum(ours > theirs for _, ours, theirs, _ in cells)
    for title, ours, theirs, name in cells[: max(SHOWN, slower)]:
        report(title, ours, name, theirs, 1)
    median = np.median([theirs / ours for _, ours, theirs, _ in cells])
    print(f"\n{len(cells)} cells on {bs._core.ISA}: {slower} slower; median {median:.1f}x.")


GROUPS = [sweep]
