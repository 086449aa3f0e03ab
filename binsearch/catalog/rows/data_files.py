"""Reads one data file: its columns, or just the rows that are wanted."""

import os
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..._columns.promotion import WIDER, cast
from ..._columns.types import KEY_METADATA, Array
from ..._dataset.folder_columns import PLAIN_INTEGER, folder_types, folder_values
from ..._formats.pandas_index import named_range
from ..._formats.parquet import open_parquet
from ..._runtime.messages import printable
from ..._table.opening import open as open_table
from ..._table.table import Table
from ...errors import (
    ColumnError,
    Error,
    FileChangedError,
    FormatError,
    KeyTypeError,
    NoFilesError,
    NotSortedError,
)
from ..model.records import Entry
from . import statistics, table_schema
from .arrow import pa, parquet

SMALL_FILE = 1 << 18  # bytes that are cheaper to read in one go
SEARCHED_ROWS = 1 << 18
BATCH_ROWS = 1 << 16


class Listed(NamedTuple):
    """All that a worker needs to know of a file."""

    path: str
    registered: tuple[int, int] | None = None  # the size and row count of one that is the user's

    @classmethod
    def of(cls, entry: Entry, path: str) -> Listed:
        return cls(path, (entry.size_bytes, entry.row_count) if entry.source else None)


class Selector(Protocol):
    """Picks rows by their values in one column."""

    column: str

    def reaches(self, bounds: Sequence[Sequence[Any]]) -> Sequence[bool]:
        """For each pair of bounds, whether a wanted value may lie between them."""

    def search(self, table: Table) -> Array:
        """The rows, by binary search. Raises NotSortedError."""

    def pick(self, values: Any) -> Array:
        """The rows, among decoded values in any order."""


def _reader_of(source: Any, **options: Any) -> Any:
    reader = parquet.ParquetReader()  # ParquetFile adds half to the time of a small file
    reader.open(source, page_checksum_verification=True, **options)
    return reader


