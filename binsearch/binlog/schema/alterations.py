"""ALTER TABLE as steps, which can be applied to a definition and in part taken back."""

from collections.abc import Sequence
from dataclasses import dataclass

from . import definitions
from .definitions import NOT_COLUMNS, ColumnDef, Definition, DoesNotApply, Step, with_keys
from .tokenizer import NotUnderstood, Tokens

# The first words of the clauses that leave every column as it is.
HARMLESS = """ALTER ALGORITHM LOCK ENGINE AUTO_INCREMENT COMMENT ROW_FORMAT KEY_BLOCK_SIZE ENABLE
    DISABLE FORCE ORDER PARTITION ANALYZE CHECK OPTIMIZE REBUILD REPAIR REORGANIZE COALESCE REMOVE
    TRUNCATE EXCHANGE DISCARD IMPORT TABLESPACE COMPRESSION ENCRYPTION STATS_PERSISTENT
    STATS_AUTO_RECALC STATS_SAMPLE_PAGES MAX_ROWS MIN_ROWS AVG_ROW_LENGTH PACK_KEYS WITH WITHOUT
    DEFAULT CHARACTER CHAR CHARSET COLLATE AUTOEXTEND_SIZE CHECKSUM TABLE_CHECKSUM PAGE_CHECKSUM
    CONNECTION DATA INDEX DELAY_KEY_WRITE ENGINE_ATTRIBUTE INSERT_METHOD PASSWORD SECONDARY_ENGINE
    SECONDARY_ENGINE_ATTRIBUTE SECONDARY_LOAD SECONDARY_UNLOAD STORAGE TRANSACTIONAL UNION
    UPGRADE"""
INHERITED = "inherited"  # stands for the table's charset, or for no change of it


@dataclass
class Alteration:
    steps: list[Step]
    keys: list[str]
    drops_key: bool = False
    charset: str | None = INHERITED  # the table's default
    converts_to: str | None = INHERITED  # of every text column, even of those that it defines


def read_alteration(
    clauses: Sequence[Tokens], database_charset: str | None, conversion_default: str | None
) -> Alteration:
    """The charsets are what DEFAULT means in a table option, and after CONVERT TO."""
    change, is_listing = Alteration([], []), False
    for tokens in clauses:
        # Commas also part the names after ORDER BY and after verbs such as DROP PARTITION.
        if is_listing and (len(tokens) == 1 or tokens.peek(1) in ("ASC", "DESC", "INTO")):
            continue
        is_listing = tokens.peek(1) in ("BY", "PARTITION")
        if tokens.peek() in HARMLESS.split() or tokens.peek(1) == "=":  # engines add options
            change.charset = definitions.read_charset(tokens, change.charset, database_charset)
        elif tokens.take("CONVERT TO"):
            change.converts_to = definitions.read_charset(tokens, None, conversion_default)
        elif tokens.take("ADD"):
            change.steps += definitions.read_added(tokens, INHERITED, change.keys)
        elif tokens.take("DROP PRIMARY KEY"):
            change.drops_key = True
        elif tokens.take("DROP INDEX", "DROP KEY", "DROP CONSTRAINT"):
            tokens.take("IF EXISTS")
            change.drops_key |= tokens.take_name("PRIMARY")
        elif tokens.peek() not in ("DROP", "RENAME") or tokens.peek(1) not in NOT_COLUMNS:
            change.steps.append(_read_step(tokens))
    if change.charset == INHERITED:
        change.charset = change.converts_to
    return change


def _read_step(tokens: Tokens) -> Step:
    verb = tokens.take("DROP", "MODIFY", "CHANGE", "RENAME")
    tokens.take("COLUMN")
    is_optional = bool(tokens.take("IF EXISTS"))
    if not verb:
        raise NotUnderstood
    old = None if verb == "MODIFY" else tokens.name()
    if verb in ("DROP", "RENAME"):
        return Step(old, tokens.name() if tokens.take("TO") else None, is_optional=is_optional)
    step = definitions.read_column(tokens, INHERITED, is_optional)
    return step._replace(old=old or step.new)


def _find(columns: list[ColumnDef], name: str) -> ColumnDef | None:
    return next((column for column in columns if column.name.lower() == name.lower()), None)


def _place_of(columns: list[ColumnDef], column: ColumnDef | None) -> int:
    for at, each in enumerate(columns):
        if each is column:
            return at
    raise DoesNotApply


