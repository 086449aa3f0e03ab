"""maintain: alone, killed, from several processes, and on a Dask cluster."""

import os
import pickle
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from catalogs import HOUR, MINUTE, SECOND, START, data_files, folder, rows, started

import binsearch as bs
from binsearch.catalog.rows import journal as _journal
from binsearch.catalog.rows import ordering

AT_ONCE = {"merge_levels": [(0, 1 << 30)] * 3, "grace": 0}


def fill(table, parts=4, count=120, step=MINUTE):
    for part in range(parts):
        table.append(rows(range(part, count, parts), step))


def assert_tidy(table, root, count):
    assert table.read()["n"].tolist() == list(range(count))
    assert sorted(map(table.locate, table.entries())) == data_files(root)


def test_merging_moving_expiring_and_dropping(catalog, tmp_path, wait):
    table = catalog(1000, 10_000).table("db", "t", key="id")
    fill(table)
    stranger = tmp_path / "hot/db/t/data" / folder(0) / "stranger.1.parquet"
    stranger.touch()
    assert table.maintain() == []
    wait(11)
    before = table.entries(), data_files(tmp_path)
    assert [len(plan.inputs) for plan in table.maintain(dry_run=True)] == [4, 4]
    assert (table.entries(), data_files(tmp_path)) == before
    for seconds, kinds, files in [(0, {"merge"}, 10), (1001, {"move"}, 12), (3601, {"drop"}, 2)]:
        wait(seconds)
        assert {plan.kind for plan in table.maintain()} == kinds
        assert table.read()["n"].tolist() == list(range(120))
        assert len(data_files(tmp_path)) == files + 1
    for each in table.entries():
        file = bs.open(table.locate(each))
        assert (each.layer, file.key, file.count(3), each.max["id"]) == ("cold", "id", 6, 9)
    for seconds in 10_000, 3601:
        wait(seconds)
        table.maintain()
    assert len(table.read()) == 0 and data_files(tmp_path) == [str(stranger)]


@pytest.mark.parametrize("spread", [3, 10**6, None])
def test_sorting_past_memory(tmp_path, monkeypatch, spread):
    monkeypatch.setattr(ordering, "MEMORY", 4000)
    rng = np.random.default_rng(3)
    keys = rng.integers(0, spread, 3000) if spread else np.arange(3000) % 1000
    table = pa.table({"k": pa.array(keys, mask=rng.random(3000) < 0.05), "n": range(3000)})
    parts = [table.take(np.arange(start, start + 100)) for start in range(0, 3000, 100)]
    merged = list(ordering.sorted_rows(parts, ["k"], tmp_path))
    assert len(merged) > 10 and pa.concat_tables(merged).equals(table.sort_by("k"))


def test_a_damaged_file_stops_only_its_own_merge(catalog, tmp_path):
    table = catalog(**AT_ONCE).table("db", "t")
    fill(table)
    path = tmp_path / table.locate(table.entries()[0])
    saved = path.read_bytes()
    path.write_bytes(saved[:100])
    with pytest.raises(bs.FormatError, match=path.name):
        table.maintain()
    assert len(table.entries()) == 5
    path.write_bytes(saved)
    table.maintain()
    assert_tidy(table, tmp_path, 120)


def test_nothing_is_changed_through_a_link_that_leaves_the_root(catalog, tmp_path):
    table = catalog(**AT_ONCE).table("db", "t")
    fill(table, count=8)
    inside = tmp_path / "hot/db/t/data" / folder(0)
    inside.rename(tmp_path / "outside")
    inside.symlink_to(tmp_path / "outside")
    table.commit(remove=table.entries()[:1])
    before = sorted(os.listdir(inside))
    with pytest.raises(ValueError, match="outside"):
        table.maintain()
    assert sorted(os.listdir(inside)) == before


def churn(root, index):
    layers = [("hot", root / "hot", 0.3), ("cold", root / "cold")]
    table = bs.catalog.open(layers=layers, index=index, **AT_ONCE).table("db", "t")
    while True:
        table.maintain()


