"""Takes columns from any library that speaks the Arrow C data interface, without a copy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _core
from ..errors import FormatError
from .column import (
    CHUNK_FIELDS,
    ENTRIES,
    FIRST_ENTRY,
    OFFSET,
    ROWS,
    Column,
    address_of,
    concatenate,
    empty_column,
    make_column,
    view_of,
)
from .gather import gather_raw
from .types import INT128, UINT128, Field, Type, type_of_field

UNKNOWN_SIZE = 2**62  # the interface gives no sizes; the exporter answers for its offsets


def field_of(schema: Any) -> Field:
    format, name, metadata, flags, children, dictionary = schema
    fields = tuple(map(field_of, children))
    format = INT128 if format == "_pli128" else format  # as polars calls it
    return Field(format, name, metadata, flags, fields, dictionary and field_of(dictionary))


def _column_of(type: Type, array: Any, owner: object, label: str) -> Column:
    rows, nulls, offset, buffers, child_arrays, dictionary = array
    assert type.field is not None
    if type.field.format.startswith("+u"):  # a union has no validity bitmap
        buffers = (0, *buffers)
    validity, data, heap = (*buffers, 0, 0, 0)[:3]
    heap_size = UNKNOWN_SIZE
    if type.layout == _core.VIEWS:
        heap_size = len(buffers) - 3
        sizes = view_of(buffers[-1], heap_size, 8, np.dtype(np.int64), owner)
        pairs = np.column_stack([np.array(buffers[2:-1], np.int64), sizes])
        heap, owner = address_of(pairs), (owner, pairs)
    stride = 0 if type.layout == _core.BIT else type.width
    chunk = [rows, offset, validity if nulls else 0, data, stride, heap, heap_size, 0, 0]
    chunks = np.array(chunk, np.int64).reshape(1, CHUNK_FIELDS)
    children = [
        _column_of(type_of_field(field), child, owner, label)
        for field, child in zip(type.field.children, child_arrays)
    ]
    entries = type.entries and _column_of(type.entries, dictionary, owner, label)
    if entries:
        chunks[0, [FIRST_ENTRY, ENTRIES]] = (0, entries.rows)
    return Column(type, chunks, owner, label, entries, children)


def _read(source: Any) -> tuple[Field, list[Any]]:
    """The schema, and a capsule for each array."""
    if hasattr(source, "__arrow_c_array__"):
        schema, array = source.__arrow_c_array__()
        return field_of(_core.import_schema(schema)), [array]
    stream = source.__arrow_c_stream__()
    field = field_of(_core.import_schema(_core.read_stream(stream, True)))
    return field, list(iter(lambda: _core.read_stream(stream, False), None))


def import_column(source: Any, label: str) -> Column:
    field, capsules = _read(source)
    type = type_of_field(field)
    parts = [_column_of(type, _core.import_array(capsule), capsule, label) for capsule in capsules]
    return widened(concatenate(parts) if parts else empty_column(type, label))


def widened_type(type: Type) -> Type:
    """Of Arrow's own types, only a decimal of 256 bits holds every unsigned 128-bit integer."""
    if type.field is None or type.field.format != UINT128:
        return type
    return type_of_field(type.field._replace(format="d:39,0,256"))


def widened(column: Column) -> Column:
    type = widened_type(column.type)
    if type is column.type:
        return column
    data, _, valid = gather_raw(column, None)
    wide = np.zeros((column.rows, 2), data.dtype)
    wide[:, int(type.byte_order == "big")] = data
    return make_column(type, wide.view("V32").reshape(-1), column.label, valid)


def fields_as_columns(struct: Column) -> Sequence[Column]:
    if struct.may_have_nulls:
        raise FormatError(f"{struct.label} has rows that are null as a whole; drop them first")
    columns = []
    for child in struct.children:
        column = child.pick_chunks(slice(None))
        column.chunks[:, OFFSET] += struct.chunks[:, OFFSET]
        column.chunks[:, ROWS] = struct.chunks[:, ROWS]
        column.rows = struct.rows
        columns.append(widened(column))
    return columns
