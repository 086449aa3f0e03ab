"""The joins, against DuckDB, pandas, bioframe and plain Python."""

import datetime
import random
from decimal import Decimal
from fractions import Fraction

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
from model import TYPES, arrow_array

import binsearch as bs
from binsearch._table.joining import joins

LIBRARIES = {
    "pyarrow": (lambda rows: rows, pa.Table),
    "dataset": (pyarrow.dataset.dataset, pa.Table),
    "polars": (pl.from_arrow, pl.DataFrame),
    "lazy": (lambda rows: pl.from_arrow(rows).lazy(), pl.DataFrame),
    "pandas": (lambda rows: rows.to_pandas(types_mapper=pd.ArrowDtype), pd.DataFrame),
    "table": (bs.open, bs.Table),
}
KEY_TYPES = ["i8", "u2", "f8", "text", "binary", "decimal", "naive", "aware", "date"]
HOWS = ["left", "inner", "semi", "anti"]


@pytest.fixture
def rng(request, monkeypatch):
    rng = random.Random(request.node.name)
    monkeypatch.setattr(joins, "BATCH_ROWS", rng.choice([7, 10**6]))
    return rng


def sides(rng, types, pool_size=6):
    """Two tables with nulls and duplicates in these columns. Each numbers its rows."""
    pools = {
        name: [*(TYPES[type][1](rng) for _ in range(pool_size)), *[None] * rng.randrange(2)]
        for name, type in types.items()
    }

    def side(number):
        rows = rng.choice([0, 1, 30, 30, 60])
        keys = {n: arrow_array(rng.choices(pools[n], k=rows), types[n]) for n in types}
        return pa.table(keys | {number: pa.array(range(rows), pa.int32())})

    return side("l"), side("r")


def stored(rng, folder, rows, key):
    """As a frame or a file: rising, falling, or in no order. Gives its rows in key order too."""
    way = rng.choice(["frame", "written", "falling", "unsorted", "shards"])
    rising = rows.sort_by([(name, "ascending") for name in key])
    path = folder / rng.choice(["f.arrow", "f.parquet"])
    if way == "frame":
        return rows
    if way == "shards":
        pq.write_table(rows[:9], folder / "a.parquet")
        pq.write_table(rows[9:], folder / "b.parquet")
        return folder
    if way == "written":
        bs.write(path, rows, key)
        return rng.choice([path, bs.open(path)])
    falling = rising.take(np.arange(len(rows))[::-1])
    pq.write_table(falling if way == "falling" else rows, path, row_group_size=11)
    return path


def run(rng, join, left, *arguments, **options):
    make, kind = LIBRARIES[rng.choice(list(LIBRARIES))]
    result = join(make(left), *arguments, **options)
    assert type(result) is kind
    return pa.table(result)


def numbers(table):
    columns = [table[name].to_pylist() for name in "lr" if name in table.column_names]
    assert columns[0] == sorted(columns[0])
    return sorted(zip(*columns))


def by_duckdb(left, right, how, condition):
    database = duckdb.connect(config={"threads": 1})
    database.register("a", left)
    database.register("b", right)
    columns = "l" if how in ("semi", "anti") else "l, r"
    query = f"SELECT {columns} FROM a {how} JOIN b ON {condition} ORDER BY ALL"
    return database.sql(query).fetchall()


@pytest.mark.parametrize("how", HOWS)
@pytest.mark.parametrize("seed", range(20))
def test_join(tmp_path, rng, how, seed):
    types = {f"k{at}": rng.choice(KEY_TYPES) for at in range(1 + seed % 2)}
    left, right = sides(rng, types)
    on = rng.sample(list(types), len(types))
    found = run(rng, bs.join, left, stored(rng, tmp_path, right, list(types)), on, how=how)
    condition = " AND ".join(f"a.{name} = b.{name}" for name in types)
    assert numbers(found) == by_duckdb(left, right, how, condition)
    assert found.column_names == [*types, "l", *["r"] * (how in ("left", "inner"))]
    assert found["k0"].to_pylist() == left["k0"].take(found["l"]).to_pylist()


@pytest.mark.parametrize("direction", ["backward", "forward", "nearest"])
@pytest.mark.parametrize("seed", range(8))
def test_join_asof(tmp_path, rng, direction, seed):
    def frame(rows, number):
        times = pd.to_datetime(rng.sample(range(900), rows), unit="s", utc=True).as_unit("us")
        symbols = rng.choices("ABC", k=rows)
        return pd.DataFrame({"symbol": symbols, "time": times, number: range(rows)})

    left, right = frame(80, "l"), frame(rng.choice([1, 200]), "r")
    tolerance, exact = rng.choice([None, "9s"]), rng.random() < 0.5
    options = {"direction": direction, "allow_exact_matches": exact}
    expected = pd.merge_asof(
        left.sort_values("time"),
        right.sort_values("time"),
        on="time",
        by="symbol",
        tolerance=tolerance and pd.Timedelta(tolerance),
        **options,
    ).sort_values("l")
    on = ["symbol", "time"]
    source = stored(rng, tmp_path, pa.table(right), on)
    found = run(rng, bs.join_asof, pa.table(left), source, on, tolerance=tolerance, **options)
    assert found.column_names == [*on, "l", "time_right", "r"]
    assert found["r"].fill_null(-1).to_pylist() == expected.r.fillna(-1).tolist()


