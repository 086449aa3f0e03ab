"""Parquet, a row group at a time. Its statistics prove nothing, so they are not read."""

from typing import Any

import numpy as np

from .. import _core
from .._columns.arrow_import import field_of
from .._columns.types import Array, Field, type_of_field
from .._runtime.extras import require
from .._storage.blob import Blob, BlobFile
from .decoding import cached, reporting
from .reader import Source

WRITER_OPTIONS = {"write_page_checksum": True}
SPARK_METADATA = b"org.apache.spark.sql.parquet.row.metadata"


def _reader(source: Any, metadata: Any, int96_unit: str) -> Any:
    return require("pyarrow.parquet", "reading Parquet").ParquetFile(
        source,
        metadata=metadata,
        pre_buffer=False,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit=int96_unit,
    )


def _ticks(file: Any, group: int, leaf: int) -> Array:
    """The values of one leaf column of timestamps, however deep it lies."""
    values = file.reader.read_row_group(group, [leaf], use_threads=False)[0].combine_chunks()
    while values.type.num_fields:
        is_list = hasattr(values, "values")
        values = values.values if is_list else values.field(values.type.num_fields - 1)
    return np.asarray(values.view("int64").drop_null())


def _int96_unit(source: Any, file: Any) -> str:
    """INT96 has more range than 64 bits of nanoseconds, and more digits than microseconds."""
    metadata, schema = file.metadata, file.schema
    leaves = [at for at in range(len(schema)) if schema.column(at).physical_type == "INT96"]
    if not leaves or SPARK_METADATA in (metadata.metadata or {}):  # Spark counts microseconds
        return "us"
    as_nanoseconds = _reader(source, metadata, "ns")
    too_fine = too_far = None
    for group in range(metadata.num_row_groups):
        for leaf in leaves:
            micro, nano = _ticks(file, group, leaf), _ticks(as_nanoseconds, group, leaf)
            if (micro * 1000 != nano).any():  # both wrap alike
                too_fine = schema.column(leaf).path
            if (nano // 1000 != micro).any():
                too_far = schema.column(leaf).path
    if too_fine and too_far:
        raise ValueError(
            f"no one unit holds the nanoseconds of {too_fine!r} and the years of {too_far!r}"
        )
    return "ns" if too_fine else "us"


def open_parquet(source: Any, metadata: Any = None) -> Any:
    """A pyarrow ParquetFile that reads INT96 exactly, and verifies page checksums."""
    file = _reader(source, metadata, "us")
    return file if _int96_unit(source, file) == "us" else _reader(source, file.metadata, "ns")


def _leaf_count(field: Field) -> int:
    children = (field.dictionary or field).children
    return sum(map(_leaf_count, children)) if children else 1


def read(blob: Blob, format: str) -> Source:
    require("pyarrow.parquet", f"reading {blob.label}")
    with reporting(blob, "its Parquet footer"):
        file = _reader(BlobFile(blob), None, "us")
        metadata = file.metadata
        rows = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        if min(rows, default=0) < 0 or sum(rows) >= 2**56:
            raise ValueError("a row group's row count is absurd")
    with reporting(blob, "its INT96 times"):
        unit = _int96_unit(BlobFile(blob), file)
        file = file if unit == "us" else _reader(BlobFile(blob), metadata, unit)
    with reporting(blob, "its Parquet schema"):
        fields = field_of(_core.import_schema(file.schema_arrow.__arrow_c_schema__())).children
    leaves = [0]
    for field in fields:
        leaves.append(leaves[-1] + _leaf_count(field))
    idle_readers = [file]  # making one takes time for each column of the file

    def decode(pyarrow: Any, group: int, position: int) -> Any:
        try:
            file = idle_readers.pop()
        except IndexError:
            file = _reader(BlobFile(blob), metadata, unit)
        columns = list(range(leaves[position], leaves[position + 1]))
        values = file.reader.read_row_group(group, columns, use_threads=False).column(0)
        idle_readers.append(file)
        return values

    names = [field.name for field in fields]
    return Source(
        blob.label,
        format,
        names,
        list(map(type_of_field, fields)),
        rows,
        cached(blob, names, rows, decode),
        decoded=True,
        metadata=metadata.metadata,
    )
