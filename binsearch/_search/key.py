"""Which columns make a table's key, and the orders that they could be in."""

__lazy_modules__ = ["binsearch._columns"]

import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._columns import gather
from .._columns.column import Column, column_of_array
from .._columns.types import KEY_METADATA, ORDERED, TIME_KINDS, Array, Kind, Type, type_of_dtype
from .._formats.reader import Reader
from .._formats.runs import Runs
from .._runtime.messages import option
from ..errors import ArgumentError, FormatError, KeyTypeError
from .queries import Target, column_target, is_many, target_of
from .request import FIND

KEY_RECORD_VERSION = 1
MOST_MIXED_DICTIONARIES = 3


class Bits:
    """A key that is a bit field of an integer column: `(value >> shift) & (2**width - 1)`."""

    __module__ = "binsearch"
    __slots__ = {
        "column": "The column's name or position.",
        "shift": "How many low bits are left out.",
        "width": "How many bits are kept.",
    }

    def __init__(self, column: str | int, shift: int, width: int) -> None:
        self.column = column
        self.shift = operator.index(shift)
        self.width = operator.index(width)
        if self.shift < 0 or self.width < 1 or self.shift + self.width > 64:
            raise ArgumentError(f"{self} needs shift >= 0, width >= 1 and shift + width <= 64")

    def __reduce__(self) -> tuple[Any, ...]:
        return Bits, (self.column, self.shift, self.width)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Bits) and self.__reduce__() == other.__reduce__()

    def __hash__(self) -> int:
        return hash(self.__reduce__())

    def __repr__(self) -> str:
        return f"Bits({self.column!r}, {self.shift}, {self.width})"


KeySpec = str | int | Bits | Sequence[str | int | Bits]


class Part(NamedTuple):
    position: int
    shift: int = 0
    width: int = 0  # 0 for the whole value

    def field_of(self, values: Array) -> Array:
        if not self.width:
            return values
        shifted: Array = values.astype(np.uint64) >> np.uint64(self.shift)
        shifted &= np.uint64(2**self.width - 1)
        return shifted


def _resolve(reader: Reader, part: Any) -> Part:
    if not isinstance(part, Bits):
        return Part(reader.position(part))
    position = reader.position(part.column)
    type = reader.types[position].values
    if type.kind is not Kind.INTEGER:
        raise KeyTypeError(f"{part} needs integers, and {reader.column_label(position)} is {type}")
    if part.shift + part.width > 8 * type.width:
        raise ArgumentError(f"{part} does not fit {reader.column_label(position)}, which is {type}")
    return Part(position, part.shift, part.width)


def check_ordered(reader: Reader, position: int) -> None:
    type = reader.types[position]
    if type.is_nested or type.values.kind is Kind.OTHER:
        if not reader.files:
            reader.whole(position)  # which may say better why
        raise KeyTypeError(
            f"{reader.column_label(position)} is {type}, which has no order; choose another key"
        )


def resolve_key(reader: Reader, key: KeySpec | None) -> tuple[Part, ...]:
    if key is None and KEY_METADATA not in reader.metadata:
        return (Part(0),) if reader.names else ()
    if key is None:
        key = _read_record(reader)
    given = key if isinstance(key, (tuple, list)) else [key]
    if not 1 <= len(given) <= _core.MAX_PARTS:
        raise ArgumentError(f"a key has from 1 to {_core.MAX_PARTS} parts, not {len(given)}")
    parts = tuple(_resolve(reader, part) for part in given)
    for part in parts:
        check_ordered(reader, part.position)
    return parts


def describe_key(names: Sequence[str], parts: Sequence[Part]) -> Any:
    """The key as a caller would write it."""
    described = []
    for position, shift, width in parts:
        name = names[position] if names.count(names[position]) == 1 else position
        described.append(Bits(name, shift, width) if width else name)
    return described[0] if len(described) == 1 else tuple(described) or None


def key_record(names: Sequence[str], parts: Sequence[Part]) -> bytes:
    import json

    key = [
        {"column": names[part.position], "shift": part.shift, "width": part.width} for part in parts
    ]
    return json.dumps({"version": KEY_RECORD_VERSION, "key": key}).encode()


def _read_record(reader: Reader) -> list[str | Bits]:
    import json

    try:
        record = json.loads(reader.metadata[KEY_METADATA])
        if record["version"] == KEY_RECORD_VERSION:
            fields = [(part["column"], part["shift"], part["width"]) for part in record["key"]]
            names = dict(zip(reader.schema.stored_names, reader.names))
            return [
                Bits(names.get(name, name), shift, width) if width else names.get(name, name)
                for name, shift, width in fields
            ]
    except ValueError, LookupError, TypeError, RecursionError:
        pass
    raise FormatError(
        f"{reader.label} records its key in a damaged or newer form; pass {option('key')}"
    )


