import datetime
import pickle
from decimal import Decimal
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import binsearch as bs
from binsearch.cli import main
from binsearch.errors import KeyTypeError


@pytest.mark.parametrize("suffix", ["npy", "arrow", "parquet"])
def test_shards_go_by_key_and_not_by_name(tmp_path, suffix):
    for name, keys in {"a": [7, 9], "b": [], "c": [1, 3], "d": [3, 3], "e": [3, 7]}.items():
        bs.write(tmp_path / f"{name}.{suffix}", np.array(keys, "i8"))
    for marker in ("_SUCCESS", f".a.{suffix}.crc"):
        (tmp_path / marker).write_text("no data")
    for source in (tmp_path, tmp_path / "*", [*tmp_path.glob("[a-e].*")], tmp_path.glob("[a-e].*")):
        table = bs.open(source)
        assert table["f0"].tolist() == [1, 3, 3, 3, 3, 7, 7, 9]
        assert pickle.loads(pickle.dumps(table)).equal_range(3) == (1, 5)


def test_overlapping_shards_are_both_named(tmp_path):
    for name, keys in {"low": [1, 2], "first": [4, 8], "second": [6, 9]}.items():
        bs.write(tmp_path / f"{name}.npy", keys)
    with pytest.raises(bs.NotSortedError, match="first.npy and .*second.npy overlap"):
        bs.open(tmp_path).find(1)
    bs.write(tmp_path / "_merged.npy", tmp_path)
    assert bs.column(tmp_path / "_merged.npy", 0).tolist() == [1, 2, 4, 6, 8, 9]


def test_shards_from_different_writers(tmp_path):
    pd.DataFrame({"k": ["a", "b"], "v": [1, 2]}).to_parquet(tmp_path / "1")
    pl.DataFrame({"v": [3], "k": ["c"]}).write_ipc(tmp_path / "2")
    assert bs.open(tmp_path, "k").lookup(["c", "a"], "v").tolist() == [3, 1]
    pl.DataFrame({"k": ["d"], "v": [0.5]}).write_ipc(tmp_path / "3")
    with pytest.raises(bs.FormatError, match="differ in the type of 'v'"):
        bs.open(tmp_path, "k")


def test_ten_thousand_shards_with_few_descriptors(run_python):
    script = """
        import os, resource, time
        os.mkdir("shards")
        for number in range(10_000):
            np.arange(3 * number, 3 * number + 3).tofile(f"shards/{number}")
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
        table = bs.open("shards", dtype="i8")
        print(np.array_equal(table.find(np.arange(30_000)), np.arange(30_000)), table.find(29_999))
        np.arange(5).tofile("shards/7")
        try:
            table.find([22])
        except bs.FileChangedError:
            print("changed")
    """
    assert run_python(script).split() == ["True", "29999", "changed"]


def write_arrow(path, table):
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table)


MOMENT = datetime.datetime(2025, 4, 10, 9)
TOKYO = MOMENT.replace(tzinfo=ZoneInfo("Asia/Tokyo"))
PROMOTIONS = [
    (pa.int8(), -5, pa.uint32(), 2**32 - 1, pa.int64()),
    (pa.uint64(), 5, pa.int8(), -1, pa.int64()),
    (pa.float32(), 0.5, pa.float64(), 0.1, pa.float64()),
    (pa.decimal32(5, 3), Decimal("1.125"), pa.decimal128(38, 0), 10**37, pa.decimal256(41, 3)),
    (pa.string(), "a", pa.large_string(), "b", pa.large_string()),
    (pa.null(), None, pa.string(), "b", pa.string()),
    (
        pa.timestamp("s"),
        MOMENT,
        pa.timestamp("us"),
        MOMENT.replace(microsecond=1),
        pa.timestamp("us"),
    ),
    (
        pa.timestamp("ms", "Asia/Tokyo"),
        TOKYO,
        pa.timestamp("ms", "+01:00"),
        TOKYO,
        pa.timestamp("ms", "UTC"),
    ),
    (pa.list_(pa.int8(), 1), [1], pa.list_view(pa.int16()), [300, 2], pa.large_list(pa.int16())),
    (
        pa.map_("string", "int8"),
        [("a", 1)],
        pa.map_("string", "int16"),
        [("b", 300)],
        pa.map_("string", "int16"),
    ),
]


@pytest.mark.parametrize("first, one, second, other, common", PROMOTIONS)
def test_types_are_promoted_alike_by_open_and_register(tmp_path, first, one, second, other, common):
    for names in "ab", "ba":
        folder = tmp_path / names
        folder.mkdir()
        for time, (name, type, value) in enumerate(zip(names, [first, second], [one, other])):
            write_arrow(folder / name, pa.table({"time": [time], "v": pa.array([value], type)}))
        table = bs.catalog.open(tmp_path / "lake", durable=False).table("db", names)
        table.register(folder)
        for found in bs.open(folder), table.read():
            values = pa.table(found)["v"]
            assert (values.type, values.to_pylist()) == (common, [one, other])


def test_a_key_whose_type_differs_and_a_value_that_does_not_fit(tmp_path, monkeypatch):
    monkeypatch.setattr("binsearch._dataset.alignment.CONVERTED_ROWS", 7)
    keys = np.arange(-50, 150) * 2
    np.save(tmp_path / "c.npy", keys[:100].astype("i1"))
    np.save(tmp_path / "b.npy", keys[:0].astype("u1"))
    np.save(tmp_path / "a.npy", keys[100:].astype(">u8"))
    asked = np.arange(-200, 400)
    assert bs.open(tmp_path).searchsorted(asked).tolist() == keys.searchsorted(asked).tolist()
    np.save(tmp_path / "d.npy", np.array([2**63], "u8"))
    with pytest.raises(KeyTypeError, match="d.npy is uint64, and does not fit"):
        bs.open(tmp_path).find(1)


