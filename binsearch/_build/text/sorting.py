"""Sorts and writes rows that were read from text, or that have columns to convert as text."""

from collections.abc import Mapping
from itertools import pairwise

from ..._columns.column import Column
from ..._dataset.views import View
from ..._formats.memory import read_arrow
from ..._formats.reader import Reader
from ..._search.key import KeySpec, resolve_key
from ..._storage.blob import Path
from .. import batching
from ..options import TextOptions
from ..sink import Sink
from . import values
from .database import BATCH_ROWS, connect, reporting_resources
from .inference import Columns
from .rows import TextRows as TextRows
from .values import Misfit, pyarrow


def _write_batches(
    path: Path, format: str, rows: TextRows, key: KeySpec | None, memory: int
) -> None:
    model = read_arrow(rows.schema.empty_table())
    model.label = rows.label
    sink = Sink(path, format, model.names, model.types, resolve_key(model, key))
    batches = (columns for batch in rows.batches() for columns in read_arrow(batch).batches())
    with reporting_resources():
        batching.write_sorted(sink, batches, rows.label, None, memory, spills=True)


def write_text(path: Path, format: str, rows: TextRows, key: KeySpec | None, memory: int) -> None:
    try:
        _write_batches(path, format, rows, key, memory)
    except Misfit:  # a later value does not fit the type that the first rows suggested
        rows.look_closer()
        _write_batches(path, format, rows, key, memory)


def write_converted(
    path: Path,
    format: str,
    reader: Reader,
    key: KeySpec | None,
    types: Mapping[str, str],
    scratch: str,
    memory: int,
) -> None:
    """The columns that `types` names are converted as text would be. The others stay."""
    positions = list(map(reader.position, types))
    connection = connect(scratch, memory // 8, memory // 8)
    columns = Columns(connection, reader.label, list(types), types, TextOptions(decimal="."))
    starts = sorted({*reader.spans([None]).tolist(), *range(0, reader.rows, BATCH_ROWS)})

    def offer(start: int, stop: int) -> None:
        found = reader.to_arrow(positions, range(start, stop))
        texts = [found[reader.names[at]].cast("large_string") for at in positions]
        connection.register("texts", pyarrow.table(texts, [f"c{at}" for at in range(len(texts))]))

    def converted(start: int, stop: int) -> list[Column]:
        offer(start, stop)
        columns.check("texts")
        found = connection.sql(columns.converted("texts")).to_arrow_table().columns
        arrays = [
            values.finish(array.combine_chunks(), reading, reader.column_label(position))
            for array, reading, position in zip(found, columns.readings, positions)
        ]
        new = dict(
            zip(positions, next(read_arrow(pyarrow.record_batch(arrays, schema=fields)).batches()))
        )
        return [new.get(at) or reader.between(at, start, stop) for at in range(len(reader.names))]

    with reporting_resources():
        offer(0, starts[:2][-1])
        columns.infer(["texts"])
        fields = pyarrow.schema(map(values.field_of, types, columns.readings))
        new_types = dict(zip(positions, read_arrow(fields.empty_table()).types))
        model = View(reader)
        model.schema = reader.schema._replace(
            types=[new_types.get(at, type) for at, type in enumerate(reader.types)]
        )
        sink = Sink(path, format, model.names, model.types, resolve_key(model, key))
        batches = (converted(*span) for span in pairwise(starts))
        batching.write_sorted(sink, batches, reader.label, reader.rows, memory, spills=True)
    reader.check()
