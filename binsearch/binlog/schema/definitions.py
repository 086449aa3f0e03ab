"""What CREATE TABLE says of a table."""

from typing import NamedTuple

from ..decode import charsets
from ..decode import table_map as stored
from .tokenizer import NotUnderstood, Tokens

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
    "TINYTEXT TEXT MEDIUMTEXT LONGTEXT LONG TINYBLOB BLOB MEDIUMBLOB LONGBLOB": (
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
CHARACTER_BYTES = {"utf8mb4": [4], "utf8mb3": [3], "latin1": [1], "binary": [1]}
CHARSET = ("CHARACTER SET", "CHAR SET", "CHARSET", "COLLATE")
INDEXES = ("INDEX", "KEY", "UNIQUE", "FULLTEXT", "SPATIAL")
NOT_COLUMNS = (*INDEXES, "FOREIGN", "CHECK", "PARTITION", "CONSTRAINT")
LOST = "\uffff"  # in a label, for a character that a dump may have replaced by "?"


class DoesNotApply(NotUnderstood):
    """A statement names a column that the table lacks, or adds one that it has."""


def _as_dumped(label: str) -> str:
    """SHOW CREATE TABLE works in utf8mb3, so it prints "?" for any character beyond that."""
    return "".join("?" if character >= LOST else character for character in label)


class ColumnDef(NamedTuple):
    name: str
    type: str  # empty where only the name is certain
    arguments: tuple[str, ...]
    unsigned: bool | None
    charset: str | None
    is_generated: bool
    is_key: bool

    @property
    def is_text(self) -> bool:
        """MariaDB's JSON is text. MySQL's is not, but has no use for its character set."""
        is_string = any(type in stored.STRINGS for type in STORED_AS.get(self.type, ()))
        return is_string and self.charset != "binary"

    @property
    def has_labels(self) -> bool:
        return self.type in ("ENUM", "SET")

    @property
    def meaning(self) -> tuple[object, ...]:
        """All that a table map could not contradict, however a statement spells it."""
        family = STORED_AS.get(self.type, (0,))[0]
        labels = tuple(map(_as_dumped, self.arguments)) if self.has_labels else ()
        return self.name.lower(), family in stored.INTEGER_BYTES and self.unsigned, labels

    def may_be(self, other: ColumnDef) -> bool:
        if not self.type or not other.type:
            return self.name.lower() == other.name.lower()
        same_charset = None in (self.charset, other.charset) or self.charset == other.charset
        same_charset |= self.type == other.type == "JSON"
        same_family = bool({*STORED_AS[self.type]} & {*STORED_AS[other.type]})
        return self.meaning == other.meaning and same_family and (same_charset or not self.is_text)

    def untyped(self) -> ColumnDef:
        return ColumnDef(self.name, "", (), None, None, False, self.is_key)

    def fits(self, column: stored.StoredColumn) -> bool:
        """Whether a table map's column could be this one."""
        sizes = [int(number) for number in self.arguments if number.isdecimal()]
        is_named_so = (column.name or self.name).lower() == self.name.lower()
        if not self.type or not is_named_so or column.type not in STORED_AS[self.type]:
            return is_named_so and not self.type
        if column.type == stored.DECIMAL:
            return [column.size, column.scale] == [*(sizes or [10]), 0][:2]
        if column.type in stored.FRACTIONAL_TIMES:
            return [column.scale] == (sizes or [0])
        if column.type in (stored.VARCHAR, stored.CHAR) and sizes and self.type != "VECTOR":
            widths = CHARACTER_BYTES.get(self.charset or "", [1, 2, 3, 4])
            return any(column.size == sizes[0] * width for width in widths)
        return column.type not in stored.INTEGER_BYTES or column.unsigned in (None, self.unsigned)


def _agreed_label(ours: str, theirs: str) -> str:
    return "".join(own if own == other else LOST for own, other in zip(ours, theirs))


class Definition(NamedTuple):
    columns: tuple[ColumnDef, ...]
    charset: str | None

    @property
    def names(self) -> list[str]:
        return [column.name.lower() for column in self.columns]

    def may_be(self, other: Definition) -> bool:
        pairs = zip(self.columns, other.columns)
        return self.names == other.names and all(ours.may_be(theirs) for ours, theirs in pairs)

    def shared_with(self, other: Definition) -> Definition | None:
        if self.names != other.names:
            return None
        columns = []
        for ours, theirs in zip(self.columns, other.columns):
            own = ours if ours.type and theirs.type and ours.may_be(theirs) else ours.untyped()
            if own.has_labels and own.arguments != theirs.arguments:
                labels = map(_agreed_label, own.arguments, theirs.arguments)
                own = own._replace(arguments=tuple(labels))
            charset = own.charset if own.charset == theirs.charset else None
            columns.append(own._replace(charset=charset, is_key=ours.is_key and theirs.is_key))
        return Definition(tuple(columns), self.charset if self.charset == other.charset else None)

    def as_dumped(self) -> Definition:
        """With each "?" marked that may stand for another character."""
        columns = list(self.columns)
        for at, column in enumerate(columns):
            if column.has_labels and column.charset in (None, *charsets.BEYOND_UTF8MB3):
                labels = tuple(label.replace("?", LOST) for label in column.arguments)
                columns[at] = column._replace(arguments=labels)
        return self._replace(columns=tuple(columns))

    def completed_by(self, other: Definition) -> Definition:
        """Takes types, character sets and lost labels from another account of the same table."""
        if not self.may_be(other):
            return self
        columns = []
        for ours, theirs in zip(self.columns, other.columns):
            is_vague = not ours.type or LOST in "".join(ours.arguments)
            own = theirs if is_vague and theirs.type else ours
            columns.append(own._replace(charset=own.charset or theirs.charset, is_key=ours.is_key))
        return Definition(tuple(columns), self.charset or other.charset)


class Step(NamedTuple):
    old: str | None  # None adds a column
    new: str | None  # None drops it
    column: ColumnDef | None = None  # None keeps its type
    after: str | None = None  # "" puts it first, and None leaves it where it was
    is_optional: bool = False


def _take_charset(
    tokens: Tokens, phrase: str, otherwise: str | None, default: str | None
) -> str | None:
    """After one of the phrases of CHARSET."""
    tokens.take("=")
    if tokens.take("DEFAULT"):
        return otherwise if phrase == "COLLATE" else default
    name = tokens.name()
    # MariaDB's uca1400 collations belong to several character sets.
    return otherwise if name.lower().startswith("uca") else charsets.of_name(name)


def read_charset(tokens: Tokens, otherwise: str | None, default: str | None) -> str | None:
    """From the options of a table or a database, where CHARACTER SET DEFAULT means `default`."""
    while tokens:
        if phrase := tokens.take(*CHARSET):
            otherwise = _take_charset(tokens, phrase, otherwise, default)
        elif tokens.take("SELECT", "AS", "WITH SYSTEM VERSIONING"):
            raise NotUnderstood
        else:
            tokens.skip()
    return otherwise


def read_column(tokens: Tokens, charset: str | None, is_optional: bool) -> Step:
    name, is_national = tokens.name(), bool(tokens.take("NATIONAL"))
    type = "VARCHAR" if tokens.take("CHAR VARYING", "CHARACTER VARYING") else tokens.name().upper()
    tokens.take("PRECISION")
    type = "MEDIUMBLOB" if type == "LONG" and tokens.take("VARBINARY") else type
    if type not in STORED_AS:
        raise NotUnderstood
    arguments = []
    for argument in tokens.group() if tokens.peek() == "(" else ():
        is_hex = argument.peek() == "0X"
        arguments.append(argument.name().rstrip(" "))
        if argument or is_hex:
            raise NotUnderstood
    has_charset = STORED_AS[type][0] in (*stored.STRINGS, stored.ENUM, stored.SET)
    charset = OWN_CHARSETS.get(type, "utf8mb3" if is_national else charset if has_charset else None)
    seen, after = set(), None
    while tokens:
        if phrase := tokens.take(*CHARSET):
            charset = _take_charset(tokens, phrase, charset, None)
        elif tokens.take("AFTER"):
            after = tokens.name()
        elif tokens.take("PARTITION BY"):
            break
        elif tokens.take("REFERENCES"):
            tokens.table("")
        elif not tokens.take("UNIQUE KEY"):
            seen.add(tokens.peek())
            tokens.skip()
    for word, own in [("ASCII", "latin1"), ("UNICODE", "ucs2"), ("BYTE", "binary")]:
        charset = own if word in seen else charset
    unsigned = type == "SERIAL" or bool(seen & {"UNSIGNED", "ZEROFILL"})
    column = ColumnDef(name, type, tuple(arguments), unsigned, charset, "AS" in seen, "KEY" in seen)
    return Step(None, name, column, "" if "FIRST" in seen else after, is_optional)


def read_added(tokens: Tokens, charset: str | None, keys: list[str]) -> list[Step]:
    """The columns that an item defines. Those of a primary key are added to `keys`."""
    if tokens.take("CONSTRAINT") and tokens.peek() not in ("PRIMARY", *NOT_COLUMNS):
        tokens.skip()
    if tokens.take("PRIMARY KEY"):
        while tokens and tokens.peek() != "(":
            tokens.skip()
        keys += [part.name() for part in tokens.group()]
        return []
    if tokens.peek() in NOT_COLUMNS or tokens.take("PERIOD FOR", "VECTOR INDEX", "VECTOR KEY"):
        return []
    tokens.take("COLUMN")
    may_exist = bool(tokens.take("IF NOT EXISTS"))
    items = tokens.group() if tokens.peek() == "(" else [tokens]
    return [read_column(item, charset, may_exist) for item in items]


def with_keys(columns: list[ColumnDef], keys: list[str], charset: str | None) -> Definition:
    names, key = {column.name.lower() for column in columns}, set(map(str.lower, keys))
    if len(names) < len(columns) or key - names:
        raise DoesNotApply
    marked = (each._replace(is_key=each.is_key or each.name.lower() in key) for each in columns)
    return Definition(tuple(marked), charset)


def create(tokens: Tokens, charset: str | None) -> Definition:
    """From the parenthesis on."""
    items, keys = tokens.group(), list[str]()
    charset = read_charset(tokens, charset, charset)
    steps = [step for item in items for step in read_added(item, charset, keys)]
    return with_keys([step.column for step in steps if step.column], keys, charset)
