"""The ways in which sorted lookups commonly go wrong."""

import datetime as dt
import ipaddress
import itertools
import tracemalloc
import uuid
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import binsearch as bs

B = 2**60
NAN = float("nan")


def table_of(values, dtype=None):
    return bs.open(np.array(values, dtype))


def test_integers_are_not_compared_as_floats():
    column = np.array([B, B + 1, B + 2], "u8")
    for search in (bs.open(column).searchsorted, lambda key: bs.searchsorted(column, key)):
        assert search(B + 2) == 2
        assert search(np.array([B + 2], "i8")).tolist() == [2]


def test_a_list_is_not_made_float():
    column = np.array([B, B + 1, 2**63 + 1, 2**63 + 2], "u8")
    assert bs.open(column).searchsorted([B + 1, 2**63 + 2]).tolist() == [1, 3]
    assert bs.searchsorted(column, [B + 1, 2**63 + 2]).tolist() == [1, 3]
    assert bs.open(column.tolist()).find([-1, 0.5, 2**63 + 2, 2**70], missing=-1).tolist() == [
        -1,
        -1,
        3,
        -1,
    ]


def test_keys_outside_the_type():
    table = table_of([1, 200], "u1")
    assert [table.searchsorted(key) for key in (300, -1, 10**400, -np.inf)] == [2, 0, 2, 0]
    assert [table.find(key) for key in (300, -1, 257, -56)] == [None] * 4


def test_fractions_against_integers():
    table = table_of([1, 2, 3], "i4")
    assert (table.searchsorted(2.5), table.find(2.5), table.find(2.0)) == (2, None, 1)
    assert table.find(Decimal("2.000000000000000000000000000000001")) is None
    assert table.asof([2.5, 2.6], "nearest").tolist() == [1, 2]


@pytest.mark.parametrize("dtype", ["i4", ">u8", [("pad", "u1"), ("key", "u8")]])
def test_the_column_is_not_converted(dtype):
    array = np.zeros(1_000_000, dtype)
    column = array["key"] if array.dtype.names else array
    column[:] = np.arange(len(column))
    table = bs.open(column)
    table.find(7)
    tracemalloc.start()
    answers = table.searchsorted(7), table.find([7.0])[0], bs.searchsorted(column, 7)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert answers == (7, 7, 7)
    assert peak < 50_000
    assert memoryview(table._index).nbytes <= 0.08 * column.nbytes


@pytest.mark.parametrize(
    ("column", "key"),
    [
        ([5, 20, 100], "30"),
        ([5, 20, 100], ["30"]),
        ([5, 20, 100], np.array(["30"])),
        (["a", "b"], 1),
        (["a", "b"], np.array([1])),
        (np.array(["2020"], "M8[s]"), 1700000000),
        (np.array(["2020"], "M8[s]"), np.array([1700000000])),
        (np.array(["2020"], "M8[s]"), np.timedelta64(1, "s")),
        (np.array(["2020"], "M8[s]"), dt.datetime(2020, 1, 1, tzinfo=dt.UTC)),
        (pa.array([0], pa.timestamp("s", "UTC")), dt.datetime(2020, 1, 1)),
        (pa.array([0], pa.timestamp("s", "UTC")), np.array(["2020"], "M8[s]")),
        ([1, 2], np.datetime64("2020")),
    ],
)
def test_kinds_that_do_not_compare(column, key):
    with pytest.raises(TypeError) as caught:
        bs.open({"k": column}).searchsorted(key)
    assert isinstance(caught.value, bs.Error)


def test_float_keys_are_rounded_to_a_float32_column():
    table = table_of([0.1, 0.7, 0.9], "f4")
    assert table.find(0.7) == table.find(np.array([0.7]))[0] == table.find([0.7])[0] == 1
    assert table_of([1, np.inf], "f4").find(1e300) is None


def test_nan_and_signed_zero():
    table = table_of([1, 2, NAN, NAN])
    assert table.searchsorted([1.5, NAN]).tolist() == [1, 2]
    assert table.between(0, None)["f0"].tolist() == [1, 2]
    assert (table.asof(9), table.asof(9, "forward"), table.asof(NAN)) == (1, None, None)
    assert table_of([-0.0, 0.0]).equal_range(0.0) == (0, 2)
    assert table_of([2, 1, NAN]).between(None, 5)["f0"].tolist() == [2, 1]


def test_nat_sorts_last():
    table = table_of(["2020", "2021", "NaT"], "M8[D]")
    assert table.searchsorted([np.datetime64("2030"), np.datetime64("NaT", "s")]).tolist() == [2, 2]
    assert len(table.between()) == 2


