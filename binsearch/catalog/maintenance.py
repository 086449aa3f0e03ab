"""maintain: leases plans, has their file work done, and commits the results."""

import os
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

from .._runtime.progress import Progress
from .._runtime.settings import thread_count
from .._storage.atomic import temporary_beside
from .._storage.bulk import delete
from .._storage.urls import Url
from ..errors import ConflictError, Error
from .index.table_index import TableIndex
from .model.layers import listing
from .model.processes import this_process
from .model.records import Entry, Plan, PlanKind
from .model.store import ONLY_STATE
from .model.times import SECOND
from .rows.journal import clear_up
from .rows.writing import MOST_THREADS, REMOTE_WRITERS, Job, copy_file, merge_files

PLANS_AT_ONCE = 32  # they share the commit that leases them
GATHERING_SECONDS = 0.25  # results that come within this time share a commit


def _unfinished_copies(paths: Sequence[str]) -> list[str]:
    """The temporary files that killed writers of these left in their folder."""
    if isinstance(paths[0], Url):  # where a killed upload leaves nothing
        return []
    folder = os.path.dirname(paths[0])
    stems = {os.path.basename(temporary_beside(path)).rsplit(".", 2)[0] for path in paths}
    names = (name for name in listing(folder) if name.endswith(".tmp"))
    return [os.path.join(folder, name) for name in names if name.rsplit(".", 2)[0] in stems]


def _result(plan: Plan, fields: dict[str, Any]) -> Entry | None:
    if not fields or not plan.path:
        return None
    first, last = min(e.min_time for e in plan.inputs), max(e.max_time for e in plan.inputs)
    return Entry(plan.path, first, last, writer_id=plan.inputs[0].writer_id, **fields)


class Maintenance:
    def __init__(
        self, table: TableIndex, executor: Executor, copier: Executor, progress: Progress
    ) -> None:
        self._table, self._progress = table, progress
        self._executor, self._copier = executor, copier
        self._planner = table._planner
        self.done: list[Plan] = []
        self.failures: list[Exception] = []
        self.held: dict[str, Plan] = {}  # a failed plan stays leased, or it would come up again
        self._running: dict[Future[dict[str, Any]], Plan] = {}

    def _target(self, plan: Plan) -> str:
        places = self._table._places
        return places.to_change(places.at(plan.layer, plan.path or ""))

    def _drop(self, plan: Plan) -> None:
        places = self._table._places
        paths = [places.to_change(places.of(entry)) for entry in plan.inputs]
        own = [path for path, entry in zip(paths, plan.inputs) if not entry.source]
        delete([*paths, *(_unfinished_copies(own) if own else ())])

    def _start(self, plan: Plan, state: dict[str, Any]) -> Future[dict[str, Any]]:
        table, future = self._table, Future[dict[str, Any]]()
        try:
            if plan.path:
                job = Job.of(table, state, plan.inputs, self._target(plan))
                is_copy = plan.kind == "move" and not (plan.inputs[0].source and "schema" in state)
                if is_copy:
                    return self._copier.submit(copy_file, job)
                return self._executor.submit(merge_files, job)
            if plan.kind == "drop":
                self._drop(plan)
            future.set_result({})
        except (Error, OSError) as error:
            future.set_exception(error)
        return future

    def _collect(self, futures: Iterable[Future[dict[str, Any]]]) -> None:
        results = []
        for future in futures:
            plan = self._running.pop(future)
            try:
                results.append((plan, _result(plan, future.result())))
            except Exception as error:
                with suppress(ConflictError):  # if another worker did it, its inputs may be gone
                    self._planner.renew([plan], strictly=True)
                    self.failures.append(error)
        for plan in self._planner.finish(results) if results else ():
            self.done.append(self.held.pop(plan.id))
            if plan.path:  # an executor may have run it again after a kill
                delete(_unfinished_copies([self._target(plan)]))
        self._progress(len(self.done), None)

    def _do_all(self, kind: PlanKind) -> None:
        for plans in self._planner.batches(kind, PLANS_AT_ONCE, this_process()):
            self.held |= {plan.id: plan for plan in plans}
            state = self._table._store.read(ONLY_STATE).state
            self._running = {self._start(plan, state): plan for plan in plans}
            interval, renewed = self._planner.setup.lease / SECOND / 3, time.monotonic()
            while self._running:
                self._collect(wait(self._running, min(GATHERING_SECONDS, interval)).done)
                if time.monotonic() > renewed + interval:
                    renewed = time.monotonic()
                    self._planner.renew(list(self.held.values()), strictly=False)

    def _give_up(self) -> None:
        for future in self._running:
            future.cancel()
        if self.held:
            self._planner.release(list(self.held.values()))
        self.held = {}

    def run(self) -> None:
        """A merge can make another due, so there is a round for each level and layer."""
        rounds = len(self._table._places.folders) + len(self._planner.setup.merge_levels)
        try:
            for _ in range(rounds):
                before = len(self.done)
                self._do_all("move")
                self._do_all("merge")
                if len(self.done) == before:
                    break
            self._give_up()
            clear_up(self._table)
            self._do_all("drop")
            self._planner.check_expiry()
        finally:
            with suppress(Error, OSError):  # the leases run out by themselves
                self._give_up()


def maintain(table: TableIndex, executor: Executor | None) -> list[Plan]:
    table._places.folder(None)  # there must be a root
    threads = ThreadPoolExecutor(min(thread_count(0), MOST_THREADS))  # none starts unless used
    copier = ThreadPoolExecutor(REMOTE_WRITERS) if table._places.layers.urls else threads
    with threads, copier, Progress("Maintaining", "plans") as progress:
        work = Maintenance(table, executor or threads, executor or copier, progress)
        work.run()
    if work.failures:
        work.failures[0].add_note(f"Plans done: {len(work.done)}; failed: {len(work.failures)}")
        raise work.failures[0]
    return work.done
