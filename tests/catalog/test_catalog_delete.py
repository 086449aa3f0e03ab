"""delete, composite lookups and datasets, against a list of rows."""

import itertools
import random
import threading
import time

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from catalogs import HOUR, MINUTE, START, data_files, rows, started

import binsearch as bs
from binsearch.catalog import Layer
from binsearch.catalog.rows import deleting
from binsearch.cli import main
from binsearch.errors import ArgumentError, ColumnError

STEP = 7 * MINUTE
EAGER = {"merge_levels": [(0, 1 << 20)] * 3, "grace": 0, "durable": False}


def numbers(table):
    return table.read(columns="n")["n"].tolist()


def tagged(own):
    return rows(own, tag=[None if n % 11 == 0 else "abc"[n % 3] for n in own])


@pytest.mark.parametrize("cold", ["folder", "bucket"])
@pytest.mark.parametrize("seed", range(2))
def test_against_a_model(index, tmp_path, wait, request, cold, seed):
    rng, live, fresh = random.Random(seed), set(), itertools.count()
    cold = request.getfixturevalue("bucket") if cold == "bucket" else tmp_path / "cold"
    layers = [Layer("hot", tmp_path / "hot", 100), Layer("cold", cold)]
    tables = [
        bs.catalog.open(index=index, layers=layers, **EAGER).table(
            "db", "t", key=["id", "time"][seed]
        )
        for _ in "12"
    ]

    def question():
        ends = [rng.choice([None, rng.randrange(60)]) for _ in "12"]
        pairs = [(rng.randrange(11), rng.choice("abcd")) for _ in range(rng.choice([1, 9]))]
        column, keys, meets = rng.choice(
            [
                (None, None, lambda n: True),
                ("id", [pairs[0][0], None], lambda n: n % 10 == pairs[0][0]),
                (("id", "tag"), pairs, lambda n: n % 11 and (n % 10, "abc"[n % 3]) in pairs),
                (
                    ("tag", "id"),
                    ("b", np.arange(4)),
                    lambda n: n % 11 and n % 3 == 1 and n % 10 < 4,
                ),
            ]
        )
        times = [None if end is None else START + end * STEP for end in ends]
        during = {
            n for n in live if (ends[0] or 0) <= n % 60 <= (60 if ends[1] is None else ends[1])
        }
        return times, column, keys, during, set(filter(meets, during))

    for step in range(40):
        table, action = rng.choice(tables), rng.random() if step else 0
        times, column, keys, during, wanted = question()
        if action < 0.3:
            base = 60 * next(fresh)
            new = [base + n for n in rng.sample(range(60), 15)]
            data = tagged(new).set_column(0, "time", rows(np.array(new) % 60)["time"])
            table.append(data, format=rng.choice(["parquet", "parquet", "arrow"]))
            live.update(new)
        elif action < 0.5:
            wait(rng.choice([0, 101]))
            table.maintain()
        elif action < 0.7 and (column or times != [None, None]):
            assert table.delete(*times, column=column, keys=keys) == len(wanted)
            live -= wanted
        elif column:
            found = table.lookup(column, keys, after=times[0], before=times[1])
            assert sorted(found["n"].tolist()) == sorted(wanted)
            assert found.key == column
            found.verify()
        else:
            assert sorted(table.to_arrow_dataset(*times).to_table()["n"].to_pylist()) == sorted(
                during
            )
        assert sorted(numbers(table)) == sorted(live)
        assert sum(entry.row_count for entry in table.entries()) == len(live)


def test_whole_files_are_dropped_and_the_rest_keep_their_age(catalog, tmp_path):
    table = catalog(grace=0).table("db", "t")
    before = table.append(rows(range(30)))
    assert table.delete(START + HOUR - STEP, START + 2 * HOUR) == 10
    after = table.entries()
    assert [entry.path for entry in after[1:]] == [entry.path for entry in before[2:]]
    assert (after[0].row_count, after[0].max_time) == (8, START + 7 * STEP)
    assert after[0].chunk_time == after[1].chunk_time
    assert len(data_files(tmp_path)) == 5
    table.maintain()
    assert data_files(tmp_path) == sorted(map(table.locate, after))


def test_a_slip_in_a_name_is_no_empty_table(catalog):
    catalog().table("web", "clicks").append(tagged(range(3)))
    for names in ("web", "click"), ("web", "Clicks"), ("wbe", "clicks"):
        with pytest.raises(ArgumentError, match=r"it has \['web.clicks'\]"):
            catalog().table(*names).read()
        with pytest.raises(ArgumentError, match="has no table"):
            catalog().table(*names).lookup("id", 1)
    for yet_to_come in "views", "clicks2":
        assert len(catalog().table("web", yet_to_come).read()) == 0


