"""What the core leaves to pyarrow, such as nested columns. It decodes a row group at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from ... import _core
from ..._columns.arrow_import import field_of, import_column
from ..._columns.column import Column
from ..._columns.types import Array, type_of_field
from ..._runtime.extras import require
from ..._storage.blob import Blob, BlobFile
from ...errors import Error, FormatError
from ..decoding import DecodingReader
from ..reader import Schema


class PyarrowReader(DecodingReader):
    """Parquet stores a nested column as several flat ones. `leaves` has each column's first."""

    def __init__(self, blob: Blob, starts: Array, leaves: Sequence[int], int96_unit: str) -> None:
        self._parquet = require("pyarrow.parquet", f"reading all the types of {blob.label}")
        self.label, self.rows, self._blob = blob.label, int(starts[-1]), blob
        self._starts, self._leaves, self._int96_unit = starts, leaves, int96_unit
        self.is_remote = blob.is_remote
        self._footer: Any = None
        self._idle_files: list[Any] = []
        with self._file("its Parquet footer") as file:
            self._footer, self._arrow_schema = file.metadata, file.schema_arrow
            fields = field_of(_core.import_schema(self._arrow_schema.__arrow_c_schema__())).children
            if len(fields) != len(leaves) - 1:
                raise ValueError("its columns cannot be told apart")
        self.schema = Schema([field.name for field in fields], list(map(type_of_field, fields)))

    def _idle_file(self) -> Any:
        with suppress(IndexError):
            return self._idle_files.pop()
        file = self._parquet.ParquetReader()  # ParquetFile adds half to the time of a small file
        file.open(
            BlobFile(self._blob),
            metadata=self._footer,
            coerce_int96_timestamp_unit=self._int96_unit,
            page_checksum_verification=True,
            arrow_extensions_enabled=True,
        )
        return file

    @contextmanager
    def _file(self, what: str) -> Iterator[Any]:
        """A reader for this thread alone. pyarrow's complaints become errors that name the file."""
        try:
            file = self._idle_file()
            yield file
            self._idle_files.append(file)
        except Error:
            raise
        except (require("pyarrow", "").ArrowException, OSError, ValueError) as error:
            self._blob.check()
            reason = " ".join(str(error).split())
            raise FormatError(f"{self.label}: {what} cannot be decoded: {reason!r}") from error

    def pieces(self, position: int | None) -> Array:
        return self._starts

    def _decode(self, position: int, piece: int) -> tuple[Column, int]:
        rows = self._starts[piece + 1] - self._starts[piece]
        with self._file(f"row group {piece} of {self.names[position]!r}") as file:
            leaves = range(*self._leaves[position : position + 2])
            values = file.read_row_group(piece, leaves, use_threads=False).column(0)
            if len(values) != rows:
                raise ValueError(f"it has {len(values)} rows and should have {rows}")
        self._blob.check()
        return import_column(values, self.column_label(position)), values.get_total_buffer_size()

    def int96_times(self, position: int) -> Iterator[Array]:
        """The ticks of a column's INT96 leaves, however deep they lie."""
        for leaf in range(*self._leaves[position : position + 2]):
            is_int96 = self._footer.schema.column(leaf).physical_type == "INT96"
            for group in range(self._footer.num_row_groups if is_int96 else 0):
                with self._file(f"row group {group} of {self.names[position]!r}") as file:
                    values = file.read_row_group(group, [leaf], False)[0].combine_chunks()
                while values.type.num_fields:
                    is_list = hasattr(values, "values")
                    values = values.values if is_list else values.field(values.type.num_fields - 1)
                yield np.asarray(values.view("int64").drop_null())
