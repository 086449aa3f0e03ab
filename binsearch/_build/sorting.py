"""Has DuckDB sort a stream of rows past memory, and writes what comes out."""

import itertools
import os
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from .._column import Column
from .._files import Path
from .._key import KeySpec, Part, resolve_key
from .._open import open_one
from .._progress import Progress
from .._sink import Sink
from .._writing import batch_rows, regrouped
from .database import batches_of, connect, reporting_resources
from .values import pyarrow

THREAD_BYTES = 96 << 20
SORTER_SHARE = 0.45  # of the memory budget; DuckDB takes more than it counts


class Rows(Protocol):
    label: str

    @property
    def row_count(self) -> int | None: ...
    @property
    def schema(self) -> Any: ...
    def batches(self) -> Iterator[Any]: ...


def _sortable(type: Any) -> Any:
    """A type that holds the same values, in the same order, and that DuckDB gives back whole."""
    kinds = pyarrow.types
    if isinstance(type, pyarrow.BaseExtensionType):
        return _sortable(type.storage_type)
    if kinds.is_dictionary(type):
        return _sortable(type.value_type)
    if kinds.is_temporal(type) and not kinds.is_interval(type):
        return pyarrow.int32() if type.bit_width == 32 else pyarrow.int64()
    if kinds.is_float16(type):
        return pyarrow.float32()
    if kinds.is_decimal(type):
        return pyarrow.decimal128(type.precision, type.scale) if type.precision <= 38 else type
    if kinds.is_struct(type):
        return pyarrow.struct([field.with_type(_sortable(field.type)) for field in type])
    if kinds.is_map(type):
        return pyarrow.map_(_sortable(type.key_type), _sortable(type.item_type))
    return pyarrow.large_list(_sortable(type.value_type)) if hasattr(type, "value_field") else type


class _Dictionary:
    """One list of entries for a column whose batches may each have their own."""

    def __init__(self, type: Any) -> None:
        self.type = type
        self.entries = pyarrow.array([], type.value_type)

    def encode(self, values: Any) -> Any:
        import pyarrow.compute as compute

        own = values.dictionary
        new = own.filter(compute.invert(compute.is_in(own, self.entries))).drop_null().unique()
        self.entries = pyarrow.concat_arrays([self.entries, new]) if len(new) else self.entries
        return compute.index_in(own, self.entries).take(values.indices)

    def decode(self, codes: Any) -> Any:
        codes = codes.cast(self.type.index_type)
        return pyarrow.DictionaryArray.from_arrays(codes, self.entries, ordered=self.type.ordered)


def _order_term(part: Part, column: str) -> str:
    if not part.width:
        return column
    return f"(({column}::HUGEINT >> {part.shift}) & {2**part.width - 1})::UBIGINT"


class _Sorter:
    """Each row carries its number, which keeps equal keys in their order."""

    def __init__(self, rows: Rows, parts: Sequence[Part]) -> None:
        self.rows, self.parts, self.schema = rows, parts, rows.schema
        self.count = 0
        self.failure: BaseException | None = None
        self.dictionaries = {
            at: _Dictionary(type)
            for at, type in enumerate(self.schema.types)
            if pyarrow.types.is_dictionary(type)
        }
        # A dictionary travels as its codes. As a key that has no order of its own, also by value.
        self.by_value = [
            part.position
            for part in parts
            if part.position in self.dictionaries
            and (part.width or not self.schema.types[part.position].ordered)
        ]

    def _disguised(self, batch: Any) -> Any:
        arrays = {
            f"c{at}": self.dictionaries[at].encode(array)
            if at in self.dictionaries
            else array.cast(_sortable(array.type))
            for at, array in enumerate(batch.columns)
        }
        for at in self.by_value:
            arrays[f"k{at}"] = batch[at].dictionary_decode().cast(_sortable(batch[at].type))
        numbers = np.arange(self.count, self.count + len(batch), dtype=np.int64)
        arrays["n"] = pyarrow.Array.from_buffers(
            pyarrow.int64(), len(numbers), [None, pyarrow.py_buffer(numbers)]
        )
        return pyarrow.record_batch(list(arrays.values()), list(arrays))

    def _feed(self, sink: Sink, progress: Progress) -> Iterator[Any]:
        try:
            for batch in self.rows.batches():
                if sink.needs_lengths:
                    sink.measure(_columns_of(batch))
                yield self._disguised(batch)
                self.count += len(batch)
                progress(self.count, self.rows.row_count)
        except GeneratorExit:
            raise
        except BaseException as error:  # DuckDB would keep only its text
            self.failure = error
            raise

    def sort(self, connection: Any, sink: Sink) -> Iterator[Any]:
        """Reads every row before it returns."""
        empty = pyarrow.record_batch(
            [pyarrow.nulls(0, field.type) for field in self.schema], self.schema
        )
        terms = [
            _order_term(part, f"{'ck'[part.position in self.by_value]}{part.position}")
            for part in self.parts
        ]
        columns = ", ".join(f"c{at}" for at in range(len(self.schema)))
        query = f"SELECT {columns} FROM rows ORDER BY {', '.join(terms)}, n"
        try:
            with Progress(f"Reading {os.path.basename(self.rows.label)}") as progress:
                stream = pyarrow.RecordBatchReader.from_batches(
                    self._disguised(empty).schema, self._feed(sink, progress)
                )
                relation = connection.from_arrow(stream.__arrow_c_stream__()).query("rows", query)
                batches = iter(batches_of(relation))
                first = list(itertools.islice(batches, 1))
        except Exception:
            if self.failure:
                raise self.failure from None
            raise
        return map(self._restored, itertools.chain(first, batches))

    def _restored(self, batch: Any) -> Any:
        arrays = [
            self.dictionaries[at].decode(array)
            if at in self.dictionaries
            else array.cast(field.type)
            for at, (array, field) in enumerate(zip(batch.columns, self.schema))
        ]
        return pyarrow.record_batch(arrays, schema=self.schema)


def _columns_of(batch: Any) -> list[Column]:
    return next(open_one(batch).pieces())


def write_sorted(
    path: Path, format: str, rows: Rows, key: KeySpec | None, scratch: str, memory: int
) -> None:
    model = open_one(pyarrow.Table.from_batches([], rows.schema))
    model.label = rows.label
    parts = resolve_key(model, key)
    sink = Sink(path, format, model.names, model.types, parts)
    sorter = _Sorter(rows, parts)
    with (
        reporting_resources(),
        connect(scratch, int(memory * SORTER_SHARE), THREAD_BYTES) as connection,
    ):
        batches = sorter.sort(connection, sink)
        step = batch_rows(format, model.types, memory)
        sink.write(sorter.count, regrouped(map(_columns_of, batches), step, memory // 16))
