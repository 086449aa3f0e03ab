"""Exact conversion of one Python value to the terms of a column.

A value that the column cannot hold becomes the nearest one that it can, and an excess.
"""

__lazy_modules__ = ["binsearch._runtime.units"]

import datetime
import math
import numbers
import sys
from typing import Any

import numpy as np

from .. import _core
from .._runtime.messages import either
from .._runtime.units import parse_duration
from ..errors import ArgumentError, KeyTypeError
from .types import NUMBER_KINDS, TIME_KINDS, Kind, Type

Converted = tuple[Any, float] | None  # None for a null
Ratio = tuple[int, int]

NAT = -(2**63)
SECOND = 10**18  # attoseconds, the finest unit that NumPy has
DAY = 86400 * SECOND
ATTOSECONDS = {"W": 7 * DAY, "D": DAY, "h": 3600 * SECOND, "m": 60 * SECOND, "s": SECOND}
ATTOSECONDS |= {
    unit: 1000**power for power, unit in enumerate(["as", "fs", "ps", "ns", "us", "ms"])
}
MONTHS = {"Y": 12, "M": 1}
EPOCH = datetime.datetime(1970, 1, 1)
IPV4_IN_IPV6 = bytes(10) + b"\xff\xff"


class UtcTime:
    """A NumPy time that stands for a moment. Python's aware times lack nanoseconds."""

    def __init__(self, time: np.datetime64) -> None:
        self.time = time


