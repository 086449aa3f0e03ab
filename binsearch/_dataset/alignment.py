"""Gives shards the same columns: those of their folders too, in one order and of one type."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .._columns import pyarrow_bridge
from .._columns.arrow_import import import_column
from .._columns.column import Column
from .._columns.gather import gather_strings, size_of
from .._columns.types import Array, Kind, Type, heap_type
from .._formats.decoding import DecodingReader
from .._formats.reader import Reader, Schema
from .._formats.runs import Runs, one_run, thinned
from ..errors import FormatError
from .folder_columns import FolderValues, folder_types, repeated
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
                "write them again with one type"
            )
        if wider != common:
            common, setter = wider, f"{own} in {shard.label}"
    return import_column(promotion.pa.chunked_array([], common), name).type


class Converted(DecodingReader):
    """A shard's columns in other types."""

    def __init__(self, inner: Reader, places: Sequence[int], schema: Schema) -> None:
        self._inner, self._places, self.schema = inner, places, schema
        self.label, self.rows = inner.label, inner.rows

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


def aligned(shards: Sequence[Reader]) -> list[Reader]:
    """The shards with the first one's order of columns, and one type for each."""
    model, places = shards[0], list[Sequence[int]]()
    for shard in shards:
        if sorted(shard.names) != sorted(model.names):
            raise FormatError(
                f"shards differ in their columns: {model.label} has {model.names} "
                f"and {shard.label} has {shard.names}; write them again alike"
            )
        same = shard.names == model.names
        places.append(range(len(model.names)) if same else list(map(shard.position, model.names)))
    types = [
        _common_type(name, [shard.types[own[at]] for shard, own in zip(shards, places)], shards)
        for at, name in enumerate(model.names)
    ]
    schema = model.schema._replace(types=types)
    return [
        shard
        if (shard.names, list(shard.types)) == (model.names, types)
        else Conformed(shard, own, schema)
        for shard, own in zip(shards, places)
    ]
