"""Arrow, Feather and Parquet as other programs write them."""

import random
import struct
import warnings
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import binsearch as bs
from binsearch._formats import piece_cache
from binsearch._formats.compressed_arrow import CompressedArrowReader

ROWS = 300_000
NESTED = pa.table(
    {
        "list": [[1, 2], None, []],
        "struct": [{"a": 1, "b": "x"}, {"a": None, "b": "y"}, None],
        "map": pa.array([[("a", 1)], [], None], pa.map_(pa.string(), pa.int8())),
        "nothing": pa.nulls(3),
        "view": pa.array(["long enough to lie elsewhere", None, "b"], pa.string_view()),
        "category": pa.array(["x", None, "x"]).dictionary_encode(),
        "money": [Decimal("1.50"), None, Decimal("-2.25")],
        "key": [1, 2, 3],
    }
)


def feather(table, path, **options):
    with warnings.catch_warnings(action="ignore"):
        import pyarrow.feather

        pyarrow.feather.write_feather(table, path, **options)


def ipc_bytes(table, new=pa.ipc.new_file, **options):
    sink = pa.BufferOutputStream()
    with new(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=2)
    return sink.getvalue().to_pybytes()


WRITERS = {
    "pandas feather": lambda table, path: table.to_pandas().to_feather(path),
    "pandas parquet": lambda table, path: table.to_pandas().to_parquet(path),
    "polars ipc": lambda table, path: pl.from_arrow(table).write_ipc(path),
    "polars zstd ipc": lambda table, path: pl.from_arrow(table).write_ipc(path, compression="zstd"),
    "polars stream": lambda table, path: pl.from_arrow(table).write_ipc_stream(path),
    "polars lz4 stream": lambda table, path: pl.from_arrow(table).write_ipc_stream(
        path, compression="lz4"
    ),
    "polars parquet": lambda table, path: pl.from_arrow(table).write_parquet(path),
    "duckdb parquet": lambda table, path: duckdb.from_arrow(table).write_parquet(str(path)),
    "feather v1": lambda table, path: feather(table, path, version=1),
}


@pytest.fixture(scope="module")
def sorted_table():
    ids = np.arange(ROWS) * 3
    return pa.table(
        {
            "id": ids,
            "name": [f"name {number:09}" for number in ids],
            "time": pa.array(ids, pa.timestamp("us", "Europe/Paris")),
            "group": pa.array(np.repeat(["a", "b", "c"], ROWS // 3)).dictionary_encode(),
        }
    )


@pytest.fixture
def decodes(monkeypatch):
    made, decode = [], CompressedArrowReader._decode
    monkeypatch.setattr(
        CompressedArrowReader, "_decode", lambda *given: made.append(given[1:]) or decode(*given)
    )
    return made


@pytest.mark.parametrize("writer", WRITERS)
def test_default_settings_of_each_writer(tmp_path, sorted_table, writer):
    path = tmp_path / "no suffix"
    WRITERS[writer](sorted_table, path)
    rows = np.random.default_rng(0).integers(0, ROWS, 2000)
    wanted = sorted_table.take(rows)
    for key in ("id", "name", "time"):
        assert np.array_equal(bs.find(path, wanted[key], key=key), rows)
    table = bs.open(path, ("group", "id"))
    assert (
        table.lookup((wanted["group"], wanted["id"]), "name").tolist() == wanted["name"].to_pylist()
    )
    assert table.count("b") == ROWS // 3


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "zstd"},
        {"use_legacy_format": True, "metadata_version": pa.ipc.MetadataVersion.V4},
    ],
)
def test_other_columns_do_not_stop_a_search(new, options):
    table = bs.open(ipc_bytes(NESTED, new, **options), "key")
    assert pa.table(table).equals(NESTED)
    assert table.lookup(1, "list") == [1, 2]
    assert pa.table(table.take([2, 0])).to_pylist() == NESTED.to_pylist()[::-2]
    with pytest.raises(TypeError, match="'list'.*no order"):
        bs.open(ipc_bytes(NESTED, new, **options), "list")


def test_other_libraries_take_a_table():
    part = bs.open({"k": np.array([1, 2, 3], ">u2"), "v": np.array(["a", "b", "c"])}).between(2, 3)
    expected = {"k": [2, 3], "v": ["b", "c"]}
    assert pl.DataFrame(part).to_dict(as_series=False) == expected
    assert (
        pd.DataFrame.from_arrow(part).to_dict("list")
        == part.to_pandas().to_dict("list")
        == expected
    )
    assert duckdb.sql("SELECT v FROM part WHERE k = 3").fetchall() == [("c",)]


def test_nulls_do_not_make_floats():
    table = bs.open({"k": [1, 2], "v": pa.array([2**60 + 1, None])})
    assert table.lookup([1, 2], "v").tolist() == [2**60 + 1, None]
    assert table.lookup(2, "v") is None
    assert table.to_pandas().v.dtype == "Int64"


