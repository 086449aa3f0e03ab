"""Tables with 16-bit fences, or with one for each row. test_isas.py repeats this on each ISA."""

import numpy as np
import pyarrow as pa
import pytest

import binsearch as bs

ROWS, KEYS = 70_001, 3000


def gaps_every(rows, size):
    return lambda rng: np.where(np.arange(ROWS) % rows, rng.integers(0, 7, ROWS), size)


GAPS = {
    "even": lambda rng: rng.integers(0, 2**40, ROWS),
    "dense": lambda rng: rng.integers(0, 3, ROWS),
    "clusters": lambda rng: np.where(rng.random(ROWS) < 0.002, 2**50, rng.integers(1, 7, ROWS)),
    "tiny clusters": gaps_every(50, 2**48),
    "exponential": lambda rng: 1 << np.arange(ROWS) % 50,
    "a stretch of tiny clusters": lambda rng: np.where(
        np.arange(ROWS) < 20_000, gaps_every(50, 2**48)(rng), 3
    ),
    "runs": lambda rng: (rng.random(ROWS) < 0.01) * rng.integers(1, 2**50, ROWS),
    "one huge run": lambda rng: (abs(np.arange(ROWS) - 35_000) > 34_000) * 2**30,
    "two values": lambda rng: (np.arange(ROWS) == 40_000) * 2**61,
    "one value": lambda rng: np.zeros(ROWS, int),
}


def column_and_keys(shape, dtype, rng):
    numbers = np.cumsum(GAPS[shape](rng)) + 300
    if np.dtype(dtype).itemsize == 4 and np.dtype(dtype).kind != "f":
        numbers = np.cumsum(np.diff(numbers, prepend=0) ** 0.25).astype(int)
    keys = rng.choice(numbers, KEYS) + rng.integers(-1, 2, KEYS)
    keys[:300] = rng.integers(0, numbers[-1] * 1.1, 300)
    keys[300:340] = rng.choice([0, numbers[0], numbers[-1], numbers[-1] + 1], 40)
    keys = keys.astype(dtype)
    if keys.dtype.kind == "u":
        keys[-1] = np.iinfo(dtype).max
    return numbers.astype(dtype), keys


def laid_out(column, layout, rng):
    if layout == "records":
        records = np.zeros(len(column), [("pad", "V5"), ("key", column.dtype)])
        records["key"] = column
        return records["key"]
    if layout == "chunks":  # of which some are smaller than a line
        edges = np.sort(rng.integers(1, len(column) - 9, 5))
        parts = np.split(column, np.unique([3, *edges, *(edges[:2] + 2), len(column) - 1]))
        return [{"key": part.copy()} for part in parts]
    return np.concatenate([column[:3], column])[3:]  # which begins within a line


def check(table, column, keys, falls):
    rows = len(column)
    below, up_to = (column.searchsorted(keys, side) for side in ("left", "right"))
    start, stop = (rows - up_to, rows - below) if falls else (below, up_to)
    assert np.array_equal(table.searchsorted(keys), start)
    assert np.array_equal(table.equal_range(keys), (start, stop))
    assert np.array_equal(table.contains(keys), stop > start)
    last = np.where(stop > start, stop - 1, -1)
    assert np.array_equal(table.find(keys, "last", missing=-1), last)
    backward = np.where(up_to > 0, start if falls else stop - 1, -1)
    assert np.array_equal(table.asof(keys, missing=-1), backward)
    assert [table.equal_range(key) for key in keys[250:400]] == [*zip(start, stop)][250:400]
    assert memoryview(table._searcher.index).nbytes <= (
        0.085 * column.nbytes if rows > 2**15 else 2**19
    )


@pytest.mark.parametrize("layout", ["plain", "records", "chunks"])
@pytest.mark.parametrize("dtype", ["u8", ">i8", "u4", "f4", "f8", "M8[s]"])
@pytest.mark.parametrize("shape", GAPS)
def test_every_question(shape, dtype, layout):
    rng = np.random.default_rng(list(f"{shape} {dtype} {layout}".encode()))
    column, keys = column_and_keys(shape, dtype, rng)
    falls = shape != "one value" and layout != "chunks" and rng.random() < 0.4
    table = bs.open(laid_out(column[::-1] if falls else column, layout, rng))
    check(table, column, keys, falls)
    assert np.array_equal(
        bs.searchsorted(column, np.tile(keys, 20)), np.tile(column.searchsorted(keys), 20)
    )


