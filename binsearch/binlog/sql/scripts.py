"""Statements that redo a range of a log, or undo it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from ... import _core
from ..._runtime.messages import option
from ..._runtime.parallel import in_order
from ..._search.request import choice
from ...errors import FormatError
from ..decode.table_map import ENUM, SET, TableMap
from ..reader.engine import Engine, Group, Tables
from ..reader.files import Resolve
from ..reader.index import Selection, within
from ..reader.table_names import check_known
from ..schema.shapes import Version
from . import guards
from .harmless import is_harmless
from .replaying import concerns, replay

BATCH_BYTES = 1 << 17  # of the log, so that its text stays in the cache
SKIPS_KEYS, DELETES, NEEDS_LAX_MODE, HAS_ITS_CASCADES = 1, 2, 4, 8  # as in csrc/binlog/sql.h
ON_CONFLICT = ("stop", "skip", "overwrite")  # likewise
LAX_MODE = "NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES"
STRICT = f"SET sql_mode = 'STRICT_ALL_TABLES,{LAX_MODE}';"
CHECKING = "SET foreign_key_checks = 1;"
SESSION = ["SET NAMES utf8mb4;", "SET time_zone = '+00:00';", STRICT, CHECKING]
# For each trait, what goes before and after the statements that have it. The later one wins.
SETTINGS = {
    DELETES: ("SET foreign_key_checks = @binsearch_checks;", CHECKING),
    SKIPS_KEYS: ("SET foreign_key_checks = 0;", CHECKING),
    HAS_ITS_CASCADES: ("SET foreign_key_checks = 0;", CHECKING),
    NEEDS_LAX_MODE: (f"SET sql_mode = '{LAX_MODE}';", STRICT),
}


def _writable(version: Version) -> _core.Shape:
    """A label's number is no way to write it, as the server may order the labels otherwise now."""
    table = version.table
    unknown = [] if version.has_names else [f"the names of the columns of {table.name}"]
    unknown += [
        f"the labels of {table.name}.{column.name}"
        for column in table.columns
        if column.type in (ENUM, SET) and column.labels is None
    ]
    if unknown:
        raise FormatError(
            f"{unknown[0]} are unknown, so no SQL can be written; pass {option('schema')} with the "
            "table's CREATE statement as it was then, and open only the files before any later "
            "DDL on it"
        )
    return version.shape


class Style(NamedTuple):
    resolve: Resolve
    undo: bool
    on_conflict: int
    heeded: int  # the traits whose settings are used


def _batches(engine: Engine, group: Group, style: Style) -> Iterator[list[str]]:
    """A group's statements, in the settings for their heeded traits. An undo's come last first."""
    resolve, undo, on_conflict, heeded = style
    around: list[tuple[list[str], list[str]]] = []
    for traits in range(heeded + 1):
        pairs = [pair for trait, pair in SETTINGS.items() if traits & trait]
        before, after = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        around.append((after, before[::-1]) if undo else (before, after))

    def read(reader: _core.Reader) -> list[str]:
        text, marks = reader.sql(BATCH_BYTES, undo, on_conflict)
        ends, kinds = marks.view(np.int64)[::2], marks.view(np.int64)[1::2] & heeded
        statements = _core.unpack_strings(np.append(0, ends), text, True).tolist()
        starts = np.flatnonzero(np.diff(kinds, prepend=-1)).tolist()
        batch: list[str] = []
        for (first, stop), kind in zip(pairwise([*starts, None]), kinds[starts].tolist()):
            batch += around[kind][0]
            batch += statements[first:stop]
            batch += around[kind][1]
        return batch

    return engine.batches(group, resolve, read)


def _transaction(batches: Iterable[list[str]], checks: Sequence[str] = ()) -> Iterator[list[str]]:
    """Commits only once every statement has been written and has run."""
    filled = filter(None, batches)
    if first := next(filled, None):
        yield ["BEGIN;"]
        yield first
        yield from filled
        yield [*checks, "COMMIT;"]


