"""Many sorted files as one table, in the order of their keys."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .. import _core
from .._columns.column import Column, concatenate
from .._columns.gather import gather, to_array
from .._dataset.alignment import add_folder_columns, aligned
from .._formats.reader import Source
from .._runtime.messages import writing
from .._runtime.parallel import in_order
from .._storage import cache
from ..errors import OverlapError
from .bounds import Edges, find_edges, joined, order_of, plain_keys
from .key import Key, KeySpec, Part, readings, resolve_key


def _concatenated(shards: Sequence[Source], model: Source, label: str) -> Source:
    pieces = [(shard, piece) for shard in shards for piece in range(shard.piece_count)]

    def load_piece(piece: int, position: int) -> Column:
        shard, own = pieces[piece]
        return shard.piece(own, position)

    def load_whole(_: int, position: int) -> Column:
        return concatenate([shard.piece(piece, position) for shard, piece in pieces])

    decoded = any(shard.decoded for shard in shards)
    piece_rows = [rows for shard in shards for rows in np.diff(shard.starts).tolist()]
    source = Source(
        label,
        f"{len(shards)} shards of {', '.join(sorted({shard.format for shard in shards}))}",
        model.names,
        model.types,
        piece_rows if decoded else [sum(piece_rows)],
        load_piece if decoded else load_whole,
        files=tuple(file for shard in shards for file in shard.files),
        decoded=decoded,
        metadata=model.metadata,
    )
    source.stored_names, source.reading = model.stored_names, model.reading
    source.listed = model.listed
    starts = np.cumsum([0, *(shard.rows for shard in shards)]).tolist()
    source.file_starts = [start for start, shard in zip(starts, shards) for _ in shard.files]
    return source


def _edges(key: Key, shard: Source) -> Edges:
    """From the first and last pieces alone. A shard in no order is left for the pass to find."""
    used = np.flatnonzero(np.diff(shard.starts)).tolist() if shard.decoded else [0]
    groups = [key.columns(shard, piece) for piece in dict.fromkeys([used[0], used[-1]])]
    columns = (
        joined([plain_keys(key, group, None) for group in groups]) if len(groups) > 1 else groups[0]
    )
    edges = find_edges(key, columns, _core.GUESS)
    if isinstance(edges, int):
        rows = np.array([0, 0, *[columns[0].rows - 1] * 2])
        edges = Edges(0, columns[0].rows, False, rows, plain_keys(key, columns, rows))
    return edges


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
        edges = list(in_order(partial(_edges, key), shards, threads if whole.decoded else 1))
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
        f"the shards {first} and {second} overlap, or run in different directions; merge them with "
        f"{writing()}, or open each by itself"
    )


def join_shards(
    shards: Sequence[Source], label: str, key: KeySpec | None, as_listed: bool, threads: int
) -> Source:
    folders = add_folder_columns(shards)
    given, shards = shards, aligned(shards)
    whole = _concatenated(shards, shards[0], label)
    whole.metadata, whole.listed, whole.reading = given[0].metadata, whole.files, None
    if stored_names := given[0].stored_names:
        whole.stored_names = [*stored_names, *whole.names[len(stored_names) :]]
    if all(shard.reading is not None and shard.files for shard in given):
        whole.reading = given[0].reading, folders, whole.piece_count
    filled = [shard for shard in shards if shard.rows]
    if as_listed or len(filled) < 2:
        return whole
    identities = [file.version[:2] for file in whole.files]
    if len(set(identities)) < len(identities):
        twice = next(file for file in whole.files if identities.count(file.version[:2]) > 1)
        raise OverlapError(f"{label} names {twice.label} twice, perhaps through a link")
    parts = resolve_key(whole, key)
    entry = cache.entry_for(whole, ("shards", parts), whole.decoded or len(shards) > 16)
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
    return _concatenated([*arranged, *(shard for shard in shards if not shard.rows)], whole, label)
