"""Gives shards the same columns: those of their folders too, in one order and of one type."""

from collections import Counter
from collections.abc import Sequence, Sized
from functools import partial
from typing import Any

import numpy as np

from .. import _core
from .._columns import pyarrow_bridge
from .._columns.arrow_import import import_column
from .._columns.column import ROWS, STRIDE, VALIDITY, Column, address_of, empty_column
from .._columns.gather import gather_raw, gather_strings, size_of, take_as_stored
from .._columns.types import NESTED, Array, Kind, Type, heap_type
from .._formats.decoding import DecodingReader
from .._formats.reader import Reader, Schema
from .._formats.runs import Runs, one_run, thinned
from ..errors import FormatError
from .folder_columns import NULL, FolderValues, folder_types, repeated
from .views import Extended, View

CONVERTED_ROWS = 1 << 16  # at a time, so that the cache can hold them


def with_folder_columns(
    shards: Sequence[Reader], values: Sequence[FolderValues]
) -> Sequence[Reader]:
    """`values` has those of each shard's folders. A file's own column of that name wins."""
    for name, type in folder_types(values).items():
        shards = [
            shard
            if name in shard.names or name in shard.schema.stored_names
            else Extended(shard, name, type, partial(repeated, name, type, own.get(name)))
            for shard, own in zip(shards, values)
        ]
    return shards


def _shape(type: Type) -> Any:
    """What two shards must agree on to be read in the same way."""

    def of_field(field: Any) -> Any:
        return field and (
            field.format,
            [
                (child.name if field.format == "+s" else "", of_field(child))
                for child in field.children
            ],
            of_field(field.dictionary),
        )

    # Only the format tells a decimal's precision, a time of day from a duration, or a date.
    is_told = type.field and type.field.format.startswith(("d:", "tt", "tdm"))
    nested = of_field(type.field) if type.is_nested or is_told else None
    return type._replace(field=None, entries=None), type.entries and _shape(type.entries), nested


def _is_alike(first: Type, second: Type) -> bool:
    return first == second or bool(_shape(first) == _shape(second))


def _common_type(name: str, stored: Sequence[Type], shards: Sequence[Reader]) -> Type:
    if all(_is_alike(stored[0], type) for type in stored):
        return stored[0]
    kinds = {type.values.kind for type in stored}
    if kinds in ({Kind.TEXT}, {Kind.BINARY}):  # the core converts these, as NumPy's widths vary
        return heap_type(kinds.pop())
    from .._columns import promotion  # it needs pyarrow, which shards of equal types do not

    common, setter = promotion.pa.null(), ""
    for type, shard in dict(zip(stored, shards)).items():
        own = pyarrow_bridge.to_schema([name], [type]).types[0]
        wider = promotion.promoted(common, promotion.plain(own))
        if wider is None:
            raise FormatError(
                f"shards differ in the type of {name!r}: {setter} and {own} in {shard.label}; "
                "give it one type in all (in pandas, integers with gaps need the type Int64)"
            )
        if wider != common:
            common, setter = wider, f"{own} in {shard.label}"
    return import_column(promotion.pa.chunked_array([], common), name).type


class Converted(DecodingReader):
    """A shard's columns in other types."""

    def __init__(self, inner: Reader, places: Sequence[int], schema: Schema) -> None:
        self._inner, self._places, self.schema = inner, places, schema
        self.label, self.rows, self.is_remote = inner.label, inner.rows, inner.is_remote

    def pieces(self, position: int | None) -> Array:
        if self._inner.is_mapped:
            return np.append(np.arange(0, self.rows, CONVERTED_ROWS), self.rows)
        own = self._inner.pieces(None if position is None else self._places[position])
        return own if position is None else thinned(own, CONVERTED_ROWS)

    def _decode(self, position: int, piece: int) -> tuple[Column, int]:
        type = self.types[position]
        column = self._inner.read(
            self._places[position], one_run(*self.pieces(position)[piece : piece + 2])
        )
        if type.is_variable and column.type.values.kind is type.kind:
            column = gather_strings(column)
            return column, size_of(column)
        from .._columns import promotion

        wanted = pyarrow_bridge.to_schema([""], [type]).types[0]
        values = promotion.cast(pyarrow_bridge.to_chunked(column), wanted, column.label)
        return import_column(values, column.label), values.get_total_buffer_size()


