"""The core answers a call by itself once it has seen its options. Lists give the answers."""

import bisect
import datetime
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import binsearch as bs

ROWS = 300
DAY = datetime.datetime(2024, 1, 1)
KEYS = {
    "integer": (pa.int32(), lambda n: n - 100),
    "float": (pa.float64(), lambda n: n / 4),
    "time": (pa.timestamp("us"), lambda n: DAY + datetime.timedelta(seconds=n)),
    "text": (pa.string(), lambda n: f"é-{n:05}"),
    "decimal": (pa.decimal128(30, 2), lambda n: Decimal(n - 100).scaleb(-1)),
}
VALUES = {
    "number": pa.array(range(ROWS), pa.uint16()),
    "gaps": pa.array([n / 2 if n % 3 else None for n in range(ROWS)]),
    "flag": pa.array([n % 2 == 0 for n in range(ROWS)]),
    "name": pa.array([["", "a", "plain", "é😀", "x" * 5000, None][n % 6] for n in range(ROWS)]),
    "raw": pa.array([bytes([n % 256, 0]) for n in range(ROWS)], pa.binary(2)),
    "kind": pa.array(["ab"[n % 2] for n in range(ROWS)]).dictionary_encode(),
    "zoned": pa.array(range(ROWS), pa.timestamp("ms", "Asia/Tokyo")),
    "day": pa.array(range(ROWS), pa.date32()),
    "items": pa.array([[n] for n in range(ROWS)]),
}


def opened(data, storage, folder):
    if storage == "chunks":
        return bs.open(pa.Table.from_batches(data.to_batches(37)))
    if storage == "memory":
        return bs.open(data)
    pq.write_table(data, folder / "t.parquet", row_group_size=64)
    return bs.open(folder / "t.parquet")


@pytest.mark.parametrize("storage", ["memory", "chunks", "parquet"])
@pytest.mark.parametrize("falls", [False, True])
@pytest.mark.parametrize("kind", KEYS)
def test_lookups_ranges_and_takes(kind, falls, storage, tmp_path):
    (type, make), rng = KEYS[kind], random.Random(1)
    numbers = sorted(rng.choices(range(400), k=ROWS), reverse=falls)
    data = pa.table({"key": pa.array(map(make, numbers), type), **VALUES})
    table, lists = opened(data, storage, tmp_path), data.to_pydict()
    for _ in range(150):
        low, high, name = rng.randrange(400), rng.randrange(400), rng.choice(list(VALUES))
        expected = lists[name][numbers.index(low)] if low in numbers else None
        assert table.lookup(make(low), name, default=None) == expected
        if low not in numbers:
            with pytest.raises(KeyError):
                table.lookup(make(low), name)

        ends = rng.choice(["both", "left", "right", "neither"])
        first, last = low + (ends in ("right", "neither")), high - (ends in ("left", "neither"))
        rows = [row for row, number in enumerate(numbers) if first <= number <= last]
        part = table.between(make(low), make(high), inclusive=ends)
        assert len(part) == len(rows) and part["number"].tolist() == rows
        assert part[1:-1][name].tolist() == table[name][rows[1:-1]].tolist()
        assert part.count(make(first)) == numbers.count(first) * (first <= last)

        rows, names = rng.choices(range(ROWS), k=rng.randrange(4)), ["key", name]
        taken = table.take(rng.choice([list, lambda r: np.array(r, int)])(rows), names)
        assert taken[1:][name].tolist() == table[name][rows[1:]].tolist()
        assert pa.table(taken).to_pydict() == {n: [lists[n][row] for row in rows] for n in names}


def test_options_that_only_look_alike():
    table = bs.open({"k": [1, 3], "v": [0.5, 1.5], "n": [7, 8]})
    columns = ["v"]
    for _ in range(3):
        assert [str(table.lookup(2, "v", zero)) for zero in (0.0, -0.0)] == ["0.0", "-0.0"]
        assert table.find(2, missing=-1) == -1 and table.find(2, "last") is None
        assert table.asof(2, tolerance=0) is None and table.asof(2, allow_exact_matches=0) == 0
        columns[0] = "n" if columns[0] == "v" else "v"
        assert table.take([0], columns).columns == columns
        for wrong in [2], [-1], 2**70:
            with pytest.raises((IndexError, TypeError)):
                table.take(wrong)
    assert [table.lookup(2, "n", n) for n in range(1000, 1100)] == list(range(1000, 1100))


