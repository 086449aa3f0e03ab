"""Plain keys in record files and arrays."""

import bisect
import os
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from itertools import product

import numpy as np
import polars as pl

import binsearch as bs

from .harness import (
    MILLION,
    Contest,
    evict,
    label,
    numpy_peers,
    queries,
    report,
    seconds,
    sorted_keys,
)

LARGE = (12, 24) if bs._core.ISA == "avx512" else (6, 12)
TARGETS = {100 * MILLION: LARGE, MILLION: (LARGE[0] / 2, LARGE[1] / 2), 4000: (2, 4)}


def saved(path, array):
    bs.write(path, array)
    return np.load(path, mmap_mode="r").view(np.ndarray)


def batch_peers(column, keys):
    series, sought = pl.Series(column), pl.Series(keys)
    return numpy_peers(column, keys) | {
        "polars": lambda: series.search_sorted(sought, "left").to_numpy()
    }


def batches(folder, rng):
    """`Table.searchsorted`: 1M random keys, half of them misses, in a mapped uint64 file"""
    cases = product(TARGETS, ("uniform", "bursty", "duplicates"))
    for rows, shape in cases:
        column = saved(folder / "keys.npy", sorted_keys(rng, rows, shape))
        keys = queries(rng, column, MILLION, 0.5)
        contest = Contest(batch_peers(column, keys), per=MILLION)
        title = f"{label(rows)} rows, {shape}"
        for threads, target in zip((1, 2), TARGETS[rows]):
            table = bs.open(folder / "keys.npy", threads=threads)
            contest.enter(
                f"{title}, {threads} thread{'s' * (threads > 1)}",
                lambda: table.searchsorted(keys),
                target,
            )
            if (shape, rows, threads) == ("uniform", 100 * MILLION, 1):
                own = seconds(lambda: table.searchsorted(keys))[0] / MILLION
                floor = seconds(lambda: column.take(contest.expected, mode="clip"))[0] / MILLION
                report(f"{title}, 1 thread", own, "one random read", floor, 1 / 3)


