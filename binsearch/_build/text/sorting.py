"""Sorts and writes rows that were read from text, or that have columns to convert as text."""

from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise

from ..._columns import pyarrow_bridge
from ..._columns.column import Column
from ..._dataset.views import View
from ..._formats.memory import read_arrow
from ..._formats.reader import Reader, Schema
from ..._search.key import resolve_key
from ..._search.picks import Batch
from ..._storage.blob import Path
from .. import batching
from ..inputs import Inputs
from ..options import TextOptions, Wanted
from ..sink import Sink
from . import values
from .database import BATCH_ROWS, connect, reporting_resources
from .inference import Columns
from .rows import TextRows as TextRows
from .selection import Selection
from .values import Misfit, pyarrow


def _read(rows: TextRows, use: Callable[[Reader, Iterator[Batch]], None]) -> None:
    """`use` gets a reader with no rows that shows the columns, and the batches."""

    def attempt() -> None:
        model = read_arrow(rows.schema.empty_table())
        model.label = rows.label
        with reporting_resources():
            use(model, (own for batch in rows.batches() for own in read_arrow(batch).batches()))

    try:
        attempt()
    except Misfit:  # a later value does not fit the type that the first rows suggested
        rows.look_closer()
        attempt()


def write_text(path: Path, format: str, rows: TextRows, wanted: Wanted, memory: int) -> None:
    def write(model: Reader, batches: Iterator[Batch]) -> None:
        parts = resolve_key(model, wanted.key)
        rows.check_key([model.names[part.position] for part in parts])
        sink = Sink(path, format, model.names, model.types, parts)
        batching.write_sorted(sink, [batches], rows.label, None, memory, wanted.keep)

    _read(rows, write)


def write_as_read(path: str, rows: TextRows) -> None:
    """An Arrow file with the rows in the text's order."""

    def write(model: Reader, batches: Iterator[Batch]) -> None:
        with open(path, "wb") as file, pyarrow.ipc.new_file(file, rows.schema) as writer:
            for batch in batches:
                table = pyarrow_bridge.to_table(model.names, batch, "reading text", model.types)
                writer.write_table(pyarrow.Table.from_arrays(table.columns, schema=rows.schema))

    _read(rows, write)


def write_converted(
    path: Path,
    format: str,
    inputs: Inputs,
    wanted: Wanted,
    types: Mapping[str, str],
    scratch: str,
    memory: int,
) -> None:
    """The columns that `types` names are converted as text would be. The others stay."""
    reader = inputs.whole
    selection = Selection(reader.names, types, wanted._replace(key=inputs.key), reader.label)
    types = selection.types
    positions = list(map(reader.position, types))
    connection = connect(scratch, memory // 8, memory // 8)
    columns = Columns(connection, reader.label, list(types), types, TextOptions(decimal="."))
    starts = sorted({*reader.spans([None]).tolist(), *range(0, reader.rows, BATCH_ROWS)})

    def offer(start: int, stop: int) -> None:
        found = reader.to_arrow(positions, range(start, stop))
        texts = [found[reader.names[at]].cast("large_string") for at in positions]
        connection.register("texts", pyarrow.table(texts, [f"c{at}" for at in range(len(texts))]))

    def converted(start: int, stop: int) -> list[Column]:
        new: dict[int, list[Column]] = {}
        if positions:
            offer(start, stop)
            columns.check("texts")
            found = connection.sql(columns.converted("texts")).to_arrow_table().columns
            for array, reading, at in zip(found, columns.readings, positions):
                arrays = values.finish(array.combine_chunks(), reading, reader.column_label(at))
                new[at] = next(
                    read_arrow(pyarrow.record_batch(arrays, schema=fields[at])).batches()
                )
        return [
            new[at][which] if at in new else reader.between(at, start, stop)
            for at, which in selection.written
        ]

    with reporting_resources():
        fields = {}
        if positions:
            offer(0, starts[:2][-1])
            columns.infer(["texts"])
            own = map(values.fields_of, types, columns.readings)
            fields = dict(zip(positions, map(pyarrow.schema, own)))
        schemas = {at: read_arrow(schema.empty_table()).schema for at, schema in fields.items()}
        places = [
            (schemas[at], which) if at in schemas else (reader.schema, at)
            for at, which in selection.written
        ]
        model = View(reader)
        model.schema = Schema(
            [schema.names[at] for schema, at in places], [schema.types[at] for schema, at in places]
        )
        parts = resolve_key(model, inputs.key)
        inputs.check_key(model.names, parts)
        sink = Sink(path, format, model.names, model.types, parts)
        batches = (converted(*span) for span in pairwise(starts))
        batching.write_sorted(sink, [batches], reader.label, reader.rows, memory, wanted.keep)
    reader.check()