class DataFile:
    def __init__(self, listed: Listed) -> None:
        self.path, self.label = listed.path, printable(listed.path)
        with open(listed.path, "rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            self.size, self.written = status.st_size, status.st_mtime_ns
            start = file.read(self.size if self.size <= SMALL_FILE else 4)
        self._reader: Any = None
        self._source: Any = None
        self.suffix = "parquet" if start[:4] == b"PAR1" else "arrow"
        if self.suffix == "parquet":
            self._source = pa.BufferReader(start) if len(start) > 4 else pa.OSFile(listed.path)
            self._open_parquet(may_be_ours=not listed.registered)
        if not self._reader:
            self._source = self._table = open_table(listed.path)
            self.rows: int = len(self._table)
        self._constants = folder_values(listed.path) if listed.registered else {}
        if any(
            then and then != now
            for then, now in zip(listed.registered or (), (self.size, self.rows))
        ):
            self.close()
            raise FileChangedError(
                f"{self.label} changed after it was registered; register it again"
            )

    def _open_parquet(self, may_be_ours: bool) -> None:
        """Sets no reader for a file that has a column in pandas' metadata, which `open` adds."""
        reader = _reader_of(self._source)
        self._metadata, self._paths = reader.metadata, reader.column_paths
        self.rows, notes = self._metadata.num_rows, self._metadata.metadata or {}
        self._is_ours = may_be_ours and KEY_METADATA in notes
        if self._is_ours:
            self._reader = reader
        elif named_range(notes, self.rows, {path[0] for path in self._paths}):
            self._source.close()
        else:
            self._reader = open_parquet(self._source, self._metadata).reader

    def close(self) -> None:
        self._source.close()

    @property
    def own_schema(self) -> Any:
        return self._reader.schema_arrow if self._reader else pa.schema(self._table)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.own_schema.names, *self._constants]))

    def check_has_only(self, names: Set[str]) -> None:
        own = {path[0] for path in self._paths} if self._reader else set(self._table.columns)
        if not own <= names:
            raise ColumnError(f"{self.label} has columns that its table lacks: {own - names}")

    def check_folder_values(self, schema: Any) -> None:
        """A column of integers would make one value of the codes 01067 and 1067."""
        for name, value in self._constants.items():
            is_integer = pa.types.is_integer(schema.field(name).type)
            is_used = value is not None and name not in self.own_schema.names
            if is_integer and is_used and not PLAIN_INTEGER.fullmatch(value or ""):
                raise KeyTypeError(
                    f"the column {name!r} holds integers, and a folder of {self.label} gives it "
                    f"{value!r}; rename the folder, or register them all at once in a new table"
                )

    def _with_constants(self, table: Any, rows: int, schema: Any) -> Any:
        for name, value in self._constants.items():
            if name in schema.names and name not in table.schema.names:
                text = pa.chunked_array([[value]])
                label = f"the column {name!r} in the folders of {self.label}"
                values = pa.repeat(cast(text, schema.field(name).type, label)[0], rows)
                table = (
                    table.append_column(name, values)
                    if table.num_columns
                    else pa.table({name: values})
                )
        return table if table.num_columns else pa.table({"": pa.nulls(rows)})

    def _leaves(self, names: Sequence[str]) -> list[int] | None:
        paths = self._paths
        leaves = [at for at, path in enumerate(paths) if path[0] in names]
        return None if len(leaves) == len(paths) else leaves

    def _read_groups(self, groups: Sequence[int], schema: Any, threads: bool) -> Any:
        table = self._reader.read_row_groups(
            groups, self._leaves(schema.names), use_threads=threads and self.size > SMALL_FILE
        )
        if not table.schema.equals(schema):
            rows = sum(self._metadata.row_group(group).num_rows for group in groups)
            table = table_schema.conformed(
                self._with_constants(table, rows, schema), schema, self.label
            )
        return table

    def _read_rows(self, rows: Array, schema: Any) -> Any:
        names = [name for name in schema.names if name in self._table.columns]
        types = self._table._source.types
        if any(type.is_nested for type in types):  # pyarrow takes these, once it can
            whole = pa.table(self._table[rows[0] : rows[-1] + 1] if len(rows) else self._table[:0])
            table = table_schema.conformed(whole, table_schema.narrowed(schema, names), self.label)
            table = table.take(rows - rows[:1].sum())
        else:
            table = pa.table(self._table.take(rows, names) if names else {})
        return table_schema.conformed(
            self._with_constants(table, len(rows), schema), schema, self.label
        )

    def read(self, schema: Any, threads: bool = False) -> Any:
        if self._reader:
            return self._read_groups(range(self._metadata.num_row_groups), schema, threads)
        return self._read_rows(np.arange(self.rows), schema)

    def batches(self, schema: Any) -> Iterator[Any]:
        """All the rows, in bounded memory."""
        if self.rows <= BATCH_ROWS:
            yield self.read(schema)
        elif self._reader:
            groups, leaves = range(self._metadata.num_row_groups), self._leaves(schema.names)
            for batch in self._reader.iter_batches(BATCH_ROWS, groups, leaves, use_threads=False):
                table = self._with_constants(pa.table(batch), batch.num_rows, schema)
                yield table_schema.conformed(table, schema, self.label)
        else:
            for start in range(0, self.rows, BATCH_ROWS):
                yield self._read_rows(np.arange(start, min(start + BATCH_ROWS, self.rows)), schema)

    def _group_bounds(self, name: str) -> Iterable[Sequence[Any]]:
        groups = self._metadata.num_row_groups
        if groups < 2 or [name] not in self._paths:
            return [statistics.UNKNOWN] * groups
        if not self._is_ours:
            return statistics.measured_bounds(self.path, name, groups)
        leaf, type = self._paths.index([name]), self.own_schema.field(name).type
        return statistics.stated_bounds(self._metadata, leaf, type)

    def _keep_dictionaries(self) -> None:
        """Text is cheaper to pick from while it is still codes."""
        group = self._metadata.row_group(0)
        chunks = list(map(group.column, range(group.num_columns)))
        coded = [
            at
            for at, chunk in enumerate(chunks)
            if chunk.physical_type == "BYTE_ARRAY"
            and chunk.total_uncompressed_size < 3 * chunk.num_values
            and len(self._paths[at]) == 1
        ]
        if coded and all(chunk.physical_type != "INT96" for chunk in chunks):
            self._reader = _reader_of(self._source, metadata=self._metadata, read_dictionary=coded)

    def _select_groups(self, selector: Selector, schema: Any, threads: bool) -> Iterator[Any]:
        name = selector.column
        key_schema = table_schema.narrowed(schema, [name])
        leaves = self._leaves([each for each in schema.names if each != name])
        wanted = np.flatnonzero(selector.reaches(list(self._group_bounds(name))))
        sizes = np.array([self._metadata.row_group(group).num_rows for group in wanted.tolist()])
        cuts = np.flatnonzero(np.diff(np.cumsum(sizes) // SEARCHED_ROWS)) + 1
        if len(wanted) > 1:
            self._keep_dictionaries()
        for groups, counts in (
            zip(np.split(wanted, cuts), np.split(sizes, cuts)) if len(wanted) else ()
        ):
            values = self._read_groups(groups.tolist(), key_schema, False).column(0)
            rows = selector.pick(values)
            if not len(rows):
                continue
            table = pa.table({name: picked(values, rows)})
            if leaves != []:  # the other columns, from just the groups with a match
                owners = np.cumsum(counts).searchsorted(rows, "right")
                is_hit = np.bincount(owners, minlength=len(groups)) > 0
                rest = self._reader.read_row_groups(groups[is_hit].tolist(), leaves, threads)
                if any(type.num_fields or type in WIDER for type in rest.schema.types):
                    rest = table_schema.conformed(
                        rest, table_schema.narrowed(schema, rest.schema.names), self.label
                    )
                rest = picked(rest, rows - np.cumsum(counts * ~is_hit)[owners])
                table = rest if name in rest.schema.names else rest.append_column(name, table[0])
            yield table_schema.conformed(
                self._with_constants(table, len(rows), schema), schema, self.label
            )

    def select(self, selector: Selector, schema: Any, threads: bool = False) -> list[Any]:
        if self._reader:
            return list(self._select_groups(selector, schema, threads))
        own, name = self.own_schema, selector.column
        wanted = schema.field(name).type
        stored = own.field(name).type if name in own.names else pa.null()
        if (stored == wanted and not pa.types.is_null(stored)) or (
            table_schema.is_text(stored) and table_schema.is_text(wanted)
        ):
            try:
                return [self._read_rows(selector.search(open_table(self._table, name)), schema)]
            except NotSortedError:
                pass
        values = self.read(table_schema.narrowed(schema, [name])).column(0)
        return [self._read_rows(selector.pick(values), schema)]


def picked(table: Any, rows: Array) -> Any:
    """`rows` rise. A few rows are copied, so that they do not keep the rest in memory."""
    is_run = len(rows) and rows[-1] - rows[0] + 1 == len(rows)
    return (
        table.slice(rows[0], len(rows))
        if is_run and 2 * len(rows) > len(table)
        else table.take(rows)
    )


@contextmanager
def opened(listed: Listed) -> Iterator[DataFile]:
    """Whatever goes wrong, the error names the file."""
    file = None
    try:
        file = DataFile(listed)
        yield file
    except FileNotFoundError:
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
    finally:
        if file:
            file.close()


def columns_of(files: Sequence[Listed], known: Any) -> Any:
    """The files' columns, in types that do not depend on their order. Folders' come last."""
    schema = pa.schema([])
    last = None
    for listed in files:
        with opened(listed) as file:
            own = file.own_schema
        if own != last:
            table_schema.joined(known, own, file.label)  # so that a conflict names its file
            schema, last = table_schema.joined(schema, own, file.label, is_stored=False), own
    values = (folder_values(listed.path) for listed in files if listed.registered)
    typed = {field.name for field in [*known, *schema] if not pa.types.is_null(field.type)}
    from_folders = [
        (name, type) for name, type in folder_types(values).items() if name not in typed
    ]
    return table_schema.joined(schema, pa.schema(from_folders), "the folders")


def schema_of(files: Sequence[Listed], known: Any) -> Any:
    """The known columns and those of the files."""
    return table_schema.joined(known, columns_of(files, known), "the files")
