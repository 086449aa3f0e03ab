"""Many sorted files as one table, in the order of their keys."""

import os
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from .. import _core
from .._columns.column import Column, joined
from .._columns.gather import gather
from .._columns.values import to_array
from .._dataset.alignment import aligned, check_related, with_folder_columns
from .._dataset.folder_columns import folder_values
from .._dataset.sources import read_source
from .._dataset.views import Concatenated
from .._formats.reader import Provenance, Reader
from .._runtime.messages import either, writing
from .._runtime.parallel import WAITING_THREADS, in_order
from .._storage.blob import is_path
from .._storage.listing import list_shards
from .._storage.urls import Url
from ..errors import ColumnError, OverlapError
from .bounds import Bounds, find_bounds, order_of, plain_keys
from .key import Key, KeySpec, Part, candidate_keys, resolve_key

END_ROWS = 4096
OPEN_SHARDS = 16  # so few keep their descriptors, by which they are quicker to watch


def _bounds_of(key: Key, shard: Reader) -> Bounds:
    """From the first and last pieces alone. A shard in no order is left for the pass to find."""
    if shard.is_remote:  # where finding all the pieces would take requests
        starts = sorted(
            {0, *[END_ROWS, shard.rows - END_ROWS] * (shard.rows > 2 * END_ROWS), shard.rows}
        )
    else:
        starts = shard.spans(part.position for part in key.parts).tolist()
    ends = dict.fromkeys([(starts[0], starts[1]), (starts[-2], starts[-1])])
    groups = shard.each(lambda span: key.columns(shard, *span), ends)
    columns = joined([plain_keys(key, own, None) for own in groups]) if groups[1:] else groups[0]
    bounds = find_bounds(key, columns, _core.GUESS)
    if isinstance(bounds, int):
        rows = np.array([0, 0, *[columns[0].rows - 1] * 2])
        return Bounds(0, columns[0].rows, False, rows, plain_keys(key, columns, rows))
    return bounds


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


def _arrange(bounds: Sequence[Bounds], key: Key, descending: bool) -> list[int]:
    columns = joined([own.columns for own in bounds])
    rows = list(
        zip(*(_ranks(column, part, descending) for column, part in zip(columns, key.parts)))
    )
    nulls_trail = any(own.first < own.stop <= own.rows[-1] for own in bounds)
    nulls_lead = any(0 < own.first < own.stop for own in bounds)
    nulls_lead |= bounds[0].first == bounds[0].stop and not nulls_trail  # then the names decide
    standing: list[tuple[Any, ...]] = []
    start = 0
    for own in bounds:
        if own.first == own.stop:
            standing.append((-2 if nulls_lead else 2, (), (), False))
        else:
            trails = int(own.rows[-1] >= own.stop)
            standing.append((0, rows[start + 1], rows[start + 2], trails - (own.first > 0)))
        start += len(own.rows)
    return sorted(range(len(bounds)), key=standing.__getitem__)


def _order_by_key(
    whole: Reader, shards: Sequence[Reader], parts: Sequence[Part], threads: int
) -> list[int]:
    clash: tuple[int, ...] = ()
    for key in candidate_keys(whole, parts):
        workers = 1 if whole.is_mapped else whole.threads_for(threads)
        bounds = list(in_order(partial(_bounds_of, key), shards, workers))
        # Shards that each hold one value show no direction.
        for descending in [True] if any(own.descending for own in bounds) else [False, True]:
            order = _arrange(bounds, key, descending)
            ends = [gather(column) for column in joined([bounds[at].columns for at in order])]
            bad_row = order_of(key, ends, _core.PROVE)
            if not isinstance(bad_row, int):
                return order
            stops = np.cumsum([len(bounds[at].rows) for at in order])
            later = max(int(stops.searchsorted(bad_row, "right")), 1)
            clash = clash or (order[later - 1], order[later])
    first, second = (shards[at].label for at in clash)
    raise OverlapError(
        f"the shards {first} and {second} overlap, or run in different directions; search "
        f"them through {either('by()', '--by')}, or merge them with {writing()}"
    )


def _opened(member: Any, is_one_of_many: bool, options: dict[str, Any]) -> Reader:
    shard = read_source(member, **options)
    for file in shard.local_files if is_path(member) and is_one_of_many else ():
        file.close_descriptor()
    return shard


class Shards:
    """The members of a list, a pattern or a folder, as listed. `options` are for each."""

    def __init__(self, source: Any, options: dict[str, Any]) -> None:
        self.sources, label = list_shards(source)
        is_many = len(self.sources) > OPEN_SHARDS
        threads = WAITING_THREADS if Url in map(type, self.sources) else 1
        opened = in_order(lambda member: _opened(member, is_many, options), self.sources, threads)
        self.given = given = list(opened)
        paths = [shard.files[0].path if shard.provenance else None for shard in given]
        folders = [folder_values(os.fsdecode(path)) if path else {} for path in paths]
        check_related(given)
        self._extended = with_folder_columns(given, folders)
        self.members = aligned(self._extended, given)
        self.whole = whole = Concatenated(self.members, label, None)
        if given[0].provenance and all(shard.provenance for shard in given):
            interpretation = given[0].provenance.interpretation, folders if any(folders) else None
            whole.provenance = Provenance(interpretation, whole.files, are_shards=True)

    @property
    def have_gaps(self) -> bool:
        """Whether one lacks a column."""
        return any(len(shard.names) < len(self.whole.names) for shard in self._extended)

    def check_key(self, names: Sequence[str]) -> None:
        for shard, name in product(self._extended, names):
            if name in self.whole.names and name not in shard.names:
                raise ColumnError(
                    f"{shard.label} has no column {name!r}, which is a part of the key; "
                    f"its columns are {shard.names}"
                )


def read_shards(
    source: Any, key: KeySpec | None, as_listed: bool, threads: int, options: dict[str, Any]
) -> Reader:
    """`options` are for each shard. Unless `as_listed`, they are put in the order of their keys."""
    listed = Shards(source, options)
    whole, shards, label = listed.whole, listed.members, listed.whole.label
    if listed.have_gaps:
        listed.check_key([whole.names[part.position] for part in resolve_key(whole, key)])
    filled = [shard for shard in shards if shard.rows]
    if as_listed or len(filled) < 2:
        return whole
    inodes = Counter(file.version[:2] for file in whole.files)
    for file in (file for file in whole.files if inodes[file.version[:2]] > 1):
        raise OverlapError(f"{label} names {file.label} twice, perhaps through a link")
    parts = resolve_key(whole, key)
    is_quick = whole.is_mapped and len(shards) <= OPEN_SHARDS
    entry = None if is_quick else whole.cache_entry(("shards", parts))
    if stored := entry and entry.read():
        order = np.frombuffer(stored.summary, np.int64).tolist()
    else:
        if entry:
            entry.wait_until_settled()
        try:
            order = _order_by_key(whole, filled, parts, threads)
        except OverlapError as error:  # which a search raises, as `by` can still serve
            whole.clash = parts, str(error)
            return whole
        if entry:
            entry.write(np.array(order, np.int64).tobytes())
    empty = [shard for shard in shards if not shard.rows]
    arranged = Concatenated([*(filled[at] for at in order), *empty], label, whole.provenance)
    arranged.metadata = whole.metadata  # of the first shard as listed, whose recorded key counts
    return arranged
