"""Every question, key type and format, and each kind of query, beside the best peer.

The peers get their data in memory: NumPy and polars for batches, and also `bisect` on a list for
one key. The worst cells come first. BENCH_CASES, a regular expression, picks cells by their titles,
and BENCH_ALL lists every one that a peer wins.
"""

import bisect
import gc
import os
import re
import tempfile
from decimal import Decimal
from functools import cache, cached_property
from itertools import groupby, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import binsearch as bs

from .harness import label, report, seconds

TABLE_ROWS = (2_503, 3_000_017)
BATCHES = (1, 100, 10_000, 1_000_000)
REPEATS = {1: 1000, 100: 50}  # calls in each timing
TURNS = 5
SHOWN = 5

METHODS = ["find", "lookup", "searchsorted", "contains", "count", "equal_range", "asof"]
METHODS += ["find_interval", "take", "between", "lookup of text"]
TYPES = ["int64", "uint32", "float64", "time", "text", "bytes", "decimal", "pair"]
FORMATS = ["arrow", "memory", "npy", "binsrc", "bin", "parquet", "lz4", "shards"]
STORAGES = {"shards": "shards", "npy": "records", "bin": "records"}
CONTAINERS = {
    "list": lambda keys: np.asarray(keys).tolist(),
    "pandas": pd.Series,
    "polars": pl.Series,
}
PAIR = np.dtype([("group", "i4"), ("key", "i8")])


class Case(NamedTuple):
    type: str
    shape: str  # of the queries, or "one run" of duplicates in the table
    format: str
    method: str
    container: str = "array"

    def __str__(self):
        words = [self.method, *self[:3], self.container]
        return ", ".join(word for word in words if word not in ("random", "array"))

    @property
    def is_possible(self):
        is_records = self.format in ("npy", "bin")
        if self.format == "binsrc":
            return self.type == "uint32" and self.method != "lookup of text"
        return not (is_records and self.type == "decimal")


CASES = [Case(type, "random", *rest) for type, *rest in product(TYPES, FORMATS, METHODS)]
CASES += [
    Case("int64", shape, "arrow", method)
    for shape, method in product(["sorted", "repeated", "misses", "one run"], METHODS[2:6])
]
CASES += [
    Case(type, "random", "arrow", "find", container)
    for type, container in product(["int64", "time", "text"], CONTAINERS)
]


class Cell(NamedTuple):
    title: str
    ours: float
    peer: str
    theirs: float
    case: Case
    keys: int
    rows: int


