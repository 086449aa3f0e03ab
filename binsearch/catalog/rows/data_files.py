"""Reads a table's data files: their columns, or just the rows that are wanted."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ..._columns.promotion import cast, is_text, pa
from ..._columns.pyarrow_bridge import to_schema
from ..._columns.types import KEY_METADATA, Array
from ..._dataset.folder_columns import folder_types, folder_values, is_plain_integer
from ..._dataset.sources import read_source
from ..._formats.parquet.reader import ParquetReader
from ..._formats.reader import Reader
from ..._runtime.messages import printable
from ..._runtime.parallel import WAITING_THREADS, in_order
from ..._search.key import Part
from ..._storage.bulk import end_to_end
from ..._storage.urls import Url
from ..._table.table import Table
from ...errors import (
    Error,
    FileChangedError,
    FormatError,
    KeyTypeError,
    NoFilesError,
    NotSortedError,
)
from ..index.table_index import TableIndex, entries_during
from ..model.layers import Places
from ..model.records import Entry
from ..model.store import ONLY_STATE, Selection, View
from . import table_schema
from .measuring import measured_bounds, stated_bounds
from .predicates import Condition, Predicate

BATCH_ROWS = 1 << 19
SMALL_FILE = 1 << 18  # bytes that are cheaper to read in one go
FEW_ROWS = 64
JOINED_BYTES = 16 << 20


class Listed(NamedTuple):
    """All that a worker needs to know of a file."""

    path: str
    registered: tuple[int, int] | None = None  # the size and row count of one that is the user's
    size: int = 0  # as its entry has it

    @classmethod
    def of(cls, places: Places, entry: Entry) -> Listed:
        registered = (entry.size_bytes, entry.row_count) if entry.source else None
        return cls(places.of(entry), registered, entry.size_bytes)

    @property
    def is_small_parquet(self) -> bool:
        is_small = 0 < self.size <= SMALL_FILE and not self.registered
        return is_small and self.path.endswith(".parquet")


class DataFile:
    """A file's reader, and the columns that its folders' names add if it is registered."""

    def __init__(self, listed: Listed, reader: Reader | None = None) -> None:
        """A reader that is given may have the rows of more files."""
        reader = self._reader = reader or read_source(listed.path)
        self.label, self.rows = reader.label, reader.rows
        self.suffix = "parquet" if reader.format == "Parquet" else "arrow"
        self.own_schema = reader.arrow_schema()
        self.positions = {name: at for at, name in enumerate(reader.names)}
        self._constants = folder_values(listed.path) if listed.registered else {}
        self._is_ours = not listed.registered and KEY_METADATA in reader.metadata
        now = (self.blob.size, self.rows) if listed.registered else ()
        if any(then and then != found for then, found in zip(listed.registered or (), now)):
            raise FileChangedError(
                f"{self.label} changed after it was registered; register it again"
            )

    @property
    def blob(self) -> Any:
        return self._reader.files[0]

    def fetch_whole(self) -> None:
        """That takes fewer requests than column by column."""
        if self._reader.is_remote and self._reader.files:
            self.blob.prefetch(0, self.blob.size)

    @property
    def is_plain(self) -> bool:
        """Whether pyarrow reads the file's own columns just as we do."""
        reader = self._reader
        if isinstance(reader, ParquetReader):
            return not reader.footer.holds_int96
        return self._is_ours

    @property
    def names(self) -> list[str]:
        return list({**self.positions, **self._constants})

    def check_folder_values(self, schema: Any) -> None:
        """A column of integers would make one value of the codes 01067 and 1067."""
        for name, value in self._constants.items():
            is_integer = pa.types.is_integer(schema.field(name).type)
            is_used = value is not None and name not in self.positions
            if is_integer and is_used and not is_plain_integer(value or ""):
                raise KeyTypeError(
                    f"the column {name!r} holds integers, and a folder of {self.label} gives it "
                    f"{value!r}; rename the folder, or register them all at once in a new table"
                )

    def constants(self, schema: Any) -> dict[str, Any]:
        """The values that its folders give for columns of the schema, as pyarrow's scalars."""
        return {
            name: cast(
                pa.chunked_array([[value]]),
                schema.field(name).type,
                f"the column {name!r} in the folders of {self.label}",
            )[0]
            for name, value in self._constants.items()
            if name in schema.names and name not in self.positions
        }

    def read(self, schema: Any, rows: range | Array | None = None, threads: int = 1) -> Any:
        """Some rows, which rise, or all. They get the columns and types of the schema."""
        rows = range(self.rows) if rows is None else rows
        names = schema.names
        positions = [self.positions[name] for name in names if name in self.positions]
        table = self._reader.to_arrow(positions, rows, threads) if positions else None
        table = pa.table({"": pa.nulls(len(rows))}) if table is None else table
        for name, value in self.constants(schema).items():
            table = table.append_column(name, pa.repeat(value, len(rows)))
        return table_schema.conformed(table, schema, self.label)

    def _spans(self, starts: Array, wanted: Array) -> Iterator[range]:
        """The rows of the wanted pieces, with small neighbours joined."""
        is_new = (np.diff(wanted) > 1) | (np.diff(starts[wanted] // BATCH_ROWS) > 0)
        for run in np.split(wanted, np.flatnonzero(is_new) + 1) if len(wanted) else ():
            yield range(starts[run[0]], starts[run[-1] + 1])

    def batches(self, schema: Any) -> Iterator[Any]:
        """All the rows, in bounded memory."""
        if self.rows <= BATCH_ROWS:
            return iter([self.read(schema)])
        starts = self._reader.spans([None])
        if self._reader.is_mapped:
            starts = np.append(np.arange(0, self.rows, BATCH_ROWS), self.rows)
        return (self.read(schema, rows) for rows in self._spans(starts, np.arange(len(starts) - 1)))

    def _picks(self, predicate: Predicate, schema: Any) -> Iterator[tuple[Array, Any]]:
        """Rows, with their values if those were read. Only pieces that may hold one are."""
        reader, name = self._reader, predicate.column
        position, key = self.positions.get(name), table_schema.narrowed(schema, [name])
        spans: Iterable[range] = [range(self.rows)]
        if (
            position is not None
            and reader.is_mapped
            and _compares_alike(self.own_schema.types[position], key.types[0])
        ):
            with suppress(NotSortedError):
                yield predicate.search(Table(reader, [Part(position)])), None
                return
        elif (
            position is not None
            and reader.files
            and predicate.may_skip(starts := reader.pieces(None))
        ):
            bounds = (stated_bounds if self._is_ours else measured_bounds)(reader, position)
            spans = self._spans(np.array(starts), np.flatnonzero(predicate.reaches(bounds)))
        for span in spans:
            values = self.read(key, span)[0]
            if len(rows := predicate.pick(values)):
                yield rows + span.start, picked(values, rows)

    def matches(self, condition: Condition, schema: Any) -> Iterator[tuple[Array, Any]]:
        """As `_picks`, for the rows that meet the whole condition."""
        for rows, values in self._picks(condition.leading, schema):
            for test in condition.others:
                if len(rows):
                    own = self.read(table_schema.narrowed(schema, test.columns), _as_run(rows))
                    kept = test.pick(*own.columns)
                    rows, values = rows[kept], None if values is None else values.take(kept)
            if len(rows):
                yield rows, values

    def select(self, condition: Condition, schema: Any, threads: int = 1) -> Iterator[Any]:
        name = condition.leading.column
        others = table_schema.narrowed(schema, [each for each in schema.names if each != name])
        for rows, values in self.matches(condition, schema):
            if values is None:
                yield self.read(schema, rows)
                continue
            columns = self.read(others, _as_run(rows), threads).columns
            columns.insert(schema.get_field_index(name), values)
            yield pa.table(columns, schema=schema)


def _as_run(rows: Array) -> range | Array:
    is_run = rows[-1] - rows[0] + 1 == len(rows) > FEW_ROWS
    return range(rows[0], rows[-1] + 1) if is_run else rows


def _compares_alike(stored: Any, wanted: Any) -> bool:
    is_same = stored == wanted and not pa.types.is_null(stored)
    return is_same or (is_text(stored) and is_text(wanted))


def picked(table: Any, rows: Array) -> Any:
    """`rows` rise. A few rows are copied, so that they do not keep the rest in memory."""
    is_run = len(rows) and rows[-1] - rows[0] + 1 == len(rows)
    if is_run and 2 * len(rows) > len(table):
        return table.slice(rows[0], len(rows))
    return table.take(rows)


def _stretches(files: Iterable[Listed]) -> Iterator[list[Listed]]:
    """Neighbours that may be read as one, and each other file alone."""
    stretch, size = list[Listed](), 0
    for listed in files:
        is_alike = (
            listed.is_small_parquet and stretch and type(listed.path) is type(stretch[0].path)
        )
        if stretch and (size > JOINED_BYTES or not is_alike):
            yield stretch
            stretch, size = [], 0
        stretch.append(listed)
        size += listed.size if listed.is_small_parquet else JOINED_BYTES + 1
    yield from filter(None, [stretch])


def read_each(files: Iterable[Listed], read: Callable[[DataFile], Iterable[Any]]) -> Iterator[Any]:
    """All that `read` gives for each file. Small ones with one schema are read as one file."""
    for stretch in _stretches(files):
        tables = None
        if stretch[0].is_small_parquet:
            with suppress(Error, pa.ArrowException):  # one by one, each gets its own verdict
                paths, size = [each.path for each in stretch], sum(each.size for each in stretch)
                blob, stops = end_to_end(paths, size)
                tables = list(read(DataFile(stretch[0], ParquetReader(blob, "Parquet", stops))))
        yield from tables or ()
        for listed in stretch if tables is None else ():
            with opened(listed) as file:
                yield from read(file)


def waiting_threads(files: Iterable[Listed], otherwise: int) -> int:
    return WAITING_THREADS if any(isinstance(each.path, Url) for each in files) else otherwise


def read_all(files: Sequence[Listed], read: Callable[[DataFile], Iterable[Any]]) -> list[Any]:
    """As `read_each`, with remote files read together."""
    parts = list(_stretches(files))
    found = in_order(lambda part: list(read_each(part, read)), parts, waiting_threads(files, 1))
    return list(chain.from_iterable(found))


@contextmanager
def opened(listed: Listed) -> Iterator[DataFile]:
    """Whatever goes wrong, the error names the file."""
    try:
        yield DataFile(listed)
    except (FileNotFoundError, FileChangedError) as cause:
        is_deleted = isinstance(listed.path, Url) and not listed.registered  # as none is replaced
        if isinstance(cause, FileChangedError) and not is_deleted:
            raise
        error = NoFilesError(
            f"{printable(listed.path)} is listed in the catalog, but has vanished; restore it, or "
            "find its entry in entries() and pass that to commit(remove=)"
        )
        error.path = listed.path  # type: ignore[attr-defined]
        raise error from None
    except (pa.ArrowException, OSError, ValueError) as error:
        if isinstance(error, (Error, MemoryError)) or getattr(error, "errno", None):
            raise
        reason = " ".join(str(error).split())
        raise FormatError(f"{printable(listed.path)} cannot be read: {reason!r}") from None


def schema_of(files: Sequence[Listed], known: Any) -> Any:
    """The known columns, then the files' and their folders', whatever the order of the files."""

    def described(listed: Listed) -> tuple[Any, str]:
        with opened(listed) as file:
            return file.own_schema, file.label

    schema, last = pa.schema([]), None
    for own, label in in_order(described, files, waiting_threads(files, 1)):
        if own != last:
            table_schema.joined(known, own, label)  # so that a conflict names its file
            schema, last = table_schema.joined(schema, own, label, is_stored=False), own
    values = (folder_values(listed.path) for listed in files if listed.registered)
    typed = {field.name for field in [*known, *schema] if not pa.types.is_null(field.type)}
    new = {name: type for name, type in folder_types(values).items() if name not in typed}
    from_folders = to_schema(list(new), list(new.values())) if new else pa.schema([])
    schema = table_schema.joined(schema, from_folders, "the folders")
    return table_schema.joined(known, schema, "the files")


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
            files = list(map(partial(Listed.of, table._places), entries))
            self.schema = schema_of(files, self.schema)
        self.roles = table_schema.Roles.of(self.view.state, table._given, self.schema.names)
