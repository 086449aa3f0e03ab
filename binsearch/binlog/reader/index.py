"""Every transaction of a log, and the search for those at a time, a GTID or a position."""

import datetime
import re
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ... import _core
from ..._columns.types import Array
from ..._runtime.messages import option
from ..._runtime.parallel import in_order
from ..._runtime.progress import Progress
from ..._table.opening import open as open_table
from ..._table.table import Table
from ...errors import ArgumentError, KeyTypeError
from ..decode.gtids import GtidSet
from ..decode.records import Position, Where
from .files import ITEM, SOURCE_BYTES, TRANSACTION, LogFile, log_name

EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
MICROSECOND = datetime.timedelta(microseconds=1)
GTID = re.compile(
    r"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}:(?:[a-z_]\w*:)?|\d+-\d+-)(\d{1,20})"
)

NONE = np.empty(0, np.int64)

Selection = range | Array  # numbers of transactions, rising


@lru_cache(16)  # as neighbouring events share their second
def time_at(ticks: int) -> datetime.datetime:
    return EPOCH + int(ticks) * MICROSECOND


def microseconds(time: datetime.datetime) -> int:
    if time.utcoffset() is None:
        raise KeyTypeError(f"{time} has no zone; give it one, such as tzinfo=datetime.UTC")
    return (time - EPOCH) // MICROSECOND + bool(getattr(time, "nanosecond", 0))


