"""Feather version 1."""

from collections.abc import Sequence

import numpy as np

from .. import _core
from .._columns.column import Column, with_entries
from .._columns.types import NULLABLE, ORDERED, Field, Kind, type_of_field
from .._storage.blob import Blob
from .reader import ColumnsReader, Reader

# By the number of the type in feather.fbs.
FORMATS = {**dict(enumerate("bcsilCSILfguz")), 17: "U", 18: "Z"}
CATEGORY, TIMESTAMP, DATE, TIME = 1, 2, 3, 4
PADDED_SINCE = 2


def _column(blob: Blob, field: Field, array: Sequence[int], version: int) -> Column:
    kind, rows, nulls, start, size = array
    type = type_of_field(field, big_endian=False)
    alignment = 8 if version >= PADDED_SINCE else 1
    has_heap = type.layout == _core.OFFSETS
    bitmap = -(-rows // 8)
    data = start + (bitmap + -bitmap % alignment if nulls else 0)
    used = bitmap if type.layout == _core.BIT else (rows + has_heap) * type.width
    heap = min(data + used + -used % alignment, start + size)
    stored_width = type_of_field(Field(FORMATS.get(kind, "n"))).width
    if rows < 0 or data + used > start + size or stored_width != type.width:
        raise blob.damaged(f"the column {field.name!r} does not match its type and size")
    stride = 0 if type.layout == _core.BIT else type.width
    base = blob.address
    chunk = [
        rows,
        0,
        base + start if nulls else 0,
        base + data,
        stride,
        base + heap,
        start + size - heap,
        0,
        0,
    ]
    return Column(type, np.array([chunk], np.int64), blob, blob.label)


def _format(blob: Blob, kind: int, annotation: int, unit: int, zone: str) -> str:
    if (
        kind not in FORMATS
        or (annotation in (TIMESTAMP, TIME) and not 0 <= unit < 4)
        or "\0" in zone
    ):
        raise blob.damaged(f"a column has the unknown type {kind}")
    if annotation == TIMESTAMP:
        return f"ts{'smun'[unit]}:{zone}"
    if annotation == TIME:  # R stores 64-bit counts whatever the unit
        return ("tt" if (FORMATS[kind] == "i") == (unit < 2) else "tD") + "smun"[unit]
    return "tdD" if annotation == DATE else FORMATS[kind]


def reader_of(blob: Blob, format: str) -> Reader:
    table, descriptions, arrays, *_ = _core.walk_feather(blob.for_core(), blob.label)
    version, rows, _ = table.tolist()
    stored = iter(arrays.reshape(-1, 5).tolist())
    names, columns = [], []
    for *name_span, annotation, detail, zone_start, zone_size in descriptions.reshape(
        -1, 6
    ).tolist():
        values = next(stored)
        name = blob.text(*name_span)
        field = Field(
            _format(blob, values[0], annotation, detail, blob.text(zone_start, zone_size)),
            name,
        )
        column = _column(blob, field, values, version)
        if column.rows != rows or (annotation == CATEGORY and column.type.kind is not Kind.INTEGER):
            raise blob.damaged(
                f"the column {name!r} does not match the table's rows or its own type"
            )
        if annotation == CATEGORY:
            levels = next(stored)
            entries = _column(blob, Field(_format(blob, levels[0], 0, 0, "")), levels, version)
            field = field._replace(flags=NULLABLE | (ORDERED if detail else 0))
            column = with_entries(column, entries, column.type._replace(field=field))
        names.append(name)
        columns.append(column)
    return ColumnsReader(blob.label, format, names, columns)
