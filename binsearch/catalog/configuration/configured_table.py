"""A table's storage under the catalog's settings as they are at each call."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from ...errors import ArgumentError
from ..model.layers import Places
from ..model.store import ONLY_KEYS, Draft, Selection, TableStore, View
from . import migration
from .current import Configuration
from .relocating import moves_of, note_folders, relocate
from .setup import Setup


class Binding(NamedTuple):
    setup: Setup
    places: Places
    store: TableStore


class _StartAgain(Exception):
    """Leaves an update with nothing stored."""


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
        places, store = Places(setup.layers, *self.names), setup.store.table(*self.names)
        if self.configuration.is_doubtful(setup):
            try:
                migration.check_table(setup, places, store)
            except ArgumentError:
                if not setup.is_outdated():
                    raise
                return self.current()
        self._binding = binding = Binding(setup, places, store)
        return binding

    def read(self, selection: Selection) -> View:
        binding = self.binding
        while True:
            try:
                view = binding.store.read(selection)
            except ArgumentError:  # it may have met a layer that is new
                if self.current() is binding:
                    raise
            else:
                if self.current() is binding:
                    break
            binding = self.binding
        moves = moves_of(view, binding.setup)
        if not moves:
            return view
        if (
            selection.pruner and selection is not ONLY_KEYS
        ):  # its summaries name files where they were
            return self.read(selection._replace(pruner=None))
        moved = Draft(view)
        relocate(moved, moves)
        return moved

    def update[Result](self, folders: Collection[str], change: Callable[[Draft], Result]) -> Result:
        has_every_folder = is_moved = False

        def checked_change(draft: Draft) -> Result:
            nonlocal is_moved
            moves = moves_of(draft, binding.setup)
            is_moved = bool(moves)
            if self.current() is not binding or (is_moved and not has_every_folder):
                raise _StartAgain
            relocate(draft, moves)
            result = change(draft)
            for partition in draft.changed():
                binding.setup.layers.check(partition.key[1])
            note_folders(draft, binding.setup)
            return result

        while True:
            binding = self.binding
            if not self.configuration.is_saved(binding.setup):
                trial = Draft(self.read(Selection(folders=folders)))
                result = change(trial)
                if not trial.changed() and trial.new_state_text() is None:
                    return result
                self.configuration.save()
                self.current()
                continue
            try:
                return binding.store.update(folders, checked_change)
            except ArgumentError:  # as in read
                if self.current() is binding:
                    raise
            except _StartAgain:
                if is_moved:
                    folders = {*folders, *(key[0] for key in self.read(ONLY_KEYS).has_files)}
                    has_every_folder = True
