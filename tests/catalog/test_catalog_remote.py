"""Layers and registered files in a real object store."""

import itertools
import os
import random
import shutil
import time
import uuid

import duckdb
import pyarrow as pa
import pytest
from catalogs import HOUR, START, data_files, rows, started
from distributed import Client, LocalCluster
from stores import BUCKET, PASSWORD, Relay, variables

import binsearch as bs
from binsearch.catalog import Layer
from binsearch.cli import main
from binsearch.errors import ArgumentError, NoFilesError

EAGER = {"merge_levels": [(0, 1 << 20)] * 3, "grace": 0}


def numbers(table):
    return table.read(columns="n")["n"].tolist()


def objects(minio, prefix):
    return [url for url in minio.urls(prefix) if not url.endswith("_catalog.json")]


@pytest.fixture
def in_redis(redis):
    return f"{redis.url}?prefix={uuid.uuid4().hex}"


def test_files_move_merge_and_expire_there(index, tmp_path, bucket, minio, wait):
    layers = [Layer("hot", tmp_path / "hot", 100), Layer("cold", bucket, 1000)]
    table = bs.catalog.open(index=index, layers=layers, **EAGER).table("db", "t")
    for part in range(0, 20, 2), range(1, 20, 2):
        table.append(rows(part))
    wait(101)
    table = bs.catalog.open(tmp_path / "hot").table("db", "t")
    assert {plan.kind for plan in table.maintain()} == {"move", "merge", "drop"}
    assert (data_files(tmp_path), numbers(table)) == ([], list(range(20)))
    assert objects(minio, bucket) == sorted(map(table.locate, table.entries()))
    assert table.lookup("id", 3)["n"].tolist() == [3, 13]
    assert duckdb.from_arrow(table.to_arrow_dataset()).sum("n").fetchall() == [(190,)]
    wait(1001)
    table.maintain()
    assert objects(minio, bucket) == numbers(table) == []


def test_a_local_root_may_hold_just_the_index(tmp_path, bucket, minio):
    bs.catalog.open(tmp_path / "a", layers=[Layer("s3", bucket)]).table("db", "t").append(rows([1]))
    os.rename(tmp_path / "a", tmp_path / "b")
    catalog = bs.catalog.open(tmp_path / "b")
    catalog.table("db", "t").append(rows([2]))
    assert (catalog.databases(), numbers(catalog.table("db", "t"))) == (["db"], [1, 2])
    assert (data_files(tmp_path), len(objects(minio, bucket))) == ([], 2)


def test_a_copy_cannot_change_the_originals_layer(tmp_path, bucket, minio):
    original = bs.catalog.open(tmp_path / "a", layers=[Layer("s3", bucket)], **EAGER).table(
        "db", "t"
    )
    for n in 1, 2:
        original.append(rows([n]))
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    copy, before = bs.catalog.open(tmp_path / "b").table("db", "t"), minio.urls(bucket)
    other = bs.catalog.open(tmp_path / "c", layers=[Layer("s3", bucket)]).table("db", "t")
    for change in copy.maintain, lambda: copy.append(rows([3])), lambda: other.append(rows([3])):
        with pytest.raises(ArgumentError, match="is a layer of the catalog in"):
            change()
    assert minio.urls(bucket) == before
    assert original.maintain()


