"""The fields of an Arrow IPC schema, from the lists of csrc/formats/formats.h."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from .._columns.types import INT128, NULLABLE, ORDERED, UINT128, Array, Field, pack_metadata
from .._storage.blob import Blob
from ..errors import FormatError

FIELD_ITEMS = 17
KEYS_SORTED = 4
MOST_VALUE_BYTES = 2**31 - 1

# By the number of the type in Arrow's Schema.fbs.
PLAIN_FORMATS = {1: "n", 4: "z", 5: "u", 6: "b", 12: "+l", 13: "+s", 17: "+m", 19: "Z", 20: "U"}
PLAIN_FORMATS |= {21: "+L", 22: "+r", 23: "vz", 24: "vu", 25: "+vl", 26: "+vL"}
UNIT_FORMATS = {
    3: ["e", "f", "g"],
    8: ["tdD", "tdm"],
    9: ["tts", "ttm", "ttu", "ttn"],
    10: ["tss:", "tsm:", "tsu:", "tsn:"],
    11: ["tiM", "tiD", "tin"],
    14: ["+us:", "+ud:"],
    18: ["tDs", "tDm", "tDu", "tDn"],
}
INT, DECIMAL, TIMESTAMP, UNION, FIXED_BINARY, FIXED_LIST, MAP = 2, 7, 10, 14, 15, 16, 17
INTEGER_FORMATS = {8: "c", 16: "s", 32: "i", 64: "l"}
CHILD_COUNTS = {"+l": 1, "+L": 1, "+vl": 1, "+vL": 1, "+w": 1, "+m": 1, "+r": 2}


class Node(NamedTuple):
    """A field, and which dictionaries it and its descendants use."""

    field: Field
    children: tuple[Node, ...]
    dictionary_id: int | None = None
    entries: Node | None = None


def _integer(bits: int, signed: int) -> str | None:
    format = INTEGER_FORMATS.get(bits)
    return format and (format if signed else format.upper())


def _format(
    blob: Blob, kind: int, numbers: list[int], text: list[int], children: int
) -> str | None:
    first, second, third = numbers
    if kind == INT and first == 128:  # polars has these
        return INT128 if second else UINT128
    if kind == INT:
        return _integer(first, second)
    if kind == DECIMAL and third in (32, 64, 128, 256) and abs(second) <= 1000:
        return f"d:{first},{second}" + ("" if third == 128 else f",{third}")
    if kind in (FIXED_BINARY, FIXED_LIST) and 0 <= first <= MOST_VALUE_BYTES:
        return f"w:{first}" if kind == FIXED_BINARY else f"+w:{first}"
    if not 0 <= first < len(UNIT_FORMATS.get(kind, ())):
        return PLAIN_FORMATS.get(kind)
    format = UNIT_FORMATS[kind][first]
    if kind == UNION:
        codes = struct.unpack(f"<{text[1] // 4}i", blob.read(*text)) or range(children)
        fits = len(set(codes)) == len(codes) == children and all(0 <= code < 128 for code in codes)
        return format + ",".join(map(str, codes)) if fits else None
    return format + blob.text(*text) if kind == TIMESTAMP else format


def _has_fitting_children(format: str, children: tuple[Field, ...]) -> bool:
    head = format.partition(":")[0]
    if head in ("+s", "+us", "+ud"):
        return True
    if len(children) != CHILD_COUNTS.get(head, 0):
        return False
    if head == "+m":
        return children[0].format == "+s" and len(children[0].children) == 2
    return head != "+r" or (children[0].format in "sil" and not children[0].dictionary)


def read_metadata(blob: Blob, pairs: Array, first: int, count: int) -> bytes:
    spans = pairs.reshape(-1, 2)[2 * first : 2 * (first + count)].tolist()
    return pack_metadata([blob.read(*span) for span in spans])


def _read_node(blob: Blob, pairs: Array, row: list[int], rest: Iterator[list[int]]) -> Node:
    name, kind = blob.text(*row[:2]), row[2]
    nullable, child_count, is_dictionary, dictionary_id, bits, signed, ordered = row[8:15]
    nodes = tuple(_read_node(blob, pairs, next(rest), rest) for _ in range(child_count))
    children = tuple(node.field for node in nodes)
    format = _format(blob, kind, row[3:6], row[6:8], child_count)
    codes = _integer(bits, signed)
    if (
        not format
        or not codes
        or "\0" in format + name
        or not _has_fitting_children(format, children)
    ):
        raise FormatError(
            f"{blob.label}: the column {name!r} has a type (number {kind}) that is damaged "
            "or newer than binsearch; write the file again without it"
        )
    metadata = read_metadata(blob, pairs, *row[15:]) if row[16] else b""
    flags = (NULLABLE if nullable else 0) | (KEYS_SORTED if kind == MAP and row[3] else 0)
    if not is_dictionary:
        return Node(Field(format, name, metadata, flags, children), nodes)
    entries = Node(Field(format, children=children), nodes)
    field = Field(codes, name, metadata, flags | (ORDERED if ordered else 0), (), entries.field)
    return Node(field, (), dictionary_id, entries)


def read_fields(blob: Blob, fields: Array, pairs: Array) -> list[Node]:
    rows = iter(fields.reshape(-1, FIELD_ITEMS).tolist())
    return [_read_node(blob, pairs, row, rows) for row in rows]
