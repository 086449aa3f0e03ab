"""pandas stores an index of evenly spaced integers only in a file's metadata."""

import json
from collections.abc import Container, Mapping

import numpy as np

from .._columns.column import Column, column_of_array
from .._columns.types import type_of_dtype
from .reader import Source


def named_range(
    metadata: Mapping[bytes, bytes], rows: int, names: Container[str]
) -> tuple[str, range] | None:
    """The index's name and values, if a file with these rows and columns has such a one."""
    try:
        (index,) = json.loads(metadata[b"pandas"])["index_columns"]
        name, numbers = index["name"], range(index["start"], index["stop"], index["step"])
        fits = len(numbers) == rows and max(abs(numbers.start), abs(numbers.stop)) < 2**63
    except ValueError, LookupError, TypeError, OverflowError, RecursionError:
        return None
    return (name, numbers) if fits and isinstance(name, str) and name not in names else None


def add_named_range(source: Source) -> None:
    """It becomes the last column, as pandas stores every other index."""
    found = named_range(source.metadata, source.rows, source.names)
    if found is None:
        return
    name, numbers = found
    starts, label = source.starts, source.label

    def load(piece: int) -> Column:
        own = numbers[starts[piece] : starts[piece + 1]]
        return column_of_array(own.start + np.arange(len(own)) * own.step, label)

    source.add_column(name, type_of_dtype(np.dtype(np.int64)), load)