@pytest.mark.parametrize("seed", range(60))
def test_join_window(tmp_path, rng, seed):
    time, value = rng.choice(["i8", "u1", "f8", "aware", "date"]), ["i4", "f8", "decimal"][seed % 3]
    left, right = sides(rng, {"g": "text", "t": time}, rng.choice([2, 9]))
    values = [TYPES[value][1](rng) if rng.random() < 0.8 else None for _ in range(len(right))]
    right = right.append_column("v", arrow_array(values, value))
    unit = {"aware": datetime.timedelta(seconds=60), "date": datetime.timedelta(9)}.get(time, 1)
    before, after = (unit * rng.choice([0, 3, 50]) for _ in range(2))
    bs.write(tmp_path / "f", right, ["g", "t"], format=rng.choice(["arrow", "parquet"]))
    names = ["count", "sum", "mean", "min", "max", "first", "last"]
    aggregates = {name: ("v", name) for name in names} | {"rows": (None, "count")}
    options = {"before": before, "after": after, "aggregates": aggregates}
    source = rng.choice([tmp_path / "f", right])
    found = run(rng, bs.join_window, left, source, ["g", "t"], **options).to_pylist()
    candidates = [row for row in right.to_pylist() if None not in (row["g"], row["t"])]
    candidates.sort(key=lambda row: row["t"])
    assert len(found) == len(left)
    for own, row in zip(left.to_pylist(), found):
        window = [
            each["v"]
            for each in candidates
            if each["g"] == own["g"]
            and own["t"] is not None
            and own["t"] - before <= each["t"] <= own["t"] + after
        ]
        assert row["rows"] == len(window)
        window = [each for each in window if each is not None]
        assert row["count"] == len(window)
        if not window:
            assert [row[name] for name in names[1:]] == [None] * 6
            continue
        assert [row[n] for n in names[3:]] == [min(window), max(window), window[0], window[-1]]
        if all(abs(each) != np.inf for each in window):
            total = sum(map(Fraction, window))
            assert Fraction(row["sum"]) == (pytest.approx(total) if value == "f8" else total)
            assert row["mean"] == pytest.approx(float(total / len(window)))


def test_long_windows_and_sums_that_do_not_fit():
    rng = np.random.default_rng(3)
    right = {"t": np.arange(50_000), "v": rng.integers(-(2**40), 2**40, 50_000)}
    times, totals = rng.integers(0, 50_000, 3000), np.cumsum([0, *right["v"]])
    aggregates = {"sum": ("v", "sum"), "max": ("v", "max")}
    found = bs.join_window({"t": times}, right, before=9000, after=5, aggregates=aggregates)
    starts, stops = np.maximum(times - 9000, 0), np.minimum(times + 6, 50_000)
    assert np.array_equal(found["sum"], totals[stops] - totals[starts])
    assert found["max"].tolist() == [right["v"][a:b].max() for a, b in zip(starts, stops)]
    right = {"t": [1, 2, 3], "v": [2**62, 2**62, -1]}
    assert (
        bs.join_window({"t": [3]}, right, before=2, after=0, aggregates=aggregates)["sum"][0]
        == 2**63 - 1
    )
    with pytest.raises(OverflowError, match="sum of column 'v'"):
        bs.join_window({"t": [2]}, right, before=1, after=0, aggregates=aggregates)


@pytest.mark.parametrize("how", HOWS)
@pytest.mark.parametrize("seed", range(12))
def test_join_overlap(tmp_path, rng, how, seed):
    type = rng.choice(["i8", "u8", "f8", "naive", "decimal"])
    left, right = sides(rng, {"g": "bool", "a": type, "z": type}, 12)
    inclusive, are_points = rng.choice(["both", "left"]), seed % 3 == 0
    less = "<=" if inclusive == "both" else "<"
    condition = f"b.a <= a.a AND a.a {less} b.z"
    if not are_points:
        condition = " AND ".join(f"{x}.a {less} {y}.z" for x in "ab" for y in "ab")
    source = stored(rng, tmp_path, right, ["g", "a"])
    options = {"end": (None, "z") if are_points else "z", "how": how, "inclusive": inclusive}
    found = run(rng, bs.join_overlap, left, source, ["g", "a"], **options)
    assert numbers(found) == by_duckdb(left, right, how, f"a.g = b.g AND {condition}")


