"""The bounds of a column in each row group of a Parquet file, in the terms of an entry's bounds."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from ..._columns import pyarrow_bridge
from ..._columns.promotion import cast, plain
from ..._storage import cache
from ..._table.opening import open_one
from .arrow import pa
from .measuring import Measure

PARQUET_TICKS = {"milliseconds": 10**6, "microseconds": 10**3, "nanoseconds": 1}
UNKNOWN = (None, None)


def stated_bounds(metadata: Any, leaf: int, type: Any) -> Iterator[Sequence[Any]]:
    """From the statistics, which are to be believed only in files that we wrote."""
    logical = metadata.schema.column(leaf).logical_type
    is_time = logical.type == "TIMESTAMP"
    tick = PARQUET_TICKS[json.loads(logical.to_json())["timeUnit"]] if is_time else 0
    is_usable = (
        is_time or logical.type == "STRING" or pa.types.is_integer(type) or type == pa.float64()
    )
    for group in range(metadata.num_row_groups):
        found = is_usable and metadata.row_group(group).column(leaf).statistics
        if not found or not found.has_min_max:
            yield UNKNOWN
        elif is_time:
            yield found.min_raw * tick, found.max_raw * tick
        else:
            yield found.min, found.max


def measured_bounds(path: str, name: str, groups: int) -> list[Sequence[Any]]:
    """From the values. They are read once, and the bounds are kept as a proof of order is."""
    source = open_one(path)
    entry = cache.entry_for(source, ("row group bounds", name), worthwhile=True)
    if entry is None or source.piece_count != groups:
        return [UNKNOWN] * groups
    if stored := entry.read():
        return list(json.loads(stored.summary))
    entry.wait_until_settled()
    position, bounds = source.position(name), list[Sequence[Any]]()
    for group in range(groups):
        values, measure = pyarrow_bridge.to_chunked(source.piece(group, position)), Measure()
        measure.add(
            pa.table({name: cast(values, plain(values.type), source.column_label(position))})
        )
        fields = measure.fields()
        bounds.append((fields["min"].get(name), fields["max"].get(name)))
    entry.write(json.dumps(bounds).encode())
    return bounds
