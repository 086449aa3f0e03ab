"""Writes data files, each under its name only once it is whole.

The file work of a merge or a move may run on any worker, and more than once.
"""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ..._build.sink import arrow_writer
from ..._columns.types import KEY_METADATA
from ..._search.key import Part, key_record
from ..._storage.atomic import make_folders, replacing
from ...errors import ColumnError
from . import pa, table_schema
from .data_files import DataFile, Listed, opened, read_each, schema_of
from .measuring import Measure
from .ordering import slabs, sorted_rows
from .table_schema import Roles

GROUP_ROWS = 1 << 17  # a lookup by another column than the key decodes that in a whole group
BATCH_BYTES = 32 << 20


def write_file(
    path: str, schema: Any, tables: Iterable[Any], key: str, durable: bool
) -> tuple[Measure, int]:
    """The tables are in order of the key. Gives their measure and the file's size."""
    format, measure = path.rpartition(".")[2], Measure()
    schema = schema.with_metadata({KEY_METADATA: key_record([key], [Part(0)])})
    make_folders(os.path.dirname(path), durable)
    with replacing(path, durable=durable) as file:
        with arrow_writer(file, format, schema, [key]) as writer:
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


def copy_file(job: Job) -> dict[str, Any]:
    make_folders(os.path.dirname(job.target), job.durable)
    with opened(job.inputs[0]):
        source = open(job.inputs[0].path, "rb")  # noqa: SIM115
    with source, replacing(job.target, durable=job.durable) as target:
        shutil.copyfileobj(source, target, 1 << 20)
    return {}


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
        return file.batches(schema)

    folder = os.path.dirname(job.target)
    make_folders(folder, job.durable)
    merged = sorted_rows(read_each(job.inputs, batches), roles.sorting(roles.key, schema), folder)
    measure, size = write_file(job.target, schema, merged, roles.key, job.durable)
    return {"size_bytes": size, **measure.fields()}


def merge_files(job: Job) -> dict[str, Any]:
    """Gives the fields of the new file's entry."""
    stored = table_schema.from_text(job.settings.get("schema", ""))
    if stored.names:
        with suppress(ColumnError):
            return _merge(job, stored)
    return _merge(job, schema_of(job.inputs, stored))
