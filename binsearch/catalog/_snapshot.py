"""A table's files and columns at one moment."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import ArgumentError
from . import _schema
from ._data_files import Listed, schema_of
from ._index import TableIndex, entries_during
from ._records import Entry
from ._schema import Roles
from ._store import ONLY_STATE, View, Want


def listed(table: TableIndex, entries: Sequence[Entry]) -> list[Listed]:
    locate = table._places.of
    return [Listed.of(entry, locate(entry)) for entry in entries]


class Columns:
    """The stored schema. A table that only `commit` or GigAPI has filled has none, so its files
    are asked: all of them, or where `sample` is given, those in that time and at both ends."""

    def __init__(
        self, table: TableIndex, view: View, sample: tuple[int, int] | None = None
    ) -> None:
        self.text = view.state.get("schema", "")
        self.schema = _schema.from_text(self.text)
        self.label = f"the table {table.database}.{table.name}"
        self.view = view if self.text else table._store.read(Want())
        if not self.text:
            entries = entries_during(self.view)
            if sample:
                entries = [*entries[:1], *entries_during(self.view, *sample), *entries[-1:]]
            self.schema = schema_of(listed(table, entries), self.schema)
        self.roles = Roles.of(self.view.state, table._given, self.schema.names)

    @classmethod
    def now(cls, table: TableIndex, sample: tuple[int, int] | None = None) -> "Columns":
        return cls(table, table._store.read(ONLY_STATE), sample)

    def chosen(self, columns: Sequence[str] | str | None) -> list[str]:
        if columns is None:
            return list(self.schema.names)
        names = [columns] if isinstance(columns, str) else list(dict.fromkeys(columns))
        if not names:
            raise ArgumentError("columns must name a column, or be None for all")
        for name in names:
            _schema.field_of(self.schema, name, self.label)
        return names


def settings(roles: Roles, schema: Any) -> Mapping[str, Any]:
    return {"time_column": roles.described, "key": roles.key, "schema": _schema.to_text(schema)}