def typed(numbers, type):
    if type in ("text", "bytes"):
        digits = (numbers[:, None] // 10 ** np.arange(9, -1, -1) % 10 + 48).astype("u1")
        return digits.view("S10")[:, 0].astype("U10" if type == "text" else "S10")
    if type == "decimal":
        return np.array([Decimal(number).scaleb(-2) for number in numbers.tolist()])
    if type == "pair":
        return np.rec.fromarrays(np.divmod(numbers, 1 << 14), PAIR).view(PAIR, np.ndarray)
    return numbers.astype("M8[us]" if type == "time" else type)


def last_part(keys):
    if isinstance(keys, tuple):
        return keys[-1]
    return keys["key"] if getattr(keys, "dtype", None) == PAIR else keys


def as_column(array):
    return pa.array(array, pa.decimal128(20, 2)) if array.dtype == object else array


class Data:
    """One table's rows in every form, its queries, and the peers' times for them."""

    def __init__(self, folder, rng, rows, type, shape):
        self.folder, self.rng, self.type, self.shape = folder, rng, type, shape
        self.numbers = 2 * np.cumsum(rng.integers(1, 100, rows))
        if shape == "one run":
            self.numbers[rows // 20 : -rows // 20] = self.numbers[rows // 20]
        self.key, self.value = typed(self.numbers, type), np.arange(rows, dtype="u4")
        self.end = last_part(typed(self.numbers + 1, type))
        self.names = pa.array(self.value).cast(pa.string())
        self.queries, self.best_peer = cache(self._queries), cache(self._best_peer)

    @cached_property
    def lists(self):
        made = [each.tolist() for each in (self.key, self.value, self.end, self.names)]
        gc.freeze()
        return made

    @cached_property
    def series(self):
        return pl.Series(self.lists[0] if self.type == "text" else as_column(self.key))

    def stored(self, format):
        parts = PAIR.names if self.type == "pair" else ()
        columns = {name: self.key[name] for name in parts} or {"key": as_column(self.key)}
        key = tuple(columns)
        columns |= {"value": self.value, "end": as_column(self.end)}
        columns |= {} if format == "binsrc" else {"name": self.names}
        path = self.folder / f"{len(os.listdir(self.folder))}.{format}"
        table = bs.open(columns, key)
        if format == "memory":
            return table
        if format == "lz4":
            rows, options = pa.table(table), pa.ipc.IpcWriteOptions(compression="lz4")
            with pa.ipc.new_file(path, rows.schema, options=options) as writer:
                writer.write_table(rows, 1 << 16)
        elif format == "shards":
            path.mkdir()
            step = len(table) // 12 + 1
            for start in range(0, len(table), step):
                bs.write(path / f"{start}.arrow", table[start : start + step])
        else:
            bs.write(path, table, format="npy" if format == "bin" else None)
        if format != "bin":
            return bs.open(path, key, names=list(columns))
        records = np.load(path)
        records.tofile(path)
        return bs.open(path, key, dtype=records.dtype)

    def _queries(self, count):
        """For each call its own keys, which no branch predictor knows, and the end of a range."""
        pool = self.numbers[:: len(self.numbers) // 7 if self.shape == "repeated" else 1]
        drawn = self.rng.choice(pool, (REPEATS.get(count, 1), count)) + (self.shape == "misses")
        drawn = np.minimum(np.sort(drawn) if self.shape == "sorted" else drawn, self.numbers[-1])
        highs = typed(drawn[:, 0] + 999, self.type).tolist()
        return [(typed(keys, self.type), high) for keys, high in zip(drawn, highs)]

    def given(self, keys, container):
        if len(keys) == 1:
            return keys.tolist()[0]
        if container != "array":
            return CONTAINERS[container](keys.tolist() if self.type == "text" else keys)
        if self.type == "pair":
            return tuple(keys[name].copy() for name in PAIR.names)
        return as_column(keys)

    def question(self, method, search, k, high, columns):
        """In terms of a peer's search. `take` and `between` give arrays, as ours do."""
        key, value, end, names = columns
        last, arrays = last_part(k), (self.key, self.value, self.end)

        def take():
            row = search(k, "left")
            rows = row * (key[row] == k)
            rows = rows if isinstance(rows, np.ndarray) else np.array([rows])
            return [*(array[rows] for array in arrays)][1]

        def names_of():
            row = search(k, "left")
            rows = row * (key[row] == k)
            is_many = isinstance(rows, np.ndarray)
            return self.names.take(rows).to_numpy(zero_copy_only=False) if is_many else names[rows]

        return {
            "searchsorted": lambda: search(k, "left"),
            "count": lambda: search(k, "right") - search(k, "left"),
            "equal_range": lambda: (search(k, "left"), search(k, "right")),
            "asof": lambda: search(k, "right") - 1,
            "contains": lambda: key[search(k, "left")] == k,
            "find": lambda: (row := search(k, "left")) * (key[row] == k),
            "lookup": lambda: value[row := search(k, "left")] * (key[row] == k),
            "find_interval": lambda: (row := search(k, "right") - 1) * (end[row] >= last),
            "between": lambda: self.value[search(k, "left") : search(high, "right")],
            "take": take,
            "lookup of text": names_of,
        }[method]

    def peers(self, method, keys, high, container):
        given, count = self.given(keys, container), len(keys)
        columns = self.key, self.value, self.end, None
        if count == 1:
            sides, rows = {"left": bisect.bisect_left, "right": bisect.bisect_right}, self.lists[0]
            search = lambda k, side: sides[side](rows, k)  # noqa: E731
            return {"bisect": self.question(method, search, given, high, self.lists)}

        def with_numpy(k):
            return self.question(method, self.key.searchsorted, k, high, columns)

        def with_polars(sought):
            def search(_, side):
                return self.series.search_sorted(sought, side).to_numpy().astype(np.int64)

            return self.question(method, search, keys, high, columns)

        peers = {"NumPy": with_numpy(keys)}
        if container != "array":
            peers["NumPy"] = lambda: with_numpy(np.asarray(given, keys.dtype))()
            peers["polars"] = lambda: with_polars(pl.Series(given))()
        elif self.type not in ("bytes", "pair"):
            peers["polars"] = with_polars(pl.Series(given))
        if self.type == "decimal" and count == BATCHES[-1]:
            del peers["NumPy"]  # it takes seconds
        return peers

    def _best_peer(self, method, count, container):
        calls = [self.peers(method, *query, container) for query in self.queries(count)]
        results = [(*timed([each[name] for each in calls]), name) for name in calls[0]]
        assert all(np.array_equal(each[1], results[0][1]) for each in results)
        return min(results, key=lambda result: result[0])


def by_us(method, table, k, high):
    ask, kept = getattr(table, method, None), [name for name in table.columns if name != "name"]
    return {
        "lookup": lambda: table.lookup(k, "value"),
        "lookup of text": lambda: table.lookup(k, "name"),
        "find_interval": lambda: table.find_interval(k, "end"),
        "take": lambda: table.take(table.find(k), kept)["value"],
        "between": lambda: table.between(k, high)["value"],
    }.get(method, lambda: ask(k))


def timed(calls):
    def in_turn():
        for call in calls:
            answer = call()
        return answer

    taken, answer = seconds(in_turn, budget=0.015, least=2)
    return taken / len(calls), np.ravel(answer)


def cells_of(data, format, wanted):
    table = data.stored(format)
    for keys, _ in data.queries(100):
        table.find(data.given(keys, "array"))
    for case, count, title in wanted:
        calls = [
            by_us(case.method, table, data.given(keys, case.container), high)
            for keys, high in data.queries(count)
        ]
        calls[0]()
        ours, answer = timed(calls)
        theirs, expected, name = data.best_peer(case.method, count, case.container)
        assert np.array_equal(answer, expected), title
        if (
            theirs / 1.2 < ours < 2 * theirs
        ):  # a close call is timed in turns, for the host is noisy
            rival = [
                data.peers(case.method, *each, case.container)[name] for each in data.queries(count)
            ]
            for _ in range(TURNS):
                ours, theirs = min(ours, timed(calls)[0]), min(theirs, timed(rival)[0])
        yield Cell(title, ours, name, theirs, case, count, len(table))
    table.close()


def sweep(folder, rng):
    """The sweep: its worst cells, time per call"""
    cells, pattern = [], os.environ.get("BENCH_CASES", "")
    gc.freeze()
    for rows in TABLE_ROWS:
        wanted = [
            (case, count, title)
            for case in sorted(CASES)
            for count in (
                BATCHES[:1] if case.method == "between" else BATCHES[case.container != "array" :]
            )
            if case.is_possible
            and re.search(pattern, title := f"{case}: {label(count)} in {label(rows)}")
        ]
        for kind, of_kind in groupby(wanted, lambda cell: cell[0][:2]):
            with tempfile.TemporaryDirectory(dir=folder) as own:
                data = Data(Path(own), rng, rows, *kind)
                for format, group in groupby(of_kind, lambda cell: cell[0].format):
                    cells += cells_of(data, format, group)
                vars(data).clear()  # its caches are frozen in a cycle
    summarize(cells)


def summarize(cells):
    """Cells that a peer wins are grouped by storage and sizes, and the worst of each shown."""
    cells.sort(key=lambda cell: cell.theirs / cell.ours)
    slower, groups = [cell for cell in cells if cell.ours > cell.theirs], {}
    for cell in slower or cells[:SHOWN]:
        alike = STORAGES.get(cell.case.format), cell.keys, cell.rows
        groups.setdefault(cell.title if "BENCH_ALL" in os.environ else alike, []).append(cell)
    for worst, *others in groups.values():
        report(worst.title + f" (and {len(others)} alike)" * bool(others), *worst[1:4], 1)
    median = np.median([cell.theirs / cell.ours for cell in cells])
    print(f"\n{len(cells):,} cells on {bs._core.ISA}: {len(slower)} slower; median {median:.1f}x.")


GROUPS = [sweep]
