"""What a column's values mean, and how they are stored."""

import struct
import sys
from collections.abc import Sequence
from enum import Enum
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from .. import _core

type DTypeLike = np.typing.DTypeLike  # lazily, as importing numpy.typing takes a millisecond
Array = np.ndarray[Any, np.dtype[Any]]

ORDERED, NULLABLE = 1, 2  # flags of a Field
KEY_METADATA = b"binsearch"
ADDRESS_METADATA = {KEY_METADATA: b"ip"}  # on a column of IP addresses
ZONE_METADATA = "zone"  # on the dtype of UTC times from a zoned column, so that they serve as keys
INT128, UINT128 = "d:38,0", "_plu128"  # Arrow has no such integers; the second is polars' own name
OBJECT = np.dtype(object)
TIME_UNITS = {"s": "s", "m": "ms", "u": "us", "n": "ns"}
NUMBER_FORMATS = dict(
    zip("cCsSiIlLefg", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"])
)


class Kind(Enum):
    BOOLEAN = "booleans"
    INTEGER = "integers"
    FLOAT = "floats"
    DECIMAL = "decimals"
    TIME = "times"
    DURATION = "durations"
    TEXT = "text"
    BINARY = "bytes"
    DIGEST = "fixed-length bytes"
    OTHER = "values with no order"


NUMBER_KINDS = (Kind.BOOLEAN, Kind.INTEGER, Kind.FLOAT)
STRING_KINDS = (Kind.TEXT, Kind.BINARY, Kind.DIGEST)
TIME_KINDS = (Kind.TIME, Kind.DURATION)


class Field(NamedTuple):
    """A schema node of the Arrow C data interface. With a dictionary, format is of the codes."""

    format: str
    name: str = ""
    metadata: bytes = b""
    flags: int = NULLABLE
    children: tuple[Field, ...] = ()
    dictionary: Field | None = None


class Type(NamedTuple):
    kind: Kind
    dtype: np.dtype[Any]  # of the array that holds the values
    layout: int  # one of the core's; NESTED where it cannot read the values
    width: int
    swap: bool = False
    field: Field | None = None  # None for data that is stored NumPy's way
    zone: str | None = None
    scale: int = 0
    entries: Type | None = None  # of the dictionary, where this type is that of its codes

    @property
    def values(self) -> Type:
        return self.entries or self

    @property
    def native(self) -> Type:
        """The same Arrow type in this machine's byte order."""
        return type_of_field(self.field) if self.swap and self.field else self

    @property
    def byte_order(self) -> Literal["little", "big"]:
        return "little" if self.swap == (sys.byteorder == "big") else "big"

    @property
    def is_variable(self) -> bool:
        return self.layout in (_core.OFFSETS, _core.VIEWS)

    @property
    def is_viewable(self) -> bool:
        """Whether the stored bytes are those of dtype."""
        stored_as_is = self.layout not in (_core.BIT, NESTED) and not self.dtype.hasobject
        return stored_as_is and self.entries is None and self.width == self.dtype.itemsize

    @property
    def is_nested(self) -> bool:
        values = self.values
        return values.layout == NESTED or values.entries is not None

    @property
    def holds_addresses(self) -> bool:
        metadata = self.field.metadata if self.field else b""
        fits = (self.kind, self.width) == (Kind.DIGEST, 16) or self.kind is Kind.INTEGER
        return bool(metadata) and fits and unpack_metadata(metadata).get(KEY_METADATA) == b"ip"

    def __str__(self) -> str:
        if self.entries:
            return f"category[{self.entries}]"
        if self.zone is not None:
            return f"{self.dtype.newbyteorder('=')}".replace("]", f", {self.zone}]")
        if self.kind is Kind.DECIMAL and self.field:
            return "decimal({},{})".format(*self.field.format[2:].split(",")[:2])
        if self.layout == NESTED and self.field:
            return NESTED_NAMES.get(self.field.format.partition(":")[0], "interval")
        if self.kind is Kind.DIGEST:
            return f"bytes[{self.width}]"
        return self.kind.value if self.is_variable else str(self.dtype).lstrip("|")


NESTED = -1
NESTED_NAMES = {"n": "null", "+s": "struct", "+m": "map", "+r": "runs", "+ud": "union"}
NESTED_NAMES |= {"+us": "union"} | dict.fromkeys(["+l", "+L", "+w", "+vl", "+vL"], "list")
# Bytes for each row in the first buffer after the validity bitmap.
NESTED_WIDTHS = {"+l": 4, "+m": 4, "+vl": 4, "+L": 8, "+vL": 8, "+ud": 1, "+us": 1}
NESTED_WIDTHS |= {"tiM": 4, "tiD": 8, "tin": 16}

NUMPY_KINDS = {
    "b": (Kind.BOOLEAN, _core.UNSIGNED),
    "u": (Kind.INTEGER, _core.UNSIGNED),
    "i": (Kind.INTEGER, _core.SIGNED),
    "f": (Kind.FLOAT, _core.FLOAT),
    "M": (Kind.TIME, _core.TIME),
    "m": (Kind.DURATION, _core.TIME),
    "S": (Kind.BINARY, _core.PADDED),
    "U": (Kind.TEXT, _core.UCS4),
    "V": (Kind.DIGEST, _core.FIXED),
}


def type_of_dtype(dtype: np.dtype[Any]) -> Type:
    kind, layout = NUMPY_KINDS.get(dtype.kind, (Kind.OTHER, _core.FIXED))
    is_byte_row = dtype.ndim == 1 and dtype.base == np.uint8
    if (
        dtype.names
        or (dtype.shape and not is_byte_row)
        or (kind is Kind.FLOAT and dtype.itemsize > 8)
    ):
        kind, layout = Kind.OTHER, _core.FIXED
    return Type(kind, dtype, layout, dtype.itemsize, not dtype.isnative)


@lru_cache(256)
def _storage(format: str, swap: bool) -> Type:
    def stored(code: str, width: int = 0) -> Type:
        dtype = np.dtype(code)
        if width:  # narrower than NumPy's times, so the values are copied out
            return type_of_dtype(dtype)._replace(width=width)
        return type_of_dtype(dtype.newbyteorder() if swap else dtype)

    head, _, detail = format.partition(":")
    if format in NUMBER_FORMATS:
        return stored(NUMBER_FORMATS[format])
    if format == "b":
        return Type(Kind.BOOLEAN, np.dtype(bool), _core.BIT, 1)
    if format in ("u", "U", "vu", "z", "Z", "vz"):
        kind = Kind.TEXT if format[-1] in "uU" else Kind.BINARY
        if format[0] == "v":
            return Type(kind, OBJECT, _core.VIEWS, 16)
        return Type(kind, OBJECT, _core.OFFSETS, 8 if format.isupper() else 4)
    if head == "w":
        return stored(f"V{detail}")
    if format == UINT128:
        return stored("V16")
    if head == "d":
        _, scale, bits = [*map(int, detail.split(",")), 128][:3]
        layout = _core.SIGNED if bits <= 64 else _core.WIDE_SIGNED
        return Type(Kind.DECIMAL, OBJECT, layout, bits // 8, scale=scale)
    if head[:2] == "td":
        return stored("M8[D]", 4) if head == "tdD" else stored("M8[ms]")
    if head[:2] == "ts":
        type = stored(f"M8[{TIME_UNITS[head[2]]}]")
        zoned = np.dtype(type.dtype, metadata={ZONE_METADATA: detail})
        return type._replace(dtype=zoned, zone=detail) if detail else type
    if head[:2] in ("tt", "tD"):
        return stored(f"m8[{TIME_UNITS[head[2]]}]", 4 if head in ("tts", "ttm") else 0)
    return Type(Kind.OTHER, OBJECT, NESTED, NESTED_WIDTHS.get(head, 0))


def type_of_field(field: Field, big_endian: bool = sys.byteorder == "big") -> Type:
    swap = big_endian != (sys.byteorder == "big")
    entries = field.dictionary and type_of_field(field.dictionary, big_endian)
    stored = _storage(field.format, swap)
    return Type(*stored[:4], swap, field, stored.zone, stored.scale, entries)


def heap_type(kind: Kind) -> Type:
    """Text or bytes as they are copied out: 64-bit offsets into one heap."""
    return type_of_field(Field("U" if kind is Kind.TEXT else "Z"))


def gathered_type(type: Type) -> Type:
    """Of a plain copy of the values."""
    values = type.values
    if values.is_variable:
        return heap_type(values.kind)
    return type_of_dtype(values.dtype) if values.layout == _core.BIT else values


def unpack_metadata(metadata: bytes) -> dict[bytes, bytes]:
    """Arrow's key-value pairs, which are a count and then sized texts."""
    texts, at = [], 4
    while at < len(metadata):
        size = struct.unpack_from("=i", metadata, at)[0]
        texts.append(metadata[at + 4 : at + 4 + size])
        at += 4 + size
    return dict(zip(texts[::2], texts[1::2]))


def pack_metadata(texts: Sequence[bytes]) -> bytes:
    sized = (struct.pack("=i", len(text)) + text for text in texts)
    return struct.pack("=i", len(texts) // 2) + b"".join(sized) if texts else b""
