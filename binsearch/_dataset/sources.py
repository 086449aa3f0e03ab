"""Finds the reader for one source, whatever a caller passes."""

__lazy_modules__ = ["binsearch._dataset.views", "binsearch._formats.memory"]

from typing import Any

import numpy as np

from .. import _core
from .._columns.column import Column, column_of_array
from .._columns.types import Array, DTypeLike, type_of_dtype
from .._formats.detection import read_blob
from .._formats.memory import read_values
from .._formats.reader import Reader
from .._storage.blob import is_path
from .._storage.opening import blob_of
from ..errors import ArgumentError, KeyTypeError
from .views import Extended, Names, Renamed, Sliced


def _with_pandas_index(reader: Reader) -> Reader:
    """pandas stores an index of evenly spaced integers only in a file's metadata."""
    import json

    try:
        (index,) = json.loads(reader.metadata[b"pandas"])["index_columns"]
        name, numbers = index["name"], range(index["start"], index["stop"], index["step"])
        fits = len(numbers) == reader.rows and max(abs(numbers.start), abs(numbers.stop)) < 2**63
    except ValueError, LookupError, TypeError, OverflowError, RecursionError:
        return reader

    def generate(rows: range | Array) -> Column:
        counts = np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows
        return column_of_array(numbers.start + counts * numbers.step, reader.label)

    is_named = fits and isinstance(name, str) and name not in reader.names
    return (
        Extended(reader, name, type_of_dtype(np.dtype(np.int64)), generate) if is_named else reader
    )


def read_source(
    source: Any, dtype: DTypeLike | None = None, offset: int = 0, names: Names | None = None
) -> Reader:
    """The options are those of `binsearch.open`."""
    is_raw = dtype is not None and isinstance(source, np.ndarray) and source.dtype == np.uint8
    if isinstance(source, _core.TableBase):
        reader: Reader | None = Sliced(source._reader, 0, len(source))
    else:
        reader = None if is_raw or is_path(source) else read_values(source)
    if reader is not None and (dtype is not None or offset):
        raise ArgumentError(f"dtype and offset describe raw bytes, and {reader.label} has types")
    if reader is None:
        blob = blob_of(source)
        if blob is None:
            hint = "; collect() it first" if hasattr(source, "collect") else ""
            raise KeyTypeError(
                f"cannot open {type(source).__name__}; pass a path, a file, a buffer, "
                f"an array, a dict of arrays or Arrow data{hint}"
            )
        reader = read_blob(blob, dtype, offset)
        pandas = reader.metadata.get(b"pandas", b"")
        if b'"range"' in pandas and b'"kind": "range", "name": null' not in pandas:
            reader = _with_pandas_index(reader)
    return reader if names is None else Renamed(reader, names)
