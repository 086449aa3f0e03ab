"""What CREATE TABLE says of a table, and how ALTER TABLE changes that."""

from typing import NamedTuple

from . import _charsets
from . import _table_map as stored
from ._words import NotUnderstood, Words

_FAMILIES: dict[str, tuple[int, ...]] = {
    "TINYINT INT1 BOOL BOOLEAN": (1,),
    "SMALLINT INT2": (2,),
    "MEDIUMINT MIDDLEINT INT3": (9,),
    "INT INTEGER INT4": (3,),
    "BIGINT INT8 SERIAL": (8,),
    "FLOAT FLOAT4 DOUBLE FLOAT8 REAL": (stored.FLOAT, stored.DOUBLE),
    "DECIMAL DEC NUMERIC FIXED": (stored.DECIMAL,),
    "BIT": (stored.BIT,),
    "YEAR": (stored.YEAR,),
    "DATE": (stored.DATE, stored.NEW_DATE),
    "TIME": (stored.TIME, stored.OLD_TIME),
    "DATETIME": (stored.DATETIME, stored.OLD_DATETIME),
    "TIMESTAMP": (stored.TIMESTAMP, stored.OLD_TIMESTAMP),
    "CHAR CHARACTER NCHAR BINARY INET4 INET6 UUID": (stored.CHAR,),
    "VARCHAR NVARCHAR VARBINARY": (stored.VARCHAR, stored.VAR_STRING, stored.PACKED_VARCHAR),
    "TINYTEXT TEXT MEDIUMTEXT LONGTEXT TINYBLOB BLOB MEDIUMBLOB LONGBLOB": (
        stored.BLOB,
        stored.PACKED_BLOB,
    ),
    "JSON": (stored.JSON, stored.BLOB),
    "ENUM": (stored.ENUM,),
    "SET": (stored.SET,),
    "VECTOR": (stored.VECTOR, stored.VARCHAR),
    "GEOMETRY POINT LINESTRING POLYGON MULTIPOINT MULTILINESTRING MULTIPOLYGON": (stored.GEOMETRY,),
    "GEOMETRYCOLLECTION GEOMCOLLECTION": (stored.GEOMETRY,),
}
STORED_AS = {name: types for names, types in _FAMILIES.items() for name in names.split()}
OWN_CHARSETS = dict.fromkeys(["BINARY", "VARBINARY", "INET4", "INET6", "UUID", "VECTOR"], "binary")
OWN_CHARSETS |= {name: "binary" for name in STORED_AS if name.endswith("BLOB")}
OWN_CHARSETS |= {"JSON": "utf8mb4", "NCHAR": "utf8mb3", "NVARCHAR": "utf8mb3"}
CHARSET = ("CHARACTER SET", "CHAR SET", "CHARSET", "COLLATE")
NOT_COLUMNS = (
    "INDEX",
    "KEY",
    "UNIQUE",
    "FULLTEXT",
    "SPATIAL",
    "FOREIGN",
    "CHECK",
    "PARTITION",
    "CONSTRAINT",
)
# The first words of the clauses of ALTER TABLE that leave every column as it is.
HARMLESS = """ALTER ALGORITHM LOCK ENGINE AUTO_INCREMENT COMMENT ROW_FORMAT KEY_BLOCK_SIZE ENABLE
    DISABLE FORCE ORDER PARTITION ANALYZE CHECK OPTIMIZE REBUILD REPAIR REORGANIZE COALESCE REMOVE
    TRUNCATE EXCHANGE DISCARD IMPORT TABLESPACE COMPRESSION ENCRYPTION STATS_PERSISTENT
    STATS_AUTO_RECALC STATS_SAMPLE_PAGES MAX_ROWS MIN_ROWS AVG_ROW_LENGTH PACK_KEYS WITH WITHOUT
    DEFAULT CHARACTER CHARSET COLLATE"""


