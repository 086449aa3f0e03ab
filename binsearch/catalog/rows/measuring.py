"""Finds the bounds of a file's columns while its rows pass by."""

import json
import math
from itertools import pairwise
from typing import Any

from ..._columns import pyarrow_bridge
from ..._columns.promotion import cast, compute, is_text, pa, plain, tick_of
from ..._formats.reader import Reader
from ..model.bounds import storable
from . import table_schema

LONGEST_BOUND = 128


def _ends(values: Any) -> tuple[Any, Any]:
    tick = tick_of(values.type)
    try:
        found = compute.min_max(table_schema.as_ticks(values) if tick else values)
    except pa.ArrowNotImplementedError:
        return None, None
    least, most = found[0].as_py(), found[1].as_py()
    if least is None or least != least:
        return None, None
    return (least * tick, most * tick) if tick else (least, most)


def _shortened(bound: Any, is_upper: bool) -> Any:
    if not isinstance(bound, (str, bytes)) or len(bound) <= LONGEST_BOUND:
        return bound
    head = bound[:LONGEST_BOUND]
    if not is_upper:
        return head
    top = "\U0010ffff" if isinstance(bound, str) else b"\xff"
    return head + top if bound[LONGEST_BOUND:][:1] < top else None  # type: ignore[operator]


class Measure:
    def __init__(self) -> None:
        self.rows = 0
        self.ends: dict[str, tuple[Any, Any]] = {}

    def add(self, table: Any) -> None:
        self.rows += len(table)
        for name, values in zip(table.schema.names, table.columns):
            least, most = _ends(values)
            if least is not None:
                low, high = self.ends.get(name, (least, most))
                self.ends[name] = min(low, least), max(high, most)

    def fields(self) -> dict[str, Any]:
        """As Entry takes them."""
        lows = {name: _shortened(ends[0], False) for name, ends in self.ends.items()}
        highs = {name: _shortened(ends[1], True) for name, ends in self.ends.items()}
        bounds = {"min": storable(lows, -math.inf), "max": storable(highs, math.inf)}
        return {"row_count": self.rows, **bounds}


def stated_bounds(reader: Reader, position: int) -> list[Any]:
    """Those that one of our own files claims for a column in each row group."""
    stated = reader.stated_bounds(position)
    values = pyarrow_bridge.to_chunked(stated) if stated else pa.nulls(0)
    if tick := tick_of(values.type):
        ends = [end and end * tick for end in table_schema.as_ticks(values).to_pylist()]
    elif pa.types.is_integer(values.type) or values.type == pa.float64() or is_text(values.type):
        ends = values.to_pylist()
    else:
        ends = [None] * 2 * (len(reader.pieces(None)) - 1)
    return list(zip(ends[::2], ends[1::2]))


def measured_bounds(reader: Reader, position: int) -> list[Any]:
    """Those of a column in each row group. They are found once, and kept as a proof of order is."""
    name, starts = reader.names[position], reader.pieces(None).tolist()
    entry = reader.cache_entry(("row group bounds", name))
    if entry is None:
        return [(None, None)] * (len(starts) - 1)
    if stored := entry.read():
        return list(json.loads(stored.summary))
    entry.wait_until_settled()
    bounds = []
    for start, stop in pairwise(starts):
        values, measure = reader.to_arrow([position], range(start, stop))[0], Measure()
        values = cast(values, plain(values.type), reader.column_label(position))
        measure.add(pa.table({name: values}))
        fields = measure.fields()
        bounds.append((fields["min"].get(name), fields["max"].get(name)))
    entry.write(json.dumps(bounds).encode())
    return bounds
