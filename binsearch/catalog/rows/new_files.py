"""Writes a data file, under its name only once it is whole."""

import os
from collections.abc import Iterable
from typing import Any

from ..._build.sink import arrow_writer
from ..._columns.types import KEY_METADATA
from ..._search.key import Part, key_record
from ..._storage.atomic import make_folders, replacing
from .arrow import pa
from .measuring import Measure
from .ordering import slabs
from .table_schema import tick_of

GROUP_ROWS = 1 << 15  # a lookup decodes a whole row group
BATCH_BYTES = 32 << 20


def _encodings(schema: Any) -> dict[str, Any]:
    """As differences, whole numbers are smaller than with Snappy, and decode five times as fast."""
    whole = [f.name for f in schema if pa.types.is_integer(f.type) or tick_of(f.type)]
    whole = [name for name in whole if "." not in name]  # which would name a nested column
    return {"column_encoding": dict.fromkeys(whole, "DELTA_BINARY_PACKED")} if whole else {}


def write_file(
    path: str, schema: Any, tables: Iterable[Any], key: str, durable: bool
) -> tuple[Measure, int]:
    """The tables are in order of the key. Gives their measure and the file's size."""
    format, measure = path.rpartition(".")[2], Measure()
    schema = schema.with_metadata({KEY_METADATA: key_record([key], [Part(0)])})
    make_folders(os.path.dirname(path), durable)
    with replacing(path, durable=durable) as file:
        with arrow_writer(file, format, schema, **_encodings(schema)) as writer:
            for table in slabs(tables, BATCH_BYTES):
                measure.add(table)
                if format == "parquet":
                    writer.write_table(table, GROUP_ROWS)
                else:
                    writer.write_table(table.combine_chunks())
        return measure, file.tell()
