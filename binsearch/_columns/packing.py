"""Columns as values that can be pickled."""

from typing import Any

from . import gather, pyarrow_bridge
from .arrow_import import import_column
from .column import Column, make_column, with_entries
from .types import gathered_type


def pack_column(column: Column) -> Any:
    """A copy of the values that can be pickled."""
    if column.type.is_nested:
        return pyarrow_bridge.to_chunked(gather.take_as_stored(column, None))
    if column.entries is not None:
        whole = gather.take(column, None)
        assert whole.entries is not None
        return whole.type, pack_column(whole.codes()), pack_column(whole.entries)
    return gathered_type(column.type), *gather.gather_raw(column, None)


def unpack_column(packed: Any, label: str) -> Column:
    if not isinstance(packed, tuple):
        return import_column(packed, label)
    if len(packed) == 3:
        type, codes, entries = packed
        return with_entries(unpack_column(codes, label), unpack_column(entries, label), type)
    type, data, heap, valid = packed
    return make_column(type, data, label, valid, heap)
