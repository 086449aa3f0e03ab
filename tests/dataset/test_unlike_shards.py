"""Shards that store a column in different ways give the values that each gives alone."""

from decimal import Decimal

import pyarrow as pa

import binsearch as bs


def test_records_beside_arrow_are_exported_as_arrow(tmp_path):
    bs.write(tmp_path / "a.arrow", {"k": [1, 2], "v": [10, None]})
    bs.write(tmp_path / "b.npy", {"k": [3, 4, 5], "v": [30, 40, 50]})
    exported = pa.table(bs.open(tmp_path)).to_pydict()
    assert exported == {"k": [1, 2, 3, 4, 5], "v": [10, None, 30, 40, 50]}


def test_decimals_take_the_greatest_precision():
    shards = [
        pa.table(
            {"k": [digits], "v": pa.array([Decimal(10**digits)], pa.decimal128(digits + 3, 2))}
        )
        for digits in (2, 30)
    ]
    exported = pa.table(bs.open(shards))
    assert exported["v"].type == pa.decimal128(33, 2)
    assert exported["v"].to_pylist() == [100, 10**30]
