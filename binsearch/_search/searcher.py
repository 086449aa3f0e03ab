"""Searcher: what the searches of mapped and of decoded keys have in common."""

__lazy_modules__ = ["binsearch._columns.scalars", "binsearch._columns.values", "binsearch._storage"]

import os
import weakref
from _thread import RLock  # threading's own, without its import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._columns.scalars import mismatch
from .._columns.values import to_array
from .._formats.reader import Reader
from .._runtime.messages import either, writing
from .._runtime.progress import Progress
from .._storage import cache
from ..errors import NotSortedError, OverlapError
from .key import Key, Part, candidate_keys, describe_key
from .queries import Target
from .request import Request

ALL_FENCES = 2**62


class Order(NamedTuple):
    """What a table passes on to its slices."""

    key: Key
    descending: bool
    proven: bool


class Searcher(ABC):
    """Proves a key's order when first asked, once, and then answers requests."""

    resident: Searcher | None = None  # over the same rows, once they are kept in memory
    parent: Searcher | None = None  # that this was cut from, before its order was known

    def __init__(
        self,
        reader: Reader,
        parts: Sequence[Part],
        assume_sorted: bool,
        threads: int,
        inherited: Order | None,
    ) -> None:
        self.reader = reader
        self.parts = parts
        self.part_names = [reader.names[part.position] for part in parts]
        self.assume_sorted = assume_sorted and not reader.clash
        self.threads = threads
        self.inherited = inherited
        self.order: Order | None = None
        self.first = self.stop = 0  # the rows that are not null
        self.lock = RLock()
        self.checked_ranges: dict[tuple[Any, ...], Any] = {}  # by the column of their ends
        self.siblings: dict[Any, Searcher] = {}  # over the same rows, by other keys
        _searchers.add(self)

    @abstractmethod
    def prepare(self, key_count: int = 0) -> Order:
        """Gets ready to answer that many keys, proving the order if nothing has yet."""

    @abstractmethod
    def recall(self) -> Order | None:
        """The order, if an earlier process has proved it."""

    @abstractmethod
    def answer(self, request: Request, keys: Any) -> Any: ...

    @abstractmethod
    def answer_intervals(self, request: Request, keys: Any, end: int) -> Any: ...

    @abstractmethod
    def find_overlap(self, end: int, may_touch: bool) -> int | None: ...

    @abstractmethod
    def _entry(self) -> cache.Entry | None:
        """Where the proof is kept, if it is worth keeping."""

    @abstractmethod
    def _prove(self, key: Key, entry: cache.Entry | None) -> Order | int:
        """Adopts and stores the order, or else gives the first row that breaks it."""

    def prove(self) -> Order:
        """Makes the pass, whatever is known or assumed."""
        with self.lock:
            self.inherit()
            entry, inherited, bad_row = self._entry(), self.inherited, 0
            if entry:
                entry.wait_until_settled()
            self.checked_ranges.clear()
            for key in [inherited.key] if inherited else candidate_keys(self.reader, self.parts):
                found = self._prove(key, entry)
                if isinstance(found, Order):
                    return found
                bad_row = max(bad_row, found)
            self.order = self.inherited = None
            self.assume_sorted = False
            if entry:
                entry.remove()
            raise self._not_sorted(bad_row)

    def _shows_direction(self) -> bool:
        rows = np.array([0, self.reader.rows - 1])
        for part in self.parts if self.reader.rows > 1 else ():
            values = to_array(*self.reader.select(part.position, rows))
            first, last = part.field_of(values).tolist()
            if None not in (first, last) and first == first != last == last:
                return True
        return False

    def inherit(self) -> None:
        """Rows that are all equal run in the direction of the table that they were cut from."""
        parent, self.parent = self.parent, None
        if parent and not self.inherited and not self._shows_direction():
            with suppress(NotSortedError):
                self.inherited = parent.prepare()

    def _not_sorted(self, row: int) -> NotSortedError:
        if (clash := self.reader.clash) and clash[0] == tuple(self.parts):
            return OverlapError(clash[1], row)
        key = describe_key(self.reader.names, self.parts)
        has_nan = any(self.reader.types[part.position].dtype.kind in "fMm" for part in self.parts)
        rule = " (NaN and NaT must come last)" * has_nan
        return NotSortedError(
            f"{self.reader.label} is not sorted by {key!r}: row {row} is out of order{rule}; "
            f"choose another key, search it through {either('by()', '--by')}, or make a sorted "
            f"copy with {writing()}",
            row,
        )

    def progress(self) -> Progress:
        return Progress(f"Checking the order of {os.path.basename(self.reader.label)}")


_searchers: weakref.WeakSet[Searcher] = weakref.WeakSet()


def _unlock_in_child() -> None:
    """The thread that held a lock at the fork does not exist in the child."""
    for searcher in _searchers:
        searcher.lock = RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_in_child)


def first_overlap(
    index: _core.Index, key: Key, columns: Any, ends: Target, may_touch: bool, threads: int
) -> int | None:
    """The starts are put to the column of ends as if they were keys."""
    starts = columns[-1]
    adapter = ends[2]
    adapted = adapter(starts)
    core = key.targets(columns)[-1][0]
    if not isinstance(adapted[0], _core.Column) or key.by_entry[-1]:
        if not starts.rows:
            return None
        raise mismatch(key.types[-1], adapter.type, adapter.label)
    as_keys = (ends[0], _core.ADAPTED, lambda _: (core, *adapted[1:]))
    return index.find_overlap(as_keys, None, may_touch, threads)
