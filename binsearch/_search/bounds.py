"""The first and last keys of a piece or a shard, from which the order of the whole follows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .. import _core
from .._columns.column import Column, make_column
from .._columns.gather import gather, gather_raw
from .._columns.types import Array, type_of_dtype
from .key import Key


class Bounds(NamedTuple):
    """The rows at which a piece and its values begin and end, with their keys."""

    first: int
    stop: int
    descending: bool
    rows: Array
    columns: list[Column]


def order_of(
    key: Key, columns: Sequence[Column], proof: int, descending: bool = False, threads: int = 1
) -> _core.Index | int:
    targets, nulls_last = key.targets(columns), key.nulls_last
    return _core.build_index(targets, (), proof, descending, 0, False, threads, None, nulls_last)


def plain_keys(key: Key, columns: Sequence[Column], rows: Array | None) -> list[Column]:
    """Copies that have the same type whichever piece they come from."""
    copies = [gather(column, rows, 1) for column in columns]
    for at, copy in enumerate(copies):
        if key.by_entry[at]:
            data, _, valid = gather_raw(copy, None)
            ranks = data.view(copy.type.dtype).astype(np.int64)
            copies[at] = make_column(type_of_dtype(ranks.dtype), ranks, copy.label, valid)
    return copies


def find_bounds(key: Key, columns: Sequence[Column], proof: int, threads: int = 1) -> Bounds | int:
    index = order_of(key, columns, proof, False, threads)
    if isinstance(index, int):
        return index
    count = columns[0].rows
    inner = [index.first, index.stop - 1] if index.first < index.stop else []
    rows = np.array([0, *inner, count - 1] if count else [], np.int64)
    return Bounds(
        index.first, index.stop, bool(index.descending), rows, plain_keys(key, columns, rows)
    )
