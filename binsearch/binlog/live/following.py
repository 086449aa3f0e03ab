"""Follows a log as it grows: across files, lost connections, and a change of server."""

import time
import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..._storage.blob import Blob
from ...errors import ArgumentError
from ..decode.gtids import GtidSet, is_of_mariadb
from ..decode.records import Position
from ..reader.engine import PACKAGE, Engine
from ..reader.files import SERVER_ID_DIGITS, LogPart
from ..reader.index import Index
from .origin import ConnectionLost, LogReplaced, Origin, Piece, Place

FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.1, 10
MOST_WAITING_BYTES = 16 << 20


def _skipped_numbers(index: Index, first: int, done: GtidSet) -> GtidSet:
    """MariaDB does not say what a replica never logged, but it counts on within each domain."""
    missing = GtidSet()
    for domain in {
        source.partition("-")[0] + "-" for source in done.spans if is_of_mariadb(source)
    }:
        last, source = max((own[-1][1], n) for n, own in done.spans.items() if n.startswith(domain))
        later = index.by_source(range(first, len(index)))
        numbers = [int(own.min()) for name, _, own in later if name.startswith(domain)]
        missing |= GtidSet({source: [(last + 1, min(numbers, default=0) - 1)]})
    return missing


def first_after(engine: Engine, place: Place, who: str) -> int:
    """In another server's log, the first transaction that a reader at that place lacks."""
    index, done = engine.index, place.gtids
    is_same_server = (
        engine.files[0].first_event[SERVER_ID_DIGITS] == place.first_event[SERVER_ID_DIGITS]
    )
    everything = index.executed(len(index)) | engine.purged
    missing = (engine.files[0].previous_gtids | engine.purged) - (done or GtidSet())
    if done and missing and done & everything:
        raise ArgumentError(f"{who} lacks the GTIDs {missing}, which are purged from this log")
    if not done or is_same_server or not done & everything:
        raise ArgumentError(
            f"{who} came from another log, or from a file {place.file} that is gone; only GTIDs "
            "can lead to a replica's log, and nothing to one that was reset"
        )
    is_new = ~index.are_among(range(len(index)), done)
    has_gtid = index.transactions["source"] > 0
    known = np.flatnonzero(~is_new)
    is_new[: known[-1] if len(known) else 0] &= has_gtid[: known[-1] if len(known) else 0]
    first = int(np.argmax(is_new)) if is_new.any() else len(index)
    if not has_gtid[first:].all():
        raise ArgumentError(f"{who} cannot go on in this log, which has changes with no GTID")
    if missing := _skipped_numbers(index, first, done):
        raise ArgumentError(f"{who} lacks the GTIDs {missing}, which this server did not log")
    if (lost := done - everything) and first < len(index):
        message = f"{who} has the GTIDs {lost}, which this server lacks; they may have been lost"
        warnings.warn(message, skip_file_prefixes=(PACKAGE,))
    return first


class Step(NamedTuple):
    """More of the log. If it is another server's, its first transactions may be known already."""

    engine: Engine
    selection: range
    before: Place | None = None  # in the old log, where this is another


class Follower:
    """`pause` lets events gather for so many seconds."""

    def __init__(self, origin: Origin, engine: Engine, pause: float = 0) -> None:
        self._origin, self.engine, self._pause = origin, engine, pause
        self._wait: float = FIRST_RETRY_SECONDS
        self.ahead = GtidSet()  # which the old server had, and the new one may yet log

    def _steps(self, pieces: Iterator[Piece]) -> Iterator[Step]:
        file = self.engine.index.files[-1]
        name, head, start = file.name, Blob(file.head, file.label), file.complete
        waiting, scanned, due = bytearray(), 0, time.monotonic()
        gtids = self.engine.index.executed(len(self.engine.index))
        for piece in pieces:
            self._wait = FIRST_RETRY_SECONDS
            is_next_file = piece.file != name or piece.offset != start + len(waiting)
            waiting += b"" if is_next_file else piece.data
            is_due = time.monotonic() >= due or len(waiting) > MOST_WAITING_BYTES
            # A transaction that is larger than a piece is not scanned anew for each.
            is_ready = is_due and not (piece.has_more and len(waiting) < 2 * scanned)
            if len(waiting) > scanned and (is_next_file or is_ready):
                part = LogPart(name, head, start, bytes(waiting), gtids)
                engine = self.engine.continued(part)
                index = engine.index
                self.engine = engine
                yield Step(engine, range(index.firsts[-2], len(index)))
                gtids, due = index.executed(len(index)), time.monotonic() + self._pause
                del waiting[: part.complete - start]
                start, scanned = part.complete, len(waiting)
            if is_next_file:  # what is left of the last was never committed
                name, head, start = piece.file, piece.head, piece.offset
                waiting, scanned = bytearray(piece.data), 0

    def _in_new_log(self, on_leaving: Callable[[], None]) -> Step:
        old = self.engine
        file, gtids = old.files[-1], old.index.executed(len(old.index)) | self.ahead
        place = Place(file.name, file.first_event, gtids if old.index.has_gtids else None)
        on_leaving()
        engine = self._origin.snapshot([place]).filtered(old.filters)
        index = engine.index
        if any((own.name, own.first_event) == place[:2] for own in engine.files):
            first = index.bound(Position(file.name, file.complete), 0)
        elif file.is_closed and file.is_just_before(engine.files[0]):
            first = 0
        else:
            first = first_after(engine, place, "the reader")
        self.engine, self.ahead = engine, gtids - index.executed(first)
        return Step(engine, range(first, len(index)), place)

    def steps(self, on_leaving: Callable[[], None] = lambda: None) -> Iterator[Step]:
        """Without end. `on_leaving` is called before it turns to another log."""
        while True:
            try:
                try:
                    file = self.engine.index.files[-1]
                    pieces = self._origin.pieces(file, file.complete)
                    yield from self._steps(pieces)
                except LogReplaced:
                    yield self._in_new_log(on_leaving)
                    time.sleep(FIRST_RETRY_SECONDS)
            except ConnectionLost as error:
                if self._wait < LAST_RETRY_SECONDS <= 2 * self._wait:
                    warnings.warn(f"{error}; trying again", skip_file_prefixes=(PACKAGE,))
                time.sleep(self._wait)
                self._wait = min(2 * self._wait, LAST_RETRY_SECONDS)
