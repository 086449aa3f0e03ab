"""Statements that redo a range of a log, or undo it."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from .. import _core
from .._parallel import in_order
from ..errors import FormatError
from ._engine import GROUP_BYTES, Engine, Group
from ._files import Resolve
from ._guards import Deed, against_cascades, against_triggers
from ._index import Selection, within
from ._shapes import Version, quoted
from ._statements import Statement

NO_FOREIGN_KEY_CHECKS = 1 << 26
REPLAYED_SETTINGS = ("sql_mode", "collation_server", "explicit_defaults_for_timestamp")
SESSION = [
    "SET NAMES utf8mb4;",
    "SET time_zone = '+00:00';",
    "SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES';",
]


def _named(version: Version) -> _core.Shape:
    if not version.has_names:
        raise FormatError(
            f"the names of the columns of {version.table.name} are unknown, so no SQL can be "
            "written; pass schema= with its CREATE statement as it was then, and open only "
            "the files before any later DDL on it"
        )
    return version.shape


def _touches(statement: Statement, table: str | None) -> bool:
    if not statement.is_repeatable or table is None:
        return statement.is_repeatable
    database, _, name = table.partition(".")
    drops_all = statement.begins(r"DROP\s+(DATABASE|SCHEMA)") and statement.mentions(database)
    return drops_all or statement.may_name(database, name)


def _batches(engine: Engine, group: Group, resolve: Resolve, undo: bool) -> Iterator[list[str]]:
    """Each transaction's statements, between BEGIN and COMMIT; an undo reverses them."""
    opening, closing = ("COMMIT;", "BEGIN;") if undo else ("BEGIN;", "COMMIT;")
    unchecking, checking = (f"SET foreign_key_checks = {int(on)};" for on in (undo, not undo))
    last = None
    with engine.reading(group, resolve) as reader:
        while not reader.is_done:
            text, marks = reader.sql(2 * GROUP_BYTES, undo)
            ends, runs = marks.view(np.int64)[::3], marks.view(np.int64).reshape(-1, 3)[:, 1:]
            statements = _core.unpack_strings(np.append(0, ends), text, True).tolist()
            starts = np.flatnonzero(np.diff(runs, axis=0, prepend=-1).any(axis=1)).tolist()
            batch: list[str] = []
            for first, stop, (position, is_unchecked) in zip(
                starts, [*starts[1:], None], runs[starts].tolist()
            ):
                if position != last:
                    batch += [closing, opening][last is None :]
                run = statements[first:stop]
                batch += [unchecking, *run, checking] if is_unchecked else run
                last = position
            yield batch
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
    """In its own session's settings. A line break keeps a comment from hiding the semicolon."""
    is_whole = statement.begins(r"(CREATE|DROP)\s+(DATABASE|SCHEMA)") or not statement.database
    status = statement.status
    text = statement.text.strip().removesuffix(" START TRANSACTION").rstrip(";")
    settings = [
        f"timestamp = {statement.seconds}.{status.get('microseconds', 0):06}",
        f"foreign_key_checks = {int(not status.get('flags', 0) & NO_FOREIGN_KEY_CHECKS)}",
        *(f"{name} = {status[name]}" for name in REPLAYED_SETTINGS if name in status),
    ]
    if re.fullmatch(r"[\w/:+-]+", status.get("time_zone", "")):
        settings.append(f"time_zone = '{status['time_zone']}'")
    return [
        *[f"USE {quoted(statement.database)};"] * (not is_whole),
        f"SET {', '.join(settings)};",
        text + ("\n;" if "--" in text or "#" in text else ";"),
        "SET timestamp = DEFAULT, foreign_key_checks = 1;",
        *SESSION[1:],
    ]


def script(
    engine: Engine, selection: Selection, table: str | None, undo: bool, ignore_cascades: bool
) -> Iterator[str]:
    """Whatever would stop an undo does so before its first statement."""
    engine.check_rows_tell_all(selection, table, always=undo, replays=not undo)
    definitions = {
        number: wanted
        for number in within(engine.index.definers, selection)
        if (wanted := [each for each in engine.definitions[number] if _touches(each, table)])
    }
    for number, (statement, *_) in definitions.items() if undo else ():
        reason = f"DDL cannot be undone: {statement.text[:80]!r}; stop before it or start after it"
        raise engine.index.file_of(number).refusal(statement.position.offset, reason)
    names: dict[_core.Shape, tuple[str, str]] = {}

    def choose(version: Version) -> _core.Shape:
        names[version.shape] = version.table.database, version.table.table
        return _named(version)

    resolve = engine.resolver(table, choose, for_sql=True)
    groups = list(engine.groups(selection))
    seen = in_order(lambda group: engine.look(group, resolve, undo), groups, 0)
    deeds = {Deed(*names[deed[0]], *deed[1:]) for found in seen for deed in found}
    if not names:
        engine.check_known(table)
    opening = [*SESSION, *against_triggers(deeds, undo)]
    if undo and not ignore_cascades:
        opening += against_cascades(deeds, table is not None)
    if not definitions:
        return chain(opening, _rows(engine, groups, resolve, undo))

    def interleaved() -> Iterator[str]:
        yield from opening
        cuts = _core.searchsorted(np.asarray(selection), list(definitions)).tolist()
        for first, stop, statements in zip(
            [0, *cuts], [*cuts, len(selection)], [[], *definitions.values()]
        ):
            yield from chain.from_iterable(map(_as_logged, statements))
            yield from _rows(engine, list(engine.groups(selection[first:stop])), resolve, False)

    return interleaved()
