"""Sources, the plain formats, views, and bad input."""

import gzip
import io
import mmap
import struct
import tempfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import binsearch as bs

RECORD = np.dtype([("key", ">u4"), ("value", "<i2")])
RECORDS = np.array([(2, -1), (4, -2), (9, -3)], RECORD)


@pytest.fixture
def path(tmp_path):
    RECORDS.tofile(tmp_path / "records")
    return tmp_path / "records"


def test_every_source_of_bytes(path):
    with (
        open(path, "rb") as file,
        open(path, "rb", buffering=0) as raw,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped,
        tempfile.TemporaryFile() as unflushed,
    ):
        data = path.read_bytes()
        unflushed.write(data)
        packed = gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(data)))
        sources = [path, str(path), file, raw, mapped, unflushed, packed, io.BytesIO(data)]
        for source in [*sources, data, bytearray(data), memoryview(data), np.fromfile(path, "u1")]:
            with bs.open(source, dtype=RECORD) as table:
                assert table.lookup(4, "value") == -2


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_named_columns_in_memory_are_not_copied(make):
    data = make({"v": np.array([5, 3, 1.5]), "k": np.array([1, 2, 3])})
    table = bs.open(data, "k")
    assert (table.columns, table.key, len(table), table.lookup(3, "v")) == (["v", "k"], "k", 3, 1.5)
    assert np.shares_memory(table["k"], np.asarray(data["k"]))


def test_names_positions_and_offsets(path):
    table = bs.open(b"header" + path.read_bytes(), 1, dtype=">u4,<i2", offset=6)
    assert (table.columns, table.descending, table.find(-3)) == (["f0", "f1"], True, 2)
    assert bs.column(path, "b", dtype=RECORD, names=["a", "b"]).tolist() == [-1, -2, -3]
    assert bs.find(path, [9], dtype=RECORD, names={"key": "id"}, key="id").tolist() == [2]


def test_views_are_read_only_and_outlive_the_table(path):
    table = bs.open(path, dtype=RECORD)
    view, part = table.column("key", copy=False), table[1:]
    assert table.dtype == RECORD
    assert np.shares_memory(view, table["key"])
    assert not view.flags.writeable
    assert table.column("key", copy=True).flags.writeable
    table.close()
    assert (view.tolist(), part.find(9)) == ([2, 4, 9], 1)
    for use in (
        lambda: table.find(2),
        lambda: len(table),
        lambda: table["key"],
        lambda: 2 in table,
    ):
        with pytest.raises(ValueError, match="closed"):
            use()
    assert "closed" in repr(table)


def test_a_chunked_column_has_no_view():
    table = bs.open(pa.chunked_array([[1], [2]]))
    with pytest.raises(ValueError, match="no view"):
        table.column(0, copy=False)
    assert [chunk.tolist() for chunk in table.chunks(0)] == [[1], [2]]


def test_answers_have_the_shape_of_the_keys():
    table = bs.open({"k": [1, 2, 3], "v": ["a", "b", "c"]})
    keys = [[3, 1], [2, 2]]
    for form in (keys, np.array(keys), np.asfortranarray(keys)):
        assert table.find(form).tolist() == [[2, 0], [1, 1]]
        assert table.lookup(form, "v").tolist() == [["c", "a"], ["b", "b"]]
    assert (table.find([]).dtype, table.find(range(2, 4)).tolist()) == (np.int64, [1, 2])
    assert type(table.find(np.int8(2))) is type(table.lookup(2, "k")) is int


def test_bare_searchsorted_keeps_numpys_contract():
    values = np.array([30, 10, 20])
    assert bs.searchsorted(values, [15, 30], "right", np.argsort(values)).tolist() == [1, 3]
    assert bs.searchsorted([1, 2, 3], (3, 0)).tolist() == [2, 0]
    assert bs.searchsorted(["a", "c"], "b") == 1
    for dtype in ("M8[s]", ">m8[ms]", "U2", "S3"):
        column, keys = np.array([10, 20, 20]).astype(dtype), np.array([20, 15]).astype(dtype)
        assert bs.searchsorted(column, keys, "right").tolist() == [3, 1]
        assert repr(bs.searchsorted(column, keys[0])) == "1"
    assert bs.searchsorted(np.array([1j, 2j]), 1.5j) == 1
    assert bs.searchsorted(np.array([]), 1) == 0
    assert (
        0
        <= bs.searchsorted(np.random.default_rng(0).random(9999), np.zeros(999) + 0.5).max()
        <= 9999
    )
    with pytest.raises(ValueError, match="out of range"):
        bs.searchsorted(values, 15, sorter=[7, 8, 9])


