"""One version of a table, from all that is known of it, in the terms of csrc/binlog/values.h."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ... import _core
from ...errors import FormatError
from ..decode import charsets
from ..decode import table_map as stored
from ..decode.codecs import NO_TEXT, charset_code
from ..decode.events import DIGIT_BYTES
from ..decode.table_map import StoredColumn, TableMap
from . import conditions
from .definitions import Definition

SIGNED, UNSIGNED, SIGN_UNKNOWN = range(3)
# The storage, the bytes before any fraction of a second, and the Arrow format.
FIXED_WIDTH = {
    stored.FLOAT: (_core.AS_FLOAT, 4, "f"),
    stored.DOUBLE: (_core.AS_FLOAT, 8, "g"),
    stored.YEAR: (_core.AS_YEAR, 1, "S"),
    stored.DATE: (_core.AS_DATE, 3, "tdD"),
    stored.NEW_DATE: (_core.AS_DATE, 3, "tdD"),
    stored.TIME: (_core.AS_TIME, 3, "tDu"),
    stored.DATETIME: (_core.AS_DATETIME, 5, "tsu:"),
    stored.TIMESTAMP: (_core.AS_TIMESTAMP, 4, "tsu:UTC"),
    stored.OLD_TIME: (_core.AS_OLD_TIME, 3, "tDu"),
    stored.OLD_DATETIME: (_core.AS_OLD_DATETIME, 8, "tsu:"),
    stored.OLD_TIMESTAMP: (_core.AS_OLD_TIMESTAMP, 4, "tsu:UTC"),
}
HIDDEN_HASH = re.compile(r"DB_ROW_HASH_\d+")  # what MariaDB generates for a long unique key
INTEGER_FORMATS = {1: "c", 2: "s", 3: "i", 4: "i", 8: "l"}


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def literal(text: str) -> str:
    is_plain = re.fullmatch(r"[\w$ :./+-]+", text, re.ASCII)
    return f"'{text}'" if is_plain else f"_utf8mb4 X'{text.encode().hex()}'"


def requiring(condition: str, message: str) -> str:
    """A statement that fails with the message, by setting sql_mode to it, unless that holds."""
    quotable = f"binsearch: {message}".replace(",", " ")  # a comma would end the mode
    return f"SET sql_mode = IF({condition}, @@sql_mode, {literal(quotable)});"


def complete(table: TableMap, definition: Definition) -> str | None:
    """Fills in what the log leaves out, or says why the definition does not fit the table map."""
    ours, theirs = definition.columns, table.columns
    if len(ours) != len(theirs):
        return f"it leads to {len(ours)} columns, where the log has {len(theirs)}"
    if odd := [defined.name for defined, column in zip(ours, theirs) if not defined.fits(column)]:
        return f"the log stores other types in the columns {odd}"
    for defined, column in zip(ours, theirs):
        if column.type in stored.OLD_TIMES and defined.arguments not in ((), ("0",)):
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
        table.key = [at for at, defined in enumerate(ours) if defined.is_key]
    return None


def _is_text(column: StoredColumn) -> bool:
    return column.type in stored.STRINGS and column.charset not in (None, charsets.BINARY)


def _layout(column: StoredColumn) -> tuple[int, int, str] | None:
    """The storage, its width, and the Arrow format. None for sizes that no server writes."""
    type, size, scale = column.type, column.size, column.scale
    if width := stored.INTEGER_BYTES.get(type):
        format = INTEGER_FORMATS[width]
        return _core.AS_INTEGER, width, format.upper() if column.unsigned else format
    if type in FIXED_WIDTH:
        storage, width, format = FIXED_WIDTH[type]
        return (storage, width + (scale + 1) // 2, format) if scale <= 6 else None
    if type == stored.DECIMAL:
        width = sum(digits // 9 * 4 + DIGIT_BYTES[digits % 9] for digits in (size - scale, scale))
        format = f"d:{size},{scale}" + ",256" * (size > 38)
        return (_core.AS_DECIMAL, width, format) if 0 < size <= 65 and scale <= size else None
    if type in (stored.ENUM, stored.SET):
        storage = _core.AS_ENUM if type == stored.ENUM else _core.AS_SET
        fits = 1 <= size <= (2 if type == stored.ENUM else 8)
        return (storage, size, "L" if column.labels is None else "U") if fits else None
    if type == stored.BIT:
        return (_core.AS_BITS, (size + 7) // 8, "L") if size <= 64 else None
    is_short = type in (stored.CHAR, stored.VARCHAR, stored.VAR_STRING, stored.PACKED_VARCHAR)
    width = 1 + (size > 255) if is_short else size
    if not 1 <= width <= 4:
        return None
    if type == stored.JSON:
        return _core.AS_JSON, width, "U"
    is_packed = type in (stored.PACKED_BLOB, stored.PACKED_VARCHAR)
    storage = _core.AS_PACKED_STRING if is_packed else _core.AS_STRING
    return storage, width, "U" if _is_text(column) else "Z"


class Version:
    """A table as one table map has it. `shape` tells the core how to read and spell its rows."""

    def __init__(
        self, table: TableMap, assume_signed: bool, operations: int, where: Mapping[str, Any]
    ) -> None:
        """The shape gives only those operations, and the rows that have those values."""
        self.table = table
        self.names = [column.name or f"@{at + 1}" for at, column in enumerate(table.columns)]
        self.has_names = all(column.name for column in table.columns)
        self._assume_signed = assume_signed
        self._layouts = [layout for layout in map(_layout, table.columns) if layout]
        if not len(self._layouts) == len(set(self.names)) == len(self.names):
            raise FormatError(f"the table map of {table.name} holds what no server writes")
        self.formats = [layout[2] for layout in self._layouts]
        places = {name.lower(): at for at, name in enumerate(self.names)}
        places |= {f"@{at + 1}": at for at in range(len(self.names))}
        self.asked = {name: places.get(str(name).lower()) for name in where}
        self._wanted = {
            at: conditions.wanted(where[name], table.columns[at], self.formats[at])
            for name, at in self.asked.items()
            if at is not None
        }
        self.misfits = [
            name for name, at in self.asked.items() if at is None or not self._wanted[at]
        ]
        self._operations = 0 if self.misfits else operations
        self.shape = self.in_slots([0] * len(self.names))

    def _describe(self, at: int, slot: int) -> tuple[Any, ...]:
        column, name = self.table.columns[at], self.names[at]
        sign = UNSIGNED if column.unsigned else SIGNED
        charset = charset_code(column.charset) if _is_text(column) else NO_TEXT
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
            self._wanted.get(at) or conditions.ANY,
        )

    def in_slots(self, slots: Sequence[int]) -> _core.Shape:
        table = self.table
        conflict = f"binsearch: conflict: a row of {table.name} is not as the log has it:"
        return _core.Shape(
            table.name,
            f"{quoted(table.database)}.{quoted(table.table)}",
            literal(conflict.replace(",", " ")),
            tuple(self.names),
            tuple(self._describe(at, slot) for at, slot in enumerate(slots)),
            sum(len(column.labels or ()) for column in table.columns),
            self._operations,
        )