@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_join_overlap_agrees_with_bioframe():
    bioframe, rng = pytest.importorskip("bioframe"), np.random.default_rng(2)

    def ranges(number):
        starts = rng.integers(0, 20_000, 2000)
        ends = starts + rng.geometric(0.02, 2000)
        names = rng.choice(["chr1", "chr2", "chrX"], 2000)
        return pd.DataFrame({"chrom": names, "start": starts, "end": ends, number: range(2000)})

    left, right = ranges("l"), ranges("r")
    expected = bioframe.overlap(left, right, how="inner")
    found = bs.join_overlap(left, right, ["chrom", "start"], end="end", inclusive="left")
    assert sorted(zip(found.l, found.r)) == sorted(zip(expected.l, expected.r_))


def test_names_and_types_are_kept(tmp_path):
    time = pa.array([0], pa.timestamp("ms", "Asia/Tokyo"))
    right = pa.table({"id": [1], "n": pa.array([2**60 + 1]), "at": time, "tags": [["a"]]})
    right = right.append_column("kind", pa.array(["x"]).dictionary_encode())
    right = right.append_column("name", [["Ada"]]).append_column("price", [[Decimal("1.50")]])
    bs.write(tmp_path / "f.parquet", right)
    left = pa.table({"user": pa.array([2, 1], "u1"), "n": [0, 0]})
    found = bs.join(left, tmp_path / "f.parquet", {"user": "id"})
    assert found.column_names == ["user", "n", "n_right", *right.column_names[2:]]
    assert found.schema.types[2:] == right.schema.types[1:]
    assert list(found.to_pylist()[0].values()) == [2, 0, *[None] * 6]
    frame = left.to_pandas().set_axis(["p", "q"])
    found = bs.join(frame, right, {"user": "id"}, columns=["n", "at"], suffix="2")
    assert found.index.tolist() == ["p", "q"]
    assert found.n2.tolist() == [pd.NA, 2**60 + 1]
    assert str(found["at"].dt.tz) == "Asia/Tokyo"


def test_a_catalog_as_right(catalog):
    table = catalog().table("shop", "orders", key="id")
    rows = {"time": np.array([0, 7200, 9000], "M8[s]"), "id": [7, 8, 7], "n": [1, 2, 3]}
    table.append(rows)
    found = bs.join(pl.DataFrame({"id": [9, 7, None]}), table, columns="n")
    assert found.rows() == [(9, None), (7, 1), (7, 3), (None, None)]


def test_mistakes_are_named_before_the_work():
    left, right = pd.DataFrame({"k": [1], "s": ["a"]}), {"k": [1, 2], "v": ["a", "b"]}
    many = pa.table({"k": np.zeros(10**6, int)})
    window = {"before": 1, "after": 1}
    for call, error, message in [
        (lambda: bs.join(left, right, "s"), KeyError, "no column 's'"),
        (lambda: bs.join(left, right, "v"), KeyError, "left has no column 'v'"),
        (lambda: bs.join(left, right, {"s": "k"}), TypeError, "holds integers"),
        (lambda: bs.join(left, right, how="outer"), ValueError, "'inner'"),
        (lambda: bs.join(left, right, columns=["w"]), KeyError, "no column 'w'"),
        (lambda: bs.join_asof(left, right, suffix=""), KeyError, "two columns named 'k'"),
        (lambda: bs.join_asof(left, right, tolerance="2h"), TypeError, "a number"),
        (lambda: bs.join_asof(left, left, ["k", "s"]), TypeError, "the time last"),
        (lambda: bs.join_overlap(left, right, end="k"), ValueError, "leave 'k' out"),
        (lambda: bs.join(many, many), MemoryError, "more than the memory"),
        (lambda: bs.join_overlap(left, right, end="v"), KeyError, "left has no column 'v'"),
        (
            lambda: bs.join_window(left, right, **window, aggregates={"x": ("v", "sum")}),
            TypeError,
            "no sum",
        ),
        (
            lambda: bs.join_window(left, right, **window, aggregates={"x": ("k", "avg")}),
            ValueError,
            "mean",
        ),
    ]:
        with pytest.raises(error, match=message) as caught:
            call()
        assert isinstance(caught.value, bs.Error)


@pytest.mark.parametrize("how", ["left", "inner"])
@pytest.mark.parametrize("repeats", [1, 2])
def test_a_long_left_side_on_a_short_parquet_file(tmp_path, how, repeats):
    rng = np.random.default_rng(repeats)
    codes = [f"c{number // repeats}" for number in rng.permutation(900)]
    right = pl.DataFrame({"code": codes, "price": rng.random(900)}).with_row_index("row")
    right = right.with_columns(name=pl.when(pl.col("row") % 7 > 0).then(pl.col("code") + "!"))
    left = pl.DataFrame({"code": [f"c{number}" for number in rng.integers(0, 999, 50_000)]})
    for name, rows in [("sorted", right.sort("code", "row")), ("unsorted", right)]:
        pq.write_table(rows.to_arrow(), path := tmp_path / name, row_group_size=200)
        expected = left.join(rows, "code", how, maintain_order="left_right")
        assert bs.join(left, path, "code", how=how).equals(expected)
