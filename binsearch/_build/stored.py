"""The rows of files that binsearch.open reads, with some columns converted as text would be."""

from collections.abc import Iterator, Mapping
from typing import Any

from .. import _pyarrow
from .._column import empty_column
from .._source import Source
from . import values
from .database import BATCH_ROWS, connect
from .inference import Columns
from .options import TextOptions
from .values import pyarrow


class StoredRows:
    def __init__(self, source: Source, types: Mapping[str, str], scratch: str, memory: int) -> None:
        self.label, self.row_count = source.label, source.rows
        self._source = source
        self._converted = list(map(source.position, types))
        self._connection = connect(scratch, memory // 8, memory // 8)
        self._columns = Columns(
            self._connection, self.label, list(types), types, TextOptions(decimal=".")
        )
        empty = [empty_column(type, self.label) for type in source.types]
        stored = _pyarrow.to_table(source.names, empty, f"sorting {self.label}")
        fields = list(stored.schema)
        if types:
            self._offer(next(self._stored_batches(), stored))
            self._columns.infer(["texts"])
        for position, reading in zip(self._converted, self._columns.readings):
            fields[position] = values.field_of(source.names[position], reading)
        self.schema = pyarrow.schema([field.with_nullable(True) for field in fields])

    def _stored_batches(self) -> Iterator[Any]:
        source = self._source
        for start in range(0, source.rows, BATCH_ROWS):
            for columns in source.slice(start, min(start + BATCH_ROWS, source.rows)).pieces():
                table = _pyarrow.to_table(source.names, columns, f"sorting {self.label}")
                yield from table.to_batches()
        source.check()

    def _offer(self, batch: Any) -> None:
        texts = {
            f"c{at}": batch.column(position).cast(pyarrow.large_string())
            for at, position in enumerate(self._converted)
        }
        self._connection.register("texts", pyarrow.table(texts))

    def batches(self) -> Iterator[Any]:
        columns = self._columns
        for batch in self._stored_batches():
            arrays = batch.columns
            if self._converted:
                self._offer(batch)
                columns.check("texts")
                found = self._connection.sql(columns.converted("texts")).to_arrow_table()
                for at, position in enumerate(self._converted):
                    label = self._source.column_label(position)
                    arrays[position] = values.finish(
                        found[at].combine_chunks(), columns.readings[at], label
                    )
            yield pyarrow.record_batch(arrays, schema=self.schema)
