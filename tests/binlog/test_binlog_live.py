"""Reading from real servers, and following them."""

import signal
import subprocess
import sys
import time
import traceback
from contextlib import closing, contextmanager
from itertools import islice

import pyarrow as pa
import pytest
from server import PASSWORD, PRIVILEGES, USER, WITH_GTIDS

import binsearch as bs

SERVER_OPTIONS = WITH_GTIDS
TABLE = "USE app; CREATE TABLE t (id INT UNSIGNED PRIMARY KEY, v LONGTEXT);"
PATIENCE_SECONDS = 60


def inserts(first, stop):
    return "".join(f"INSERT INTO app.t VALUES ({key}, 'é');" for key in range(first, stop))


def wait_for(is_done):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not is_done():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(autouse=True)
def watchdog():
    """A follower that misses a change would wait for ever."""
    earlier = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("it waited too long"))
    signal.alarm(4 * PATIENCE_SECONDS)
    yield
    signal.alarm(0)
    signal.signal(signal.SIGALRM, earlier)


@contextmanager
def command(*arguments):
    words = [sys.executable, "-m", "binsearch", "binlog", *map(str, arguments)]
    with subprocess.Popen(
        words,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def exported(folder):
    with bs.catalog.open(folder) as catalog:
        table = catalog.table("app", "t")
        if not table.checkpoints:
            return []
        rows = pa.table(table.read()).sort_by(
            [(name, "ascending") for name in ("_file", "_position", "_row")]
        )
        return rows["id"].to_pylist()


def test_a_server_gives_what_its_files_hold(server):
    server.run(f"""{TABLE} {inserts(0, 50)} FLUSH BINARY LOGS; DELETE FROM t WHERE id < 5;
        SET GLOBAL max_allowed_packet = 67108864""")
    server.run("UPDATE app.t SET v = REPEAT('x', 17000000) WHERE id = 7")  # over a packet's size
    files, live = bs.binlog.open(server.data), bs.binlog.open(server.url)
    assert live.files == files.files
    assert live.end >= files.end  # MariaDB adds a checkpoint in its own time
    assert list(live.changes()) == list(files.changes())
    assert pa.table(live.transactions) == pa.table(files.transactions)
    assert bs.binlog.open(server.url, since=files.files[-1]).files == files.files[-1:]


def test_the_servers_definitions_serve_only_where_they_fit(server):
    server.run(f"""{TABLE} CREATE TABLE u (a INT, b INT, c INT); FLUSH BINARY LOGS;
        INSERT INTO t VALUES (4000000000, 'é'); INSERT INTO u VALUES (1, 2, 3);
        ALTER TABLE t RENAME COLUMN v TO w; ALTER TABLE u DROP a, ADD d INT""")
    log = bs.binlog.open(server.url, since="binlog.000002")
    assert next(log.changes("app.t")).new == {"id": 4000000000, "v": "é"}
    with pytest.warns(UserWarning, match=r"app\.u"):
        assert next(log.changes("app.u")).new == {"@1": 1, "@2": 2, "@3": 3}


@pytest.mark.parametrize("missing", PRIVILEGES)
def test_a_missing_privilege_is_named(server, missing):
    server.run(TABLE)
    url = server.add_user("weak", [each for each in PRIVILEGES if each != missing])
    with pytest.raises(bs.Error, match=f"needs the privilege {missing}"):
        bs.binlog.open(url)


def test_passwords_come_from_three_places_and_go_nowhere(server, tmp_path, monkeypatch):
    server.run(TABLE + inserts(0, 1))
    bare, options = server.url.replace(f":{PASSWORD}", ""), tmp_path / "my.cnf"
    for written in PASSWORD, f"'{PASSWORD}' # quoted", f"{PASSWORD} # bare":
        options.write_text(f"[client]\npassword={written}\n")
        assert bs.binlog.open(f"{bare}?option_file={options}").tables() == ["app.t"]
    monkeypatch.setenv("MYSQL_PWD", PASSWORD)
    assert bs.binlog.open(bare).tables() == ["app.t"]
    log = bs.binlog.open(server.url)
    shown = [repr(log), repr(log.table("app.t"))]
    with bs.catalog.open(tmp_path / "catalog") as catalog:
        log.append_to(catalog)
        shown.append(catalog.table("app", "t").checkpoints["binlog"].decode())
    for url in [
        server.url.replace(USER, "nobody"),
        server.url.replace("mysql:", "mysq:"),
        server.url + "x",
        server.url.replace("://", ":/"),
        server.url.removeprefix("mysql://"),
        server.url + "?ssl=1",
        [server.url, server.url],
    ]:
        with pytest.raises((bs.Error, OSError)) as raised:
            bs.binlog.open(url)
        shown += traceback.format_exception(raised.value)
    for mistake in "--schema", "--rows-only":
        with command("changes", server.data, mistake, server.url) as process:
            shown += process.communicate()
    assert PASSWORD not in "".join(shown)


def test_settings_of_the_connection(server):
    server.run(TABLE + inserts(0, 1))
    assert bs.binlog.open(f"mysql://root@localhost?unix_socket={server.socket}").tables()
    for settings, message in [
        ("ssl_ca=", "ssl_ca must name a file"),
        ("ssl_ca=absent.pem", "ssl_ca must name a file"),
        (f"ssl_ca={__file__}&ssl_disabled=true", "contradicts"),
        (f"ssl_ca={__file__}&ssl_verify_cert=false", "contradicts"),
        (f"ssl_ca={__file__}", "must be PEM files"),
        (f"ssl_key={__file__}", "go together"),
    ]:
        with pytest.raises(bs.Error, match=message):
            bs.binlog.open(f"{server.url}?{settings}")
    if server.kind == "mysql":  # which makes a certificate, though not for this host
        checked = f"{server.url}?ssl_ca={server.data}/ca.pem"
        assert bs.binlog.open(f"{checked}&ssl_verify_identity=false").tables()
        with pytest.raises(bs.Error, match="certificate"):
            bs.binlog.open(checked)


def test_an_option_files_socket_does_not_replace_the_host(server, tmp_path):
    server.run(TABLE + inserts(0, 1))
    (options := tmp_path / "my.cnf").write_text(f"[client]\nsocket = {tmp_path}/absent\n")
    assert bs.binlog.open(f"{server.url}?option_file={options}").tables()
    options.write_text(f"[client]\nuser = root\nsocket = {server.socket}\n")
    assert bs.binlog.open(f"mysql://localhost?option_file={options}").tables()


def test_a_server_on_a_network_must_prove_who_it_is(server):
    server.run(TABLE + inserts(0, 1))
    url = server.url.replace("@127.0.0.1", "@127.1")  # our own server, but not by its looks
    with pytest.raises(bs.Error, match="ssl_ca=FILE"):
        bs.binlog.open(url)
    assert bs.binlog.open(f"{url}?ssl_disabled=true").tables()
    if server.kind == "mysql":
        assert bs.binlog.open(f"{url}?ssl_verify_cert=false").tables()


@pytest.mark.parametrize("source", ["url", "data"])
def test_following_gives_each_later_change_once(server, source):
    server.run(TABLE + inserts(0, 3))
    start = bs.binlog.open(server.data).end
    with closing(bs.binlog.open(getattr(server, source)).follow()) as changes:
        seen = []
        for count, sql in [
            (2, inserts(3, 5)),
            (2, f"FLUSH BINARY LOGS; FLUSH BINARY LOGS; {inserts(5, 7)}"),
            (0, f"XA START 'x'; {inserts(7, 8)} XA END 'x'; XA PREPARE 'x'"),
            (1, f"FLUSH BINARY LOGS; {inserts(8, 9)}"),
            (1, "XA COMMIT 'x'"),
            (7, "ALTER TABLE app.t ADD w INT; UPDATE app.t SET w = 1 WHERE id < 7"),
            (1, "UPDATE app.t SET v = REPEAT('x', 5000000) WHERE id = 1"),
            (1, "TRUNCATE app.t"),
        ]:
            server.run(sql)
            seen += islice(changes, count)
    assert seen == list(bs.binlog.open(server.data).changes(start=start))
    log = bs.binlog.open(getattr(server, source))
    with closing(log.follow("app.t", start, ops="insert", where={"id": 4})) as changes:
        server.run("INSERT INTO app.t VALUES (3, '', 0), (4, '', 0)")
        assert [change.new["v"] for change in islice(changes, 2)] == ["é", ""]


@pytest.mark.parametrize("source", ["url", "data"])
def test_the_commands_follow_until_ctrl_c(server, source, tmp_path):
    server.run(TABLE + inserts(0, 3))
    source, folder = getattr(server, source), tmp_path / "catalog"
    with (
        command("export", source, "--catalog", folder, "--follow") as exporter,
        command(
            "changes", source, "--start", "binlog.000001:4", "--follow", "--format=jsonl"
        ) as own,
    ):
        wait_for(lambda: exported(folder))
        server.run(f"{inserts(3, 6)} FLUSH BINARY LOGS; {inserts(6, 9)}")
        assert all(f'"id": {key},' in own.stdout.readline() for key in range(9))
        wait_for(lambda: exported(folder) == list(range(9)))
        for process in exporter, own:
            process.send_signal(signal.SIGINT)
            assert process.communicate()[1] == ""
        assert exporter.returncode == 0


def replicate(replica, source):
    if source.kind == "mariadb":
        side, own, mode = "MASTER", "SLAVE", "MASTER_USE_GTID = slave_pos"
    else:
        side, own, mode = "SOURCE", "REPLICA", "SOURCE_AUTO_POSITION = 1, SOURCE_SSL = 1"
    replica.run(f"""CHANGE {"REPLICATION " * (side == "SOURCE")}{side} TO {side}_HOST = '127.0.0.1',
        {side}_PORT = {source.port}, {side}_USER = '{USER}', {side}_PASSWORD = '{PASSWORD}',
        {side}_CONNECT_RETRY = 1, {mode}; START {own}""")


def test_an_export_outlives_a_crash_and_a_failover(server, start_server, tmp_path):
    folder, count = tmp_path / "catalog", "SELECT COUNT(*) FROM app.t"
    with start_server(*WITH_GTIDS, "--server-id=2") as replica:
        replicate(replica, server)
        server.run(f"{TABLE} {inserts(0, 10)} FLUSH BINARY LOGS; FLUSH ENGINE LOGS")
        wait_for(lambda: "app" in replica.run("SELECT table_schema FROM information_schema.tables"))
        try:
            with (
                command("export", server.url, "--catalog", folder, "--follow"),
                closing(bs.binlog.open(server.data).follow()) as from_files,
            ):
                wait_for(lambda: exported(folder))
                server.kill()
                server.start()
                server.run(inserts(10, 20))
                wait_for(lambda: len(exported(folder)) == 20)
                assert [each.new["id"] for each in islice(from_files, 10)] == list(range(10, 20))
                assert len(bs.binlog.open(server.data).table("app.t")) == 20
                server.run(inserts(20, 200))
            server.run(f"{inserts(200, 210)} FLUSH ENGINE LOGS")
            wait_for(lambda: replica.run(count) == "210\n")
            server.kill()
            replica.run(f"STOP REPLICA; {inserts(210, 220)}")
            with bs.catalog.open(folder) as catalog:
                bs.binlog.open(replica.url).append_to(catalog)
                assert exported(folder) == list(range(220))
                assert replica.run(count) == "220\n"
                replica.run(f"FLUSH BINARY LOGS; {inserts(220, 221)} FLUSH BINARY LOGS")
                log = bs.binlog.open(replica.data)
                lost = log.history("app.t", {"id": 220})[0].gtid
                purge = f"PURGE BINARY LOGS TO '{log.files[-1]}'; SHOW BINARY LOGS"
                wait_for(lambda: len(replica.run(purge).splitlines()) == 1)
                with pytest.raises(bs.Error, match=f"GTIDs {lost}"):
                    bs.binlog.open(replica.url).append_to(catalog)
        finally:
            server.kill()
            server.start()