def test_only_the_chunks_that_are_needed_are_decoded(tmp_path, sorted_table, decodes, monkeypatch):
    feather(sorted_table, tmp_path / "f", chunksize=ROWS // 30)
    bs.open(tmp_path / "f").verify()
    decodes.clear()
    assert bs.open(tmp_path / "f").lookup(300, "name") == "name 000000300"
    assert len(decodes) == 2
    decodes.clear()
    monkeypatch.setenv("BINSEARCH_DECODED_BYTES", "500000")
    keys = np.random.default_rng(0).permutation(ROWS) * 3
    table = bs.open(tmp_path / "f")
    assert np.array_equal(table.lookup(keys, "time").view("i8"), keys)
    assert len(decodes) == 60
    shares = piece_cache._shares.values()
    assert sum(sum(share.lots.values()) for share in shares) <= 500_000


def test_duplicate_names():
    data = pa.table([[2, 1], [1, 2]], ["a", "a"])
    with pytest.raises(bs.Error, match="several columns"):
        bs.open(ipc_bytes(data), "a")
    assert bs.find(ipc_bytes(data), 2, key=1) == 1


def test_a_future_metadata_version():
    data = bytearray(ipc_bytes(NESTED, pa.ipc.new_stream))
    message = 8 + struct.unpack_from("<I", data, 8)[0]
    layout = message - struct.unpack_from("<i", data, message)[0]
    data[message + struct.unpack_from("<H", data, layout + 4)[0]] = 9
    with pytest.raises(bs.FormatError, match="version"):
        bs.open(data)


@pytest.mark.parametrize("kind", ["file", "stream", "lz4", "feather v1", "parquet"])
def test_damaged_files_give_errors_or_answers(tmp_path, kind):
    rng = random.Random(kind)
    if kind == "feather v1":
        feather(NESTED.select(["category", "key"]), tmp_path / "f", version=1)
    elif kind == "parquet":
        pq.write_table(NESTED, tmp_path / "f")
    else:
        new = pa.ipc.new_stream if kind == "stream" else pa.ipc.new_file
        (tmp_path / "f").write_bytes(
            ipc_bytes(NESTED, new, compression="lz4" if kind == "lz4" else None)
        )
    whole, refused = (tmp_path / "f").read_bytes(), 0
    for _ in range(600):
        data = bytearray(whole)
        data[rng.randrange(len(data))] = rng.choice([0, 1, 127, 255, rng.randrange(256)])
        try:
            table = bs.open(data, "key")
            table.find([1, 2])
            for position in range(len(table.columns)):
                table.column(position, copy=True)
        except bs.Error:
            refused += 1
    assert 30 < refused < 600


def test_public_files_read_as_pyarrow_reads_them(shared):
    readers = {
        ".arrow_file": lambda path: pa.ipc.open_file(path).read_all(),
        ".stream": lambda path: pa.ipc.open_stream(path).read_all(),
        ".parquet": lambda path: pq.read_table(path, coerce_int96_timestamp_unit="us"),
    }
    paths = [path for path in (shared / "formats").rglob("*") if path.suffix in readers]
    assert len(paths) >= 15
    for path in paths:
        if "corrupt-checksum" in path.name:
            with pytest.raises(bs.FormatError, match="CRC"):
                bs.open(path).to_pandas()
            continue
        expected, table = readers[path.suffix](path), bs.open(path)
        for name, ours, theirs in zip(table.columns, pa.table(table).columns, expected.columns):
            assert ours.equals(theirs) or str(ours.to_pylist()) == str(theirs.to_pylist()), (
                path,
                name,
            )
            assert np.ma.getmaskarray(table[name]).tolist() == theirs.is_null().to_pylist()


def test_public_files_are_sorted_only_where_they_are(shared):
    def table(name, key):
        return bs.open(shared / "formats" / name, key)

    assert table("feather-v1/iris.feather", "Species").equal_range("versicolor") == (50, 100)
    for name, key in [
        ("parquet/concatenated_gzip_members.parquet", "long_col"),
        ("parquet/alltypes_tiny_pages.parquet", "year"),
        ("arrow/2.0.0-compression_lz4.arrow_file", "ints"),
    ]:
        keys = table(name, key)[key]
        assert np.array_equal(table(name, key).find(keys), np.searchsorted(keys, keys))
    for name, key in [
        ("parquet/sort_columns.parquet", "a"),
        ("parquet/alltypes_tiny_pages.parquet", "id"),
        ("arrow/1.0.0-bigendian_primitive.arrow_file", "int32_nonnullable"),
    ]:
        with pytest.raises(bs.NotSortedError):
            table(name, key).find(1)


def test_polars_categories(tmp_path):
    levels = ["b", "c", "a"]
    frame = pl.DataFrame({"k": pl.Series(levels, dtype=pl.Enum(levels))})
    frame.write_parquet(tmp_path / "theirs")
    frame.write_ipc(tmp_path / "zstd", compression="zstd")
    bs.write(tmp_path / "ours.parquet", frame.reverse())
    for name in ("theirs", "zstd", "ours.parquet"):
        assert bs.find(tmp_path / name, levels).tolist() == [0, 1, 2]


def test_a_named_index_is_a_column(tmp_path):
    frame = pd.DataFrame({"v": [5, 1, 9]}, pd.RangeIndex(10, 16, 2, name="id"))
    frame.to_parquet(tmp_path / "parquet", row_group_size=2)
    frame.to_feather(tmp_path / "feather", compression="uncompressed")
    for source in (tmp_path / "parquet", tmp_path / "feather", frame, frame.v):
        assert bs.open(source, "id").lookup([14, 10], "v").tolist() == [9, 5]
    assert bs.open(frame).key == "id"


def test_a_column_with_no_one_type_is_refused_only_when_used():
    table = bs.open(pd.DataFrame({"k": [1, 2], "mixed": [1, "x"]}))
    assert table.find(2) == 1
    with pytest.raises(TypeError, match="'mixed' has no one type"):
        table.lookup(2, "mixed")
