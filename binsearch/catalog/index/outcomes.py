"""What becomes of a leased plan: it is renewed, finished or given up."""

import time
from collections.abc import Callable, Sequence

from ...errors import ArgumentError, ConflictError, KeyTypeError
from ..configuration.configured_table import ConfiguredTable
from ..configuration.setup import Policy
from ..model import batch
from ..model.checks import checked
from ..model.layers import Places
from ..model.leases import can_finish, is_held, leased_paths
from ..model.names import folder_of
from ..model.partition import Key, Lease, Partition, Retired
from ..model.records import Entry, Plan
from ..model.store import Draft


def _key_of(plan: Plan) -> Key:
    if not isinstance(plan, Plan):
        raise KeyTypeError(f"expected a Plan, not {type(plan).__name__}")
    return folder_of(plan.inputs[0].path), plan.inputs[0].layer or ""


def abandon(draft: Draft, folder: str, path: str | None, layer: str | None, now: int) -> None:
    """Queues what a worker may have written for deletion, unless it was committed."""
    if path and layer:
        target = draft.edit((folder, layer))
        if path not in target.entries and path not in target.retired:
            target.do("retire", [Retired(Entry(path, 0, 0, 0, 0, layer, now), now, True)])


def _lease_of(plan: Plan, partition: Partition) -> Lease:
    lease = partition.leases.get(plan.id)
    if not lease:
        raise ConflictError(
            f"the {plan.kind} plan {plan.id} was finished or released before, or its lease ran "
            "out; nothing was changed"
        )
    is_same = plan.kind == "drop" or all(partition.entries.get(e.path) == e for e in plan.inputs)
    if not is_same or not can_finish(lease, partition):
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


class Outcomes:
    """Each call is one commit. A plan that is lost is left out, or `strictly` fails the call."""

    def __init__(self, store: ConfiguredTable) -> None:
        self._store = store

    @property
    def _places(self) -> Places:
        return self._store.binding.places

    @property
    def policy(self) -> Policy:
        return self._store.binding.setup.policy

    def _has_outstayed(self, entry: Entry, now: int) -> bool:
        ttl = self._places.layers.ttls.get(entry.layer or "")
        return bool(ttl and entry.chunk_time + ttl <= now)

    def _expires(self, entry: Entry, now: int) -> bool:
        is_due = self._has_outstayed(entry, now)
        return is_due and not self._places.layers.following(entry.layer or "")

    def _each(
        self,
        plans: Sequence[Plan],
        change: Callable[[Draft, Partition, Plan], None],
        strictly: bool,
    ) -> list[Plan]:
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
            if not is_held(lease, now) and not leased_paths(partition, now).isdisjoint(lease.paths):
                raise ConflictError(f"the lease on plan {plan.id} ran out, and went to another")
            partition.do("lease", [(plan.id, lease._replace(until=now + self.policy.lease))])

        self._each(plans, extend, strictly)

    def finish(
        self, results: Sequence[tuple[Plan, Entry | None]], strictly: bool = False
    ) -> list[Plan]:
        made = [_new_entries(plan, result) for plan, result in results]
        entries = {plan.id: each for (plan, _), each in zip(results, made)}

        def swap(draft: Draft, partition: Partition, plan: Plan) -> None:
            now, lease = time.time_ns(), _lease_of(plan, partition)
            if lease.kind == "move" and not lease.path:
                is_confirmed = self._store.binding.setup.is_confirmed
                if not (is_confirmed and self._expires(plan.inputs[0], now)):
                    raise ConflictError(
                        f"the file of plan {plan.id} no longer expires, as the catalog's layers "
                        "have changed; nothing was changed"
                    )
            if lease.layer and lease.path:
                batch.add(draft.edit((partition.key[0], lease.layer)), entries[plan.id], now)
            partition.do("lease", [(plan.id, None)])
            if lease.kind == "drop":
                partition.do("forget", lease.paths)
            else:
                batch.retire(partition, lease.paths, now + self.policy.grace, by_plan=True)

        return self._each([plan for plan, _ in results], swap, strictly)

    def release(self, plans: Sequence[Plan]) -> None:
        def give_up(draft: Draft, partition: Partition, plan: Plan) -> None:
            partition.do("lease", [(plan.id, None)] * (plan.id in partition.leases))
            abandon(draft, partition.key[0], plan.path, plan.layer, time.time_ns())

        self._each(plans, give_up, strictly=True)
