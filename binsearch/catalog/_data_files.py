"""Reads one data file: its columns, or just the rows that are wanted."""

import json
import os
import re
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol
from urllib.parse import unquote

import numpy as np

from .._files import printable
from .._open import open as open_table
from .._table import Table
from .._types import Array
from ..errors import ColumnError, Error, FileChangedError, FormatError, NoFilesError, NotSortedError
from . import _schema
from ._arrow import pa, parquet
from ._names import FOLDER
from ._records import Entry

SMALL_FILE = 1 << 18  # bytes that are cheaper to read in one go
SEARCHED_ROWS = 1 << 18
BATCH_ROWS = 1 << 16
PARQUET_TICKS = {"milliseconds": 10**6, "microseconds": 10**3, "nanoseconds": 1}
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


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


def folder_values(path: str) -> dict[str, str | None]:
    """The columns that Hive-style folders give a file. Our own hour folders give none."""
    folders = os.path.dirname(path).split(os.sep)
    if FOLDER.fullmatch("/".join(folders[-2:])):
        del folders[-2:]
    found: list[tuple[str, str | None]] = []
    while folders and folders[-1].find("=") > 0:
        name, _, value = folders.pop().partition("=")
        found.append((unquote(name), None if value == HIVE_NULL else unquote(value)))
    return dict(reversed(found))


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
        if start[:4] == b"PAR1":
            self._source = pa.BufferReader(start) if len(start) > 4 else pa.OSFile(listed.path)
            self._reader = _reader_of(self._source)
            self._metadata, self._paths = self._reader.metadata, self._reader.column_paths
            self.rows: int = self._metadata.num_rows
        else:
            self._source = self._table = open_table(listed.path)
            self.rows = len(self._table)
        self._constants = folder_values(listed.path) if listed.registered else {}
        if any(
            then and then != now
            for then, now in zip(listed.registered or (), (self.size, self.rows))
        ):
            self.close()
            raise FileChangedError(
                f"{self.label} changed after it was registered; register it again"
            )

    def close(self) -> None:
        self._source.close()

    @property
    def suffix(self) -> str:
        return "parquet" if self._reader else "arrow"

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

    def _with_constants(self, table: Any, rows: int, schema: Any) -> Any:
        for name, value in self._constants.items():
            if name in schema.names and name not in table.schema.names:
                texts = pa.repeat(pa.scalar(value, pa.string()), rows)
                table = (
                    table.append_column(name, texts)
                    if table.num_columns
                    else pa.table({name: texts})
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
            table = _schema.conformed(self._with_constants(table, rows, schema), schema, self.label)
        return table

    def _read_rows(self, rows: Array, schema: Any) -> Any:
        names = [name for name in schema.names if name in self._table.columns]
        types = self._table._source.types
        if any(type.is_nested for type in types):  # pyarrow takes these, once it can
            whole = pa.table(self._table[rows[0] : rows[-1] + 1] if len(rows) else self._table[:0])
            table = _schema.conformed(whole, _schema.narrowed(schema, names), self.label)
            table = table.take(rows - rows[:1].sum())
        else:
            table = pa.table(self._table.take(rows, names) if names else {})
        return _schema.conformed(self._with_constants(table, len(rows), schema), schema, self.label)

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
                yield _schema.conformed(table, schema, self.label)
        else:
            for start in range(0, self.rows, BATCH_ROWS):
                yield self._read_rows(np.arange(start, min(start + BATCH_ROWS, self.rows)), schema)

    def _group_bounds(self, name: str) -> Iterator[tuple[Any, Any]]:
        """From Parquet's statistics, in the terms of an entry's bounds."""
        paths = self._paths
        leaf = paths.index([name]) if [name] in paths else None
        kind, tick = None, 0
        if leaf is not None:
            logical = self._metadata.schema.column(leaf).logical_type
            kind, type = logical.type, self.own_schema.field(name).type
            if kind == "TIMESTAMP":
                tick = PARQUET_TICKS[json.loads(logical.to_json())["timeUnit"]]
            elif not (pa.types.is_integer(type) or pa.types.is_float64(type) or kind == "STRING"):
                kind = None
        for group in range(self._metadata.num_row_groups):
            found = kind and self._metadata.row_group(group).column(leaf).statistics
            if not found or not found.has_min_max:
                yield None, None
            elif tick:
                yield found.min_raw * tick, found.max_raw * tick
            else:
                try:
                    yield found.min, found.max
                except UnicodeDecodeError:  # the writer cut a long text within a character
                    yield None, None

    def _keep_dictionaries(self) -> None:
        """Text is cheaper to pick from while it is still codes."""
        group = self._metadata.row_group(0)
        chunks = map(group.column, range(group.num_columns))
        coded = [
            at
            for at, chunk in enumerate(chunks)
            if chunk.physical_type == "BYTE_ARRAY"
            and chunk.total_uncompressed_size < 3 * chunk.num_values
            and len(self._paths[at]) == 1
        ]
        if coded:
            self._reader = _reader_of(self._source, metadata=self._metadata, read_dictionary=coded)

    def _select_groups(self, selector: Selector, schema: Any, threads: bool) -> Iterator[Any]:
        name = selector.column
        key_schema = _schema.narrowed(schema, [name])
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
                if any(type.num_fields or type in _schema.WIDER for type in rest.schema.types):
                    rest = _schema.conformed(rest, _schema.narrowed(schema, rest.schema.names), "")
                rest = picked(rest, rows - np.cumsum(counts * ~is_hit)[owners])
                table = rest if name in rest.schema.names else rest.append_column(name, table[0])
            yield _schema.conformed(
                self._with_constants(table, len(rows), schema), schema, self.label
            )

    def select(self, selector: Selector, schema: Any, threads: bool = False) -> list[Any]:
        if self._reader:
            return list(self._select_groups(selector, schema, threads))
        own, name = self.own_schema, selector.column
        wanted = schema.field(name).type
        stored = own.field(name).type if name in own.names else pa.null()
        if (stored == wanted and not pa.types.is_null(stored)) or (
            _schema.is_text(stored) and _schema.is_text(wanted)
        ):
            try:
                return [self._read_rows(selector.search(open_table(self._table, name)), schema)]
            except NotSortedError:
                pass
        values = self.read(_schema.narrowed(schema, [name])).column(0)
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
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if isinstance(error, (Error, MemoryError)) or getattr(error, "errno", None):
            raise
        reason = " ".join(str(error).split())
        raise FormatError(f"{printable(listed.path)} cannot be read: {reason!r}") from None
    finally:
        if file:
            file.close()


def _folder_type(value: str | None) -> Any:
    if value is None:
        return pa.null()
    return pa.int64() if re.fullmatch("0|-?[1-9][0-9]{0,17}", value) else pa.string()


def schema_of(files: Sequence[Listed], known: Any) -> Any:
    """The known columns and those of the files. Folder values are numbers if they all are."""
    from_folders: dict[str, Any] = {}
    for listed in files:
        with opened(listed) as file:
            known = _schema.joined(known, file.own_schema, file.label)
        for name, value in folder_values(listed.path).items() if listed.registered else ():
            if from_folders.get(name, pa.null()) == pa.null() or _folder_type(value) == pa.string():
                from_folders[name] = _folder_type(value)
    for name, type in from_folders.items():
        known = known if name in known.names else known.append(pa.field(name, type))
    return known
