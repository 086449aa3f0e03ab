"""`keep`, and the merge of inputs that are sorted already, against plain Python."""

import datetime as dt
import math
import random
import tempfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from model import TYPES, arrow_array
from test_formats import NESTED

import binsearch as bs
from binsearch._build import batching
from binsearch._search import sorter
from binsearch.cli import main

KEEPS = ["all", "first", "last"]


def read(path):
    is_parquet = path.suffix == ".parquet"
    return pq.read_table(path) if is_parquet else pa.ipc.open_file(path).read_all()


def rank(value):
    is_nan = isinstance(value, float) and math.isnan(value)
    return (2, 0) if value is None else (1, 0) if is_nan else (0, value)


def expected(rows, key, keep):
    def ranks(row):
        return tuple(rank(row[name]) for name in key)

    if keep != "all":
        rows = {ranks(row): row for row in (rows if keep == "last" else rows[::-1])}.values()
    return sorted(rows, key=ranks)


@pytest.fixture
def small_budget(monkeypatch):
    """Blocks of a few rows, so that keys run on across blocks, windows and batches."""

    def shrink(memory):
        monkeypatch.setattr(sorter, "LEAST_BLOCK_BYTES", 64)
        monkeypatch.setattr("binsearch._build.writer.memory_option", lambda given: memory)

    return shrink


def stored(table, path, rng):
    """As one of the things that a list may hold."""
    kind = rng.choice(["arrow", "parquet", "memory", "table"])
    if kind == "memory":
        return table
    if kind == "parquet":
        pq.write_table(table, path, row_group_size=rng.choice([17, 1000]))
    else:
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table, max_chunksize=rng.choice([23, 1000]))
    return bs.open(path) if kind == "table" else path


@pytest.mark.parametrize("seed", range(90))
def test_any_inputs(tmp_path, small_budget, seed):
    rng = random.Random(seed)
    if memory := rng.choice([None, 8_000, 60_000]):
        small_budget(memory)
    name = list(TYPES)[seed % len(TYPES)]
    pool = [TYPES[name][1](rng) for _ in range(rng.choice([2, 40, 400]))] + [None] * (seed % 2)
    key, keep = rng.choice([("k",), ("g", "k")]), KEEPS[seed % 3]
    rows, inputs = [], []
    for number in range(rng.choice([1, 2, 2, 3, 5, 20])):
        own = [
            {
                "k": rng.choice(pool),
                "g": rng.randrange(3),
                "n": len(rows) + at,
                "text": rng.choice([None, "", "é" * rng.randrange(9)]),
                "flag": rng.choice([None, True, False]),
            }
            for at in range(rng.choice([0, 1, 20, 250]))
        ]
        own = expected(own, key, "all") if rng.random() < 0.7 else own
        types = {"g": pa.int8(), "n": pa.int64(), "text": pa.string(), "flag": pa.bool_()}
        table = pa.table(
            {"k": arrow_array([row["k"] for row in own], name)}
            | {column: pa.array([row[column] for row in own], types[column]) for column in types}
        )
        inputs.append(stored(table, tmp_path / f"{number}", rng))
        rows += own
    path = tmp_path / rng.choice(["out.arrow", "out.parquet"])
    bs.write(path, inputs, key, keep=keep)
    assert read(path).to_pylist() == expected(rows, key, keep)