def test_kills_and_several_processes(catalog, index, tmp_path):
    chance = random.Random(7)
    table, workers = catalog(0.3, None, **AT_ONCE).table("db", "t"), []
    try:
        for number in range(40):
            table.append(
                rows(range(number * 12, number * 12 + 12), HOUR // 2).set_column(
                    0,
                    "time",
                    pa.array(START + np.arange(12) * HOUR // 2 + number, pa.timestamp("ns")),
                )
            )
            workers.append(started(churn, tmp_path, index))
            time.sleep(chance.random() * 0.1)
            if len(workers) > 2:
                victim = workers.pop(chance.randrange(3))
                assert victim.is_alive()
                victim.kill()
                victim.join()
            assert sorted(table.read()["n"]) == list(range(number * 12 + 12))
        deadline = time.monotonic() + 120
        while len(table.entries()) >= 240:  # the workers, and not the call below, merge something
            assert time.monotonic() < deadline
            time.sleep(0.05)
    finally:
        for worker in workers:
            worker.kill()
            worker.join()
    table.maintain()
    assert sorted(table.read()["n"]) == list(range(480))
    assert sorted(map(table.locate, table.entries())) == data_files(tmp_path)


def test_slow_work_keeps_its_lease_and_tasks_carry_no_rows(catalog, tmp_path):
    table, sizes = catalog(lease=0.6, **AT_ONCE).table("db", "t"), []
    fill(table, 2, 50_000, SECOND // 100)

    class Slow(ThreadPoolExecutor):
        def submit(self, work, task):
            sizes.append(len(pickle.dumps(task)))
            return super().submit(
                lambda: time.sleep(1.5) or rivals.append(table.plan_merge()) or work(task)
            )

    rivals = []
    with Slow() as executor:
        table.maintain(executor=executor)
        assert len(table.lookup("n", [5, *range(10**6, 10**6 + 9999)], executor=executor)) == 1
    assert rivals == [None, None] and max(sizes) < 3000
    assert_tidy(table, tmp_path, 50_000)


def die_in_the_first_merge(marker):
    """Runs on each worker. The one that first has a merged file half written is killed."""
    from binsearch.catalog.rows.measuring import Measure

    add = Measure.add

    def add_or_die(self, table):
        try:
            os.mkdir(marker)
        except FileExistsError:
            return add(self, table)
        os.kill(os.getpid(), signal.SIGKILL)

    Measure.add = add_or_die


def test_a_dask_cluster_that_loses_a_worker(redis, tmp_path):
    import distributed

    opened = bs.catalog.open(tmp_path / "hot", index=f"{redis.url}?prefix=dask", **AT_ONCE)
    table = opened.table("db", "t")
    fill(table, count=400)
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    options |= {"host": "127.0.0.1", "local_directory": str(tmp_path / "dask")}
    options |= {"scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        client.run(die_in_the_first_merge, str(tmp_path / "killed"))
        table.maintain(executor=client.get_executor())
        assert (tmp_path / "killed").exists() and len(table.entries()) == 7
        assert_tidy(table, tmp_path / "hot", 400)
        found = table.lookup("id", [3, 77], executor=client.get_executor())
        assert found["n"].tolist() == list(range(3, 400, 10))
        table.append(rows([400], MINUTE, later=[2**60 + 1]))
        frame = table.to_dask(after=START + 90 * MINUTE)
        assert frame.npartitions == 6 and frame["n"].sum().compute() == sum(range(90, 401))
        assert frame.compute()["later"].dropna().tolist() == [2**60 + 1]
        assert len(table.to_dask(before=0).compute()) == 0


def test_a_file_that_a_live_entry_names_is_not_dropped(catalog, tmp_path):
    table, path = catalog(grace=0).table("db", "t"), tmp_path / "hot/mine.parquet"
    own = table.append(rows([1]))[0]
    twin = own._replace(path=own.path + "-twin", source=table.locate(own))
    table.commit([twin], [twin])
    table.maintain()
    table.commit([twin], [own])
    pq.write_table(rows([2]), path)
    table.commit(remove=table.register(path, manage=True))
    pq.write_table(rows([100]), path)
    table.register(path)
    table.maintain()
    assert table.read()["n"].tolist() == [1, 100]
    table.commit(remove=table.entries())
    table.maintain()
    assert path.exists() and data_files(tmp_path) == []


@pytest.mark.parametrize("is_merged_first", [False, True])
def test_a_managed_file_that_was_rewritten_is_kept(catalog, tmp_path, wait, is_merged_first):
    table = catalog(merge_levels=[(0, 1 << 30)]).table("db", "t")
    table.append(rows([0]), format="arrow")
    path = tmp_path / "hot/mine.arrow"
    bs.write(path, rows([1, 2]))
    table.register(path, manage=True)
    assert not is_merged_first or table.maintain()
    bs.write(path, rows([3, 4]))  # of the same size
    os.utime(path, (1, 1))
    wait(7200)
    table.maintain()
    assert bs.column(path, "n").tolist() == [3, 4]
    assert table.lookup("n", [1, 3])["n"].tolist() == [1 if is_merged_first else 3]
    if is_merged_first:
        with pytest.raises(bs.FileChangedError, match="merged"):
            table.register(path, manage=True)


def append_and_stall(root, index, is_committed, stalled):
    def stall(*_):
        stalled.touch()
        time.sleep(120)

    setattr(_journal.Journal, "close" if is_committed else "confirm", stall)
    bs.catalog.open(root, index=index).table("db", "t").append(rows([1, 20]))


@pytest.mark.parametrize("is_committed", [False, True])
def test_the_files_of_a_killed_append_are_cleared_away(catalog, index, tmp_path, is_committed):
    table, stalled = catalog().table("db", "t"), tmp_path / "stalled"
    writer = started(append_and_stall, tmp_path / "hot", index, is_committed, stalled)
    while not stalled.exists():
        assert writer.is_alive()
        time.sleep(0.01)
    table.maintain()
    assert len(data_files(tmp_path)) == 2
    writer.kill()
    writer.join()
    table.maintain()
    assert len(data_files(tmp_path)) == len(table.entries()) == 2 * is_committed
    assert not list(tmp_path.rglob(".appending-*"))


def test_an_append_that_was_given_up_for_dead_commits_nothing(catalog, tmp_path, wait, monkeypatch):
    table, confirm = catalog().table("db", "t"), _journal.Journal.confirm

    def after_two_days(journal):
        wait(2 * 86400)
        table.maintain()
        confirm(journal)

    monkeypatch.setattr(_journal.Journal, "confirm", after_two_days)
    with pytest.raises(bs.catalog.ConflictError, match="stood still"):
        table.append(rows([1]))
    assert table.entries() == data_files(tmp_path) == []
