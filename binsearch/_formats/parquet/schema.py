"""The Arrow type of a flat Parquet column, as pyarrow would give it."""

import binascii
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ... import _core
from ..._columns.column import Column, make_column
from ..._columns.types import (
    NULLABLE,
    ORDERED,
    Field,
    Type,
    gathered_type,
    pack_metadata,
    unpack_metadata,
)
from ..._storage.blob import Blob
from ..arrow_schema import FIELD_ITEMS, read_fields

BOOLEAN, INT32, INT64, INT96, FLOAT, DOUBLE, BYTE_ARRAY, FIXED_BYTES = range(8)
STRING, ENUM, DECIMAL, DATE, TIME, TIMESTAMP, INTEGER = 1, 4, 5, 6, 7, 8, 10
JSON, BSON, UUID, FLOAT16, NONE = 12, 13, 14, 15, -1
UNITS = {1: "m", 2: "u", 3: "n"}
PLAIN_FORMATS = {BOOLEAN: "b", INT32: "i", INT64: "l", FLOAT: "f", DOUBLE: "g", BYTE_ARRAY: "z"}
INTEGER_FORMATS = {(INT32, 8): "c", (INT32, 16): "s", (INT32, 32): "i", (INT64, 64): "l"}
# Older files have a converted type, which stands for a logical one and its parameters.
CONVERTED: dict[int, tuple[int, ...]] = {
    0: (STRING,),
    4: (ENUM,),
    6: (DATE,),
    19: (JSON,),
    20: (BSON,),
    21: (NONE,),
    -1: (NONE,),
}
CONVERTED |= {7: (TIME, 1, 1), 8: (TIME, 1, 2), 9: (TIMESTAMP, 1, 1), 10: (TIMESTAMP, 1, 2)}
CONVERTED |= {11 + at: (INTEGER, 8 << at % 4, at >= 4) for at in range(8)}
CONVERTED_DECIMAL = 5
EXTENSION = b"ARROW:extension:name"
EXTENSIONS = {JSON: b"arrow.json", UUID: b"arrow.uuid"}


class Element(NamedTuple):
    """A column in the footer's schema, as csrc/parquet/footer.h lists it."""

    name_start: int
    name_size: int
    leaf: int
    is_flat: int
    holds_int96: int
    is_required: int
    id: int
    physical: int
    length: int
    converted: int
    scale: int
    precision: int
    logical: int
    first: int
    second: int

    @property
    def annotation(self) -> tuple[int, ...]:
        """The logical type and its parameters."""
        if self.logical != NONE:
            return self.logical, self.first, self.second
        if self.converted == CONVERTED_DECIMAL:
            return DECIMAL, max(self.scale, 0), self.precision
        return (*CONVERTED.get(self.converted, (0,)), 0, 0)[:3]


def _format(element: Element) -> str | None:
    """None for what only pyarrow can judge."""
    physical, length = element.physical, element.length
    logical, first, second = element.annotation
    if physical == FIXED_BYTES and length < 1:
        return None
    if logical == DECIMAL and physical in (INT32, INT64, BYTE_ARRAY, FIXED_BYTES):
        is_sound = 0 <= first <= second <= 76 and second > 0
        return f"d:{second},{first}" + ",256" * (second > 38) if is_sound else None
    if logical == INTEGER and (format := INTEGER_FORMATS.get((physical, first))):
        return format if second else format.upper()
    if logical == TIME and second in UNITS and physical == (INT32 if second == 1 else INT64):
        return f"tt{UNITS[second]}"
    if logical == TIMESTAMP and second in UNITS and physical == INT64:
        return f"ts{UNITS[second]}:" + "UTC" * (first == 1)
    if physical == FIXED_BYTES:
        known = {(NONE, length): f"w:{length}", (UUID, 16): "w:16", (FLOAT16, 2): "e"}
        return known.get((logical, length))
    if physical == BYTE_ARRAY:
        return {STRING: "u", JSON: "u", NONE: "z", ENUM: "z", BSON: "z"}.get(logical)
    if (logical, physical) == (DATE, INT32):
        return "tdD"
    return PLAIN_FORMATS.get(physical) if logical == NONE else None


