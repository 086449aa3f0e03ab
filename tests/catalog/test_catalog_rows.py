"""append, register, read and lookup, against a scan of all the rows."""

import datetime
import itertools
import os
import pickle
import uuid
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from catalogs import HOUR, MINUTE, START, data_files, folder, rows

import binsearch as bs
from binsearch.catalog import Entry
from binsearch.catalog.rows import data_files as _data_files
from binsearch.catalog.rows import writing
from binsearch.cli import main

DAY = datetime.date(2024, 1, 1)
KEYS = {
    "int8": (pa.int8(), lambda n: n - 20),
    "uint64": (pa.uint64(), lambda n: 2**64 - 1 - n),
    "float32": (pa.float32(), lambda n: [n / 4, float("inf"), float("nan"), -n / 4][n % 4]),
    "float64": (pa.float64(), lambda n: n / 10 if n else float("nan")),
    "bool": (pa.bool_(), lambda n: n % 2 == 0),
    "text": (pa.string(), lambda n: "é" * 200 * (n % 2) + f"\U0001f600{n}"),
    "category": (pa.dictionary(pa.int8(), pa.string()), str),
    "bytes": (pa.binary(), lambda n: b"\xff" * (n * 10)),
    "uuid": (pa.binary(16), lambda n: uuid.UUID(int=n << 120).bytes),
    "decimal": (pa.decimal128(30, 2), lambda n: Decimal(10**20 + n) / 100),
    "date": (pa.date32(), lambda n: DAY + datetime.timedelta(n)),
    "seconds": (pa.timestamp("s"), lambda n: datetime.datetime(9000, 1, 1, 0, 0, n)),
    "aware": (
        pa.timestamp("us", "Asia/Tokyo"),
        lambda n: datetime.datetime.fromtimestamp(n, datetime.UTC),
    ),
    "duration": (pa.duration("ms"), lambda n: datetime.timedelta(seconds=n - 5)),
}


@pytest.fixture(params=["small", "large"])
def file_sizes(request, monkeypatch):
    """Has small files treated as large ones are."""
    if request.param == "large":
        monkeypatch.setattr(_data_files, "SMALL_FILE", 0)
        monkeypatch.setattr(writing, "GROUP_ROWS", 5)
        monkeypatch.setattr(_data_files, "BATCH_ROWS", 7)


@pytest.fixture
def table(tmp_path):
    return bs.catalog.open(tmp_path / "hot", merge_levels=[(0, 1 << 30)]).table("db", "t")


def numbers(found):
    return found["n"].tolist()


