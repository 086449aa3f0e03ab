"""Chooses merges, moves and drops, leases them, and commits their results."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ..errors import ArgumentError, ConflictError, KeyTypeError
from . import _batch
from ._checks import checked
from ._layers import Places
from ._leases import can_finish, is_held, leased_paths
from ._names import FOLDER_LENGTH, LEVELLED, folder_of, new_path
from ._partition import Key, Lease, Partition, Retired
from ._records import Entry, MergeLevel, Plan, PlanKind
from ._store import ONLY_KEYS, Draft, TableStore, Want
from ._times import is_whole, span

FOLDERS_AT_ONCE = 64
MIB = 1 << 20
DEFAULT_LEVELS = [(10, 100 * MIB), (100, 400 * MIB), (1000, 4000 * MIB), (4200, 4000 * MIB)]


class Policy(NamedTuple):
    """Times are in nanoseconds."""

    levels: Sequence[tuple[int, int]]
    grace: int
    lease: int

    @classmethod
    def of(cls, merge_levels: Iterable[Any] | None, grace: Any, lease: Any) -> "Policy":
        given = [
            MergeLevel(*each) for each in (DEFAULT_LEVELS if merge_levels is None else merge_levels)
        ]
        if not all(is_whole(each.max_bytes) and each.max_bytes > 0 for each in given):
            raise ArgumentError("a merge level's max_bytes must be a whole number from 1 up")
        levels = [(span(each.delay, "a level's delay"), int(each.max_bytes)) for each in given]
        if not span(lease, "lease"):
            raise ArgumentError("lease must be longer than 0")
        return cls(levels, span(grace, "grace"), span(lease, "lease"))


def _packs(files: list[Entry], max_bytes: int) -> Iterator[list[Entry]]:
    """Groups of two or more that fit the cap, with files that are near in time together."""
    waiting = sorted(files, key=lambda entry: (entry.min_time, entry.chunk_time, entry.path))
    smallest = min(entry.size_bytes for entry in files)
    waiting = [entry for entry in waiting if entry.size_bytes + smallest <= max_bytes]
    while len(waiting) > 1:
        pack, rest, room = [], [], max_bytes
        for entry in waiting:
            if entry.size_bytes <= room:
                pack.append(entry)
                room -= entry.size_bytes
            else:
                rest.append(entry)
        waiting = rest
        if len(pack) > 1:
            yield pack


def _plan(kind: PlanKind, inputs: Iterable[Entry], path: str | None, layer: str | None) -> Plan:
    return Plan(os.urandom(16).hex(), tuple(inputs), path, layer, kind)


def _home(plan: Plan) -> Key:
    if not isinstance(plan, Plan):
        raise KeyTypeError(f"expected a Plan, not {type(plan).__name__}")
    return folder_of(plan.inputs[0].path), plan.inputs[0].layer or ""


def _abandon(draft: Draft, folder: str, path: str | None, layer: str | None, now: int) -> None:
    """Queues what a worker may have written for deletion, unless it was committed."""
    if path and layer:
        target = draft.edit((folder, layer))
        if path not in target.entries and path not in target.retired:
            target.do("retire", [Retired(Entry(path, 0, 0, 0, 0, layer, now), now, True)])


class Planner:
    def __init__(self, store: TableStore, places: Places, policy: Policy) -> None:
        self._store, self._places, self._policy = store, places, policy
        self._resume_at: dict[str, str] = {}

    def _merges(
        self, partition: Partition, free: list[Entry], now: int, level: int | None
    ) -> Iterator[Plan]:
        groups: dict[tuple[int, str], list[Entry]] = {}
        for entry in free:
            if named := LEVELLED.search(entry.path):
                groups.setdefault((int(named[1]), named[2]), []).append(entry)
        folder, layer = partition.key
        for (own, suffix), files in sorted(groups.items()):
            if level in (None, own) and 1 <= own <= len(self._policy.levels):
                delay, max_bytes = self._policy.levels[own - 1]
                ready = [entry for entry in files if not delay or entry.chunk_time + delay <= now]
                for pack in _packs(ready, max_bytes) if ready else ():
                    yield _plan("merge", pack, new_path(folder, f"{own + 1}.{suffix}"), layer)

    def _moves(self, partition: Partition, free: list[Entry], now: int) -> Iterator[Plan]:
        """The copy has a new name, so that two workers with one input never share an output."""
        (folder, layer), layers = partition.key, self._places.layers
        ttl = layers.ttls.get(layer)
        for entry in free:
            if ttl and entry.chunk_time + ttl <= now:
                target = layers.following(layer)
                named = LEVELLED.search(entry.path)
                ending = named[0][1:] if named else entry.path[FOLDER_LENGTH + 1 :][-100:]
                yield _plan("move", [entry], target and new_path(folder, ending), target)

    def _drops(self, partition: Partition, busy: set[str], now: int) -> Iterator[Plan]:
        due = [
            entry
            for entry, time, _ in partition.retired.values()
            if time <= now
            and entry.path not in busy
            and (not entry.source or self._places.may_change(entry.source))
        ]
        if due:
            yield _plan("drop", due, None, partition.key[1])

    def due(
        self, kind: PlanKind, partition: Partition, now: int, level: int | None = None
    ) -> Iterator[Plan]:
        busy = leased_paths(partition, now)
        if kind == "drop":
            return self._drops(partition, busy, now)
        free = [e for e in partition.entries.values() if e.managed and e.path not in busy]
        if kind == "move":
            return self._moves(partition, free, now)
        return self._merges(partition, free, now, level)

    def _lapsed(self, partition: Partition, now: int) -> list[str]:
        """A late worker may still finish, until another has or the grace period is over too."""
        return [
            id
            for id, lease in partition.leases.items()
            if not is_held(lease, now)
            and (
                lease.kind == "drop"
                or now < lease.until  # so its holder is dead
                or now >= lease.until + self._policy.grace
                or not can_finish(lease, partition)
            )
        ]

    def _claim(self, key: Key, kind: PlanKind, level: int | None, holder: str) -> Plan | None:
        def claim(draft: Draft) -> Plan | None:
            now, partition = time.time_ns(), draft.edit(key)
            for id in self._lapsed(partition, now) if kind == "drop" else ():
                lapsed = partition.leases[id]
                partition.do("lease", [(id, None)])
                _abandon(draft, key[0], lapsed.path, lapsed.layer, now)
            plan = next(self.due(kind, partition, now, level), None)
            if plan:
                paths = [entry.path for entry in plan.inputs]
                until = now + self._policy.lease
                partition.do("lease", [(plan.id, Lease(kind, paths, *plan[2:4], until, holder))])
            return plan

        return self._store.update([key[0]], claim)

    def partitions(self, first: str = "") -> Iterator[Partition]:
        """All of them, a few at a time, from one folder round to the one before it."""
        folders = {folder for folder, _ in self._store.read(ONLY_KEYS).has_files}
        ordered = sorted(folders, key=lambda folder: (folder < first, folder))
        for start in range(0, len(ordered), FOLDERS_AT_ONCE):
            view = self._store.read(Want(folders=ordered[start : start + FOLDERS_AT_ONCE]))
            rank = self._places.layers.rank
            for key in sorted(view.partitions, key=lambda k: (k[0] < first, k[0], rank(k[1]))):
                yield view.partitions[key]

    def waiting(self) -> Iterator[Plan]:
        """What could be leased now, without leasing it."""
        for partition in self.partitions():
            now = time.time_ns()
            moves = list(self.due("move", partition, now))
            staying = partition.copy()
            for plan in moves:
                del staying.entries[plan.inputs[0].path]
            yield from [*moves, *self.due("merge", staying, now), *self.due("drop", staying, now)]

    def plans(
        self, kind: PlanKind, layer: str | None = None, level: int | None = None, holder: str = ""
    ) -> Iterator[Plan]:
        """Each is leased as it is asked for."""
        if layer is not None:
            self._places.layers.check(layer)
        if level is not None and not (is_whole(level) and level >= 1):
            raise ArgumentError(f"levels count from 1, so there is no level {level!r}")
        if kind == "move" and not any(self._places.layers.ttls.values()):
            return
        lapsed_in = None
        for partition in self.partitions(self._resume_at.get(kind, "")):
            now, key = time.time_ns(), partition.key
            has_lapsed = kind == "drop" and self._lapsed(partition, now)
            if layer in (None, key[1]) and (
                has_lapsed or lapsed_in == key[0] or any(self.due(kind, partition, now, level))
            ):
                lapsed_in = key[0] if has_lapsed else lapsed_in  # a move's output is further on
                while plan := self._claim(key, kind, level, holder):
                    self._resume_at[kind] = key[0]
                    yield plan

    def _with_lease(self, plan: Plan, change: Callable[[Draft, Partition, Lease], None]) -> None:
        key = _home(plan)

        def checked_change(draft: Draft) -> None:
            partition = draft.edit(key)
            lease = partition.leases.get(plan.id)
            if not lease:
                raise ConflictError(
                    f"the {plan.kind} plan {plan.id} was finished or released before, or its "
                    "lease ran out; nothing was changed"
                )
            is_same = plan.kind == "drop" or all(
                partition.entries.get(entry.path) == entry for entry in plan.inputs
            )
            if not is_same or not can_finish(lease, partition):
                raise ConflictError(
                    f"the inputs of the {plan.kind} plan {plan.id} are no longer live, as another "
                    "worker or commit came first; nothing was changed"
                )
            change(draft, partition, lease)

        self._store.update([key[0]], checked_change)

    def renew(self, plan: Plan) -> None:
        def extend(_: Draft, partition: Partition, lease: Lease) -> None:
            now = time.time_ns()
            if not is_held(lease, now) and not leased_paths(partition, now).isdisjoint(lease.paths):
                raise ConflictError(f"the lease on plan {plan.id} ran out, and went to another")
            partition.do("lease", [(plan.id, lease._replace(until=now + self._policy.lease))])

        self._with_lease(plan, extend)

    def _result(self, plan: Plan, result: Entry | None) -> list[Entry]:
        _home(plan)
        if plan.path is None or plan.layer is None:
            if result is not None:
                raise ArgumentError("this plan makes no file, so it takes no result")
            return []
        if result is None and plan.kind == "merge":
            raise ArgumentError("finishing a merge needs the Entry of the merged file")
        if result is None:
            result = plan.inputs[0]._replace(
                path=plan.path, layer=None, chunk_time=None, source=None
            )
        entries = checked([result], plan.layer, time.time_ns())
        if (entries[0].path, entries[0].layer) != (plan.path, plan.layer):
            raise ArgumentError(f"the plan's result must be {plan.path!r} in {plan.layer!r}")
        return entries

    def finish(self, plan: Plan, result: Entry | None) -> None:
        entries = self._result(plan, result)

        def swap(draft: Draft, partition: Partition, lease: Lease) -> None:
            now = time.time_ns()
            partition.do("lease", [(plan.id, None)])
            if lease.kind == "drop":
                partition.do("forget", lease.paths)
                return
            _batch.retire(partition, lease.paths, now + self._policy.grace, by_plan=True)
            if lease.layer:
                _batch.add(draft.edit((partition.key[0], lease.layer)), entries, now)

        self._with_lease(plan, swap)

    def release(self, plan: Plan) -> None:
        key = _home(plan)

        def give_up(draft: Draft) -> None:
            if plan.id in draft.edit(key).leases:
                draft.edit(key).do("lease", [(plan.id, None)])
            _abandon(draft, key[0], plan.path, plan.layer, time.time_ns())

        self._store.update([key[0]], give_up)
