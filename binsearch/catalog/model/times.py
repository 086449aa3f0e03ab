"""Moments and spans of time as whole nanoseconds."""

import datetime
import math
import re
from typing import Any

import numpy as np

from ..._columns.scalars import measure_time
from ..._columns.types import Kind
from ..._runtime.units import SECOND as SECOND
from ...errors import ArgumentError, KeyTypeError

EPOCH = datetime.datetime(1970, 1, 1)
HOUR = 3600 * SECOND
EARLIEST, LATEST = -(2**63), 2**63 - 1
EARLY = 10**16  # in April 1970
COARSER_UNITS = {10: "seconds", 13: "milliseconds", 16: "microseconds"}  # by a time's digits
ATTOSECONDS = 10**9  # in a nanosecond


def is_whole(value: Any) -> bool:
    return isinstance(value, (int, np.integer)) and not isinstance(value, (bool, np.timedelta64))


def measured(value: Any, kind: Kind) -> tuple[int, bool] | None:
    """Nanoseconds, and whether the value has a zone. None for what is no time of that kind."""
    if isinstance(value, np.datetime64) and np.datetime_data(value.dtype)[0] in ("Y", "M"):
        value = value.astype("M8[D]")
    found = None if value != value else measure_time(value, kind)
    return (found[0] // ATTOSECONDS, found[2]) if found and not found[1] else None


def moment(value: Any, what: str) -> int:
    if is_whole(value):
        return int(value)
    found = measured(value, Kind.TIME) if isinstance(value, (np.generic, datetime.date)) else None
    if not found or not (found[1] or isinstance(value, np.datetime64)):
        raise KeyTypeError(
            f"{what} must be Unix nanoseconds, a numpy.datetime64 or a datetime with a zone, "
            f"not {value!r:.80}"
        )
    return found[0]


def likely_unit(value: Any) -> str | None:
    """Another unit than nanoseconds, in which a number is a time from 2001 to 2286."""
    return COARSER_UNITS.get(len(str(value))) if is_whole(value) and 0 < value < EARLY else None


def spells_a_date(value: Any) -> bool:
    """As 2025 and 20250410 do."""
    return is_whole(value) and bool(re.fullmatch(r"20[1-9]\d([01]\d[0-3]\d)?", str(value)))


def unit_of_recent(first: int, last: int) -> str | None:
    """Another unit than nanoseconds, in which both are times and the last is from 2008 to 2039."""
    unit = likely_unit(last)
    return unit if unit == likely_unit(first) and "12" <= str(last) < "22" else None


def span(value: Any, what: str) -> int:
    is_seconds = is_whole(value) or (isinstance(value, float) and math.isfinite(value))
    found = (round(float(value) * SECOND),) if is_seconds else measured(value, Kind.DURATION)
    if not found or found[0] < 0:
        raise ArgumentError(f"{what} must be seconds or a timedelta, from 0 up, not {value!r:.80}")
    return found[0]


def clamped(nanoseconds: int) -> int:
    return min(max(nanoseconds, EARLIEST), LATEST)
