"""Shards that store a column in different ways give the values that each gives alone."""

from decimal import Decimal

import pyarrow as pa
import pytest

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


VALUES = {
    "number": pa.array([1.5, 2.5]),
    "text": pa.array(["a", "b"]),
    "views": pa.array(["a", "b" * 20], pa.string_view()),
    "flag": pa.array([True, False]),
    "category": pa.array(["a", "b"]).dictionary_encode(),
    "list": pa.array([[1], []]),
    "struct": pa.array([{"x": "a"}, None]),
    "money": pa.array([Decimal(1), Decimal(2)]),
    "day": pa.array([1, 2], pa.date32()),
}


@pytest.mark.parametrize("suffix", ["arrow", "parquet"])
@pytest.mark.parametrize("name", VALUES)
@pytest.mark.parametrize("blank", [None, pa.null(), pa.duration("s")])
def test_a_column_that_is_lacking_or_all_null(tmp_path, suffix, name, blank):
    (folder := tmp_path / "shards").mkdir()
    for file, keys in [("a", [1, 2, 3]), ("c", [6])]:
        nulls = {"v": pa.nulls(len(keys), blank)} if blank else {}
        bs.write(folder / f"{file}.{suffix}", pa.table({"k": keys} | nulls))
    bs.write(folder / f"b.{suffix}", pa.table({"v": VALUES[name], "k": [4, 5]}), "k")
    values = [None] * 3 + VALUES[name].to_pylist() + [None]
    table = bs.open(folder)
    assert pa.table(table).to_pydict() == {"k": [1, 2, 3, 4, 5, 6], "v": values}
    assert pa.table(table.take(table.find([5, 2])))["v"].to_pylist() == [values[4], None]
    bs.write(tmp_path / "all.arrow", folder)
    assert pa.table(bs.open(tmp_path / "all.arrow"))["v"].to_pylist() == values


def test_folder_columns_come_last_and_may_be_key_parts(tmp_path):
    for region, more in [("eu", {}), ("us", {"v": [7]})]:
        (tmp_path / f"region={region}").mkdir()
        bs.write(tmp_path / f"region={region}/0.parquet", {"id": [1]} | more)
    table = bs.open(tmp_path, ("region", "id"))
    assert pa.table(table).column_names == ["id", "v", "region"]
    assert [table.lookup((region, 1), "v") for region in ("eu", "us")] == [None, 7]


def test_shards_that_cannot_be_matched():
    with pytest.raises(bs.errors.ColumnError, match="'k', which is a part of the key"):
        bs.open([{"k": [1], "v": [1]}, {"v": [2]}])
    with pytest.raises(bs.errors.FormatError, match="each must share one"):
        bs.open([{"k": [1]}, {"k": [2]}, {"other": [2]}])