def test_descending():
    table = table_of([9, 7, 4, 1])
    assert (table.find(7), table.descending, table.asof(8)) == (1, True, 1)
    assert table.between(4, 8)["f0"].tolist() == [7, 4]


def test_unsorted():
    table = table_of([1, 5, 3, 9])
    for search in (table.find, table.searchsorted, table.count, table.between, table.asof):
        with pytest.raises(bs.NotSortedError) as caught:
            search(5)
        assert caught.value.row == 2


def test_nulls_at_an_end():
    assert bs.open(pa.array([None, None, None, 4, 8])).searchsorted(6) == 4
    table = bs.open(pa.array([4, None, None]))
    assert (table.searchsorted(3), table.find(0), table.find(None)) == (0, None, None)
    with pytest.raises(bs.NotSortedError):
        bs.open(pa.array([1, None, 2])).find(1)


def test_a_run_across_chunks():
    assert bs.open(pa.chunked_array([[1, 3], [3, 8]])).equal_range(3) == (1, 3)


def test_time_units():
    years = table_of(["2021", "2022", "2023"], "M8[ns]")
    assert years.searchsorted(np.datetime64("9999-12-31")) == 3
    assert years.searchsorted(np.array(["9999-12-31", "0001-01-01"], "M8[D]")).tolist() == [3, 0]
    assert years.find(np.array(["2022"], "M8[Y]")).tolist() == [1]
    seconds = table_of([0, 10**6, 2 * 10**6], "M8[us]")
    finer = np.datetime64(10**9 + 1, "ns")
    assert (seconds.searchsorted(finer), seconds.find(finer)) == (2, None)
    assert seconds.searchsorted(np.array([finer])).tolist() == [2]
    assert table_of([0, 500, 999], "M8[ns]").searchsorted(pd.Timestamp(999)) == 2


def test_other_time_zones():
    table = bs.open(pa.array([dt.datetime(2024, 1, 15, hour, tzinfo=dt.UTC) for hour in (12, 18)]))
    key = dt.datetime(2024, 1, 15, 10, tzinfo=ZoneInfo("America/New_York"))
    assert table.searchsorted(key) == table.searchsorted(pd.Timestamp(key)) == 1
    for series in (pd.Series, pl.Series):
        assert table.searchsorted(series([key])).tolist() == [1]


@pytest.mark.parametrize(
    "make", [lambda v: np.array(v, "V20"), lambda v: pa.array(v, pa.binary(20))]
)
def test_digests(make):
    digests = [b"a" * 18 + b"\0\0", b"a" * 20]
    table = bs.open({"hash": make(digests)})
    assert table.lookup(digests[0], "hash") == digests[0]
    assert table.find(np.array(digests, "S20")).tolist() == [0, 1]
    for short in (b"a" * 19, [b"a" * 19], np.array([b"a" * 19], "V19")):
        with pytest.raises(ValueError, match="20 bytes"):
            table.find(short)


def test_128_bit_keys():
    numbers = [5, 2**100, 2**100 + 1, 2**128 - 1]
    table = table_of([number.to_bytes(16, "big") for number in numbers], "V16")
    forms = [2**100 + 1, uuid.UUID(int=2**100 + 1), ipaddress.IPv6Address(2**100 + 1)]
    assert [*map(table.find, forms), *table.find(forms)] == [2] * 6
    assert (table.searchsorted(-1), table.searchsorted(2**128), table.find(2**128)) == (0, 4, None)


@pytest.mark.parametrize("ordered", [True, False])
def test_categories(ordered):
    levels = ["lo", "mid", "hi"]
    by_level = bs.open(pd.DataFrame({"k": pd.Categorical(levels, levels, ordered)}))
    by_text = bs.open(pd.DataFrame({"k": pd.Categorical(sorted(levels), levels, ordered)}))
    assert (by_level.find("hi"), by_text.find("hi"), by_level.find("none")) == (2, 0, None)
    assert by_level.find(["hi", "x", "lo"], missing=-1).tolist() == [2, -1, 0]
    assert by_level.between("mid", "hi")["k"].tolist() == ["mid", "hi"]


def test_a_miss_does_not_round_the_payload():
    table = bs.open({"k": [1, 2], "v": np.array([B + 1, 7], "u8")})
    values = table.lookup([1, 9], "v", default=0)
    assert (values.tolist(), values.dtype) == ([B + 1, 0], np.uint64)
    assert table.lookup([1, 9], "v", default=None).tolist() == [B + 1, None]
    for unfit in (-1, 0.5, NAN, "x"):
        with pytest.raises(bs.Error):
            table.lookup([1, 9], "v", default=unfit)
    for missed in (9, [1, 9]):
        with pytest.raises(KeyError, match="9"):
            table.lookup(missed, "v")