def is_instance(value: object, module: str, name: str) -> bool:
    """isinstance, without importing a module that the caller cannot have used."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def is_null(value: object) -> bool:
    return value is None or type(value).__name__ in ("NAType", "MaskedConstant")


def mismatch(value: object, type: Type, label: str) -> KeyTypeError:
    given = value if isinstance(value, Type) else f"{value.__class__.__name__} {value!r:.60}"
    hints = {
        Kind.TIME: "pass a datetime, a date or a numpy.datetime64",
        Kind.DURATION: "pass a timedelta or a numpy.timedelta64",
        Kind.DIGEST: "pass bytes, as from bytes.fromhex(text), or a UUID or IP address object",
    }
    hint = hints.get(type.kind, "convert it to that kind")
    return KeyTypeError(f"{label} holds {type.kind.value}, not {given}; {hint}")


def check_zones(aware: bool, type: Type, label: str) -> None:
    if aware and type.zone is None:
        raise KeyTypeError(f"{label} holds times with no zone; drop the key's zone to match")
    if not aware and type.zone is not None:
        how = either("as pandas.to_datetime(keys, utc=True) does for datetime64", "such as Z")
        raise KeyTypeError(
            f"{label} holds times in the zone {type.zone!r}; give the key a zone, {how}"
        )


def _excess(numerator: int, denominator: int) -> float:
    """The quotient as a float that is zero only if it is zero."""
    try:
        size = abs(numerator) / denominator
    except OverflowError:
        size = sys.float_info.max
    return (size or math.ulp(0)) * ((numerator > 0) - (numerator < 0))


def _nearest_integer(ratio: Ratio, lowest: int, highest: int) -> tuple[int, float]:
    numerator, denominator = ratio
    whole = abs(numerator) // denominator * (1 if numerator >= 0 else -1)
    whole = min(max(whole, lowest), highest)
    return whole, _excess(numerator - whole * denominator, denominator)


def ratio_of(value: Any) -> Ratio | float | None:
    """A finite number exactly, an infinity or NaN as a float, and None for what is no number."""
    if isinstance(value, np.timedelta64):
        return None
    if isinstance(value, (numbers.Integral, np.bool_)):
        return int(value), 1
    if is_instance(value, "decimal", "Decimal") and value.is_finite() and value:
        exponent = value.adjusted()
        if abs(exponent) > 5000:  # far outside every type, and costly to write out
            sign = -1 if value < 0 else 1
            return (sign * 10**5000, 1) if exponent > 0 else (sign, 10**5000)
    if not hasattr(value, "as_integer_ratio"):
        return None
    try:
        numerator, denominator = value.as_integer_ratio()
    except OverflowError:
        return float(value)
    except ValueError:
        return math.nan
    return numerator, denominator


def _address(value: Any, label: str) -> Any:
    import ipaddress

    try:
        return ipaddress.ip_address(value if isinstance(value, str) else int(value))
    except ValueError as error:
        raise ArgumentError(f"{label} holds IP addresses: {error}") from None


def _scaled(ratio: Ratio, type: Type) -> Ratio:
    return ratio[0] * 10 ** max(type.scale, 0), ratio[1] * 10 ** max(-type.scale, 0)


def _number(value: Any, type: Type, label: str) -> Converted:
    if type.kind is Kind.INTEGER and is_instance(value, "ipaddress", "_BaseAddress"):
        value = getattr(value, "ipv4_mapped", None) or value
        value = int(value) if value.version == 4 else value
    ratio = ratio_of(value)
    if ratio is None:
        raise mismatch(value, type, label)
    if type.kind is Kind.FLOAT:
        if isinstance(ratio, float):
            return ratio, 0
        if not ratio[0]:
            return float(value), 0  # which keeps the sign of a zero
        nearest = _excess(*ratio)
        top, bottom = nearest.as_integer_ratio()
        return nearest, _excess(ratio[0] * bottom - top * ratio[1], ratio[1] * bottom)
    if isinstance(ratio, float):
        if math.isnan(ratio):
            return None
        ratio = (10**5000 if ratio > 0 else -(10**5000), 1)
    ratio = _scaled(ratio, type)
    if (
        type.kind is Kind.DECIMAL
        and isinstance(value, float)
        and ratio[0] % ratio[1]
        and math.isfinite(value)
    ):
        from fractions import Fraction

        typed = _scaled(Fraction(str(value)).as_integer_ratio(), type)  # 19.99, as it was typed
        ratio = ratio if typed[0] % typed[1] else typed
    if type.layout == _core.WIDE_SIGNED:
        half = 2 ** (8 * type.width - 1)
        whole, excess = _nearest_integer(ratio, -half, half - 1)
        return whole.to_bytes(type.width, "little", signed=True), excess
    if type.layout == _core.SIGNED:
        return _nearest_integer(ratio, -(2**63), 2**63 - 1)
    return _nearest_integer(ratio, 0, 2**64 - 1)


def unit_of(dtype: np.dtype[Any]) -> tuple[int, bool]:
    """The length of a time unit, and whether that counts months and not attoseconds."""
    unit, multiple = np.datetime_data(dtype)
    return multiple * (MONTHS | ATTOSECONDS).get(unit, 0), unit in MONTHS


def _timedelta(span: datetime.timedelta) -> int:
    micro = (span.days * 86400 + span.seconds) * 10**6 + span.microseconds
    return micro * 10**12 + int(getattr(span, "nanoseconds", 0)) * 10**9


def measure_time(value: Any, kind: Kind) -> tuple[int, bool, bool] | None:
    """A time as a count, whether that is of months, and whether it has a zone."""
    if is_instance(value, "pandas", "Timestamp"):
        value = value.asm8 if value.tzinfo is None else UtcTime(value.asm8)
    if isinstance(value, UtcTime) and kind is Kind.TIME:
        return int(value.time.view(np.int64)) * unit_of(value.time.dtype)[0], False, True
    if isinstance(value, np.datetime64 if kind is Kind.TIME else np.timedelta64):
        length, in_months = unit_of(value.dtype)
        return (int(value.view(np.int64)) * length, in_months, False) if length else None
    if kind is Kind.DURATION:
        if isinstance(value, str):
            nanoseconds = parse_duration(value)
            return None if nanoseconds is None else (nanoseconds * 10**9, False, False)
        if isinstance(value, datetime.time) and value.tzinfo is None:
            value = datetime.datetime.combine(EPOCH, value) - EPOCH
        return (_timedelta(value), False, False) if isinstance(value, datetime.timedelta) else None
    if isinstance(value, datetime.datetime):
        offset = value.utcoffset()
        since = _timedelta(value.replace(tzinfo=None) - EPOCH)
        return (
            (since, False, False) if offset is None else (since - _timedelta(offset), False, True)
        )
    if isinstance(value, datetime.date):
        return (value - EPOCH.date()).days * DAY, False, False
    return None


def _month_start(months: int) -> int:
    cycles, within = divmod(months, 4800)  # the calendar repeats every 400 years
    days = int(np.datetime64(within, "M").astype("M8[D]").view(np.int64))
    return (cycles * 146097 + days) * DAY


def _as_months(attoseconds: int) -> Ratio:
    cycles, days = divmod(attoseconds // DAY, 146097)
    months = cycles * 4800 + int(np.datetime64(days, "D").astype("M8[M]").view(np.int64))
    start = _month_start(months)
    length = _month_start(months + 1) - start
    return months * length + attoseconds - start, length


def _time(value: Any, type: Type, label: str) -> Converted:
    is_numpy = isinstance(value, (np.datetime64, np.timedelta64))
    if (is_numpy and np.isnat(value)) or value.__class__.__name__ == "NaTType":
        return NAT, 0
    measured = measure_time(value, type.kind)
    length, in_months = unit_of(type.dtype)
    if measured is None or not length or (type.kind is Kind.DURATION and measured[1] != in_months):
        raise mismatch(value, type, label)
    count, counts_months, aware = measured
    check_zones(aware, type, label)
    ratio = (count, 1)
    if counts_months != in_months:
        ratio = _as_months(count) if in_months else (_month_start(count), 1)
    return _nearest_integer((ratio[0], ratio[1] * length), NAT + 1, 2**63 - 1)


def _string(value: Any, type: Type, label: str) -> Converted:
    is_fixed = type.layout in (_core.FIXED, _core.PADDED)
    if isinstance(value, float) and math.isnan(value):  # how pandas spells a missing string
        return None
    if isinstance(value, str) and type.kind is not Kind.DIGEST:
        return value.encode("utf-8", "surrogatepass"), 0
    if is_fixed and type.width == 16 and isinstance(value, numbers.Integral):
        whole, excess = _nearest_integer((int(value), 1), 0, 2**128 - 1)
        return whole.to_bytes(16, "big"), excess
    if type.kind is not Kind.TEXT and is_instance(value, "uuid", "UUID"):
        value = value.bytes
    elif type.kind is not Kind.TEXT and is_instance(value, "ipaddress", "_BaseAddress"):
        value = (
            (IPV4_IN_IPV6 + value.packed)[-16:] if type.width == 16 and is_fixed else value.packed
        )
    elif isinstance(value, (bytearray, memoryview, np.void)):
        value = value.tobytes() if isinstance(value, np.void) else bytes(value)
    if not isinstance(value, bytes):
        raise mismatch(value, type, label)
    if type.kind is Kind.DIGEST and len(value) != type.width:
        raise ArgumentError(
            f"{label} holds {type.width} bytes a row, and this key has {len(value)}"
        )
    return value, 0


def convert(value: Any, type: Type, label: str) -> Converted:
    if is_instance(value, "pyarrow", "Scalar"):
        value = value.as_py()
    if is_null(value):
        return None
    if isinstance(value, (str, numbers.Integral)) and type.holds_addresses:
        value = _address(value, label)
    if type.kind in NUMBER_KINDS or type.kind is Kind.DECIMAL:
        return _number(value, type, label)
    return (_time if type.kind in TIME_KINDS else _string)(value, type, label)


def convert_tolerance(
    value: Any, type: Type, label: str, name: str = "tolerance"
) -> tuple[int, int, float]:
    """A distance in the column's units: the two words of a whole number, and a rest."""
    ratio: Ratio | float | None = None
    if type.kind in TIME_KINDS:
        measured = None if value != value else measure_time(value, Kind.DURATION)
        length, in_months = unit_of(type.dtype)
        if measured and length and measured[1] == in_months:
            ratio = measured[0], length
    elif type.kind in NUMBER_KINDS or type.kind is Kind.DECIMAL:
        ratio = ratio_of(value)
    if ratio is None:
        wanted = "a timedelta, or text such as '90s', '5min', '2h' or '7d'"
        raise KeyTypeError(
            f"{label} holds {type.kind.value}; its {name} must be "
            f"{wanted if type.kind in TIME_KINDS else 'a number'}, not {value!r:.60}"
        )
    if not (ratio if isinstance(ratio, float) else ratio[0]) >= 0:
        raise ArgumentError(f"{name} must be zero or more, not {value!r}")
    if type.kind is Kind.FLOAT:
        return 0, 0, ratio if isinstance(ratio, float) else _excess(*ratio)
    if isinstance(ratio, float):
        return 2**64 - 1, 2**64 - 1, ratio
    whole, rest = _nearest_integer(_scaled(ratio, type), 0, 2**128 - 1)
    return *divmod(whole, 2**64), rest


