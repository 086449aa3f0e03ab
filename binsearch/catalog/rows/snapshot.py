"""A table's files and columns at one moment."""

from collections.abc import Sequence

from ..index.table_index import TableIndex, entries_during
from ..model.records import Entry
from ..model.store import ONLY_STATE, Selection, View
from . import table_schema
from .data_files import Listed, schema_of
from .table_schema import Roles


def listed(table: TableIndex, entries: Sequence[Entry]) -> list[Listed]:
    locate = table._places.of
    return [Listed(locate(e), (e.size_bytes, e.row_count) if e.source else None) for e in entries]


class Columns:
    """The stored schema. A table that only `commit` or GigAPI has filled has none, so its files
    are asked: all of them, or where `sample` is given, those in that time and at both ends.
    `thorough` asks them in any case, as they may have been committed with more columns."""

    def __init__(
        self,
        table: TableIndex,
        view: View | None = None,
        sample: tuple[int, int] | None = None,
        thorough: bool = False,
    ) -> None:
        view = view or table._store.read(ONLY_STATE)
        self.text = view.state.get("schema", "")
        self.schema = table_schema.from_text(self.text)
        self.label = f"the table {table.database}.{table.name}"
        self.is_asked = thorough or not self.text
        self.view = table._store.read(Selection()) if self.is_asked else view
        if self.is_asked:
            entries = entries_during(self.view)
            if sample:
                entries = [*entries[:1], *entries_during(self.view, *sample), *entries[-1:]]
            self.schema = schema_of(listed(table, entries), self.schema)
        self.roles = Roles.of(self.view.state, table._given, self.schema.names)
