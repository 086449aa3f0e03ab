"""One version of a table, from all that is known of it, in the terms of csrc/binlog/values.h."""

import re
from collections.abc import Sequence
from typing import Any

from ... import _core
from ...errors import FormatError
from ..decode import charsets
from ..decode import table_map as stored
from ..decode.codecs import FIRST_CHARSET
from ..decode.table_map import Stored, TableMap
from ..sql.guards import against_conflict
from .definitions import Definition

SIGNED, UNSIGNED, SIGN_UNKNOWN = range(3)
NO_TEXT, UTF8 = -2, -1
DIGIT_BYTES = [0, 1, 1, 2, 2, 3, 3, 4, 4]
# The storage, the bytes before any fraction of a second, and the Arrow format.
TIMES = {
    stored.DATE: (_core.AS_DATE, 3, "tdD"),
    stored.NEW_DATE: (_core.AS_DATE, 3, "tdD"),
    stored.TIME: (_core.AS_TIME, 3, "tDu"),
    stored.DATETIME: (_core.AS_DATETIME, 5, "tsu:"),
    stored.TIMESTAMP: (_core.AS_TIMESTAMP, 4, "tsu:UTC"),
    stored.OLD_TIME: (_core.AS_OLD_TIME, 3, "tDu"),
    stored.OLD_DATETIME: (_core.AS_OLD_DATETIME, 8, "tsu:"),
    stored.OLD_TIMESTAMP: (_core.AS_OLD_TIMESTAMP, 4, "tsu:UTC"),
}
OLD_TIMES = (stored.OLD_TIME, stored.OLD_DATETIME, stored.OLD_TIMESTAMP)
HIDDEN_HASH = re.compile(r"DB_ROW_HASH_\d+")  # what MariaDB generates for a long unique key
INTEGER_FORMATS = {1: "c", 2: "s", 3: "i", 4: "i", 8: "l"}


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def complete(table: TableMap, definition: Definition | None) -> None:
    """Fills in what the log leaves out, if the definition fits the table map."""
    if definition is None or len(definition.columns) != len(table.columns):
        return
    pairs = list(zip(definition.columns, table.columns))
    if not all(defined.fits(column) for defined, column in pairs):
        return
    for defined, column in pairs:
        if column.type in OLD_TIMES and defined.arguments not in ((), ("0",)):
            raise FormatError(
                f"{table.name}.{defined.name} has fractions of a second in MariaDB's old format, "
                "which binsearch cannot read; the server needs mysql56_temporal_format=ON"
            )
        column.name = column.name or defined.name
        column.unsigned = defined.unsigned if defined.type else column.unsigned
        column.charset = column.charset or defined.charset
        column.is_generated = defined.is_generated
        if column.labels is None and defined.type and column.type in (stored.ENUM, stored.SET):
            column.labels = list(defined.arguments)
    if table.key is None:
        table.key = [at for at, defined in enumerate(definition.columns) if defined.is_key]


def _is_text(column: Stored) -> bool:
    return column.type in stored.STRINGS and column.charset not in (None, charsets.BINARY)


def _layout(column: Stored) -> tuple[int, int, str] | None:
    """The storage, its width, and the Arrow format. None for sizes that no server writes."""
    type, size = column.type, column.size
    if type in stored.INTEGER_BYTES:
        format = INTEGER_FORMATS[stored.INTEGER_BYTES[type]]
        return (
            _core.AS_INTEGER,
            stored.INTEGER_BYTES[type],
            format.upper() if column.unsigned else format,
        )
    if type in TIMES:
        storage, width, format = TIMES[type]
        return (storage, width + (column.scale + 1) // 2, format) if column.scale <= 6 else None
    if type == stored.DECIMAL:
        width = sum(
            digits // 9 * 4 + DIGIT_BYTES[digits % 9]
            for digits in (size - column.scale, column.scale)
        )
        format = f"d:{size},{column.scale}" + ",256" * (size > 38)
        return (
            (_core.AS_DECIMAL, width, format) if 0 < size <= 65 and column.scale <= size else None
        )
    if type in (stored.ENUM, stored.SET):
        storage = _core.AS_ENUM if type == stored.ENUM else _core.AS_SET
        fits = 1 <= size <= (2 if type == stored.ENUM else 8)
        return (storage, size, "L" if column.labels is None else "U") if fits else None
    if type == stored.BIT:
        return (_core.AS_BITS, (size + 7) // 8, "L") if size <= 64 else None
    fixed = {
        stored.FLOAT: (_core.AS_FLOAT, 4, "f"),
        stored.DOUBLE: (_core.AS_FLOAT, 8, "g"),
        stored.YEAR: (_core.AS_YEAR, 1, "S"),
    }
    if type in fixed:
        return fixed[type]
    is_short = type in (stored.CHAR, stored.VARCHAR, stored.VAR_STRING, stored.PACKED_VARCHAR)
    width = 1 + (size > 255) if is_short else size
    is_packed = type in (stored.PACKED_BLOB, stored.PACKED_VARCHAR)
    storage = (
        _core.AS_JSON
        if type == stored.JSON
        else _core.AS_PACKED_STRING
        if is_packed
        else _core.AS_STRING
    )
    return (
        (storage, width, "U" if _is_text(column) or type == stored.JSON else "Z")
        if 1 <= width <= 4
        else None
    )


class Version:
    def __init__(self, table: TableMap, assume_signed: bool) -> None:
        self.table = table
        self.names = [column.name or f"@{at + 1}" for at, column in enumerate(table.columns)]
        self.has_names = all(column.name for column in table.columns)
        self._assume_signed = assume_signed
        self._layouts = [layout for layout in map(_layout, table.columns) if layout]
        if not len(self._layouts) == len(set(self.names)) == len(self.names):
            raise FormatError(f"the table map of {table.name} holds what no server writes")
        self.formats = [layout[2] for layout in self._layouts]
        self.shape = self.in_slots([0] * len(self.names))

    def _describe(self, at: int, slot: int) -> tuple[Any, ...]:
        column, name = self.table.columns[at], self.names[at]
        sign = UNSIGNED if column.unsigned else SIGNED
        charset = NO_TEXT
        if _is_text(column) and column.charset:
            charset = (
                UTF8
                if column.charset in charsets.UTF8
                else FIRST_CHARSET + charsets.NAMES.index(column.charset)
            )
        is_padded = column.type == stored.CHAR and column.charset == charsets.BINARY
        return (
            name,
            quoted(name),
            *self._layouts[at][:2],
            column.size if is_padded or column.type == stored.DECIMAL else 0,
            column.scale,
            SIGN_UNKNOWN if column.unsigned is None and not self._assume_signed else sign,
            charset,
            _is_text(column) and column.charset not in charsets.UNLIKE_ASCII,
            at in (self.table.key or ()),
            column.is_generated or bool(HIDDEN_HASH.fullmatch(name)),
            slot,
            None if column.labels is None else tuple(column.labels),
        )

    def in_slots(self, slots: Sequence[int]) -> _core.Shape:
        table = self.table
        return _core.Shape(
            table.name,
            f"{quoted(table.database)}.{quoted(table.table)}",
            against_conflict(table.name),
            tuple(self.names),
            tuple(self._describe(at, slot) for at, slot in enumerate(slots)),
            sum(len(column.labels or ()) for column in table.columns),
        )