def test_a_miss_is_not_a_row():
    table = table_of([10, 20, 30])
    rows = table.find([15])
    assert rows.tolist() == [bs.MISSING]
    with pytest.raises(IndexError):
        table["f0"][rows]
    with pytest.raises(IndexError):
        table.take(rows)
    assert table.take([-1], fill_value=0)["f0"].tolist() == [0]


def test_asof():
    groups = bs.open({"g": [1, 1, 2], "t": [2, 5, 3]}, ("g", "t"))
    assert (groups.asof((2, 1)), groups.asof((1, 6))) == (None, 1)
    assert table_of([2, 5]).asof([6, 3]).tolist() == [1, 0]
    assert table_of([5, 5, 5]).asof(6) == 2


def test_ranges():
    table = bs.open({"start": [10, 30], "end": [19, 39]})
    assert table.find_interval([5, 10, 19, 25, 40], "end", missing=-1).tolist() == [
        -1,
        0,
        0,
        -1,
        -1,
    ]
    with pytest.raises(ValueError, match="overlaps"):
        bs.open({"start": [10, 30], "end": [30, 39]}).find_interval(5, "end")
    assert table_of([100, 200, 300, 400]).between(150, 350)["f0"].tolist() == [200, 300]


def test_a_wrong_record_length(tmp_path):
    (tmp_path / "f").write_bytes(bytes(100))
    with pytest.raises(bs.FormatError, match="100 bytes.* 8"):
        bs.open(tmp_path / "f", dtype="u8")


def test_a_header_is_not_read_as_records(tmp_path):
    np.save(tmp_path / "a.npy", np.array([3, 4], "u8"))
    assert bs.find(tmp_path / "a.npy", 4, dtype="u8") == 1
    with pytest.raises(bs.FormatError, match="contradicts"):
        bs.find(tmp_path / "a.npy", 4, dtype="u4")


def test_an_empty_file(tmp_path):
    (tmp_path / "f").touch()
    assert bs.find(tmp_path / "f", 1, dtype="u4") is None


def test_an_array_changed_after_the_first_search():
    array = np.arange(5000)
    table = bs.open(array)
    assert table.find(5) == 5
    array += 1000
    assert table.find(array[5]) == 5
    array[:] = array[::-1].copy()
    assert table.find(array[[5, 4000]]).tolist() == [5, 4000]
    array[2000] = 0
    with pytest.raises(bs.NotSortedError):
        table.verify()


def test_lists_of_times_lose_nothing():
    for times in ([pd.Timestamp(n, tz="UTC") for n in (0, 1)], [pd.Timedelta(n) for n in (0, 1)]):
        assert bs.find({"k": times}, times[1]) == 1
    noon = dt.datetime(2020, 1, 1, 12)
    for other in (noon.date(), noon.replace(tzinfo=dt.UTC)):
        with pytest.raises(TypeError, match="mixes"):
            bs.open({"k": [other, noon]})


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_of_composite_keys(make):
    table = bs.open({"g": [1, 1, 2], "t": [2, 5, 3]}, ("g", "t"))
    assert table.find(make({"g": [2, 1], "t": [3, 5]})).tolist() == [2, 1]


@pytest.mark.parametrize("suffix", ["arrow", "parquet"])
def test_a_warm_table_answers_as_a_new_one(tmp_path, suffix):
    """The core answers repeated calls by itself, and a decoded key comes to stay in memory."""
    times = np.array(["1969-12-31T23:59:59.5", "2024-02-29", "2024-02-29", "2262"], "M8[ms]")
    columns = {"k": times, "v": np.uint64([1, 2, 3, 2**64 - 1]), "f": np.float32([0.5, 1, 2, 3])}
    bs.write(path := tmp_path / f"f.{suffix}", columns)
    warm, half = bs.open(path), dt.timedelta(microseconds=500)
    keys = [
        *times,
        *times.tolist(),
        *(time + half for time in times.tolist()),
        times[0].astype("M8[s]"),
    ]
    questions = [("count",), ("equal_range",), ("asof",), ("asof", "forward"), ("find", "last")]
    questions += [
        ("searchsorted", "right"),
        ("lookup", "v", 0),
        ("lookup", "v", 7),
        ("lookup", "f", 0),
    ]
    for name, *options in questions:
        for key in [*keys, keys, times, dt.datetime.min, np.datetime64("NaT", "ms")]:
            expected = repr(getattr(bs.open(path), name)(key, *options))
            assert [repr(getattr(warm, name)(key, *options)) for _ in "12"] == [expected] * 2
    assert warm.count(iter(keys)).tolist() == warm.count(keys).tolist()
    assert warm.lookup(times[3], "v") == warm.lookup(times[3], "v") == 2**64 - 1
    for call in [
        lambda: warm.lookup(dt.datetime.min, "v"),
        lambda: warm.lookup(times[0], "v", -1),
        lambda: warm.find(times[0].item().replace(tzinfo=dt.UTC)),
        lambda: warm.find(np.timedelta64(1, "ms")),
        lambda: warm.find(5),
    ]:
        with pytest.raises(bs.Error):
            call()


