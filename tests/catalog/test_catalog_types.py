"""What a table accepts, it gives back as written and can merge. It refuses all else."""

import datetime
import pathlib
import random
import struct
from decimal import Decimal
from io import StringIO

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from catalogs import HOUR, START, data_files, folder, rows
from random_arrow import (
    BINARIES,
    DECIMALS,
    FLOATS,
    INTEGERS,
    LISTS,
    STRINGS,
    TIMES,
    random_array,
    random_type,
)

import binsearch as bs
from binsearch.catalog import Entry
from binsearch.errors import KeyTypeError


@pytest.fixture
def table(tmp_path):
    opened = bs.catalog.open(tmp_path / "lake", merge_levels=[(0, 1 << 30)], durable=False)
    return opened.table("db", "t")


@pytest.fixture
def large_files(monkeypatch):
    monkeypatch.setattr("binsearch.catalog.rows.data_files.SMALL_FILE", 0)


def values(found, column="v"):
    return pa.table(found)[column].to_pylist()


def meaning(scalar):
    """The same for equal values in any type: null fields are left out, and times are integers."""
    if not scalar.is_valid:
        return None
    type = scalar.type
    if isinstance(scalar, (pa.ExtensionScalar, pa.DictionaryScalar, pa.RunEndEncodedScalar)):
        return meaning(scalar.value)
    if pa.types.is_struct(type):
        fields = {name: meaning(value) for name, value in scalar.items()}
        return {name: value for name, value in fields.items() if value is not None}
    if pa.types.is_nested(type):
        return list(map(meaning, scalar.values))
    if hasattr(type, "unit"):
        return scalar.value * 1000 ** ["ns", "us", "ms", "s"].index(type.unit)
    return scalar.as_py()


def evolved(rng, type):
    """A type of the same sort, as a later version of a program might write."""
    if pa.types.is_struct(type):
        fields = [(field.name, evolved(rng, field.type)) for field in type]
        fields += [(f"new{len(fields)}", random_type(rng, 0))] * rng.randrange(2)
        return pa.struct(rng.sample(fields, len(fields)))
    if pa.types.is_map(type):
        return pa.map_(type.key_type, evolved(rng, type.item_type))
    if "list" in str(type).partition("<")[0]:
        return rng.choice(LISTS)(evolved(rng, type.value_type))
    sorts = [INTEGERS, FLOATS, STRINGS, BINARIES, DECIMALS, TIMES]
    return rng.choice(next((sort for sort in sorts if type in sort), [type]))


@pytest.mark.parametrize("seed", range(60))
def test_random_types_are_read_back_and_merged_or_refused(table, tmp_path, seed):
    rng, written, first_types = random.Random(seed), {}, {}
    types = [random_type(rng) for _ in range(2)]
    for turn in range(5):
        numbers = range(6 * turn, 6 * turn + 6)
        types[1] = evolved(rng, types[1]) if rng.random() < 0.8 else random_type(rng)
        name = rng.choice(["b", "c"])
        given = {"a": types[0], name: types[1]}
        columns = {
            name: pa.chunked_array([random_array(rng, type, 5)[2:] for _ in range(2)])
            for name, type in given.items()
        }
        before = table.entries(), data_files(tmp_path)
        try:
            table.append(rows(numbers, 1, **columns), format=rng.choice(["parquet", "arrow"]))
        except KeyTypeError as error:
            (name,) = (name for name in columns if f"column {name!r}" in str(error))
            has_changed = first_types.get(name, given[name]) != given[name]
            assert has_changed or "union" in str(given[name]) or "interval" in str(given[name])
            assert (table.entries(), data_files(tmp_path)) == before
            continue
        for name, column in columns.items():
            first_types[name] = first_types.get(name, column.type)
            written.setdefault(name, {}).update(zip(numbers, map(meaning, column)))
    for _ in "before", "after":
        for found in (table.read(), table.lookup("n", range(30))) if written else ():
            found = pa.table(found)
            assert found["n"].to_pylist() == list(written["a"])
            for name, own in written.items():
                assert list(map(meaning, found[name])) == list(map(own.get, written["a"]))
        table.maintain()
    assert len(table.entries()) <= 2  # one for each format


