"""Finds the pages of a remote file's column, for many row groups in the same round trips."""

from typing import Any

import numpy as np

from ... import _core
from ..._columns.types import Array
from ..._runtime.parallel import REQUESTS_AT_ONCE, in_order
from ..._runtime.progress import Progress
from ..._storage.ranged import WAVE_BYTES, waves


class Locator:
    def __init__(self, blob: Any, pages: _core.Pages) -> None:
        self._blob, self._pages = blob, pages
        self._chunks, self._indexes = pages.chunks().reshape(-1, 4, 2).transpose(1, 0, 2)[:2]
        self._is_known = np.zeros(len(self._chunks), bool)

    @property
    def unindexed(self) -> int:
        return int((self._indexes[:, 1] == 0).sum())

    def locate(self, groups: Array | None = None, whole_bytes: int = WAVE_BYTES) -> None:
        """Chunks with no index come whole if they fit `whole_bytes`, or else their headers do."""
        groups = np.arange(len(self._chunks)) if groups is None else groups
        groups = groups[~self._is_known[groups]]
        if not len(groups):
            return
        is_walked = self._indexes[groups, 1] == 0
        chunks = self._chunks[groups[is_walked]]
        is_whole = chunks[:, 1].sum(dtype=float) <= whole_bytes
        ranges = self._blob.within(
            np.vstack([self._indexes[groups], chunks[: len(chunks) * is_whole]])
        )
        for wave in waves(ranges):
            self._blob.fetch(wave, keep=True)
        threads, firsts = 1 if is_whole else REQUESTS_AT_ONCE, groups.tolist()
        with Progress("Finding the pages", "row groups") as progress:
            found = in_order(lambda group: self._pages.places(group, group + 1), firsts, threads)
            for done, _ in enumerate(found, 1):
                progress(done, len(firsts))
        self._is_known[groups] = True
