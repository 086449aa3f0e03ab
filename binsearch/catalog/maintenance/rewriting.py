"""The file work of a merge or a move. It may run on any worker, and more than once."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ..._storage.atomic import make_folders, replacing
from ..rows import table_schema
from ..rows.arrow import pa
from ..rows.data_files import Listed, opened, schema_of
from ..rows.new_files import write_file
from ..rows.ordering import sorted_rows
from ..rows.table_schema import Roles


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


class _OtherColumns(Exception):
    """A file has columns that the table's stored schema does not know."""


def _merge(job: Job, known: Any) -> dict[str, Any]:
    schema = known
    roles = Roles.of(job.settings, job.given, schema.names)
    table_schema.field_of(schema, roles.key, job.inputs[0].path, "key")
    if job.target.endswith(".parquet"):  # only the table's Arrow files can have the other columns
        schema = pa.schema(field for field in schema if table_schema.suits_parquet(field.type))
    order = [name for name in roles.sorting(roles.key) if name in schema.names]

    def rows() -> Iterator[Any]:
        for listed in job.inputs:
            with opened(listed) as file:
                if not table_schema.joined(known, file.own_schema, file.label).equals(known):
                    raise _OtherColumns
                yield from file.batches(schema)

    folder = os.path.dirname(job.target)
    make_folders(folder, job.durable)
    merged = sorted_rows(rows(), order, folder)
    measure, size = write_file(job.target, schema, merged, roles.key, job.durable)
    return {"size_bytes": size, **measure.fields()}


def merge_files(job: Job) -> dict[str, Any]:
    """Gives the fields of the new file's entry."""
    stored = table_schema.from_text(job.settings.get("schema", ""))
    if stored.names:
        with suppress(_OtherColumns):
            return _merge(job, stored)
    return _merge(job, schema_of(job.inputs, stored))
