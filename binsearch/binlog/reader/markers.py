"""Statements that take all of a table's rows away, or bring others in, and log no row.

Each becomes a marker among the table's changes, without which those would seem complete.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..._runtime.messages import option
from ..decode.records import Change, MarkerOp
from ..schema.statements import Statement
from ..schema.tokenizer import NotUnderstood
from .engine import Engine, Group, Tables
from .index import Index, Selection, time_at, within

CANDIDATE = r"(DROP|TRUNCATE|RENAME)\b|CREATE\b.*\bREPLACE\b|ALTER\b.*\bRENAME\b"
EVERY_TABLE = "*"


class Marker(NamedTuple):
    number: int  # of its transaction
    op: MarkerOp
    table: str
    other: str | None  # the other name in a rename

    def change(self, index: Index) -> Change:
        time, gtid = time_at(index.transactions["time"][self.number]), index.gtid(self.number)
        return Change(self.op, self.table, None, None, time, gtid, index.position(self.number))


def _markers_of(
    engine: Engine, number: int, statement: Statement, names: Tables
) -> Iterator[Marker]:
    try:
        for effect in statement.effects():
            name = f"{effect.name[0]}.{effect.name[1] or EVERY_TABLE}"
            if effect.op == "drop" or effect.op == "truncate":
                yield Marker(number, effect.op, name, None)
            elif effect.op == "rename" and effect.other:
                yield Marker(number, "rename_old", name, ".".join(effect.other))
                yield Marker(number, "rename_new", ".".join(effect.other), name)
    except NotUnderstood:
        is_wanted = names is None or any(map(statement.may_name, names))
        if is_wanted and not engine.rows_only:
            raise engine.index.file_of(number).refusal(
                statement.position.offset,
                f"{statement.text[:80]!r} may drop, empty or rename a table, and binsearch cannot "
                f"tell which; pass {option('rows_only', True)} to go on without it",
            ) from None


def _tables_meant(name: str, known: Collection[str]) -> list[str]:
    """With lower_case_table_names, rows are logged under another spelling than statements use."""
    database, _, table = name.partition(".")
    if table != EVERY_TABLE:
        return [name.lower() if name not in known and name.lower() in known else name]
    for prefix in f"{database}.", f"{database.lower()}.":
        if tables := sorted(each for each in known if each.startswith(prefix)):
            return [*tables, name]
    return [name]


def find_markers(
    engine: Engine, selection: Selection, names: Tables, others: Collection[str] = ()
) -> list[Marker]:
    """Those of the named tables, or of all, in the order of the log.

    `others` are tables that exist, though the log may have no rows of them.
    """
    found = [
        marker
        for number in within(engine.index.with_ddl, selection)
        for statement in engine.definitions[number]
        if statement.begins(r"TRUNCATE\b") or statement.defines_tables
        if statement.begins(CANDIDATE, without_literals=True)
        for marker in _markers_of(engine, number, statement, names)
    ]
    # The survey reads the whole log, so it is made only where a name leaves room for doubt.
    is_plain = all(
        marker.table == marker.table.lower() and not marker.table.endswith(f".{EVERY_TABLE}")
        for marker in found
    )
    known = set() if is_plain else {*engine.survey().maps, *(names or ()), *others}
    return [
        marker._replace(table=table)
        for marker in found
        for table in _tables_meant(marker.table, known)
        if names is None or table in names
    ]


def interleaved(groups: Iterable[Group], markers: Sequence[Marker]) -> Iterator[Group | Marker]:
    """In the order of the log. A marker comes before the rows of its own transaction."""
    done = 0
    for group in groups:
        while done < len(markers) and markers[done].number <= group.numbers[-1]:
            cut = int(np.searchsorted(group.numbers, markers[done].number))
            if cut:
                yield group._replace(numbers=group.numbers[:cut], holders=group.holders[:cut])
                group = group._replace(numbers=group.numbers[cut:], holders=group.holders[cut:])
            yield markers[done]
            done += 1
        yield group
    yield from markers[done:]


def wanted_markers(engine: Engine, selection: Selection, names: Tables) -> list[Marker]:
    """Those that the filters leave. A marker has no image for `where` to match."""
    found = [] if engine.filters.where else find_markers(engine, selection, names)
    return [marker for marker in found if marker.op in engine.filters.ops]
