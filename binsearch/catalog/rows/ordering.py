"""Puts the rows of pyarrow tables in order, with the sorter that `binsearch.write` uses."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from ... import _core
from ..._columns import pyarrow_bridge
from ..._columns.arrow_import import import_column
from ..._columns.promotion import pa
from ..._columns.types import Array
from ..._formats.memory import read_arrow
from ..._search.key import Part
from ..._search.queries import column_target
from ..._search.sorter import Sorter
from ...errors import KeyTypeError

MEMORY = 96 << 20  # of rows at a time; sorting them takes about three times that
FEW_ROWS = 1 << 16  # these are quicker to handle in one chunk
MOST_NARROW_BYTES = 2**31 - 1


def taken(table: Any, rows: Array) -> Any:
    """Where 32-bit offsets would overflow, text and bytes get wider ones."""
    if table.get_total_buffer_size() > MOST_NARROW_BYTES and table.nbytes > MOST_NARROW_BYTES:
        wide = {pa.string(): pa.large_string(), pa.binary(): pa.large_binary()}
        table = table.cast(pa.schema([f.with_type(wide.get(f.type, f.type)) for f in table.schema]))
    return table.take(rows)


def _key_positions(schema: Any, names: Sequence[str]) -> list[int]:
    """Columns that hold only nulls are left out."""
    for field in map(schema.field, names):
        if pa.types.is_nested(field.type) or pa.types.is_interval(field.type):
            raise KeyTypeError(f"rows cannot be sorted by {field.name!r}, which is {field.type}")
    return [schema.get_field_index(name) for name in names if schema.field(name).type != pa.null()]


def in_order(table: Any, names: Sequence[str]) -> Any:
    positions = _key_positions(table.schema, names)
    keys = [import_column(table[at], "the key") for at in positions]
    if not keys or len(table) < 2:
        return table
    if not any(key.may_have_nulls for key in keys):  # whose place a search leaves open
        targets = tuple(map(column_target, keys))
        index = _core.build_index(targets, (), _core.PROVE, False, 0, False, 0, None)
        if isinstance(index, _core.Index) and not index.descending:
            return table
    return taken(table, _core.sort_order(tuple(key.core for key in keys), 0))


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


def sorted_rows(tables: Iterable[Any], names: Sequence[str], folder: str) -> Iterator[Any]:
    """Rows with equal keys keep their order. `folder` has room for them all."""
    parts = slabs(filter(len, tables), MEMORY // 2)
    first = list(islice(parts, 2))
    positions = _key_positions(first[0].schema, names) if first else []
    if len(first) < 2 or not positions:
        yield from (in_order(part, names) for part in chain(first, parts))
        return
    schema, model = first[0].schema, read_arrow(first[0].schema.empty_table())
    with Sorter(model.types, list(map(Part, positions)), 4 * MEMORY, folder) as sorter:
        given = chain((first.pop(0) for _ in range(2)), parts)
        sorter.add(batch for part in given for batch in read_arrow(part).batches())
        for batch in sorter.batches(2**62, MEMORY // 4):
            table = pyarrow_bridge.to_table(model.names, batch, "merging", model.types)
            yield pa.Table.from_arrays(table.columns, schema=schema)
