"""Fixed-length records with no header, as a NumPy dtype describes them."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

import numpy as np

from .._columns.column import Column
from .._columns.types import Array, DTypeLike, type_of_dtype
from .._runtime.messages import option
from .._storage.blob import Blob
from ..errors import ArgumentError, FormatError
from .reader import ColumnsReader, Reader


def as_dtype(dtype: DTypeLike | None) -> np.dtype[Any]:
    try:
        record = np.dtype(dtype)
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"{option('dtype', dtype)} is not a NumPy dtype: {error}") from None
    if record.hasobject or record.itemsize == 0:
        raise ArgumentError(
            f"{option('dtype', record)} has no fixed bytes; give each field a size, as in 'S20'"
        )
    return record


def _fields(record: np.dtype[Any]) -> list[tuple[str, np.dtype[Any], int]]:
    if record.names is None or record.fields is None:
        return [("f0", record, 0)]
    return [(name, *record.fields[name][:2]) for name in record.names]


def stored_column(blob: Blob, dtype: np.dtype[Any], start: int, rows: int, stride: int) -> Column:
    chunks = np.array([[rows, 0, 0, blob.address + start, stride, 0, 0, 0, 0]], np.int64)
    return Column(type_of_dtype(dtype), chunks, blob, blob.label)


class RecordReader(ColumnsReader):
    def __init__(
        self, blob: Blob, format: str, record: np.dtype[Any], start: int, rows: int
    ) -> None:
        fields, size = _fields(record), record.itemsize
        columns = [stored_column(blob, dtype, start + at, rows, size) for _, dtype, at in fields]
        super().__init__(blob.label, format, [field[0] for field in fields], columns)
        self.records = stored_column(blob, np.dtype(f"V{size}"), start, rows, size)


def reader_of(blob: Blob, dtype: DTypeLike | None, offset: int) -> Reader:
    record = as_dtype(dtype)
    if not 0 <= operator.index(offset) <= blob.size:
        raise FormatError(
            f"{option('offset', offset)} lies outside {blob.label}, which has {blob.size} bytes"
        )
    rows, spare = divmod(blob.size - offset, record.itemsize)
    if spare:
        after = f" ({blob.size - offset} after the offset)" if offset else ""
        raise FormatError(
            f"{blob.label} has {blob.size} bytes{after}, which is no multiple of the "
            f"dtype's {record.itemsize}; check dtype and offset, or whether the file is cut short"
        )
    return RecordReader(blob, "records", record, int(offset), rows)


def check_agreement(reader: Reader, dtype: DTypeLike) -> None:
    """A header rules. A dtype that says the same may still name the columns."""
    fields = _fields(as_dtype(dtype))
    if [field[1] for field in fields] != [type.dtype for type in reader.types]:
        stored = ", ".join(map(str, reader.types))
        raise FormatError(
            f"{reader.label} is {reader.format} with columns of {stored}, which {option('dtype')} "
            "contradicts; leave dtype out"
        )
    if np.dtype(dtype).names and reader.names == [f"f{at}" for at in range(len(fields))]:
        reader.schema = reader.schema._replace(names=[field[0] for field in fields])


def record_dtype(names: Sequence[str], dtypes: Sequence[np.dtype[Any]]) -> np.dtype[Any]:
    if list(names) == ["f0"] and not dtypes[0].shape and not dtypes[0].names:
        return dtypes[0]
    return np.dtype({"names": list(names), "formats": list(dtypes)})


def write(file: BinaryIO, record: np.dtype[Any], batches: Iterable[Sequence[Array]]) -> None:
    names: Any = record.names or [...]
    for arrays in batches:
        records = np.empty(len(arrays[0]), record)
        for name, array in zip(names, arrays):
            records[name] = array
        file.write(records.view(np.uint8).data)
