"""One commit's additions, removals and checkpoints: checked first, and then applied to a draft."""

import base64
import time
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby, islice
from operator import attrgetter, itemgetter
from typing import Any

from ...errors import ConflictError, KeyTypeError
from .checks import checked, checked_pair
from .layers import Layers
from .names import folder_of, hour_folder
from .partition import LAYER, Key, Partition, Retired
from .records import Entry
from .store import Draft

SOURCES = "sources"  # in the state: some entry names its file, so two may name the same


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
