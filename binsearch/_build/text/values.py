"""The types that text can stand for, each as SQL that tests a value and SQL that converts it.

A type is chosen only if it holds every value exactly. In the SQL, @ stands for the text.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ... import _core
from ..._columns.arrow_import import import_column
from ..._columns.types import ADDRESS_METADATA, Kind, Type
from ..._runtime.extras import require
from ..._runtime.messages import option
from ...errors import ArgumentError, FormatError
from .database import literal

pyarrow = require("pyarrow", "building from a file")

MISFIT = "binsearch misfit"
NULL_WORDS = "('', 'NA', 'N/A', 'n/a', '#N/A', 'NULL', 'null', 'None', '\\N')"
WHOLE = "(0|[1-9][0-9]*)"
NUMBER = rf"-?({WHOLE}([.,][0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?"
# Numbers that stay text, for their leading zeros, plus sign or length.
NUMBER_AS_TEXT = r"(?i)[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|nan|inf|infinity)"
CLOCK = r"\d\d:\d\d(:\d\d(\.\d{1,%d})?)?"
ISO_DAY = r"\d{4}-\d\d-\d\d"
CLOCK_FORMATS = [" %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
CLEAR_DAYS = ["%Y/%m/%d", "%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"]
HAS_CLOCK = re.compile("%-?[HIMSTXcfgnz]")


class Misfit(FormatError):
    """A value does not fit the type that was chosen for its column."""


class Reading(NamedTuple):
    name: str
    type: Any  # pyarrow's
    test: str
    convert: str
    is_number: bool = False
    quick_test: str | None = None  # passes most values that test does, and no others
    attempt: str | None = None  # cannot fail, and is right where it prints as the text

    def fits(self, text: str) -> str:
        return f"coalesce({self.test.replace('@', text)}, false)"


def matches(pattern: str) -> str:
    return f"regexp_full_match(@, {literal(pattern)})"


def _cast(name: str, type: Any, sql_type: str, pattern: str, is_number: bool = False) -> Reading:
    test = f"{matches(pattern)} AND try_cast(@ AS {sql_type}) IS NOT NULL"
    return Reading(name, type, test, f"cast(@ AS {sql_type})", is_number)


def _integer(name: str, pattern: str) -> Reading:
    sql_type = "TINYINT" if name == "int8" else name  # DuckDB's int8 has 8 bytes
    reading = _cast(name, pyarrow.type_for_alias(name), sql_type, pattern, True)
    return reading._replace(attempt=f"try_cast(@ AS {sql_type})")


def _decimal(precision: int, scale: int, whole: str) -> Reading:
    pattern = rf"{whole}(\.[0-9]{{0,{scale}}}0*)?"
    name = f"decimal({precision},{scale})"
    return _cast(name, pyarrow.decimal128(precision, scale), name, pattern, True)


def _float(sql_type: str, type: Any, name: str, digits: str, exactness: str = "true") -> Reading:
    number = matches(rf"{digits}([eE][-+]?[0-9]+)?")
    finite = f"{number} AND isfinite(try_cast(@ AS {sql_type})) AND ({exactness})"
    test = f"({finite}) OR {matches('(?i)[-+]?(nan|inf|infinity)')}"
    short = matches(rf"-?{WHOLE}(\.[0-9]*)?") + " AND strlen(@) < 16"
    quick = f"CASE WHEN {short} THEN true ELSE try_cast(@ AS {sql_type})::VARCHAR = @ END"
    return Reading(name, type, test, f"cast(@ AS {sql_type})", True, quick)


def _iso_time(digits: int, zone: str | None) -> Reading:
    clock = rf"[T ]{CLOCK % digits}"
    pattern = rf"{ISO_DAY}{clock}(Z| ?UTC|[-+]\d\d(:?\d\d)?)" if zone else f"{ISO_DAY}({clock})?"
    sql_type, unit = "TIMESTAMPTZ" if zone else "TIMESTAMP", "us" if digits <= 6 else "ns"
    name = f"timestamp[{unit}{', UTC' if zone else ''}]"
    reading = _cast(name, pyarrow.timestamp(unit, zone), sql_type, pattern)
    if unit == "us":
        return reading
    rest = r"rpad(regexp_extract(@, '\.\d{6}(\d+)', 1), 3, '0')::BIGINT"
    return reading._replace(
        test=f"{reading.test} AND @ BETWEEN '1678' AND '2262'",
        convert=f"epoch_us({reading.convert}) * 1000 + {rest}",
    )


def _formatted(name: str, formats: Sequence[str]) -> Reading:
    guard = r"regexp_matches(@, '\d{4}')" if "%Y" in formats[0] else "true"  # or 24 is the year 24
    # The placeholder for the text must not be looked for inside a format.
    listed = ", ".join(literal(format).replace("@", "' || chr(64) || '") for format in formats)
    test = f"CASE WHEN {guard} THEN try_strptime(@, [{listed}]) IS NOT NULL END"
    parsed = f"strptime(@, [{listed}])"
    if HAS_CLOCK.search(formats[-1]):
        zone = "UTC" if re.search("%[zZ]", formats[-1]) else None
        unit = "ns" if "%n" in formats[-1] else "us"
        return Reading(name, pyarrow.timestamp(unit, zone), test, parsed)
    return Reading(name, pyarrow.date32(), test, f"{parsed}::DATE")


def _calendar(name: str, days: Sequence[str]) -> list[Reading]:
    times = [day + clock for day in days for clock in ["", *CLOCK_FORMATS]]
    return [_formatted(name, days), _formatted(name, times)]


TEXT = Reading("text", pyarrow.large_string(), "true", "@")
NOTHING = Reading("nothing", pyarrow.large_string(), "false", "@")
NETWORK = Reading("cidr", pyarrow.binary(16), matches("[0-9a-fA-F.:]+(/[0-9]+)?"), "@")
BOOLEAN = _cast("bool", pyarrow.bool_(), "BOOLEAN", "(?i)true|false")
DATE = _cast("date", pyarrow.date32(), "DATE", ISO_DAY)
ISO_TIMES = [_iso_time(digits, zone) for zone in (None, "UTC") for digits in (6, 9)]
DAY_FIRST = _calendar("day first", [f"%d{mark}%m{mark}%Y" for mark in "/.-"])
MONTH_FIRST = _calendar("month first", [f"%m{mark}%d{mark}%Y" for mark in "/-"])
SHORT_YEAR = Reading("short year", None, matches(r"\d\d?[/-]\d\d?[/-]\d\d( \d.*)?"), "")
CODE = Reading("code", None, matches("[0-9]+([eE][0-9]+)?"), "")  # such as the lot 12E3


def _digits(number: str) -> str:
    return f"trim(replace(split_part(lower({number}), 'e', 1), '.', ''), '-0')"


# A long number is a float only where the float prints as that number: with the fewest digits,
# or with as many as the text has, as from C's %.17g.
_FLOAT = "try_cast(@ AS DOUBLE)"
_PRINTED = f"printf('%.' || least(greatest(strlen({_digits('@')}) - 1, 0), 20) || 'e', {_FLOAT})"
EXACT_FLOAT = f"""CASE
    WHEN NOT contains(lower(@), 'e') AND strlen(@) < 16 THEN true
    WHEN NOT regexp_matches(@, '[.eE]') AND abs({_FLOAT}) > {2**53} THEN false
    WHEN {_FLOAT}::VARCHAR = @ THEN true
    WHEN {_digits(f"{_FLOAT}::VARCHAR")} = {_digits("@")} THEN true
    ELSE {_digits(_PRINTED)} = {_digits("@")} END"""


def numbers(unsigned: bool) -> list[Reading]:
    integers = [_integer(name, f"-?{WHOLE}") for name in ("int64", "uint64")]
    digits = rf"-?({WHOLE}(\.[0-9]*)?|\.[0-9]+)"
    return [
        *(integers[::-1] if unsigned else integers),
        _float("DOUBLE", pyarrow.float64(), "float64", digits, EXACT_FLOAT),
        *(_decimal(38, scale, f"-?{WHOLE}") for scale in (0, 9, 18, 30)),
    ]


def times(date_format: str | None) -> list[Reading]:
    """The readings that are in no doubt."""
    given = [_formatted(date_format, [date_format])] if date_format else []
    day = re.split("[ T]%-?[HI]", date_format or "")[0]
    if day and not HAS_CLOCK.search(day):  # other columns may have a clock, or lack it
        given += _calendar(day, [day])[day == date_format :]
    return [*given, DATE, *ISO_TIMES, *_calendar("date", CLEAR_DAYS)]


def is_date(date_format: str | None) -> str:
    """SQL for whether the text is a date or a time in any form that is read."""
    shape = matches(r"\w{1,9}[-/. ]\w{1,9},?[-/. ]\d{1,4}([T ].*)?")  # which is quick
    tests = " OR ".join(each.fits("@") for each in [*times(None), *DAY_FIRST, *MONTH_FIRST])
    given = times(date_format)[0].fits("@") if date_format else "false"
    return f"(if({shape}, {tests}, false) OR {given})"


def _bytes(name: str, width: int, digits: str) -> Reading:
    test = f"strlen({digits}) = {2 * width} AND regexp_full_match({digits}, '[0-9a-fA-F]*')"
    return Reading(name, pyarrow.binary(width), test, f"unhex({digits})")


def named(type: Any, example: str, date_format: str | None) -> list[Reading]:
    """The readings that a name in types= stands for. The example tells the length of a digest."""
    name = str(getattr(type, "__name__", type))
    any_whole = "[-+]?[0-9]+"
    octet = "(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
    octets = " + ".join(f"split_part(@, '.', {4 - at})::UINTEGER * {256**at}" for at in range(4))
    wide = _cast("uint128", pyarrow.binary(16), "UHUGEINT", "[0-9]+", True)
    digits = r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)"
    bare_example = re.sub("^0[xX]", "", example.strip())
    hex_digits = "@" if bare_example == example.strip() else "regexp_replace(@, '^0[xX]', '')"
    fixed = {
        "text": [TEXT],
        "bool": [_cast("bool", pyarrow.bool_(), "BOOLEAN", "(?i)true|false|t|f|yes|no|0|1")],
        "float32": [_float("FLOAT", pyarrow.float32(), "float32", digits)],
        "float64": [_float("DOUBLE", pyarrow.float64(), "float64", digits)],
        "date": [each for each in times(date_format) if each.type == pyarrow.date32()],
        "timestamp": [each for each in times(date_format) if each.type != pyarrow.date32()],
        "hex": [_bytes("hex", max(len(bare_example) // 2, 1), hex_digits)],
        "uuid": [_bytes("uuid", 16, "replace(@, '-', '')")],
        "uint128": [wide._replace(convert=f"unhex(lpad(hex({wide.convert}), 32, '0'))")],
        "ip": [Reading("ip", pyarrow.binary(16), matches("[0-9a-fA-F.:]+"), "@")],
        "cidr": [NETWORK],
        "ipv4": [
            Reading("ipv4", pyarrow.uint32(), matches(rf"({octet}\.){{3}}{octet}"), octets),
            _integer("uint32", "[0-9]+"),
        ],
    }
    chosen = {"str": "text", "string": "text", "int": "int64", "float": "float64"}.get(name, name)
    if chosen in fixed:
        return fixed[chosen]
    if re.fullmatch("u?int(8|16|32|64)", chosen):
        return [_integer(chosen, rf"{any_whole}(\.0*)?|0[xX][0-9a-fA-F]+")]
    sizes = re.fullmatch(r"decimal\((\d\d?), ?(\d\d?)\)", chosen)
    if sizes and int(sizes[2]) <= int(sizes[1]) and 1 <= int(sizes[1]) <= 38:
        return [_decimal(int(sizes[1]), int(sizes[2]), any_whole)]
    known = ", ".join([*fixed, "int8 to int64", "uint8 to uint64", "decimal(p,s)"])
    raise ArgumentError(f"{name!r} is not a type that {option('types')} knows; use {known}")


def name_of(type: Type) -> str | None:
    """The name in types= of a stored type, where inference might choose another."""
    own = type.values
    if own.holds_addresses:
        return "ip" if own.kind is Kind.DIGEST else "ipv4"
    if own.kind in (Kind.INTEGER, Kind.FLOAT, Kind.BOOLEAN):
        return own.dtype.name.replace("float16", "float32")
    if own.kind is Kind.DECIMAL:
        return str(own) if own.width <= 16 and own.scale >= 0 else None
    if own.kind is Kind.TIME:
        return "date" if own.dtype.name == "datetime64[D]" else "timestamp"
    return "text" if own.kind is Kind.TEXT else None


def is_blank(raw: str) -> str:
    return f"({raw} IS NULL OR trim({raw}) IN {NULL_WORDS})"


def names_of(name: str, type: Any) -> list[str]:
    """The columns that one of text becomes, given its name in types=."""
    return [name, f"{name}_end"] if isinstance(type, str) and type == NETWORK.name else [name]


def fields_of(name: str, reading: Reading) -> list[Any]:
    metadata = ADDRESS_METADATA if reading.name in ("ip", "ipv4", "cidr") else None
    names = names_of(name, reading.name)
    return [pyarrow.field(own, reading.type, metadata=metadata) for own in names]


def finish(values: Any, reading: Reading, label: str) -> list[Any]:
    """What DuckDB gave, as the columns of `fields_of`."""
    if reading.name not in ("ip", "cidr"):
        return [values if values.type == reading.type else values.cast(reading.type)]
    is_network, texts = reading is NETWORK, import_column(values, label).core
    packed, bad_row = _core.parse_networks(texts) if is_network else _core.parse_addresses(texts)
    if bad_row >= 0:
        network = "network such as 10.0.0.0/8, with no bit set after its prefix"
        what = network if is_network else "IP address"
        raise FormatError(f"{label} holds {values[bad_row].as_py()!r}, which is no {what}")
    validity, size = values.is_valid().buffers()[1], 16 * len(values)
    buffers = (pyarrow.py_buffer(packed).slice(at * size, size) for at in range(1 + is_network))
    return [
        pyarrow.Array.from_buffers(reading.type, len(values), [validity, own]) for own in buffers
    ]