@pytest.mark.parametrize("is_key", [False, True])
@pytest.mark.parametrize("kind", KEYS)
def test_answers_equal_a_scan(tmp_path, kind, is_key, file_sizes):
    (type, make), rng = KEYS[kind], np.random.default_rng(7)
    opened = bs.catalog.open(tmp_path / "hot", merge_levels=[(0, 1 << 30)], durable=False)
    table, codes = opened.table("db", "t", key="k" if is_key else None), {}
    for part, own in enumerate(np.split(rng.permutation(160), 4)):
        codes |= {n: None if rng.random() < 0.1 else int(n // 8 + rng.integers(9)) for n in own}
        values = [None if codes[n] is None else make(codes[n]) for n in own]
        data = rows(own, 2 * MINUTE, k=pa.array(values, type))
        if part == 1:
            pq.write_table(data, tmp_path / "own.parquet", row_group_size=9)
            table.register(tmp_path / "own.parquet")
        else:
            table.append(data, format="arrow" if part == 2 else "parquet")
    for _ in "before", "after":
        for count in 0, 1, 1, 1, 3, 30:
            keys = [make(int(n)) for n in rng.integers(0, 35, count)]
            wanted = {repr(key).replace("-0.0", "0.0") for key in keys}
            matches = [n for n, code in codes.items() if code is not None]
            matches = [n for n in matches if repr(make(codes[n])).replace("-0.0", "0.0") in wanted]
            for given in keys, pa.array(keys, type):
                found = table.lookup("k", given)
                assert sorted(numbers(found)) == sorted(matches) and found.key == "k"
                found.verify()
            after, before = sorted(
                START + rng.integers(0, 330, 2) * MINUTE + rng.integers(-1, 2, 2)
            )
            inside = [n for n in range(160) if after <= START + 2 * n * MINUTE <= before]
            assert numbers(table.read(after, before)) == inside
        table.maintain()


def test_append_splits_sorts_and_records_bounds(catalog):
    entries = catalog().table("db", "t", key="id").append(rows(range(19, -1, -1)))
    table = catalog().table("db", "t")
    assert [each.path[:23] for each in entries] == table.folders() == list(map(folder, range(3)))
    assert (entries[1].min, entries[1].row_count) == (
        {"time": START + 63 * MINUTE, "id": 0, "n": 9},
        9,
    )
    for each in table.append(rows(range(20, 40)), format="arrow") + entries:
        with bs.open(table.locate(each)) as file:
            assert file.key == "id" and not file.descending
            assert os.path.getsize(table.locate(each)) == each.size_bytes
    assert pa.table(table.read()).equals(rows(range(40)))
    assert numbers(table.lookup("id", 3, "n")) == [3, 13, 23, 33]
    assert table.read(START - 2, START - 1).columns == ["time", "id", "n"]
    with pytest.raises(ValueError, match="key is 'id'"):
        catalog().table("db", "t", key="n").append(rows([1]))


@pytest.mark.parametrize(
    "convert",
    [
        lambda t: t.to_pandas(),
        lambda t: t.to_pandas().set_index("time"),
        pl.from_arrow,
        lambda t: pa.RecordBatchReader.from_batches(t.schema, t.to_batches(3)),
        lambda t: bs.open(t),
        lambda t: {name: t[name].to_numpy() for name in t.column_names},
        lambda t: t.set_column(0, "time", t["time"].cast(pa.int64())),
        lambda t: t.set_column(0, "time", t["time"].cast(pa.timestamp("s", "Asia/Kolkata"))),
    ],
)
def test_sources_and_time_types(table, convert, file_sizes):
    for format in "parquet", "arrow":
        table.append(convert(rows(range(-9, 20), text=list(map(str, range(29))))), format=format)
    assert table.folders() == list(map(folder, range(-2, 3)))
    found = table.read(START + 1, START + 21 * MINUTE)
    assert numbers(found) == [1, 1, 2, 2, 3, 3] and found["text"][0] == "10"


def test_other_engines_read_the_files(table):
    rng = np.random.default_rng(1)
    wide = {
        kind: rng.integers(0, 256, 800, np.uint8).view(kind)[:100]
        for kind in ("i8", "u8", "i4", "u4")
    }
    data = rows(range(100), 1, **wide)
    path = table.locate(table.append(data)[0])
    for found in pl.read_parquet(path).to_arrow(), duckdb.read_parquet(path).to_arrow_table():
        assert found.select(list(wide)).equals(data.select(list(wide)))


def test_keys_compare_exactly(table):
    table.append(rows(range(3), big=[2**53, 2**53 + 1, -1], f=np.float32([0.1, 0.2, 0.3])))
    for keys, expected in [
        (2**53 + 1, [1]),
        ([float(2**53), 0.5, None], [0]),
        ([2**64 - 1, 2**80, -1], [2]),
        (np.array([2**64 - 1], np.uint64), []),
        (pd.Series([-1, None, -1], dtype="Int64"), [2]),
        ({-1}, [2]),
        (iter([-1]), [2]),
    ]:
        assert numbers(table.lookup("big", keys)) == expected
    assert numbers(table.lookup("f", [0.1, 0.25])) == [0]
    time = pd.Timestamp(START, tz="UTC")
    assert numbers(table.lookup("time", [time, time + pd.Timedelta(7 * MINUTE + 1)])) == [0]
    for column, key in [("big", "1"), ("time", 5), ("time", datetime.datetime(2025, 4, 10))]:
        with pytest.raises(TypeError):
            table.lookup(column, key)
    with pytest.raises(KeyError, match="'nope'"):
        table.read(columns=["nope"])


def test_columns_come_and_go_and_types_conflict(table, tmp_path, file_sizes):
    table.append(rows([0], small=pa.array([1], pa.int8()), later=[None]))
    table.append(rows([1], small=[1000], later=["x"], nested=[[1.5]]), format="arrow")
    table.append(rows([20]).drop_columns("id"))
    for _ in "before", "after":
        found = pa.table(table.read(columns=["later", "small", "id", "nested"])).to_pydict()
        assert list(found.values()) == [
            [None, "x", None],
            [1, 1000, None],
            [0, 1, None],
            [None, [1.5], None],
        ]
        assert numbers(table.lookup("later", "x")) == numbers(table.lookup("small", 1000)) == [1]
        table.append(rows([]))
        table.maintain()
    before = table.entries(), data_files(tmp_path)
    for bad, cause in [
        (rows([2], small=["text"]), "'small' is string"),
        (rows([2], small=[1.0]), "'small' is double"),
        (rows([2], small=pa.array([2**63], pa.uint64())), "does not fit"),
        (rows([2]).drop_columns("time"), "no time column 'time'"),
        (rows([2]).set_column(0, "time", pa.array([None], pa.timestamp("ns", "UTC"))), "no time"),
        (pd.DataFrame({"time": pd.to_datetime(["2025-01-01", None], utc=True)}), "no time"),
        ({"time": np.array(["2025-01-01"], "M8[ns]")}, "'time' is timestamp"),
        (rows([2]).append_column("n", pa.array([1])), "two columns"),
    ]:
        with pytest.raises(bs.Error, match=cause):
            table.append(bad)
    assert (table.entries(), data_files(tmp_path)) == before


def test_a_stream_that_fails_late_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("binsearch.catalog.rows.appending.SLAB_BYTES", 1)
    table = bs.catalog.open(tmp_path).table("db", "t", key="id")
    batches = [*rows(range(30)).to_batches(), pa.RecordBatch.from_pylist([{}], rows([]).schema)]
    for data, cause in [
        (pa.RecordBatchReader.from_batches(batches[0].schema, batches), "no time"),
        ({"time": np.array([None], "M8[ns]"), "id": [1]}, "no time"),
        ({"time": np.array(["9999"], "M8[s]"), "id": [1]}, "2261"),
        ({"time": ["2025"], "id": [1]}, "must be a timestamp"),
        (rows([1]).drop_columns("id"), "no key column 'id'"),
    ]:
        with pytest.raises(bs.Error, match=cause):
            table.append(data)
    assert table.entries() == data_files(tmp_path) == [] and len(table.read()) == 0


def test_register_hive_folders(catalog, tmp_path, file_sizes):
    region = pa.array(["e/u", None, "7", "us"] * 10, pa.large_string())
    data = rows(range(40), region=region, year=[2024, 2025] * 20)
    pq.write_to_dataset(data, tmp_path / "theirs", partition_cols=["year", "region"])
    (tmp_path / "theirs/_SUCCESS").touch()
    before = sorted((tmp_path / "theirs").rglob("*"))
    table = catalog(1e-9, merge_levels=[(0, 1 << 30)], grace=0).table("db", "t")
    for _ in range(2):
        assert len(table.register(tmp_path / "theirs")) == 4
    assert table.maintain() == []
    assert pa.table(table.read(columns=data.column_names)).to_pydict() == data.to_pydict()
    assert pa.schema(table.read(columns=data.column_names)) == data.schema
    assert numbers(table.lookup("region", "e/u")) == list(range(0, 40, 4))
    assert len(table.query(where={"year": (2025, 2025)})) == 2
    table.commit(remove=table.entries())
    assert table.maintain() == [] and sorted((tmp_path / "theirs").rglob("*")) == before


def test_managed_files_are_merged_and_deleted_only_inside_the_root(catalog, tmp_path):
    paths = [tmp_path / "hot/in/a=1/x.parquet", tmp_path / "out/a=2/x.parquet"]
    for number, path in enumerate(paths):
        path.parent.mkdir(parents=True)
        pq.write_table(rows([number]), path)
    table = catalog(merge_levels=[(0, 1 << 30)], grace=0).table("db", "t")
    table.register(paths, manage=True)
    table.maintain()
    assert [path.exists() for path in paths] == [False, True]
    assert table.register(paths[1], manage=True) == []
    assert table.register(table.locate(table.entries()[0])) == []
    assert table.read()["a"].tolist() == [1, 2] and len(table.entries()) == 1


def test_bad_changed_and_vanished_files_are_named(table, tmp_path):
    good, bad = tmp_path / "good.parquet", tmp_path / "bad.parquet"
    pq.write_table(rows([1]), good)
    for content in b"", b"text", good.read_bytes()[:-9], None:
        bad.write_bytes(content) if content is not None else pq.write_table(
            pa.table({"n": [1]}), bad
        )
        with pytest.raises(bs.Error, match="bad.parquet"):
            table.register([good, bad])
    assert table.entries() == []
    table.register(good)
    pq.write_table(rows([100, 101]), good)
    with pytest.raises(bs.FileChangedError, match="good.parquet"):
        table.read()
    table.register(good)
    assert numbers(table.read()) == [100, 101]
    gone = table.locate(table.append(rows([5]))[0])
    os.unlink(gone)
    for use in table.read, lambda: table.lookup("id", [5]):
        with pytest.raises(FileNotFoundError, match=gone):
            use()
    assert numbers(table.read(START + 5 * HOUR)) == numbers(table.lookup("n", [100, 101]))


def test_files_of_gigapi_are_pruned_only_by_their_own_time(tmp_path):
    opened = bs.catalog.open(tmp_path, merge_levels=[(0, 1 << 30)])
    table = opened.table("db", "t", time_column="time")
    for number, hour in enumerate([50, 50, 70]):
        arrival = START + hour * HOUR
        entry = Entry(f"{folder(hour)}/{number}.1.parquet", arrival, arrival)
        os.makedirs(os.path.dirname(table.locate(entry)), exist_ok=True)
        pq.write_table(
            rows([number], __timestamp=[arrival], **{f"c{number}": [1]}), table.locate(entry)
        )
        opened.table("db", "t").commit([entry])
    table.commit(checkpoint={"at": b""})
    for _ in "before", "after":
        assert numbers(table.read(START + 1, START + HOUR)) == [1, 2]
        assert numbers(opened.table("db", "t").read(START + 60 * HOUR, columns=["n", "c1"])) == [2]
        assert numbers(table.lookup("c1", 1)) == [1]
        table.maintain()
    with pytest.raises(ValueError, match="'__timestamp'"):
        table.append(rows([9]))


def test_writers_with_new_columns_at_once(catalog):
    def append(number):
        catalog().table("db", "t").append(rows([number], **{f"c{number}": [number]}))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(append, range(8)))
        found = pa.table(catalog().table("db", "t").lookup("n", range(8), executor=pool))
    assert [pc.sum(found[f"c{number}"]).as_py() for number in range(8)] == list(range(8))


def test_commands(tmp_path, monkeypatch, capsys):
    def run(line, status=0):
        assert main(["catalog", *line.split()]) == status
        return "".join(capsys.readouterr()).splitlines()[status != 2 :]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    for number in range(3):
        pq.write_table(rows([number, number + 10]), f"{number}.parquet")
    assert run("append lake db.t 0.parquet -k id") == run("append lake db/t 1.parquet") == ["2,2"]
    assert run("register lake db.t 2.parquet") == ["1,2"]
    assert run("lookup lake db.t id 2 1 -c n") == ["1", "11", "2", "12"]
    assert run("lookup lake db.t id 2 5 -c n", 1) == ["2", "12"]
    assert run("read lake db.t --before 2025-04-10T02:07+02:00 -c n") == ["0", "1"]
    assert len(run("query lake db.t --where n=11..")) == 2
    policy = "--merge-level 0,1MiB --grace 0"
    assert run(f"plans lake {policy}") == run(f"maintain lake {policy} --dry-run")
    kinds = [line.split(",")[1] for line in run(f"maintain lake db.t {policy}")]
    assert [kind for kind, _ in itertools.groupby(kinds)] == ["merge", "drop"]
    assert run("ls lake")[0].startswith("db.t,3,6,") and len(run("ls lake db.t")) == 2
    for line, cause in [
        ("ls nowhere", "no folder"),
        ("import nowhere lake", "no folder"),
        ("read lake db.other", "db.t"),
        ("read lake db.t --after 2025-04-10", "zone"),
        ("lookup lake db.t id x", "not a number"),
    ]:
        assert cause in run(line, 2)[0]


@pytest.mark.parametrize("format", ["parquet", "arrow", "registered"])
def test_awkward_types(tmp_path, format, file_sizes):
    ids = [uuid.UUID(int=n) for n in (2, 1)]
    frame = pl.DataFrame(
        {"tags": [["a"], None], "record": [{"a": "x"}, None], "raw": [b"\xff", b""]}
    )
    frame = frame.with_columns(kinds=pl.col("tags").cast(pl.List(pl.Categorical)))
    viewed = pa.RecordBatchReader.from_stream(frame).read_all()
    columns = dict(zip(viewed.column_names, viewed.columns)) | {
        "u": pa.array([each.bytes for each in ids], pa.binary(16)).cast(pa.uuid()),
        "price": pa.array([Decimal("1.10"), Decimal("2.20")], pa.decimal32(5, 2)),
        "half": np.float16([0.5, 1.5]),
    }
    data = rows([1, 0], **columns)
    table = bs.catalog.open(tmp_path / "lake", merge_levels=[(0, 1 << 30)]).table(
        "db", "t", key="u"
    )
    for number in range(2):
        if format == "registered":
            with pa.ipc.new_file(tmp_path / f"{number}.arrow", data.schema) as writer:
                writer.write_table(data)
            table.register(tmp_path / f"{number}.arrow", manage=True)
        else:
            table.append(data, format=format)
    for _ in "before", "after":
        for column, key in [("u", ids[0]), ("price", Decimal("1.1")), ("half", 0.5)]:
            found = pa.table(table.lookup(column, key)).select(frame.columns)
            assert found.to_pylist() == frame[:1].to_dicts() * 2
        assert numbers(table.read()) == [0, 0, 1, 1]
        table.maintain()
    lazy = table.to_dask()
    assert lazy["price"].compute(scheduler="sync").sum() == Decimal("6.60")
    assert lazy.compute(scheduler="sync")["raw"].tolist() == [b"", b"", b"\xff", b"\xff"]


def test_gaps_in_pandas_and_zeros_in_folder_names(table, tmp_path):
    table.append(rows([0, 1], count=[1, 2], text=["a", "b"]))
    table.append(rows([2, 3]).to_pandas().assign(count=[3, None], text=np.nan))
    (tmp_path / "in/zip=01067").mkdir(parents=True)
    pq.write_table(rows([4]), tmp_path / "in/zip=01067/a.parquet")
    table.register(tmp_path / "in", manage=True)
    assert table.read()["count"].tolist() == [1, 2, 3, None, None]
    assert numbers(table.lookup("zip", "01067")) == [4]
    table.maintain()
    pq.write_table(rows([4, 5]), tmp_path / "in/zip=01067/a.parquet")
    with pytest.raises(bs.FileChangedError, match="merged"):
        table.register(tmp_path / "in", manage=True)


def test_text_files_are_read_in_the_types_of_the_table(table, tmp_path, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    for second, line in enumerate(["1.5,01067,", "2,10115,1", ",,", None]):
        row = f"2025-04-10T00:00:0{second}Z,{line}\n" if line else ""
        (tmp_path / "in.csv").write_text(f"time,price,zip,later\n{row}")
        assert (
            main(["catalog", "append", str(tmp_path / "hot"), "db.t", str(tmp_path / "in.csv")])
            == 0
        )
    found = pa.table(table.read(columns=["price", "zip", "later"])).to_pydict()
    assert list(found.values()) == [[1.5, 2, None], ["01067", "10115", None], [None, 1, None]]


def test_a_rewritten_registered_file_is_not_pruned_by_its_old_bounds(catalog, tmp_path):
    table, path = catalog().table("db", "t"), tmp_path / "mine.arrow"
    table.append(rows([50]))
    bs.write(path, rows([1, 2]))
    table.register(path)
    late = START + 5 * HOUR
    assert numbers(table.read(late)) == [50]
    bs.write(path, rows([1, 100]))  # of the same size
    assert numbers(table.read(late)) == [50, 100]
    assert numbers(table.lookup("n", [100, 2])) == [100]
    assert table.to_dask(late)["n"].sum().compute() == 150
    bs.write(path, rows([1, 100, 101]))
    for use in lambda: table.read(late), lambda: table.lookup("n", 101):
        with pytest.raises(bs.FileChangedError, match="mine.arrow"):
            use()
    table.register(path)
    assert numbers(table.read(late)) == [50, 100, 101]

    promised = catalog().table("db", "promised")
    promised.register(path, immutable=True)
    bs.write(path, rows([1000]))
    assert numbers(promised.read(START + 100 * HOUR)) == []


def test_columns_of_a_file_that_was_committed_by_hand_are_read(table):
    table.append(rows([1]))
    entry = Entry(f"{folder(0)}/own.1.parquet", START, START + HOUR)
    pq.write_table(rows([2], extra=["x"]), table.locate(entry))
    table.commit([entry])
    for found in table.read(), table.read(columns="extra"), table.lookup("n", [1, 2]):
        assert found["extra"].tolist() == [None, "x"]
    assert numbers(table.lookup("extra", "x")) == [2]
    assert "extra" in table.to_dask().columns
    with pytest.raises(KeyError, match="no column 'other'"):
        table.read(columns="other")
    with pytest.raises(TypeError, match="'extra' is int64"):
        table.append(rows([3], extra=[5]))


def test_a_table_with_only_a_checkpoint_reads_as_empty(catalog):
    table = catalog().table("db", "t")
    table.commit(checkpoint={"at": b"1"})
    assert len(table.read()) == len(table.lookup("n", 1)) == 0


@pytest.mark.parametrize("executor", [2, 0, "threads", ThreadPoolExecutor])
def test_what_is_no_executor_is_refused(tmp_path, executor):
    table = bs.catalog.open(tmp_path).table("db", "t")
    table.append(rows([1]))
    with pytest.raises(TypeError, match="executor must be"):
        table.lookup("n", 1, executor=executor)
    with pytest.raises(TypeError, match="executor must be"):
        table.maintain(executor=executor)


def test_pickling_a_catalog_says_what_to_do(catalog):
    opened = catalog()
    for each in opened, opened.table("db", "t"), opened.kv:
        with pytest.raises(TypeError, match=r"cannot be pickled.*catalog\.open"):
            pickle.dumps(each)


def test_a_list_of_rows_is_refused_and_a_list_of_parts_is_not(tmp_path):
    table = bs.catalog.open(tmp_path).table("db", "t")
    with pytest.raises(ValueError, match="not a list of rows"):
        table.append([{"tags": ["a"], "time": 1}, {"tags": [], "time": 2}])
    table.append([{"time": [1, 2]}, {"time": [3]}])
    assert table.read()["time"].tolist() == [1, 2, 3]