@pytest.mark.parametrize(
    "first, second",
    [
        (
            pa.array([10**50], pa.decimal256(65, 0)),
            pa.array([Decimal("1.5")], pa.decimal256(65, 30)),
        ),
        (pa.array([2**64 - 1], pa.uint64()), pa.array([-1])),
        (
            pa.array([[2**40]], pa.list_(pa.timestamp("s"))),
            pa.array([[1]], pa.list_(pa.timestamp("ns"))),
        ),
        (pa.array([{"a": 1}]), pa.array([{"b": pa.MonthDayNano([1, 2, 3])}])),
    ],
)
@pytest.mark.parametrize("is_racing", [False, True])
def test_no_type_holds_both(table, tmp_path, first, second, is_racing):
    def batches():
        table.append(rows([0], v=first))
        yield from late.to_batches()

    late = rows([1], v=second)
    stream = pa.RecordBatchReader.from_batches(late.schema, batches())
    with pytest.raises(bs.Error, match="'v'"):
        table.append(stream if is_racing else stream.read_all(), format="arrow")
    assert pa.table(table.read())["v"].chunk(0) == first and len(data_files(tmp_path)) == 1


def test_values_that_fit_take_the_type_of_the_table(table):
    stored = {"u": pa.uint64(), "d": pa.decimal256(65, 0), "t": pa.timestamp("ms", "UTC")}
    given = {"u": pa.int8(), "d": pa.decimal256(65, 30), "t": pa.timestamp("s", "Asia/Tokyo")}
    for number, types in enumerate([stored, given]):
        table.append(rows([number], **{name: pa.array([7], type) for name, type in types.items()}))
    found = pa.table(table.read(columns=list(stored)))
    assert found.schema.types == list(stored.values())
    assert [meaning(column[1]) for column in found.columns] == [7, 7, 7 * 10**9]


def test_parquet_files_merge_beside_a_column_that_parquet_cannot_store(table):
    waited = pa.array([(0, 1, 0)], pa.month_day_nano_interval())
    with pytest.raises(KeyTypeError, match="'v'.*format='arrow'"):
        table.append(rows([2], v=waited))
    table.append(rows([2], v=waited), format="arrow")
    for number in 0, 1:
        table.append(rows([number]))
    table.maintain()
    assert len(table.entries()) == 2 and values(table.read()) == [None, None, (0, 1, 0)]


def test_invalid_values_are_refused(table):
    with pytest.raises(bs.FormatError, match="'v'.*not valid"):
        table.append(rows([0], v=pa.array([[b"\xff"]]).view(pa.list_(pa.string()))))
    with pytest.raises(bs.FormatError, match="'v'.*not valid"):
        table.append(rows([0], v=pa.array([5]).view(pa.date64())))


def test_columns_with_no_values_fix_no_type(table):
    for line in "2025-04-10T09:00Z,,", "2025-04-10T09:01Z,late,2025-04-11T00:00Z":
        table.append(pd.read_csv(StringIO(f"time,v,due\n{line}\n"), parse_dates=["time", "due"]))
    table.append(
        pl.read_csv(StringIO("time,v,due\n2025-04-10T09:02:00Z,,\n"), try_parse_dates=True)
    )
    table.maintain()
    assert values(table.read()) == [None, "late", None]
    due = datetime.datetime(2025, 4, 11, tzinfo=datetime.UTC)
    assert values(table.read(), "due") == [None, due, None]


@pytest.mark.parametrize(
    "first, later, expected",
    [
        ([{"a": 1}], [{"b": "x", "a": 2}], [{"a": 1, "b": None}, {"a": 2, "b": "x"}]),
        (np.float32([0.5]), [0.1], [0.5, 0.1]),
        (np.int8([1]), [2**40], [1, 2**40]),
        ([None], ["x"], [None, "x"]),
    ],
)
def test_a_file_committed_by_hand_widens_a_type(table, large_files, first, later, expected):
    table.append(rows([0], v=first))
    entry = Entry(f"{folder(0)}/own.1.parquet", START, START + HOUR)
    pq.write_table(rows([1], v=later), table.locate(entry))
    table.commit([entry])
    for _ in "before", "after":
        assert values(table.read(columns="v")) == values(table.lookup("n", [0, 1])) == expected
        table.maintain()