class DoesNotApply(NotUnderstood):
    """A statement names a column that the table lacks, or adds one that it has."""


class Defined(NamedTuple):
    name: str
    type: str
    arguments: tuple[str, ...]
    unsigned: bool
    charset: str | None
    is_generated: bool
    is_key: bool

    @property
    def is_text(self) -> bool:
        return STORED_AS[self.type][0] in stored.STRINGS and self.charset != "binary"

    def fits(self, column: stored.Stored) -> bool:
        """Whether a table map's column could be this one."""
        sizes = [int(number) for number in self.arguments if number.isdecimal()]
        if (
            column.type not in STORED_AS[self.type]
            or (column.name or self.name).lower() != self.name.lower()
        ):
            return False
        if column.type == stored.DECIMAL:
            return [column.size, column.scale] == [*(sizes or [10]), 0][:2]
        if column.type in (stored.TIME, stored.DATETIME, stored.TIMESTAMP):
            return [column.scale] == (sizes or [0])
        if column.type in (stored.VARCHAR, stored.CHAR) and sizes and self.type != "VECTOR":
            widths = {"utf8mb4": [4], "utf8mb3": [3], "latin1": [1], "binary": [1]}
            return any(
                column.size == sizes[0] * width
                for width in widths.get(self.charset or "", [1, 2, 3, 4])
            )
        return column.type not in stored.INTEGER_BYTES or column.unsigned in (None, self.unsigned)


class Definition(NamedTuple):
    columns: tuple[Defined, ...]
    charset: str | None


def read_charset(words: Words, otherwise: str | None) -> str | None:
    """From among the options of a table or a database."""
    while words:
        if words.take(*CHARSET):
            words.take("=")
            name = words.name()
            # MariaDB's uca1400 collations belong to several character sets.
            otherwise = otherwise if name.lower().startswith("uca") else _charsets.of_name(name)
        elif words.take("SELECT", "AS", "WITH SYSTEM VERSIONING"):
            raise NotUnderstood
        else:
            words.skip()
    return otherwise


def _read_column(words: Words, charset: str | None) -> tuple[Defined, str | None]:
    """The column, and where it goes: after a name, first for "", or None for where it was."""
    name, is_national = words.name(), bool(words.take("NATIONAL"))
    type = "VARCHAR" if words.take("CHAR VARYING", "CHARACTER VARYING") else words.name().upper()
    words.take("PRECISION")
    if type not in STORED_AS:
        raise NotUnderstood
    arguments = []
    for argument in words.group() if words.peek() == "(" else ():
        is_hex = argument.peek() == "0X"
        arguments.append(argument.name().rstrip(" "))
        if argument or is_hex:
            raise NotUnderstood
    inherited = charset if STORED_AS[type][0] in stored.STRINGS else None
    charset = OWN_CHARSETS.get(type, "utf8mb3" if is_national else inherited)
    seen, after = set(), None
    while words:
        if words.take(*CHARSET):
            given = words.name()
            charset = charset if given.lower().startswith("uca") else _charsets.of_name(given)
        elif words.take("AFTER"):
            after = words.name()
        elif words.take("PARTITION BY"):
            break
        elif words.take("REFERENCES"):
            words.table("")
        elif not words.take("UNIQUE KEY"):
            seen.add(words.peek())
            words.skip()
    for word, own in [("ASCII", "latin1"), ("UNICODE", "ucs2"), ("BYTE", "binary")]:
        charset = own if word in seen else charset
    unsigned = type == "SERIAL" or bool(seen & {"UNSIGNED", "ZEROFILL"})
    column = Defined(name, type, tuple(arguments), unsigned, charset, "AS" in seen, "KEY" in seen)
    return column, "" if "FIRST" in seen else after


def _index(columns: list[Defined], name: str) -> int:
    for at, column in enumerate(columns):
        if column.name.lower() == name.lower():
            return at
    raise DoesNotApply


