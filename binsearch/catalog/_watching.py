"""Registered files stay their owner's, who may rewrite one. Its bounds then rule nothing out."""

import os
from collections.abc import Sequence

from ._bounds import stamps_in
from ._index import TableIndex, entries_during
from ._records import Entry
from ._store import View, Want

WATCHED = "watched"  # in the state: some file was registered with no promise that it stays so


def _has_changed(source: str, size: int, written: int) -> bool:
    try:
        found = os.stat(source)
    except (FileNotFoundError, NotADirectoryError):
        return False  # only a call that needs its rows complains
    return found.st_size != size or found.st_mtime_ns != written


def _sieve(summaries: Sequence[str]) -> Sequence[bool]:
    return [
        not summary or any(_has_changed(*stamp) for stamp in stamps)
        for summary, stamps in zip(summaries, stamps_in(summaries))
    ]


def changed_files(table: TableIndex, view: View) -> list[Entry]:
    if not view.state.get(WATCHED):
        return []
    return [
        entry
        for entry in entries_during(table._store.read(Want(sieve=_sieve)))
        if entry.source
        and not entry.managed
        and _has_changed(entry.source, entry.size_bytes, entry.chunk_time)
    ]