@pytest.mark.parametrize("layout", ["plain", "records", "chunks"])
@pytest.mark.parametrize("dtype", ["u8", "u4", "f4"])
@pytest.mark.parametrize("shape", ["even", "exponential", "runs", "two values"])
def test_small_tables(shape, dtype, layout):
    rng = np.random.default_rng(list(f"{shape} {dtype} {layout}".encode()))
    whole, keys = column_and_keys(shape, dtype, rng)
    for step in 3, 29, 1700:  # with fewer keys than rows, and with more
        column, falls = whole[::step].copy(), layout != "chunks" and step == 29
        sought = np.concatenate([keys, rng.choice(column, 500), column[[0, -1]]])
        table = bs.open(laid_out(column[::-1] if falls else column, layout, rng))
        for count in 200, len(sought):
            check(table, column, sought[-count:], falls)


@pytest.mark.parametrize("count", [100, 3000])
@pytest.mark.parametrize("changed", [slice(1, 2), slice(200, 700), slice(-1, None)])
def test_changes_to_a_small_table_are_noticed(changed, count):
    column = np.arange(0, 10_000, 10)
    table = bs.open(column)
    table.verify()
    column[changed] += 3
    keys = np.resize(column[changed], count) - np.arange(count) % 2
    assert np.array_equal(table.searchsorted(keys, "right"), column.searchsorted(keys, "right"))


@pytest.mark.parametrize("falls", [False, True])
@pytest.mark.parametrize("width", [8, 20])
@pytest.mark.parametrize("shape", ["even", "clusters", "runs", "shared starts"])
def test_bytes_are_searched_by_their_leading_ones(shape, width, falls):
    rng = np.random.default_rng(width)
    parts = rng.integers(1, 4, (ROWS, width), "u1")
    numbers = np.cumsum(GAPS.get(shape, GAPS["even"])(rng)) << 2 * (shape != "clusters")
    if shape == "shared starts":
        numbers[1::50] = numbers[2::50] = numbers[:-1:50]
    numbers[-1] = 2**63 - 1
    parts[:, :8] = numbers.astype(">u8").view("u1").reshape(-1, 8)
    column = np.sort(parts.view(f"S{width}")[:, 0])
    keys = rng.choice(column, KEYS)
    keys.view("u1").reshape(-1, width)[::2, rng.choice([5, width - 1])] ^= 1
    table = bs.open(column[::-1].copy() if falls else column)
    check(table, column, keys, falls)
    assert table.find([None, column[0][:3] + b"?", column[0] + b"\1" * 30]).max() < 0


def test_values_nulls_bit_fields_and_inexact_keys():
    column, keys = column_and_keys("dense", "i8", np.random.default_rng(5))
    table = bs.open(pa.array(column, mask=np.arange(ROWS) < 37))
    for sought in keys, keys + 0.5 * (np.arange(KEYS) % 3 == 0):
        assert np.array_equal(table.searchsorted(sought), 37 + column[37:].searchsorted(sought))
    assert table.find([None, 2**70, -(2**70)] * 200).max() < 0
    rows = np.where(np.isin(keys, column), column.searchsorted(keys), -1)
    table = bs.open({"key": column << 9 | 77, "row": np.arange(ROWS)}, bs.Bits("key", 9, 30))
    assert np.array_equal(table.lookup(keys, "row", -1), rows)


@pytest.mark.parametrize("shape", ["even", "clusters", "runs"])
def test_rows_that_change_are_noticed(shape):
    column, keys = column_and_keys(shape, "i8", np.random.default_rng(6))
    table = bs.open(column)
    table.verify()
    column[1000:-1000] = np.clip(column[1000:-1000] // 2, column[1000], None)
    assert np.array_equal(table.searchsorted(keys), column.searchsorted(keys))
    assert len(bs.searchsorted(np.random.default_rng(1).permutation(column), column)) == ROWS
