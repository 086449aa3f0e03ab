"""The questions whose answer is a whole row, or any number of rows for each key."""

__lazy_modules__ = [
    "binsearch._columns.gather",
    "binsearch._columns.values",
    "binsearch._search.overlaps",
]

from typing import Any, Self

import numpy as np

from .._columns.gather import gather_raw
from .._columns.types import STRING_KINDS, Array, Kind
from .._columns.values import to_list
from .._formats.runs import rows_in
from .._runtime.settings import check_room
from .._search.key import check_ordered, describe_key
from .._search.overlaps import Asked, Found, Overlaps, overlaps_of
from .._search.queries import as_parts
from .._search.request import boxed, choice
from ..errors import ArgumentError, KeyTypeError
from .questions import Inclusive, Plan, Questions, included_ends, missing_row

NO_END: Any = object()


def which_of(counts: Array) -> Array:
    """Each key's number, as often as it has matches."""
    return np.repeat(np.arange(len(counts)), counts)


class Matches(Questions):
    def get(self, k: Any, default: Any = None) -> Any:
        """The first row that has this key, as a dict of Python values, or else the default."""
        reader, row = self._searcher.reader, self.find(k)
        if isinstance(row, np.ndarray):
            raise KeyTypeError("get takes one key; for many, use take(find(keys))")
        if row is None:
            return default
        rows = np.array([row])
        values = reader.each(
            lambda at: to_list(*reader.select(at, rows))[0], range(len(reader.names))
        )
        reader.check(rows)
        return dict(zip(reader.distinct_names, values))

    def find_all(self, k: Any) -> tuple[Array, Array]:
        """Every match, as `(which, rows)`: `rows[i]` matches the key `k[which[i]]`."""
        starts, stops = (np.ravel(np.asarray(ends, np.int64)) for ends in self.equal_range(k))
        check_room(stops - starts, 24, "the matches")
        return which_of(stops - starts), rows_in(starts, stops)

    def startswith(self, prefix: str | bytes | tuple[Any, ...]) -> Self:
        """The rows whose text or bytes key begins so, without a copy.

        In a tuple, the last part is the prefix, and those before it must match exactly.
        """
        start, stop = self._rows_with_prefix(prefix)
        return self[start:stop]

    def _rows_with_prefix(self, prefix: str | bytes | tuple[Any, ...]) -> tuple[int, int]:
        key = self._searcher.prepare().key
        *leading, start = prefix if isinstance(prefix, tuple) and prefix else (prefix,)
        if len(leading) >= len(key.parts):
            raise ArgumentError(f"the key has {len(key.parts)} part(s), and this tuple has more")
        type, label = key.types[len(leading)], key.labels[len(leading)]
        if key.by_entry[len(leading)]:
            raise KeyTypeError(f"{label} is in the order of its categories; store it as plain text")
        if type.kind not in STRING_KINDS:
            raise KeyTypeError(f"{label} is {type}, which has no prefixes")
        if isinstance(start, str) and type.kind is not Kind.DIGEST:
            start = start.encode("utf-8", "surrogatepass")
        if not isinstance(start, bytes):
            raise KeyTypeError(f"a prefix of {label} is one str or bytes, not {start!r:.60}")
        if type.kind is Kind.DIGEST:
            low, high = (start.ljust(type.width, fill) for fill in (b"\0", b"\xff"))
            first, stop = self._rows_between((*leading, low), (*leading, high), "both")
            return first, first if len(start) > type.width else stop
        if stem := start.rstrip(b"\xff"):
            after = stem[:-1] + bytes([stem[-1] + 1])
            return self._rows_between((*leading, start), (*leading, after), "left")
        # No key follows all such, and the rows of the leading parts may end in nulls.
        first, stop = self._rows_between((*leading, start), tuple(leading), "both")
        if not leading:
            return first, stop
        column = self._searcher.reader.between(key.parts[len(leading)].position, first, stop)
        present = first + np.flatnonzero(gather_raw(column, None)[2])
        return (int(present[0]), int(present[-1]) + 1) if len(present) else (first, first)

    def _meeting(
        self, low: Any, high: Any, end: str | int, inclusive: str, will_walk: bool = True
    ) -> tuple[Overlaps, Found]:
        """With no `high`, the keys are points."""
        searcher = self._searcher
        position, with_ends = searcher.reader.position(end), included_ends(inclusive)
        check_ordered(searcher.reader, position)
        keys = as_parts(low, searcher.part_names)
        *leading, low = keys if isinstance(keys, tuple) else (keys,)
        if len(leading) + 1 != len(searcher.parts):
            key = describe_key(searcher.reader.names, searcher.parts)
            raise ArgumentError(f"a range starts at a whole key, with every part of {key!r}")
        if high is None or (low is None and high is not NO_END):
            raise ArgumentError("a range needs both its ends; None is not unbounded here")
        if isinstance(high, tuple):
            raise ArgumentError("a range ends at the key's last part alone, not at a tuple")
        is_closed = all(with_ends)
        overlaps = overlaps_of(searcher, position, is_closed)
        if high is NO_END:
            asked = Asked(tuple(leading), low, low, True, *with_ends)
        else:  # ranges that only touch meet where they hold both their ends
            asked = Asked(tuple(leading), low, as_parts(high), is_closed, is_closed, is_closed)
        return overlaps, overlaps.count(asked, will_walk)

    def overlaps(
        self, lo: Any, hi: Any, end: str | int, inclusive: Inclusive = "both"
    ) -> tuple[Array, Array]:
        """`(which, rows)` for every row whose range meets one from `lo` to `hi`.

        A row's range runs from its key to its `end` column, and may overlap others. `inclusive`
        describes both ranges. `lo` is a whole key, and `hi` its last part alone.
        """
        overlaps, found = self._meeting(lo, hi, end, inclusive)
        rows = overlaps.rows(found)
        return which_of(found.counts), rows

    def count_overlaps(
        self, lo: Any, hi: Any, end: str | int, inclusive: Inclusive = "both"
    ) -> Any:
        """How many rows `overlaps` would give for each range, without finding them."""
        found = self._meeting(lo, hi, end, inclusive, will_walk=False)[1]
        return boxed(found.counts.reshape(found.shape))

    def _plan_find_interval(self, *given: Any, keep: Any = None, **named: Any) -> Plan:
        return super()._plan_find_interval(*given, **named) if keep is None else None

    def _find_interval(
        self,
        k: Any,
        end: str | int,
        inclusive: Inclusive = "both",
        *,
        keep: str | None = None,
        missing: int | None = None,
    ) -> Any:
        if keep is None:
            return super()._find_interval(k, end, inclusive, missing=missing)
        choice("keep", keep, ["narrowest"])
        for_miss = missing_row(missing)
        overlaps, found = self._meeting(k, NO_END, end, inclusive)
        rows = overlaps.narrowest(found)
        return boxed(np.where(rows < 0, for_miss, rows))