def test_registered_int96_times_are_exact(table, tmp_path, large_files):
    ends = [datetime.datetime(1, 1, 1), datetime.datetime(9999, 12, 31)] * 20
    for number in 0, 1:
        data = rows(range(40), 1000, v=pa.array(ends, pa.timestamp("us")), word=["x"] * 40)
        options = {"use_deprecated_int96_timestamps": True, "row_group_size": 20}
        pq.write_table(data, tmp_path / f"{number}.parquet", **options)
    table.register(tmp_path / "*.parquet", manage=True)
    for _ in "before", "after":
        assert values(table.lookup("n", [0, 39])) == [ends[0], ends[0], ends[1], ends[1]]
        assert len(table.lookup("v", ends[1])) == 40
        table.maintain()


def test_a_registered_range_index_is_a_column(table, tmp_path, large_files):
    for name, index in {"a": pd.RangeIndex(9, 3, -2), "b": pd.Index([20, 25, 27])}.items():
        frame = rows(range(3)).to_pandas().set_index(index.rename("v"))
        frame.to_parquet(tmp_path / f"{name}.parquet")
    table.register(tmp_path / "*.parquet", manage=True)
    for _ in "before", "after":
        assert sorted(values(table.read())) == [5, 7, 9, 20, 25, 27]
        assert values(table.lookup("v", [5, 25]), "n") == [2, 1]
        table.maintain()
    assert len(table.entries()) == 1


def test_folder_names_keep_their_text(table, tmp_path):
    data = rows([0, 1], date=["2025-04-09"] * 2, hour=["23", "09"])
    pq.write_to_dataset(data, tmp_path / "in", partition_cols=["date", "hour"])
    table.register(tmp_path / "in/date=2025-04-09/hour=23")
    with pytest.raises(KeyTypeError, match="'hour' holds integers.*'09'"):
        table.register(tmp_path / "in")
    together = bs.catalog.open(tmp_path / "other").table("db", "t")
    together.register(tmp_path / "in")
    texts = [(name, pa.large_string()) for name in ("date", "hour")]
    assert pa.table(together.read()).equals(data.cast(pa.schema([*rows([]).schema, *texts])))


def test_folder_names_are_not_lost_through_a_link(table, tmp_path):
    pq.write_table(rows([0]), tmp_path / "real.parquet")
    (tmp_path / "in/v=7").mkdir(parents=True)
    (tmp_path / "in/v=7/a.parquet").symlink_to(tmp_path / "real.parquet")
    with pytest.raises(ValueError, match="do not give {'v': '7'}"):
        table.register(tmp_path / "in")
    table.append(tmp_path / "in")
    assert values(table.read()) == [7]


@pytest.mark.parametrize("is_registered", [True, False])
@pytest.mark.parametrize("cache_bytes", ["0", "1000000"])
def test_wrong_statistics_hide_nothing(table, large_files, monkeypatch, is_registered, cache_bytes):
    monkeypatch.setenv("BINSEARCH_CACHE_BYTES", cache_bytes)
    data = rows(range(40), 1000, v=10**12 + np.arange(40))
    entry = Entry(f"{folder(0)}/own.1.parquet", START, START + HOUR)
    table.append(rows([100]))
    path = pathlib.Path(table.locate(entry))
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(data, path, row_group_size=10, compression="none", use_dictionary=False)
    whole = path.read_bytes()
    start = len(whole) - 8 - pq.read_metadata(path).serialized_size
    footer = whole[start:]
    for right, wrong in (10**12 + 9, 10**12 + 2), (START + 10_000, START + 18_000):
        footer = footer.replace(struct.pack("<q", right), struct.pack("<q", wrong))
    path.write_bytes(whole[:start] + footer)
    assert pq.read_metadata(path).row_group(0).column(3).statistics.max == 10**12 + 2
    table.register(path) if is_registered else table.commit([entry])
    for _ in "measured", "remembered":
        assert values(table.lookup("v", [10**12 + 7, 10**12 + 35]), "n") == [7, 35]
        assert values(table.read(START + 9000, START + 12_000), "n") == [9, 10, 11, 12]


def test_damage_to_our_own_pages_is_noticed(table):
    for _ in range(2):
        table.append(rows(range(8), v=np.arange(8) + 0.5))
    for _ in "appended", "merged":
        path = pathlib.Path(table.locate(table.entries()[0]))
        whole, chunk = path.read_bytes(), pq.read_metadata(path).row_group(0).column(3)
        damaged = bytearray(whole)
        start = chunk.dictionary_page_offset or chunk.data_page_offset
        damaged[start + chunk.total_compressed_size - 1] ^= 1
        path.write_bytes(damaged)
        with pytest.raises(bs.FormatError, match="checksum"):
            table.read()
        path.write_bytes(whole)
        table.maintain()
