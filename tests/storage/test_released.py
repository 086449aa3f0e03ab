"""Files and pickles that a released version stored still open. make_tables.py made them."""

import os
import pickle
import tarfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from stored.make_tables import KEYS, RECORDS, ROWS, TIMES, UNSIGNED, WRITTEN_KEY, records

import binsearch as bs

VERSIONS = ["01041c3"]


@pytest.fixture(autouse=True, params=VERSIONS)
def unpacked(request, tmp_path, monkeypatch):
    """The pickles name their files by relative paths, and by the mtimes that the archive keeps."""
    with tarfile.open(
        Path(__file__).parents[1] / f"stored/tables-{request.param}.tar.xz"
    ) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def load(name):
    return pickle.loads(Path(f"{name}.pickle").read_bytes())


def assert_holds(table, expected):
    found = pa.table(table)
    found.validate(full=True)
    assert found.column_names == expected.column_names
    assert found.to_pylist() == expected.to_pylist()
    for name in "number", "digest", "price", "day", "time", "list":
        assert found[name].type == expected[name].type
    assert found["size"].type.ordered


@pytest.mark.parametrize("name", KEYS)
def test_a_table_by_value(name):
    key, value, row = KEYS[name]
    stored = load(f"value-{name}")
    for table in stored, pickle.loads(pickle.dumps(stored)):
        assert_holds(table, ROWS)
        assert (table.key, table.descending) == (key, name == "descending")
        assert table.find(value) == row


def test_other_tables_by_value():
    assert load("value-unsearched").equal_range(5) == (1, 3)
    assert_holds(load("value-empty"), ROWS[:0])
    assert load("value-empty").find(5) is None
    assert load("value-records").lookup([7, 1], "value").tolist() == [70, 10]
    assert load("value-addresses").lookup("10.0.0.10", "port") == 80


@pytest.mark.parametrize("suffix", ["arrow", "parquet"])
def test_a_file_with_its_key(suffix):
    for table in bs.open(f"rows.{suffix}"), load(f"file-{suffix}"):
        assert_holds(table, ROWS)
        assert table.key == WRITTEN_KEY
        assert (table.equal_range(2), table.find((2, TIMES[2]))) == ((1, 3), 2)


@pytest.mark.parametrize("suffix", ["arrow", "parquet"])
def test_a_file_of_addresses(suffix):
    table = bs.open(f"hosts.{suffix}")
    assert table.key == "address"
    assert table.lookup(["2001:db8::1", "10.0.0.2"], "name").tolist() == ["c", "a"]
    assert table.find("10.0.0.3") is None


def test_binsrc1():
    for table in bs.open("unsigned.binsrc"), load("file-renamed"):
        for position, values in enumerate(UNSIGNED.values()):
            np.testing.assert_array_equal(table.column(position), values, strict=True)
        assert table.lookup(1, 1) == 2**63
    assert list(table.columns) == ["small", "large"]


def test_records():
    for table in bs.open("records.npy"), load("file-records"):
        assert list(zip(table["key"], table["value"])) == RECORDS.tolist()
        assert table.lookup(5, "value") == 50


def test_a_slice_by_reference():
    table = load("file-slice")
    assert_holds(table, ROWS[1:3])
    assert (table.key, table.descending, table.find(0.5)) == ("falling", True, 1)
    assert_holds(pickle.loads(pickle.dumps(table[1:])), ROWS[2:3])


def test_shards_by_reference():
    table = load("file-shards")
    assert pa.table(table).to_pydict() == {"id": [1, 3, 7, 9], "region": ["eu", "eu", "us", "us"]}
    assert table.lookup(7, "region") == "us"
    part = load("file-shards-slice")
    assert (part["id"].tolist(), part.find(("us", 7))) == ([3, 7], 1)


@pytest.mark.parametrize(
    ("name", "path"), [("file-arrow", "rows.arrow"), ("file-shards", "shards/a.arrow")]
)
def test_a_file_that_changed_since_is_noticed(name, path):
    os.utime(path)
    with pytest.raises(bs.FileChangedError, match="has changed"):
        load(name)


@pytest.mark.parametrize("name", records())
def test_a_record(name):
    stored, expected = load(name), records()[name]
    assert (type(stored), stored, repr(stored)) == (type(expected), expected, repr(expected))


def test_pickles_load_in_a_process_that_has_imported_nothing_else(run_python):
    script = """
        import glob, pickle
        print(len([pickle.load(open(path, "rb")) for path in glob.glob("*.pickle")]))
    """
    assert int(run_python(script)) == len(list(Path().glob("*.pickle"))) > 0
