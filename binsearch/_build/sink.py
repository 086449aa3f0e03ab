"""A file being written, in any format."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice, repeat, takewhile
from typing import Any, BinaryIO

import numpy as np

from .._columns import gather, pyarrow_bridge
from .._columns.arrow_export import arrow_field
from .._columns.column import VALIDITY, Column, with_entries
from .._columns.types import KEY_METADATA, Array, Field, Kind, Type, type_of_field
from .._columns.values import to_array
from .._formats import binsrc, npy, records
from .._runtime.extras import require
from .._runtime.messages import printable
from .._runtime.progress import Progress
from .._search.key import Part, key_record
from .._storage.atomic import replacing
from .._storage.blob import Path
from ..errors import ArgumentError, FormatError

ARROW_FORMATS = ("arrow", "feather", "parquet")
SYNC_BYTES = 32 << 20
Batches = Iterable[Sequence[Column]]


@contextmanager
def arrow_writer(
    file: BinaryIO, format: str, schema: Any, key: Sequence[str], layouts: Any = None
) -> Iterator[Any]:
    """`key` names the columns by which the rows rise. `layouts` is as for `ParquetWriter`."""
    pyarrow = require("pyarrow", f"writing .{format}")
    try:
        if format == "parquet":
            from .._formats.parquet.writer import ParquetWriter  # which needs pyarrow

            writer: Any = ParquetWriter(file, schema, key, {} if layouts is None else layouts)
        else:
            options = pyarrow.ipc.IpcWriteOptions(emit_dictionary_deltas=True)
            writer = pyarrow.ipc.new_file(file, schema, options=options)
        with writer:
            yield writer
    except (pyarrow.ArrowInvalid, pyarrow.ArrowNotImplementedError) as error:
        raise FormatError(
            f"{_culprit(schema, format)} cannot be written as .{format}: {error}"
        ) from error


def _syncing(file: BinaryIO, batches: Batches, pool: ThreadPoolExecutor) -> Batches:
    """Has the disk take what was written while more is made, so that the last sync is short."""
    syncing: Future[None] | None = None
    synced = 0
    for columns in batches:
        if file.tell() - synced >= SYNC_BYTES and (syncing is None or syncing.done()):
            if syncing:
                syncing.result()  # the system reports a failure only once
            syncing, synced = pool.submit(os.fsync, file.fileno()), file.tell()
        yield columns
    if syncing:
        syncing.result()


def _culprit(schema: Any, format: str) -> str:
    """pyarrow does not say which column it has no Parquet type for."""
    pyarrow, parquet = require("pyarrow", ""), require("pyarrow.parquet", "")
    for field in schema if format == "parquet" else ():
        try:
            parquet.ParquetWriter(pyarrow.MockOutputStream(), pyarrow.schema([field])).close()
        except pyarrow.ArrowException, OSError:
            return f"the column {field.name!r}"
    return "the data"


class _Dictionaries:
    """An Arrow file's dictionaries may grow from batch to batch, but not be replaced."""

    def __init__(self, type: Type, must_grow: bool) -> None:
        self._own = gather.Dictionary(type) if type.entries and not type.is_nested else None
        self._must_grow = must_grow
        fields = type.field.children if type.field else ()
        self._children = [_Dictionaries(type_of_field(field), must_grow) for field in fields]

    def unified(self, column: Column) -> Column:
        if self._own is None:
            children = map(_Dictionaries.unified, self._children, column.children)
            return Column(
                column.type,
                column.chunks,
                column.owner,
                column.label,
                column.entries,
                list(children),
            )
        codes = self._own.encode(column)
        if self._must_grow and not self._own.entries.rows:  # pyarrow cannot add to an empty one
            blank = gather.gather(self._own.entries, np.array([-1]))
            blank.chunks[:, VALIDITY] = 0
            self._own.encode(with_entries(codes, blank))
        return self._own.decode(codes)


def _with_plain_dictionaries(field: Field) -> Field:
    """Few readers and writers take a dictionary of views."""
    entries = field.dictionary
    if entries and entries.format in ("vu", "vz"):
        entries = entries._replace(format=entries.format[1].upper())
    return field._replace(
        dictionary=entries, children=tuple(map(_with_plain_dictionaries, field.children))
    )


def _stored_type(type: Type, first_batch: Column | None) -> Type:
    if type.field is None:
        return type
    field = _with_plain_dictionaries(arrow_field(type, ""))
    entries = first_batch and first_batch.entries
    if entries and entries.rows > np.iinfo(type.dtype).max + 1:  # the categories of many inputs
        field = field._replace(format="i")
    return type_of_field(field)


