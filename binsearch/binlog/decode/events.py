"""The names of events, and the fields of those that hold no rows."""

import re
import struct
import uuid
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

from ...errors import FormatError
from . import charsets

# As SHOW BINLOG EVENTS names them, from type 1 on and from type 160 on.
_MYSQL = """Start_v3 Query Stop Rotate Intvar Load Slave Create_file Append_block Exec_load
    Delete_file New_load RAND User_var Format_desc Xid Begin_load_query Execute_load_query Table_map
    Write_rows_v0 Update_rows_v0 Delete_rows_v0 Write_rows_v1 Update_rows_v1 Delete_rows_v1 Incident
    Heartbeat Ignorable Rows_query Write_rows Update_rows Delete_rows Gtid Anonymous_Gtid
    Previous_gtids Transaction_context View_change XA_prepare Update_rows_partial
    Transaction_payload Heartbeat_v2 Gtid_tagged_log_event"""
_MARIADB = """Annotate_rows Binlog_checkpoint Gtid Gtid_list Start_encryption Query_compressed
    Write_rows_compressed_v1 Update_rows_compressed_v1 Delete_rows_compressed_v1
    Write_rows_compressed Update_rows_compressed Delete_rows_compressed"""
_KNOWN = (
    dict(enumerate(_MYSQL.split(), 1)) | dict(enumerate(_MARIADB.split(), 160)) | {14: "User var"}
)
TYPE_NAMES = [_KNOWN.get(number, f"Unknown_{number}") for number in range(256)]
QUERIES = ("Query", "Query_compressed", "Execute_load_query")
GTIDS = ("Gtid", "Anonymous_Gtid", "Gtid_tagged_log_event")
DIGIT_BYTES = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4]  # of a decimal's group of so many digits


class Server(NamedTuple):
    is_mariadb: bool
    version: tuple[int, ...]

    @classmethod
    def named(cls, name: str) -> Server:
        """From a format description's text, such as "10.11.19-MariaDB-log"."""
        return cls("MariaDB" in name, tuple(map(int, re.findall("[0-9]+", name)[:3])))


def as_text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


def server_name(field: bytes) -> str:
    return as_text(field.partition(b"\0")[0])


class Cursor(bytearray):
    """Reads the parts of events that come once for a table or a file, not once for each row."""

    def take(self, size: int) -> bytes:
        if not 0 <= size <= len(self):
            raise FormatError("an event ends before its contents do")
        taken = bytes(self[:size])
        del self[:size]
        return taken

    def rest(self) -> bytes:
        return self.take(len(self))

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def packed(self) -> int:
        first = self.number(1)
        return first if first < 252 else self.number({252: 2, 253: 3}.get(first, 8))

    def sized(self, size_bytes: int = 0) -> bytes:
        """Bytes after their length, which is packed unless its size is given."""
        return self.take(self.number(size_bytes) if size_bytes else self.packed())

    def name(self, size_bytes: int = 0) -> str:
        return as_text(self.sized(size_bytes))

    def packed_list(self) -> list[int]:
        numbers = []
        while self:
            numbers.append(self.packed())
        return numbers


def _decimal(data: bytes) -> Decimal:
    """A user variable's: two bytes of precision and scale, and then as in csrc/binlog/decimal.c."""
    precision, scale = Cursor(data).take(2)
    stored = bytearray(data[2:] or b"\x80")
    is_negative = stored[0] < 0x80
    stored[0] ^= 0x80
    cursor = Cursor(byte ^ 0xFF * is_negative for byte in stored)
    whole = max(precision - scale, 0)
    groups = [whole % 9, *[9] * (whole // 9 + scale // 9), scale % 9]
    digits = [f"{int.from_bytes(cursor.take(DIGIT_BYTES[n])):0{n}}" for n in groups if n]
    return Decimal(f"{'-' * is_negative}0{''.join(digits)}e-{scale}")


def _user_variable(body: Cursor) -> dict[str, Any]:
    name, is_null = body.name(4), body.number(1)
    if is_null:
        return {"name": name, "value": None}
    kind, charset, data = body.number(1), charsets.of_collation(body.number(4)), body.sized(4)
    value: Any = data
    if kind == 0 and charset not in (None, charsets.BINARY):
        value = charsets.decode(data, charset, "backslashreplace")
    elif kind == 1:
        value = struct.unpack("<d", Cursor(data).take(8))[0]
    elif kind == 2:
        value = int.from_bytes(data, "little", signed=not (body and body.number(1) & 1))
    elif kind == 4:
        value = _decimal(data)
    return {"name": name, "value": value}


def _previous_gtids(body: Cursor) -> dict[str, Any]:
    head = body.number(8)
    has_tags = head >> 56 == 1
    sets: dict[str, str] = {}
    for _ in range(head >> 8 & (2**48 - 1) if has_tags else head):
        source = str(uuid.UUID(bytes=body.take(16)))
        tag = as_text(body.take(body.number(1) >> 1)) if has_tags else ""
        spans = [(body.number(8), body.number(8) - 1) for _ in range(body.number(8))]
        texts = [str(first) if first == last else f"{first}-{last}" for first, last in spans]
        sets[source] = ":".join([sets.get(source, source), *filter(None, [tag]), *texts])
    return {"gtids": ",".join(sets.values())}


def _gtid_list(body: Cursor) -> dict[str, Any]:
    count = body.number(4) & 0x0FFFFFFF
    gtids = [(body.number(4), body.number(4), body.number(8)) for _ in range(count)]
    gtids.sort(key=lambda gtid: gtid[0])  # by domain, as the server shows them
    return {"gtids": ",".join("-".join(map(str, gtid)) for gtid in gtids)}


def _xa_prepare(body: Cursor) -> dict[str, Any]:
    one_phase, format, first, second = map(body.number, (1, 4, 4, 4))
    xid = f"X'{body.take(first).hex()}',X'{body.take(second).hex()}',{format}"
    return {"xid": xid, "one_phase": bool(one_phase)}


READERS: dict[str, Callable[[Cursor], dict[str, Any]]] = {
    "Format_desc": lambda body: {"version": body.number(2), "server": server_name(body.take(50))},
    "Rotate": lambda body: {"offset": body.number(8), "file": as_text(body.rest())},
    "Intvar": lambda body: {
        "name": "INSERT_ID" if body.number(1) == 2 else "LAST_INSERT_ID",
        "value": body.number(8),
    },
    "RAND": lambda body: {"seeds": (body.number(8), body.number(8))},
    "User var": _user_variable,
    "Xid": lambda body: {"xid": body.number(8)},
    "XA_prepare": _xa_prepare,
    "Incident": lambda body: {"number": body.number(2), "message": body.name(1) if body else ""},
    "Rows_query": lambda body: {"query": as_text(body.rest()[1:])},
    "Annotate_rows": lambda body: {"query": as_text(body.rest())},
    "Previous_gtids": _previous_gtids,
    "Gtid_list": _gtid_list,
    "Binlog_checkpoint": lambda body: {"file": body.name(4)},
}


def read_fields(type: str, body: bytes) -> dict[str, Any]:
    return READERS[type](Cursor(body)) if type in READERS else {}
