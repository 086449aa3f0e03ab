"""A Parquet footer: the columns' names and types, and the ways to their values."""

__lazy_modules__ = ["binsearch._columns", "binsearch._formats.parquet.by_pyarrow"]

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from ... import _core
from ..._columns import gather
from ..._columns.column import Column
from ..._columns.types import KEY_METADATA, Array, Field, Type, type_of_field
from ..._storage.blob import Blob, FileBlob
from ...errors import FormatError, Unsupported
from ..codecs import decompressor
from ..runs import one_run
from .by_pyarrow import PyarrowReader
from .schema import Element, OriginalFields, field_of_element

ARROW_METADATA, SPARK_METADATA = b"ARROW:schema", b"org.apache.spark.sql.parquet.row.metadata"
CODECS = {1: "snappy", 2: "gzip", 4: "brotli", 5: "lz4 block", 6: "zstd", 7: "lz4 block"}
SHARED_SCHEMA_BYTES = 1 << 14
GROUP_ITEMS = 4  # of a pq_group: its first row, its rows, and where its file starts and stops


def _find_codec(number: int) -> Callable[[Any, Any], int]:
    return decompressor(CODECS[number])


@lru_cache(16)
def _known_types(*schemas: bytes | None) -> dict[int, tuple[Type, bool]]:
    """Files with equal schemas share the work."""
    return {}


def _copy_of_footer(blob: Blob) -> Blob:
    """With the 4 bytes before it and the 8 after, it is a file that has only a footer."""
    trailer = blob.read(blob.size - 8, 8)
    size = int.from_bytes(trailer[:4], "little") if trailer.endswith(b"PAR1") else 0
    return Blob(
        blob.read(max(blob.size - size - 12, 0), size + 12 if size < blob.size else 12), blob.label
    )


class Footer(Sequence[Type]):
    """Of one file, or of several with one schema that lie end to end.

    Its items are the columns' types. Each is worked out on demand, as there may be thousands.
    """

    def __init__(self, blob: Blob, stops: Array | None) -> None:
        self.blob, several = blob, () if stops is None else (-1, stops)
        self._held = blob = _copy_of_footer(blob) if blob.is_remote else blob
        elements, groups, self._chunks, pairs, file, *_ = _core.walk_parquet(
            blob.for_core(), blob.label, *several
        )
        self._groups, self._is_one_file = groups, stops is None
        if self.blob.is_remote:
            groups[GROUP_ITEMS - 1 :: GROUP_ITEMS] = self.blob.size
        self._elements = elements.reshape(-1, len(Element._fields))
        self._leaves = int(file[0])
        self.names = blob.texts(self._elements[:, :2].tolist())
        texts = blob.read_ranges(pairs.reshape(-1, 2).tolist())
        self.metadata = dict(zip(texts[::2], texts[1::2]))
        self.rows = int(groups[-GROUP_ITEMS:][:2].sum()) if len(groups) else 0
        self._types: dict[int, tuple[Type, bool]] = {}
        if file[2] - file[1] < SHARED_SCHEMA_BYTES and not self.holds_int96:
            schema = blob.read(file[1], file[2] - file[1])
            self._types = _known_types(schema, self.metadata.get(ARROW_METADATA))

    @property
    def holds_int96(self) -> list[int]:
        return np.flatnonzero(self._elements[:, Element._fields.index("holds_int96")]).tolist()

    @cached_property
    def group_starts(self) -> Array:
        return np.append(self._groups[::GROUP_ITEMS], self.rows)

    def element(self, position: int) -> Element:
        return Element._make(self._elements[position].tolist())

    @cached_property
    def _originals(self) -> OriginalFields | None:
        text = self.metadata.get(ARROW_METADATA)
        return OriginalFields(text, self.blob.label, len(self.names)) if text else None

    def _described(self, position: int) -> tuple[Type, bool]:
        if position not in self._types:
            element = self.element(position)
            original = self._originals and element.is_flat and self._originals.get(position)
            name = self.names[position]
            field = field_of_element(element, name, original or None, lambda: self.int96_unit)
            type = type_of_field(field, False) if field else self.by_pyarrow.types[position]
            self._types[position] = type, field is not None
        return self._types[position]

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, position: Any) -> Any:
        return self._described(range(len(self.names))[position])[0]

    def is_paged(self, position: int) -> bool:
        """Whether the core reads the column."""
        return bool(self.element(position).is_flat) and self._described(position)[1]

    def pages(self, position: int, conversion: int, width: int, places: Array) -> _core.Pages:
        blob, element = self.blob, self.element(position)
        return _core.Pages(
            self._held.for_core(),
            blob.mapping if isinstance(blob, FileBlob) else blob if blob.is_remote else None,
            f"column {self.names[position]!r} of {blob.label}",
            _find_codec,
            self._groups,
            self._chunks[element.leaf :: self._leaves].copy(),
            places,
            (element.physical, element.length, element.is_required, conversion, width),
        )

    def stated_values(self, pages: _core.Pages) -> list[bytes | None]:
        """The least and the most of each row group, as they are stored."""
        spans = pages.chunks().reshape(-1, 4, 2)[:, 2:].reshape(-1, 2).tolist()
        return [None if start < 0 else self._held.read(start, size) for start, size in spans]

    def _pyarrow_reader(self, int96_unit: str) -> PyarrowReader:
        if not self._is_one_file:
            raise Unsupported(f"{self.blob.label} must be read one by one")
        leaves = [*self._elements[:, Element._fields.index("leaf")].tolist(), self._leaves]
        return PyarrowReader(self.blob, self.group_starts, leaves, int96_unit)

    @cached_property
    def by_pyarrow(self) -> PyarrowReader:
        return self._pyarrow_reader(self.int96_unit)

    def _int96_times(self, position: int, unit: str) -> Iterator[Array]:
        if not self.element(position).is_flat:
            yield from self._pyarrow_reader(unit).int96_times(position)
            return
        conversion = _core.TO_NANOSECONDS if unit == "ns" else _core.TO_MICROSECONDS
        pages, type = (
            self.pages(position, conversion, 8, self._groups[:0]),
            type_of_field(Field("l"), False),
        )
        for span in pairwise(self.group_starts.tolist()):
            chunks, owner, *_ = pages.read(one_run(*span), {}, 0, 0)
            yield gather.flat_values(Column(type, chunks, owner, self.blob.label))[0]

    @cached_property
    def int96_unit(self) -> str:
        """INT96 has more range than 64 bits of nanoseconds, and more digits than microseconds."""
        if KEY_METADATA in self.metadata or SPARK_METADATA in self.metadata:
            return "us"  # we write none, and Spark counts microseconds
        too_fine = too_far = None
        for at in self.holds_int96:
            for micro, nano in zip(self._int96_times(at, "us"), self._int96_times(at, "ns")):
                if (micro * 1000 != nano).any():  # both wrap alike
                    too_fine = self.names[at]
                if (nano // 1000 != micro).any():
                    too_far = self.names[at]
        if too_fine and too_far:
            raise FormatError(
                f"{self.blob.label} has INT96 times that cannot be read: no one unit holds the "
                f"nanoseconds of {too_fine!r} and the years of {too_far!r}"
            )
        return "ns" if too_fine else "us"