@pytest.mark.parametrize("inclusive", ["left", "right", "neither"])
@pytest.mark.parametrize("kind", ["array", "descending", "text", "parquet"])
def test_empty_ranges_hold_nothing_wherever_they_lie(tmp_path, inclusive, kind):
    ranges = [(0, 10), (10, 20), (10, 10), (15, 15), (20, 20), (20, 30), (40, 40)]
    ranges = ranges[::-1] if kind == "descending" else ranges
    spell = (lambda number: f"{number:02}") if kind == "text" else int
    data = {name: [spell(own[at]) for own in ranges] for at, name in enumerate(["start", "end"])}
    if kind == "parquet":
        bs.write(tmp_path / "f.parquet", data)
    table = bs.open(tmp_path / "f.parquet" if kind == "parquet" else data)

    def holds(start, end, point):
        at_start, at_end = inclusive == "left", inclusive == "right"
        return start + (not at_start) <= point <= end - (not at_end)

    points = range(42)
    rows = [next((row for row, own in enumerate(ranges) if holds(*own, p)), None) for p in points]
    assert [table.find_interval(spell(point), "end", inclusive) for point in points] == rows
    found = table.find_interval(list(map(spell, points)), "end", inclusive, missing=-1)
    assert found.tolist() == [-1 if row is None else row for row in rows]
    with pytest.raises(bs.NotSortedError, match="row 1 overlaps"):
        bs.open({"start": [0, 1, 2], "end": [0, 5, 6]}).find_interval(3, "end", inclusive)


@pytest.mark.parametrize("type", ["ip", "ipv4"])
def test_addresses_in_every_form(tmp_path, type):
    (tmp_path / "f.csv").write_text("address\n0.0.0.5\n10.0.0.1\n255.255.255.255\n")
    bs.write(tmp_path / "f.arrow", tmp_path / "f.csv", types={"address": type})
    table = bs.open(tmp_path / "f.arrow")
    texts = ["255.255.255.255", "10.0.0.2", "::ffff:10.0.0.1", "0.0.0.5"]
    numbers = [2**32 - 1, 0x0A000002, 0x0A000001, 5]
    for keys in (
        texts,
        np.array(texts),
        pa.array(texts),
        numbers,
        np.array(numbers),
        pa.array(numbers),
    ):
        assert table.find(keys, missing=-1).tolist() == [2, -1, 1, 0]
    assert [table.find(key) for key in texts + numbers] == [2, None, 1, 0] * 2
    assert table.find(pa.array([None, "0.0.0.5"]), missing=-1).tolist() == [-1, 0]
    for bad in ("10.0.0", "10.0.0.1\0", "010.0.0.1"):
        with pytest.raises(ValueError, match="IP addresses"):
            table.find([bad])


@pytest.mark.parametrize("seed", range(80))
def test_nulls_in_a_later_part_have_one_place_in_every_piece(tmp_path, monkeypatch, seed):
    monkeypatch.setenv("BINSEARCH_DECODED_BYTES", "1")
    monkeypatch.setattr("binsearch._search.routing.BATCH_ROWS", [4, 1000][seed % 2])
    rng = np.random.default_rng(seed)
    sign, null = rng.choice([1, -1]), rng.choice([-9, 9])
    rows = sorted(zip(rng.integers(0, 3, 24).tolist(), rng.choice([null, 1, 3, 5], 24).tolist()))
    is_damaged = seed % 5 == 0
    if is_damaged:  # the groups have their nulls at different ends
        rows = [(0, -9), (0, 1), (0, 3), (0, 3), (1, 1), (1, 3), (1, 3), (1, 9)]
    columns = {
        "a": [sign * a for a, _ in rows],
        "b": [sign * b if abs(b) < 9 else None for _, b in rows],
    }
    pq.write_table(pa.table(columns), tmp_path / "f", row_group_size=int(rng.choice([2, 4, 99])))
    table = bs.open(tmp_path / "f", ("a", "b"))
    for key in itertools.product(range(3), range(7)):
        if is_damaged:
            with pytest.raises(bs.NotSortedError):
                table.count(key)
            break
        assert table.count(tuple(sign * np.array(key))) == rows.count(key)
