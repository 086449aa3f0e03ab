"""A table map event: how a table's columns are stored, and whatever else the server logged."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...errors import FormatError
from . import charsets
from .events import Cursor, Server

FLOAT, DOUBLE, BIT, DECIMAL, VECTOR = 4, 5, 16, 246, 242
DATE, NEW_DATE, YEAR, TIMESTAMP, DATETIME, TIME = 10, 14, 13, 17, 18, 19
OLD_TIMESTAMP, OLD_TIME, OLD_DATETIME = 7, 11, 12
VARCHAR, VAR_STRING, CHAR, BLOB, PACKED_BLOB, PACKED_VARCHAR = 15, 253, 254, 252, 140, 141
JSON, ENUM, SET, GEOMETRY = 245, 247, 248, 255
INTEGER_BYTES = {1: 1, 2: 2, 9: 3, 3: 4, 8: 8}
STRINGS = (VARCHAR, VAR_STRING, CHAR, BLOB, PACKED_BLOB, PACKED_VARCHAR)
OLD_TIMES = (OLD_TIME, OLD_DATETIME, OLD_TIMESTAMP)
FRACTIONAL_TIMES = (TIME, DATETIME, TIMESTAMP)
_BY_DETAIL_BYTES = [
    (*INTEGER_BYTES, *OLD_TIMES, DATE, YEAR, NEW_DATE),
    (FLOAT, DOUBLE, *FRACTIONAL_TIMES, PACKED_BLOB, VECTOR, JSON, BLOB, GEOMETRY),
    (VARCHAR, BIT, PACKED_VARCHAR, DECIMAL, ENUM, SET, VAR_STRING, CHAR),
]
DETAIL_BYTES = {type: size for size, types in enumerate(_BY_DETAIL_BYTES) for type in types}
MOST_COLUMNS = 4096
YEAR_HAS_SIGN_FROM = (8, 0, 22)  # and in every MariaDB that logs signs

# The optional metadata, by the number that each field has in the event.
SIGNS, DEFAULT_CHARSET, CHARSETS, NAMES, SET_LABELS, ENUM_LABELS = range(1, 7)
KEY, KEY_WITH_PREFIXES, LABEL_DEFAULT_CHARSET, LABEL_CHARSETS = range(8, 12)


@dataclass
class StoredColumn:
    """One column. None is unknown."""

    type: int
    size: int  # what the type's detail says: a length, a precision or a number of bits
    scale: int = 0
    name: str | None = None
    unsigned: bool | None = None
    charset: str | None = None
    labels: list[str] | None = None
    is_generated: bool = False


@dataclass
class TableMap:
    database: str
    table: str
    columns: list[StoredColumn]
    key: list[int] | None = None

    @property
    def name(self) -> str:
        return f"{self.database}.{self.table}"


def read_name(cursor: Cursor) -> tuple[str, str]:
    database, _, table, _ = cursor.name(), cursor.take(1), cursor.name(), cursor.take(1)
    return database, table


def _stored(type: int, details: Cursor) -> StoredColumn:
    if type not in DETAIL_BYTES:
        raise FormatError(f"a table has a column of type {type}, which binsearch cannot read")
    low, high = details.take(DETAIL_BYTES[type]).ljust(2, b"\0")
    if type in (CHAR, ENUM, SET):  # two bits of the real type hold the top of a long length
        real = low | 0x30
        if real not in (CHAR, ENUM, SET):
            raise FormatError(f"a table has a column of type {real}, which binsearch cannot read")
        return StoredColumn(real, high | (~low & 0x30) << 4)
    if type == DECIMAL:
        return StoredColumn(type, low, high)
    if type in FRACTIONAL_TIMES:
        return StoredColumn(type, 0, low)
    return StoredColumn(type, low + high * (8 if type == BIT else 256))


def _set_charsets(columns: Sequence[StoredColumn], fields: dict[int, bytes], default: int) -> None:
    """From the field with a default and its exceptions, or from the next, which lists them all."""
    numbers = Cursor(fields.get(default) or fields.get(default + 1, b"")).packed_list()
    if default in fields and numbers:
        others = dict(zip(numbers[1::2], numbers[2::2]))
        numbers = [others.get(at, numbers[0]) for at in range(len(columns))]
    for column, number in zip(columns, numbers):
        column.charset = charsets.of_collation(number)


def _labels(cursor: Cursor, charset: str | None) -> list[str] | None:
    """None where they are not text that can be read, so that values stay numbers."""
    labels = [cursor.sized() for _ in range(cursor.packed())]
    try:
        return [charsets.decode(label, charset or "ascii") for label in labels]
    except UnicodeError:
        return None


def _add_metadata(table: TableMap, fields: dict[int, bytes], server: Server) -> None:
    def of_types(*types: int) -> list[StoredColumn]:
        return [column for column in table.columns if column.type in types]

    years = [YEAR] if server.version >= YEAR_HAS_SIGN_FROM else []
    numbers = of_types(*INTEGER_BYTES, FLOAT, DOUBLE, DECIMAL, *years)
    for at, column in enumerate(numbers[: 8 * len(fields.get(SIGNS, b""))]):
        column.unsigned = bool(fields[SIGNS][at // 8] << at % 8 & 0x80)
    strings = of_types(*STRINGS, GEOMETRY if server.is_mariadb else VECTOR)
    _set_charsets(strings, fields, DEFAULT_CHARSET)
    _set_charsets(of_types(ENUM, SET), fields, LABEL_DEFAULT_CHARSET)
    names = Cursor(fields.get(NAMES, b""))
    for column in table.columns if names else ():
        column.name = names.name()
    for number, type in [(SET_LABELS, SET), (ENUM_LABELS, ENUM)]:
        labels = Cursor(fields.get(number, b""))
        for column in of_types(type) if number in fields else ():
            column.labels = _labels(labels, column.charset)
    if NAMES in fields:  # full metadata, in which no key means that there is none
        prefixed = Cursor(fields.get(KEY_WITH_PREFIXES, b"")).packed_list()[::2]
        table.key = prefixed or Cursor(fields.get(KEY, b"")).packed_list()
        if max(table.key, default=-1) >= len(table.columns):
            raise FormatError(f"the key of {table.name} names a column that it lacks")


def read_table_map(body: bytes, server: Server) -> TableMap:
    cursor = Cursor(body)
    database, name = read_name(cursor)
    types = cursor.sized()
    if not 0 < len(types) <= MOST_COLUMNS:
        raise FormatError(f"a table map has {len(types)} columns")
    details = Cursor(cursor.sized())
    table = TableMap(database, name, [_stored(type, details) for type in types])
    cursor.take((len(types) + 7) // 8)
    fields = {}
    while cursor:
        number = cursor.number(1)
        fields[number] = cursor.sized()
    _add_metadata(table, fields, server)
    return table