class Index:
    """The transactions of all files, numbered from 0 in the order of the log."""

    def __init__(self, files: Sequence[LogFile], looks_inside: bool) -> None:
        self.files = files
        self._numbers = {file.name: at for at, file in enumerate(files)}
        self._sources: dict[bytes, int] = {}
        ends = list(accumulate(file.size for file in files))
        with Progress("Reading the log", "B") as progress:
            for done, _ in zip(ends, in_order(lambda file: file.scan(looks_inside), files, 0)):
                progress(done, ends[-1])
        for file, following in pairwise(files):
            file.check_leads_to(following)
        for at, file in enumerate(files[:-1]):
            if file.is_relay and file.unfinished:
                file.continue_in(files[at + 1 :], looks_inside)
        for file in files:
            own = [self._sources.setdefault(name, len(self._sources) + 1) for name in file.sources]
            if own != list(range(1, len(own) + 1)):
                file.transactions["source"] = np.array([0, *own])[file.transactions["source"]]
        self.firsts = np.array([0, *accumulate(len(file.transactions) for file in files)])
        parts = [file.transactions for file in files]
        self.transactions: Array = parts[0] if len(parts) == 1 else np.concatenate(parts)
        for file, first, stop in zip(files, self.firsts, self.firsts[1:]):
            file.transactions = self.transactions[first:stop]
        self._traits = int(np.bitwise_or.reduce(self.transactions["traits"]))
        self.source_names = b"".join(name.ljust(SOURCE_BYTES, b"\0") for name in self._sources)

    def __len__(self) -> int:
        return len(self.transactions)

    def having(self, traits: int) -> Array:
        return (
            np.flatnonzero(self.transactions["traits"] & traits) if self._traits & traits else NONE
        )

    def file_numbers(self, numbers: Array | int) -> Any:
        return _core.searchsorted(self.firsts, numbers, "right") - 1

    def file_of(self, number: int) -> LogFile:
        return self.files[int(self.file_numbers(number))]

    def position(self, number: int) -> Position:
        return Position(self.file_of(number).name, int(self.transactions["start"][number]))

    def gtid(self, number: int) -> str | None:
        own = self.transactions[number]
        source = [b"", *self._sources][own["source"]].decode()
        return f"{source}{own['number']}" if source else None

    def by_source(self, numbers: Selection) -> Iterator[tuple[str, Array, Array]]:
        """Each source, which of these transactions have it, and their GTIDs' numbers."""
        own = self.transactions[as_index(numbers)]
        for source, code in self._sources.items():
            if (is_its := own["source"] == code).any():
                yield source.decode(), is_its, own["number"][is_its]

    def are_among(self, numbers: Selection, gtids: GtidSet) -> Array:
        found = np.zeros(len(numbers), bool)
        for source, is_its, own in self.by_source(numbers) if gtids else ():
            found[is_its] = gtids.holds(source, own)
        return found

    def are_from(self, numbers: Selection, time: datetime.datetime) -> Array:
        return self.transactions["time"][as_index(numbers)] >= microseconds(time)

    @property
    def has_gtids(self) -> bool:
        """Whether the latest transaction has one, so that they tell how far the log has come."""
        return bool(self.transactions["source"][-1:].all())

    def executed(self, number: int) -> GtidSet:
        """All that the server had logged before that transaction, or at the end of the log."""
        at = min(int(self.file_numbers(number)), len(self.files) - 1)
        gtids = self.files[at].previous_gtids
        for source, _, own in self.by_source(range(self.firsts[at], number)):
            gtids |= GtidSet.as_state(source, own)
        return gtids

    @cached_property
    def with_ddl(self) -> Array:
        """The transactions that may hold DDL."""
        return self.having(_core.HAS_DDL)

    def items(self, numbers: Array, holders: Array | None = None) -> Array:
        """The transactions as the core reads them. Holders are those that have their rows."""
        holders = numbers if holders is None else holders
        items = np.empty(len(numbers), ITEM)
        own, held = self.transactions.take(numbers), self.transactions.take(holders)
        for name in TRANSACTION.names or ():
            items[name] = (held if name in ("start", "stop", "traits") else own)[name]
        items["epoch"] = _core.searchsorted(self.with_ddl, holders, "right")
        items["file"], items["position"] = self.file_numbers(numbers), own["start"]
        return items

    @cached_property
    def _latest(self) -> Array:
        """Times are not sorted, but the latest so far is."""
        return np.maximum.accumulate(self.transactions["time"])

    @cached_property
    def _earliest_to_come(self) -> Array:
        return np.minimum.accumulate(self.transactions["time"][::-1])[::-1]

    @cached_property
    def _by_gtid(self) -> Table:
        sources, numbers = self.transactions["source"], self.transactions["number"]
        order = np.lexsort((numbers, sources))
        return open_table({"source": sources[order], "number": numbers[order], "at": order}, (0, 1))

    def file_number(self, position: tuple[Any, ...]) -> int:
        name = log_name(position[0])
        if name not in self._numbers:
            names = f"{self.files[0].name} to {self.files[-1].name}"
            raise ArgumentError(
                f"{position[0]!r} is not a file of this log, which runs from {names}"
            )
        return self._numbers[name]

    def find(self, where: Where) -> int | None:
        """A transaction's number. Past the end it is their count; None for an unknown GTID."""
        if isinstance(where, datetime.datetime):
            return int(_core.searchsorted(self._latest, microseconds(where)))
        if isinstance(where, tuple) and len(where) == 2:
            at = self.file_number(where)
            before = int(self.firsts[at]) - 1
            if before >= 0 and self.file_of(before).holds(self.transactions["stop"][before], where):
                return before
            stops = self.files[at].transactions["stop"]
            return before + 1 + int(_core.searchsorted(stops, where[1], "right"))
        if not isinstance(where, str):
            raise KeyTypeError(f"a place is an aware datetime, a GTID or a Position, not {where!r}")
        gtid = GTID.fullmatch(where.strip().lower())
        if not gtid:
            raise ArgumentError(f"{where!r} is not one GTID; for a time, pass an aware datetime")
        source = self._sources.get(gtid[1].encode(), -1)
        number = self._by_gtid.lookup((source, int(gtid[2])), "at", -1)
        return None if number < 0 else int(number)

    def select(self, start: Where | None, stop: Where | None) -> Selection:
        """Times select the transactions inside the range, wherever in the log they lie."""
        first, by_time = self.bound(start, 0), isinstance(start, datetime.datetime)
        if isinstance(stop, datetime.datetime):
            last = _core.searchsorted(self._earliest_to_come, microseconds(stop))
            is_reversed = isinstance(start, datetime.datetime) and start > stop
        else:
            last = self.bound(stop, len(self))
            is_reversed = not by_time and first > last
        # A range that cannot hold anything would pass for one in which nothing happened.
        if isinstance(start, tuple) and start[1] > self.files[self.file_number(start)].size:
            raise ArgumentError(f"{option('start')} lies past the end of {start[0]}")
        if is_reversed:
            raise ArgumentError(
                f"{option('start')} comes after {option('stop')}; give the earlier one first"
            )
        times = self.transactions["time"][first:last]
        inside = np.ones(len(times), bool)
        for where, holds in (start, np.greater_equal), (stop, np.less):
            if isinstance(where, datetime.datetime):
                inside &= holds(times, microseconds(where))
        return narrowed(range(first, max(first, last)), inside)

    def bound(self, where: Where | None, otherwise: int) -> int:
        number = otherwise if where is None else self.find(where)
        if number is None:
            raise ArgumentError(f"the GTID {where} is not in this log")
        return number


def within(numbers: Array, selection: Selection) -> list[int]:
    if not len(numbers):
        return []
    if isinstance(selection, range):
        return list(numbers[(numbers >= selection.start) & (numbers < selection.stop)].tolist())
    return list(np.intersect1d(numbers, selection, assume_unique=True).tolist())


def as_index(selection: Selection) -> slice | Array:
    return slice(selection.start, selection.stop) if isinstance(selection, range) else selection


def narrowed(selection: Selection, is_kept: Array) -> Selection:
    if is_kept.all():
        return selection
    kept = np.flatnonzero(is_kept)
    return selection.start + kept if isinstance(selection, range) else selection[kept]
