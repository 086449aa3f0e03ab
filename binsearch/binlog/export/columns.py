"""A table's changes, and a log's events, as columns."""

import json
import sys
from collections.abc import Collection, Iterator, Sequence
from itertools import count
from operator import methodcaller
from typing import Any, get_args

import numpy as np

from ..._columns.column import (
    Column,
    column_of_array,
    column_of_strings,
    joined,
    make_column,
    with_entries,
)
from ..._columns.types import NULLABLE, ORDERED, Array, Field, Type, type_of_field
from ..._formats.reader import ColumnsReader
from ..._runtime.parallel import in_order
from ..._search.key import Part
from ..._table.table import Table
from ..decode.events import TYPE_NAMES
from ..decode.records import MarkerOp
from ..reader.engine import GROUP_BYTES, Engine, Group, Survey
from ..reader.files import LogFile
from ..reader.markers import Marker, interleaved

OPERATIONS = ["insert", "update_old", "update_new", "delete", *get_args(MarkerOp)]
FIRST_SLOTS = {
    "_op": "c",
    "_time": "tsu:UTC",
    "_gtid": "U",
    "_file": "i",
    "_position": "l",
    "_notes": "U",
}
BY_POSITION = (Part(3), Part(4))
HEADER = np.dtype(
    [
        ("position", "i8"),
        ("end_position", "i8"),
        ("time", "i8"),
        ("server_id", "u4"),
        ("flags", "u2"),
        ("type", "u2"),
    ]
)
EVENT_COLUMNS = ["file", "position", "end_position", "time", "type", "server_id", "flags"]
TYPE_LABELS = column_of_strings(sorted(set(TYPE_NAMES)), "the log")
TYPE_CODES = np.unique(TYPE_NAMES, return_inverse=True)[1].astype(np.int16)
INTEGERS = dict(zip("cCsSiIlL", map(np.dtype, ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])))


def labelled(codes: Column, labels: Column | None, is_ordered: bool = False) -> Column:
    assert codes.type.field is not None and labels is not None
    field = codes.type.field._replace(flags=NULLABLE | ORDERED * is_ordered)
    return with_entries(codes, labels, codes.type._replace(field=field))


def _widened(ours: str, theirs: str) -> str | None:
    """The Arrow format that holds the values of both, if there is one."""
    if ours in INTEGERS and theirs in INTEGERS:
        both = np.promote_types(INTEGERS[ours], INTEGERS[theirs])
        return next((format for format, dtype in INTEGERS.items() if dtype == both), None)
    if ours[:2] == theirs[:2] == "d:" and ours.split(",")[1] == theirs.split(",")[1]:
        return max(ours, theirs, key=lambda format: int(format[2:].split(",")[0]))
    return "g" if {ours, theirs} == {"f", "g"} else ours if ours == theirs else None


def spellings(name: str) -> Iterator[str]:
    """The names under which a column continues as its type changes."""
    return (f"{name}#{number}" if number > 1 else name for number in count(1))


class ChangeColumns:
    """The columns of every version of a table. One whose type changes too far becomes two."""

    def __init__(self, engine: Engine, table: str, survey: Survey) -> None:
        self._index = engine.index
        self.label = f"the changes of {table}"
        self.origins: dict[str, str] = {}  # the server's name for each column that is not ours
        self._formats = dict(FIRST_SLOTS)  # in the order of the core's slots
        self.shapes = {}
        for version in engine.versions(table, survey):
            own = list(map(self._column_for, version.names, version.formats))
            slots = dict(zip(self._formats, count()))
            self.shapes[version] = version.in_slots([slots[name] for name in own])
        self.names = sorted(self._formats, key=lambda name: name == "_notes")
        self._types = [type_of_field(Field(format)) for format in self._formats.values()]
        widths = (0 if type.is_variable else type.width for type in self._types)
        self.slots = tuple(zip(self._formats, widths))
        self._operations = column_of_strings(OPERATIONS, "the log")
        self._files = column_of_strings([file.name for file in engine.files], "the log")

    def _column_for(self, origin: str, format: str) -> str:
        """Adds or widens the column that takes these values."""
        for name in spellings(origin):
            widened = _widened(self._formats.get(name, format), format)
            if widened and (name not in self._formats or self.origins.get(name) == origin):
                break
        self._formats[name], self.origins[name] = widened or format, origin
        return name

    def _column(self, type: Type, values: Array, heap: Array, nulls: Array) -> Column:
        data = values.view(np.int64 if type.is_variable else f"V{type.width}")
        valid = None
        if len(nulls):
            valid = np.ones(len(data) - type.is_variable, bool)
            valid[nulls.view(np.int64)] = False
        return make_column(type, data, self.label, valid, heap if type.is_variable else None)

    def batch(self, slots: Sequence[tuple[Array, Array, Array]]) -> list[Column]:
        """From each slot's values, heap and null rows, as the core gives them."""
        own = (self._column(type, *arrays) for type, arrays in zip(self._types, slots))
        columns = dict(zip(self._formats, own))
        columns["_op"] = labelled(columns["_op"], self._operations)
        columns["_file"] = labelled(columns["_file"], self._files, is_ordered=True)
        return [columns[name] for name in self.names]

    @property
    def empty(self) -> list[Column]:
        nulls = self.batch([_slot_of(type, None) for type in self._types])
        return [column.pick_chunks(slice(0)) for column in nulls]

    def marker_row(self, marker: Marker) -> list[Column]:
        index, change = self._index, marker.change(self._index)
        label = "_renamed_to" if marker.op == "rename_old" else "_renamed_from"
        own = [
            OPERATIONS.index(marker.op),
            int(index.transactions["time"][marker.number]),
            change.gtid,
            index.file_number(change.position),
            change.position.offset,
            marker.other and json.dumps({label: marker.other}, ensure_ascii=False),
        ]
        values = own + [None] * (len(self._types) - len(own))
        return self.batch(list(map(_slot_of, self._types, values)))

    def table(self, batches: Sequence[list[Column]]) -> Table:
        columns = joined(batches or [self.empty])
        return Table(ColumnsReader(self.label, "binlog", self.names, columns), BY_POSITION)


