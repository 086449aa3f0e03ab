"""The tables that an argument names: one, a list of them, or patterns with *."""

import re
from collections.abc import Collection, Iterable

from ...errors import ArgumentError
from .engine import Engine
from .markers import EVERY_TABLE, find_markers

TableNames = str | Iterable[str] | None


def marked_tables(engine: Engine, others: Collection[str]) -> set[str]:
    markers = find_markers(engine, range(len(engine.index)), None, others)
    return {marker.table for marker in markers if not marker.table.endswith(f".{EVERY_TABLE}")}


def check_known(engine: Engine, names: Collection[str] | None) -> None:
    """For an empty answer, which a misspelled name would also give."""
    if names and (unknown := set(names).difference(engine.survey().maps)):
        marked = find_markers(engine, range(len(engine.index)), unknown)
        named = {marker.table for marker in marked if marker.op != "drop"}
        engine.check_known(unknown - named)


def chosen(
    engine: Engine, table: TableNames, others: Collection[str] = ()
) -> frozenset[str] | None:
    """None stands for every table. `others` are tables that exist, though the log may lack them."""
    if table is None:
        return None
    is_list = isinstance(table, Iterable) and not isinstance(table, (str, bytes))
    given = list(table) if is_list else [table]
    if not given:
        raise ArgumentError("the list of tables is empty; pass None for all of them")
    names, known = set[str](), set[str]()
    for name in given:
        if not isinstance(name, str) or "." not in name:
            raise ArgumentError(f"name a table as 'database.table', not {name!r}")
        if "*" in name and not known:
            defined = map(".".join, engine.schema.happenings)
            known = {*engine.survey().maps, *marked_tables(engine, others), *defined, *others}
        pattern = re.compile(".*".join(map(re.escape, name.split("*"))), re.DOTALL)
        names.update(set(filter(pattern.fullmatch, known)) or [name])
    if len(given) > 1:  # the changes of one would hide that another is misspelled
        check_known(engine, names - set(others))
    return frozenset(names)
