"""The files that an append is writing, listed so that `maintain` can clear up after a kill."""

import json
import os
import threading
import time
from contextlib import suppress
from functools import partial
from typing import BinaryIO

from ..._storage.atomic import make_folders
from ...errors import ConflictError, Error, UnknownOutcomeError
from ..index.table_index import TableIndex
from ..model.batch import abandon
from ..model.layers import delete, listing
from ..model.names import JOURNAL_PREFIX, folder_of
from ..model.processes import is_dead, this_process
from ..model.store import FORMAT_VERSION, Draft
from ..model.times import HOUR

PATIENCE = 24 * HOUR  # with a silent writer on another machine


class Journal:
    def __init__(self, table: TableIndex) -> None:
        self._table, self._places = table, table._places
        self.layer = self._places.layers.first
        self._lock = threading.Lock()
        self._folder = self._places.data_folder(None)
        self._written: list[str] = []
        self._is_sent = False
        self._file: BinaryIO | None = None

    def note(self, path: str) -> str:
        """Call before the file is begun. Gives its full path."""
        target = self._places.to_change(self._places.at(self.layer, path))
        with self._lock:
            if not self._file:
                configuration, folder = self._table._configuration, self._folder
                configuration.save()
                make_folders(folder, configuration.options.durable)
                name = os.path.join(folder, JOURNAL_PREFIX + os.urandom(8).hex())
                self._file = open(name, "xb", buffering=0)  # noqa: SIM115
                header = [FORMAT_VERSION, configuration.current().store.label, this_process()]
                self._file.write(json.dumps(header).encode() + b"\n")
            self._file.write(path.encode() + b"\n")
            self._written.append(target)
        return target

    def confirm(self) -> None:
        """Call before the commit."""
        if self._file and self._table._places.data_folder(None) != self._folder:
            raise ConflictError("the catalog's first layer changed during the append; try again")
        try:
            if self._file:
                os.utime(self._file.name)
        except FileNotFoundError:
            raise ConflictError("the append stood still for a day, and was cleared away") from None
        self._is_sent = True

    def give_up(self, error: BaseException) -> None:
        """Deletes the files, unless the commit may have been stored. Then `clear_up` decides."""
        is_refused = isinstance(error, Error) and not isinstance(error, UnknownOutcomeError)
        is_lost = is_refused or not self._is_sent
        if is_lost:
            delete(self._written, OSError)
        self.close(is_lost)

    def close(self, is_settled: bool = True) -> None:
        if self._file:
            self._file.close()
            if is_settled:
                delete([self._file.name], OSError)


def _left_behind(journal: str, label: str) -> list[str] | None:
    """None while its writer may go on, and for one that another index has to judge."""
    with open(journal, "rb") as file:
        is_old = time.time_ns() - os.fstat(file.fileno()).st_mtime_ns > PATIENCE
        lines = file.read().decode().split("\n")[:-1]
    if not lines:
        return [] if is_old else None
    version, index, holder = json.loads(lines[0])[:3]
    is_ours = (version, index) == (FORMAT_VERSION, label)
    return lines[1:] if is_ours and (is_old or is_dead(holder)) else None


def _queue(paths: list[str], layer: str, draft: Draft) -> None:
    for path in paths:
        abandon(draft, path, layer, time.time_ns())


def clear_up(table: TableIndex) -> None:
    """Queues for deletion the files that killed appends did not commit."""
    for layer in table._places.folders:
        folder = table._places.data_folder(layer)
        for name in (name for name in listing(folder) if name.startswith(JOURNAL_PREFIX)):
            journal = os.path.join(folder, name)
            with suppress(FileNotFoundError, ValueError):  # finished just now, or damaged
                paths = _left_behind(journal, table._configuration.current().store.label)
                if paths is not None:
                    table._store.update(set(map(folder_of, paths)), partial(_queue, paths, layer))
                    os.unlink(journal)