def _slot_of(type: Type, value: Any) -> tuple[Array, Array, Array]:
    """One number, text or null."""
    heap = np.frombuffer(value.encode() if isinstance(value, str) else b"", np.uint8)
    if type.is_variable:
        values = np.array([0, len(heap)], np.int64)
    else:
        values = np.frombuffer((value or 0).to_bytes(type.width, sys.byteorder, signed=True), "u1")
    return values, heap, np.zeros(int(value is None), np.int64)


class ColumnReader:
    """Reads the changes of any number of tables in one walk over the log."""

    def __init__(
        self, engine: Engine, names: Collection[str], survey: Survey, markers: Sequence[Marker]
    ) -> None:
        self._engine, self.parts = engine, list(interleaved(survey.groups, markers))
        self.tables = tables = {name: ChangeColumns(engine, name, survey) for name in names}
        shapes = {v: shape for each in tables.values() for v, shape in each.shapes.items()}
        self._resolve = engine.resolver(tables, shapes.__getitem__)
        numbers = dict(zip(tables, count()))
        routes = tuple((shape, numbers[version.table.name]) for version, shape in shapes.items())
        slots, sources = tuple(each.slots for each in tables.values()), engine.index.source_names
        self._read = methodcaller("tables", 2 * GROUP_BYTES, sources, slots, routes)

    def batches(self, part: Group | Marker) -> Iterator[tuple[str, list[Column]]]:
        if isinstance(part, Marker):
            yield part.table, self.tables[part.table].marker_row(part)
            return
        for found in self._engine.batches(part, self._resolve, self._read):
            for (name, columns), slots in zip(self.tables.items(), found):
                if slots:
                    yield name, columns.batch(slots)

    def read(self) -> dict[str, Table]:
        batches: dict[str, list[list[Column]]] = {name: [] for name in self.tables}
        for found in in_order(lambda part: list(self.batches(part)), self.parts, 0):
            for name, batch in found:
                batches[name].append(batch)
        return {name: columns.table(batches[name]) for name, columns in self.tables.items()}


def _header_columns(file: LogFile) -> list[Column]:
    with file.reading() as reader:
        headers, label = reader.headers().view(HEADER), file.label

    def typed(format: str, values: Array) -> Column:
        return make_column(type_of_field(Field(format)), np.ascontiguousarray(values), label)

    columns = {name: column_of_array(headers[name], label) for name in HEADER.names or ()}
    name = column_of_strings([file.name], "the log")
    columns["file"] = labelled(typed("i", np.zeros(len(headers), np.int32)), name, True)
    columns["time"] = typed("tss:UTC", headers["time"])
    columns["type"] = labelled(typed("s", TYPE_CODES[headers["type"]]), TYPE_LABELS)
    return [columns[name] for name in EVENT_COLUMNS]


def event_table(files: Sequence[LogFile]) -> Table:
    columns = joined(list(in_order(_header_columns, files, 0)))
    reader = ColumnsReader("the log's events", "binlog", EVENT_COLUMNS, columns)
    return Table(reader, (Part(0), Part(1)))
