"""Entries and queries on both backends. A number in a name is that of a fault of GigAPI's."""

import asyncio
import datetime
import gc
import pickle
import threading
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from catalogs import HOUR, MINUTE, START, entry, folder, names, snapshot

import binsearch as bs
from binsearch.catalog import Entry


@pytest.fixture
def table(catalog):
    return catalog().table("db", "t")


def test_an_entry_comes_back_whole(catalog):
    given = entry('é "a"\n*', size_bytes=5, row_count=2, chunk_time=7, writer_id="w\\1")
    given = given._replace(layer="cold", min={"s": "\0é", "f": 1e22}, max={"f": 1.5e300, "b": True})
    catalog(None, None).table("db", "t").commit([given])
    table = catalog(None, None).table("db", "t")
    assert table.get(given.path) == table.get(given.path, "cold") == given
    assert table.get(given.path, "hot") is None
    table.entries()[0].min["s"] = "changed"
    assert table.entries() == [given]


def test_1_a_file_that_runs_past_its_hour(table):
    table.commit([entry("long", 23, last=1000 * HOUR), entry("early", 500, first=-400 * HOUR)])
    assert names(table.query(START + 900 * HOUR, START + 901 * HOUR)) == ["long"]
    assert names(table.query(START + 101 * HOUR, START + 101 * HOUR)) == ["early", "long"]


@pytest.mark.parametrize(
    "bad",
    [
        entry("x")._replace(path=path)
        for path in ["/etc/passwd", "../x", "x", "", None, "date=2025-02-30/hour=00/x"]
        + [
            f"{folder(0)}/{name}"
            for name in ["..", "../x", "a/b", "a\\b", "\0", "metadata.json", ""]
        ]
    ]
    + [
        entry("x", first=2, last=1),
        entry("x", last=2**63),
        entry("x", size_bytes=-1),
        entry("x", row_count=1.5),
        entry("x", layer="nowhere"),
        entry("x", writer_id="\ud800"),
        entry("x", min={"v": float("nan")}),
        entry("x", min={"v": 2}, max={"v": 1}),
        entry("x", min={"v": [1]}),
        entry("x", source="relative"),
        entry("x")._replace(min_time=datetime.datetime(2025, 1, 1)),
        tuple(entry("x")),
    ],
)
def test_2_an_invalid_entry_fails_its_batch(table, bad):
    table.commit([entry("kept")])
    with pytest.raises(bs.Error):
        table.commit([entry("new", 1), bad], [entry("kept")], {"at": b"1"})
    assert names(table.entries()) == ["kept"] and table.checkpoints == {}


def test_2_a_path_added_twice_is_listed_once(table):
    table.commit([entry("a", row_count=1), entry("a", row_count=2)])
    table.commit([entry("a", row_count=3)])
    assert [each.row_count for each in table.entries()] == [3]


def test_5_times_and_bounds_are_exact(catalog):
    big = entry("big", min={"id": 2**63 + 1}, max={"id": np.uint64(2**64 - 1)})
    old = Entry("date=1969-12-31/hour=23/old", -(2**63), -1)
    catalog().table("db", "t").commit([big, old, Entry(f"{folder(0)}/end", 2**63 - 1, 2**63 - 1)])
    table = catalog().table("db", "t")
    assert table.get(big.path).max == {"id": 2**64 - 1}
    assert names(table.query(START, START, where={"id": (None, 2**63)})) == []
    assert names(table.query(START, START, where={"id": (None, 2**63 + 1)})) == ["big"]
    assert names(table.query(before=0)) == names(table.query(-1, -1)) == ["old"]
    assert names(table.query(after=0)) == ["big", "end"]
    assert names(table.query(2**63 - 1, 10**30)) == ["end"]
    assert table.query(after=2**63) == []