def test_times_in_a_coarser_unit_are_not_filed_under_1970(catalog):
    table = catalog().table("db", "t")
    for scale, unit in (10**9, "seconds"), (10**6, "milliseconds"), (1000, "microseconds"):
        with pytest.raises(ArgumentError, match=f"counts {unit}"):
            table.append({"time": [START // scale]})
    assert not table.entries()
    table.append({"time": [5]})
    assert table.append({"time": [START // 10**9]})


def test_bad_calls_change_nothing(catalog):
    table = catalog().table("db", "t")
    table.append(tagged(range(9)))
    for mistyped in catalog().table("db", "tt"), catalog().table("d", "t"):
        with pytest.raises(ArgumentError, match=r"has no table .* it has \['db.t'\]"):
            mistyped.delete(column="id", keys=1)
        for on in None, "id":
            with pytest.raises(ArgumentError, match="has no table"):
                bs.join({"id": [1]}, mistyped, on)
    for scale, unit in (10**9, "seconds"), (10**6, "milliseconds"), (1000, "microseconds"):
        for call in table.delete, table.read, table.query:
            with pytest.raises(ArgumentError, match=f"counts {unit}"):
                call(after=START // scale)
    with pytest.raises(ArgumentError, match="spells a date"):
        table.read(before=20250411)
    for arguments, error in [
        *(
            ({"after": early}, ArgumentError)
            for early in (2026, 202504, np.datetime64(10**9, "ms"))
        ),
        ({}, ArgumentError),
        ({"keys": [1]}, ArgumentError),
        ({"column": "id", "after": START}, ArgumentError),
        ({"column": "idd", "keys": [1]}, ColumnError),
        ({"column": "id", "keys": ["1"]}, TypeError),
        ({"column": ("id", "tag"), "keys": ([1, 2], ["a", "b", "c"])}, ArgumentError),
        ({"column": ("id", "tag"), "keys": (1, "a", 2)}, ArgumentError),
        ({"before": "2025-04-11"}, TypeError),
        ({"after": "id", "before": [1]}, TypeError),
    ]:
        with pytest.raises(error):
            table.delete(**arguments)
    assert table.delete(column="id", keys=[]) == table.delete(START + HOUR, START) == 0
    assert numbers(table) == list(range(9))


@pytest.mark.parametrize("manage", [False, True])
def test_a_registered_file_is_left_as_it_is_and_brings_no_row_back(catalog, tmp_path, manage):
    paths = [tmp_path / f"theirs/region={name}/f.parquet" for name in ("eu", "us")]
    for at, path in enumerate(paths):
        path.parent.mkdir(parents=True)
        pq.write_table(rows(range(20 * at, 20 * at + 20)), path)
    texts, table = [path.read_bytes() for path in paths], catalog(grace=0).table("db", "t")
    table.register(tmp_path / "theirs", manage)
    assert table.delete(column="id", keys=3, before=START + 19 * STEP) == 2
    assert table.delete(column="region", keys="us") == 20
    table.maintain()
    assert table.register(tmp_path / "theirs", manage) == []
    assert numbers(table) == [n for n in range(20) if n % 10 != 3]
    assert set(table.read()["region"]) == {"eu"}
    assert [path.read_bytes() for path in paths] == texts


def test_a_registered_file_that_changed_stops_a_delete(catalog, tmp_path):
    pq.write_table(rows([1, 2]), path := tmp_path / "f.parquet")
    table = catalog().table("db", "t")
    table.register(path)
    pq.write_table(rows([1, 2, 300]), path)
    with pytest.raises(bs.FileChangedError, match="register it again"):
        table.delete(before=START + HOUR)


def test_a_merge_under_way_loses_and_one_that_came_first_is_searched(
    catalog, monkeypatch, tmp_path
):
    table, other = (catalog(**EAGER).table("db", "t") for _ in "12")
    for part in [0, 1], [2, 3]:
        table.append(rows(part))
    plan = other.plan_merge()
    assert table.delete(column="n", keys=0) == 1
    with pytest.raises(bs.catalog.ConflictError):
        other.finish(plan, plan.inputs[0]._replace(path=plan.path))
    commit = deleting.Deletion._commit

    def after_a_merge(self, touched):
        monkeypatch.setattr(deleting.Deletion, "_commit", commit)
        assert other.maintain()
        commit(self, touched)

    monkeypatch.setattr(deleting.Deletion, "_commit", after_a_merge)
    assert table.delete(column="n", keys=2) == 1
    table.maintain()
    assert numbers(table) == [1, 3]
    assert data_files(tmp_path) == list(map(table.locate, table.entries()))


def test_beside_appends_merges_and_other_deletes(catalog):
    table, stop, counts = catalog(**EAGER).table("db", "t"), threading.Event(), []
    table.append(rows(range(40), MINUTE))
    appended = list(range(40))

    def churn():
        own = catalog(**EAGER).table("db", "t")
        while not stop.is_set():
            own.append(rows([len(appended)], MINUTE // 100))
            appended.append(len(appended))
            own.maintain()

    def delete_each():
        own = catalog(**EAGER).table("db", "t")
        for n in range(0, 40, 2):
            counts.append(own.delete(column="n", keys=n))
            counts.append(100 * len(own.lookup("n", range(0, n + 1, 2))))

    threads = [threading.Thread(target=work) for work in (churn, delete_each, delete_each)]
    for thread in threads:
        thread.start()
    for thread in threads[1:]:
        thread.join()
    stop.set()
    threads[0].join()
    assert (len(counts), sum(counts)) == (80, 20)
    assert sorted(numbers(table)) == [n for n in appended if n % 2 or n >= 40]


def delete_in_turn(root, index, first, receipts):
    table = bs.catalog.open(root, index=index).table("db", "t")
    with open(receipts, "ab", buffering=0) as file:
        for key in itertools.count(first):
            table.delete(column="pair", keys=key)
            file.write(b"%d\n" % key)


def test_a_killed_delete_is_whole_or_absent(catalog, index, tmp_path):
    rng, table, receipts = (
        random.Random(3),
        catalog(grace=0).table("db", "t"),
        tmp_path / "receipts",
    )
    table.append(rows(range(4000), HOUR // 1000, pair=np.arange(4000) % 1000))  # in 4 files
    receipts.touch()
    for turn in range(10):
        process = started(delete_in_turn, tmp_path / "hot", index, 100 * turn, receipts)
        while turn == 9 and process.is_alive() and not receipts.read_text():  # on a busy machine
            time.sleep(0.01)
        time.sleep(0.05 + rng.random() * 0.2)
        process.kill()
        process.join()
        counts = np.bincount(table.read()["pair"], minlength=1000)
        assert set(counts) <= {0, 4}
        assert not counts[list(map(int, receipts.read_text().split()))].any()
    assert receipts.read_text()
    catalog(merge_levels=[]).table("db", "t").maintain()
    assert data_files(tmp_path) == sorted(map(table.locate, table.entries()))


def test_duckdb_and_polars_see_each_live_row_once(catalog, tmp_path):
    table = catalog(merge_levels=[(0, 1 << 20)]).table("db", "t")
    table.append(rows(range(0, 30, 2)))
    table.append(tagged(range(1, 30, 2)))
    table.append(rows([30]), format="arrow")
    table.maintain()
    (folder := tmp_path / "theirs/tag=x").mkdir(parents=True)
    pq.write_table(rows([31]), folder / "old.parquet")
    rows([32]).to_pandas().set_index(pd.RangeIndex(32, 33, name="n")).drop(columns="n").to_parquet(
        folder / "pandas.parquet"
    )
    table.register(folder)
    table.delete(column="n", keys=7)
    for times in (None, None), (START + 3 * STEP, START + 31 * STEP), (START - HOUR, START - 1):
        expected, events = pa.table(table.read(*times)), table.to_arrow_dataset(*times)
        assert events.to_table().sort_by("n").to_pylist() == expected.to_pylist()
        late = [row["n"] for row in expected.to_pylist() if row["id"] < 5]
        found = duckdb.from_arrow(events).filter("id < 5").order("n").select("n").fetchall()
        assert [n for (n,) in found] == late
        frame = pl.scan_pyarrow_dataset(events).filter(pl.col("id") < 5).sort("n").collect()
        assert frame["n"].to_list() == late


def test_a_join_on_several_columns(catalog):
    table = catalog().table("db", "t", key="id")
    table.append(right := tagged(range(200)))
    left = pd.DataFrame({"tag": ["a", "c", None, "z", "a"], "id": [3, 3, 1, 1, 3]})
    joined = bs.join(left, table, ["tag", "id"], how="inner", columns="n")
    expected = left.dropna().merge(right.to_pandas(), on=["tag", "id"])
    assert joined.n.tolist() == expected.n.tolist()


def test_commands(catalog, index, tmp_path, capsys):
    catalog().table("db", "t").append(tagged(range(20)))

    def run(verb, *words):
        return main(["catalog", verb, str(tmp_path / "hot"), "db.t", *words]), capsys.readouterr()

    assert run("lookup", "id,tag", "3,a", "3,b", "-c", "n")[1].out == "n\n3\n13\n"
    assert run("lookup", "id", "3", "-c", "n", "--after", "2025-04-10T01:00Z")[1].out == "n\n13\n"
    assert run("delete")[0] == run("delete", "id")[0] == 2
    assert run("delete", "", "3", "--before", "2025-04-10T01:00Z")[0] == 2
    assert run("delete", "id,tag", "3,b") == (0, ("rows\n1\n", ""))
    assert run("delete", "id", "99")[0] == 1
    assert run("delete", "--before", "2025-04-10T01:00Z")[1].out == "rows\n9\n"
    assert run("read", "-c", "n")[1].out.split()[1:] == [str(n) for n in range(9, 20) if n != 13]
