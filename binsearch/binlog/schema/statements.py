"""A query event's SQL: what kind of statement it is, and which tables it may touch.

Patterns answer these without sqlglot, and spare most statements from being parsed.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from ...errors import FormatError
from ..decode import charsets
from ..decode.events import Cursor, as_text
from ..decode.records import Position
from .effects import Effect, read_effects
from .tokenizer import statements

NO_BACKSLASH_ESCAPES = 1 << 20
# Numbers of a fixed size, by the code that comes before each among the status variables.
NUMBERS = {
    0: [("flags", 4)],
    1: [("sql_mode", 8)],
    3: [("auto_increment_increment", 2), ("auto_increment_offset", 2)],
    4: [("character_set_client", 2), ("collation_connection", 2), ("collation_server", 2)],
    7: [("lc_time_names", 2)],
    8: [("collation_database", 2)],
    9: [("table_map_for_update", 8)],
    10: [("master_data_written", 4)],
    13: [("microseconds", 3)],
    16: [("explicit_defaults_for_timestamp", 1)],
    17: [("xid", 8)],
    18: [("default_collation_for_utf8mb4", 2)],
    19: [("sql_require_primary_key", 1)],
    20: [("default_table_encryption", 1)],
    128: [("microseconds", 3)],
    129: [("xid", 8)],
}
NAMES = {2: ["catalog"], 5: ["time_zone"], 6: ["catalog"], 11: ["user", "host"]}
OLD_CATALOG, DATABASES, MARIADB_GTID_FLAGS, MARIADB_COLLATIONS = 2, 12, 130, 131
TOO_MANY_DATABASES = 254

PREAMBLE = re.compile(
    r"(?:\s+|/\*M?!\d*|\*/|/\*.*?\*/|(?:#|--\s)[^\n]*|SET\s+STATEMENT\b.*?\bFOR\b)*+",
    re.DOTALL | re.IGNORECASE,
)
GAP = r"(?:\s|/\*M?!\d*|\*/|/\*.*?\*/)+"
MODIFIERS = "OR|REPLACE|ONLINE|OFFLINE|IGNORE|UNIQUE|FULLTEXT|SPATIAL"
TABLE_DDL = (
    rf"(CREATE|ALTER|DROP|RENAME)({GAP}({MODIFIERS}))*{GAP}(TABLES?|DATABASE|SCHEMA|INDEX)\b"
)
PLAIN_CHANGE = r"(INSERT|UPDATE|DELETE|REPLACE|LOAD|TRUNCATE|WITH)\b"
HIDDEN_CHANGE = r"(SELECT|DO|CALL)\b"  # of a stored function
BULK_CHANGE = r"ALTER\b.*\b((TRUNCATE|DROP|EXCHANGE)\s+PARTITION|(IMPORT|DISCARD)\s+TABLESPACE)"
BULK_CHANGE += r"|CREATE\b.*\bSELECT\b"
LITERALS = re.compile(r"""'(?:[^'\\]|\\.)*'|`[^`]*`""", re.DOTALL)
INDIRECTION = r"CREATE\b.{0,300}?\b(VIEW|TRIGGER|FUNCTION)\b"


def read_status(data: bytes) -> dict[str, Any]:
    """An unknown code has an unknown size, so it ends the list, as it does for a server."""
    cursor, status = Cursor(data), dict[str, Any]()
    with suppress(FormatError):
        while cursor:
            code = cursor.number(1)
            if code in NUMBERS:
                status.update((name, cursor.number(size)) for name, size in NUMBERS[code])
            elif code in NAMES:
                status.update((name, cursor.name(1)) for name in NAMES[code])
                cursor.take(code == OLD_CATALOG)
            elif code == DATABASES:
                count = cursor.number(1) % TOO_MANY_DATABASES
                *names, cursor[:] = cursor.rest().split(b"\0", count)
                status["databases"] = list(map(as_text, names))
            elif code == MARIADB_GTID_FLAGS:
                cursor.take(8 if cursor.number(1) & 12 else 0)
            elif code == MARIADB_COLLATIONS:
                cursor.take(4 * cursor.number(1))
            else:
                break
    return status


class Statement(NamedTuple):
    text: str
    database: str
    status: dict[str, Any]
    position: Position
    seconds: int = 0
    raw: bytes = b""  # the text as the client sent it
    event: str = "Query"

    @classmethod
    def read(cls, parts: list[Any], position: Position, seconds: int = 0) -> Statement:
        status = read_status(parts[0])
        charset = charsets.of_collation(status.get("character_set_client", 0))
        text = charsets.decode(parts[2], charset, "backslashreplace")
        return cls(text, as_text(parts[1]), status, position, seconds, parts[2])

    def begins(self, pattern: str, without_literals: bool = False) -> bool:
        text = PREAMBLE.sub("", self.text, count=1)
        text = LITERALS.sub("''", text) if without_literals else text
        return bool(re.match(pattern, text, re.IGNORECASE | re.DOTALL))

    @property
    def defines_tables(self) -> bool:
        return self.begins(TABLE_DDL)

    @property
    def changes_rows(self) -> bool:
        if self.defines_tables:
            return self.begins(BULK_CHANGE, without_literals=True)
        return self.begins(f"{PLAIN_CHANGE}|{HIDDEN_CHANGE}")

    @property
    def is_repeatable(self) -> bool:
        """Whether running it again does the same, whatever other tables hold."""
        if self.defines_tables:
            return not self.begins(r"CREATE\b.*\bSELECT\b", without_literals=True)
        return self.begins(r"TRUNCATE\b")

    def effects(self) -> Iterator[Effect]:
        is_raw = self.status.get("sql_mode", 0) & NO_BACKSLASH_ESCAPES
        for tokens in statements(self.text.replace("\\", "\\\\") if is_raw else self.text):
            yield from read_effects(tokens, self.database)

    @property
    def server_charset(self) -> str | None:
        return charsets.of_collation(self.status.get("collation_server", 0))

    def mentions(self, name: str) -> bool:
        spelled = re.escape(name).replace("`", "``?")
        return bool(re.search(rf"(?<![\w$]){spelled}(?![\w$])", self.text, re.IGNORECASE))

    def may_name(self, name: str) -> bool:
        """Whether the text could refer to this "database.table"."""
        database, _, table = name.partition(".")
        in_reach = self.database.lower() == database.lower() or self.mentions(database)
        return in_reach and self.mentions(table)