@pytest.mark.parametrize("suffix", ["arrow", "parquet", "npy"])
@pytest.mark.parametrize("kind", ["dict", "pandas", "polars", "table", "csv", "arrow"])
def test_upsert_over_the_input(tmp_path, suffix, kind):
    path = tmp_path / f"prices.{suffix}"
    bs.write(path, {"id": [1, 3, 5], "price": [0.5, 1.5, 2.5], "zip": ["01", "03", "05"]})
    new = {"zip": ["40", "30", "31"], "price": [7.0, 8.0, 9.0], "id": [4, 3, 3]}
    (tmp_path / "new.csv").write_text("zip,price,id\n40,7,4\n30,8,3\n31,9,3\n")
    pl.DataFrame(new).write_ipc(tmp_path / "new.arrow")
    makers = {"dict": dict, "pandas": pd.DataFrame, "polars": pl.DataFrame, "table": bs.open}
    updates = makers[kind](new) if kind in makers else tmp_path / f"new.{kind}"
    for _ in range(2):
        bs.write(path, [path, updates], "id", keep="last")
        assert pa.table(bs.open(path)).to_pydict() == {
            "id": [1, 3, 4, 5],
            "price": [0.5, 9, 7, 2.5],
            "zip": ["01", "31", "40", "05"],
        }
    bs.write(tmp_path / "other.arrow", [updates, path], "id", keep="first")
    assert bs.open(tmp_path / "other.arrow")["price"].tolist() == [0.5, 8, 7, 2.5]


def test_the_default_key_is_the_first_that_an_input_brings(tmp_path):
    path = tmp_path / "f.arrow"
    bs.write(path, {"v": [1, 1], "id": [1, 2]}, "id")
    for old in (path, bs.open(path)):
        bs.write(tmp_path / "g.arrow", [{"v": [5], "id": [2]}, old], keep="first")
        assert read(tmp_path / "g.arrow").to_pydict() == {"v": [1, 5], "id": [1, 2]}


def test_nulls_are_one_key_and_nan_another(tmp_path):
    keys = pa.array([None, math.nan, -0.0, math.nan, None, 0.0])
    bs.write(tmp_path / "f.arrow", pa.table({"k": keys, "n": range(6)}), keep="last")
    assert read(tmp_path / "f.arrow")["n"].to_pylist() == [5, 3, 4]


def test_nat_is_null(tmp_path):
    path, day = tmp_path / "f.arrow", dt.datetime(2024, 1, 1)
    for n in (0, 2):
        new = {"k": np.array([day, "NaT"], "M8[us]"), "n": [n, n + 1]}
        bs.write(path, [path, new] if n else new, keep="last")
    assert read(path).to_pydict() == {"k": [day, None], "n": [2, 3]}


@pytest.mark.parametrize("ordered", [False, True])
def test_categories(tmp_path, ordered):
    levels = ["lo", "mid", "hi"]
    for name, own, start in [("a", levels, 0), ("b", levels[::-1], 3)]:
        keys = pd.Categorical(levels, own, ordered=ordered)
        bs.write(tmp_path / f"{name}.arrow", pd.DataFrame({"k": keys, "n": np.arange(3) + start}))
    bs.write(tmp_path / "c.arrow", [tmp_path / "a.arrow", tmp_path / "b.arrow"], keep="last")
    assert read(tmp_path / "c.arrow")["n"].to_pylist() == ([3, 4, 5] if ordered else [5, 3, 4])


def test_nested_columns(tmp_path):
    path = tmp_path / "f.arrow"
    bs.write(path, NESTED, "key")
    before = read(path)
    bs.write(path, [path, NESTED[1:]], "key", keep="last")
    assert read(path).to_pylist() == before.to_pylist()


@pytest.mark.parametrize("keep", KEEPS[1:])
def test_text_past_memory(tmp_path, monkeypatch, keep):
    monkeypatch.setattr(sorter, "SORT_BYTES", 10**6)
    rng = random.Random(0)
    rows = [{"k": rng.randrange(200), "n": n} for n in range(600)]
    for name, own in [("b.csv", rows[:300]), ("a.csv", rows[300:])]:
        pd.DataFrame(own).to_csv(tmp_path / name, index=False)
    paths = [tmp_path / "b.csv", tmp_path / "a.csv"]
    bs.write(tmp_path / "f.binsrc", paths, keep=keep, memory="256MiB")
    assert bs.open(tmp_path / "f.binsrc").column(1).tolist() == [
        row["n"] for row in expected(rows, "k", keep)
    ]


