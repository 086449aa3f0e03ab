"""Puts rows in order: in memory, or past it through sorted runs on disk."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ..._build.batching import is_ascending
from ..._columns.types import Array
from ..._table.opening import open as open_table
from ...errors import KeyTypeError
from .arrow import compute, pa

MEMORY = 96 << 20  # of rows at a time; sorting them takes about three times that
RUN_BATCH_BYTES = 1 << 19
FEW_ROWS = 1 << 13  # sorting these is as quick as setting a proof up
MOST_NARROW_BYTES = 2**31 - 1


def _order(table: Any, names: Sequence[str]) -> Array:
    """Stable, with NaN and then nulls last, as the search expects."""
    try:
        order = compute.sort_indices(table, [(name, "ascending") for name in names])
    except pa.ArrowNotImplementedError, pa.ArrowTypeError:
        types = ", ".join(f"{name!r} is {table.schema.field(name).type}" for name in names)
        raise KeyTypeError(f"rows cannot be sorted by these columns: {types}") from None
    return order.to_numpy()  # type: ignore[no-any-return]


def _is_sorted(table: Any, names: Sequence[str]) -> bool:
    if any(table.column(name).null_count for name in names):
        return False
    keys = open_table(table.select(names), tuple(range(len(names))))
    return is_ascending(keys._source, keys._searcher.parts)


def taken(table: Any, rows: Array) -> Any:
    if (
        table.get_total_buffer_size() > MOST_NARROW_BYTES and table.nbytes > MOST_NARROW_BYTES
    ):  # 32-bit offsets would overflow
        wide = {pa.string(): pa.large_string(), pa.binary(): pa.large_binary()}
        table = table.cast(pa.schema([f.with_type(wide.get(f.type, f.type)) for f in table.schema]))
    return table.take(rows)


def in_order(table: Any, names: Sequence[str]) -> Any:
    if len(table) > FEW_ROWS and _is_sorted(table, names):
        return table
    order = _order(table, names)
    return taken(table, order) if (order[1:] < order[:-1]).any() else table


def slabs(tables: Iterable[Any], most_bytes: int) -> Iterator[Any]:
    """The rows, joined into tables of about that size."""
    held, size = [], 0
    for table in tables:
        held.append(table)
        size += table.get_total_buffer_size()
        if size > most_bytes:
            yield pa.concat_tables(held)
            held, size = [], 0
    if held:
        yield pa.concat_tables(held)


def _merged(runs: Sequence[Iterator[Any]], names: Sequence[str]) -> Iterator[Any]:
    """No row is to come that precedes the last one in hand of every run."""
    held = [(run, next(run)) for run in runs]
    while held:
        ends = [part.select(names).take([0, len(part) - 1]) for _, part in held]
        order = _order(pa.concat_tables(ends), names)
        reached = order[: int(np.argmax(order % 2)) + 1] // 2
        active, lowest = sorted(set(reached.tolist())), int(reached[-1])
        joined = pa.concat_tables([held[at][1] for at in active])
        stops = np.cumsum([len(held[at][1]) for at in active])
        order = _order(joined, names)
        order = order[: int(np.argmax(order == stops[active.index(lowest)] - 1)) + 1]
        yield joined.take(order)
        counts = np.bincount(np.searchsorted(stops, order, "right"), minlength=len(active))
        for at, count in zip(active, counts.tolist()):
            run, rest = held[at][0], held[at][1].slice(count)
            if count and len(rest) < count and (more := next(run, None)) is not None:
                rest = pa.concat_tables([rest, more])
            held[at] = run, rest
        held = [each for each in held if len(each[1])]


def sorted_rows(tables: Iterable[Any], names: Sequence[str], scratch: str) -> Iterator[Any]:
    """Rows with equal keys keep their order. `scratch` is a folder with room for them all."""
    parts = slabs((table for table in tables if len(table)), MEMORY)
    part = next(parts, None)
    if part is None or part.get_total_buffer_size() <= MEMORY // 2:
        rest = list(parts)
        yield from [] if part is None else [in_order(pa.concat_tables([part, *rest]), names)]
        return
    with tempfile.TemporaryFile(dir=scratch) as spill:
        counts = [0]
        with pa.ipc.new_file(spill, part.schema) as writer:
            while part is not None:
                rows = max(RUN_BATCH_BYTES * len(part) // max(part.nbytes, 1), 1)
                batches = in_order(part, names).to_batches(rows)
                for batch in filter(len, batches):
                    writer.write_batch(batch)
                counts.append(counts[-1] + sum(map(bool, map(len, batches))))
                del batches, batch, part
                part = next(parts, None)
        reader = pa.ipc.open_file(spill)
        numbers = map(range, counts, counts[1:])
        yield from _merged(
            [(pa.table(reader.get_batch(at)) for at in run) for run in numbers], names
        )
