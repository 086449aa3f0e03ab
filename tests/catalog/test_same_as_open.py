"""The same files give the same columns, types and rows through `open` and through a catalog."""

import datetime
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from model import TYPES, arrow_array, arrow_table, cut, narrowed, write_pieces

import binsearch as bs

START = datetime.datetime(2025, 4, 10, 9, tzinfo=datetime.UTC)
ROWS = 40


def random_columns(rng, first_type):
    """Times that rise over several hours, and columns with repeats and nulls in no order."""
    seconds = sorted(rng.sample(range(4 * 3600), ROWS))
    columns = {"time": ([START + datetime.timedelta(seconds=each) for each in seconds], "aware")}
    for number, name in enumerate([first_type, *rng.sample(list(TYPES), 3)]):
        pool = [TYPES[name][1](rng) for _ in range(8)] + [None] * rng.randrange(2)
        columns[f"c{number}"] = (rng.choices(pool, k=ROWS), name)
    return columns


def write_files(rng, folder, columns):
    """They may differ in format, in types and in the order of their columns, and lie in folders."""
    types_differ, orders_differ, has_folders = (rng.random() < 0.5 for _ in range(3))
    shards = [shard for shard in cut(rng, columns, [2, 4]) if shard["time"][0]]
    for number, shard in enumerate(shards):
        table = narrowed(rng, arrow_table(shard), shard) if types_differ else arrow_table(shard)
        if orders_differ and number:
            table = table.select(rng.sample(table.column_names, table.num_columns))
        place = f"region={rng.choice(['eu', 'us'])}/zone={rng.randrange(3)}" if has_folders else ""
        (folder / place).mkdir(parents=True, exist_ok=True)
        format = rng.choice(["parquet", "parquet", "batches", "lz4"])
        path = folder / place / f"{number}.{'parquet' if format == 'parquet' else 'arrow'}"
        write_pieces(path, format, [table[start : start + 3] for start in range(0, len(table), 3)])


def rows_of(table, rows):
    return pa.concat_tables([table[:0], *(table[row : row + 1] for row in rows)])


def comparable(type):
    """Hides the ways in which a catalog's type may differ from the one that `open` gives."""
    if pa.types.is_dictionary(type):
        type = type.value_type
    if type in (pa.string(), pa.string_view()):
        return pa.large_string()
    if type == pa.float16():
        return pa.float32()
    return type


def assert_same(found, expected):
    found = pa.table(found)
    assert found.column_names == expected.column_names
    assert found.to_pylist() == expected.to_pylist()
    assert [*map(comparable, found.schema.types)] == [*map(comparable, expected.schema.types)]


@pytest.mark.parametrize("name", TYPES)
def test_register_read_and_lookup(tmp_path, name):
    rng = random.Random(name)
    columns = random_columns(rng, name)
    write_files(rng, tmp_path / "files", columns)
    opened = bs.open(tmp_path / "files", "time")
    whole = pa.table(opened)
    for column, (values, _) in columns.items():
        assert whole[column].to_pylist() == values

    with bs.catalog.open(tmp_path / "lake") as catalog:
        table = catalog.table("db", "t")
        table.register(tmp_path / "files")
        assert_same(table.read(), whole)

        times = columns["time"][0]
        after, before = sorted(rng.sample(times, 2))
        assert_same(table.read(after, before), pa.table(opened.between(after, before)))
        assert_same(table.read(columns=["c1", "time"]), whole.select(["c1", "time"]))
        keys = sorted(rng.sample(times, 5))
        assert_same(table.lookup("time", keys), rows_of(whole, opened.find(keys)))

        values = columns["c0"][0]
        keys = {*rng.sample(values, 3), TYPES[name][1](rng)} - {None}
        rows = sorted((row for row in range(ROWS) if values[row] in keys), key=values.__getitem__)
        for form in sorted(keys), arrow_array(sorted(keys), name):
            assert_same(table.lookup("c0", form), rows_of(whole, rows))


@pytest.mark.parametrize("format", ["parquet", "batches"])
@pytest.mark.parametrize("way", ["register", "append"])
def test_folder_columns_have_one_type_by_every_way(tmp_path, way, format):
    null = "__HIVE_DEFAULT_PARTITION__"
    for number, (region, zone) in enumerate([("", 1), ("eu", null), ("süd", -3), (null, 4)]):
        folder = tmp_path / f"files/region={region}/zone={zone}/none={null}"
        folder.mkdir(parents=True)
        rows = pa.table({"time": range(3 * number, 3 * number + 3)})
        write_pieces(folder / f"a.{'parquet' if format == 'parquet' else 'arrow'}", format, [rows])
    opened = bs.open(tmp_path / "files", "time")
    table = bs.catalog.open(tmp_path / "lake").table("db", "t")
    getattr(table, way)(tmp_path / "files")

    whole = pa.table(opened)
    assert whole.schema.types[1:] == [pa.large_string(), pa.int64(), pa.null()]
    assert whole["region"].to_pylist()[::3] == ["", "eu", "süd", None]
    by_region = bs.open(tmp_path / "files", ("region", "time"))
    for found, expected in [
        (table.read(), opened),
        (table.read(4, 7), opened.between(4, 7)),
        (table.lookup("region", "süd"), by_region.between("süd", "süd")),
    ]:
        assert pa.table(found).equals(pa.table(expected))
        assert found.to_pandas().equals(expected.to_pandas())
        for name in whole.column_names:
            assert found[name].dtype == expected[name].dtype
            assert found[name].tolist() == expected[name].tolist()


def test_a_folder_column_that_is_stored_as_string_stays_so(tmp_path):
    table = bs.catalog.open(tmp_path / "lake").table("db", "t")
    table.append(pa.table({"time": [1], "region": ["eu"]}))
    (tmp_path / "region=us").mkdir()
    pq.write_table(pa.table({"time": [2]}), tmp_path / "region=us/a.parquet")
    table.register(tmp_path / "region=us")
    assert pa.table(table.read()).equals(pa.table({"time": [1, 2], "region": ["eu", "us"]}))
