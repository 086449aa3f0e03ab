"""The files that a call is writing, listed so that `maintain` can clear up after a kill."""

import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import cast

from ..._storage.atomic import make_folders
from ..._storage.bulk import delete
from ..._storage.stores import Object
from ..._storage.urls import Url, joined
from ...errors import ConflictError, Error, UnknownOutcomeError
from ..configuration.guards import check_owned
from ..index.table_index import TableIndex
from ..model.batch import abandon
from ..model.layers import listing
from ..model.names import JOURNAL_PREFIX, folder_of
from ..model.processes import is_dead, this_process
from ..model.store import FORMAT_VERSION, Draft
from ..model.times import HOUR, SECOND

PATIENCE = 24 * HOUR  # with a silent writer on another machine


class Journal:
    """Of one layer, or with None of the first."""

    is_remote = False

    def __init__(self, table: TableIndex, layer: str | None) -> None:
        self._table, self._places, self._given_layer = table, table._places, layer
        self.layer = layer or self._places.layers.first
        self._folder = self._places.data_folder(layer)
        self._name = os.urandom(8).hex()
        self._written: list[str] = []
        self._is_begun = self._is_sent = False

    @classmethod
    def path_in(cls, folder: str, name: str) -> str:
        return os.path.join(folder, JOURNAL_PREFIX + name)

    @classmethod
    def all_in(cls, folder: str) -> Iterator[tuple[str, bytes, int]]:
        """Each one's path, its text, and when it was last written."""
        for name in (name for name in listing(folder) if name.startswith(JOURNAL_PREFIX)):
            with suppress(FileNotFoundError):  # finished just now
                with open(path := os.path.join(folder, name), "rb") as file:
                    found = path, file.read(), os.fstat(file.fileno()).st_mtime_ns
                yield found

    @property
    def _path(self) -> str:
        return self.path_in(self._folder, self._name)

    def _add(self, text: bytes) -> None:
        """Once it is begun, this raises FileNotFoundError if it was cleared away."""
        if not self._is_begun:
            make_folders(self._folder, self._table._configuration.options.durable)
        with open(self._path, "r+b" if self._is_begun else "xb", buffering=0) as file:
            file.seek(0, os.SEEK_END)
            file.write(text)
        os.utime(self._path)

    def _extend(self, lines: Sequence[str]) -> None:
        try:
            self._add("".join(f"{line}\n" for line in lines).encode())
        except FileNotFoundError:
            if not self._is_begun:
                raise
            raise ConflictError("the call stood still for a day, and was cleared away") from None
        self._is_begun = True

    def note(self, paths: Sequence[str]) -> list[str]:
        """Call before the files are begun. Gives their full paths."""
        targets = [self._places.to_change(self._places.at(self.layer, path)) for path in paths]
        if paths and not self._is_begun:
            self._table._configuration.save()
            setup = self._table._configuration.current()
            if self.is_remote:
                check_owned(setup)
            paths = [json.dumps([FORMAT_VERSION, setup.store.label, this_process()]), *paths]
        if paths:
            self._extend(paths)
        self._written += targets
        return targets

    def confirm(self) -> None:
        """Call before the commit."""
        if self._is_begun:
            if self._table._places.data_folder(self._given_layer) != self._folder:
                raise ConflictError(
                    "the catalog's first layer changed during the append; try again"
                )
            self._extend([])
        self._is_sent = True

    def give_up(self, error: BaseException) -> None:
        """Deletes the files, unless the commit may have been stored. Then `clear_up` decides."""
        is_refused = isinstance(error, Error) and not isinstance(error, UnknownOutcomeError)
        is_lost = is_refused or not self._is_sent
        if is_lost:
            delete(self._written, OSError)
        self.close(is_lost)

    def close(self, is_settled: bool = True) -> None:
        if self._is_begun and is_settled:
            delete([self._path], OSError)


class RemoteJournal(Journal):
    """An object cannot be added to, so it is stored anew."""

    is_remote = True
    _text, _stored = b"", 0

    @classmethod
    def path_in(cls, folder: str, name: str) -> str:
        return joined(folder, f"{JOURNAL_PREFIX}/{name}")

    @classmethod
    def all_in(cls, folder: str) -> Iterator[tuple[str, bytes, int]]:
        prefix = cast(Url, cls.path_in(folder, ""))
        for key, description in Object(prefix).listing():
            with suppress(FileNotFoundError):
                text = bytes(Object(prefix.at(key)).get()[2])
                yield prefix.at(key), text, int(description.modified * SECOND)

    def _add(self, text: bytes) -> None:
        journal, is_stale = Object(cast(Url, self._path)), time.time_ns() - self._stored > HOUR
        if self._is_begun and is_stale:
            journal.describe()
        if text or is_stale:
            self._text, self._stored = self._text + text, time.time_ns()
            journal.put(self._text)


def _kind_for(folder: str) -> type[Journal]:
    return RemoteJournal if isinstance(folder, Url) else Journal


def journal_of(table: TableIndex, layer: str | None = None) -> Journal:
    return _kind_for(table._places.folder(layer))(table, layer)


def _left_behind(text: bytes, modified: int, label: str) -> list[str] | None:
    """None while its writer may go on, and for one that another index has to judge."""
    is_old, lines = time.time_ns() - modified > PATIENCE, text.decode().split("\n")[:-1]
    if not lines:
        return [] if is_old else None
    version, index, holder = json.loads(lines[0])[:3]
    is_ours = (version, index) == (FORMAT_VERSION, label)
    return lines[1:] if is_ours and (is_old or is_dead(holder)) else None


def _queue(paths: list[str], layer: str, draft: Draft) -> None:
    for path in paths:
        abandon(draft, path, layer, time.time_ns())


def clear_up(table: TableIndex) -> None:
    """Queues for deletion the files that killed appends and deletes did not commit."""
    for layer in table._places.folders:
        folder = table._places.data_folder(layer)
        for journal, text, modified in _kind_for(folder).all_in(folder):
            with suppress(ValueError):  # damaged
                paths = _left_behind(text, modified, table._configuration.current().store.label)
                if paths is not None:
                    table._store.update(set(map(folder_of, paths)), partial(_queue, paths, layer))
                    delete([journal])
