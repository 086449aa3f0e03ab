"""A registered file may be rewritten by its owner. Its bounds then rule nothing out, and it is
not the file that plans were allowed to merge or delete."""

from collections.abc import Sequence

from ..._storage.blob import Version
from .bounds import stamps_in
from .records import Entry
from .store import Selection, TableStore, View

WATCHED = "watched"  # in the state: some file was registered with no promise that it stays so


def _differs(source: str | None, size: int, mtime: int | None) -> bool:
    if not source or mtime is None:
        return False
    try:
        found = Version.at(source)
    except FileNotFoundError, NotADirectoryError:
        return False  # only a call that needs its rows complains
    return found.stamp != (size, mtime)


def has_changed(entry: Entry) -> bool:
    return _differs(entry.source, entry.size_bytes, entry.source_mtime)


def _pruner(summaries: Sequence[str]) -> Sequence[bool]:
    return [
        not summary or any(_differs(*stamp) for stamp in stamps)
        for summary, stamps in zip(summaries, stamps_in(summaries))
    ]


def changed_files(store: TableStore, view: View) -> list[Entry]:
    if not view.state.get(WATCHED):
        return []
    return list(filter(has_changed, store.read(Selection(pruner=_pruner)).entries()))
