"""The half of a Table that answers keys.

The core calls `_NAME` for whatever its own method NAME does not settle. `_plan_NAME` checks a
call's options once, for the core to use again; None leaves such calls to Python.
"""

__lazy_modules__ = [
    "binsearch._columns",
    "binsearch._columns.values",
    "binsearch._search.intervals",
]

import datetime
from typing import Any, Literal

import numpy as np

from .. import _core
from .._columns import scalars
from .._columns.types import STRING_KINDS
from .._columns.values import python_values
from .._search.intervals import Ranges, ranges_apart
from .._search.key import check_ordered, describe_key
from .._search.mapped import MappedSearcher
from .._search.queries import as_parts, column_target, is_many
from .._search.request import CONTAINS, FIND, LEFT, MISSING, RANGE, RIGHT, Request, choice
from .._search.searcher import Searcher
from ..errors import ArgumentError, KeyTypeError, MissingKeyError, RowError
from . import fetching
from .fetching import NO_DEFAULT

Inclusive = Literal["both", "neither", "left", "right"]
Direction = Literal["backward", "forward", "nearest"]
Plan = tuple[Any, ...] | None
UNCHANGING = (int, float, str, bytes, np.number, np.datetime64, datetime.date, datetime.timedelta)


def included_ends(inclusive: str) -> tuple[bool, bool]:
    ends = choice("inclusive", inclusive, ("neither", "left", "right", "both"))
    return bool(ends & 1), bool(ends & 2)


def missing_row(missing: int | None) -> int:
    if missing is not None and not (
        isinstance(missing, (int, np.integer)) and MISSING <= missing < 0
    ):
        raise ArgumentError(f"missing must be a negative int64, not {missing}")
    return MISSING if missing is None else int(missing)


def _bound(value: Any) -> tuple[Any, ...]:
    """A bound of between as a tuple. Trailing parts that are None leave a prefix."""
    parts = value if isinstance(value, tuple) else (value,)
    while parts and parts[-1] is None:
        parts = parts[:-1]
    if any(map(is_many, parts)):
        raise KeyTypeError("between takes one key for each bound; for many, use searchsorted")
    return parts


def _is_unchanging(option: Any) -> bool:
    return option is None or option is NO_DEFAULT or isinstance(option, UNCHANGING)