def test_a_plan_for_a_prefix_does_not_serve_a_whole_key():
    table = bs.open({"a": [1, 1, 5], "b": [0.5, 9.5, 1.0], "end": [1.0, 10.0, 2.0]}, ("a", "b"))
    for _ in range(3):
        assert table.asof(2, tolerance=1) == 1 and table.asof((1, 1.0), tolerance=1) == 0
        assert table.find_interval((1, 9.75), "end") == 1
        assert table.find_interval((1, 5), "end") is None
        assert len(table.between((1, 1), 5)) == 2 and not len(table.between((1, np.nan), 5))
        with pytest.raises(ValueError, match="every part"):
            table.find_interval(1, "end")


def test_ranges_are_checked_again_after_verify():
    columns = {"start": np.array([0, 10]), "end": np.array([5, 15])}
    table = bs.open(columns)
    assert [table.find_interval(12, "end") for _ in range(3)] == [1] * 3
    columns["end"][0] = 13
    table.verify()
    with pytest.raises(ValueError, match="overlaps"):
        table.find_interval(12, "end")


@pytest.mark.parametrize("scale", [0, 3, 37])
def test_decimal_keys_of_every_spelling(scale):
    values = [Decimal(f"{n}e-{scale}") for n in (1 - 10**38, -5, 0, 1, 1000, 10**38 - 1)]
    table = bs.open(pa.array(values, pa.decimal128(38, scale)))
    keys = [*values, 0, 1, -1, 10**38, -(10**60), *map(Decimal, ["-0", "1E+3", "1.0000", ".0005"])]
    expected = [bisect.bisect_right(values, key) for key in keys]
    assert table.searchsorted(keys, "right").tolist() == expected
    assert [table.searchsorted(key, "right") for key in keys] == expected


def test_derived_tables_outlive_their_parent_and_close_alone(tmp_path):
    bs.write(tmp_path / "t.npy", {"k": np.arange(100), "v": np.arange(100) * 2})
    with bs.open(tmp_path / "t.npy") as table:
        *_, part = (table.between(10, 19) for _ in range(3))
        taken, closed = table.take([5, 6]), table[:3]
    closed.close()
    for use in len, lambda t: t["k"], lambda t: t[:1], lambda t: t.take(0), lambda t: t.find(1):
        for each in table, closed:
            with pytest.raises(ValueError, match="t.npy is closed"):
                use(each)
    assert pickle.loads(pickle.dumps(part[2:]))["v"][0] == 24
    assert part.find(12) == 2 and part[2:].find(12) == 0 and taken.lookup(6, "v") == 12
    assert not part["v"].flags.writeable and not taken["v"].flags.writeable


def test_threads_complete_one_slice_together():
    table = bs.open(np.arange(1000))
    with ThreadPoolExecutor(4) as pool:
        for start in range(200):
            part = table[start:]
            found = pool.map(lambda key, part=part: part[1:].find(key) + part.find(key), [500] * 4)
            assert set(found) == {2 * (500 - start) - 1}


@pytest.mark.parametrize("storage", ["memory", "parquet"])
@pytest.mark.parametrize("rows", [slice(1, 3), slice(1, 2)])
def test_equal_rows_keep_their_tables_direction_before_it_is_searched(storage, rows, tmp_path):
    for copy in lambda t: t, lambda t: t[:], lambda t: pickle.loads(pickle.dumps(t)):
        part = copy(opened(pa.table({"k": [5, 3, 3, 1]}), storage, tmp_path)[rows])
        assert (part.searchsorted(4), part.asof(4), part.descending) == (0, 0, True)
    assert not bs.open([1, 3, 3, 0, 2])[rows].descending


def test_a_pickle_of_a_file_that_was_cut(tmp_path):
    bs.write(tmp_path / "t.arrow", {"k": [1, 2]})
    pickled = pickle.dumps(bs.open(tmp_path / "t.arrow"))
    (tmp_path / "t.arrow").write_bytes(b"ARROW1\0\0")
    with pytest.raises(bs.FileChangedError, match="t.arrow"):
        pickle.loads(pickled)
