"""A value comes back as it was written, whatever its type and whichever way it goes."""

import pickle
import random
from datetime import UTC, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from random_arrow import ORDERED, random_array, random_schema, random_table

import binsearch as bs
from binsearch._runtime import settings


@pytest.fixture
def tiny_memory(monkeypatch):
    """A budget in which a few rows fill a run, and two runs a merge."""
    monkeypatch.setattr(settings, "LEAST_MEMORY", 1)
    return 4000


def save_stream(path, table):
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table)


def with_ids(rng, table):
    return table.add_column(0, "id", pa.array([rng.randrange(20) for _ in range(len(table))], "i8"))


@pytest.mark.parametrize("seed", range(150))
def test_random_schemas_through_write_open_and_take(tmp_path, tiny_memory, seed):
    rng = random.Random(seed)
    table = with_ids(rng, random_table(rng, random_schema(rng), rng.choice([0, 1, 25, 25]), 3))
    expected = sorted(table.to_pylist(), key=lambda row: row["id"])
    save_stream(tmp_path / "in.stream", table)
    for data, memory in [(table, None), (tmp_path / "in.stream", tiny_memory)]:
        bs.write(tmp_path / "out.arrow", data, "id", memory=memory)
        stored = pa.ipc.open_file(tmp_path / "out.arrow").read_all()
        stored.validate(full=True)
        assert stored.schema.types == table.schema.types
        assert stored.to_pylist() == expected
    opened = bs.open(tmp_path / "out.arrow")
    assert pa.table(opened).to_pylist() == expected
    rows = [rng.randrange(-1, len(table)) for _ in range(9)]
    wanted = [expected[row] if row >= 0 else dict.fromkeys(table.column_names) for row in rows]
    taken = pickle.loads(pickle.dumps(opened.take(rows, fill_value=None)))
    pa.table(taken).validate(full=True)
    assert pa.table(taken).to_pylist() == wanted


@pytest.mark.parametrize("seed", range(150, 250))
def test_random_schemas_through_parquet(tmp_path, tiny_memory, seed):
    rng = random.Random(seed)
    table = with_ids(rng, random_table(rng, random_schema(rng, 1), 25, 2))
    expected = sorted(table.to_pylist(), key=lambda row: row["id"])
    try:
        pq.write_table(table, tmp_path / "in.parquet", row_group_size=10)
        is_held = pq.read_table(tmp_path / "in.parquet").to_pylist() == table.to_pylist()
    except pa.ArrowException, OSError:
        is_held = False
    try:
        data = tmp_path / "in.parquet" if is_held else table
        bs.write(tmp_path / "out.parquet", data, "id", memory=tiny_memory)
    except bs.FormatError:
        assert not is_held and not (tmp_path / "out.parquet").exists()
    else:
        assert pa.table(bs.open(tmp_path / "out.parquet")).to_pylist() == expected


@pytest.mark.parametrize("type", ORDERED, ids=str)
def test_every_ordered_type_sorts_as_python_does(tmp_path, tiny_memory, type):
    rng = random.Random(str(type))
    other = rng.choice(ORDERED)
    columns = [random_array(rng, each, 300, nulls=0.05) for each in (type, other)]
    table = pa.table([*columns, pa.array(range(300))], ["a", "b", "n"])
    rows = sorted(table.to_pylist(), key=lambda row: [(row[c] is None, row[c]) for c in "ab"])
    save_stream(tmp_path / "in.stream", table)
    for memory in (None, 8 * tiny_memory):
        bs.write(tmp_path / "out.arrow", tmp_path / "in.stream", ("a", "b"), memory=memory)
        with bs.open(tmp_path / "out.arrow") as opened:
            opened.verify()
            assert opened["n"].tolist() == [row["n"] for row in rows]


@pytest.mark.parametrize("shape", ["uniform", "few", "exponential", "floats", "prefixed", "stairs"])
def test_large_sorts_are_stable(tmp_path, shape):
    rng, count = np.random.default_rng(5), 150_000
    keys = {
        "uniform": lambda: rng.integers(-(2**63), 2**63, count),
        "few": lambda: rng.integers(0, 3, count).astype(">u2"),
        "exponential": lambda: 2 ** rng.integers(0, 62, count) + rng.integers(0, 9, count),
        "floats": lambda: rng.choice([np.nan, -np.inf, -0.0, 0.0, *rng.normal(size=999)], count),
        "prefixed": lambda: np.strings.add(
            "https://é/" * 2, rng.integers(0, 9999, count).astype("U4")
        ),
        "stairs": lambda: np.strings.multiply(b"a", rng.integers(0, 90, count)),
    }[shape]()
    bs.write(tmp_path / "f.npy", {"key": keys, "n": np.arange(count)})
    assert np.array_equal(np.load(tmp_path / "f.npy")["n"], np.argsort(keys, kind="stable"))


