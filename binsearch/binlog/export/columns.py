"""A table's changes, and a log's events, as columns."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import count
from typing import Any, get_args

import numpy as np

from ..._columns.column import (
    Column,
    column_of_array,
    column_of_strings,
    concatenate,
    empty_column,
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
from ..reader.markers import Marker

OPERATIONS = ["insert", "update_old", "update_new", "delete", *get_args(MarkerOp)]
FIRST_SLOTS = {
    "_op": "c",
    "_time": "tsu:UTC",
    "_gtid": "U",
    "_file": "i",
    "_position": "l",
    "_notes": "U",
}
NOTES = list(FIRST_SLOTS).index("_notes")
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
INTEGERS = dict(zip("cCsSiIlL", map(np.dtype, ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])))


def _labels(texts: Sequence[str]) -> Column:
    column = column_of_strings(texts, "the log")
    assert column is not None
    return column


def _labelled(codes: Column, entries: Column, is_ordered: bool = False) -> Column:
    assert codes.type.field is not None
    field = codes.type.field._replace(flags=NULLABLE | ORDERED * is_ordered)
    return with_entries(codes, entries, codes.type._replace(field=field))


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
        self._engine = engine
        versions = [engine.version(file, *key) for key, file in survey.maps.get(table, {}).items()]
        self.label = f"the changes of {table}"
        names, formats = list(FIRST_SLOTS), list(FIRST_SLOTS.values())
        origins: list[str | None] = [None] * len(names)
        slots_of: dict[str, list[int]] = {}
        self.shapes = {}
        for version in versions:
            slots = []
            for name, format in zip(version.names, version.formats):
                known = slots_of.setdefault(name, [])
                slot = next((at for at in known if _widened(formats[at], format)), len(names))
                if slot == len(names):
                    known.append(slot)
                    names.append(next(each for each in spellings(name) if each not in names))
                    formats.append(format)
                    origins.append(name)
                formats[slot] = _widened(formats[slot], format) or format
                slots.append(slot)
            self.shapes[version] = version.in_slots(slots)
        self.has_names = all(version.has_names for version in versions)
        self._types = [type_of_field(Field(format)) for format in formats]
        self.slots = tuple(
            (name, 0 if type.is_variable else type.width) for name, type in zip(names, self._types)
        )
        self._entries = {0: _labels(OPERATIONS), 3: _labels([file.name for file in engine.files])}
        self.names = self._arranged(names)
        self.origins = self._arranged(origins)  # each one's name on the server; None for ours

    @property
    def empty(self) -> list[Column]:
        return self._finished([empty_column(type, self.label) for type in self._types])

    @staticmethod
    def _arranged(items: list[Any]) -> list[Any]:
        return [*items[:NOTES], *items[NOTES + 1 :], items[NOTES]]

    def _finished(self, columns: list[Column]) -> list[Column]:
        for at, entries in self._entries.items():
            columns[at] = _labelled(columns[at], entries, is_ordered=at > 0)
        return self._arranged(columns)

    def _column(self, type: Type, values: Array, heap: Array, nulls: Array) -> Column:
        data = values.view(np.int64 if type.is_variable else f"V{type.width}")
        valid = None
        if len(nulls):
            valid = np.ones(len(data) - type.is_variable, bool)
            valid[nulls.view(np.int64)] = False
        return make_column(type, data, self.label, valid, heap if type.is_variable else None)

    def batch(self, slots: Sequence[tuple[Array, Array, Array]]) -> list[Column]:
        """From each slot's values, heap and null rows, as the core gives them."""
        return self._finished(
            [self._column(type, *arrays) for type, arrays in zip(self._types, slots)]
        )

    def marker_row(self, marker: Marker) -> list[Column]:
        index, change = self._engine.index, marker.change(self._engine)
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
        columns = [concatenate(parts) for parts in zip(*(batches or [self.empty]))]
        return Table(ColumnsReader(self.label, "binlog", self.names, columns), BY_POSITION)


def _slot_of(type: Type, value: Any) -> tuple[Array, Array, Array]:
    """One number, text or null."""
    heap = np.frombuffer(value.encode() if isinstance(value, str) else b"", np.uint8)
    if type.is_variable:
        values = np.array([0, len(heap)], np.int64)
    elif value is None:
        values = np.zeros(type.width, np.uint8)
    else:
        values = np.array([value], f"i{type.width}")
    return values, heap, np.zeros(int(value is None), np.int64)


class ColumnReader:
    """Reads the changes of any number of tables in one walk over the log."""

    def __init__(self, engine: Engine, tables: Mapping[str, ChangeColumns]) -> None:
        self._engine, self._tables = engine, tables
        self._slots = tuple(columns.slots for columns in tables.values())
        self._routes = tuple(
            (shape, number)
            for number, columns in enumerate(tables.values())
            for shape in columns.shapes.values()
        )
        shapes = {v: shape for each in tables.values() for v, shape in each.shapes.items()}
        self._resolve = engine.resolver(tables.keys(), shapes.__getitem__)

    def batches(self, part: Group | Marker) -> Iterator[tuple[str, list[Column]]]:
        if isinstance(part, Marker):
            yield part.table, self._tables[part.table].marker_row(part)
            return
        sources = self._engine.index.source_names
        with self._engine.reading(part, self._resolve) as reader:
            while not reader.is_done:
                found = reader.tables(2 * GROUP_BYTES, sources, self._slots, self._routes)
                for (name, columns), slots in zip(self._tables.items(), found):
                    if slots:
                        yield name, columns.batch(slots)

    def read(self, parts: Sequence[Group | Marker]) -> dict[str, list[list[Column]]]:
        """Each table's batches."""
        batches: dict[str, list[list[Column]]] = {name: [] for name in self._tables}
        for found in in_order(lambda part: list(self.batches(part)), parts, 0):
            for name, batch in found:
                batches[name].append(batch)
        return batches


@cache
def _type_names() -> tuple[Column, Array]:
    distinct = sorted(set(TYPE_NAMES))
    return _labels(distinct), np.array(list(map(distinct.index, TYPE_NAMES)), np.int16)


def _header_columns(file: LogFile) -> dict[str, Column]:
    with file.reading() as reader:
        headers, label = reader.headers().view(HEADER), file.label

    def typed(format: str, values: Array) -> Column:
        return make_column(type_of_field(Field(format)), np.ascontiguousarray(values), label)

    entries, codes = _type_names()
    return {
        "file": _labelled(typed("i", np.zeros(len(headers), np.int32)), _labels([file.name]), True),
        "position": column_of_array(headers["position"], label),
        "end_position": column_of_array(headers["end_position"], label),
        "time": typed("tss:UTC", headers["time"]),
        "type": _labelled(typed("s", codes[headers["type"]]), entries),
        "server_id": column_of_array(headers["server_id"], label),
        "flags": column_of_array(headers["flags"], label),
    }


def event_table(files: Sequence[LogFile]) -> Table:
    parts = list(in_order(_header_columns, files, 0))
    columns = [concatenate([part[name] for part in parts]) for name in parts[0]]
    return Table(
        ColumnsReader("the log's events", "binlog", list(parts[0]), columns), (Part(0), Part(1))
    )
