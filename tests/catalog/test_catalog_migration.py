"""Catalogs that version 01041c3 stored, which have no settings. See stored/make_catalogs.py."""

import json
import os
import shutil
import tarfile
from contextlib import suppress
from pathlib import Path

import pytest
from catalogs import rows, snapshot

import binsearch as bs
from binsearch.errors import ArgumentError, NoFilesError

CENTURY = 36500 * 86400
HOT, COLD = ("hot", "lake/hot", CENTURY), ("cold", "lake/cold", CENTURY)
AT_ONCE = {"merge_levels": [(0, 1 << 30)], "grace": 0}
ROWS = [1, 2, 3, 4, 5]


@pytest.fixture(autouse=True)
def old_catalog(index, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tarfile.open(Path(__file__).parents[1] / "stored/catalogs-01041c3.tar.xz") as archive:
        archive.extractall("stored")
    os.rename("stored/redis" if index else "stored/json", "lake")
    if index:
        client, prefix = request.getfixturevalue("redis").client, index.rpartition("=")[2]
        text = Path("stored/keys.json").read_text().replace("{root}", os.path.realpath("lake"))
        for old_key, (type, value) in json.loads(text).items():
            key = old_key.replace("binsearch", prefix, 1)
            if type == "hash":
                client.hset(key, mapping=value)
            elif type == "set":
                client.sadd(key, *value)
            else:
                (client.zadd if type == "zset" else client.set)(key, value)
    shutil.rmtree("stored")


def table_in(root=None, **options):
    return bs.catalog.open(root, **options).table("db", "t")


def numbers(table):
    return table.read()["n"].tolist()


def test_it_opens_whole_and_gains_its_settings_with_a_write(index, tmp_path):
    before = snapshot(tmp_path)
    opened = bs.catalog.open("lake", index=index, layers=[HOT, COLD], merge_levels=[])
    table = opened.table("db", "t")
    assert (numbers(table), table.checkpoints) == (ROWS, {"at": b"5"})
    assert dict(opened.kv) == {"greeting": b"hello"} and snapshot(tmp_path) == before
    table.append(rows([6]))
    os.rename("lake", "moved")
    assert "merge" not in {plan.kind for plan in table_in("moved").maintain()}
    assert numbers(table_in("moved")) == [*ROWS, 6]


@pytest.mark.parametrize(
    "mistake",
    [
        {"layers": None},
        {"root": None},
        {"index": None},
        {"root": "lakes"},
        {"root": "lakes", "layers": None},
        {"root": "lake/hot", "layers": None},
        {"root": None, "layers": [COLD]},
        {"layers": [("hot", "lake/hot", 1)]},
        {"layers": [COLD, ("hot", "lake/hot", 1)]},
        {"layers": [HOT, ("cold", "lake/cold", 1)]},
        {"layers": [HOT, ("cold", "lake/colt", 1)]},
        {"layers": [("hot", "lake/hut", 1), COLD]},
        {"layers": [HOT, ("cool", "lake/cold", 1)]},
    ],
    ids=str,
)
def test_a_first_opener_with_a_mistake_loses_nothing(index, mistake, wait):
    right = {"root": "lake", "index": index, "layers": [HOT, COLD], "durable": False}
    wrong, expected = right | AT_ONCE | mistake, list(ROWS)
    is_another_catalog = not index and mistake == {"root": "lakes", "layers": None}
    with suppress(bs.Error, FileNotFoundError):
        assert is_another_catalog or numbers(table_in(**wrong)) == ROWS
    with suppress(ArgumentError, NoFilesError):
        table_in(**wrong).append(rows([6]))
        expected += [6] * (not is_another_catalog)
    for _ in range(2):
        with suppress(ArgumentError):
            bs.catalog.open(**wrong).configure(grace=0)
        with suppress(bs.Error, FileNotFoundError):
            table_in(**wrong).maintain()
        wait(7200)
    assert numbers(table_in(**right)) == expected
    bs.catalog.open(**right).configure(right["layers"])
    assert numbers(table_in("lake")) == expected
    assert bs.catalog.open("lake").kv["greeting"] == b"hello"
    with pytest.raises(ArgumentError, match="layers="):
        table_in(layers=[COLD, HOT])


def test_nothing_expires_until_the_layers_are_confirmed(index):
    layers = [HOT, ("cold", "lake/cold", 1)]
    opened = bs.catalog.open("lake", index=index, layers=layers, **AT_ONCE)
    table = opened.table("db", "t")
    for use in table.maintain, table.plan_move:
        with pytest.raises(ArgumentError, match="would expire.*configure"):
            use()
    assert numbers(table) == ROWS and len(table.entries()) < 5  # the merges were done


def test_configure_needs_no_other_options(index, wait):
    bs.catalog.open("lake", index=index).configure([HOT, ("cold", "lake/cold", 1)], [])
    table_in("lake").maintain()
    assert numbers(table_in("lake")) == [3, 4, 5]


def test_another_redis_is_refused(redis, tmp_path):
    before = snapshot(tmp_path)
    opened = bs.catalog.open("lake", index=f"{redis.url}?prefix=mistyped", layers=[HOT, COLD])
    for use in opened.table("db", "t").read, lambda: opened.table("db", "u").append(rows([1])):
        with pytest.raises(ArgumentError, match="index="):
            use()
    assert snapshot(tmp_path) == before


def test_an_index_that_was_imported_deletes_nothing(index, redis):
    """As that version left it: both indexes list the files, and nothing says which is in use."""
    prefix = os.urandom(8).hex()
    old = {"root": "lake", "index": index, "layers": [HOT, COLD]}
    new = old | {"index": f"{redis.url}?prefix={prefix}"}
    bs.catalog.copy(bs.catalog.open(**old), bs.catalog.open(**new))
    table_in(**new).append(rows([6]))
    redis.client.delete(f"{prefix}:settings")
    for path in Path("lake").rglob("_catalog.json*"):
        path.unlink()
    stale = bs.catalog.open(**old, **AT_ONCE)
    for use in stale.table("db", "t").maintain, lambda: stale.configure([HOT, COLD]):
        with pytest.raises(ArgumentError, match="index="):
            use()
    bs.catalog.open(**new).configure([HOT, COLD])
    assert numbers(table_in("lake")) == [*ROWS, 6]
