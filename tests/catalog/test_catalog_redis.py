"""The Redis backend on real servers. A number in a name is that of a fault of GigAPI's."""

import json
import subprocess
import threading
import traceback

import pytest
from catalogs import entry, merged, names
from redis_server import free_port, losing_replies

import binsearch as bs
from binsearch.catalog import ServerError, UnknownOutcomeError
from binsearch.cli import main

SECRET = "".join(["hun", "ter2"])


@pytest.fixture
def server(start_redis):
    with start_redis() as started:
        yield started


def table_at(url, **options):
    return bs.catalog.open(index=url, **options).table("db", "t")


def test_21_a_flushed_script_cache_a_dropped_connection_and_a_restart(server):
    table = table_at(server.url)
    table.commit([entry("a")])
    server.client.script_flush()
    table.commit([entry("b")])
    server.client.client_kill_filter(_type="normal")
    table.commit([entry("c")])
    server.kill()
    restart = threading.Timer(0.2, server.start)
    restart.start()
    table.commit([entry("d")])
    restart.join()
    assert names(table_at(server.url).entries()) == list("abcd")


def test_16_a_commit_that_is_sent_again_counts_once(server):
    losses = []
    with losing_replies(
        server, lambda sent: b":commit:" in sent and losses and losses.pop()
    ) as url:
        table = table_at(url, merge_levels=[(0, 100)])
        table.commit([entry("a", row_count=1), entry("b", row_count=1)])
        losses += [True] * 3
        plan = table.plan_merge()
        losses += [True] * 3
        table.finish(plan, merged(plan))
        assert not losses and [each.row_count for each in table.entries()] == [2]


def test_an_outcome_that_cannot_be_learned(server):
    with (
        losing_replies(server, lambda sent: b":commit:" in sent) as url,
        pytest.raises(UnknownOutcomeError, match="unknown"),
    ):
        table_at(f"{url}?retry_seconds=0.1").commit([entry("a")])
    server.kill()
    opened = bs.catalog.open(index=f"{server.url}?retry_seconds=0")
    for use in lambda: opened.table("db", "t").commit([entry("a")]), lambda: opened.kv.get("k"):
        with pytest.raises(ServerError) as raised:
            use()
        assert raised.type is ServerError


@pytest.mark.parametrize("setting", [("appendonly", "no"), ("maxmemory-policy", "allkeys-lru")])
def test_a_server_that_could_lose_writes_is_refused(server, setting):
    server.client.config_set(*setting)
    opened = bs.catalog.open(index=server.url)
    for write in (
        lambda: opened.table("db", "t").commit([entry("a")]),
        lambda: opened.kv.update(k=b""),
    ):
        with pytest.raises(ValueError, match=f"{setting[0]}.*durable=False"):
            write()
    assert server.client.keys() == []
    table_at(server.url, durable=False).commit([entry("a")])
    assert names(opened.table("db", "t").entries()) == ["a"]


def test_a_deleted_key_is_no_shorter_answer(server):
    table_at(server.url).commit([entry("a")])
    server.client.delete(*server.client.keys("*:log:*"))
    with pytest.raises(ServerError, match="deleted"):
        table_at(server.url).entries()