def bare(folder, rng):
    """`binsearch.searchsorted` on an array, with nothing prepared, time per call"""
    for rows in (100 * MILLION, MILLION, 1000, 10):
        column = sorted_keys(rng, rows)
        for count in (MILLION, 10_000, 100, 1):
            calls = max(10_000 // count, 1)
            for is_sorted in (False, True)[: 1 + (count > 1)]:
                sets = queries(rng, column, calls * count, 0.5).reshape(calls, count)
                sets = list(np.sort(sets) if is_sorted else sets[:, 0] if count == 1 else sets)
                peers = {"NumPy": lambda: [np.searchsorted(column, keys) for keys in sets]}
                if count == MILLION:
                    peers = {
                        name: lambda work=work: [work()]
                        for name, work in batch_peers(column, sets[0]).items()
                    }
                contest = Contest(peers, per=calls, budget=0.2)
                title = f"{label(rows)} rows, {label(count)}{' sorted' * is_sorted} key"
                title += "s" * (count > 1)
                is_headline = (rows, count, is_sorted) == (100 * MILLION, MILLION, False)
                contest.enter(
                    f"{title}, 1 thread",
                    lambda: [bs.searchsorted(column, keys, threads=1) for keys in sets],
                    2 if is_headline else 1,
                )
                if is_headline:
                    contest.enter(
                        f"{title}, 2 threads",
                        lambda: [bs.searchsorted(column, sets[0], threads=2)],
                        4,
                    )


def bare_types(folder, rng):
    """`binsearch.searchsorted` on 100,000 rows of other types, 1 thread, time per call"""
    for dtype in ("M8[ns]", "f4", "S12", "U12"):
        column = np.sort(rng.integers(0, 10**12, 100_000).astype(dtype))
        for count in (1, 100, 10_000):
            sets = [queries(rng, column, count) for _ in range(10_000 // count)]
            contest = Contest(
                {"NumPy": lambda: [np.searchsorted(column, keys) for keys in sets]},
                per=len(sets),
                budget=0.2,
            )
            contest.enter(
                f"{dtype}, batches of {count:,}",
                lambda: [bs.searchsorted(column, keys, threads=1) for keys in sets],
                1,
            )


def one_key(folder, rng):
    """`Table.find`: one Python int per call"""
    for rows in TARGETS:
        column = saved(folder / "keys.npy", sorted_keys(rng, rows))
        keys = queries(rng, column, 200_000).tolist()
        items = column.tolist() if rows < MILLION else memoryview(column)
        search, numbers = bisect.bisect_left, list(np.array(keys, "u8"))
        learned = find_spec("pygm") and import_module("pygm").SortedList(column).bisect_left
        find, method = bs.open(folder / "keys.npy").find, column.searchsorted
        peers = {
            "bisect": lambda: [search(items, key) for key in keys],
            "PyGM": lambda: [learned(key) for key in keys],
            "NumPy": lambda: [method(key) for key in numbers],
        }
        Contest(peers, per=len(keys)).enter(
            f"{label(rows)} rows", lambda: [find(key) for key in keys], 2 if rows < MILLION else 3
        )


def methods(folder, rng):
    """Other methods and key types: 1M keys, 1 thread, beside our own `searchsorted` on uint64"""
    for rows in (100 * MILLION, MILLION):
        column = sorted_keys(rng, rows)
        places = rng.integers(0, rows, MILLION)
        keys = column[places]
        bs.write(folder / "plain.binsrc", {"key": column, "value": np.arange(rows, dtype="u4")})
        table = bs.open(folder / "plain.binsrc", threads=1)
        contest = Contest({"searchsorted": lambda: table.searchsorted(keys)}, places, MILLION)
        title = f"{label(rows)} rows"
        contest.enter(f"{title}, find", lambda: table.find(keys), 1 / 1.5)
        contest.enter(f"{title}, contains", lambda: table.contains(keys), 1 / 1.5, places >= 0)
        contest.enter(f"{title}, lookup", lambda: table.lookup(keys, 1), 1 / 1.5)
        small = np.arange(rows) * 20
        for name, dtype in [
            ("int32", "i4"),
            ("float64", "f8"),
            ("datetime64", "M8[ns]"),
            ("big-endian", ">u8"),
            ("in 13-byte records", "u8,V5"),
        ]:
            records = np.zeros(rows, dtype)
            own = records["f0"] if records.dtype.names else records
            own[:] = small.astype(own.dtype)
            bs.write(folder / "other.npy", records)
            other, sought = bs.open(folder / "other.npy", threads=1), own[places]
            contest.enter(f"{title}, {name}", lambda: other.searchsorted(sought), 1 / 2)


def hashes(folder, rng):
    """1M 20-byte hashes in 50M 24-byte records, time per key"""
    rows = 50 * MILLION
    records = np.frombuffer(rng.bytes(24 * rows), [("top", ">u8"), ("rest", "V16")]).copy()
    records["top"] = sorted_keys(rng, rows) * np.uint64(16)
    dtype = [("hash", "V20"), ("count", "u4")]
    bs.write(folder / "hashes.bin", records.view(dtype))
    stored = np.memmap(folder / "hashes.bin", [("hash", "S20"), ("count", "u4")], "r")["hash"]
    column = np.ascontiguousarray(stored)  # or NumPy would copy it for each call
    places = rng.integers(0, rows, MILLION)
    keys = records.view(dtype)["hash"][places]
    contest = Contest(numpy_peers(column, keys.view("S20")), places, MILLION)
    for threads, target in [(1, 6), (2, 10)]:
        table = bs.open(folder / "hashes.bin", dtype=dtype, threads=threads)
        contest.enter(
            f"{threads} thread{'s' * (threads > 1)}", lambda: table.searchsorted(keys), target
        )


def start(folder, rng):
    """Starting up, on a file of 100M uint64 rows"""
    path = folder / "keys.npy"
    column = saved(path, sorted_keys(rng, 100 * MILLION))
    keys = queries(rng, column, 1000)
    total = seconds(column.sum)[0]
    os.environ["BINSEARCH_CACHE_BYTES"] = "0"
    report(
        "open and first pass", seconds(lambda: bs.open(path).verify())[0], "numpy.sum", total, 1 / 3
    )
    del os.environ["BINSEARCH_CACHE_BYTES"]
    report(
        "the same, and storing the proof",
        seconds(lambda: bs.open(path).verify())[0],
        "numpy.sum",
        total,
        1 / 3,
    )
    del column
    peers = {"numpy.memmap": lambda: np.load(path, mmap_mode="r").searchsorted(keys)}
    contest = Contest(peers, before=lambda: evict(folder))
    contest.enter("cold page cache: open and 1,000 keys", lambda: bs.find(path, keys), 8)
    script = "import numpy, time; t = time.perf_counter()\n"
    script += "import binsearch; print(time.perf_counter() - t)"
    added = min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(10))
    report("import, after NumPy's", added, "the limit", 0.01, 1)


GROUPS = [batches, bare, bare_types, one_key, methods, hashes, start]