def _redo(
    engine: Engine, selection: Selection, style: Style, ddl: dict[int, list[str]]
) -> Iterator[list[str]]:
    """The server commits at DDL, so the rows between two such statements are one transaction."""
    cuts = _core.searchsorted(np.asarray(selection), list(ddl)).tolist() if ddl else []
    for (first, stop), statements in zip(pairwise([0, *cuts, None]), [[], *ddl.values()]):
        yield statements
        yield from _transaction(
            batch
            for group in engine.groups(selection[first:stop])
            for batch in _batches(engine, group, style)
        )


def _ddl(engine: Engine, selection: Selection, table: Tables, undo: bool) -> dict[int, list[str]]:
    """The SQL for each transaction's DDL on the table. An undo has none, but may refuse."""
    ddl: dict[int, list[str]] = {}
    index, advice = engine.index, "stop before it or start after it"
    for number in within(index.with_ddl, selection):
        file, epoch = index.file_of(number), int(index.with_ddl.searchsorted(number)) + 1
        for statement in engine.definitions[number]:
            if not concerns(statement, table):
                continue
            if not undo and not engine.filters.picks_rows:
                ddl.setdefault(number, []).extend([*replay(statement, file, table), *SESSION])
                continue
            changed = {name.lower() for name in engine.survey(selection).maps}
            if not undo:
                reason = f"DDL cannot be redone for only some rows: {statement.text[:80]!r}"
            elif not is_harmless(statement, engine.schema, epoch, changed):
                reason = f"DDL cannot be undone: {statement.text[:80]!r}"
            else:
                continue
            raise file.refusal(statement.position.offset, f"{reason}; {advice}")
    return ddl


def _has_every_row(engine: Engine, selection: Selection, table: Tables) -> bool:
    is_every_table = table is None or set(table).issuperset(engine.survey(selection).maps)
    return is_every_table and not engine.filters.picks_rows


def script(
    engine: Engine,
    selection: Selection,
    table: Tables,
    undo: bool,
    on_conflict: str,
    ignore_cascades: bool,
) -> Iterator[str]:
    """What the log's statements and table maps rule out raises before the first statement."""
    way = choice("on_conflict", on_conflict, ON_CONFLICT)
    engine.check_rows_tell_all(selection, table, always=undo, replays=not undo)
    engine.check_where(selection, table)
    ddl = _ddl(engine, selection, table, undo)
    maps: dict[_core.Shape, TableMap] = {}

    def choose(version: Version) -> _core.Shape | None:
        if version.shape not in maps and not version.misfits:
            maps[_writable(version)] = version.table
        return None if version.misfits else version.shape

    resolve = engine.resolver(table, choose, for_sql=True)
    groups, needs_full_images = list(engine.groups(selection)), undo or on_conflict == "overwrite"
    seen = in_order(lambda group: engine.look(group, resolve, needs_full_images), groups, 0)
    kinds = {
        ((maps[shape].database, maps[shape].table), operation, keys)
        for shape, operation, keys in chain.from_iterable(seen)
    }
    if not maps:
        check_known(engine, table)
    heeded = SKIPS_KEYS | NEEDS_LAX_MODE
    if any(keys == guards.KEYS_LOGGED for _, _, keys in kinds):
        if _has_every_row(engine, selection, table):
            heeded |= HAS_ITS_CASCADES
        else:  # the rows that keys changed may be left out, as if they were not logged
            kinds = {(name, own, min(keys, guards.KEYS_FOLLOWED)) for name, own, keys in kinds}
    opening = [*SESSION, *guards.against_triggers(kinds, undo, on_conflict)]
    if not ddl:  # which would give the tables their types
        opening += guards.against_rounding(maps.values())
    if not undo:
        redone = _redo(engine, selection, Style(resolve, False, way, heeded), ddl)
        return chain(opening, chain.from_iterable(redone))
    checks: list[str] = []
    if not ignore_cascades:
        preparations, checks = guards.against_later_children(kinds)
        is_partial = table is not None or engine.filters.picks_rows
        opening += [*guards.against_cascades(kinds, is_partial), *preparations]
    style = Style(resolve, True, way, heeded | (DELETES if checks else 0))

    def undone(group: Group) -> list[str]:
        statements = list(chain.from_iterable(_batches(engine, group, style)))
        statements.reverse()  # a copy would touch every string again
        return statements

    batches = _transaction(in_order(undone, groups[::-1], 0), checks)
    return chain(opening, chain.from_iterable(batches))
