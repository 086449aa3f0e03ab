"""Gives shards the same columns: those of their folders too, in one order and of one type."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._columns import pyarrow_bridge
from .._columns.arrow_import import import_column
from .._columns.column import Column, column_of_array, empty_column
from .._columns.gather import gather_strings, size_of
from .._columns.types import Kind, Type, heap_type, type_of_dtype
from .._formats.piece_cache import DecodedPieces
from .._formats.reader import Source
from ..errors import FormatError
from .folder_columns import folder_types, folder_values

CONVERTED_ROWS = 1 << 16  # of a mapped shard at a time, so that the cache can hold them


def _add_constant(shard: Source, name: str, dtype: np.dtype[Any], text: str | None) -> None:
    value, piece_rows = np.array(0 if text is None else text).astype(dtype), np.diff(shard.starts)

    def load(piece: int) -> Column:
        rows = int(piece_rows[piece])
        valid = np.zeros(rows, bool) if text is None else None
        return column_of_array(np.broadcast_to(value, rows), name, valid)

    shard.add_column(name, type_of_dtype(dtype), load)


def add_folder_columns(shards: Sequence[Source]) -> object:
    """Gives the values, which a cached proof depends on as it does on the files."""
    paths = [shard.files[0].path if shard.reading and shard.files else None for shard in shards]
    values = [folder_values(os.fsdecode(path)) if path else {} for path in paths]
    for name, type in folder_types(values).items():
        longest = max(len(own.get(name) or "") for own in values)
        dtype = np.dtype(np.int64 if type == "int64" else f"U{max(longest, 1)}")
        for shard, own in zip(shards, values):
            if name not in shard.names and name not in (shard.stored_names or ()):
                _add_constant(shard, name, dtype, own.get(name))
    return values if any(values) else None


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

    nested = of_field(type.field) if type.is_nested else None
    return type._replace(field=None, entries=None), type.entries and _shape(type.entries), nested


def _is_alike(first: Type, second: Type) -> bool:
    return first == second or bool(_shape(first) == _shape(second))


def _common_type(name: str, stored: Sequence[Type], shards: Sequence[Source]) -> Type:
    if all(_is_alike(stored[0], type) for type in stored):
        return stored[0]
    kinds = {type.values.kind for type in stored}
    if kinds in ({Kind.TEXT}, {Kind.BINARY}):  # the core converts these, as NumPy's widths vary
        return heap_type(kinds.pop())
    from .._columns.promotion import pa, plain, promoted

    common, setter = pa.null(), ""
    for type, shard in dict(zip(stored, shards)).items():
        own = pyarrow_bridge.to_chunked(empty_column(type, shard.label)).type
        wider = promoted(common, plain(own))
        if wider is None:
            raise FormatError(
                f"shards differ in the type of {name!r}: {setter} and {own} in {shard.label}; "
                "write them again with one type"
            )
        if wider != common:
            common, setter = wider, f"{own} in {shard.label}"
    return import_column(pa.chunked_array([], common), name).type


def _converted(column: Column, type: Type) -> tuple[Column, int]:
    """Also gives its size in bytes."""
    if type.is_variable and column.type.values.kind is type.kind:
        column = gather_strings(column)
        return column, size_of(column)
    from .._columns.promotion import cast

    wanted = pyarrow_bridge.to_chunked(empty_column(type, column.label)).type
    values = cast(pyarrow_bridge.to_chunked(column), wanted, column.label)
    return import_column(values, column.label), values.get_total_buffer_size()


def _conformed(
    shard: Source, places: Sequence[int], names: Sequence[str], types: Sequence[Type]
) -> Source:
    """The shard with the table's order of columns, and its types."""
    differs = [not _is_alike(shard.types[place], type) for place, type in zip(places, types)]
    if shard.names == names and not any(differs):
        return shard
    starts = shard.starts
    if any(differs) and not shard.decoded:
        starts = [*range(0, shard.rows, CONVERTED_ROWS), shard.rows]

    def stored(piece: int, position: int) -> Column:
        if shard.decoded:
            return shard.piece(piece, places[position])
        return shard.piece(0, places[position]).slice(starts[piece], starts[piece + 1])

    converted = DecodedPieces(lambda piece, at: _converted(stored(piece, at), types[at]))
    return Source(
        shard.label,
        shard.format,
        names,
        types,
        np.diff(starts).tolist(),
        lambda piece, at: (converted if differs[at] else stored)(piece, at),
        files=shard.files,
        decoded=shard.decoded or any(differs),
    )


def aligned(shards: Sequence[Source]) -> list[Source]:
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
    return [_conformed(shard, own, model.names, types) for shard, own in zip(shards, places)]