class Questions(_core.TableBase):
    _searcher: Searcher

    def _share_index(self, searcher: Searcher) -> None:
        """Lets the core answer the next calls by itself."""
        searcher = searcher.resident or searcher
        if isinstance(searcher, MappedSearcher) and searcher.reader.is_watched:
            order = searcher.order
            self._settled = searcher.settled and order is not None and not any(order.key.by_entry)
            self._index = searcher.index

    def _ask(self, request: Request, keys: Any) -> Any:
        searcher = self._searcher
        try:
            answer = searcher.answer(request, as_parts(keys, searcher.part_names))
        finally:
            self._share_index(searcher)
        if searcher.reader.is_remote:
            searcher.reader.revalidate()
        return answer

    def _plan_searchsorted(self, k: Any, side: str = "left") -> tuple[Request]:
        return ((LEFT, RIGHT)[choice("side", side, ("left", "right"))],)

    def _searchsorted(self, k: Any, side: str = "left") -> Any:
        k = as_parts(k, self._searcher.part_names)
        positions = self._ask(*self._plan_searchsorted(k, side), k)
        self._searcher.prepare().key.check_placeable(k)
        return positions

    def _plan_find(self, k: Any, keep: str = "first", *, missing: Any = None) -> tuple[Request]:
        after = bool(choice("keep", keep, ("first", "last")))
        return (Request(_core.FIND, after, missing_row(missing)),)

    def _find(self, k: Any, keep: str = "first", *, missing: int | None = None) -> Any:
        return self._ask(*self._plan_find(k, keep, missing=missing), k)

    def _contains(self, k: Any) -> Any:
        return self._ask(CONTAINS, k)

    def _equal_range(self, k: Any) -> Any:
        return tuple(self._ask(RANGE, k))

    def _count(self, k: Any) -> Any:
        start, stop = self._ask(RANGE, k)
        return stop - start

    def _plan_lookup(self, k: Any, column: str | int, default: Any = NO_DEFAULT) -> Plan:
        reader = self._searcher.reader
        if not (_is_unchanging(column) and _is_unchanging(default)):
            return None
        return fetching.plan_lookup(reader, reader.position(column), default, self._threads)

    def _lookup(self, k: Any, column: str | int, default: Any = NO_DEFAULT) -> Any:
        reader = self._searcher.reader
        if isinstance(column, (list, tuple)):
            raise KeyTypeError(
                "lookup takes keys, then one column; for several, use take(find(keys), columns)"
            )
        position = reader.position(column)
        k = as_parts(k, self._searcher.part_names)
        is_direct = reader.is_mapped or self._searcher.resident
        direct = fetching.direct_lookup(reader, position, default) if is_direct else None
        try:
            if direct is None:
                return fetching.values_at(reader, position, self.find(k), default, self._threads)
            values = self._ask(direct, k)
        except RowError:
            raise self._first_miss(k) from None
        if values.ndim:
            return values
        return python_values(values.reshape(1), reader.types[position])[0]

    def _first_miss(self, keys: Any) -> MissingKeyError:
        rows = self._ask(FIND, keys)
        if rows is None or isinstance(rows, int):
            what = f"the key {keys!r}"
        else:
            misses = np.flatnonzero(rows < 0)
            what = f"{len(misses)} of the keys, the first at position {misses[:1].sum()}"
            if isinstance(keys, (list, np.ndarray)) and rows.ndim == 1 and len(misses):
                what += f" ({keys[misses[0]]})"
        return MissingKeyError(
            f"{self._searcher.reader.label} lacks {what}; pass default= to fill misses"
        )

    def _plan_between(self, lo: Any, hi: Any, inclusive: Inclusive = "both") -> Plan:
        return None, *included_ends(inclusive)

    def _between(self, lo: Any = None, hi: Any = None, inclusive: Inclusive = "both") -> Any:
        start, stop = self._rows_between(lo, hi, inclusive)
        return self[start:stop]

    def _rows_between(self, lo: Any, hi: Any, inclusive: str) -> tuple[int, int]:
        searcher = self._searcher
        order = searcher.prepare()
        bounds = list(zip(map(_bound, (lo, hi)), included_ends(inclusive)))
        (near, with_near), (far, with_far) = bounds[::-1] if order.descending else bounds
        start = self._searchsorted(near, "left" if with_near else "right") if near else None
        stop = self._searchsorted(far, "right" if with_far else "left") if far else None
        if (no_value := order.key.no_value) is not None:
            last = self._ask(LEFT, no_value)
        else:
            self._ask(LEFT, None)  # in memory, this notices rows that have changed
            last = searcher.stop
        start = searcher.first if start is None else start
        stop = last if stop is None else min(stop, last)
        if any(scalars.is_null(part) or part != part for part in near + far):
            stop = start
        return start, max(start, stop)

    def _asof_request(
        self,
        k: Any,
        direction: Direction = "backward",
        tolerance: Any = None,
        allow_exact_matches: bool = True,
        *,
        missing: int | None = None,
    ) -> Request:
        way = choice("direction", direction, ("backward", "forward", "nearest"))
        limit = None
        if tolerance is not None or direction == "nearest":
            key = self._searcher.prepare().key
            last = min(len(k), len(key.parts)) - 1 if isinstance(k, tuple) else 0
            type, label = key.types[last], key.labels[last]
            if key.by_entry[last] or type.kind in STRING_KINDS:
                raise KeyTypeError(f"{label} is {type}, whose values have no distance")
            if type.width > 16:
                raise KeyTypeError(f"{label} is {type}; distances need 38 digits or fewer")
            if tolerance is not None:
                limit = scalars.convert_tolerance(tolerance, type, label)
        exact = bool(allow_exact_matches)
        return Request(_core.ASOF, False, missing_row(missing), way, exact, limit)

    def _plan_asof(self, k: Any, *options: Any, **named: Any) -> Plan:
        is_fixed = all(map(_is_unchanging, [*options, *named.values()]))
        return (self._asof_request(k, *options, **named),) if is_fixed else None

    def _asof(self, k: Any, *options: Any, **named: Any) -> Any:
        k = as_parts(k, self._searcher.part_names)
        return self._ask(self._asof_request(k, *options, **named), k)

    def _interval_request(
        self, k: Any, end: str | int, inclusive: str, missing: int | None
    ) -> tuple[Request, Ranges]:
        searcher = self._searcher
        position, count = searcher.reader.position(end), len(searcher.parts)
        check_ordered(searcher.reader, position)
        with_start, with_end = included_ends(inclusive)
        if count > 1 and not (isinstance(k, tuple) and len(k) == count):
            key = describe_key(searcher.reader.names, searcher.parts)
            raise ArgumentError(f"find_interval needs a tuple with every part of {key!r}")
        request = Request(
            _core.INTERVAL,
            missing=missing_row(missing),
            allow_exact=with_start,
            end_inclusive=with_end,
        )
        return request, ranges_apart(searcher, position, may_touch=not (with_start and with_end))

    def _plan_find_interval(
        self, k: Any, end: str | int, inclusive: Inclusive = "both", *, missing: int | None = None
    ) -> Plan:
        request, (_, position, rows) = self._interval_request(k, end, inclusive, missing)
        reader = self._searcher.reader
        ends = reader.whole(position) if rows is None and _is_unchanging(end) else None
        return (request._replace(detail=column_target(ends)),) if ends else None

    def _find_interval(
        self, k: Any, end: str | int, inclusive: Inclusive = "both", *, missing: int | None = None
    ) -> Any:
        searcher = self._searcher
        k = as_parts(k, searcher.part_names)
        try:
            request, ranges = self._interval_request(k, end, inclusive, missing)
            rows = ranges.answer(request, k)
            self._interval_request(k, end, inclusive, missing)  # it may have found the rows changed
        finally:
            self._share_index(searcher)
        return rows
