"""Windows around times, and what the rows in them add up to."""

from fractions import Fraction
from typing import Any

import numpy as np

from ... import _core
from ..._columns import gather, scalars
from ..._columns.column import Column, column_of_array, make_column
from ..._columns.types import (
    NUMBER_KINDS,
    TIME_KINDS,
    Array,
    Field,
    Kind,
    Type,
    type_of_dtype,
    type_of_field,
)
from ..._formats.reader import Reader
from ..._formats.runs import rows_in
from ...errors import ArgumentError, KeyRangeError, KeyTypeError

CHOICES = {"min": _core.LEAST, "max": _core.GREATEST, "first": _core.FIRST, "last": _core.LAST}
AGGREGATES = {"count": _core.COUNT, "sum": _core.SUM, "mean": _core.SUM} | CHOICES
SUMMARY = np.dtype(
    [
        ("count", "i8"),
        ("row", "i8"),
        ("real", "f8"),
        ("low", "u8"),
        ("middle", "u8"),
        ("high", "i8"),
    ]
)
MOST_DIGITS = 38


def _shifted_ticks(ticks: Array, step: int) -> Array:
    """Stops at the ends of int64, short of NaT."""
    most = 2**63 - 1
    shifted = ticks.astype(np.int64)
    for part in (
        (step // 2, step - step // 2) if abs(step) < 2 * most else (most * np.sign(step),) * 2
    ):
        shifted = np.clip(shifted, -most - min(part, 0), most - max(part, 0)) + part
    return shifted


class Reach:
    """How far a window reaches from its time: back with a sign of -1, and on with 1."""

    def __init__(self, distance: Any, sign: int, name: str, times: Column, key: Type) -> None:
        own, self._distance, self._sign = times.type.values, distance, sign
        is_time = own.kind in TIME_KINDS and own.kind is key.kind
        if (
            not is_time
            and not {own.kind, key.kind} <= {*NUMBER_KINDS, Kind.DECIMAL}
            and times.rows
            and not own.is_nested
        ):
            raise scalars.mismatch(own, key, "the last column that is joined on")
        # Both sides are whole numbers of the finer unit, so the distance may be cut to one too.
        self._unit = key
        if is_time:
            self._unit = type_of_dtype(np.promote_types(own.dtype, key.dtype))
        high, low, _ = scalars.convert_tolerance(distance, self._unit, times.label, name)
        self._whole = sign * (high << 64 | low)

    def from_(self, times: Column) -> Any:
        """As keys. A time with no value gives a null."""
        own, label = times.type.values, times.label
        if own.is_nested or not times.rows:
            return [None] * times.rows
        values, valid = gather.flat_values(times)
        if own.kind in TIME_KINDS:
            finer = values.astype(self._unit.dtype)
            if (finer.astype(values.dtype) != values)[valid := valid & ~np.isnat(values)].any():
                raise KeyRangeError(f"{label} has times that {self._unit} cannot hold")
            shifted = _shifted_ticks(finer.view(np.int64), self._whole)
            return make_column(self._unit._replace(zone=own.zone), shifted, label, valid)
        if Kind.FLOAT in (own.kind, self._unit.kind) and own.kind is not Kind.DECIMAL:
            with np.errstate(all="ignore"):
                shifted = values.astype(np.float64) + self._sign * float(self._distance)
            return column_of_array(shifted, label, valid & ~np.isnan(shifted))
        if Kind.DECIMAL not in (own.kind, self._unit.kind):
            ends = int(values.min()) + self._whole, int(values.max()) + self._whole, self._whole
            if max(map(abs, ends)) < 2**63:
                return column_of_array(values.astype(np.int64) + self._whole, label, valid)
        step = self._sign * (Fraction(str(self._distance)) if self._distance != np.inf else 10**99)
        return [
            Fraction(value) + step if is_valid else None
            for value, is_valid in zip(values.tolist(), valid)
        ]


def check_aggregate(name: str, type: Type, label: str) -> None:
    values = type.values
    if name not in AGGREGATES:
        raise ArgumentError(f"{name!r} is not an aggregate; use {', '.join(AGGREGATES)}")
    is_summable = values.kind in (*NUMBER_KINDS, Kind.DURATION) or (
        values.kind is Kind.DECIMAL and values.width <= 16
    )
    is_ordered = values.kind is not Kind.OTHER and not type.is_nested
    if not is_ordered or (AGGREGATES[name] == _core.SUM and not is_summable):
        raise KeyTypeError(f"{label} is {type}, which has no {name}")


def _as_floats(summaries: Array) -> Array:
    """Sums of integers. Those that fit 64 bits lose nothing to the parts above them."""
    low = summaries["low"].view(np.int64)
    carried = summaries["middle"] + (low < 0)
    middle = carried.view(np.int64)
    high = summaries["high"] + (carried < summaries["middle"]) + (middle < 0)
    return low + middle * 2.0**64 + high * 2.0**128  # type: ignore[no-any-return]


def _sums(summaries: Array, type: Type, label: str, valid: Array) -> Column:
    if type.kind is Kind.FLOAT:
        return column_of_array(summaries["real"].copy(), label, valid)
    low, middle = summaries["low"].copy(), summaries["middle"]
    if type.kind is Kind.DECIMAL:
        fits = np.abs(_as_floats(summaries)) < 10.0**MOST_DIGITS
        wide = type_of_field(Field(f"d:{MOST_DIGITS},{type.scale}"), big_endian=False)
        column = make_column(
            wide, np.column_stack([low, middle]).astype("<u8").view("V16")[:, 0], label, valid
        )
    else:
        is_unsigned = type.dtype.kind == "u"
        fits = middle.view(np.int64) == (0 if is_unsigned else low.view(np.int64) >> 63)
        dtype = (
            type.dtype.newbyteorder("=")
            if type.kind is Kind.DURATION
            else "u8"
            if is_unsigned
            else "i8"
        )
        column = column_of_array(low.view(dtype), label, valid)
    if not fits.all():
        raise KeyRangeError(
            f"a sum of {label} is too large for {column.type}; convert it to floats"
        )
    return column


def _means(summaries: Array, type: Type, label: str, valid: Array) -> Column:
    sums = (
        summaries["real"] if type.kind is Kind.FLOAT else _as_floats(summaries) / 10.0**type.scale
    )
    means = sums / np.maximum(summaries["count"], 1)
    if type.kind is Kind.DURATION:
        means = np.rint(means).astype(np.int64).view(type.dtype.newbyteorder("="))
    return column_of_array(means, label, valid)


class Windows:
    """Runs of a reader's rows. With `skips_nan`, NaN is how its floats spell a null."""

    def __init__(
        self, reader: Reader, starts: Array, stops: Array, threads: int, skips_nan: bool
    ) -> None:
        self._reader, self._starts, self._stops = reader, starts, stops
        self._threads, self._skips_nan = threads, skips_nan
        self._last: tuple[int, tuple[Column, Array, Array]] | None = None

    def _runs_in(self, position: int) -> tuple[Column, Array, Array]:
        """A column that has the windows' rows, and where they are in it."""
        reader, lengths = self._reader, self._stops - self._starts
        if reader.whole(position) or lengths.sum(dtype=float) > reader.rows / 4:
            return reader.column(position, self._threads), self._starts, self._stops
        rows = rows_in(self._starts, self._stops)
        stops = np.cumsum(lengths)
        return gather.take(*reader.select(position, rows, self._threads)), stops - lengths, stops

    def lengths(self) -> Column:
        return column_of_array(self._stops - self._starts, "the counts")

    def aggregate(self, position: int, name: str) -> Column:
        if not self._last or self._last[0] != position:
            self._last = position, self._runs_in(position)
        column, starts, stops = self._last[1]
        type, label = column.type.values, self._reader.column_label(position)
        summaries = _core.sum_up(
            column.core, AGGREGATES[name], self._skips_nan, starts, stops, self._threads
        ).view(SUMMARY)
        has_values = summaries["count"] > 0
        if name in CHOICES:
            return gather.take(column, np.where(has_values, summaries["row"], -1), self._threads)
        if name == "count":
            return column_of_array(summaries["count"].copy(), label)
        return (_sums if name == "sum" else _means)(summaries, type, label, has_values)
