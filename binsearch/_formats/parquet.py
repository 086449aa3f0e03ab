"""Parquet, a row group at a time. Its statistics prove nothing, so they are not read."""

from typing import Any

from .. import _core
from .._arrow_import import field_of
from .._extras import require
from .._files import Bytes, BytesReader
from .._source import Source
from .._types import Field, type_of_field
from .decoding import cached, reporting


def _leaf_count(field: Field) -> int:
    children = (field.dictionary or field).children
    return sum(map(_leaf_count, children)) if children else 1


def read(contents: Bytes, format: str) -> Source:
    parquet = require("pyarrow.parquet", f"reading {contents.label}")

    def reader(metadata: Any = None) -> Any:
        return parquet.ParquetFile(
            BytesReader(contents),
            metadata=metadata,
            pre_buffer=False,
            page_checksum_verification=True,
        )

    with reporting(contents, "its Parquet footer"):
        file = reader()
        metadata = file.metadata
        fields = field_of(_core.import_schema(file.schema_arrow.__arrow_c_schema__())).children
        rows = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        if min(rows, default=0) < 0 or sum(rows) >= 2**56:
            raise ValueError("a row group's row count is absurd")
    leaves = [0]
    for field in fields:
        leaves.append(leaves[-1] + _leaf_count(field))

    def decode(pyarrow: Any, group: int, position: int) -> Any:
        columns = list(range(leaves[position], leaves[position + 1]))
        return reader(metadata).reader.read_row_group(group, columns, use_threads=False).column(0)

    names = [field.name for field in fields]
    return Source(
        contents.label,
        format,
        names,
        list(map(type_of_field, fields)),
        rows,
        cached(contents, names, rows, decode),
        decoded=True,
        metadata=metadata.metadata,
    )
