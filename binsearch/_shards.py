"""Many sorted files as one table, in the order of their keys."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from . import _cache, _core
from ._column import HEAP_SIZE, Column, concatenate
from ._decoded import DecodedPieces
from ._edges import Edges, find_edges, joined, order_of, plain_keys
from ._gather import gather, gather_strings, to_array
from ._key import Key, KeySpec, Part, readings, resolve_key
from ._parallel import in_order
from ._source import Source
from ._types import Kind, Type, heap_type
from .errors import FormatError, OverlapError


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


def _align(shards: Sequence[Source], model: Source) -> tuple[list[list[int]], list[Type]]:
    """Where each shard keeps each column, and the type that each column has overall."""
    types = list(model.types)
    shapes = list(map(_shape, types))
    places = []
    for shard in shards:
        if sorted(shard.names) != sorted(model.names):
            raise FormatError(
                f"shards differ in their columns: {model.label} has {model.names} "
                f"and {shard.label} has {shard.names}; write them again alike"
            )
        same = shard.names == model.names
        places.append(list(range(len(types)) if same else map(shard.position, model.names)))
        for position, place in enumerate(places[-1]):
            ours, theirs = model.types[position], shard.types[place]
            if ours == theirs or shapes[position] == _shape(theirs):
                continue
            kind = ours.values.kind
            if kind is not theirs.values.kind or kind not in (Kind.TEXT, Kind.BINARY):
                raise FormatError(
                    f"shards differ in the type of {model.names[position]!r}: "
                    f"{ours} in {model.label} and {theirs} in {shard.label}; "
                    "write them again with one type"
                )
            types[position] = heap_type(kind)
    return places, types


def _concatenated(shards: Sequence[Source], model: Source, label: str) -> Source:
    places, types = _align(shards, model)
    pieces = [(at, piece) for at, shard in enumerate(shards) for piece in range(shard.piece_count)]

    def stored(piece: int, position: int) -> Column:
        at, own = pieces[piece]
        return shards[at].piece(own, places[at][position])

    def as_one_type(piece: int, position: int) -> tuple[Column, int]:
        column = gather_strings(stored(piece, position))
        return column, int(column.chunks[0, HEAP_SIZE]) + 8 * column.rows

    converted = DecodedPieces(as_one_type)
    mixed = [type is not own for type, own in zip(types, model.types)]

    def load_piece(piece: int, position: int) -> Column:
        return (converted if mixed[position] else stored)(piece, position)

    def load_whole(_: int, position: int) -> Column:
        return concatenate([stored(piece, position) for piece in range(len(pieces))])

    decoded = any(mixed) or any(shard.decoded for shard in shards)
    piece_rows = [rows for shard in shards for rows in np.diff(shard.starts).tolist()]
    source = Source(
        label,
        f"{len(shards)} shards of {', '.join(sorted({shard.format for shard in shards}))}",
        model.names,
        types,
        piece_rows if decoded else [sum(piece_rows)],
        load_piece if decoded else load_whole,
        files=tuple(file for shard in shards for file in shard.files),
        decoded=decoded,
        metadata=model.metadata,
    )
    source.stored_names = model.stored_names
    starts = np.cumsum([0, *(shard.rows for shard in shards)]).tolist()
    source.file_starts = [start for start, shard in zip(starts, shards) for _ in shard.files]
    if all(shard.reading is not None and shard.files for shard in shards):
        source.reading = model.reading
    return source


def _edges(whole: Source, key: Key, shard: Source) -> Edges:
    """From the first and last pieces alone. A shard in no order is left for the pass to find."""
    own = copy.copy(key)
    if shard.names != whole.names:
        own.parts = tuple(
            part._replace(position=shard.position(whole.names[part.position])) for part in key.parts
        )
    used = np.flatnonzero(np.diff(shard.starts)).tolist() if shard.decoded else [0]
    groups = [own.columns(shard, piece) for piece in dict.fromkeys([used[0], used[-1]])]
    columns = (
        joined([plain_keys(own, group, None) for group in groups]) if len(groups) > 1 else groups[0]
    )
    edges = find_edges(own, columns, _core.GUESS)
    if isinstance(edges, int):
        rows = np.array([0, 0, *[columns[0].rows - 1] * 2])
        edges = Edges(0, columns[0].rows, False, rows, plain_keys(own, columns, rows))
    strings = (Kind.TEXT, Kind.BINARY)  # which shards may store in different ways
    plain = [gather_strings(part) if part.type.kind in strings else part for part in edges.columns]
    return edges._replace(columns=plain)


def _ranks(column: Column, part: Part, descending: bool) -> list[Any]:
    """For each row, something that sorts as it does. NaN and nulls go last."""
    array = to_array(column)
    values, absent = np.ma.getdata(array), np.ma.getmaskarray(array)
    if values.ndim > 1:
        values, absent = values.view(f"V{values.shape[1]}")[:, 0], absent[:, 0]
    values = part.field_of(values)
    if values.dtype.kind in "fMm":
        absent = absent | (values != values)
    ranks = np.full(len(values), len(values))
    ranks[~absent] = np.unique(values[~absent], return_inverse=True)[1] * (-1 if descending else 1)
    return list(ranks.tolist())


def _arrange(edges: Sequence[Edges], key: Key) -> list[int]:
    descending = any(edge.descending for edge in edges)
    columns = joined([edge.columns for edge in edges])
    rows = list(
        zip(*(_ranks(column, part, descending) for column, part in zip(columns, key.parts)))
    )
    nulls_trail = any(edge.first < edge.stop <= edge.rows[-1] for edge in edges)
    nulls_lead = any(0 < edge.first < edge.stop for edge in edges)
    nulls_lead |= edges[0].first == edges[0].stop and not nulls_trail  # then the names decide
    standing: list[tuple[Any, ...]] = []
    start = 0
    for edge in edges:
        if edge.first == edge.stop:
            standing.append((-2 if nulls_lead else 2, (), (), False))
        else:
            trails = int(edge.rows[-1] >= edge.stop)
            standing.append((0, rows[start + 1], rows[start + 2], trails - (edge.first > 0)))
        start += len(edge.rows)
    return sorted(range(len(edges)), key=standing.__getitem__)


def _order_by_key(
    whole: Source, shards: Sequence[Source], parts: Sequence[Part], threads: int
) -> list[int]:
    clash = (0, 0)
    for key in readings(whole, parts):
        edges = list(in_order(partial(_edges, whole, key), shards, threads if whole.decoded else 1))
        order = _arrange(edges, key)
        outline = [gather(column) for column in joined([edges[at].columns for at in order])]
        bad_row = order_of(key.targets(outline), _core.PROVE)
        if not isinstance(bad_row, int):
            return order
        stops = np.cumsum([len(edges[at].rows) for at in order])
        later = max(int(stops.searchsorted(bad_row, "right")), 1)
        clash = order[later - 1], order[later]
    first, second = (shards[at].label for at in clash)
    raise OverlapError(
        f"the shards {first} and {second} overlap, or run in different directions; "
        "merge them with binsearch.write, or open each by itself"
    )


def join_shards(
    shards: Sequence[Source], label: str, key: KeySpec | None, as_listed: bool, threads: int
) -> Source:
    whole = _concatenated(shards, shards[0], label)
    filled = [shard for shard in shards if shard.rows]
    if as_listed or len(filled) < 2:
        return whole
    identities = [file.identity[:2] for file in whole.files]
    if len(set(identities)) < len(identities):
        twice = next(file for file in whole.files if identities.count(file.identity[:2]) > 1)
        raise OverlapError(f"{label} names {twice.label} twice, perhaps through a link")
    parts = resolve_key(whole, key)
    entry = _cache.entry_for(whole, ("shards", parts), whole.decoded or len(shards) > 16)
    stored = entry and entry.read()
    if stored:
        order = np.frombuffer(stored.summary, np.int64).tolist()
    else:
        if entry:
            entry.wait_until_settled()
        order = _order_by_key(whole, filled, parts, threads)
        if entry:
            entry.write(np.array(order, np.int64).tobytes())
    arranged = [filled[at] for at in order]
    source = _concatenated(
        [*arranged, *(shard for shard in shards if not shard.rows)], shards[0], label
    )
    source.listed = whole.files
    return source
