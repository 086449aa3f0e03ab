"""Parquet, a row group at a time. Its statistics prove nothing, so no search uses them."""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from .. import _core
from .._columns.arrow_import import field_of
from .._columns.types import KEY_METADATA, NESTED, Array, Field, type_of_field
from .._runtime.extras import require
from .._storage.blob import Blob, BlobFile
from .decoding import DecodingReader, borrowed, reporting
from .reader import Schema, pieces_of

SPARK_METADATA = b"org.apache.spark.sql.parquet.row.metadata"
SMALL_FILE = 1 << 18  # bytes that are cheaper to read in one go
TICKS = {"milliseconds": 10**6, "microseconds": 10**3, "nanoseconds": 1}


def _ticks(file: Any, group: int, leaf: int) -> Array:
    """The values of one leaf column of timestamps, however deep it lies."""
    values = file.read_row_group(group, [leaf], use_threads=False)[0].combine_chunks()
    while values.type.num_fields:
        is_list = hasattr(values, "values")
        values = values.values if is_list else values.field(values.type.num_fields - 1)
    return np.asarray(values.view("int64").drop_null())


class ParquetReader(DecodingReader):
    """Opening it reads only the footer, as a catalog opens thousands for one answer."""

    def __init__(self, blob: Blob, format: str) -> None:
        self._parquet = require("pyarrow.parquet", f"reading {blob.label}")
        self._blob, self._int96_unit = blob, "us"
        self._footer: Any = None
        with reporting(blob, "its Parquet footer"):
            file = self._open()
            footer = self._footer = file.metadata
            self.metadata, self._paths = footer.metadata or {}, file.column_paths
            rows = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
            if min(rows, default=0) < 0 or sum(rows) >= 2**56:
                raise ValueError("a row group's row count is absurd")
            if self._has_nanoseconds_in_int96(file):
                self._int96_unit = "ns"
                file = self._open()
            self._arrow_schema = file.schema_arrow
        super().__init__(blob, format, rows)
        self._idle_files, self._for_picking = [file], list[Any]()

    @cached_property
    def _contents(self) -> Any:
        return require("pyarrow", "").py_buffer(self._blob.read(0, self._blob.size))

    def _open(self, **options: Any) -> Any:
        file = self._parquet.ParquetReader()  # ParquetFile adds half to the time of a small file
        options.setdefault("coerce_int96_timestamp_unit", self._int96_unit)
        reader = self._contents if self._blob.size <= SMALL_FILE else BlobFile(self._blob)
        file.open(
            reader,
            metadata=self._footer,
            page_checksum_verification=True,
            arrow_extensions_enabled=True,
            **options,
        )
        return file

    def _has_nanoseconds_in_int96(self, file: Any) -> bool:
        """INT96 has more range than 64 bits of nanoseconds, and more digits than microseconds."""
        if KEY_METADATA in self.metadata or SPARK_METADATA in self.metadata:
            return False  # we write none, and Spark counts microseconds
        schema = file.metadata.schema
        leaves = [at for at in range(len(schema)) if schema.column(at).physical_type == "INT96"]
        as_nanoseconds = leaves and self._open(coerce_int96_timestamp_unit="ns")
        too_fine = too_far = None
        for leaf in leaves:
            for group in range(file.num_row_groups):
                micro, nano = _ticks(file, group, leaf), _ticks(as_nanoseconds, group, leaf)
                if (micro * 1000 != nano).any():  # both wrap alike
                    too_fine = schema.column(leaf).path
                if (nano // 1000 != micro).any():
                    too_far = schema.column(leaf).path
        if too_fine and too_far:
            raise ValueError(
                f"no one unit holds the nanoseconds of {too_fine!r} and the years of {too_far!r}"
            )
        return bool(too_fine)

    def arrow_schema(self) -> Any:
        return self._arrow_schema

    @cached_property
    def names(self) -> list[str]:
        return list(self._arrow_schema.names)

    @cached_property
    def schema(self) -> Schema:  # type: ignore[override]
        with reporting(self._blob, "its Parquet schema"):
            fields = field_of(_core.import_schema(self._arrow_schema.__arrow_c_schema__())).children
        return Schema(self.names, list(map(type_of_field, fields)))

    @cached_property
    def _leaves(self) -> list[range]:
        """Parquet stores a nested column as several flat ones."""
        counts = [1] * len(self.names)
        if len(self._paths) != len(counts):
            counts = [_leaf_count(type.field) for type in self.types if type.field]
        return [range(*span) for span in pairwise(accumulate(counts, initial=0))]

    def _decode(self, position: int, piece: int) -> Any:
        with borrowed(self._idle_files, self._open) as file:
            return file.read_row_group(piece, self._leaves[position], use_threads=False).column(0)

    def _dictionary_leaves(self) -> list[int]:
        """Text is cheaper to pick from while it is still codes."""
        chunks = map(self._footer.row_group(0).column, range(len(self._paths)))
        return [
            at
            for at, chunk in enumerate(chunks)
            if chunk.physical_type == "BYTE_ARRAY"
            and chunk.total_uncompressed_size < 3 * chunk.num_values
        ]

    def to_arrow(self, positions: Sequence[int], rows: range | Array, threads: int = 1) -> Any:
        """Decodes all the columns in one call, past the cache."""
        starts, is_run = self._starts, isinstance(rows, range)
        if not is_run and not all(
            self.types[at].layout not in (NESTED, _core.VIEWS) for at in positions
        ):
            return super().to_arrow(positions, rows, threads)  # pyarrow cannot take from all such
        is_all = len(positions) == len(self.names)
        leaves = None if is_all else [leaf for at in positions for leaf in self._leaves[at]]
        use_threads = threads != 1 and self._blob.size > SMALL_FILE
        with reporting(self._blob, "a row group"):
            if isinstance(rows, range):
                first = min(bisect_right(starts, rows.start), len(starts) - 1) - 1
                groups = range(max(first, 0), bisect_left(starts, rows.stop))
                with borrowed(self._idle_files, self._open) as file:
                    table = file.read_row_groups(groups, leaves, use_threads)
                is_whole = len(table) == len(rows)
                return table if is_whole else table.slice(rows.start - starts[first], len(rows))
            owners = pieces_of(starts, rows)
            is_hit = np.bincount(owners, minlength=len(starts) - 1) > 0
            with borrowed(
                self._for_picking, lambda: self._open(read_dictionary=self._dictionary_leaves())
            ) as file:
                table = file.read_row_groups(np.flatnonzero(is_hit).tolist(), leaves, use_threads)
            return table.take(rows - np.cumsum(np.diff(starts) * ~is_hit)[owners])

    def stated_bounds(self, position: int) -> list[tuple[Any, Any]]:
        """Times are in nanoseconds."""
        leaf, type = self._leaves[position][0], self._arrow_schema.field(position).type
        logical = self._footer.schema.column(leaf).logical_type
        tick = logical.type == "TIMESTAMP" and TICKS[json.loads(logical.to_json())["timeUnit"]]
        is_number = require("pyarrow", "").types.is_integer(type) or type == "float64"
        bounds = super().stated_bounds(position)
        is_usable = not type.num_fields and (tick or is_number or logical.type == "STRING")
        for group in range(len(bounds)) if is_usable else ():
            found = self._footer.row_group(group).column(leaf).statistics
            if found and found.has_min_max:
                bounds[group] = (
                    (found.min_raw * tick, found.max_raw * tick) if tick else (found.min, found.max)
                )
        return bounds


def _leaf_count(field: Field) -> int:
    children = (field.dictionary or field).children
    return sum(map(_leaf_count, children)) if children else 1


reader_of = ParquetReader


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
