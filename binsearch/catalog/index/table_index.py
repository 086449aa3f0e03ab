"""The index half of a table: its entries, commits and plans."""

__lazy_modules__ = ["binsearch.catalog.index.submitting"]

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

from ..._runtime.messages import option
from ...errors import ArgumentError, KeyTypeError
from ..backends.forking import no_fork
from ..configuration.configured_table import ConfiguredTable
from ..model.batch import Batch
from ..model.bounds import may_hold, may_pass, ranges_of
from ..model.layers import Places
from ..model.names import folder_of, full_name, is_folder, is_slip_for, level_of
from ..model.partition import LAYER
from ..model.records import Entry, Plan, Time
from ..model.store import ONLY_KEYS, ONLY_STATE, Draft, Selection, TableStore, View
from ..model.times import (
    EARLIEST,
    EARLY,
    LATEST,
    clamped,
    is_whole,
    likely_unit,
    moment,
    spells_a_date,
)
from .planning import Planner
from .submitting import Submission, Submitter

Hook = Callable[[Draft], None]  # makes further changes in the same commit
IN_ORDER = itemgetter(1, 0, LAYER)
BY_HAND = "by_hand"  # in the state: some files may have columns that the schema lacks
WATCHED = "watched"  # in the state: some file was registered with no promise that it stays so


def entries_during(view: View, after: int = EARLIEST, before: int = LATEST) -> list[Entry]:
    found = [
        entry
        for partition in view.partitions.values()
        for entry in partition.entries.values()
        if entry[2] >= after and entry[1] <= before
    ]
    return sorted(found, key=IN_ORDER) if after <= before else []


def _copy(bounds: Mapping[str, Any] | None) -> dict[str, Any] | None:
    return None if bounds is None else {**bounds}


def _own_copies(entries: Iterable[Entry]) -> list[Entry]:
    """The bounds that are cached must not be the caller's to change."""
    return [
        e if e[7] is None is e[8] else Entry._make((*e[:7], _copy(e[7]), _copy(e[8]), *e[9:]))
        for e in entries
    ]


