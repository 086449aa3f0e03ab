"""Writes Parquet for lookups."""

from typing import Any

from ..._runtime.extras import require


def parquet_writer(file: Any, schema: Any) -> Any:
    """As differences, whole numbers are smaller than with Snappy, and decode five times as fast."""
    types = require("pyarrow", "writing .parquet").types
    whole = [
        field.name
        for field in schema
        if types.is_integer(field.type) or types.is_temporal(field.type)
    ]
    # A dot would name a nested column.
    differences = {name: "DELTA_BINARY_PACKED" for name in whole if "." not in name}
    return require("pyarrow.parquet", "writing .parquet").ParquetWriter(
        file,
        schema,
        use_dictionary=[field.name for field in schema if not types.is_primitive(field.type)],
        column_encoding=differences or None,
        write_page_checksum=True,
    )
