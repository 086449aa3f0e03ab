"""Writes a data file, under its name only once it is whole."""

import os
from collections.abc import Iterable
from typing import Any

from ..._build.sink import arrow_writer
from ..._columns.types import KEY_METADATA
from ..._search.key import Part, key_record
from ..._storage.atomic import make_folders, replacing
from .measuring import Measure
from .ordering import slabs

GROUP_ROWS = 1 << 15  # a lookup decodes a whole row group
BATCH_BYTES = 32 << 20


def write_file(
    path: str, schema: Any, tables: Iterable[Any], key: str, durable: bool
) -> tuple[Measure, int]:
    """The tables are in order of the key. Gives their measure and the file's size."""
    format, measure = path.rpartition(".")[2], Measure()
    schema = schema.with_metadata({KEY_METADATA: key_record([key], [Part(0)])})
    make_folders(os.path.dirname(path), durable)
    with replacing(path, durable=durable) as file:
        with arrow_writer(file, format, schema) as writer:
            for table in slabs(tables, BATCH_BYTES):
                measure.add(table)
                if format == "parquet":
                    writer.write_table(table, GROUP_ROWS)
                else:
                    writer.write_table(table.combine_chunks())
        return measure, file.tell()