class TableIndex:
    def __init__(self, store: ConfiguredTable, given: Mapping[str, str]) -> None:
        self._configuration = store.configuration
        self._own_store, self._own_planner = store, Planner(store)
        self._given = given  # settings that the first commit stores
        self._had_files: bool | None = None
        self._submitter: Submitter | None = None

    @property
    def database(self) -> str:
        """The name of the table's database."""
        return self._own_store.names[0]

    @property
    def name(self) -> str:
        """The table's name."""
        return self._own_store.names[1]

    @property
    def _store(self) -> TableStore:
        self._configuration.check_open()
        return self._own_store

    @property
    def _places(self) -> Places:
        return self._own_store.current().places

    @property
    def _planner(self) -> Planner:
        self._configuration.check_open()
        return self._own_planner

    def _time_range(self, after: Time | None, before: Time | None) -> tuple[int, int]:
        for name, bound in ("after", after), ("before", before):
            unit = likely_unit(bound)
            is_doubtful = unit or spells_a_date(bound)
            if is_doubtful and not self._has_rows_before(EARLY) and self.folders():
                meant = f"counts {unit}" if unit else "spells a date"
                raise ArgumentError(
                    f"{option(name)} takes Unix nanoseconds, so {bound} is a time in 1970; if it "
                    f"{meant}, pass a date and time instead"
                )
        return (
            EARLIEST if after is None else moment(after, "after"),
            LATEST if before is None else moment(before, "before"),
        )

    def _has_rows_before(self, time: int) -> bool:
        return bool(entries_during(self._store.read(Selection(EARLIEST, time)), before=time))

    def _check_exists(self, only_if_mistyped: bool = False) -> None:
        """A reader may come before a table's first commit, so it is refused only a near name."""
        own, known = (self.database, self.name), self._configuration.table_names()
        meant = [names for names in known if all(map(is_slip_for, own, names))]
        if own not in known and (meant or not only_if_mistyped):
            raise ArgumentError(
                f"the catalog has no table {full_name(own)!r}; "
                f"it has {[*map(full_name, meant or known)]}"
            )

    def _batch(self, add: Any, remove: Any, checkpoint: Any = None) -> Batch:
        setup = self._own_store.current().setup
        return Batch(setup.layers, setup.grace, add, remove, checkpoint)

    def _remember(self, draft: Draft) -> None:
        """Files that were there before may be described by another time column than is given."""
        if self._given.keys() - draft.state.keys() and not self._had_files:
            for name, value in self._given.items():
                draft.state.setdefault(name, value)

    def _write(self, batches: Sequence[Batch], first: Hook | None = None) -> None:
        def apply(draft: Draft) -> None:
            (first or self._remember)(draft)
            for batch in batches:
                batch.apply(draft)
                if batch.added and not first and "schema" in draft.state:
                    draft.state[BY_HAND] = True

        if self._given and self._had_files is None:
            self._had_files = any(self._own_store.read(ONLY_KEYS).has_files.values())
        self._own_store.update(set().union(*(batch.folders for batch in batches)), apply)

    @property
    def _live_submitter(self) -> Submitter | None:
        """What a parent process submitted is the parent's to store."""
        submitter = self._submitter
        return submitter if submitter and submitter.process == os.getpid() else None

    def commit(
        self,
        add: Iterable[Entry] = (),
        remove: Iterable[Entry | str] = (),
        checkpoint: Mapping[str, bytes] | None = None,
    ) -> None:
        """Adds entries, then removes entries or paths, and sets checkpoints: all, or nothing.

        A path that is added again is replaced. Removed files are dropped after the grace period.
        """
        self._commit(self._batch(add, remove, checkpoint))

    def _commit(self, batch: Batch, first: Hook | None = None) -> None:
        self._configuration.check_open()
        if submitter := self._live_submitter:
            submitter.wait()
        self._write([batch], first)

    def submit(self, add: Iterable[Entry] = (), remove: Iterable[Entry | str] = ()) -> Submission:
        """`commit` in the background, in order. The future can also be awaited."""
        with no_fork, self._configuration.lock:
            self._configuration.check_open()
            submitter = self._submitter = self._live_submitter or Submitter(self._write)
            return submitter.submit(lambda: self._batch(add, remove))

    @property
    def checkpoints(self) -> dict[str, bytes]:
        """The last value that a commit gave each checkpoint."""
        return self._store.read(ONLY_STATE).checkpoints()

    def get(self, path: str, layer: str | None = None) -> Entry | None:
        """The entry of a path in that layer, or else in the first layer that has it."""
        layers = self._places.layers
        layer = layer and layers.check(layer)
        view = self._store.read(Selection(folders=[folder_of(path)]))
        found = (each.entries.get(path) for each in view.partitions.values())
        copies = _own_copies(entry for entry in found if entry and layer in (None, entry.layer))
        return min(copies, key=lambda entry: layers.rank(entry.layer or ""), default=None)

    def entries(self) -> list[Entry]:
        """Every live entry, in order of min_time."""
        return self.query()

    def folders(self) -> list[str]:
        """The hour folders that have live files, in any layer."""
        return sorted({key[0] for key, has in self._store.read(ONLY_KEYS).has_files.items() if has})

    def query(
        self,
        after: Time | None = None,
        before: Time | None = None,
        *,
        folder: str | None = None,
        level: int | None = None,
        where: Mapping[str, tuple[Any, Any]] | None = None,
    ) -> list[Entry]:
        """The entries that may hold such rows, in order of min_time. All bounds are inclusive.

        Args:
            after: The earliest time wanted.
            before: The latest time wanted.
            folder: An hour's folder or a day's, such as "date=2025-04-10".
            level: The number in the names of the files, as in "NAME.2.parquet".
            where: For some columns, the lowest and highest value wanted. None is no bound.
        """
        first, last = self._time_range(after, before)
        if level is not None and not is_whole(level):
            raise ArgumentError(f"level must be a whole number, not {level!r}")
        ranges = ranges_of(where or {})
        pruner = partial(may_pass, ranges) if ranges else None
        selection = Selection(clamped(first), clamped(last), pruner=pruner)
        if folder is not None:
            stem = str(folder).rstrip("/")
            if not stem.startswith("date="):
                raise ArgumentError(
                    f"folder must be like 'date=2025-04-10[/hour=14]', not {folder!r}"
                )
            hours = [stem, *(f"{stem}/hour={hour:02}" for hour in range(24))]
            selection = Selection(folders=list(filter(is_folder, hours)))
        view = self._store.read(selection)
        found = entries_during(view, first, last)
        for column in where or ():
            if not any(column in (entry.min or ()) for entry in found):
                self._check_column(column, view.state)
        if selection.folders is not None:
            found = [entry for entry in found if folder_of(entry.path) in selection.folders]
        if level is not None:
            found = [entry for entry in found if level_of(entry.path) == level]
        return _own_copies((e for e in found if may_hold(e, ranges)) if ranges else found)

    def _check_column(self, name: str, state: Mapping[str, Any]) -> None:
        """Raises if the table is known to lack the column. The index alone cannot know."""

    def locate(self, file: Entry | Plan) -> str:
        """The path or the URL at which an entry's file lies, or a plan's new file goes."""
        if not isinstance(file, (Entry, Plan)):
            raise KeyTypeError(f"locate takes an Entry or a Plan, not {type(file).__name__}")
        if file.path is None:
            raise ArgumentError("this plan makes no file")
        folder_of(file.path)
        if isinstance(file, Entry):
            return str(self._places.of(file))
        return str(self._places.to_change(self._places.at(file.layer, file.path)))

    def plan_merge(self, layer: str | None = None, level: int | None = None) -> Plan | None:
        """Leases two or more files of one folder and level that have waited that level's delay."""
        return self._planner.one("merge", layer, level)

    def plan_move(self, layer: str | None = None) -> Plan | None:
        """Leases a file that has outstayed its layer's TTL. From the last layer, it expires."""
        return self._planner.one("move", layer)

    def plan_drop(self, layer: str | None = None) -> Plan | None:
        """Leases the removed files of one folder whose grace period is over."""
        return self._planner.one("drop", layer)

    def renew(self, plan: Plan) -> None:
        """Starts the plan's lease anew. Raises ConflictError if the plan is lost."""
        self._planner.renew([plan], strictly=True)

    def finish(self, plan: Plan, result: Entry | None = None) -> None:
        """Swaps the plan's inputs for its result in one commit. A merge needs the result.

        Raises ConflictError, and changes nothing, if the inputs are no longer live.
        """
        self._planner.finish([(plan, result)], strictly=True)

    def release(self, plan: Plan) -> None:
        """Gives the plan up. Its new file, unless it was committed, is queued for deletion."""
        self._planner.release([plan])

    def __repr__(self) -> str:
        label = self._configuration.label
        return f"<binsearch.catalog.CatalogTable {self.database!r}.{self.name!r} in {label}>"
