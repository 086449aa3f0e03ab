"""Our reader of Parquet's pages beside pyarrow's, and the Parquet that we write."""

import random
import struct
import uuid
from decimal import Decimal

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from model import TYPES, arrow_array

import binsearch as bs
from binsearch._formats import piece_cache
from binsearch._formats.parquet import footer

CODECS = ["none", "snappy", "gzip", "brotli", "zstd", "lz4"]
ENCODINGS = {
    "BOOLEAN": ["PLAIN", "RLE"],
    "INT32": ["PLAIN", "DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
    "INT64": ["PLAIN", "DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
    "FLOAT": ["PLAIN", "BYTE_STREAM_SPLIT"],
    "DOUBLE": ["PLAIN", "BYTE_STREAM_SPLIT"],
    "BYTE_ARRAY": ["PLAIN", "DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"],
    "FIXED_LEN_BYTE_ARRAY": ["PLAIN", "DELTA_BYTE_ARRAY", "BYTE_STREAM_SPLIT"],
}


def money(digits):
    return lambda rng: Decimal(f"{rng.randint(1 - 10**digits, 10**digits - 1)}e-2")


MORE_TYPES = {
    "decimal32": (pa.decimal32(7, 2), money(7)),
    "decimal64": (pa.decimal64(15, 2), money(15)),
    "short decimal": (pa.decimal128(5, 2), money(5)),
    "decimal256": (pa.decimal256(60, 2), money(60)),
    "narrow decimal256": (pa.decimal256(12, 2), money(12)),
    "time32": (pa.time32("s"), lambda rng: rng.randrange(86400)),
    "time64": (pa.time64("ns"), lambda rng: rng.randrange(86400 * 10**9)),
    "date64": (pa.date64(), lambda rng: 86400_000 * rng.randrange(9000)),
    "seconds": (pa.timestamp("s", "+02:00"), lambda rng: rng.randrange(10**9)),
    "uuid": (pa.uuid(), lambda rng: uuid.UUID(int=rng.getrandbits(128)).bytes),
    "json": (pa.json_(), lambda rng: f"[{rng.random()}]"),
    "binary view": (pa.binary_view(), lambda rng: rng.randbytes(rng.randrange(20))),
    "large binary": (pa.large_binary(), lambda rng: rng.randbytes(rng.randrange(40))),
    "ordered": (pa.dictionary(pa.int8(), pa.string(), True), lambda rng: rng.choice("zyx")),
    "large category": (pa.dictionary(pa.int16(), pa.large_string()), lambda rng: rng.choice("ab")),
    "number category": (pa.dictionary(pa.int8(), pa.int64()), lambda rng: rng.randrange(9)),
}


def random_values(rng, name, rows):
    type, draw = (TYPES | MORE_TYPES)[name]
    pool = [draw(rng) for _ in range(rng.choice([1, 5, 300]))]
    share, run = rng.choice([0, 0, 0.02, 0.5, 1]), rng.choice([1, 40])
    nulls = [rng.random() < share for _ in range(rows // run + 1)]
    values = [None if nulls[row // run] else rng.choice(pool) for row in range(rows)]
    return arrow_array(values, name) if name in TYPES else pa.array(values, type)


def random_file(rng, path, name):
    values = random_values(rng, name, rng.choice([0, 1, 9, 700, 3000]))
    field = pa.field("v", values.type, bool(values.null_count or rng.random() < 0.7))
    table = pa.table([values], schema=pa.schema([field]))
    options = {
        "compression": rng.choice(CODECS),
        "data_page_version": rng.choice(["1.0", "2.0"]),
        "max_rows_per_page": rng.choice([7, 130, 20_000]),
        "row_group_size": rng.choice([250, 10_000]),
        "write_page_index": rng.random() < 0.5,
        "write_page_checksum": rng.random() < 0.5,
        "store_decimal_as_integer": rng.random() < 0.5,
        "store_schema": rng.random() < 0.8,
        "write_batch_size": 64,
        "dictionary_pagesize_limit": rng.choice([100, 1 << 20]),
    }
    pq.write_table(table, path, **options)
    if rng.random() < 0.7 and not pa.types.is_dictionary(values.type):
        encoding = rng.choice(ENCODINGS[pq.read_metadata(path).schema.column(0).physical_type])
        pq.write_table(table, path, use_dictionary=False, column_encoding=encoding, **options)


def stored(table):
    """The values, which compare where the types differ only in layout."""
    values = pa.table(table).column(0)
    if pa.types.is_temporal(values.type):
        values = values.cast(pa.int32() if values.type.bit_width == 32 else pa.int64())
    return values.to_pylist()


def check_reading(rng, path, read=pq.read_table):
    expected, table = read(path), bs.open(path)
    assert pa.schema(table).field(0).equals(expected.field(0), check_metadata=True)
    values = stored(expected)
    assert stored(table) == values
    for count in (1, 3, 3, 200, 200) if values else ():
        rows = [rng.randrange(-1, len(values)) for _ in range(count)]
        assert stored(table.take(rows, fill_value=None)) == [[*values, None][row] for row in rows]
        start, stop = sorted(rng.randint(0, len(values)) for _ in range(2))
        assert stored(table[start:stop]) == values[start:stop]
    return table


def used_pyarrow(table):
    return "by_pyarrow" in vars(table._reader.footer)


@pytest.mark.parametrize("name", TYPES | MORE_TYPES)
def test_each_type_in_each_encoding(tmp_path, name):
    for seed in range(14):
        rng = random.Random(f"{name} {seed}")
        random_file(rng, tmp_path / f"{seed}", name)
        table = check_reading(rng, tmp_path / f"{seed}")
        assert not used_pyarrow(table) or name == "category"  # whose dictionary may fall back


def by_duckdb(version):
    def write(table, path, codec):
        options = f"COMPRESSION {codec}, PARQUET_VERSION {version}, ROW_GROUP_SIZE 2048"
        duckdb.from_arrow(table).query("t", f"COPY t TO '{path}' (FORMAT parquet, {options})")

    return write


WRITERS = {
    "polars": lambda table, path, codec: pl.from_arrow(table).write_parquet(
        path, compression=codec, data_page_size=900, row_group_size=1700
    ),
    "DuckDB": by_duckdb("V1"),
    "DuckDB, version 2": by_duckdb("V2"),
}


def read_by_duckdb(path):
    """pyarrow fails on some of DuckDB's pages of differences."""
    return duckdb.read_parquet(str(path)).to_arrow_table().cast(pq.read_schema(path))


@pytest.mark.parametrize("writer", WRITERS)
def test_other_writers(tmp_path, writer):
    for name in [name for name in TYPES if name not in ("f2", "duration")] * 2:
        rng = random.Random(f"{name} {writer} {len(list(tmp_path.iterdir()))}")
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.parquet"
        codec = rng.choice(["uncompressed", *CODECS[1:]])
        WRITERS[writer](pa.table({"v": random_values(rng, name, 5000)}), path, codec)
        table = check_reading(rng, path, read_by_duckdb if "2" in writer else pq.read_table)
        assert not used_pyarrow(table) or name == "category"


@pytest.mark.parametrize("codec", ["snappy", "zstd"])
@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("shape", ["even", "long first", "long last", "nulls last"])
def test_a_large_page_is_decompressed_as_far_as_needed(
    tmp_path, monkeypatch, codec, version, shape
):
    rows, rng = 60_000, np.random.default_rng(0)
    is_long = {"long first": np.arange(rows) < 3000, "long last": np.arange(rows) > rows - 3000}
    sizes = np.where(is_long.get(shape, False), 40, 1) * np.ones(rows, int)
    texts = [f"item {number}" * size for number, size in zip(rng.integers(0, 10**6, rows), sizes)]
    texts[rows // 2 :] = [None] * (rows // 2) if shape == "nulls last" else texts[rows // 2 :]
    options = {"max_rows_per_page": rows, "data_page_size": 1 << 30, "use_dictionary": False}
    data = pa.table({"v": texts})
    pq.write_table(data, tmp_path / "f", compression=codec, data_page_version=version, **options)
    made, real = [], footer.decompressor(codec)
    monkeypatch.setattr(
        footer, "decompressor", lambda _: lambda *two: made.append(real(*two)) or made[-1]
    )
    for row in [rows - 1, *rng.integers(0, rows, 25).tolist(), 2999, 0]:
        assert bs.open(tmp_path / "f").take([row]).column(0).tolist() == [texts[row]]
    assert made[-1] < made[0] / 2


def pages_of(path, position=0):
    reader = bs.open(path)._reader
    return np.frombuffer(reader._column(position).pages.places()[0], np.int64).reshape(-1, 4)


@pytest.fixture
def decompressions(monkeypatch):
    """The sizes of the pages that have been decompressed."""
    sizes, find = [], footer.decompressor

    def counting(codec):
        return lambda page, output: sizes.append(len(output)) or find(codec)(page, output)

    monkeypatch.setattr(footer, "decompressor", counting)
    return sizes


@pytest.fixture
def paged(tmp_path):
    """100 pages of a key and a value, in a file with no page index."""
    numbers = np.arange(100_000)
    table = pa.table({"key": 3 * numbers, "value": numbers // 7})
    pq.write_table(table, tmp_path / "f", max_rows_per_page=1000, use_dictionary=False)
    bs.open(tmp_path / "f").verify()
    return tmp_path / "f"


def test_a_lookup_decodes_one_page_of_each_column(paged, decompressions):
    table = bs.open(paged)
    assert pa.table(table.take([table.find(30_021)])).to_pylist() == [
        {"key": 30_021, "value": 1429}
    ]
    assert len(decompressions) == 2
    keys = np.arange(0, 300_000, 15_000)
    assert table.take(table.find(keys))["key"].tolist() == keys.tolist()
    assert len(decompressions) <= 2 + 2 * len(keys)


def test_the_places_of_pages_are_kept_with_the_proof(paged):
    listed = bs.open(paged)._reader._listed
    for position in (0, 1):
        assert np.array_equal(listed[position].reshape(-1, 4), pages_of(paged, position))
    assert pages_of(paged)[:, 0].tolist() == list(range(0, 100_000, 1000))


def test_a_file_a_little_larger_than_the_cache_mostly_stays_in_it(
    paged, decompressions, monkeypatch
):
    monkeypatch.setenv("BINSEARCH_DECODED_BYTES", "750000")  # of 826,000 bytes
    reader = bs.open(paged)._reader
    for _ in range(12):
        decompressions.clear()
        for row in range(0, 100_000, 1000):
            assert reader.between(1, row, row + 1000).view()[0] == row // 7
        assert sum(sum(share.lots.values()) for share in piece_cache._shares.values()) <= 750_000
    assert 0 < len(decompressions) < 50


def test_a_scan_keeps_nothing(paged):
    table = bs.open(paged)
    for _ in range(3):
        assert pa.table(table).equals(pq.read_table(paged))
    assert not any(column.cached for column in table._reader._columns.values())


def test_flat_columns_need_no_pyarrow(tmp_path, run_python):
    data = {"key": [1, 2], "word": pa.array(["a", "b"]).dictionary_encode(), "list": [[1], []]}
    data["time"] = pa.array([1, 2], pa.timestamp("ns"))
    pq.write_table(pa.table(data), tmp_path / "f", use_deprecated_int96_timestamps=True)
    pl.DataFrame({"key": [1, 2], "word": ["a", "b"]}).write_ipc(tmp_path / "g", compression="lz4")
    script = """
        import sys
        print(bs.open("f").lookup(2, "word"), bs.open("g").lookup(2, "word"))
        print(bs.open("f", "time").find(np.datetime64(2, "ns")), "pyarrow" in sys.modules)
        print(bs.open("f").lookup(1, "list"))
    """
    assert run_python(script).split() == ["b", "b", "1", "False", "[1]"]


def test_only_the_columns_in_use_are_looked_at(tmp_path):
    pq.write_table(pa.table({f"c{at}": [at, at + 1] for at in range(2000)}), tmp_path / "f")
    table = bs.open(tmp_path / "f")
    assert table.lookup(1, "c1999") == 2000
    assert table._reader.footer._types.keys() == {0, 1999}


def changed(path, at, new):
    data = bytearray(path.read_bytes())
    data[at : at + len(new)] = new
    (other := path.with_name("changed")).write_bytes(data)
    return other


@pytest.mark.parametrize("codec", ["none", "snappy"])
def test_a_damaged_page_is_named(tmp_path, codec):
    table = pa.table({"key": np.arange(5000), "value": np.arange(5000) % 100})
    options = {"use_dictionary": False, "write_page_checksum": True, "max_rows_per_page": 1000}
    pq.write_table(table, tmp_path / "f", compression=codec, **options)
    _, _, start, size = pages_of(tmp_path / "f", 1)[2].tolist()
    damaged = bs.open(changed(tmp_path / "f", start + size - 9, b"\xa5\xa5"))
    assert damaged.lookup(1999, "value") == 99
    with pytest.raises(bs.FormatError, match=f"'value' of .*changed.* byte {start}: its checksum"):
        damaged.lookup(2000, "value")


def test_a_size_that_the_page_cannot_hold_is_refused(tmp_path):
    table = pa.table({"key": np.zeros(20_000, int)})
    options = {"use_dictionary": False, "data_page_version": "1.0"}
    pq.write_table(table, tmp_path / "f", compression="snappy", **options)
    assert (tmp_path / "f").read_bytes()[4:7] == b"\x15\x00\x15"  # then the page's full size
    with pytest.raises(bs.FormatError, match="claims more bytes than it could hold"):
        bs.find(changed(tmp_path / "f", 7, b"\xfe\xff\x7f"), 0)


def test_a_damaged_page_index_is_passed_over(tmp_path):
    table = pa.table({"key": np.arange(5000)})
    options = {"write_page_index": True, "write_statistics": False, "max_rows_per_page": 100}
    pq.write_table(table, tmp_path / "f", **options)
    data = (tmp_path / "f").read_bytes()
    footer_start = len(data) - 8 - struct.unpack("<I", data[-8:-4])[0]
    assert bs.open(tmp_path / "f")._reader._column(0).pages.places()[1]
    damaged = bs.open(changed(tmp_path / "f", footer_start - 200, b"\xff" * 9))
    assert pa.table(damaged).equals(table)
    assert not damaged._reader._column(0).pages.places()[1]


@pytest.mark.parametrize("plaintext_footer", [False, True])
def test_an_encrypted_file_is_refused(tmp_path, plaintext_footer):
    from pyarrow.parquet import encryption

    properties = encryption.create_encryption_properties(
        bytes(16), plaintext_footer=plaintext_footer
    )
    pq.write_table(pa.table({"key": [1]}), tmp_path / "f", encryption_properties=properties)
    with pytest.raises(bs.FormatError, match="encrypted"):
        bs.open(tmp_path / "f")


def test_checksums_of_every_length(tmp_path):
    rng = random.Random(0)
    values = [rng.randbytes(size) for size in range(200, 700)]
    options = {"write_page_checksum": True, "max_rows_per_page": 1, "write_batch_size": 1}
    pq.write_table(pa.table({"v": values}), tmp_path / "f", use_dictionary=False, **options)
    assert bs.open(tmp_path / "f")["v"].tolist() == values


def sample_columns(rows):
    rng = np.random.default_rng(0)
    numbers = rng.integers(0, 10**7, rows)
    return {
        "floats": rng.random(rows),
        "prices": np.round(rng.random(rows) * 500, 2),
        "few wide numbers": rng.choice(rng.integers(0, 2**62, 50), rows),
        "names": [f"user-{number}" for number in numbers],
        "sentences": [
            f"the visitor {number % 977} looked at item {number}" * 3 for number in numbers
        ],
        "many words": rng.choice([f"word{number}" for number in numbers[:20_000]], rows),
        "lists": [[int(number % 5)] * 3 for number in numbers],
    }


@pytest.mark.parametrize("rows", [5000, 200_000])
def test_what_we_write_is_standard_and_small(tmp_path, rows):
    for name, values in sample_columns(rows).items():
        table = pa.table({"key": np.arange(rows) // 1000, "v": values})
        bs.write(ours := tmp_path / "ours.parquet", table, "key")
        pq.write_table(table, theirs := tmp_path / "theirs.parquet")
        assert ours.stat().st_size <= 1.15 * theirs.stat().st_size + 1000, name
        for read in pq.read_table(ours), pl.read_parquet(ours), duckdb.read_parquet(str(ours)):
            assert pa.table(read).cast(table.schema).equals(table), name
        group = pq.read_metadata(ours).row_group(0)
        assert group.sorting_columns == (pq.SortingColumn(0),)
        assert group.column(1).has_offset_index
        assert pages_of(ours)[:, 1].max() <= 8192


def test_sorting_columns_name_only_what_parquet_can_say(tmp_path):
    levels = (
        pa.array(["low", "high"]).dictionary_encode().cast(pa.dictionary("int32", "string", True))
    )
    table = pa.table({"pair": [{"a": 1, "b": 2}] * 2, "n": [2, 1], "level": levels})
    for key, expected in [(("n", "level"), (2,)), ("level", ()), (bs.Bits("n", 0, 1), ())]:
        bs.write(tmp_path / "f.parquet", table, key)
        found = pq.read_metadata(tmp_path / "f.parquet").row_group(0).sorting_columns
        assert tuple(column.column_index for column in found) == expected
