"""ALTER TABLE as steps, which can be applied to a definition and in part taken back."""

from typing import NamedTuple

from ._definitions import (
    NOT_COLUMNS,
    Defined,
    Definition,
    DoesNotApply,
    read_added,
    read_charset,
    read_column,
    with_keys,
)
from ._words import NotUnderstood, Words

# The first words of the clauses that leave every column as it is.
HARMLESS = """ALTER ALGORITHM LOCK ENGINE AUTO_INCREMENT COMMENT ROW_FORMAT KEY_BLOCK_SIZE ENABLE
    DISABLE FORCE ORDER PARTITION ANALYZE CHECK OPTIMIZE REBUILD REPAIR REORGANIZE COALESCE REMOVE
    TRUNCATE EXCHANGE DISCARD IMPORT TABLESPACE COMPRESSION ENCRYPTION STATS_PERSISTENT
    STATS_AUTO_RECALC STATS_SAMPLE_PAGES MAX_ROWS MIN_ROWS AVG_ROW_LENGTH PACK_KEYS WITH WITHOUT
    DEFAULT CHARACTER CHARSET COLLATE"""
INHERITED = "inherited"  # stands for the table's charset, or for no change of it


class Step(NamedTuple):
    old: str | None  # None adds a column
    new: str | None  # None drops it
    column: Defined | None = None  # None keeps its type
    after: str | None = None
    is_optional: bool = False


class Alteration(NamedTuple):
    steps: list[Step]
    keys: list[str]
    drops_key: bool
    charset: str | None
    converts: bool


def read_alteration(clauses: list[Words]) -> Alteration:
    steps, keys = list[Step](), list[str]()
    charset: str | None = INHERITED
    drops_key = converts = False
    for words in clauses:
        if words.peek() in HARMLESS.split():
            charset = read_charset(words, charset)
        elif words.take("CONVERT TO"):
            charset, converts = read_charset(words, None), True
        elif words.take("ADD"):
            added = read_added(words, INHERITED, keys)
            steps += [Step(None, column.name, column, after, may) for column, after, may in added]
        elif words.take("DROP PRIMARY KEY"):
            drops_key = True
        elif words.peek() not in ("DROP", "RENAME") or words.peek(1) not in NOT_COLUMNS:
            steps.append(_read_step(words))
    return Alteration(steps, keys, drops_key, charset, converts)


def _read_step(words: Words) -> Step:
    verb = words.take("DROP", "MODIFY", "CHANGE", "RENAME")
    words.take("COLUMN")
    is_optional = bool(words.take("IF EXISTS"))
    if not verb:
        raise NotUnderstood
    old = None if verb == "MODIFY" else words.name()
    if verb in ("DROP", "RENAME"):
        return Step(old, words.name() if words.take("TO") else None, is_optional=is_optional)
    column, after = read_column(words, INHERITED)
    return Step(old or column.name, column.name, column, after, is_optional)


def _find(columns: list[Defined], name: str) -> Defined | None:
    return next((column for column in columns if column.name.lower() == name.lower()), None)


def _place_of(columns: list[Defined], column: Defined | None) -> int:
    for at, each in enumerate(columns):
        if each is column:
            return at
    raise DoesNotApply


def _in_table(column: Defined, charset: str | None) -> Defined:
    return column._replace(charset=charset) if column.charset == INHERITED else column


def apply(table: Definition, change: Alteration) -> Definition:
    """Old names are those from before the statement, which may swap two."""
    charset = table.charset if change.charset == INHERITED else change.charset
    before = [
        column._replace(
            is_key=column.is_key and not change.drops_key,
            charset=charset if change.converts and column.is_text else column.charset,
        )
        for column in table.columns
    ]
    columns = list(before)
    for old, new, column, after, is_optional in change.steps:
        was = _find(before, old) or _find(columns, old) if old else None
        if is_optional and (not was if old else _find(columns, new or "")):
            continue
        at = _place_of(columns, was) if old else len(columns)
        del columns[at : at + bool(old)]
        column = _in_table(column, charset) if column else was
        if new and column:
            at = (
                at
                if after is None
                else _place_of(columns, _find(columns, after)) + 1
                if after
                else 0
            )
            columns.insert(
                at, column._replace(name=new, is_key=column.is_key or bool(was and was.is_key))
            )
    return with_keys(columns, change.keys, charset)


def take_back(table: Definition, change: Alteration) -> Definition | None:
    """What is certain of the table before. Raises if this cannot be the statement's result."""
    later = list(table.columns)
    columns, is_known = list(later), True
    for old, new, column, after, is_optional in change.steps:
        found = _find(later, new or old or "")
        is_known &= not is_optional and bool(new) and not (old and after is not None)
        if not new or is_optional:
            if (
                found
                and not new
                and not any((step.new or "").lower() == found.name.lower() for step in change.steps)
            ):
                raise DoesNotApply
            continue
        at = _place_of(columns, found)
        neighbour = columns[at - 1].name.lower() if at else ""
        if after is not None and len(change.steps) == 1 and neighbour != after.lower():
            raise DoesNotApply
        if column and not _in_table(column, table.charset).may_be(columns[at]):
            raise DoesNotApply
        earlier = columns[at].untyped() if column else columns[at]
        columns[at : at + 1] = [earlier._replace(name=old)] if old else []
    if change.converts:
        columns = [each._replace(charset=None) if each.is_text else each for each in columns]
    if change.keys or change.drops_key:
        columns = [each._replace(is_key=False) for each in columns]
    charset = table.charset if change.charset == INHERITED else None
    return with_keys(columns, [], charset) if is_known else None
