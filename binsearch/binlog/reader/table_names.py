"""The tables that an argument names: one, a list of them, or patterns with *."""

import re
from collections.abc import Collection, Iterable
from itertools import chain

from ...errors import ArgumentError, ColumnError
from .engine import Engine, Tables
from .markers import EVERY_TABLE, find_markers

TableNames = str | Iterable[str] | None


def marked_tables(engine: Engine, others: Collection[str]) -> set[str]:
    markers = find_markers(engine, range(len(engine.index)), None, others)
    return {marker.table for marker in markers if not marker.table.endswith(f".{EVERY_TABLE}")}


def _is_defined(engine: Engine, name: str) -> bool:
    database, _, table = name.partition(".")
    statements = chain.from_iterable(engine.definitions.values())
    spelled = (each for each in statements if table in each.text)  # in just these capitals
    in_log = any(each.defines_tables and each.may_name(name) for each in spelled)
    return in_log or bool(engine.dump.find((database, table)))


def check_known(engine: Engine, names: Tables) -> None:
    """For an empty answer, which a misspelled name would also give."""
    for name in sorted(names or ()):
        if name not in engine.survey().maps and not _is_defined(engine, name):
            markers = find_markers(engine, range(len(engine.index)), [name])
            if all(marker.op == "drop" for marker in markers):
                known = sorted(engine.survey().maps)
                raise ColumnError(f"the log has no row changes of {name!r}; it has {known}")


def is_named(table: str, patterns: Iterable[str]) -> bool:
    expressions = (".*".join(map(re.escape, pattern.split("*"))) for pattern in patterns)
    return any(re.fullmatch(each, table, re.DOTALL) for each in expressions)


def tables_named(
    engine: Engine, table: TableNames, others: Collection[str] = (), checks: bool = True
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
            defined = map(".".join, engine.schema.transitions)
            known = {*engine.survey().maps, *marked_tables(engine, others), *defined, *others}
        names.update({each for each in known if is_named(each, [name])} or [name])
    if checks and len(given) > 1:  # the changes of one would hide that another is misspelled
        check_known(engine, names - set(others))
    return frozenset(names)