def test_22_tls_users_and_passwords(start_redis, program, tmp_path):
    key, certificate, port = tmp_path / "key", tmp_path / "certificate", free_port()
    command = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [program("openssl"), *command.split(), "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    options = ["--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key]
    options += ["--tls-auth-clients", "no", "--requirepass", SECRET]
    with start_redis(
        *options,
        "--user",
        "app",
        "on",
        f">a/{SECRET}",
        "~binsearch:*",
        "+@all",
        "-@dangerous",
        "+info",
    ):
        trusted = f"{port}/0?ssl_ca_certs={certificate}"
        table_at(f"rediss://:{SECRET}@127.0.0.1:{trusted}").commit([entry("a")])
        opened = bs.catalog.open(index=f"rediss://app:a%2F{SECRET}@127.0.0.1:{trusted}")
        assert names(opened.table("db", "t").entries()) == ["a"]
        assert SECRET not in repr([opened, opened.table("db", "t"), opened.kv])
        for url, cause in [
            (f"rediss://:{SECRET}@127.0.0.1:{port}", "certificate"),
            (f"rediss://:{SECRET}@localhost:{trusted}", "certificate"),
            (f"rediss://app:{SECRET}@127.0.0.1:{trusted}", "password"),
            (f"redis://app:{SECRET}/a@127.0.0.1:{port}", "malformed"),
            (f"redis://app:{SECRET}#a@127.0.0.1:{port}", "malformed"),
            (f"redis://app:[{SECRET}@127.0.0.1:{port}", "malformed"),
            (f"http://app:{SECRET}@127.0.0.1:{port}", "scheme"),
        ]:
            with pytest.raises(bs.Error, match=cause) as raised:
                table_at(url).entries()
            assert SECRET not in "".join(traceback.format_exception(raised.value))


def test_a_catalog_moves_between_the_backends(server, tmp_path, capsys):
    one, two = (bs.catalog.open(tmp_path / name, grace=0) for name in "12")
    table = one.table("db", "t", key="id")
    table.commit(
        [entry("a", min={"v": 2**64}), entry("b", 30), entry("c")], [entry("c")], {"at": b"1"}
    )
    one.kv["k"] = b"v"
    for source, target in [(tmp_path / "1", server.url), *[(server.url, tmp_path / "2")] * 2]:
        assert main(["catalog", "import", str(source), str(target)]) == 0
        assert capsys.readouterr().out == "table,files\ndb.t,2\n"
    copied = two.table("db", "t")
    assert (copied.entries(), copied.checkpoints, two.kv) == (table.entries(), {"at": b"1"}, one.kv)
    assert names(copied.plan_drop().inputs) == ["c"]
    copied.commit([entry("more")])
    with pytest.raises(bs.catalog.ConflictError, match="more"):
        bs.catalog.copy(one, two)


def test_the_layout_of_gigapi_is_imported(server):
    given = entry("a", size_bytes=10**14, chunk_time=2**60 + 1, layer="hot", min={"v": 1}, max={})
    item = dict(zip(given._fields[:10], given)) | {"database": "a:b", "table": "c"}
    item |= {f"str_{name}": str(item[name]) for name in ("min_time", "max_time", "chunk_time")}
    item |= {"min_time": 0, "max_time": 0, "size_bytes": 1e14, "max": {"v": 1.2345678901234e18}}
    server.client.hset("files:a:b:c:date=2025-04-10", given.path, json.dumps(item))
    server.client.rpush(
        "drop:a:b:c:hot::idle", json.dumps(item | {"path": entry("b").path, "time_s": 1.5})
    )
    server.client.set("greeting", "hello")
    opened = bs.catalog.open(index=server.url)
    for _ in range(2):
        assert bs.catalog.import_gigapi(server.url, opened) == {("a:b", "c"): 1}
    assert opened.table("a:b", "c").entries() == [given] and dict(opened.kv) == {
        "greeting": b"hello"
    }
    assert names(opened.table("a:b", "c").plan_drop().inputs) == ["b"]


def test_the_redis_sample_of_gigapi(server, shared, tmp_path):
    for key, stored in json.loads((shared / "catalog/redis-dump.json").read_text()).items():
        if stored["type"] == "hash":
            server.client.hset(key, mapping=stored["value"])
        elif stored["type"] == "list":
            server.client.rpush(key, *stored["value"])
        else:
            server.client.set(key, stored["value"])
    layers = [f"--layer={name}={tmp_path / name}" for name in ("hot", "cold")]
    assert main(["catalog", "import", server.url, str(tmp_path), *layers]) == 0
    imported, original = (
        bs.catalog.open(root, layers=[(name, root / name) for name in ("hot", "cold")])
        for root in (tmp_path, shared / "catalog/json")
    )
    assert (
        imported.table("mydb", "weather").entries() == original.table("mydb", "weather").entries()
    )
    assert imported.kv == original.kv