def test_fields_go_by_name(tmp_path):
    old = pa.table({"id": [1, 3], "v": [[{"a": 1, "b": 2}], None]})
    new = pa.table({"v": [[{"b": 3, "c": "x"}, None], []], "id": [2, 4]})
    pq.write_table(old, tmp_path / "1")
    write_arrow(tmp_path / "2", new)
    bs.write(tmp_path / "_all.parquet", tmp_path, "id")
    assert pq.read_table(tmp_path / "_all.parquet")["v"].to_pylist() == [
        [{"a": 1, "b": 2, "c": None}],
        [{"a": None, "b": 3, "c": "x"}, None],
        None,
        [],
    ]


def test_equal_types_and_text_and_folder_names_need_no_pyarrow(run_python):
    script = """
        import os, sys
        for zone, word in enumerate(["a", "bcd"]):
            os.makedirs(f"words/zone={zone}")
            np.save(f"words/zone={zone}/part.npy", np.array([word]))
        print(bs.open("words").lookup("bcd", "zone"), "pyarrow" in sys.modules)
    """
    assert run_python(script).split() == ["1", "False"]


@pytest.mark.parametrize("format", ["parquet", "ipc"])
def test_folder_names_are_columns_and_key_parts(tmp_path, format):
    regions, years = ["e/u", "e/u", "01", "01", None], [2024, 2025, 2024, 2024, None]
    data = pa.table({"id": [5, 1, 2, 3, 4], "region": regions, "year": years})
    names = ["region", "year"]
    ds.write_dataset(data, tmp_path, format=format, partitioning=names, partitioning_flavor="hive")
    assert pa.table(bs.open(tmp_path, "id")).to_pylist() == data.sort_by("id").to_pylist()
    table = bs.open(tmp_path / "region=[e0]*", ("region", "year", "id"))
    assert table["id"].tolist() == [2, 3, 5, 1] and table.find(("e/u", 2025, 1)) == 3
    alone = bs.open(tmp_path / "region=01", "id")
    assert pickle.loads(pickle.dumps(alone))["region"].tolist() == ["01", "01"]
    assert bs.open(next(tmp_path.glob("region=01/*/*"))).columns == ["id"]


def test_the_order_of_shards_follows_renamed_folders(tmp_path):
    for part in 1, 2:
        (tmp_path / f"part={part}").mkdir()
        pq.write_table(pa.table({"id": [part]}), tmp_path / f"part={part}/a.parquet")
    assert bs.open([tmp_path / f"part={n}/a.parquet" for n in (1, 2)], "part").lookup(2, "id") == 2
    (tmp_path / "part=1").rename(tmp_path / "part=3")
    table = bs.open([tmp_path / f"part={n}/a.parquet" for n in (3, 2)], "part")
    assert table.lookup([2, 3], "id").tolist() == [2, 1]


@pytest.mark.parametrize(
    "log, name",
    [
        ("_delta_log/00000000000000000000.json", "Delta"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
        ("metadata/00001-5a59cd5a-4b3f-4341-babd-31e3bccd5ece.gz.metadata.json", "Iceberg"),
        ("data/date=2025-04-10/hour=09/metadata.json", "catalog"),
        ("data/date=2025-04-10/hour=09/5a59cd5a-4b3f-4341-babd-31e3bccd5ece.1.parquet", "catalog"),
    ],
)
def test_folders_with_a_log_are_refused(tmp_path, capsys, monkeypatch, log, name):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    root, output = tmp_path / "all/orders", tmp_path / "out.arrow"
    folder = root / "data/date=2025-04-10/hour=09"
    folder.mkdir(parents=True)
    (root / log).parent.mkdir(exist_ok=True)
    for time, path in enumerate([folder / "a.parquet", folder / "b.parquet", root / log]):
        pq.write_table(pa.table({"time": [time]}), path)
    (tmp_path / "link").symlink_to(folder)
    table = bs.catalog.open(tmp_path / "lake").table("db", "t")
    listed = sorted(folder.glob("*.parquet"))
    for source in root, root.parent, folder, tmp_path / "link", root / "**/*.parquet", listed:
        for use in bs.open, table.register, table.append, partial(bs.write, output):
            with pytest.raises(bs.FormatError, match=name):
                use(source)
    assert main(["info", str(root)]) == 2 and name in capsys.readouterr().err
    assert bs.open(folder / "a.parquet")["time"].tolist() == [0]


def test_shards_of_one_value_may_run_down_from_nulls():
    assert bs.open([pa.table({"k": [5]}), pa.table({"k": [None, 9]})]).find(5) == 2


def test_folder_values_of_19_digits_are_integers_where_they_fit(tmp_path):
    (tmp_path / f"ns={2**63 - 1}/big={2**63}").mkdir(parents=True)
    bs.write(tmp_path / f"ns={2**63 - 1}/big={2**63}/a.arrow", {"k": [1]})
    assert pa.table(bs.open(tmp_path)).to_pylist() == [{"k": 1, "ns": 2**63 - 1, "big": str(2**63)}]


def test_decimals_take_the_most_digits_of_any_shard():
    shards = [pa.table({"k": pa.array([10**n], pa.decimal128(n + 3, 2))}) for n in (1, 30)]
    joined = pa.table(bs.open(shards))
    assert (joined.schema.types, joined["k"].to_pylist()) == ([pa.decimal128(33, 2)], [10, 10**30])