def test_with_redis_nothing_is_local(in_redis, redis, minio, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url, options = f"s3://{BUCKET}/{uuid.uuid4().hex}", {"storage_options": minio.options}
    with pytest.raises(ArgumentError, match="give a Redis URL"):
        bs.catalog.open(url)
    bs.catalog.open(url, index=in_redis, **EAGER, **options).table("db", "t").append(rows([1]))
    catalog = bs.catalog.open(index=in_redis, **options)
    catalog.table("db", "t").append(rows([2]))
    catalog.configure([Layer("default", url, 1e-6), Layer("cold", f"{url}-cold")])
    catalog.table("db", "t").maintain()
    assert (objects(minio, url), numbers(catalog.table("db", "t"))) == ([], [1, 2])
    with pytest.raises(ArgumentError, match="has the layers"):
        bs.catalog.open(index=in_redis, layers=[Layer("cold", url)], **options).databases()
    with pytest.raises(ArgumentError, match="must keep its name"):
        catalog.configure([Layer("default", url)])
    successor = bs.catalog.open(index=f"{in_redis}2", **options)
    bs.catalog.copy(catalog, successor)
    assert successor.table("db", "t").delete(column="n", keys=1) == 1
    with pytest.raises(ArgumentError, match="is a layer of the catalog in"):
        catalog.table("db", "t").append(rows([3]))
    assert os.listdir() == []
    assert not any(
        PASSWORD.encode() in redis.client.get(key) for key in redis.client.keys("*:settings")
    )


def test_a_cluster_needs_no_shared_disk(in_redis, bucket, minio, tmp_path):
    layers = [Layer("hot", f"{bucket}/hot", 1e-6), Layer("cold", f"{bucket}/cold")]
    table = bs.catalog.open(index=in_redis, layers=layers, **EAGER).table("db", "t")
    for part in range(0, 40, 2), range(1, 40, 2):
        table.append(rows(part))
    elsewhere = variables(minio.endpoint) | {"BINSEARCH_CACHE_DIR": str(tmp_path / "worker")}
    with (
        LocalCluster(2, 1, host="127.0.0.1", dashboard_address=None, env=elsewhere) as cluster,
        Client(cluster) as client,
    ):
        assert {plan.kind for plan in table.maintain(executor=client)} == {"move", "merge", "drop"}
        assert table.lookup("id", 3, executor=client)["n"].tolist() == [3, 13, 23, 33]
        assert table.to_dask(START + HOUR).n.sum().compute() == sum(range(9, 40))
        assert os.getpid() not in client.run(os.getpid).values()
    assert objects(minio, bucket) == sorted(map(table.locate, table.entries()))


@pytest.mark.parametrize("count", [3, 140])
def test_registered_objects_are_watched(catalog, bucket, minio, count):
    for n in range(count):
        bs.write(f"{bucket}/region={n % 2}/{n}.parquet", rows([n]))
    table = catalog(**EAGER).table("db", "t")
    assert len(table.register(bucket)) == count
    assert table.maintain() == []
    assert pa.table(table.lookup("n", 2, ["n", "region"])).to_pylist() == [{"n": 2, "region": 0}]
    assert table.to_arrow_dataset().to_table()["region"].to_pylist() == [
        n % 2 for n in range(count)
    ]
    bs.write(f"{bucket}/region=1/1.parquet", rows([5000, 5001]))
    with pytest.raises(bs.FileChangedError, match="register it again"):
        table.lookup("n", 5000)
    table.register(f"{bucket}/region=1/1.parquet")
    assert table.delete(column="n", keys=5000) == 1
    assert numbers(table) == [0, *range(2, count), 5001]
    minio.store.delete(f"{bucket}/region=0/0.parquet".split("/", 3)[3])
    with pytest.raises(NoFilesError, match="vanished"):
        table.read()


def test_a_signed_link_is_not_registered(catalog, tmp_path, web):
    bs.write(tmp_path / "f.parquet", rows([1]))
    table, url = catalog().table("db", "t"), web.url(tmp_path / "f.parquet")
    with pytest.raises(ArgumentError, match="does not store"):
        table.register(f"{url}?token=SECRET")
    assert [entry.source for entry in table.register(url)] == [url]
    assert numbers(table) == [1]


def test_an_hour_of_small_files_takes_one_round_trip(in_redis, bucket, minio, monkeypatch):
    table = bs.catalog.open(bucket, index=in_redis).table("db", "t")
    for n in range(12):
        table.append(rows([n]))
    with Relay(minio.port, 0.2) as relay:
        monkeypatch.setenv("AWS_ENDPOINT_URL", relay.endpoint)
        opened = bs.catalog.open(index=in_redis).table("db", "t")
        assert len(opened.read(START, START + HOUR - 1)) == 9
        assert relay.tally()[:2] == (9, 1)


def work(root, index, environment, first, receipts):
    os.environ.update(environment)
    table = bs.catalog.open(root, index=index).table("db", "t")
    with open(receipts, "ab", buffering=0) as file:
        for n in itertools.count(first, 2):
            table.append(rows([n, n + 1], HOUR // 100).set_column(0, "time", rows([0, 9])["time"]))
            file.write(b"%d\n" % n)
            table.maintain()


@pytest.mark.parametrize("hot", ["folder", "bucket"])
def test_a_kill_loses_and_doubles_nothing(index, tmp_path, bucket, minio, hot):
    first = f"{bucket}/hot" if hot == "bucket" else tmp_path / "hot"
    layers = [Layer("hot", first, 1e-6), Layer("cold", f"{bucket}/cold")]
    root = None if index and hot == "bucket" else tmp_path / "hot"
    catalog = bs.catalog.open(root, index=index, layers=layers, **EAGER)
    catalog.configure()
    rng, table, receipts = random.Random(5), catalog.table("db", "t"), tmp_path / "receipts"
    table.append(rows([-2, -1]))
    receipts.touch()
    for turn in range(10):
        with Relay(minio.port) as relay:
            process = started(work, root, index, variables(relay.endpoint), 1000 * turn, receipts)
            requests = rng.randint(1, 40)  # after which it dies
            while len(relay.requests) < requests and process.is_alive():
                time.sleep(0.001)
            assert process.is_alive()
            process.kill()
            process.join()
        found = sorted(numbers(table))
        assert found == sorted({n // 2 * 2 + at for n in found for at in (0, 1)})
        assert set(map(int, receipts.read_text().split())) <= set(found)
    time.sleep(0.2)  # for a request that the store had whole
    table.maintain()
    assert (sorted(numbers(table)), data_files(tmp_path)) == (found, [])
    assert objects(minio, bucket) == sorted(map(table.locate, table.entries()))


def test_commands(tmp_path, bucket, minio, capsys):
    source = minio.put(f"{bucket}/in.csv", b"time,n\n2025-04-10T00:00:00Z,1\n")
    bs.write(f"{bucket}/theirs/f.parquet", rows([2]).select(["time", "n"]))
    root = str(tmp_path / "lake")
    assert main(["catalog", "append", root, "db.t", source, "--layer", f"s3={bucket}/lake,7d"]) == 0
    assert main(["catalog", "register", root, "db.t", f"{bucket}/theirs/"]) == 0
    assert main(["catalog", "append", root, "db.t", f"{bucket}/theirs/f.parquet"]) == 0
    capsys.readouterr()
    assert main(["catalog", "read", root, "db.t", "-c", "n"]) == 0
    assert capsys.readouterr().out == "n\n1\n2\n2\n"
