"""to_arrow_dataset: a snapshot of the live files, for readers such as DuckDB and polars."""

import operator
from collections.abc import Callable
from functools import cached_property, reduce
from typing import Any

import numpy as np

from ..._runtime.extras import require
from ..._runtime.parallel import in_order
from ..._storage.blob import Blob, BlobFile
from ..._storage.opening import open_blob
from ..._storage.table_folders import CATALOG_FILE
from ..._storage.urls import Url
from ..index.table_index import TableIndex
from ..model.names import FOLDER_LENGTH
from ..model.records import Entry
from . import pa, table_schema
from .choosing import Chosen
from .data_files import Listed, opened, waiting_threads

datasets, systems = require("pyarrow.dataset", "a dataset"), require("pyarrow.fs", "a dataset")


class _LazyFile(BlobFile):
    """A query may never come to it."""

    def __init__(self, load: Callable[[], Blob]) -> None:
        self._load, self._position = load, 0

    @cached_property
    def _blob(self) -> Blob:  # type: ignore[override]
        return self._load()


def _as_arrow_file(listed: Listed, schema: Any) -> Blob:
    sink = pa.BufferOutputStream()
    with opened(listed) as file, pa.ipc.new_file(sink, schema) as writer:
        for rows in file.batches(schema):
            writer.write_table(rows)
    return Blob(sink.getvalue(), file.label)


def _between(field: Any, first: int, last: int) -> Any:
    """Of ticks, which may lie past what the column's type holds."""
    stored = field.type
    if not pa.types.is_integer(stored):
        stored = pa.int32() if stored.bit_width == 32 else pa.int64()
    info, column = np.iinfo(stored.to_pandas_dtype()), datasets.field(field.name)
    if first > info.max or last < info.min:
        return datasets.scalar(False)
    ends = pa.array([max(first, info.min), min(last, info.max)], stored).view(field.type)
    return (column >= ends[0]) & (column <= ends[1])


def _fragment(listed: Listed, entry: Entry, chosen: Chosen) -> Any:
    """What is known of its rows lets a query pass over it unopened."""
    columns, is_plain, facts = chosen.columns, True, [datasets.scalar(True)]
    schema, is_parquet = columns.schema, entry.path.endswith(".parquet")
    if entry.source or not CATALOG_FILE.fullmatch(entry.path[FOLDER_LENGTH + 1 :]):
        with opened(listed) as file:
            is_plain, is_parquet = file.is_plain, file.suffix == "parquet"
            for name, value in file.constants(schema).items():
                column = datasets.field(name)
                facts.append(column == value if value.is_valid else column.is_null())
    if chosen.is_described and entry.min_time is not None:
        tick = table_schema.time_tick(schema, columns.roles.time, columns.label)
        first, last = entry.min_time // tick, -(-entry.max_time // tick)
        facts.append(_between(schema.field(columns.roles.time), first, last))
    source: Any = [listed.path, systems.LocalFileSystem()]
    if not is_plain:
        source = [pa.PythonFile(_LazyFile(lambda: _as_arrow_file(listed, schema)), "r")]
    elif isinstance(listed.path, Url):
        source = [pa.PythonFile(_LazyFile(lambda: open_blob(listed.path)), "r")]
    format = datasets.ParquetFileFormat() if is_parquet and is_plain else datasets.IpcFileFormat()
    return format.make_fragment(*source, partition_expression=reduce(operator.and_, facts))


def to_arrow_dataset(table: TableIndex, after: int, before: int) -> Any:
    chosen, places = Chosen.for_other_readers(table, after, before), table._places
    schema, period = chosen.columns.schema, chosen.period_for(chosen.entries)
    pairs = [(Listed.of(places, entry), entry) for entry in chosen.entries]
    threads = waiting_threads((listed for listed, entry in pairs if entry.source), 1)
    by_format: dict[str, list[Any]] = {}
    for fragment in in_order(lambda pair: _fragment(*pair, chosen), pairs, threads):
        by_format.setdefault(fragment.format.default_extname, []).append(fragment)
    parts = [datasets.FileSystemDataset(own, schema, own[0].format) for own in by_format.values()]
    if len(parts) != 1:
        parts = [datasets.UnionDataset(schema, parts)]
    if period is None:
        return parts[0]
    return parts[0].filter(_between(schema.field(period.column), period.first, period.last))
