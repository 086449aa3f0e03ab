"""Repeated calls, failing ones too, hold on to no memory, reference or descriptor.

BINSEARCH_TEST_CALLS sets how often each is made.
"""

import datetime
import gc
import os
import pickle
import struct
import sys
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pytest
from catalogs import entry
from fuzz import targets

import binsearch as bs
from binsearch import _core
from binsearch.catalog.model import partition

CALLS = int(os.environ.get("BINSEARCH_TEST_CALLS", 3000))
LOG = Path(__file__).parents[1] / "binlogs/8.0.33-json-partial"
KINDS = """
    t.find(key); t.find(big); t.find(keys); t.find(listed); t.find(text); t.find((key, key))
    t.searchsorted(keys, "right"); t.searchsorted(key, text); key in t; keys in t
    t.count(keys); t.count(text); t.equal_range(key); t.equal_range(listed)
    t.lookup(key, "v"); t.lookup(big, "v"); t.lookup(keys, "v", key); t.lookup(listed, "s", None)
    t.asof(key); t.asof(keys, "nearest", key); t.find_interval(keys, "k"); t.find_interval(key, "s")
    t.between(key, big); t.take(keys[:1]); t.take([big]); t["v"]; t["s"]; t[text]
    t.find(key, missing=-key); t.lookup(key, "s"); t.lookup(keys[1:], "s")
    times.lookup(time, 0, None)
    t.between(key, key)["v"]; t[1:].find(key); t.take(1, ["v", "s"])["s"]; t.take(keys, ["v"])
    chunked[:]["k"]; prices.find(price); prices.find([price, key]); pairs.between((key, text), key)
    t.get(key); t.find_all(keys); words.startswith(text); t.by("s").find(text)
    t.overlaps(keys, big, "v"); bs.join(exported, t); bs.join(exported, t, {"s": "k"})
    bs.join_window(exported, t, before=key, after=0, aggregates={"sum": ("v", "sum")})
    t.count_overlaps(listed, text, "v"); t.find_interval(keys, "v", keep="narrowest")
    words.find(text); words.find([text, None]); words.find(key)
    times.find(time); times.find([time, text]); pairs.find((key, text)); pairs.find((keys, listed))
    bs.searchsorted(keys, key); bs.searchsorted(keys, listed); bs.searchsorted(keys, text)
    bs.col_find_first_uint64(handle, 0, 0, 9, key)
    bs.col_find_first_uint64(handle, 0, 0, big, key)
    t.__arrow_c_stream__(); bs.open(exported); bs.find(listed, key); pickle.dumps(t)
    bs.find("f.npy", key); bs.open("f.arrow"); bs.open("cut.arrow"); decoded.find(listed)
    render(entries, row); render(bad_entries, row); records(Entry, entries); records(Entry, listed)
    next(log.changes()); next(damaged.read(), list(damaged.changes()))
    log.stats(); next(log.changes(ops="update")); bs._core.unframe(bytes(99)); damaged.stats()
"""


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaks")
    numbers = np.arange(1000, 1100)
    columns = {"k": numbers, "v": numbers * 2, "s": list(map(str, numbers))}
    for name in "f.arrow", "f.parquet":
        bs.write(folder / name, columns)
    numbers.tofile(folder / "f.bin")
    np.save(folder / "f.npy", numbers)
    (folder / "cut.arrow").write_bytes((folder / "f.arrow").read_bytes()[:-9])
    log = (LOG / "binlog.000001").read_bytes()
    (folder / "binlog.000001").write_bytes(log[:-99] + b"?" + log[-98:])
    text = "".join(["10", "50"])
    given = {"key": int(text), "big": 2**70 + int(text), "text": text, "keys": np.array([5, 1007])}
    given |= {"listed": [1001, 7, 1050.5], "time": datetime.datetime(1970, 1, 1)}
    given["price"] = Decimal("1.5")
    return (
        given,
        folder,
        {
            "t": bs.open(folder / "f.arrow"),
            "words": bs.open(folder / "f.arrow", "s"),
            "pairs": bs.open(folder / "f.arrow", ("k", "s")),
            "chunked": bs.open(pa.Table.from_batches(pa.table(columns).to_batches(30))),
            "prices": bs.open([given["price"]]),
            "decoded": bs.open(folder / "f.parquet"),
            "times": bs.open(numbers.astype("M8[s]")),
            "handle": bs.mmap_binfile(str(folder / "f.bin"), [])[0],
            "exported": pa.table(columns),
            "log": bs.binlog.open(LOG),
            "damaged": bs.binlog.open(folder / "binlog.000001"),
            "entries": [entry(text, min={"v": given["big"]})],
            "bad_entries": [entry(text, min={"v": given["big"]}, writer_id="\ud800")],
            "render": partition.render,
            "row": partition.ROW,
            "records": _core.records,
            "Entry": bs.catalog.Entry,
            "bs": bs,
            "pickle": pickle,
        },
    )


