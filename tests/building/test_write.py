import os
import random
import struct

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from model import TYPES, arrow_array
from test_formats import NESTED

import binsearch as bs

READERS = {"arrow": lambda path: pa.ipc.open_file(path).read_all(), "parquet": pq.read_table}


@pytest.fixture(params=["memory", "file", "large file"])
def given(request, tmp_path, monkeypatch):
    """Turns an Arrow table into data for write. A large file is one that DuckDB has to sort."""

    def give(table):
        if request.param == "memory":
            return table
        with pa.ipc.new_stream(str(tmp_path / "input"), table.schema) as writer:
            writer.write_table(table, max_chunksize=90)
        return tmp_path / "input"

    if request.param == "large file":
        monkeypatch.setattr("binsearch._search.sorter.SORT_BYTES", 10**8)  # so that rows spill
    return give


@pytest.mark.parametrize("name", TYPES)
def test_sorting_is_stable_and_keeps_types(tmp_path, given, name):
    rng = random.Random(name)
    pool = [TYPES[name][1](rng) for _ in range(30)]
    values = rng.choices([*pool, None], k=300)
    data = pa.table({"row": range(300), "k": arrow_array(values, name)})
    expected = sorted(range(300), key=lambda row: (values[row] is None, values[row]))
    for suffix, read in READERS.items():
        path = tmp_path / f"out.{suffix}"
        bs.write(path, given(data), "k")
        assert read(path).to_pydict() == {"row": expected, "k": [values[row] for row in expected]}
        assert bs.open(path).lookup(values[expected[150]], "row") == values.index(
            values[expected[150]]
        )
    assert str(bs.open(tmp_path / "out.arrow")._reader.types[1]) == str(
        bs.open(data)._reader.types[1]
    )


def test_nested_columns_and_bit_fields(tmp_path, given):
    key = (bs.Bits("key", 0, 1), "money")
    bs.write(tmp_path / "out.arrow", given(NESTED), key)
    assert READERS["arrow"](tmp_path / "out.arrow").to_pylist() == [
        NESTED.to_pylist()[row] for row in (1, 2, 0)
    ]
    assert bs.open(tmp_path / "out.arrow").key == key


def test_ordered_categories_keep_their_order(tmp_path, given):
    levels = pd.Categorical(["hi", "lo", "mid"], ["lo", "mid", "hi"], ordered=True)
    bs.write(tmp_path / "out.feather", given(pa.table({"k": levels})))
    assert pd.read_feather(tmp_path / "out.feather").k.tolist() == ["lo", "mid", "hi"]


def test_records(tmp_path, given):
    data = pa.table(
        {
            "k": pa.array([3, 1, 2], pa.uint16()),
            "name": ["three", "é", ""],
            "hash": [b"a\0", b"bb", b"cc"],
        }
    )
    record = np.dtype([("k", "u2"), ("name", "U5"), ("hash", "V2")])
    expected = np.array([(1, "é", b"bb"), (2, "", b"cc"), (3, "three", b"a\0")], record)
    bs.write(tmp_path / "out.npy", given(data))
    bs.write(tmp_path / "out", given(data), format="bin")
    assert np.array_equal(np.load(tmp_path / "out.npy"), expected)
    assert (tmp_path / "out").read_bytes() == expected.tobytes()


def test_binsrc_byte_for_byte(tmp_path):
    bs.write(
        tmp_path / "f.binsrc", {"a": np.array([2, 1, 3], ">u2"), "b": np.array([5, 4, 6], "u8")}
    )
    header = b"BINSRC1\0\2\2\x08" + bytes(5) + struct.pack("<3Q", 3, 40, 48)
    assert (tmp_path / "f.binsrc").read_bytes() == header + struct.pack(
        "<4H3Q", 1, 2, 3, 0, 4, 5, 6
    )


def test_binsrc_as_the_original_writes_it(tmp_path, shared):
    original = shared / "classic/data/test_data_binsrc.bin"
    bs.write(tmp_path / "f.binsrc", original)
    assert (tmp_path / "f.binsrc").read_bytes() == original.read_bytes()


@pytest.mark.parametrize("suffix", ["npy", "binsrc", "arrow", "parquet"])
def test_no_rows(tmp_path, suffix):
    bs.write(tmp_path / f"f.{suffix}", np.zeros(0, "u4"))
    assert bs.find(tmp_path / f"f.{suffix}", 1) is None


@pytest.mark.parametrize(
    ("suffix", "data", "key", "reason"),
    [
        ("binsrc", {"a": [1]}, None, "only unsigned"),
        ("npy", {"a": [1], "b": [2]}, "b", "must lead"),
        ("bin", {"a": [1, 2], "b": [2, None]}, None, "nulls"),
        ("npy", {"a": pa.array([1], pa.timestamp("s", "UTC"))}, None, "cannot give back"),
        ("npy", {"a": [b"a\0", b"abc"]}, None, "zeros"),
        ("xlsx", {"a": [1]}, None, "not a format"),
    ],
)
def test_a_refusal_leaves_the_old_file(tmp_path, suffix, data, key, reason):
    path = tmp_path / f"f.{suffix}"
    path.write_text("old")
    with pytest.raises(ValueError, match=reason):
        bs.write(path, data, key)
    assert (os.listdir(tmp_path), path.read_text()) == ([path.name], "old")


def test_writing_over_the_source_keeps_the_mode_and_link(tmp_path):
    np.save(tmp_path / "f.npy", [3, 1, 2])
    (tmp_path / "f.npy").chmod(0o600)
    (tmp_path / "link.npy").symlink_to("f.npy")
    bs.write(tmp_path / "link.npy", tmp_path / "link.npy")
    assert np.load(tmp_path / "f.npy").tolist() == [1, 2, 3]
    assert (tmp_path / "f.npy").stat().st_mode & 0o777 == 0o600