@pytest.mark.parametrize("order", "CF")
def test_a_matrix_in_npy(tmp_path, order):
    np.save(tmp_path / "m.npy", np.array([[1, 7], [2, 8], [5, 9]], order=order))
    assert bs.open(tmp_path / "m.npy").lookup(5, 1) == 9


def test_more_rows_than_32_bits_count(tmp_path):
    rows = 2**32 + 1000
    with open(tmp_path / "sparse", "wb") as file:
        file.seek(rows - 3)
        file.write(bytes([1, 2, 2]))
    table = bs.open(tmp_path / "sparse", dtype="u1", assume_sorted=True)
    assert (len(table), table.find(2), table.count(0)) == (rows, rows - 2, rows - 3)
    assert table.lookup([1, 2], 0).tolist() == table[-3:-1][0:2]["f0"].tolist() == [1, 2]
    assert table.find(np.array([2, 1] * 500))[:2].tolist() == [rows - 2, rows - 3]


def test_bad_sources(tmp_path, path):
    with pytest.raises(FileNotFoundError):
        bs.open(tmp_path / "none")
    (tmp_path / "folder").mkdir()
    with pytest.raises(FileNotFoundError, match="no data files"):
        bs.open(tmp_path / "folder")
    with pytest.raises(bs.FormatError, match="records.*dtype="):
        bs.open(path)
    with pytest.raises(KeyError, match="'nope'.*'key', 'value'"):
        bs.open(path, "nope", dtype=RECORD)
    with pytest.raises(ValueError, match="differ in length"):
        bs.open({"a": [1], "b": [1, 2]})
    with pytest.raises(TypeError, match="no order"):
        bs.open({"a": np.array([1j])}, "a")
    with pytest.raises(ValueError, match="does not fit"):
        bs.open(path, bs.Bits("key", 30, 4), dtype=RECORD)
    with pytest.raises(ValueError, match="threads"):
        bs.open(path, dtype=RECORD, threads=0)


@pytest.mark.parametrize("suffix", ["npy", "binsrc", "arrow", "parquet"])
def test_every_cut_of_a_file_is_refused(tmp_path, suffix):
    path = tmp_path / f"whole.{suffix}"
    bs.write(path, {"a": np.arange(5, dtype="u4"), "b": np.arange(5, dtype="u8")})
    data = path.read_bytes()
    for size in range(len(data)):
        with pytest.raises(bs.FormatError):
            bs.open(data[:size])


def test_a_binsrc_header_that_claims_too_much():
    header = b"BINSRC1\0\1\x08" + bytes(6)
    for rows, offset in [(2**61, 32), (1, 2**63), (1, 8)]:
        with pytest.raises(bs.FormatError, match="damaged"):
            bs.open(header + struct.pack("<3Q", rows, offset, 0))


def test_variantkey_files(shared):
    for name, dtype, offset in [("rsvk.m", "<u4", 40), ("vkrs", "<u8", 40), ("nrvk", "<u8", 48)]:
        path = shared / f"formats/variantkey/{name}.10.bin"
        keys = np.fromfile(path, dtype, 10, offset=offset)
        assert bs.find(path, keys.tolist()).tolist() == np.searchsorted(keys, keys).tolist()


def test_classic_data_files(shared):
    folder = shared / "classic/data"
    keys = np.fromfile(folder / "test_data_binsrc.bin", "<u8", 11, offset=88)
    for name in ("binsrc", "arrow", "feather"):
        table = bs.open(folder / f"test_data_{name}.bin", 1)
        assert table.find(keys).tolist() == np.searchsorted(keys, keys).tolist()
    keys = np.fromfile(folder / "test_data.bin", ">u4")[::4]
    found = bs.find(folder / "test_data.bin", keys, dtype=">u4,V12")
    assert found.tolist() == np.searchsorted(keys, keys).tolist()
