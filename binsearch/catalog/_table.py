"""CatalogTable: many files that answer as one table."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal

from .._columns.column import Column
from .._storage.blob import Path
from .._table.table import Table
from ..errors import KeyTypeError
from .backends.json_catalog import SHARED
from .index.table_index import BY_HAND, TableIndex, time_range
from .model.records import Entry, Plan, Time


class _OnFirstUse:
    """A module that needs pyarrow, which the index works without."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(import_module(self._name, __package__), attribute)


if TYPE_CHECKING:
    from . import maintenance
    from .rows import appending, reading, registering, table_schema
else:
    maintenance = _OnFirstUse(".maintenance")
    appending, reading = _OnFirstUse(".rows.appending"), _OnFirstUse(".rows.reading")
    registering = _OnFirstUse(".rows.registering")
    table_schema = _OnFirstUse(".rows.table_schema")


def _checked(executor: Executor | None) -> Executor | None:
    if hasattr(executor, "get_executor"):  # a Dask client, whose own futures are of another kind
        return executor.get_executor()  # type: ignore[no-any-return, union-attr]
    if executor is not None and (isinstance(executor, type) or not hasattr(executor, "submit")):
        raise KeyTypeError(
            "executor must be a concurrent.futures executor, such as ThreadPoolExecutor(2), "
            f"not {executor!r:.80}"
        )
    return executor


class CatalogTable(TableIndex):
    """The files of one table, and their rows. `Catalog.table` gives one."""

    __module__ = "binsearch.catalog"

    def _check_column(self, name: str, state: Mapping[str, Any]) -> None:
        """The index works without pyarrow, which alone can read the stored schema."""
        if state.get("schema") and not {BY_HAND, SHARED} & state.keys() and find_spec("pyarrow"):
            schema = table_schema.from_text(state["schema"])
            table_schema.field_of(schema, name, f"the table {self.database}.{self.name}")

    def append(self, data: Any, *, format: Literal["parquet", "arrow"] = "parquet") -> list[Entry]:
        """Writes the rows as a sorted file for each UTC hour, and commits them once.

        data: a data frame, a dict of arrays, any Arrow source, or a file that `open` takes.
        """
        return appending.append(self, data, format)

    def register(
        self, paths: Path | Iterable[Path], manage: bool = False, *, immutable: bool = False
    ) -> list[Entry]:
        """Adopts files where they lie: paths, folders or patterns. Each is read once.

        They are never merged, moved or deleted, unless `manage` is true. Every read checks
        that none has changed, unless `immutable` promises that.
        """
        return registering.register(self, paths, manage, immutable)

    def read(
        self,
        after: Time | None = None,
        before: Time | None = None,
        columns: Sequence[str] | str | None = None,
    ) -> Table:
        """The rows in a range of time, with both bounds included, in order of time."""
        return reading.read(self, *time_range(after, before), columns)

    def lookup(
        self,
        column: str,
        keys: Any,
        columns: Sequence[str] | str | None = None,
        *,
        executor: Executor | None = None,
    ) -> Table:
        """Every row whose `column` is one of the keys, in order of that column and then time."""
        return reading.lookup(self, column, keys, columns, _checked(executor))

    @property
    def _key(self) -> str:
        return reading.Columns(self).roles.key

    def _rows_with_keys(self, column: str, keys: Column, columns: Sequence[str] | None) -> Table:
        """What `binsearch.join` needs of the table."""
        return reading.rows_with_keys(self, column, keys, columns)

    def maintain(self, *, dry_run: bool = False, executor: Executor | None = None) -> list[Plan]:
        """Carries out the moves, merges and drops that are due, and gives those plans.

        A dry run gives the plans that are due now, and changes nothing.
        """
        executor = _checked(executor)
        if dry_run:
            return list(self._planner.waiting())
        return maintenance.maintain(self, executor)

    def to_dask(self, after: Time | None = None, before: Time | None = None) -> Any:
        """The rows as a Dask DataFrame, with a partition for each hour folder's files."""
        return reading.to_dask(self, *time_range(after, before))
