"""One connection to a server. PyMySQL makes it, and the events in its packets are ours to read."""

import os
import select
import struct
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from ... import _core
from ..._runtime.extras import require
from ..._runtime.messages import printable
from ..._storage.blob import Blob
from ...errors import FormatError, ServerError
from ..decode.events import TYPE_NAMES, as_text
from ..reader.files import FIRST_EVENT, HEADER_BYTES, MAGIC, TYPE_AT
from .address import Address
from .origin import ConnectionLost, Piece

HEARTBEAT_SECONDS = 0.5
PIECE_BYTES = 1 << 20
BINLOG_DUMP, ENDS_AT_PRESENT, WITH_ANNOTATIONS = 0x12, 1, 2
END, ERROR = 0xFE, 0xFF  # how a packet with no event begins
DENIED, NO_BINLOG, NO_SUCH_PLACE, NO_TLS = (1045, 1227), 1381, 1236, 2026
UNPROVED = (
    "name the certificate's authority with ?ssl_ca=FILE, and add &ssl_verify_identity=false if it "
    "is for another host; on a network that you trust, use ?ssl_verify_cert=false, or "
    "?ssl_disabled=true for a server with no TLS"
)
# Too many connections, a shutdown, the network's errors, a kill, and the client's own.
PASSING = (1040, 1053, 1158, 1159, 1160, 1161, 1317, 1927, 2002, 2003, 2006, 2013, 4031)
WITHIN_TRANSACTION = ("Table_map", "Write_rows", "Update_rows", "Delete_rows")


class NoSuchPlace(ServerError):
    """The server lacks that file or that position."""


class Connection:
    def __init__(self, address: Address) -> None:
        self.label, self._pymysql = address.label, require("pymysql", "")
        with self._reporting():
            self._own = address.connect()
        self.is_mariadb = "MariaDB" in self._own.get_server_info()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._own._force_close()  # a goodbye would not be read during a dump

    @contextmanager
    def _reporting(self, privilege: str = "") -> Iterator[None]:
        """Raises anew, as PyMySQL's frames hold the password."""
        try:
            yield
            return
        except (self._pymysql.MySQLError, OSError) as error:
            if isinstance(error, ServerError):
                raise
            code, text = (error.args[0], error.args[-1]) if error.args else (0, "")
            is_passing = isinstance(error, OSError) or code in PASSING
        message = f"{self.label}: {printable(str(text))}"
        if privilege and code in DENIED:
            message = f"{self.label}: the user needs the privilege {privilege} on *.*"
        if code == NO_BINLOG:
            message = f"{self.label} keeps no binlog; start it with --log-bin"
        if "CERTIFICATE_VERIFY_FAILED" in message or code == NO_TLS:
            message, is_passing = f"{message}; {UNPROVED}", False
        kind = (
            ConnectionLost if is_passing else NoSuchPlace if code == NO_SUCH_PLACE else ServerError
        )
        raise kind(message)

    def ask(self, query: str, privilege: str = "") -> list[tuple[Any, ...]]:
        with self._reporting(privilege), self._own.cursor() as cursor:
            cursor.execute(query)
            return list(cursor.fetchall())

    def ask_if_known(self, *queries: str) -> list[tuple[Any, ...]]:
        """The answer to the first query that this server knows and allows, or else none."""
        for query in queries:
            try:
                return self.ask(query)
            except ConnectionLost:
                raise
            except ServerError:
                pass
        return []

    def _unused_server_id(self) -> int:
        """A server drops a replica when another comes with its id."""
        taken = self.ask("SELECT @@server_id") + self.ask_if_known(
            "SHOW REPLICAS", "SHOW SLAVE HOSTS"
        )
        candidates = iter(lambda: 2**31 + int.from_bytes(os.urandom(4)) // 2, None)
        return next(own for own in candidates if own not in {row[0] for row in taken})

    def _begin_dump(self, file: str, offset: int, waits: bool) -> None:
        settings = {
            "binlog_checksum": "'NONE'",
            "heartbeat_period": int(HEARTBEAT_SECONDS * 10**9),
        }
        own = (
            f"@{side}_{n} = {value}"
            for n, value in settings.items()
            for side in ("master", "source")
        )
        self.ask(
            f"SET {', '.join(own)}, @slave_uuid = '{uuid.uuid4()}', @mariadb_slave_capability = 4, "
            "SESSION net_write_timeout = 3600"
        )
        flags = ENDS_AT_PRESENT * (not waits) | WITH_ANNOTATIONS * self.is_mariadb
        if offset >= 2**32:
            raise NoSuchPlace(f"{self.label} cannot send a file from past 4 GiB")
        request = struct.pack("<IHI", offset, flags, self._unused_server_id() if waits else 0)
        self._own._execute_command(BINLOG_DUMP, request + file.encode())

    def _receive(self, packets: bytearray) -> None:
        """Waits for some bytes, and then takes those that are at hand."""
        socket, goal = self._own._sock, len(packets) + PIECE_BYTES
        while received := socket.recv(PIECE_BYTES):
            packets += received
            if len(packets) >= goal or not select.select([socket], [], [], 0)[0]:
                return
        if len(packets) + PIECE_BYTES == goal:
            raise ConnectionLost(f"{self.label} has closed the connection")

    def pieces(self, file: str, offset: int, waits: bool) -> Iterator[Piece]:
        """Each file begins with an empty piece, or with its format description."""
        packets, head, named = bytearray(), Blob(b"", file), b""
        with self._reporting("REPLICATION SLAVE"):
            self._begin_dump(file, offset, waits)
            while True:
                events, used, end, type = _core.unframe(packets)
                size = int.from_bytes(packets[:3], "little")
                if used:
                    del packets[:used]
                    if end not in (0, (offset + len(events)) % 2**32):
                        raise FormatError(f"{self.label} left events out of {file}, before {end}")
                    yield Piece(
                        file, head, offset, events, TYPE_NAMES[type].startswith(WITHIN_TRANSACTION)
                    )
                    offset += len(events)
                    continue
                if len(packets) < 4 + size or size == 2**24 - 1:
                    self._receive(packets)
                    continue
                status, event = packets[4], bytes(packets[5 : 4 + size])
                del packets[: 4 + size]
                if status == ERROR:
                    self._pymysql.err.raise_mysql_exception(b"\xff" + event)
                if status == END:
                    return
                if (kind := TYPE_NAMES[event[TYPE_AT]]) == "Rotate":
                    named = event
                elif kind == "Format_desc":
                    file, offset = _rotated_to(named)
                    head, data = (
                        Blob(MAGIC + event, f"{self.label}/{printable(file)}"),
                        event * (offset == FIRST_EVENT),
                    )
                    yield Piece(file, head, offset, data, False)
                    offset += len(data)
                elif head.size:
                    yield Piece(file, head, offset, b"", False)


def _rotated_to(event: bytes) -> tuple[str, int]:
    """The file before it decides whether it has a CRC, so the bytes themselves are asked."""
    has_crc = zlib.crc32(event[:-4]) == int.from_bytes(event[-4:], "little")
    body = event[HEADER_BYTES : len(event) - 4 * has_crc]
    return as_text(body[8:]), int.from_bytes(body[:8], "little")