def assert_holds_nothing(work, arguments, warm_up_calls, calls):
    process = psutil.Process()

    def held_after(calls):
        for _ in range(calls):
            with suppress(bs.Error, TypeError):
                work()
        sys._clear_internal_caches()  # or the names that Python caches count as held
        gc.collect()
        references = list(map(sys.getrefcount, arguments))
        return references, process.num_fds(), sys.getallocatedblocks(), process.memory_info().rss

    before = held_after(warm_up_calls)
    for _ in range(3):  # an allocator may take more pages once, but a leak grows in every round
        after = held_after(calls)
        # An earlier test's idle connections may close meanwhile.
        assert after[0] == before[0] and after[1] <= before[1]
        assert after[2] - before[2] < min(calls, 1000)
        growth, before = after[3] - before[3], after
        if growth < 6 << 20:
            break
    assert growth < 6 << 20


@pytest.mark.parametrize(
    "call", [c.strip() for line in KINDS.strip().splitlines() for c in line.split(";")]
)
def test_nothing_is_left_behind(names, call, monkeypatch):
    given, folder, others = names
    monkeypatch.chdir(folder)
    assert_holds_nothing(eval(f"lambda: {call}", given | others), given.values(), 1000, CALLS)


@pytest.mark.parametrize(("command", "format"), targets.PRINTED)
@pytest.mark.parametrize("kind", ["long", "damaged", "edits"])
def test_printing_a_log_leaves_nothing_behind(kind, command, format, tmp_path):
    """A command is too slow to repeat as often, so a long text makes a lost buffer show."""
    text = b"\x0c\x80\x80\x07" + b"x" * (7 << 14)  # a JSON string, after its length
    documents = [text, b"\x63"] if kind == "damaged" else [text]
    rows = b"".join(b"\0" + struct.pack("<I", len(each)) + each for each in documents)
    log = targets.framed(targets.JSON_TABLE, targets.WRITE_ROWS, b"\2\0\1\1" + rows)
    (tmp_path / "binlog.000001").write_bytes(log)
    path = LOG if kind == "edits" else tmp_path / "binlog.000001"

    def work():
        assert targets.print_log(path, command, format)[0] == 2 * (kind == "damaged")

    assert_holds_nothing(work, (), 30, CALLS // 30)


@pytest.mark.parametrize("key", ["number", "text", ("category", "real")], ids=str)
def test_sorting_leaves_nothing_behind(key, tmp_path):
    """Writing is slow too, so there are enough rows for a lost buffer to show."""
    numbers = np.random.default_rng(1).permutation(20_000)
    columns = {"number": numbers, "text": numbers.astype("U"), "real": numbers / 7}
    columns["category"] = pa.array((numbers % 9).astype("U")).dictionary_encode()
    rows = pa.table(columns)
    assert_holds_nothing(lambda: bs.write(tmp_path / "f.arrow", rows, key), [rows], 30, CALLS // 30)


@pytest.mark.parametrize("suffix", ["arrow", "parquet"])
def test_reading_by_ranges_and_joining_leave_nothing_behind(suffix, tmp_path):
    rows = pa.table({"k": range(5000), "end": range(1, 5001), "s": ["text" * 9] * 5000})
    bs.write(path := tmp_path / f"f.{suffix}", rows)
    data, left = path.read_bytes(), rows.select(["k"])[::50]

    def work():
        table = targets.by_ranges(data)
        assert bs.join_asof(left, table)["end"] == bs.join(left, table)["end"]
        assert len(bs.join_overlap(left, table, end=(None, "end"), inclusive="left")) == len(left)
        targets.by_ranges(data[:-9])

    assert_holds_nothing(work, [data], 100, CALLS // 30)


@pytest.mark.parametrize("suffix", ["arrow", "npy", "parquet"])
def test_closing_unmaps_the_file_with_no_help_from_the_collector(suffix, tmp_path):
    path = tmp_path / f"t.{suffix}"
    bs.write(path, {"k": [1, 2], "v": [3, 4]})
    gc.disable()
    try:
        with bs.open(path) as table:
            for _ in range(3):
                assert table.lookup(1, "v") == table.between(1, 1)["v"][0] == table.take(0)["v"][0]
        assert str(path) not in [each.path for each in psutil.Process().memory_maps()]
    finally:
        gc.enable()