@pytest.mark.parametrize("suffix", ["arrow", "parquet"])
def test_a_sorted_input_is_neither_sorted_nor_spilled(tmp_path, monkeypatch, small_budget, suffix):
    path, keys = tmp_path / f"f.{suffix}", np.arange(0, 600_000, 2)
    bs.write(path, {"k": keys, "v": keys})
    new = np.random.default_rng(0).permutation(600_000)[:2000]
    small_budget(2 << 20)
    sizes, order = [], sorter.Sorter._order
    monkeypatch.setattr(
        sorter.Sorter, "_order", lambda self, key: sizes.append(key[0].rows) or order(self, key)
    )
    monkeypatch.setattr(tempfile, "TemporaryFile", None)
    bs.write(path, [path, {"k": new, "v": -new}], keep="last")
    assert sum(sizes) < 10_000
    merged = np.union1d(keys, new)
    assert np.array_equal(read(path)["v"], np.where(np.isin(merged, new), -merged, merged))


def test_many_sorted_inputs(tmp_path, monkeypatch, small_budget):
    small_budget(30_000)
    monkeypatch.setattr(batching, "LEAST_MERGED_ROWS", 20)
    rng, rows = random.Random(0), []
    for number in range(40):
        keys = sorted(rng.randrange(500) for _ in range(rng.choice([5, 60])))
        own = [{"k": key, "n": len(rows) + at} for at, key in enumerate(keys)]
        pq.write_table(pa.Table.from_pylist(own), tmp_path / f"{number:02}.parquet")
        rows += own
    bs.write(tmp_path / "out.arrow", tmp_path / "*.parquet")
    assert read(tmp_path / "out.arrow").to_pylist() == expected(rows, "k", "all")


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    bs.write("f.arrow", {"id": [1, 2], "v": [1, 2], "w": [0, 0]})
    (tmp_path / "new.csv").write_text("# today\nv,id\n7,2\n")
    command = "build f.arrow new.csv f.arrow -k id --keep last --columns id,v --comment #"
    assert main(command.split()) == 0
    assert read(tmp_path / "f.arrow").to_pydict() == {"id": [1, 2], "v": [1, 7]}
    for name in "gh":
        bs.write(f"{name}.arrow", {"id": [3]})
    assert main(["build", "f.arrow", "g.arrow", "h.arrow"]) != 0
    assert "one more input" in capsys.readouterr().err


def test_refusals(tmp_path):
    path = tmp_path / "f.arrow"
    bs.write(path, {"id": [1], "v": [1]})
    (tmp_path / "new.csv").write_text("v,w\n1,2\n")
    with pytest.raises(ValueError, match="keep"):
        bs.write(path, path, keep="newest")
    for updates in ({"v": [2]}, tmp_path / "new.csv"):
        with pytest.raises(bs.errors.ColumnError, match="'id', which is a part of the key"):
            bs.write(path, [path, updates], "id", keep="last")
    assert read(path).to_pydict() == {"id": [1], "v": [1]}


def test_a_mistyped_column_blanks_no_row(tmp_path):
    bs.write(path := tmp_path / "f.arrow", old := {"id": [1, 2], "price": [3, 4]})
    (text := tmp_path / "new.csv").write_text("id,Price\n1,5\n")
    for updates in {"id": [1], "Price": [5]}, text:
        with pytest.raises(bs.Error, match=r"\['price'\] where .* has \['Price'\]"):
            bs.write(path, [path, updates], keep="last")
    assert read(path).to_pydict() == old


def test_a_file_that_replaces_itself_has_no_key_guessed(tmp_path):
    rows, path = {"country": ["de", "de"], "id": [1, 2]}, tmp_path / "theirs.parquet"
    pq.write_table(pa.table(rows), path)
    for data in path, [path, {"country": ["fr"], "id": [3]}]:
        with pytest.raises(bs.Error, match="share a 'country' would be lost"):
            bs.write(path, data, keep="last")
    assert pq.read_table(path).to_pydict() == rows
