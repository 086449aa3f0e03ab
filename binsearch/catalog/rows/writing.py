"""Writes data files, each under its name only once it is whole.

The file work of a merge or a move may run on any worker, and more than once.
"""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ..._build.sink import arrow_writer
from ..._columns.types import KEY_METADATA, Array
from ..._search.key import Part, key_record
from ..._storage.atomic import make_folders, replacing, spill_folder
from ..._storage.blob import BlobFile
from ..._storage.urls import Url
from ...errors import ColumnError
from ..index.table_index import TableIndex
from ..model.records import Entry
from . import pa, table_schema
from .data_files import DataFile, Listed, opened, read_each, schema_of
from .measuring import Measure
from .ordering import slabs, sorted_rows
from .table_schema import Roles

GROUP_ROWS = 1 << 17  # a lookup by another column than the key decodes that in a whole group
BATCH_BYTES = 32 << 20
COPIED_BYTES = 8 << 20
MOST_THREADS = 4  # each holds one merge's memory
REMOTE_WRITERS = 16  # of small files or of copies, which mostly wait for the store


def _replacing(path: str, durable: bool) -> AbstractContextManager[BinaryIO]:
    if not isinstance(path, Url):
        make_folders(os.path.dirname(path), durable)
    return replacing(path, durable=durable)


def write_file(
    path: str, schema: Any, tables: Iterable[Any], key: str, durable: bool, layouts: Any
) -> tuple[Measure, int]:
    """The tables are in order of the key. Gives their measure and the file's size."""
    format, measure = path.rpartition(".")[2], Measure()
    schema = schema.with_metadata({KEY_METADATA: key_record([key], [Part(0)])})
    with _replacing(path, durable) as file:
        with arrow_writer(file, format, schema, [key], layouts) as writer:
            for table in slabs(tables, BATCH_BYTES):
                measure.add(table)
                if format == "parquet":
                    writer.write_table(table, GROUP_ROWS)
                else:
                    writer.write_table(table.combine_chunks())
        return measure, file.tell()


class Job(NamedTuple):
    inputs: Sequence[Listed]
    target: str
    settings: dict[str, Any]
    given: dict[str, str]
    durable: bool
    left_out: Array | None = None  # rows of the only input, which rise
    layouts: Any = None  # of Parquet, which several jobs may share

    @classmethod
    def of(
        cls, table: TableIndex, state: Mapping[str, Any], inputs: Sequence[Entry], target: str
    ) -> Job:
        settings = {name: value for name, value in state.items() if name != "checkpoints"}
        files = list(map(partial(Listed.of, table._places), inputs))
        return cls(
            files, target, settings, dict(table._given), table._configuration.options.durable
        )


def copy_file(job: Job) -> dict[str, Any]:
    with opened(job.inputs[0]) as file:
        source = file.blob
    with _replacing(job.target, job.durable) as target:
        shutil.copyfileobj(BlobFile(source), target, COPIED_BYTES)
        source.check()
    return {}


def _without(rows: Array, tables: Iterable[Any]) -> Iterator[Any]:
    start = 0
    for table in tables:
        is_kept = np.ones(len(table), bool)
        is_kept[rows[slice(*rows.searchsorted([start, start + len(table)]))] - start] = False
        start += len(table)
        yield table if is_kept.all() else table.filter(is_kept)


def _merge(job: Job, known: Any) -> dict[str, Any]:
    """Raises ColumnError if a file has columns that are not among the known ones."""
    schema = known
    roles = Roles.of(job.settings, job.given, schema.names)
    table_schema.field_of(schema, roles.key, job.inputs[0].path, "key")
    if job.target.endswith(".parquet"):  # only the table's Arrow files can have the other columns
        schema = pa.schema(field for field in schema if table_schema.suits_parquet(field.type))

    def batches(file: DataFile) -> Iterator[Any]:
        if not table_schema.joined(known, file.own_schema, file.label).equals(known):
            raise ColumnError(f"{file.label} has columns that its table lacks")
        file.fetch_whole()
        tables = file.batches(schema)
        return tables if job.left_out is None else _without(job.left_out, tables)

    make_folders(folder := spill_folder(job.target), job.durable)
    merged = sorted_rows(read_each(job.inputs, batches), roles.sorting([roles.key], schema), folder)
    measure, size = write_file(job.target, schema, merged, roles.key, job.durable, job.layouts)
    return {"size_bytes": size, **measure.fields()}


def merge_files(job: Job) -> dict[str, Any]:
    """Gives the fields of the new file's entry."""
    stored = table_schema.from_text(job.settings.get("schema", ""))
    if stored.names:
        with suppress(ColumnError):
            return _merge(job, stored)
    return _merge(job, schema_of(job.inputs, stored))
