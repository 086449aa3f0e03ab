"""DDL that an undo may pass over, as the logged columns keep their meaning."""

from collections.abc import Collection
from contextlib import suppress

from ..decode import table_map as stored
from ..schema.alterations import INHERITED, read_alteration
from ..schema.definitions import STORED_AS, ColumnDef, Definition
from ..schema.effects import Effect
from ..schema.history import Schema
from ..schema.statements import Statement
from ..schema.tokenizer import NotUnderstood

DROPS_ROWS = r"ALTER\s+(ONLINE\s+)?IGNORE\b"


def _keeps_values(old: ColumnDef, new: ColumnDef) -> bool:
    """A wider type does, and so does a new default, comment or label."""
    if not old.type or not new.type or old.is_generated or new.is_generated:
        return False
    sizes = [stored.INTEGER_BYTES.get(STORED_AS[own.type][0], 0) for own in (old, new)]
    if all(sizes):
        return sizes[0] <= sizes[1] and old.unsigned == new.unsigned
    if (old.type, old.charset) != (new.type, new.charset):
        return False
    if old.has_labels:
        return new.arguments[: len(old.arguments)] == old.arguments
    is_longer = old.type in ("VARCHAR", "VARBINARY") and all(
        map(str.isdecimal, (*old.arguments, *new.arguments))
    )
    return old.arguments == new.arguments or (
        is_longer and [*map(int, old.arguments)] <= [*map(int, new.arguments)]
    )


def _column(table: Definition | None, name: str) -> ColumnDef | None:
    return table.columns[table.names.index(name)] if table and name in table.names else None


def _alters_harmlessly(effect: Effect, schema: Schema, epoch: int) -> bool:
    change = read_alteration(effect.clauses, None, None)
    if effect.other or change.drops_key or change.converts_to != INHERITED:
        return False
    for step in (step for step in change.steps if step.old):
        name = (step.old or "").lower()
        old, new = (_column(schema.at(effect.name, at), name) for at in (epoch - 1, epoch))
        if name != (step.new or "").lower() or not (old and new and _keeps_values(old, new)):
            return False
    return True


def is_harmless(statement: Statement, schema: Schema, epoch: int, changed: Collection[str]) -> bool:
    """`changed` names the tables whose rows are undone. To before it was made, none can be."""
    with suppress(NotUnderstood):
        effects = list(statement.effects())
        return (
            bool(effects)
            and not statement.begins(DROPS_ROWS)
            and all(
                effect.op == "index"
                or (effect.op == "create" and ".".join(effect.name).lower() not in changed)
                or (effect.op == "alter" and not effect.name[1])
                or (effect.op == "alter" and _alters_harmlessly(effect, schema, epoch))
                for effect in effects
            )
        )
    return False