class Categories:
    """A dictionary's values, which sort by where they stand in it."""

    def __init__(self, entries: Column, label: str) -> None:
        first_rows = gather.distinct_entries(entries)
        self.ranks = {value: rank for rank, value in enumerate(first_rows)}
        self.label = label
        distinct = gather.gather(entries, np.array(list(first_rows.values()), np.int64))
        by_value = _core.sort_order((distinct.core,), 0)
        self._rank_at = np.append(by_value, -1)
        values = gather.gather(distinct, by_value)
        self._index = sample_index((column_target(values.labelled(label)),), False, 2**62)

    def rank_of(self, keys: Any) -> Any:
        """-1 for a value that is not a category."""
        return self._rank_at[self._index.answer(FIND._replace(missing=-1), (keys,), 0)]

    def __call__(self, keys: Any) -> Any:
        ranks = self.rank_of(keys)
        if not is_many(keys):
            return None if ranks < 0 else (int(ranks), 0)
        flat = ranks.reshape(-1)
        return column_of_array(flat, self.label, flat >= 0).core, ranks.shape, 1, 1


class Key:
    """A key whose dictionaries each sort by value, or else by their order of entries."""

    # In the later parts. A few rows may fit both ways, so pieces of one table must be told.
    nulls_last: bool | None = None

    def __init__(self, reader: Reader, parts: Sequence[Part], by_entry: Sequence[bool]) -> None:
        self.parts = tuple(parts)
        self.by_entry = tuple(by_entry)
        self.types: list[Type] = []
        self.labels: list[str] = []
        self.categories: list[Categories | None] = []
        for part, ranked in zip(parts, by_entry):
            check_ordered(reader, part.position)
            label = reader.column_label(part.position)
            entries = reader.between(part.position, 0, 1).entries if ranked else None
            self.labels.append(label)
            self.categories.append(Categories(entries, label) if entries else None)
            values = reader.types[part.position].values
            self.types.append(type_of_dtype(np.dtype(np.uint64)) if part.width else values)

    @property
    def no_value(self) -> Any:
        """The leading part's NaN or NaT, which sorts last. None where it has neither."""
        leading = self.types[0]
        if self.by_entry[0] or leading.kind not in (Kind.FLOAT, *TIME_KINDS):
            return None
        return np.nan if leading.kind is Kind.FLOAT else np.array("NaT", leading.dtype)[()]

    def ranked(self, columns: Iterable[Column]) -> list[Column]:
        return [
            gather.ranked(column, categories.ranks) if categories else column
            for column, categories in zip(columns, self.categories)
        ]

    def columns(self, reader: Reader, start: int = 0, stop: int | None = None) -> list[Column]:
        """The key's columns in some rows, with ranks in place of what sorts by rank."""
        stop = reader.rows if stop is None else stop
        return self.ranked(
            reader.each(lambda part: reader.between(part.position, start, stop), self.parts)
        )

    def read(self, reader: Reader, runs: Runs, threads: int, keep: bool) -> list[Column]:
        """The same for several runs."""
        return self.ranked(
            reader.each(lambda part: reader.read(part.position, runs, threads, keep), self.parts)
        )

    def copies(self, reader: Reader, rows: Array, threads: int) -> list[Column]:
        """The same for any rows."""
        found = reader.each(lambda part: reader.select(part.position, rows, threads), self.parts)
        columns, places = zip(*found)
        return list(map(gather.gather, self.ranked(columns), places))

    def targets(self, columns: Sequence[Column]) -> tuple[Target, ...]:
        targets = []
        for at, (part, column) in enumerate(zip(self.parts, columns)):
            core = column.bits(part.shift, part.width) if part.width else column.core
            target = target_of(core, self.types[at], self.labels[at])
            targets.append(
                (core, _core.ADAPTED, self.categories[at]) if self.by_entry[at] else target
            )
        return tuple(targets)

    def check_placeable(self, keys: Any) -> None:
        """A value that is not a category has no place among those that are."""
        for categories, part in zip(self.categories, keys if isinstance(keys, tuple) else (keys,)):
            if categories and np.any(categories.rank_of(part) < 0):
                raise ArgumentError(
                    f"{categories.label} is in the order of its categories, and a key is not one"
                )


def candidate_keys(reader: Reader, parts: Sequence[Part]) -> Iterator[Key]:
    """Each order that the key's dictionaries could be in, likeliest first."""
    if not parts:
        raise FormatError(f"{reader.label} has no columns to search")
    choices: list[tuple[bool, ...]] = []
    for part in parts:
        type = reader.types[part.position]
        if type.entries is None or type.field is None or part.width or not reader.rows:
            choices.append((False,))
        else:
            choices.append((True, False) if type.field.flags & ORDERED else (False, True))
    combinations: Any = itertools.product(*choices)
    if sum(len(choice) > 1 for choice in choices) > MOST_MIXED_DICTIONARIES:
        combinations = [[pick(choice) for choice in choices] for pick in (min, max)]
    return (Key(reader, parts, by_entry) for by_entry in combinations)


def sample_index(
    targets: tuple[Target, ...], descending: bool, most_fences: int, nulls_last: bool | None = None
) -> _core.Index:
    """An index over rows that are known to be in order."""
    index = _core.build_index(
        targets, (), _core.TRUST, descending, most_fences, False, 1, None, nulls_last
    )
    assert isinstance(index, _core.Index)
    return index
