"""The rows of files that binsearch.open reads, with some columns converted as text would be."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from ..._columns import gather, pyarrow_bridge
from ..._columns.column import Column, empty_column
from ..._formats.reader import Source
from ..._table.opening import open_one
from ..options import TextOptions
from . import values
from .database import BATCH_ROWS, connect
from .inference import Columns
from .values import pyarrow


class StoredRows:
    def __init__(self, source: Source, types: Mapping[str, str], scratch: str, memory: int) -> None:
        self.label, self.row_count, self.source = source.label, source.rows, source
        if types:
            self._stored = source
            self._positions = list(map(source.position, types))
            self._connection = connect(scratch, memory // 8, memory // 8)
            self._columns = Columns(
                self._connection, self.label, list(types), types, TextOptions(decimal=".")
            )
            self.source = self._converted_source()

    def _converted_source(self) -> Source:
        stored = self._stored
        edges = sorted({*stored.starts, *range(0, stored.rows, BATCH_ROWS)})
        spans = list(pairwise(edges))
        empty = [empty_column(type, self.label) for type in stored.types]
        self._offer(next(stored.slice(*spans[0]).pieces()) if spans else empty)
        self._columns.infer(["texts"])
        fields = map(
            values.field_of, (stored.names[at] for at in self._positions), self._columns.readings
        )
        self._schema = pyarrow.schema(fields)
        types = dict(zip(self._positions, open_one(self._schema.empty_table()).types))
        latest: dict[int, list[Column]] = {}

        def load(piece: int, position: int) -> Column:
            if piece not in latest:
                latest.clear()
                latest[piece] = self._convert(next(stored.slice(*spans[piece]).pieces()))
            return latest[piece][position]

        return Source(
            self.label,
            stored.format,
            stored.names,
            [types.get(at, type) for at, type in enumerate(stored.types)],
            [stop - start for start, stop in spans],
            load,
            files=stored.files,
            decoded=True,
        )

    def _offer(self, batch: list[Column]) -> None:
        texts: dict[str, Any] = {
            f"c{at}": pyarrow_bridge.to_chunked(gather.take(batch[position], None)).cast(
                "large_string"
            )
            for at, position in enumerate(self._positions)
        }
        self._connection.register("texts", pyarrow.table(texts))

    def _convert(self, batch: list[Column]) -> list[Column]:
        self._offer(batch)
        self._columns.check("texts")
        found = self._connection.sql(self._columns.converted("texts")).to_arrow_table()
        arrays = [
            values.finish(column.combine_chunks(), reading, self._stored.column_label(position))
            for column, reading, position in zip(
                found.columns, self._columns.readings, self._positions
            )
        ]
        converted = next(open_one(pyarrow.record_batch(arrays, schema=self._schema)).pieces())
        replaced = dict(zip(self._positions, converted))
        return [replaced.get(at, column) for at, column in enumerate(batch)]
