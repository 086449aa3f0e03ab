"""Sorts and writes the rows that were read from text."""

from collections.abc import Iterator
from typing import Any, Protocol

from ..._search.key import KeySpec, resolve_key
from ..._storage.blob import Path
from ..._table.opening import open_one
from .. import batching
from ..sink import Sink
from .database import reporting_resources
from .stored import StoredRows
from .values import pyarrow


class Rows(Protocol):
    label: str

    @property
    def row_count(self) -> int | None: ...
    @property
    def schema(self) -> Any: ...
    def batches(self) -> Iterator[Any]: ...


def write_sorted(
    path: Path,
    format: str,
    rows: Rows | StoredRows,
    key: KeySpec | None,
    scratch: str,
    memory: int,
) -> None:
    if isinstance(rows, StoredRows):
        model, batches = rows.source, rows.source.pieces()
    else:
        model = open_one(pyarrow.Table.from_batches([], rows.schema))
        batches = (columns for batch in rows.batches() for columns in open_one(batch).pieces())
    model.label = rows.label
    sink = Sink(path, format, model.names, model.types, resolve_key(model, key))
    with reporting_resources():
        batching.write_sorted(sink, batches, rows.label, rows.row_count, memory, spills=True)