def _in_table(column: ColumnDef, charset: str | None, change: Alteration) -> ColumnDef:
    """The column as it is after the statement, in a table with that default."""
    column = column._replace(charset=charset) if column.charset == INHERITED else column
    is_converted = column.is_text or (column.has_labels and column.charset != "binary")
    if is_converted and change.converts_to != INHERITED:
        return column._replace(charset=change.converts_to)
    return column


def _needed(steps: list[Step], before: list[ColumnDef]) -> list[Step]:
    """IF EXISTS asks about the table as it was. IF NOT EXISTS also sees the earlier clauses."""
    needed: list[Step] = []
    for step in steps:
        name = (step.old or step.new or "").lower()
        if step.old is None:
            is_taken = any(each.column and each.column.name.lower() == name for each in needed)
            applies = not is_taken and not _find(before, name)
        else:
            dropped = (each.old.lower() for each in needed if each.old and not each.new)
            applies = bool(_find(before, name) and (step.new or name not in dropped))
        if applies or not step.is_optional:
            needed.append(step)
    return needed


def apply(table: Definition, change: Alteration) -> Definition:
    """In the servers' two passes, as in their mysql_prepare_alter_table.

    The first drops, changes and renames columns where they stand, by their old names. The second
    adds and moves columns in the order of the clauses, so AFTER goes by the new names.
    """
    charset = table.charset if change.charset == INHERITED else change.charset
    steps = _needed(change.steps, list(table.columns))
    by_old_name: dict[str, int] = {}
    for number, step in sorted(enumerate(steps), key=lambda each: each[1].new is not None):
        if step.old:  # a drop comes before a change of the same name
            by_old_name.setdefault(step.old.lower(), number)

    columns: list[ColumnDef] = []
    done: dict[int, ColumnDef] = {}  # what the first pass made for each step
    for was in table.columns:
        was = was._replace(is_key=was.is_key and not change.drops_key)
        own = by_old_name.get(was.name.lower())
        if own is None:
            columns.append(was)
            continue
        new, column = steps[own].new, steps[own].column or was
        done[own] = column._replace(name=new or "", is_key=column.is_key or was.is_key)
        if new:
            columns.append(done[own])

    for number, step in enumerate(steps):
        if number in done and step.after is None:
            continue
        moved = done.get(number, step.column)
        if moved is None:
            raise DoesNotApply
        if number in done:
            del columns[_place_of(columns, moved)]
        elif step.old:  # MariaDB lets a clause redefine a column that an earlier one added
            added = _find(columns, moved.name)
            if not any(added is each.column for each in steps[:number]):
                raise DoesNotApply
            del columns[_place_of(columns, added)]
        if step.after is None:
            columns.append(moved)
        else:
            at = _place_of(columns, _find(columns, step.after)) + 1 if step.after else 0
            columns.insert(at, moved)
    return with_keys([_in_table(each, charset, change) for each in columns], change.keys, charset)


def take_back(table: Definition, change: Alteration) -> Definition | None:
    """What is certain of the table before. Raises if this cannot be the statement's result."""
    later = list(table.columns)
    new_names = [step.new.lower() for step in change.steps if step.new]
    if len(set(new_names)) < len(new_names):
        return None
    if not all(_in_table(each, table.charset, change).may_be(each) for each in later):
        raise DoesNotApply
    columns, is_known = list(later), True
    for old, new, column, after, is_optional in change.steps:
        found = _find(later, new or old or "")
        is_known &= not is_optional and bool(new) and not (old and after is not None)
        if found and not new and found.name.lower() not in new_names:
            raise DoesNotApply
        if not new or is_optional:
            continue
        at = _place_of(columns, found)
        neighbour = columns[at - 1].name.lower() if at else ""
        if after is not None and len(change.steps) == 1 and neighbour != after.lower():
            raise DoesNotApply
        if column and not _in_table(column, table.charset, change).may_be(columns[at]):
            raise DoesNotApply
        earlier = columns[at].untyped() if column else columns[at]
        columns[at : at + 1] = [earlier._replace(name=old)] if old else []
    if change.converts_to != INHERITED:
        columns = [each._replace(charset=None) if each.is_text else each for each in columns]
    if change.keys or change.drops_key:
        columns = [each._replace(is_key=False) for each in columns]
    charset = table.charset if change.charset == INHERITED else None
    return with_keys(columns, [], charset) if is_known else None