def test_6_7_15_bounds_are_inclusive_to_the_nanosecond(table):
    table.commit([entry("a", 23, last=50 * MINUTE), entry("b", 24)])
    midnight = START + 24 * HOUR
    assert names(table.query(midnight - 15 * MINUTE, midnight)) == ["a", "b"]
    assert names(table.query(midnight - 10 * MINUTE + 1, midnight - 1)) == []
    assert names(table.query(midnight, midnight)) == ["b"]
    assert table.query(midnight + 2, midnight + 1) == []
    for time in [
        pd.Timestamp("2025-04-10T17:00-07:00"),
        datetime.datetime.fromisoformat("2025-04-11T09:00+09:00"),
        np.datetime64("2025-04-11"),
    ]:
        assert names(table.query(time, time)) == ["b"]
    for time in [
        datetime.datetime(2025, 4, 11),
        pd.Timestamp("2025"),
        1.5,
        np.datetime64("NaT", "s"),
    ]:
        with pytest.raises(TypeError, match="zone"):
            table.query(time)


def test_7_19_20_folders_levels_and_names(table):
    odd = Entry(f"{folder(1)}/odd name.csv", START, START, size_bytes=123456789012345678)
    table.commit([odd, entry("b", 10, level=2), entry("c", 24)], [entry("unknown", 5)])
    assert table.folders() == [folder(1), folder(10), folder(24)]
    assert table.query(folder="date=2025-04-10/hour=1") == []
    assert table.query(folder=folder(1))[0][:4] == odd[:4]
    assert names(table.query(folder="date=2025-04-10/")) == ["b", "odd name"]
    assert names(table.query(level=2)) == ["b"]
    table.commit(remove=[odd.path])
    assert table.folders() == [folder(10), folder(24)]


def test_where(table):
    day = datetime.date(2025, 1, 2)
    table.commit(
        [
            entry(
                "a", min={"v": 1, "d": day, "p": Decimal("0.1")}, max={"v": 5, "p": Decimal("0.3")}
            ),
            entry("b", 1, min={"v": 5.5}, max={"v": float("inf")}),
            entry("c", 2),
        ]
    )
    assert names(table.query(where={"v": (5, 5)})) == ["a", "c"]
    assert names(table.query(where={"v": (10**40, None)})) == ["b", "c"]
    assert names(table.query(where={"d": (None, np.datetime64("2025-01-01"))})) == ["b", "c"]
    for price in map(Decimal, ["0.1", "0.3"]):
        assert "a" in names(table.query(where={"p": (price, price)}))
    with pytest.raises(TypeError, match="'v'"):
        table.query(where={"v": ("a", "b")})


def test_bounds_on_text_and_on_bytes_do_not_rule_each_other_out(table):
    table.commit(
        [entry(n, min={"v": low}, max={"v": low * 2}) for n, low in enumerate(["a", b"a"])]
    )
    assert names(table.query(where={"v": ("b", "c")})) == ["1"]
    assert names(table.query(where={"v": (b"b", b"c")})) == ["0"]
    assert len(set(table.entries())) == 2


def test_8_handles_see_each_other(catalog):
    one, two = catalog(), catalog()
    for number, each in enumerate([one, two, one]):
        each.table("db", "t").commit([entry(number)], checkpoint={str(number): b"\xff"})
        each.kv[str(number)] = b"\0\xff"
    assert names(two.table("db", "t").entries()) == ["0", "1", "2"]
    assert two.table("db", "t").checkpoints == dict.fromkeys("012", b"\xff")
    del one.kv["1"]
    assert dict(two.kv) == {"0": b"\0\xff", "2": b"\0\xff"}
    with pytest.raises(KeyError):
        del two.kv["1"]
    with pytest.raises(TypeError):
        two.kv["text"] = "text"


def test_13_reading_creates_nothing(catalog, tmp_path):
    opened = catalog(1, 1)
    table = opened.table("db", "t")
    assert (table.get(entry("a").path), table.entries(), table.folders()) == (None, [], [])
    assert (
        table.plan_merge() is table.plan_move() is table.plan_drop() is opened.kv.get("k") is None
    )
    table.commit(remove=[entry("a")])
    assert opened.databases() == [] and not snapshot(tmp_path)
    table.commit([entry("a", layer="cold")])
    assert (table.folders(), opened.databases(), opened.tables("db")) == (
        [folder(0)],
        ["db"],
        ["t"],
    )


def test_14_threads(table):
    def work(number):
        for step in range(15):
            table.commit([entry(f"{number}-{step}", hour) for hour in (0, 1)])
            counts.append(len(table.query(START, START + 2 * HOUR)))

    counts, threads = [], [threading.Thread(target=work, args=[n]) for n in range(4)]
    for action in [threading.Thread.start, threading.Thread.join]:
        list(map(action, threads))
    assert len(counts) == 60 and max(counts) == 120 and not any(count % 2 for count in counts)


