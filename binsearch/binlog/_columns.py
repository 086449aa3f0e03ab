"""A table's changes, and a log's events, as columns."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from .._column import (
    Column,
    column_of_array,
    column_of_strings,
    concatenate,
    empty_column,
    make_column,
    with_entries,
)
from .._key import Part
from .._parallel import in_order
from .._source import source_of_columns
from .._table import Table
from .._types import NULLABLE, ORDERED, Array, Field, Type, type_of_field
from ._engine import GROUP_BYTES, Engine, Group
from ._events import TYPE_NAMES
from ._files import LogFile
from ._shapes import Version

OPERATIONS = ["insert", "update_old", "update_new", "delete"]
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


class ChangeColumns:
    """The columns of every version of a table. One whose type changes too far becomes two."""

    def __init__(self, engine: Engine, table: str, versions: Sequence[Version]) -> None:
        self._engine, self._table = engine, table
        self.label = f"the changes of {table}"
        names, formats = list(FIRST_SLOTS), list(FIRST_SLOTS.values())
        slots_of: dict[str, list[int]] = {}
        self._shapes = {}
        for version in versions:
            slots = []
            for name, format in zip(version.names, version.formats):
                known = slots_of.setdefault(name, [])
                slot = next((at for at in known if _widened(formats[at], format)), len(names))
                if slot == len(names):
                    known.append(slot)
                    spellings = (
                        name if count == 1 else f"{name}#{count}" for count in range(1, slot + 2)
                    )
                    names.append(next(each for each in spellings if each not in names))
                    formats.append(format)
                formats[slot] = _widened(formats[slot], format) or format
                slots.append(slot)
            self._shapes[version] = version.in_slots(slots)
        self.key = next((v.names[v.table.key[0]] for v in versions if v.table.key), None)
        self._types = [type_of_field(Field(format)) for format in formats]
        self._slots = tuple(
            (name, 0 if type.is_variable else type.width) for name, type in zip(names, self._types)
        )
        self._entries = {0: _labels(OPERATIONS), 3: _labels([file.name for file in engine.files])}
        self.names = self._arranged(names)
        self.empty = self._finished([empty_column(type, self.label) for type in self._types])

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

    def batches(self, group: Group) -> Iterator[list[Column]]:
        engine = self._engine
        with engine.reading(
            group, engine.resolver(self._table, self._shapes.__getitem__)
        ) as reader:
            while not reader.is_done:
                slots = reader.columns(2 * GROUP_BYTES, engine.index.source_names, self._slots)
                if len(slots[0][0]):
                    yield self._finished(
                        [self._column(type, *arrays) for type, arrays in zip(self._types, slots)]
                    )

    def table(self, groups: Sequence[Group]) -> Table:
        found = in_order(lambda group: list(self.batches(group)), groups, 0)
        batches = [batch for batches in found for batch in batches] or [self.empty]
        columns = [concatenate(parts) for parts in zip(*batches)]
        return Table(source_of_columns(self.label, "binlog", self.names, columns), BY_POSITION)


@cache
def _type_names() -> tuple[Column, Array]:
    distinct = sorted(set(TYPE_NAMES))
    return _labels(distinct), np.array(list(map(distinct.index, TYPE_NAMES)), np.int16)


def header_columns(files: Sequence[LogFile], number: int) -> dict[str, Column]:
    with files[number].reading() as reader:
        headers = reader.headers().view(HEADER)
    label = files[number].label

    def typed(format: str, values: Array) -> Column:
        return make_column(type_of_field(Field(format)), np.ascontiguousarray(values), label)

    entries, codes = _type_names()
    return {
        "file": _labelled(
            typed("i", np.zeros(len(headers), np.int32)), _labels([files[number].name]), True
        ),
        "position": column_of_array(headers["position"], label),
        "end_position": column_of_array(headers["end_position"], label),
        "time": typed("tss:UTC", headers["time"]),
        "type": _labelled(typed("s", codes[headers["type"]]), entries),
        "server_id": column_of_array(headers["server_id"], label),
        "flags": column_of_array(headers["flags"], label),
    }


def event_table(files: Sequence[LogFile]) -> Table:
    parts = list(in_order(lambda number: header_columns(files, number), range(len(files)), 0))
    columns = [concatenate([part[name] for part in parts]) for name in parts[0]]
    return Table(
        source_of_columns("the log's events", "binlog", list(parts[0]), columns), (Part(0), Part(1))
    )
