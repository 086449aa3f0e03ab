"""Writes Parquet for lookups: small pages that are quick to decode, with an index and checksums."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple, Self

from ..._runtime.extras import require

pa = require("pyarrow", "writing .parquet")
parquet = require("pyarrow.parquet", "writing .parquet")

GROUP_ROWS = 1 << 20
PAGE_BYTES, PAGE_ROWS, ROWS_AT_A_TIME = 8 << 10, 2048, 256
SAMPLE_ROWS, SAMPLE_BYTES = 1 << 17, 8 << 20
LEAST_SAMPLE_ROWS = 1 << 14  # with fewer, trying each style would take most of the time
SMALL_FILE_PAGES = {"data_page_size": 64 << 10, "max_rows_per_page": 8192}  # these compress better
MOST_GROWTH = 1.08  # over pyarrow's default file, in the sample
MOST_DISTINCT = 0.6  # of the sample, for a dictionary
LEAST_SAVING = 0.12  # for a page to be stored compressed

# The options for each schema. Choosing costs more than writing a file of some megabytes, so the
# files of one job share them.
type Layouts = dict[tuple[Any, ...], dict[str, Any]]


class Style(NamedTuple):
    text_encoding: str
    compression: str


# From the quickest to read to the smallest.
STYLES = [
    Style("DELTA_LENGTH_BYTE_ARRAY", "none"),
    Style("DELTA_BYTE_ARRAY", "none"),
    USUAL_STYLE := Style("PLAIN", "snappy"),
    Style("DELTA_LENGTH_BYTE_ARRAY", "zstd"),
]


def _is_text(type: Any) -> bool:
    kinds = "string", "large_string", "string_view", "binary", "large_binary", "binary_view"
    return str(type) in kinds


def _repeats(values: Any) -> bool:
    if pa.types.is_dictionary(values.type):
        return True
    with suppress(pa.ArrowNotImplementedError):
        return bool(len(values.unique()) <= MOST_DISTINCT * (len(values) - values.null_count))
    return False


class Layout:
    """How each column is stored, going by the first rows."""

    def __init__(self, first_rows: Any) -> None:
        rows = SAMPLE_BYTES * len(first_rows) // max(first_rows.get_total_buffer_size(), 1)
        self._sample = first_rows[: min(max(rows, LEAST_SAMPLE_ROWS), SAMPLE_ROWS)]

    def _written(self, rows: Any, **options: Any) -> Any:
        file = pa.BufferOutputStream()
        parquet.write_table(rows, file, **options)
        return file.getvalue()

    @cached_property
    def _with_dictionaries(self) -> list[str]:
        """The leaves of nested columns have them, as they do by default."""
        sample = self._sample
        nested = [field.name for field in sample.schema if field.type.num_fields]
        flat = [name for name in sample.column_names if name not in nested]
        footer = nested and parquet.read_metadata(
            pa.BufferReader(self._written(sample.select(nested)[:0]))
        )
        leaves = [column.path for column in footer.schema] if footer else []
        return leaves + [name for name in flat if _repeats(sample[name])]

    def _options(self, style: Style) -> dict[str, Any]:
        encodings = {}
        for field in self._sample.schema:
            if field.name in self._with_dictionaries or "." in field.name:  # as in a leaf's path
                continue
            if pa.types.is_integer(field.type) or pa.types.is_temporal(field.type):
                encodings[field.name] = "DELTA_BINARY_PACKED"
            elif _is_text(field.type):
                encodings[field.name] = style.text_encoding
        return {
            "use_dictionary": self._with_dictionaries,
            "column_encoding": encodings or None,
            "compression": style.compression,
            "min_compression_savings": LEAST_SAVING,
            "data_page_version": "2.0",
            "data_page_size": PAGE_BYTES,
            "max_rows_per_page": PAGE_ROWS,
            "write_batch_size": ROWS_AT_A_TIME,
            "write_page_index": True,
            "write_page_checksum": True,
        }

    def options(self, layouts: Layouts) -> dict[str, Any]:
        if len(self._sample) < LEAST_SAMPLE_ROWS:
            return self._options(USUAL_STYLE) | SMALL_FILE_PAGES
        if (fields := tuple(self._sample.schema)) not in layouts:
            layouts[fields] = self._chosen()
        return layouts[fields]

    def _chosen(self) -> dict[str, Any]:
        """The options of the quickest style that is small enough."""
        # In a sample, every dictionary is small enough to be kept. In a whole row group it is not.
        limit = (1 << 20) * len(self._sample) // GROUP_ROWS
        sizes = (
            len(self._written(self._sample, dictionary_pagesize_limit=own)) for own in (None, limit)
        )
        most = MOST_GROWTH * min(sizes)
        tried = (self._options(style) for style in STYLES[:-1])
        fitting = (own for own in tried if len(self._written(self._sample, **own)) <= most)
        return next(fitting, None) or self._options(STYLES[-1])


def _sorting_columns(schema: Any, key: Sequence[str]) -> Any:
    """An ordered dictionary sorts by its entries, which Parquet has no way to say."""
    names = list(takewhile(lambda name: not getattr(schema.field(name).type, "ordered", 0), key))
    return parquet.SortingColumn.from_ordering(schema, names) if names else None


class ParquetWriter:
    """`key` names the columns by which the rows rise."""

    def __init__(self, file: Any, schema: Any, key: Sequence[str], layouts: Layouts) -> None:
        self._file, self._schema, self._key, self._layouts = file, schema, key, layouts
        self._writer: Any = None

    def write_table(self, table: Any, group_rows: int = GROUP_ROWS) -> None:
        if self._writer is None:
            sorting = _sorting_columns(self._schema, self._key)
            options = Layout(table).options(self._layouts)
            self._writer = parquet.ParquetWriter(
                self._file, self._schema, sorting_columns=sorting, **options
            )
        if len(table):
            self._writer.write_table(table, group_rows)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        if not failure:
            self.write_table(self._schema.empty_table())
        if self._writer:
            self._writer.close()