class Sink:
    """A file to be written. It refuses at once whatever its format could not give back."""

    def __init__(
        self,
        path: Path,
        format: str,
        names: Sequence[str],
        types: Sequence[Type],
        parts: Sequence[Part],
    ) -> None:
        self.path, self.format = path, format
        self.names, self.types, self.parts = names, types, parts
        self.is_arrow = format in ARROW_FORMATS
        self._lengths: dict[int, set[int]] = {
            at: set() for at, type in enumerate(types) if type.is_variable and not self.is_arrow
        }
        self._ending_in_zero: set[int] = set()
        self.needs_lengths = bool(self._lengths)
        if not names or len(set(names)) < len(names):
            raise ArgumentError(
                f"the data needs columns with distinct names, and has {list(names)}"
            )
        if not self.is_arrow:
            self._check_plain()

    def _refusal(self, reason: str) -> FormatError:
        name = printable(os.fsdecode(self.path))
        return FormatError(f"{name}: .{self.format} {reason}; write .arrow or .parquet instead")

    def _check_plain(self) -> None:
        columns = list(dict.fromkeys(part.position for part in self.parts))
        top = 8 * self.types[0].values.width
        first = self.parts[0]
        if columns != list(range(len(columns))) or (
            first.width and first.shift + first.width < top
        ):
            raise self._refusal("cannot record a key, so the key must lead the columns")
        if self.format == "binsrc" and len(self.names) > binsrc.MOST_COLUMNS:
            raise self._refusal(f"holds at most {binsrc.MOST_COLUMNS} columns")
        for name, type in zip(self.names, self.types):
            values = type.values
            if self.format == "binsrc" and values.dtype.kind != "u":
                raise self._refusal(f"holds only unsigned integers, and {name!r} is {type}")
            if type.is_nested or values.zone or values.kind is Kind.DECIMAL or type.entries:
                raise self._refusal(f"cannot give back {name!r}, which is {type}")

    def measure(self, columns: Sequence[Column]) -> None:
        """Records have a fixed length, so every string must be seen before the first is written."""
        for at, lengths in self._lengths.items():
            values = np.ma.compressed(to_array(columns[at])).tolist()
            lengths.update(map(len, values))
            if any(value[-1:] in ("\0", b"\0") for value in values):
                self._ending_in_zero.add(at)

    def _dtype(self, at: int) -> np.dtype[Any]:
        if at not in self._lengths:
            return self.types[at].dtype
        lengths = self._lengths[at]
        is_text = self.types[at].kind is Kind.TEXT
        if len(lengths) == 1 and 0 not in lengths and not is_text:
            return np.dtype(f"V{max(lengths)}")
        if at in self._ending_in_zero:
            raise self._refusal(f"would drop the zeros that end values of {self.names[at]!r}")
        return np.dtype(f"{'U' if is_text else 'S'}{max([1, *lengths])}")

    def _arrays(self, batches: Batches) -> Iterator[list[Array]]:
        for columns in batches:
            arrays = [to_array(column) for column in columns]
            for name, array in zip(self.names, arrays):
                if np.ma.is_masked(array):
                    raise self._refusal(f"cannot hold the nulls of {name!r}")
            yield arrays

    def _write_plain(self, file: BinaryIO, rows: int, batches: Batches) -> None:
        dtypes = list(map(self._dtype, range(len(self.types))))
        if self.format == "binsrc":
            binsrc.write(file, [dtype.itemsize for dtype in dtypes], rows, self._arrays(batches))
            return
        record = records.record_dtype(self.names, dtypes)
        if self.format == "npy":
            npy.write_header(file, record, rows)
        records.write(file, record, self._arrays(batches))

    def _write_arrow(self, file: BinaryIO, batches: Batches) -> None:
        purpose = f"writing .{self.format}"
        pyarrow = require("pyarrow", purpose)
        rest = iter(batches)
        first = list(islice(rest, 2))
        dictionaries = [_Dictionaries(type, len(first) > 1) for type in self.types]

        def unified(columns: Sequence[Column]) -> Sequence[Column]:
            return list(map(_Dictionaries.unified, dictionaries, columns))

        first = list(map(unified, first))
        types = list(map(_stored_type, self.types, first[0] if first else repeat(None)))
        record = {KEY_METADATA: key_record(self.names, self.parts)}
        schema = pyarrow_bridge.to_schema(self.names, types)
        schema = pyarrow.schema([field.with_nullable(True) for field in schema], record)
        key = [
            self.names[part.position] for part in takewhile(lambda own: not own.width, self.parts)
        ]
        with arrow_writer(file, self.format, schema, key) as writer:
            while columns := first.pop(0) if first else unified(next(rest, ())):
                table = pyarrow_bridge.to_table(self.names, columns, purpose, types)
                writer.write_table(pyarrow.Table.from_arrays(table.columns, schema=schema))

    def write(self, rows: int | None, batches: Batches) -> None:
        """Only Arrow and Parquet can do without the number of rows."""

        def counted() -> Iterator[Sequence[Column]]:
            done = 0
            for columns in batches:
                yield columns
                done += columns[0].rows
                progress(done, rows)
            if rows not in (None, done):
                raise FormatError(f"the data changed while it was read: {rows} rows became {done}")

        name = printable(os.path.basename(os.fsdecode(self.path)))
        with (
            Progress(f"Writing {name}") as progress,
            replacing(self.path, in_parts=True) as file,
            ThreadPoolExecutor(1) as pool,
        ):
            if self.is_arrow:
                self._write_arrow(file, _syncing(file, counted(), pool))
            else:
                self._write_plain(file, rows or 0, _syncing(file, counted(), pool))
