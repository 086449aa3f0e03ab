"""The SQLite index beside a table's documents: its lock, its commits and its time index.

It uses a rollback journal, which unlike a write-ahead log works in read-only and network folders.
"""

import errno
import json
import os
import random
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote

from ... import _core
from ..._runtime.messages import printable
from ...errors import FormatError
from ..model.partition import Key
from ..model.store import FORMAT_VERSION
from ..model.times import SECOND
from .forking import no_fork

_connect = partial(sqlite3.connect, timeout=0, isolation_level=None, uri=True)
PATIENCE_SECONDS = 600
SCHEMA = [
    "CREATE TABLE header (seed, sequence, state, state_stamp, last_keys)",
    "CREATE TABLE heads (folder, layer, version, stamp, imported, label, first, last, bounds,"
    " PRIMARY KEY (folder, layer)) WITHOUT ROWID",
    "CREATE INDEX by_time ON heads (last)",
    "CREATE INDEX by_span ON heads (last - first)",
    "CREATE TABLE logs (folder, layer, log, UNIQUE (folder, layer))",
    "INSERT INTO header VALUES (0, 0, '', 0, '[]')",
    f"PRAGMA user_version = {FORMAT_VERSION}",
]
OS_ERRORS = {
    sqlite3.SQLITE_FULL: errno.ENOSPC,
    sqlite3.SQLITE_READONLY: errno.EACCES,
    sqlite3.SQLITE_CANTOPEN: errno.EACCES,
    sqlite3.SQLITE_IOERR: errno.EIO,
    sqlite3.SQLITE_BUSY: errno.ETIMEDOUT,
}


class Header(NamedTuple):
    seed: int  # tells this index's documents from another's
    sequence: int
    state: str
    state_stamp: int
    last_keys: str  # of the last commit, whose writer may have died before renaming


class Head(NamedTuple):
    folder: str
    layer: str
    version: int
    stamp: int
    imported: str  # checksums of the documents by others that the log already holds
    label: str  # the layer's name in those documents
    first: int | None
    last: int | None
    bounds: str


def patiently(connection: sqlite3.Connection, statement: str) -> Any:
    """SQLite's own waiting is deaf to Ctrl-C, and sleeps so long that busy writers starve it."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return connection.execute(statement).fetchone()
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 255 != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
        with nullcontext() if connection.in_transaction else no_fork.left():
            time.sleep(random.SystemRandom().random() / 1000)


@contextmanager
def connected(path: str, mode: str) -> Iterator[sqlite3.Connection]:
    """A connection for each call is cheap, and safe across threads.

    SQLite notes its locks in the process's memory, where a forked child would find them held.
    """
    address = f"file:{quote(os.fsencode(path))}?mode={mode}"
    try:
        with no_fork, closing(_connect(address)) as connection:
            yield connection
    except sqlite3.DatabaseError as error:
        number = OS_ERRORS.get(getattr(error, "sqlite_errorcode", 0) & 255)
        if number:
            raise OSError(number, f"{os.strerror(number)} ({error})", path) from None
        raise FormatError(
            f"{printable(path)} is damaged: {error}. Delete it, and it is made anew"
        ) from None


@contextmanager
def locked(path: str) -> Iterator[None]:
    """Lets one thread of one process at a time change a file."""
    with connected(f"{path}.lock", "rwc") as connection:
        patiently(connection, "BEGIN IMMEDIATE")
        yield


class Index:
    """One transaction. The layer that the index lies in is stored with no name."""

    def __init__(self, connection: sqlite3.Connection, path: str, home: str, writes: bool) -> None:
        self._connection, self._home = connection, home
        if writes:
            patiently(connection, "PRAGMA journal_mode = PERSIST")
            connection.execute("PRAGMA fullfsync = ON")  # on macOS, fsync leaves the disk's cache
            connection.execute("PRAGMA journal_size_limit = 1048576")
        patiently(connection, "BEGIN IMMEDIATE" if writes else "BEGIN")
        version = patiently(connection, "PRAGMA user_version")[0]
        if version > FORMAT_VERSION:
            raise FormatError(f"{printable(path)} has format {version}; upgrade binsearch")
        self.exists = version > 0

    def create(self) -> None:
        for statement in SCHEMA:
            self._connection.execute(statement)

    def header(self) -> Header:
        return Header(*self._connection.execute("SELECT * FROM header").fetchone())

    def _heads(self, condition: str, values: Sequence[Any]) -> dict[Key, Head]:
        rows = self._connection.execute(f"SELECT * FROM heads WHERE {condition}", values)
        return {(head[0], head[1] or self._home): head for head in _core.records(Head, rows)}

    def heads_in(self, folders: Iterable[str]) -> dict[Key, Head]:
        listed = json.dumps(list(folders))
        return self._heads("folder IN (SELECT value FROM json_each(?))", [listed])

    def heads_between(self, first: str, last: str) -> dict[Key, Head]:
        return self._heads("folder BETWEEN ? AND ?", [first, last])

    def heads_during(self, after: int, before: int) -> dict[Key, Head]:
        return self._heads(
            "last BETWEEN ? AND ? + (SELECT max(last - first) FROM heads) AND first <= ?",
            [after // SECOND, before // SECOND, before // SECOND],
        )

    def log(self, head: Head) -> bytes:
        query = "SELECT log FROM logs WHERE folder = ? AND layer = ?"
        return self._connection.execute(query, head[:2]).fetchone()[0]  # type: ignore[no-any-return]

    def put(self, head: Head, log: bytes) -> None:
        execute = self._connection.execute
        head = head._replace(layer="") if head.layer == self._home else head
        execute("REPLACE INTO heads VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", head)
        execute(
            "INSERT INTO logs VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET log = excluded.log",
            (*head[:2], log),
        )

    def commit(self, header: Header) -> None:
        """The lock is kept until the connection closes."""
        self._connection.execute(
            "UPDATE header SET (seed, sequence, state, state_stamp, last_keys) = (?, ?, ?, ?, ?)",
            header,
        )
        self._connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        patiently(self._connection, "COMMIT")