def test_numpy_types_survive_a_sort_past_memory(tmp_path, tiny_memory):
    record = [("id", ">i4"), ("month", "M8[M]"), ("code", "U4"), ("pair", "f2", 2), ("z", "c8")]
    rows = np.zeros(200, record)
    rows["id"], rows["month"], rows["code"] = np.arange(200)[::-1] // 2, "2024-05", "é"
    rows["z"] = rows["pair"][:, 1] = np.arange(200)
    np.save(tmp_path / "in.npy", rows)
    bs.write(tmp_path / "out.npy", tmp_path / "in.npy", memory=tiny_memory)
    stored = np.load(tmp_path / "out.npy")
    assert stored.dtype == rows.dtype
    assert np.array_equal(stored, rows[np.argsort(rows["id"], kind="stable")])


@pytest.mark.parametrize("first", [[None, 1, 1], [1, 1, 1]])
def test_nulls_are_written_last_even_from_sorted_rows(tmp_path, first):
    table = pa.table({"a": first, "b": [None, None, 5]})
    bs.write(tmp_path / "f.arrow", table, ("a", "b"))
    expected = table.sort_by([("a", "ascending"), ("b", "ascending")])
    assert pa.table(bs.open(tmp_path / "f.arrow")).equals(expected)


def test_categories_of_many_inputs_outgrow_their_codes(tmp_path):
    def part(start):
        words = pa.array(map(str, range(start, start + 100))).dictionary_encode()
        return pa.record_batch({"word": words.cast(pa.dictionary(pa.int8(), pa.string()))})

    bs.write(tmp_path / "f.arrow", pa.Table.from_batches([part(200), part(100)]))
    assert bs.open(tmp_path / "f.arrow")["word"].tolist() == list(map(str, range(100, 300)))


def test_nan_and_negative_zero_in_dictionaries(tmp_path):
    chunks = [pa.array(own).dictionary_encode() for own in ([np.nan, -0.0], [0.0, None, np.nan])]
    bs.write(tmp_path / "f.arrow", pa.table({"id": range(5), "x": pa.chunked_array(chunks)}))
    stored = pa.table(bs.open(tmp_path / "f.arrow"))["x"].to_pylist()
    assert list(map(str, stored)) == ["nan", "-0.0", "0.0", "None", "nan"]


@pytest.mark.parametrize("type", [pa.string(), pa.string_view(), pa.bool_(), pa.list_(pa.int8())])
def test_dictionaries_that_grow_by_deltas(tmp_path, type):
    entries = random_array(random.Random(1), type, 9, nulls=0)
    schema = pa.schema({"word": pa.dictionary(pa.int8(), type)})
    options = pa.ipc.IpcWriteOptions(emit_dictionary_deltas=True)
    with pa.ipc.new_file(tmp_path / "f.arrow", schema, options=options) as writer:
        for stop in (3, 6, 9):
            codes = pa.array([stop - 1, 0], pa.int8())
            writer.write_batch(
                pa.record_batch([pa.DictionaryArray.from_arrays(codes, entries[:stop])], schema)
            )
    exported = pa.table(bs.open(tmp_path / "f.arrow"))
    exported.validate(full=True)
    assert exported["word"].to_pylist() == [entries[at].as_py() for at in (2, 0, 5, 0, 8, 0)]


def test_batches_of_no_rows_among_nested_ones(tmp_path):
    batch = pa.record_batch({"id": [1, 2], "tags": [[1], [2, 3]]})
    save_stream(tmp_path / "f", pa.Table.from_batches([batch[:0], batch, batch[:0]]))
    assert bs.open(tmp_path / "f").lookup(2, "tags") == [2, 3]
    assert pa.table(bs.open(tmp_path / "f")).to_pylist() == batch.to_pylist()


@pytest.mark.parametrize(
    "times",
    [
        pa.array([datetime(1, 1, 1), None, datetime(9999, 12, 31, 23, 59, 59, 999999)]),
        pa.array([-1, None, 1_700_000_000_123_456_789], pa.timestamp("ns")),
    ],
)
def test_int96_times(tmp_path, times):
    table = pa.table(
        {"id": [1, 2, 3], "at": times, "all": pa.ListArray.from_arrays([0, 3, 3, 3], times)}
    )
    pq.write_table(table, tmp_path / "f", use_deprecated_int96_timestamps=True, store_schema=False)
    assert pa.table(bs.open(tmp_path / "f")).to_pylist() == table.to_pylist()


def test_int96_times_that_no_unit_holds(tmp_path):
    table = pa.table({"far": [datetime(9999, 1, 1)], "fine": pa.array([1], pa.timestamp("ns"))})
    pq.write_table(table, tmp_path / "f", use_deprecated_int96_timestamps=True)
    with pytest.raises(bs.FormatError, match="'fine'.*'far'"):
        bs.open(tmp_path / "f").column("far")