def _has(columns: list[Defined], name: str) -> bool:
    return any(column.name.lower() == name.lower() for column in columns)


def _place(columns: list[Defined], column: Defined, after: str | None, otherwise: int) -> None:
    at = otherwise if after is None else (_index(columns, after) + 1 if after else 0)
    columns.insert(at, column)


def _add(columns: list[Defined], words: Words, charset: str | None, keys: list[str]) -> None:
    if words.take("CONSTRAINT") and words.peek() not in ("PRIMARY", *NOT_COLUMNS):
        words.skip()
    if words.take("PRIMARY KEY"):
        while words and words.peek() != "(":
            words.skip()
        keys += [part.name() for part in words.group()]
    elif words.peek() not in NOT_COLUMNS:
        words.take("COLUMN")
        may_exist = words.take("IF NOT EXISTS")
        for each in words.group() if words.peek() == "(" else [words]:
            column, after = _read_column(each, charset)
            if not (may_exist and _has(columns, column.name)):
                _place(columns, column, after, len(columns))


def _with_keys(columns: list[Defined], keys: list[str], charset: str | None) -> Definition:
    for at in [_index(columns, name) for name in keys]:
        columns[at] = columns[at]._replace(is_key=True)
    return Definition(tuple(columns), charset)


def create(words: Words, charset: str | None) -> Definition:
    """From the parenthesis on."""
    items, columns = words.group(), list[Defined]()
    charset, keys = read_charset(words, charset), list[str]()
    for item in items:
        _add(columns, item, charset, keys)
    return _with_keys(columns, keys, charset)


class Altered(NamedTuple):
    definition: Definition
    should_differ: bool  # it names a column, so a table that it leaves alone was altered already


def _change(
    columns: list[Defined], before: list[Defined], words: Words, verb: str, charset: str | None
) -> None:
    """The old name is one from before the statement, which may swap two."""
    words.take("COLUMN")
    may_lack = words.take("IF EXISTS")
    old = None if verb == "MODIFY" else words.name()
    column, after = (
        (None, None) if verb in ("DROP", "RENAME COLUMN") else _read_column(words, charset)
    )
    old = old or (column.name if column else "")
    if may_lack and not _has(before, old):
        return
    was = before[_index(before, old)] if _has(before, old) else columns[_index(columns, old)]
    at = next((at for at, each in enumerate(columns) if each is was), None)
    if at is None:
        raise NotUnderstood
    if verb == "RENAME COLUMN" and words.take("TO"):
        column = was._replace(name=words.name())
    del columns[at]
    if column is not None:
        _place(columns, column._replace(is_key=column.is_key or was.is_key), after, at)


def alter(table: Definition, clauses: list[Words]) -> Altered:
    before, keys = list(table.columns), list[str]()
    columns, charset, should_differ = list(before), table.charset, False
    pending = []
    for words in clauses:  # a new default holds for the columns of the same statement
        if words.peek() in HARMLESS.split():
            charset = read_charset(words, charset)
        elif words.take("CONVERT TO"):
            charset, should_differ = read_charset(words, None), True
            before = [each._replace(charset=charset) if each.is_text else each for each in columns]
            columns = list(before)
        else:
            pending.append(words)
    for words in pending:
        if words.take("ADD"):
            _add(columns, words, charset, keys)
        elif words.take("DROP PRIMARY KEY"):
            before = [each._replace(is_key=False) for each in columns]
            columns = list(before)
        elif words.peek() in ("DROP", "RENAME") and words.peek(1) in NOT_COLUMNS:
            continue
        elif verb := words.take("DROP", "MODIFY", "CHANGE", "RENAME COLUMN"):
            should_differ = True
            _change(columns, before, words, verb, charset)
        else:
            raise NotUnderstood
    if len({column.name.lower() for column in columns}) < len(columns):
        raise DoesNotApply
    return Altered(_with_keys(columns, keys, charset), should_differ)
