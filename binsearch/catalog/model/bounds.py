"""Bounds on a column's values, as JSON can hold them, and what they rule out."""

import datetime
import json
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain, compress
from operator import itemgetter
from typing import Any

import numpy as np

from ..._columns.scalars import is_instance
from ..._columns.types import Array, Kind
from ..._storage.bulk import stamps_of
from ...errors import ArgumentError, KeyTypeError
from .layers import Places
from .records import Entry
from .times import measured

Ranges = Mapping[str, tuple[Any, Any]]
BYTES = "\\x"  # begins the hex digits of a bound on bytes
STAMPS = "\nfiles:"
LARGEST = 10**100  # past every Arrow type, and short enough to print


def comparable(value: Any, column: str) -> Any:
    """The value in the terms of stored bounds, which keep its order."""
    if value is None or type(value) in (int, float, str, bool):
        return value
    if isinstance(value, (np.datetime64, datetime.date)):
        found = measured(value, Kind.TIME)
    elif isinstance(value, (np.timedelta64, datetime.timedelta, datetime.time)):
        found = measured(value, Kind.DURATION)
    elif isinstance(value, bytes) or is_instance(value, "uuid", "UUID"):
        return BYTES + getattr(value, "bytes", value).hex()
    elif isinstance(value, (np.integer, np.bool_, np.floating, np.str_)):
        return value.item()
    elif is_instance(value, "decimal", "Decimal"):
        return value
    else:
        found = None
    if not found:
        raise KeyTypeError(f"{value!r:.80} cannot be a bound on the column {column!r}")
    return found[0]


def _stored(value: Any, column: str, outward: float) -> Any:
    value = comparable(value, column)
    if value != value or (isinstance(value, int) and abs(value) > LARGEST):
        raise ArgumentError(f"NaN, or an integer past 10**100, cannot bound the column {column!r}")
    if is_instance(value, "decimal", "Decimal"):
        value = float(value) if float(value) == value else math.nextafter(float(value), outward)
    return None if isinstance(value, float) and math.isinf(value) else value


def storable(bounds: Any, outward: float) -> dict[str, Any] | None:
    """A copy without the bounds that say nothing. Decimals are rounded outward."""
    if bounds is None:
        return None
    if not isinstance(bounds, (dict, Mapping)) or not all(type(name) is str for name in bounds):
        raise KeyTypeError(f"min and max must map column names to values, not {bounds!r:.80}")
    values = ((name, _stored(value, name, outward)) for name, value in bounds.items())
    return {name: value for name, value in values if value is not None}


def check_ordered(entry: Entry) -> None:
    highs = entry.max or {}
    for name, low in (entry.min or {}).items():
        high = highs.get(name, low)
        if isinstance(low, str) != isinstance(high, str) or low > high:
            raise ArgumentError(
                f"{entry.path!r} has the min {low!r} and the max {high!r} for {name!r}"
            )


def ranges_of(where: Any) -> Ranges:
    if not isinstance(where, Mapping) or not all(
        isinstance(ends, (tuple, list)) and len(ends) == 2 for ends in where.values()
    ):
        raise ArgumentError(f"where must be like {{'column': (low, high)}}, not {where!r:.80}")
    return {
        name: (comparable(low, name), comparable(high, name)) for name, (low, high) in where.items()
    }


def overlaps(least: Any, most: Any, low: Any, high: Any) -> bool:
    """None is no bound."""
    if isinstance(least or most, str):
        ends = [end for end in (least, most, low, high) if isinstance(end, str)]
        if len({end.startswith(BYTES) for end in ends}) > 1:
            return True  # text says nothing of bytes
    is_below = most is not None and low is not None and most < low
    return not (is_below or (least is not None and high is not None and least > high))


def bounds_of(entry: Entry, column: str) -> tuple[Any, Any]:
    return (entry.min or {}).get(column), (entry.max or {}).get(column)


def may_hold(entry: Entry, ranges: Ranges) -> bool:
    for name, (low, high) in ranges.items():
        least, most = bounds_of(entry, name)
        try:
            if not overlaps(least, most, low, high):
                return False
        except TypeError:
            raise KeyTypeError(
                f"the column {name!r} of {entry.path!r} runs from {least!r} to {most!r}, "
                f"which does not compare with {low!r} to {high!r}"
            ) from None
    return True


def summarize(entries: Collection[Entry]) -> str:
    """The bounds that hold for all these files: a line for each column, so that one reads fast."""
    lines = []
    columns = next((entry.min for entry in entries), None) or ()
    lows, highs = (
        [getattr(e, side) for e in entries] if columns else [] for side in ("min", "max")
    )
    for name in columns:
        with suppress(KeyError, TypeError):  # some file has no such bound
            pick = itemgetter(name)
            ends = [min(map(pick, lows)), max(map(pick, highs))]
            lines.append(f"\n{json.dumps(name)}:{json.dumps(ends)}")
    stamps = [
        (e.source, e.size_bytes, e.source_mtime) for e in entries if e.source_mtime is not None
    ]
    if stamps:
        lines.append(f"{STAMPS}{json.dumps(stamps)}")
    return "".join(lines) + "\n"


def _lines(summaries: Collection[str], label: str, otherwise: str) -> list[list[Any]]:
    found = (text.partition(label)[2].partition("\n")[0] or otherwise for text in summaries)
    return json.loads(f"[{','.join(found)}]")  # type: ignore[no-any-return]


def _differ(files: Sequence[Sequence[Any]], places: Places) -> Array:
    """Each is a path, a size and a time. If one is gone, a call for its rows complains."""
    paths, *expected = zip(*files)
    has_urls = "://" in "\0".join(paths)
    found = stamps_of(list(map(places.reach, paths)) if has_urls else paths)
    return (found[:, 0] >= 0) & np.not_equal(found.T, expected).any(axis=0)


def changed_among(entries: Iterable[Entry], places: Places) -> set[Entry]:
    """A registered file may be rewritten by its owner. Its bounds then rule nothing out, and it is
    not the file that plans were allowed to merge or delete."""
    watched = [entry for entry in entries if entry.source and entry.source_mtime is not None]
    stamps = [(entry.source, entry.size_bytes, entry.source_mtime) for entry in watched]
    return set(compress(watched, _differ(stamps, places) if stamps else ()))


def may_have_changed(places: Places, summaries: Collection[str]) -> list[bool]:
    """For each summary, whether one of its registered files may have changed."""
    stamps = _lines(summaries, STAMPS, "[]")
    files = list(chain.from_iterable(stamps))
    owners = np.repeat(np.arange(len(stamps)), list(map(len, stamps)))
    changed = set(owners[_differ(files, places)].tolist()) if files else set()
    return [not text or at in changed for at, text in enumerate(summaries)]


def summarized(summaries: Collection[str], column: str) -> list[list[Any]]:
    """From each summary, the least and most of a column."""
    return _lines(summaries, f"\n{json.dumps(column)}:", "[null,null]")


def may_pass(ranges: Ranges, summaries: Collection[str]) -> list[bool]:
    """For each summary, whether its files may hold rows in all the ranges."""
    verdicts = [True] * len(summaries)
    for name, wanted in ranges.items():
        for at, (least, most) in enumerate(summarized(summaries, name)):
            with suppress(TypeError):  # the check of each file says what is wrong
                verdicts[at] &= overlaps(least, most, *wanted)
    return verdicts
