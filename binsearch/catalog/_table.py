"""CatalogTable: many files that answer as one table."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal

from .._columns.column import Column
from .._runtime.messages import option
from .._storage.blob import Path
from .._table.table import Table
from ..errors import ArgumentError, KeyTypeError, NoFilesError
from .backends.json_catalog import SHARED
from .index.table_index import BY_HAND, TableIndex
from .model.records import Entry, Plan, Time
from .model.times import EARLY


class _OnFirstUse:
    """A module that needs pyarrow, which the index works without."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(import_module(self._name, __package__), attribute)


if TYPE_CHECKING:
    from . import maintenance
    from .rows import appending, arrow_dataset, deleting, reading, registering, table_schema
else:
    maintenance = _OnFirstUse(".maintenance")
    appending, reading = _OnFirstUse(".rows.appending"), _OnFirstUse(".rows.reading")
    arrow_dataset, deleting = _OnFirstUse(".rows.arrow_dataset"), _OnFirstUse(".rows.deleting")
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

        Args:
            data: A data frame, a dict of arrays, any Arrow source, or a file that `open` takes.
            format: That of the new files.
        """
        return appending.append(self, data, format)

    def register(
        self,
        paths: Path | Iterable[Path],
        manage: bool = False,
        *,
        immutable: bool = False,
        storage_options: Mapping[str, Any] | None = None,
    ) -> list[Entry]:
        """Adopts files where they lie: paths, URLs, folders or patterns. Each is read once.

        They are never merged, moved or deleted, unless `manage` is true. Every read checks
        that none has changed, unless `immutable` promises that. `storage_options` take the place
        of the catalog's for these buckets, while it is open.
        """
        return registering.register(self, paths, manage, immutable, storage_options)

    def read(
        self,
        after: Time | None = None,
        before: Time | None = None,
        columns: Sequence[str] | str | None = None,
    ) -> Table:
        """The rows in a range of time, with both bounds included, in order of time."""
        return reading.read(self, *self._time_range(after, before), columns)

    def lookup(
        self,
        column: str | Sequence[str],
        keys: Any,
        columns: Sequence[str] | str | None = None,
        *,
        after: Time | None = None,
        before: Time | None = None,
        executor: Executor | None = None,
    ) -> Table:
        """Every row whose `column` is one of the keys, in order of that column and then time.

        Args:
            column: A name, or a tuple of names.
            keys: One key or many. For a tuple of names, they are given as for a composite key.
            columns: The only columns to give.
            after: The earliest time to keep, itself included.
            before: The latest time to keep, itself included.
            executor: Searches the files, such as a Dask client's `get_executor()`.
        """
        times = self._time_range(after, before)
        return reading.lookup(self, column, keys, columns, times, _checked(executor))

    def delete(
        self,
        after: Time | None = None,
        before: Time | None = None,
        *,
        column: str | Sequence[str] | None = None,
        keys: Any = None,
    ) -> int:
        """Deletes the rows in a range of time that have these keys, and gives their number.

        Give the range, the keys, or both; they mean what they do in `lookup`. It is one commit.
        The old files stay until `maintain` drops them, after the grace period.
        """
        if isinstance(after, (str, tuple, list)) and column is None and before is not None:
            raise KeyTypeError("delete takes times first; give keys as column= and keys=")
        if (column is None) != (keys is None):
            raise ArgumentError("delete takes a column and its keys together")
        if after is None and before is None and column is None:
            raise ArgumentError(
                f"delete needs {option('after')}, {option('before')}, or a column and keys"
            )
        self._check_exists()  # or a mistyped name would pass for rows that are gone
        times = self._time_range(after, before)
        if any(0 < time < EARLY for time in times) and not self._has_rows_before(EARLY):
            raise ArgumentError(
                f"{option('after')} or {option('before')} is a time in early 1970, of which the "
                "table has no rows; a number counts Unix nanoseconds, so pass a date and time"
            )
        return deleting.delete(self, times, column, keys)

    def to_arrow_dataset(self, after: Time | None = None, before: Time | None = None) -> Any:
        """The live rows in a range of time as a pyarrow Dataset, for DuckDB and polars.

        It names the files that are live now, so use it within the grace period.
        """
        return arrow_dataset.to_arrow_dataset(self, *self._time_range(after, before))

    @property
    def _key(self) -> str:
        columns = reading.Columns(self)
        if not columns.schema.names:
            self._check_exists()
        return columns.roles.key

    def _rows_with_keys(
        self, on: list[str], keys: list[Column], columns: Sequence[str] | None
    ) -> Table:
        """What `binsearch.join` needs of the table."""
        found = self.lookup(on, tuple(keys), columns)
        if not found.columns:
            self._check_exists()
            raise NoFilesError(f"{self!r} has no rows, so its columns are unknown")
        return found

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
        return reading.to_dask(self, *self._time_range(after, before))
