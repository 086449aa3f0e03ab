"""Long runs of keys in tables beyond the cache, which take a path of their own."""

import numpy as np
import pyarrow as pa
import pytest

import binsearch as bs

BYTES = 17 << 20
KEYS = 9000


def column_and_keys(dtype, rng):
    rows = BYTES // np.dtype(dtype).itemsize + 5
    numbers = np.cumsum(rng.integers(0, 3, rows, "i4") * (rng.random(rows, "f4") < 0.7)) + 9
    numbers[:100], numbers[-100:] = numbers[100], numbers[-100]
    keys = rng.integers(0, numbers[-1] * 1.1, KEYS)
    keys[:600] = rng.choice([*numbers[[0, 101, -101, -1]], 0], 600)
    return numbers.astype(dtype), keys.astype(dtype)


@pytest.mark.parametrize("falls", [False, True])
@pytest.mark.parametrize("dtype", ["u8", ">i8", "u4", "f4", "f8", "M8[s]"])
def test_every_question(dtype, falls):
    column, keys = column_and_keys(dtype, np.random.default_rng(4))
    if column.dtype.kind == "u":
        keys[-1] = np.iinfo(dtype).max
    rows, stored = len(column), column[::-1].copy() if falls else column
    table = bs.open({"key": stored, "row": np.arange(rows)})
    below, up_to = (column.searchsorted(keys, side) for side in ("left", "right"))
    start, stop = (rows - up_to, rows - below) if falls else (below, up_to)
    assert np.array_equal(table.equal_range(keys), (start, stop))
    assert np.array_equal(table.contains(keys), stop > start)
    assert np.array_equal(
        table.find(keys, "last", missing=-1), np.where(stop > start, stop - 1, -1)
    )
    assert np.array_equal(table.lookup(keys, "row", -1), np.where(stop > start, start, -1))
    backward = np.where(up_to > 0, start if falls else stop - 1, -1)
    assert np.array_equal(table.asof(keys, missing=-1), backward)
    nearest = [table.asof(key, "nearest") for key in keys[:2000]]
    assert table.asof(keys, "nearest")[:2000].tolist() == nearest


def test_nulls_inexact_keys_and_changed_rows():
    column, keys = column_and_keys("i8", np.random.default_rng(5))
    nulls = np.arange(len(column)) < 37
    table = bs.open(pa.array(column, mask=nulls))
    for sought in keys, keys + 0.5 * (np.arange(KEYS) == 5000):
        assert np.array_equal(table.searchsorted(sought), 37 + column[37:].searchsorted(sought))
    table = bs.open(column)
    table.verify()
    column[1000:-1000] = np.sort(np.clip(column[1000:-1000] // 2, column[1000], None))
    assert np.array_equal(table.searchsorted(keys), column.searchsorted(keys))