@pytest.mark.parametrize("removed", [entry("a", layer="hot"), entry("a").path])
def test_18_one_name_in_two_layers(catalog, removed):
    table = catalog(None, None).table("db", "t")
    table.commit([entry("a")])
    table.commit([entry("a", layer="cold")], [removed])
    assert [each.layer for each in table.entries()] == ["cold"]


def test_21_names_cannot_collide(catalog):
    opened = catalog()
    pairs = [("a:b", "c"), ("a", "b:c"), ("a", "b%3Ac"), ("*", "a b"), ("a", "b"), ("a", "b:heads")]
    for number, pair in enumerate(pairs):
        opened.table(*pair).commit([entry(number)])
        opened.kv[":".join(["table", *pair])] = b""
    assert [names(catalog().table(*pair).entries()) for pair in pairs] == [[n] for n in "012345"]
    assert opened.databases() == ["*", "a", "a:b"] and opened.tables("*") == ["a b"]
    for name in ["..", ".", "a/b", "/a", "", "a\\b", "a\0", None]:
        with pytest.raises(ValueError, match="cannot name"):
            opened.table("db", name)


def test_11_submissions_share_writes_and_closing_waits(catalog, monkeypatch):
    opened = catalog()
    table, writes, all_submitted = opened.table("db", "t"), [], threading.Event()
    update = table._store.update
    monkeypatch.setattr(
        table._store, "update", lambda *a: writes.append(all_submitted.wait()) or update(*a)
    )
    futures = [table.submit([entry(number)]) for number in range(50)]
    futures.append(table.submit(remove=[entry(0)]))
    all_submitted.set()
    opened.close()
    assert all(future.done() for future in futures) and len(writes) <= 2
    assert len(catalog().table("db", "t").entries()) == 49
    with pytest.raises(ValueError, match="closed"):
        table.submit([entry("late")])


def test_a_submission_can_be_awaited_and_fails_alone(table):
    async def main():
        batches = [entry("a")], [entry("b", writer_id="\ud800")], [entry("c")], [entry("/")]
        return await asyncio.gather(*map(table.submit, batches), return_exceptions=True)

    assert [isinstance(each, ValueError) for each in asyncio.run(main())] == [False, True] * 2
    assert names(table.entries()) == ["a", "c"]


@pytest.mark.parametrize("wrap", [lambda future: future, asyncio.wrap_future])
def test_a_failure_that_was_awaited_is_not_raised_again(catalog, wrap):
    async def main():
        with pytest.raises(ValueError, match="size_bytes"):
            await wrap(opened.table("db", "t").submit([entry("a", size_bytes=-1)]))

    with catalog() as opened:
        asyncio.run(main())


def test_a_failure_that_nobody_collects_is_reported(catalog, caplog):
    opened = catalog()
    opened.table("db", "t").submit([entry("a", size_bytes=-1)])
    gc.collect()
    assert "size_bytes" in caplog.text
    with pytest.raises(ValueError, match="size_bytes"):
        opened.close()


def test_submissions_are_stored_before_the_interpreter_ends(catalog, index, run_python):
    script = f"""
        table = bs.catalog.open("hot", index={index!r}).table("db", "t")
        from binsearch.catalog import Entry
        table.submit({[entry("a", hour) for hour in range(9)]})
    """
    run_python(script)
    assert names(catalog().table("db", "t").entries()) == ["a"] * 9


@pytest.mark.parametrize(
    "record",
    [
        entry("a"),
        bs.catalog.Plan("id", (entry("a"),), None, None, "drop"),
        bs.catalog.Layer("hot", "folder", 60),
        bs.catalog.MergeLevel(10, 100),
    ],
    ids=lambda record: type(record).__name__,
)
def test_pickles_name_the_package_and_those_of_earlier_releases_load(record):
    text = pickle.dumps(record, protocol=0)
    earlier = text.replace(b"cbinsearch.catalog\n", b"cbinsearch.catalog._records\n")
    assert earlier != text and pickle.loads(earlier) == pickle.loads(text) == record
