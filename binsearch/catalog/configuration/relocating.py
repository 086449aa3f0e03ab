"""Registered files that lie within a catalog's folders, and so are moved or copied with them.

A table notes where those folders were when it stored its sources. Reads translate them, and the
next commit stores them anew.
"""

from collections.abc import Mapping

from ..backends.json_table import SHARED
from ..model.batch import SOURCES
from ..model.layers import is_within
from ..model.records import Entry
from ..model.store import Draft, View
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


def moves_of(view: View, setup: Setup) -> Moves:
    if not _may_have_sources(view):
        return []
    before = view.state.get(FOLDERS) or (setup.stored.first_folders if setup.stored else {})
    return moves_between(before, setup.folders)


def moved(entry: Entry, moves: Moves) -> Entry:
    for old, new in moves:
        if entry.source and is_within(entry.source, old):
            return entry._replace(source=new + entry.source.removeprefix(old))
    return entry


def relocate(draft: Draft, moves: Moves) -> None:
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


def note_folders(draft: Draft, setup: Setup) -> None:
    if setup.home and _may_have_sources(draft):
        draft.state[FOLDERS] = setup.folders
