"""A table's storage under the catalog's settings as they are at each call.

Registered files that lie within a catalog's folders are moved or copied with them. So a table
notes where those folders were when it stored its sources. Reads translate the sources, and the
next commit stores them anew.
"""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from ...errors import ArgumentError
from ..backends.json_catalog import SHARED
from ..model.batch import SOURCES
from ..model.layers import Places, is_within
from ..model.records import Entry
from ..model.store import ONLY_KEYS, Draft, Selection, TableStore, View
from . import guards
from .current import Configuration
from .setup import Setup

FOLDERS = "folders"  # in the state
Moves = list[tuple[str, str]]


def _may_have_sources(view: View) -> bool:
    """The entries of GigAPI's legacy documents have them too."""
    return SOURCES in view.state or SHARED in view.state


def moves_between(before: Mapping[str, str], now: Mapping[str, str]) -> Moves:
    """Old and new folders, with the innermost first."""
    moves = {(before[name], folder) for name, folder in now.items() if name in before}
    return sorted(moves, reverse=True) if any(old != new for old, new in moves) else []


def _moves_of(view: View, setup: Setup) -> Moves:
    if not _may_have_sources(view):
        return []
    before = view.state.get(FOLDERS) or (setup.stored.first_folders if setup.stored else {})
    return moves_between(before, setup.folders)


def moved(entry: Entry, moves: Moves) -> Entry:
    for old, new in moves:
        if entry.source and is_within(entry.source, old):
            return entry._replace(source=new + entry.source.removeprefix(old))
    return entry


def _relocate(draft: Draft, moves: Moves) -> Draft:
    for key, partition in list(draft.partitions.items()) if moves else ():
        live = [new for old in partition.entries.values() if (new := moved(old, moves)) != old]
        retired = [
            old._replace(entry=new)
            for old in partition.retired.values()
            if (new := moved(old.entry, moves)) != old.entry
        ]
        if live or retired:
            draft.edit(key).do("add", live)
            draft.edit(key).do("retire", retired)
    return draft


class Binding(NamedTuple):
    setup: Setup
    places: Places
    store: TableStore


class _StartAgain(Exception):
    """Leaves an update with nothing stored. It carries the moves that the table has yet to note."""


class ConfiguredTable:
    """A TableStore. The settings are checked after the table is read, and under its lock."""

    def __init__(self, configuration: Configuration, database: str, name: str) -> None:
        self.configuration, self.names = configuration, (database, name)
        self._binding: Binding | None = None

    @property
    def binding(self) -> Binding:
        """The one that the last call used."""
        return self._binding or self.current()

    def current(self) -> Binding:
        setup, binding = self.configuration.current(), self._binding
        if binding and binding.setup is setup:
            return binding
        places, store = setup.places(*self.names), setup.store.table(*self.names)
        if not self.configuration.pinned and not setup.is_confirmed:
            try:
                guards.check_table(setup, places, store)
            except ArgumentError:
                if not setup.is_outdated():
                    raise
                return self.current()
        self._binding = binding = Binding(setup, places, store)
        return binding

    def read(self, selection: Selection) -> View:
        binding = self.binding
        try:
            view = binding.store.read(selection)
        except ArgumentError:  # it may have met a layer that is new
            if self.current() is binding:
                raise
        if self.current() is not binding:
            return self.read(selection)
        moves = _moves_of(view, binding.setup)
        if not moves:
            return view
        if selection.pruner and selection is not ONLY_KEYS:  # the summaries name the old places
            return self.read(selection._replace(pruner=None))
        return _relocate(Draft(view), moves)

    def update[Result](self, folders: Collection[str], change: Callable[[Draft], Result]) -> Result:
        has_every_folder = False

        def checked_change(draft: Draft) -> Result:
            moves = _moves_of(draft, binding.setup)
            if self.current() is not binding or (moves and not has_every_folder):
                raise _StartAgain(moves)
            result = change(_relocate(draft, moves))
            for partition in draft.changed():
                binding.setup.layers.check(partition.key[1])
            if binding.setup.folders and _may_have_sources(draft):
                draft.state[FOLDERS] = binding.setup.folders
            return result

        while True:
            binding = self.binding
            if not self.configuration.is_saved(binding.setup):
                trial = Draft(self.read(Selection(folders=folders)))
                result = change(trial)
                if not trial.has_changes():
                    return result
                self.configuration.save()
                self.current()
                continue
            try:
                return binding.store.update(folders, checked_change)
            except ArgumentError:  # as in read
                if self.current() is binding:
                    raise
            except _StartAgain as signal:
                if signal.args[0]:
                    folders = {*folders, *(key[0] for key in self.read(ONLY_KEYS).has_files)}
                    has_every_folder = True
