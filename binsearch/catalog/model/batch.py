"""One commit's additions, removals and checkpoints: checked first, and then applied to a draft."""

import base64
import math
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from itertools import batched, chain, groupby, islice, repeat
from operator import attrgetter, gt, itemgetter
from typing import Any

from ... import _core
from ..._runtime.messages import redacted
from ..._storage.urls import Url, is_remote
from ...errors import ArgumentError, ConflictError, KeyTypeError
from . import bounds
from .layers import Layers
from .names import PATH, folder_of, hour_folder, is_folder
from .partition import LAYER, Key, Partition, Retired
from .records import Entry
from .store import Draft
from .times import EARLIEST, LATEST, is_whole, moment

SOURCES = "sources"  # in the state: some entry names its file, so two may name the same
STEP = 512  # entries whose fields stay in the cache from one check to the next


def checked_pair(key: Any, value: Any = b"") -> tuple[str, bytes]:
    if not isinstance(key, str) or not isinstance(value, (bytes, bytearray, memoryview)):
        raise KeyTypeError(
            f"keys must be str and values bytes, not {type(key).__name__} and "
            f"{type(value).__name__}"
        )
    try:
        key.encode()
    except UnicodeEncodeError:
        raise ArgumentError(f"the key {key!r:.80} is not valid Unicode") from None
    return key, bytes(value)


def _count(value: Any, what: str) -> int:
    if not is_whole(value):
        raise KeyTypeError(f"{what} must be a whole number, not {value!r:.80}")
    return int(value)


def _integers(values: Sequence[Any], paths: Sequence[str], field: str) -> Sequence[int]:
    is_time = field.endswith("time")
    if set(map(type, values)) != {int}:
        convert = moment if is_time else _count
        values = [convert(value, f"{field} of {path!r}") for value, path in zip(values, paths)]
    least = EARLIEST if is_time else 0
    if min(values) < least or max(values) > LATEST:
        path = next(path for value, path in zip(values, paths) if not least <= value <= LATEST)
        limits = "within the years 1678 to 2261" if is_time else "from 0 to 2**63 - 1"
        raise ArgumentError(f"{field} of {path!r} must be {limits}")
    return values


def _texts(values: Sequence[Any], field: str, may_lack: bool = False) -> Sequence[Any]:
    types = set(map(type, values)) - {type(None) if may_lack else str}
    if not all(issubclass(each, str) for each in types):
        raise KeyTypeError(f"an entry's {field} must be text")
    return values


def _filled(values: Sequence[Any], default: Any) -> Sequence[Any]:
    return [default if value is None else value for value in values]


def _is_public_url(source: str) -> bool:
    return is_remote(source) and Url(source) == source


def checked(entries: Sequence[Any], layer: str, now: int) -> list[Entry]:
    """Gives each field its stored type. `layer` and `now` stand in for a layer or chunk_time."""
    parts = batched(entries, STEP, strict=False)
    return list(chain.from_iterable(_checked(part, layer, now) for part in parts))


def _checked(entries: Sequence[Any], layer: str, now: int) -> list[Entry]:
    for kind in set(map(type, entries)):
        if not issubclass(kind, Entry):
            raise KeyTypeError(
                f"a commit takes Entry objects, not {kind.__name__}; for rows, append"
            )
    fields: dict[str, Sequence[Any]] = dict(zip(Entry._fields, zip(*entries)))
    paths = _texts(fields["path"], "path")
    if not (all(map(PATH.fullmatch, paths)) and all(map(is_folder, set(map(hour_folder, paths))))):
        for path in paths:
            folder_of(path)  # which says what is wrong
    fields["chunk_time"] = _filled(fields["chunk_time"], now)
    fields["layer"] = _texts(_filled(fields["layer"], layer), "layer")
    for name in ("min_time", "max_time", "chunk_time", "size_bytes", "row_count"):
        fields[name] = _integers(fields[name], paths, name)
    backward = list(map(gt, fields["min_time"], fields["max_time"]))
    if any(backward):
        raise ArgumentError(f"min_time of {paths[backward.index(True)]!r} is after its max_time")
    _texts(fields["writer_id"], "writer_id")
    for source in set(_texts(fields["source"], "source", may_lack=True)):
        if source is not None and (
            not (os.path.isabs(source) or _is_public_url(source)) or "\0" in source
        ):
            raise ArgumentError(
                f"the source {redacted(source)!r} is not an absolute path, or a URL with no secret"
            )
    if set(map(type, fields["managed"])) != {bool}:
        raise KeyTypeError("an entry's managed must be True or False")
    if not set(map(type, fields["source_mtime"])) <= {int, type(None)}:
        raise KeyTypeError("an entry's source_mtime must be an int or None")
    has_bounds = False
    for name, outward in [("min", -math.inf), ("max", math.inf)]:
        if set(map(type, fields[name])) != {type(None)}:
            fields[name] = list(map(bounds.storable, fields[name], repeat(outward)))
            has_bounds = True
    result = _core.records(Entry, zip(*fields.values()))
    for entry in result if has_bounds else ():
        bounds.check_ordered(entry)
    return result


