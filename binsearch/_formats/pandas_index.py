"""pandas stores an index of evenly spaced integers only in a file's metadata."""

import json

import numpy as np

from .._column import Column, column_of_array
from .._source import Source
from .._types import type_of_dtype


def add_named_range(source: Source) -> None:
    """It becomes the last column, as pandas stores every other index."""
    try:
        (index,) = json.loads(source.metadata[b"pandas"])["index_columns"]
        name, numbers = index["name"], range(index["start"], index["stop"], index["step"])
        fits = len(numbers) == source.rows and max(abs(numbers.start), abs(numbers.stop)) < 2**63
    except ValueError, LookupError, TypeError, OverflowError, RecursionError:
        return
    if not fits or not isinstance(name, str) or name in source.names:
        return

    starts, label = source.starts, source.label

    def load(piece: int) -> Column:
        own = numbers[starts[piece] : starts[piece + 1]]
        return column_of_array(own.start + np.arange(len(own)) * own.step, label)

    source.add_column(name, type_of_dtype(np.dtype(np.int64)), load)
