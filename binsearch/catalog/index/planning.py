"""Chooses merges, moves and drops, leases them, and commits what becomes of them."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched, islice

from ...errors import ArgumentError, ConflictError, KeyTypeError
from ..configuration.configured_table import ConfiguredTable
from ..configuration.guards import check_only_index, check_owned
from ..configuration.setup import Setup
from ..model.batch import SOURCES, abandon, add, checked, retire
from ..model.bounds import changed_among
from ..model.names import FOLDER_LENGTH, LEVELLED, folder_of, new_path
from ..model.partition import Key, Lease, Partition
from ..model.records import Entry, Plan, PlanKind
from ..model.store import ONLY_KEYS, ONLY_STATE, Draft, Selection
from ..model.times import is_whole

FOLDERS_AT_ONCE = 64
type Change = Callable[[Draft, Partition, Plan], None]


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


def _key_of(plan: Plan) -> Key:
    if not isinstance(plan, Plan):
        raise KeyTypeError(f"expected a Plan, not {type(plan).__name__}")
    return folder_of(plan.inputs[0].path), plan.inputs[0].layer or ""


def _lease_of(plan: Plan, partition: Partition) -> Lease:
    lease = partition.leases.get(plan.id)
    if not lease:
        raise ConflictError(
            f"the {plan.kind} plan {plan.id} was finished or released before, or its lease ran "
            "out; nothing was changed"
        )
    is_same = plan.kind == "drop" or all(partition.entries.get(e.path) == e for e in plan.inputs)
    if not is_same or not partition.can_finish(lease):
        raise ConflictError(
            f"the inputs of the {plan.kind} plan {plan.id} are no longer live, as another worker "
            "or commit came first; nothing was changed"
        )
    return lease


def _new_entries(plan: Plan, result: Entry | None) -> list[Entry]:
    _key_of(plan)
    if plan.path is None or plan.layer is None:
        if result is not None:
            raise ArgumentError("this plan makes no file, so it takes no result")
        return []
    if result is None and plan.kind == "merge":
        raise ArgumentError("finishing a merge needs the Entry of the merged file")
    if result is None:
        result = plan.inputs[0]._replace(
            path=plan.path, layer=None, chunk_time=None, source=None, source_mtime=None
        )
    entries = checked([result], plan.layer, time.time_ns())
    if (entries[0].path, entries[0].layer) != (plan.path, plan.layer):
        raise ArgumentError(f"the plan's result must be {plan.path!r} in {plan.layer!r}")
    return entries


class Planner:
    def __init__(self, store: ConfiguredTable) -> None:
        self._store = store
        self._resume_at: dict[str, str] = {}
        self._checked: Setup | None = None

    @property
    def setup(self) -> Setup:
        return self._store.binding.setup

    def _has_outstayed(self, entry: Entry, now: int) -> bool:
        ttl = self.setup.layers.ttls.get(entry.layer or "")
        return bool(ttl and entry.chunk_time + ttl <= now)

    def _expires(self, entry: Entry, now: int) -> bool:
        is_due = self._has_outstayed(entry, now)
        return is_due and not self.setup.layers.following(entry.layer or "")

    def _merges(
        self, partition: Partition, free: list[Entry], now: int, level: int | None
    ) -> Iterator[Plan]:
        groups: dict[tuple[int, str], list[Entry]] = {}
        for entry in free:
            if named := LEVELLED.search(entry.path):
                groups.setdefault((int(named[1]), named[2]), []).append(entry)
        folder, layer = partition.key
        for (own, suffix), files in sorted(groups.items()):
            if level in (None, own) and 1 <= own <= len(self.setup.merge_levels):
                delay, max_bytes = self.setup.merge_levels[own - 1]
                ready = [entry for entry in files if not delay or entry.chunk_time + delay <= now]
                for pack in _packs(ready, max_bytes) if ready else ():
                    yield _plan("merge", pack, new_path(folder, f"{own + 1}.{suffix}"), layer)

    def _moves(self, partition: Partition, free: list[Entry], now: int) -> Iterator[Plan]:
        """The copy has a new name, so that two workers with one input never share an output."""
        (folder, layer), layers = partition.key, self.setup.layers
        for entry in free:
            if self._has_outstayed(entry, now):
                target = layers.following(layer)
                named = LEVELLED.search(entry.path)
                ending = named[0][1:] if named else entry.path[FOLDER_LENGTH + 1 :][-100:]
                yield _plan("move", [entry], target and new_path(folder, ending), target)

    def _unchanged(self, entries: list[Entry]) -> list[Entry]:
        changed = changed_among(entries, self._store.binding.places)
        return [entry for entry in entries if entry not in changed] if changed else entries

    def _drops(self, partition: Partition, busy: set[str], now: int) -> Iterator[Plan]:
        places = self._store.binding.places
        due = [
            entry
            for entry, time, _ in partition.retired.values()
            if time <= now
            and entry.managed
            and entry.path not in busy
            and (not entry.source or places.may_change(entry.source))
        ]
        if due := self._unchanged(due):
            yield _plan("drop", due, None, partition.key[1])

    def due(
        self, kind: PlanKind, partition: Partition, now: int, level: int | None = None
    ) -> Iterator[Plan]:
        busy = partition.leased_paths(now)
        if kind == "drop":
            return self._drops(partition, busy, now)
        free = [e for e in partition.entries.values() if e.managed and e.path not in busy]
        free = self._unchanged(free)
        if not self.setup.is_confirmed:  # nor may a merge start their TTL anew
            free = [entry for entry in free if not self._expires(entry, now)]
        if kind == "move":
            return self._moves(partition, free, now)
        return self._merges(partition, free, now, level)

    def check_expiry(self) -> None:
        """Says so if files would expire, but for settings that nobody has confirmed."""
        setup, now = self.setup, time.time_ns()
        if setup.is_confirmed or not any(setup.layers.ttls.values()):
            return
        entries = (entry for each in self.partitions() for entry in each.entries.values())
        if count := sum(entry.managed and self._expires(entry, now) for entry in entries):
            raise ArgumentError(
                f"{count} files would expire, but the table is older than the catalog's stored "
                f"settings, so no TTL is trusted yet. This opener has the layers {setup.layers}. "
                "Give the right ones to configure once"
            )

    def _lapsed(self, partition: Partition, now: int) -> list[str]:
        """A late worker may still finish, until another has or the grace period is over too."""
        return [
            id
            for id, lease in partition.leases.items()
            if not lease.is_held(now)
            and (
                lease.kind == "drop"
                or now < lease.until  # so its holder is dead
                or now >= lease.until + self.setup.grace
                or not partition.can_finish(lease)
            )
        ]

    def _file_of(self, entry: Entry) -> str:
        if entry.source or self.setup.layers.roots:
            return os.path.normpath(self._store.binding.places.of(entry))
        return f"{entry.layer}/{entry.path}"

    def partitions(self, first: str = "") -> Iterator[Partition]:
        """All of them, a few at a time, from one folder round to the one before it."""
        keys = self._store.read(ONLY_KEYS).has_files
        for layer in {layer for _, layer in keys}:
            self.setup.layers.check(layer)
        folders = {folder for folder, _ in keys}
        ordered = sorted(folders, key=lambda folder: (folder < first, folder))
        for some in batched(ordered, FOLDERS_AT_ONCE, strict=False):
            view, rank = self._store.read(Selection(folders=some)), self.setup.layers.rank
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

    def _with_work(self, kind: PlanKind, layer: str | None, level: int | None) -> Iterator[Key]:
        lapsed_in = None  # a lapsed move leaves its output in a later layer of that folder
        for partition in self.partitions(self._resume_at.get(kind, "")):
            now, key = time.time_ns(), partition.key
            if kind == "drop" and self._lapsed(partition, now):
                lapsed_in = key[0]
            if layer in (None, key[1]) and (
                lapsed_in == key[0] or any(self.due(kind, partition, now, level))
            ):
                yield key

    def batches(
        self,
        kind: PlanKind,
        most: int,
        holder: str = "",
        layer: str | None = None,
        level: int | None = None,
    ) -> Iterator[list[Plan]]:
        """Each batch is leased as it is asked for."""

        def claim(draft: Draft) -> list[Plan]:
            now, plans = time.time_ns(), list[Plan]()
            for partition in map(draft.edit, keys if kind == "drop" else ()):
                for id in self._lapsed(partition, now):
                    lapsed = partition.leases[id]
                    partition.do("lease", [(id, None)])
                    abandon(draft, lapsed.path, lapsed.layer, now)
                retired = (each.entry for each in partition.retired.values() if spared)
                partition.do("forget", [e.path for e in retired if self._file_of(e) in spared])
            until = now + self.setup.lease
            for partition in map(draft.edit, keys):
                for plan in list(islice(self.due(kind, partition, now, level), most - len(plans))):
                    paths = [entry.path for entry in plan.inputs]
                    lease = Lease(kind, paths, plan.path, plan.layer, until, holder)
                    partition.do("lease", [(plan.id, lease)])
                    plans.append(plan)
            return plans

        if kind == "move":
            self._store.read(ONLY_STATE)  # which brings the TTLs up to date
            if not any(self.setup.layers.ttls.values()):
                return
        candidates = self._with_work(kind, layer, level)
        while keys := list(islice(candidates, most)):
            self._resume_at[kind] = keys[-1][0]
            setup, places, _ = self._store.binding
            check_owned(setup)
            if not setup.is_confirmed and setup is not self._checked:
                check_only_index(places, self._store)
                self._checked = setup
            spared = set[str]()  # live files, which may also be those of retired entries
            if kind == "drop" and self._store.read(ONLY_STATE).state.get(SOURCES):
                spared = set(map(self._file_of, self._store.read(Selection()).entries()))
            while plans := self._store.update({folder for folder, _ in keys}, claim):
                yield plans
                if len(plans) < most:
                    break

    def one(self, kind: PlanKind, layer: str | None, level: int | None = None) -> Plan | None:
        if layer is not None:
            self._store.current().places.layers.check(layer)
        if level is not None and not (is_whole(level) and level >= 1):
            raise ArgumentError(f"levels count from 1, so there is no level {level!r}")
        plan = next((plans[0] for plans in self.batches(kind, 1, "", layer, level)), None)
        if kind == "move" and not plan:
            self.check_expiry()
        return plan

    def _each(self, plans: Sequence[Plan], change: Change, strictly: bool) -> list[Plan]:
        """One commit. A plan that is lost is left out, or `strictly` fails the call."""

        def change_all(draft: Draft) -> list[Plan]:
            changed = []
            for plan in plans:
                try:
                    change(draft, draft.edit(_key_of(plan)), plan)
                    changed.append(plan)
                except ConflictError:
                    if strictly:
                        raise
            return changed

        return self._store.update({_key_of(plan)[0] for plan in plans}, change_all)

    def renew(self, plans: Sequence[Plan], strictly: bool) -> None:
        def extend(_: Draft, partition: Partition, plan: Plan) -> None:
            now, lease = time.time_ns(), _lease_of(plan, partition)
            if not lease.is_held(now) and not partition.leased_paths(now).isdisjoint(lease.paths):
                raise ConflictError(f"the lease on plan {plan.id} ran out, and went to another")
            partition.do("lease", [(plan.id, lease._replace(until=now + self.setup.lease))])

        self._each(plans, extend, strictly)

    def finish(
        self, results: Sequence[tuple[Plan, Entry | None]], strictly: bool = False
    ) -> list[Plan]:
        entries = {id(plan): _new_entries(plan, result) for plan, result in results}

        def swap(draft: Draft, partition: Partition, plan: Plan) -> None:
            now, lease = time.time_ns(), _lease_of(plan, partition)
            is_expiry = lease.kind == "move" and not lease.path
            if is_expiry and not (self.setup.is_confirmed and self._expires(plan.inputs[0], now)):
                raise ConflictError(
                    f"the file of plan {plan.id} no longer expires, as the catalog's layers "
                    "have changed; nothing was changed"
                )
            if lease.layer and lease.path:
                add(draft.edit((partition.key[0], lease.layer)), entries[id(plan)], now)
            partition.do("lease", [(plan.id, None)])
            if lease.kind == "drop":
                partition.do("forget", lease.paths)
            else:
                retire(partition, lease.paths, now + self.setup.grace, by_plan=True)

        return self._each([plan for plan, _ in results], swap, strictly)

    def release(self, plans: Sequence[Plan]) -> None:
        def give_up(draft: Draft, partition: Partition, plan: Plan) -> None:
            partition.do("lease", [(plan.id, None)] * (plan.id in partition.leases))
            abandon(draft, plan.path, plan.layer, time.time_ns())

        self._each(plans, give_up, strictly=True)