def _listed(items: Any) -> list[Any]:
    return [items] if isinstance(items, (Entry, str)) else list(items)


def add(partition: Partition, entries: Sequence[Entry], now: int) -> None:
    if partition.leases:
        paths = {entry.path for entry in entries}
        for id, lease in list(partition.leases.items()):
            if lease.kind == "drop" and not paths.isdisjoint(lease.paths):
                if lease.is_held(now):
                    raise ConflictError(
                        f"{min(paths.intersection(lease.paths))!r} was removed, and a worker is "
                        "deleting it now; add the file under a new name"
                    )
                partition.do("lease", [(id, None)])
    partition.do("add", entries)


def retire(partition: Partition, paths: Iterable[str], due: int, by_plan: bool) -> None:
    entries = [partition.entries[path] for path in paths]
    partition.do("forget", [entry.path for entry in entries if not entry.managed])
    kept = (entry._replace(min=None, max=None) for entry in entries if entry.managed)
    partition.do("retire", [Retired(entry, due, by_plan) for entry in kept])


def abandon(draft: Draft, path: str | None, layer: str | None, now: int) -> None:
    """Queues what a worker may have written for deletion, unless it was committed."""
    if path and layer:
        target = draft.edit((folder_of(path), layer))
        if path not in target.entries and path not in target.retired:
            target.do("retire", [Retired(Entry(path, 0, 0, 0, 0, layer, now), now, True)])


class Batch:
    def __init__(
        self, layers: Layers, grace: int, add: Any, remove: Any, checkpoint: Any = None
    ) -> None:
        self._layers, self._grace = layers, grace
        self.added: dict[Key, list[Entry]] = {}
        entries = checked(_listed(add), layers.first, time.time_ns())
        keys = zip(map(hour_folder, map(itemgetter(0), entries)), map(itemgetter(LAYER), entries))
        self._has_sources = any(map(attrgetter("source"), entries))
        unsorted = iter(entries)
        for key, run in groupby(keys):
            self.added.setdefault(key, []).extend(islice(unsorted, len(list(run))))
        self._removed: dict[str, dict[tuple[str, str | None], None]] = {}
        for item in _listed(remove):
            path, layer = (item.path, item.layer) if isinstance(item, Entry) else (item, None)
            named = path, layer and layers.check(layer)
            self._removed.setdefault(folder_of(path), {})[named] = None
        for layer in {layer for _, layer in self.added}:
            layers.check(layer)
        if not isinstance(checkpoint or {}, Mapping):
            raise KeyTypeError("checkpoint must be a dict of names and bytes")
        self._checkpoints = dict(checked_pair(*pair) for pair in (checkpoint or {}).items())
        self.folders = {*(folder for folder, _ in self.added), *self._removed}

    def _remove(self, draft: Draft, now: int) -> None:
        in_folder: dict[str, list[Key]] = {}
        for key in sorted(draft.partitions, key=lambda key: self._layers.rank(key[1])):
            in_folder.setdefault(key[0], []).append(key)
        for folder, named in self._removed.items():
            keys = in_folder.get(folder, [])
            new = {(e.path, key) for key in keys for e in self.added.get(key, ())}
            chosen: dict[Key, dict[str, None]] = {}
            for path, layer in named:
                in_layer = (key for key in keys if layer in (None, key[1]))
                if live := [key for key in in_layer if path in draft.partitions[key].entries]:
                    # With no layer named, a copy that this batch adds is the last choice.
                    first = min(live, key=lambda key: (path, key) in new)
                    chosen.setdefault(first, {})[path] = None
            for key, paths in chosen.items():
                retire(draft.edit(key), paths, now + self._grace, by_plan=False)

    def apply(self, draft: Draft) -> None:
        now = time.time_ns()
        for key, entries in self.added.items():
            add(draft.edit(key), entries, now)
        if self._has_sources:
            draft.state[SOURCES] = True
        if self._removed:
            self._remove(draft, now)
        for name, value in self._checkpoints.items():
            draft.state.setdefault("checkpoints", {})[name] = base64.b64encode(value).decode()