@pytest.mark.parametrize(
    ("dtype", "keys"),
    [(pl.Int128, [-(2**127), -1, 256, 2**127 - 1]), (pl.UInt128, [1, 256, 2**127, 2**128 - 1])],
)
def test_128_bit_integers_of_polars(tmp_path, dtype, keys):
    frame = pl.DataFrame({"id": pl.Series(keys, dtype=dtype)})
    frame.write_ipc(tmp_path / "f.arrow")
    bs.write(tmp_path / "own.arrow", frame.reverse())
    for source in (frame, tmp_path / "f.arrow", tmp_path / "own.arrow"):
        table = bs.open(source)
        assert table["id"].tolist() == list(map(Decimal, keys))
        assert table.find([*keys, 2], missing=-1).tolist() == [0, 1, 2, 3, -1]
        assert table.find(frame["id"]).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("suffix", ["arrow", "parquet"])
def test_arrays_of_zoned_times_serve_as_keys(tmp_path, suffix):
    times = [datetime(2024, 1, 15, hour, tzinfo=ZoneInfo("Asia/Tokyo")) for hour in (0, 9, 18)]
    bs.write(tmp_path / f"f.{suffix}", pa.table({"id": [1, 2, 3], "at": times}))
    orders = bs.open(tmp_path / f"f.{suffix}")
    in_utc = bs.open(pa.table({"at": [time.astimezone(UTC) for time in times]}))
    for _ in range(3):
        for keys in (orders.lookup([3, 2], "at"), orders["at"][:0:-1], orders.take([2, 1])["at"]):
            assert in_utc.find(keys).tolist() == [2, 1]
    assert in_utc.find(orders.lookup([3, 9], "at", None), missing=-1).tolist() == [2, -1]
    with pytest.raises(TypeError, match="zone"):
        in_utc.find(np.array(["2024-01-15"], "M8[us]"))


def test_the_columns_of_composite_keys_go_by_name():
    table = bs.open({"shop": [1, 1, 2, 2], "item": [1, 2, 1, 2]}, ("shop", "item"))
    frame = pd.DataFrame({"item": [1, 2], "shop": [2, 1]})
    for keys in (
        frame,
        frame.assign(note="x"),
        pa.table(frame),
        pl.DataFrame(frame),
        frame.to_records(index=False),
        pd.MultiIndex.from_frame(frame),
        list(frame.itertuples(index=False)),
        pl.DataFrame(frame).to_struct(),
        pa.table(frame).to_reader(),
        frame[["shop", "item"]].set_axis(["store", "sku"], axis=1),
    ):
        assert table.find(keys).tolist() == [2, 1]
    assert table.find(frame.iloc[0]) == table.find(next(frame.itertuples())) == 2
    for keys in (
        frame[["item"]],
        frame.rename(columns={"shop": "store"}),
        frame.rename(columns=str.upper),
    ):
        with pytest.raises(bs.Error, match="(?i)'item'.*'shop', 'item'"):
            table.find(keys)


def test_text_reaches_pandas_as_pyarrow_gives_it():
    table = pa.table(
        {"id": [1, 2, 3], "a": ["é", None, ""], "b": pa.array("xyz", pa.string_view())}
    )
    pd.testing.assert_frame_equal(bs.open(table).to_pandas(), table.to_pandas())


def test_a_float_key_stands_for_the_decimal_that_was_typed():
    table = bs.open({"price": pa.array([Decimal("0.10"), Decimal("5.00"), Decimal("19.99")])})
    assert (table.find(19.99), table.find(19.991), len(table.between(0.1, 19.99))) == (2, None, 3)
    assert table.find(np.array([0.1, 5.0, 0.1 + 0.2]), missing=-1).tolist() == [0, 1, -1]


def test_an_unnamed_index_is_kept_unless_it_counts_rows():
    frame = pd.DataFrame({"id": [1, 2]}, pd.to_datetime(["2024-01-01", "2024-01-02"]))
    assert pa.table(bs.open(frame)).to_pydict() == pa.table(frame).to_pydict()
    assert bs.open(frame.set_axis([7, 3])).columns == ["id"]


def test_parquet_takes_nested_categories_and_names_what_it_cannot_hold(tmp_path):
    tags = pl.Series([["a"], ["b"]], dtype=pl.List(pl.Categorical))
    bs.write(tmp_path / "f.parquet", pl.DataFrame({"id": [2, 1], "tags": tags}))
    assert pq.read_table(tmp_path / "f.parquet")["tags"].to_pylist() == [["b"], ["a"]]
    waits = pa.array([(0, 1, 0)], pa.month_day_nano_interval())
    with pytest.raises(bs.FormatError, match="'wait'"):
        bs.write(tmp_path / "f.parquet", pa.table({"id": [1], "wait": waits}))


def test_times_of_day_in_nanoseconds_are_shown_as_times():
    assert "01:02:03.000004005" in repr(bs.open({"at": pa.array([3723000004005], pa.time64("ns"))}))