def _restored(format: str, original: str) -> str:
    """Arrow's writers note types that Parquet lacks."""
    if format.startswith("ts") and format.endswith("UTC") and original.startswith("ts"):
        return format[:4] + (original[4:] or "UTC")
    is_wider = original in {"u": ("U", "vu"), "z": ("Z", "vz")}.get(format, ())
    is_duration = format == "l" and original.startswith("tD")
    is_decimal = format.startswith("d:") and original.split(",")[:2] == format.split(",")[:2]
    return original if is_wider or is_duration or is_decimal else format


def field_of_element(
    element: Element, name: str, original: Field | None, int96_unit: Callable[[], str]
) -> Field | None:
    if not element.is_flat:
        return None
    format = f"ts{int96_unit()[0]}:" if element.physical == INT96 else _format(element)
    if format is None:
        return None
    metadata = unpack_metadata(original.metadata) if original else {}
    if element.id >= 0:
        metadata[b"PARQUET:field_id"] = b"%d" % element.id
    if (logical := element.annotation[0]) in EXTENSIONS and EXTENSION not in metadata:
        metadata |= {EXTENSION: EXTENSIONS[logical], b"ARROW:extension:metadata": b""}
    packed = pack_metadata([text for pair in metadata.items() for text in pair])
    flags = 0 if element.is_required else NULLABLE
    if original and original.dictionary and format in ("u", "z"):
        flags |= original.flags & ORDERED
        return Field(original.format, name, packed, flags, (), Field(format))
    is_restored = original and not original.dictionary
    return Field(
        _restored(format, original.format) if is_restored and original else format,
        name,
        packed,
        flags,
    )


def conversion_of(element: Element, type: Type) -> int:
    """How the core makes the type's values of those that are stored."""
    if type.entries:
        return _core.TO_CODES
    if type.is_variable:
        return _core.TO_HEAP
    if element.physical == INT96:
        return _core.TO_NANOSECONDS if type.dtype == "M8[ns]" else _core.TO_MICROSECONDS
    if element.physical in (BYTE_ARRAY, FIXED_BYTES):
        return _core.FROM_BIG_ENDIAN if element.annotation[0] == DECIMAL else _core.UNCONVERTED
    is_resized = {INT32: 4, INT64: 8}.get(element.physical, type.width) != type.width
    return _core.RESIZED if is_resized else _core.UNCONVERTED


def stated_column(
    element: Element, type: Type, stored: Sequence[bytes | None], label: str
) -> Column | None:
    """Values of the statistics, which are stored one by one. One of the wrong size is a null."""
    conversion, type = conversion_of(element, type), gathered_type(type)
    if element.physical == INT96:  # whose order is not defined
        return None
    values = [value or b"" for value in stored]
    valid = np.array([value is not None for value in stored], bool)
    if type.is_variable:
        offsets, heap = np.cumsum([0, *map(len, values)]), b"".join(values)
        return make_column(type, offsets, label, valid, np.frombuffer(heap, np.uint8))
    if conversion != _core.UNCONVERTED:
        order: Any = "big" if conversion == _core.FROM_BIG_ENDIAN else "little"
        numbers = (int.from_bytes(value, order, signed=True) % 256**type.width for value in values)
        values = [number.to_bytes(type.width, "little") for number in numbers]
    valid &= np.array([len(value) == type.width for value in values], bool)
    data = b"".join(value[: type.width].ljust(type.width, b"\0") for value in values)
    return make_column(type, np.frombuffer(data, f"V{type.width}"), label, valid)


class OriginalFields:
    """The schema that an Arrow library has left in the metadata. A wide one is read as needed."""

    def __init__(self, text: bytes, label: str, count: int) -> None:
        try:
            self._blob = Blob(binascii.a2b_base64(text), f"the Arrow schema in {label}")
        except binascii.Error:
            self._blob = Blob(text, f"the Arrow schema in {label}")  # which the walk refuses
        _, self._items, self._pairs, *_ = _core.walk_arrow_stream(
            self._blob.for_core(), self._blob.label
        )
        self._count = count

    @cached_property
    def _all(self) -> Sequence[Field]:
        return [node.field for node in read_fields(self._blob, self._items, self._pairs)]

    @cached_property
    def _is_flat(self) -> bool:
        return (
            len(self._items) == FIELD_ITEMS * self._count and not self._items[9::FIELD_ITEMS].any()
        )

    def get(self, position: int) -> Field | None:
        if not self._is_flat:
            return self._all[position] if len(self._all) == self._count else None
        items = self._items[FIELD_ITEMS * position :][:FIELD_ITEMS]
        return read_fields(self._blob, items, self._pairs)[0].field
