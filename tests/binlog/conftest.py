"""Servers: MariaDB, and MySQL if BINSEARCH_TEST_MYSQL names its programs' folder."""

import os

import pytest
from server import running

MYSQL = os.environ.get("BINSEARCH_TEST_MYSQL")
PROGRAMS = {
    "mariadb": ["mariadbd", "mariadb"],
    "mysql": [f"{MYSQL}/mysqld", f"{MYSQL}/mysql"],
}
CHANGED_SETTINGS = {
    "mariadb": "binlog_row_metadata log_bin_compress log_bin_compress_min_len",
    "mysql": "binlog_row_metadata binlog_transaction_compression binlog_row_value_options",
}


@pytest.fixture(scope="module", params=["mariadb", *(["mysql"] if MYSQL else [])])
def start_server(request, program):
    programs = list(map(program, PROGRAMS[request.param]))
    return lambda *options: running(*programs, *options)


@pytest.fixture(scope="module")
def started(start_server, request):
    with start_server(*getattr(request.module, "SERVER_OPTIONS", ())) as server:
        yield server


@pytest.fixture
def server(started):
    """With the usual settings, and a log that begins with an empty database, app."""
    usual = [f"GLOBAL {each} = DEFAULT" for each in CHANGED_SETTINGS[started.kind].split()]
    reset = "RESET MASTER" if started.kind == "mariadb" else "RESET BINARY LOGS AND GTIDS"
    dumps = "SELECT id FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'"
    while started.run(dumps):  # of an earlier test, until a heartbeat fails
        started.run("DO SLEEP(0.1)")
    started.run(f"""SET {", ".join(usual)}; DROP DATABASE IF EXISTS app; {reset};
        CREATE DATABASE app CHARACTER SET utf8mb4""")
    return started