class Conformed(View):
    """A shard with the table's order of columns, and its types."""

    def __init__(self, inner: Reader, places: Sequence[int], schema: Schema) -> None:
        super().__init__(inner)
        self.schema, self._places = schema, places
        self._converted = Converted(inner, places, schema)
        self._differs = [
            not _is_alike(inner.types[at], type) for at, type in zip(places, schema.types)
        ]
        self.is_mapped = inner.is_mapped and not any(self._differs)

    def _source(self, position: int) -> tuple[Reader, int]:
        is_own = self._differs[position]
        return (self._converted, position) if is_own else (self.inner, self._places[position])

    def pieces(self, position: int | None) -> Array:
        if position is None:
            return (self.inner if self.is_mapped else self._converted).pieces(None)
        reader, own = self._source(position)
        return reader.pieces(own)

    def read(self, position: int, runs: Runs, threads: int = 1, keep: bool = False) -> Column:
        reader, own = self._source(position)
        return reader.read(own, runs, threads, keep)

    def _select(self, position: int, rows: Array, threads: int) -> tuple[Column, Array]:
        reader, own = self._source(position)
        return reader.select(own, rows, threads)


def _nulls(type: Type, label: str, rows: Sized) -> Column:
    """Where the type allows, one value is stored, with a stride of 0."""
    is_flat = type.entries is None and type.layout not in (NESTED, _core.BIT)
    column = take_as_stored(empty_column(type, label), np.full(1 if is_flat else len(rows), -1))
    if not is_flat:
        return column
    bitmap = np.zeros(len(rows) // 8 + 1, np.uint8)
    column.chunks[0, [ROWS, STRIDE, VALIDITY]] = len(rows), 0, address_of(bitmap)
    return Column(column.type, column.chunks, (column.owner, bitmap), label)


def _has_values(shard: Reader, position: int) -> bool:
    if shard.types[position].layout == NESTED or shard.types[position].is_nested:
        return bool(shard.rows)
    for start in range(0, shard.rows, CONVERTED_ROWS):
        column = shard.between(position, start, min(start + CONVERTED_ROWS, shard.rows))
        if not column.may_have_nulls or gather_raw(column, None)[2].any():
            return True
    return False


def _type_of(
    name: str, shards: Sequence[Reader], places: Sequence[int | None]
) -> tuple[Type, list[int | None]]:
    """Also gives the places again, without those where only nulls stand in the way of a type."""

    def common(holders: Sequence[tuple[Reader, int]]) -> Type:
        types = [shard.types[at] for shard, at in holders]
        return _common_type(name, types, [shard for shard, _ in holders])

    holders = [(shard, at) for shard, at in zip(shards, places) if at is not None]
    typed = [(shard, at) for shard, at in holders if not _is_alike(shard.types[at], NULL)]
    holders = typed or holders
    try:
        type = common(holders)
    except FormatError:
        holders = [holder for holder in holders if _has_values(*holder)] or holders[:1]
        type = common(holders)
    kept = {shard for shard, _ in holders}
    return type, [at if shard in kept else None for shard, at in zip(shards, places)]


def check_related(shards: Sequence[Reader]) -> None:
    """A file that shares no column with the others is most likely there by mistake."""
    if all(shard.names == shards[0].names for shard in shards):
        return
    holders = Counter(name for shard in shards for name in set(shard.names))
    for shard in shards:
        if not any(holders[name] > 1 for name in shard.names):
            other = shards[shard is shards[0]]
            raise FormatError(
                f"shards differ in their columns: {shard.label} has {shard.names} "
                f"and {other.label} has {other.names}; each must share one with another"
            )


def aligned(shards: Sequence[Reader], stored: Sequence[Reader]) -> list[Reader]:
    """The shards with every column that any has, each of one type and null where it is lacking.

    The columns come as they first appear in `stored`, the shards without their folders' columns.
    """
    names = shards[0].names
    places: list[Sequence[int | None]] = [range(len(names))] * len(shards)
    if any(shard.names != names for shard in shards):
        if any(set(shard.names) != set(names) for shard in shards):
            added = [name for name in names if name not in stored[0].names]
            own = (name for shard in stored for name in shard.names if name not in added)
            names = list(dict.fromkeys([*own, *added]))
        places = [
            [shard.position(name) if name in shard.names else None for name in names]
            for shard in shards
        ]
    found = [_type_of(name, shards, own) for name, own in zip(names, zip(*places))]
    schema = shards[0].schema._replace(names=names, types=[type for type, _ in found])
    if schema.stored_names and names != shards[0].names:  # these go by position
        old = dict(zip(shards[0].names, schema.stored_names))
        schema = schema._replace(stored_names=[old.get(name, name) for name in names])
    return [
        _conformed(shard, [own[at] for _, own in found], schema) for at, shard in enumerate(shards)
    ]


def _conformed(shard: Reader, places: Sequence[int | None], schema: Schema) -> Reader:
    if (shard.names, list(shard.types)) == (schema.names, schema.types):
        return shard
    filled = []
    for name, type, at in zip(schema.names, schema.types, places):
        filled.append(len(shard.names) if at is None else at)
        if at is None:
            label = f"column {name!r} of {shard.label}"
            shard = Extended(shard, name, type, partial(_nulls, type, label))
    return Conformed(shard, filled, schema)
