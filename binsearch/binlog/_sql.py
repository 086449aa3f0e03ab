"""Statements that redo a range of a log, or undo it."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from .. import _core
from .._parallel import in_order
from ..errors import FormatError
from ._engine import GROUP_BYTES, Engine, Group
from ._files import Resolve
from ._index import Selection, within
from ._shapes import Version, quoted
from ._statements import Statement

SESSION = [
    "SET NAMES utf8mb4;",
    "SET time_zone = '+00:00';",
    "SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES';",
]


def _named(version: Version) -> _core.Shape:
    if not version.has_names:
        raise FormatError(
            f"the names of the columns of {version.table.name} are unknown, so no SQL can be "
            "written; pass schema= with its CREATE statement as it was then"
        )
    return version.shape


def _touches(statement: Statement, table: str | None) -> bool:
    if not statement.defines_tables or table is None:
        return statement.defines_tables
    database, _, name = table.partition(".")
    drops_all = statement.begins(r"DROP\s+(DATABASE|SCHEMA)") and statement.mentions(database)
    return drops_all or statement.may_name(database, name)


def _batches(engine: Engine, group: Group, resolve: Resolve, undo: bool) -> Iterator[list[str]]:
    """Each transaction's statements, between BEGIN and COMMIT; an undo reverses them."""
    opening, closing = ("COMMIT;", "BEGIN;") if undo else ("BEGIN;", "COMMIT;")
    last = None
    with engine.reading(group, resolve) as reader:
        while not reader.is_done:
            text, marks = reader.sql(2 * GROUP_BYTES, undo)
            ends, positions = marks.view(np.int64).reshape(-1, 2).T
            if not len(ends):
                continue
            starts = np.flatnonzero(np.diff(positions, prepend=last or 0))
            statements = _core.unpack_strings(np.append(0, ends), text, True)
            marked = np.insert(
                statements,
                np.repeat(starts, 2),
                np.tile(np.array([closing, opening], object), len(starts)),
            )
            yield marked[last is None :].tolist()
            last = positions[-1]
    if last is not None:
        yield [closing]


def _rows(engine: Engine, groups: Sequence[Group], resolve: Resolve, undo: bool) -> Iterator[str]:
    def whole(group: Group) -> list[str]:
        return list(chain.from_iterable(_batches(engine, group, resolve, undo)))[::-1]

    if undo:
        return chain.from_iterable(in_order(whole, groups[::-1], 0))
    return chain.from_iterable(
        batch for group in groups for batch in _batches(engine, group, resolve, undo)
    )


def _as_logged(statement: Statement) -> list[str]:
    """The line break keeps a comment at its end from hiding the semicolon."""
    is_whole = statement.begins(r"(CREATE|DROP)\s+(DATABASE|SCHEMA)") or not statement.database
    text = statement.portable_text.strip().removesuffix(" START TRANSACTION").rstrip(";")
    end = "\n;" if "--" in text or "#" in text else ";"
    return [f"USE {quoted(statement.database)};"] * (not is_whole) + [text + end]


def script(engine: Engine, selection: Selection, table: str | None, undo: bool) -> Iterator[str]:
    """Whatever would stop an undo does so before its first statement."""
    engine.check_rows_tell_all(selection, table, always=undo)
    definitions = {
        number: wanted
        for number in within(engine.index.definers, selection)
        if (wanted := [each for each in engine.definitions[number] if _touches(each, table)])
    }
    for number, (statement, *_) in definitions.items() if undo else ():
        reason = (
            f"DDL cannot be undone: {statement.text[:80]!r}; start after it, or name another table"
        )
        raise engine.index.file_of(number).refusal(statement.position.offset, reason)
    resolve = engine.resolver(table, _named, for_sql=True)
    groups = list(engine.groups(selection))
    for _ in in_order(lambda group: engine.look(group, resolve, undo), groups, 0):
        pass
    if not definitions:
        return chain(SESSION, _rows(engine, groups, resolve, undo))

    def interleaved() -> Iterator[str]:
        yield from SESSION
        cuts = _core.searchsorted(np.asarray(selection), list(definitions)).tolist()
        for first, stop, statements in zip(
            [0, *cuts], [*cuts, len(selection)], [[], *definitions.values()]
        ):
            yield from chain.from_iterable(map(_as_logged, statements))
            yield from _rows(engine, list(engine.groups(selection[first:stop])), resolve, False)

    return interleaved()
