"""delete: drops or rewrites the files that hold some rows, in one commit.

The commit stands only if each of those files is still live. A merge that came first makes it start
again, and one that is under way then finds an input gone. So a deleted row never comes back.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ..._columns.types import Array
from ..._runtime.parallel import in_order
from ..._runtime.progress import Progress
from ..._runtime.settings import thread_count
from ..._storage.bulk import delete as delete_files
from ...errors import FileChangedError, StaleIndex
from ..index.table_index import TableIndex
from ..model.batch import retire
from ..model.bounds import changed_among
from ..model.names import folder_of, level_of, new_path
from ..model.partition import Retired
from ..model.records import Entry
from ..model.store import Draft
from ..model.times import LATEST
from .choosing import Chosen, ChosenByKeys, Wanted, persistently
from .data_files import Listed, opened, waiting_threads
from .journal import Journal, journal_of
from .writing import MOST_THREADS, Job, merge_files


class Found(NamedTuple):
    """The rows to delete in one file."""

    total: int
    rows: Array | None = None  # unless they are all, or none
    suffix: str = ""


class Deletion:
    """What it has found and written for a file serves again when it has to start anew."""

    def __init__(self, table: TableIndex, times: tuple[int, int], wanted: Wanted | None) -> None:
        self._table, self._times, self._wanted = table, times, wanted
        self._found: dict[Entry, Found] = {}
        self._successors: dict[Entry, Entry] = {}
        self._targets: dict[str, str] = {}  # by the paths of all that it began to write
        self.journals: dict[str, Journal] = {}

    def _check_unchanged(self, entries: Sequence[Entry]) -> None:
        for entry in changed_among(entries, self._table._places):
            raise FileChangedError(
                f"{entry.source!r} changed after it was registered; register it again"
            )

    def _search(self, chosen: Chosen, at: int) -> Found:
        entry, period = chosen.entries[at], chosen.period
        is_inside = not period or (chosen.is_described and period.covers(*entry[1:3]))
        if is_inside and not self._wanted and entry.row_count:
            return Found(entry.row_count)
        condition = chosen.condition(slice(at, at + 1))
        with opened(Listed.of(self._table._places, entry)) as file:
            if not condition:
                return Found(file.rows)
            parts = [rows for rows, _ in file.matches(condition, chosen.columns.schema)]
        count = sum(map(len, parts))
        return Found(count, np.concatenate(parts) if 0 < count < file.rows else None, file.suffix)

    def _find(self, chosen: Chosen) -> None:
        new = [at for at, entry in enumerate(chosen.entries) if entry not in self._found]
        files = (Listed.of(self._table._places, chosen.entries[at]) for at in new)
        found = in_order(lambda at: self._search(chosen, at), new, waiting_threads(files, 0))
        with Progress("Searching", "files") as progress:
            for done, (at, own) in enumerate(zip(new, found), 1):
                self._found[chosen.entries[at]] = own
                progress(done, len(new))

    def _note(self, entries: Sequence[Entry]) -> dict[Entry, str]:
        """A new path for each, in its own folder, layer and level."""
        paths = {
            entry: new_path(
                folder_of(entry.path), f"{level_of(entry.path) or 1}.{self._found[entry].suffix}"
            )
            for entry in entries
        }
        for layer in {entry.layer or "" for entry in entries}:
            journal = self.journals.setdefault(layer, journal_of(self._table, layer))
            own = [path for entry, path in paths.items() if entry.layer == layer]
            self._targets.update(zip(own, journal.note(own)))
        return paths

    def _rewrite(self, chosen: Chosen, entries: Sequence[Entry]) -> None:
        paths, timed = self._note(entries), chosen.columns.roles.described
        layouts: dict[Any, Any] = {}

        def rewrite(entry: Entry) -> None:
            job = Job.of(
                self._table, chosen.columns.view.state, [entry], self._targets[paths[entry]]
            )
            fields = merge_files(job._replace(left_out=self._found[entry].rows, layouts=layouts))
            self._successors[entry] = entry._replace(  # its TTL runs on
                path=paths[entry],
                min_time=fields["min"].get(timed, entry.min_time),
                max_time=fields["max"].get(timed, entry.max_time),
                source=None,
                source_mtime=None,
                managed=True,
                **fields,
            )

        is_remote = any(journal.is_remote for journal in self.journals.values())
        threads = min(thread_count(0), MOST_THREADS) * (1 + 2 * is_remote)
        with Progress("Rewriting", "files") as progress:
            for done, _ in enumerate(in_order(rewrite, entries, threads), 1):
                progress(done, len(entries))

    def _commit(self, touched: Sequence[Entry]) -> None:
        grace = self._table._configuration.current().grace

        def retire_all(draft: Draft) -> None:
            for entry in touched:
                partition = draft.edit((folder_of(entry.path), entry.layer or ""))
                if partition.entries.get(entry.path) != entry:
                    raise StaleIndex
                retire(partition, [entry.path], time.time_ns() + grace, by_plan=True)
                if not entry.managed:  # remembered, or `register` would bring its rows back
                    own = entry._replace(min=None, max=None)
                    partition.do("retire", [Retired(own, LATEST, by_plan=True)])

        successors = [self._successors[entry] for entry in touched if entry in self._successors]
        batch = self._table._batch(successors, ())
        batch.folders.update(folder_of(entry.path) for entry in touched)
        self._check_unchanged(touched)
        for journal in self.journals.values():
            journal.confirm()
        self._table._commit(batch, retire_all)
        unused = self._targets.keys() - {entry.path for entry in successors}
        delete_files(map(self._targets.__getitem__, unused), OSError)

    def attempt(self, thorough: bool) -> int:
        table, wanted = self._table, self._wanted
        chosen = (
            ChosenByKeys(table, wanted, *self._times, thorough)
            if wanted
            else Chosen.during(table, *self._times, thorough)
        )
        self._check_unchanged([entry for entry in chosen.entries if entry.min_time is None])
        self._find(chosen)
        touched = [entry for entry in chosen.entries if self._found[entry].total]
        in_part = (entry for entry in touched if self._found[entry].rows is not None)
        self._rewrite(chosen, [entry for entry in in_part if entry not in self._successors])
        if touched or self._targets:
            self._commit(touched)
        return sum(self._found[entry].total for entry in touched)


def delete(table: TableIndex, times: tuple[int, int], column: Any, keys: Any) -> int:
    table._places.folder(None)  # there must be a root
    deletion = Deletion(table, times, None if column is None else Wanted.of(column, keys))
    count = None
    try:
        while count is None:
            with suppress(StaleIndex):
                count = persistently(table, deletion.attempt)
    except BaseException as error:
        for journal in deletion.journals.values():
            journal.give_up(error)
        raise
    for journal in deletion.journals.values():
        journal.close()
    return count