def stored_bytes(value: Any, type: Type, label: str) -> bytes:
    """The bytes with which the column would store a value. It is an error if it cannot."""
    if type.kind is Kind.OTHER:
        return np.full(1, value, type.dtype).tobytes()
    converted = convert(value, type, f"{label}, which the default or fill is for,")
    order = type.byte_order
    if converted is not None and not converted[1]:
        stored = converted[0]
        if type.kind is Kind.FLOAT:
            with np.errstate(over="ignore"):
                narrow = np.array(stored, type.dtype)
            rounds_fairly = np.isfinite(narrow) and not isinstance(value, numbers.Integral)
            if rounds_fairly or narrow.item() == stored or math.isnan(stored):
                return narrow.tobytes()
        elif type.layout == _core.WIDE_SIGNED:
            return bytes(stored if order == "little" else stored[::-1])
        elif isinstance(stored, int):
            signed = type.layout not in (_core.UNSIGNED, _core.BIT)
            bits = 1 if type.kind is Kind.BOOLEAN else 8 * type.width - signed
            if -(2**bits) * signed <= stored < 2**bits:
                return stored.to_bytes(type.width, order, signed=signed)
        elif type.kind is not Kind.TEXT or isinstance(value, str):
            if type.layout == _core.UCS4:
                stored = value.encode(f"utf-32-{order[0]}e", "surrogatepass")
            if type.is_variable or len(stored) <= type.width:
                return bytes(stored if type.is_variable else stored.ljust(type.width, b"\0"))
    raise ArgumentError(f"{label} is {type}, which cannot hold {value!r}; use None for a null")
